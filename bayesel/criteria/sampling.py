"""The two integrals behind the evidence: of the posterior, and of the prior where that is not one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayesel.criteria.options import Options
from bayesel.errors import BayeselError, UndefinedScoreError, quoted
from bayesel.model.density import Density
from bayesel.model.posterior import Posterior, read_draws, unusable_because
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Mask
from bayesel.numerics.integration import Integral, integrate
from bayesel.numerics.planning import Settings
from bayesel.numerics.supplied import integrate_from_draws
from bayesel.numerics.tempering import NoStartError
from bayesel.progress import Report

PRIOR_TOLERANCE_SHARE = 0.5
PRIOR_BUDGET_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Sampled:
    """The integral of likelihood × prior as the model states it, and the posterior draws."""

    integral: Integral
    posterior: Posterior
    method: str
    notes: tuple[str, ...] = ()


def sample_posterior(subject: Subject, options: Options, report: Report) -> Sampled:
    settings, rng, idata = posterior_settings(subject, options), options.generator("posterior"), subject.candidate.idata
    if not subject.space.dim:
        integral = integrate_posterior(subject, settings, rng, report)
        return Sampled(integral, Posterior(subject, integral.draws, _seed(rng)), "exact")
    obstacle, notes = unusable_because(idata), []
    if options.method == "bridge" and obstacle:
        raise BayeselError(f"bridge sampling needs posterior draws, but {obstacle}. Use method='smc'.")
    if options.method != "smc" and idata is not None:
        if obstacle is None:
            chains = read_draws(subject, idata)
            integral = integrate_from_draws(subject.posterior_path(), chains, settings, rng, report)
            if options.method == "bridge" or not integral.doubts:
                points = chains.reshape(-1, subject.space.dim)
                return Sampled(integral, Posterior(subject, points, _seed(rng), idata), "bridge")
            obstacle = f"bridge sampling failed a check. {integral.doubts[0]}"
        notes.append(f"The draws in `idata` were set aside and SMC was used instead, because {obstacle.rstrip('.')}.")
    integral = integrate_posterior(subject, settings, rng, report)
    return Sampled(integral, Posterior(subject, integral.draws, _seed(rng)), "smc", tuple(notes))


def posterior_settings(subject: Subject, options: Options) -> Settings:
    """With room left for the error of the prior's integral, if that has any."""
    share = math.sqrt(1 - PRIOR_TOLERANCE_SHARE**2) if subject.space.dim and subject.unverified else 1
    return replace(options.settings, tolerance=options.settings.tolerance * share)


def integrate_posterior(
    subject: Subject, settings: Settings, rng: np.random.Generator, report: Report, left_out: Mask | None = None
) -> Integral:
    """From the prior, and without the entries of the pointwise likelihood that `left_out` marks."""
    if not subject.space.dim:
        points = np.empty((settings.draws, 0))
        log_value = float(np.sum(subject.density_without(left_out).log_densities(points[:1])))
        if log_value == -math.inf:
            raise _impossible_data(subject, "their density is zero")
        return Integral(log_value, 0.0, points)
    try:
        return integrate_path(partial(subject.posterior_path, left_out=left_out), settings, rng, report)
    except NoStartError as error:
        raise _impossible_data(subject, str(error)) from error


def integrate_path(
    path: Callable[[bool], Density], settings: Settings, rng: np.random.Generator, report: Report
) -> Integral:
    """Start from the prior or, if it hardly ever makes the data possible, from something wider."""
    try:
        return integrate(path(False), settings, rng, report)
    except NoStartError:
        return integrate(path(True), settings, rng, report)


def log_prior_mass(subject: Subject, options: Options, report: Report) -> tuple[float, float]:
    """The log integral of the prior as the model states it, and its standard error."""
    if improper := subject.prior.improper:
        raise UndefinedScoreError(
            f"the evidence is undefined, because {quoted(improper)} has an improper prior (Flat, HalfFlat or "
            "ICAR). Give it a proper prior, or compare by AIC, BIC, LOO or WAIC."
        )
    unverified = subject.unverified
    closed = subject.space.slices.keys() - unverified
    known = sum(subject.prior.log_masses.get(name, 0.0) for name in sorted(closed))
    if not unverified:
        constant = subject.prior_path().log_likelihood(np.empty((1, 0)))[0] if subject.prior.potentials else 0
        return known + float(constant), 0.0
    tolerance, budget = options.settings.tolerance, options.settings.budget
    settings = replace(
        options.settings, tolerance=tolerance * PRIOR_TOLERANCE_SHARE, budget=int(budget * PRIOR_BUDGET_SHARE)
    )
    try:
        integral = integrate_path(subject.prior_path, settings, options.generator("prior"), report)
        doubts = integral.doubts
    except NoStartError as error:
        doubts = (f"{str(error).capitalize()}.",)
    if doubts:
        raise UndefinedScoreError(
            f"the evidence needs a normalised prior, but that of {quoted(sorted(unverified))} could not be "
            f"integrated, and may be improper. Give it a proper prior. ({doubts[0]})"
        )
    return known + integral.log_value, integral.se


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


def _impossible_data(subject: Subject, detail: str) -> BayeselError:
    points = subject.density.draw_prior(200, np.random.default_rng(0))
    points = points[np.isfinite(points).all(axis=1)]
    names, start = [], 0
    for term in subject.terms:
        units = np.arange(start, start := start + term.size)
        if len(points) and not np.isfinite(subject.pointwise(points, units).sum(axis=1)).any():
            names.append(term.name)
    return BayeselError(
        f"the data of {quoted(names or [term.name for term in subject.terms])} are impossible under this model: "
        f"{detail}. Look for values outside the distribution's support, such as zero or negative times, "
        "and for NaN or infinite covariates."
    )
