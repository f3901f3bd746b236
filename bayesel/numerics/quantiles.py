"""Quantiles of a distribution known through its CDF."""

from collections.abc import Callable

import numpy as np
from scipy import special
from scipy.optimize.elementwise import find_root

from bayesel.numerics.arrays import Array, Mask

MAX_DOUBLINGS = 1000
MAX_SECANTS = 14
CLOSE = 1e-7  # as a normal score, after which one more secant gains several digits


def invert_cdf(cdf: Callable[[Array], Array], levels: Array, draws: Array, discrete: bool) -> Array:
    """The least y with ``cdf(y) >= level``, for levels strictly between 0 and 1.

    `cdf` takes an array shaped like `levels`; `draws` has an extra first axis and guides the search.
    """
    if not discrete and (found := _straightened(cdf, levels, draws)) is not None:
        return found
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


def _straightened(cdf: Callable[[Array], Array], levels: Array, draws: Array) -> Array | None:
    """As `_by_secants`, in logarithms for the rows whose values are pressed against zero."""
    logged = (draws.min(axis=0) > 0) & (draws.min(axis=0) < np.median(draws, axis=0) / 2)
    logged = logged & (cdf(np.zeros(levels.shape))[0] == 0) if logged.any() else logged

    def natural(x: Array) -> Array:
        return np.where(logged, np.exp(np.where(logged, x, 0)), x)

    found = _by_secants(lambda x: cdf(natural(x)), levels, np.where(logged, np.log(np.where(logged, draws, 1)), draws))
    return None if found is None else natural(found)


def _by_secants(cdf: Callable[[Array], Array], levels: Array, draws: Array) -> Array | None:
    """On the scale of normal scores most CDFs are nearly straight, so need few steps. None if this one is not."""
    ordered, target = np.sort(draws, axis=0), special.ndtri(levels)
    ordered = np.broadcast_to(ordered[:, None], (len(draws), *levels.shape))
    y = np.take_along_axis(ordered, (levels * len(draws)).astype(int)[None], axis=0)[0]
    with np.errstate(all="ignore"):
        slope = 1.35 / (ordered[3 * len(draws) // 4] - ordered[len(draws) // 4])
        if not np.isfinite(slope).all():
            return None
        excess, reach = special.ndtri(cdf(y)) - target, np.ones(levels.shape)
        for _ in range(MAX_SECANTS):
            done = np.abs(excess) < CLOSE
            if not np.isfinite(trial := y - reach * excess / slope).all():
                return None
            if done.all():
                return trial
            found = special.ndtri(cdf(trial)) - target
            secant = (found - excess) / (trial - y)
            taken = ~done & np.isfinite(secant) & (secant > 0)  # else it left the support, or met a gap in it
            y, excess, slope = (np.where(taken, *pair) for pair in ((trial, y), (found, excess), (secant, slope)))
            reach = np.where(taken | done, 1, reach / 4)
    return None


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
