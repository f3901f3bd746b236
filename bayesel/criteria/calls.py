"""The public calls that score one model."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from arviz_stats.utils import ELPDData

from bayesel.arguments import RandomSeed, check_choice
from bayesel.criteria.optima import MaximumLikelihood
from bayesel.criteria.options import BUDGET, DRAWS, TOLERANCE, Options, checked_options, working
from bayesel.criteria.scorer import Evidence, Scorer
from bayesel.errors import BayeselWarning, naming
from bayesel.model.candidate import as_candidate
from bayesel.model.subject import Subject
from bayesel.turns import in_turn

APPROXIMATIONS = ("laplace", "bic")


def evidence(
    model: Any,
    *,
    method: str = "auto",
    tolerance: float = TOLERANCE,
    budget: int = BUDGET,
    draws: int = DRAWS,
    cores: int | None = None,
    backend: str = "numpy",
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> Evidence:
    """The log marginal likelihood of a model, with its Monte Carlo error.

    Parameters
    ----------
    model
        A PyMC model or a `Candidate`.
    method
        ``"smc"``; ``"bridge"``, from the candidate's `idata`; or the approximations ``"laplace"``
        and ``"bic"``. ``"auto"`` is bridge sampling given usable `idata`, and SMC otherwise.
    tolerance
        The largest acceptable standard error of the log evidence.
    budget
        The most evaluations of the model's density to spend on reaching it.
    draws
        The number of posterior draws to return.
    cores
        The most CPU cores to use; by default all. The result is the same.
    backend
        ``"numpy"``, or ``"jax"`` to evaluate the likelihood on JAX's default device, such as a GPU.
    """
    check_choice("method", method, ("auto", "smc", "bridge", *APPROXIMATIONS))
    options = checked_options(
        random_seed,
        "auto" if method in APPROXIMATIONS else method,
        tolerance,
        budget,
        draws,
        cores=cores,
        backend=backend,
    )
    with _scorer(model, options, progressbar) as scorer:
        result: Evidence = getattr(scorer, method if method in APPROXIMATIONS else "evidence")
    if method != "bic":
        _warn(result.notes)
    return result


def mle(
    model: Any,
    *,
    cores: int | None = None,
    backend: str = "numpy",
    random_seed: RandomSeed = 0,
    progressbar: bool = True,
) -> MaximumLikelihood:
    """The maximum likelihood fit, with AIC, AICc and BIC. Raises where there is none.

    `random_seed` only chooses where the search starts.
    """
    with _scorer(model, checked_options(random_seed, cores=cores, backend=backend), progressbar) as scorer:
        return scorer.mle


def loo(
    model: Any,
    *,
    draws: int = DRAWS,
    cores: int | None = None,
    backend: str = "numpy",
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> ELPDData:
    """Leave-one-out cross-validation over all observed variables, as ArviZ's `ELPDData`."""
    with _scorer(model, checked_options(random_seed, draws=draws, cores=cores, backend=backend), progressbar) as scorer:
        result = scorer.loo
    _warn(scorer.sampled.integral.doubts + scorer.sampled.notes + result.doubts)
    return result.data


def waic(
    model: Any,
    *,
    draws: int = DRAWS,
    cores: int | None = None,
    backend: str = "numpy",
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> ELPDData:
    """The widely applicable information criterion, on the log scale, as ArviZ's `ELPDData`."""
    with _scorer(model, checked_options(random_seed, draws=draws, cores=cores, backend=backend), progressbar) as scorer:
        result = scorer.waic
    _warn(scorer.sampled.integral.doubts + scorer.sampled.notes + result.notes)
    return result.data


@contextmanager
def _scorer(model: Any, options: Options, progressbar: bool) -> Iterator[Scorer]:
    with in_turn():
        candidate = as_candidate(model)
    with (
        working(progressbar, options.hardware) as report,
        naming(candidate.model.name) if candidate.model.name else nullcontext(),
    ):
        yield Scorer(Subject(candidate), options, report)


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, BayeselWarning, stacklevel=3)
