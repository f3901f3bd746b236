"""A comparison under way, which keeps each model's results as they come."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from bayesel.comparison.alignment import Alignment, align
from bayesel.comparison.posteriors import Posteriors
from bayesel.comparison.record import Record, for_file, record_of, resume
from bayesel.comparison.result import Comparison
from bayesel.comparison.scoring import Scores, score_model
from bayesel.comparison.storage.checkpoint import Checkpoint
from bayesel.comparison.table import table_of
from bayesel.comparison.weighting import checked_priors
from bayesel.criteria.options import Options
from bayesel.criteria.scorer import Scorer
from bayesel.criteria.tasks import run_tasks
from bayesel.errors import naming, quoted
from bayesel.model.subject import Subject
from bayesel.progress import Report, portion


class Run:
    def __init__(self, criteria: tuple[str, ...], priors: pd.Series, progressbar: bool) -> None:
        self._criteria, self._priors, self._progressbar = criteria, priors, progressbar
        self._scorers: dict[str, Scorer] = {}
        self._notes: dict[str, str] = {}  # which depend on the other models, so are in no checkpoint
        self.scores: dict[str, Scores] = {}

    def prepare(self, models: Mapping[str, Any], options: Options, check_data: bool) -> None:
        """Refuse what cannot be compared, before any long work."""
        subjects = {}
        for name, model in models.items():
            with naming(name):
                subjects[name] = Subject(model)
        unchecked = Alignment({}, dict.fromkeys(models, "Its data were not checked."))
        alignment = align(subjects) if check_data else unchecked
        self._notes = alignment.notes
        for name, subject in subjects.items():
            self._scorers[name] = Scorer(subject, options.renamed(name), units=alignment.units.get(name))

    def score(self, executor: Executor | None, checkpoint: Checkpoint | None, report: Report) -> None:
        # Looking a model up may evaluate it, so without workers that waits until the earlier ones are safe.
        rounds = [[name] for name in self._scorers] if executor is None else [list(self._scorers)]
        task = partial(_score, self._criteria, checkpoint is not None)
        for done, names in enumerate(rounds):
            rest = {x: self._scorers[x] for x in names if checkpoint is None or not self._resumed(x, checkpoint)}
            part = portion(report, done / len(rounds), (done + 1) / len(rounds))
            for name, record in run_tasks(task, rest, executor, part):
                self._keep(name, record)
                if checkpoint is not None and not record.scores.mishap:
                    checkpoint.store(name, record)

    def result(self) -> Comparison:
        return self._comparison(self._priors, [])

    def partial(self) -> Comparison | None:
        if not self.scores:
            return None
        names = [name for name in self._scorers if name in self.scores]
        left = [name for name in self._scorers if name not in self.scores]
        notes = [f"The run was cut short, so the probabilities and weights leave out {quoted(left)}."] if left else []
        if ruled_out := not self._priors[names].any():
            notes.append("Every finished model has a prior of zero, so they are given equal priors instead.")
        return self._comparison(checked_priors(None if ruled_out else self._priors[names], names), notes)

    def _resumed(self, name: str, checkpoint: Checkpoint) -> bool:
        scorer = self._scorers[name]
        if (record := checkpoint.find(name, scorer)) is not None:
            scorer.options = replace(scorer.options, entropy=record.options.entropy)
            self._keep(name, record)
        return record is not None

    def _keep(self, name: str, record: Record) -> None:
        self.scores[name] = resume(self._scorers[name], replace(record, idata=None))

    def _comparison(self, priors: pd.Series, notes: list[str]) -> Comparison:
        scorers, scores = {name: self._scorers[name] for name in priors.index}, {}
        for name in scorers:
            scores[name] = replace(self.scores[name], notes=list(self.scores[name].notes))
            scores[name].note([*filter(None, [self._notes.get(name)]), *notes])
        table, seed = table_of(scores, self._criteria, priors), min(x.options.entropy[0] for x in scorers.values())
        return Comparison(table, self._criteria, priors, Posteriors(scorers, self._progressbar), scores, seed)


def _score(criteria: tuple[str, ...], to_store: bool, scorer: Scorer, report: Report) -> Record:
    scores = score_model(scorer, criteria, report)
    return for_file(scorer, scores, whole=False) if to_store and not scores.mishap else record_of(scorer, scores)
