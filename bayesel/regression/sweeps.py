"""The compiled scorer of Gaussian subsets: the only module that uses Numba.

Sweeping the cross-product matrix on the included columns leaves the residual sum of squares in the response's
corner, and flipping column j changes it by −cross[j]² / diagonal[j]. Only the included rows, the diagonal and
the response's row are held, so a proposal costs O(1) and an accepted one O(included columns × all columns).
"""

import inspect
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import register_jitable

from bayesel.numerics.arrays import Array, Indices, Mask
from bayesel.regression import chain, gprior
from bayesel.regression.chain import NONE, Ledger, Rules
from bayesel.regression.columns import DEPENDENT
from bayesel.regression.gaussian import Gaussian
from bayesel.regression.gprior import Curves, log_evidence

FRAGILE = 1e4  # sweeping out a column with a larger variance inflation loses too many digits
LEAST_UNEXPLAINED = 1e-15
CELLS_PER_STEP = 100


class Sweeps(NamedTuple):
    curves: Curves
    starts: Indices
    gram: Array
    rows: Array
    diagonal: Array
    cross: Array
    slots: Indices
    """The row that holds each included column, else NONE."""
    members: Indices
    counts: Indices
    """The number of included columns, and of the cells updated so far."""
    pivot: Array
    block: Array
    flipped: Indices


class SweepScorer:
    def __init__(self, family: Gaussian) -> None:
        space, size = family.problem.space, family.reduced.shape[1]
        most, flipped = min(space.max_columns, size) + 1, 2 * int(space.widths.max()) + 1
        self.sweeps = Sweeps(
            family.curves,
            space.starts,
            gram=family.reduced.T @ family.reduced,
            rows=np.empty((most, size)),
            diagonal=np.empty(size),
            cross=np.empty(size),
            slots=np.empty(size, dtype=np.intp),
            members=np.empty(most, dtype=np.intp),
            counts=np.zeros(2, dtype=np.intp),
            pivot=np.empty(size),
            block=np.empty((flipped, flipped)),
            flipped=np.empty(flipped, dtype=np.intp),
        )
        self.steps = 0

    @property
    def work(self) -> float:
        return self.steps + float(self.sweeps.counts[1]) / CELLS_PER_STEP

    def run(self, rules: Rules, state: Mask, uniforms: Array, ledger: Ledger) -> int:
        self.steps += uniforms.shape[0] * uniforms.shape[1]
        return _compiled_run(self.sweeps, rules, state, uniforms, ledger)


def _restart(s: Sweeps, state: Mask) -> float:
    response = len(s.cross) - 1
    s.counts[0] = 0
    for column in range(response + 1):
        s.diagonal[column], s.cross[column], s.slots[column] = (
            s.gram[column, column],
            s.gram[response, column],
            NONE,
        )
    for term in range(len(state)):
        if state[term]:
            for column in range(s.starts[term], s.starts[term + 1]):
                _sweep(s, column)
    return _score(s, s.counts[0], s.cross[response])


def _score(s: Sweeps, columns: int, unexplained: float) -> float:
    return log_evidence(s.curves, columns, min(max(unexplained, LEAST_UNEXPLAINED), 1.0))


def _trial(s: Sweeps, state: Mask, term: int, other: int, columns: int) -> float:
    unexplained, column = s.cross[len(s.cross) - 1], s.starts[term]
    if other == NONE and s.starts[term + 1] == column + 1:
        if state[term] and s.diagonal[column] <= DEPENDENT:
            return -np.inf
        return _score(s, columns, unexplained - s.cross[column] ** 2 / s.diagonal[column])
    count = _list_flipped(s, state, term, other)
    for i in range(count):
        s.block[i, i], s.block[i, count] = s.diagonal[s.flipped[i]], s.cross[s.flipped[i]]
        for j in range(i + 1, count):
            s.block[i, j] = _entry(s, s.flipped[i], s.flipped[j])
    for i in range(count):
        if s.slots[s.flipped[i]] == NONE and s.block[i, i] <= DEPENDENT:
            return -np.inf
        unexplained -= s.block[i, count] ** 2 / s.block[i, i]
        for j in range(i + 1, count):
            factor = s.block[i, j] / s.block[i, i]
            for later in range(j, count + 1):
                s.block[j, later] -= factor * s.block[i, later]
    s.counts[1] += count**3
    return _score(s, columns, unexplained)


