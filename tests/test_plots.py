"""Plots draw the result's own numbers, keep names as text, and mark doubt."""

import subprocess
import sys
from dataclasses import replace

import arviz as az
import bambi as bmb
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib.text import Text
from scipy import stats
from scipy.special import expit
from support import QUIET, compare, fixed_mean, normal_data, normal_mean, normal_mean_evidence, normal_mean_predictive

import bayesel as bs

Y = normal_data()
LONG = "a hierarchical regression with varying intercepts and slopes, " * 3
SCALES = {"<b>μ/σ</b>": 0.5, "$a_1": 1.0, "$a$": 2.0, "_hidden": 4.0, LONG: 8.0}


@pytest.fixture(scope="module")
def result():
    return compare({name: normal_mean(Y, scale) for name, scale in SCALES.items()})


@pytest.fixture(scope="module")
def regression():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"$x$": rng.normal(size=60), "z": rng.normal(size=60), "site": rng.choice(["$n$", "_s"], 60)})
    data["y"] = rng.normal(data["$x$"] + 0.3 * data["z"])
    return bs.subsets("y ~ `$x$` + z + site", data), data


def texts(drawn):
    figure = drawn.figure
    figure.canvas.draw()
    return [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]


def words(drawn):
    return " ".join(text.get_text() for text in texts(drawn))


def true_weights():
    logs = pd.Series({name: normal_mean_evidence(Y, scale) for name, scale in SCALES.items()})
    return np.exp(logs - np.logaddexp.reduce(logs))


def thickest_line(ax):
    return max(ax.lines, key=lambda line: line.get_linewidth()).get_data()


def test_importing_bayesel_does_not_import_matplotlib():
    code = "import sys, bayesel; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("plot", [bs.plot_compare, bs.plot_average, bs.plot_bic_gap, bs.plot_sensitivity, bs.plot_smc])
def test_names_stay_text_and_inside_the_figure(result, plot):
    with plt.style.context("arviz-variat"):
        shown = texts(plot(result))
    for name in [*list(SCALES)[:-1], LONG[:20]]:
        own = [text for text in shown if name in text.get_text()]
        assert own, name
        for text in own:
            box = text.get_window_extent()
            assert not text.get_parse_math()
            assert text.figure.bbox.contains(*box.min) and text.figure.bbox.contains(*box.max)


def test_compare_draws_the_true_probabilities_and_arviz_errors(result):
    weights, evidence, prediction = bs.plot_compare(result)
    truth = true_weights()[result.table.index]
    np.testing.assert_allclose([bar.get_width() for bar in weights.containers[0]], truth, atol=0.003)
    np.testing.assert_allclose(evidence.lines[0].get_xdata(), np.log(truth / truth.max()), atol=0.01)
    reference = az.compare(result.loo, round_to="none").loc[result.table.index]
    ends = np.array([np.resize(segment, (2, 2))[:, 0] for segment in prediction.collections[0].get_segments()])
    np.testing.assert_allclose(ends.mean(axis=1), reference["elpd_diff"], atol=1e-9)
    np.testing.assert_allclose(np.ptp(ends, axis=1) / 2, reference["dse"], atol=1e-9)


def test_own_axes_get_the_first_panels(result):
    _, axes = plt.subplots(1, 3)
    assert bs.plot_compare(result, ax=axes[0]) is axes[0]
    assert bs.plot_compare(result, panels=["prediction"], top=2, ax=axes[1]).get_xlabel().startswith("elpd")
    assert bs.plot_average(result, ax=axes[2]) is axes[2]
    assert len(plt.get_fignums()) == 1
    assert "The first 2 of 5 models" in words(axes[1])


def test_missing_scores_are_named():
    with pm.Model() as flat:
        pm.Normal("y", pm.Flat("mu"), 1, observed=Y)
    with pytest.warns(bs.BayeselWarning):
        result = compare({"flat": flat, "zero": fixed_mean(Y)}, criteria=["evidence", "aic"])
    assert "no evidence" in words(bs.plot_compare(result))
    assert "weight by AIC" in words(bs.plot_compare(result, by="aic"))
    with pytest.raises(bs.BayeselError, match="Nothing was sampled"):
        bs.plot_smc(result)


def test_unreliable_results_are_marked(result):
    with pytest.warns(bs.BayeselWarning):
        starved = compare({"a": normal_mean(Y), "b": fixed_mean(Y)}, budget=2000, tolerance=1e-5, criteria=["evidence"])
        average = starved.average()
    assert "a †" in words(bs.plot_compare(starved)) and "b †" not in words(bs.plot_compare(starved))
    assert "a †" in words(bs.plot_smc(starved))
    assert "Unreliable" in words(bs.plot_average(average))
    assert "†" not in words(bs.plot_compare(result))


