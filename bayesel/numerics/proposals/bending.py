"""Curved ridges and funnels, learnt from the draws.

Some columns (hubs) set the mean and scale of others (children) through a few smooth features:
x = pivot + exp(log scale(hub)) * (z + mean(hub)).
"""

from dataclasses import dataclass

import numpy as np

from bayesel.numerics.arrays import Array, Indices
from bayesel.numerics.proposals.warp import PullBack, Sample, spread, trimmed

HINGES = (0.0, 1.0), (-1.0, 0.25), (1.0, 0.25)  # knot and softness
FEATURES, SCALE_FEATURES = 6, 3  # the scale uses only the first few, which grow no faster than linearly
SCORING_STEPS = 8
SMALLEST_GAIN = 0.003  # in log density per draw


@dataclass(frozen=True, eq=False)
class Bend:
    hubs: Indices
    hub_centre: Array
    hub_scale: Array
    children: Indices
    pivot: Array
    mean: Array  # coefficients: (features × hubs, children)
    log_scale: Array

    def inward(self, x: Array) -> tuple[Array, Array]:
        _, mean, log_scale = self._conditional(x)
        z = x.copy()
        z[:, self.children] = (x[:, self.children] - self.pivot) * np.exp(-log_scale) - mean
        return z, log_scale.sum(axis=1)

    def outward(self, z: Array) -> tuple[Array, Array, PullBack]:
        t, mean, log_scale = self._conditional(z)
        scale, shifted, x = np.exp(log_scale), z[:, self.children] + mean, z.copy()
        x[:, self.children] = self.pivot + scale * shifted

        def pull_back(gradient: Array) -> Array:
            result = gradient.copy()
            result[:, self.children] = own = gradient[:, self.children] * scale
            by_feature = self.mean @ own.T + self.log_scale @ (own * shifted + 1).T
            result[:, self.hubs] += (by_feature.reshape(-1, *t.shape) * _slopes(t)).sum(axis=0).T / self.hub_scale
            return result

        return x, log_scale.sum(axis=1), pull_back

    def _conditional(self, points: Array) -> tuple[Array, Array, Array]:
        t = np.ascontiguousarray(((points[:, self.hubs] - self.hub_centre) / self.hub_scale).T)
        features = _features(t).reshape(FEATURES * len(t), -1).T
        return t, features @ self.mean, features @ self.log_scale


def _features(t: Array) -> Array:
    return np.stack([np.ones_like(t), t, *(np.sqrt(soft + (t - knot) ** 2) for knot, soft in HINGES), t**2])


def _slopes(t: Array) -> Array:
    hinges = ((t - knot) / np.sqrt(soft + (t - knot) ** 2) for knot, soft in HINGES)
    return np.stack([np.zeros_like(t), np.ones_like(t), *hinges, 2 * t])


def fit_bend(sample: Sample) -> Bend | None:
    """None if no column visibly bends or rescales another."""
    points = trimmed(sample.points)
    centre, scale = points.mean(axis=0), spread(points)
    standard = (points - centre) / scale
    families = _choose_families(_gains(sample, standard), sample.effective_size)
    if not families:
        return None
    hubs, children = np.array(list(families)), np.concatenate(list(families.values()))
    mean, log_scale = np.zeros((2, FEATURES, len(hubs), len(children)))
    pivot, start = np.zeros(len(children)), 0
    for position, (hub, own) in enumerate(families.items()):
        part = slice(start, start := start + len(own))
        few = len(centre) - len(own) <= min(40, sample.effective_size / 20)
        others = np.delete(standard, [hub, *own], axis=1) if few else standard[:, :0]
        t = (sample.points[:, hub] - centre[hub]) / scale[hub]
        gradients = None if sample.gradients is None else trimmed(sample.gradients[:, own])
        pivot[part], mean[:, position, part], log_scale[:SCALE_FEATURES, position, part] = _fit_family(
            _features(np.clip(t, -10, 10)).T, sample.points[:, own], gradients, others, sample.effective_size
        )
    flat = mean.reshape(-1, len(children)), log_scale.reshape(-1, len(children))
    return Bend(hubs, centre[hubs], scale[hubs], children, pivot, *flat)


