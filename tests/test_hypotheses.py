"""Nested tests against statsmodels and closed forms."""

from functools import partial

import numpy as np
import pymc as pm
import pytest
import statsmodels.api as sm
from scipy import stats
from support import QUIET, fixed_mean, mle, normal_data, normal_mean

import bayesel as bs

lr_test, f_test, wald_test, score_test = (
    partial(call, **QUIET) for call in (bs.likelihood_ratio_test, bs.f_test, bs.wald_test, bs.score_test)
)
close = partial(pytest.approx, rel=1e-4)
NAMES = ["one", "age", "income", "dose"]
FAMILIES = {"linear": sm.families.Gaussian(), "logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}


def regression_data(kind, size=150):
    rng = np.random.default_rng(3)
    z = rng.normal(size=(size, 3))
    eta = 0.3 + z @ [0.6, 0.25, -0.15]
    draws = {"linear": rng.normal(eta, 1.5), "logistic": rng.random(size) < 1 / (1 + np.exp(-eta))}
    y = draws.get(kind, rng.poisson(np.exp(eta))).astype(float)
    return np.column_stack([np.ones(size), [45, 5e4, 0] + z * [12, 2e4, 1e-3]]), y


def regression(kind, x, y):
    with pm.Model(coords={"term": NAMES[: x.shape[1]]}) as model:
        eta = pm.Data("x", x) @ pm.Normal("beta", 0, 10, dims="term")
        if kind == "linear":
            pm.Normal("y", eta, pm.HalfNormal("sigma", 5), observed=y)
        elif kind == "logistic":
            pm.Bernoulli("y", logit_p=eta, observed=y)
        else:
            pm.Poisson("y", pm.math.exp(eta), observed=y)
    return model


def glm(kind, x, y, **options):
    scale = sm.OLS(y, x).fit().ssr / len(y) if kind == "linear" else 1.0
    return sm.GLM(y, x, FAMILIES[kind]).fit(scale=scale, tol=1e-13, **options)


def normal(y, mean=None):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 5) if mean is None else mean, pm.HalfNormal("sigma", 3), observed=y)
    return model


def assert_matches(result, statistic, df):
    assert (result.statistic, result.df) == (close(statistic), df)
    assert result.pvalue == close(stats.chi2.sf(statistic, df), abs=0)


@pytest.mark.parametrize("kind", FAMILIES)
def test_unscaled_regressions_match_statsmodels(kind):
    x, y = regression_data(kind)
    model, null = regression(kind, x, y), {"beta[income]": 0, "beta[3]": 0}
    full, small, rows = glm(kind, x, y), glm(kind, x[:, :2], y), np.eye(4)[2:]
    assert_matches(lr_test(regression(kind, x[:, :2], y), model), 2 * (full.llf - small.llf), 2)
    assert_matches(lr_test(null, model), 2 * (full.llf - small.llf), 2)
    for covariance, fit in {"observed": full, "sandwich": glm(kind, x, y, cov_type="HC0")}.items():
        wald = wald_test(model, null, covariance=covariance)
        assert_matches(wald, fit.wald_test(rows, scalar=True).statistic, 2)
        assert (wald.estimate.values, wald.std_error.values) == (close(fit.params[2:]), close(fit.bse[2:]))
    score, at_null = score_test(model, null), np.append(small.params, [0, 0])
    slope, information = full.model.score(at_null, small.scale), -full.model.hessian(at_null, small.scale, False)
    assert_matches(score, slope @ np.linalg.solve(information, slope), 2)
    assert "expected information" in repr(score)


def test_f_and_small_sample_wald_match_ols():
    x, y = regression_data("linear", 25)
    model, ols = regression("linear", x, y), sm.OLS(y, x).fit()
    statistic, pvalue, _ = ols.compare_f_test(sm.OLS(y, x[:, :2]).fit())
    result = f_test(regression("linear", x[:, :2], y), model)
    assert (result.statistic, result.pvalue, result.df) == (close(statistic), close(pvalue), (2, 21))
    rows, values = [[0, 1, -1000, 0], [1, 0, 0, 0.01]], [0.01, -1]
    restriction, expected = bs.LinearRestriction("beta", rows, values), ols.f_test((np.array(rows), np.array(values)))
    for result in f_test(restriction, model), wald_test(model, restriction, small_sample=True):
        assert (result.statistic, result.pvalue) == (close(expected.fvalue), close(expected.pvalue))
    assert result.std_error.values == close(ols.t_test(rows).sd)


