"""Maximise one function on many data sets at once, by BFGS with every step taken as one batch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesel.numerics.arrays import Array, Indices, Mask
from bayesel.numerics.differences import WIDTH
from bayesel.numerics.optimisation import LONGEST_LOG_STEP, Objective

MAX_ITERATIONS, MAX_BACKTRACKS = 150, 14
CONVERGED, NEARLY_CONVERGED = 1e-9, 1e-5  # twice the gain that is still expected

type OnData = Callable[[Array, np.ndarray], Array]
"""Takes points and data sets, paired row by row."""


@dataclass(frozen=True, eq=False)
class Objectives:
    """An `Objective` for every data set."""

    values: OnData
    gradients: OnData | None
    transformed: Mask

    def on(self, data: np.ndarray) -> Objective:
        def fixed(function: OnData) -> Callable[[Array], Array]:
            return lambda points: function(points, np.broadcast_to(data, (len(points), len(data))))

        return Objective(fixed(self.values), self.gradients and fixed(self.gradients), self.transformed)


@dataclass(frozen=True, eq=False)
class Climbs:
    points: Array
    values: Array
    settled: Mask
    widening: Array  # the largest variance that the search inferred, in units of its basis


def climb_together(
    objectives: Objectives, data: np.ndarray, starts: Array, basis: Array, allowed: Callable[[Array], Mask]
) -> Climbs:
    """Climb from each start on its row of `data`, giving up on any climb that leaves what is `allowed`."""
    count, dim = starts.shape
    points, inverse = starts.copy(), np.tile(np.eye(dim), (count, 1, 1))
    values, expected = objectives.values(points, data), np.full(count, np.inf)
    with np.errstate(all="ignore"):
        slope, active = _gradients(objectives, points, data, basis), np.flatnonzero(np.isfinite(values))
        for _ in range(MAX_ITERATIONS):
            step = np.einsum("bij,bj->bi", inverse[active], slope[active])
            expected[active] = np.sum(step * slope[active], axis=1)
            going = expected[active] > CONVERGED
            if not going.any():
                break
            active, step = active[going], step[going]
            lengths = _advance(objectives, data, points, values, active, step @ basis.T)
            going = (lengths > 0) & allowed(points[active])
            active, step = active[going], (lengths[:, None] * step)[going]
            if not len(active):
                break
            reached = _gradients(objectives, points[active], data[active], basis)
            inverse[active] = _updated(inverse[active], step, slope[active] - reached)
            slope[active] = reached
    settled = (expected < NEARLY_CONVERGED) & allowed(points)
    return Climbs(points, values, settled, np.einsum("bii->bi", inverse).max(axis=1, initial=0))


def _gradients(objectives: Objectives, points: Array, data: np.ndarray, basis: Array) -> Array:
    if objectives.gradients is not None:
        return objectives.gradients(points, data) @ basis
    rises = [objectives.values(points + x, data) - objectives.values(points - x, data) for x in WIDTH * basis.T]
    return np.reshape(rises, (len(basis), len(points))).T / (2 * WIDTH)


def _advance(
    objectives: Objectives, data: np.ndarray, points: Array, values: Array, active: Indices, moves: Array
) -> Array:
    """Move the `active` points uphill in place. Returns the share of each move taken, zero if none helps."""
    longest = np.abs(moves[:, objectives.transformed]).max(axis=1, initial=1e-300)
    lengths, pending = np.minimum(LONGEST_LOG_STEP / longest, 1), np.arange(len(active))
    for _ in range(MAX_BACKTRACKS):
        rows = active[pending]
        trials = points[rows] + lengths[pending, None] * moves[pending]
        reached = objectives.values(trials, data[rows])
        better = reached > values[rows]
        points[rows[better]], values[rows[better]] = trials[better], reached[better]
        if not len(pending := pending[~better]):
            break
        lengths[pending] /= 4
    lengths[pending] = 0
    return lengths


def _updated(inverse: Array, step: Array, change: Array) -> Array:
    """The BFGS update of an inverse curvature; where the function is convex, longer steps instead."""
    bend = np.sum(step * change, axis=1)[:, None, None]
    image = np.einsum("bij,bj->bi", inverse, change)
    cross = step[:, :, None] * image[:, None, :]
    growth = 1 + np.sum(change * image, axis=1)[:, None, None] / bend
    learnt = inverse + (growth * step[:, :, None] * step[:, None, :] - cross - cross.swapaxes(1, 2)) / bend
    return np.where(bend > 0, learnt, 2 * inverse)
