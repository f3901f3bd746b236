"""The points that meet some equations, with coordinates of their own.

As many columns as there are independent equations are solved for; the others stay free. Where
the surface is a plane that takes one product, and otherwise Newton's method.
"""

import numpy as np
from scipy.linalg import qr

from bayesel.numerics.arrays import Array, Indices, Mask
from bayesel.numerics.differences import WIDTH, Batched, slopes

MAX_ITERATIONS, LONGEST_LOG_STEP = 100, 2.0
SOLVED, NEARLY_SOLVED = 1e-10, 1e-6  # in standard errors of each equation
REDUNDANT = 1e-6
VANISHED = 1e-4  # of the equations' slope, on the way to a solution that is only a limit


class UnreachableError(Exception):
    """No point meets the equations."""


class Surface:
    """The zeros of `equations`, sought from `anchor`. `scale` is a rough standard error of each column."""

    def __init__(self, equations: Batched, anchor: Array, scale: Array, transformed: Mask) -> None:
        self._equations, self._scale, self._transformed = equations, scale, transformed
        first = slopes(equations, anchor, np.diag(scale))
        sizes = np.linalg.norm(first, axis=0)
        self._sizes = np.where(sizes > 0, sizes, 1)
        self._rows = _independent(first / self._sizes)
        self.rank = len(self._rows)
        self._origin = self._solved(anchor[None], np.arange(len(anchor)))[0] if self.rank else anchor
        if not np.all(np.abs(equations(self._origin[None]) / self._sizes) < 10 * NEARLY_SOLVED):
            raise UnreachableError
        last = slopes(self.residuals, self._origin, np.diag(scale))
        smallest = [
            np.linalg.svd(x, compute_uv=False).min(initial=1) for x in (last, (first / self._sizes)[:, self._rows])
        ]
        self.on_edge = bool(smallest[0] < VANISHED * smallest[1])
        last /= np.linalg.norm(last, axis=0) + 1e-300
        self._pivots = qr(last.T, mode="r", pivoting=True)[1][: self.rank]
        self.free = np.setdiff1d(np.arange(len(anchor)), self._pivots)
        self._tangent = np.eye(len(anchor))[self.free]
        self._tangent[:, self._pivots] = -last[self.free] @ np.linalg.pinv(last[self._pivots])
        self._tangent *= scale / scale[self.free, None]
        probes = 5 * np.random.default_rng(0).standard_normal((8, len(self.free))) * scale[self.free]
        planar = np.all(np.abs(self.residuals(self._origin + probes @ self._tangent)) < NEARLY_SOLVED / 10)
        self.tangent = self._tangent if planar else None
        """For a plane, how a point moves with each free column."""

    def residuals(self, points: Array) -> Array:
        """The independent equations' values, in rough standard errors."""
        return (self._equations(points) / self._sizes)[:, self._rows]

    def embed(self, free: Array) -> Array:
        """The points with these free columns; NaN where there is none."""
        points = self._origin + (free - self._origin[self.free]) @ self._tangent
        return points if self.tangent is not None else self._solved(points, self._pivots)

    def _solved(self, points: Array, columns: Indices) -> Array:
        points, active = points.copy(), np.arange(len(points))
        axes = np.diag(self._scale)[columns]
        stencil = np.vstack([np.zeros(len(self._scale)), WIDTH * axes, -WIDTH * axes])
        errors = np.full(len(points), np.inf)
        with np.errstate(all="ignore"):
            for _ in range(MAX_ITERATIONS):
                around = (points[active, None] + stencil).reshape(-1, points.shape[1])
                values = self.residuals(around).reshape(len(active), len(stencil), self.rank)
                error = np.abs(values[:, 0]).max(axis=1)
                rounded_off = (error < NEARLY_SOLVED) & (error >= errors[active])
                going = (error > SOLVED) & ~rounded_off & np.isfinite(values).all(axis=(1, 2))
                errors[active] = error
                if not going.any():
                    break
                active, values = active[going], values[going]
                ahead, behind = np.split(values[:, 1:], 2, axis=1)
                steps = -(values[:, :1] @ np.linalg.pinv((ahead - behind) / (2 * WIDTH)))[:, 0] @ axes
                longest = np.abs(steps[:, self._transformed]).max(axis=1, initial=LONGEST_LOG_STEP, keepdims=True)
                points[active] += steps * LONGEST_LOG_STEP / longest
        return np.where(errors[:, None] < NEARLY_SOLVED, points, np.nan)


def _independent(columns: Array) -> Indices:
    """A largest set of independent columns, of those of length one or zero."""
    triangle, order = qr(columns, mode="r", pivoting=True)
    return np.sort(order[: np.sum(np.abs(np.diag(triangle)) > REDUNDANT)])
