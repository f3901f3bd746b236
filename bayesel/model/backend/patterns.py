"""Recognise the parts of a graph that act linearly on their input."""

import math

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayesel.model.backend.rewriting import core_op, scalar_op
from bayesel.numerics.arrays import Array


def fixed_size(variable: Variable) -> int:
    return math.prod(length or 0 for length in variable.type.shape)


def factorise(variable: Variable) -> tuple[Array, Variable, Variable] | None:
    """A product or quotient as (finite data, a scalar, the rest), if either of the first is present."""
    op = scalar_op(variable)
    if not isinstance(op, ps.Mul | ps.TrueDiv):
        return None
    data, scalar, rest = np.ones([1] * variable.ndim), pt.constant(np.float64(1)), []
    for position, factor in enumerate(variable.owner.inputs):
        divides = isinstance(op, ps.TrueDiv) and position == 1
        if isinstance(factor, Constant):
            with np.errstate(all="ignore"):
                data = data / factor.data if divides else data * factor.data
        elif fixed_size(factor) == 1:
            scalar = scalar / factor.squeeze() if divides else scalar * factor.squeeze()
        elif divides:
            return None
        else:
            rest.append(factor)
    if len(rest) == len(variable.owner.inputs) or not np.isfinite(data).all():
        return None
    if len(rest) > 1:
        return data, scalar, pt.mul(*rest)
    return data, scalar, rest[0] if rest else pt.constant(np.ones([1] * variable.ndim))


def source_positions(variable: Variable) -> np.ndarray | None:
    """For a variable that only picks entries of its input: where each comes from, ravelled."""
    node = variable.owner
    if not isinstance(node.op, DimShuffle | AdvancedSubtensor):
        return None
    source, *indices = node.inputs
    if None in source.type.shape or not all(isinstance(index, Constant) for index in indices):
        return None
    picked: list[list[np.ndarray]] = [[np.empty(0)]]
    template = np.arange(fixed_size(source)).reshape(source.type.shape)
    node.op.perform(node, [template, *(index.data for index in indices)], picked)
    return picked[0][0].ravel()


def data_times_vector(variable: Variable) -> tuple[Array, Variable] | None:
    if not isinstance(core_op(variable.owner), Dot) or variable.ndim != 2:
        return None
    left, right = variable.owner.inputs
    if isinstance(left, Constant) and right.type.shape[1] == 1:
        return left.data.astype(float), right.ravel()
    if isinstance(right, Constant) and left.type.shape[0] == 1:
        return right.data.T.astype(float), left.ravel()
    return None
