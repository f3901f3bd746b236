"""Stands a few weighted items in for many, without bias."""

import numpy as np

from bayesel.numerics.arrays import Array, Indices


class Thinner:
    """Keeps items at least as heavy as `step`, and resamples a stream of lighter ones systematically."""

    def __init__(self, step: float, rng: np.random.Generator) -> None:
        self.step, self.phase = step, rng.random()

    def __call__(self, weights: Array) -> tuple[Indices, Array]:
        """The positions of the survivors, and their new weights."""
        heavy = weights >= self.step
        reached = np.cumsum(np.concatenate([[self.phase], np.where(heavy, 0.0, weights / self.step)]))
        self.phase = reached[-1] % 1
        chosen = np.flatnonzero(heavy | (np.diff(np.floor(reached)) > 0))
        return chosen, np.maximum(weights[chosen], self.step)
