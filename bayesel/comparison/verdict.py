"""What a comparison says, in plain sentences."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from bayesel.comparison.bayes_factor import BayesFactor
from bayesel.comparison.display import TIE
from bayesel.comparison.scoring import Scores
from bayesel.comparison.weighting import CRITERIA, log_weights
from bayesel.errors import quoted


def verdict(
    table: pd.DataFrame,
    criteria: Sequence[str],
    priors: pd.Series,
    scores: Mapping[str, Scores],
    bayes_factor: Callable[[str, str], BayesFactor],
) -> list[str]:
    sentences = _leader(table, priors, bayes_factor) if "evidence" in criteria else []
    if len(table) > 1:
        sentences += _agreement(table, criteria, priors)
    if {"log_evidence", "log_evidence_bic"} <= set(table):
        gaps = (table["log_evidence_bic"] - table["log_evidence"]).dropna()
        if len(gaps):
            span = f"{gaps.min():+.2f}" + (f" to {gaps.max():+.2f}" if len(gaps) > 1 else "")
            sentences.append(f"BIC's log evidence differs from the exact value by {span}.")
    shapes = [row.elpd["loo"].pareto_k.to_numpy() for row in scores.values() if "loo" in row.elpd]
    if (largest := np.fmax.reduce(np.concatenate([[-np.inf], *shapes]))) > -np.inf:
        sentences.append(f"The largest Pareto k in LOO is {largest:.2f}.")
    return sentences


def _leader(table: pd.DataFrame, priors: pd.Series, bayes_factor: Callable[[str, str], BayesFactor]) -> list[str]:
    if table["probability"].isna().any():
        lacking = table.index[table["log_evidence"].isna()]
        return [f"There are no model probabilities, because {quoted(lacking)} has no evidence; see the notes."]
    first = table.iloc[0]
    chance = "above 0.9999" if first.probability > 0.9999 else f"{first.probability:.4f} ± {first.probability_se:.4f}"
    under = "" if priors.nunique() == 1 else " under the given model priors"
    sentences = [f"{table.index[0]!r} is the most probable model{under}, with probability {chance}."]
    if len(table) > 1 and table["log_evidence"].iloc[:2].notna().all():
        sentences.append(f"{bayes_factor(table.index[0], table.index[1])}.")
    if len(unreliable := table.index[~table["reliable"] & table["log_evidence"].notna()]):
        sentences.insert(
            0, f"UNRELIABLE: the evidence of {quoted(unreliable)} failed a check, and so every probability is in doubt."
        )
    return sentences


def _agreement(table: pd.DataFrame, criteria: Sequence[str], priors: pd.Series) -> list[str]:
    backers = defaultdict(list)
    for name in dict.fromkeys("loo" if name == "stacking" else name for name in criteria):
        logs = log_weights(table, CRITERIA[name], priors)
        if logs.notna().all():
            backers[tuple(logs.index[logs >= logs.max() - TIE])].append(CRITERIA[name].label)
    ties = [
        f"{'All the models' if len(best) == len(table) else quoted(best)} tie for best by {', '.join(labels)}."
        for best, labels in backers.items()
        if len(best) > 1
    ]
    sole = {best[0]: ", ".join(labels) for best, labels in backers.items() if len(best) == 1}
    if len(sole) > 1:
        views = "; ".join(f"{model!r} by {labels}" for model, labels in sole.items())
        return [f"The criteria disagree. The best model is {views}.", *ties]
    return [*(f"{model!r} is the best model by {labels}." for model, labels in sole.items()), *ties]
