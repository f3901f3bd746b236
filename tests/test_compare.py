"""The table, the weights, and the check that models describe the same data."""

import hard_models as hard
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special, stats
from support import compare, fixed_mean, normal_data, normal_mean, normal_mean_evidence

import bayesel as bs

y = normal_data()


@pytest.fixture(scope="module")
def result():
    return compare({"null": fixed_mean(y), "free": normal_mean(y)}, model_priors={"null": 3, "free": 1})


def test_table_matches_closed_forms(result):
    row, best, truth = result.table.loc["free"], stats.norm.logpdf(y, y.mean()).sum(), normal_mean_evidence(y)
    assert list(result.table) == [
        *("probability", "probability_se", "log_evidence", "log_evidence_se", "log_evidence_laplace"),
        *("log_evidence_bic", "aic", "aicc", "bic", "elpd_loo", "elpd_loo_se", "elpd_waic"),
        *("max_loglik", "n_params", "n_obs", "reliable"),
    ]
    assert abs(row.log_evidence - truth) < 4 * row.log_evidence_se
    exact = {
        "log_evidence_laplace": truth,
        "max_loglik": best,
        "aic": 2 - 2 * best,
        "aicc": 2 - 2 * best + 4 / 28,
        "bic": np.log(30) - 2 * best,
        "log_evidence_bic": best - np.log(30) / 2,
        "n_params": 1,
        "n_obs": 30,
    }
    assert row[list(exact)].to_dict() == pytest.approx(exact, abs=1e-6)
    log_bf = truth - stats.norm.logpdf(y).sum()
    probability = special.expit(log_bf - np.log(3))
    assert abs(row.probability - probability) < 4 * row.probability_se
    assert row.probability_se == pytest.approx(probability * (1 - probability) * row.log_evidence_se, rel=0.01)
    assert result.table["probability"].is_monotonic_decreasing
    factor = result.bayes_factor("free", "null")
    assert abs(factor.log_bf - log_bf) < 4 * factor.se
    assert result.bayes_factor("null", "free").log_bf == -factor.log_bf
    assert factor.grade == "weak"


def test_only_probabilities_use_model_priors(result):
    gap = result.table.loc["free"] - result.table.loc["null"].astype(float)
    log_odds = {
        "evidence": gap.log_evidence - np.log(3),
        "laplace": gap.log_evidence_laplace - np.log(3),
        "bic": -gap.bic / 2 - np.log(3),
        "aic": -gap.aic / 2,
        "aicc": -gap.aicc / 2,
        "loo": gap.elpd_loo,
        "waic": gap.elpd_waic,
    }
    for by, expected in log_odds.items():
        assert result.weights(by)["free"] == pytest.approx(special.expit(expected))
    assert result.weights("stacking").sum() == pytest.approx(1)


@pytest.mark.parametrize("n", [20, 400])
@pytest.mark.parametrize("side", [0.99, 1.01])
def test_the_three_thresholds_for_a_normal_mean(n, side):
    noise = normal_data(n) - normal_data(n).mean()

    def table(z):
        data = noise + side * z / np.sqrt(n)
        return compare({"null": fixed_mean(data), "free": normal_mean(data)}, criteria=["aic", "bic"]).table

    assert (table(np.sqrt(2))["aic"].idxmin() == "free") == (side > 1)
    assert (table(np.sqrt(np.log(n)))["bic"].idxmin() == "free") == (side > 1)
    fit = table(1.96)["max_loglik"]
    assert (stats.chi2.sf(2 * (fit["free"] - fit["null"]), 1) < 0.05) == (side > 1)


def test_one_seed_gives_one_table_in_any_order_of_models():
    def table(names, seed):
        return compare({name: normal_mean(y, len(name)) for name in names}, random_seed=seed).table

    first = table(["a", "bb"], 5)
    pd.testing.assert_frame_equal(first, table(["bb", "a"], 5), check_exact=True)
    assert not first.equals(table(["a", "bb"], 6))


def test_criteria_choose_columns_and_order():
    result = compare({"null": fixed_mean(y + 1), "free": normal_mean(y + 1, 1e30)}, criteria=["bic"])
    assert list(result.table) == ["log_evidence_bic", "bic", "max_loglik", "n_params", "n_obs"]
    assert list(result.table.index) == ["free", "null"]
    with pytest.raises(bs.BayeselError, match="'evidence' was not computed"):
        result.weights()
    assert result.average("bic").mean() == pytest.approx(y.mean() + 1, abs=0.02)


