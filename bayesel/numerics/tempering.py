"""Sequential Monte Carlo from the prior to the posterior, through prior × likelihood^temperature.

Tempering only has to find the posterior. The product of its stage weights is biased, because each
move is fitted to the particles that it moves, so it is kept as a diagnostic and nothing more.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from bayesel.errors import BayeselError
from bayesel.numerics.arrays import Array
from bayesel.numerics.budget import Allowance
from bayesel.numerics.population import Population
from bayesel.numerics.symmetry import Folded, find_folding, fold, unfold
from bayesel.numerics.target import Target
from bayesel.numerics.weights import effective_size, log_mean_exp, resample
from bayesel.progress import Report

KEPT_SHARE = 0.5  # of the effective sample size, at each stage
MAX_STAGES = 2000
MAX_PRIOR_BATCHES = 50


class NoStartError(BayeselError):
    """Hardly any draw of the prior makes the data possible."""


@dataclass(frozen=True)
class Stage:
    temperature: float
    acceptance: float  # of independent proposals


@dataclass(frozen=True, eq=False)
class Tempered:
    population: Population
    stages: tuple[Stage, ...]
    log_evidence: float
    complete: bool  # False if the allowance forced a leap to the posterior


def temper(target: Target, particles: int, rng: np.random.Generator, allowance: Allowance, report: Report) -> Tempered:
    points, log_likelihood, log_evidence = _start(target, particles, rng)
    population = Population(find_folding(target, points), points, rng)
    population.log_likelihood, population.temperature = log_likelihood, 0.0
    stages: list[Stage] = []
    complete = True
    while population.temperature < 1:
        left = 1 - population.temperature
        step = _next_step(population.log_likelihood, left)
        if step < left and (allowance.used_up or len(stages) == MAX_STAGES):
            step, complete = left, False
        log_weights = step * population.log_likelihood
        log_evidence += float(log_mean_exp(log_weights))
        population.temperature = 1.0 if step == left else population.temperature + step
        chosen = resample(log_weights, particles, rng)
        if not complete:  # after a leap, hardly any particle has weight: keep enough to fit a proposal to
            chosen = np.sort(np.argsort(-log_weights)[np.arange(particles) * len(log_weights) // (2 * particles)])
        population.points, population.log_likelihood = population.points[chosen], population.log_likelihood[chosen]
        if isinstance(previous := population.target, Folded):
            # The key that best separates the components changes as the data take hold.
            population.target = find_folding(previous, population.points)
            population.points = fold(population.target, unfold(previous, population.points, rng))
        population.settle(float(np.clip(effective_size(log_weights) / particles, 0.2, 1)), allowance)
        stages.append(Stage(population.temperature, population.acceptance))
        report("tempering", len(stages) / (len(stages) + 1 - 2 * np.log(population.temperature)))
    return Tempered(population, tuple(stages), log_evidence, complete)


def _start(target: Target, particles: int, rng: np.random.Generator) -> tuple[Array, Array, float]:
    """Prior draws that make the data possible, their log likelihoods, and the log of their share."""
    found, values, batches = [], [], 0
    while sum(map(len, found)) < particles / 2 and batches < MAX_PRIOR_BATCHES:
        points = target.draw_prior(particles, rng)
        points = points[np.isfinite(points).all(axis=1)]
        log_prior, log_likelihood = target.log_densities(points)
        possible = np.isfinite(log_prior + log_likelihood)
        found.append(points[possible])
        values.append(log_likelihood[possible])
        batches += 1
    if (count := sum(map(len, found))) < min(particles / 2, 20):
        raise NoStartError(f"only {count} of {batches * particles} starting points have a positive density")
    return np.concatenate(found), np.concatenate(values), float(np.log(count / (batches * particles)))


def _next_step(log_likelihood: Array, largest: float) -> float:
    """The rise in temperature that keeps the wanted share of the particles; it may be 1e-300."""
    centred = log_likelihood - log_likelihood.max()

    def surplus(log_step: float) -> float:
        return effective_size(np.exp(log_step) * centred) - KEPT_SHARE * len(centred)

    if surplus(np.log(largest)) >= 0:
        return largest
    return float(np.exp(brentq(surplus, -np.log(-centred.min()) - 5, np.log(largest), xtol=0.01)))
