"""One model's row of the table. A score that fails is NaN with its reason, and the others are kept."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from arviz_stats.utils import ELPDData

from bayesel.comparison.weighting import CRITERIA
from bayesel.criteria.scorer import Evidence, Scorer
from bayesel.errors import BayeselError, UndefinedScoreError, as_sentence
from bayesel.progress import Report, portion


@dataclass(eq=False)
class Scores:
    columns: dict[str, float | bool] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # those of the notes that the user must not miss
    failures: dict[str, str] = field(default_factory=dict)  # by criterion
    doubted: set[str] = field(default_factory=set)  # criteria whose score is given but unreliable
    evidence: Evidence | None = None
    elpd: dict[str, ELPDData] = field(default_factory=dict)
    mishap: bool = False  # whether a score failed for a reason that another run might not meet

    def note(self, messages: Sequence[str], warn: bool = False) -> None:
        for listed in (self.notes, self.warnings) if warn else (self.notes,):
            listed += [message for message in dict.fromkeys(messages) if message not in listed]


def score_model(scorer: Scorer, criteria: Sequence[str], report: Report) -> Scores:
    scores = Scores(notes=list(scorer.subject.candidate.notes))
    # Sampling comes first, so that its draws can start the searches for a maximum.
    steps = [(names, step, span) for names, step, span in _STEPS if set(names) & set(criteria)]
    for names, step, span in steps:
        scorer.report = portion(report, *span)
        try:
            step(scorer, scores)
        except Exception as error:  # whatever one model's graph raises, the other models' work is kept
            labels = ", ".join(CRITERIA[name].label for name in names if name in criteria)
            reason = str(error) if isinstance(error, BayeselError) else f"{type(error).__name__}: {error}"
            expected = isinstance(error, UndefinedScoreError)
            reason = as_sentence(error) if expected else f"No {labels}: {reason}"
            scores.mishap |= not expected
            scores.failures |= dict.fromkeys(names, reason)
            scores.note([reason], warn=not expected or "evidence" in names)
    scores.columns["n_obs"] = scorer.subject.n_obs or math.nan
    return scores


def _evidence(scorer: Scorer, scores: Scores) -> None:
    scores.evidence = result = scorer.evidence
    scores.columns |= {"log_evidence": result.log_evidence, "log_evidence_se": result.se, "reliable": result.reliable}
    scores.note(result.notes, warn=True)
    scores.doubted |= set() if result.reliable else {"evidence"}


def _laplace(scorer: Scorer, scores: Scores) -> None:
    scores.columns["log_evidence_laplace"] = scorer.laplace.log_evidence
    scores.note(scorer.laplace.notes)
    scores.doubted |= set() if scorer.laplace.reliable else {"laplace"}


def _fit(scorer: Scorer, scores: Scores) -> None:
    fit = scorer.mle
    scores.columns |= {name: getattr(fit, name) for name in ("aic", "aicc", "bic", "max_loglik", "n_params")}
    scores.columns["log_evidence_bic"] = -fit.bic / 2
    scores.note(fit.notes)


def _elpd(kind: str) -> Callable[[Scorer, Scores], None]:
    def step(scorer: Scorer, scores: Scores) -> None:
        result, sampled = getattr(scorer, kind), scorer.sampled
        scores.elpd[kind] = result.data
        scores.columns |= {f"elpd_{kind}": result.data.elpd, f"elpd_{kind}_se": result.data.se}
        scores.note(sampled.integral.doubts + sampled.notes + result.doubts, warn=True)
        scores.note(result.notes)
        if sampled.integral.doubts or result.doubts:
            scores.doubted |= {"loo", "stacking"} if kind == "loo" else {kind}

    return step


_STEPS = (
    (("evidence",), _evidence, (0.0, 0.6)),
    (("loo", "stacking"), _elpd("loo"), (0.6, 0.9)),
    (("waic",), _elpd("waic"), (0.9, 0.95)),
    (("laplace",), _laplace, (0.95, 0.97)),
    (("bic", "aic", "aicc"), _fit, (0.97, 1.0)),
)
