"""Averaged predictions against closed forms."""

from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytest
from scipy import special, stats
from support import compare, fixed_mean, normal_data, normal_mean, normal_mean_evidence, normal_mean_predictive

import bayesel as bs

y = normal_data()
x = np.linspace(8, 12, 30)
line = y + 2 * (x - 10)
NEW = np.array([9.0, 13.0, 20.0])
close = partial(np.testing.assert_allclose, atol=0.005)


def average_of(model, **options):
    return compare({"only": model}, criteria=["evidence"], draws=20_000).average(**options)


def test_mixture_of_two_normal_predictives():
    average = compare({"null": fixed_mean(y), "free": normal_mean(y)}, draws=20_000).average()
    weight = special.expit(normal_mean_evidence(y) - stats.norm.logpdf(y).sum())

    def exact(method, *points):
        return weight * getattr(normal_mean_predictive(y), method)(*points) + (1 - weight) * getattr(
            stats.norm, method
        )(*points)

    grid, levels = np.linspace(-4, 4, 41), [0.001, 0.3, 0.95]
    for method in ("pdf", "cdf", "sf"):
        close(getattr(average, method)(grid), exact(method, grid), atol=0.002)
    close(average.logpdf(grid.reshape(1, 41)), np.log(exact("pdf", grid))[None], atol=0.02)
    close(average.mean(), exact("mean"))
    close(exact("cdf", average.quantile(levels)), levels, atol=0.002)
    close(average.cdf([-np.inf, np.nan, np.inf]), [0, np.nan, 1])
    assert average.sf(9) == pytest.approx(exact("sf", 9), rel=0.15, abs=0)
    drawn = average.sample(5000)
    assert stats.kstest(drawn.posterior_predictive["y"].to_numpy().ravel(), partial(exact, "cdf")).pvalue > 1e-3
    assert (drawn.sample_stats["model"] == "free").mean() == pytest.approx(weight, abs=0.003)


def test_wildly_unequal_evidence():
    models = {str(gap): fixed_mean([0.0], np.sqrt(2 * gap)) for gap in (0, 10, 1000)}
    result = compare(models, criteria=["evidence"])
    close(result.weights(), special.softmax([0, -10, -1000]), atol=1e-8)
    assert result.average().sample(1000).posterior_predictive["y"].size == 1000


def test_counts():
    counts = np.array([2, 0, 3, 5, 1, 2])
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=counts)
    average, exact = average_of(model), stats.nbinom(2 + counts.sum(), 7 / 8)
    points = np.array([-1, 0, 1, 2.5, 6])
    close(average.pdf(points), exact.pmf(points))
    close(average.cdf(points), exact.cdf(points))
    close(average.sf(points), exact.sf(points))
    np.testing.assert_array_equal(average.quantile([0.05, 0.5, 0.9]), exact.ppf([0.05, 0.5, 0.9]))
    assert average.sample(10).posterior_predictive["y"].dtype.kind == "i"


def regression(style="plain", covariate=x):
    with pm.Model(coords={"row": range(30), "term": ["slope"]}) as model:
        if style == "dims module":
            data = pmd.Data("x", covariate, dims="row")
            pmd.Normal("y", pmd.Normal("b", 0, 3) * (data - 10), 1, observed=pmd.as_xtensor(line, dims=("row",)))
            return model
        data = pm.Data("x", covariate, dims="row" if style == "dims" else None)
        slope = pm.Normal("b", 0, 3, initval=1)
        centred = {"mean": data - data.mean(), "matrix": (data[:, None] - 10) @ np.ones(1)}.get(style, data - 10)
        size = {"shape": {"shape": data.shape}, "fixed shape": {"shape": 30}, "dims": {"dims": "row"}}.get(style, {})
        response = pm.Data("response", line) if style == "data response" else line
        pm.Normal("y", slope * centred, 1, observed=response, **size)
    return model


def regression_predictive(new, used=slice(None)):
    precision = np.sum((x[used] - 10) ** 2) + 1 / 9
    return stats.norm((new - 10) * ((x[used] - 10) @ line[used]) / precision, np.sqrt(1 + (new - 10) ** 2 / precision))


@pytest.mark.parametrize(
    "style", ["plain", "shape", "fixed shape", "dims", "data response", "mean", "matrix", "dims module"]
)
def test_new_covariates_however_the_model_is_written(style):
    model = regression(style)
    average, exact, data = average_of(model), regression_predictive(NEW), {"x": NEW}
    grid = exact.mean() + np.array([[-1], [0.5]])
    close(average.pdf(grid, data), exact.pdf(grid))
    close(average.cdf(grid[0], data), exact.cdf(grid[0]), atol=0.01)
    close(average.mean(data), exact.mean(), atol=0.05)
    close(average.quantile([0.1, 0.9], data), exact.ppf([[0.1], [0.9]]), atol=0.07)
    drawn = average.sample(4000, data).posterior_predictive["y"][0]
    close(drawn.std("draw") / exact.std(), 1, atol=0.05)
    close(average.mean(), regression_predictive(x).mean(), atol=0.02)
    close(average.mean(pd.DataFrame({"x": [9], "unused": ["a"]})), exact.mean()[:1], atol=0.02)
    np.testing.assert_array_equal(model["x"].eval(), x)


