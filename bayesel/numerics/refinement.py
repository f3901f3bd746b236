"""Improve a proposal from ever better draws of the posterior."""

import math
from copy import copy
from dataclasses import replace

import numpy as np

from bayesel.numerics.arrays import Array
from bayesel.numerics.budget import Allowance, Metered
from bayesel.numerics.importance import Annealer, Weighted
from bayesel.numerics.learning import Learner, can_learn
from bayesel.numerics.planning import FAIR_EFFICIENCY, SAFETY, Settings, divergence
from bayesel.numerics.population import Population, drifted
from bayesel.numerics.proposals.proposal import Proposal
from bayesel.numerics.prospecting import lost_modes
from bayesel.progress import Report

PILOT_DRAWS = 3000
FIRST_POOL, LARGEST_POOL, POOL_ELEMENTS = 4000, 32_000, 4e6
FINAL_COMPONENTS, MAX_REFITS = 48, 12
GOOD_EFFICIENCY, HOPEFUL_EFFICIENCY, REWEIGHTING_FROM = 0.6, 0.1, 0.003
LONG_CHAINS, LONG_CHAINS_BELOW, EXPLORING_MOVES = 300, 0.5, 20
CHAINS_PER_COMPONENT, HEAVY_ANCHORS = 50, 100
MANY_COMPONENTS, BACKING_COMPONENTS, BACKING_POOL = 4, 12, 2000
WELL_JUDGED, LIGHT_TAIL, EVALUATIONS_PER_POOLED = 3000, 0.6, 15
GRADIENT_POOL = 8000  # as many draws as a fit to gradients can use
NETWORKS_FROM = 7  # dimensions
FAILINGS_FOR_NETWORK = 3  # failed checks, an intricate shape and a poor fit count one each


