"""Evidence under scaled priors, against closed forms, quadrature and models written out at each scale."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import optimize, special, stats
from support import assert_curve, compare, fixed_mean, normal_data, normal_mean, normal_mean_evidence
from support import normal_mean_posterior as posterior

import bayesel as bs
from bayesel.model.subject import Subject
from bayesel.model.widening import Widening

SCALES = np.array([0.1, 0.5, 2.0, 5.0, 30.0])
GROUP = np.repeat(np.arange(5), 4)


def sensitivity(model, scales=SCALES, **options):
    models = model if isinstance(model, dict) else {"model": model}
    return compare(models, criteria=["evidence"]).prior_sensitivity(scales, progressbar=False, **options)


def widening(model, var_names=None):
    subject = Subject(model)
    return Widening(subject, var_names, np.random.default_rng(0).uniform(0.1, 0.6, (6, subject.space.dim)))


def by_quadrature(log_likelihood, log_priors, grid):
    """Each prior is normalised on the grid."""
    return [special.logsumexp(log_likelihood + x) - special.logsumexp(x) for x in (f(grid) for f in log_priors)]


def test_lindleys_paradox():
    y, scales = normal_data(100), [0.01, 0.1, 0.5, 1, 2, 5, 10, 30, 100]
    y += 0.25 - y.mean()
    result = sensitivity({"null": fixed_mean(y), "effect": normal_mean(y)}, scales)
    effect = result.table.xs("effect", level="model")
    assert_curve(effect, [normal_mean_evidence(y, scale) for scale in scales])
    assert (effect["method"] == "reweighted").sum() >= 4
    factors = np.exp(result.log_evidence["null"] - result.log_evidence["effect"])
    assert factors[[0.5, 100]].tolist() == pytest.approx([0.253, 43.9], rel=0.01)
    np.testing.assert_allclose(result.probability["null"], factors / (1 + factors))
    crossing = optimize.brentq(lambda s: normal_mean_evidence(y, s) - stats.norm.logpdf(y).sum(), 1, 10)
    assert result.changes.to_numpy().tolist() == [[pytest.approx(crossing, rel=0.01), "effect", "null"]]


def test_every_leader_between_two_scales_is_found_and_a_tie_is_no_change():
    y = np.random.default_rng(0).normal(size=(50, 2))
    y += [0.5, 0.3] - y.mean(axis=0)
    models = {}
    for name, free in {"none": [0, 0], "<b>one</b>": [1, 0], "two": [1, 1], "twin": [1, 1]}.items():
        with pm.Model() as models[name]:
            pm.Normal("y", pm.Normal("mu", shape=2) * free, 1, observed=y)
    result = sensitivity(models, [0.3, 0.4, 0.5, 1000])
    assert result.changes["above"].tolist() == ["<b>one</b>", "none"]
    gains = [lambda s, x=x: normal_mean_evidence(x, s) - stats.norm.logpdf(x).sum() for x in y.T[::-1]]
    assert result.changes["scale"].tolist() == pytest.approx([optimize.brentq(f, 0.5, 1e3) for f in gains], rel=0.04)
    assert "<b>" not in result._repr_html_()


def test_conjugate_gamma_and_beta():
    counts = np.random.default_rng(0).poisson(3, 15)
    with pm.Model() as poisson:
        pm.Poisson("y", pm.Gamma("rate", 4, 2), observed=counts)
    spread = (np.sqrt(1.5**2 + 4 * SCALES**2) - 1.5) / 2  # keeps the mode at 1.5, and makes the sd the scale
    shape, total = 1 + 1.5 / spread, counts.sum()
    truth = special.gammaln(shape + total) - special.gammaln(shape) - special.gammaln(counts + 1).sum()
    assert_curve(sensitivity(poisson).table, truth - shape * np.log(spread) - (shape + total) * np.log(15 + 1 / spread))
    with pm.Model() as binomial:
        pm.Binomial("y", 20, pm.Beta("p", 3, 5), observed=14)
    a, b = (np.where(SCALES < 1, x / SCALES**2, 1 + (x - 1) / SCALES**2) for x in (3, 5))
    assert_curve(sensitivity(binomial).table, stats.betabinom.logpmf(14, 20, a, b))


def test_a_uniform_that_grows_past_the_draws():
    y = normal_data(20, mean=1.3)
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("mu", -1, 1), 1, observed=y)
    around = stats.norm(y.mean(), 20**-0.5)
    flat = stats.norm.logpdf(y, y.mean()).sum() - around.logpdf(y.mean())
    assert_curve(sensitivity(model).table, flat + np.log((around.cdf(SCALES) - around.cdf(-SCALES)) / (2 * SCALES)))


def test_a_wider_prior_lets_in_a_mode_that_no_draw_was_near():
    y, scales, grid = normal_data(40, 0), np.array([1.5, 2, 3, 5, 10]), np.linspace(-80, 80, 160_001)
    with pm.Model() as model:
        pm.Normal("y", np.sin(pm.Normal("phase", 0, 0.4)), 1, observed=y)
    likelihood = -(40 * (np.sin(grid) - y.mean()) ** 2) / 2 + stats.norm.logpdf(y, y.mean()).sum()
    priors = [stats.norm(0, 0.4 * scale).logpdf for scale in scales]
    assert_curve(sensitivity(model, scales).table, by_quadrature(likelihood, priors, grid))


def test_a_prior_with_a_potential_is_renormalised_at_each_scale():
    y, scales, grid = normal_data(10), [0.5, 2, 6], np.linspace(-40, 40, 16_001)
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Potential("tilt", -pm.math.log1pexp(4 * (1 - mu)))
        pm.Normal("y", mu, 1, observed=y)
    result = sensitivity(bs.Candidate(model, potentials={"tilt": "prior"}), scales)
    priors = [lambda x, s=s: stats.norm.logpdf(x, 0, s) + special.log_expit(4 * (x - 1)) for s in scales]
    assert_curve(result.table, by_quadrature(stats.norm.logpdf(y[:, None], grid).sum(axis=0), priors, grid))
    assert "'tilt' cannot be scaled" in repr(result)


@pytest.mark.parametrize("centred", [True, False])
def test_both_forms_of_a_hierarchy_scale_its_hyperpriors(centred):
    y, scales, grid = normal_data(20) + GROUP / 2, [0.3, 2, 8], np.linspace(0.005, 40, 4000)
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 2), pm.HalfNormal("tau")
        effect = pm.Normal("z", mu, tau, shape=5) if centred else mu + tau * pm.Normal("z", shape=5)
        pm.Normal("y", effect[GROUP], 1, observed=y)
    result, truth = sensitivity(model, scales), []
    for scale in scales:
        covariances = 4 * scale**2 + grid[:, None, None] ** 2 * (GROUP[:, None] == GROUP) + np.eye(20)
        likelihood = -(np.linalg.slogdet(2 * np.pi * covariances)[1] + np.linalg.solve(covariances, y) @ y) / 2
        truth += by_quadrature(likelihood, [stats.halfnorm(scale=scale).logpdf], grid)
    assert_curve(result.table, truth)
    assert result.notes["model"] == ("Scaled 'mu', 'tau'.", "'z' takes its width from 'tau'.")
    assert widening(model, {"z"}).scaled == ["z"]


def test_from_existing_draws():
    y = normal_data()
    draws = posterior(y).rvs((4, 500), random_state=0)
    idata = xr.DataTree.from_dict({"posterior": xr.Dataset({"mu": (("chain", "draw"), draws)})})
    table = sensitivity(bs.Candidate(normal_mean(y), idata=idata), [0.5, 1, 2, 4, 8]).table
    assert_curve(table, [normal_mean_evidence(y, scale) for scale in (0.5, 1, 2, 4, 8)])
    assert table["method"].iloc[1] == "bridge"


def test_bambi_and_its_twin():
    bambi = pytest.importorskip("bambi")
    data = pd.DataFrame({"x": normal_data(20, 100, seed=1), "y": normal_data(20), "g": GROUP})
    priors = {
        "Intercept": bambi.Prior("Normal", mu=0, sigma=2),
        "x": bambi.Prior("Normal", mu=0, sigma=1),
        "sigma": 1.0,
    }
    result = sensitivity(bambi.Model("y ~ x", data, priors=priors), [0.5, 4], var_names=["Intercept"])
    x = (data["x"] - data["x"].mean()).to_numpy()
    covariances = [np.eye(20) + (2 * scale) ** 2 + np.outer(x, x) for scale in (0.5, 4)]
    assert_curve(result.table, [stats.multivariate_normal.logpdf(data["y"], cov=cov) for cov in covariances])
    assert widening(bambi.Model("y ~ x + (1|g)", data)).skipped == {"1|g": "takes its width from '1|g_sigma'"}


def lkj(scale):
    return pm.LKJCholeskyCov("x", n=2, eta=1 + 2 / scale**2, sd_dist=pm.Exponential.dist(1 / scale))[0]


def inverse_gamma(scale):
    shape = optimize.brentq(lambda a: 1 / a + 1 / a**2 - 0.75 * scale**2, 0.01, 10)
    return pm.InverseGamma("x", shape, 3 * shape)


def wishart(scale):
    spread = (np.sqrt(1.5**2 + 10 * scale**2) - 1.5) / 2
    return pm.Wishart("x", pm.math.constant(3 + 3 / spread), spread * np.eye(2))


WRITTEN_OUT = {
    "t": lambda s: pm.StudentT("x", 3, mu=1, sigma=2 * s),
    "skewed": lambda s: pm.SkewNormal("x", alpha=3, mu=1, sigma=2 * s),
    "asymmetric": lambda s: pm.AsymmetricLaplace("x", kappa=3, mu=1, b=2 / s),
    "half-Cauchy": lambda s: pm.HalfCauchy("x", 2 * s, shape=2),
    "exponential as a gamma": lambda s: pm.Gamma("x", 1, 2 / s),
    "inverse gamma": inverse_gamma,
    "log-normal": lambda s: pm.LogNormal("x", 1, s),
    "logit-normal": lambda s: pm.LogitNormal("x", 1, s),
    "truncated": lambda s: pm.Truncated("x", pm.Cauchy.dist(1, 2 * s), lower=0),
    "truncated normal": lambda s: pm.TruncatedNormal("x", 1, s, lower=0, upper=3),
    "uniform from zero": lambda s: pm.Uniform("x", 0, 4 * s),
    "ordered": lambda s: pm.Normal("x", 0, s, shape=3, transform=pm.distributions.transforms.ordered),
    "Dirichlet": lambda s: pm.Dirichlet("x", np.array([0.5, 1 + 2 / s**2, 1])),
    "multivariate": lambda s: pm.MvNormal("x", [0, 1], s**2 * (np.eye(2) + 1)),
    "zero-sum": lambda s: pm.ZeroSumNormal("x", 2 * s, shape=3),
    "LKJ": lkj,
    "Wishart": wishart,
    "von Mises": lambda s: pm.VonMises("x", 1, 2 / s**2),
    "mixture": lambda s: pm.NormalMixture("x", [0.5, 0.5], [0, 0], [s, 3 * s]),
    "AR": lambda s: pm.AR("x", [0.5], 2 * s, init_dist=pm.Normal.dist(0, s), steps=2),
}


@pytest.mark.parametrize("prior", WRITTEN_OUT.values(), ids=WRITTEN_OUT)
def test_each_kind_of_prior_is_scaled_as_documented(prior):
    def model(scale):
        with pm.Model() as built:
            pm.Normal("y", prior(scale).sum(), 1, observed=0.0)
        return built

    scaled, written = widening(model(1)).at(2.5).density, Subject(model(2.5)).density
    points = np.random.default_rng(0).normal(size=(5, written.space.dim))
    np.testing.assert_allclose(scaled.log_densities(points), written.log_densities(points), rtol=1e-6)


def horseshoe():
    return pm.Normal("z", shape=5) * pm.HalfCauchy("local", 1, shape=5) * pm.HalfCauchy("top", 1), 1


def effect_size():
    sigma = pm.HalfNormal("sigma")
    return sigma * pm.Normal("size", shape=5), sigma


def correlated():
    chol = pm.LKJCholeskyCov("top", n=2, eta=2, sd_dist=pm.Exponential.dist(1))[0]
    return np.array([1, 2]) @ (chol @ pm.Normal("z", shape=(2, 5))), 1


def shared():
    top = pm.HalfNormal("top")
    return top * (pm.Normal("z", shape=5) + np.arange(5) * pm.Normal("slope", shape=5)), 1


@pytest.mark.parametrize(
    ("parts", "scaled"),
    [
        (horseshoe, ["top"]),
        (correlated, ["top"]),
        (shared, ["top"]),
        (effect_size, ["sigma", "size"]),
        (lambda: (pm.Normal("z", shape=5) / np.sqrt(pm.Gamma("top", 2, 1)), 1), ["top"]),
        (lambda: (pm.Normal("z", shape=5) * np.exp(pm.Normal("top")), 1), ["top"]),
        (lambda: (pm.Normal("z", shape=5) * pm.Bernoulli("switch", 0.5) + pm.Normal("mu"), 1), ["z", "mu"]),
        (lambda: (pm.Normal("z", pm.Normal("mu"), 1, shape=5), pm.Weibull("sigma", 2, 1)), ["mu", "z"]),
    ],
)
def test_a_width_is_scaled_once(parts, scaled):
    with pm.Model() as model:
        effect, sigma = parts()
        pm.Normal("y", effect[GROUP], sigma, observed=normal_data(20))
    assert widening(model).scaled == scaled


def test_uniform_bounds_stay_where_the_model_ends():
    with pm.Model() as model:
        mean, p = pm.Uniform("mean", 150, 200), pm.Uniform("p")
        pm.Normal("y", mean, pm.Uniform("sigma", 1, 11), observed=[170.0])
        pm.Binomial("k", 10, p, observed=3)
        pm.MvNormal("pair", 0, np.eye(2) + pm.Uniform("rho", -1, 1) * (1 - np.eye(2)), observed=[0.1, 0.2])
    scaled = widening(model)
    ends = scaled.at(2.0).space.constrain(np.outer([-40, 40], np.ones(4)))
    expected = {"mean": [125, 225], "p": [0, 1], "sigma": [1, 21], "rho": [-1, 1]}
    assert {name: pytest.approx(list(x)) for name, x in ends.items()} == expected
    assert (scaled.flat, list(scaled.skipped)) == (["p"], ["rho"])


def test_bad_input():
    with pm.Model() as model:
        pm.Normal("y", pm.Poisson("count", 1), 1, observed=normal_data(5))
    result = compare({"m": model}, criteria=["evidence"])
    assert "'count' cannot be scaled" in repr(result.prior_sensitivity())
    for scales, var_names, message in [
        ([], None, "empty"),
        ([0, 1], None, "positive"),
        ([1e9], None, "between"),
        ([2], "cuont", "no model has a prior on 'cuont'"),
        ([2], "count", "Model 'm': 'count' cannot be scaled"),
    ]:
        with pytest.raises(bs.BayeselError, match=message):
            result.prior_sensitivity(scales, var_names=var_names)
    with pytest.raises(bs.BayeselError, match="'evidence' was not computed"):
        compare({"m": fixed_mean([0.0])}, criteria=["aic"]).prior_sensitivity()


def test_a_quiet_comparison_has_a_quiet_sensitivity(capsys, monkeypatch):
    monkeypatch.setattr("bayesel.progress.QUIET_SECONDS", 0)
    result = compare({"free": normal_mean(normal_data())}, criteria="evidence")
    result.prior_sensitivity([2])
    assert not capsys.readouterr().out
    result.prior_sensitivity([2], progressbar=True)
    assert "%" in capsys.readouterr().out
