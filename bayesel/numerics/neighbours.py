"""The integral of a target, from the draws of a similar one whose integral is known.

Neither route here looks for modes that those draws were far from; `sweep` checks for them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from bayesel.numerics import checks
from bayesel.numerics.arrays import Array
from bayesel.numerics.budget import Metered
from bayesel.numerics.importance import Weighted
from bayesel.numerics.integration import Integral
from bayesel.numerics.optimisation import Optimum
from bayesel.numerics.planning import Planner, Settings, standard_error
from bayesel.numerics.population import Population
from bayesel.numerics.proposals.learnt import Learnt
from bayesel.numerics.proposals.mixture import Mixture
from bayesel.numerics.refinement import Refiner
from bayesel.numerics.symmetry import best_folding, find_symmetry, fold, unfold
from bayesel.numerics.target import Target
from bayesel.numerics.weights import effective_size, normalise, resample
from bayesel.progress import silent

LARGEST_PARETO_K = 0.5  # beyond which the weights have no variance to give an error from
PARTICLES, KEPT_DRAWS = 600, 2000
CLOSE_ENOUGH, FEWEST_SURVIVORS = 0.25, 20  # efficiency of the weights, and draws with a positive one
DEEPEST_VALLEY = 1.0  # in log density


@dataclass(frozen=True, eq=False)
class Shortcut:
    integral: Integral
    sample: Weighted
    weigh: Callable[[Array], Array]  # the log weights that other points would have had in `sample`

    def agrees_with(self, full: Integral, tolerance: float) -> bool:
        """Whether a run from the prior found the same value, and no mass where the shortcut had not been."""
        own = self.integral
        if full.doubts or not abs(own.log_value - full.log_value) <= 4 * math.hypot(own.se, full.se):
            return False
        return bool(checks.uncovered(self.sample, self.weigh(full.draws[:PARTICLES])).mean() <= tolerance / 2)


def log_joint(target: Target, points: Array) -> Array:
    return np.add(*target.log_densities(points))


def reweighted(
    target: Target, source: Target, known: Integral, log_weights: Array, tolerance: float, rng: np.random.Generator
) -> Shortcut | None:
    """By the mean of `log_weights`, the ratio of `target` to `source` at the known draws."""
    sample = Weighted(log_weights, known.draws, log_weights)
    if known.doubts or sample.efficiency < CLOSE_ENOUGH or sample.pareto_k > LARGEST_PARETO_K:
        return None
    # Resampling made copies of some draws, and their errors add up. Relabelled copies share a weight.
    _, original = np.unique(log_weights.round(12), return_inverse=True)
    errors = np.bincount(original, normalise(log_weights) - 1 / len(log_weights))
    if not (se := math.hypot(known.se, float(np.linalg.norm(errors)), sample.unseen_share)) <= tolerance:
        return None
    integral = Integral(known.log_value + sample.log_mean, se, rng.permutation(sample.draws(KEPT_DRAWS, rng)))
    return Shortcut(integral, sample, lambda points: log_joint(target, points) - log_joint(source, points))


def moved(
    target: Target, points: Array, log_weights: Array, visited: Array, settings: Settings, rng: np.random.Generator
) -> Shortcut | None:
    """By a new importance sample, from a proposal fitted to the weighted `points` once they have followed `target`.

    None if a check fails, if there may be several modes, or if any `visited` point shows one that was left behind.
    """
    if np.isfinite(log_weights).sum() < FEWEST_SURVIVORS:
        return None
    settings = replace(settings, draws=KEPT_DRAWS, spare_work=0)
    meter = Metered(target, settings.budget)
    population = _followed(meter, points, log_weights, rng)
    refiner, planner = Refiner(meter, population, settings), Planner(meter, population, settings)
    proposal = refiner.refine(silent)
    if not _in_one_piece(proposal.base):
        return None
    annealer, count = planner.plan(proposal, refiner.pilot, must_anneal=refiner.fell_back)
    sample = planner.draw(annealer, count, silent)
    if checks.check_weights(sample) or (se := standard_error(sample)) > settings.tolerance:
        return None
    draws, folded = rng.permutation(sample.draws(KEPT_DRAWS, rng)), population.target

    def weigh(others: Array) -> Array:
        return annealer.backward(fold(folded, others)) if len(others) else np.empty(0)

    dense = visited[log_joint(target, visited) > log_joint(target, draws[:100]).min()]
    stranded = weigh(dense[:100]) > sample.log_weights.max() + checks.FAR_BEYOND
    missed = checks.uncovered(sample, weigh(refiner.explore(sample, proposal)))
    if stranded.any() or missed.any() or checks.check_range(folded, draws):
        return None
    return Shortcut(Integral(sample.log_mean, se, unfold(folded, draws, rng)), sample, weigh)


def around_peak(target: Target, peak: Optimum, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draws of Laplace's approximation, and their log weights."""
    noise = rng.standard_normal((count, len(peak.point)))
    points = peak.point + noise @ peak.basis.T
    return points, log_joint(target, points) + (noise**2).sum(axis=1) / 2


def particles_for(target: Target) -> int:
    """Enough to fit a covariance to."""
    return int(np.clip(4 * len(target.coordinates.names) ** 2, PARTICLES, KEPT_DRAWS))


def _in_one_piece(mixture: Mixture) -> bool:
    """Whether its components describe one shape, such as a funnel, with no valley between them."""
    if (count := len(mixture.weights)) == 1 or mixture.discrete.any() or isinstance(mixture, Learnt):
        return count == 1 and not isinstance(mixture, Learnt)
    centres, shares = mixture.means @ mixture.axes.T, np.linspace(0, 1, 9)[:, None, None, None]
    lines = shares * centres[:, None] + (1 - shares) * centres
    heights = mixture.log_density(lines.reshape(-1, centres.shape[1])).reshape(-1, count, count)
    joined = heights.min(axis=0) > np.minimum(heights[0], heights[-1]) - DEEPEST_VALLEY
    return connected_components(joined, directed=False)[0] == 1


def _followed(meter: Metered, points: Array, log_weights: Array, rng: np.random.Generator) -> Population:
    """Weights too uneven to resample by are flattened, and moves make up the rest of the way."""
    power, wanted = 1.0, CLOSE_ENOUGH * np.isfinite(log_weights).sum()
    while effective_size(power * log_weights) < wanted:
        power /= 2
    count = particles_for(meter) if power == 1 else PARTICLES
    points = points[resample(power * log_weights, count, rng)]
    target = best_folding(meter, find_symmetry(meter, points), points, rng)
    population = Population(target, fold(target, points), rng)
    population.log_likelihood = target.log_densities(population.points)[1]
    if power < 1:
        population.settle(meter.allowance(0.3), patient=True)
    return population
