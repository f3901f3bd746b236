"""Maximum likelihood, AIC, BIC and Laplace's approximation."""

import hard_models as hard
import numpy as np
import pymc as pm
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.mixture import GaussianMixture
from support import assert_evidence, compare, evidence, fixed_mean, mle, normal_data, normal_mean, normal_mean_evidence

import bayesel as bs

rng = np.random.default_rng(0)
y = normal_data()


@pytest.mark.parametrize("columns", [3, 20])
@pytest.mark.parametrize("family", ["Binomial", "Poisson", "Gaussian"])
def test_regressions_with_unscaled_predictors_match_statsmodels(family, columns):
    generator = np.random.default_rng(columns)
    units = np.resize([1, 1e4, 1e-3], columns)
    X = np.column_stack([np.ones(300), generator.normal(3, 1, (300, columns - 1))]) * units
    eta = (X - X.mean(axis=0)) @ (generator.normal(0, 0.3, columns) / units)
    with pm.Model() as model:
        mean = X @ pm.Normal("beta", 0, 10 / units)
        if family == "Binomial":
            pm.Bernoulli("y", logit_p=mean, observed=(response := generator.binomial(1, 1 / (1 + np.exp(-eta)))))
        elif family == "Poisson":
            pm.Poisson("y", pm.math.exp(mean), observed=(response := generator.poisson(np.exp(eta))))
        else:
            pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=(response := generator.normal(eta)))
    glm = sm.GLM(response, X, getattr(sm.families, family)())
    reference = glm.fit(tol=1e-12, scale=glm.fit().deviance / 300 if family == "Gaussian" else None)
    fit = mle(model)
    assert (fit.n_params, fit.n_obs) == (columns + (family == "Gaussian"), 300)
    assert fit.max_loglik == pytest.approx(reference.llf, abs=1e-6)
    assert fit.bic == pytest.approx(-2 * reference.llf + fit.n_params * np.log(300))
    np.testing.assert_allclose(fit.estimates["beta"] / reference.bse, reference.tvalues, atol=1e-4)
    np.testing.assert_allclose(fit.std_errors["beta"], reference.bse, rtol=1e-4)


def test_six_of_nine():
    with pm.Model() as model:
        pm.Binomial("y", 9, pm.Uniform("p"), observed=6)
    assert_evidence(evidence(model), -2.3026, rounding=1e-4)
    laplace, fit = evidence(model, method="laplace"), mle(model)
    assert laplace.log_evidence == pytest.approx(-2.3277, abs=1e-4)
    assert np.isnan(laplace.se)
    assert (fit.std_errors["p"], fit.n_obs) == (pytest.approx(0.1571, abs=1e-4), 9)
    assert evidence(model, method="bic").log_evidence == pytest.approx(stats.binom.logpmf(6, 9, 2 / 3) - np.log(3))


def test_laplace_is_exact_for_a_normal_mean_under_a_normalised_prior():
    assert evidence(normal_mean(y, 1e7), method="laplace").log_evidence == pytest.approx(normal_mean_evidence(y, 1e7))
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Potential("doubled", np.log(2) + 0 * mu)
        pm.Normal("y", mu, 1, observed=y)
    result = evidence(bs.Candidate(model, potentials={"doubled": "prior"}), method="laplace")
    assert result.log_evidence == pytest.approx(normal_mean_evidence(y), abs=0.005)


def test_laplace_says_when_it_sees_one_of_several_modes():
    known = hard.unequal_modes(3)
    with pytest.warns(bs.BayeselWarning, match="one of at least 2 modes"):
        result = evidence(known.model, method="laplace")
    assert not result.reliable
    assert result.log_evidence < known.log_evidence - 0.1


def test_laplace_is_refused_for_funnels_and_discrete_parameters():
    with pytest.raises(bs.UndefinedScoreError, match="no smooth interior mode"):
        evidence(hard.hierarchy(12, between=0.01).model, method="laplace")
    with pytest.raises(bs.UndefinedScoreError, match="'trials' is discrete"):
        evidence(hard.unknown_trials().model, method="laplace")


