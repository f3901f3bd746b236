"""Whitening: a diagonal scale with a low-rank correction.

Given gradients, the covariance is the geometric mean of the draws' covariance and the inverse of
the gradients'. That is exact for a Gaussian from barely more draws than dimensions.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayesel.numerics.arrays import Array, Indices, Mask
from bayesel.numerics.proposals.warp import PullBack, Sample, spread, trimmed

SMALLEST_EIGENVALUE = 1e-15
GRADIENT_RIDGE = 1e-10
FIRST_RANK = 16
LEAST_NORMALITY = 0.8  # as the correlation of a column with minus its gradient
NOISE_REACH = 4.0  # in standard errors
AXIS_COST = 0.004  # the least gain, in twice the log density, that pays for a direction


@dataclass(frozen=True, eq=False)
class Affine:
    """x = centre + discrete columns @ shift + scale * (z stretched along `axes`)."""

    centre: Array
    scale: Array
    axes: Array  # orthonormal columns, the most stretched or squeezed first
    stretch: Array
    discrete: Indices
    shift: Array

    @property
    def log_det(self) -> float:
        return float(np.log(self.scale).sum() + np.log(self.stretch).sum())

    def inward(self, x: Array) -> tuple[Array, Array]:
        return self._stretched((x - self._offset(x)) / self.scale, 1 / self.stretch), np.full(len(x), self.log_det)

    def outward(self, z: Array) -> tuple[Array, Array, PullBack]:
        x = self._offset(z) + self.scale * self._stretched(z, self.stretch)
        return (x, np.full(len(z), self.log_det), lambda slope: self._stretched(slope * self.scale, self.stretch))

    def _offset(self, points: Array) -> Array:
        return self.centre + points[:, self.discrete] @ self.shift if self.discrete.size else self.centre

    def _stretched(self, vectors: Array, factors: Array) -> Array:
        return vectors + ((vectors @ self.axes) * (factors - 1)) @ self.axes.T if factors.size else vectors


def fit_standardising(sample: Sample) -> Affine:
    points = trimmed(sample.points)
    return _diagonal(points.mean(axis=0), spread(points), sample.discrete)


def fit_exact_standardising(sample: Sample) -> Affine:
    """With the sampling noise removed from columns whose gradient shows them to be nearly normal.

    That noise costs each column little, but many columns much. A gradient has mean zero, and covariance −1
    with its column, so its sample moments show how far the draws' are off. A wall breaks both rules, and so
    no correction exceeds what noise could explain.
    """
    if sample.gradients is None:
        return fit_standardising(sample)
    points, gradients = trimmed(sample.points), trimmed(sample.gradients)
    centre, scale, drift, steepness = points.mean(axis=0), spread(points), gradients.mean(axis=0), spread(gradients)
    correlation = np.mean((centre - points) / scale * ((gradients - drift) / steepness), axis=0)
    trust = np.clip(np.nan_to_num(correlation - LEAST_NORMALITY) / (1 - LEAST_NORMALITY) * 2, 0, 1)
    reach = NOISE_REACH / np.sqrt(sample.effective_size)
    shift = np.clip(np.nan_to_num(correlation * drift / steepness), -reach, reach)
    log_growth = np.clip(-np.log(np.fmax(correlation * scale * steepness, 1e-9)) / 2, -reach / 2, reach / 2)
    return _diagonal(centre + trust * shift * scale, scale * np.exp(trust * log_growth), sample.discrete)


def _diagonal(centre: Array, scale: Array, discrete: Mask) -> Affine:
    centre, scale, dim = np.where(discrete, 0, centre), np.where(discrete, 1, scale), len(discrete)
    return Affine(centre, scale, np.empty((dim, 0)), np.empty(0), np.empty(0, np.intp), np.empty((0, dim)))


def fit_whitening(sample: Sample, held_out: Array) -> Affine:
    """`held_out` points decide how many directions are signal, and whether the gradients help."""
    points = trimmed(sample.points)
    shift = _regression_on_discrete(sample, points) * ~sample.discrete
    points = points - sample.points[:, sample.discrete] @ shift
    centre, scale = points.mean(axis=0) * ~sample.discrete, np.where(sample.discrete, 1, spread(points))
    diagonal = Affine(centre, scale, np.empty((len(scale), 0)), np.empty(0), np.flatnonzero(sample.discrete), shift)
    smooth, fits = ~sample.discrete, []
    standard = ((points - centre) / scale)[:, smooth]
    if sample.gradients is not None:
        gradients = _tamed(sample.gradients[:, smooth] * scale[smooth])
        fits.append(_matched(diagonal, smooth, standard, gradients, held_out))
        if abs(np.mean(trimmed(fits[0].inward(held_out)[0][:, smooth], 0.01) ** 2) - 1) < 0.2:
            return fits[0]
    # Directions that no draw has seen would be fitted to the held-out draws alone, and flatter them.
    span = np.linalg.qr(standard.T).Q if len(standard) < standard.shape[1] else np.eye(standard.shape[1])
    variances, directions = _principal_axes(standard @ span)
    fits.append(_with_axes(diagonal, smooth, variances, span @ directions, held_out))
    return min(fits, key=lambda fit: np.log(spread(trimmed(fit.inward(held_out)[0]))).sum() + fit.log_det)


def _matched(diagonal: Affine, smooth: Mask, points: Array, gradients: Array, held_out: Array) -> Affine:
    """In many dimensions, a few directions are tried before all, which would cost the cube of the dimension."""
    rank, scale = FIRST_RANK, np.ones(len(smooth))
    while rank <= min(points.shape) / 3:
        scale[smooth], span = _least_normal_span(points, gradients, rank)
        variances, directions = _matched_axes(points / scale[smooth] @ span, gradients * scale[smooth] @ span)
        fit = _with_axes(
            replace(diagonal, scale=diagonal.scale * scale), smooth, variances, span @ directions, held_out
        )
        if len(fit.stretch) <= 0.7 * rank:
            return fit
        rank *= 3
    # The conditional scale; a flat stretch between walls has no gradient to give one.
    scale[smooth] = np.minimum(1 / spread(gradients), 1)
    axes = _matched_axes(points / scale[smooth], gradients * scale[smooth])
    return _with_axes(replace(diagonal, scale=diagonal.scale * scale), smooth, *axes, held_out)


def _least_normal_span(points: Array, gradients: Array, rank: int) -> tuple[Array, Array]:
    """A scale for each column, and the directions in which the gradient then least resembles minus the point."""
    scale, span = np.minimum(spread(gradients) ** -0.5, 2), np.empty((points.shape[1], 0))
    for _ in range(2):
        x, slopes = points / scale, gradients * scale
        if span.size:
            sizes = [np.mean((y - y @ span @ span.T) ** 2, axis=0) + 0.01 for y in (x, slopes)]
            scale = scale * (sizes[0] / sizes[1]) ** 0.25
        misfit = points / scale + gradients * scale
        span = misfit[:: len(misfit) // rank][:rank].T
        for _ in range(2):
            span = np.linalg.qr(misfit.T @ (misfit @ span)).Q
    return scale, span


def _with_axes(diagonal: Affine, smooth: Mask, variances: Array, directions: Array, held_out: Array) -> Affine:
    order = np.argsort(-np.abs(np.log(variances)))
    variances, axes = variances[order], np.zeros((len(smooth), len(order)))
    axes[smooth] = directions[:, order]
    seen = np.mean(trimmed(diagonal.inward(held_out)[0] @ axes, 0.01) ** 2, axis=0)
    # Along a curved ridge the gradients suggest far less spread than the draws show.
    variances = np.where(np.log(seen / variances) > 6 / np.sqrt(len(held_out)), seen, variances)
    kept = int(np.argmax(np.cumsum(np.append(0, seen * (1 - 1 / variances) - np.log(variances) - AXIS_COST))))
    return replace(diagonal, axes=np.ascontiguousarray(axes[:, :kept]), stretch=np.sqrt(variances[:kept]))


def _tamed(gradients: Array) -> Array:
    """Centred, with the few draws deep in a funnel kept from outweighing all the others."""
    gradients = trimmed(gradients)
    sizes = np.linalg.norm(gradients / (np.median(np.abs(gradients), axis=0) + 1e-300), axis=1, keepdims=True)
    gradients = gradients * np.fmin(1, 3 * np.median(sizes) / sizes)
    return gradients - gradients.mean(axis=0)


def _regression_on_discrete(sample: Sample, points: Array) -> Array:
    levels = sample.points[:, sample.discrete]
    if not levels.size:
        return np.empty((0, points.shape[1]))
    scale = np.maximum(levels.std(axis=0), 0.1)
    levels = (levels - levels.mean(axis=0)) / scale
    ridge = levels.shape[1] / sample.independent_share * np.eye(levels.shape[1])
    return np.linalg.solve(levels.T @ levels + ridge, levels.T @ points) / scale[:, None]


def _second_moment(points: Array) -> Array:
    points = np.clip(points, -1e20, 1e20)
    return points.T @ points / len(points)


def _principal_axes(points: Array) -> tuple[Array, Array]:
    variances, directions = np.linalg.eigh(_second_moment(points))
    return np.maximum(variances, SMALLEST_EIGENVALUE), directions


def _matched_axes(points: Array, gradients: Array) -> tuple[Array, Array]:
    count, dim = points.shape
    if 2 * count < dim:
        span = np.linalg.qr(np.vstack([points, gradients]).T).Q
        variances, directions = _matched_axes(points @ span, gradients @ span)
        return variances, span @ directions
    # With too few draws to see every direction, the unseen ones are left as they are.
    ridge = GRADIENT_RIDGE if count > 3 * dim else 0.01
    precisions, axes = _principal_axes(gradients)
    roots = np.sqrt(precisions + ridge)
    squares, rotation = np.linalg.eigh(np.outer(roots, roots) * (_second_moment(points @ axes) + ridge * np.eye(dim)))
    root = axes / roots @ (rotation * np.maximum(squares, SMALLEST_EIGENVALUE) ** 0.25)
    variances, directions = np.linalg.eigh(root @ root.T)
    return np.maximum(variances, SMALLEST_EIGENVALUE), directions
