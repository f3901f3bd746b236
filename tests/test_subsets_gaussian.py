"""Enumerated Gaussian subsets against brute force, quadrature and statsmodels."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import integrate, special, stats

import bayesel as bs
from bayesel.regression import tree

TERMS = ["a", "b", "c", "f", "a:b", "a:f"]
FORMULA = "y ~ " + " + ".join(TERMS)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal([3, -1, 0], size=(40, 3)), columns=list("abc"))
    frame["c"] += frame.a
    frame["f"] = rng.choice(list("pqr"), 40)
    return frame.assign(y=2 + frame.a + 0.3 * frame.a * frame.b + (frame.f == "q") + rng.normal(size=40))


@pytest.fixture(scope="module")
def fits(data):
    allowed = [
        terms
        for size in range(len(TERMS) + 1)
        for terms in combinations(TERMS, size)
        if all(part in terms for term in terms for part in term.split(":"))
    ]
    return {terms: smf.ols("y ~ " + (" + ".join(terms) or "1"), data).fit() for terms in allowed}


def over_g(prior, n, k, r2, function):
    """The integral of BF(g) × function(g) over the prior on g."""

    def log_bf(g):
        return (n - 1 - k) / 2 * np.log1p(g) - (n - 1) / 2 * np.log1p(g * (1 - r2))

    if prior == "g":
        return np.exp(log_bf(n)) * function(n)

    def integrand(log_g):
        g = np.exp(log_g)
        density = 0.5 * (1 + g) ** -1.5 if prior == "hyper-g" else np.sqrt(n / 2 / np.pi / g**3) * np.exp(-n / 2 / g)
        return np.exp(log_bf(g)) * density * g * function(g)

    return integrate.quad_vec(integrand, -30, 90, points=[0, 3, 6, 10, 20], epsrel=1e-9)[0]


def given_g(fit, g):
    """The posterior mean and scale matrix of the coefficients, and the residuals' squared scale."""
    x, n, shrink = fit.model.exog, fit.nobs, g / (1 + g)
    null = np.zeros(x.shape[1])
    null[0] = 1
    noise = fit.centered_tss * (1 - shrink * fit.rsquared) / (n - 1)
    mean = shrink * fit.params.to_numpy() + (1 - shrink) * fit.model.endog.mean() * null
    return mean, noise * (shrink * np.linalg.inv(x.T @ x) + (1 - shrink) * np.outer(null, null) / n), noise


def averaged(fits, prior, function, log_prior=lambda size: 0.0):
    def total(function):
        return sum(
            np.exp(log_prior(len(terms)))
            * over_g(prior, fit.nobs, fit.df_model, fit.rsquared, lambda g, t=terms, f=fit: function(t, f, g))
            for terms, fit in fits.items()
        )

    return total(function) / total(lambda *_: 1.0)


def membership(terms, fit, g):
    return np.isin(TERMS, terms).astype(float)


@pytest.mark.parametrize("prior", ["g", "hyper-g", "zellner-siow"])
def test_inclusion_and_coefficients_match_brute_force(data, fits, prior):
    result = bs.subsets(FORMULA, data, prior=prior, model_prior="uniform")
    names = list(result.coefficients.index)

    def moments(terms, fit, g):
        mean, scale, _ = given_g(fit, g)
        values = np.zeros((2, len(names)))
        values[:, [names.index(name) for name in fit.model.exog_names]] = (
            mean,
            mean**2 + np.diag(scale) * 39 / 37,
        )
        return np.concatenate([*values, membership(terms, fit, g)])

    mean, square, inclusion = np.split(averaged(fits, prior, moments), [len(names), 2 * len(names)])
    assert result.n_models == len(fits)
    np.testing.assert_allclose(result.inclusion[TERMS], inclusion, atol=1e-6)
    np.testing.assert_allclose(result.coefficients["mean"], mean, atol=1e-6)
    np.testing.assert_allclose(result.coefficients["sd"], np.sqrt(square - mean**2), atol=1e-6)
    assert result.median_model == tuple(np.array(TERMS)[inclusion > 0.5])


