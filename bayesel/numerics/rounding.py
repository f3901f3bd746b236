"""Rounding noise in a function, which a search must mistake neither for a rise nor for a peak.

A density at extreme parameters, such as a gamma's of shape 10⁹, is a small difference of huge terms.
"""

import math
from collections.abc import Callable

import numpy as np

from bayesel.numerics.arrays import Array, Mask

NUDGES = 1e-13 * np.array([0, 0.83, 2.09, 2.96, 4.27, 5.11, 6.38, 7.02])  # uneven, since rounding is periodic
HARMLESS = 1e-8
MARGIN = 4  # in units of the noise
SPAN = 30  # the ratio of noises between which a gain is measured
LEAST_RISE = 0.1  # for each factor e in noise; one observation fitted ever more exactly gives 0.5
EXHAUSTED = 1e-6  # the noise, relative to that rise, from which a function may cease to be computable

_RESIDUALS = np.linalg.qr(np.vander(NUDGES / NUDGES[-1], 3), "complete").Q[:, 3:]


def with_noise(function: Callable[[Array], Array], points: Array) -> tuple[Array, Array]:
    """The values at `points`, and their scatter about a parabola within the points' last few digits."""
    nudged = points[:, None, :] * (1 - NUDGES[:, None])
    with np.errstate(all="ignore"):
        values = function(nudged.reshape(-1, points.shape[1])).reshape(len(points), -1)
        noise = np.sqrt(np.mean(((values - values[:, :1]) @ _RESIDUALS) ** 2, axis=1))
    return values[:, 0], np.where(np.isfinite(noise), noise, 0)


class Ascent:
    """The values that one search can trust, and a record of how they rose with the noise."""

    def __init__(self, function: Callable[[Array], Array]) -> None:
        self._function = function
        self._seen: list[tuple[float, float]] = []

    def noise(self, point: Array) -> float:
        return float(with_noise(self._function, point[None])[1][0])

    def is_noisy(self, point: Array) -> bool:
        values, noise = with_noise(self._function, point[None])
        return bool(noise[0] > HARMLESS + 1e-13 * abs(values[0]))

    def quiet_start(self, start: Array, transformed: Mask) -> Array:
        """`start`, or if it is noisy a less extreme point, from which the rise can be seen."""
        if not self.is_noisy(start):
            return start
        points = np.array([start, np.where(transformed, start / 4, start), start / 4])
        values, noise = with_noise(self._function, points)
        return points[np.argmax(np.isfinite(values) & (noise < noise[0] / SPAN**2))]

    def explains(self, higher: Array, quieter: Array) -> bool:
        """Whether all that one point has over another can be put down to its far greater noise."""
        values, noise = with_noise(self._function, np.array([higher, quieter]))
        return bool(noise[1] < noise[0] / MARGIN and values[0] - values[1] < SPAN * noise[0])

    def assured(self, points: Array) -> Array:
        values, noise = with_noise(self._function, points)
        values = values - MARGIN * noise
        self._seen += [(value, x) for value, x in zip(values.tolist(), noise.tolist(), strict=True) if x > 0]
        return values

    def was_cut_short(self) -> bool:
        """Whether it was rising as fast as ever when floating point gave out. Towards a finite limit, gains fade."""
        marks, ceiling = [], math.inf
        for _ in range(3):
            if not (quieter := [pair for pair in self._seen if pair[1] <= ceiling]):
                return False
            marks.append(max(quieter))
            ceiling = marks[-1][1] / SPAN
        values, noises = np.transpose(marks)
        last, earlier = np.diff(values) / np.diff(np.log(noises))
        return bool(last > max(LEAST_RISE, earlier / 4) and noises[0] > EXHAUSTED * last)
