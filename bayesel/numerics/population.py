"""Particles that follow a tempered target, with a proposal that is refitted as they go."""

import math
from dataclasses import replace

import numpy as np

from bayesel.numerics.arrays import Array, Indices, Mask
from bayesel.numerics.budget import Allowance
from bayesel.numerics.moves import Mover, Tuning, Walkers
from bayesel.numerics.proposals.proposal import Effort, Proposal, fit_proposal
from bayesel.numerics.proposals.warp import spread
from bayesel.numerics.symmetry import Folded
from bayesel.numerics.target import Target

GOOD_ACCEPTANCE, USEFUL_ACCEPTANCE, GOOD_EFFICIENCY = 0.35, 0.04, 0.15
MAX_ROUNDS, LARGEST_DRIFT = 8, 0.1
GRADIENTS_PAY_FROM, GRADIENTS_NEEDED_FROM = 8, 25  # continuous dimensions
MOVED_SHARE, MAX_JUMPS = 0.8, 8
MOST_LEAPS_IN_FEW_DIMENSIONS = 8  # beyond which walks shaped by the mixture's components cost less
LOCAL_EVALUATIONS, LARGEST_CORRELATION = 32, 0.6
RESAMPLED_SHARE = 0.5  # independent draws per particle
TEMPERING_COMPONENTS = 24


