"""Find the members of a hierarchy, whether it is written in centred or non-centred form."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayesel.model.backend.program import Program
from bayesel.model.backend.rewriting import scalar_op, simplify
from bayesel.model.distributions import family
from bayesel.model.frames import Frame, location_and_scale
from bayesel.model.graph import Parameter
from bayesel.model.space import Space
from bayesel.numerics.arrays import Array
from bayesel.numerics.target import Frames


class ModelHierarchy:
    """The `Hierarchy` of a model's parameters; `children` is empty if it has none."""

    def __init__(self, space: Space, densities: Sequence[Variable], noise: Variable | None) -> None:
        self._space, frames, depths = space, {}, dict[str, int]()
        for parameter in space.parameters:
            depths[parameter.name] = max((depths[name] for name in parameter.parents), default=0)
            transform = parameter.transform and parameter.transform.name
            if parameter.parents and (frame := location_and_scale(parameter.distribution, transform, parameter.value)):
                frames[parameter] = frame
                depths[parameter.name] += 1 + frame.steps
        multipliers = _multipliers(space, densities)
        frames |= {parameter: Frame(pt.constant(0.0), abs(scale)) for parameter, scale in multipliers.items()}
        self._frames = frames
        usable = noise is not None and {parameter.value for parameter in frames}.isdisjoint(ancestors([noise]))
        self._noise = pt.as_tensor(noise if usable else 1.0).astype("float64")
        self.depth = max(depths.values(), default=0) + bool(multipliers)
        columns = [np.arange(space.dim)[space.slices[parameter.name]] for parameter in frames]
        self.children = np.concatenate([np.empty(0, np.intp), *columns])
        self.non_centred = np.repeat([parameter in multipliers for parameter in frames], list(map(len, columns)))

    def frame(self, points: Array) -> Frames:
        return Frames(*self._frame(*self._space.split(points)))

    def pull_back(self, points: Array, slopes: Frames) -> Array:
        return self._space.join(self._pull_back(*self._space.split(points), *slopes))

    @cached_property
    def _graphs(self) -> list[Variable]:
        locations, log_scales = [], []
        for parameter, (location, scale, _) in self._frames.items():
            blank = np.zeros(parameter.free.type.shape)
            locations.append((location + blank).ravel())
            log_scales.append((pt.log(scale.astype("float64")) + blank).ravel())
        graphs = [pt.concatenate(locations), pt.concatenate(log_scales), pt.log(self._noise)[None]]
        return simplify(self._space.bind(graphs))

    @cached_property
    def _frame(self) -> Program:
        return Program(self._space.inputs, self._graphs)

    @cached_property
    def _pull_back(self) -> Program:
        slopes = [pt.tensor(shape=shape) for shape in (self.children.shape, self.children.shape, (1,))]
        weighted = sum((slope * graph).sum() for slope, graph in zip(slopes, self._graphs, strict=True))
        return Program([*self._space.inputs, *slopes], simplify(self._space.gradient(weighted)))


def _multipliers(space: Space, densities: Sequence[Variable]) -> dict[Parameter, Variable]:
    """The non-centred effects: vectors of fixed prior that the model multiplies by other parameters."""
    effects = [
        parameter
        for parameter in space.parameters
        if family(parameter.distribution) in ("normal", "t", "laplace", "ZeroSumNormal")
        if not parameter.parents and math.prod(parameter.free.type.shape) > 1
        if parameter.transform is None or parameter.transform.name == "zerosum"
    ]
    readers = defaultdict(list)
    for node in toposort(densities):
        for variable in node.inputs:
            readers[variable].append(node)
    scales = {p.value for p in space.parameters if p not in effects and not p.discrete}
    excluded = {p.value for p in space.parameters} - scales
    found = {}
    for effect in effects:
        factors = [
            factor
            for factor, aligned in _cofactors(effect.value, readers, effect.transform is None)
            if not scales.isdisjoint(used := set(ancestors([factor]))) and excluded.isdisjoint(used)
            if aligned or all(factor.type.broadcastable)
        ]
        if factors:
            found[effect] = math.prod(x.squeeze() if all(x.type.broadcastable) else x for x in factors)
    return found


def _cofactors(variable: Variable, readers: dict[Variable, list[Apply]], aligned: bool) -> list[tuple[Variable, bool]]:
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
