"""Whitening: a diagonal scale with a low-rank correction.

Given gradients, the covariance is the geometric mean of the draws' covariance and the inverse of
the gradients'. That is exact for a Gaussian from barely more draws than dimensions.
"""

from dataclasses import dataclass

import numpy as np

from bayesel.numerics.arrays import Array, Indices
from bayesel.numerics.proposals.warp import PullBack, Sample, spread, trimmed

SMALLEST_EIGENVALUE = 1e-15
GRADIENT_RIDGE = 1e-10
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

    def inward(self, x: Array) -> tuple[Array, Array]:
        return self._stretched((x - self._offset(x)) / self.scale, 1 / self.stretch), self._log_det(x)

    def outward(self, z: Array) -> tuple[Array, Array, PullBack]:
        x = self._offset(z) + self.scale * self._stretched(z, self.stretch)
        return x, self._log_det(z), lambda gradient: self._stretched(gradient * self.scale, self.stretch)

    def _offset(self, points: Array) -> Array:
        return self.centre + points[:, self.discrete] @ self.shift if self.discrete.size else self.centre

    def _stretched(self, vectors: Array, factors: Array) -> Array:
        return vectors + ((vectors @ self.axes) * (factors - 1)) @ self.axes.T if factors.size else vectors

    def _log_det(self, points: Array) -> Array:
        return np.full(len(points), np.log(self.scale).sum() + np.log(self.stretch).sum())


def fit_standardising(sample: Sample) -> Affine:
    points, dim = trimmed(sample.points), len(sample.discrete)
    centre, scale = np.where(sample.discrete, 0, points.mean(axis=0)), np.where(sample.discrete, 1, spread(points))
    return Affine(centre, scale, np.empty((dim, 0)), np.empty(0), np.empty(0, np.intp), np.empty((0, dim)))


def fit_whitening(sample: Sample, held_out: Array) -> Affine:
    """`held_out` points decide how many directions are signal rather than noise."""
    smooth, discrete = ~sample.discrete, np.flatnonzero(sample.discrete)
    points = trimmed(sample.points)
    shift = _regression_on_discrete(sample, points) * smooth
    points = points - sample.points[:, discrete] @ shift
    centre, scale = points.mean(axis=0) * smooth, np.where(smooth, spread(points), 1)
    residuals = (points - centre)[:, smooth]
    if sample.gradients is None:
        variances, directions = _principal_axes(residuals / scale[smooth])
    else:
        gradients = trimmed(sample.gradients[:, smooth])
        gradients -= gradients.mean(axis=0)
        # The conditional scale; a flat stretch between walls has no gradient to give one.
        scale[smooth] = np.minimum(scale[smooth], 1 / spread(gradients))
        variances, directions = _matched_axes(residuals / scale[smooth], gradients * scale[smooth])
    order = np.argsort(-np.abs(np.log(variances)))
    variances, axes = variances[order], np.zeros((len(smooth), len(order)))
    axes[smooth] = directions[:, order]
    others = ((held_out - centre - held_out[:, discrete] @ shift) / scale) @ axes
    seen = np.mean(trimmed(others, 0.01) ** 2, axis=0)
    gains = np.cumsum(np.append(0, seen * (1 - 1 / variances) - np.log(variances) - AXIS_COST))
    kept = int(np.argmax(gains))
    return Affine(centre, scale, axes[:, :kept], np.sqrt(variances[:kept]), discrete, shift)


def _regression_on_discrete(sample: Sample, points: Array) -> Array:
    levels = sample.points[:, sample.discrete]
    if not levels.size:
        return np.empty((0, points.shape[1]))
    scale = np.maximum(levels.std(axis=0), 0.1)
    levels = (levels - levels.mean(axis=0)) / scale
    ridge = levels.shape[1] / sample.independent_share * np.eye(levels.shape[1])
    return np.linalg.solve(levels.T @ levels + ridge, levels.T @ points) / scale[:, None]


def _principal_axes(points: Array) -> tuple[Array, Array]:
    variances, directions = np.linalg.eigh(points.T @ points / len(points))
    return np.maximum(variances, SMALLEST_EIGENVALUE), directions


def _matched_axes(points: Array, gradients: Array) -> tuple[Array, Array]:
    count, dim = points.shape
    if 2 * count < dim:
        span = np.linalg.qr(np.vstack([points, gradients]).T).Q
        variances, directions = _matched_axes(points @ span, gradients @ span)
        return variances, span @ directions
    # With too few draws to see every direction, the unseen ones are left as they are.
    ridge = (GRADIENT_RIDGE if count > 3 * dim else 0.01) * np.eye(dim)
    factor = np.linalg.cholesky(gradients.T @ gradients / count + ridge)
    squares, rotation = np.linalg.eigh(factor.T @ (points.T @ points / count + ridge) @ factor)
    root = np.linalg.solve(factor.T, rotation * np.maximum(squares, SMALLEST_EIGENVALUE) ** 0.25)
    variances, directions = np.linalg.eigh(root @ root.T)
    return np.maximum(variances, SMALLEST_EIGENVALUE), directions
