"""Bambi models against hand-written twins, closed forms, statsmodels and Bambi's own predictions."""

import subprocess
import sys

import bambi as bmb
import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from scipy import integrate, stats
from support import QUIET, assert_evidence, compare, evidence, mle

import bayesel as bs

pytestmark = pytest.mark.filterwarnings("ignore:The intercept is omitted")
ROUGH = {"criteria": ["evidence"], "tolerance": 0.1, "draws": 200}


def simulated(size, seed):
    rng = np.random.default_rng(seed)
    group = rng.permutation(np.arange(size) % 6)
    x, z, trials = rng.normal(100, 2, size), rng.normal(size=size), rng.integers(5, 12, size)
    y = 9 + 0.5 * (x - 100) + np.linspace(-1.5, 1.5, 6)[group] + rng.normal(size=size)
    return pd.DataFrame(
        {"x": x, "z": z, "y": y, "trials": trials, "group": group, "site": np.array(list("abcdeé"))[group]}
        | {"hits": rng.binomial(trials, 0.4), "count": rng.poisson(trials), "sex": rng.choice(["f", "m"], size)}
        | {"grade": rng.choice(list("ABC"), size), "status": rng.choice(["none", "none", "right"], size)}
    )


DATA, NEW = simulated(72, 0), simulated(5, 1)


def multilevel(**options):
    priors = {
        "Intercept": bmb.Prior("Normal", mu=9, sigma=2),
        "x": bmb.Prior("Normal", mu=0, sigma=1),
        "1|site": bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal", sigma=1)),
        "sigma": 1,
    }
    return bmb.Model("y ~ x + (1|site)", DATA, priors=priors, **options)


def multilevel_twin():
    with pm.Model() as model:
        x, group = pm.Data("x", DATA.x), pm.Data("group", DATA.group)
        effects = pm.Normal("offsets", shape=6) * pm.HalfNormal("tau", 1)
        mean = pm.Normal("a", 9, 2) + pm.Normal("b", 0, 1) * (x - DATA.x.mean()) + effects[group]
        pm.Normal("y", mean, 1, observed=DATA.y, shape=x.shape)
    return model


def multilevel_evidence(extra=None):
    """Gaussian but for the groups' scale. `extra` is one more row, in a group of its own."""
    x, y, group = (DATA[name].to_numpy() for name in ("x", "y", "group"))
    if extra:
        x, y, group = np.append(x, extra[0]), np.append(y, extra[1]), np.append(group, -1)
    fixed = 4 + np.outer(*[x - DATA.x.mean()] * 2) + np.eye(len(y))
    scales = np.linspace(0, 6, 61)
    logs = np.array(
        [stats.multivariate_normal.logpdf(y - 9, cov=fixed + s**2 * (group == group[:, None])) for s in scales]
    )
    return logs.max() + np.log(integrate.trapezoid(np.exp(logs - logs.max()) * stats.halfnorm.pdf(scales), scales))


@pytest.fixture(scope="module")
def fitted():
    model = multilevel()
    options = {"draws": 1000, "tune": 400, "chains": 2, "cores": 1, "nuts": {"target_accept": 0.9}}
    return model, model.fit(inference_method="nutpie", **options, **QUIET)


def test_a_model_and_its_twin_agree_from_smc_and_from_fit_draws(fitted):
    model, idata = fitted
    before = idata.copy(deep=True)
    models = {"twin": multilevel_twin(), "smc": multilevel(), "fit": bs.Candidate(model, idata=idata)}
    result, truth = compare(models), multilevel_evidence()
    assert [result.evidence[name].method for name in models] == ["smc", "smc", "bridge"]
    assert idata.identical(before) and not models["smc"].built
    table, average = result.table, result.average()
    assert table.aic.isna().all() and table.n_obs.eq(72).all()
    for column, slack in {"log_evidence_laplace": 1e-3, "elpd_loo": 0.5, "elpd_waic": 0.5}.items():
        assert np.ptp(table[column]) < slack
    means = {}
    for name in models:
        assert_evidence(result.evidence[name], truth)
        means[name] = bs.Average(pd.Series({name: 1.0}), average.parts).mean(NEW)
        assert np.allclose(means[name], means["twin"], atol=4 * 0.35 / np.sqrt(500))
    assert np.allclose(average.mean(NEW), sum(means[name] * average.weights[name] for name in models))
    assert np.allclose(result.idata["fit"].posterior["Intercept"], idata.posterior["Intercept"])
    assert set(result.idata["smc"].posterior.data_vars) == set(idata.posterior.data_vars)


def test_draws_of_the_underlying_pymc_model_keep_their_centred_intercept(fitted):
    model, idata = fitted
    draws = idata.posterior.to_dataset()
    draws = draws.assign(Intercept=draws["Intercept"] + DATA.x.mean() * draws["x"])
    draws.attrs = {"inference_library": "pymc"}
    candidate = bs.Candidate(model, idata=xr.DataTree.from_dict({"posterior": draws}))
    assert_evidence(evidence(candidate, method="bridge"), multilevel_evidence())