@pytest.mark.parametrize("kind", ["pdf", "cdf", "sf"])
def test_average_draws_the_closed_form(result, kind):
    x, drawn = thickest_line(bs.plot_average(result, kind=kind))
    truth = sum(w * getattr(normal_mean_predictive(Y, SCALES[name]), kind)(x) for name, w in true_weights().items())
    np.testing.assert_allclose(drawn, truth, atol=0.005)


def test_bands_and_pooled_density_match_the_closed_form():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, 120)
    y = rng.normal(x)
    y[3] = np.nan
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("slope") * pm.Data("x", x), 1, observed=y)
    average, seen = compare({"line": model}, criteria=["evidence"]).average(), ~np.isnan(y)
    precision = 1 + x[seen] @ x[seen]

    def truth(at):
        return stats.norm(at * (x[seen] @ y[seen]) / precision, np.sqrt(1 + at**2 / precision))

    for options in {}, {"x": x}, {"data": {"x": [0.0, 5.0]}}:
        ax = bs.plot_average(average, ci_prob=0.9, **options)
        at, median = thickest_line(ax)
        np.testing.assert_allclose(median, truth(at).median(), atol=0.06)
        np.testing.assert_allclose(ax.collections[0].get_offsets(), np.column_stack([x, y])[seen])
        edge = ax.collections[1].get_paths()[0].vertices
        np.testing.assert_allclose(np.abs(truth(edge[:, 0]).cdf(edge[:, 1]) - 0.5), 0.45, atol=0.012)
    at, density = thickest_line(bs.plot_average(average, kind="pdf"))
    np.testing.assert_allclose(density, truth(x).pdf(at[:, None]).mean(axis=1), atol=0.01)


def test_censored_data_are_drawn_as_kaplan_and_meier_would():
    models = bs.families.distributions([1.0, 2.0, 3.0, 4.0], ["exponential"], censored=[False, True, False, True])
    ax = bs.plot_average(compare(models, criteria=["evidence"]))
    assert ax.get_ylabel() == "survival probability"
    np.testing.assert_allclose(ax.lines[-1].get_ydata(), [1, 3 / 4, 3 / 4, 3 / 8, 3 / 8])


def test_counts_are_drawn_as_masses():
    counts = np.array([3, 1, 4, 1, 5])
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=counts)
    bars = bs.plot_average(compare({"poisson": model}, criteria=["evidence"])).containers[0]
    truth = stats.nbinom(2 + counts.sum(), 6 / 7).pmf([round(bar.get_center()[0]) for bar in bars])
    np.testing.assert_allclose([bar.get_height() for bar in bars], truth, atol=0.005)


def test_a_transformed_response_is_drawn_and_labelled_on_the_common_scale():
    model = bs.Candidate(normal_mean(Y, name="log_y"), response_transform=pm.distributions.transforms.log)
    ax = bs.plot_average(compare({"log": model}, criteria=["evidence"]), kind="cdf")
    x, drawn = thickest_line(ax)
    np.testing.assert_allclose(drawn, normal_mean_predictive(Y).cdf(np.log(x)), atol=0.005)
    assert ax.get_xlabel() == "response"


def test_bic_gap_draws_the_closed_form(result):
    gaps = result.bic_gap()
    ax, scales = bs.plot_bic_gap(gaps), [SCALES[name] for name in gaps.index]
    prior, curvature = ([bar.get_width() for bar in bars] for bars in ax.containers[:2])
    np.testing.assert_allclose(prior, stats.norm.logpdf(Y.mean(), 0, scales), atol=1e-4)
    np.testing.assert_allclose(curvature, np.log(2 * np.pi) / 2, atol=1e-4)
    gaps.iloc[0, :4], gaps["reliable"] = np.nan, False
    assert {"undefined", "†"} <= set(words(bs.plot_bic_gap(gaps)).split())


def test_evidence_curve_draws_the_closed_form():
    sizes = [1, 5, 30]
    curve = bs.evidence_curve(normal_mean(Y), sizes, **QUIET)
    values, errors = bs.plot_evidence_curve(curve)
    truth = np.array([normal_mean_evidence(Y[:n]) for n in sizes])
    bic = np.array([stats.norm.logpdf(Y[:n], Y[:n].mean()).sum() - np.log(n) / 2 for n in sizes])
    np.testing.assert_allclose(values.lines[0].get_data(), [sizes, truth], atol=0.04)
    np.testing.assert_allclose(errors.lines[2].get_ydata(), bic - truth, atol=0.04)
    assert "Hollow" in words(bs.plot_evidence_curve(replace(curve, table=curve.table.assign(reliable=False))))