@pytest.mark.parametrize(
    ("model_prior", "log_prior"),
    [
        ("beta-binomial", lambda k: -np.log(special.comb(3, k - 3))),
        (("beta-binomial", 2, 5), lambda k: special.betaln(2 + k - 3, 5 + 6 - k)),
        (("bernoulli", 0.2), lambda k: k * np.log(0.2 / 0.8)),
    ],
)
def test_kept_terms_bring_their_main_effects_and_do_not_count_in_the_prior(data, fits, model_prior, log_prior):
    result = bs.subsets(FORMULA, data, model_prior=model_prior, keep=["b:a"])
    kept = {terms: fit for terms, fit in fits.items() if "a:b" in terms}
    np.testing.assert_allclose(result.inclusion[TERMS], averaged(kept, "g", membership, log_prior), atol=1e-10)


def test_max_terms_truncates_the_prior(data, fits):
    result = bs.subsets(FORMULA, data, model_prior="uniform", max_terms=2)
    small = {terms: fit for terms, fit in fits.items() if len(terms) <= 2}
    np.testing.assert_allclose(result.inclusion[TERMS], averaged(small, "g", membership), atol=1e-10)


@pytest.mark.parametrize("by", ["bic", "aic", "aicc", "cp"])
def test_criteria_match_statsmodels(data, fits, by):
    def score(fit):
        d = fit.df_model + 2
        aic = 2 * d - 2 * fit.llf
        cp = fit.ssr / fits[tuple(TERMS)].mse_resid - 40 + 2 * (d - 1)
        return {
            "aic": aic,
            "bic": d * np.log(40) - 2 * fit.llf,
            "aicc": aic + 2 * d * (d + 1) / (39 - d),
            "cp": cp,
        }[by]

    table = bs.subsets(FORMULA, data).top(100, by=by)
    assert list(table["terms"]) == sorted(fits, key=lambda terms: score(fits[terms]))
    np.testing.assert_allclose(table[by], [score(fits[terms]) for terms in table["terms"]])
    assert table["probability"].sum() == pytest.approx(1)


@pytest.mark.parametrize("prior", ["g", "hyper-g"])
def test_predictions_match_the_mixture_of_students(data, fits, prior):
    rows, y = [0, 7], np.array([[2.0], [5.5]])

    def predictive(terms, fit, g):
        mean, scale, noise = given_g(fit, g)
        x = fit.model.exog[rows]
        sd = np.sqrt(noise + np.diag(x @ scale @ x.T))
        z = (y - x @ mean) / sd
        pdf = (1 + z**2 / 39) ** -20 / (np.sqrt(39) * special.beta(0.5, 19.5) * sd)
        return np.vstack([pdf, special.stdtr(39, z), x @ mean])

    truth = averaged(fits, prior, predictive)
    average = bs.subsets(FORMULA, data, prior=prior, model_prior="uniform", random_seed=1).average()
    new, tolerance = data.drop(columns="y").iloc[rows], 1e-10 if prior == "g" else 1e-4
    np.testing.assert_allclose(average.pdf(y, new), truth[:2], atol=tolerance)
    np.testing.assert_allclose(average.cdf(y, new), truth[2:4], atol=tolerance)
    np.testing.assert_allclose(average.sf(y, new), 1 - truth[2:4], atol=tolerance)
    np.testing.assert_allclose(average.mean(new), truth[4], atol=1e-6)
    draws = average.sample(4000, new)["posterior_predictive"]["y"].to_numpy()[0]
    assert stats.kstest(average.cdf(draws, new)[:, 1], "uniform").pvalue > 1e-3


def test_posterior_draws_have_the_averaged_moments(data):
    result = bs.subsets(FORMULA, data, random_seed=1)
    for name in ["Intercept", "a", "f[T.q]"]:
        draws, (mean, sd) = (
            result.average().posterior(name, draws=20000).to_numpy(),
            result.coefficients.loc[name],
        )
        assert abs(draws.mean() - mean) < 4 * sd / np.sqrt(20000)
        assert abs(draws.var() - sd**2) < 4 * np.std((draws - mean) ** 2) / np.sqrt(20000)


@pytest.mark.parametrize("prior", ["hyper-g", "zellner-siow"])
@pytest.mark.parametrize(("n", "k", "noise"), [(6, 4, 1e-3), (30, 3, 1e-4), (5000, 2, 30.0), (300, 120, 20.0)])
def test_mixtures_over_g_hold_at_the_extremes(prior, n, k, noise):
    rng = np.random.default_rng(n)
    frame = pd.DataFrame(rng.normal(size=(n, k))).add_prefix("x")
    x, y = frame - frame.mean(), frame.sum(axis=1) + noise * rng.normal(size=n)
    r2 = 1 - np.linalg.lstsq(x, y - y.mean())[1][0] / (n * y.var(ddof=0))
    log_bf = bs.subsets("y ~ .", frame.assign(y=y), prior=prior, keep=frame.columns).top(1)["log_bf"].iloc[0]
    assert log_bf == pytest.approx(np.log(over_g(prior, n, k, r2, lambda g: 1.0)), abs=1e-4)


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(rng.normal(size=(50, 13)) + rng.normal(size=(50, 1))).add_prefix("x")
    return frame.assign(y=frame.x0 + 0.4 * frame.x5 + rng.normal(size=50))


