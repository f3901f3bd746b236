"""Sum a log density over observations without visiting each one at every point.

The sum is pushed through linear operations until it meets the data, which are then reduced once.
That finds the sufficient statistics of exponential families, the QR factor of a Gaussian
regression, and the counts of tied data, all from the graph alone.
"""

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable
from pytensor.tensor.math import Sum

from bayesel.model.backend.patterns import data_times_vector, factorise, fixed_size, source_positions
from bayesel.model.backend.rewriting import scalar_op, substitute
from bayesel.model.backend.rows import take_rows
from bayesel.model.backend.squares import sum_of_squares
from bayesel.numerics.arrays import Array

SMALLEST_SUM = 8
MAX_DEPTH = 12  # subexpressions may be shared, so an unbounded walk could take exponential time


def total(variable: Variable) -> Variable:
    """A graph equal to ``variable.sum()``."""
    if None in variable.type.shape or fixed_size(variable) < SMALLEST_SUM:
        return variable.sum().astype("float64")
    return _weighted(variable, np.ones(variable.type.shape), MAX_DEPTH)


def _weighted(variable: Variable, weights: Array, depth: int) -> Variable:
    """The sum of ``weights * variable``, skipping entries of weight zero even if infinite."""
    if None in variable.type.shape:
        return pt.switch(weights != 0, weights * variable, 0.0).sum()
    repeated = tuple(axis for axis, length in enumerate(variable.type.shape) if length == 1)
    weights = weights.sum(axis=repeated, keepdims=True)
    used = weights != 0
    if isinstance(variable, Constant) or not used.any():
        return pt.constant(weights[used] @ variable.data[used] if used.any() else 0.0, dtype="float64")
    if weights.size == 1:
        return np.float64(weights.item()) * variable.squeeze()
    if depth > 0 and variable.owner is not None and variable.dtype == "float64":
        for rule in (_through_elementwise, _through_rearrangement, sum_of_squares, _over_distinct_data):
            if (result := rule(variable, weights, depth - 1)) is not None:
                return result
    if not used.all() and variable.ndim == 1:
        return (take_rows(variable, pt.constant(np.flatnonzero(used))) * weights[used]).sum()
    if not used.all():
        return variable[np.nonzero(used)] @ weights[used]
    return variable.ravel() @ weights.ravel()


def _through_elementwise(variable: Variable, weights: Array, depth: int) -> Variable | None:
    op, inputs = scalar_op(variable), variable.owner.inputs
    if isinstance(op, ps.Add | ps.Sub | ps.Neg):
        return variable.owner.op(*(_weighted(term, weights, depth) for term in inputs))
    if isinstance(op, ps.Switch):
        condition, *branches = inputs
        if fixed_size(condition) == 1:
            return pt.switch(condition.squeeze(), *(_weighted(branch, weights, depth) for branch in branches))
        if isinstance(condition, Constant):
            taken = condition.data != 0
            first, second = branches
            return _weighted(first, weights * taken, depth) + _weighted(second, weights * ~taken, depth)
    if (product := factorise(variable)) is not None:
        data, scalar, rest = product
        return scalar * _weighted(rest, weights * data, depth)
    return None


def _through_rearrangement(variable: Variable, weights: Array, depth: int) -> Variable | None:
    op, source = variable.owner.op, variable.owner.inputs[0]
    if (operands := data_times_vector(variable)) is not None:
        matrix, vector = operands
        return vector @ (weights.ravel() @ matrix)
    if None in getattr(source.type, "shape", (None,)):
        return None
    if isinstance(op, Sum):
        spread = np.broadcast_to(np.expand_dims(weights, op.axis), source.type.shape)
        return _weighted(source, spread, depth)
    if (positions := source_positions(variable)) is not None:
        gathered = np.bincount(positions, weights.ravel(), minlength=fixed_size(source))
        return _weighted(source, gathered.reshape(source.type.shape), depth)
    return None


def _over_distinct_data(variable: Variable, weights: Array, depth: int) -> Variable | None:
    """Evaluate a function of scalars and data once for each distinct value of the data."""
    columns, pending, seen = [], [variable], set()
    while pending:
        current = pending.pop()
        if current in seen or fixed_size(current) == 1:
            continue
        seen.add(current)
        if isinstance(current, Constant) and current.ndim == 1:
            columns.append(current)
        elif scalar_op(current) is not None:
            pending += current.owner.inputs
        else:
            return None
    if not columns or len(np.unique(columns[0].data)) > weights.size / 2:
        return None
    table = np.column_stack([column.data for column in columns])
    _, first, group = np.unique(table, axis=0, return_index=True, return_inverse=True)
    if len(first) > weights.size / 2:
        return None
    (reduced,) = substitute([variable], {column: pt.constant(column.data[first]) for column in columns})
    return _weighted(reduced, np.bincount(group, weights), 0)
