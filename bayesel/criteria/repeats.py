"""Quick scores for a model that is met again and again with other data.

They are tried only if two examples, scored in full, each had one smooth peak, and given only if
these data have one too. Everything else is left to the general route.
"""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bayesel.criteria.scorer import Scorer
from bayesel.errors import BayeselError
from bayesel.model.subject import Subject
from bayesel.model.templates import Template
from bayesel.numerics.arrays import Array
from bayesel.numerics.information import information_criteria
from bayesel.numerics.modes import SCREENED_DRAWS, agree, climb_from, objective_of
from bayesel.numerics.neighbours import around_peak, moved, particles_for
from bayesel.numerics.optimisation import Optimum, Shape
from bayesel.numerics.sweep import LEAST_BUDGET
from bayesel.numerics.target import Target

MOST_OBSERVATIONS, MOST_DIMENSIONS = 2000, 20  # beyond which a model's own programs repay their building
CLIMBS = 3
AT_MAXIMUM_LIKELIHOOD, AT_MODE = frozenset({"aic", "aicc", "bic"}), frozenset({"laplace", "evidence"})


class Repeats:
    def __init__(self, example: Scorer, other: Scorer, criteria: Collection[str]) -> None:
        self._example, self._template = example.subject, Template(example.subject, other.subject)
        self._criteria = set(criteria) & _plain_criteria(example, criteria) & _plain_criteria(other, criteria)
        if self._template.prior_varies and any(parameter.parents for parameter in self._example.space.parameters):
            self._criteria -= AT_MODE  # a parent's new prior might reach values at which its child's is invalid
        self._settings = replace(example.options.settings, budget=min(example.options.settings.budget, LEAST_BUDGET))
        self._starts = example.subject.density.draw_prior(SCREENED_DRAWS, example.options.generator("starts"))

    def scores(self, subject: Subject, rng: np.random.Generator) -> dict[str, float]:
        """Some columns of a comparison's table, perhaps none."""
        if not self._criteria or (target := self._template.target(subject)) is None:
            return {}
        if subject.n_units > MOST_OBSERVATIONS or subject.space.dim > MOST_DIMENSIONS:
            target = subject.density
        columns: dict[str, float] = {}
        with np.errstate(all="ignore"):
            if self._criteria & AT_MAXIMUM_LIKELIHOOD and (peak := self._lone_peak(target, False, rng)):
                columns |= information_criteria(peak.value, subject.space.dim, subject.n_obs or math.nan)
                columns["log_evidence_bic"] = -columns["bic"] / 2
            if self._criteria & AT_MODE and subject.prior == self._example.prior:
                columns |= self._evidences(target, rng)
        return {name: float(value) for name, value in columns.items()}

    def _evidences(self, target: Target, rng: np.random.Generator) -> dict[str, float]:
        if (peak := self._lone_peak(target, True, rng)) is None:
            return {}
        columns = {"log_evidence_laplace": peak.log_volume}
        if "evidence" in self._criteria and not len(peak.point):
            columns["log_evidence"] = peak.value
        elif "evidence" in self._criteria:
            points, log_weights = around_peak(target, peak, particles_for(target), rng)
            if found := moved(target, points, log_weights, self._starts, self._settings, rng):
                columns["log_evidence"] = found.integral.log_value
        return columns

    def _lone_peak(self, target: Target, with_prior: bool, rng: np.random.Generator) -> Optimum | None:
        objective = objective_of(target, with_prior)
        if not self._example.space.dim:
            point: Array = np.empty(0)
            value = float(objective.values(point[None])[0])
            return Optimum(point, value, Shape.REGULAR, np.empty((0, 0))) if value > -math.inf else None
        optima = climb_from(objective, self._starts, CLIMBS, rng, scattered=True)
        return optima[0] if len(optima) > 1 and agree(optima) else None


def _plain_criteria(scorer: Scorer, criteria: Collection[str]) -> frozenset[str]:
    """Those for which an example has one smooth peak and, if it matters, a prior that is normalised as it stands."""
    subject, plain = scorer.subject, frozenset[str]()
    with suppress(BayeselError):  # the general route will give the reason
        if AT_MODE & set(criteria) and _normalised(subject) and scorer.laplace.reliable:
            plain |= AT_MODE
    with suppress(BayeselError):
        if AT_MAXIMUM_LIKELIHOOD & set(criteria) and scorer.mle.fit.one_peak and scorer.mle.fit.regular:
            plain |= AT_MAXIMUM_LIKELIHOOD
    return plain


def _normalised(subject: Subject) -> bool:
    prior = subject.prior
    return not (prior.improper or prior.potentials or subject.unverified or any(prior.log_masses.values()))