def _gains(sample: Sample, standard: Array) -> Array:
    """The log density per draw to be gained if the row's column were the hub of the column's."""
    count, dim = standard.shape
    residuals = standard
    if dim < sample.effective_size / 10:
        residuals = standard @ np.linalg.inv(standard.T @ standard / count + 1e-10 * np.eye(dim))
    squares = standard**2 - 1
    squares -= standard * np.mean(squares * standard, axis=0)
    squares *= ~sample.discrete | (squares.std(axis=0) > 1e-6)
    curvature = _correlations(squares, residuals) ** 2
    sizes = np.abs(residuals if sample.gradients is None else trimmed(sample.gradients))
    gains = 0.6 * _correlations(standard, sizes) ** 2 - np.log1p(-0.999 * curvature) / 2
    np.fill_diagonal(gains, 0)
    return gains * ~sample.discrete


def _correlations(a: Array, b: Array) -> Array:
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    return (a / spread(a)).T @ (b / spread(b)) / len(a)


def _choose_families(gains: Array, effective_size: float) -> dict[int, Indices]:
    dim = len(gains)
    net = np.maximum(gains - 2 / effective_size, 0)
    # What the best of many hubs would seem to gain by chance.
    chance = (2 * np.log(dim) + 4 + 0.6 * dim) / effective_size
    lone_chance = (4 * np.log(dim) + 6) / effective_size
    families: dict[int, Indices] = {}
    while True:
        totals = net.sum(axis=1)
        if totals.max() > max(chance, SMALLEST_GAIN):
            hub = int(np.argmax(totals))
            # A child that another hub explains much better is left for that hub.
            children = np.flatnonzero((net[hub] > 0) & (net[hub] >= net.max(axis=0) / 2 - 2 / effective_size))
        elif net.max() > max(lone_chance, SMALLEST_GAIN):
            hub = int(np.argmax(net.max(axis=1)))
            children = np.flatnonzero(net[hub] > lone_chance)
        else:
            return families
        net[hub] = 0
        if children.size:
            families[hub] = children
            net[children], net[:, children], net[:, hub] = 0, 0, 0


def _fit_family(
    features: Array, x: Array, gradients: Array | None, others: Array, effective_size: float
) -> tuple[Array, Array, Array]:
    """One hub's pivots, mean coefficients and log-scale coefficients."""
    if gradients is None:
        squares = trimmed(x - features @ _shrunk_regression(features, x, others, effective_size)) ** 2
        log_scale = _log_variance(features[:, :SCALE_FEATURES], squares, effective_size) / 2
    else:
        log_scale = -_log_variance(features[:, :SCALE_FEATURES], gradients**2, effective_size) / 2
    shrink = np.exp(-features[:, :SCALE_FEATURES] @ log_scale)
    # A funnel opens about a fixed point, which need not be the mean: a non-centred effect's is zero.
    varying = shrink - shrink.mean(axis=0)
    pivot = np.mean(varying * x * shrink, axis=0) / (np.mean(varying**2, axis=0) + 1e-4)
    return pivot, _shrunk_regression(features, (x - pivot) * shrink, others, effective_size), log_scale


def _orthonormal(features: Array) -> tuple[Array, Array]:
    """Uncorrelated features of unit variance, in order, and the matrix that makes them."""
    gram = features.T @ features / len(features) + 1e-6 * np.eye(features.shape[1])
    change = np.linalg.inv(np.linalg.cholesky(gram)).T
    return features @ change, change


def _shrunk(coefficients: Array, noise: Array | float) -> Array:
    """Drop what sampling noise could explain; the intercept stays."""
    kept = np.maximum(1 - 2 * noise / (coefficients**2 + 1e-300), 0)
    kept[0] = 1
    return coefficients * kept


def _shrunk_regression(features: Array, y: Array, others: Array, effective_size: float) -> Array:
    """Coefficients of `features`; `others` only soak up variation."""
    basis, change = _orthonormal(features)
    design = np.hstack([basis, others])
    gram = design.T @ design + 1e-6 * len(y) * np.eye(design.shape[1])
    solution = np.linalg.solve(gram, design.T @ y)
    noise = np.var(y - design @ solution, axis=0) / effective_size
    return change @ _shrunk(solution[:FEATURES], noise)


def _log_variance(features: Array, squares: Array, effective_size: float) -> Array:
    """Gamma regression with a log link, centred so that the typical variance is one."""
    basis, change = _orthonormal(features)
    squares = squares / (squares.mean(axis=0) + 1e-300) + 1e-12
    coefficients = basis.T @ np.log(squares) / len(basis)
    coefficients[0] += 1.27  # minus the mean of a log χ²
    for _ in range(SCORING_STEPS):
        coefficients += basis.T @ (np.minimum(squares * np.exp(-basis @ coefficients), 20) - 1) / len(basis) / 2
    coefficients[0] = 0
    return change @ _shrunk(coefficients, 2 / effective_size)
