"""Standardised columns, and the linear dependence among them."""

from typing import NamedTuple

import numpy as np

from bayesel.numerics.arrays import Array, Indices, Mask

DEPENDENT = 1e-10
"""A column counts as a combination of others if they leave less than this share of its variance."""


class Standardised(NamedTuple):
    """Columns with mean 0 and length 1, so that nothing depends on units. Constant ones are all 0."""

    values: Array
    centre: Array
    scale: Array


def standardise(matrix: Array) -> Standardised:
    centre, spread = matrix.mean(axis=0), np.ptp(matrix, axis=0)
    varies = spread > 8 * np.finfo(float).eps * np.abs(centre)
    spread = np.where(varies, spread, 1.0)
    values = np.where(varies, (matrix - centre) / spread, 0.0)
    # The first mean is inexact for columns far from zero.
    values -= values.mean(axis=0)
    length = np.where(varies, np.linalg.norm(values, axis=0), 1.0)
    return Standardised(values / length, centre, spread * length)


def triangle(matrix: Array) -> Array:
    """R of the QR decomposition: few rows, with the inner products of the columns unchanged."""
    return np.linalg.qr(matrix, mode="r")


def subset_triangles(matrix: Array, columns: Indices) -> Array:
    """`triangle` for each row of column numbers."""
    return triangle(matrix.T[columns].swapaxes(1, 2))


def diagonals(matrices: Array) -> Array:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def independent(matrix: Array) -> Mask:
    """Which columns, of length 1 or 0, add something to the columns before them."""
    found = np.zeros(matrix.shape[1], dtype=bool)
    basis, rank = np.empty((min(matrix.shape), len(matrix))), 0
    for position, column in enumerate(matrix.T):
        if rank == len(basis):
            break
        # Projecting twice keeps the basis orthogonal.
        for _ in range(2):
            column = column - (basis[:rank] @ column) @ basis[:rank]
        if (share := column @ column) > DEPENDENT:
            basis[rank], found[position] = column / np.sqrt(share), True
            rank += 1
    return found


def dependences(matrix: Array) -> list[Indices]:
    """Groups of columns of which the last is a combination of the others."""
    free = independent(matrix)
    loadings = np.abs(np.linalg.lstsq(matrix[:, free], matrix[:, ~free])[0]).T
    return [
        np.append(np.flatnonzero(free)[loading > 1e-4], column)
        for loading, column in zip(loadings, np.flatnonzero(~free), strict=True)
    ]
