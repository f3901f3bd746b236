"""Cross-validation against closed forms, least squares and scikit-learn."""

from functools import partial

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity
from support import QUIET, compare, fixed_mean, normal_data, normal_mean, normal_mean_predictive

import bayesel as bs

cross_validate = partial(bs.cross_validate, **QUIET)
Y = normal_data(40)
MONTE_CARLO = 4 / np.sqrt(1000)  # four errors of a log density of unit spread, from the fewest effective draws


def held_out(result, score, size=40, forward=False):
    """Each observation's score from `score(train, test)`, averaged over the folds that test it."""
    totals, counts = np.zeros(size), np.zeros(size)
    for test in result.folds:
        totals[test] += score(np.arange(test[0]) if forward else np.delete(np.arange(size), test), test)
        counts[test] += 1
    return totals[counts > 0] / counts[counts > 0]


def regression(x, y, sigma=1.0):
    with pm.Model() as model:
        pm.Normal("y", pm.Data("x", x) @ pm.Normal("beta", shape=x.shape[1]), sigma or pm.HalfNormal("s"), observed=y)
    return model


def regression_predictive(x, y, train, test):
    covariance = np.linalg.inv(x[train].T @ x[train] + np.eye(x.shape[1]))
    variance = 1 + np.sum(x[test] @ covariance * x[test], axis=1)
    return stats.norm(x[test] @ covariance @ x[train].T @ y[train], np.sqrt(variance))


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({}, [4] * 10),
        ({"folds": "loo"}, [1] * 40),
        ({"folds": 0.75}, [30]),
        ({"folds": 0.25, "repeats": 3}, [10] * 3),
        ({"folds": np.repeat(["a", "b", "c"], [20, 15, 5])}, [20, 15, 5]),
        ({"folds": "forward", "initial": 10, "step": 12}, [12, 12, 6]),
    ],
)
def test_predictive_matches_the_conjugate_closed_form(options, sizes):
    result = cross_validate({"mean": normal_mean(Y), "fixed": fixed_mean(Y[::-1])}, **options)
    assert [len(test) for test in result.folds] == sizes
    exact = held_out(result, lambda a, b: normal_mean_predictive(Y[a]).logpdf(Y[b]), forward="step" in options)
    np.testing.assert_allclose(result.pointwise["mean"], exact, atol=MONTE_CARLO / 3)
    np.testing.assert_allclose(result.pointwise["fixed"], stats.norm.logpdf(Y[result.pointwise.index]))
    total = sum(stats.norm.logpdf(Y[test]).sum() for test in result.folds) / options.get("repeats", 1)
    assert result.table.loc["fixed", "elpd"] == pytest.approx(total)


def test_differences_are_paired_and_one_seed_gives_one_result():
    models = {"<b>mean</b>": normal_mean(Y), "fixed": fixed_mean(Y, 2)}
    result = cross_validate(models)
    difference = result.pointwise["fixed"] - result.pointwise["<b>mean</b>"]
    row = result.table.iloc[1]
    assert (row["elpd_diff"], row["dse"]) == pytest.approx((difference.sum(), np.sqrt(40 * difference.var(ddof=0))))
    assert result.table.equals(cross_validate(models).table)
    assert "<b>" not in result._repr_html_() and "predicts best" in repr(result)


def test_many_coefficients_and_squared_error_match_the_closed_form():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 15))
    y = x @ rng.normal(size=15) + rng.normal(size=60)
    law = partial(regression_predictive, x, y)
    result = cross_validate({"m": regression(x, y)}, folds=4)
    exact = held_out(result, lambda a, b: law(a, b).logpdf(y[b]), 60)
    assert abs(result.table["elpd"].item() - exact.sum()) < MONTE_CARLO * np.sqrt(60)
    result = cross_validate({"m": regression(x, y)}, folds=4, score="squared_error")
    exact = held_out(result, lambda a, b: (y[b] - law(a, b).mean()) ** 2, 60)
    assert result.table["mse"].item() == pytest.approx(exact.mean(), rel=MONTE_CARLO / 3)


def test_squared_error_is_on_the_common_scale():
    with pm.Model() as direct:
        pm.LogNormal("y", pm.Normal("mu"), 1, observed=np.exp(Y))
    logged = bs.Candidate(normal_mean(Y), response_transform=pm.distributions.transforms.log)
    result = cross_validate({"direct": direct, "logged": logged}, folds=5, score="squared_error")
    laws = lambda a: normal_mean_predictive(Y[a])  # noqa: E731
    exact = held_out(result, lambda a, b: (np.exp(Y[b]) - np.exp(laws(a).mean() + laws(a).var() / 2)) ** 2)
    np.testing.assert_allclose(result.table["mse"], exact.mean(), rtol=MONTE_CARLO / 3)


