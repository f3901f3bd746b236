"""A model's posterior, or its maximum likelihood, without some of its observations.

The posterior is reached by the cheapest route whose importance weights pass their checks: the
draws from all the data, reweighted, if need be after a shift or a move to the new mode; or a new
run from the prior. Each targets exactly the posterior given the training data alone.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bayesel.criteria.sampling import integrate_path
from bayesel.criteria.scorer import Scorer
from bayesel.criteria.search import Starts, best_of
from bayesel.criteria.support import SupportLimits
from bayesel.errors import UndefinedScoreError
from bayesel.model.subject import Subject
from bayesel.model.variation import masked_likelihood
from bayesel.numerics.arrays import Array, Indices, Mask
from bayesel.numerics.importance import Weighted
from bayesel.numerics.modes import find_optima
from bayesel.numerics.optimisation import Objective, Optimum, Shape, maximise
from bayesel.numerics.proposals.warp import spread
from bayesel.numerics.refitting import Objectives
from bayesel.numerics.weights import log_sum_exp
from bayesel.progress import silent

EVEN_EFFICIENCY, LEAST_EFFICIENCY, LARGEST_PARETO_K = 0.95, 0.3, 0.6
REFIT_TOLERANCE = 0.05  # of an evidence that is not used; the draws are what matters
PROBES, MARGIN = 500, 3.0
SHIFTS = 3
LEVEL, UNMOVED = 1e-4, 0.01  # changes in the training and in a held-out log density, over one standard error


@dataclass(frozen=True, eq=False)
class Trained:
    points: Array
    log_weights: Array  # normalised
    doubts: tuple[str, ...] = ()


class Posteriors:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._subject, self._rng = scorer, scorer.subject, scorer.options.generator("folds")
        self._points, self._doubts = scorer.sampled.posterior.points, scorer.sampled.integral.doubts
        self._density = self._log_joint(self._points)

    def without(self, left_out: Indices) -> Trained:
        if not self._subject.space.dim:
            return Trained(self._points[:1], np.zeros(1))
        if not self._doubts and not self._limits.lifted_by(left_out):
            with np.errstate(invalid="ignore"):
                if found := self._reweighted(left_out) or self._moved(left_out):
                    return found
        settings = replace(self._scorer.options.settings, tolerance=REFIT_TOLERANCE)
        path = partial(self._subject.posterior_path, left_out=_marked(self._subject, left_out))
        integral = integrate_path(path, settings, self._rng, silent)
        return Trained(integral.draws, np.full(len(integral.draws), -math.log(len(integral.draws))), integral.doubts)

    def _reweighted(self, left_out: Indices) -> Trained | None:
        """If need be, after shifting the draws by their covariance with the log weights, as suits a Gaussian."""
        points, (remote, remote_density), density = self._points, self._remote, self._density
        for shifts_left in reversed(range(SHIFTS + 1)):
            density = density - self._subject.summed(points, left_out)
            found = self._checked(points, density, remote_density - self._subject.summed(remote, left_out))
            if found or not shifts_left or not np.isfinite(density).all():
                break
            shift = (density - self._density) @ (points - points.mean(axis=0)) / len(points)
            points, remote = (x + shift * ~self._subject.space.coordinates.discrete for x in (points, remote))
            density, remote_density = self._log_joint(points), self._log_joint(remote)
        return found

    def _moved(self, left_out: Indices) -> Trained | None:
        """By the affine map between the two Laplace approximations, whose Jacobian is a constant."""
        if (mode := self._mode) is None:
            return None
        objective = self._objectives.on(_marked(self._subject, left_out))
        moved = maximise(objective, mode.point, np.linalg.norm(mode.basis, axis=1), self._rng)
        if moved.shape is not Shape.REGULAR:
            return None
        # Triangular factors, so that nearly equal covariances give nearly no rotation.
        old, new = (np.linalg.qr(optimum.basis.T, mode="r") for optimum in (mode, moved))
        stretch = np.linalg.solve(old * np.sign(np.diag(old))[:, None], new * np.sign(np.diag(new))[:, None])
        points, remote = (moved.point + (x - mode.point) @ stretch for x in (self._points, self._remote[0]))
        return self._checked(
            points, *(self._log_joint(x) - self._subject.summed(x, left_out) for x in (points, remote))
        )

    def _checked(self, points: Array, density: Array, remote_density: Array) -> Trained | None:
        """None if the weights are uneven, or the training data favour a place that no draw is near."""
        if not np.isfinite(log_weights := density - self._density).all() or np.any(
            remote_density > density.mean() - MARGIN
        ):
            return None
        sample = Weighted(log_weights, points, log_weights)
        efficiency = sample.efficiency
        if efficiency < EVEN_EFFICIENCY and (efficiency < LEAST_EFFICIENCY or sample.pareto_k > LARGEST_PARETO_K):
            return None
        return Trained(points, log_weights - log_sum_exp(log_weights))

    def _log_joint(self, points: Array) -> Array:
        return np.add(*self._subject.density.log_densities(points)) if len(points) else np.empty(0)

    @cached_property
    def _remote(self) -> tuple[Array, Array]:
        """Prior draws far below every posterior draw, and their densities."""
        points = self._subject.density.draw_prior(PROBES, self._rng)
        density = self._log_joint(points)
        remote = np.isfinite(density) & (density < self._density.min() - MARGIN)
        return points[remote], density[remote]

    @cached_property
    def _limits(self) -> SupportLimits:
        return SupportLimits(self._subject, self._points)

    @cached_property
    def _objectives(self) -> Objectives:
        return masked_likelihood(self._subject).objectives(with_prior=True)

    @cached_property
    def _mode(self) -> Optimum | None:
        subject = self._subject
        if subject.space.coordinates.discrete.any() or subject.density.hierarchy.children.size:
            return None
        start, objective = self._points[np.argmax(self._density)], self._objectives.on(_marked(subject, []))
        optimum = maximise(objective, start, spread(self._points), self._rng)
        return optimum if optimum.shape is Shape.REGULAR else None


class Estimates:
    def __init__(self, scorer: Scorer) -> None:
        self._fit, self._rng = scorer.mle.fit, scorer.options.generator("folds")
        self._objectives = masked_likelihood(scorer.subject).objectives()

    def without(self, left_out: Indices) -> Trained:
        fit, subject = self._fit, self._fit.subject
        objective = self._objectives.on(_marked(subject, left_out))
        optima = [maximise(objective, fit.interior, fit.scale, self._rng)]
        if not fit.one_peak:  # the peak that suits all the data need not be the training data's highest
            optima += find_optima(objective, subject.density, fit.posterior_draws, True, self._rng)
        best = best_of(subject, sorted(optima, key=lambda optimum: -optimum.value), Starts(fit.posterior_draws, True))
        # A parameter that only the held-out data inform would keep the value that they gave it.
        unbounded = best.shape is Shape.UNBOUNDED or not np.isfinite(best.value)
        if unbounded or (best.shape is Shape.FLAT and self._rests_on(left_out, objective, best)):
            raise UndefinedScoreError(
                "some training data have no unique finite maximum likelihood, as when they are separable or lack a "
                "level of a factor. Use score='predictive'."
            )
        return Trained(best.point[None], np.zeros(1))

    def _rests_on(self, left_out: Indices, objective: Objective, flat: Optimum) -> bool:
        """Whether the held-out scores change along a direction in which the training likelihood is level."""
        steps = flat.basis.T / np.abs(flat.basis.T / self._fit.scale).max(axis=1, keepdims=True)
        points = flat.point + np.vstack([0 * flat.point, steps, -steps])
        values = self._fit.subject.pointwise(points, left_out)
        return not np.allclose(values[objective.values(points) > flat.value - LEVEL], values[0], rtol=0, atol=UNMOVED)


def _marked(subject: Subject, entries: Indices | list[int]) -> Mask:
    mask = np.zeros(subject.n_units, bool)
    mask[entries] = True
    return mask
