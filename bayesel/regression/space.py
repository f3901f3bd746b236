"""Which subsets exist, and their prior probabilities. A subset is a mask over the space's terms."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesel.numerics.arrays import Array, Indices, Mask

BATCH_CELLS = 2**19
MAX_LISTED_PARENTS = 16


@dataclass(frozen=True, eq=False)
class Space:
    """The terms that can enter. Kept terms come first, and every term after those that it needs."""

    names: tuple[str, ...]
    widths: Indices
    parents: tuple[Indices, ...]
    kept: int
    log_prior: Array
    """By the number of free terms; it ends at the largest number allowed."""
    max_columns: int

    @cached_property
    def starts(self) -> Indices:
        """Each term's first column, then the number of columns."""
        return np.concatenate([[0], np.cumsum(self.widths)]).astype(np.intp)

    @property
    def free(self) -> int:
        return len(self.names) - self.kept

    @property
    def smallest(self) -> Mask:
        return np.arange(len(self.names)) < self.kept

    def log_priors(self, subsets: Mask) -> Array:
        return self.log_prior[subsets.sum(axis=1) - self.kept]

    def columns(self, subsets: Mask) -> Mask:
        return np.repeat(subsets, self.widths, axis=-1)

    def count_columns(self, subsets: Mask) -> Indices:
        # Unlike @, einsum does not copy the masks into integers.
        return np.einsum("...t,t->...", subsets, self.widths)

    def has_room(self, term: int, columns: Indices, terms: Indices | np.integer) -> Mask:
        """Whether subsets with these numbers of columns and terms can take one more."""
        fits = columns + self.widths[term] <= self.max_columns
        return fits & (terms + 1 - self.kept < len(self.log_prior))

    def batches(self, subsets: Mask, rows: int) -> Iterator[tuple[Indices, Indices]]:
        """Positions of subsets of equal width and their columns, few enough to hold at `rows` rows."""
        widths = self.count_columns(subsets)
        for width in np.unique(widths):
            alike, step = np.flatnonzero(widths == width), max(1, BATCH_CELLS // (rows * (width + 1)))
            for start in range(0, len(alike), step):
                chosen = alike[start : start + step]
                yield chosen, np.nonzero(self.columns(subsets[chosen]))[1].reshape(len(chosen), width)

    def listed(self, terms: Iterable[int]) -> Mask:
        """Every allowed subset of the given free terms, whether collinear or not."""
        subsets = self.smallest[None]
        for term in terms:
            allowed = self.has_room(term, self.count_columns(subsets), subsets.sum(axis=1))
            larger = subsets[allowed & subsets[:, self.parents[term]].all(axis=1)]
            larger[:, term] = True
            subsets = np.concatenate([subsets, larger])
        return subsets

    def log_counts(self) -> Array:
        """Roughly, the log number of subsets of the first 0, 1, ... free terms; the last is a bound."""
        by_size = np.full(min(len(self.log_prior), self.max_columns + 1), -np.inf)
        by_size[0], counts = 0.0, [0.0]
        for _ in range(self.free):
            by_size[1:] = np.logaddexp(by_size[1:], by_size[:-1])
            counts.append(np.logaddexp.reduce(by_size))
        return np.array(counts) + min(0.0, self._log_hierarchical_count() - counts[-1])

    def _log_hierarchical_count(self) -> float:
        free = range(self.kept, len(self.names))
        needed = sorted({int(parent) for term in free for parent in self.parents[term] if parent >= self.kept})
        if len(needed) > MAX_LISTED_PARENTS:
            return np.inf
        bases = self.listed(needed)
        eligible = np.zeros(len(bases))
        for term in set(free) - set(needed):
            eligible += bases[:, self.parents[term]].all(axis=1)
        return float(np.logaddexp.reduce(eligible * np.log(2)))