def test_new_covariates_with_missing_responses():
    with pm.Model() as model:
        gappy = np.where(np.arange(30) < 4, np.nan, line)
        pm.Normal("y", pm.Normal("b", 0, 3) * (pm.Data("x", x) - 10), pm.Data("noise", 1.0), observed=gappy)
    close(average_of(model).mean({"x": NEW}), regression_predictive(NEW, slice(4, None)).mean(), atol=0.05)


def test_integer_containers_take_indices_and_fractions():
    group = np.arange(30) % 3
    with pm.Model() as model:
        mean = pm.Normal("level", shape=3)[pm.Data("group", group)] + 0.5 * pm.Data("dose", group)
        pm.Normal("y", mean, 1, observed=y)
    average, levels = average_of(model), np.bincount(group, y - 0.5 * group) / 11
    close(average.mean({"group": [2.0, 0.0], "dose": [0.5, 1.5]}), levels[[2, 0]] + [0.25, 0.75], atol=0.01)
    for bad in (3, -1, 0.5):
        with pytest.raises(bs.BayeselError, match="'group'"):
            average.mean({"group": [bad], "dose": [1]})


def test_models_with_and_without_covariates_mix():
    weak = y + 0.2 * (x - 10)
    with pm.Model() as sloped:
        pm.Normal("y", 0.3 * (pm.Data("x", x) - 10), 1, observed=weak)
    result = compare({"sloped": sloped, "flat": fixed_mean(weak)}, model_priors={"sloped": 1, "flat": 20})
    weight, average = result.weights()["sloped"], result.average()
    assert 0.01 < weight < 0.99
    exact = weight * stats.norm.pdf(1, 0.3 * (NEW - 10)) + (1 - weight) * stats.norm.pdf(1)
    close(average.pdf(1, {"x": NEW}), exact, atol=1e-10)
    assert average.sample(7, {"x": NEW}).posterior_predictive["y"].shape == (1, 7, 3)


@pytest.mark.parametrize(
    ("mean", "data", "cause"),
    [
        (lambda b: b * x, {"x": x}, "has data 'x'.*pm.Data"),
        (lambda b: b * x + 0 * pm.Data("z", x), {"z": x}, r"'only'.*constant of shape \(30,\)"),
        (lambda b: b * pm.Data("x", x) + pm.Data("z", y), {"x": x}, "'only'.*needs new values of 'z'"),
        (lambda b: b * pm.Data("x", x), {"X": x}, "has data 'X'.*names are 'x'"),
        (
            lambda b: b * pm.Data("x", x) + pm.Normal("noise", shape=30),
            {"x": x},
            "'noise' has one value for each old row",
        ),
        (lambda b: b * pm.Data("x", x).cumsum(), {"x": x}, "depends on other rows of 'x'"),
        (lambda b: b * pm.Data("x", x) + pm.Data("z", y), {"x": [1, 2], "z": [1]}, "different lengths"),
        (lambda b: b * pm.Data("x", x), {"x": [1, None]}, "'x'.*missing"),
        (lambda b: b * pm.Data("x", x), {"x": ["high"]}, "'x'.*numeric"),
    ],
)
def test_unusable_new_data_are_refused_by_name(mean, data, cause):
    with pm.Model() as model:
        pm.Normal("y", mean(pm.Normal("b")), 1, observed=y)
    with pytest.raises(bs.BayeselError, match=cause):
        compare({"only": model}, criteria=["evidence"]).average().mean(data)


def test_censored_data_predict_the_lifetime():
    limit = np.resize([1.0, 2.5], 20)
    times = np.minimum(np.random.default_rng(1).exponential(2, 20), limit)
    with pm.Model() as model:
        pm.Censored("t", pm.Exponential.dist(pm.Gamma("rate", 2, 2)), lower=None, upper=limit, observed=times)
    exact, grid = stats.lomax(2 + np.sum(times < limit), scale=2 + times.sum()), [-1, 0.5, 2.5, 6]
    close(average_of(model).sf(grid), exact.sf(grid))


