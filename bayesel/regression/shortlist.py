"""The best subsets met in a search, in bounded memory."""

import numpy as np
import pandas as pd

from bayesel.numerics.arrays import Array, Indices, Mask
from bayesel.regression.space import Space


class Shortlist:
    """The `length` most probable subsets, and the `length` that fit best at each number of columns.

    At one number of columns, every criterion ranks subsets by their fit, so this holds the best by each.
    """

    def __init__(self, space: Space, length: int) -> None:
        self.space, self.length = space, length
        self.least_log_weight = -np.inf
        self.least_fit = np.full(space.starts[-1] + 1, -np.inf)
        self._held = [(np.empty((0, len(space.names)), dtype=bool), np.empty(0), np.empty(0))]
        self._waiting = self._kept = 0

    def contenders(self, columns: Indices, log_weights: Array, fits: Array) -> Indices:
        """Which of these new and distinct subsets are worth adding."""
        above = np.flatnonzero((log_weights > self.least_log_weight) | (fits > self.least_fit[columns]))
        return above[self._leaders(columns[above], log_weights[above], fits[above])]

    def add(self, subsets: Mask, log_weights: Array, fits: Array) -> None:
        self._held.append((subsets, log_weights, fits))
        self._waiting += len(subsets)
        if self._waiting > self._kept:
            self._prune()

    def subsets(self) -> Mask:
        self._prune()
        return self._held[0][0]

    def _prune(self) -> None:
        subsets, log_weights, fits = (np.concatenate(part) for part in zip(*self._held, strict=True))
        stays = np.flatnonzero(~pd.Index(keys(subsets), dtype=object).duplicated())
        stays = stays[self._leaders(self.space.count_columns(subsets)[stays], log_weights[stays], fits[stays])]
        self._held = [(subsets[stays], log_weights[stays], fits[stays])]
        self._waiting, self._kept = 0, len(stays)

    def _leaders(self, columns: Indices, log_weights: Array, fits: Array) -> Mask:
        """The best of some distinct subsets. Their last places raise the bar for later ones."""
        leads = np.zeros(len(columns), dtype=bool)

        def mark(among: Indices, values: Array) -> float:
            if len(among) < self.length:
                leads[among] = True
                return -np.inf
            best = among[np.argpartition(values[among], -self.length)[-self.length :]]
            leads[best] = True
            return float(values[best[0]])

        self.least_log_weight = max(self.least_log_weight, mark(np.arange(len(columns)), log_weights))
        for width in np.flatnonzero(np.bincount(columns)):
            self.least_fit[width] = max(self.least_fit[width], mark(np.flatnonzero(columns == width), fits))
        return leads


def keys(subsets: Mask) -> list[bytes]:
    """A hashable name for each subset."""
    packed = np.packbits(np.column_stack([subsets, np.ones(len(subsets), dtype=bool)]), axis=1)
    return np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel().tolist()
