"""`families.autoregressions` against statsmodels and quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, special, stats
from statsmodels.tsa.ar_model import AutoReg
from support import assert_evidence, compare, evidence, mle, normal_mean

import bayesel as bs
from bayesel.families import autoregressions

Y = 20 + signal.lfilter([2], [1, -0.9, 0.5], np.random.default_rng(1).normal(size=600))[100:]


@pytest.fixture(scope="module")
def result():
    return compare(autoregressions(Y, 3), criteria=["evidence", "bic"])


def test_the_order_is_recovered_and_fits_match_statsmodels(result):
    assert result.table.index[0] == result.table.bic.idxmin() == "AR(2)"
    for order in range(4):
        fit = AutoReg(Y, order, hold_back=3).fit()
        row = result.table.loc[f"AR({order})"]
        assert (row.max_loglik, row.bic, row.n_obs) == pytest.approx((fit.llf, fit.bic, 497), abs=1e-5)


def test_forecasts_mix_each_orders_recursion(result):
    """Given the parameters a path is normal, with moments from the moving-average weights."""
    steps, draws, average = 6, 40_000, result.average()
    paths = average.forecast(steps, draws=draws)["posterior_predictive"]["y"].to_numpy()[0]
    mean, square = np.zeros(steps), np.zeros(steps)
    for name, weight in average.weights[average.weights > 1e-9].items():
        posterior = result.idata[name]["posterior"].isel(chain=0)
        for c, phi, sigma in zip(*(posterior[x].to_numpy() for x in ("intercept", "phi", "sigma")), strict=True):
            a = np.append(1, -phi)
            centre = signal.lfilter([1], a, np.full(steps, c), zi=signal.lfiltic([1], a, Y[::-1]))[0]
            variance = np.cumsum(signal.lfilter([sigma], a, np.eye(steps)[0]) ** 2)
            mean += weight * centre / posterior.sizes["draw"]
            square += weight * (variance + centre**2) / posterior.sizes["draw"]
    sd = np.sqrt(square - mean**2)
    assert np.all(np.abs(paths.mean(axis=0) - mean) < 4 * sd / np.sqrt(draws))
    assert np.all(np.abs(paths.std(axis=0) - sd) < 4 * sd / np.sqrt(2 * draws))
    assert average.forecast(2, draws=7).equals(average.forecast(2, draws=7))


def test_evidence_matches_quadrature():
    y = Y[:30]
    z, sigma = np.meshgrid(np.linspace(-1.5, 4, 221), np.linspace(0.5, 8, 301))
    residuals = y[1:] - 20 - np.tanh(z)[..., None] * (y[:-1] - 20)
    centre = residuals.mean(axis=-1)
    terms = stats.norm.logpdf(residuals, centre[..., None], sigma[..., None]).sum(axis=-1)
    terms += stats.norm.logpdf(centre, 0, np.sqrt(36 + sigma**2 / 29)) - stats.norm.logpdf(0, 0, sigma / np.sqrt(29))
    terms += stats.norm.logpdf(z) + stats.halfnorm.logpdf(sigma, scale=3) + 2 * np.log(0.025)
    assert_evidence(evidence(autoregressions(y, 1, location=20, scale=3)["AR(1)"]), special.logsumexp(terms))


def test_units_change_no_probability(result):
    own, other = result.evidence["AR(2)"], evidence(autoregressions(1e7 + 1e3 * Y, 3)["AR(2)"])
    assert other.log_evidence + 497 * np.log(1e3) == pytest.approx(own.log_evidence, abs=4 * np.hypot(own.se, other.se))


def test_a_gap_costs_every_order_the_same_rows():
    y = pd.Series(Y[:50]).mask(np.arange(50) == 20)
    candidate = autoregressions(y, 2)["AR(0)"]
    used = np.delete(Y[:50], [0, 1, 20, 21, 22])
    assert mle(candidate).max_loglik == pytest.approx(stats.norm.logpdf(used, used.mean(), used.std()).sum())
    assert "3 of 48" in candidate.notes[0]


def test_a_trend_is_flagged():
    with pytest.warns(bs.BayeselWarning, match="stationary"):
        autoregressions(Y + np.arange(500), 2)


@pytest.mark.parametrize(
    ("y", "max_order", "message"),
    [
        (Y[:8], 3, "Lower max_order"),
        (Y, 51, "at most 50"),
        (Y, 1.5, "whole number"),
        (np.arange(30), 1, "no noise"),
        (pd.Series(Y, pd.date_range("2020", periods=500)[::-1]), 1, "sort_index"),
    ],
)
def test_bad_input_names_its_cause(y, max_order, message):
    with pytest.raises(bs.BayeselError, match=message):
        autoregressions(y, max_order)


def test_other_models_do_not_forecast():
    with pytest.raises(bs.BayeselError, match="continue a series"):
        compare({"mean": normal_mean([0.3, 1.0])}, criteria=["evidence"]).average().forecast(2)
