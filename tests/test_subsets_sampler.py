"""The sampler against enumeration."""

import numpy as np
import pandas as pd
import pytest

import bayesel as bs


def correlated(n, p, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, p)) + rng.normal(size=(n, 1))).add_prefix("x")
    return frame.assign(y=frame.x0 - 0.5 * frame.x1 + 0.3 * frame.x2 + rng.normal(size=n)), rng


def assert_matches_enumeration(formula, data, **options):
    exact = bs.subsets(formula, data, method="enumerate", **options)
    sampled = bs.subsets(formula, data, method="sample", random_seed=1, **options)
    assert sampled.converged
    # The errors have 15 degrees of freedom; the floor is for terms that almost never flip.
    assert np.all(np.abs(sampled.inclusion - exact.inclusion) <= 5 * sampled.inclusion_se + 1e-4)
    return exact, sampled


@pytest.mark.parametrize("prior", ["g", "hyper-g", "zellner-siow"])
def test_factors_interactions_and_kept_terms(prior):
    data, rng = correlated(60, 8, 1)
    data["f"], data["h"] = rng.choice(list("abcd"), 60), rng.choice(list("abc"), 60)
    data["y"] += 1.2 * (data.f == "a") + 0.5 * data.x0 * (data.h == "b")
    exact, sampled = assert_matches_enumeration("y ~ . + x0:h + x1:x2", data, prior=prior, keep="x3")
    errors = (sampled.coefficients["mean"] - exact.coefficients["mean"]) / exact.coefficients["sd"]
    assert errors.abs().max() < 5 / np.sqrt(10000)
    assert list(sampled.top(20).index) == list(exact.top(20).index)
    np.testing.assert_allclose(sampled.top(3)["probability"], exact.top(3)["probability"], rtol=0.03)


def test_copies_and_sums_of_strong_predictors_share_the_probability():
    data, _ = correlated(2000, 6, 2)
    with pytest.warns(bs.BayeselWarning, match="collinear"):
        assert_matches_enumeration("y ~ .", data.assign(copy=3 * data.x0, total=data.x1 + data.x2))


def test_a_pair_that_only_works_together_is_found():
    data, rng = correlated(500, 150, 3)
    data["x9"] = data.x8 + 1e-3 * rng.normal(size=500)
    data["y"] += 1e3 * (data.x9 - data.x8)
    result = bs.subsets("y ~ .", data, random_seed=1, tolerance=0.01)
    assert result.inclusion[["x8", "x9"]].min() > 0.99


def test_more_columns_than_rows():
    few, _ = correlated(9, 14, 4)
    exact, _ = assert_matches_enumeration("y ~ .", few, tolerance=0.005)
    assert exact.top(2**14)["n_params"].max() == 9
    with pytest.raises(bs.UndefinedScoreError, match="residual variance"):
        exact.top(by="cp")
    many, _ = correlated(40, 120, 5)
    many["y"] += 4 * many.x7 - 4 * many.x50
    result = bs.subsets("y ~ .", many, random_seed=1, tolerance=0.01)
    assert result.method == "sample"
    assert {"x7", "x50"} <= set(result.median_model) <= {"x0", "x1", "x2", "x7", "x50"}


def test_standard_errors_describe_the_actual_errors():
    data, _ = correlated(40, 12, 6)
    exact = bs.subsets("y ~ .", data).inclusion
    runs = [bs.subsets("y ~ .", data, method="sample", random_seed=seed) for seed in range(10)]
    scores = np.array([(run.inclusion - exact) / run.inclusion_se for run in runs])
    assert 0.6 < np.sqrt(np.mean(scores**2)) < 1.6


def test_logistic_sampler():
    data, _ = correlated(80, 6, 7)
    assert_matches_enumeration("I(y > 0) ~ x0 * x1 + x2 + x3 + x4", data, family="binomial")


def test_one_seed_gives_one_result_and_a_short_run_is_flagged():
    data, _ = correlated(40, 30, 8)
    with pytest.warns(bs.BayeselWarning, match="not converged"):
        first, second = (bs.subsets("y ~ .", data, tolerance=1e-5, effort=1e-4, random_seed=1) for _ in "12")
    pd.testing.assert_frame_equal(first.coefficients, second.coefficients, check_exact=True)
    assert not first.converged
    assert "NOT converged" in repr(first)
    with pytest.warns(bs.BayeselWarning, match="better ones may exist"):
        first.top(by="aic")