def test_sensitivity_draws_the_closed_form_and_the_change_of_leader():
    y, scales = Y - Y.mean() + 0.5, [0.3, 3, 30]
    result = compare({"zero": fixed_mean(y), "free": normal_mean(y)}, criteria=["evidence"])
    ax = bs.plot_sensitivity(result.prior_sensitivity(scales), ax=plt.gca())

    def log_odds(scale):
        return normal_mean_evidence(y, scale) - stats.norm.logpdf(y).sum()

    free = ax.lines[[text.get_text() for text in ax.get_legend().get_texts()].index("free")]
    np.testing.assert_allclose(free.get_ydata(), [expit(log_odds(scale)) for scale in scales], atol=0.01)
    assert log_odds(ax.lines[-1].get_xdata()[0]) == pytest.approx(0, abs=0.04)


def test_a_loaded_result_draws_the_same(result, tmp_path):
    def pixels(drawn):
        canvas = drawn.figure.canvas
        canvas.draw()
        return np.array(canvas.buffer_rgba())

    result.save(tmp_path / "result.nc")
    loaded = bs.load(tmp_path / "result.nc")
    for plot in bs.plot_compare, bs.plot_smc:
        np.testing.assert_array_equal(pixels(plot(loaded)), pixels(plot(result)))
    with pytest.raises(bs.BayeselError, match="models"):
        bs.plot_average(loaded)


def test_subsets(regression):
    subsets, data = regression
    bars, chart = bs.plot_inclusion(subsets)
    inclusion = subsets.inclusion.sort_values(ascending=False)
    np.testing.assert_allclose([bar.get_width() for bar in bars.containers[0]], inclusion)
    # With every subset in the map, a term's cells add up to its inclusion probability.
    filled = [sum(path.get_extents().width for path in row.get_paths()) for row in chart.collections]
    np.testing.assert_allclose(filled, inclusion)
    assert "Unreliable" in words(bs.plot_inclusion(replace(subsets, converged=False)))
    ax, commonest = bs.plot_average(subsets, x="$x$"), data["site"].mode()[0]
    assert f"site = {commonest}" in words(ax)
    np.testing.assert_allclose(ax.collections[1].get_offsets(), data.loc[data["site"] == commonest, ["$x$", "y"]])
    assert [label.get_text() for label in bs.plot_average(subsets, x="site").get_xticklabels()] == ["$n$", "_s"]


def test_a_binary_response_says_which_label_is_one(regression):
    data = regression[1].assign(answer=np.where(regression[1]["y"] > 0, "yes", "no"))
    data = data.rename(columns={"$x$": "x"})
    formula = compare({"logit": bmb.Model("answer ~ x", data, family="bernoulli")}, criteria=["evidence"])
    for result, label in (formula, "no"), (bs.subsets("answer ~ x", data, family="binomial"), "yes"):
        ax = bs.plot_average(result)
        assert ax.get_ylabel() == f"answer (1 = {label})"
        assert np.all(np.diff(thickest_line(ax)[1]) > 0) == (label == "yes")


def test_bad_input_is_refused_without_leaving_a_figure(result, regression):
    for call, message in [
        (lambda: bs.plot_compare(result.table), "Comparison"),
        (lambda: bs.plot_compare(result, panels=["bars"]), "panels"),
        (lambda: bs.plot_compare(result, ax="left"), "Axes"),
        (lambda: bs.plot_inclusion(bs.subsets("y ~ 1", regression[1])), "no terms"),
        (lambda: bs.plot_average(result, kind="bands"), "covariate"),
        (lambda: bs.plot_average(result, span=(2, 1)), "span"),
        (lambda: bs.plot_average(result, component=1), "component"),
        (lambda: bs.plot_average(regression[0], x="dose"), "'site'"),
        (lambda: bs.plot_average(regression[0], x=[1, 2]), "one value of x"),
    ]:
        with pytest.raises(bs.BayeselError, match=message):
            call()
    assert plt.get_fignums() == []


@pytest.mark.parametrize("rows", [(), (200,)])
def test_a_hurdle_has_a_stem_at_zero_and_the_rest_as_its_density(rows):
    rng = np.random.default_rng(0)
    y = np.r_[np.zeros(60), rng.lognormal(0, 0.3, 140)]
    with pm.Model() as model:
        mu = pm.Normal("mu") * (rng.uniform(0.9, 1, rows) if rows else 1)
        pm.HurdleLogNormal("y", pm.Beta("psi", 1, 1), mu, 0.3, observed=y)
    ax = bs.plot_average(compare({"hurdle": model}, criteria="evidence"), kind="pdf")
    ((_, (place, height)),) = ax.collections[-1].get_segments()
    assert (place, height) == pytest.approx((0, 61 / 202), abs=0.01) and "P(0) = 0.30" in words(ax)
    assert np.trapezoid(*ax.lines[0].get_data()[::-1]) == pytest.approx(141 / 202, abs=0.02)
    bars = ax.patches[0].get_data()
    assert bars.values @ np.diff(bars.edges) == pytest.approx(0.7)
