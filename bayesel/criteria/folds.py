"""Splits of observations into training and test sets."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bayesel.errors import BayeselError
from bayesel.numerics.arrays import Indices


@dataclass(frozen=True, eq=False)
class Fold:
    test: Indices
    left_out: Indices  # of the training data: the test set and, in a time series, all that follows it


class Members:
    """The items that belong to each of some groups, numbered from zero."""

    def __init__(self, groups: Indices, count: int = 0) -> None:
        self._order, self.sizes = np.argsort(groups, kind="stable"), np.bincount(groups, minlength=count)
        self._starts = np.cumsum(self.sizes) - self.sizes

    def of(self, groups: Indices) -> Indices:
        """Group by group, in the order asked for."""
        sizes = self.sizes[groups]
        return self._order[np.repeat(self._starts[groups] - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())]


def k_folds(count: int, k: int, repeats: int, rng: np.random.Generator) -> list[Fold]:
    if k > count:
        raise BayeselError(f"folds is {k}, but there are only {count} observations. Use fewer, or folds='loo'.")
    return _held_out(part for _ in range(repeats) for part in np.array_split(rng.permutation(count), k))


def hold_outs(count: int, share: float, repeats: int, rng: np.random.Generator) -> list[Fold]:
    if not 0 < (size := round(share * count)) < count:
        raise BayeselError(f"A share of {share} of {count} observations leaves none to test on or none to train on.")
    return _held_out(rng.permutation(count)[:size] for _ in range(repeats))


def labelled_folds(labels: Indices) -> list[Fold]:
    members = Members(np.unique(labels, return_inverse=True)[1])
    if len(members.sizes) < 2:
        raise BayeselError("All observations are in one fold, which leaves none to train on. Give at least two folds.")
    return _held_out(members.of(np.array([label])) for label in range(len(members.sizes)))


def forward_folds(times: Indices, initial: int, step: int) -> list[Fold]:
    """Each `step` times after the `initial` ones are predicted from all earlier times alone."""
    order = np.argsort(times, kind="stable")
    edges = np.unique([*np.searchsorted(times[order], np.arange(initial, times.max() + 1, step)), len(times)])
    if len(edges) < 2 or not edges[0]:
        raise BayeselError(f"initial={initial} leaves no observations to test on, or none to train on. Change it.")
    return [Fold(order[start:stop], order[start:]) for start, stop in pairwise(edges)]


def _held_out(tests: Iterable[Indices]) -> list[Fold]:
    return [Fold(test, test) for test in map(np.sort, tests)]
