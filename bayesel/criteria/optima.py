"""Scores at a maximum: Laplace's approximation, and maximum likelihood with AIC, AICc and BIC."""

import math
import warnings
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import xarray as xr

from bayesel.arguments import RandomSeed, as_generator, check_count
from bayesel.criteria.bootstrap import Bootstrap, bootstrap_estimates
from bayesel.criteria.fit import Fit
from bayesel.criteria.options import working
from bayesel.criteria.search import Starts, best_of, own_search, search_widely
from bayesel.errors import BayeselWarning, UndefinedScoreError, quoted
from bayesel.model.backend.hardware import checked_hardware
from bayesel.model.identification import (
    OTHER_SCORES,
    is_mixture,
    require_fixed_parameters,
    require_identified,
    singular_information,
)
from bayesel.model.information import observation_scores
from bayesel.model.labels import entry_table, labelled
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array, Mask
from bayesel.numerics.information import information_criteria
from bayesel.numerics.modes import distinct_peaks, escape_direction, objective_of
from bayesel.numerics.optimisation import Objective, Optimum, Shape
from bayesel.turns import in_turn

NOTABLE_MODE = math.log(0.01)  # in log mass, relative to the highest


@dataclass(frozen=True, eq=False, repr=False)
class MaximumLikelihood:
    """A maximum of the likelihood alone, over the priors' support. For the criteria, lower is better."""

    max_loglik: float
    n_params: int
    n_obs: int | None
    estimates: xr.Dataset
    std_errors: xr.Dataset
    notes: tuple[str, ...] = ()
    fit: Fit = field(kw_only=True)

    def __repr__(self) -> str:
        head = f"Maximum log likelihood {self.max_loglik:.2f}, with d = {self.n_params} and n = {self.n_obs}"
        criteria = f"AIC {self.aic:.2f}, AICc {self.aicc:.2f}, BIC {self.bic:.2f}"
        table = entry_table({"estimate": self.estimates, "std_error": self.std_errors})
        return "\n".join([head, criteria, *([str(table)] if len(table) else []), *self.notes])

    @property
    def aic(self) -> float:
        return self._criterion("aic")

    @property
    def aicc(self) -> float:
        return self._criterion("aicc")

    @property
    def bic(self) -> float:
        return self._criterion("bic")

    def _criterion(self, name: str) -> float:
        return float(information_criteria(self.max_loglik, self.n_params, self.n_obs or math.nan)[name])

    @property
    def tic(self) -> float:
        return -2 * self.max_loglik + 2 * self.effective_params

    @cached_property
    def effective_params(self) -> float:
        """TIC's tr(J H⁻¹). Far from `n_params`, it shows that AIC's assumption of a right model fails."""
        try:
            if not self.fit.regular:
                raise UndefinedScoreError("the likelihood has no smooth interior maximum")
            with in_turn():
                return float(np.sum(observation_scores(self.fit.subject, self.fit.point, self.fit.basis) ** 2))
        except UndefinedScoreError as error:
            warnings.warn(f"TIC is undefined, because {error}.", BayeselWarning, stacklevel=3)
            return math.nan

    def bootstrap(
        self,
        draws: int = 999,
        *,
        executor: Executor | None = None,
        cores: int | None = None,
        backend: str = "numpy",
        random_seed: RandomSeed = None,
        progressbar: bool = True,
    ) -> Bootstrap:
        """The bias and variance of the estimates, from `draws` data sets simulated at them."""
        draws, rng = check_count("draws", draws, 2), as_generator(random_seed)
        with working(progressbar, checked_hardware(cores, backend)) as report:
            return bootstrap_estimates(self.fit, draws, rng, executor, report)


def laplace(subject: Subject, starts: Starts, rng: np.random.Generator) -> tuple[float, tuple[str, ...]]:
    """The log integral of the Gaussian at the highest mode, and any doubt about it."""
    return laplace_of(
        subject, lambda: search_widely(subject, objective_of(subject.density, with_prior=True), starts, rng)
    )


def laplace_of(subject: Subject, search: Callable[[], list[Optimum]]) -> tuple[float, tuple[str, ...]]:
    """As `laplace`, with a `search` for the local maxima of the joint density, highest first."""
    if discrete := [parameter.name for parameter in subject.space.parameters if parameter.discrete]:
        raise UndefinedScoreError(
            f"Laplace's approximation is undefined, because {quoted(discrete)} is discrete. Use the exact evidence."
        )
    optima = search()
    bounded = [optimum for optimum in optima if optimum.shape is not Shape.UNBOUNDED]
    peaks = distinct_peaks(bounded)
    # A funnel's neck is always higher, but holds no mass; a peak away from it still serves.
    funnel = len(bounded) < len(optima) or subject.density.hierarchy.children.size > 0
    if not peaks or (not funnel and bounded[0].value > peaks[0].value + 1e-3):
        raise UndefinedScoreError(
            "Laplace's approximation is undefined, because the joint density has no smooth interior mode, as in "
            "a centred funnel or at a boundary. Use the exact evidence."
        )
    others = sum(peak.log_volume > peaks[0].log_volume + NOTABLE_MODE for peak in peaks[1:])
    doubt = f"Laplace's approximation sees only one of at least {others + 1} modes, so it is too low."
    return peaks[0].log_volume, (doubt,) if others else ()


