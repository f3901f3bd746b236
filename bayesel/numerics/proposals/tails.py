"""Skewed and heavy-tailed margins: a power transform with its own exponent on each side."""

from dataclasses import dataclass

import numpy as np

from bayesel.numerics.arrays import Array, Indices
from bayesel.numerics.proposals.warp import PullBack, Sample

POWERS = np.array([0.02, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.35, 1.5, 1.75, 2.0])
QUANTILES = 200
SMALLEST_GAIN = 0.002  # in log density per draw


@dataclass(frozen=True, eq=False)
class Tails:
    """z = ±((1 + |y|)^power − 1) / power, where y = (x − centre) / scale."""

    columns: Indices
    centre: Array
    scale: Array
    left: Array
    right: Array

    def inward(self, x: Array) -> tuple[Array, Array]:
        y = (x[:, self.columns] - self.centre) / self.scale
        power, log_size, z = np.where(y < 0, self.left, self.right), np.log1p(np.abs(y)), x.copy()
        z[:, self.columns] = np.sign(y) * np.expm1(power * log_size) / power
        return z, self._log_slope(power, log_size).sum(axis=1)

    def outward(self, z: Array) -> tuple[Array, Array, PullBack]:
        own, x = z[:, self.columns], z.copy()
        power = np.where(own < 0, self.left, self.right)
        log_size = np.log1p(power * np.abs(own)) / power
        x[:, self.columns] = self.centre + self.scale * np.sign(own) * np.expm1(log_size)
        log_slope = self._log_slope(power, log_size)

        def pull_back(gradient: Array) -> Array:
            result = gradient.copy()
            from_jacobian = np.sign(own) * (1 - power) / (1 + power * np.abs(own))
            result[:, self.columns] = gradient[:, self.columns] * np.exp(log_slope) + from_jacobian
            return result

        return x, log_slope.sum(axis=1), pull_back

    def _log_slope(self, power: Array, log_size: Array) -> Array:
        return np.log(self.scale) + (1 - power) * log_size


def fit_tails(sample: Sample) -> Tails | None:
    """Maximum likelihood over a grid of exponents; None if every margin is normal enough."""
    ranks = ((np.arange(QUANTILES) + 0.5) / QUANTILES * len(sample.points)).astype(int)
    quantiles, half = np.sort(sample.points, axis=0)[ranks], QUANTILES // 2
    centre = (quantiles[half - 1] + quantiles[half]) / 2
    scale = np.maximum((quantiles[half + half // 2] - quantiles[half // 2]) / 1.35, 1e-12)
    log_size = np.log1p(np.abs(quantiles - centre) / scale).reshape(2, half, -1)
    powers = POWERS[:, None, None, None]
    sizes = np.expm1(powers * log_size) / powers
    first, second, jacobian = (x.sum(axis=2) / QUANTILES for x in (sizes, sizes**2, (powers - 1) * log_size))
    # The first axis runs over the left exponent, the second over the right.
    variance = second[:, None, 0] + second[None, :, 1] - (first[None, :, 1] - first[:, None, 0]) ** 2
    scores = (jacobian[:, None, 0] + jacobian[None, :, 1] - np.log(variance) / 2).reshape(len(POWERS) ** 2, -1)
    scores = np.nan_to_num(scores, nan=-np.inf, neginf=-1e300)
    unchanged = int(np.argmax(POWERS == 1)) * (len(POWERS) + 1)
    gains = scores.max(axis=0) - scores[unchanged]
    columns = np.flatnonzero((gains > max(5 / sample.effective_size, SMALLEST_GAIN)) & ~sample.discrete)
    if not columns.size:
        return None
    left, right = np.divmod(scores[:, columns].argmax(axis=0), len(POWERS))
    return Tails(columns, centre[columns], scale[columns], POWERS[left], POWERS[right])