class Population:
    """Starts with the cheapest proposal and moves, and takes up richer ones when those fail."""

    def __init__(self, target: Target, points: Array, rng: np.random.Generator) -> None:
        self.target, self.points, self.rng = target, points, rng
        self.log_likelihood = np.zeros(len(points))
        self.tuning, self.temperature, self.acceptance = Tuning(), 1.0, 1.0
        self.outposts: list[tuple[float, Array]] = []  # particles far beyond a proposal, and by how much
        self.thorough = False  # whether to move locally however well jumps are accepted
        self._efficiency, self._outgrew_warps, self._simple_sufficed = 1.0, False, True
        self._walkers: Walkers | None = None
        self._smooth_dim = int(np.sum(~target.coordinates.discrete))
        self._gradients_pay = self._smooth_dim >= GRADIENTS_PAY_FROM
        self.many_dimensions = self._smooth_dim >= GRADIENTS_NEEDED_FROM and target.differentiable
        self.effort = Effort(gradients=self.many_dimensions)

    def fit(
        self, points: Array, independent_share: float, sparing: bool = False, most_components: int | None = None
    ) -> Proposal:
        self.tuning.leap = max(self.tuning.leap, 0.1)  # a poor proposal's tiny leaps say nothing of the next
        effort = replace(self.effort, warps=self.effort.warps and not self._outgrew_warps)
        effort = replace(effort, bends=False, components=1) if sparing else effort
        effort = replace(effort, components=min(effort.components, most_components or effort.components))
        proposal = fit_proposal(self.target, points, self.temperature, effort, independent_share, self.rng)
        many = self.temperature == 1 and len(proposal.base.weights) >= 8 and not self.many_dimensions
        self._outgrew_warps = many and not proposal.bent
        return proposal

    def mover(self, proposal: Proposal, local: bool) -> Mover:
        gradients = local and self.effort.gradients
        return Mover(self.target, proposal, self.tuning, self.rng, gradients, self.temperature)

    def try_harder(self, components: int = TEMPERING_COMPONENTS) -> bool:
        """Allow richer fits from now on. False if there is nothing richer."""
        gradients = self._gradients_pay and self.target.differentiable
        before = self.effort
        self.effort = replace(before, gradients=gradients, warps=True, components=max(components, before.components))
        return self.effort != before

    def settle(self, allowance: Allowance, patient: bool) -> None:
        """Refit and move; if `patient`, until the likelihood stops drifting, as it does while particles lag."""
        for _ in range(MAX_ROUNDS if patient else 1):
            before = self.log_likelihood
            # Looking for bends and modes is most of the work of a fit, so it waits until jumps fail.
            sparing = self._simple_sufficed and self.effort.warps
            proposal = self.fit(self.points, RESAMPLED_SHARE, sparing)
            walkers, moved = self._jump(proposal)
            if not self._well_served and (self.try_harder() or (sparing and not self._content)):
                proposal = self.fit(walkers.points, RESAMPLED_SHARE)
                walkers, moved = self._jump(proposal)
            self._simple_sufficed = proposal.simple and self._content
            self._finish_move(proposal, walkers, moved, allowance)
            if allowance.used_up or not drifted(before, self.log_likelihood, LARGEST_DRIFT):
                return

    def adopt(self, points: Array) -> None:
        """Add particles, spread evenly among the others."""
        self.points = np.insert(self.points, np.linspace(0, len(self.points), len(points)).astype(int), points, axis=0)
        self.log_likelihood = self.target.log_densities(self.points)[1]

    def thin(self, count: int) -> None:
        self.select(np.unique(np.linspace(0, len(self.points) - 1, count).astype(int)))

    def select(self, rows: Indices) -> None:
        self._walkers = None if (known := self._known) is None else known.take(rows)
        self.points = self.points[rows] if self._walkers is None else self._walkers.points
        self.log_likelihood = self.log_likelihood[rows]

    def move(self, proposal: Proposal, allowance: Allowance) -> None:
        """Move the particles until they have largely forgotten where they were."""
        self._finish_move(proposal, *self._jump(proposal), allowance)

    @property
    def _known(self) -> Walkers | None:
        """The last move's densities, unless `points` have been replaced since."""
        return self._walkers if self._walkers is not None and self._walkers.points is self.points else None

    @property
    def _well_served(self) -> bool:
        # High acceptance alone can hide a region that the proposal reaches only with rare, huge weights.
        return self.acceptance >= GOOD_ACCEPTANCE and self._efficiency >= GOOD_EFFICIENCY

    @property
    def _content(self) -> bool:
        """Whether a richer fit could gain little. In many dimensions, the jumps' efficiency is too noisy to say."""
        return self.acceptance >= GOOD_ACCEPTANCE if self.many_dimensions else self._jumps_suffice

    @property
    def _jumps_suffice(self) -> bool:
        return self.acceptance > 0.6 and self._efficiency > 0.5

    def _jump(self, proposal: Proposal) -> tuple[Walkers, Mask]:
        mover = self.mover(proposal, local=False)
        walkers = mover.at(self.points) if (known := self._known) is None else mover.rewarped(known)
        moved, self._efficiency = mover.jump(walkers)
        excess = np.nan_to_num(walkers.log_weight - np.median(walkers.log_weight))
        self.outposts += [(excess[row], walkers.points[row].copy()) for row in np.argsort(-excess)[:2]]
        self._walkers, self.points, self.acceptance = walkers, walkers.points, float(moved.mean())
        return walkers, moved

    def _finish_move(self, proposal: Proposal, walkers: Walkers, moved: Mask, allowance: Allowance) -> None:
        mover = self.mover(proposal, local=False)
        for _ in range(MAX_JUMPS if self.acceptance >= USEFUL_ACCEPTANCE else 0):
            if moved.mean() >= MOVED_SHARE or allowance.used_up:
                break
            accepted, efficiency = mover.jump(walkers)
            moved, self._efficiency = moved | accepted, min(self._efficiency, efficiency)
        jumps_suffice = self._jumps_suffice and not proposal.base.sketchy.any()
        if (self.thorough or not jumps_suffice) and not allowance.used_up:
            mover = self.mover(proposal, local=True)
            walkers = mover.at(walkers.points) if mover.gradients else walkers
            start = _standardised(walkers)
            for _ in range(
                1 if self._well_served and not self.thorough else math.ceil(LOCAL_EVALUATIONS / mover.step_cost)
            ):
                mover.step(walkers)
                if np.mean(start * _standardised(walkers), axis=0).max() < LARGEST_CORRELATION or allowance.used_up:
                    break
        self._walkers, self.points, self.log_likelihood = walkers, walkers.points, walkers.log_likelihood
        shaped = isinstance(self.target, Folded) or not self.target.hierarchy.children.size
        if shaped and self.tuning.leaps > MOST_LEAPS_IN_FEW_DIMENSIONS and not self.many_dimensions:
            self._gradients_pay, self.effort = False, replace(self.effort, gradients=False)


def drifted(before: Array, after: Array, largest: float) -> bool:
    """Whether two samples differ in location by more than noise and `largest` standard deviations."""
    ranks = np.searchsorted(np.sort(before), after) + np.searchsorted(np.sort(before), after, "right")
    shift = np.sqrt(12) * (ranks.mean() / (2 * len(before)) - 0.5)
    return bool(abs(shift) > largest + 3 / np.sqrt(len(after)))


def _standardised(walkers: Walkers) -> Array:
    """What the particles should forget: each warped coordinate, and the rank of the likelihood."""
    values = np.column_stack([np.clip(walkers.z, -1e6, 1e6), walkers.log_likelihood.argsort().argsort()])
    return (values - values.mean(axis=0)) / spread(values)
