"""Invertible maps that bring a distribution closer to a standard normal.

Every warp leaves discrete columns as they are, but may depend on them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from bayesel.numerics.arrays import Array, Mask

type PullBack = Callable[[Array], Array]
"""From the gradient of a log density at x to that of the same density at z, Jacobian included."""


class Warp(Protocol):
    def inward(self, x: Array) -> tuple[Array, Array]:
        """z, and log |dx/dz|."""

    def outward(self, z: Array) -> tuple[Array, Array, PullBack]:
        """x, log |dx/dz|, and the way back for gradients."""


@dataclass(frozen=True, eq=False)
class Chain:
    """Several warps as one. The first acts on the target's points."""

    warps: tuple[Warp, ...]

    def inward(self, x: Array) -> tuple[Array, Array]:
        total = np.zeros(len(x))
        for warp in self.warps:
            x, log_det = warp.inward(x)
            total += log_det
        return x, total

    def outward(self, z: Array) -> tuple[Array, Array, PullBack]:
        total, steps = np.zeros(len(z)), []
        for warp in reversed(self.warps):
            z, log_det, step = warp.outward(z)
            total += log_det
            steps.append(step)

        def pull_back(gradient: Array) -> Array:
            for step in reversed(steps):
                gradient = step(gradient)
            return gradient

        return z, total, pull_back


@dataclass(frozen=True, eq=False)
class Sample:
    """Equally weighted draws to fit to."""

    points: Array
    gradients: Array | None  # of the log density
    discrete: Mask
    independent_share: float  # effective draws per draw

    @property
    def effective_size(self) -> float:
        return len(self.points) * self.independent_share

    def rows(self, chosen: Mask) -> "Sample":
        gradients = None if self.gradients is None else self.gradients[chosen]
        return replace(self, points=self.points[chosen], gradients=gradients)

    def without_gradients(self) -> "Sample":
        return replace(self, gradients=None)

    def through(self, warp: Warp) -> tuple["Sample", Array]:
        """The warped sample, and the warp's log determinant at each draw."""
        z, log_det = warp.inward(self.points)
        gradients = None if self.gradients is None else warp.outward(z)[2](self.gradients)
        return replace(self, points=z, gradients=gradients), log_det


def trimmed(values: Array, share: float = 0.002) -> Array:
    """Each column with its most extreme entries pulled in, so that moments stay finite and stable."""
    ordered = np.sort(np.nan_to_num(values, nan=0.0, posinf=1e100, neginf=-1e100), axis=0)
    cut = int(share * len(values))
    low, high = np.maximum(ordered[cut], -1e100), np.minimum(ordered[-1 - cut], 1e100)
    return np.fmin(np.fmax(values, low), high)


def spread(values: Array) -> Array:
    """Each column's standard deviation, kept above zero."""
    return np.maximum(values.std(axis=0), 1e-14 * np.abs(values[0]) + 1e-150)
