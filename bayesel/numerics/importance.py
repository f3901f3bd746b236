"""Independent importance weights for a target, from a fixed proposal.

With one temperature this is plain importance sampling. With more, each draw is annealed from the
proposal to the target (Neal, 2001), which shrinks the variance of the log weights in proportion.
Either way the mean weight is unbiased, whatever the faults of the particles behind the proposal.
"""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from arviz_stats.base import array_stats

from bayesel.numerics.arrays import Array
from bayesel.numerics.moves import Mover, Walkers
from bayesel.numerics.weights import effective_size, log_mean_exp, log_sum_exp, normalise, resample
from bayesel.progress import Report, silent

BATCH_ELEMENTS = 100_000


@dataclass(frozen=True, eq=False)
class Weighted:
    """The log weight of every draw, and a smaller weighted sample that stands for them all."""

    log_weights: Array
    points: Array
    point_log_weights: Array

    @property
    def log_mean(self) -> float:
        return float(log_mean_exp(self.log_weights))

    @property
    def effective_size(self) -> float:
        return effective_size(self.log_weights)

    @property
    def efficiency(self) -> float:
        return self.effective_size / len(self.log_weights)

    @property
    def relative_variance(self) -> float:
        return max(1 / self.efficiency - 1, 0) if self.efficiency else math.inf

    @property
    def sampling_error(self) -> float:
        return math.sqrt(self.relative_variance / len(self.log_weights))

    @property
    def unseen_share(self) -> float:
        """What weights larger than any drawn would add on average, if the tail goes on as fitted."""
        return self.largest_share / (1 - min(max(0.0, self.pareto_k), 0.8))

    @property
    def largest_share(self) -> float:
        return float(normalise(self.log_weights).max())

    @cached_property
    def pareto_k(self) -> float:
        """The tail index of the weights: above 0.5 their variance is infinite, above 1 their mean."""
        try:
            return float(array_stats.psislw(-np.maximum(self.log_weights, self.log_weights.max() - 700))[1])
        except ValueError:  # equal weights, or too few, have no tail
            return math.nan

    def joined(self, other: "Weighted") -> "Weighted":
        return Weighted(*(np.concatenate([getattr(self, x.name), getattr(other, x.name)]) for x in fields(self)))

    def draws(self, count: int, rng: np.random.Generator, largest_share: float = 1.0) -> Array:
        """Equally weighted; copies of one point are neighbours."""
        weights = normalise(self.point_log_weights)
        if largest_share < 1:  # capped point by point, since a heavy draw is held as many copies
            _, point = np.unique(self.points.sum(axis=1), return_inverse=True)
            weights = weights * np.minimum(largest_share / np.bincount(point, weights), 1)[point]
        return self.points[resample(np.log(weights), count, rng)]


@dataclass(frozen=True, eq=False)
class Annealer:
    mover: Mover
    temperatures: int

    @property
    def cost(self) -> int:
        """Evaluations for each weight."""
        return 1 + (self.temperatures - 1) * self.mover.step_cost

    def forward(self, count: int, kept: int, report: Report = silent) -> Weighted:
        """`count` weights, with about `kept` points to stand for them."""
        log_weights, points, point_log_weights = [], [], []
        batch = max(BATCH_ELEMENTS // len(self.mover.target.coordinates.discrete), 50)
        for start in range(0, count, batch):
            walkers = self.mover.fresh(size := min(batch, count - start))
            walkers = walkers.take(alive := walkers.log_weight > -np.inf)
            log_weights.append(np.full(size, -np.inf))
            if alive.any():
                log_weights[-1][alive] = own = self._anneal(walkers, self._blends())
                if (share := math.ceil(kept * size / count)) < len(own):
                    chosen = resample(own, share, self.mover.rng)
                    walkers, own = walkers.take(chosen), np.full(share, log_sum_exp(own) - np.log(share))
                points.append(walkers.points)
                point_log_weights.append(own)
            report("measuring", (start + size) / count)
        if not points:
            return Weighted(np.concatenate(log_weights), walkers.points, np.empty(0))
        return Weighted(*map(np.concatenate, (log_weights, points, point_log_weights)))

    def backward(self, points: Array) -> Array:
        """The log weights of paths that end at `points`, which are draws of the target."""
        return self._anneal(self.mover.at(points), self._blends()[::-1])

    def frozen(self) -> "Annealer":
        """With fixed step sizes, as unbiased weights require."""
        mover = self.mover
        tuning = replace(mover.tuning, frozen=True)
        return Annealer(Mover(mover.target, mover.proposal, tuning, mover.rng, mover.gradients), self.temperatures)

    def _blends(self) -> Array:
        # Short steps at both ends, where one density's tails are the other's bulk.
        even = np.linspace(0, 1, self.temperatures + 1)
        return (even + even**2 * (3 - 2 * even)) / 2

    def _anneal(self, walkers: Walkers, blends: Array) -> Array:
        total = abs(blends[1] - blends[0]) * walkers.log_weight
        for blend, following in pairwise(blends[1:]):
            self.mover.step(walkers, blend)
            total += abs(following - blend) * walkers.log_weight
        return total