def test_the_global_maximum_among_many():
    time = np.sort(rng.uniform(0, 60, 80))
    signal = rng.normal(np.sin(4.1 * time))
    with pm.Model() as model:
        pm.Normal("y", pm.math.sin(pm.Uniform("omega", 0, 10) * time), 1, observed=signal)
    grid = np.linspace(0, 10, 100_001)[:, None]
    best = stats.norm.logpdf(signal, np.sin(grid * time)).sum(axis=1).max()
    assert mle(model).max_loglik == pytest.approx(best, abs=1e-3)


def test_free_dimensions_and_independent_units_are_counted():
    data = rng.normal(size=(40, 3))
    with pm.Model() as multivariate:
        chol, _, _ = pm.LKJCholeskyCov("chol", n=3, eta=2, sd_dist=pm.Exponential.dist(1))
        pm.MvNormal("y", pm.Normal("mu", shape=3), chol=chol, observed=data)
    fit = mle(multivariate)
    assert (fit.n_params, fit.n_obs) == (9, 40)
    normal = stats.multivariate_normal(data.mean(axis=0), np.cov(data.T, ddof=0))
    assert fit.max_loglik == pytest.approx(normal.logpdf(data).sum(), abs=1e-6)
    with pm.Model() as counts:
        pm.Multinomial("y", 20, pm.Dirichlet("p", np.ones(3)), observed=[5, 7, 8])
    with pm.Model() as series:
        pm.AR("y", pm.Normal("rho", shape=1), 1, init_dist=pm.Normal.dist(), observed=y)
    assert [(fit.n_params, fit.n_obs) for fit in map(mle, (counts, series))] == [(2, 20), (1, 30)]
    assert mle(bs.Candidate(series, n_obs=29)).n_obs == 29


def test_a_factor_equals_its_dummies():
    level = np.arange(30) % 3
    with pm.Model() as zero_sum:
        pm.Normal("y", pm.Normal("mean") + pm.ZeroSumNormal("effect", shape=3)[level], 1, observed=y)
    with pm.Model() as dummies:
        pm.Normal("y", pm.Normal("base") + np.eye(3)[level, 1:] @ pm.Normal("effect", shape=2), 1, observed=y)
    assert mle(zero_sum).n_params == mle(dummies).n_params == 3
    assert mle(zero_sum).aic == pytest.approx(mle(dummies).aic)


def test_maximum_on_the_edge_of_the_prior():
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("mu", 0, 1), 1, observed=y + 3)
    fit = mle(model)
    assert fit.estimates["mu"] == pytest.approx(1, abs=1e-6)
    assert fit.max_loglik == pytest.approx(stats.norm.logpdf(y + 2).sum(), abs=1e-5)
    assert np.isnan(fit.std_errors["mu"])
    assert "'mu' lies on the edge" in fit.notes[0]


def test_maxima_at_walls_and_kinks():
    with pm.Model() as wall:
        pm.Uniform("y", pm.Normal("low", -3, 2), pm.Normal("high", 3, 2), observed=y)
    with pm.Model() as kink:
        pm.Laplace("y", pm.Normal("mu"), pm.HalfNormal("b"), observed=y[:-1])
    spread = np.mean(np.abs(y[:-1] - np.median(y[:-1])))
    for model, truth in ((wall, -30 * np.log(np.ptp(y))), (kink, -29 * (1 + np.log(2 * spread)))):
        fit = mle(model)
        assert fit.max_loglik == pytest.approx(truth, abs=1e-5)
        assert "no standard errors" in fit.notes[0]


@pytest.mark.parametrize("overlap", [[], [0.0]])
def test_separable_data_have_evidence_but_no_maximum(overlap):
    x = np.r_[np.linspace(-2, -0.5, 8), overlap, overlap, np.linspace(0.5, 2, 8)]
    with pm.Model() as model:
        pm.Bernoulli(
            "y", logit_p=pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x, observed=np.arange(len(x)) >= len(x) / 2
        )
    with pytest.raises(bs.UndefinedScoreError, match=r"no finite maximum in.*'b'"):
        mle(model)
    result = compare({"separable": model}, criteria=["evidence", "aic", "bic"])
    assert result.table[["aic", "bic"]].isna().all(axis=None)
    assert result.table["reliable"].all()
    assert "no finite maximum" in result.notes["separable"][0]


