"""Evidence and posterior draws against closed forms and quadrature."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from hard_models import on_grid
from scipy import special, stats
from support import (
    assert_evidence,
    evidence,
    fixed_mean,
    normal_data,
    normal_mean,
    normal_mean_evidence,
    normal_mean_posterior,
)

import bayesel as bs

y = normal_data()


@pytest.mark.parametrize("scale", [1e-6, 1, 1e4, 1e7])
def test_normal_mean_at_any_prior_scale(scale):
    result = evidence(normal_mean(y, scale))
    assert_evidence(result, normal_mean_evidence(y, scale))
    assert result.method == "smc"
    assert result.se < 0.003


def test_no_parameters_is_exact():
    result = evidence(fixed_mean(y))
    assert result.log_evidence == pytest.approx(stats.norm.logpdf(y).sum(), abs=1e-10)
    assert (result.se, result.reliable) == (0, True)


@pytest.mark.parametrize("initval", [3, -3, "support_point", "prior"])
def test_initval_is_irrelevant(initval):
    assert_evidence(evidence(normal_mean(0.0, initval=initval)), -1.2655, rounding=1e-4)


def test_error_bars_are_calibrated():
    times = np.random.default_rng(2).exponential(2, 8)
    with pm.Model() as model:
        pm.Exponential("t", pm.Gamma("rate", 2, 2), observed=times)
    truth = 2 * np.log(2) + special.gammaln(10) - 10 * np.log(2 + times.sum())
    results = [evidence(model, random_seed=seed) for seed in range(60)]
    z = np.array([(result.log_evidence - truth) / result.se for result in results])
    assert stats.chi2.ppf(0.0005, 60) < z @ z < stats.chi2.isf(0.0005, 60)
    assert abs(z.mean()) < 3.5 / np.sqrt(60)


def test_tolerance_is_a_ceiling():
    result = evidence(normal_mean(y), tolerance=2e-4)
    assert result.se <= 2e-4
    assert_evidence(result, normal_mean_evidence(y))


def test_draws_follow_the_posterior_and_suit_arviz():
    with pm.Model(coords={"site": ["Zürich", "São Paulo"], "day": range(30)}) as model:
        mu = pm.Normal("mean level", 0, 1, dims="site")
        pm.Deterministic("gap", mu[0] - mu[1])
        pm.Normal("future", mu[0], 1)
        pm.Normal("y", mu, 1, observed=np.column_stack([y, -y]), dims=("day", "site"))
    idata = evidence(model, draws=3000).idata
    draws, exact = idata.posterior["mean level"].sel(site="Zürich").to_numpy().ravel(), normal_mean_posterior(y)
    assert draws.size == 3000
    assert stats.kstest(draws, exact.cdf).pvalue > 1e-3
    assert idata.posterior["gap"].mean() == pytest.approx(2 * exact.mean(), abs=0.02)
    assert idata.posterior["future"].var() == pytest.approx(1 + exact.var(), rel=0.12)
    assert idata.log_likelihood["y"].dims == ("chain", "draw", "day", "site")
    assert az.loo(idata).n_data_points == 60
    assert "mean level[Zürich]" in az.summary(idata, kind="stats").index


def test_units_row_order_and_parametrisation_do_not_matter():
    times = np.random.default_rng(3).exponential(2, 25)
    truth = 3 * np.log(2) - special.gammaln(3) + special.gammaln(28) - 28 * np.log(2 + times.sum())
    for unit in (1e-8, 1e8):
        with pm.Model() as by_rate:
            pm.Exponential("t", pm.Gamma("rate", 3, 2 * unit), observed=times * unit)
        with pm.Model() as by_scale:
            pm.Exponential("t", scale=pm.InverseGamma("scale", 3, 2 * unit), observed=times[::-1] * unit)
        for model in (by_rate, by_scale):
            assert_evidence(evidence(model), truth - 25 * np.log(unit))


@pytest.mark.parametrize("prior", ["precision", "variance"])
def test_vague_normal_and_gamma_priors(prior):
    with pm.Model() as model:
        tau = pm.Gamma("tau", 0.001, 0.001) if prior == "precision" else 1 / pm.InverseGamma("v", 0.001, 0.001)
        pm.Normal("y", pm.Normal("mu", 0, 1000), tau=tau, observed=y)

    def density(mu, u):
        likelihood = stats.norm.logpdf(y, mu[..., None], np.exp(-u / 2)[..., None]).sum(-1)
        return likelihood + stats.norm.logpdf(mu, 0, 1000) + stats.gamma.logpdf(np.exp(u), 0.001, scale=1000) + u

    assert_evidence(evidence(model), on_grid(density, (-3, 3, 200), (-3, 3, 200)))


@pytest.mark.filterwarnings("ignore::bayesel.BayeselWarning")
def test_mass_beyond_floating_point_is_right_or_named():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 0.001, 0.001), observed=np.zeros(10))
    result = evidence(model, budget=2_000_000)
    if result.reliable:
        assert_evidence(result, 0.001 * np.log(0.001 / 10.001))
    else:
        assert "'rate'" in result.notes[0]


def test_discrete_mean():
    with pm.Model() as model:
        pm.Normal("y", pm.DiscreteUniform("mean", 0, 2), 1, observed=1.0)
    assert_evidence(evidence(model), -1.2232, rounding=1e-4)


def test_indicator_times_normal():
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("included", 0.3) * pm.Normal("effect"), 1, observed=y)
    truth = special.logsumexp([stats.norm.logpdf(y).sum(), normal_mean_evidence(y)], b=[0.7, 0.3])
    assert_evidence(evidence(model), truth)


def test_binomial_is_not_its_trials():
    for observe, truth in (
        (lambda p: pm.Binomial("y", 10, p, observed=2), -2.3979),
        (lambda p: pm.Bernoulli("y", p, observed=[1, 1] + [0] * 8), -6.2046),
    ):
        with pm.Model() as model:
            observe(pm.Uniform("p"))
        assert_evidence(evidence(model), truth, rounding=1e-4)


def test_data_far_outside_the_priors_usual_range():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Exponential("top", 1), observed=[3.0, 20.0])
    assert_evidence(evidence(model), np.log(special.expn(2, 20) / 20))


def test_impossible_data_are_named():
    with pm.Model() as model:
        pm.Exponential("wait", pm.HalfNormal("rate"), observed=[1.0, -2.0])
    with pytest.raises(bs.BayeselError, match=r"'wait'.*impossible"):
        evidence(model)


def test_the_model_is_left_as_it_was():
    with pm.Model() as model:
        x = pm.Data("x", y)
        pm.Normal("y", pm.Normal("b", initval=2) * x, 1, observed=y)
    before = model.compile_logp(mode="FAST_COMPILE")({"b": 0.3}), model["b"].owner.inputs[0].get_value().random()
    result = evidence(model)
    after = model.compile_logp(mode="FAST_COMPILE")({"b": 0.3}), model["b"].owner.inputs[0].get_value().random()
    assert before == after
    pm.set_data({"x": -y}, model=model)
    np.testing.assert_array_equal(result.idata.constant_data["x"], y)


@pytest.mark.parametrize(
    "options", [{"method": "nested"}, {"tolerance": 0}, {"budget": 1.5}, {"draws": -1}, {"random_seed": "one"}]
)
def test_bad_options_are_named(options):
    with pytest.raises(bs.BayeselError, match=next(iter(options))):
        evidence(normal_mean(y), **options)
