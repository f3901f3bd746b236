"""The evidence is always under the normalised prior, or the model is refused by name."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from hard_models import on_grid
from scipy import special, stats
from support import assert_evidence, compare, evidence, mle, normal_data, normal_mean_evidence

import bayesel as bs

transforms = pm.distributions.transforms
y = normal_data(10)


def test_ordered_iid_means():
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 1, shape=3, transform=transforms.ordered, initval=[-1, 0, 1])
        pm.Normal("y", mu, 1, observed=np.zeros(3))
    assert_evidence(evidence(model), -3.7965, rounding=1e-4)


def test_ordered_means_that_are_not_alike():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", [1, 0], 1, transform=transforms.ordered), 1, observed=[0.0, 2.0])
    unordered = stats.norm.logpdf([0, 2], [1, 0], np.sqrt(2)).sum()
    assert_evidence(evidence(model), unordered + stats.norm.logcdf(0.5) - stats.norm.logcdf(-1 / np.sqrt(2)))


def test_ordered_positive_values():
    with pm.Model() as model:
        pm.Poisson("y", pm.Exponential("rate", 1, shape=2, transform=transforms.ordered), observed=[3, 3])
    assert_evidence(evidence(model), 8 * np.log(0.5))


def kept_positive():
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Potential("positive", pt.switch(mu > 0, 0, -np.inf))
        pm.Normal("y", mu, 1, observed=1.0)
    return model


@pytest.mark.parametrize(("role", "truth"), [("prior", -1.0965), ("likelihood", -1.7896)])
def test_potential_in_either_role(role, truth):
    assert_evidence(evidence(bs.Candidate(kept_positive(), potentials={"positive": role})), truth, rounding=1e-4)


def test_undeclared_or_misnamed_potential():
    with pytest.raises(bs.BayeselError, match=r"'odd'.*'positive'.*Candidate\(model, potentials="):
        compare({"odd": kept_positive()})
    with pytest.raises(bs.BayeselError, match="'postive'"):
        evidence(bs.Candidate(kept_positive(), potentials={"postive": "prior"}))


def test_lone_potential_is_the_likelihood():
    with pm.Model() as model:
        pm.Potential("fit", pm.logp(pm.Normal.dist(pm.Normal("mu"), 1), y))
    assert_evidence(evidence(model), normal_mean_evidence(y))


@pytest.mark.parametrize(
    ("transform", "low", "high"),
    [(transforms.log, 0, np.inf), (transforms.Interval(0, 2), 0, 2), (transforms.Interval(11, None), 11, np.inf)],
)
def test_truncating_transforms(transform, low, high):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 3, transform=transform), 1, observed=y[:1])
    prior, posterior = stats.norm(0, 3), stats.norm(0.9 * y[0], np.sqrt(0.9))
    kept = [np.log(law.sf(low) - law.sf(high)) for law in (prior, posterior)]
    assert_evidence(evidence(model), normal_mean_evidence(y[:1], 3) + kept[1] - kept[0])


RING = np.roll(np.eye(4), 1, 0) + np.roll(np.eye(4), -1, 0)
PROPER_PRIORS = {
    "dirichlet": lambda: pm.Dirichlet("x", [2, 1, 0.5]),
    "zero_sum": lambda: pm.ZeroSumNormal("x", shape=(3, 2), n_zerosum_axes=2),
    "lkj_correlation": lambda: pm.LKJCorr("x", n=3, eta=2),
    "lkj_covariance": lambda: pm.LKJCholeskyCov("x", n=2, eta=2, sd_dist=pm.Gamma.dist(3, 1))[0],
    "lkj_with_normal_scales": lambda: pm.LKJCholeskyCov("x", n=2, eta=2, sd_dist=pm.Normal.dist())[0],
    "wishart": lambda: pm.Wishart("x", nu=4, V=np.eye(2)),
    "von_mises": lambda: pm.VonMises("x", 3, 2),
    "truncated": lambda: pm.Truncated("x", pm.Gamma.dist(2, 1), lower=1, upper=3),
    "random_walk": lambda: pm.GaussianRandomWalk("x", init_dist=pm.Normal.dist(), shape=4),
    "autoregression": lambda: pm.AR("x", [0.5], init_dist=pm.Normal.dist(), shape=4),
    "car": lambda: pm.CAR("x", np.zeros(4), RING, 0.5, 2),
    "invalid_half_the_time": lambda: pm.LogNormal("x", 0, pm.Normal("scale", 0.5, 1)),
    "no_transform": lambda: pm.Dirichlet("x", [2, 2, 2], default_transform=None),
}


@pytest.mark.parametrize("name", PROPER_PRIORS)
def test_proper_priors_integrate_to_one(name):
    with pm.Model() as model:
        x = PROPER_PRIORS[name]()
    assert evidence(model).log_evidence == 0
    # A likelihood of one that reads x makes the sampler integrate the prior for real.
    with model:
        pm.Potential("nothing", 0 * pt.isnan(x).sum())
    assert_evidence(evidence(model), 0)


def test_car_against_its_normal():
    with pm.Model() as model:
        pm.Normal("y", pm.CAR("field", np.zeros(4), RING, 0.8, 2), 1, observed=y[:4])
    covariance = np.linalg.inv(2 * (2 * np.eye(4) - 0.8 * RING)) + np.eye(4)
    assert_evidence(evidence(model), stats.multivariate_normal(cov=covariance).logpdf(y[:4]))


def test_circular_posterior_across_the_seam():
    angles = stats.vonmises(4, np.pi).rvs(15, random_state=0)
    with pm.Model() as model:
        pm.VonMises("angle", pm.VonMises("mean", 0, 0.5), 4, observed=angles)
    length = abs(0.5 + 4 * np.exp(1j * angles).sum())
    truth = np.log(special.i0(length) / special.i0(0.5)) - 15 * np.log(2 * np.pi * special.i0(4))
    assert_evidence(evidence(model), truth)


@pytest.mark.parametrize("centre", [0, 5000])
def test_prior_with_no_random_method_and_no_constant(centre):
    with pm.Model() as model:
        mu = pm.CustomDist("mu", logp=lambda value: 7 - (value - centre) ** 2 / 8)
        pm.Normal("y", mu, 1, observed=y + centre)
    assert_evidence(evidence(model), normal_mean_evidence(y, 2))


def test_flat_made_proper_by_a_potential():
    with pm.Model() as model:
        mu = pm.Flat("mu")
        pm.Potential("penalty", -(mu**2) / 2)
        pm.Normal("y", mu, 1, observed=y)
    assert_evidence(evidence(bs.Candidate(model, potentials={"penalty": "prior"})), normal_mean_evidence(y))


def test_dims_model():
    with pm.Model(coords={"site": ["a", "b"], "day": range(10)}) as model:
        data = pmd.Data("data", np.column_stack([y, -y]), dims=("day", "site"))
        pmd.Normal("y", pmd.Normal("mu", 0, 1, dims="site"), pmd.HalfNormal("sigma", 1), observed=data)

    def density(sigma):
        each = [stats.multivariate_normal(cov=s**2 * np.eye(10) + 1).logpdf(y) for s in sigma]
        return 2 * np.array(each) + stats.halfnorm.logpdf(sigma)

    result = evidence(model)
    assert_evidence(result, on_grid(density, (0.1, 4, 200)))
    assert result.idata.posterior["mu"].dims == ("chain", "draw", "site")


@pytest.mark.parametrize(
    "declare",
    [
        lambda: pm.Flat("slope", initval=1),
        lambda: pm.HalfFlat("slope"),
        lambda: pm.ICAR("slope", RING.astype(int))[0],
        lambda: pm.GaussianRandomWalk("slope", init_dist=pm.Flat.dist(), shape=3)[0],
        lambda: pm.CustomDist("slope", logp=lambda value: 0 * value),
        lambda: pm.CustomDist("slope", logp=lambda value: -pt.log(value), transform=transforms.log),
    ],
)
@pytest.mark.parametrize("method", ["smc", "laplace"])
def test_improper_priors_are_refused_by_name(declare, method):
    with pm.Model() as model:
        pm.Normal("y", declare() * np.arange(10), 1, observed=y)
    with pytest.raises(bs.UndefinedScoreError, match=r"'slope'.*improper"):
        evidence(model, method=method, budget=1_000_000)


def test_point_mass_priors_are_refused_by_name():
    with pm.Model() as model:
        pm.Normal("y", pm.Censored("mu", pm.Normal.dist(), lower=0, upper=None), 1, observed=y)
    with pytest.raises(bs.BayeselError, match=r"'mu'.*single points"):
        evidence(model)


@pytest.mark.parametrize(
    "options", [{"observed": y, "total_size": 100}, {"observed": pm.Minibatch(y, batch_size=5), "total_size": 10}]
)
def test_minibatches_are_refused_by_name(options):
    with pm.Model() as model:
        pm.Normal("height", pm.Normal("mu"), 1, **options)
    with pytest.raises(bs.BayeselError, match=r"'height'.*Minibatch or total_size"):
        evidence(model)


def with_gaps(values, *cells):
    values = values.copy()
    for cell in cells:
        values[cell] = np.nan
    return values


@pytest.mark.parametrize("as_mixture", [False, True])
def test_missing_responses_are_not_parameters(as_mixture):
    with pm.Model() as model:
        mu, data = pm.Normal("mu"), with_gaps(y, 2, 5)
        if as_mixture:
            pm.Mixture("y", [0.5, 0.5], [pm.Normal.dist(mu, 1), pm.Normal.dist(mu, 1)], observed=data)
        else:
            pm.Normal("y", mu, 1, observed=data)
    result, fit = evidence(model), mle(model)
    assert_evidence(result, normal_mean_evidence(np.delete(y, [2, 5])))
    assert (fit.n_params, fit.n_obs) == (1, 8)
    assert result.idata.posterior["y_unobserved"].std() == pytest.approx(np.sqrt(1 + 1 / 9), rel=0.05)


COVARIANCE = np.array([[1, 0.8], [0.8, 1]])
PAIRS = with_gaps(np.random.default_rng(4).multivariate_normal([1, 0], COVARIANCE, 8), (0, 0), (3, 1), 6)


def test_missing_cells_of_a_multivariate_normal():
    with pm.Model() as model:
        pm.MvNormal("y", pm.Normal("mu", shape=2), COVARIANCE, observed=PAIRS)
    seen = ~np.isnan(PAIRS.ravel())
    joint = np.kron(np.eye(8), COVARIANCE) + np.kron(np.ones((8, 8)), np.eye(2))
    result = evidence(model)
    assert_evidence(result, stats.multivariate_normal(cov=joint[seen][:, seen]).logpdf(PAIRS.ravel()[seen]))
    imputed = joint[0, seen] @ np.linalg.solve(joint[seen][:, seen], PAIRS.ravel()[seen])
    assert result.idata.posterior["y"][0, :, 0, 0].mean() == pytest.approx(imputed, abs=0.05)
    assert mle(model).n_obs == 7


def test_missing_cells_of_another_multivariate_response():
    with pm.Model() as model:
        pm.MvStudentT("y", nu=6, mu=pm.Normal("mu") * np.ones(2), scale=COVARIANCE, observed=PAIRS[:6])

    def density(mu):
        whole = stats.multivariate_t(shape=COVARIANCE, df=6).logpdf(PAIRS[[1, 2, 4, 5]] - mu[:, None, None]).sum(1)
        return whole + stats.t.logpdf(PAIRS[[0, 3], [1, 0]] - mu[:, None], 6).sum(1) + stats.norm.logpdf(mu)

    assert_evidence(evidence(model), on_grid(density, (-5, 5, 500)))


def test_missing_covariates_are_latent():
    x = with_gaps(normal_data(10, seed=5), 0)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 0, 1, observed=x), 1, observed=y)
    truth = stats.norm.logpdf([x[1:], y[1:] - x[1:]]).sum() + stats.norm.logpdf(y[0], 0, np.sqrt(2))
    assert_evidence(evidence(model), truth)
    with pytest.raises(bs.UndefinedScoreError, match="'x_unobserved'"):
        mle(model)
