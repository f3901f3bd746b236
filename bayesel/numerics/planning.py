"""Decide how to spend effort: on a better proposal, on annealing, or on more draws.

Every decision rests on pilot samples and on the size of the graph, never on a clock, so that one
seed gives one result. The final sample is sized beforehand, because stopping as soon as its own
standard error looks small would understate that error.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayesel.numerics.arrays import Array
from bayesel.numerics.budget import Allowance, Metered
from bayesel.numerics.checks import HOPELESS_PARETO_K
from bayesel.numerics.importance import Annealer, Weighted
from bayesel.numerics.population import Population, drifted
from bayesel.numerics.proposals.proposal import Proposal
from bayesel.numerics.prospecting import lost_modes
from bayesel.progress import Report

# Work is counted in array elements, of which a core gets through about 1e9 a second.
WORK_PER_COLUMN = 60  # of the sampler itself
TEMPERING_WORK = 6e6  # for one evaluation of every particle
SPARE_WORK = 5e7  # spent on precision beyond the tolerance
FEWEST_PARTICLES, MOST_PARTICLES = 300, 2000
SPARE_PRECISION = 8  # how far below the tolerance spare work may take the error
SAFETY = 1.4  # on the pilot's variance
PILOT_DRAWS, ANNEALED_PILOT_DRAWS, FEWEST_DRAWS = 3000, 400, 2000
FIRST_POOL, LARGEST_POOL, POOL_ELEMENTS = 4000, 32_000, 4e6
FINAL_COMPONENTS, MAX_REFITS = 48, 12
GOOD_EFFICIENCY, FAIR_EFFICIENCY, REWEIGHTING_FROM = 0.6, 0.25, 0.003
LONG_CHAINS, LONG_CHAINS_BELOW, EXPLORING_MOVES = 300, 0.5, 20
CHAINS_PER_COMPONENT, HEAVY_ANCHORS = 50, 100
MAX_TEMPERATURES, MAX_EXTRA_BATCHES = 4096, 3


@dataclass(frozen=True)
class Settings:
    tolerance: float
    budget: int
    draws: int


def work_per_point(meter: Metered, point: Array) -> float:
    return meter.work(point) + WORK_PER_COLUMN * (len(point) + 2)


def particle_count(meter: Metered, rng: np.random.Generator) -> int:
    point = np.nan_to_num(meter.draw_prior(1, rng)[0], posinf=0, neginf=0)
    point = np.clip(point, meter.coordinates.lower, meter.coordinates.upper)
    wanted = np.clip(TEMPERING_WORK / work_per_point(meter, point), FEWEST_PARTICLES, MOST_PARTICLES)
    return int(max(min(max(wanted, min(4 * len(point), 600)), meter.budget / 400), 50))


class Planner:
    def __init__(self, meter: Metered, population: Population, settings: Settings) -> None:
        self._meter, self._population, self._settings = meter, population, settings
        self._work = work_per_point(meter, population.points[0])
        self._anchors, self._pilot_size = population.points[:0], min(PILOT_DRAWS, 3 * len(population.points))
        self._pool_size, self._fewest_temperatures, self._caution = FIRST_POOL, 1, SAFETY
        self._proposal: Proposal | None = None
        self._pilot: Weighted
        self._may_fall_back = True

    def refine(self, report: Report) -> Proposal:
        """Refit to ever more draws for as long as that costs less than it saves."""
        population, allowance = self._population, self._meter.allowance(0.3)
        if self._proposal is None:
            best = population.fit(population.points, 0.7)
            if len(lost := lost_modes(population, best, allowance)):
                self._anchors = population.rng.permutation(lost)[:HEAVY_ANCHORS]
                population.adopt(lost)
                population.try_harder()
                best = population.fit(population.points, 0.7)
            pilot = self._plain_pilot(best)
        else:
            best, pilot = self._proposal, None
        largest = min(LARGEST_POOL, max(POOL_ELEMENTS // population.points.shape[1], FIRST_POOL))
        for _ in range(MAX_REFITS):
            if pilot is not None and (allowance.used_up or self._good_enough(pilot)):
                break
            population.try_harder(FINAL_COMPONENTS)
            before = population.log_likelihood
            efficiency = (pilot or self._pilot).efficiency
            # Random walks are slow to forget, so in few dimensions reweighting gives more for the same work.
            if efficiency > REWEIGHTING_FROM and not population.effort.gradients and len(best.base.weights) > 2:
                pool = self._reweighted_pool(best, efficiency, allowance)
            else:
                pool = self._chain_pool(best, efficiency, allowance)
            report("fitting the proposal", math.log(self._pool_size / FIRST_POOL + 1, 10))
            best = population.fit(self._with_anchors(pool), 0.4)
            previous, pilot = pilot, self._plain_pilot(best)
            if drifted(before, population.log_likelihood, 0.05):
                continue
            gain = math.inf if previous is None else _divergence(previous) / _divergence(pilot)
            if self._pool_size >= largest or (gain < 1.25 and self._pool_size > FIRST_POOL) or self._proposal:
                break
            self._pool_size = int(min(2 * self._pool_size, largest))
        assert pilot is not None
        if self._proposal and self._may_fall_back and pilot.efficiency < self._pilot.efficiency / 3:
            # Anchors in a tail have spoilt the fit, so annealing has to reach that tail instead.
            self._may_fall_back, self._fewest_temperatures = False, max(self._fewest_temperatures, 4)
            return self._proposal
        self._proposal, self._pilot = best, pilot
        return best

    def plan(self, proposal: Proposal) -> tuple[Annealer, int]:
        """The cheapest annealing whose pilot can be trusted, and the draws that it needs."""
        population, allowance = self._population, self._meter.allowance(0.3)
        annealer, pilot = Annealer(population.mover(proposal, local=False), 1), self._pilot
        options = [(annealer, pilot)] if self._fewest_temperatures == 1 else []
        temperatures = max(self._fewest_temperatures, min(math.ceil(2 * _divergence(pilot)), 64), 3)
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
            if not sample.effective_size or not 1 < (shortfall := (standard_error(sample) / tolerance) ** 2) < 50:
                break
            extra = int(len(sample.log_weights) * min(SAFETY * shortfall - 1, 3))
            if sample.pareto_k > HOPELESS_PARETO_K or extra * annealer.cost > self._meter.remaining / 2:
                break
            sample = sample.joined(annealer.forward(extra, kept, report))
        return sample

    def explore(self, sample: Weighted, proposal: Proposal) -> Array:
        """Where the chains go if left to run, should the proposal be poor enough to have missed a neck."""
        population, allowance = self._population, self._meter.allowance(0.2)
        if sample.efficiency >= LONG_CHAINS_BELOW and self._pilot.efficiency >= LONG_CHAINS_BELOW:
            return population.points[:0]
        population.points = sample.draws(LONG_CHAINS, population.rng)
        for _ in range(EXPLORING_MOVES):
            if not allowance.used_up:
                population.move(proposal, allowance)
        return population.points

    def affordable_checks(self, annealer: Annealer) -> int:
        return max(self._meter.remaining // annealer.cost, 100)

    def learn_from(self, sample: Weighted, annealer: Annealer, missed: Array, heavy_tail: bool) -> None:
        """Prepare the next attempt after a failed check."""
        population = self._population
        if heavy_tail:
            points = np.unique(sample.points, axis=0)
            heaviest = np.argsort(-population.mover(annealer.mover.proposal, local=False).at(points).log_weight)
            self._anchors = np.concatenate([self._anchors, points[heaviest[:HEAVY_ANCHORS]]])
        # Kept in every later fit, so that a region of little mass is not forgotten and missed again.
        self._anchors = np.concatenate([self._anchors, missed])
        population.points = sample.draws(_chain_count(annealer.mover.proposal), population.rng)
        population.adopt(population.rng.choice(missed, LONG_CHAINS // 4) if len(missed) else missed)
        if heavy_tail and (annealer.temperatures > 1 or self._caution > SAFETY or sample.efficiency < FAIR_EFFICIENCY):
            self._fewest_temperatures = max(2 * annealer.temperatures, 4)
        self._caution *= 1.5

    def _chain_pool(self, proposal: Proposal, efficiency: float, allowance: Allowance) -> Array:
        population, states = self._population, list[Array]()
        if efficiency < LONG_CHAINS_BELOW:
            # A few long chains reach further into a tail than many short ones, at the same cost.
            population.thin(_chain_count(proposal))
        while len(states) * len(population.points) < self._pool_size and not (states and allowance.used_up):
            population.move(proposal, allowance)
            states.append(population.points)
        return np.stack(states, axis=1).reshape(-1, population.points.shape[1])

    def _reweighted_pool(self, proposal: Proposal, efficiency: float, allowance: Allowance) -> Array:
        """An importance sample, resampled, with a local step to spread the copies of its heavy draws."""
        population, size = self._population, min(self._pool_size, allowance.left // 30 + 100)
        count = int(size * min(0.7 / efficiency, 15))
        sample = Annealer(population.mover(proposal, local=False), 1).forward(count, 2 * size)
        mover = population.mover(proposal, local=True)
        walkers = mover.at(sample.draws(size, population.rng, largest_share=0.004))
        mover.step(walkers)
        population.points, population.log_likelihood = walkers.points, walkers.log_likelihood
        population.thin(_chain_count(proposal))
        return walkers.points

    def _with_anchors(self, points: Array) -> Array:
        if len(self._anchors):
            rng = self._population.rng
            rows = rng.choice(len(points), min(2 * len(self._anchors), len(points) // 16), replace=False)
            points[rows] = rng.choice(self._anchors, len(rows))
        return points

    def _plain_pilot(self, proposal: Proposal) -> Weighted:
        annealer = Annealer(self._population.mover(proposal, local=False), 1)
        pilot = annealer.forward(self._pilot_size, 1)
        if REWEIGHTING_FROM < pilot.efficiency < FAIR_EFFICIENCY and self._meter.remaining > 300 * self._pilot_size:
            return pilot.joined(annealer.forward(10 * self._pilot_size, 1))  # uneven weights take more draws to judge
        return pilot

    def _good_enough(self, pilot: Weighted) -> bool:
        needed = SAFETY * pilot.relative_variance / self._settings.tolerance**2
        return pilot.efficiency >= GOOD_EFFICIENCY and (needed < 3 * self._pool_size or pilot.efficiency > 0.9)

    def _draw_count(self, annealer: Annealer, pilot: Weighted) -> int:
        needed = min(self._caution * _expected_variance(pilot) / self._settings.tolerance**2, 1e18)
        spare = min(needed * SPARE_PRECISION**2, SPARE_WORK / (self._work * annealer.cost))
        count = max(needed, spare, FEWEST_DRAWS, self._settings.draws)
        return int(max(min(count, 0.95 * self._meter.remaining / annealer.cost), 100))


def _chain_count(proposal: Proposal) -> int:
    return max(LONG_CHAINS, CHAINS_PER_COMPONENT * len(proposal.base.weights))


def standard_error(sample: Weighted) -> float:
    return math.hypot(sample.sampling_error, sample.unseen_share)


def _divergence(pilot: Weighted) -> float:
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
