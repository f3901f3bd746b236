"""Data as people hold it gives the clean result, or a message that names the cause."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import bayesel as bs


@pytest.fixture
def data():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"a": rng.normal(size=30), "b": rng.integers(1, 100, 30), "f": list("pqr") * 10})
    return frame.assign(flag=rng.random(30) < 0.5, y=frame.a + 0.01 * frame.b + rng.normal(size=30))


def test_a_factor_enters_whole_with_the_scores_of_its_dummies(data):
    whole = bs.subsets("y ~ a + f", data).top()
    dummies = bs.subsets("y ~ a + q + r", data.assign(q=data.f == "q", r=data.f == "r")).top()
    columns = ["n_params", "cp", "aic", "log_bf"]
    assert len(whole) == 4
    np.testing.assert_allclose(whole.loc["f", columns].astype(float), dummies.loc["q + r", columns].astype(float))


def test_a_sum_of_two_predictors_is_reported(data):
    with pytest.warns(bs.BayeselWarning, match="'a', 'b', 'total' are collinear"):
        result = bs.subsets("y ~ a + b + total + flag", data.assign(total=data.a + data.b))
    table = result.top(20)
    assert result.n_models == len(table) == 14
    assert table.loc["a + b", "log_bf"] == pytest.approx(table.loc["a + total", "log_bf"])
    assert table.loc["a + b + flag", "cp"] == pytest.approx(4)
    assert np.isfinite(result.coefficients).all(axis=None)


@pytest.mark.parametrize(
    ("column", "message"),
    [(lambda d: 0.1, "constant"), (lambda d: "same", "constant"), (lambda d: 2 * d.a, "determined by 'a'")],
)
def test_a_term_that_adds_nothing_changes_nothing(data, column, message):
    with pytest.warns(bs.BayeselWarning, match=f"'idle' is {message}"):
        result = bs.subsets("y ~ idle + a + b", data.assign(idle=column), keep="a")
    assert result.inclusion["idle"] == 0
    assert result.inclusion["b"] == pytest.approx(bs.subsets("y ~ a + b", data, keep="a").inclusion["b"])


def test_an_interaction_with_an_empty_cell_can_enter(data):
    data["flag"] &= data.f != "r"
    with pytest.warns(bs.BayeselWarning, match="enters without"):
        table = bs.subsets("y ~ f * flag", data).top()
    assert table.loc["f + flag + f:flag", "n_params"] == 5 + 1


def test_missing_rows_are_dropped_once_and_before_transforms(data):
    holed = data.astype({"b": "Int64", "flag": "boolean"}).assign(unused=np.nan).set_axis([0] * 30)
    holed.iloc[0, 1], holed.iloc[1, 2], holed.iloc[2, 3], holed.iloc[3, 4] = pd.NA, None, pd.NA, np.nan
    original, formula = holed.copy(), "y ~ center(a) + poly(b, 2) + f + flag"
    with pytest.warns(bs.BayeselWarning, match="4 of 30 rows"):
        result = bs.subsets(formula, holed)
    assert result.n_obs == 26
    pd.testing.assert_frame_equal(result.coefficients, bs.subsets(formula, data.iloc[4:]).coefficients)
    pd.testing.assert_frame_equal(holed, original)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, object, "Int32", np.float32])
def test_numeric_types_do_not_matter(data, dtype):
    formula = "y ~ a + b + I(b**2) + I(-b % 7)"
    expected = bs.subsets(formula, data.astype({"b": float})).coefficients
    pd.testing.assert_frame_equal(bs.subsets(formula, data.astype({"b": dtype})).coefficients, expected)


def test_odd_names_stay_text_and_results_pickle(data):
    names = {"a": "âge <b>moyen</b>", "b": "km/h", "flag": "Sepal.Length", "y": "the y"}
    renamed = data.rename(columns=names)
    result = pickle.loads(pickle.dumps(bs.subsets("`the y` ~ .", renamed, keep="`km/h`")))
    plain = bs.subsets("y ~ .", data, keep="b")
    pd.testing.assert_series_equal(result.inclusion, plain.inclusion.rename(names))
    np.testing.assert_allclose(result.average().mean(renamed.iloc[:3]), plain.average().mean()[:3])
    assert "âge <b>moyen</b>" in repr(result)
    assert "<b>" not in result._repr_html_()


@pytest.mark.parametrize("response", ["`y.z`", "scale(`y.z`)", "Q('y.z')"])
def test_a_dot_leaves_out_the_response(data, response):
    result = bs.subsets(f"{response} ~ .", data.rename(columns={"y": "y.z"}))
    pd.testing.assert_series_equal(result.inclusion, bs.subsets("y ~ .", data).inclusion)


def test_new_rows_are_encoded_as_the_fitted_ones(data):
    data["year"] = [2001, 2002] * 15
    average = bs.subsets("y ~ scale(a) + bs(b, df=3) + f + C(year) + flag", data).average()
    row = data.iloc[4].to_dict() | {"flag": int(data.flag[4])}
    assert average.mean(row).item() == pytest.approx(average.mean()[4].item())


@pytest.mark.parametrize(
    ("formula", "new", "message"),
    [
        ("y ~ I(a - a.mean())", {"a": [5.0]}, "change its meaning"),
        ("y ~ a + b", {"a": [1.0]}, "no column 'b'"),
        ("y ~ a", {"a": [1.0], "aa": [1.0]}, "'aa'"),
        ("y ~ f", {"f": ["z"]}, "new levels 'z'"),
        ("y ~ C(b)", {"b": [-1]}, "cannot be used"),
        ("y ~ a", {"a": [np.nan]}, "missing cells in 'a'"),
        ("y ~ a", {"a": ["x"]}, "fitted as numbers"),
    ],
)
def test_unusable_new_rows_are_refused(data, formula, new, message):
    average = bs.subsets(formula, data).average()
    with pytest.raises(bs.BayeselError, match=message):
        average.mean(new)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a + (", {}, "cannot be used"),
        ("a + b", {}, "response ~ terms"),
        ("y ~ a | f", {}, "response ~ terms"),
        ("y ~ 0 + a", {}, "intercept"),
        ("y ~ f:a + C(flag):a", {}, "shares 'a'"),
        ("y ~ Intercept", {}, "named 'Intercept'"),
        ("y ~ a + y", {}, "also a term"),
        ("y ~ a + typo", {}, "no column 'typo'"),
        ("y ~ np.log(a)", {}, r"np.log\(a\)"),
        ("y ~ np.log(b - b)", {}, "infinite"),
        ("y ~ day", {}, "'day' holds datetime"),
        ("y ~ name", {}, "30 levels"),
        ("f ~ a", {}, "two labels"),
        ("I(0 * y) ~ a", {}, "constant"),
        ("y ~ a + offset(b)", {}, "no offset"),
        ("y ~ a", {"keep": ["b"]}, "no term 'b'"),
        ("y ~ a", {"g": -1}, "positive"),
        ("y ~ a", {"prior": "hyper-g", "g": 3}, "not g="),
        ("y ~ a", {"model_prior": ("bernoulli", 1.5)}, "below 1"),
        ("y ~ a", {"model_prior": 0.5}, "model_prior must"),
        ("y ~ a", {"family": "binomial"}, "0 or 1"),
        ("y ~ a", {"family": "poisson"}, "counts"),
        ("b ~ a", {"family": "poisson", "prior": "hyper-g"}, "for Gaussian"),
        ("y ~ a + I(2 * y)", {"prior": "hyper-g"}, "exactly"),
    ],
)
def test_unusable_input_is_refused(data, formula, options, message):
    data = data.assign(Intercept=data.a, day=pd.date_range("2020", periods=30), name=[f"row {i}" for i in range(30)])
    with pytest.raises(bs.BayeselError, match=message):
        bs.subsets(formula, data, **options)


def test_too_large_an_enumeration_is_refused():
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(60, 41))).add_prefix("x")
    with pytest.raises(bs.BayeselError, match=r"10\^12 subsets"):
        bs.subsets("x0 ~ .", frame, method="enumerate")


@pytest.mark.parametrize(("formula", "family"), [("y ~ 1", "gaussian"), ("b ~ 1", "poisson")])
def test_a_formula_without_terms(data, formula, family):
    result = bs.subsets(formula, data, family=family)
    assert list(result.top()["probability"]) == [pytest.approx(1)]
    assert result.average().mean(data.iloc[:1]).item() == pytest.approx(data[formula[0]].mean(), rel=1e-3)
    assert "Median-probability model: 1" in repr(result)


def test_importing_the_package_loads_no_formula_parser_or_sampler():
    code = "import sys, bayesel; sys.exit(bool({'formulaic', 'bayesel.regression.sweeps'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