def maximum_likelihood(subject: Subject, starts: Starts, rng: np.random.Generator) -> MaximumLikelihood:
    identified = require_maximum_likelihood(subject, rng)
    objective, mixture = objective_of(subject.density, with_prior=False), is_mixture(subject)
    if (search := subject.candidate.search) is not None:
        optima = own_search(subject, search, objective, rng)
    else:
        optima = search_widely(subject, objective, starts, rng)
    best, notes = checked_maximum(subject, objective, optima, starts, identified)
    notes += _count_notes(subject)
    if mixture:
        notes.append("AIC and BIC of a mixture are customary, but their theory fails: its information can be singular.")
    estimates = {name: x[0] for name, x in subject.estimates(best.point[None]).items()}
    errors = _standard_errors(subject, best) or {name: np.full(x.shape, np.nan) for name, x in estimates.items()}
    datasets = labelled(subject.graph, estimates), labelled(subject.graph, errors)
    fit = Fit(subject, best, not mixture and len(distinct_peaks(optima)) <= 1, starts.draws)
    notes += subject.candidate.notes
    return MaximumLikelihood(best.value, subject.space.dim, subject.n_obs, *datasets, tuple(notes), fit=fit)


def require_maximum_likelihood(subject: Subject, rng: np.random.Generator, left_out: Mask | None = None) -> bool:
    """Refuse a model whose structure rules it out. Returns whether its parameters are known to be identified."""
    require_fixed_parameters(subject)
    return require_identified(subject, _ordinary_points(subject, rng), left_out)


def checked_maximum(
    subject: Subject, objective: Objective, optima: list[Optimum], starts: Starts, identified: bool
) -> tuple[Optimum, list[str]]:
    """The maximum that counts, and a note if it has no standard errors. Raises where there is none."""
    best = best_of(subject, optima, starts)
    return best, _irregularity(subject, objective, best, optima[-1].point, identified, is_mixture(subject))


def _ordinary_points(subject: Subject, rng: np.random.Generator) -> Array:
    """Points of no special structure at which nothing overflows, whatever the covariates' units."""
    sizes = np.where(subject.space.coordinates.transformed, 0.5, np.array([1, 1e-2, 1e-5, 1e3])[:, None])
    return sizes * rng.uniform(0.3, 1, sizes.shape) * rng.choice([-1, 1], sizes.shape)


def _irregularity(
    subject: Subject, objective: Objective, best: Optimum, origin: Array, identified: bool, mixture: bool
) -> list[str]:
    """Raise where there is no maximum; describe one that has no standard errors."""
    coordinates = subject.space.coordinates

    def no_maximum(names: list[str], cause: str) -> UndefinedScoreError:
        return UndefinedScoreError(
            f"AIC and BIC are undefined, because the likelihood has no finite maximum in {quoted(names)}: "
            f"{cause}. {OTHER_SCORES}"
        )

    if best.shape is Shape.UNBOUNDED:
        raise no_maximum(list(subject.space.slices), "it grows without limit, as when the data can be fitted exactly")
    if best.shape is Shape.WALL:
        return ["The maximum likelihood lies on the edge of the support, so it has no standard errors."]
    if best.shape is Shape.KINK:
        return ["The likelihood is not smooth at its maximum, so that has no standard errors."]
    if best.shape is Shape.REGULAR:
        return []
    if (ray := escape_direction(objective, best, origin)) is None:
        if not identified and not mixture:
            raise singular_information(subject, np.abs(best.basis).max(axis=1) > 1e-3 * np.abs(best.basis).max())
        return ["The information is singular at the maximum likelihood, so that has no standard errors."]
    moving = np.abs(ray) > 1e-3 * np.abs(ray).max()
    if ray[~coordinates.transformed].any():
        raise no_maximum(coordinates.owners(moving), "it rises for ever, as with separable data")
    return [
        f"The maximum likelihood of {quoted(coordinates.owners(moving))} lies on the edge of the prior's support, "
        "so there are no standard errors."
    ]


def _count_notes(subject: Subject) -> list[str]:
    if subject.n_obs is None:
        return [
            "BIC and AICc are undefined, because a scalar Potential does not show how many observations it holds. "
            "Give the number as Candidate(n_obs=...)."
        ]
    if subject.n_obs <= subject.space.dim + 1:
        return [f"AICc is undefined, because it needs n > d + 1, and n = {subject.n_obs}, d = {subject.space.dim}."]
    return []


def _standard_errors(subject: Subject, best: Optimum) -> dict[str, np.ndarray]:
    """From the inverse observed information, carried to the user's scale."""
    if best.shape is not Shape.REGULAR:
        return {}
    width = 1e-4
    ahead, behind = (subject.estimates(best.point + sign * width * best.basis.T) for sign in (1, -1))
    return {name: np.linalg.norm(ahead[name] - behind[name], axis=0) / (2 * width) for name in ahead}
