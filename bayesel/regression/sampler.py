"""Runs independent chains over subsets until they agree on every inclusion probability."""

from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from bayesel.errors import BayeselError
from bayesel.numerics.arrays import Array, Mask
from bayesel.numerics.weights import log_sum_exp
from bayesel.progress import Report
from bayesel.regression.chain import Ledger, Rules
from bayesel.regression.family import Family
from bayesel.regression.gaussian import Gaussian
from bayesel.regression.moves import random_start, rules_for
from bayesel.regression.refits import RefitScorer
from bayesel.regression.search import SHORTLIST_LENGTH, Search, averaged_coefficients
from bayesel.regression.shortlist import Shortlist, keys

CHAINS = 16
PILOT_ROUNDS = 10
WARM_UP_ROUNDS = 2
AIM = 0.8  # the share of the tolerance that a run is sized for
BUDGET = 6e8  # in compiled steps
DRAWS_PER_ROUND = 128
MAX_DRAWS = 16384
MAX_FINDS = 2048
LEAST_HITS = 25
LEAST_SWEPT_UNEXPLAINED = 1e-11


class Scorer(Protocol):
    @property
    def work(self) -> float:
        """The effort spent so far. It is counted, not timed, so that one seed gives one result."""

    def run(self, rules: Rules, state: Mask, uniforms: Array, ledger: Ledger) -> int: ...


class Estimate(NamedTuple):
    inclusion: Array
    se: Array
    drift: Array
    """Half the change between the run's halves, beyond what chance explains."""

    @property
    def error(self) -> Array:
        return np.maximum(self.se, self.drift)


