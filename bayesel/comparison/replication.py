"""One replication of a selection study: simulate data, build the models, and score them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesel.comparison.alignment import align
from bayesel.comparison.compare import checked_models
from bayesel.comparison.scoring import score_model
from bayesel.comparison.weighting import CRITERIA
from bayesel.criteria.options import Options
from bayesel.criteria.repeats import Repeats
from bayesel.criteria.scorer import Scorer
from bayesel.errors import BayeselError, naming
from bayesel.model.subject import Subject
from bayesel.progress import Report, silent

type Build = Callable[[Any], Mapping[str, Any]]
type Simulate = Callable[[int, np.random.Generator], Any]


@dataclass(frozen=True)
class Outcome:
    """One model's scores on one data set, by criterion; each is NaN where it has a failure."""

    scores: dict[str, float]
    failures: dict[str, str]
    doubted: frozenset[str]


@dataclass(eq=False)
class Replicator:
    """A replication depends on its size, its number and the seed alone, whatever was run before it."""

    build: Build
    simulate: Simulate
    criteria: tuple[str, ...]
    options: Options
    check_data: bool
    _repeats: dict[int, dict[str, Repeats]] = field(default_factory=dict)

    def __call__(self, task: tuple[int, range], report: Report) -> list[dict[str, Outcome]]:
        size, numbers = task
        outcomes = []
        for done, number in enumerate(numbers):
            report("", done / len(numbers))
            try:
                outcomes.append(self._replicate(size, number))
            except BayeselError as error:
                raise type(error)(f"In replication {number} at n = {size}: {error}") from error
        return outcomes

    def _replicate(self, size: int, number: int) -> dict[str, Outcome]:
        scorers = self._scorers(size, number)
        if size not in self._repeats:  # the first two data sets are the examples for all
            first, second = (self._scorers(size, example) for example in (0, 1))
            shared = [name for name in first if name in second]
            self._repeats = {size: {name: Repeats(first[name], second[name], self.criteria) for name in shared}}
        repeats = self._repeats[size]
        return {name: self._outcome(scorer, repeats.get(name)) for name, scorer in scorers.items()}

    def _scorers(self, size: int, number: int) -> dict[str, Scorer]:
        options = self.options.keyed(size, number)
        models, subjects = self.build(self.simulate(size, options.generator("data"))), {}
        if not isinstance(models, Mapping):
            raise BayeselError(f"build must return the models by name, in a dict, not a {type(models).__name__}.")
        for name, model in checked_models(models).items():
            with naming(name):
                subjects[name] = Subject(model)
        units = align(subjects).units if self.check_data else {}
        return {name: Scorer(x, options.renamed(name), units=units.get(name)) for name, x in subjects.items()}

    def _outcome(self, scorer: Scorer, repeats: Repeats | None) -> Outcome:
        quick = repeats.scores(scorer.subject, scorer.options.generator("repeat")) if repeats else {}
        rest = [name for name in self.criteria if np.isnan(quick.get(CRITERIA[name].score, np.nan))]
        general = score_model(scorer, rest, silent)
        columns = general.columns | quick
        scores = {name: float(columns.get(CRITERIA[name].score, np.nan)) for name in self.criteria}
        lacking = [name for name in rest if np.isnan(scores[name])]
        failures = {name: general.failures.get(name) or " ".join(general.notes) for name in lacking}
        return Outcome(scores, failures, frozenset(general.doubted.intersection(rest)))
