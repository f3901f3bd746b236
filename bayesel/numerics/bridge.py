"""The optimal bridge between a proposal and draws of its target (Meng and Wong, 1996)."""

import math

import numpy as np
from arviz_stats.base import array_stats
from scipy.optimize import brentq
from scipy.special import expit

from bayesel.numerics.arrays import Array


def bridge(forward: Array, backward: Array) -> tuple[float, float]:
    """The log evidence and its standard error.

    `forward` holds the log weights of independent proposal draws; `backward`, of shape
    (chains, draws), those of Markov chain draws of the target that the proposal has not seen.
    """
    both = np.concatenate([forward, backward.ravel()])
    both = both[np.isfinite(both)]
    log_odds = math.log(chain_effective_size(backward) / len(forward))

    def terms(log_evidence: float) -> tuple[Array, Array]:
        return expit(forward - log_evidence + log_odds), expit(log_evidence - log_odds - backward)

    def imbalance(log_evidence: float) -> float:
        from_proposal, from_target = terms(log_evidence)
        return float(from_proposal.mean() - math.exp(log_odds) * from_target.mean())

    log_evidence = brentq(imbalance, both.min() - 50, both.max() + 50, xtol=1e-10, maxiter=2000)
    from_proposal, from_target = terms(log_evidence)
    variance = from_proposal.var() / from_proposal.mean() ** 2 / len(forward)
    variance += from_target.var() / from_target.mean() ** 2 / chain_effective_size(from_target)
    return float(log_evidence), math.sqrt(variance)


def chain_effective_size(values: Array) -> float:
    """The number of independent draws that would give as precise a mean; at most the number given."""
    size = float(array_stats.ess(values, method="mean")) if np.isfinite(values).all() else math.nan
    return min(size, values.size) if size > 0 else float(values.size)
