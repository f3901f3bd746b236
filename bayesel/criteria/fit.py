"""A maximum of the likelihood, with what is needed to test it and to find it again on other data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array, Mask
from bayesel.numerics.optimisation import Optimum, Shape
from bayesel.numerics.proposals.warp import spread
from bayesel.numerics.refitting import Objectives
from bayesel.numerics.surface import Surface


@dataclass(frozen=True, eq=False)
class Fit:
    """On a `surface`, the optimum and all that follows from it are in that surface's free columns."""

    subject: Subject
    optimum: Optimum
    one_peak: bool  # no other local maximum was seen, nor is expected
    posterior_draws: Callable[[], Array]
    surface: Surface | None = None

    @property
    def regular(self) -> bool:
        return self.optimum.shape is Shape.REGULAR

    @property
    def dim(self) -> int:
        return len(self.optimum.point)

    @property
    def point(self) -> Array:
        """In the model's own space."""
        return self.embed(self.optimum.point[None])[0]

    @property
    def transformed(self) -> Mask:
        return self.project(self.subject.space.coordinates.transformed)

    @cached_property
    def draws(self) -> Array:
        return self.project(self.posterior_draws())

    @cached_property
    def basis(self) -> Array:
        """Steps of about one standard error."""
        return self.optimum.basis if self.regular else np.diag(spread(self.draws))

    @property
    def scale(self) -> Array:
        return np.linalg.norm(self.basis, axis=1)

    @property
    def interior(self) -> Array:
        """A point near the maximum, but not out on a plateau where that may lie."""
        return self.optimum.point if self.regular else self.draws[len(self.draws) // 2]

    def embed(self, points: Array) -> Array:
        return points if self.surface is None else self.surface.embed(points)

    def project(self, points: np.ndarray) -> np.ndarray:
        return points if self.surface is None else points[..., self.surface.free]

    def own(self, objectives: Objectives) -> Objectives:
        """Functions of the model's whole space, as functions of this fit's."""
        if self.surface is None:
            return objectives
        gradients, tangent = objectives.gradients, self.surface.tangent
        return Objectives(
            lambda points, data: objectives.values(self.embed(points), data),
            None
            if gradients is None or tangent is None
            else lambda x, data: gradients(self.embed(x), data) @ tangent.T,
            self.transformed,
        )
