"""Label switching. A density that is unchanged by relabelling K components has K! copies of each
mode, so it is integrated over the one region where a key is sorted, and multiplied by K!."""

import math

import numpy as np

from bayesel.numerics.arrays import Array, Indices, Mask
from bayesel.numerics.proposals.warp import spread, trimmed
from bayesel.numerics.target import Delegate, Gradients, Relabelling, Target

TESTED_POINTS = 6


class Folded(Delegate):
    """A symmetric target, restricted to points whose `key` rises from component to component."""

    def __init__(self, inner: Target, relabelling: Relabelling, key: int) -> None:
        super().__init__(inner)
        self.relabelling, self.key = relabelling, key
        self.components = len(relabelling.blocks)

    def fold(self, points: Array) -> Array:
        return _relabel(self.relabelling, points, np.argsort(self._keys(points), axis=1))

    def unfold(self, points: Array, rng: np.random.Generator) -> Array:
        return _relabel(self.relabelling, points, rng.random((len(points), self.components)).argsort(axis=1))

    def log_densities(self, points: Array) -> tuple[Array, Array]:
        densities = np.full((2, len(points)), -np.inf)
        inside = self._inside(points)
        densities[:, inside] = super().log_densities(points[inside])
        return densities[0] + math.lgamma(self.components + 1), densities[1]

    def gradients(self, points: Array) -> Gradients:
        result = super().gradients(points)
        gain = np.where(self._inside(points), math.lgamma(self.components + 1), -np.inf)
        return result._replace(log_prior=result.log_prior + gain)

    def _keys(self, points: Array) -> Array:
        return by_component(self.relabelling, points)[:, :, self.key]

    def _inside(self, points: Array) -> Mask:
        return (np.diff(self._keys(points), axis=1) >= 0).all(axis=1)


def unfolded(target: Target) -> Target:
    return target.inner if isinstance(target, Folded) else target


def fold(target: Target, points: Array) -> Array:
    return target.fold(points) if isinstance(target, Folded) else points


def unfold(target: Target, points: Array, rng: np.random.Generator) -> Array:
    return target.unfold(points, rng) if isinstance(target, Folded) else points


def find_symmetry(target: Target, points: Array) -> Relabelling | None:
    return next((guess for guess in target.relabellings() if _is_symmetry(target, guess, points)), None)


def best_folding(target: Target, symmetry: Relabelling | None, points: Array, rng: np.random.Generator) -> Target:
    """`target` folded if that makes `points` simpler, as it does once components have separated."""
    target = unfolded(target)
    if symmetry is None:
        return target
    smooth = ~target.coordinates.discrete
    keys = np.flatnonzero(np.append(smooth[symmetry.blocks[0]], np.ones(symmetry.simplices.shape[1])))
    foldings = [Folded(target, symmetry, int(key)) for key in keys]
    if not foldings:
        return target
    # Every key leaves the true volume as it is, so the least apparent volume marks the most normal shape.
    volumes = [_log_volume(folded.fold(points)[:, smooth]) for folded in foldings]
    folded = foldings[np.argmin(volumes)]
    simpler = min(volumes) + math.lgamma(folded.components + 1) < _log_volume(folded.unfold(points, rng)[:, smooth])
    return folded if simpler and _is_symmetry(target, symmetry, points) else target


def _log_volume(points: Array) -> float:
    points = trimmed(points, 0.01)
    scale = spread(points)
    standard = (points - points.mean(axis=0)) / scale
    correlation = standard.T @ standard / len(points) + 1e-12 * np.eye(len(scale))
    return float(np.log(scale).sum() + np.linalg.slogdet(correlation)[1] / 2)


def _is_symmetry(target: Target, relabelling: Relabelling, points: Array) -> bool:
    points = points[:: max(len(points) // TESTED_POINTS, 1)][:TESTED_POINTS]
    labels = np.arange(len(relabelling.blocks))
    # One swap and one rotation generate every permutation.
    orders = labels, np.array([1, 0, *labels[2:]]), np.roll(labels, 1)
    variants = [_relabel(relabelling, points, np.tile(order, (len(points), 1))) for order in orders]
    densities = np.reshape(target.log_densities(np.concatenate(variants)), (2, len(orders), -1))
    if not np.isfinite(densities).all() or not np.allclose(densities, densities[:, :1], rtol=1e-10, atol=1e-8):
        return False
    # Equal observations can make the total symmetric by accident, with no separate modes to fold together.
    return np.allclose(target.pointwise(variants[0]), target.pointwise(variants[2]), rtol=1e-8, atol=1e-8)


def by_component(relabelling: Relabelling, points: Array) -> Array:
    """Of shape (points, components, quantities)."""
    ratios = points[:, relabelling.simplices]
    ratios = np.concatenate([ratios, -ratios.sum(axis=1, keepdims=True)], axis=1)
    return np.concatenate([points[:, relabelling.blocks], ratios], axis=2)


def with_components(relabelling: Relabelling, points: Array, parts: Array) -> Array:
    """A copy of `points` whose `by_component` is `parts`."""
    result, plain = points.copy(), relabelling.blocks.shape[1]
    result[:, relabelling.blocks] = parts[:, :, :plain]
    result[:, relabelling.simplices] = parts[:, :-1, plain:]
    return result


def _relabel(relabelling: Relabelling, points: Array, orders: Indices) -> Array:
    """Each point with component ``orders[k]`` renamed k."""
    moved = np.take_along_axis(by_component(relabelling, points), orders[:, :, None], axis=1)
    result = with_components(relabelling, points, moved)
    labels = points[:, relabelling.labels].astype(np.intp)
    result[:, relabelling.labels] = np.take_along_axis(orders.argsort(axis=1), labels, axis=1)
    return result
