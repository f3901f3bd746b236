"""Evidence and shrinkage of Gaussian regressions under Zellner's g-prior and mixtures over g.

With n rows, k columns and u = 1 − R² (the unexplained share), the Bayes factor against the intercept
alone is (1+g)^((n−1−k)/2) (1+gu)^(−(n−1)/2). The hyper-g and Zellner-Siow priors integrate it over g
(Liang and others, JASA 2008). For each k that integral is a smooth function of u, so it is computed
once on a grid, and each subset then costs one spline look-up.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy  # its `interpolate` is slow to import, and loads on first use

from bayesel.numerics.arrays import Array
from bayesel.numerics.weights import log_sum_exp

LEAST_UNEXPLAINED = 1e-24  # below this, residuals are rounding errors
KNOTS = 512
NODES = 160
NEGLIGIBLE = 30.0
BEND = 8.0


@dataclass(frozen=True)
class GPrior:
    name: str
    n: int
    g: float
    """g itself, or the scale of Zellner and Siow's prior on it."""
    a: float

    @property
    def is_fixed(self) -> bool:
        return self.name == "g"

    def describe(self) -> str:
        return f"hyper-g prior (a = {self.a:g})" if self.name == "hyper-g" else f"{self.name} prior (g = {self.g:g})"

    def nodes(self, k: int, unexplained: Array) -> tuple[Array, Array]:
        """Values of g along a last axis, with log weights that add up to the Bayes factor."""
        u = unexplained[:, None]
        if self.is_fixed or k == 0:
            return np.full_like(u, self.g), _log_bayes_factor(self.n, self.g, k, u)

        def integrand(log_g: Array) -> Array:
            return _log_bayes_factor(self.n, np.exp(log_g), k, u) + self._log_density(log_g)

        top = np.log(max(self.n, self.g) / unexplained.min()) + 2 * NEGLIGIBLE
        log_g = _grid_over_mass(integrand, np.arange(-NEGLIGIBLE - np.log(self.n), top))
        return np.exp(log_g), integrand(log_g) + np.log(log_g[:, 1:2] - log_g[:, :1])

    def _log_density(self, log_g: Array) -> Array:
        """The prior density of log g."""
        if self.name == "hyper-g":
            return np.log(self.a / 2 - 1) + log_g - self.a / 2 * np.log1p(np.exp(log_g))
        return (np.log(self.g / (2 * np.pi)) - log_g - self.g * np.exp(-log_g)) / 2


def _log_bayes_factor(n: float, g: Any, k: Any, unexplained: Any) -> Any:
    return (n - 1 - k) * (np.log(1 + g) / 2) - (n - 1) / 2 * np.log(1 + g * unexplained)


def _grid_over_mass(log_integrand: Callable[[Array], Array], coarse: Array) -> Array:
    """For each row, even nodes over the range where the integrand matters."""
    values = log_integrand(coarse)
    matters = values > values.max(axis=1, keepdims=True) - NEGLIGIBLE
    low, high = coarse[matters.argmax(axis=1)], coarse[::-1][matters[:, ::-1].argmax(axis=1)]
    return np.linspace(low - 1, high + 1, NODES, axis=1)


class Curves(NamedTuple):
    """What the search needs of a prior, as plain numbers that compiled code can read too."""

    n: float
    g: float
    knots_per_unit: float
    """0 for a fixed g, which needs no splines."""
    splines: Array
    """By quantity, power, k and knot, for the logs of BF u^((n−1)/2), E[1/(1+g)] and E[1/(1+g)²]."""


def tabulate(prior: GPrior, max_columns: int, least_unexplained: float) -> Curves:
    n = float(prior.n)
    if prior.is_fixed:
        return Curves(n, prior.g, 0.0, np.empty((0, 0, 0, 0)))
    end = float(_abscissa(n, least_unexplained / 2))
    abscissae = np.linspace(0, end, KNOTS + 1)
    unexplained = 1 / (1 + np.expm1(BEND * abscissae / (1 - abscissae)) / n)
    splines = np.empty((3, 4, max_columns + 1, KNOTS))
    for k in range(max_columns + 1):
        g, log_weights = prior.nodes(k, unexplained)
        total = log_sum_exp(log_weights, axis=1)
        weights = np.exp(log_weights - total[:, None])
        moments = [np.log((weights / (1 + g) ** power).sum(axis=1)) for power in (1, 2)]
        values = np.stack([total + (n - 1) / 2 * np.log(unexplained), *moments], axis=1)
        splines[:, :, k] = scipy.interpolate.CubicSpline(np.arange(KNOTS + 1), values).c.transpose(2, 0, 1)
    return Curves(n, prior.g, KNOTS / end, splines)


def log_evidence(curves: Curves, k: Any, unexplained: Any) -> Any:
    """The log Bayes factor against the intercept alone, for arrays or, when compiled, for scalars."""
    if curves.knots_per_unit == 0:
        return _log_bayes_factor(curves.n, curves.g, k, unexplained)
    return _look_up(curves, 0, k, unexplained) - (curves.n - 1) / 2 * np.log(unexplained)


def shrinkage_moments(curves: Curves, k: Any, unexplained: Array) -> tuple[Any, Any]:
    """The posterior means of 1/(1+g) and of its square."""
    if curves.knots_per_unit == 0:
        return 1 / (1 + curves.g), (1 / (1 + curves.g)) ** 2
    return np.exp(_look_up(curves, 1, k, unexplained)), np.exp(_look_up(curves, 2, k, unexplained))


def _abscissa(n: float, unexplained: Any) -> Any:
    """A scale in [0, 1) on which the curves bend about evenly, whatever n is."""
    signal = np.log1p(n * (1 - unexplained) / unexplained)
    return signal / (signal + BEND)


def _look_up(curves: Curves, quantity: int, k: Any, unexplained: Any) -> Any:
    position = _abscissa(curves.n, unexplained) * curves.knots_per_unit
    knot = np.minimum(np.intp(position), KNOTS - 1)
    value = curves.splines[quantity, 0, k, knot]
    for power in range(1, 4):
        value = value * (position - knot) + curves.splines[quantity, power, k, knot]
    return value


COMPILABLE = (log_evidence, _log_bayes_factor, _abscissa, _look_up)
