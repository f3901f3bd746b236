"""The distribution of warped points: a mixture with heavy tails.

Each component is a normal, blended with a Student-t of the same centre and shape so that no
importance weight is large merely because a point is far out. Components differ only along `axes`,
which in many dimensions are the few least normal directions, and in their discrete tables.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import lgamma, log, pi

import numpy as np

from bayesel.numerics.arrays import Array, Indices, Mask
from bayesel.numerics.proposals.tables import Tables, fit_tables
from bayesel.numerics.proposals.warp import Sample
from bayesel.numerics.target import Coordinates
from bayesel.numerics.weights import log_sum_exp

HEAVY_SHARE, DEGREES = 0.1, 3.0
MAX_AXES = 24
EM_STEPS = 5
SKETCHY_BELOW = 2  # effective draws for each axis
BLOCK_ELEMENTS = 2**16


@dataclass(frozen=True, eq=False)
class Mixture:
    discrete: Mask
    axes: Array  # (columns, k), orthonormal, zero in discrete rows
    weights: Array
    means: Array  # (components, k)
    factors: Array  # (components, k, k): Cholesky factors of the covariances
    tables: tuple[Tables, ...]
    sketchy: Mask  # components fitted to very few draws

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        component = rng.choice(len(self.weights), count, p=self.weights)
        z = rng.standard_normal((count, len(self.discrete)))
        heavy = np.flatnonzero(rng.random(count) < HEAVY_SHARE)
        z[heavy] /= np.sqrt(rng.chisquare(DEGREES, (len(heavy), 1)) / DEGREES)
        z = self.shaped(z, component) + self.means[component] @ self.axes.T
        for index, tables in enumerate(self.tables):
            own = np.flatnonzero(component == index)
            z[own[:, None], np.flatnonzero(self.discrete)] = tables.sample(len(own), rng)
        return z

    def shaped(self, noise: Array, component: Indices) -> Array:
        """Standard normal noise, given the covariance of each row's component."""
        along = noise @ self.axes
        for index, factor in enumerate(self.factors):
            own = component == index
            along[own] = along[own] @ (factor.T - np.eye(len(factor)))
        return (noise + along @ self.axes.T) * ~self.discrete

    def log_density(self, z: Array) -> Array:
        return np.concatenate([log_sum_exp(self.terms(block)[0]) for block in self._blocks(z)])

    def component(self, z: Array) -> Indices:
        """The component that each point most probably belongs to."""
        if len(self.weights) == 1:
            return np.zeros(len(z), np.intp)
        return np.concatenate([self.terms(block)[0].argmax(axis=0) for block in self._blocks(z)])

    def log_density_and_gradient(self, z: Array) -> tuple[Array, Array]:
        values, gradients = [], []
        for block in self._blocks(z):
            terms, pull, residuals = self.terms(block)
            values.append(total := log_sum_exp(terms))
            pull = pull * np.exp(terms - total)
            along = (self._inverses.mT @ (residuals * pull[:, None])).sum(axis=0).T
            outside = pull.sum(axis=0)[:, None] * block * ~self.discrete
            gradients.append((outside @ self.axes - along) @ self.axes.T - outside)
        return np.concatenate(values), np.concatenate(gradients)

    def terms(self, z: Array) -> tuple[Array, Array, Array]:
        """By component and point: the weighted log density, how normal (1) or far out (0), the residual."""
        along, dim = self.axes.T @ z.T, int(np.sum(~self.discrete))
        residuals = self._inverses @ (along - self.means[:, :, None])
        squares = np.einsum("ckn,ckn->cn", residuals, residuals)
        if len(along) < dim:
            smooth = z[:, ~self.discrete] if self.tables else z
            squares += np.maximum(np.einsum("nd,nd->n", smooth, smooth) - np.einsum("kn,kn->n", along, along), 0)
        squares = np.fmin(squares, 1e300)
        t_constant = lgamma((DEGREES + dim) / 2) - lgamma(DEGREES / 2) - dim / 2 * log(DEGREES * pi)
        heavy = log(HEAVY_SHARE) + t_constant - (DEGREES + dim) / 2 * np.log1p(squares / DEGREES)
        odds = np.exp(log(1 - HEAVY_SHARE) - dim / 2 * log(2 * pi) - squares / 2 - heavy)
        log_scales = np.log(np.diagonal(self.factors, axis1=1, axis2=2)).sum(axis=1)
        terms = heavy + np.log1p(odds) + (np.log(self.weights) - log_scales)[:, None]
        if self.tables:
            levels = z[:, self.discrete]
            terms += np.stack([tables.log_mass(levels) for tables in self.tables])
        return terms, (odds + (DEGREES + dim) / (DEGREES + squares)) / (odds + 1), residuals

    def describe(self) -> str:
        return f"{len(self.weights)} component(s)"

    @cached_property
    def _inverses(self) -> Array:
        return np.linalg.inv(self.factors)

    def _blocks(self, z: Array) -> Iterator[Array]:
        step = max(BLOCK_ELEMENTS // max(self.means.size, 1), 64)
        return (z[start : start + step] for start in range(0, max(len(z), 1), step))


def standard_mixture(sample: Sample, coordinates: Coordinates) -> Mixture:
    """One standard normal component."""
    axes = np.empty((len(sample.discrete), 0))
    return _fitted(sample, coordinates, axes, np.ones((1, len(sample.points))))


def growing_mixtures(sample: Sample, coordinates: Coordinates, leading: Array) -> Iterator[Mixture]:
    """Ever larger mixtures, each made by splitting the components of the last.

    `leading` holds, as columns, directions worth trying besides the coordinates.
    """
    sample = replace(sample, points=np.clip(np.nan_to_num(sample.points), -1e8, 1e8))
    directions = np.hstack([np.eye(len(sample.discrete)), leading])
    features = sample.points @ directions
    smooth = np.flatnonzero(~directions[sample.discrete].any(axis=0))
    if np.sum(~sample.discrete) <= MAX_AXES:
        axes = directions[:, np.flatnonzero(~sample.discrete)]
    else:
        ranked = smooth[np.argsort(-_best_cuts(features[:, smooth])[0])]
        axes = np.linalg.qr(directions[:, ranked[: MAX_AXES // 3]]).Q * ~sample.discrete[:, None]
        features = np.hstack([sample.points @ axes, sample.points[:, sample.discrete]])
    membership = np.ones((1, len(features)))
    while True:
        mixture = _fitted(sample, coordinates, axes, membership)
        for _ in range(EM_STEPS if len(membership) > 1 else 1):
            terms, pull, _ = mixture.terms(sample.points)
            membership = np.exp(terms - log_sum_exp(terms))
            populated = membership.sum(axis=1) >= 2
            mixture = _fitted(sample, coordinates, axes, membership := membership[populated], pull[populated])
        yield mixture
        least = 2 * (axes.shape[1] + 3) / sample.independent_share
        if len(split := _split(features, membership.argmax(axis=0), least)) <= len(membership):
            return
        membership = split


def _fitted(
    sample: Sample, coordinates: Coordinates, axes: Array, membership: Array, pull: Array | float = 1.0
) -> Mixture:
    """The M step. Covariances shrink towards their diagonals when they rest on few draws."""
    along, weights = (sample.points @ axes).T, membership * np.minimum(pull, 1) + 1e-300
    weights /= weights.sum(axis=1, keepdims=True)
    means = weights @ along.T
    deviations = along - means[:, :, None]
    covariances = (deviations * weights[:, None]) @ deviations.mT
    counts = membership.sum(axis=1) * sample.independent_share
    identity, size = np.eye(len(along)), len(along) + 1
    doubt = (size**2 / (size**2 + counts**2))[:, None, None] + 1e-12
    floor = np.where(counts < 4, 1e-2, 1e-14)[:, None, None] * identity
    covariances = (1 - doubt) * covariances + doubt * covariances * identity + floor
    covariances *= (1 + size / (counts + size))[:, None, None]
    tables: tuple[Tables, ...] = ()
    if sample.discrete.any():
        limits = coordinates.lower[sample.discrete], coordinates.upper[sample.discrete]
        levels = sample.points[:, sample.discrete]
        tables = tuple(fit_tables(levels, row * sample.independent_share, *limits) for row in membership)
    return Mixture(
        sample.discrete,
        axes,
        counts / counts.sum(),
        means,
        np.linalg.cholesky(covariances),
        tables,
        counts < SKETCHY_BELOW * size,
    )


def _split(features: Array, labels: Indices, least: float) -> Array:
    """Membership after cutting each large or plainly divided cluster in two."""
    rows = []
    for label in np.unique(labels):
        own = labels == label
        if own.sum() >= 8:
            gains, cuts = _best_cuts(features[own])
            best = int(np.argmax(gains))
            if gains[best] > (0.2 if own.sum() < 2 * least else -1):
                below = features[:, best] < cuts[best]
                rows += [own & below, own & ~below]
                continue
        rows.append(own)
    return np.array([row for row in rows if row.any()], dtype=float)


def _best_cuts(features: Array) -> tuple[Array, Array]:
    """For each column, the threshold at which two normals beat one by most, and the gain per draw."""
    ordered, count = np.sort(features, axis=0), len(features)
    centred = ordered - ordered.mean(axis=0)
    sums, squares = centred.cumsum(axis=0), (centred**2).cumsum(axis=0)
    left = np.arange(1, count)[:, None]
    overall, share = squares[-1] / count + 1e-300, left / count
    variances = (
        squares[:-1] / left - (sums[:-1] / left) ** 2,
        (squares[-1] - squares[:-1]) / (count - left) - (sums[:-1] / (count - left)) ** 2,
    )
    gains = np.zeros_like(variances[0])
    for part, variance in zip((share, 1 - share), variances, strict=True):
        gains += part * (np.log(part) - np.log(np.maximum(variance / overall, 0) + 1e-3 + 1 / (part * count)) / 2)
    # Any cut through one normal costs about its entropy; forgiving part of that favours even cuts.
    gains -= 0.3 * (share * np.log(share) + (1 - share) * np.log1p(-share))
    gains[ordered[1:] == ordered[:-1]] = -np.inf
    best, columns = gains.argmax(axis=0), np.arange(features.shape[1])
    return gains[best, columns], (ordered[best, columns] + ordered[best + 1, columns]) / 2