class Chains:
    """Chains that advance in rounds of equally many scans."""

    def __init__(self, family: Family, scorer: Scorer, scans: int, rng: np.random.Generator) -> None:
        self.space, self.scorer, self.scans, self.rng = family.problem.space, scorer, scans, rng
        self.rules = rules_for(family.problem, rng)
        self.states = [random_start(family, rng) for _ in range(CHAINS)]
        self.shortlist = Shortlist(self.space, SHORTLIST_LENGTH)
        self.seen = np.full(2**16, -1, dtype=np.intp)
        self.means: list[Array] = []
        self.packed_draws: list[np.ndarray] = []

    @property
    def warm_up(self) -> int:
        return max(WARM_UP_ROUNDS, len(self.means) // 10)

    def advance(self) -> None:
        ledgers = [self._run(state) for state in self.states]
        self.means.append(np.stack([ledger.sums for ledger in ledgers]) / self.scans)
        self.packed_draws.append(np.packbits(np.concatenate([ledger.draws for ledger in ledgers]), axis=1))

    def estimate(self) -> Estimate:
        """Errors come from the spread between chains, which also shows chains stuck in different places."""
        means = np.array(self.means[self.warm_up :])
        by_chain, (early, late) = means.mean(axis=0), np.array_split(means, 2)
        change = (late.mean(axis=0) - early.mean(axis=0)) / 2
        drift = np.abs(change.mean(axis=0)) - 3 * _standard_error(change)
        return Estimate(by_chain.mean(axis=0) + self.space.smallest, _standard_error(by_chain), drift)

    def batch_error(self) -> float:
        """The largest standard error from quarters of chains: steadier, but blind to slow mixing."""
        means = np.array(self.means[self.warm_up :])
        quarters = np.array_split(means, min(4, len(means)))
        return float(_standard_error(np.concatenate([part.mean(axis=0) for part in quarters])).max())

    def draws(self) -> Mask:
        packed = np.concatenate(self.packed_draws[self.warm_up :])
        chosen = np.linspace(0, len(packed) - 1, min(len(packed), MAX_DRAWS)).astype(int)
        return np.unpackbits(packed[chosen], axis=1, count=len(self.space.names)).astype(bool)

    def _run(self, state: Mask) -> Ledger:
        terms, shortlist = len(state), self.shortlist
        draws = np.empty((min(self.scans, DRAWS_PER_ROUND), terms), dtype=bool)
        finds, scores = np.empty((MAX_FINDS, terms), dtype=bool), np.empty((MAX_FINDS, 2))
        ledger = Ledger(
            np.zeros(terms), draws, finds, scores, self.seen, shortlist.least_log_weight, shortlist.least_fit
        )
        found = self.scorer.run(self.rules, state, self.rng.random((self.scans, self.space.free, 3)), ledger)
        shortlist.add(finds[:found].copy(), *scores[:found].T.copy())
        return ledger


def sample(family: Family, tolerance: float, effort: float, rng: np.random.Generator, report: Report) -> Search:
    space = family.problem.space
    report("Preparing the sampler", 0.0)
    chains = Chains(family, *_scorer_and_scans(family), rng)
    _extend(chains, WARM_UP_ROUNDS, np.inf, report)
    landmarks = chains.shortlist.subsets()
    estimate = _run_to(chains, tolerance, effort * BUDGET, report)
    worst = estimate.error.max()
    draws = chains.draws()
    subsets, weights = _distinct(draws)
    mean, sd = averaged_coefficients(family, family.components(subsets, weights, rng))
    return Search(
        method="sample",
        count=len(chains.means) * CHAINS * chains.scans * space.free,
        inclusion=estimate.inclusion,
        inclusion_se=estimate.se,
        mean=mean,
        sd=sd,
        log_total=_log_total(family, landmarks, draws),
        best=chains.shortlist.subsets(),
        weighted=(subsets, weights),
        doubt=None if worst <= tolerance else _doubt(space.names[estimate.error.argmax()], worst, tolerance),
    )


def _scorer_and_scans(family: Family) -> tuple[Scorer, int]:
    """The scorer, and the number of scans in a round."""
    if not isinstance(family, Gaussian):
        return RefitScorer(family), int(np.clip(600 // family.problem.space.free, 4, 50))
    if not family.prior.is_fixed and family.fits_within(LEAST_SWEPT_UNEXPLAINED):
        raise BayeselError(
            "The terms fit the response so closely that the sampler cannot tell the subsets apart under "
            f"the {family.prior.name} prior. Use prior='g', or method='enumerate'."
        )
    # Importing Numba is slow, and only the sampler needs it.
    from bayesel.regression.sweeps import SweepScorer

    return SweepScorer(family), int(np.clip(20000 // family.problem.space.free, 16, 500))


def _run_to(chains: Chains, tolerance: float, budget: float, report: Report) -> Estimate:
    """Size the run ahead from pilots, since stopping at the first small error would understate it."""
    rounds = PILOT_ROUNDS
    while True:
        _extend(chains, rounds, budget, report)
        estimate, growth = chains.estimate(), (chains.batch_error() / (AIM * tolerance)) ** 2
        worst = estimate.error.max()
        if (worst <= tolerance and growth <= 1 / AIM) or len(chains.means) < rounds:
            return estimate
        # A long extrapolation is noisy, so it is made again part of the way.
        growth = growth / 2 if growth > 4 else max(growth, (worst / tolerance) ** 2, 1.2)
        rounds = int(np.ceil(rounds * min(growth, 1e6)))


def _extend(chains: Chains, rounds: int, budget: float, report: Report) -> None:
    while len(chains.means) < rounds and (chains.scorer.work < budget or len(chains.means) < WARM_UP_ROUNDS + 2):
        chains.advance()
        report("Sampling subsets (share of the budget)", chains.scorer.work / budget)


def _standard_error(by_chain: Array) -> Array:
    return by_chain.std(axis=0, ddof=1) / np.sqrt(len(by_chain))


def _distinct(draws: Mask) -> tuple[Mask, Array]:
    labels = pd.factorize(pd.Index(keys(draws)))[0]
    _, first, counts = np.unique(labels, return_index=True, return_counts=True)
    return draws[first], counts / len(draws)


def _log_total(family: Family, landmarks: Mask, draws: Mask) -> float:
    """The weight of subsets chosen in the warm-up, over the share of later draws that fall among them."""
    hits = pd.Index(keys(draws)).isin(keys(landmarks))
    if hits.sum() < LEAST_HITS:
        return np.nan
    log_weights = family.log_evidence(landmarks) + family.problem.space.log_priors(landmarks)
    return float(log_sum_exp(log_weights) - np.log(hits.mean()))


def _doubt(term: str, error: float, tolerance: float) -> str:
    return (
        f"The sampler has not converged: the inclusion probability of {term!r} has a Monte Carlo error of "
        f"{error:.2g}, above the tolerance of {tolerance:g}. Raise effort=, or narrow the search with "
        "max_terms= or a sparser model_prior."
    )
