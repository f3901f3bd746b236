"""Independent distributions for discrete columns: a histogram of each, with heavy tails beyond it."""

from dataclasses import dataclass

import numpy as np

from bayesel.numerics.arrays import Array

MAX_BINS = 48
TAIL_SHARE = 0.05  # of draws, over all columns together


@dataclass(frozen=True, eq=False)
class Tables:
    start: Array
    width: Array  # whole numbers in a bin
    probabilities: Array  # (columns, bins)
    tail_share: Array
    middle: Array  # location and scale of a rounded Cauchy
    reach: Array

    def log_mass(self, values: Array) -> Array:
        if not self.tail_share.any():  # the tables are complete, and the target is zero outside them
            cells = (values + (np.arange(len(self.start)) * self.probabilities.shape[1] - self.start)).astype(np.intp)
            return np.log(self.probabilities + 1e-300).take(cells, mode="clip") @ np.ones(len(self.start))
        bins = np.floor((values - self.start) / self.width)
        inside = (bins >= 0) & (bins < self.probabilities.shape[1])
        mass = self.probabilities[np.arange(len(self.start)), np.where(inside, bins, 0).astype(int)]
        distance = (values - self.middle) / self.reach
        angle = np.arctan2(1 / self.reach, 1 + distance**2 - 0.25 / self.reach**2)
        return np.log(mass * inside * (1 - self.tail_share) / self.width + self.tail_share * angle / np.pi).sum(axis=1)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        shape = count, len(self.start)
        bins = (rng.random(shape)[..., None] > self.probabilities.cumsum(axis=1)[:, :-1]).sum(axis=2)
        values = self.start + bins * self.width + np.floor(rng.random(shape) * self.width)
        far = np.round(self.middle + self.reach * rng.standard_cauchy(shape))
        return np.where(rng.random(shape) < self.tail_share, far, values)


def fit_tables(values: Array, weights: Array, lower: Array, upper: Array) -> Tables:
    """`weights` sum to the number of effective draws."""
    relevant = weights > 0.01 * weights.max()
    values, weights = values[relevant], weights[relevant]
    complete = upper - lower < MAX_BINS
    least, most = values.min(axis=0), values.max(axis=0)
    margin = np.ceil((most - least) / 8) + 1
    start = np.where(complete, lower, np.maximum(least - margin, lower))
    span = np.where(complete, upper, np.minimum(most + margin, upper)) - start + 1
    width = np.ceil(span / MAX_BINS)
    used = np.ceil(span / width)
    bins, columns = int(used.max()), len(start)
    cells = ((values - start) // width + np.arange(columns) * bins).astype(int)
    counts = np.bincount(cells.ravel(), np.repeat(weights, columns), columns * bins).reshape(columns, bins)
    counts += (np.arange(bins) < used[:, None]) * 0.5
    tail_share = np.where(complete, 0, TAIL_SHARE / columns)
    return Tables(start, width, counts / counts.sum(axis=1, keepdims=True), tail_share, start + span / 2, span / 2)
