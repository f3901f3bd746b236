"""Teach a network the posterior, by turns with the chains that it helps to move.

A chain lingers wherever the proposal is too thin, so the next lesson dwells on just those places
(Gabrié, Rotskoff and Vanden-Eijnden, 2022). Half of the chains follow a flattened likelihood, so
that the network also learns the tails, which the posterior's own draws would rarely show it.
"""

import math
from copy import copy

import numpy as np

from bayesel.numerics.arrays import Array
from bayesel.numerics.budget import Allowance
from bayesel.numerics.population import Population
from bayesel.numerics.proposals.learnt import Learnt, trained
from bayesel.numerics.proposals.proposal import Proposal
from bayesel.progress import Report

LARGEST_DIMENSION = 36  # beyond which the chains are too few to teach a network
CHAINS, JUMPS, LOCAL_EVALUATIONS = 1000, 9, 24  # the last two for each chain and lesson
FLATTENING = 2.5  # how far the flattened variance exceeds the posterior's, times the root of the dimension
FEWEST_LESSONS, SLOW_LESSONS, MOST_LESSONS = 5, 8, 15
FAIR_ACCEPTANCE = 0.45  # below which the tails still improve after acceptance has stalled
STEPS, RATE = 250, 0.01
LEAST_GAIN = 0.015  # in the acceptance of jumps, from one lesson to the next
FEWEST_EVALUATIONS = 300_000
ANCHOR_COPIES, LARGEST_ANCHORED_SHARE = 10, 0.02


def can_learn(population: Population, allowance: Allowance) -> bool:
    return population.points.shape[1] <= LARGEST_DIMENSION and allowance.left >= FEWEST_EVALUATIONS


class Learner:
    def __init__(self, population: Population) -> None:
        self._rng, self._pools = population.rng, list[Array]()
        self._cold, self._hot = copy(population), copy(population)
        self._cold.points = self._hot.points = self._rng.choice(population.points, CHAINS)
        self._hot.tuning = copy(population.tuning)
        self._hot.temperature = 1 / (1 + FLATTENING / math.sqrt(population.points.shape[1]))

    def improve(self, proposal: Proposal, anchors: Array, allowance: Allowance, report: Report) -> Proposal:
        """Give lessons until they no longer help. `anchors` are points that earlier proposals missed."""
        resumed, best = isinstance(proposal.base, Learnt), 0.0
        for chains in (self._cold, self._hot):
            starts = self._rng.permutation(anchors)[: CHAINS // 10]
            chains.points = np.concatenate([self._rng.permutation(chains.points)[len(starts) :], starts])
        for lesson in range(1, MOST_LESSONS + 1):
            self._pools.append(np.concatenate([_states(chains, proposal) for chains in (self._cold, self._hot)]))
            # The earliest states still remember where their chains began.
            points = np.concatenate(self._pools[len(self._pools) // 3 :])
            copies = min(int(LARGEST_ANCHORED_SHARE * len(points)), ANCHOR_COPIES * len(anchors))
            points = np.concatenate([points, self._rng.choice(anchors, copies)])
            proposal = trained(proposal, points, STEPS, RATE / math.sqrt(len(self._pools)), self._rng)
            report("learning the proposal", lesson / MOST_LESSONS)
            usual = FEWEST_LESSONS if self._cold.acceptance >= FAIR_ACCEPTANCE else SLOW_LESSONS
            enough = lesson >= (2 if resumed else usual)
            if allowance.used_up or (enough and self._cold.acceptance < best + LEAST_GAIN):
                break
            best = max(best, self._cold.acceptance)
        return proposal


def _states(chains: Population, proposal: Proposal) -> Array:
    """Where the chains go, by independent jumps with a local step before every few."""
    jumper, stepper = chains.mover(proposal, local=False), chains.mover(proposal, local=True)
    states, acceptance = [], []
    steps = min(max(LOCAL_EVALUATIONS // stepper.step_cost, 1), 3)
    for _ in range(steps):
        walkers = stepper.at(chains.points)
        stepper.step(walkers)
        walkers = jumper.at(walkers.points)
        for _ in range(JUMPS // steps):
            states.append(walkers.points.copy())
            acceptance.append(jumper.jump(walkers)[0].mean())
        chains.points = walkers.points
    chains.acceptance = float(np.mean(acceptance))
    return np.concatenate([*states, chains.points])
