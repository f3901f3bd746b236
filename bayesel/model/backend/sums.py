"""Sum a log density over observations without visiting each one at every point.

The sum is pushed through linear operations until it meets the data, which are then reduced once.
That finds the sufficient statistics of exponential families, the QR factor of a Gaussian
regression, and the counts of tied data, all from the graph alone.
"""

import math

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.subtensor import AdvancedSubtensor
from scipy import sparse

from bayesel.model.backend.rewriting import core_op, scalar_op, substitute
from bayesel.model.backend.rows import take_rows
from bayesel.numerics.arrays import Array

type Matrix = Array | sparse.csr_array  # sparse ones have an entry a row, in the column of its group
type LinearForm = list[tuple[Matrix, Variable]]
"""Pairs (matrix, vector) whose products add up to a ravelled variable."""

SMALLEST_SUM = 8
MAX_DEPTH = 12  # subexpressions may be shared, so an unbounded walk could take exponential time
FEW_GROUPS = 12
MAX_INDICATOR_CELLS = 20_000_000


def total(variable: Variable) -> Variable:
    """A graph equal to ``variable.sum()``."""
    if None in variable.type.shape or _size(variable) < SMALLEST_SUM:
        return variable.sum().astype("float64")
    return _weighted(variable, np.ones(variable.type.shape), MAX_DEPTH)


def _size(variable: Variable) -> int:
    return math.prod(length or 0 for length in variable.type.shape)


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
        for rule in (_through_elementwise, _through_rearrangement, _sum_of_squares, _over_distinct_data):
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
        if _size(condition) == 1:
            return pt.switch(condition.squeeze(), *(_weighted(branch, weights, depth) for branch in branches))
        if isinstance(condition, Constant):
            taken = condition.data != 0
            first, second = branches
            return _weighted(first, weights * taken, depth) + _weighted(second, weights * ~taken, depth)
    if (product := _factorise(variable)) is not None:
        data, scalar, rest = product
        return scalar * _weighted(rest, weights * data, depth)
    return None


def _factorise(variable: Variable) -> tuple[Array, Variable, Variable] | None:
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
        elif _size(factor) == 1:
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


def _through_rearrangement(variable: Variable, weights: Array, depth: int) -> Variable | None:
    op, source = variable.owner.op, variable.owner.inputs[0]
    if (operands := _data_times_vector(variable)) is not None:
        matrix, vector = operands
        return vector @ (weights.ravel() @ matrix)
    if None in getattr(source.type, "shape", (None,)):
        return None
    if isinstance(op, Sum):
        spread = np.broadcast_to(np.expand_dims(weights, op.axis), source.type.shape)
        return _weighted(source, spread, depth)
    if (positions := _source_positions(variable)) is not None:
        gathered = np.bincount(positions, weights.ravel(), minlength=_size(source))
        return _weighted(source, gathered.reshape(source.type.shape), depth)
    return None


def _source_positions(variable: Variable) -> np.ndarray | None:
    """For a variable that only picks entries of its input: where each comes from, ravelled."""
    node = variable.owner
    if not isinstance(node.op, DimShuffle | AdvancedSubtensor):
        return None
    source, *indices = node.inputs
    if None in source.type.shape or not all(isinstance(index, Constant) for index in indices):
        return None
    picked: list[list[np.ndarray]] = [[np.empty(0)]]
    template = np.arange(_size(source)).reshape(source.type.shape)
    node.op.perform(node, [template, *(index.data for index in indices)], picked)
    return picked[0][0].ravel()


def _data_times_vector(variable: Variable) -> tuple[Array, Variable] | None:
    if not isinstance(core_op(variable.owner), Dot) or variable.ndim != 2:
        return None
    left, right = variable.owner.inputs
    if isinstance(left, Constant) and right.type.shape[1] == 1:
        return left.data.astype(float), right.ravel()
    if isinstance(right, Constant) and left.type.shape[0] == 1:
        return right.data.T.astype(float), left.ravel()
    return None


