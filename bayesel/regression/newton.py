"""Newton's method for a batch of generalised linear models."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesel.numerics.arrays import Array, Mask

MAX_ITERATIONS = 60
SETTLED = 1e-6  # the largest change of a linear predictor that a further step would make
ROUNDING = 1e-10
RIDGE = 1e-13


class Peaks(NamedTuple):
    position: Array
    height: Array
    curvature: Array
    found: Mask
    """False where the objective rises for ever, as it does on separated data."""


def climb(
    evaluate: Callable[[Array], tuple[Array, Array, Array]], x: Array, baseline: Array, precision: Array
) -> Peaks:
    """Maximise ``loglik(baseline + b @ x) − precision @ b² / 2`` for each (b, rows) matrix in x."""
    count, size = x.shape[:2]
    peaks = Peaks(
        np.zeros((count, size)), np.full(count, -np.inf), np.empty((count, size, size)), np.zeros(count, bool)
    )
    active, step, diagonal = np.arange(count), np.zeros((count, size)), np.arange(size)
    eta = np.broadcast_to(baseline, (count, x.shape[2]))
    change = np.zeros(eta.shape)
    for _ in range(MAX_ITERATIONS):
        trial, trial_eta = peaks.position[active] + step, eta + change
        loglik, residuals, variances = evaluate(trial_eta)
        height = loglik - trial**2 @ precision / 2
        better = height >= peaks.height[active] - ROUNDING * (1 + np.abs(height))
        step, change = step / 2, change / 2
        # A slice saves copying in the usual case, where every step succeeds.
        moved = slice(None) if better.all() else better
        gradient = (x[moved] @ residuals[moved, :, None])[..., 0] - precision * trial[moved]
        curvature = (x[moved] * variances[moved, None]) @ x[moved].swapaxes(1, 2)
        curvature[:, diagonal, diagonal] += precision + RIDGE
        where = active[moved]
        peaks.position[where], peaks.height[where], peaks.curvature[where] = (
            trial[moved],
            height[moved],
            curvature,
        )
        eta = np.where(better[:, None], trial_eta, eta)
        step[moved] = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        change[moved] = (step[moved, None] @ x[moved])[:, 0]
        done = better & (np.abs(change).max(axis=1) < SETTLED)
        peaks.found[active[done]] = True
        if done.all():
            break
        if done.any():
            active, x, eta, step, change = (values[~done] for values in (active, x, eta, step, change))
    return peaks