def _commit(s: Sweeps, state: Mask, term: int, other: int) -> None:
    for i in range(_list_flipped(s, state, term, other)):
        if s.diagonal[s.flipped[i]] < -FRAGILE:
            _restart(s, state)
            return
        _sweep(s, s.flipped[i])


def _list_flipped(s: Sweeps, state: Mask, term: int, other: int) -> int:
    """List the terms' columns, those that leave first, so that no collinear subset lies on the way."""
    count = 0
    for flipped in (other, term) if state[term] else (term, other):
        if flipped != NONE:
            for column in range(s.starts[flipped], s.starts[flipped + 1]):
                s.flipped[count] = column
                count += 1
    return count


def _entry(s: Sweeps, first: int, second: int) -> float:
    """An off-diagonal cell of the swept matrix; if only one column is included, it is the first."""
    if s.slots[first] != NONE:
        return s.rows[s.slots[first], second]
    value = s.gram[first, second]
    for slot in range(s.counts[0]):
        value -= s.gram[first, s.members[slot]] * s.rows[slot, second]
    return value


def _take_pivot_row(s: Sweeps, column: int) -> None:
    """Put the column's row of the swept matrix in `pivot`, and free its slot if it has one."""
    slot, last = s.slots[column], s.counts[0] - 1
    if slot != NONE:
        for j in range(len(s.pivot)):
            s.pivot[j], s.rows[slot, j] = s.rows[slot, j], s.rows[last, j]
        s.members[slot] = s.members[last]
        s.slots[s.members[slot]], s.counts[0] = slot, last
        return
    for j in range(len(s.pivot)):
        s.pivot[j] = s.gram[column, j]
    for i in range(last + 1):
        factor = s.gram[column, s.members[i]]
        for j in range(len(s.pivot)):
            s.pivot[j] -= factor * s.rows[i, j]
    for i in range(last + 1):
        s.pivot[s.members[i]] = s.rows[i, column]


def _sweep(s: Sweeps, column: int) -> None:
    """Include the column if it is out, and exclude it if it is in."""
    entering, inverse, size = s.slots[column] == NONE, 1 / s.diagonal[column], len(s.pivot)
    _take_pivot_row(s, column)
    count = s.counts[0]
    for i in range(count):
        factor = s.pivot[s.members[i]] * inverse
        for j in range(size):
            s.rows[i, j] -= factor * s.pivot[j]
        s.rows[i, column] = factor if entering else -factor
    factor = s.pivot[size - 1] * inverse
    for j in range(size):
        s.cross[j] -= factor * s.pivot[j]
        s.diagonal[j] -= inverse * s.pivot[j] * s.pivot[j]
    s.cross[column], s.diagonal[column], s.slots[column] = factor if entering else -factor, -inverse, NONE
    if entering:
        for j in range(size):
            s.rows[count, j] = inverse * s.pivot[j]
        s.rows[count, column], s.members[count], s.slots[column] = -inverse, column, count
        s.counts[0] += 1
    s.counts[1] += (count + 2) * size


def _compile() -> Callable[[Sweeps, Rules, Mask, Array, Ledger], int]:
    # Nothing here allocates, and counting references to the arrays would cost more than the arithmetic.
    options: dict[str, Any] = {
        "_nrt": False,
        "error_model": "numpy",
        "fastmath": {"contract"},
        "no_cfunc_wrapper": True,
    }
    own = _score, _trial, _list_flipped, _entry, _take_pivot_row
    for function in (*chain.COMPILABLE, *gprior.COMPILABLE, *own):
        register_jitable(forceinline=True, **options)(function)
    for large in (_restart, _commit, _sweep, _RUN):
        register_jitable(**options)(large)
    # Numba's disk cache watches this file and the closure, so the other sources join the closure.
    fingerprint = zlib.crc32(f"{inspect.getsource(chain)}{inspect.getsource(gprior)}{DEPENDENT}".encode())

    def compiled(s: Sweeps, rules: Rules, state: Mask, uniforms: Array, ledger: Ledger) -> int:
        _ = fingerprint
        return _RUN(s, rules, state, uniforms, ledger)

    return numba.njit(cache=True, **options)(compiled)


_RUN = chain.scanner(_restart, _trial, _commit)
_compiled_run = _compile()
