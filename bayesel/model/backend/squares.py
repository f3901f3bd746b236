"""A sum of squares of linear functions of the parameters, reduced to as many terms as there are coefficients."""

import math

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable
from scipy import sparse

from bayesel.model.backend.patterns import data_times_vector, factorise, fixed_size, source_positions
from bayesel.model.backend.rewriting import scalar_op
from bayesel.numerics.arrays import Array

type Matrix = Array | sparse.csr_array  # a sparse one has an entry a row, in the column of that row's group
type LinearForm = list[tuple[Matrix, Variable]]
"""Pairs (matrix, vector) whose products add up to a ravelled variable."""

FEW_GROUPS = 12
MAX_INDICATOR_CELLS = 20_000_000


def sum_of_squares(variable: Variable, weights: Array, depth: int) -> Variable | None:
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
    if fixed_size(variable) == 1:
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
    if (product := factorise(variable)) is not None:
        data, scalar, rest = product
        column = np.broadcast_to(data, shape).reshape(size, 1)
        form = _linear_form(rest, shape, depth - 1)
        return form and [(_scaled_rows(matrix, column), scalar * vector) for matrix, vector in form]
    if (operands := data_times_vector(variable)) is not None:
        return [operands]
    if (positions := source_positions(variable)) is not None:
        return _picked_form(inputs[0], positions, depth)
    return None


def _picked_form(source: Variable, positions: np.ndarray, depth: int) -> LinearForm | None:
    groups, rows = fixed_size(source), len(positions)
    if groups >= rows:
        form = _linear_form(source, source.type.shape, depth - 1)
        return form and [(matrix[positions], vector) for matrix, vector in form]
    return [(sparse.csr_array((np.ones(rows), (np.arange(rows), positions)), (rows, groups)), source.ravel())]
