"""The parametric bootstrap: simulate data at a fit, and fit again."""

import warnings
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from bayesel.criteria.fit import Fit
from bayesel.criteria.options import BUDGET
from bayesel.criteria.tasks import run_tasks
from bayesel.errors import BayeselError, BayeselWarning
from bayesel.model.identification import is_mixture
from bayesel.model.labels import entry_table, labelled
from bayesel.model.responses import Responses
from bayesel.model.variation import PosteriorGiven
from bayesel.numerics.arrays import Array, Mask
from bayesel.numerics.differences import slopes
from bayesel.numerics.integration import rough_draws
from bayesel.numerics.optimisation import Optimum, Shape, maximise
from bayesel.numerics.proposals.warp import spread
from bayesel.numerics.refitting import Climbs, climb_together
from bayesel.progress import Report, silent

FIRST_BATCH, USUAL_BATCH, LARGEST_BATCH, BATCH_VALUES = 40, 120, 500, 500_000
BATCHES = 32  # for workers to share, where there are draws enough
STARTS = 10
COLLAPSE_MARGIN = 2.0  # beyond the posterior draws, in a log or logit
SUSPECT_WIDENING = 100
SAME_MAXIMUM = 1e-3

type Statistic = Callable[[Array, np.random.Generator], Array]
"""From data sets, one a row, to an entry or a row for each."""


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """The sampling distribution of maximum likelihood estimates, on the user's scale.

    `bias_se` is the Monte Carlo error of `bias`. `failed` counts the simulated data sets without a
    finite maximum, which `replicates` leaves out.
    """

    replicates: xr.Dataset
    bias: xr.Dataset
    bias_se: xr.Dataset
    variance: xr.Dataset
    failed: int

    @property
    def std_errors(self) -> xr.Dataset:
        return self.variance**0.5

    def __repr__(self) -> str:
        parts = {"bias": self.bias, "bias_se": self.bias_se, "variance": self.variance}
        return (
            f"Parametric bootstrap, {self.replicates.sizes['draw']} draws ({self.failed} failed)\n{entry_table(parts)}"
        )


class Refitter:
    """Finds a fit's maximum again on other responses, starting from that maximum."""

    def __init__(self, fit: Fit, responses: Responses) -> None:
        self._fit, self._likelihood = fit, responses.likelihood
        self._objectives, self._basis = fit.own(responses.likelihood.objectives()), fit.basis
        self._starts, self._limits = fit.interior[None], (np.full(fit.dim, -np.inf), np.full(fit.dim, np.inf))
        self._piloted, self._if_unbounded = False, np.nan

    def scatter(self, typical: Array, keep_start: bool, rng: np.random.Generator) -> None:
        """Start from posterior draws given `typical` data, so that the recorded data get no better search."""
        fit = self._fit
        target = PosteriorGiven(fit.subject, self._likelihood, typical)
        draws = fit.project(rough_draws(target, BUDGET, rng, silent))
        # One draw given the recorded data, in case those lie far from any that the null would produce.
        scattered = rng.choice(draws, STARTS), rng.choice(fit.draws, 1)
        self._starts = np.vstack([self._starts[: int(keep_start)], *scattered])
        if not keep_start:
            self._basis = np.diag(spread(draws))
        if is_mixture(fit.subject):
            margin = np.where(fit.transformed, COLLAPSE_MARGIN, np.inf)
            reach = np.vstack([draws, self._starts])
            self._limits = reach.min(axis=0) - margin, reach.max(axis=0) + margin
            self._if_unbounded = -np.inf  # a collapsed component cannot win

    def maxima(self, data: Array, rng: np.random.Generator) -> Array:
        """The greatest log likelihood of each data set; not finite where it has none."""
        climbs, shape = self._climb(data), (len(self._starts), len(data))
        found = np.where(climbs.settled, climbs.values, -np.inf).reshape(shape)
        best = found.max(axis=0)
        if not self._piloted and len(data) >= FIRST_BATCH:
            self._piloted = True
            if np.all(found[0] >= best - SAME_MAXIMUM):  # the other starts add nothing for this model
                self._starts = self._starts[:1]
        reached = np.where(self._allowed(climbs.points), climbs.values, -np.inf).reshape(shape)
        for row in np.flatnonzero(np.isinf(best)):
            furthest = climbs.points[np.argmax(reached[:, row]) * len(data) + row]
            start = furthest if np.isfinite(reached[:, row]).any() else self._starts[0]
            optimum = self._carefully(data[row], start, rng)
            best[row] = self._if_unbounded if optimum.shape is Shape.UNBOUNDED else optimum.value
        return best

    def estimates(self, data: Array, rng: np.random.Generator) -> Array:
        """The maximum nearest to the fit's, which keeps a mixture's labels; NaN where none is finite."""
        climbs = self._climb(data)
        for row in np.flatnonzero(~climbs.settled | (climbs.widening > SUSPECT_WIDENING)):
            optimum = self._carefully(data[row], self._starts[0], rng)
            climbs.points[row] = optimum.point if _has_estimates(optimum, self._fit) else np.nan
        return climbs.points

    def _climb(self, data: Array) -> Climbs:
        """From each start in turn, on every data set."""
        copies, starts = np.tile(data, (len(self._starts), 1)), np.repeat(self._starts, len(data), axis=0)
        return climb_together(self._objectives, copies, starts, self._basis, self._allowed)

    def _carefully(self, data: Array, start: Array, rng: np.random.Generator) -> Optimum:
        return maximise(self._objectives.on(data), start, np.linalg.norm(self._basis, axis=1), rng)

    def _allowed(self, points: Array) -> Mask:
        return np.all((self._limits[0] < points) & (points < self._limits[1]), axis=-1)