def test_a_flat_prior_keeps_every_other_score():
    x = np.linspace(-1, 1, 30)
    with pm.Model() as flat:
        pm.Normal("y", pm.Flat("slope") * x, 1, observed=y)
    with pytest.warns(bs.BayeselWarning, match="'flat'.*'slope' has an improper prior"):
        result = compare({"flat": flat, "none": fixed_mean(y)})
    row = result.table.loc["flat"]
    assert row[["log_evidence", "log_evidence_laplace"]].isna().all()
    assert result.table["probability"].isna().all()
    assert row.aic == pytest.approx(2 - 2 * stats.norm.logpdf(y, x * (x @ y) / (x @ x)).sum())
    others = x @ x - x**2
    exact = stats.norm.logpdf(y, x * (x @ y - x * y) / others, np.sqrt(1 + x**2 / others)).sum()
    assert row.elpd_loo == pytest.approx(exact, abs=0.1)
    assert "'slope'" in repr(result)
    assert result.weights("bic").sum() == pytest.approx(1)
    for call in (result.weights, result.average, lambda: result.bayes_factor("flat", "none")):
        with pytest.raises(bs.UndefinedScoreError, match=r"'flat'.*'slope'"):
            call()


def test_a_model_that_raises_loses_only_its_own_row():
    @pytensor.wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
    def solver(x):
        raise RuntimeError("solver diverged")

    with pm.Model() as broken:
        pm.Normal("y", solver(pm.Normal("mu")), 1, observed=y)
    with pytest.warns(bs.BayeselWarning, match="'broken'.*solver diverged"):
        table = compare({"broken": broken, "free": normal_mean(y)}).table
    assert table.loc["free", "log_evidence"] == pytest.approx(normal_mean_evidence(y), abs=0.01)
    assert list(table["reliable"]) == [True, False]


def test_the_verdict_says_where_criteria_disagree():
    data = y - y.mean() + 0.3
    result = compare({"<b>μ/σ</b>": normal_mean(data, 100), "$a_1": fixed_mean(data)})
    text, html = " ".join(repr(result).split()), result._repr_html_()
    assert "'$a_1' is the most probable model" in text
    assert "very strong" in text or "strong evidence for '$a_1'" in text
    assert "disagree" in text
    assert "'<b>μ/σ</b>' by AIC, AICc, LOO, WAIC" in text
    assert "<b>" not in html
    assert "&lt;b&gt;μ/σ&lt;/b&gt;" in html


def test_the_verdict_names_no_winner_of_a_tie():
    result = compare({"narrow": normal_mean(y), "wide": normal_mean(y, 10)}, criteria=["evidence", "bic"])
    assert "'narrow' is the best model by evidence.\nAll the models tie for best by BIC." in repr(result)


def test_progress_is_shown_for_long_work(monkeypatch, capsys):
    monkeypatch.setattr("bayesel.progress.QUIET_SECONDS", 0)
    compare({"[bold]free": hard.curved_ridge().model}, progressbar=True)
    assert "[bold]free: " in capsys.readouterr().out
    compare({"free": normal_mean(y)})
    assert capsys.readouterr().out == ""


def assert_all_scores_tie(models):
    result = compare(models)
    spans = result.table.drop(columns="reliable").agg(np.ptp)
    assert spans["log_evidence"] < 6 * result.table["log_evidence_se"].max()
    assert spans[["log_evidence_laplace", "aic", "aicc", "bic", "n_obs"]].max() < 1e-5
    pointwise = np.array([loo.elpd_i for loo in result.loo.values()])
    assert np.ptp(pointwise, axis=0).max() < 0.06
    assert spans["elpd_waic"] < 0.2


