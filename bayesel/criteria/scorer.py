"""Every score of one model, each computed when first asked for and sharing the work of the others."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import xarray as xr

from bayesel.criteria.elpd import Elpd, Units, loo, require_separate_observations, waic
from bayesel.criteria.optima import MaximumLikelihood, laplace, maximum_likelihood
from bayesel.criteria.options import Options
from bayesel.criteria.sampling import Sampled, log_prior_mass, sample_posterior
from bayesel.criteria.search import Starts
from bayesel.errors import UndefinedScoreError
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array, Indices
from bayesel.numerics.integration import rough_draws
from bayesel.numerics.tempering import NoStartError
from bayesel.progress import Report, silent


class HasDraws(Protocol):
    @property
    def idata(self) -> xr.DataTree | None: ...


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """The log marginal likelihood of a model under its normalised prior.

    `se` is the Monte Carlo standard error: zero if the value is exact, NaN for an approximation.
    If `reliable` is False, `notes` says which check failed and what to do.
    """

    log_evidence: float
    se: float
    reliable: bool
    method: str
    notes: tuple[str, ...] = ()
    diagnostics: Mapping[str, Any] = field(default_factory=dict)
    _posterior: HasDraws | None = None
    model_notes: tuple[str, ...] = ()  # the candidate's own, which cast no doubt on the number

    @property
    def idata(self) -> xr.DataTree | None:
        """Posterior draws; None for the approximations, which make none."""
        return None if self._posterior is None else self._posterior.idata

    def __repr__(self) -> str:
        error = "" if math.isnan(self.se) else f" ± {self.se:.4f}"
        verdict = "UNRELIABLE" if not self.reliable else "approximate" if math.isnan(self.se) else "reliable"
        head = f"log evidence {self.log_evidence:.4f}{error} ({self.method}, {verdict})"
        return "\n".join([head, *self.notes, *self.model_notes])


class Scorer:
    def __init__(self, subject: Subject, options: Options, report: Report = silent, units: Indices | None = None):
        self.subject, self.options, self.report = subject, options, report
        self.units = np.arange(subject.n_units) if units is None else units
        self._units = Units(self.units)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"report": silent}  # a progress bar stays in its own process

    def adopt(self, sampled: Sampled, evidence: Evidence | None) -> None:
        """Take over what a worker or an earlier run found for this model."""
        self.sampled = sampled
        if evidence is not None:
            self.evidence, diagnostics = evidence, evidence.diagnostics
            self._log_prior_mass = diagnostics["log_prior_mass"], diagnostics["log_prior_mass_se"]

    @cached_property
    def sampled(self) -> Sampled:
        return sample_posterior(self.subject, self.options, self.report)

    @cached_property
    def evidence(self) -> Evidence:
        log_mass, mass_se = self._log_prior_mass
        sampled, integral = self.sampled, self.sampled.integral
        diagnostics = integral.diagnostics | {"log_prior_mass": log_mass, "log_prior_mass_se": mass_se}
        if not self.subject.terms:  # the two integrals are one and the same
            return Evidence(0.0, 0.0, True, "exact", (), diagnostics, sampled.posterior)
        return Evidence(
            integral.log_value - log_mass,
            math.hypot(integral.se, mass_se),
            not integral.doubts,
            sampled.method,
            integral.doubts + sampled.notes,
            diagnostics,
            sampled.posterior,
            self.subject.candidate.notes,
        )

    @cached_property
    def laplace(self) -> Evidence:
        log_mass, _ = self._log_prior_mass
        log_volume, doubts = laplace(self.subject, self._starts(), self.options.generator("laplace"))
        return Evidence(float(log_volume - log_mass), math.nan, not doubts, "laplace", doubts)

    @cached_property
    def bic(self) -> Evidence:
        if math.isnan(self.mle.bic):
            raise UndefinedScoreError(next(note for note in self.mle.notes if note.startswith("BIC")))
        return Evidence(-self.mle.bic / 2, math.nan, True, "bic", self.mle.notes)

    @cached_property
    def mle(self) -> MaximumLikelihood:
        return maximum_likelihood(self.subject, self._starts(), self.options.generator("mle"))

    @cached_property
    def loo(self) -> Elpd:
        require_separate_observations(self.subject)
        return loo(self.sampled, self._units, self.options, self.report)

    @cached_property
    def waic(self) -> Elpd:
        require_separate_observations(self.subject)
        return waic(self.sampled, self._units)

    @property
    def has_draws(self) -> bool:
        return "sampled" in vars(self)

    @cached_property
    def _log_prior_mass(self) -> tuple[float, float]:
        return log_prior_mass(self.subject, self.options, self.report)

    @cached_property
    def _rough_draws(self) -> Array:
        rng, budget = self.options.generator("starts"), self.options.settings.budget
        try:
            return rough_draws(self.subject.posterior_path(), budget, rng, self.report)
        except NoStartError:
            return self.sampled.posterior.points

    def _starts(self) -> Starts:
        return Starts(lambda: self.sampled.posterior.points if self.has_draws else self._rough_draws, self.has_draws)
