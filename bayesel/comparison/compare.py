"""Score several models on the same data."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesel.arguments import RandomSeed, check_choice
from bayesel.comparison.alignment import Alignment, align
from bayesel.comparison.result import Comparison, Posteriors
from bayesel.comparison.scoring import Scores, score_model
from bayesel.comparison.weighting import CRITERIA, checked_priors, log_weights, probability_errors
from bayesel.criteria.held_out import is_density_estimator
from bayesel.criteria.options import BUDGET, DRAWS, TOLERANCE, checked_options, working
from bayesel.criteria.scorer import Scorer
from bayesel.errors import BayeselError, BayeselWarning, naming, quoted
from bayesel.model.subject import Subject
from bayesel.numerics.weights import normalise
from bayesel.progress import portion

COLUMNS = (
    *("probability", "probability_se", "log_evidence", "log_evidence_se"),
    *("log_evidence_laplace", "log_evidence_bic", "aic", "aicc", "bic"),
    *("elpd_loo", "elpd_loo_se", "elpd_waic", "max_loglik", "n_params", "n_obs", "reliable"),
)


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
    method, tolerance, budget, draws
        As in `evidence`, for each model.
    check_data
        Whether to refuse models that seem to describe different data.
    """
    models, chosen = checked_models(models), _checked_criteria(criteria)
    if estimators := [name for name, model in models.items() if is_density_estimator(model)]:
        raise BayeselError(
            f"Model {quoted(estimators)} is a density estimator. It has no prior, so no evidence, and AIC and BIC do "
            "not apply without a likelihood maximised over a fixed number of parameters. Use cross_validate."
        )
    priors = checked_priors(model_priors, list(models))
    options = checked_options(random_seed, method, tolerance, budget, draws)
    with working(progressbar) as report:
        subjects = {}
        for name, model in models.items():
            with naming(name):
                subjects[name] = Subject(model)
        alignment = (
            align(subjects) if check_data else Alignment({}, dict.fromkeys(models, "Its data were not checked."))
        )
        scorers, scores = {}, {}
        for done, (name, subject) in enumerate(subjects.items()):
            scorers[name] = Scorer(subject, options.renamed(name), units=alignment.units.get(name))
            part = portion(report, done / len(models), (done + 1) / len(models), f"{name}: ")
            scores[name] = score_model(scorers[name], chosen, part)
            scores[name].columns["n_obs"] = subject.n_obs or np.nan
            scores[name].note([alignment.notes[name]] if name in alignment.notes else [])
    table = _table(scores, chosen, priors)
    for name, own in scores.items():
        for message in own.warnings:
            warnings.warn(f"Model {name!r}: {message}", BayeselWarning, stacklevel=2)
    return Comparison(table, chosen, priors, Posteriors(scorers, progressbar), scores, options.entropy[0])


def checked_models(models: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(models, Mapping) or not models:
        raise BayeselError("models must map names to models, as in compare({'gamma': m1, 'lognormal': m2}).")
    if repeated := [name for name, count in Counter(map(str, models)).items() if count > 1]:
        raise BayeselError(f"Several models are named {quoted(repeated)}. Give each a name of its own.")
    return {str(name): model for name, model in models.items()}


def _checked_criteria(criteria: Iterable[str] | None) -> tuple[str, ...]:
    chosen = tuple(CRITERIA if criteria is None else [criteria] if isinstance(criteria, str) else criteria)
    for name in chosen or ("",):
        check_choice("Each of `criteria`", name, CRITERIA)
    return tuple(dict.fromkeys(chosen))


def _table(scores: Mapping[str, Scores], criteria: tuple[str, ...], priors: pd.Series) -> pd.DataFrame:
    rows = pd.DataFrame.from_dict({name: own.columns for name, own in scores.items()}, orient="index")
    table = rows.reindex(index=list(scores), columns=list(COLUMNS)).rename_axis("model")
    table = table.astype(float).assign(reliable=table["reliable"].eq(True))
    for count in ("n_params", "n_obs"):
        if table[count].notna().all():
            table[count] = table[count].astype(int)
    logs = log_weights(table, CRITERIA["evidence"], priors)
    if logs.notna().all():
        table["probability"] = probabilities = normalise(logs.to_numpy())
        table["probability_se"] = probability_errors(probabilities, table["log_evidence_se"].to_numpy())
    order = log_weights(table, CRITERIA[criteria[0]], priors).sort_values(ascending=False, kind="stable").index
    wanted = {column for name in criteria for column in CRITERIA[name].columns}
    return table.loc[order, [column for column in COLUMNS if column in wanted]]
