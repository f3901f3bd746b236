"""The terms that BIC drops, against closed forms."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats
from support import compare, fixed_mean, normal_data, normal_mean, normal_mean_evidence

import bayesel as bs

BOTH = ["evidence", "bic"]


def gap_of(model):
    return compare({"model": model}, criteria=BOTH).bic_gap().loc["model"]


def test_normal_mean():
    y = normal_data(50)
    gaps = compare({"free": normal_mean(y, 3.0), "fixed": fixed_mean(y)}, criteria=BOTH).bic_gap()
    free, bic = gaps.loc["free"], stats.norm.logpdf(y, y.mean()).sum() - np.log(50) / 2
    assert abs(free["gap"] - (normal_mean_evidence(y, 3.0) - bic)) < 4 * free["gap_se"]
    assert free["prior"] == pytest.approx(stats.norm.logpdf(y.mean(), 0, 3), abs=1e-6)
    assert free["curvature"] == pytest.approx(np.log(2 * np.pi) / 2, abs=1e-4)
    assert free["gap"] == pytest.approx(free[["prior", "curvature", "remainder"]].sum())
    assert gaps["reliable"].all()
    assert gaps.loc["fixed", ["gap", "prior", "curvature", "remainder"]].tolist() == pytest.approx([0] * 4, abs=1e-9)


def test_a_simplex_is_split_on_the_scale_of_its_prior():
    counts, alpha = np.array([50, 120, 230]), np.array([2.0, 1.0, 3.0])
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("p", alpha), observed=np.repeat([0, 1, 2], counts))
    gap, shares = gap_of(model), counts / counts.sum()
    assert gap["prior"] == pytest.approx(stats.dirichlet.logpdf(shares, alpha), abs=1e-4)
    assert gap["curvature"] == pytest.approx(np.log(2 * np.pi) + np.log(shares).sum() / 2, abs=1e-4)
    assert abs(gap["remainder"]) < 0.02


def test_another_parametrisation_moves_an_amount_between_the_terms():
    y = np.random.default_rng(0).poisson(7, 80)
    with pm.Model() as rate:
        pm.Poisson("y", pm.LogNormal("rate", 1, 2), observed=y)
    with pm.Model() as log_rate:
        pm.Poisson("y", np.exp(pm.Normal("log_rate", 1, 2)), observed=y)
    first, second = gap_of(rate), gap_of(log_rate)
    assert first["curvature"] == pytest.approx(np.log(2 * np.pi * y.mean()) / 2, abs=1e-4)
    assert second["prior"] - first["prior"] == pytest.approx(np.log(y.mean()), abs=1e-4)
    assert first["curvature"] - second["curvature"] == pytest.approx(np.log(y.mean()), abs=1e-4)


def test_the_prior_is_normalised():
    y = np.random.default_rng(0).normal([-1, 0, 1], 1, (60, 3))
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 2, shape=3, transform=pm.distributions.transforms.ordered), 1, observed=y)
    gap = gap_of(model)
    assert gap["prior"] == pytest.approx(stats.norm.logpdf(y.mean(axis=0), 0, 2).sum() + special.gammaln(4), abs=1e-4)
    assert abs(gap["remainder"]) < 0.02


def test_undefined_terms_are_nan():
    y = normal_data(20, mean=3)
    with pm.Model() as edge:
        pm.Normal("y", pm.Uniform("mu"), 1, observed=y)
    with pm.Model() as latent:
        pm.Normal("y", pm.Normal("mu", pm.Normal("top")), 1, observed=y)
    gaps = compare({"edge": edge, "latent": latent}, criteria=BOTH).bic_gap()
    assert gaps.loc["edge"].isna().to_dict() == {
        name: name in ("prior", "curvature", "remainder") for name in gaps.columns
    }
    assert gaps.loc["latent"].drop("reliable").isna().all()
    with pytest.raises(bs.BayeselError, match="'bic' was not computed"):
        compare({"latent": latent}, criteria=["evidence"]).bic_gap()