@pytest.mark.parametrize("data", [[2.5], [0.0, 0.0, 0.0], [1e6, 1e6]])
def test_a_perfect_fit_has_no_maximum(data):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", data[0], 10), pm.HalfNormal("sigma"), observed=data)
    with pytest.raises(bs.UndefinedScoreError):
        mle(model)


def test_aicc_needs_spare_observations():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=5), 1, observed=y[:5])
    result = compare({"saturated": model}, criteria=["aic", "aicc"])
    assert result.table.loc["saturated", "aic"] == pytest.approx(5 * np.log(2 * np.pi) + 10)
    assert np.isnan(result.table.loc["saturated", "aicc"])
    assert "n > d + 1" in result.notes["saturated"][0]


def test_a_scalar_potential_has_no_n():
    with pm.Model() as model:
        pm.Potential("fit", pm.logp(pm.Normal.dist(pm.Normal("mu"), 1), y).sum())
    assert np.isnan(mle(model).bic)
    assert mle(bs.Candidate(model, n_obs=30)).bic == pytest.approx(mle(normal_mean(y)).bic)
    assert mle(fixed_mean(y)).aic == pytest.approx(-2 * stats.norm.logpdf(y).sum())


@pytest.mark.parametrize(("centred", "cause"), [(True, "'mu', 'tau' is absent"), (False, "cannot tell")])
def test_hierarchies_have_no_aic(centred, cause):
    with pytest.raises(bs.UndefinedScoreError, match=cause):
        mle(hard.hierarchy(8, centred=centred).model)


@pytest.mark.parametrize("as_potential", [False, True])
def test_collinear_predictors_have_no_aic(as_potential):
    x = rng.normal(size=(30, 2))
    with pm.Model() as model:
        mean = np.column_stack([x, x.sum(axis=1)]) @ pm.Normal("beta", shape=3)
        pm.Potential("y", -((y - mean) ** 2) / 2) if as_potential else pm.Normal("y", mean, 1, observed=y)
    with pytest.raises(bs.UndefinedScoreError, match="cannot tell some values of 'beta' apart"):
        mle(model)


def mixture(data, components):
    with pm.Model() as model:
        w, sigma = pm.Dirichlet("w", np.full(components, 2)), pm.Gamma("sigma", 3, 3, shape=components)
        pm.NormalMixture("y", w, pm.Normal("mu", 0, 5, shape=components), sigma, observed=data)
    return model


def test_mixture_matches_scikit_learn():
    data = np.random.default_rng(1).normal([-4, 0, 5], [0.6, 1, 1.3], (50, 3)).ravel()
    reference = GaussianMixture(3, n_init=5, tol=1e-10, reg_covar=0, random_state=0).fit(data[:, None])
    fit = mle(mixture(data, 3))
    assert fit.n_params == 8
    assert fit.bic == pytest.approx(reference.bic(data[:, None]), abs=1e-3)
    assert "mixture" in fit.notes[-1]


def test_a_collapsed_component_cannot_win():
    data = np.r_[np.random.default_rng(2).normal([-3, 3], 1, (40, 2)).ravel(), [-3.0, 3.0] * 2]
    assert mle(mixture(data, 2)).estimates["sigma"].min() > 0.5
    with pytest.raises(bs.UndefinedScoreError, match="no finite maximum"):
        mle(mixture(np.repeat([-3.0, 3.0], 15), 2))


@pytest.mark.parametrize("data", [[45.6, -1.8, -12.3, 47.5], [-3, 4, 120, 121, 121.5], [0, -300, -301]])
def test_the_highest_peak_may_lie_far_out_in_the_prior(data):
    with pm.Model() as model:
        pm.Cauchy("y", pm.Normal("centre", 0, 10), 0.5, observed=data)
    highest = stats.cauchy.logpdf(np.c_[data], np.linspace(-350, 350, 700_001), 0.5).sum(axis=0).max()
    for seed in range(3):
        assert bs.mle(model, random_seed=seed).max_loglik == pytest.approx(highest, abs=1e-4)


