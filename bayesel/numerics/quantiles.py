"""Quantiles of a distribution known through its CDF."""

from collections.abc import Callable

import numpy as np
from scipy.optimize.elementwise import find_root

from bayesel.numerics.arrays import Array, Mask

MAX_DOUBLINGS = 1000


def invert_cdf(cdf: Callable[[Array], Array], levels: Array, draws: Array, discrete: bool) -> Array:
    """The least y with ``cdf(y) >= level``, for levels strictly between 0 and 1.

    `cdf` takes an array shaped like `levels`; `draws` has an extra first axis and guides the search.
    """
    low = _widen(lambda y: cdf(y) < levels, draws.min(axis=0), -np.ptp(draws, axis=0), levels.shape)
    high = _widen(lambda y: cdf(y) >= levels, draws.max(axis=0), np.ptp(draws, axis=0), levels.shape)
    if discrete:
        while np.any((low < (middle := np.floor((low + high) / 2))) & (middle < high)):
            # Rounding in the CDF must not push an exact level on to the next integer.
            reached = cdf(middle) >= levels * (1 - 1e-12)
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return high

    def excess(y: Array, position: Array) -> Array:
        # The solver drops finished elements, but `cdf` needs each at its own row.
        points = high.copy()
        points.flat[position.astype(int)] = y
        return (cdf(points) - levels).flat[position.astype(int)]

    position = np.arange(levels.size, dtype=float)
    root = find_root(excess, (low.ravel(), high.ravel()), args=(position,), tolerances={"xrtol": 1e-10})
    return root.x.reshape(levels.shape)


def _widen(beyond: Callable[[Array], Mask], start: Array, step: Array, shape: tuple[int, ...]) -> Array:
    """Step away from `start`, doubling, until `beyond` holds everywhere."""
    edge = np.broadcast_to(start, shape).astype(float)
    step = np.where(step == 0, np.copysign(1.0, step), step)
    for _ in range(MAX_DOUBLINGS):
        reached = beyond(edge)
        if reached.all():
            break
        edge, step = np.where(reached, edge, edge + step), 2 * step
    return edge
