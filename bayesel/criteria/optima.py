"""Scores at a maximum: Laplace's approximation, and maximum likelihood with AIC, AICc and BIC."""

import math
import warnings
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import xarray as xr

from bayesel.arguments import RandomSeed, as_generator, check_count
from bayesel.criteria.bootstrap import Bootstrap, bootstrap_estimates
from bayesel.criteria.fit import Fit
from bayesel.criteria.options import working
from bayesel.errors import BayeselError, BayeselWarning, UndefinedScoreError, quoted
from bayesel.model.backend.hardware import checked_hardware
from bayesel.model.candidate import Search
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
from bayesel.numerics.arrays import Array
from bayesel.numerics.information import information_criteria
from bayesel.numerics.modes import (
    agree,
    axis_widths,
    climb_from,
    distinct_peaks,
    escape_direction,
    find_optima,
    objective_of,
)
from bayesel.numerics.optimisation import CORNERS, Objective, Optimum, Shape, maximise
from bayesel.turns import in_turn

NOTABLE_MODE = math.log(0.01)  # in log mass, relative to the highest
HIGHEST_LOG_DENSITY = 150  # of one value, in any units
DEAR_WORK, FEW_DRAWS = 200_000, 50  # array elements for each point, and the starts to screen then


@dataclass(frozen=True)
class Starts:
    """Where a search for the maximum can get posterior draws."""

    draws: Callable[[], Array]
    at_hand: bool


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
    return laplace_of(subject, lambda: _search(subject, objective_of(subject.density, with_prior=True), starts, rng))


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
        optima = _own_search(subject, search, objective, rng)
    else:
        optima = _search(subject, objective, starts, rng)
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


def require_maximum_likelihood(subject: Subject, rng: np.random.Generator) -> bool:
    """Refuse a model whose structure rules it out. Returns whether its parameters are known to be identified."""
    require_fixed_parameters(subject)
    return require_identified(subject, _ordinary_points(subject, rng))


def checked_maximum(
    subject: Subject, objective: Objective, optima: list[Optimum], starts: Starts, identified: bool
) -> tuple[Optimum, list[str]]:
    """The maximum that counts, and a note if it has no standard errors. Raises where there is none."""
    best = best_of(subject, optima, starts)
    return best, _irregularity(subject, objective, best, optima[-1].point, identified, is_mixture(subject))


def best_of(subject: Subject, optima: list[Optimum], starts: Starts) -> Optimum:
    """The maximum that counts, of local ones given highest first."""
    optima = [replace(x, shape=Shape.UNBOUNDED) if _overflows(subject, x) else x for x in optima]
    return _without_collapse(subject, optima, starts)[0] if is_mixture(subject) else optima[0]


def _overflows(subject: Subject, optimum: Optimum) -> bool:
    """Whether a corner is only where a scale, written as an exponential, leaves the range of floating point."""
    if optimum.shape not in CORNERS or not subject.terms:
        return False
    counts = [x.cells.values.size / max(x.size, 1) if x.cells else 1 if x.shape else math.inf for x in subject.terms]
    per_value = subject.pointwise(optimum.point[None])[0] / np.repeat(counts, [x.size for x in subject.terms])
    return bool((per_value > HIGHEST_LOG_DENSITY).any())


def _search(subject: Subject, objective: Objective, starts: Starts, rng: np.random.Generator) -> list[Optimum]:
    if starts.at_hand and (optima := _thrifty_search(subject, objective, starts.draws(), rng)):
        return optima
    optima = find_optima(objective, subject.density, starts.draws, starts.at_hand, rng)
    if not optima or optima[0].value == -math.inf:
        names = quoted(term.name for term in subject.terms)
        raise BayeselError(f"no parameter values were found under which {names} is possible. Check its support.")
    return optima


def _thrifty_search(subject: Subject, objective: Objective, draws: Array, rng: np.random.Generator) -> list[Optimum]:
    """Where evaluations are dear, a few climbs from the prior and the posterior settle it if they reach one peak."""
    if not subject.space.dim or subject.density.work(draws[0]) < DEAR_WORK or is_mixture(subject):
        return []
    optima = climb_from(objective, subject.density.draw_prior(FEW_DRAWS, rng), 1, rng, scattered=False)
    optima += climb_from(objective, draws[rng.choice(len(draws), 3 * FEW_DRAWS)], 3, rng, scattered=True)
    return sorted(optima, key=lambda optimum: -optimum.value) if len(optima) == 4 and agree(optima) else []


def _own_search(subject: Subject, search: Search, objective: Objective, rng: np.random.Generator) -> list[Optimum]:
    """The maximum above the first of the candidate's starts that does not lead to a collapse."""
    space = subject.space
    for values in search.starts(rng):
        (start,) = space.unconstrain({name: np.asarray(x)[None] for name, x in values.items()})
        optimum = maximise(objective, start, axis_widths(objective, start), rng)
        reached = {name: x[0] for name, x in space.constrain(optimum.point[None]).items()}
        if optimum.shape is not Shape.UNBOUNDED and optimum.value > -math.inf and not search.collapsed(reached):
            return [optimum]
    raise UndefinedScoreError(
        "maximum likelihood, AIC and BIC are undefined, because from every start a component collapsed on to a few "
        f"values, where the likelihood grows without limit. Leave this model out. {OTHER_SCORES}"
    )


def _ordinary_points(subject: Subject, rng: np.random.Generator) -> Array:
    """Points of no special structure at which nothing overflows, whatever the covariates' units."""
    sizes = np.where(subject.space.coordinates.transformed, 0.5, np.array([1, 1e-2, 1e-5, 1e3])[:, None])
    return sizes * rng.uniform(0.3, 1, sizes.shape) * rng.choice([-1, 1], sizes.shape)


def _without_collapse(subject: Subject, optima: list[Optimum], starts: Starts) -> list[Optimum]:
    """Drop maxima at which a component has shrunk on to a few points, unless there is no other."""
    transformed = subject.space.coordinates.transformed
    bounded = [optimum for optimum in optima if optimum.shape is not Shape.UNBOUNDED]
    if len(optima) > 1 and optima[0].value - optima[-1].value > 1e-3:
        draws = starts.draws()[:, transformed]
        low, high = draws.min(axis=0) - 2, draws.max(axis=0) + 2
        sound = [x for x in bounded if np.all((low < x.point[transformed]) & (x.point[transformed] < high))]
        bounded = sound + [x for x in bounded if x.shape is Shape.FLAT] or bounded
    return sorted(bounded, key=lambda optimum: -optimum.value) or optima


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
