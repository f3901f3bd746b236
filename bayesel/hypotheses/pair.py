"""The two fits that a nested test compares."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesel.comparison.alignment import Alignment, align, pairing, record_of
from bayesel.criteria.fit import Fit
from bayesel.criteria.options import Options
from bayesel.criteria.scorer import Scorer
from bayesel.errors import BayeselError, naming
from bayesel.hypotheses.restriction import Equations, LinearRestriction, restricted_fit
from bayesel.model.responses import Responses
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Indices
from bayesel.numerics.modes import objective_of
from bayesel.numerics.optimisation import Shape, maximise
from bayesel.progress import Report

ROUNDING = 1e-4  # of a log likelihood whose maximum is only a limit


@dataclass(frozen=True, eq=False)
class Pair:
    null: Fit
    full: Fit
    alignment: Alignment
    equations: Equations | None = None

    @property
    def df(self) -> int:
        return self.full.dim - self.null.dim

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(f"Model {name!r}: {note}" for name, note in self.alignment.notes.items())

    @property
    def likelihood_ratio(self) -> float:
        statistic = 2 * (self.full.optimum.value - self.null.optimum.value)
        if statistic < -2 * ROUNDING:
            raise BayeselError(
                f"The null model fits better than the full one, by {-statistic / 2:.4g} in log likelihood, so it is "
                "not nested in it. Check that the full model's priors allow the null's values, or use compare."
            )
        return max(statistic, 0.0)

    @cached_property
    def responses(self) -> tuple[Responses, Responses]:
        with naming("full"):
            full = Responses(self.full.subject)
        with naming("null"):
            return full if self.equations else Responses(self.null.subject), full

    @cached_property
    def order(self) -> Indices:
        """Where each of the full model's recorded values is among the null's."""
        null, full = record_of("null", self.null.subject), record_of("full", self.full.subject)
        assert null is not None and full is not None
        return pairing(full, null)

    def climbed_from(self, start: np.ndarray, rng: np.random.Generator) -> "Pair":
        """With the full model's search resumed from a point at which it equals the null."""
        full = self.full
        optimum = maximise(objective_of(full.subject.density, with_prior=False), start, full.scale, rng)
        if optimum.shape is Shape.UNBOUNDED or optimum.value <= full.optimum.value:
            return self
        return replace(self, full=replace(full, optimum=optimum, one_peak=False))


def fit_pair(null: Any, full: Any, options: Options, report: Report) -> Pair:
    """`null` is a model, or a restriction on `full`."""
    if isinstance(null, Mapping | LinearRestriction):
        with naming("full"):
            return fit_restricted(null, full, options, report)
    subjects = {}
    for name, model in {"null": null, "full": full}.items():
        with naming(name):
            subjects[name] = Subject(model)
    alignment, fits = align(subjects), {}
    for name, subject in subjects.items():
        with naming(name):
            fits[name] = Scorer(subject, options.renamed(name), report).mle.fit
    pair = Pair(fits["null"], fits["full"], alignment)
    if pair.df <= 0:
        raise BayeselError(
            f"The full model must have more parameters than the null, but has {pair.full.dim} against "
            f"{pair.null.dim}. Give the smaller model first; for models that are not nested, use compare."
        )
    return pair


def fit_restricted(null: Any, model: Any, options: Options, report: Report) -> Pair:
    subject, rng = Subject(model), options.generator("null")
    equations = Equations(subject, null)
    full = Scorer(subject, options.renamed("full"), report).mle.fit
    units = dict.fromkeys(("null", "full"), np.arange(subject.n_units))
    pair = Pair(restricted_fit(full, equations, rng), full, Alignment(units, {}), equations)
    return pair.climbed_from(pair.null.point, rng) if pair.null.optimum.value > full.optimum.value + ROUNDING else pair
