"""LOO and WAIC against closed forms."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats
from support import QUIET, compare, fixed_mean, normal_data, normal_mean, normal_mean_posterior, normal_mean_predictive

import bayesel as bs
from bayesel.criteria.support import SupportLimits
from bayesel.model.subject import Subject

y = normal_data()


def exact_loo(data, scale=1.0):
    return np.array([normal_mean_predictive(np.delete(data, i), scale).logpdf(x) for i, x in enumerate(data)])


def test_loo_and_waic_of_a_normal_mean():
    loo, waic = (call(normal_mean(y), **QUIET) for call in (bs.loo, bs.waic))
    np.testing.assert_allclose(loo.elpd_i, exact_loo(y), atol=0.04)
    assert loo.pareto_k.max() < 0.5
    posterior = normal_mean_posterior(y)
    penalty = (y - posterior.mean()) ** 2 * posterior.var() + posterior.var() ** 2 / 2
    assert waic.elpd == pytest.approx(np.sum(normal_mean_predictive(y).logpdf(y) - penalty), abs=0.1)
    assert (loo.kind, waic.kind) == ("loo", "waic")
    assert "elpd_waic" in str(waic)


def test_arviz_agrees_and_takes_the_results():
    result = compare({"free": normal_mean(y), "wide": normal_mean(y, 10), "fixed": fixed_mean(y)})
    assert az.loo(result.idata["free"], reff=1).elpd == pytest.approx(result.table.loc["free", "elpd_loo"])
    for kind in ("loo", "waic"):
        table = az.compare(getattr(result, kind), round_to="none")
        np.testing.assert_allclose(table["elpd"], result.table.loc[table.index, f"elpd_{kind}"])
    stacked = az.compare(result.loo, round_to="none")["weight"]
    np.testing.assert_allclose(result.weights("stacking")[stacked.index], stacked, atol=0.02)


def test_observations_that_no_parameter_affects():
    x = np.r_[0.0, np.ones(29)]
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * x, 1, observed=y)
    assert bs.loo(model, **QUIET).elpd_i[0] == pytest.approx(stats.norm.logpdf(y[0]))
    assert bs.loo(fixed_mean(y), **QUIET).elpd == pytest.approx(stats.norm.logpdf(y).sum())


def test_influential_observations_are_refitted():
    data = np.array([0.3, -0.2, 9.0])
    result = compare({"outlier": normal_mean(data, 10)}, criteria=["loo"])
    np.testing.assert_allclose(result.loo["outlier"].elpd_i, exact_loo(data, 10), atol=0.1)
    assert "refitted" in result.notes["outlier"][0]


def test_the_observation_that_bounds_a_parameter_is_refitted():
    data = np.r_[np.linspace(0.2, 3, 14), 4.0]
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("top", 1, 0.1), observed=data)
    without = -15 * np.log(3) - np.log(15)
    assert bs.loo(model, **QUIET).elpd_i[-1] == pytest.approx(-16 * np.log(4) - np.log(16) - without, abs=0.05)


def test_discrete_parameter():
    with pm.Model() as model:
        pm.Normal("y", 0.5 * pm.Bernoulli("shifted", 0.5), 1, observed=y)
    terms = stats.norm.logpdf(y[:, None], [0, 0.5])
    exact = special.logsumexp(terms.sum(0)) - special.logsumexp(terms.sum(0) - terms, axis=1)
    assert bs.loo(model, **QUIET).elpd == pytest.approx(exact.sum(), abs=0.15)


def test_one_joint_term_has_neither():
    with pm.Model() as model:
        pm.AR("series", pm.Normal("rho", shape=1), 1, init_dist=pm.Normal.dist(), observed=y)
    with pytest.raises(bs.UndefinedScoreError, match="'series' is one joint term"):
        bs.waic(model, **QUIET)


def test_stacking_survives_an_observation_that_no_model_explains():
    weights = []
    for extra in ([], [40.0]):
        models = {}
        for name, mean in (("left", 0.0), ("right", 0.9)):
            models[name] = fixed_mean(np.r_[y, extra], np.r_[np.full(30, mean), np.zeros(len(extra))])
        weights.append(compare(models, criteria=["stacking"]).weights("stacking")["left"])
    grid = np.linspace(0, 1, 10_001)[:, None]
    best = grid[np.argmax(np.log(grid * stats.norm.pdf(y) + (1 - grid) * stats.norm.pdf(y, 0.9)).sum(axis=1)), 0]
    assert 0.1 < best < 0.9
    np.testing.assert_allclose(weights, best, atol=2e-4)


def test_tied_observations_bound_a_parameter_only_together():
    y = np.array([1.0, 4.0, 2.0, 4.0, 3.99, 0.5])
    with pm.Model() as model:
        pm.Uniform("y", pm.Normal("low"), pm.Normal("high", 4), observed=y)
    draws = np.random.default_rng(0).exponential(0.5, (1000, 2)) * [-1, 1] + [0.5, 4]
    limits = SupportLimits(Subject(model), draws)
    assert [limits.lifted_by(np.array(x)) for x in ([5], [1, 3], [1], [4], [0, 2])] == [True, True, False, False, False]
