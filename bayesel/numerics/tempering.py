"""Sequential Monte Carlo from the prior to the posterior, through prior × likelihood^temperature.

Tempering only has to find the posterior. The product of its stage weights is not used: each move
is fitted to the particles that it moves, which biases that product.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from bayesel.errors import BayeselError
from bayesel.numerics.arrays import Array
from bayesel.numerics.budget import Allowance
from bayesel.numerics.population import Population
from bayesel.numerics.symmetry import best_folding, find_symmetry, fold, unfold
from bayesel.numerics.target import Target
from bayesel.numerics.weights import effective_size, resample
from bayesel.progress import Report

KEPT_SHARE = 0.5  # of the effective sample size, at each stage
LEAST_GROWTH = 0.6  # of the temperature, at each stage in many dimensions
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
    particles: int
    cost_per_particle: float
    stages: tuple[Stage, ...]
    reached: float  # the temperature from which the allowance forced a leap to the posterior, else 1


def temper(target: Target, particles: int, rng: np.random.Generator, allowance: Allowance, report: Report) -> Tempered:
    points, log_likelihood = _start(target, particles, rng)
    population, symmetry = Population(target, points, rng), find_symmetry(target, points)
    population.log_likelihood, population.temperature = log_likelihood, 0.0
    stages: list[Stage] = []
    reached = 1.0
    while (temperature := population.temperature) < 1:
        step = _next_step(population.log_likelihood, 1 - temperature)
        chosen = resample(step * population.log_likelihood, particles, rng)
        # In many dimensions the weights allow only tiny steps, while gradient moves can follow long ones.
        hurried = population.many_dimensions and step < min(LEAST_GROWTH * temperature, 1 - temperature)
        if hurried:
            step = LEAST_GROWTH * temperature
        if step < 1 - temperature and (allowance.used_up or len(stages) == MAX_STAGES):
            step, reached = 1, temperature + step
        population.temperature = 1.0 if step >= 1 - temperature else temperature + step
        population.select(chosen)
        points = unfold(population.target, population.points, rng)
        population.target = best_folding(target, symmetry, points, rng)
        population.points = fold(population.target, points)
        population.settle(allowance, patient=not hurried or population.temperature == 1)
        stages.append(Stage(population.temperature, population.acceptance))
        report("tempering", len(stages) / (len(stages) + 1 - 2 * np.log(population.temperature)))
    return Tempered(population, particles, allowance.spent / particles, tuple(stages), reached)


def _start(target: Target, particles: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Prior draws that make the data possible, and their log likelihoods."""
    found: list[Array] = []
    values, batches = [], 0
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
    return np.concatenate(found), np.concatenate(values)


def _next_step(log_likelihood: Array, largest: float) -> float:
    """The rise in temperature that keeps the wanted share of the particles; it may be 1e-300."""
    centred = log_likelihood[np.isfinite(log_likelihood)] - log_likelihood.max()

    def surplus(log_step: float) -> float:
        return effective_size(np.exp(log_step) * centred) - KEPT_SHARE * len(centred)

    if surplus(np.log(largest)) >= 0:
        return largest
    return float(np.exp(brentq(surplus, -np.log(-centred.min()) - 5, np.log(largest), xtol=0.01)))
