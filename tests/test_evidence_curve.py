"""The evidence of the first n observations, against closed forms and quadrature."""

from functools import partial

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats
from support import QUIET, assert_curve, compare, fixed_mean, normal_data, normal_mean, normal_mean_evidence

import bayesel as bs

curve = partial(bs.evidence_curve, **QUIET)


@pytest.mark.parametrize("scale", [1.0, 1e6])
def test_normal_mean_from_one_observation(scale):
    y, sizes = normal_data(1000), np.array([1, 2, 3, 5, 10, 12, 14, 50, 200, 400, 450, 1000])
    table = curve(normal_mean(y, scale), sizes).table
    truth = [normal_mean_evidence(y[:n], scale) for n in sizes]
    assert_curve(table, truth)
    assert {"reweighted", "moved", "smc"} == set(table["method"])
    np.testing.assert_allclose(table["log_evidence_laplace"], truth, atol=1e-3)
    fits = np.array([stats.norm.logpdf(y[:n], y[:n].mean()).sum() for n in sizes])
    np.testing.assert_allclose(table["log_evidence_bic"], fits - np.log(sizes) / 2, atol=1e-6)


def test_regression_has_no_bic_until_the_data_outnumber_the_coefficients():
    rng, sizes = np.random.default_rng(0), [1, 2, 3, 6, 20, 60]
    x = rng.normal(size=(60, 2))
    y = x @ [1, -0.5] + rng.normal(size=60)
    with pm.Model() as model:
        sigma = np.sqrt(pm.InverseGamma("variance", 3, 2))
        pm.Normal("y", x @ pm.Normal("beta", 0, 2 * sigma, shape=2), sigma, observed=y)
    result = curve(model, sizes)
    shapes = [2 / 3 * (np.eye(n) + 4 * x[:n] @ x[:n].T) for n in sizes]
    assert_curve(result.table, [stats.multivariate_t.logpdf(y[: len(s)], shape=s, df=6) for s in shapes])
    assert result.table["log_evidence_bic"].isna().tolist() == [True, True, False, False, False, False]
    assert "no finite maximum" in " ".join(result.notes[2])
    last, whole = result.table.loc[60], compare({"m": model}, criteria=["laplace", "bic"]).table.loc["m"]
    for column in ("log_evidence_laplace", "log_evidence_bic"):
        assert last[column] == pytest.approx(whole[column], abs=1e-3)


def test_many_coefficients():
    rng, sizes = np.random.default_rng(0), [10, 40, 60, 90, 120]
    x = rng.normal(size=(120, 26))
    y = x @ rng.normal(size=26) + rng.normal(size=120)
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Normal("beta", shape=26), 1, observed=y)
    table = curve(model, sizes).table
    truth = [stats.multivariate_normal.logpdf(y[:n], cov=np.eye(n) + x[:n] @ x[:n].T) for n in sizes]
    assert_curve(table, truth)
    assert "moved" in set(table["method"])
    np.testing.assert_allclose(table["log_evidence_laplace"], truth, atol=1e-3)
    assert table["log_evidence_bic"].isna().tolist() == [True, False, False, False, False]


def test_groups_not_yet_seen_keep_their_priors():
    y, group, sizes = normal_data(24), np.repeat(np.arange(6), 4), [2, 5, 12, 18, 24]
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect", pm.Normal("mu", 0, 2), 0.7, shape=6)[group], 1, observed=y)
    result, covariance = curve(model, sizes), 4 + 0.49 * (group[:, None] == group) + np.eye(24)
    assert_curve(result.table, [stats.multivariate_normal.logpdf(y[:n], cov=covariance[:n, :n]) for n in sizes])
    assert result.table["log_evidence_bic"].isna().all()
    assert "absent from the likelihood" in " ".join(result.notes[24])