def test_likelihood_ratio_ignores_units_row_order_and_missing_rows():
    x, y = regression_data("linear", 40)
    expected = 40 * np.log(sm.OLS(y, x[:, :2]).fit().ssr / sm.OLS(y, x).fit().ssr)
    null = regression("linear", x[::-1, :2], 100 * y[::-1])
    with pm.Model() as full:
        mean = np.vstack([x, x[:1]]) @ pm.Normal("b", 0, 100, shape=4)
        pm.Normal("z", mean, tau=pm.Gamma("tau", 1, 1), observed=np.append(100 * y, np.nan))
    assert_matches(lr_test(null, full), expected, 2)
    assert f_test(null, full).statistic == close(np.expm1(expected / 40) * 36 / 2)


def test_constrained_parameters_are_tested_on_their_own_scale():
    y = normal_data(40)
    n, s, model = len(y), y.std(), normal(y)
    assert_matches(wald_test(model, {"sigma": 1}), 2 * n * (s - 1) ** 2 / s**2, 1)
    assert_matches(score_test(model, {"sigma": 1}), n * (s**2 - 1) ** 2 / 2, 1)
    observed = score_test(model, {"sigma": 1}, information="observed")
    assert_matches(observed, n * (s**2 - 1) ** 2 / (3 * s**2 - 1), 1)
    whole = 2 * (stats.norm.logpdf(y, y.mean(), s).sum() - stats.norm.logpdf(y).sum())
    assert_matches(lr_test({"mu": 0, "sigma": 1}, model), whole, 2)


def test_a_simplex_gives_the_classical_goodness_of_fit_tests():
    counts, shares = np.array([18, 31, 25, 46]), np.array([0.2, 0.2, 0.3, 0.3])
    with pm.Model() as model:
        p = pm.Dirichlet("p", np.ones(4))
        pm.Deterministic("ratio", p[0] / p[1])
        pm.Multinomial("y", 120, p, observed=counts)
    assert_matches(score_test(model, {"p": shares}), stats.chisquare(counts, 120 * shares).statistic, 3)
    g = partial(stats.power_divergence, lambda_=0)
    assert_matches(lr_test({"p[0]": 0.25}, model), g([18, 102], [30, 90]).statistic, 1)
    assert_matches(lr_test({"ratio": 1}, model), g([18, 31]).statistic, 1)


@pytest.mark.parametrize(
    ("distribution", "law", "values"),
    [
        (pm.Gamma, lambda a, b: stats.gamma(a, scale=1 / b), (2.0, 3.0)),
        (pm.Beta, stats.beta, (2.0, 3.0)),
        (
            lambda name, a, b, observed: pm.StudentT(name, a, sigma=b, observed=observed),
            lambda a, b: stats.t(a, scale=b),
            (3.0, 2.0),
        ),
        (pm.NegativeBinomial, lambda a, b: stats.nbinom(b, b / (a + b)), (4.0, 2.0)),
    ],
)
def test_expected_information_matches_quadrature(distribution, law, values):
    truth, values = law(*values), np.array(values)
    y = truth.rvs(200, random_state=1)
    with pm.Model() as model:
        distribution("y", *pm.Gamma("theta", 2, 1, shape=2), observed=y)

    def scores(x):
        logs = [getattr(law(*at), "logpmf" if y.dtype.kind == "i" else "logpdf")(x) for at in values + steps]
        return np.array([logs[0] - logs[2], logs[1] - logs[3]]) / 2e-5

    steps = 1e-5 * np.vstack([np.eye(2), -np.eye(2)])
    moments = [truth.expect(lambda x, i=i, j=j: scores(x)[i] * scores(x)[j]) for i, j in ((0, 0), (0, 1), (1, 1))]
    slope, information = scores(y).sum(axis=1), 200 * np.array([moments[:2], moments[1:]])
    assert_matches(score_test(model, {"theta": values}), slope @ np.linalg.solve(information, slope), 2)


def test_a_joint_likelihood_is_tested_too():
    y = normal_data(60, 0)
    with pm.Model() as model:
        pm.AR("y", pm.Normal("rho", shape=1), sigma=1, init_dist=pm.Normal.dist(), observed=y)
    expected = (y[1:] @ y[:-1]) ** 2 / (y[:-1] @ y[:-1])
    assert_matches(lr_test(fixed_mean(y), model), expected, 1)
    result = score_test(model, {"rho": 0})
    assert_matches(result, expected, 1)
    assert result.information == "observed"
    with pytest.raises(bs.BayeselError, match="joint term"):
        wald_test(model, {"rho": 0}, covariance="sandwich")


def test_a_level_with_one_observation_is_regular():
    y, x = normal_data(), np.column_stack([np.ones(30), np.arange(30) == 0, np.linspace(0, 1, 30)])
    expected = 30 * np.log(sm.OLS(y, x[:, :2]).fit().ssr / sm.OLS(y, x).fit().ssr)
    assert_matches(lr_test(regression("linear", x[:, :2], y), regression("linear", x, y)), expected, 1)


