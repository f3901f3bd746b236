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
from bayesel.numerics.refinement import Refiner
from bayesel.numerics.symmetry import Folded, fold, unfold
from bayesel.numerics.target import Target
from bayesel.numerics.tempering import Tempered, temper
from bayesel.progress import Report, portion, silent

MAX_ATTEMPTS = 5
FEWEST_SCOUTS, SCOUTS_PER_COMPONENT, THOROUGH_SCOUTS = 40, 80, 1000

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
    refiner, planner = Refiner(meter, population, settings), Planner(meter, population, settings)
    scouts = _Scouts(meter, population, runs)
    result: Integral | None = None
    for attempt in range(1, MAX_ATTEMPTS + 1):
        had_network, proposal = refiner.has_network, refiner.refine(portion(report, 0, 0.2))
        if refiner.has_network and not had_network:  # what earlier proposals taught the planner no longer holds
            planner = Planner(meter, population, settings)
        scouts.send(len(proposal.base.weights), portion(report, 0.2, 0.4))
        annealer, count = planner.plan(proposal, refiner.pilot, must_anneal=refiner.fell_back)
        sample = planner.draw(annealer, count, portion(report, 0.4, 1))
        if not sample.effective_size:
            doubt = f"No draw of the proposal had a positive density. {checks.MORE_BUDGET}"
            return Integral(math.nan, math.nan, population.points, (doubt,))
        log_value, sampling_error = estimator(annealer, sample)
        se = math.hypot(sampling_error, sample.unseen_share)
        # Once covering earlier strays has changed nothing, a few more are minor modes that the error can absorb.
        steady = result is not None and abs(log_value - result.log_value) < 3 * math.hypot(se, result.se)
        if scouts.strays and not steady:
            scouts.renew()
            scouts.send(len(proposal.base.weights), silent)
        witnesses = np.concatenate([scouts.points, refiner.explore(sample, proposal)])
        witnesses = witnesses[: planner.affordable_checks(annealer)]
        log_weights = annealer.backward(witnesses)
        missed, beyond = checks.uncovered(sample, log_weights), checks.share_beyond(sample, log_weights)
        se = math.hypot(sampling_error, max(sample.unseen_share, beyond))
        if absorbed := steady and missed.mean() <= settings.tolerance / 3:
            se = math.hypot(se, max(missed.mean(), scouts.strays))
        draws = population.rng.permutation(sample.draws(settings.draws, population.rng))
        lasting = checks.check_range(population.target, draws), checks.check_tempering(runs[-1].reached)
        uncovered, heavy_tail = None if absorbed else checks.check_coverage(missed), checks.check_weights(sample)
        doubts = tuple(filter(None, (*lasting, uncovered, heavy_tail, checks.check_precision(se, settings.tolerance))))
        diagnostics = _diagnostics(meter, runs, annealer, sample) | {"attempts": attempt}
        result = Integral(log_value, se, unfold(population.target, draws, population.rng), doubts, diagnostics)
        if any(lasting) or not doubts or meter.remaining < count * annealer.cost:
            break
        too_light = bool(heavy_tail) or (not uncovered and beyond > settings.tolerance / 2)
        refiner.learn_from(sample, witnesses[missed], too_light)
        planner.learn_from(sample, annealer, too_light)
        if uncovered and missed.mean() > settings.tolerance / 3:
            scouts.renew()
        elif uncovered:
            scouts.strays = missed.mean()
    assert result is not None
    return result


class _Scouts:
    """The particles of a tempering run that no proposal has been fitted to."""

    def __init__(self, meter: Metered, population: Population, runs: list[Tempered]) -> None:
        self._meter, self._target, self._rng, self._runs = meter, population.target, population.rng, runs
        self._wanted = particle_count(meter, self._rng) // 2
        self.points = population.points[:0]
        self.strays = 0.0  # the share that a proposal missed, if small; no more than that is likely to be missing still

    def send(self, components: int, report: Report) -> None:
        if len(self.points):
            return
        # Where the proposal needed many components, the posterior may well have more that few scouts would lose.
        thorough = min(SCOUTS_PER_COMPONENT * components, THOROUGH_SCOUTS, self._meter.budget // 800)
        self._wanted = max(self._wanted, thorough)
        affordable = 0.4 * self._meter.remaining / self._runs[0].cost_per_particle if self._runs else math.inf
        count = int(max(min(self._wanted, affordable), FEWEST_SCOUTS))
        self._runs.append(run := temper(self._meter, count, self._rng, self._meter.allowance(0.7), report))
        self.points = fold(self._target, unfold(run.population.target, run.population.points, self._rng))

    def renew(self) -> None:
        """The last scouts have shaped the next proposal, so it takes new ones, and more, to check it."""
        self.points, self.strays, self._wanted = self.points[:0], 0.0, 2 * self._wanted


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