def test_a_transformed_response_is_predicted_on_the_common_scale():
    average = average_of(bs.Candidate(normal_mean(y), response_transform=pm.distributions.transforms.log))
    normal, grid = normal_mean_predictive(y), np.array([-1, 0, 0.5, 3])
    exact = stats.lognorm(normal.std(), scale=np.exp(normal.mean()))
    for method in ("pdf", "cdf", "sf"):
        close(getattr(average, method)(grid), getattr(exact, method)(grid))
    close([average.mean(), average.quantile(0.5)], [exact.mean(), exact.median()], atol=0.015)


def test_distributions_for_which_pymc_has_no_cdf():
    with pm.Model() as skewed:
        pm.SkewNormal("y", mu=100, sigma=0.1, alpha=4, observed=100 + y / 10)
    grid = np.array([90, 99.97, 100.1, 100.3])
    close(average_of(skewed).cdf(grid), stats.skewnorm(4, 100, 0.1).cdf(grid), atol=1e-5)
    with pm.Model() as counts:
        pm.CustomDist(
            "y",
            logp=lambda k: pm.logp(pm.Poisson.dist(3), k),
            random=lambda rng, size: rng.poisson(3, size),
            dtype="int64",
            observed=[1, 4],
        )
    close(average_of(counts).cdf([-1, 2, 50]), stats.poisson(3).cdf([-1, 2, 50]), atol=1e-9)


def test_mixture_categorical_and_multivariate_responses():
    with pm.Model() as mixture:
        pm.NormalMixture("y", [0.3, 0.7], [-1, 2], 1, observed=y)
    exact = stats.norm.cdf(np.array([[0], [1]]), [-1, 2]) @ [0.3, 0.7]
    close(average_of(mixture).cdf([0, 1]), exact, atol=1e-7)
    close(average_of(mixture).sample(20_000).posterior_predictive["y"].mean(), 1.1, atol=0.05)
    with pm.Model() as categorical:
        pm.Categorical("y", pm.Dirichlet("p", np.ones(3)), observed=[0, 0, 2, 0, 1, 0, 2])
    close(average_of(categorical).pdf([0, 1, 2, 3]), [0.5, 0.2, 0.3, 0])
    with pm.Model() as multivariate:
        pm.MvNormal("y", pm.Normal("mu", shape=2), np.eye(2), observed=y.reshape(15, 2))
    exact, points = stats.multivariate_normal(y.reshape(15, 2).sum(0) / 16, 17 / 16), [[0, 0], [1, -1], [2, 1]]
    average = average_of(multivariate)
    close(average.pdf(points), exact.pdf(points), atol=0.001)
    close(average.mean(), exact.mean, atol=0.01)
    assert average.sample(5).posterior_predictive["y"].shape == (1, 5, 2)
    with pytest.raises(bs.BayeselError, match="multivariate"):
        average.cdf(points)


def test_one_of_several_responses_is_chosen_by_name():
    with pm.Model() as model:
        pm.Normal("control", pm.Normal("a"), 1, observed=y)
        pm.Normal("treated", pm.Normal("b"), 1, observed=y + 1)
    with pytest.raises(bs.BayeselError, match=r"'control', 'treated'.*var_name"):
        average_of(model).mean()
    close(average_of(model, var_name="treated").mean(), normal_mean_predictive(y + 1).mean(), atol=0.01)


def test_a_series_is_not_predicted_as_if_independent():
    with pm.Model() as model:
        pm.AR("y", pm.Normal("rho", shape=1), 1, init_dist=pm.Normal.dist(), observed=y)
    with pytest.raises(bs.BayeselError, match="one joint observation"):
        average_of(model).mean()


def test_posterior_of_a_shared_quantity():
    with pm.Model() as null:
        pm.Normal("y", pm.Deterministic("mu", pm.math.constant(0.0)), 1, observed=y)
    result = compare({"null": null, "free": normal_mean(y)})
    draws, weight = result.average().posterior("mu", draws=8000), result.weights()["free"]
    assert draws.shape == (1, 8000)
    assert (draws == 0).mean() == pytest.approx(1 - weight, abs=1e-3)
    assert np.all((draws[0] == 0) == (draws["model"] == "null"))
    assert draws.mean() == pytest.approx(weight * y.sum() / 31, abs=0.01)
    with pytest.raises(bs.BayeselError, match=r"'null'.*no variable 'mu'"):
        compare({"null": fixed_mean(y), "free": normal_mean(y)}).average().posterior("mu")


def test_a_lone_covariate_holds_for_every_new_row():
    x, z, response = np.random.default_rng(0).normal(size=(3, 20))
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("slope") * pm.Data("x", x) + pm.Data("z", z), 1, observed=response)
    average = compare({"line": model}, criteria=["evidence"]).average()
    np.testing.assert_allclose(average.mean({"x": 0, "z": [1, 2, 3]}), [1, 2, 3])
