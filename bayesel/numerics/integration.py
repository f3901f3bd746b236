"""The integral of a target, with its standard error and any reason to doubt it.

Tempering finds the posterior, a proposal is fitted to it, and importance sampling measures it.
A second, independent run then checks that nothing was missed. When a check fails, what it found
joins the particles and the measurement is made again with more effort.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesel.numerics import checks
from bayesel.numerics.arrays import Array
from bayesel.numerics.budget import Metered
from bayesel.numerics.importance import Annealer, Weighted
from bayesel.numerics.planning import Planner, Settings, particle_count, work_per_point
from bayesel.numerics.population import Population
from bayesel.numerics.symmetry import Folded, fold, unfold
from bayesel.numerics.target import Target
from bayesel.numerics.tempering import Tempered, temper
from bayesel.progress import Report, portion

MAX_ATTEMPTS = 5
FEWEST_SCOUTS = 40

type Estimator = Callable[[Annealer, Weighted], tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Integral:
    log_value: float
    se: float
    draws: Array
    doubts: tuple[str, ...] = ()
    diagnostics: dict[str, Any] = field(default_factory=dict)


def integrate(target: Target, settings: Settings, rng: np.random.Generator, report: Report) -> Integral:
    meter = Metered(target, settings.budget)
    with np.errstate(all="ignore"):
        particles = particle_count(meter, rng)
        first = temper(meter, particles, rng, meter.allowance(0.4), portion(report, 0, 0.3))
        return measure(meter, first.population, settings, portion(report, 0.3, 1), [first])


def rough_draws(target: Target, budget: int, rng: np.random.Generator, report: Report) -> Array:
    """Particles near every mode, from tempering alone."""
    meter = Metered(target, budget)
    with np.errstate(all="ignore"):
        population = temper(meter, particle_count(meter, rng), rng, meter.allowance(0.1), report).population
    return unfold(population.target, population.points, rng)


def _mean_weight(annealer: Annealer, sample: Weighted) -> tuple[float, float]:
    return sample.log_mean, sample.sampling_error


def measure(
    meter: Metered,
    population: Population,
    settings: Settings,
    report: Report,
    runs: list[Tempered],
    estimator: Estimator = _mean_weight,
) -> Integral:
    """Measure the posterior that `population` has found, after the tempering `runs` if any."""
    rng, target = population.rng, population.target
    planner = Planner(meter, population, settings)
    scouts, scout_count = None, particle_count(meter, rng) // 2
    results: list[Integral] = []
    for attempt in range(MAX_ATTEMPTS):
        proposal = planner.refine(portion(report, 0, 0.2))
        if scouts is None:
            affordable = int(0.4 * meter.remaining / runs[0].cost_per_particle) if runs else scout_count
            count = max(min(scout_count, affordable), FEWEST_SCOUTS)
            runs.append(temper(meter, count, rng, meter.allowance(0.7), portion(report, 0.2, 0.4)))
            scouts = fold(target, unfold(runs[-1].population.target, runs[-1].population.points, rng))
        annealer, count = planner.plan(proposal)
        sample = planner.draw(annealer, count, portion(report, 0.4, 1))
        if not sample.effective_size:
            doubt = f"No draw of the proposal had a positive density. {checks.MORE_BUDGET}"
            results.append(Integral(math.nan, math.nan, population.points, (doubt,)))
            break
        log_value, se = estimator(annealer, sample)
        se = math.hypot(se, sample.unseen_share)
        witnesses = np.concatenate([scouts, planner.explore(sample, proposal)])[: planner.affordable_checks(annealer)]
        missed = checks.uncovered(sample, annealer.backward(witnesses))
        draws = rng.permutation(sample.draws(settings.draws, rng))
        strays = witnesses[missed]
        # Once covering earlier strays has changed nothing, a few more are minor modes that the error can absorb.
        steady = attempt and abs(log_value - results[-1].log_value) < 3 * math.hypot(se, results[-1].se)
        if steady and missed.mean() <= settings.tolerance / 3:
            se, missed = math.hypot(se, missed.mean()), np.zeros_like(missed)
        mendable = (
            checks.check_coverage(missed),
            checks.check_weights(sample),
            checks.check_precision(se, settings.tolerance),
        )
        lasting = checks.check_range(target, draws), checks.check_tempering(runs[-1].reached)
        diagnostics = _diagnostics(meter, runs, annealer, sample) | {"attempts": attempt + 1}
        doubts = tuple(filter(None, (*lasting, *mendable)))
        results.append(Integral(log_value, se, unfold(target, draws, rng), doubts, diagnostics))
        if any(lasting) or not any(mendable) or meter.remaining < count * annealer.cost:
            break
        planner.learn_from(sample, annealer, strays, heavy_tail=bool(mendable[1]))
        if missed.any():
            scouts, scout_count = None, 2 * scout_count
    return results[-1]


def _diagnostics(meter: Metered, runs: list[Tempered], annealer: Annealer, sample: Weighted) -> dict[str, Any]:
    target = annealer.mover.target
    return {
        "evaluations": meter.spent,
        "work": meter.spent * work_per_point(meter, sample.points[0]),
        "particles": runs[0].particles,
        "temperatures": np.array([stage.temperature for stage in runs[0].stages]),
        "acceptance": np.array([stage.acceptance for stage in runs[0].stages]),
        "tempering_runs": len(runs),
        "proposal": annealer.mover.proposal.describe(),
        "annealing_steps": annealer.temperatures - 1,
        "importance_draws": len(sample.log_weights),
        "effective_draws": sample.effective_size,
        "pareto_k": sample.pareto_k,
        "largest_weight_share": sample.largest_share,
        "exchangeable_components": target.components if isinstance(target, Folded) else 1,
    }