def test_small_batches_and_short_lists_lose_nothing(wide, monkeypatch):
    whole = bs.subsets("y ~ .", wide)
    everything = whole.top(2**13)
    monkeypatch.setattr(tree, "BATCH_CELLS", 512)
    pieces = bs.subsets("y ~ .", wide)
    assert len(everything) == 2**13
    pd.testing.assert_frame_equal(pieces.coefficients, whole.coefficients, rtol=1e-10)
    assert pieces.inclusion["x5"] == pytest.approx(
        everything["probability"][["x5" in t for t in everything["terms"]]].sum()
    )
    assert list(pieces.top(100).index) == list(everything.index[:100])
    for by in ["bic", "aic", "aicc", "cp"]:
        assert list(pieces.top(100, by=by).index) == list(everything.nsmallest(100, by).index)


def test_a_thinned_average_keeps_the_exact_mean(wide):
    result = bs.subsets("y ~ .", wide, model_prior="uniform", random_seed=1)
    average, mean = result.average(), result.coefficients["mean"]
    np.testing.assert_allclose(average.mean(), mean["Intercept"] + wide.drop(columns="y") @ mean.iloc[1:])
    assert average.weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("prior", ["g", "zellner-siow"])
def test_order_and_units_do_not_matter(data, prior):
    before = bs.subsets(FORMULA, data, prior=prior)
    changed = data.sample(frac=1, random_state=1)
    changed = changed.assign(c=changed.c * 1e-9 + 1e-4, a=changed.a * 1e8, y=changed.y * 1e6 - 1e9)
    changed["f"] = pd.Categorical(changed.f, categories=["unused", "r", "p", "q"])
    after = bs.subsets("y ~ " + " + ".join(TERMS[::-1]), changed, prior=prior)
    np.testing.assert_allclose(after.inclusion[TERMS], before.inclusion[TERMS], atol=1e-8)
    np.testing.assert_allclose(after.coefficients.loc["c"], before.coefficients.loc["c"] * 1e15, rtol=1e-6)


def test_factors_with_many_levels():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"f": np.arange(200) % 25, "h": rng.integers(20, size=200), "x": rng.normal(size=200)})
    frame["y"] = rng.normal(size=25)[frame.f] * 0.9 + rng.normal(size=200)
    result = bs.subsets("y ~ x + C(f) + C(h)", frame, g=2, model_prior="uniform")
    fits = {terms: smf.ols(f"y ~ {name}", frame).fit() for name, terms in result.top()["terms"].items()}
    weights = special.softmax(
        [(199 - fit.df_model) / 2 * np.log(3) - 199 / 2 * np.log(3 - 2 * fit.rsquared) for fit in fits.values()]
    )
    expected = [weights @ [term in terms for terms in fits] for term in result.inclusion.index]
    np.testing.assert_allclose(result.inclusion, expected, atol=1e-10)


def test_a_nearly_exact_fit_has_the_errors_of_least_squares(data):
    exact = data.assign(y=data.a + data.b + 1e-9 * data.y)
    result, fit = bs.subsets("y ~ a + b", exact, prior="zellner-siow"), smf.ols("y ~ a + b", exact).fit()
    # The two differ only in their degrees of freedom.
    np.testing.assert_allclose(result.coefficients["sd"], fit.bse, rtol=3 / len(data))


def test_small_subsets_of_many_terms_are_enumerated():
    frame = pd.DataFrame(np.random.default_rng(4).normal(size=(30, 81))).add_prefix("x")
    result = bs.subsets("x0 ~ .", frame, max_terms=1, model_prior="uniform")
    factors = 31.0**14 * (1 + 30 * (1 - frame.corr()["x0"].iloc[1:].to_numpy() ** 2)) ** -14.5
    np.testing.assert_allclose(result.inclusion, factors / (1 + factors.sum()))
