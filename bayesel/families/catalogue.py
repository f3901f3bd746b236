"""The univariate distributions. Those on one support share their parameters, and so their priors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats

from bayesel.families.priors import LOCATION_WIDTH, Priors
from bayesel.families.tails import Gamma, NegativeBinomial, Poisson, StudentT

QUARTILE = stats.norm.ppf(0.75)
LOG_SPREAD_WIDTH = 1.0
LEAST_OVERDISPERSION = 1e-5  # nearer to a Poisson, rounding swamps the negative binomial's mass
LOGISTIC_SD, GUMBEL_SD = math.pi / math.sqrt(3), math.pi / math.sqrt(6)


class Support(Enum):
    REAL = "real numbers"
    POSITIVE = "positive numbers"
    NON_NEGATIVE = "numbers from zero up"
    COUNTS = "whole numbers from zero up"


@dataclass(frozen=True)
class Parameters:
    """Declares each shared parameter in the current model."""

    location: float
    scale: float
    priors: Priors

    def mu(self) -> Any:
        return self.priors.declare("mu", pm.Normal.dist(self.location, LOCATION_WIDTH * self.scale))

    def sigma(self) -> Any:
        return self._spread("sigma", self.scale)

    def size(self, name: str = "geometric_mean") -> Any:
        """When the spread is small beside the location, this prior is that of `mu`."""
        return self.priors.declare(name, pm.LogNormal.dist(np.log(self.location), LOCATION_WIDTH * self._log_scale))

    def log_sd(self) -> Any:
        return self._spread("log_sd", self._log_scale)

    def dispersion(self) -> Any:
        return self._spread("dispersion", self._log_scale)

    def nu(self) -> Any:
        return self.priors.declare("nu", pm.Gamma.dist(2.0, 0.1))

    @property
    def _log_scale(self) -> float:
        """The σ of the log-normal with this median and the interquartile range of a normal of this scale."""
        return math.asinh(QUARTILE * self.scale / self.location) / QUARTILE

    def _spread(self, name: str, typical: float) -> Any:
        return self.priors.declare(name, pm.LogNormal.dist(np.log(typical), LOG_SPREAD_WIDTH))


def _normal(p: Parameters) -> Any:
    return pm.Normal.dist(p.mu(), p.sigma())


def _logistic(p: Parameters) -> Any:
    return pm.Logistic.dist(p.mu(), pm.Deterministic("s", p.sigma() / LOGISTIC_SD))


def _student_t(p: Parameters) -> Any:
    return StudentT.dist(mu=p.mu(), sigma=p.sigma(), nu=p.nu())


def _exponential(p: Parameters) -> Any:
    return pm.Exponential.dist(pm.Deterministic("lam", math.exp(-np.euler_gamma) / p.size()))


def _gamma(p: Parameters) -> Any:
    size, variance = p.size(), p.log_sd() ** 2
    # The variance of log y is trigamma(α), which has no closed inverse; 1/α + 1/α² has its limits at both ends.
    alpha = pm.Deterministic("alpha", (1 + pt.sqrt(1 + 4 * variance)) / (2 * variance))
    return Gamma.dist(alpha, pm.Deterministic("beta", pt.exp(pt.digamma(alpha)) / size))


def _lognormal(p: Parameters) -> Any:
    return pm.LogNormal.dist(pt.log(p.size()), p.log_sd())


def _weibull(p: Parameters) -> Any:
    size, alpha = p.size(), pm.Deterministic("alpha", GUMBEL_SD / p.log_sd())
    return pm.Weibull.dist(alpha, pm.Deterministic("beta", size * pt.exp(np.euler_gamma / alpha)))


def _loglogistic(p: Parameters) -> Any:
    size, alpha = p.size(), pm.Deterministic("alpha", LOGISTIC_SD / p.log_sd())
    return pm.CustomDist.dist(
        size,
        alpha,
        random=_draw_loglogistic,
        logp=_loglogistic_logp,
        logcdf=_loglogistic_logcdf,
        class_name="LogLogistic",
    )


def _draw_loglogistic(median: Any, alpha: Any, rng: np.random.Generator, size: Any = None) -> Any:
    return np.exp(rng.logistic(np.log(median), 1 / alpha, size))


def _loglogistic_logp(y: Any, median: Any, alpha: Any) -> Any:
    z = alpha * (pt.log(y) - pt.log(median))
    return pt.switch(y > 0, pt.log(alpha) - pt.log(y) + z - 2 * pt.softplus(z), -np.inf)


def _loglogistic_logcdf(y: Any, median: Any, alpha: Any) -> Any:
    return pt.switch(y > 0, -pt.softplus(alpha * (pt.log(median) - pt.log(y))), -np.inf)


def _poisson(p: Parameters) -> Any:
    return Poisson.dist(p.size("mean"))


def _negative_binomial(p: Parameters) -> Any:
    mean = p.size("mean")
    alpha = pm.Deterministic("alpha", 1 / (p.dispersion() ** 2 + LEAST_OVERDISPERSION / (1 + mean)))
    return NegativeBinomial.dist(mu=mean, alpha=alpha)


CATALOGUE: dict[str, tuple[Support, Callable[[Parameters], Any]]] = {
    "normal": (Support.REAL, _normal),
    "logistic": (Support.REAL, _logistic),
    "student_t": (Support.REAL, _student_t),
    "exponential": (Support.NON_NEGATIVE, _exponential),
    "gamma": (Support.POSITIVE, _gamma),
    "lognormal": (Support.POSITIVE, _lognormal),
    "weibull": (Support.POSITIVE, _weibull),
    "loglogistic": (Support.POSITIVE, _loglogistic),
    "poisson": (Support.COUNTS, _poisson),
    "negative_binomial": (Support.COUNTS, _negative_binomial),
}
