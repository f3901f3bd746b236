"""Binomial and Poisson likelihoods with their canonical links."""

import numpy as np
from scipy import special

from bayesel.errors import BayeselError
from bayesel.numerics.arrays import Array
from bayesel.regression.design import Design
from bayesel.regression.laws import UncertainBinomial, UncertainPoisson

MAX_EXPONENT = 300.0


class Binomial:
    name = "binomial"

    def __init__(self, design: Design) -> None:
        y, trials = design.response, design.fitted.trials
        self.y, self.trials = y, np.ones_like(y) if trials is None else trials
        if np.any((y < 0) | (y > self.trials) | (y != np.round(y))):
            raise BayeselError(
                f"The binomial response {design.response_name!r} must be 0 or 1, True or False, or one of "
                "two labels. For counts of successes, name a column of totals, none smaller, with trials=."
            )
        _check_not_extreme(design, not y.any() or np.array_equal(y, self.trials))
        self.units = float(self.trials.sum())
        self.constant = float(-np.sum(np.log1p(self.trials) + special.betaln(y + 1, self.trials - y + 1)))
        self.start = float(special.logit(y.sum() / self.units))

    def evaluate(self, eta: Array) -> tuple[Array, Array, Array]:
        """The log likelihood of each row of linear predictors, with the residuals and variances."""
        tail = np.exp(-np.minimum(np.abs(eta), MAX_EXPONENT))
        rarer = tail / (1 + tail)
        # Counting the rarer outcome keeps all three exact when a probability nears 1.
        count = np.where(eta > 0, self.trials - self.y, self.y)
        loglik = self.constant - (count * np.abs(eta) + self.trials * np.log1p(tail)).sum(axis=-1)
        expected = self.trials * rarer
        return loglik, np.where(eta > 0, expected - count, count - expected), expected * (1 - rarer)

    def predictive(self, location: Array, variance: Array, trials: Array | None) -> UncertainBinomial:
        return UncertainBinomial(location, variance, np.ones(1) if trials is None else trials)

    def simulate(self, eta: Array, trials: Array | None, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(1 if trials is None else trials.astype(np.int64), special.expit(eta))


class Poisson:
    name = "poisson"

    def __init__(self, design: Design) -> None:
        self.y = y = design.response
        if design.response_levels or np.any((y < 0) | (y != np.round(y))):
            raise BayeselError(
                f"The Poisson response {design.response_name!r} must hold counts: 0, 1, 2 and so on. "
                "For rates, model the counts and add offset(np.log(exposure)) to the formula."
            )
        _check_not_extreme(design, not y.any())
        self.units, self.start = float(len(y)), float(np.log(y.mean()))
        self.log_y = np.log(np.maximum(y, 1))
        self.constant = float(np.sum(y * self.log_y - y - special.gammaln(y + 1)))

    def evaluate(self, eta: Array) -> tuple[Array, Array, Array]:
        """The log likelihood of each row of linear predictors, with the residuals and variances."""
        rate = np.exp(np.minimum(eta, MAX_EXPONENT))
        # Measured from the saturated fit, so that large counts do not drown the differences.
        residuals = self.y - rate
        return self.constant + (self.y * (eta - self.log_y) + residuals).sum(axis=-1), residuals, rate

    def predictive(self, location: Array, variance: Array, trials: Array | None) -> UncertainPoisson:
        return UncertainPoisson(location, variance)

    def simulate(self, eta: Array, trials: Array | None, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(np.exp(eta))


def _check_not_extreme(design: Design, extreme: bool) -> None:
    if extreme:
        raise BayeselError(
            f"The response {design.response_name!r} has one outcome only, so there is nothing to explain."
        )
