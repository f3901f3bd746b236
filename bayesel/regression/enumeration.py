"""Searches that score every subset."""

from dataclasses import replace
from typing import TypeGuard

import numpy as np

from bayesel.numerics.arrays import Array, Indices, Mask
from bayesel.numerics.weights import log_sum_exp
from bayesel.progress import Report, silent
from bayesel.regression import tree
from bayesel.regression.family import Family
from bayesel.regression.gaussian import Gaussian
from bayesel.regression.search import SHORTLIST_LENGTH, Search, averaged_coefficients
from bayesel.regression.shortlist import Shortlist
from bayesel.regression.thinning import Thinner

# The work that takes a few seconds, in cells of triangles and in multiplications of Newton steps.
TREE_WORK = 1e9
LISTING_WORK = 1e10
ALWAYS_LISTED = 2**10
LISTING_OVERHEAD = 2e4
LISTING_CHUNK = 2048
LEAST_RELATIVE_SD = 1e-6
THINNING_STEP = 1e-4


def log_load(family: Family) -> float:
    """The log of the work of enumerating, relative to the most that is taken on unasked."""
    space = family.problem.space
    log_counts = space.log_counts()
    if not _has_tree(family):
        widest = (len(space.log_prior) - 1) * space.widths.max(initial=0)
        typical = min(space.starts[-1] / 2, space.max_columns, widest) + space.starts[space.kept] / 2
        each = len(family.problem.design.response) * (typical + 4) ** 2 + space.free**2 + LISTING_OVERHEAD
        return float(log_counts[-1] - np.log(max(LISTING_WORK / each, ALWAYS_LISTED)))
    cells = np.append(space.widths[space.kept :], 1) * (space.starts[-1] - space.starts[space.kept :] + 1.0) ** 2
    return float(log_sum_exp(log_counts + np.log(cells)) - np.log(TREE_WORK))


def enumerate_all(family: Family, rng: np.random.Generator, report: Report) -> Search:
    if not _has_tree(family):
        return _fit_each(family, rng, report)
    search = walk_tree(family, SHORTLIST_LENGTH, report)
    if not (blurred := search.sd[1:] < LEAST_RELATIVE_SD * np.abs(search.mean[1:])).any():
        return search
    # The tree's variances are differences of squares, which rounding swamps in a nearly exact fit.
    probable = thin_tree(family, search.log_total, Thinner(THINNING_STEP, rng))
    _, sd = averaged_coefficients(family, family.components(*probable, rng))
    return replace(search, sd=np.where(np.append(True, blurred), sd, search.sd))


def _has_tree(family: Family) -> TypeGuard[Gaussian]:
    return isinstance(family, Gaussian) and family.problem.space.free <= tree.MAX_TERMS


def walk_tree(family: Gaussian, shortlist_length: int, report: Report = silent) -> Search:
    space = family.problem.space
    shortlist, count, expected = Shortlist(space, shortlist_length), 0, np.exp(space.log_counts()[-1])

    def visit(codes: Indices, columns: Indices, log_weights: Array, unexplained: Array) -> None:
        nonlocal count
        count += len(codes)
        wanted = shortlist.contenders(columns, log_weights, -unexplained)
        if len(wanted):
            shortlist.add(tree.decode(codes[wanted], space), log_weights[wanted], -unexplained[wanted])
        report("Enumerating subsets", count / expected)

    sums = tree.Walk(family, visit).run()
    total = sums.scalars[0, 0]
    inclusion = np.minimum(sums.inclusion / total, 1.0)
    mean, sd = _coefficients(family, sums)
    log_total = sums.peak + float(np.log(total))
    return Search("enumerate", count, inclusion, 0 * inclusion, mean, sd, log_total, shortlist.subsets(), None)


def thin_tree(family: Gaussian, log_total: float, thin: Thinner) -> tuple[Mask, Array]:
    """Walk again, now that probabilities are known, and keep the subsets that survive thinning."""
    survivors = []

    def visit(codes: Indices, columns: Indices, log_weights: Array, unexplained: Array) -> None:
        chosen, weights = thin(np.exp(log_weights - log_total))
        survivors.append((codes[chosen], weights))

    tree.Walk(family, visit).run()
    codes, weights = (np.concatenate(part) for part in zip(*survivors, strict=True))
    return tree.decode(codes, family.problem.space), weights


def _coefficients(family: Gaussian, sums: tree.Sums) -> tuple[Array, Array]:
    total, _, residual_variance = sums.scalars[:, 0]
    mean = sums.first[:-1, 0] / total
    covariance = sums.second[:-1, :-1, 0] / total - np.outer(mean, mean)
    x = family.problem.x
    origin, units = -x.centre / x.scale, family.scale / np.append(1.0, x.scale)
    intercept_variance = residual_variance / total / family.n + origin @ covariance @ origin
    variances = np.append(intercept_variance, np.diag(covariance)).clip(0)
    return np.append(family.centre / family.scale + origin @ mean, mean) * units, np.sqrt(variances) * units


def _fit_each(family: Family, rng: np.random.Generator, report: Report) -> Search:
    space = family.problem.space
    subsets = space.listed(range(space.kept, len(space.names)))
    log_weights = space.log_priors(subsets)
    for start in range(0, len(subsets), LISTING_CHUNK):
        chunk = slice(start, start + LISTING_CHUNK)
        log_weights[chunk] += family.log_evidence(subsets[chunk])
        report("Fitting subsets", start / len(subsets))
    subsets, log_weights = subsets[np.isfinite(log_weights)], log_weights[np.isfinite(log_weights)]
    log_total = float(log_sum_exp(log_weights))
    weights = np.exp(log_weights - log_total)
    inclusion, matters = np.minimum(weights @ subsets, 1.0), weights > 1e-12
    weighted = subsets[matters], weights[matters]
    mean, sd = averaged_coefficients(family, family.components(*weighted, rng))
    return Search("enumerate", len(subsets), inclusion, 0 * inclusion, mean, sd, log_total, subsets, weighted)
