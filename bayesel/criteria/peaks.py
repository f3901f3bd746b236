"""Laplace's approximation and the maximum likelihood along an evidence curve, and a watch for other modes."""

from collections.abc import Sequence

import numpy as np

from bayesel.criteria.optima import checked_maximum, laplace_of, require_maximum_likelihood
from bayesel.criteria.search import Starts
from bayesel.errors import UndefinedScoreError
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array, Mask
from bayesel.numerics.modes import (
    MANY_DIMENSIONS,
    SCREENED_DRAWS,
    climb_from,
    distinct_peaks,
    find_optima,
    objective_of,
)
from bayesel.numerics.optimisation import Objective, Optimum, Shape
from bayesel.numerics.proposals.warp import spread
from bayesel.numerics.sweep import Reached
from bayesel.numerics.target import Target

SCATTERED_CLIMBS = 8
NEARBY = 5.0  # posterior standard deviations


def may_have_several_modes(target: Target, rng: np.random.Generator) -> bool:
    if target.coordinates.discrete.any():
        return True
    count = SCATTERED_CLIMBS if len(target.coordinates.names) <= MANY_DIMENSIONS else 2
    starts = target.draw_prior(SCREENED_DRAWS, rng)
    return _several(climb_from(objective_of(target, with_prior=True), starts, count, rng, scattered=True))


class Peaks:
    """Takes the sizes in rising order, and searches widely unless one climb ends as the last wide search did."""

    def __init__(self, subject: Subject, rng: np.random.Generator) -> None:
        self._subject, self._rng = subject, rng
        self._shapes: dict[bool, Shape | None] = {}  # with and without the prior; None unless all climbs agreed
        self._refusal: UndefinedScoreError | None = None
        self.saw_several_modes = False
        try:
            require_maximum_likelihood(subject, rng)
        except UndefinedScoreError as error:
            self._refusal = error

    def laplace(self, found: Reached) -> tuple[float, Sequence[str]]:
        return laplace_of(self._subject, lambda: self._modes(found))

    def max_loglik(self, found: Reached, left_out: Mask) -> tuple[float, Sequence[str]]:
        if self._refusal is not None:
            raise self._refusal
        objective, draws = objective_of(found.stop.target, with_prior=False), found.integral.draws
        optima = self._climb(objective, draws[:SCREENED_DRAWS], found, with_prior=False)
        if not optima or optima[0].shape is not self._shapes[False]:
            optima = self._search(objective, found, optima, with_prior=False)
        # All the data identify the parameters, but that does not show that the first few do.
        flat = any(optimum.shape is Shape.FLAT for optimum in optima)
        identified = flat and require_maximum_likelihood(self._subject, self._rng, left_out)
        best, _ = checked_maximum(self._subject, objective, optima, Starts(lambda: draws, True), identified)
        return best.value, []

    def _modes(self, found: Reached) -> list[Optimum]:
        """The one climb starts from the prior, so that it may find a mode that the draws have missed."""
        target, draws = found.stop.target, found.integral.draws
        objective = objective_of(target, with_prior=True)
        optima = self._climb(objective, target.draw_prior(SCREENED_DRAWS, self._rng), found, with_prior=True)
        nearby = bool(optima) and np.all(np.abs(optima[0].point - np.median(draws, axis=0)) < NEARBY * spread(draws))
        if not nearby or optima[0].shape is not self._shapes[True]:
            optima = self._search(objective, found, optima, with_prior=True)
            self.saw_several_modes |= _several(optima)
        return optima

    def _climb(self, objective: Objective, starts: Array, found: Reached, with_prior: bool) -> list[Optimum]:
        followed = found.shortcut is not None and self._shapes.get(with_prior) is not None
        return climb_from(objective, starts, 1, self._rng, scattered=False) if followed else []

    def _search(self, objective: Objective, found: Reached, optima: list[Optimum], with_prior: bool) -> list[Optimum]:
        optima = optima + find_optima(objective, found.stop.target, lambda: found.integral.draws, True, self._rng)
        if not optima:
            raise UndefinedScoreError("no maximum was found.")
        shapes = {optimum.shape for optimum in optima}
        lone = len(shapes) == 1 and Shape.UNBOUNDED not in shapes and not _several(optima)
        self._shapes[with_prior] = shapes.pop() if lone else None
        return sorted(optima, key=lambda optimum: -optimum.value)


def _several(optima: list[Optimum]) -> bool:
    heights = [optimum.value for optimum in optima if optimum.shape not in (Shape.UNBOUNDED, Shape.FLAT)]
    return len(distinct_peaks(optima)) > 1 or bool(np.ptp(heights or [0]) > 1)
