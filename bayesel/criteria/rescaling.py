"""One model's evidence as the widths of its priors are multiplied by a scale."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from bayesel.criteria.sampling import integrate_posterior, log_prior_mass, posterior_settings
from bayesel.criteria.scorer import Scorer
from bayesel.errors import BayeselError, as_sentence
from bayesel.model.widening import Widening
from bayesel.numerics.integration import Integral
from bayesel.numerics.sweep import Reached, Stop, run_in_full, step, sweep
from bayesel.progress import Report, portion, silent


@dataclass(frozen=True)
class Rescaled:
    log_evidence: float
    log_evidence_se: float
    method: str
    doubts: tuple[str, ...] = ()


class Rescaling:
    def __init__(self, scorer: Scorer, var_names: Collection[str] | None) -> None:
        subject, evidence = scorer.subject, scorer.evidence
        integral = replace(scorer.sampled.integral, draws=scorer.sampled.posterior.points)
        self.widening = Widening(subject, var_names, integral.draws)
        self._options, self._subjects = scorer.options, {1.0: subject}
        self._settings = posterior_settings(subject, scorer.options)
        self._reached = {1.0: Reached(self._stop(1.0), integral, evidence.method)}
        doubts = () if evidence.reliable else evidence.notes
        self._results = {1.0: Rescaled(evidence.log_evidence, evidence.se, evidence.method, doubts)}

    def follow(self, scales: Iterable[float], report: Report) -> None:
        """Outwards from the priors as they are, in both directions."""
        rising = sorted(scales) if self.widening.scaled else []
        for half, side in enumerate(([x for x in rising if x > 1], [x for x in rising[::-1] if x < 1])):
            stops, rng = list(map(self._stop, side)), self._options.generator(f"scales {half}")
            found = sweep(self._reached[1.0], stops, self._settings, rng, portion(report, half / 2, (half + 1) / 2))
            self._reached |= zip(side, found, strict=True)

    def at(self, scale: float) -> Rescaled:
        """`scale` must lie within the range that was followed."""
        if not self.widening.scaled:
            return self._results[1.0]
        if scale not in self._reached:
            self._reached[scale] = self._between(scale)
        if scale not in self._results:
            self._results[scale] = self._normalised(scale)
        return self._results[scale]

    def _between(self, scale: float) -> Reached:
        """From the next wider priors, whose posterior covers more."""
        stop, wider = self._stop(scale), self._reached[min(x for x in self._reached if x > scale)]
        narrower = self._reached[max(x for x in self._reached if x < scale)]
        found = step([narrower, wider], stop, self._settings, self._options.generator(f"between {scale!r}"))
        return found or run_in_full(stop, silent)

    def _normalised(self, scale: float) -> Rescaled:
        found = self._reached[scale]
        try:
            log_mass, mass_se = log_prior_mass(self._subjects[scale], self._options.renamed(repr(scale)), silent)
        except BayeselError as error:
            return Rescaled(math.nan, math.nan, found.method, (as_sentence(error),))
        integral = found.integral
        return Rescaled(integral.log_value - log_mass, math.hypot(integral.se, mass_se), found.method, integral.doubts)

    def _stop(self, scale: float) -> Stop:
        if scale not in self._subjects:
            self._subjects[scale] = self.widening.at(scale)
        subject = self._subjects[scale]

        def run(report: Report) -> Integral:
            try:
                return integrate_posterior(subject, self._settings, self._options.generator(f"scale {scale!r}"), report)
            except BayeselError as error:  # a narrow prior may rule the data out, and the other scales still stand
                return Integral(math.nan, math.nan, np.empty((0, subject.space.dim)), (as_sentence(error),))

        return Stop(subject.density, run, subject.space if self.widening.moves_bounds else None)
