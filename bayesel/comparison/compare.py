"""Score several models on the same data."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Any

from bayesel.arguments import RandomSeed, check_choice
from bayesel.comparison.result import Comparison
from bayesel.comparison.run import Run
from bayesel.comparison.storage.checkpoint import Checkpoint
from bayesel.comparison.storage.netcdf import FilePath
from bayesel.comparison.weighting import CRITERIA, checked_priors
from bayesel.criteria.held_out import is_density_estimator
from bayesel.criteria.options import BUDGET, DRAWS, TOLERANCE, checked_options, working
from bayesel.criteria.tasks import check_executor
from bayesel.errors import BayeselError, BayeselWarning, quoted


def compare(
    models: Mapping[str, Any],
    *,
    model_priors: Mapping[str, float] | None = None,
    criteria: Iterable[str] | None = None,
    method: str = "auto",
    tolerance: float = TOLERANCE,
    budget: int = BUDGET,
    draws: int = DRAWS,
    check_data: bool = True,
    executor: Executor | None = None,
    checkpoint: FilePath | None = None,
    cores: int | None = None,
    backend: str = "numpy",
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> Comparison:
    """Compare models of the same data by exact evidence and by the usual criteria.

    Parameters
    ----------
    models
        PyMC models or `Candidate`s, by name.
    model_priors
        Prior weights by name, equal by default.
    criteria
        Any of ``"evidence"``, ``"laplace"``, ``"bic"``, ``"aic"``, ``"aicc"``, ``"loo"``, ``"waic"`` and
        ``"stacking"``; all by default. Rows are sorted by the first.
    method, tolerance, budget, draws, cores, backend
        As in `evidence`, for each model.
    check_data
        Whether to refuse models that seem to describe different data.
    executor
        Any `concurrent.futures.Executor`, to score each model as a task. The result is the same.
    checkpoint
        A folder in which each finished model is stored, so that a rerun does only the rest.

    An interrupt is raised again with a `Comparison` of the finished models, or None, as its `partial`.
    """
    models, chosen = checked_models(models), checked_criteria(criteria)
    if estimators := [name for name, model in models.items() if is_density_estimator(model)]:
        raise BayeselError(
            f"Model {quoted(estimators)} is a density estimator. It has no prior, so no evidence, and AIC and BIC do "
            "not apply without a likelihood maximised over a fixed number of parameters. Use cross_validate."
        )
    priors = checked_priors(model_priors, list(models))
    options = checked_options(random_seed, method, tolerance, budget, draws, cores=cores, backend=backend)
    check_executor(executor)
    store = None if checkpoint is None else Checkpoint(checkpoint, chosen, seeded=random_seed is not None)
    run = Run(chosen, priors, progressbar)
    try:
        with working(progressbar, options.hardware) as report:
            run.prepare(models, options, check_data)
            run.score(executor, store, report)
    except BaseException as error:
        error.partial = run.partial()  # type: ignore[attr-defined]
        if run.scores:
            error.add_note(f"The finished models, {quoted(run.scores)}, are in this exception's `partial`.")
        raise
    result = run.result()
    for name in models:
        for message in run.scores[name].warnings:
            warnings.warn(f"Model {name!r}: {message}", BayeselWarning, stacklevel=2)
    return result


def checked_models(models: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(models, Mapping) or not models:
        raise BayeselError("models must map names to models, as in compare({'gamma': m1, 'lognormal': m2}).")
    if repeated := [name for name, count in Counter(map(str, models)).items() if count > 1]:
        raise BayeselError(f"Several models are named {quoted(repeated)}. Give each a name of its own.")
    return {str(name): model for name, model in models.items()}


def checked_criteria(criteria: Iterable[str] | None) -> tuple[str, ...]:
    chosen = tuple(CRITERIA if criteria is None else [criteria] if isinstance(criteria, str) else criteria)
    for name in chosen or ("",):
        check_choice("Each of `criteria`", name, CRITERIA)
    return tuple(dict.fromkeys(chosen))
