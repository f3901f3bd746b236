"""Cross-validate several models on the same folds."""

import math
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesel.arguments import RandomSeed, check_choice, check_count, check_positive
from bayesel.comparison.compare import checked_models
from bayesel.comparison.observations import Observations
from bayesel.comparison.validation_result import CrossValidation, Guarantee, summarise
from bayesel.criteria.folds import Fold, forward_folds, hold_outs, k_folds, labelled_folds
from bayesel.criteria.held_out import Contestant, EstimatorContestant, ModelContestant, is_density_estimator
from bayesel.criteria.options import BUDGET, DRAWS, Options, checked_options, working
from bayesel.criteria.scorer import Scorer
from bayesel.criteria.tasks import check_executor, run_tasks
from bayesel.errors import BayeselError, BayeselWarning, naming
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array
from bayesel.progress import Report, portion

FORWARD_FOLDS = 10
FIRST_FIT_SHARE = 0.2  # of the progress bar

type Entrant = Callable[[Report], Contestant]


@dataclass(frozen=True, eq=False)
class _Outcome:
    """One model's held-out scores, summed over the folds for each observation."""

    totals: Array | None
    doubts: list[str] = field(default_factory=list)
    largest: float = 0.0  # the size of any one score


def cross_validate(
    models: Mapping[str, Any],
    *,
    folds: Any = 10,
    score: str = "predictive",
    repeats: int = 1,
    initial: int | None = None,
    step: int | None = None,
    data: Any = None,
    bound: float | None = None,
    alpha: float = 0.05,
    draws: int = DRAWS,
    budget: int = BUDGET,
    executor: Executor | None = None,
    cores: int | None = None,
    backend: str = "numpy",
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> CrossValidation:
    """Score models on observations that they were not fitted to.

    Parameters
    ----------
    models
        By name: PyMC models, `Candidate`s, or density estimators with `fit` and `score_samples`.
    folds
        A number of folds, a share to hold out, ``"loo"``, ``"forward"``, or a fold label for each observation.
    score
        The log posterior ``"predictive"`` density, the ``"plugin"`` log likelihood at the training data's
        maximum, or the ``"squared_error"`` of the posterior predictive mean.
    repeats
        How often to draw random folds or hold-out sets.
    initial, step
        For ``"forward"``: the rows that are only trained on, and those tested after each fit. By default the
        first half, and a tenth of the rest.
    data
        The observations for density estimators, if no PyMC model has them.
    bound, alpha
        For one hold-out split: a bound on the size of any score, for Hoeffding's guarantee at level `alpha`.
    draws, budget, cores, backend
        As in `evidence`, for each fit.
    executor
        Any `concurrent.futures.Executor`, to score each model as a task. The result is the same.
    """
    check_executor(executor)
    models, options = (
        checked_models(models),
        checked_options(random_seed, budget=budget, draws=draws, cores=cores, backend=backend),
    )
    check_choice("score", score, ("predictive", "plugin", "squared_error"))
    repeats, forward = check_count("repeats", repeats), isinstance(folds, str) and folds == "forward"
    _check_bound(bound, alpha, single=_is_share(folds) and repeats == 1)
    if not forward and (initial is not None or step is not None):
        raise BayeselError("initial and step apply only to folds='forward'. Leave them out.")
    estimators = [name for name, model in models.items() if is_density_estimator(model)]
    if data is not None and not estimators:
        raise BayeselError("`data` is only for density estimators; PyMC models hold their own. Leave it out.")
    with working(progressbar, options.hardware) as report:
        subjects = {name: _subject(name, model) for name, model in models.items() if name not in estimators}
        observations = Observations(subjects, data, bool(estimators), forward)
        outcomes = {name: _Outcome(None, [f"No score: {why}"]) for name, why in observations.refusals.items()}
        _require_any_score(outcomes, len(models))
        splits = _splits(folds, observations, repeats, initial, step, options.generator("folds"))
        entrants = {
            name: _entrant(name, subjects.get(name, model), observations, score, options)
            for name, model in models.items()
            if name not in outcomes
        }
        outcomes |= dict(run_tasks(partial(_run, splits, observations.count), entrants, executor, report))
    outcomes = {name: outcomes[name] for name in models}
    _require_any_score(outcomes, len(models))
    result = _result(outcomes, splits, repeats, score, observations, bound, alpha)
    for name, outcome in outcomes.items():
        for doubt in outcome.doubts:
            warnings.warn(f"Model {name!r}: {doubt}", BayeselWarning, stacklevel=2)
    return result


def _subject(name: str, model: Any) -> Subject:
    with naming(name):
        return Subject(model)


def _is_share(folds: Any) -> bool:
    return isinstance(folds, Real) and 0 < float(folds) < 1


def _check_bound(bound: float | None, alpha: float, single: bool) -> None:
    if not _is_share(alpha):
        raise BayeselError(f"alpha must lie between 0 and 1, not {alpha!r}.")
    if bound is not None and check_positive("bound", bound) and not single:
        raise BayeselError("Hoeffding's guarantee holds only for one hold-out split. Give a share, as in folds=0.3.")


def _splits(
    folds: Any,
    observations: Observations,
    repeats: int,
    initial: int | None,
    step: int | None,
    rng: np.random.Generator,
) -> list[Fold]:
    if _is_share(folds):
        return hold_outs(observations.count, float(folds), repeats, rng)
    if isinstance(folds, Real):
        return k_folds(observations.count, check_count("folds, unless a share below 1,", folds, 2), repeats, rng)
    if repeats > 1:
        raise BayeselError("repeats applies only to random splits, given as a count or a share. Leave it out.")
    if not isinstance(folds, str):
        return labelled_folds(observations.fold_labels(folds))
    check_choice("folds, unless a number or labels,", folds, ("loo", "forward"))
    if folds == "loo":
        return labelled_folds(np.arange(observations.count))
    times = observations.times()
    length = int(times.max()) + 1
    initial = length // 2 if initial is None else check_count("initial", initial)
    step = max(math.ceil((length - initial) / FORWARD_FOLDS), 1) if step is None else check_count("step", step)
    return forward_folds(times, initial, step)


def _entrant(name: str, model: Any, observations: Observations, score: str, options: Options) -> Entrant:
    """It holds only its own model and data, since it may go to a worker."""
    if not isinstance(model, Subject):
        rows = observations.rows
        return lambda report: EstimatorContestant(model, rows, score, options.generator(f"estimator {name}"))
    units = observations.units[name]
    return lambda report: ModelContestant(Scorer(model, options.renamed(name), report), units, score)


def _run(splits: list[Fold], count: int, enter: Entrant, report: Report) -> _Outcome:
    totals, largest = np.zeros(count), 0.0
    try:
        contestant = enter(portion(report, 0, FIRST_FIT_SHARE))
        for done, fold in enumerate(splits, start=1):
            scores = contestant.score(fold)
            totals[fold.test] += scores
            largest = max(largest, float(np.abs(scores).max()))
            report("folds", FIRST_FIT_SHARE + (1 - FIRST_FIT_SHARE) * done / len(splits))
    except Exception as error:  # whatever one model raises, the other models' work is kept
        reason = str(error) if isinstance(error, BayeselError) else f"{type(error).__name__}: {error}"
        return _Outcome(None, [f"No score: {reason}"])
    doubts = contestant.doubts[:1]
    if unscored := int(np.sum(~np.isfinite(totals))):
        doubts.append(f"{unscored} held-out observation(s) are impossible under the fit, or have no finite prediction.")
    return _Outcome(totals, doubts, largest)


def _require_any_score(outcomes: Mapping[str, _Outcome], count: int) -> None:
    if sum(outcome.totals is None for outcome in outcomes.values()) == count:
        raise BayeselError("\n".join(f"Model {name!r}: {outcome.doubts[0]}" for name, outcome in outcomes.items()))


def _result(
    outcomes: Mapping[str, _Outcome],
    splits: list[Fold],
    repeats: int,
    score: str,
    observations: Observations,
    bound: float | None,
    alpha: float,
) -> CrossValidation:
    counts = np.bincount(np.concatenate([fold.test for fold in splits]), minlength=observations.count)
    tested = np.flatnonzero(counts)
    columns = {name: np.nan if x.totals is None else x.totals[tested] / counts[tested] for name, x in outcomes.items()}
    pointwise = pd.DataFrame(columns, index=pd.Index(tested, name="observation"))
    reliable = pd.Series({name: not outcome.doubts for name, outcome in outcomes.items()})
    table = summarise(pointwise, counts[tested] / repeats, score == "squared_error", reliable)
    guarantee = None if bound is None else _guarantee(outcomes, bound, alpha, len(tested))
    notes = {name: (*x.doubts, *filter(None, [observations.notes.get(name)])) for name, x in outcomes.items()}
    return CrossValidation(table, pointwise, tuple(fold.test for fold in splits), score, notes, guarantee)


def _guarantee(outcomes: Mapping[str, _Outcome], bound: float, alpha: float, tested: int) -> Guarantee | None:
    """None if a score breaks the bound, which then joins that model's doubts."""
    broken = {name: outcome for name, outcome in outcomes.items() if outcome.largest > bound}
    for outcome in broken.values():
        outcome.doubts.append(f"A score of size {outcome.largest:.3g} exceeds the bound, so there is no guarantee.")
    scored = sum(outcome.totals is not None for outcome in outcomes.values())
    return None if broken else Guarantee(bound, alpha, scored, tested)
