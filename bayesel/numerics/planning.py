"""Decide how to spend effort: on annealing, or on more draws.

Every decision rests on pilot samples and on the size of the graph, never on a clock, so that one
seed gives one result. The final sample is sized beforehand, because stopping as soon as its own
standard error looks small would understate that error.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayesel.numerics.arrays import Array
from bayesel.numerics.budget import Metered
from bayesel.numerics.checks import HOPELESS_PARETO_K
from bayesel.numerics.importance import Annealer, Weighted
from bayesel.numerics.population import Population
from bayesel.numerics.proposals.proposal import Proposal
from bayesel.progress import Report

# Work is counted in array elements, of which a core gets through about 1e9 a second.
WORK_PER_COLUMN = 60  # of the sampler itself
TEMPERING_WORK = 6e6  # for one evaluation of every particle
SPARE_WORK = 2e7  # spent on precision beyond the tolerance
FEWEST_PARTICLES, MOST_PARTICLES = 300, 2000
SPARE_PRECISION = 8  # how far below the tolerance spare work may take the error
SAFETY = 1.4  # on the pilot's variance
ANNEALED_PILOT_DRAWS, FEWEST_DRAWS = 400, 2000
FAIR_EFFICIENCY = 0.25
MAX_TEMPERATURES, MAX_EXTRA_BATCHES = 4096, 3


@dataclass(frozen=True)
class Settings:
    tolerance: float
    budget: int
    draws: int
    spare_work: float = SPARE_WORK


def work_per_point(meter: Metered, point: Array) -> float:
    return meter.work(point) + WORK_PER_COLUMN * (len(point) + 2)


def particle_count(meter: Metered, rng: np.random.Generator) -> int:
    point = np.nan_to_num(meter.draw_prior(1, rng)[0], posinf=0, neginf=0)
    point = np.clip(point, meter.coordinates.lower, meter.coordinates.upper)
    sweeps = max(meter.coordinates.discrete.sum() / 3, 1)  # each discrete column is moved by itself
    wanted = np.clip(TEMPERING_WORK / work_per_point(meter, point) / sweeps, FEWEST_PARTICLES, MOST_PARTICLES)
    # Recentring shapes a hierarchy's members from few particles; other columns' covariance takes several for each.
    loose = len(point) - (meter.hierarchy.children.size if len(point) > FEWEST_PARTICLES / 4 else 0)
    return int(max(min(max(wanted, min(4 * loose, 600)), meter.budget / 400), 50))


class Planner:
    def __init__(self, meter: Metered, population: Population, settings: Settings) -> None:
        self._meter, self._population, self._settings = meter, population, settings
        self._work = work_per_point(meter, population.points[0])
        self._fewest_temperatures, self._caution = 1, SAFETY

    def plan(self, proposal: Proposal, pilot: Weighted, must_anneal: bool) -> tuple[Annealer, int]:
        """The cheapest annealing whose pilot can be trusted, and the draws that it needs."""
        population, allowance = self._population, self._meter.allowance(0.3)
        annealer = Annealer(population.mover(proposal, local=False), 1)
        self._fewest_temperatures = max(self._fewest_temperatures, 4 if must_anneal else 1)
        options = [(annealer, pilot)] if self._fewest_temperatures == 1 else []
        temperatures = max(self._fewest_temperatures, min(math.ceil(2 * divergence(pilot)), 64), 3)
        while not options or not (_settled(options) or allowance.used_up or temperatures > MAX_TEMPERATURES):
            annealer = Annealer(population.mover(proposal, local=True), temperatures)
            count = min(ANNEALED_PILOT_DRAWS, self._meter.remaining // (4 * annealer.cost))
            if count < ANNEALED_PILOT_DRAWS / 4 and options:
                break
            options.append((annealer.frozen(), annealer.forward(max(count, 10), 1)))
            temperatures *= 2
        trusted = [option for option in options if _trusted(option[1])] or options[-1:]
        annealer, pilot = min(trusted, key=lambda option: option[0].cost * _expected_variance(option[1]))
        return annealer, self._draw_count(annealer, pilot)

    def draw(self, annealer: Annealer, count: int, report: Report) -> Weighted:
        """The final sample. If the pilot understated the variance, a few more batches make up for it."""
        kept, tolerance = 2 * self._settings.draws, self._settings.tolerance
        sample = annealer.forward(count, kept, report)
        for _ in range(MAX_EXTRA_BATCHES if annealer.temperatures == 1 and sample.effective_size else 1):
            if not sample.effective_size or not 1 < (standard_error(sample) / tolerance) ** 2 < 50:
                break
            extra = int(len(sample.log_weights) * min(_growth(sample, tolerance**2 / SAFETY) - 1, 3))
            if sample.pareto_k > HOPELESS_PARETO_K or extra * annealer.cost > self._meter.remaining / 2:
                break
            sample = sample.joined(annealer.forward(extra, kept, report))
        return sample

    def affordable_checks(self, annealer: Annealer) -> int:
        return max(self._meter.remaining // annealer.cost, 100)

    def learn_from(self, sample: Weighted, annealer: Annealer, heavy_tail: bool) -> None:
        """Be more cautious after a failed check."""
        if heavy_tail and (annealer.temperatures > 1 or self._caution > SAFETY or sample.efficiency < FAIR_EFFICIENCY):
            self._fewest_temperatures = max(2 * annealer.temperatures, 4)
        self._caution *= 1.5

    def _draw_count(self, annealer: Annealer, pilot: Weighted) -> int:
        needed = min(self._caution * _expected_variance(pilot) / self._settings.tolerance**2, 1e18)
        spare = min(needed * SPARE_PRECISION**2, self._settings.spare_work / (self._work * annealer.cost))
        count = max(needed, spare, FEWEST_DRAWS, self._settings.draws)
        return int(max(min(count, 0.95 * self._meter.remaining / annealer.cost), 100))


def standard_error(sample: Weighted) -> float:
    return math.hypot(sample.sampling_error, sample.unseen_share)


def _growth(sample: Weighted, variance: float) -> float:
    """The factor on the draws that would reach `variance`. One heavy weight's part falls with its square."""
    bulk = max(sample.sampling_error**2 - sample.largest_share**2, 0)
    heaviest = standard_error(sample) ** 2 - bulk
    return (bulk + math.sqrt(bulk**2 + 4 * heaviest * variance)) / (2 * variance)


def divergence(pilot: Weighted) -> float:
    """How far a proposal is from its target, on a scale that a small pilot can measure."""
    finite = pilot.log_weights[np.isfinite(pilot.log_weights)]
    if len(finite) < 10:
        return 1e6
    middle, high = np.quantile(finite, [0.5, 0.84])
    return max(-math.log(pilot.efficiency), float(high - middle) ** 2, 1e-12)


def _expected_variance(pilot: Weighted) -> float:
    """A small pilot understates the variance of uneven weights, and the more so the more uneven."""
    return pilot.relative_variance * max(1, 0.3 / max(pilot.efficiency, 1e-6)) ** 0.8


def _trusted(pilot: Weighted) -> bool:
    return pilot.efficiency >= FAIR_EFFICIENCY or (pilot.effective_size >= 200 and pilot.pareto_k < 0.75)


def _settled(options: list[tuple[Annealer, Weighted]]) -> bool:
    """Whether more annealing is unlikely to pay."""
    pilot = options[-1][1]
    possible = float(np.isfinite(pilot.log_weights).mean())  # annealing cannot revive impossible draws
    return pilot.efficiency >= (FAIR_EFFICIENCY if len(options) == 1 else 0.33) * possible > 0