def irregular_pair(kind):
    y, counts = normal_data(60, 0.3), np.random.default_rng(0).negative_binomial(5, 0.5, 60)
    with pm.Model() as full:
        if kind == "overdispersion":
            pm.NegativeBinomial("y", pm.Gamma("mu", 2, 0.5), pm.Gamma("alpha", 2, 0.5), observed=counts)
        elif kind == "unidentified":
            curve = pm.Normal("a") * pm.math.exp(pm.Normal("b") * np.linspace(-1, 1, 60))
            pm.Normal("y", curve, 1, observed=y)
        else:
            pm.Normal("y", pm.HalfNormal("mu"), 1, observed=y)
    with pm.Model() as poisson:
        pm.Poisson("y", pm.Gamma("mu", 2, 0.5), observed=counts)
    return {"overdispersion": poisson, "edge": {"mu": 0}}.get(kind, fixed_mean(y)), full


@pytest.mark.parametrize("kind", ["overdispersion", "unidentified", "one-sided", "edge"])
def test_irregular_nulls_get_no_chi_square_pvalue(kind):
    with pytest.warns(bs.BayeselWarning, match="bootstrap"):
        result = lr_test(*irregular_pair(kind))
    assert np.isnan(result.pvalue) and result.statistic > 0
    assert "no p-value" in repr(result)


@pytest.mark.parametrize("test", [wald_test, score_test])
def test_wald_and_score_withhold_it_too(test):
    with pytest.warns(bs.BayeselWarning, match="unidentified"):
        assert np.isnan(test(irregular_pair("unidentified")[1], {"a": 0}).pvalue)


def test_models_that_are_not_nested_are_refused():
    x, y = regression_data("linear", 40)
    null, full = regression("linear", x[:, [0, 3]], y), regression("linear", x[:, :3], y)
    for test in (lr_test, f_test):
        with pytest.raises(bs.BayeselError, match="not nested"):
            test(null, full)
    with pytest.raises(bs.BayeselError, match="fits better"):
        lr_test(regression("linear", x[:, :2], y), regression("linear", x[:, [0, 2, 3]], y))
    with pytest.raises(bs.BayeselError, match="more parameters"):
        lr_test(full, null)
    with pytest.raises(bs.DataMismatchError):
        lr_test(normal(y + 1), full)


def test_f_explains_what_is_not_a_linear_model():
    y, x = normal_data(), np.linspace(0, 1, 30)
    with pm.Model() as curved:
        pm.Normal("y", pm.Normal("a") * pm.math.exp(pm.Normal("b") * x), pm.HalfNormal("s"), observed=y)
    with pm.Model() as uneven:
        pm.Normal("y", pm.Normal("a"), pm.math.exp(pm.Normal("b") * x + pm.Normal("c")), observed=y)
    cases = (normal(y), curved, "not linear"), (normal(y), uneven, "noise varies"), ({"sigma": 1}, normal(y), "fixed")
    for null, full, cause in cases:
        with pytest.raises(bs.BayeselError, match=cause):
            f_test(null, full)


@pytest.mark.parametrize(
    ("null", "message"),
    [
        ({"nu": 0}, "no parameter 'nu'"),
        ({"mu[0]": 0}, "no entry"),
        ({"mu": [0, 1]}, "one number"),
        ({"sigma": -1}, "outside the prior's support"),
        ({}, "must map labels"),
        (bs.LinearRestriction("mu", [[1, 1]]), "1 columns"),
        (bs.LinearRestriction("mu", [[1], [1]], [0, 1]), "contradict"),
        (bs.LinearRestriction("mu", [[0]]), "nothing to test"),
    ],
)
def test_bad_restrictions_are_explained(null, message):
    with pytest.raises(bs.BayeselError, match=message):
        wald_test(normal(normal_data()), null)


def test_bootstrap_recovers_the_exact_t_test():
    y = normal_data(8, 0.6)
    result = lr_test(normal(y[::-1], 0), normal(y), bootstrap=999)
    assert abs(result.pvalue - stats.ttest_1samp(y, 0).pvalue) < 4 * result.pvalue_se
    assert stats.kstest(7 * np.expm1(result.null_statistics / 8), stats.f(1, 7).cdf).pvalue > 1e-3
    again = [lr_test({"mu": 0}, normal(y), bootstrap=50).null_statistics for _ in range(2)]
    assert again[0].equals(again[1])


