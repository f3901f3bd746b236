"""Binomial and Poisson subsets against statsmodels and quadrature."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special, stats

import bayesel as bs

N = 300
FAMILIES = {"binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}


def simulated(family):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"a": rng.normal(2, 3, N), "b": rng.normal(size=N), "f": rng.choice(list("pqr"), N)})
    eta = 0.1 * frame.a - 0.5
    return frame.assign(y=rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, special.expit(eta)))


@pytest.mark.parametrize("family", FAMILIES)
def test_criteria_match_statsmodels(family):
    data = simulated(family)
    table = bs.subsets("y ~ a * f + b", data, family=family).top(20, by="bic")
    fits = [smf.glm(f"y ~ {terms}", data, family=FAMILIES[family]).fit() for terms in table.index]
    assert len(table) == 10
    np.testing.assert_allclose(table["bic"], [fit.bic_llf for fit in fits])
    np.testing.assert_allclose(table["aic"], [fit.aic for fit in fits])


@pytest.mark.parametrize("family", FAMILIES)
def test_laplace_is_within_its_order_of_quadrature(family):
    data = simulated(family)
    x, y = (data.a - data.a.mean()).to_numpy(), data.y.to_numpy()
    link, law = FAMILIES[family].link, stats.poisson if family == "poisson" else stats.bernoulli
    intercepts, slopes = link(y.mean()) + np.linspace(-0.8, 0.8, 41), np.linspace(-0.25, 0.45, 71)

    def loglik(eta):
        return law.logpmf(y, link.inverse(eta)).sum(axis=-1)

    prior_sd = np.sqrt(N / (FAMILIES[family].variance(y.mean()) * x @ x)).item()
    joint = loglik(intercepts[:, None, None] + slopes[:, None] * x) + stats.norm.logpdf(slopes, 0, prior_sd)
    log_bf = special.logsumexp(joint) + np.log(0.01) - special.logsumexp(loglik(intercepts[:, None]))
    result = bs.subsets("y ~ a", data, family=family, random_seed=1)
    assert result.top().loc["a", "log_bf"] == pytest.approx(log_bf, abs=2 / N)

    kept, weights = bs.subsets("y ~ a", data, family=family, keep="a"), special.softmax(joint)
    mean = weights.sum(axis=0) @ slopes
    sd = np.sqrt(weights.sum(axis=0) @ (slopes - mean) ** 2)
    np.testing.assert_allclose(kept.coefficients.loc["a"], [mean, sd], atol=sd / np.sqrt(N))
    rate = link.inverse(intercepts[:, None] + slopes * (5 - data.a.mean()))
    mass = kept.average().pdf([[0], [1]], {"a": [5.0]})[:, 0]
    np.testing.assert_allclose(mass, [(weights * law.pmf(k, rate)).sum() for k in (0, 1)], atol=1 / N)


def test_grouped_trials_and_labels_give_the_same_probabilities():
    rows = simulated("binomial").assign(high=lambda frame: frame.a > 2)
    groups = rows.groupby(["f", "high"], as_index=False).agg(y=("y", "sum"), total=("y", "size"))
    grouped = bs.subsets("y ~ .", groups, family="binomial", trials="total")
    labelled = bs.subsets("y ~ f + high", rows.assign(y=np.where(rows.y, "yes", "no")), family="binomial")
    pd.testing.assert_frame_equal(grouped.coefficients, labelled.coefficients, atol=1e-6)
    average, new = grouped.average(), pd.DataFrame({"f": ["p"], "high": [True], "total": [9]})
    mass = average.pdf(np.arange(10)[:, None], new).to_numpy()[:, 0]
    assert mass @ np.arange(10) == pytest.approx(9 * labelled.average().mean(new).item())
    draws = average.sample(4000, new, random_seed=1)["posterior_predictive"]["y"].to_numpy()
    assert np.abs(np.bincount(draws.ravel(), minlength=10) / 4000 - mass).max() < 4 * 0.5 / np.sqrt(4000)


def test_offsets_enter_the_fit_and_the_prediction():
    data = simulated("poisson").assign(time=np.linspace(1, 5, N))
    result = bs.subsets("y ~ a + offset(np.log(time))", data, family="poisson")
    fit = smf.glm("y ~ a", data, family=FAMILIES["poisson"], exposure=data.time).fit()
    assert result.top().loc["a", "max_loglik"] == pytest.approx(fit.llf)
    means = result.average().mean({"a": [1, 1], "time": [1, 7]}).to_numpy()
    assert means[1] == pytest.approx(7 * means[0])


@pytest.mark.parametrize("family", FAMILIES)
def test_separation_leaves_evidence_but_no_bic(family):
    data = simulated(family)
    data["y"] = (data.a > 2).astype(int) if family == "binomial" else data.y * (data.f != "p")
    culprit = "a" if family == "binomial" else "f"
    with pytest.warns(bs.BayeselWarning, match="separate the outcomes"):
        result = bs.subsets("y ~ a + b + f", data, family=family)
    with pytest.warns(bs.BayeselWarning, match="no finite maximum"):
        table = result.top(by="bic")
    assert list(table["bic"].isna()) == [culprit in terms for terms in table["terms"]]
    assert result.inclusion[culprit] > 0.99


def test_huge_counts_are_fitted():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"a": rng.normal(size=50), "b": rng.normal(size=50)})
    data["y"] = rng.poisson(np.exp(12 + 3 * data.a))
    fit = smf.glm("y ~ a", data, family=FAMILIES["poisson"]).fit()
    table = bs.subsets("y ~ a + b", data, family="poisson").top(by="bic")
    assert table.loc["a", "max_loglik"] == pytest.approx(fit.llf, abs=1e-3)
