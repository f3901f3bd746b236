"""Checks the evidence of mixtures with spare components against a method that shares nothing with bayesel.

Given that one of its K components is empty, a mixture is one of K − 1, so the chance of an empty component
in a Gibbs sampler gives the Bayes factor between the two sizes. That chance is measurable only under a low
Dirichlet concentration; reweighting the allocations along a ladder of concentrations does the rest.
"""

import sys
from itertools import pairwise

import numpy as np
from scipy.special import gammaln

import bayesel as bs

LOCATION, SCALE, COMPONENT_SCALE = 0.0, 4.0, 1.0
LADDER = (4.0, 2.2, 1.1, 0.45)  # from the family's own concentration
CHAINS, BURN_IN = 40, 300


def gibbs_counts(x, size, concentration, sweeps, rng):
    """How many observations each component holds, of shape (sweeps, chains, size)."""
    mu = np.tile(np.quantile(x, (np.arange(size) + 0.5) / size), (CHAINS, 1))
    variance, weights, history = np.ones_like(mu), np.ones_like(mu), []
    offsets, values, prior_precision = size * np.arange(CHAINS)[:, None], np.tile(x, CHAINS), (5 * SCALE) ** -2
    for _ in range(BURN_IN + sweeps):
        odds = (
            np.exp((x - mu.T[..., None]) ** 2 / (-2 * variance.T[..., None])) * (weights / variance**0.5).T[..., None]
        )
        odds = odds.cumsum(axis=0)
        cells = ((odds < rng.random(odds.shape[1:]) * odds[-1]).sum(axis=0) + offsets).ravel()
        count, total, squares = (np.bincount(cells, values**power, mu.size).reshape(mu.shape) for power in range(3))
        weights, precision = rng.gamma(concentration + count), count / variance + prior_precision
        mu = rng.normal((total / variance + LOCATION * prior_precision) / precision, precision**-0.5)
        variance = (COMPONENT_SCALE**2 + (squares - 2 * mu * total + count * mu**2) / 2) / rng.gamma(1 + count / 2)
        history.append(count)
    return np.array(history[BURN_IN:])


def log_allocation_prior(counts, concentration):
    whole = counts.shape[-1] * concentration
    own = gammaln(counts + concentration) - gammaln(concentration)
    return gammaln(whole) - gammaln(whole + counts.sum(axis=-1)) + own.sum(axis=-1)


def log_bayes_factor(x, size, sweeps, rng):
    """Of `size` components against one fewer, with its standard error over the chains."""
    by_chain = []  # means whose logs add up to the answer, each with its sign
    for sign, components in ((-1, size - 1), (1, size)):
        runs = {value: gibbs_counts(x, components, value, sweeps, rng) for value in LADDER}
        for high, low in pairwise(LADDER):
            for own, other, side in ((low, high, sign), (high, low, -sign)):
                gain = log_allocation_prior(runs[own], other) - log_allocation_prior(runs[own], own)
                by_chain.append((side, np.exp(gain / 2).mean(axis=0)))
    counts = runs[LADDER[-1]]
    by_chain.append((-1, np.mean(counts == 0, axis=(0, 2))))
    one_full = np.eye(size)[0] * len(x)
    constant = log_allocation_prior(one_full, LADDER[-1]) - log_allocation_prior(one_full[:-1], LADDER[-1])
    spread = sum(sign * means / means.mean() for sign, means in by_chain).std(ddof=1)
    return constant + sum(sign * np.log(means.mean()) for sign, means in by_chain), spread / CHAINS**0.5


def family(x, sizes):
    return bs.families.gaussian_mixtures(x, sizes, location=LOCATION, scale=SCALE, component_scale=COMPONENT_SCALE)


def three_clusters(rng, n):
    labels = rng.integers(3, size=n)
    return rng.normal(np.array([-4, 0, 5])[labels], np.array([1, 0.7, 1.3])[labels])


if __name__ == "__main__":
    rng = np.random.default_rng(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
    x = three_clusters(rng, 300)
    result = bs.compare(family(x, [3, 4, 5]), criteria=["evidence"], random_seed=1, progressbar=False)
    for size in (4, 5):
        ours, (truth, se) = (
            result.bayes_factor(f"full-{size}", f"full-{size - 1}"),
            log_bayes_factor(x, size, 20_000, rng),
        )
        print(f"{size} against {size - 1}: {ours.log_bf:.3f} ± {ours.se:.3f}; by Gibbs {truth:.3f} ± {se:.3f}")
