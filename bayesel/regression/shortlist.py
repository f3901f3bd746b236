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

    def wants(self, columns: Indices, log_weights: Array, fits: Array) -> Mask:
        return (log_weights > self.least_log_weight) | (fits > self.least_fit[columns])

    def add(self, subsets: Mask, log_weights: Array, fits: Array) -> None:
        self._held.append((subsets, log_weights, fits))
        self._waiting += len(subsets)
        if self._waiting > self._kept:
            self._prune()

    def subsets(self) -> Mask:
        """Most probable first."""
        self._prune()
        return self._held[0][0]

    def _prune(self) -> None:
        subsets, log_weights, fits = (np.concatenate(part) for part in zip(*self._held, strict=True))
        order = np.argsort(-log_weights, kind="stable")
        order = order[~pd.Index(keys(subsets[order])).duplicated()]
        subsets, log_weights, fits = subsets[order], log_weights[order], fits[order]
        columns = np.einsum("st,t->s", subsets, self.space.widths)
        rank = pd.Series(-fits).groupby(columns).rank(method="first").to_numpy()
        self.least_fit[columns[rank == self.length]] = fits[rank == self.length]
        if len(subsets) >= self.length:
            self.least_log_weight = float(log_weights[self.length - 1])
        stays = (rank <= self.length) | (np.arange(len(subsets)) < self.length)
        self._held = [(subsets[stays], log_weights[stays], fits[stays])]
        self._waiting, self._kept = 0, int(stays.sum())


def keys(subsets: Mask) -> list[bytes]:
    """A hashable name for each subset."""
    packed = np.packbits(np.column_stack([subsets, np.ones(len(subsets), dtype=bool)]), axis=1)
    return np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel().tolist()
