"""Exact sums over all Gaussian subsets, at a constant average cost for each.

Terms are decided one at a time. A node holds the QR triangle of the undecided columns and the response,
with the included columns projected out. Including a term drops its rows and columns; excluding it drops
its columns, and Givens rotations restore the triangle. Most nodes lie deep, where triangles are tiny.

The coefficients' moments travel back up. Let v hold the later coefficients and, last, −δ, where
δ = g/(1+g). An included column with triangle row (r, r a) has coefficient −a·v plus noise of variance
δσ²/r², in every subset below the node. So the weighted sums of v and v vᵀ over a subtree give its sums too.

Nodes are handled in batches along a last axis, depth first, so memory does not grow with their number.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesel.numerics.arrays import Array, Indices, Mask
from bayesel.regression import gprior
from bayesel.regression.columns import DEPENDENT, triangle
from bayesel.regression.gaussian import Gaussian
from bayesel.regression.space import Space

MAX_TERMS = 63  # the free terms of a subset are coded in the bits of one integer
BATCH_CELLS = 2**17
MAX_ROTATED = 16  # for wider terms a fresh decomposition is quicker
TINY = 1e-150
LEAST_LOG_WEIGHT = -300.0  # keeps clear of slow subnormal arithmetic

type Visit = Callable[[Indices, Indices, Array, Array], None]
"""Takes the codes, numbers of columns, log weights and unexplained shares of a batch of subsets."""


class Nodes(NamedTuple):
    triangles: Array
    codes: Indices
    columns: Indices


class Sums(NamedTuple):
    """Sums over the subsets below each node, weighted by exp(log weight − peak)."""

    peak: float
    scalars: Array
    """Of 1, δσ² and σ²."""
    first: Array
    second: Array
    inclusion: Array
    """By term, for the whole batch."""

    def by_node(self, change: Callable[[Array], Array]) -> "Sums":
        return self._replace(scalars=change(self.scalars), first=change(self.first), second=change(self.second))


def decode(codes: Indices, space: Space) -> Mask:
    octets = codes.astype("<u8")[:, None].view(np.uint8)
    free = np.unpackbits(octets, axis=1, count=space.free, bitorder="little").view(bool)
    return np.concatenate([np.ones((len(codes), space.kept), dtype=bool), free], axis=1)


class Walk:
    def __init__(self, family: Gaussian, visit: Visit) -> None:
        self.family, self.space, self.visit = family, family.problem.space, visit

    def run(self) -> Sums:
        # Once it has freed one large block, glibc reuses the batches' memory instead of mapping it afresh.
        np.empty(16 * BATCH_CELLS)
        size = self.family.reduced.shape[1]
        root = np.zeros((size, size, 1))
        root[: len(self.family.reduced), :, 0] = self.family.reduced
        kept, width = self.space.kept, self.space.starts[self.space.kept]
        below = self._below(Nodes(root[width:, width:], np.zeros(1, dtype=np.intp), np.array([width])), kept)
        return _with_coefficients(below, root[:width], slice(kept))

    def _below(self, nodes: Nodes, term: int) -> Sums:
        if term == len(self.space.names):
            return self._leaves(nodes)
        width, takers = self.space.widths[term], self._takers(nodes, term)
        triangles, codes, columns = Nodes._make(part[..., takers] for part in nodes)
        taking = Nodes(triangles[width:, width:], codes | self._bit(term), columns + width)
        leaving = nodes._replace(triangles=_without_columns(nodes.triangles, width))
        included, excluded = self._both_below(taking, leaving, term + 1)
        sums = _spread(_with_coefficients(included, triangles[:width], term), takers, len(nodes.codes))
        _add_into(sums, excluded)
        return sums

    def _bit(self, term: int) -> int:
        return 1 << int(term - self.space.kept) if term >= self.space.kept else 0

    def _takers(self, nodes: Nodes, term: int) -> slice | Indices:
        """The nodes that may include the term."""
        space = self.space
        allowed = space.has_room(term, nodes.columns, _count_bits(nodes.codes) + space.kept)
        if needed := sum(map(self._bit, space.parents[term])):
            allowed &= nodes.codes & needed == needed
        for column in range(space.widths[term]):
            allowed &= nodes.triangles[column, column] ** 2 > DEPENDENT
        return slice(None) if allowed.all() else np.flatnonzero(allowed)

    def _both_below(self, first: Nodes, second: Nodes, term: int) -> tuple[Sums, Sums]:
        """The sums of two batches, on one scale. Small batches go down together."""
        cut = len(first.codes)
        if cut and first.triangles.size + second.triangles.size > BATCH_CELLS:
            head, tail = self._below(first, term), self._below(second, term)
            peak = max(head.peak, tail.peak)
            return _rescaled(head, peak), _rescaled(tail, peak)
        joined = Nodes._make(np.concatenate(parts, axis=-1) for parts in zip(first, second, strict=True))
        whole = self._below(joined, term)
        tail = whole.by_node(lambda part: part[..., cut:])._replace(inclusion=np.zeros_like(whole.inclusion))
        return whole.by_node(lambda part: part[..., :cut]), tail

    def _leaves(self, nodes: Nodes) -> Sums:
        curves, space = self.family.curves, self.space
        unexplained = np.clip(nodes.triangles[0, 0] ** 2, gprior.LEAST_UNEXPLAINED, 1.0)
        log_weights = gprior.log_evidence(curves, nodes.columns, unexplained)
        log_weights += space.log_prior[_count_bits(nodes.codes)]
        self.visit(nodes.codes, nodes.columns, log_weights, unexplained)
        peak = float(log_weights.max())
        weights = np.exp(np.maximum(log_weights - peak, LEAST_LOG_WEIGHT))
        # With e = 1 − δ, σ² has mean (u + (1 − u) e) / (n − 3).
        e, e_squared = gprior.shrinkage_moments(curves, nodes.columns, unexplained)
        share = weights / (curves.n - 3)
        variance = share * (unexplained * (1 - e) + e)
        shrunk_variance = share * (unexplained * (1 - 2 * e + e_squared) + (e - e_squared))
        first, second = weights * (e - 1), weights * (1 - 2 * e + e_squared)
        scalars = np.stack([weights, shrunk_variance, variance])
        return Sums(peak, scalars, first[None], second[None, None], np.zeros(len(space.names)))


def _count_bits(codes: Indices) -> Indices:
    return np.bitwise_count(codes).astype(np.intp)


def _without_columns(triangles: Array, count: int) -> Array:
    """The triangles of all but the first columns. Cells below the diagonal are never read."""
    if count > MAX_ROTATED:
        return np.moveaxis(triangle(np.triu(np.moveaxis(triangles, -1, 0))[..., count:]), 0, -1)
    for _ in range(count):
        size = len(triangles) - 1
        result, spare = np.empty((size, size, triangles.shape[-1])), triangles[0, 1:]
        for i in range(size):
            row, lead = triangles[i + 1, i + 1 :], spare[0] + TINY
            length = np.sqrt(lead * lead + row[0] * row[0], out=result[i, i])
            if i + 1 < size:
                cos, sin = lead / length, row[0] / length
                np.add(cos * spare[1:], sin * row[1:], out=result[i, i + 1 :])
                spare = cos * row[1:] - sin * spare[1:]
        triangles = result
    return triangles


def _with_coefficients(below: Sums, rows: Array, terms: int | slice) -> Sums:
    """Extend the sums to the coefficients of included terms, whose rows of the triangle are given."""
    width, size, count = rows.shape
    first, second = np.empty((size, count)), np.empty((size, size, count))
    first[width:], second[width:, width:] = below.first, below.second
    for i in reversed(range(width)):
        later, inverse = slice(i + 1, None), -1 / rows[i, i]
        slopes = rows[i, later] * inverse
        first[i] = np.einsum("ab,ab->b", slopes, first[later])
        second[later, i] = np.einsum("ab,acb->cb", slopes, second[later, later], out=second[i, later])
        second[i, i] = np.einsum("ab,ab->b", slopes, second[i, later]) + below.scalars[1] * inverse**2
    below.inclusion[terms] = below.scalars[0].sum()
    return below._replace(first=first, second=second)


def _spread(sums: Sums, takers: slice | Indices, count: int) -> Sums:
    """The sums of some nodes, among zeros for the others."""

    def spread(part: Array) -> Array:
        whole = np.zeros((*part.shape[:-1], count))
        whole[..., takers] = part
        return whole

    return sums if isinstance(takers, slice) else sums.by_node(spread)


def _add_into(sums: Sums, excluded: Sums) -> None:
    later = slice(-len(excluded.first), None)
    sums.scalars[:] += excluded.scalars
    sums.first[later] += excluded.first
    sums.second[later, later] += excluded.second
    sums.inclusion[:] += excluded.inclusion


def _rescaled(sums: Sums, peak: float) -> Sums:
    if sums.peak == peak:
        return sums
    factor = np.exp(sums.peak - peak) if sums.peak - peak > LEAST_LOG_WEIGHT else 0.0
    return Sums(peak, *(part * factor for part in sums[1:]))