class Refiner:
    def __init__(self, meter: Metered, population: Population, settings: Settings) -> None:
        self._meter, self._population, self._settings = meter, population, settings
        self._anchors, self._pilot_size = population.points[:0], min(PILOT_DRAWS, 3 * len(population.points))
        self._pool_size = FIRST_POOL
        population.thorough = self._necked = _has_noise_neck(population)
        self._proposal: Proposal | None = None
        self._learner: Learner | None = None
        self._failures, self._tried_network = 0, False
        self.pilot: Weighted  # plain importance weights from the proposal last returned
        self.fell_back = False  # whether a refit has been discarded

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
        for refits in range(MAX_REFITS):
            if pilot is not None and (allowance.used_up or (self._good_enough(best, pilot) and not self._necked)):
                break
            if self._needs_network(best, pilot, refits) and self._learn(best, pilot or self.pilot, allowance, report):
                assert self._proposal is not None
                return self._proposal
            population.try_harder(FINAL_COMPONENTS)
            before = population.log_likelihood
            efficiency = (pilot or self.pilot).efficiency
            # Random walks are slow to forget, so in few dimensions reweighting gives more for the same work.
            if efficiency > REWEIGHTING_FROM and not population.effort.gradients and len(best.base.weights) > 2:
                pool = self._reweighted_pool(best, efficiency, allowance)
            else:
                long = efficiency < LONG_CHAINS_BELOW or self._necked
                pool = _chain_pool(population, best, self._pool_size, long, allowance)
            report("fitting the proposal", math.log(self._pool_size / FIRST_POOL + 1, 10))
            pool = pool[:: math.ceil(len(pool) / GRADIENT_POOL)] if population.many_dimensions else pool
            # A good proposal needs a few more components for its strays, not dozens for the anchors' copies.
            most = 2 * len(best.base.weights) + 2 if efficiency >= GOOD_EFFICIENCY and self._failures < 2 else None
            best = population.fit(self._with_anchors(pool), 0.4, most_components=most)
            previous, pilot = pilot, self._plain_pilot(best)
            if drifted(before, population.log_likelihood, 0.05):
                continue
            gain = math.inf if previous is None else divergence(previous) / divergence(pilot)
            stalled = gain < 1.25 and self._pool_size > FIRST_POOL and not self._necked
            if self._pool_size >= largest or stalled or self._proposal:
                break
            self._pool_size = int(min(2 * self._pool_size, largest))
        assert pilot is not None
        if self._proposal and not self.fell_back and pilot.efficiency < self.pilot.efficiency / 3:
            # Anchors in a tail have spoilt the fit, so annealing has to reach that tail instead.
            self.fell_back = True
            return self._proposal
        self._proposal, self.pilot = best, pilot
        return best

    @property
    def has_network(self) -> bool:
        return self._learner is not None

    def explore(self, sample: Weighted, proposal: Proposal) -> Array:
        """Where the chains go if left to run, should the proposal be poor enough to have missed a neck."""
        population, allowance = self._population, self._meter.allowance(0.2)
        if min(sample.efficiency, self.pilot.efficiency) >= LONG_CHAINS_BELOW and not self._necked:
            return population.points[:0]
        population.points = sample.draws(LONG_CHAINS, population.rng)
        for _ in range(EXPLORING_MOVES):
            if not allowance.used_up:
                population.move(proposal, allowance)
        return population.points

    def learn_from(self, sample: Weighted, missed: Array, heavy_tail: bool) -> None:
        """Prepare the next fit after a failed check."""
        population = self._population
        assert self._proposal is not None
        self._failures += 1
        if heavy_tail:
            points = np.unique(sample.points, axis=0)
            heaviest = np.argsort(-population.mover(self._proposal, local=False).at(points).log_weight)
            self._anchors = np.concatenate([self._anchors, points[heaviest[:HEAVY_ANCHORS]]])
        # Kept in every later fit, so that a region of little mass is not forgotten and missed again.
        self._anchors = np.concatenate([self._anchors, missed])
        population.points = sample.draws(_chain_count(self._proposal), population.rng)
        population.adopt(population.rng.choice(missed, LONG_CHAINS // 4) if len(missed) else missed)

    def _needs_network(self, proposal: Proposal, pilot: Weighted | None, refits: int) -> bool:
        """Whether the posterior has more shape than a few dozen components can follow.

        There is no `pilot` after a failed check.
        """
        if self._tried_network or len(proposal.base.discrete) < NETWORKS_FROM:
            return self.has_network
        combinatorial = bool(proposal.relocation) or int(proposal.base.discrete.sum()) >= MANY_COMPONENTS
        intricate = combinatorial or len(proposal.base.weights) >= MANY_COMPONENTS
        if pilot is None:
            return self._failures + intricate + (self.pilot.efficiency < LONG_CHAINS_BELOW) >= FAILINGS_FOR_NETWORK
        # A small pilot flatters a fit to countless minor modes, since it meets few of them.
        enough = HOPEFUL_EFFICIENCY if not refits else GOOD_EFFICIENCY if combinatorial else FAIR_EFFICIENCY
        return intricate and pilot.efficiency < enough

    def _learn(self, proposal: Proposal, pilot: Weighted, allowance: Allowance, report: Report) -> bool:
        """Train a network, and say whether it takes the place of `proposal`."""
        population, learner = self._population, self._learner
        if learner is None:
            if not can_learn(population, allowance):
                return False
            population.try_harder()
            teachers, self._tried_network = copy(population), True
            teachers.effort = replace(teachers.effort, bends=False, components=BACKING_COMPONENTS)
            teachers.points = _chain_pool(teachers, proposal, BACKING_POOL, True, allowance)
            proposal, learner = teachers.fit(self._with_anchors(teachers.points.copy()), 0.4), Learner(teachers)
        learnt = learner.improve(proposal, self._anchors, allowance, report)
        trial = Annealer(population.mover(learnt, local=False), 1).forward(10 * PILOT_DRAWS, 1)
        if not self.has_network and trial.efficiency < min(pilot.efficiency, HOPEFUL_EFFICIENCY) / 2:
            return False
        self._learner, self._proposal, self.pilot, self.fell_back = learner, learnt, trial, False
        return True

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

    def _good_enough(self, proposal: Proposal, pilot: Weighted) -> bool:
        needed = SAFETY * pilot.relative_variance / self._settings.tolerance**2
        # A large pilot without a heavy tail is a safe guide, and more draws then cost less than a refit.
        if pilot.effective_size >= WELL_JUDGED and pilot.pareto_k < LIGHT_TAIL and not proposal.relocation:
            return needed < EVALUATIONS_PER_POOLED * self._pool_size
        return pilot.efficiency >= GOOD_EFFICIENCY and (needed < 3 * self._pool_size or pilot.efficiency > 0.9)


def _chain_pool(population: Population, proposal: Proposal, size: int, long: bool, allowance: Allowance) -> Array:
    if long:  # a few long chains reach further into a tail than many short ones, at the same cost
        population.thin(_chain_count(proposal))
    states = list[Array]()
    while len(states) * len(population.points) < size and not (states and allowance.used_up):
        population.move(proposal, allowance)
        states.append(population.points)
    return np.stack(states, axis=1).reshape(-1, population.points.shape[1])


def _has_noise_neck(population: Population) -> bool:
    """Whether there are effects enough to fit the data exactly, so that the noise may vanish.

    That neck has no mass at any temperature below one, so only long chains at the last can find it.
    """
    target, points = population.target, population.points[:: max(len(population.points) // 10, 1)]
    if not (effects := target.hierarchy.children.size) or not np.ptp(target.hierarchy.frame(points).log_noise):
        return False
    return effects >= target.pointwise(points[:1]).size - 1


def _chain_count(proposal: Proposal) -> int:
    return max(LONG_CHAINS, CHAINS_PER_COMPONENT * len(proposal.base.weights))