def test_plugin_matches_least_squares_and_refuses_an_unseen_level():
    x = np.column_stack([np.ones(40), 1e4 * normal_data(40, seed=1)])
    levels = np.eye(4)[np.arange(40) // 10]
    models = {"line": regression(x, Y, None), "levels": regression(levels, Y, None)}
    with pytest.warns(bs.BayeselWarning, match="'levels'.*lack a level"):
        result = cross_validate(models, folds=np.arange(40) // 10, score="plugin")

    def plugin(train, test):
        beta, (sse,), *_ = np.linalg.lstsq(x[train], Y[train])
        return stats.norm.logpdf(Y[test], x[test] @ beta, np.sqrt(sse / len(train)))

    np.testing.assert_allclose(result.pointwise["line"], held_out(result, plugin), rtol=1e-5)
    assert np.isnan(result.table.loc["levels", "elpd"]) and not result.table.loc["levels", "reliable"]


@pytest.mark.parametrize("folds", [np.arange(40) // 10, 2])
def test_group_effects_are_learnt_from_the_training_data_alone(folds):
    groups = np.arange(40) // 10
    y = Y + np.array([0, 2, -2, 1])[groups]
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect", pm.Normal("mu"), 2, shape=4)[groups], 1, observed=y)
    covariance = 1 + 4 * (groups[:, None] == groups) + np.eye(40)

    def conditional(train, test):
        gain = np.linalg.solve(covariance[np.ix_(train, train)], covariance[np.ix_(train, test)]).T
        variance = np.diag(covariance[np.ix_(test, test)] - gain @ covariance[np.ix_(train, test)])
        return stats.norm.logpdf(y[test], gain @ y[train], np.sqrt(variance))

    result = cross_validate({"m": model}, folds=folds)
    np.testing.assert_allclose(result.pointwise["m"], held_out(result, conditional), atol=2 * MONTE_CARLO)


def test_a_held_out_maximum_does_not_bound_the_fit():
    y = np.random.default_rng(0).uniform(1, 3, 12)
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("top", 2, 1), observed=y)

    def pareto(train, test):
        shape, edge = 2 + len(train), y[train].max()
        return np.log(shape / (shape + 1)) + shape * np.log(edge) - (shape + 1) * np.log(np.maximum(edge, y[test]))

    result = cross_validate({"m": model}, folds=3)
    np.testing.assert_allclose(result.pointwise["m"], held_out(result, pareto, 12), atol=MONTE_CARLO)


def test_a_mode_that_only_the_held_out_data_rule_out_is_found():
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 3)
        pm.Normal("size", abs(mu), 1, observed=Y + 4)
        pm.Normal("sign", pm.math.switch(mu > 0, 1, -1), 0.1, observed=[1.0])
    result = cross_validate({"m": model}, folds=np.append(np.arange(40) % 2, 2))
    assert abs(result.pointwise["m"].iloc[-1] - np.log(stats.norm.pdf(0, 0, 0.1) / 2)) < MONTE_CARLO


def test_missing_responses_and_split_variables_share_the_folds():
    gappy = np.insert(Y, [3, 17], np.nan)
    with pm.Model() as halves:
        mu = pm.Normal("mu")
        pm.Normal("a", mu, 1, observed=Y[:20])
        pm.Normal("b", mu, 1, observed=Y[20:])
    result = cross_validate({"gappy": normal_mean(gappy), "halves": halves}, folds=np.arange(42) % 3, score="plugin")
    assert result.folds[0].tolist() == np.flatnonzero((np.arange(42) % 3)[~np.isnan(gappy)] == 0).tolist()
    exact = held_out(result, lambda a, b: stats.norm.logpdf(Y[b], Y[a].mean()))
    np.testing.assert_allclose(result.pointwise, np.column_stack([exact, exact]), rtol=1e-5)


def test_a_response_that_is_a_covariate_is_held_out_with_its_row():
    with pm.Model() as model:
        first = pm.Normal("x", pm.Normal("mu"), 1, observed=Y)
        pm.Normal("y", pm.Normal("b") * first, 1, observed=(z := normal_data(40, seed=2)))
    result = cross_validate({"m": model}, folds=4, score="plugin")

    def plugin(a, b):
        return stats.norm.logpdf(Y[b], Y[a].mean()) + stats.norm.logpdf(z[b], Y[b] * (Y[a] @ z[a]) / (Y[a] @ Y[a]))

    np.testing.assert_allclose(result.pointwise["m"], held_out(result, plugin), rtol=1e-5)


def test_dependent_observations_are_refused_unless_the_folds_run_forward():
    with pm.Model() as joint:
        pm.AR("y", pm.Normal("rho", shape=1), sigma=1, init_dist=pm.Normal.dist(), observed=Y)
    with pytest.raises(bs.BayeselError, match="joint term"):
        cross_validate({"m": joint})
    counts, panel = np.random.default_rng(0).poisson(3, 60).astype(float), Y.reshape(4, 10)
    lagged = (Y[:-1], Y[1:]), (np.log1p(counts[:-2]), counts[2:]), (panel[:, :-1].ravel(), panel[:, 1:].ravel())
    for x, y in lagged:
        with pytest.raises(bs.BayeselError, match="folds='forward'"):
            cross_validate({"m": regression(x[:, None], y)})
    x, y = Y[:-1, None], Y[1:]
    with pytest.raises(bs.BayeselError, match="only earlier ones"):
        cross_validate({"m": regression(y[:, None], x[:, 0])}, folds="forward")
    result = cross_validate({"m": regression(x, y)}, folds="forward", step=1)
    exact = held_out(result, lambda a, b: regression_predictive(x, y, a, b).logpdf(y[b]), 39, forward=True)
    np.testing.assert_allclose(result.pointwise["m"], exact, atol=MONTE_CARLO / 3)


def test_lags_are_found_in_a_potential_but_not_in_censoring_limits():
    with pm.Model() as lagged:
        pm.Potential("fit", pm.logp(pm.Normal.dist(pm.Normal("rho") * Y[:-1]), Y[1:]))
    with pytest.raises(bs.BayeselError, match="folds='forward'"):
        cross_validate({"m": lagged})
    with pm.Model() as censored:
        pm.Censored("y", pm.Normal.dist(), upper=Y, observed=Y)
    np.testing.assert_allclose(cross_validate({"m": censored}).pointwise["m"], stats.norm.logsf(Y))


def test_plugin_refuses_separable_training_data():
    x = np.linspace(-1, 1, 20)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("a") + pm.Normal("b") * x, observed=(x > 0) ^ (np.arange(20) == 3))
    with pytest.raises(bs.BayeselError, match="separable"):
        cross_validate({"m": model}, folds=2, score="plugin")


def test_plugin_allows_a_maximum_at_the_edge():
    y = np.random.default_rng(0).uniform(size=40)
    with pm.Model() as model:
        pm.StudentT("y", pm.Gamma("nu", 2, 0.1), mu=pm.Normal("mu"), sigma=pm.HalfNormal("sigma"), observed=y)
    result = cross_validate({"m": model}, folds=2, score="plugin")
    exact = held_out(result, lambda a, b: stats.norm.logpdf(y[b], y[a].mean(), y[a].std()))
    np.testing.assert_allclose(result.pointwise["m"], exact, atol=0.01)


def test_density_estimators_compete_on_the_same_folds():
    kde, mixture = KernelDensity(bandwidth=0.5), GaussianMixture(2)
    result = cross_validate({"kde": kde, "mixture": mixture, "normal": normal_mean(Y)}, folds=5)
    exact = held_out(result, lambda a, b: np.log(stats.norm.pdf(Y[b, None], Y[a], 0.5).mean(axis=1)))
    np.testing.assert_allclose(result.pointwise["kde"], exact, rtol=1e-6)
    alone = cross_validate({"kde": kde, "mixture": mixture}, folds=5, data=Y)
    assert alone.pointwise.equals(result.pointwise[["kde", "mixture"]])
    assert not hasattr(kde, "tree_") and mixture.random_state is None
    with pytest.raises(bs.BayeselError, match=r"AIC and BIC do not apply.*cross_validate"):
        compare({"kde": kde, "normal": normal_mean(Y)})
    with pm.Model() as counts:
        pm.Poisson("y", 3, observed=np.arange(20) % 5)
    with pytest.raises(bs.DataMismatchError, match="discrete"):
        cross_validate({"kde": kde, "counts": counts})
    with pytest.raises(bs.DataMismatchError, match="row for row"):
        cross_validate({"kde": kde, "normal": fixed_mean(Y)}, data=Y + 1)


def test_hoeffding_guarantee_is_given_only_within_its_bound():
    models = {"a": fixed_mean(Y), "b": fixed_mean(Y, 1)}
    guarantee = cross_validate(models, folds=0.5, bound=10).guarantee
    assert guarantee.margin == pytest.approx(10 * np.sqrt(2 * np.log(4 / 0.05) / 20))
    assert guarantee.regret == 2 * guarantee.margin
    with pytest.warns(bs.BayeselWarning, match="exceeds the bound"):
        assert cross_validate(models, folds=0.5, bound=1).guarantee is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "at least 2"),
        ({"folds": 41}, "only 40"),
        ({"folds": 0.001}, "none to test on"),
        ({"folds": [0, 1]}, "2 labels"),
        ({"folds": np.zeros(40)}, "one fold"),
        ({"folds": None}, "must be a count"),
        ({"folds": "forward", "initial": 40}, "initial=40"),
        ({"folds": "loo", "repeats": 2}, "random splits"),
        ({"bound": 5}, "one hold-out split"),
        ({"step": 2}, "only to folds='forward'"),
        ({"score": "mse"}, "squared_error"),
        ({"data": Y}, "only for density estimators"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(bs.BayeselError, match=message):
        cross_validate({"m": fixed_mean(Y)}, **options)
