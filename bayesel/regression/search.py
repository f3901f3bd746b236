"""What every kind of search returns."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bayesel.numerics.arrays import Array, Mask
from bayesel.regression.family import Components, Family

SHORTLIST_LENGTH = 100


@dataclass(frozen=True, eq=False)
class Search:
    """Arrays run over the space's terms, or over the intercept and its columns in the user's units."""

    method: str
    count: int
    """Subsets enumerated, or the sampler's steps."""
    inclusion: Array
    inclusion_se: Array
    mean: Array
    sd: Array
    log_total: float
    """The log sum of prior probability times Bayes factor; NaN if a sampler could not estimate it."""
    best: Mask
    weighted: tuple[Mask, Array] | None
    """Subsets and probabilities that stand for the posterior, where the search holds them."""
    doubt: str | None = None
    """Why the sampler has not converged."""


def to_user_units(family: Family, components: Components) -> tuple[Array, Array]:
    """The means and scale roots of the intercept and coefficients on the original columns."""
    x, columns = family.problem.x, components.columns[:, 1:] - 1
    both = np.concatenate([components.mean[..., None], components.root], axis=2)
    both[:, 1:] /= x.scale[columns][..., None]
    both[:, 0] -= np.einsum("bk,bkj->bj", x.centre[columns], both[:, 1:])
    return both[..., 0], both[..., 1:]


def averaged_coefficients(family: Family, batches: Iterable[Components]) -> tuple[Array, Array]:
    """The mixture's means and standard deviations, counting an absent coefficient as 0."""
    size = len(family.problem.positions) + 1
    mass, mean, squares = np.zeros(size), np.zeros(size), np.zeros(size)
    for batch in batches:
        means, roots = to_user_units(family, batch)
        columns, weights = batch.columns.ravel(), batch.weights.repeat(means.shape[1])
        # Deviations from a running mean, since squares of large means would swamp small variances.
        added = np.bincount(columns, weights, size)
        change = np.bincount(columns, weights * (means.ravel() - mean[columns]), size)
        change /= np.where(added > 0, mass + added, 1.0)
        mean += change
        within = (roots**2).sum(axis=2).ravel() / (1 - 2 / family.df)
        between = (means.ravel() - mean[columns]) ** 2
        squares += mass * change**2 + np.bincount(columns, weights * (within + between), size)
        mass += added
    share = np.minimum(mass / mass[0], 1.0)
    return share * mean, np.sqrt(squares / mass[0] + share * (1 - share) * mean**2)