def _has_estimates(optimum: Optimum, fit: Fit) -> bool:
    """Whether a maximum is finite on the user's scale, where an edge of the support stops it moving."""
    if optimum.shape is not Shape.FLAT:
        return optimum.shape is not Shape.UNBOUNDED and bool(np.isfinite(optimum.value))
    space = fit.subject.space

    def values(points: Array) -> Array:
        return space.join(list(space.constrain(points).values()))

    usual = np.linalg.norm(slopes(values, fit.interior, np.diag(fit.scale)), axis=0)
    level = optimum.basis / np.abs(optimum.basis / fit.scale[:, None]).max(axis=0)
    return bool(np.all(np.abs(slopes(values, optimum.point, level)) <= usual / 10))


def replicate(
    statistic: Statistic,
    fit: Fit,
    responses: Responses,
    draws: int,
    rng: np.random.Generator,
    executor: Executor | None,
    report: Report,
) -> Array:
    """The statistic of `draws` data sets simulated at a fit, in batches that each have their own seed."""
    largest = int(np.clip(BATCH_VALUES // (len(responses.recorded) + fit.dim**2), 1, LARGEST_BATCH))
    size = min(max(draws // BATCHES, USUAL_BATCH), largest)
    edges = [0, *range(min(FIRST_BATCH, largest), draws, size), draws]
    first, *others = zip(np.diff(edges).tolist(), rng.integers(2**63, size=len(edges) - 1).tolist(), strict=True)
    work = partial(_batch, statistic, fit.point, responses)
    # The first batch runs here, since it settles which starts the others use.
    pilot, batches = work(first, silent), {f"batch {number}": batch for number, batch in enumerate(others, start=2)}
    results = dict(run_tasks(work, batches, executor, report))
    return np.concatenate([pilot, *(results[name] for name in batches)])


def _batch(statistic: Statistic, point: Array, responses: Responses, batch: tuple[int, int], report: Report) -> Array:
    count, rng = batch[0], np.random.default_rng(batch[1])
    report("bootstrap", 0)
    return statistic(responses.simulate(np.tile(point, (count, 1)), rng), rng)


def bootstrap_estimates(
    fit: Fit, draws: int, rng: np.random.Generator, executor: Executor | None, report: Report
) -> Bootstrap:
    if not fit.dim:
        raise BayeselError("the model has no parameters, so there are no estimates to bootstrap.")
    subject, responses = fit.subject, Responses(fit.subject)
    points = replicate(Refitter(fit, responses).estimates, fit, responses, draws, rng, executor, report)
    points = points[np.isfinite(points).all(axis=1)]
    if failed := draws - len(points):
        message = f"{failed} of {draws} simulated data sets had no finite maximum likelihood"
        if len(points) < 2:
            raise BayeselError(f"{message}. Use the posterior instead.")
        warnings.warn(f"{message}. The bias and variance describe only the others.", BayeselWarning, stacklevel=3)
    replicates = labelled(subject.graph, subject.estimates(points), ("draw",))
    estimates = labelled(subject.graph, {name: x[0] for name, x in subject.estimates(fit.point[None]).items()})
    variance = replicates.var("draw", ddof=1)
    return Bootstrap(replicates, replicates.mean("draw") - estimates, (variance / len(points)) ** 0.5, variance, failed)
