"""Predictive distributions of the response, with parameters of shape (components, rows)."""

from dataclasses import dataclass

import numpy as np
import scipy  # its `stats` is slow to import, and loads on first use
from scipy import special

from bayesel.numerics.arrays import Array
from bayesel.numerics.weights import log_sum_exp

NORMAL_NODES, _WEIGHTS = special.roots_hermitenorm(32)
NORMAL_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


@dataclass(frozen=True)
class StudentT:
    df: float
    location: Array
    scale: Array

    def logpdf(self, y: Array) -> Array:
        kernel = -(self.df + 1) / 2 * np.log1p(((y - self.location) / self.scale) ** 2 / self.df)
        return kernel - np.log(self.scale) - np.log(self.df) / 2 - special.betaln(0.5, self.df / 2)

    def cdf(self, y: Array) -> Array:
        return special.stdtr(self.df, (y - self.location) / self.scale)

    def sf(self, y: Array) -> Array:
        return special.stdtr(self.df, (self.location - y) / self.scale)

    def mean(self) -> Array:
        return self.location


class UncertainPoisson:
    """Counts with a normal log rate, as the negative binomial of the same mean and variance."""

    def __init__(self, location: Array, variance: Array) -> None:
        self.expected, self.size = np.exp(location + variance / 2), 1 / np.expm1(variance)
        self.parameters = self.size, self.size / (self.size + self.expected)

    def logpdf(self, y: Array) -> Array:
        return scipy.stats.nbinom.logpmf(np.where(np.isinf(y), -1, y), *self.parameters)

    def cdf(self, y: Array) -> Array:
        return scipy.stats.nbinom.cdf(y, *self.parameters)

    def sf(self, y: Array) -> Array:
        return scipy.stats.nbinom.sf(y, *self.parameters)

    def mean(self) -> Array:
        return self.expected


class UncertainBinomial:
    """Successes with normal log odds, by Gauss-Hermite quadrature."""

    def __init__(self, location: Array, variance: Array, trials: Array) -> None:
        self.trials, sd = trials, np.sqrt(variance)
        self.chances = [special.expit(location + node * sd) for node in NORMAL_NODES]
        self.weights = NORMAL_WEIGHTS
        self.chance = np.tensordot(self.weights, self.chances, 1).clip(0, 1)
        if np.all(trials == 1):
            # A mixture of single trials is a single trial.
            self.chances, self.weights = [self.chance], np.ones(1)

    def logpdf(self, y: Array) -> Array:
        terms = zip(np.log(self.weights), self.chances, strict=True)
        return log_sum_exp(np.stack([log + scipy.stats.binom.logpmf(y, self.trials, p) for log, p in terms]))

    def cdf(self, y: Array) -> Array:
        return np.tensordot(self.weights, [scipy.stats.binom.cdf(y, self.trials, p) for p in self.chances], 1)

    def sf(self, y: Array) -> Array:
        return np.tensordot(self.weights, [scipy.stats.binom.sf(y, self.trials, p) for p in self.chances], 1)

    def mean(self) -> Array:
        return self.trials * self.chance
