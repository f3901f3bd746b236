"""Markov moves for a population, made in a proposal's warped space.

Each leaves invariant q^(1 − blend) × p^blend, where q is the proposal and p the tempered target.
"""

import math
from dataclasses import dataclass, fields, replace

import numpy as np

from bayesel.numerics.arrays import Array, Indices, Mask
from bayesel.numerics.proposals.proposal import Proposal
from bayesel.numerics.proposals.relocation import Relocation
from bayesel.numerics.proposals.warp import PullBack
from bayesel.numerics.target import Target
from bayesel.numerics.weights import effective_size

MAX_LEAPS = 24
MAX_SITE_UPDATES = 20
WALKS_PER_STEP = 4
MERGING_RELOCATIONS = (False, True, True)
HAMILTONIAN_ACCEPTANCE, WALK_ACCEPTANCE = 0.7, 0.25


@dataclass(eq=False)
class Walkers:
    """Points and what is known at them. Densities and gradients are in the warped space."""

    z: Array
    points: Array
    log_prior: Array
    log_likelihood: Array
    log_p: Array
    log_q: Array
    slope_p: Array  # no columns unless gradients are in use
    slope_q: Array

    @property
    def log_weight(self) -> Array:
        return np.where(self.log_p > -np.inf, self.log_p - self.log_q, -np.inf)

    def take(self, rows: Indices | Mask) -> "Walkers":
        return Walkers(*(getattr(self, field.name)[rows] for field in fields(self)))

    def adopt(self, offer: "Walkers", log_ratio: Array, rng: np.random.Generator) -> Mask:
        """The Metropolis–Hastings decision."""
        accepted = -rng.standard_exponential(len(log_ratio)) < log_ratio
        for field in fields(self):
            getattr(self, field.name)[accepted] = getattr(offer, field.name)[accepted]
        return accepted


@dataclass
class Tuning:
    """Step sizes, which adapt between moves until `frozen`."""

    leap: float = 0.5
    walk: float = 1.0
    frozen: bool = False

    @property
    def leaps(self) -> int:
        """Enough for a quarter turn, which takes a standard normal to an independent draw."""
        return min(math.ceil(1.5 / self.leap), MAX_LEAPS)