def test_draws_of_another_formula_are_refused(fitted):
    with pytest.raises(bs.DataMismatchError, match="no draws of"):
        evidence(bs.Candidate(bmb.Model("y ~ z", DATA), idata=fitted[1]))


@pytest.mark.parametrize("noncentered", [True, False])
def test_a_new_group_is_refused_unless_asked_for(noncentered):
    result, row = compare({"m": multilevel(noncentered=noncentered)}, criteria=["evidence"]), {"x": 101, "site": "new"}
    with pytest.raises(bs.BayeselError, match=r"'m'.*'site'.*'new'.*sample_new_groups"):
        result.average().mean(row)
    found = result.average(sample_new_groups=True).logpdf([11.0], row).item()
    assert found == pytest.approx(multilevel_evidence((101, 11.0)) - multilevel_evidence(), abs=0.04)


def test_estimates_and_tests_are_in_bambis_convention():
    null, full, reference = bmb.Model("y ~ 1", DATA), bmb.Model("y ~ x + sex", DATA), smf.ols("y ~ x + sex", DATA).fit()
    fit, shrink = mle(full), np.sqrt(reference.df_resid / reference.nobs)
    assert set(fit.estimates) == {"Intercept", "x", "sex", "sigma"}
    assert fit.max_loglik == pytest.approx(reference.llf)
    assert fit.estimates["Intercept"] == pytest.approx(reference.params["Intercept"], rel=1e-4)
    assert fit.std_errors["Intercept"] == pytest.approx(reference.bse["Intercept"] * shrink, rel=1e-3)
    assert abs(fit.bootstrap(50, **QUIET).replicates["Intercept"].mean() - fit.estimates["Intercept"]) < 4
    wald = bs.wald_test(full, {"Intercept": 0}, **QUIET)
    assert wald.statistic == pytest.approx((reference.tvalues["Intercept"] / shrink) ** 2, rel=1e-3)
    assert bs.f_test(null, full, **QUIET).statistic == pytest.approx(reference.fvalue, rel=1e-5)
    scores = bs.cross_validate({"m": full}, folds="loo", score="squared_error", **QUIET).table
    assert scores.mse.item() == pytest.approx(np.mean(reference.get_influence().resid_press ** 2), rel=0.02)


@pytest.mark.parametrize("family", ["bernoulli", "categorical"])
def test_group_effects_behind_a_link_have_no_bic(family):
    for seed in range(3):
        with pytest.raises(bs.UndefinedScoreError, match="group effects"):
            mle(bmb.Model("sex ~ z + (1|site)", DATA, family=family), random_seed=seed)


@pytest.mark.parametrize(
    ("formula", "family", "response"),
    [
        ("y ~ 1", "t", "y"),
        ("y ~ scale(x) * sex + bs(z, df=4) + C(trials > 7)", "gaussian", "y"),
        (bmb.Formula("y ~ x", "sigma ~ z"), "gaussian", "y"),
        ("y ~ (z|sex:grade)", "gaussian", "y"),
        ("p(hits, trials) ~ z", "binomial", "hits"),
        ("count ~ poly(z, 2) + offset(np.log(trials))", "poisson", "count"),
        ("counts(hits, count, trials) ~ x", "multinomial", ["hits", "count", "trials"]),
    ],
)
def test_predictions_match_bambis_own_from_the_returned_draws(formula, family, response):
    model = bmb.Model(formula, DATA, family=family)
    result = compare({"m": model}, **ROUGH)
    rows, values = DATA.iloc[:9].assign(x=DATA.x[:9] + 1, z=DATA.z[:9] / 2), DATA[response].to_numpy()[:9]
    draws = xr.DataTree.from_dict({"posterior": result.idata["m"].posterior.to_dataset()})
    (theirs,) = model.compute_log_likelihood(draws, rows, inplace=False).log_likelihood.data_vars.values()
    expected = np.log(np.exp(theirs).mean(("chain", "draw"))).to_numpy()
    assert np.allclose(result.average().logpdf(values, rows), expected)
    assert np.allclose(result.average().logpdf(values[:1], rows[:1]), expected[:1])


@pytest.mark.parametrize(
    ("formula", "family"),
    [("sex ~ x", "bernoulli"), ("grade ~ x + sex + (1|site)", "categorical"), ("grade ~ z", "cumulative")],
)
def test_probabilities_of_levels_match_bambis_own(formula, family):
    model = bmb.Model(formula, DATA, family=family)
    result = compare({"m": model}, **ROUGH)
    draws = xr.DataTree.from_dict({"posterior": result.idata["m"].posterior.to_dataset()})
    expected = model.predict(draws, data=NEW, inplace=False).posterior["p"].mean(("chain", "draw")).to_numpy()
    codes = [1] if family == "bernoulli" else [[0], [1], [2]]
    assert np.allclose(result.average().pdf(codes, NEW), expected.T)


