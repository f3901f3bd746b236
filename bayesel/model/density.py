"""A prior and a likelihood as one batched `Target`."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Variable
from pytensor.tensor.special import XLog1PY, XLogY

from bayesel.model.backend.program import Program
from bayesel.model.backend.rewriting import inline, simplify
from bayesel.model.backend.sums import total
from bayesel.model.hierarchy import ModelHierarchy
from bayesel.model.prior import PriorSampler
from bayesel.model.relabelling import relabellings
from bayesel.numerics.arrays import Array, Mask
from bayesel.numerics.target import Gradients, Relabelling


class Density:
    """Each function is built when first needed, and once. Values that are not finite become −inf."""

    def __init__(
        self,
        sampler: PriorSampler,
        prior: Sequence[Variable],
        likelihood: Sequence[Variable],
        noise: Variable | None = None,
    ) -> None:
        self.space, self.coordinates, self.draw_prior = sampler.space, sampler.space.coordinates, sampler.draw
        self._prior, self._likelihood, self._noise = list(prior), list(likelihood), noise

    def log_prior(self, points: Array) -> Array:
        points, allowed = self._within_limits(points)
        return _finite(self._prior_program(*self.space.split(points))[0], allowed)

    def log_likelihood(self, points: Array) -> Array:
        return _finite(self._likelihood_program(*self.space.split(points))[0])

    def log_densities(self, points: Array) -> tuple[Array, Array]:
        log_prior, log_likelihood = self.log_prior(points), np.full(len(points), -np.inf)
        # The likelihood need not be computable where the prior rules a point out.
        if (possible := log_prior > -np.inf).any():
            log_likelihood[possible] = self.log_likelihood(points if possible.all() else points[possible])
        return log_prior, log_likelihood

    def gradients(self, points: Array) -> Gradients:
        assert self._gradient_program is not None
        points, allowed = self._within_limits(points)
        log_prior, log_likelihood, *parts = self._gradient_program(*self.space.split(points))
        half = len(parts) // 2
        slopes = self.space.join(parts[:half]), self.space.join(parts[half:])
        return Gradients(_finite(log_prior, allowed), _finite(log_likelihood), *slopes)

    def pointwise(self, points: Array) -> Array:
        return self.space.join([points[:, :0], *self._pointwise_program(*self.space.split(points))])

    def work(self, point: Array) -> int:
        arguments = self.space.split(point[None])
        return self._prior_program.work(*arguments) + self._likelihood_program.work(*arguments)

    def share_likelihood(self, other: "Density") -> None:
        """Use what `other` has built for the same likelihood in the same coordinates."""
        for name in ("likelihood_graphs", "_likelihood_total", "_likelihood_program"):
            setattr(self, name, getattr(other, name))

    def relabellings(self) -> Iterator[Relabelling]:
        return relabellings(self.space)

    @property
    def differentiable(self) -> bool:
        return self._gradient_program is not None

    @cached_property
    def hierarchy(self) -> ModelHierarchy:
        return ModelHierarchy(self.space, [*self._likelihood, *self._prior], self._noise)

    @cached_property
    def likelihood_graphs(self) -> list[Variable]:
        """The likelihood's terms, pointwise, over the space's inputs."""
        return self._simplified(self._likelihood)

    @cached_property
    def _prior_total(self) -> Variable:
        return pt.add(np.float64(0), *(term.sum() for term in self._simplified(self._prior)))

    @cached_property
    def _likelihood_total(self) -> Variable:
        return pt.add(np.float64(0), *map(total, inline(self.likelihood_graphs, (XLogY, XLog1PY))))

    @cached_property
    def _prior_program(self) -> Program:
        return Program(self.space.inputs, [self._prior_total])

    @cached_property
    def _likelihood_program(self) -> Program:
        return Program(self.space.inputs, [self._likelihood_total], heavy=True)

    @cached_property
    def _pointwise_program(self) -> Program:
        return Program(self.space.inputs, self.likelihood_graphs)

    @cached_property
    def _gradient_program(self) -> Program | None:
        totals = [self._prior_total, self._likelihood_total]
        try:
            parts = [part for scalar in totals for part in self.space.gradient(scalar)]
        except (NotImplementedError, NullTypeGradError):
            return None
        return Program(self.space.inputs, simplify([*totals, *parts]), heavy=True)

    def _within_limits(self, points: Array) -> tuple[Array, Mask]:
        """Points that are safe to evaluate, and which of them are the points asked for."""
        allowed = np.isfinite(points).all(axis=1)
        if not allowed.all():
            points = np.where(allowed[:, None], points, 0.0)
        if self.coordinates.discrete.any():
            clipped = np.clip(points, self.coordinates.lower, self.coordinates.upper)
            return clipped, allowed & (clipped == points).all(axis=1)
        return points, allowed

    def _simplified(self, graphs: list[Variable]) -> list[Variable]:
        return simplify(self.space.bind(graphs)) if graphs else []


def _finite(values: Array, allowed: Mask | bool = True) -> Array:
    # Far in the tails some of PyMC's densities give NaN or +inf.
    return np.where(np.isfinite(values) & allowed, values, -np.inf)
