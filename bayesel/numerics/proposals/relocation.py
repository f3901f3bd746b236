"""Move one exchangeable component somewhere else.

A mixture with components to spare has a mode for each way of sharing them among the clusters, and
local moves hardly ever pass between these. So the lightest component is merged into its nearest
neighbour, drawn afresh, and split from its new neighbour, keeping each pair's weight and weighted
mean. Without `merging` it is only drawn afresh, which suits one that has no neighbour, or no weight.
"""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from bayesel.numerics.arrays import Array, Indices
from bayesel.numerics.proposals.affine import Affine, fit_standardising
from bayesel.numerics.proposals.mixture import Mixture, growing_mixtures
from bayesel.numerics.proposals.warp import Sample, spread
from bayesel.numerics.symmetry import Folded, by_component, with_components
from bayesel.numerics.target import Coordinates, Relabelling
from bayesel.numerics.weights import log_sum_exp

FITTED_POINTS, DOUBLINGS = 500, 4


@dataclass(frozen=True, eq=False)
class Relocation:
    target: Folded
    standardising: Affine
    places: Mixture  # where a component may go
    resolution: Array  # the unit of each quantity, when judging who is near

    def offers(self, points: Array, merging: bool, rng: np.random.Generator) -> tuple[Array, Array]:
        """New points, and the log of the Hastings ratio for each."""
        relabelling, rows = self.target.relabelling, np.arange(len(points))
        parts = by_component(relabelling, points)
        moved, drawn = _chosen(relabelling, parts, rng), self.places.sample(len(points), rng)
        places = parts[:, :, : len(self.resolution)]
        old, new = places[rows, moved], self.standardising.outward(drawn)[0]
        log_ratio = self.places.log_density(self.standardising.inward(old)[0]) - self.places.log_density(drawn)
        if merging and _weighted(relabelling):
            log_weights = parts[:, :, -1] - log_sum_exp(parts[:, :, -1], 1)[:, None]
            weights = np.exp(log_weights)
            log_ratio += self._transfer(places, weights, moved, 1)
            places[rows, moved] = new
            log_ratio += self._transfer(places, weights, moved, -1)
            log_ratio += np.sum(log_weights - np.log(weights), axis=1)  # the Jacobian of the log ratios
            log_ratio[weights.argmin(axis=1) != moved] = -np.inf
            parts[:, :, -1] = np.log(weights) - np.log(weights).mean(axis=1, keepdims=True)
        places[rows, moved] = new
        possible = log_ratio > -np.inf
        offers = np.where(possible[:, None], with_components(relabelling, points, parts), points)
        return self.target.fold(offers), np.where(possible, log_ratio, -np.inf)

    def _transfer(self, places: Array, weights: Array, moved: Indices, sign: int) -> Array:
        """Merge (+1) with the nearest component, or split (−1) from it, in place. Returns the log Jacobian."""
        rows, near = np.arange(len(places)), self._nearest(places, moved)
        before, share = weights[rows, near], sign * weights[rows, moved]
        weights[rows, near] = after = before + share
        places[rows, near] += (share / after)[:, None] * (places[rows, moved] - places[rows, near])
        reversible = self._nearest(places, moved) == near
        return np.where(reversible, places.shape[2] * np.log(before / after), -np.inf)

    def _nearest(self, places: Array, moved: Indices) -> Indices:
        rows = np.arange(len(places))
        distances = np.sum(((places - places[rows, moved][:, None]) / self.resolution) ** 2, axis=2)
        distances[rows, moved] = np.inf
        return distances.argmin(axis=1)


def fit_relocation(target: Folded, points: Array, rng: np.random.Generator) -> Relocation | None:
    """None where discrete parameters tie the components to their places."""
    relabelling = target.relabelling
    if relabelling.labels.size or target.coordinates.discrete[relabelling.blocks].any():
        return None
    parts = by_component(relabelling, points[:: max(len(points) // FITTED_POINTS, 1)])
    places, rows = parts[:, :, : (size := relabelling.blocks.shape[1])], np.arange(len(parts))
    # Any component's place may suit a spare one, even if no particle has yet tried it.
    chosen = _chosen(relabelling, parts, rng), rng.integers(target.components, size=len(parts))
    none = np.zeros(size, bool)
    sample = Sample(np.concatenate([places[rows, which] for which in chosen]), None, none, 0.3)
    standardising = fit_standardising(sample)
    columns = Coordinates(none, np.full(size, -np.inf), np.full(size, np.inf), none, ("",) * size)
    *_, mixture = islice(growing_mixtures(sample.through(standardising)[0], columns, np.empty((size, 0))), DOUBLINGS)
    resolution = np.stack([spread(place) for place in places.swapaxes(0, 1)]).min(axis=0)
    return Relocation(target, standardising, mixture, resolution)


def _weighted(relabelling: Relabelling) -> bool:
    return relabelling.simplices.shape[1] == 1


def _chosen(relabelling: Relabelling, parts: Array, rng: np.random.Generator) -> Indices:
    return parts[:, :, -1].argmin(axis=1) if _weighted(relabelling) else rng.integers(parts.shape[1], size=len(parts))