@pytest.mark.parametrize("response", ["censored(y, status)", "weighted(y, trials)", "truncated(y, z, 30)"])
def test_censoring_and_weights_are_left_out_of_predictions_but_bounds_are_kept(response):
    result = compare({"m": bmb.Model(f"{response} ~ x", DATA)}, **ROUGH)
    draws, rows = result.idata["m"].posterior.to_dataset().squeeze(), {"x": 102.0, "z": 9.5}
    law = stats.norm(draws["Intercept"] + 102 * draws["x"], draws["sigma"])
    expected = np.mean(law.pdf(10) / (law.sf(9.5) if "z" in response else 1))
    assert result.average().pdf([10], pd.DataFrame([rows])).item() == pytest.approx(expected)


def test_models_with_other_weights_are_other_data():
    with pytest.raises(bs.DataMismatchError, match="weight"):
        compare({"a": bmb.Model("weighted(y, trials) ~ x", DATA), "b": bmb.Model("y ~ x", DATA)})


def test_a_logged_response_is_scored_and_predicted_on_its_own_scale():
    logged = bmb.Model("np.log(y) ~ x", DATA)
    models = {
        "logged": logged,
        "declared": bs.Candidate(logged, response_transform=pm.distributions.transforms.log),
        "decimal": bmb.Model("log10(y) ~ x", DATA),
        "shifted": bmb.Model("np.log(y + 2) ~ x", DATA),
        "family": bmb.Model("y ~ x", DATA, family="lognormal"),
    }
    result = compare(models, criteria=["evidence", "bic"])
    for name, own in result.table.iterrows():
        y = DATA.y + 2 * (name == "shifted")
        assert own.max_loglik == pytest.approx(smf.ols("np.log(y) ~ x", DATA.assign(y=y)).fit().llf - np.log(y).sum())
    assert np.ptp(result.table.log_evidence[["logged", "declared", "decimal"]]) < 0.02
    draws = result.average().sample(4000, {"x": [100]}).posterior_predictive["y"]
    assert abs(draws.median() - DATA.y.median()) < 0.5


def test_default_priors_are_pointed_out():
    def noted(model):
        return any("default priors" in note for note in bs.Candidate(model).notes)

    model, wide = bmb.Model("y ~ x", DATA), bmb.Prior("HalfNormal", sigma=10)
    assert "depend on the data and differ between models" in repr(evidence(model))
    assert not noted(multilevel())
    model.set_priors({"x": wide})
    assert noted(model)
    model.set_priors(dict.fromkeys(["x", "Intercept", "sigma"], wide))
    assert not noted(model)


def test_rows_that_cannot_be_predicted_are_refused_by_name():
    average = compare({"m": bmb.Model("y ~ np.log(trials) + sex", DATA)}, **ROUGH).average()
    cases = {
        "needs new values of 'sex'": {"trials": [3]},
        "'sex' has the level 'x'": {"trials": [3], "sex": ["x"]},
        "'trials'. has missing values": {"trials": [np.nan], "sex": ["f"]},
        "'trials'. must be numeric": {"trials": ["many"], "sex": ["f"]},
        "not finite": {"trials": [0], "sex": ["f"]},
        "one value a row": {"trials": [3, 4], "sex": ["f"]},
        "has data 'sx'": {"trials": [3], "sx": ["f"]},
    }
    for message, data in cases.items():
        with pytest.raises(bs.BayeselError, match=message):
            average.mean(data)
    with pytest.raises(bs.BayeselError, match="depends on other rows"):
        compare({"m": bmb.Model("y ~ I(x - np.mean(x))", DATA)}, **ROUGH).average().mean(NEW)


def test_a_candidate_can_be_sent_to_a_worker_without_the_users_namespace():
    unpicklable = (x for x in DATA)
    candidate = bs.Candidate(bmb.Model("y ~ np.abs(x)", DATA))
    assert evidence(cloudpickle.loads(cloudpickle.dumps(candidate))).log_evidence == evidence(candidate).log_evidence
    unpicklable.close()


def test_a_saved_result_predicts_again_and_its_priors_scale_by_bambis_names(tmp_path):
    def models(scale=1):
        priors = {"Intercept": bmb.Prior("Normal", mu=9, sigma=2 * scale)}
        return {formula: bmb.Model(formula, DATA, priors=priors) for formula in ("y ~ 1", "y ~ x + (1|sex)")}

    result = compare(models(), criteria=["evidence"])
    result.save(tmp_path / "result.nc")
    loaded = bs.load(tmp_path / "result.nc", models())
    assert np.allclose(loaded.average().mean(NEW), result.average().mean(NEW))
    wider = result.prior_sensitivity([3], var_names=["Intercept"], progressbar=False).table.log_evidence
    for name, truth in compare(models(3), criteria=["evidence"]).table.log_evidence.items():
        assert wider.loc[3, name] == pytest.approx(truth, abs=0.05)


def test_bambi_is_not_imported_unasked():
    check = "import sys, bayesel, pymc; bayesel.Candidate(pymc.Model()); sys.exit('bambi' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
