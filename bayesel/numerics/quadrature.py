"""The CDF and mean of a distribution known only through its density and some draws."""

from collections.abc import Callable

import numpy as np

from bayesel.numerics.arrays import Array

PANELS, TAIL_PANELS = 40, 24
NODES, WEIGHTS = np.polynomial.legendre.leggauss(6)


class Panels:
    """Gauss–Legendre rules between the draws' quantiles, then ever wider panels in the tails.

    `density` takes points with a leading axis of any length, and the shape of one draw after it.
    """

    def __init__(self, density: Callable[[Array], Array], draws: Array) -> None:
        self._density = density
        inner = np.quantile(draws, (1 - np.cos(np.linspace(0, np.pi, PANELS + 1))) / 2, axis=0)
        growth = 2.0 ** np.arange(TAIL_PANELS)
        below, above = (
            np.multiply.outer(growth[::-1], inner[1] - inner[0]),
            np.multiply.outer(growth, inner[-1] - inner[-2]),
        )
        self._edges = np.concatenate([inner[0] - below, inner, inner[-1] + above])
        points, masses = self._rule(self._edges[:-1], self._edges[1:])
        self._total = masses.sum(axis=(0, 1))
        self._cumulative = np.cumsum(masses.sum(axis=0), axis=0) - masses.sum(axis=0)
        self.mean = (points * masses).sum(axis=(0, 1)) / self._total

    def cdf(self, y: Array) -> Array:
        """`y` has one leading axis, then the shape of a draw."""
        y = np.clip(y, self._edges[0], self._edges[-1])
        panel = (y[None] >= self._edges[1:-1, None]).sum(axis=0)
        start, before = (np.take_along_axis(x, panel, axis=0) for x in (self._edges, self._cumulative))
        return np.minimum((before + self._rule(start, y)[1].sum(axis=0)) / self._total, 1)

    def _rule(self, start: Array, stop: Array) -> tuple[Array, Array]:
        points = start + np.multiply.outer((NODES + 1) / 2, stop - start)
        densities = self._density(points.reshape(-1, *start.shape[1:])).reshape(points.shape)
        return points, np.nan_to_num(densities, posinf=0) * np.multiply.outer(WEIGHTS / 2, stop - start)


def summed_cdf(mass: Callable[[Array], Array], draws: Array, y: Array) -> Array:
    """The CDF of a discrete distribution, summed from well below its draws."""
    reach = np.ptp(draws) + 10
    values = np.arange(draws.min() - reach, draws.max() + 3 * reach)
    cumulative = np.cumsum(mass(np.multiply.outer(values, np.ones(draws.shape[1:]))), axis=0)
    position = np.clip(np.floor(y) - values[0], 0, len(values) - 1).astype(int)
    return np.take_along_axis(cumulative, position, axis=0)
