"""Files that earlier releases saved open whole. Never change or remake a file in tests/saved.

format_1.nc holds ``compare(models(), model_priors=PRIORS, draws=200)``, with `added()` as a group of one idata.
"""

import datetime as dt
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import special, stats
from support import assert_evidence, fixed_mean, normal_mean, normal_mean_evidence, normal_mean_predictive

import bayesel as bs

Y = np.array([0.3, 1.2, -0.4, 0.9, 1.6, 0.1, 0.7, -0.2])
DAYS = pd.date_range("2024-03-28", periods=8, tz="Europe/Paris", unit="s")
PRIORS = {"$a_1": 0.25, "<b>μ/σ</b>": 0.25, "no mean": 0.5}
ATTRS = {
    "numbers": (np.inf, 1j, Decimal("1.10"), {1: b"\xff"}),
    "times": [dt.date(2024, 2, 29), dt.time(1, 30), pd.Timedelta(hours=36), pd.Period("2024-01")],
    "bin": pd.Interval(0, 0.5),
}


def added():
    coords = {"day": DAYS, "old": DAYS.tz_localize(None), "size": pd.CategoricalIndex(["low", "high"], ordered=True)}
    return xr.Dataset({"flag": (("a", "b"), np.eye(2, dtype=bool))}, coords, ATTRS).stack(pair=["a", "b"])


def models():
    with pm.Model(coords={"day": DAYS}) as coin:
        heads = pm.Bernoulli("heads", pm.Beta("p", 1, 1))
        pm.Normal("y", heads, 1, observed=Y, dims="day")
    return {"$a_1": normal_mean(Y), "<b>μ/σ</b>": coin, "no mean": fixed_mean(Y)}


@pytest.mark.parametrize("given", [False, True])
def test_format_1(given):
    result = bs.load(Path(__file__).parent / "saved" / "format_1.nc", models() if given else None)
    tails, heads = stats.norm.logpdf(Y[:, None], [0, 1]).sum(axis=0)
    truths = {"$a_1": normal_mean_evidence(Y), "<b>μ/σ</b>": np.logaddexp(tails, heads) - np.log(2), "no mean": tails}
    for name, truth in truths.items():
        assert_evidence(result.evidence[name], truth)
        assert result.table.log_evidence[name] == result.evidence[name].log_evidence
    assert result.model_priors.to_dict() == PRIORS and result.table.shape == (3, 16)
    probabilities = special.softmax([truths[name] + np.log(PRIORS[name]) for name in result.table.index])
    np.testing.assert_allclose(result.weights(), probabilities, atol=4 * result.table.probability_se.max())
    assert result.table.aic["$a_1"] == pytest.approx(2 - 2 * stats.norm.logpdf(Y, Y.mean()).sum())
    for scores in (result.loo, result.waic):
        np.testing.assert_allclose(scores["no mean"].elpd_i, stats.norm.logpdf(Y))
    assert result.weights("stacking").idxmax() == result.table.elpd_loo.idxmax()
    assert any("'heads' is discrete" in note for note in result.notes["<b>μ/σ</b>"])
    with pytest.raises(bs.UndefinedScoreError, match="'heads' is discrete"):
        result.weights("laplace")
    assert "<b>μ/σ</b>" in repr(result) and "<b>μ" not in result._repr_html_()
    assert result.evidence["$a_1"].diagnostics["temperatures"][-1] == 1

    draws = result.idata["$a_1"]
    xr.testing.assert_identical(draws["added"].to_dataset(), added())
    assert [x.dtype for x in draws["added"].variables.values()] == [x.dtype for x in added().variables.values()]
    assert draws["posterior/mu"].shape == (1, 200)
    np.testing.assert_allclose(draws["log_likelihood/y"], stats.norm.logpdf(Y, draws["posterior/mu"].values[..., None]))
    assert list(result.idata["<b>μ/σ</b>"]["observed_data"].indexes["day"]) == list(DAYS)
    if given:
        share, weights = special.expit(heads - tails), result.weights()
        coin = (1 - share) * stats.norm.cdf(0.5) + share * stats.norm.cdf(-0.5)
        parts = {"$a_1": normal_mean_predictive(Y).cdf(0.5), "<b>μ/σ</b>": coin, "no mean": stats.norm.cdf(0.5)}
        # Each draw's CDF at 0.5 has a standard deviation under 0.2.
        assert result.average().cdf(0.5) == pytest.approx(weights @ pd.Series(parts), abs=3 * 0.2 / np.sqrt(200))
        assert np.isfinite(result.bic_gap().remainder["$a_1"])
