"""Everyday models of up to ten parameters, each with its evidence found by NumPy and SciPy alone."""

from functools import partial

import numpy as np
import pymc as pm
from hard_models import Known, on_grid, regression
from scipy import special, stats

TIMES = np.random.default_rng(3).gamma(2.0, 3.0, 60)


def gamma_lifetimes():
    with pm.Model() as model:
        mean, shape = pm.LogNormal("mean", 2, 1), pm.LogNormal("shape", 0, 1)
        pm.Gamma("time", alpha=shape, beta=shape / mean, observed=TIMES)

    def density(u, v):
        likelihood = stats.gamma.logpdf(TIMES, np.exp(v)[..., None], scale=np.exp(u - v)[..., None]).sum(-1)
        return likelihood + stats.norm.logpdf(u, 2) + stats.norm.logpdf(v)

    def on_cube(u):
        mean, shape = np.exp(special.ndtri(u) + np.array([2, 0])).T
        constant = len(TIMES) * (shape * np.log(shape / mean) - special.gammaln(shape))
        return constant + (shape - 1) * np.log(TIMES).sum() - shape / mean * TIMES.sum()

    return Known(model, on_grid(density, (0.5, 3.5, 150), (-1.5, 2.5, 150)), on_cube)


def poisson_rate():
    y = np.random.default_rng(21).poisson(4, 200)
    with pm.Model() as model:
        pm.Poisson("y", pm.Exponential("rate", 0.2), observed=y)
    total = 1 + y.sum()
    return Known(model, np.log(0.2) + special.gammaln(total) - total * np.log(200.2) - special.gammaln(y + 1).sum())


def logistic(rows=500):
    rng = np.random.default_rng(22)
    x = rng.normal(size=rows)
    y = rng.binomial(1, special.expit(0.4 + x))
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * x, observed=y)
    signed = (1 - 2 * y) * np.stack([np.ones(rows), x])

    def likelihood(coefficients):
        return np.array([-np.log1p(np.exp(row @ signed)).sum() for row in coefficients])

    def density(*grid):
        return likelihood(np.reshape(grid, (2, -1)).T) + stats.norm.logpdf(grid, 0, 2).sum(0).ravel()

    reach = 25 / np.sqrt(rows)
    truth = on_grid(density, (0.4 - reach, 0.4 + reach, 60), (1 - reach, 1 + reach, 60))
    return Known(model, truth, lambda u: likelihood(2 * special.ndtri(u)))


def student():
    y = np.random.default_rng(23).standard_t(4, 80)
    with pm.Model() as model:
        pm.StudentT("y", pm.LogNormal("nu", 2, 1), mu=pm.Normal("mu", 0, 3), sigma=pm.LogNormal("sigma"), observed=y)

    def density(u, mu, v):
        likelihood = stats.t.logpdf(y, np.exp(u)[..., None], mu[..., None], np.exp(v)[..., None]).sum(-1)
        return likelihood + stats.norm.logpdf(u, 2) + stats.norm.logpdf(mu, 0, 3) + stats.norm.logpdf(v)

    def on_cube(u):
        log_nu, mu, log_sigma = (special.ndtri(u) * [1, 3, 1] + [2, 0, 0]).T[..., None]
        nu = np.exp(log_nu)
        constant = -special.betaln(nu / 2, 0.5) - log_nu / 2 - log_sigma
        return np.sum(constant - (nu + 1) / 2 * np.log1p((y - mu) ** 2 / np.exp(2 * log_sigma + log_nu)), axis=1)

    return Known(model, on_grid(density, (-1, 8, 50), (-1.2, 1.2, 30), (-1.2, 1.2, 30)), on_cube)


def categorical():
    y = np.random.default_rng(24).choice(5, 120, p=[0.4, 0.3, 0.15, 0.1, 0.05])
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("p", np.ones(5)), observed=y)
    return Known(model, special.gammaln(5) - special.gammaln(125) + special.gammaln(1 + np.bincount(y)).sum())


MODELS = {
    "poisson_rate": poisson_rate,
    "gamma_lifetimes": gamma_lifetimes,
    "logistic": logistic,
    "student": student,
    "categorical": categorical,
    "regression_9": partial(regression, 9),
}
