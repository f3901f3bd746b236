"""How a comparison depends on the widths of its priors."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial

import numpy as np
import pandas as pd

from bayesel.arguments import check_positive, listed
from bayesel.comparison.sensitivity_result import PriorSensitivity
from bayesel.comparison.weighting import with_probabilities
from bayesel.criteria.options import working
from bayesel.criteria.rescaling import Rescaling
from bayesel.criteria.scorer import Scorer
from bayesel.errors import BayeselError, BayeselWarning, naming, quoted
from bayesel.progress import portion

SCALES = (0.1, 0.2, 0.5, 1, 2, 5, 10)
FURTHEST_SCALE = 1e6
CLEAR_LEAD = 3.0  # standard errors
MOST_REFINEMENTS = 8
COLUMNS = ["probability", "probability_se", "log_evidence", "log_evidence_se", "reliable", "method"]

type TableAt = Callable[[float], pd.DataFrame]


def prior_sensitivity(
    scorers: Mapping[str, Scorer],
    model_priors: pd.Series,
    scales: Iterable[float],
    var_names: str | Iterable[str] | None,
    progressbar: bool,
) -> PriorSensitivity:
    grid, names, rescalings = _checked_scales(scales), _checked_names(var_names, scorers), {}
    with working(progressbar, next(iter(scorers.values())).options.hardware) as report:
        for name, scorer in scorers.items():
            with naming(name):
                rescalings[name] = Rescaling(scorer, names)
                _require_scalable(rescalings[name], names)
        for done, (name, rescaling) in enumerate(rescalings.items()):
            with naming(name):
                rescaling.follow(grid, portion(report, done / len(scorers), (done + 1) / len(scorers), f"{name}: "))
        table_at = cache(partial(_table_at, rescalings, model_priors))
        table = pd.concat({scale: table_at(scale)[COLUMNS] for scale in grid}, names=["scale", "model"])
        changes = pd.DataFrame(_changes(table_at, sorted({*grid, 1.0})), columns=["scale", "below", "above"])
    notes = {}
    for name, rescaling in rescalings.items():
        doubts = [f"At scale {scale:.4g}: {doubt}" for scale in grid for doubt in rescaling.at(scale).doubts]
        for doubt in doubts:
            warnings.warn(f"Model {name!r}: {doubt}", BayeselWarning, stacklevel=3)
        notes[name] = (*_scaling_notes(rescaling), *doubts)
    return PriorSensitivity(table, changes, {name: tuple(x.widening.scaled) for name, x in rescalings.items()}, notes)


def _checked_scales(scales: Iterable[float]) -> list[float]:
    grid = {check_positive("Each of `scales`", scale) for scale in listed("scales", scales)}
    if not 1 / FURTHEST_SCALE <= min(grid) <= max(grid) <= FURTHEST_SCALE:
        raise BayeselError(f"scales must lie between {1 / FURTHEST_SCALE:g} and {FURTHEST_SCALE:g}.")
    return sorted({1.0 if math.isclose(scale, 1, rel_tol=1e-12) else scale for scale in grid})


def _checked_names(var_names: str | Iterable[str] | None, scorers: Mapping[str, Scorer]) -> frozenset[str] | None:
    if var_names is None:
        return None
    names = list(var_names) if isinstance(var_names, Iterable) and not isinstance(var_names, str) else [var_names]
    subjects = [scorer.subject for scorer in scorers.values()]
    known = dict.fromkeys(subject.label(name) for subject in subjects for name in subject.graph.parameters)
    if not names or (unknown := [name for name in names if not isinstance(name, str) or name not in known]):
        fault = f"no model has a prior on {quoted(unknown)}" if names else "it is empty"
        raise BayeselError(f"var_names cannot be used, because {fault}. The parameters are {quoted(known) or 'none'}.")
    return frozenset(names)


def _require_scalable(rescaling: Rescaling, names: frozenset[str] | None) -> None:
    for name, reason in rescaling.widening.skipped.items() if names else ():
        raise BayeselError(
            f"{name!r} {reason}. Leave it out of `var_names`, or compare models built with other priors."
        )


def _scaling_notes(rescaling: Rescaling) -> list[str]:
    widening = rescaling.widening
    notes = [f"Scaled {quoted(widening.scaled)}." if widening.scaled else "No prior was scaled."]
    notes += [f"{name!r} {reason}." for name, reason in widening.skipped.items()]
    if widening.flat:
        notes.append(
            f"The prior of {quoted(widening.flat)} is no narrower than flat, so only scales below 1 change it."
        )
    if potentials := widening.subject.prior.potentials:
        notes.append(f"The Potential {quoted(potentials)} cannot be scaled; the prior is renormalised around it.")
    return notes


def _table_at(rescalings: Mapping[str, Rescaling], model_priors: pd.Series, scale: float) -> pd.DataFrame:
    table = pd.DataFrame([rescaling.at(scale) for rescaling in rescalings.values()], list(rescalings))
    table = table.assign(reliable=table["doubts"].map(len) == 0)
    with np.errstate(divide="ignore"):
        return with_probabilities(table, model_priors).assign(score=table["log_evidence"] + np.log(model_priors))


def _changes(table_at: TableAt, grid: Sequence[float]) -> list[tuple[float, str, str]]:
    """A lead within Monte Carlo error is no change."""
    changes: list[tuple[float, str, str]] = []
    known = [scale for scale in grid if table_at(scale)["probability"].notna().all()]
    low, leader = (known[0], table_at(known[0])["score"].idxmax()) if known else (1.0, "")
    for scale in known:
        rival = table_at(scale)["score"].idxmax()
        if rival == leader:
            low = scale
        elif _lead(table_at(scale), rival, leader) > CLEAR_LEAD:
            changes += _crossings(table_at, low, scale, leader, rival)
            low, leader = scale, rival
    return changes


def _lead(table: pd.DataFrame, first: str, second: str) -> float:
    """In standard errors."""
    return (table["score"][first] - table["score"][second]) / (
        math.hypot(*table["log_evidence_se"][[first, second]]) + 1e-9
    )


def _crossings(table_at: TableAt, low: float, high: float, below: str, above: str) -> list[tuple[float, str, str]]:
    """By the Illinois variant of false position, in the log of the scale."""

    def excess(scale: float) -> float:
        return table_at(scale)["score"][above] - table_at(scale)["score"][below]

    ends, heights, kept = [low, high], [excess(low), excess(high)], None
    for refinement in range(MOST_REFINEMENTS + 1):
        scale = float(ends[0] * (ends[1] / ends[0]) ** (heights[0] / (heights[0] - heights[1])))
        if refinement == MOST_REFINEMENTS or table_at(scale)["probability"].isna().any():
            break
        table = table_at(scale)
        third = table["score"].idxmax()
        if min(_lead(table, third, below), _lead(table, third, above)) > CLEAR_LEAD:
            return _crossings(table_at, low, scale, below, third) + _crossings(table_at, scale, high, third, above)
        if abs(_lead(table, above, below)) < 1:
            break
        side = int(excess(scale) > 0)
        heights[1 - side] /= 2 if kept == side else 1
        ends[side], heights[side], kept = scale, excess(scale), side
    return [(scale, below, above)]
