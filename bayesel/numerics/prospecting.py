"""Find modes that tempering let die.

A narrow mode holds little of the mass at low temperatures, however much it holds at the last, so
its particles can die out. Before they do, they stand far beyond the proposal fitted to the rest.
Climbing from such outposts finds the peak, and a normal fitted there repopulates it.
"""

import numpy as np

from bayesel.numerics.arrays import Array
from bayesel.numerics.budget import Allowance
from bayesel.numerics.modes import distinct_peaks, far_apart, objective_of
from bayesel.numerics.optimisation import climb
from bayesel.numerics.population import Population
from bayesel.numerics.proposals.proposal import Proposal
from bayesel.numerics.proposals.warp import spread, trimmed
from bayesel.numerics.symmetry import fold, unfolded
from bayesel.numerics.weights import normalise

LARGEST_DIMENSION = 100
FAR_BEYOND = 3.0  # in log weight, over the typical particle
MOST_CLIMBS = 10
NOTABLE_SHARE, LEAST_SEEDED_SHARE = 1e-4, 0.03


def lost_modes(population: Population, proposal: Proposal, allowance: Allowance) -> Array:
    """Draws near each peak of notable mass that `proposal` does not cover, in rough proportion to that mass."""
    target, points, rng = population.target, population.points, population.rng
    outposts = [point for excess, point in sorted(population.outposts, key=lambda x: -x[0]) if excess > FAR_BEYOND]
    if not outposts or target.coordinates.discrete.any() or points.shape[1] > LARGEST_DIMENSION:
        return points[:0]
    starts, scale = np.array([points[0], *outposts]), spread(trimmed(points))
    objective = objective_of(unfolded(target), with_prior=True)
    chosen = starts[far_apart(starts / scale, MOST_CLIMBS)]
    peaks = distinct_peaks([climb(objective, start, np.diag(scale)) for start in chosen if not allowance.used_up])
    if len(peaks) < 2:
        return points[:0]
    mover, found = population.mover(proposal, local=False), [points[:0]]
    typical = np.median(mover.at(points[:200]).log_weight)
    for peak, share in zip(peaks, normalise(np.array([peak.log_volume for peak in peaks])), strict=True):
        if share > NOTABLE_SHARE:
            noise = rng.standard_normal((int(max(share, LEAST_SEEDED_SHARE) * len(points)), points.shape[1]))
            log_weights = mover.at(draws := fold(target, peak.point + noise @ peak.basis.T)).log_weight
            if np.median(log_weights) > typical + FAR_BEYOND:
                found.append(draws[np.isfinite(log_weights)])
    return np.concatenate(found)
