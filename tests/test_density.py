"""The batched density against PyMC's own, which is evaluated one point at a time by other code."""

import tracemalloc

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest

from bayesel.model.subject import Subject

rng = np.random.default_rng(0)
y, X, Y, group = rng.normal(size=30), rng.normal(size=(30, 3)), rng.normal(size=(30, 3)), rng.integers(0, 5, 30)
CASES = []


def case(declare):
    CASES.append(declare)
    return declare


@case
def lkj_covariance():
    chol, _, _ = pm.LKJCholeskyCov("c", n=3, eta=2, sd_dist=pm.Exponential.dist(1))
    pm.MvNormal("y", pm.Normal("mu", shape=3), chol=chol, observed=Y)


@case
def lkj_correlation():
    chol = pm.LKJCorr("c", n=3, eta=2)
    pm.MvNormal("y", 0, chol=chol, observed=Y)


@case
def varying_slopes():
    chol, _, _ = pm.LKJCholeskyCov("c", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    b = pm.MvNormal("b", pm.Normal("mu", shape=2), chol=chol, shape=(5, 2))
    pm.Normal("y", b[group, 0] + b[group, 1] * X[:, 0], 1, observed=y)


@case
def logistic():
    pm.Bernoulli("y", p=pm.math.sigmoid(X @ pm.Normal("b", shape=3)), observed=y > 0)


@case
def probit():
    pm.Bernoulli("y", p=pm.math.invprobit(X @ pm.Normal("b", shape=3)), observed=y > 0)


@case
def autoregression():
    pm.AR("y", pm.Normal("r", 0, 0.3, shape=2), pm.HalfNormal("s"), init_dist=pm.Normal.dist(0, 1, shape=2), observed=y)


@case
def garch():
    pm.GARCH11("y", pm.HalfNormal("o"), pm.Uniform("a", 0, 0.5), pm.Uniform("b", 0, 0.5), 1.0, observed=y)


@case
def random_walk():
    pm.StudentT(
        "y",
        nu=pm.Gamma("nu", 2, 0.1),
        mu=pm.GaussianRandomWalk("w", 0, pm.HalfNormal("s"), init_dist=pm.Normal.dist(), shape=30),
        observed=y,
    )


@case
def zero_sum():
    pm.NegativeBinomial(
        "y",
        mu=pt.exp(pm.ZeroSumNormal("a", pm.HalfNormal("s"), shape=5)[group]),
        alpha=pm.Exponential("al", 1),
        observed=group,
    )


@case
def ordered_logistic():
    pm.OrderedLogistic(
        "y",
        eta=X @ pm.Normal("b", shape=3),
        cutpoints=pm.Normal("c", 0, 2, shape=4, transform=pm.distributions.transforms.ordered, initval=np.arange(4.0)),
        observed=group,
    )


@case
def softmax():
    pm.Categorical("y", p=pm.math.softmax(X @ pm.Normal("b", shape=(3, 5)), axis=-1), observed=group)


@case
def truncated():
    pm.Truncated(
        "y", pm.Gamma.dist(pm.TruncatedNormal("a", 1, 1, lower=0), 1), lower=0.001, upper=9, observed=abs(y) + 0.01
    )


@case
def named_dims():
    pmd.Normal(
        "y",
        pmd.Normal("m", 0, 1, dims=("k",)).sum("k"),
        pmd.HalfNormal("s", 1),
        observed=pmd.as_xtensor(y, dims=("obs",)),
    )


@case
def allocations():
    pm.Normal(
        "y", pm.Normal("mu", shape=2)[pm.Categorical("z", pm.Dirichlet("w", np.ones(2)), shape=30)], 1, observed=y
    )


@case
def zero_inflated():
    pm.ZeroInflatedPoisson("y", pm.Beta("p", 1, 1), pm.Gamma("m", 2, 1), observed=group)


@case
def multivariate_mixture():
    pm.Mixture(
        "y",
        pm.Dirichlet("w", np.ones(2)),
        [pm.MvNormal.dist(pm.Normal(f"m{i}", shape=3), np.eye(3)) for i in range(2)],
        observed=Y,
    )


@case
def custom():
    pm.CustomDist("y", pm.Normal("m"), dist=lambda m, size: pt.exp(pm.Normal.dist(m, 1, size=size)), observed=np.exp(y))


@case
def stacked_scalars():
    pm.Normal("y", pt.dot(X, pt.stack([pm.Normal("a"), pm.Normal("b"), 1.0])), pm.Uniform("s", 0, 5), observed=y)


@case
def wishart():
    pm.MvNormal("y", 0, tau=pm.Wishart("W", nu=4, V=np.eye(3)), observed=Y)


@case
def latent_gp():
    pm.Poisson(
        "y",
        pt.exp(pm.gp.Latent(cov_func=pm.gp.cov.Matern52(1, pm.Gamma("l", 2, 1))).prior("f", X[:, :1])),
        observed=group,
    )


@case
def multinomial():
    pm.DirichletMultinomial(
        "y", n=10, a=pm.Gamma("a", 2, 1, shape=3), observed=rng.multinomial(10, [0.2, 0.3, 0.5], size=8)
    )


@case
def latent_autoregression():
    pm.Normal(
        "y",
        pm.AR(
            "w", pm.Normal("r", 0, 0.3, shape=2), pm.HalfNormal("s"), init_dist=pm.Normal.dist(0, 1, shape=2), shape=30
        ),
        1,
        observed=y,
    )


@case
def truncated_prior():
    pm.Normal("y", pm.Truncated("w", pm.Gamma.dist(2, 1), lower=1, upper=3), 1, observed=y)


@case
def weighted_regression():
    mean = pm.Normal("a", shape=5)[group] + X @ pm.Normal("b", shape=3) - pm.Normal("c") * X[:, 0] / 3
    pm.Normal("y", pt.tile(mean, 2), pm.HalfNormal("s") * np.linspace(1, 2, 60), observed=np.tile(y, 2) + 1e6)


@case
def grouped_regression():
    mean = pm.Normal("a", shape=5)[group] + pm.Normal("b") * X[:, 0]
    pm.Normal("y", mean, pm.HalfNormal("s") * np.exp(X[:, 1]), observed=y)


@case
def many_crossed_groups():
    own = np.random.default_rng(2)
    x, many, fewer = own.normal(size=400), own.integers(-38, 38, 400), own.integers(0, 15, 400)
    mean = pm.Normal("a", shape=90)[many] * x + pm.Normal("c", shape=15)[fewer] + pm.Normal("b") * x
    pm.Normal("y", mean, pm.HalfNormal("s") * np.exp(x), observed=own.normal(size=400) + 100)


@case
def tied_counts():
    pm.NegativeBinomial("y", mu=pm.Gamma("m", 2, 1), alpha=pm.Gamma("a", 2, 1), observed=group)


@case
def binomial_with_zeros():
    pm.Binomial("y", 4, pm.Beta("p", 2, 2), observed=group)


@case
def censored():
    lifetime = pm.Weibull.dist(pm.Gamma("shape", 4, 2), pt.exp(X @ pm.Normal("b", 0, 0.3, shape=3)))
    pm.Censored("y", lifetime, lower=None, upper=1, observed=np.minimum(abs(y), 1))


@case
def matrix_response():
    pm.Normal("y", pm.Normal("mu", shape=3), pm.HalfNormal("s", shape=3), observed=Y)


@case
def marginal_gp():
    kernel = pm.gp.cov.ExpQuad(1, pm.Gamma("length", 2, 1))
    pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", X[:, :1], y, sigma=pm.HalfNormal("s"))


@case
def slice_at_a_parameter():
    split = pm.DiscreteUniform("split", 1, 29)
    pm.Normal("y", pt.zeros(30)[split:].set(pm.Normal("shift")), 1, observed=y)


@pytest.mark.parametrize("declare", CASES, ids=lambda declare: declare.__name__)
def test_density_pointwise_terms_and_gradient_match_pymc(declare):
    with pm.Model(coords={"obs": range(30), "k": range(3)}) as model:
        declare()
    subject, generator = Subject(model), np.random.default_rng(1)
    density, space = subject.density, subject.space
    smooth = ~space.coordinates.discrete
    points = density.draw_prior(5, generator)
    assert np.all(points.std(axis=0)[smooth] > 0)
    points = np.where(smooth, np.clip(points, -2, 2), points)

    reference = model.compile_logp(mode="FAST_COMPILE")
    parts = dict(zip(space.parameters, space.split(points)[1:], strict=True))
    expected = [
        reference({model.rvs_to_values[model[p.name]].name: x[row].astype(p.value.dtype) for p, x in parts.items()})
        for row in range(len(points))
    ]
    log_prior, log_likelihood = density.log_densities(points)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(log_prior + log_likelihood, expected, rtol=1e-7)

    pointwise, some = subject.pointwise(points), generator.permutation(subject.n_units)[:7]
    np.testing.assert_allclose(pointwise.sum(axis=1), log_likelihood, rtol=1e-9)
    np.testing.assert_allclose(subject.pointwise(points, some), pointwise[:, some], rtol=1e-12)

    if declare not in (garch, truncated, slice_at_a_parameter):  # their gradients take long to compile
        step, slopes = 1e-5 * generator.normal(size=space.dim) * smooth, density.gradients(points)
        change = (sum(density.log_densities(points + step)) - sum(density.log_densities(points - step))) / 2
        np.testing.assert_allclose((slopes.prior + slopes.likelihood) @ step, change, rtol=1e-3)


def test_memory_does_not_grow_with_points_times_observations():
    x = rng.normal(size=20_000)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("b") * x, observed=x > 0.3)
    density = Subject(model).density
    density.log_densities(np.zeros((1, 1)))
    tracemalloc.start()
    density.log_densities(rng.normal(size=(2000, 1)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2000 * len(x) * 8 / 20
