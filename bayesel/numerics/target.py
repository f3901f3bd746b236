"""What the algorithms need from a model. Points are the rows of an array, in unconstrained space."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from bayesel.numerics.arrays import Array, Indices, Mask


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Facts about each column of a point."""

    discrete: Mask
    lower: Array  # the limits of discrete columns
    upper: Array
    transformed: Mask  # a log or logit, say, so that infinity is the edge of the prior's support
    names: tuple[str, ...]  # of the variable that each belongs to

    def owners(self, columns: Mask) -> list[str]:
        return list(dict.fromkeys(name for name, marked in zip(self.names, columns, strict=True) if marked))


class Gradients(NamedTuple):
    log_prior: Array
    log_likelihood: Array
    prior: Array
    likelihood: Array


@dataclass(frozen=True, eq=False)
class Relabelling:
    """The columns that change when K mixture components exchange their labels."""

    blocks: Indices  # (K, m): each row holds one component's columns
    simplices: Indices  # (K − 1, m): centred log ratios, of which the last is implied
    labels: Indices  # discrete columns whose values name a component


class Frames(NamedTuple):
    """At each point: the children's prior location and scale, and the scale of the data's noise."""

    location: Array
    log_scale: Array
    log_noise: Array  # one column


class Hierarchy(Protocol):
    """Columns whose prior is placed and scaled by other columns."""

    @property
    def children(self) -> Indices: ...

    @property
    def non_centred(self) -> Mask:
        """The children that hold an effect standardised by its frame, not the effect itself."""

    @property
    def depth(self) -> int:
        """The length of the longest chain of such dependence."""

    def frame(self, points: Array) -> Frames: ...

    def pull_back(self, points: Array, slopes: Frames) -> Array:
        """Carry derivatives with respect to the frames back to the point."""


class Target(Protocol):
    @property
    def coordinates(self) -> Coordinates: ...

    @property
    def differentiable(self) -> bool:
        """Asking may compile the gradient."""

    @property
    def hierarchy(self) -> Hierarchy: ...

    def log_densities(self, points: Array) -> tuple[Array, Array]:
        """The log prior, with its Jacobian, and the log likelihood. Never NaN or +inf."""

    def gradients(self, points: Array) -> Gradients: ...

    def draw_prior(self, count: int, rng: np.random.Generator) -> Array:
        """Rows that are not finite stand for draws that failed."""

    def pointwise(self, points: Array) -> Array:
        """The log likelihood, with a column for each observation."""

    def work(self, point: Array) -> int:
        """Roughly the arithmetic that one evaluation takes."""

    def relabellings(self) -> Iterator[Relabelling]:
        """Symmetries that the model may have."""


class Delegate:
    """A `Target` that passes everything on to another; subclasses change a part."""

    def __init__(self, inner: Target) -> None:
        self.inner = inner

    @property
    def coordinates(self) -> Coordinates:
        return self.inner.coordinates

    @property
    def differentiable(self) -> bool:
        return self.inner.differentiable

    @property
    def hierarchy(self) -> Hierarchy:
        return self.inner.hierarchy

    def log_densities(self, points: Array) -> tuple[Array, Array]:
        return self.inner.log_densities(points)

    def gradients(self, points: Array) -> Gradients:
        return self.inner.gradients(points)

    def draw_prior(self, count: int, rng: np.random.Generator) -> Array:
        return self.inner.draw_prior(count, rng)

    def pointwise(self, points: Array) -> Array:
        return self.inner.pointwise(points)

    def work(self, point: Array) -> int:
        return self.inner.work(point)

    def relabellings(self) -> Iterator[Relabelling]:
        return self.inner.relabellings()
