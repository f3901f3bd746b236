"""Shared by the tests: quiet, seeded calls, and small models with closed forms."""

from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from scipy import stats

import bayesel as bs

QUIET = {"random_seed": 1, "progressbar": False}
evidence, compare, mle = (partial(call, **QUIET) for call in (bs.evidence, bs.compare, bs.mle))


def assert_evidence(result, truth, rounding=1e-6):
    assert result.reliable, result.notes
    assert result.se <= 0.01
    assert abs(result.log_evidence - truth) <= 4 * result.se + rounding


def assert_same_comparison(result, expected):
    pd.testing.assert_frame_equal(result.table, expected.table, check_exact=True)
    pd.testing.assert_series_equal(result.model_priors, expected.model_priors, check_exact=True)
    assert (repr(result), result.notes, result.criteria) == (repr(expected), expected.notes, expected.criteria)
    assert list(result.idata) == list(expected.idata)
    for name in expected.idata:
        xr.testing.assert_identical(result.idata[name], expected.idata[name])
    for name, own in expected.evidence.items():
        assert repr(result.evidence[name]) == repr(own)
        np.testing.assert_equal(result.evidence[name].diagnostics, own.diagnostics)
    for found, wanted in ((result.loo, expected.loo), (result.waic, expected.waic)):
        for name, own in wanted.items():
            assert type(found[name]) is type(own)
            np.testing.assert_equal(*({k: np.asarray(v) for k, v in vars(x).items()} for x in (found[name], own)))
    if "stacking" in expected.criteria and len(expected.loo) == len(expected.table):
        pd.testing.assert_series_equal(result.weights("stacking"), expected.weights("stacking"))


def assert_curve(table, truth):
    assert table["reliable"].all()
    assert (table["log_evidence_se"] <= 0.01).all()
    errors = (table["log_evidence"] - truth).abs()
    assert (errors <= 4 * table["log_evidence_se"] + 1e-4).all(), table.assign(error=errors)


def normal_data(size=30, mean=0.4, seed=0):
    return np.random.default_rng(seed).normal(mean, 1, size)


def fixed_mean(y, mean=0.0):
    with pm.Model() as model:
        pm.Normal("y", mean, 1, observed=y)
    return model


def normal_mean(y, scale=1.0, name="y", **prior):
    with pm.Model() as model:
        pm.Normal(name, pm.Normal("mu", 0, scale, **prior), 1, observed=y)
    return model


def black_box(y, function):
    """A normal mean that passes through a Python function."""
    operation = pytensor.wrap_py([pt.dscalar], [pt.dscalar])(lambda mu: np.asarray(function(mu), float))
    with pm.Model() as model:
        pm.Normal("y", operation(pm.Normal("mu")), 1, observed=y)
    return model


def normal_mean_evidence(y, scale=1.0):
    y, n = np.atleast_1d(y), np.size(y)
    mean_only = stats.norm.logpdf(y.mean(), 0, np.sqrt(scale**2 + 1 / n))
    return mean_only + stats.norm.logpdf(y, y.mean()).sum() - stats.norm.logpdf(0, 0, n**-0.5)


def normal_mean_posterior(y, scale=1.0):
    precision = len(y) + scale**-2
    return stats.norm(np.sum(y) / precision, precision**-0.5)


def normal_mean_predictive(y, scale=1.0):
    posterior = normal_mean_posterior(y, scale)
    return stats.norm(posterior.mean(), np.sqrt(1 + posterior.var()))