class Mover:
    def __init__(
        self,
        target: Target,
        proposal: Proposal,
        tuning: Tuning,
        rng: np.random.Generator,
        gradients: bool,
        temperature: float = 1.0,
    ) -> None:
        self.target, self.proposal, self.tuning, self.rng = target, proposal, tuning, rng
        self.gradients, self.temperature = gradients, temperature
        self._smooth = ~target.coordinates.discrete
        self._sites = np.flatnonzero(target.coordinates.discrete)

    @property
    def step_cost(self) -> int:
        """Evaluations in one local step."""
        smooth = self.tuning.leaps if self.gradients else WALKS_PER_STEP * bool(self._smooth.any())
        smooth += len(MERGING_RELOCATIONS) * bool(self.proposal.relocation)
        return smooth + min(len(self._sites), MAX_SITE_UPDATES) + (self.gradients and bool(self._sites.size))

    def at(self, points: Array) -> Walkers:
        z, log_det = self.proposal.inward(points)
        pull_back = self.proposal.outward(z)[2] if self.gradients else None
        return self._evaluated(z, points.copy(), log_det, pull_back, with_q=True)

    def rewarped(self, walkers: Walkers) -> Walkers:
        """As `at`, without gradients, for walkers whose densities under this target are known."""
        z, log_det = self.proposal.inward(walkers.points)
        log_p = self._tempered(walkers.log_prior, walkers.log_likelihood, log_det)
        none, log_q = np.empty((len(z), 0)), self.proposal.base.log_density(z)
        return replace(walkers.take(np.arange(len(z))), z=z, log_p=log_p, log_q=log_q, slope_p=none, slope_q=none)

    def fresh(self, count: int) -> Walkers:
        return self._walkers(self.proposal.base.sample(count, self.rng), self.gradients, with_q=True)

    def jump(self, walkers: Walkers) -> tuple[Mask, float]:
        """Offer each walker an independent draw of the proposal (blend 1).

        Returns who accepted, and the efficiency of the offers as an importance sample.
        """
        offer = self.fresh(len(walkers.z))
        # A component fitted to a handful of walkers flatters them, so jumps would drain a small mode.
        log_ratio, base = offer.log_weight - walkers.log_weight, self.proposal.base
        if base.sketchy.any() and not base.sketchy.all():
            log_ratio[base.sketchy[base.component(walkers.z)] | base.sketchy[base.component(offer.z)]] = -np.inf
        accepted = walkers.adopt(offer, log_ratio, self.rng)
        return accepted, effective_size(offer.log_weight) / len(accepted)

    def step(self, walkers: Walkers, blend: float = 1.0) -> None:
        """One local move of every column."""
        if self.gradients:
            self._hamiltonian(walkers, blend)
        elif self._smooth.any():
            for walk in range(WALKS_PER_STEP):
                self._walk(walkers, blend, own_shape=walk > 0)
        if self.proposal.relocation:
            for merging in MERGING_RELOCATIONS:
                self._relocate(self.proposal.relocation, merging, walkers, blend)
        if self._sites.size:
            self._change_levels(walkers, blend)

    def _walkers(self, z: Array, gradients: bool, with_q: bool) -> Walkers:
        points, log_det, pull_back = self.proposal.outward(z)
        return self._evaluated(z, points, log_det, pull_back if gradients else None, with_q)

    def _evaluated(self, z: Array, points: Array, log_det: Array, pull_back: PullBack | None, with_q: bool) -> Walkers:
        """Gradients are computed if `pull_back` is given. Moves at blend 1 can do without q."""
        base, log_q = self.proposal.base, np.zeros(len(z))
        if pull_back is None:
            log_prior, log_likelihood = self.target.log_densities(points)
            slope_p = slope_q = np.empty((len(z), 0))
            log_q = base.log_density(z) if with_q else log_q
        else:
            log_prior, log_likelihood, by_prior, by_likelihood = self.target.gradients(points)
            slope_p = pull_back(by_prior + self.temperature * by_likelihood)
            log_q, slope_q = base.log_density_and_gradient(z) if with_q else (log_q, slope_p)
        log_p = self._tempered(log_prior, log_likelihood, log_det)
        return Walkers(z, points, log_prior, log_likelihood, log_p, log_q, slope_p, slope_q)

    def _tempered(self, log_prior: Array, log_likelihood: Array, log_det: Array) -> Array:
        log_p = log_prior + self.temperature * log_likelihood + log_det
        return np.where(np.isfinite(log_p), log_p, -np.inf)

    def _decide(self, walkers: Walkers, offer: Walkers, blend: float, extra: Array | float = 0.0) -> float:
        gain = blend * (offer.log_p - walkers.log_p) + (1 - blend) * (offer.log_q - walkers.log_q)
        return float(walkers.adopt(offer, gain + extra, self.rng).mean())

    def _hamiltonian(self, walkers: Walkers, blend: float) -> None:
        """The standard normal part of the motion is exact, so a good proposal allows long leaps."""

        def force(state: Walkers) -> Array:
            slope = state.slope_p if blend == 1 else blend * state.slope_p + (1 - blend) * state.slope_q
            excess = slope + state.z
            excess[~np.isfinite(excess)] = 0
            return excess * self._smooth if self._sites.size else excess

        count, leaps = len(walkers.z), self.tuning.leaps
        # A few much shorter leaps free walkers that sit where the curvature is unusually high.
        jitter = np.where(self.rng.random(count) < 0.1, 10 ** self.rng.uniform(-2, 0, count), 1)
        size = (min(self.tuning.leap, 1.5 / leaps * 1.2) * jitter * self.rng.uniform(0.7, 1.3, count))[:, None]
        angle = size * self._smooth if self._sites.size else size
        cosine, sine = np.cos(angle), np.sin(angle)
        momentum = self.rng.standard_normal(walkers.z.shape) * self._smooth
        energy, state = np.einsum("nd,nd->n", momentum, momentum) / 2, walkers
        for leap in range(leaps):
            momentum += force(state) * (size if leap else size / 2)
            z, momentum = state.z * cosine + momentum * sine, momentum * cosine - state.z * sine
            state = self._walkers(z, gradients=True, with_q=blend < 1)
        momentum += force(state) * (size / 2)
        rate = self._decide(walkers, state, blend, energy - np.einsum("nd,nd->n", momentum, momentum) / 2)
        if not self.tuning.frozen:
            self.tuning.leap = float(
                np.clip(self.tuning.leap * (2 if rate > 0.95 else np.exp(rate - HAMILTONIAN_ACCEPTANCE)), 1e-4, 1.6)
            )

    def _walk(self, walkers: Walkers, blend: float, own_shape: bool) -> None:
        """A random walk at a random scale, shaped by the walker's own component or by a random one."""
        base, count = self.proposal.base, len(walkers.z)
        component = (
            base.component(walkers.z) if own_shape else self.rng.choice(len(base.weights), count, p=base.weights)
        )
        scale = self.tuning.walk * 2.38 / np.sqrt(self._smooth.sum()) * np.exp(0.6 * self.rng.normal(size=(count, 1)))
        z = walkers.z + scale * base.shaped(self.rng.standard_normal(walkers.z.shape), component)
        # The step back would have another shape from another component, so the walk must stay in its own.
        barred = np.where(base.component(z) == component, 0, -np.inf) if own_shape else 0.0
        rate = self._decide(walkers, self._walkers(z, gradients=False, with_q=blend < 1), blend, barred)
        if own_shape and not self.tuning.frozen:
            self.tuning.walk = float(np.clip(self.tuning.walk * np.exp(rate - WALK_ACCEPTANCE), 1e-6, 2))

    def _relocate(self, relocation: Relocation, merging: bool, walkers: Walkers, blend: float) -> None:
        points, log_ratio = relocation.offers(walkers.points, merging, self.rng)
        # The move is made in the target's own space, so the warps' Jacobians must not count.
        (z, log_det), (_, before) = self.proposal.inward(points), self.proposal.inward(walkers.points)
        self._decide(walkers, self._walkers(z, self.gradients, with_q=blend < 1), blend, log_ratio + before - log_det)

    def _change_levels(self, walkers: Walkers, blend: float) -> None:
        """Symmetric changes of one discrete column at a time; the warps carry the continuous ones along."""
        none = np.empty((len(walkers.z), 0))
        bare = replace(walkers, slope_p=none, slope_q=none)  # shares every other array
        for site in self.rng.permutation(self._sites)[:MAX_SITE_UPDATES]:
            z = bare.z.copy()
            z[:, site] = self._other_level(z[:, site], site)
            self._decide(bare, self._walkers(z, gradients=False, with_q=blend < 1), blend)
        if self.gradients:
            sloped = self._walkers(walkers.z, gradients=True, with_q=blend < 1)
            walkers.slope_p, walkers.slope_q = sloped.slope_p, sloped.slope_q

    def _other_level(self, values: Array, site: int) -> Array:
        lower, count = self.target.coordinates.lower[site], len(values)
        if 1 < (levels := self.target.coordinates.upper[site] - lower + 1) <= 10:
            return lower + (values - lower + self.rng.integers(1, int(levels), count)) % levels
        reach = max(tables.reach[np.searchsorted(self._sites, site)] for tables in self.proposal.base.tables)
        return values + self.rng.choice([-1, 1], count) * np.round(max(reach, 2) ** self.rng.random(count))
