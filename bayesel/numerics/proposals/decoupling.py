"""A basis in which effects that share a scale are independent under both prior and likelihood.

The steps of a random walk are tied by their prior, and regression coefficients by their data.
The generalised eigenvectors of the two Hessians untie them at every value of the scale.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import eigh

from bayesel.numerics.arrays import Array, Indices
from bayesel.numerics.target import Target

LARGEST_GROUP = 500
NOTABLE_COUPLING = 0.1  # as a partial correlation


@dataclass(frozen=True, eq=False)
class Decoupling:
    blocks: tuple[tuple[Indices, Array, Array], ...]  # the members of a group, their basis, and its inverse

    @cached_property
    def log_det(self) -> float:
        return float(sum(np.linalg.slogdet(basis)[1] for _, basis, _ in self.blocks))

    def coupled(self, values: Array) -> Array:
        return _times(values, ((members, basis.T) for members, basis, _ in self.blocks))

    def decoupled(self, values: Array) -> Array:
        return _times(values, ((members, inverse.T) for members, _, inverse in self.blocks))

    def coupled_slope(self, slopes: Array) -> Array:
        return _times(slopes, ((members, inverse) for members, _, inverse in self.blocks))

    def decoupled_slope(self, slopes: Array) -> Array:
        return _times(slopes, ((members, basis) for members, basis, _ in self.blocks))


def _times(values: Array, blocks: Iterable[tuple[Indices, Array]]) -> Array:
    for members, matrix in blocks:
        if len(members) == values.shape[1]:
            return values @ matrix
        values = values.copy()
        values[:, members] = values[:, members] @ matrix
    return values


def fit_decoupling(target: Target, points: Array, scale: Array, unit: Array) -> Decoupling:
    """`scale` and `unit` are those of the hierarchy's children at each of `points`."""
    children, blocks = target.hierarchy.children, []
    changes = np.log(scale[1:4] / scale[0]).round(8)
    _, groups = np.unique(np.vstack([changes, target.hierarchy.non_centred]), axis=1, return_inverse=True)
    for group in np.unique(groups):
        if not 1 < len(members := np.flatnonzero(groups == group)) <= LARGEST_GROUP:
            continue
        typical = np.argsort(scale[:, members[0]])[len(scale) // 2]
        own_scale, columns = scale[typical, members], children[members]
        sizes = own_scale / np.broadcast_to(unit, scale.shape)[typical, members]
        prior, likelihood = _curvatures(target, points[typical], columns, sizes)
        if _is_coupled(prior) or _is_coupled(likelihood + np.diag(np.diag(prior))):
            try:
                vectors = eigh(likelihood, prior)[1]
            except (np.linalg.LinAlgError, ValueError):  # a prior that is not log-concave here
                continue
            basis = own_scale[:, None] * vectors / own_scale
            blocks.append((members, basis, np.linalg.inv(basis)))
    return Decoupling(tuple(blocks))


def _curvatures(target: Target, point: Array, columns: Indices, sizes: Array) -> tuple[Array, Array]:
    """Minus the Hessians of the log prior and log likelihood, with the columns measured in `sizes`."""
    width, nudged = 1e-4, np.tile(point, (len(columns) + 1, 1))
    nudged[np.arange(len(columns)), columns] += width * sizes
    slopes = target.gradients(nudged)
    prior, likelihood = ((x[-1, columns] - x[:-1, columns]) * sizes / width for x in (slopes.prior, slopes.likelihood))
    return (prior + prior.T) / 2, (likelihood + likelihood.T) / 2


def _is_coupled(curvature: Array) -> bool:
    roots = np.sqrt(np.abs(np.diag(curvature)))
    return bool(np.any(np.abs(np.triu(curvature, 1)) > NOTABLE_COUPLING * np.outer(roots, roots)))
