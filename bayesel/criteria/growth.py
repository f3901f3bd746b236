"""One model's exact, Laplace and BIC evidence on its first n observations, for each of several n."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesel.criteria.optima import Starts, checked_maximum, laplace_of, require_maximum_likelihood
from bayesel.criteria.options import Options
from bayesel.criteria.sampling import integrate_posterior, log_prior_mass, posterior_settings
from bayesel.errors import BayeselError, UndefinedScoreError, as_sentence
from bayesel.model.prefixes import Prefixes
from bayesel.model.subject import Subject
from bayesel.numerics.information import information_criteria
from bayesel.numerics.modes import SCREENED_DRAWS, distinct_peaks, find_optima, objective_of
from bayesel.numerics.optimisation import Objective, Optimum, Shape, maximise
from bayesel.numerics.proposals.warp import spread
from bayesel.numerics.sweep import Reached, Stop, run_in_full, sweep
from bayesel.progress import Report, portion


@dataclass(frozen=True, eq=False)
class Point:
    columns: dict[str, float | bool | str]
    doubts: tuple[str, ...]
    notes: tuple[str, ...]


def follow_growth(prefixes: Prefixes, sizes: Sequence[int], options: Options, report: Report) -> list[Point]:
    """`sizes` must rise."""
    subject = prefixes.subject
    log_mass, mass_se = log_prior_mass(subject, options, portion(report, 0, 0.05))
    reached = _integrals(prefixes, sizes, options, portion(report, 0.05, 0.8))
    approximations, points = _Approximations(subject, options.generator("maxima")), []
    for done, (size, found) in enumerate(zip(sizes, reached, strict=True)):
        report("maximising", 0.8 + 0.2 * done / len(sizes))
        notes: list[str] = []
        laplace = _or_nan(partial(approximations.laplace, found), notes)
        max_loglik = _or_nan(partial(approximations.max_loglik, found), notes)
        n_obs = size * (subject.n_obs or math.nan) / subject.n_units
        columns: dict[str, float | bool | str] = {
            "log_evidence": found.integral.log_value - log_mass,
            "log_evidence_se": math.hypot(found.integral.se, mass_se),
            "log_evidence_laplace": laplace - log_mass,
            "log_evidence_bic": -information_criteria(max_loglik, subject.space.dim, n_obs)["bic"] / 2,
            "max_loglik": max_loglik,
            "reliable": not found.integral.doubts,
            "method": found.method,
        }
        points.append(Point(columns, found.integral.doubts, tuple(notes)))
    return points


def _integrals(prefixes: Prefixes, sizes: Sequence[int], options: Options, report: Report) -> list[Reached]:
    subject = prefixes.subject
    settings = posterior_settings(subject, options)

    def stop(size: int) -> Stop:
        left_out = prefixes.left_out(size) if size < subject.n_units else None
        rng = options.generator(f"first {size}")
        return Stop(prefixes.target(size), partial(integrate_posterior, subject, settings, rng, left_out=left_out))

    first, *others = stops = list(map(stop, sizes))
    if not subject.space.dim:
        return [Reached(x, x.run(report), "exact") for x in stops]
    start, rng = run_in_full(first, portion(report, 0, 0.1)), options.generator("sweep")
    return [start, *sweep(start, others, settings, rng, portion(report, 0.1, 1))]


def _or_nan(score: Callable[[], tuple[float, Sequence[str]]], notes: list[str]) -> float:
    try:
        value, remarks = score()
    except BayeselError as error:
        value, remarks = math.nan, [as_sentence(error)]
    notes += remarks
    return value


class _Approximations:
    """Takes the sizes in rising order, and searches widely unless one climb ends as the last wide search did."""

    def __init__(self, subject: Subject, rng: np.random.Generator) -> None:
        self._subject, self._rng = subject, rng
        self._shapes: dict[bool, Shape | None] = {}  # with and without the prior; None if there were several peaks
        self._refusal: UndefinedScoreError | None = None
        try:
            require_maximum_likelihood(subject, rng)
        except UndefinedScoreError as error:
            self._refusal = error

    def laplace(self, found: Reached) -> tuple[float, Sequence[str]]:
        return laplace_of(self._subject, lambda: self._optima(found, with_prior=True)[1])

    def max_loglik(self, found: Reached) -> tuple[float, Sequence[str]]:
        if self._refusal is not None:
            raise self._refusal
        objective, optima = self._optima(found, with_prior=False)
        # All the data identify the parameters, but that does not show that the first few do.
        best, _ = checked_maximum(self._subject, objective, optima, Starts(lambda: found.integral.draws, True), False)
        return best.value, []

    def _optima(self, found: Reached, with_prior: bool) -> tuple[Objective, list[Optimum]]:
        target, draws = found.stop.target, found.integral.draws
        objective = objective_of(target, with_prior)
        if found.shortcut is not None and (shape := self._shapes.get(with_prior)):
            start = draws[np.argmax(objective.values(draws[:SCREENED_DRAWS]))]
            if (optimum := maximise(objective, start, spread(draws), self._rng)).shape is shape:
                return objective, [optimum]
        if not (optima := find_optima(objective, target, lambda: draws, True, self._rng)):
            raise UndefinedScoreError("no maximum was found.")
        shapes = {optimum.shape for optimum in optima}
        self._shapes[with_prior] = shapes.pop() if len(shapes) == 1 and len(distinct_peaks(optima)) <= 1 else None
        return objective, optima