def test_the_same_data_in_other_forms():
    whole = np.random.default_rng(1).permutation(np.arange(-10, 10)) / 8
    with pm.Model() as split:
        mu = pm.Normal("mu")
        pm.Normal("late", mu, 1, observed=whole[10:])
        pm.Normal("early", mu, 1, observed=whole[:10])
    with pm.Model() as contained:
        pm.Normal("y", pm.Normal("mu"), 1, observed=pm.Data("data", whole))
    with pm.Model() as potential:
        pm.Potential("fit", pm.logp(pm.Normal.dist(pm.Normal("mu"), 1), whole))
    forms = {"list": list(whole), "series": pd.Series(whole, index=range(5, 25)), "single": whole.astype("float32")}
    forms["sorted"] = np.sort(whole)
    models = {name: normal_mean(data, name=f"my {name}") for name, data in forms.items()}
    assert_all_scores_tie(models | {"split": split, "data": contained, "fit": bs.Candidate(potential, observed=whole)})


def test_a_transformed_response_must_be_declared():
    with pm.Model() as lognormal:
        pm.LogNormal("y", pm.Normal("mu"), 1, observed=np.exp(y))
    with pytest.raises(bs.DataMismatchError, match=r"'lognormal'.*'normal'.*response_transform"):
        compare({"lognormal": lognormal, "normal": normal_mean(y)})
    declared = bs.Candidate(normal_mean(y), response_transform=pm.distributions.transforms.log)
    assert_all_scores_tie({"lognormal": lognormal, "normal": declared})


def test_rows_of_a_multivariate_model_are_the_common_unit():
    pairs = y.reshape(15, 2)
    with pm.Model() as joint:
        pm.MvNormal("y", pm.Normal("mu", shape=2), np.eye(2), observed=pairs)
    with pm.Model() as separate:
        for column in range(2):
            pm.Normal(f"y{column}", pm.Normal(f"mu{column}"), 1, observed=pairs[:, column])
    loo = compare({"joint": joint, "separate": separate}, criteria=["loo"]).loo
    np.testing.assert_allclose(loo["separate"].elpd_i, loo["joint"].elpd_i, atol=0.06)


def observing(distribution, *arguments, **options):
    with pm.Model() as model:
        distribution("y", *arguments, **options)
    return model


COUNTS, TIMES = [0, 1, 1, 3, 2], np.array([1.0, 2.0, 3.0])


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (
            observing(pm.Binomial, 10, 0.3, observed=2),
            observing(pm.Bernoulli, 0.3, observed=[1, 1] + [0] * 8),
            "1 values",
        ),
        (
            observing(pm.Bernoulli, 0.5, observed=[0, 1, 1, 0]),
            observing(pm.Bernoulli, 0.5, observed=[1, 0, 1, 0]),
            "ties",
        ),
        (observing(pm.Poisson, 2, observed=COUNTS), observing(pm.Normal, observed=COUNTS), "mass.*density"),
        (observing(pm.Poisson, 2, observed=[1.7, 2.2]), observing(pm.Normal, observed=[1.7, 2.2]), "whole numbers"),
        (observing(pm.Censored, pm.Normal.dist(), None, 3, observed=TIMES), fixed_mean(TIMES), "right-censored"),
        (fixed_mean(1e9 + TIMES), fixed_mean(1e9 + 2 * TIMES), "values differ"),
    ],
)
def test_different_data_are_refused(a, b, cause):
    with pytest.raises(bs.DataMismatchError, match=f"'a'.*'b'.*{cause}"):
        compare({"a": a, "b": b})
    assert "not checked" in compare({"a": a, "b": b}, criteria=["aic"], check_data=False).notes["a"][-1]


def test_data_behind_a_potential_are_noted_as_unchecked():
    with pm.Model() as potential:
        pm.Potential("fit", pm.logp(pm.Normal.dist(pm.Normal("mu"), 1), y))
    assert "could not be checked" in compare({"fit": potential, "null": fixed_mean(y)}).notes["fit"][0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"models": [fixed_mean(y)]}, "map names to models"),
        ({"models": {}}, "map names to models"),
        ({"models": {"a": "a formula"}}, "'a'.*pm.Model"),
        ({"criteria": ["dic"]}, "'dic'"),
        ({"model_priors": {"b": 1}}, "exactly the models 'a'"),
        ({"model_priors": {"a": -1}}, "'a'.*0 or more"),
        ({"model_priors": [1]}, "must map"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(bs.BayeselError, match=cause):
        compare(**{"models": {"a": fixed_mean(y)}} | arguments)
