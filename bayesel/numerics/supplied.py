"""The integral of a target by bridge sampling, from Markov chain draws made elsewhere.

The first half of each chain shapes the proposal and the second half enters the bridge, so the
estimate is not biased by a proposal that has seen its own draws.
"""

import math
from dataclasses import replace

import numpy as np
from arviz_stats.base import array_stats

from bayesel.errors import quoted
from bayesel.numerics.arrays import Array
from bayesel.numerics.bridge import bridge, chain_effective_size
from bayesel.numerics.budget import Metered
from bayesel.numerics.importance import Annealer, Weighted
from bayesel.numerics.integration import Integral, measure
from bayesel.numerics.planning import Settings
from bayesel.numerics.population import Population
from bayesel.numerics.symmetry import best_folding, find_symmetry, fold
from bayesel.numerics.target import Target
from bayesel.progress import Report

MOST_PARTICLES, MOST_BRIDGED_EVALUATIONS = 2000, 200_000
LARGEST_R_HAT = 1.1
LARGEST_Z, NEGLIGIBLE_SHIFT = 5.0, 0.03  # standard errors, and difference in probability
LEVELS = (0.1, 0.5, 0.9)
RESAMPLE = "Sample this model again, for longer or reparametrised, or leave `idata` out."


def integrate_from_draws(
    target: Target, chains: Array, settings: Settings, rng: np.random.Generator, report: Report
) -> Integral:
    """`chains` has shape (chains, draws, columns)."""
    dim = len(target.coordinates.names)
    meter = Metered(target, settings.budget)
    with np.errstate(all="ignore"):
        folded = best_folding(meter, find_symmetry(meter, chains[0]), chains.reshape(-1, dim), rng)
        chains = fold(folded, chains.reshape(-1, dim)).reshape(chains.shape)
        first, second = np.array_split(chains, 2, axis=1)
        starts = first.reshape(-1, dim)
        population = Population(folded, starts[:: math.ceil(len(starts) / MOST_PARTICLES)], rng)
        population.log_likelihood = folded.log_densities(population.points)[1]
        plain_estimates = []

        def estimator(annealer: Annealer, sample: Weighted) -> tuple[float, float]:
            thinned = second[:, :: math.ceil(second[..., 0].size * annealer.cost / MOST_BRIDGED_EVALUATIONS)]
            backward = annealer.backward(thinned.reshape(-1, dim)).reshape(thinned.shape[:2])
            plain_estimates.append((sample.log_mean, sample.sampling_error))
            return bridge(sample.log_weights, backward)

        integral = measure(meter, population, settings, report, [], estimator)
        r_hat = np.nan_to_num(array_stats.rhat(np.moveaxis(chains, -1, 0))) if len(chains) > 1 else np.ones(1)
        doubts = (
            _check_chains(target, r_hat),
            _check_distribution(folded, chains, fold(folded, integral.draws)),
            _check_estimators(integral, *plain_estimates[-1]) if plain_estimates else None,
        )
    diagnostics = integral.diagnostics | {"r_hat": float(r_hat.max()), "supplied_draws": chains[..., 0].size}
    return replace(integral, doubts=(*filter(None, doubts), *integral.doubts), diagnostics=diagnostics)


def _check_chains(target: Target, r_hat: Array) -> str | None:
    if r_hat.max() <= LARGEST_R_HAT:
        return None
    names = target.coordinates.owners(r_hat > LARGEST_R_HAT)
    return f"The chains in `idata` disagree about {quoted(names)} (R-hat {r_hat.max():.2f}). {RESAMPLE}"


def _check_distribution(target: Target, chains: Array, reference: Array) -> str | None:
    """Compare the chains with exact draws, in each column and in the log density."""
    flat = chains.reshape(-1, reference.shape[1])
    flat, reference = (np.column_stack([x, sum(target.log_densities(x))]) for x in (flat, reference))
    cuts = np.quantile(reference, LEVELS, axis=0)[:, None]
    below, expected = flat <= cuts, (reference <= cuts).mean(axis=1)
    shifts = np.abs(below.mean(axis=1) - expected)
    differs = np.zeros(flat.shape[1], bool)
    for level, column in zip(*np.nonzero(shifts > NEGLIGIBLE_SHIFT), strict=True):
        size = chain_effective_size(flat[:, column].argsort().argsort().reshape(chains.shape[:2]).astype(float))
        variance = max(expected[level, column] * (1 - expected[level, column]), 0.05)
        differs[column] |= shifts[level, column] > LARGEST_Z * math.sqrt(variance * (1 / size + 2 / len(reference)))
    if not differs.any():
        return None
    where = quoted(target.coordinates.owners(differs[:-1])) or "their joint density"
    return (
        f"The draws in `idata` do not follow this model's posterior in {where}: they come from another model or "
        f"other data, or the sampler missed a mode or a tail. {RESAMPLE}"
    )


def _check_estimators(integral: Integral, plain: float, plain_se: float) -> str | None:
    if abs(integral.log_value - plain) <= 3 * math.hypot(integral.se, plain_se):
        return None
    return (
        f"Bridge sampling gives {integral.log_value:.3f}, but importance sampling, which does not rely on the "
        f"draws in `idata`, gives {plain:.3f}. {RESAMPLE}"
    )
