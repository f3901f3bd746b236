"""The public nested tests."""

import math
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from scipy import stats

from bayesel.arguments import RandomSeed, check_choice, check_count
from bayesel.criteria.options import Options, checked_options, working
from bayesel.criteria.tasks import check_executor
from bayesel.errors import BayeselError, BayeselWarning, UndefinedScoreError, naming
from bayesel.hypotheses.calibration import bootstrap_test
from bayesel.hypotheses.linear import residual_df
from bayesel.hypotheses.nesting import Kind, Nesting, find_nesting
from bayesel.hypotheses.pair import ROUNDING, Pair, fit_pair, fit_restricted
from bayesel.hypotheses.quadratic import covariance_factor, score_statistic, wald_statistic
from bayesel.hypotheses.result import HypothesisTest
from bayesel.model.candidate import as_candidate
from bayesel.numerics.differences import slopes
from bayesel.numerics.optimisation import Shape

NOT_NESTED = "No parameter values were found at which the full model equals the fitted null, so they are not nested."
UNCHECKED = (
    "That the null is an interior point of the full model could not be checked, because the likelihood has too few "
    "separate terms and cannot be simulated from. The p-value assumes it."
)


def likelihood_ratio_test(
    null: Any,
    full: Any,
    *,
    bootstrap: int | None = None,
    executor: Executor | None = None,
    cores: int | None = None,
    backend: str = "numpy",
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> HypothesisTest:
    """Test `null` within `full` by twice the gain in maximum log likelihood.

    Parameters
    ----------
    null
        A model of the same data, or a restriction on `full` as in `wald_test`.
    bootstrap
        The number of data sets to simulate from the fitted null, for a p-value that does not rest on χ².
        Without it, a null on a boundary or with an unidentified parameter gets no p-value.
    executor
        Any `concurrent.futures.Executor`, to share out the bootstrap. The result is the same.
    """
    check_executor(executor)
    draws = None if bootstrap is None else check_count("bootstrap", bootstrap, 2)
    options = checked_options(0 if random_seed is None and draws is None else random_seed, cores=cores, backend=backend)
    with working(progressbar, options.hardware) as report:
        pair = fit_pair(null, full, options, report)
        nesting = find_nesting(pair, options.generator("nesting"))
        if nesting.point is not None and pair.null.optimum.value > pair.full.optimum.value + ROUNDING:
            pair = pair.climbed_from(nesting.point, options.generator("refit"))
        if draws is None:
            return _by_chi_square("Likelihood-ratio", pair.likelihood_ratio, pair, nesting)
        result, doubts = bootstrap_test(pair, nesting.kind, draws, options.generator("bootstrap"), executor, report)
    for doubt in doubts:
        warnings.warn(doubt, BayeselWarning, stacklevel=2)
    return replace(result, notes=(*result.notes, NOT_NESTED)) if nesting.kind is Kind.NOT_NESTED else result


def f_test(
    null: Any,
    full: Any,
    *,
    cores: int | None = None,
    backend: str = "numpy",
    random_seed: RandomSeed = 0,
    progressbar: bool = True,
) -> HypothesisTest:
    """The exact test of one Gaussian linear model, or of a restriction, within another."""
    options = checked_options(random_seed, cores=cores, backend=backend)
    with working(progressbar, options.hardware) as report:
        pair = fit_pair(null, full, options, report)
        spare = residual_df(pair)
    # The likelihood ratio of such models is n log(SSE₀ / SSE₁).
    return _by_f("F", math.expm1(pair.likelihood_ratio / len(pair.order)) * spare / pair.df, pair, spare)


def wald_test(
    model: Any,
    null: Any,
    *,
    covariance: str = "observed",
    small_sample: bool = False,
    cores: int | None = None,
    backend: str = "numpy",
    random_seed: RandomSeed = 0,
    progressbar: bool = True,
) -> HypothesisTest:
    """Test a restriction by how far the estimates lie from it, on the user's scale.

    Parameters
    ----------
    null
        Values by label, as in ``{"beta[age]": 0, "sigma": 1}``, or a `LinearRestriction`.
    covariance
        ``"observed"``, the inverse observed information, or ``"sandwich"``, which allows for a wrong likelihood.
    small_sample
        For a Gaussian linear model: use SSE/(n − p) in place of SSE/n, and give the statistic as an F.
    """
    check_choice("covariance", covariance, ("observed", "sandwich"))
    options = checked_options(random_seed, cores=cores, backend=backend)
    with _restricted(model, null, options, progressbar) as pair:
        factor = covariance_factor(pair, covariance == "sandwich")
        if small_sample:
            spare = residual_df(pair)
            factor = factor * math.sqrt(len(pair.order) / spare)
            result = _by_f("Wald", wald_statistic(pair, factor) / pair.df, pair, spare)
        else:
            nesting = find_nesting(pair, options.generator("nesting"))
            result = _by_chi_square("Wald", wald_statistic(pair, factor), pair, nesting)
    equations, full = pair.equations, pair.full
    assert equations is not None
    estimate = xr.DataArray(equations(full.point[None])[0] + equations.targets, {"restriction": equations.labels})
    errors = np.linalg.norm(factor @ slopes(equations, full.point, full.basis), axis=0)
    return replace(result, information=covariance, estimate=estimate, std_error=estimate.copy(data=errors))


def score_test(
    model: Any,
    null: Any,
    *,
    information: str = "auto",
    cores: int | None = None,
    backend: str = "numpy",
    random_seed: RandomSeed = 0,
    progressbar: bool = True,
) -> HypothesisTest:
    """Rao's test of a restriction, by the slope of the log likelihood at the restricted maximum.

    Parameters
    ----------
    null
        As in `wald_test`.
    information
        ``"expected"`` or ``"observed"``; by default the first where it is known. The result says which.
    """
    check_choice("information", information, ("auto", "expected", "observed"))
    options = checked_options(random_seed, cores=cores, backend=backend)
    with _restricted(model, null, options, progressbar) as pair:
        nesting = find_nesting(pair, options.generator("nesting"))
        if nesting.kind is Kind.IRREGULAR:
            return _by_chi_square("Score", math.nan, pair, nesting)
        if Shape.KINK in (pair.null.optimum.shape, pair.full.optimum.shape):
            raise UndefinedScoreError("the score test needs a smooth likelihood. Use likelihood_ratio_test.")
        statistic, used = score_statistic(pair, information)
        return replace(_by_chi_square("Score", statistic, pair, nesting), information=used)


@contextmanager
def _restricted(model: Any, null: Any, options: Options, progressbar: bool) -> Iterator[Pair]:
    candidate = as_candidate(model)
    with (
        working(progressbar, options.hardware) as report,
        naming(candidate.model.name) if candidate.model.name else nullcontext(),
    ):
        yield fit_restricted(null, candidate, options, report)


def _by_f(method: str, statistic: float, pair: Pair, spare: int) -> HypothesisTest:
    return HypothesisTest(method, statistic, (pair.df, spare), float(stats.f.sf(statistic, pair.df, spare)), "F")


def _by_chi_square(method: str, statistic: float, pair: Pair, nesting: Nesting) -> HypothesisTest:
    if nesting.kind is Kind.NOT_NESTED:
        raise BayeselError(f"{NOT_NESTED} Use compare or cross_validate, or bootstrap=999 for a simulated p-value.")
    if nesting.kind is Kind.IRREGULAR:
        note = f"There is no χ² p-value, because {nesting.cause}. Use likelihood_ratio_test with bootstrap=999."
        warnings.warn(note, BayeselWarning, stacklevel=3)
        return HypothesisTest(method, statistic, pair.df, math.nan, None, (*pair.notes, note))
    notes = (*pair.notes, UNCHECKED) if nesting.kind is Kind.UNCHECKED else pair.notes
    return HypothesisTest(method, statistic, pair.df, float(stats.chi2.sf(statistic, pair.df)), "chi2", notes)
