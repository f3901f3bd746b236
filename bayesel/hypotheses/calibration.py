"""The null distribution of the likelihood ratio, by the parametric bootstrap."""

import math

import numpy as np
import xarray as xr

from bayesel.criteria.bootstrap import Refitter, simulated_batches
from bayesel.errors import BayeselError, naming
from bayesel.hypotheses.nesting import Kind
from bayesel.hypotheses.pair import Pair
from bayesel.hypotheses.result import HypothesisTest
from bayesel.progress import Report

TIED = 1e-4  # statistics closer than this differ only by where their searches stopped
NOTABLE_SHARE = 0.01


def bootstrap_test(
    pair: Pair, kind: Kind, draws: int, rng: np.random.Generator, report: Report
) -> tuple[HypothesisTest, list[str]]:
    """The test, and any doubts about it."""
    (null_responses, full_responses), observed = pair.responses, pair.likelihood_ratio
    null = Refitter(pair.null, null_responses, not pair.null.one_peak, rng)
    full = Refitter(pair.full, full_responses, kind is not Kind.REGULAR or not pair.full.one_peak, rng)
    with naming("null"):
        batches = simulated_batches(pair.null, null_responses, draws, rng, report)
        simulated = np.concatenate([2 * (full.maxima(x[:, pair.order]) - null.maxima(x)) for x in batches])
    simulated = simulated[np.isfinite(simulated)]
    if not len(simulated):
        raise BayeselError("None of the simulated data sets had a maximum likelihood. Compare the models by evidence.")
    if kind is not Kind.NOT_NESTED:  # the full model can always do as well as the null
        simulated = np.maximum(simulated, 0)
    pvalue = (1 + int(np.sum(simulated >= observed - TIED))) / (1 + len(simulated))
    failed = draws - len(simulated)
    note = f"{failed} of {draws} simulated data sets had no maximum likelihood, and are left out of the p-value."
    result = HypothesisTest(
        "Likelihood-ratio",
        observed,
        pair.df,
        pvalue,
        "bootstrap",
        (*pair.notes, *([note] if failed else [])),
        pvalue_se=math.sqrt(pvalue * (1 - pvalue) / len(simulated)),
        null_statistics=xr.DataArray(simulated, dims="draw"),
    )
    return result, [note] if failed > NOTABLE_SHARE * draws else []
