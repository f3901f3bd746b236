"""The null distribution of the likelihood ratio, by the parametric bootstrap."""

import math
from concurrent.futures import Executor

import numpy as np
import xarray as xr

from bayesel.criteria.bootstrap import Refitter, Statistic, replicate
from bayesel.errors import BayeselError, naming
from bayesel.hypotheses.nesting import Kind
from bayesel.hypotheses.pair import Pair
from bayesel.hypotheses.result import HypothesisTest
from bayesel.numerics.arrays import Array
from bayesel.progress import Report

TIED = 1e-3  # statistics closer than this differ only by where their searches stopped
NOTABLE_SHARE, NOTABLE_SHORTFALL = 0.01, 0.1


def bootstrap_test(
    pair: Pair, kind: Kind, draws: int, rng: np.random.Generator, executor: Executor | None, report: Report
) -> tuple[HypothesisTest, list[str]]:
    """The test, and any doubts about it."""
    responses, statistic = pair.responses[0], pair.likelihood_ratio
    with naming("null"):
        ratios = _ratios(pair, kind, rng)
        # With many local maxima the statistic depends on the search, so the recorded data get the same one.
        compared = float(np.fmin(ratios(responses.recorded[None], rng)[0], statistic))
        simulated = replicate(ratios, pair.null, responses, draws, rng, executor, report)
    if not len(simulated := simulated[np.isfinite(simulated)]):
        raise BayeselError("None of the simulated data sets had a maximum likelihood. Compare the models by evidence.")
    pvalue, failed, notes = _pvalue(compared, simulated), draws - len(simulated), list(pair.notes)
    if compared < statistic - NOTABLE_SHORTFALL:
        notes.append(
            f"The likelihood has several maxima. The p-value is that of {compared:.4g}, which the search used on the "
            f"simulated data reaches on the recorded data; the higher statistic would give "
            f"{_pvalue(statistic, simulated):.2g}, which is biased low."
        )
    if failed:
        notes.append(f"{failed} of {draws} simulated data sets had no maximum likelihood, and are left out.")
    result = HypothesisTest(
        "Likelihood-ratio",
        statistic,
        pair.df,
        pvalue,
        "bootstrap",
        tuple(notes),
        pvalue_se=math.sqrt(pvalue * (1 - pvalue) / len(simulated)),
        null_statistics=xr.DataArray(simulated, dims="draw"),
    )
    return result, notes[-1:] if failed > NOTABLE_SHARE * draws else []


def _ratios(pair: Pair, kind: Kind, rng: np.random.Generator) -> Statistic:
    """The statistic of each data set, given in the null's order."""
    null_responses, full_responses = pair.responses
    null, full = Refitter(pair.null, null_responses), Refitter(pair.full, full_responses)
    (typical,) = null_responses.simulate(pair.null.point[None], rng)
    if not pair.null.one_peak and pair.null.dim:
        null.scatter(typical, keep_start=True, rng=rng)
    if kind is Kind.IRREGULAR or not pair.full.one_peak:
        full.scatter(typical[pair.order], keep_start=False, rng=rng)
    least = -np.inf if kind is Kind.NOT_NESTED else 0  # a full model can always do as well as its null
    order = pair.order
    return lambda data, rng: np.maximum(2 * (full.maxima(data[:, order], rng) - null.maxima(data, rng)), least)


def _pvalue(statistic: float, simulated: Array) -> float:
    return (1 + int(np.sum(simulated >= statistic - TIED))) / (1 + len(simulated))