def _sum_of_squares(variable: Variable, weights: Array, depth: int) -> Variable | None:
    if not isinstance(scalar_op(variable), ps.Sqr) or weights.min() < 0 < weights.max():
        return None
    form = _linear_form(variable.owner.inputs[0], variable.type.shape, depth)
    if form is None:
        return None
    used = weights.ravel() != 0
    roots = np.sqrt(np.abs(weights.ravel()[used, None]))
    form = [(_scaled_rows(matrix[used], roots), vector) for matrix, vector in form]
    # The effects of the most numerous groups are set apart, since a dense factor would grow with their square.
    form.sort(key=lambda pair: _groups(pair[0]))
    grouped = form.pop() if _groups(form[-1][0]) > FEW_GROUPS else None
    columns, groups = sum(matrix.shape[1] for matrix, _ in form), _groups(grouped[0]) if grouped else 0
    if not form or columns + groups > weights.size / 2 or not _worth_densifying(form, columns, groups):
        return None
    design = np.hstack([matrix if isinstance(matrix, np.ndarray) else matrix.toarray() for matrix, _ in form])
    if not np.isfinite(design).all():
        return None
    vector, squares = pt.concatenate([vector for _, vector in form]), []
    if grouped:  # each row is in one group, so the groups' columns are orthogonal already
        members, effects = grouped
        norms = np.sqrt((members**2).sum(axis=0))
        members = members * (1 / np.where(norms > 0, norms, 1))
        between = members.T @ design
        design = design - members @ between
        squares.append(pt.sqr(norms * effects + between @ vector).sum())
    # QR rather than the normal equations, which would lose half the digits.
    squares.append(pt.sqr(np.linalg.qr(design, mode="r") @ vector).sum())
    return np.sign(weights.sum()) * sum(squares)


def _scaled_rows(matrix: Matrix, column: Array) -> Matrix:
    return sparse.diags_array(column.ravel()) @ matrix if sparse.issparse(matrix) else column * matrix


def _groups(matrix: Matrix) -> int:
    return matrix.shape[1] if sparse.issparse(matrix) else 0


def _worth_densifying(form: LinearForm, columns: int, groups: int) -> bool:
    """Past some number of groups, products with the dense factor cost more than the rows themselves."""
    rows, crossed = form[0][0].shape[0], sum(_groups(matrix) for matrix, _ in form)
    return crossed * (columns + groups) <= 50 * rows and crossed * rows <= MAX_INDICATOR_CELLS


def _linear_form(variable: Variable, shape: tuple[int, ...], depth: int) -> LinearForm | None:
    """`variable`, broadcast to `shape`, as data times functions of the parameters."""
    size = math.prod(shape)
    if isinstance(variable, Constant):
        return [(np.broadcast_to(variable.data, shape).reshape(size, 1).astype(float), pt.ones(1))]
    if _size(variable) == 1:
        return [(np.ones((size, 1)), variable.ravel())]
    if depth <= 0 or variable.owner is None or variable.type.shape != shape or variable.dtype != "float64":
        return None
    op, inputs = scalar_op(variable), variable.owner.inputs
    if isinstance(op, ps.Add | ps.Sub | ps.Neg):
        combined: LinearForm = []
        for position, term in enumerate(inputs):
            if (form := _linear_form(term, shape, depth - 1)) is None:
                return None
            negated = not isinstance(op, ps.Add) and position == len(inputs) - 1
            combined += [(-matrix if negated else matrix, vector) for matrix, vector in form]
        return combined
    if (product := _factorise(variable)) is not None:
        data, scalar, rest = product
        column = np.broadcast_to(data, shape).reshape(size, 1)
        form = _linear_form(rest, shape, depth - 1)
        return form and [(_scaled_rows(matrix, column), scalar * vector) for matrix, vector in form]
    if (operands := _data_times_vector(variable)) is not None:
        return [operands]
    if (positions := _source_positions(variable)) is not None:
        return _picked_form(inputs[0], positions, depth)
    return None


def _picked_form(source: Variable, positions: np.ndarray, depth: int) -> LinearForm | None:
    groups, rows = _size(source), len(positions)
    if groups >= rows:
        form = _linear_form(source, source.type.shape, depth - 1)
        return form and [(matrix[positions], vector) for matrix, vector in form]
    return [(sparse.csr_array((np.ones(rows), (np.arange(rows), positions)), (rows, groups)), source.ravel())]


def _over_distinct_data(variable: Variable, weights: Array, depth: int) -> Variable | None:
    """Evaluate a function of scalars and data once for each distinct value of the data."""
    columns, pending, seen = [], [variable], set()
    while pending:
        current = pending.pop()
        if current in seen or _size(current) == 1:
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