def test_a_mode_that_leads_only_in_the_middle_is_found():
    rng, rows, grid = np.random.default_rng(0), np.array([15, 35, 60, 70, 110]), np.linspace(-60, 60, 48_001)
    y, other = np.repeat([6.0, -6.0, 6.0], [20, 40, 50]) + rng.normal(0, 0.3, 110), rng.normal(size=(110, 4))
    with pm.Model() as model:
        pm.Cauchy("y", pm.Normal("mu", 0, 10), 0.3, observed=y)
        pm.MvNormal("other", pm.Normal("nuisance", shape=4), np.eye(4), observed=other)
    likelihood = stats.cauchy.logpdf(y[:, None], grid, 0.3).cumsum(axis=0)[rows - 1]
    truth = special.logsumexp(likelihood + stats.norm.logpdf(grid, 0, 10), axis=1) + np.log(0.0025)
    table = curve(model, 2 * rows).table
    assert_curve(table, truth + [sum(map(normal_mean_evidence, other[:n].T)) for n in rows])
    fits = [stats.norm.logpdf(other[:n], other[:n].mean(axis=0)).sum() for n in rows]
    np.testing.assert_allclose(table["max_loglik"], likelihood.max(axis=1) + fits, atol=2e-3)


def test_observations_that_bound_a_parameter():
    y, sizes = np.random.default_rng(0).uniform(0, 5, 40), np.array([1, 3, 10, 20, 40])
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("top", 2, 1), observed=y)
    tops = np.maximum.accumulate(np.maximum(y, 1))[sizes - 1]
    assert_curve(curve(model, sizes).table, np.log(2 / (2 + sizes)) - (2 + sizes) * np.log(tops))


def test_a_level_maximum_has_a_bic_only_if_the_first_observations_identify_it():
    y, later = normal_data(12), np.arange(12) >= 4
    with pm.Model() as model:
        pm.Laplace("y", pm.Normal("mu") + pm.Normal("shift") * later, 1, observed=y)
    fits = [stats.laplace.logpdf(part, np.median(part)).sum() for part in (y[:4], y[4:8])]
    np.testing.assert_allclose(curve(model, [4, 8]).table["max_loglik"], [np.nan, sum(fits)], atol=1e-5)


def test_variables_grow_together_and_gaps_do_not_count():
    y = normal_data(30)
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Normal("a", mu, 1, observed=np.insert(y[:20], 2, np.nan))
        pm.Normal("b", mu, 1, observed=y[20:])
    result = curve(model, [30, 6, 15])
    assert_curve(result.table, [normal_mean_evidence(np.r_[y[: 2 * k], y[20 : 20 + k]]) for k in (2, 5, 10)])
    assert "grow together" in repr(result)


def test_a_model_without_parameters_and_a_shuffled_order():
    y = np.sort(normal_data(30))
    plain, shuffled = (curve(fixed_mean(y), [5, 30], shuffle=shuffle).table for shuffle in (False, True))
    for column in ("log_evidence", "log_evidence_laplace", "log_evidence_bic"):
        np.testing.assert_allclose(plain[column], stats.norm.logpdf(y).cumsum()[[4, 29]])
    assert shuffled.loc[30, "log_evidence"] == pytest.approx(plain.loc[30, "log_evidence"])
    assert shuffled.loc[5, "log_evidence"] != pytest.approx(plain.loc[5, "log_evidence"])


def test_one_seed_gives_one_curve():
    model = normal_mean(normal_data())
    assert curve(model, [3, 9, 30]).table.equals(curve(model, np.array([30.0, 3.0, 9.0, 9.0])).table)


@pytest.mark.parametrize(
    ("sizes", "message"), [([], "empty"), ([0, 5], "at least 1"), ([2.5], "whole"), ("10", "whole"), ([31], "has 30")]
)
def test_bad_sizes(sizes, message):
    with pytest.raises(bs.BayeselError, match=message):
        curve(normal_mean(normal_data()), sizes)


def test_joint_likelihoods_and_improper_priors_are_refused():
    with pm.Model() as joint:
        pm.MvNormal("y", pm.Normal("mu") * np.ones(5), np.eye(5) + 1, observed=normal_data(5))
    with pytest.raises(bs.UndefinedScoreError, match="'y' is one joint term"):
        curve(joint, [2, 5])
    with pm.Model() as flat:
        pm.Normal("y", pm.Flat("mu"), 1, observed=normal_data(5))
    with pytest.raises(bs.UndefinedScoreError, match="'mu' has an improper prior"):
        curve(flat, [2, 5])
