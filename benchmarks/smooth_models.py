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

    return Known(model, on_grid(density, (0.5, 3.5, 150), (-1.5, 2.5, 150)))


def poisson_rate():
    y = np.random.default_rng(21).poisson(4, 200)
    with pm.Model() as model:
        pm.Poisson("y", pm.Exponential("rate", 0.2), observed=y)
    total = 1 + y.sum()
    return Known(model, np.log(0.2) + special.gammaln(total) - total * np.log(200.2) - special.gammaln(y + 1).sum())


def logistic():
    rng = np.random.default_rng(22)
    x = rng.normal(size=500)
    y = rng.binomial(1, special.expit(0.4 + x))
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * x, observed=y)

    def density(a, b):
        likelihood = special.log_expit((2 * y - 1) * (a[..., None] + b[..., None] * x)).sum(-1)
        return likelihood + stats.norm.logpdf([a, b], 0, 2).sum(0)

    return Known(model, on_grid(density, (-0.6, 1.4, 60), (0, 2.2, 60)))


def student():
    y = np.random.default_rng(23).standard_t(4, 80)
    with pm.Model() as model:
        pm.StudentT("y", pm.LogNormal("nu", 2, 1), mu=pm.Normal("mu", 0, 3), sigma=pm.LogNormal("sigma"), observed=y)

    def density(u, mu, v):
        likelihood = stats.t.logpdf(y, np.exp(u)[..., None], mu[..., None], np.exp(v)[..., None]).sum(-1)
        return likelihood + stats.norm.logpdf(u, 2) + stats.norm.logpdf(mu, 0, 3) + stats.norm.logpdf(v)

    return Known(model, on_grid(density, (-1, 8, 50), (-1.2, 1.2, 30), (-1.2, 1.2, 30)))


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
