"""Recognise non-centred effects: vectors of fixed prior that the model multiplies by other parameters."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayesel.model.backend.rewriting import core_op, scalar_op, static_shape
from bayesel.model.distributions import family
from bayesel.model.frames import MAX_CONDITIONED_ENTRIES, Frame
from bayesel.model.graph import Parameter

type Readers = dict[Variable, list[Apply]]


def non_centred_frames(parameters: Sequence[Parameter], densities: Sequence[Variable]) -> dict[Parameter, Frame]:
    """The location and scale of the effect that each such vector stands for."""
    effects = [
        parameter
        for parameter in parameters
        if family(parameter.distribution) in ("normal", "t", "laplace", "ZeroSumNormal")
        if not parameter.parents and math.prod(parameter.free.type.shape) > 1
        if parameter.transform is None or parameter.transform.name == "zerosum"
    ]
    readers = defaultdict(list)
    for node in toposort(densities):
        for variable in node.inputs:
            readers[variable].append(node)
    scales = {p.value for p in parameters if p not in effects and not p.discrete}
    excluded = {p.value for p in parameters} - scales

    def is_scale(factor: Variable) -> bool:
        used = set(ancestors([factor]))
        return not scales.isdisjoint(used) and excluded.isdisjoint(used)

    frames = {x: _scaled(x, readers, is_scale) or _correlated(x, readers, is_scale) for x in effects}
    return {effect: frame for effect, frame in frames.items() if frame is not None}


def _scaled(effect: Parameter, readers: Readers, is_scale: Callable[[Variable], bool]) -> Frame | None:
    """``sigma * z``."""
    factors = [
        factor.squeeze() if all(factor.type.broadcastable) else factor
        for factor, aligned in _cofactors(effect.value, readers, effect.transform is None)
        if is_scale(factor) and (aligned or all(factor.type.broadcastable))
    ]
    return Frame(pt.constant(0.0), pt.abs(math.prod(factors))) if factors else None


def _correlated(effect: Parameter, readers: Readers, is_scale: Callable[[Variable], bool]) -> Frame | None:
    """``chol @ z`` or ``z @ chol.T``, with `z` transposed or not."""
    z = effect.value
    if z.ndim != 2 or effect.transform is not None:
        return None
    transposes = [node.outputs[0] for node in readers[z] if getattr(node.op, "new_order", None) == (1, 0)]
    for operand in (z, *transposes):
        for node in readers[operand]:
            if not isinstance(core_op(node), Dot) or node.outputs[0].ndim != 2:
                continue
            on_left = node.inputs[0] is operand
            factor, columns = (node.inputs[1].T, operand.T) if on_left else node.inputs
            if is_scale(factor) and (length := columns.type.shape[0]) <= MAX_CONDITIONED_ENTRIES:
                if static_shape(factor) != (length, length):
                    continue
                parts = (factor * np.tri(length, k=-1)) @ columns, pt.abs(pt.diagonal(factor))[:, None]
                flipped = on_left == (operand is z)
                return Frame(*(part.T if flipped else part for part in parts), steps=length - 1)
    return None


def _cofactors(variable: Variable, readers: Readers, aligned: bool) -> list[tuple[Variable, bool]]:
    """What `variable` is multiplied by, and whether each factor lines up with it entry by entry."""
    for node in readers.get(variable, []):
        output = node.outputs[0]
        if isinstance(scalar_op(output), ps.Mul) and node.inputs.count(variable) == 1:
            aligned = aligned and output.type.shape == variable.type.shape
            return [(x, aligned) for x in node.inputs if x is not variable] + _cofactors(output, readers, aligned)
        picks = isinstance(node.op, DimShuffle | AdvancedSubtensor) and node.inputs[0] is variable
        if picks and (found := _cofactors(output, readers, aligned=False)):
            return found
    return []
