"""How often each criterion picks each model, by simulation."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesel.arguments import RandomSeed, check_count, check_counts
from bayesel.comparison.compare import checked_criteria
from bayesel.comparison.replication import Build, Outcome, Replicator, Simulate
from bayesel.comparison.selection_result import SelectionStudy
from bayesel.comparison.weighting import CRITERIA, checked_priors, log_weights
from bayesel.criteria.options import BUDGET, checked_options, working
from bayesel.criteria.tasks import run_tasks
from bayesel.errors import BayeselError, BayeselWarning, quoted

TOLERANCE, DRAWS = 0.05, 1000
TASK_REPLICATIONS = 20

type Outcomes = dict[tuple[int, int], dict[str, Outcome]]
"""By size and replication, then by model."""


def selection_study(
    build: Build,
    simulate: Simulate,
    sizes: Iterable[int],
    replications: int = 200,
    *,
    criteria: Iterable[str] = ("evidence", "bic", "aic"),
    model_priors: Mapping[str, float] | None = None,
    tolerance: float = TOLERANCE,
    budget: int = BUDGET,
    check_data: bool = True,
    executor: Executor | None = None,
    cores: int | None = None,
    backend: str = "numpy",
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> SelectionStudy:
    """Simulate data sets of each size, and count how often each criterion picks each model.

    Parameters
    ----------
    build
        Takes one data set and returns the models by name, as `compare` takes them.
    simulate
        Takes a size and a NumPy generator, and returns one data set, of any type.
    sizes, replications
        The sizes to study, and the number of data sets of each.
    criteria
        Any that `compare` takes, except ``"stacking"``.
    model_priors, tolerance, budget, check_data, cores, backend
        As in `compare`. Picking a winner takes less precision than reporting an evidence.
    executor
        Any `concurrent.futures.Executor`, to run the replications on. The result is the same.
    """
    if not callable(build) or not callable(simulate):
        raise BayeselError("build and simulate must be functions: build(data) and simulate(n, rng).")
    counts, replications = check_counts("sizes", sizes), check_count("replications", replications)
    if "stacking" in (chosen := checked_criteria(criteria)):
        raise BayeselError("Stacking mixes the models and picks none. Use 'loo'.")
    options = checked_options(random_seed, "auto", tolerance, budget, DRAWS, cores=cores, backend=backend)
    options = replace(options, settings=replace(options.settings, spare_work=0))
    tasks = {
        f"n = {size}, from {first}": (size, range(first, min(first + TASK_REPLICATIONS, replications)))
        for size in counts
        for first in range(0, replications, TASK_REPLICATIONS)
    }
    outcomes: Outcomes = {}
    with working(progressbar, options.hardware) as report:
        replicator = Replicator(build, simulate, chosen, options, check_data)
        for task, found in run_tasks(replicator, tasks, executor, report):
            size, numbers = tasks[task]
            outcomes |= {(size, number): outcome for number, outcome in zip(numbers, found, strict=True)}
            for outcome in found:  # now, so that a mistake does not wait for the whole study
                checked_priors(model_priors, _same_names(outcome, next(iter(outcomes.values()))))
    outcomes = dict(sorted(outcomes.items()))
    priors = checked_priors(model_priors, list(next(iter(outcomes.values()))))
    picks = pd.DataFrame({name: _picks(outcomes, name, priors) for name in chosen}).rename_axis(["n", "replication"])
    notes = {name: _notes([outcome[name] for outcome in outcomes.values()], chosen) for name in priors.index}
    for name, own in notes.items():
        for note in own:
            warnings.warn(f"Model {name!r}: {note}", BayeselWarning, stacklevel=2)
    return SelectionStudy(_table(picks, outcomes, list(priors.index)), picks, notes)


def _same_names(outcome: Mapping[str, Outcome], first: Mapping[str, Outcome]) -> list[str]:
    if outcome.keys() != first.keys():
        raise BayeselError(
            f"build must name the same models for every data set, but gave {quoted(first)}, and then {quoted(outcome)}."
        )
    return list(first)


def _picks(outcomes: Outcomes, criterion: str, priors: pd.Series) -> pd.Series:
    """The first of equals; None where a model lacks the score, since the others' ranking would not be the question."""
    rule = CRITERIA[criterion]
    scores = np.array([[outcome[name].scores[criterion] for name in priors.index] for outcome in outcomes.values()])
    table = pd.DataFrame({rule.score: scores.ravel()}, np.tile(priors.index, len(scores)))
    logs = log_weights(table, rule, priors).to_numpy().reshape(scores.shape)
    names = np.where(np.isnan(logs).any(axis=1), None, priors.index.to_numpy()[logs.argmax(axis=1)])
    return pd.Series(names, pd.MultiIndex.from_tuples(outcomes), dtype=object)


def _table(picks: pd.DataFrame, outcomes: Outcomes, names: Sequence[str]) -> pd.DataFrame:
    rows = {}
    for criterion in picks:
        for size, own in picks[criterion].groupby("n"):
            decided = own.dropna()
            doubted = any(criterion in x.doubted for key in decided.index for x in outcomes[key].values())
            for name in names:
                share = (decided == name).mean()
                error = np.sqrt(share * (1 - share) / max(len(decided), 1))
                rows[criterion, size, name] = share, error, len(decided), len(decided) > 0 and not doubted
    index = pd.MultiIndex.from_tuples(rows, names=["criterion", "n", "model"])
    return pd.DataFrame(list(rows.values()), index, ["share", "share_se", "replications", "reliable"])


def _notes(outcomes: Sequence[Outcome], criteria: Sequence[str]) -> tuple[str, ...]:
    notes = []
    for criterion in criteria:
        label = CRITERIA[criterion].label
        if reasons := [outcome.failures[criterion] for outcome in outcomes if criterion in outcome.failures]:
            notes.append(
                f"It had no {label} for {len(reasons)} of {len(outcomes)} data sets, which that criterion's shares "
                f"leave out. ({reasons[0]})"
            )
        if doubted := sum(criterion in outcome.doubted for outcome in outcomes):
            notes.append(f"Its {label} was unreliable for {doubted} of {len(outcomes)} data sets, which are counted.")
    return tuple(notes)
