"""The `subsets` call: checks the options, chooses the search and labels its findings."""

import warnings

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bayesel.arguments import RandomSeed, as_generator, check_choice, check_count, check_positive
from bayesel.comparison.predictive import NewData
from bayesel.errors import BayeselError, BayeselWarning, quoted
from bayesel.progress import progress_bar
from bayesel.regression import enumeration, model_priors, sampler
from bayesel.regression.family import Family
from bayesel.regression.gaussian import Gaussian
from bayesel.regression.glm import Generalised
from bayesel.regression.gprior import LEAST_UNEXPLAINED, GPrior
from bayesel.regression.likelihoods import Binomial, Poisson
from bayesel.regression.model_priors import ModelPrior
from bayesel.regression.prediction import INTERCEPT
from bayesel.regression.problem import Problem, TermNames, arrange
from bayesel.regression.ranking import Ranking
from bayesel.regression.result import Subsets
from bayesel.regression.search import Search

TOLERANCES = {"gaussian": 0.002, "binomial": 0.01, "poisson": 0.01}
MAX_LOAD = 64  # how much more work than the default's an explicit request to enumerate may take


def subsets(
    formula: str,
    data: NewData,
    *,
    family: str = "gaussian",
    prior: str = "g",
    g: float | None = None,
    a: float | None = None,
    model_prior: ModelPrior = "beta-binomial",
    keep: TermNames = (),
    max_terms: int | None = None,
    trials: str | None = None,
    method: str = "auto",
    tolerance: float | None = None,
    effort: float = 1.0,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> Subsets:
    """Average over all subsets of a regression formula's terms.

    Parameters
    ----------
    formula, data
        For example ``"y ~ a * b + np.log(c)"``, or ``"y ~ ."`` for all other columns of the DataFrame.
    family
        ``"gaussian"``, ``"binomial"`` (logit link) or ``"poisson"`` (log link).
    prior, g, a
        The coefficients' prior: ``"g"``, or for Gaussian regressions ``"hyper-g"`` (with `a`, by default 3)
        or ``"zellner-siow"``. `g` is by default the number of observations.
    model_prior
        ``"uniform"``, ``("bernoulli", probability)`` or ``("beta-binomial", a, b)``, by default (1, 1).
    keep
        Terms that every subset has. Keeping an interaction keeps its main effects.
    max_terms
        The most terms in a subset, kept ones aside.
    trials
        The column of totals, when a binomial response counts successes.
    method
        ``"enumerate"``, ``"sample"``, or ``"auto"``, which enumerates whenever that takes seconds.
    tolerance, effort
        The sampler's ceiling on the inclusion probabilities' standard errors (0.002 for Gaussian
        regressions, otherwise 0.01), and a multiplier of the work it may spend to get there.
    """
    # Importing formulaic is slow, and nothing else needs it.
    from bayesel.regression.formula import read_design

    _check_options(family, prior, g, a, trials, method)
    g = None if g is None else check_positive("g", g)
    max_terms = None if max_terms is None else check_count("max_terms", max_terms, least=0)
    tolerance = TOLERANCES[family] if tolerance is None else check_positive("tolerance", tolerance)
    effort, rng = check_positive("effort", effort), as_generator(random_seed)
    design, row_notes = read_design(formula, data, trials)
    problem, column_notes = arrange(design, keep, model_prior, max_terms)
    fitter, priors = _fitter(problem, family, prior, g, a)
    doubts = row_notes + column_notes + _exact_fit_notes(fitter)
    # The matrices of a search are too small to gain from threads.
    with progress_bar(progressbar) as report, threadpool_limits(1, user_api="blas"):
        if _enumerates(fitter, method):
            search = enumeration.enumerate_all(fitter, rng, report)
        else:
            search = sampler.sample(fitter, tolerance, effort, rng, report)
    doubts += _separation_notes(fitter, search) + ([search.doubt] if search.doubt else [])
    for doubt in doubts:
        warnings.warn(doubt, BayeselWarning, stacklevel=2)
    heading = (
        f"Subsets of a {family} regression of {design.response_name} on {len(design.terms)} terms, "
        f"{len(design.response)} rows\n{priors}; {model_priors.describe(model_prior)} model prior\n"
        f"{_verdict(search)}"
    )
    return _labelled(fitter, search, heading, doubts + _remarks(problem, search), int(rng.integers(2**63)))


def _check_options(family: str, prior: str, g: object, a: object, trials: object, method: str) -> None:
    check_choice("family", family, TOLERANCES)
    check_choice("prior", prior, ("g", "hyper-g", "zellner-siow"))
    check_choice("method", method, ("auto", "enumerate", "sample"))
    if family != "gaussian" and prior != "g":
        raise BayeselError(f"prior={prior!r} is for Gaussian regressions. Use prior='g' with family={family!r}.")
    if g is not None and prior == "hyper-g":
        raise BayeselError("The hyper-g prior averages over g, so it takes a= and not g=.")
    if a is not None and (prior != "hyper-g" or not 2 < check_positive("a", a) <= 4):
        raise BayeselError(f"a= belongs to prior='hyper-g', and must be above 2 and at most 4; got {a!r}.")
    if trials is not None and (family != "binomial" or not isinstance(trials, str)):
        raise BayeselError("trials= belongs to family='binomial', and is the name of a column of data.")


def _fitter(problem: Problem, family: str, prior: str, g: float | None, a: float | None) -> tuple[Family, str]:
    """The family, and a description of its prior."""
    if family == "gaussian":
        n = len(problem.design.response)
        g_prior = GPrior(prior, n, g or float(n), float(a or 3))
        return Gaussian(problem, g_prior), g_prior.describe()
    fitter = Generalised(problem, (Binomial if family == "binomial" else Poisson)(problem.design), g)
    return fitter, f"g prior (g = {fitter.g:g}), Laplace evidence"


def _exact_fit_notes(fitter: Family) -> list[str]:
    if not isinstance(fitter, Gaussian) or not fitter.fits_within(LEAST_UNEXPLAINED):
        return []
    cause = f"The terms fit the response {fitter.problem.design.response_name!r} exactly"
    if not fitter.prior.is_fixed:
        raise BayeselError(f"{cause}, so evidence is infinite. Remove terms derived from it, or use prior='g'.")
    return [f"{cause}, so Cp and the exact subsets' AIC and BIC are undefined. Is a term derived from it?"]


def _separation_notes(fitter: Family, search: Search) -> list[str]:
    if isinstance(fitter, Gaussian) or search.weighted is None:
        return []
    likeliest = search.weighted[0][[search.weighted[1].argmax()]]
    if np.isfinite(fitter.criteria(likeliest)["max_loglik"][0]):
        return []
    return [
        f"The terms {quoted(fitter.problem.term_names(likeliest)[0])} separate the outcomes, so their "
        "likelihood has no finite maximum. Their coefficients depend on g, and Laplace evidence is rough."
    ]


def _enumerates(fitter: Family, method: str) -> bool:
    space = fitter.problem.space
    if space.free == 0 or method == "sample":
        return space.free == 0
    load = enumeration.log_load(fitter)
    if method == "enumerate" and load > np.log(MAX_LOAD):
        raise BayeselError(
            f"About 10^{space.log_counts()[-1] / np.log(10):.0f} subsets of {space.free} terms are too "
            "much to enumerate. Use method='sample', or fewer terms."
        )
    return method == "enumerate" or load <= 0


def _verdict(search: Search) -> str:
    if search.method == "enumerate":
        return f"All {search.count:,} subsets enumerated"
    verdict = "NOT converged" if search.doubt else "converged"
    return (
        f"Sampled in {sampler.CHAINS} chains, {search.count:,} steps: {verdict}, "
        f"largest standard error {search.inclusion_se.max():.2g}"
    )


def _remarks(problem: Problem, search: Search) -> list[str]:
    """What a reader should know, though it casts no doubt."""
    remarks, space, levels = [], problem.space, problem.design.response_levels
    if levels:
        remarks.append(f"The response is coded 1 for {levels[1]!r} and 0 for {levels[0]!r}.")
    if space.starts[-1] > space.max_columns:
        remarks.append(f"The rows allow subsets of at most {space.max_columns} of the {space.starts[-1]} columns.")
    if np.isnan(search.log_total):
        remarks.append("The posterior is spread so thinly that single subsets' probabilities are unknown (NaN).")
    return remarks


def _labelled(fitter: Family, search: Search, heading: str, notes: list[str], seed: int) -> Subsets:
    problem, design = fitter.problem, fitter.problem.design
    terms = pd.Index([term.name for term in design.terms], name="term")
    inclusion, se = (
        pd.Series(values, problem.space.names, name=name).reindex(terms, fill_value=0.0)
        for name, values in (("inclusion", search.inclusion), ("inclusion_se", search.inclusion_se))
    )
    moments = np.zeros((len(design.column_names) + 1, 2))
    moments[np.append(0, problem.positions + 1)] = np.column_stack([search.mean, search.sd])
    coefficients = pd.DataFrame(
        moments, pd.Index([INTERCEPT, *design.column_names], name="coefficient"), ["mean", "sd"]
    )
    return Subsets(
        inclusion=inclusion,
        inclusion_se=se,
        coefficients=coefficients,
        method=search.method,
        converged=search.doubt is None,
        n_obs=len(design.response),
        notes=tuple(notes),
        _heading=heading,
        _ranking=Ranking(fitter, search),
        _seed=seed,
    )
