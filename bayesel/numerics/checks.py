"""Reasons to doubt an estimate. Each check returns a sentence, or None if it passes."""

import numpy as np
from scipy import stats

from bayesel.errors import quoted
from bayesel.numerics.arrays import Array, Mask
from bayesel.numerics.importance import Weighted
from bayesel.numerics.proposals.recentring import RESOLUTION
from bayesel.numerics.rounding import with_noise
from bayesel.numerics.target import Target

LARGEST_PARETO_K, HOPELESS_PARETO_K = 0.7, 0.85
FEWEST_EFFECTIVE_DRAWS = 100
FAR_BEYOND = 3.0  # in log weight
LEAST_TEMPERATURE = 0.2  # by which particles are near enough to their modes to show a missed one
FALSE_ALARM = 1e-3
PROBES = 32
MORE_BUDGET = "Raise `budget`, or simplify or reparametrise the model."


def check_precision(se: float, tolerance: float) -> str | None:
    if se <= tolerance:
        return None
    return (
        f"The standard error, {se:.2g}, did not reach the tolerance of {tolerance:.2g} within the budget. "
        "Raise `budget` or `tolerance`."
    )


def check_weights(sample: Weighted) -> str | None:
    if sample.effective_size < FEWEST_EFFECTIVE_DRAWS:
        return (
            f"The importance sample is worth only {sample.effective_size:.0f} draws "
            f"(at least {FEWEST_EFFECTIVE_DRAWS} are needed). {MORE_BUDGET}"
        )
    # A heavy tail is harmless while what it hides is small beside the sampling error.
    allowed = sample.sampling_error * (1 if sample.pareto_k > HOPELESS_PARETO_K else 2)
    if sample.pareto_k > LARGEST_PARETO_K and sample.unseen_share > allowed:
        return (
            f"The importance weights have a heavy tail (Pareto k {sample.pareto_k:.2f}, above {LARGEST_PARETO_K}), "
            f"so the evidence may be too low and its error understated. {MORE_BUDGET}"
        )
    return None


def uncovered(sample: Weighted, log_weights: Array) -> Mask:
    """The posterior draws, by their `log_weights`, that show a region which `sample` missed.

    The share of the posterior with a weight above any that was drawn is the share of the evidence
    left out, and should be about the share of the largest weight.
    """
    excess = log_weights - sample.log_weights.max()
    expected = 3 * sample.largest_share * len(log_weights)
    if np.sum(excess > 0) > stats.poisson.isf(FALSE_ALARM, expected) + 1:
        return excess > 0
    return excess > FAR_BEYOND


def share_beyond(sample: Weighted, log_weights: Array) -> float:
    """The share of posterior draws, all but one, with a weight above any in `sample`: what its mean lacks."""
    return max(int(np.sum(log_weights > sample.log_weights.max())) - 1, 0) / len(log_weights)


def check_coverage(missed: Mask) -> str | None:
    if not missed.any():
        return None
    return (
        f"An independent run put {missed.mean():.1%} of its particles where the first had not been, so a mode or "
        f"a tail is missing and the evidence may be too low. {MORE_BUDGET}"
    )


def check_tempering(reached: float) -> str | None:
    if reached >= LEAST_TEMPERATURE:
        return None
    return f"The budget ran out before an independent run could check for missed modes. {MORE_BUDGET}"


def check_range(target: Target, draws: Array) -> str | None:
    """Whether the distribution runs on into values that floating point cannot hold."""
    coordinates = target.coordinates
    sizes = np.abs(draws)
    cut_off = sizes.max(axis=0) > 1e100
    for column in np.flatnonzero(coordinates.transformed & (sizes.max(axis=0) > 18) & (draws.std(axis=0) > 3)):
        further = draws[np.argsort(-sizes[:, column])[: max(len(draws) // 500, 4)]]
        further[:, column] *= 1.3
        cut_off[column] |= np.isinf(sum(target.log_densities(further))).all()
    if (children := target.hierarchy.children).size:
        location, log_scale, _ = target.hierarchy.frame(draws)
        cut_off[children] |= np.mean(np.exp(log_scale) < 30 * RESOLUTION * np.abs(location), axis=0) > 0.002
    if not cut_off.any() and _pressed_against_rounding(target, draws):
        cut_off[:] = True
    if not cut_off.any():
        return None
    return (
        f"{quoted(coordinates.owners(cut_off))} has mass at values too extreme for floating point, which "
        "cannot be counted. Give it a less extreme prior, or put the prior on its logarithm."
    )


def _pressed_against_rounding(target: Target, draws: Array) -> bool:
    """Whether the draws end at a wall that is no edge of the support, but the last place the density has any digits."""

    def density(points: Array) -> Array:
        return np.add(*target.log_densities(points))

    probes, fixed = draws[:: max(len(draws) // PROBES, 1)], target.coordinates.discrete
    near_wall = np.isinf(density(np.where(fixed, probes, 3 * probes - 2 * draws.mean(axis=0))))
    if near_wall.mean() < 0.1:
        return False
    values, noise = with_noise(lambda x: density(np.where(fixed, x.round(), x)), probes[near_wall])
    return bool(np.median(noise - 1e-12 * np.abs(values)) > 1e-5)