def test_infinite_degrees_of_freedom_are_the_normal():
    data = np.linspace(-1, 1, 200)
    with pm.Model() as model:
        pm.StudentT("y", nu=pm.LogNormal("nu", 0, 15), observed=data)
    assert mle(model).max_loglik == pytest.approx(stats.norm.logpdf(data).sum(), abs=2e-4)

    def density(u):
        return stats.t.logpdf(data, np.exp(np.minimum(u, 18))[:, None]).sum(axis=1) + stats.norm.logpdf(u, 0, 15)

    assert_evidence(evidence(model), hard.on_grid(density, (-10, 100, 2000)))


def positive(name, **options):
    return pm.LogNormal(name, **options)


TIED = {
    "gamma": lambda: pm.Gamma("y", positive("a"), positive("b"), observed=[3.0] * 3),
    "gamma of one value": lambda: pm.Gamma("y", mu=positive("a"), sigma=positive("b"), observed=[3.0]),
    "gamma of many": lambda: pm.Gamma("y", positive("a"), positive("b"), observed=[0.37] * 200),
    "beta": lambda: pm.Beta("y", positive("a"), positive("b"), observed=[0.3] * 3),
    "inverse gamma": lambda: pm.InverseGamma("y", positive("a"), positive("b"), observed=[3.0] * 3),
    "dirichlet": lambda: pm.Dirichlet("y", positive("a", shape=3), observed=[[0.2, 0.3, 0.5]] * 3),
    "student": lambda: pm.StudentT("y", nu=4, mu=pm.Normal("a"), sigma=positive("b"), observed=[3.0] * 9 + [1.0]),
    "von mises": lambda: pm.VonMises("y", pm.Normal("a"), pm.math.exp(pm.Normal("b")), observed=[0.3] * 3),
    "normal": lambda: pm.Normal("y", 3, pm.math.exp(pm.Normal("a")), observed=[3.0] * 2),
}


@pytest.mark.parametrize("name", TIED)
def test_the_limits_of_floating_point_are_no_maximum(name):
    with pm.Model() as model:
        TIED[name]()
    with pytest.raises(bs.UndefinedScoreError, match="grows without limit"):
        mle(model)


@pytest.mark.parametrize("rows", [60, 20_000])
def test_a_negative_binomial_of_underdispersed_counts_reaches_the_poisson(rows):
    counts = np.random.default_rng(1).binomial(6, 0.5, rows)
    with pm.Model() as model:
        pm.NegativeBinomial("y", mu=positive("mu"), alpha=positive("alpha"), observed=counts)
    fit = mle(model)
    assert fit.max_loglik == pytest.approx(stats.poisson.logpmf(counts, counts.mean()).sum(), abs=2e-6 * rows)
    assert "'alpha' lies on the edge" in fit.notes[0]


def test_a_student_t_of_light_tailed_data_reaches_the_normal():
    values = np.random.default_rng(1).uniform(-1, 1, 60)
    with pm.Model() as model:
        pm.StudentT("y", nu=positive("nu"), mu=pm.Normal("mu"), sigma=positive("sigma"), observed=values)
    fit = mle(model)
    assert fit.max_loglik == pytest.approx(stats.norm.logpdf(values, values.mean(), values.std()).sum(), abs=1e-4)
    assert "'nu' lies on the edge" in fit.notes[0]


def test_a_gamma_of_nearly_tied_data_has_a_smooth_maximum():
    values = np.random.default_rng(1).normal(3, 1e-3, 60)
    with pm.Model() as model:
        pm.Gamma("y", mu=positive("mu"), sigma=positive("sigma"), observed=values)
    fit = mle(model)
    assert fit.max_loglik == pytest.approx(stats.norm.logpdf(values, values.mean(), values.std()).sum(), abs=0.01)
    assert float(fit.std_errors["mu"]) == pytest.approx(values.std() / np.sqrt(60), rel=0.01)


def test_a_posterior_that_is_cut_off_by_floating_point_is_not_reliable():
    with pm.Model() as model:
        TIED["gamma of many"]()  # the posterior's shape is about e⁵⁰
    with pytest.warns(bs.BayeselWarning, match="too extreme for floating point"):
        assert not evidence(model).reliable