def test_each_test_rejects_a_true_null_at_its_nominal_rate():
    tests = lambda model, null: lr_test(null, model), lambda model, null: f_test(null, model), wald_test, score_test
    models = [normal(normal_data(200, 0, seed)) for seed in range(30)]
    for test in tests:
        rejections = sum(test(model, {"mu": 0}).pvalue < 0.3 for model in models)
        assert stats.binomtest(rejections, 30, 0.3).pvalue > 0.01


def test_bootstrap_on_a_boundary_is_half_chi_square():
    result = lr_test(*irregular_pair("one-sided"), bootstrap=600)
    simulated = result.null_statistics.values
    assert stats.binomtest(int(np.sum(simulated < 1e-5)), 600).pvalue > 1e-3
    assert stats.kstest(simulated[simulated > 1e-5], stats.chi2(1).cdf).pvalue > 1e-3


def test_bootstrap_simulates_transformed_and_chained_responses():
    y, z = np.exp(normal_data(20)), normal_data(20, seed=1)
    with pm.Model() as null:
        pm.LogNormal("y", 0, 1, observed=y)
    full = bs.Candidate(normal_mean(np.log(y)), response_transform=pm.distributions.transforms.log)
    with pm.Model() as chained:
        first = pm.Normal("y", 0, 1, observed=y)
        pm.Normal("z", pm.Normal("b") * first, 1, observed=z)
    for pair in (null, full), ({"b": 0}, chained):
        assert stats.kstest(lr_test(*pair, bootstrap=400).null_statistics, stats.chi2(1).cdf).pvalue > 1e-3


def test_a_mixtures_size_needs_the_bootstrap():
    y = normal_data(60, 0) + 30 * (np.arange(60) % 2)
    with pm.Model() as mixture:
        means = pm.Normal("mu", 15, 20, shape=2)
        pm.NormalMixture("y", pm.Dirichlet("w", np.ones(2)), means, pm.HalfNormal("sigma", 20), observed=y)
    with pytest.warns(bs.BayeselWarning, match="bootstrap"):
        assert np.isnan(lr_test(normal(y), mixture).pvalue)
    result = lr_test(normal(y), mixture, bootstrap=39)
    assert result.pvalue == 1 / 40
    assert 0.8 < result.null_statistics.mean() < 4


def test_bootstrap_gives_the_bias_and_variance_of_estimates():
    y = np.append(normal_data(10), np.nan)
    result, s = mle(normal(y)).bootstrap(2000, **QUIET), np.nanstd(y)
    assert abs(result.bias["sigma"] - s * (stats.chi(9).mean() / np.sqrt(10) - 1)) < 4 * result.bias_se["sigma"]
    assert float(result.variance["mu"]) == pytest.approx(s**2 / 10, rel=4 * np.sqrt(2 / 2000))
    assert "sigma" in repr(result)


def test_bootstrap_counts_separable_data_sets_and_refuses_potentials():
    x = np.column_stack([np.ones(12), np.linspace(-2, 2, 12)])
    fit = mle(regression("logistic", x, np.array([0, 0, 0, 0, 1, 0, 1, 0, 1, 1, 1, 1])))
    with pytest.warns(bs.BayeselWarning, match="no finite maximum"):
        assert abs(fit.bootstrap(40, **QUIET).replicates["beta"]).max() < 20
    with pm.Model() as model:
        pm.Potential("fit", pm.logp(pm.Normal.dist(pm.Normal("mu")), normal_data()))
    with pytest.raises(bs.BayeselError, match="Potential"):
        mle(model).bootstrap(10, **QUIET)


@pytest.mark.parametrize(("law", "limit"), [(stats.norm, 2), (stats.uniform, 1.4), (stats.laplace, 3.5)])
def test_tic_penalty_of_a_normal_model_is_half_of_kurtosis_plus_one(law, limit):
    y = law().rvs(20_000, random_state=0)
    fit = mle(normal(y))
    assert fit.effective_params == close((stats.kurtosis(y, fisher=False) + 1) / 2)
    z = stats.zscore(y)
    assert abs(fit.effective_params - limit) < 4 * np.std(z**4 - 2 * np.mean(z**4) * z**2) / 2 / np.sqrt(len(y))
    assert fit.tic == close(fit.aic + 2 * (fit.effective_params - 2))


def test_tic_is_withheld_at_an_edge():
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("mu", 0, 1), 1, observed=normal_data(mean=3))
    with pytest.warns(bs.BayeselWarning, match="TIC is undefined"):
        assert np.isnan(mle(model).tic)
    with pytest.raises(bs.UndefinedScoreError, match="edge"):
        wald_test(model, {"mu": 0.5})
    with pytest.warns(bs.BayeselWarning, match="edge"):
        assert np.isnan(lr_test({"mu": 0.5}, model).pvalue)
