"""Models that are hard to integrate, each with its evidence found by NumPy and SciPy alone.

Sizes are arguments, so that the tests can run quick versions.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import special, stats
from scipy.special import gammaln, logsumexp, ndtri

LOG_2PI = np.log(2 * np.pi)


@dataclass(frozen=True)
class Known:
    model: pm.Model
    log_evidence: float
    on_cube: Callable | None = None  # for nested samplers: the log likelihood of rows of prior quantiles

    @cached_property
    def dimension(self):
        return sum(value.size for value in self.model.initial_point().values())


def on_grid(log_density, *axes):
    """The log integral over a box, by the midpoint rule; each axis is (low, high, points)."""
    steps = [(high - low) / count for low, high, count in axes]
    nodes = [low + step * (np.arange(count) + 0.5) for (low, _, count), step in zip(axes, steps, strict=True)]
    return logsumexp(log_density(*np.meshgrid(*nodes, indexing="ij"))) + np.log(steps).sum()


def normal_fit(y, mean, sigma):
    """The log likelihood of each row of `mean` and `sigma`."""
    return -(((y - mean) / sigma) ** 2 / 2 + np.log(sigma) + LOG_2PI / 2).sum(-1)


def conjugate_sigma(quantile):
    """Of a variance that is InverseGamma(3, 2)."""
    return np.sqrt(2 / special.gammainccinv(3, quantile))


def conjugate_evidence(X, y, scale, a=3.0, b=2.0):
    """y ~ N(X beta, v), beta ~ N(0, v scale²), v ~ InverseGamma(a, b): a multivariate t."""
    shape = (np.eye(len(y)) + (X * scale) @ (X * scale).T) * b / a
    return stats.multivariate_t(np.zeros(len(y)), shape, df=2 * a).logpdf(y)


def correlated_columns(rng, rows, columns, correlation):
    lags = np.abs(np.subtract.outer(np.arange(columns), np.arange(columns)))
    return rng.multivariate_normal(np.zeros(columns), correlation**lags, size=rows)


def regression(columns=100):
    rng = np.random.default_rng(1)
    X = correlated_columns(rng, 3 * columns, columns, 0.9)
    y = X @ rng.normal(size=columns) + rng.normal(size=len(X))
    with pm.Model() as model:
        sigma = pt.sqrt(pm.InverseGamma("variance", 3, 2))
        pm.Normal("y", X @ pm.Normal("beta", 0, 2 * sigma, shape=columns), sigma, observed=y)

    def on_cube(u):
        sigma = conjugate_sigma(u[:, :1])
        return normal_fit(y, 2 * sigma * ndtri(u[:, 1:]) @ X.T, sigma)

    return Known(model, conjugate_evidence(X, y, 2.0), on_cube)


def grouped(groups, between, within, seed):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(groups), rng.integers(2, 9, groups))
    return group, rng.normal(1, between, groups)[group] + rng.normal(0, within, len(group))


def one_way_likelihood(group, y, between, within, mean_scale):
    """Of two variances, with the group means and their N(0, mean_scale²) mean integrated out."""
    counts = np.bincount(group)
    means = np.bincount(group, y) / counts
    variances = between[..., None] + within[..., None] / counts
    precision, shift = (1 / variances).sum(-1) + mean_scale**-2, (means / variances).sum(-1)
    squares = np.sum((y - means[group]) ** 2) / within + (means**2 / variances).sum(-1) - shift**2 / precision
    log_det = (len(y) - len(counts)) * np.log(within) + np.log(variances * counts).sum(-1)
    return -(len(y) * LOG_2PI + log_det + np.log(precision * mean_scale**2) + squares) / 2


def hierarchy(groups=300, between=0.7, within=1.0, centred=True):
    group, y = grouped(groups, between, within, seed=2)
    with pm.Model() as model:
        mu, tau, sigma = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 2), pm.HalfNormal("sigma", 2)
        effect = pm.Normal("effect", mu, tau, shape=groups) if centred else mu + tau * pm.Normal("z", shape=groups)
        pm.Normal("y", effect[group], sigma, observed=y)

    def density(tau, log_sigma):
        prior = stats.halfnorm.logpdf([tau, np.exp(log_sigma)], scale=2).sum(0) + log_sigma
        return prior + one_way_likelihood(group, y, tau**2, np.exp(2 * log_sigma), 5)

    def on_cube(u):
        tau, sigma = np.split(2 * ndtri((1 + u[:, 1:3]) / 2), 2, axis=1)
        return normal_fit(y, (5 * ndtri(u[:, :1]) + tau * ndtri(u[:, 3:]))[:, group], sigma)

    reach = 10 / np.sqrt(len(y) - groups)
    truth = on_grid(density, (0, 8, 1500), (np.log(within) - reach, np.log(within) + reach, 50))
    return Known(model, truth, on_cube)


def vague_precisions(groups=12):
    group, y = grouped(groups, 0.4, 1.0, seed=3)
    with pm.Model() as model:
        between, within = (pm.Gamma(name, 0.001, 0.001) for name in ("between", "within"))
        effect = pm.Normal("effect", pm.Normal("mu", 0, 1000), tau=between, shape=groups)
        pm.Normal("y", effect[group], tau=within, observed=y)

    def density(u, v):
        prior = stats.gamma.logpdf(np.exp([u, v]), 0.001, scale=1000).sum(0) + u + v
        return prior + one_way_likelihood(group, y, np.exp(-u), np.exp(-v), 1000)

    return Known(model, on_grid(density, (-10, 12, 400), (-3, 3, 150)))


def cluster_evidence(count, total, squares):
    """A cluster's share of the evidence: its Dirichlet(2) factor and its normal-inverse-gamma marginal."""
    k = count + 1 / 25
    marginal = gammaln(3 + count / 2) - gammaln(3) + 3 * np.log(2) - (count * LOG_2PI + np.log(25 * k)) / 2
    return gammaln(2 + count) + marginal - (3 + count / 2) * np.log(2 + (squares - total**2 / k) / 2)


def mixture_model(y, components, allocations):
    with pm.Model() as model:
        w = pm.Dirichlet("w", np.full(components, 2.0))
        sigma = pt.sqrt(pm.InverseGamma("variance", 3, 2, shape=components))
        mu = pm.Normal("mu", 0, 5 * sigma, shape=components)
        if allocations:
            label = pm.Categorical("label", w, shape=len(y))
            pm.Normal("y", mu[label], sigma[label], observed=y)
        else:
            pm.NormalMixture("y", w, mu, sigma, observed=y)
    return model


def overlapping_mixture(rows=13, components=3, allocations=False):
    """Unequal variances. The truth is the sum over every allocation of rows to components."""
    rng = np.random.default_rng(4)
    y = rng.normal(np.resize([-3.0, 0, 4], rows), np.resize([0.5, 1, 1.5], rows))
    labels = np.indices([components] * rows, dtype=np.int8).reshape(rows, -1).T
    terms = sum(
        cluster_evidence((labels == k).sum(1), (labels == k) @ y, (labels == k) @ y**2) for k in range(components)
    )
    truth = logsumexp(terms) + gammaln(2 * components) - gammaln(2 * components + rows)

    def on_cube(u):
        sigma, shares = conjugate_sigma(u[:, :components, None]), np.ones((len(u), components + 1))
        mu = 5 * sigma * ndtri(u[:, components : 2 * components, None])
        # Breaking a stick gives the Dirichlet weights.
        shares[:, 1:-1] = 1 - special.betaincinv(2, 2 * np.arange(components - 1, 0, -1), u[:, 2 * components :])
        weights = -np.diff((shares * (np.arange(components + 1) < components)).cumprod(1))[..., None]
        return np.log(np.sum(weights * np.exp(-(((y - mu) / sigma) ** 2 + LOG_2PI) / 2) / sigma, 1)).sum(1)

    return Known(mixture_model(y, components, allocations), truth, None if allocations else on_cube)


def separated_mixture(components=4, each=40):
    """The clusters lie so far apart that one allocation and its relabellings hold all the evidence."""
    rng = np.random.default_rng(5)
    centres = 30 * (np.arange(components) - (components - 1) / 2)
    y = rng.normal(centres, np.linspace(0.5, 1.5, components), size=(each, components))
    truth = cluster_evidence(each, y.sum(0), (y**2).sum(0)).sum() + gammaln(components + 1)
    truth += gammaln(2 * components) - gammaln(2 * components + y.size)
    return Known(mixture_model(y.ravel(), components, False), truth)


def indicators(columns=10):
    rng = np.random.default_rng(6)
    X = correlated_columns(rng, 60, columns, 0.6)
    y = X @ np.resize([1.0, 0, 0.3, 0, -0.4], columns) + rng.normal(size=60)
    with pm.Model() as model:
        sigma = pt.sqrt(pm.InverseGamma("variance", 3, 2))
        included = pm.Bernoulli("included", 0.5, shape=columns)
        pm.Normal("y", X @ (included * pm.Normal("beta", 0, sigma, shape=columns)), sigma, observed=y)

    def on_cube(u):
        sigma, (switches, betas) = conjugate_sigma(u[:, :1]), np.split(u[:, 1:], 2, axis=1)
        return normal_fit(y, (switches > 0.5) * sigma * ndtri(betas) @ X.T, sigma)

    subsets = itertools.product([0, 1], repeat=columns)
    truth = logsumexp([conjugate_evidence(X, y, np.array(s)) for s in subsets]) - columns * np.log(2)
    return Known(model, truth, on_cube)


def lkj_effects(groups=25, noise=1.0, centred=True):
    """Pairs of group effects with an LKJ covariance, each seen once."""
    y = np.random.default_rng(7).multivariate_normal([0, 0], [[3, 1], [1, 2]], size=groups)
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        if centred:
            effect = pm.MvNormal("effect", np.zeros(2), chol=chol, shape=(groups, 2))
        else:
            effect = pt.dot(chol, pm.Normal("z", shape=(2, groups))).T
        pm.Normal("y", effect, noise, observed=y)
    (yy, yz), (_, zz) = y.T @ y

    def density(s, t, r):
        a, b, c = s**2 + noise**2, r * s * t, t**2 + noise**2
        likelihood = (
            -groups * (LOG_2PI + np.log(a * c - b**2) / 2) - (c * yy - 2 * b * yz + a * zz) / (a * c - b**2) / 2
        )
        return likelihood - s - t + np.log(0.75 * (1 - r**2))

    return Known(model, on_grid(density, (0, 7, 200), (0, 7, 200), (-1, 1, 200)))


def logistic_glmm(groups=100):
    rng = np.random.default_rng(8)
    successes = rng.binomial(6, special.expit(rng.normal(-0.5, 1.2, groups)))
    with pm.Model() as model:
        effect = pm.Normal("effect", pm.Normal("mu", 0, 2), pm.HalfNormal("tau", 2), shape=groups)
        pm.Binomial("y", 6, logit_p=effect, observed=successes)
    nodes, weights = special.roots_hermitenorm(100)

    def density(mu, tau):
        p = special.expit(mu[..., None] + tau[..., None] * nodes)
        masses = stats.binom.pmf(np.arange(7)[:, None, None, None], 6, p) @ weights / weights.sum()
        likelihood = np.tensordot(np.bincount(successes, minlength=7), np.log(masses), 1)
        return likelihood + stats.norm.logpdf(mu, 0, 2) + stats.halfnorm.logpdf(tau, scale=2)

    return Known(model, on_grid(density, (-4, 3, 100), (0, 6, 100)))


def horseshoe(size=20):
    y = np.random.default_rng(9).normal(np.resize([6.0, 0, 0, 0, 0], size))
    with pm.Model() as model:
        scale = pm.HalfCauchy("tau", 1) * pm.HalfCauchy("local", 1, shape=size)
        pm.Normal("y", scale * pm.Normal("z", shape=size), 1, observed=y)
    v = np.linspace(-25, 25, 1001)

    def density(u):
        terms = stats.norm.logpdf(y[:, None, None], 0, np.sqrt(1 + np.exp(2 * (u[:, None] + v))))
        return (logsumexp(terms + stats.hypsecant.logpdf(v), -1) + np.log(0.05)).sum(0) + stats.hypsecant.logpdf(u)

    return Known(model, on_grid(density, (-12, 6, 200)))


def local_level(steps=100):
    rng = np.random.default_rng(10)
    y = rng.normal(rng.normal(0, 0.3, steps).cumsum())
    with pm.Model() as model:
        level = pm.GaussianRandomWalk("level", 0, pm.HalfNormal("step", 1), init_dist=pm.Normal.dist(), shape=steps)
        pm.Normal("y", level, pm.HalfNormal("noise", 2), observed=y)

    def density(step, noise):
        total = stats.halfnorm.logpdf(step) + stats.halfnorm.logpdf(noise, scale=2)
        mean, variance = 0, 1
        for value in y:  # the Kalman filter
            total += stats.norm.logpdf(value, mean, np.sqrt(variance + noise**2))
            gain = variance / (variance + noise**2)
            mean, variance = mean + gain * (value - mean), (1 - gain) * variance + step**2
        return total

    return Known(model, on_grid(density, (0, 2.5, 250), (0, 2.5, 150)))


def curved_ridge():
    """The data fix only a product, so the posterior is two thin hyperbolas."""
    y = np.random.default_rng(11).normal(1.5, 0.2, 50)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 0.5, 2) * pm.Normal("b", 0, 2), 0.2, observed=y)
    rest = stats.norm.logpdf(y, y.mean(), 0.2).sum() - stats.norm.logpdf(0, 0, 0.2 / np.sqrt(50))

    def density(a):
        return stats.norm.logpdf(a, 0.5, 2) + stats.norm.logpdf(y.mean(), 0, np.sqrt(4 * a**2 + 0.04 / 50))

    return Known(model, rest + on_grid(density, (-15, 15, 30_000)))


def heavy_tails(size=8):
    """A Cauchy prior and one Cauchy observation, far from it: two modes in each dimension."""
    y = np.linspace(0, 12, size)
    with pm.Model() as model:
        pm.Cauchy("y", pm.Cauchy("centre", 0, 1, shape=size), 2, observed=y)
    return Known(model, stats.cauchy.logpdf(y, 0, 3).sum())


def unequal_modes(size=12):
    """A broad and a narrow mode, far apart, with about a fifth of the mass in one of them."""
    centres, scales, shares = np.array([[-2.0], [2.0]]), np.array([[0.6], [0.4]]), np.array([0.8, 0.2])
    with pm.Model() as model:
        x = pm.Normal("x", 0, 3, shape=size)
        pm.Potential("fit", pt.logsumexp(pm.logp(pm.Normal.dist(centres, scales), x).sum(1) + np.log(shares)))
    return Known(model, logsumexp(size * stats.norm.logpdf(centres, 0, np.hypot(3, scales))[:, 0], b=shares))


def frequency():
    """A periodic signal at uneven times, with a comb of false peaks."""
    rng = np.random.default_rng(12)
    time = np.sort(rng.uniform(0, 40, 40))
    y = rng.normal(0.9 * np.sin(2.3 * time + 1))
    with pm.Model() as model:
        omega, amplitude = pm.Uniform("omega", 0, 6), pm.Normal("amplitude", shape=2)
        pm.Normal("y", amplitude[0] * pt.sin(omega * time) + amplitude[1] * pt.cos(omega * time), 1, observed=y)

    def density(omega):
        X = np.stack([np.sin(omega[:, None] * time), np.cos(omega[:, None] * time)], axis=-1)
        precision, shift = np.eye(2) + X.mT @ X, X.mT @ y[:, None]
        fit = (shift.mT @ np.linalg.solve(precision, shift))[:, 0, 0] - np.linalg.slogdet(precision)[1]
        return stats.norm.logpdf(y).sum() + fit / 2 - np.log(6)

    def on_cube(u):
        phase, amplitude = 6 * u[:, :1] * time, ndtri(u[:, 1:])
        return normal_fit(y, amplitude[:, :1] * np.sin(phase) + amplitude[:, 1:] * np.cos(phase), 1)

    return Known(model, on_grid(density, (0, 6, 10_000)), on_cube)


def two_change_points(length=120):
    time = np.arange(length)
    y = np.random.default_rng(13).poisson(np.array([2.0, 5, 3])[3 * time // length])
    with pm.Model() as model:
        first, second = (pm.DiscreteUniform(name, 0, length - 1) for name in ("first", "second"))
        regime = (time > first).astype(int) + (time > second).astype(int)
        pm.Poisson("y", pm.Exponential("rate", 0.3, shape=3)[regime], observed=y)
    regimes = (time > time[:, None, None]).astype(int) + (time > time[:, None])
    counts, totals = (np.stack([(regimes == k) @ x for k in range(3)]) for x in (np.ones(length), y))
    terms = np.log(0.3) + gammaln(1 + totals) - (1 + totals) * np.log(0.3 + counts)
    constant = gammaln(y + 1).sum()

    def on_cube(u):
        regime = np.sum(time > np.floor(length * u[:, :2, None]), axis=1)
        rate = np.take_along_axis(-np.log(u[:, 2:]) / 0.3, regime, 1)
        return np.log(rate) @ y - rate.sum(1) - constant

    return Known(model, logsumexp(terms.sum(0)) - 2 * np.log(length) - constant, on_cube)


def unknown_trials():
    """An unbounded discrete parameter that limits the support, on a ridge with a continuous one."""
    y = np.array([53, 57, 66, 67, 72])
    with pm.Model() as model:
        pm.Binomial("y", pm.Geometric("trials", 0.002), pm.Beta("p", 1, 1), observed=y)
    trials = np.arange(y.max(), 30_000)
    choices = (gammaln(trials[:, None] + 1) - gammaln(y + 1) - gammaln(trials[:, None] - y + 1)).sum(1)
    terms = choices + special.betaln(1 + y.sum(), 1 + len(y) * trials - y.sum())
    return Known(model, logsumexp(terms + stats.geom.logpmf(trials, 0.002)))


def moving_support():
    y = 3 + np.random.default_rng(14).exponential(2, 30)
    with pm.Model() as model:
        start, rate = pm.Normal("start", 0, 5), pm.Gamma("rate", 2, 2)
        pm.CustomDist("y", start, rate, dist=lambda s, r, size: s + pm.Exponential.dist(r, size=size), observed=y)

    def density(start):
        return stats.norm.logpdf(start, 0, 5) + np.log(4) + gammaln(32) - 32 * np.log(2 + y.sum() - 30 * start)

    return Known(model, on_grid(density, (y.min() - 6, y.min(), 20_000)))


def black_box(columns=6):
    rng = np.random.default_rng(15)
    X = correlated_columns(rng, 40, columns, 0.8)
    y = X @ rng.normal(size=columns) + rng.normal(size=40)

    @pytensor.wrap_py(itypes=[pt.dvector], otypes=[pt.dvector])
    def predict(beta):
        return X @ beta

    with pm.Model() as model:
        sigma = pt.sqrt(pm.InverseGamma("variance", 3, 2))
        pm.Normal("y", predict(pm.Normal("beta", 0, 2 * sigma, shape=columns)), sigma, observed=y)
    return Known(model, conjugate_evidence(X, y, 2.0))


def extreme_scales():
    """Priors of scale 1e7 and 1e-6 on a mean of order one and a slope of order 1e-6."""
    rng = np.random.default_rng(16)
    X = np.column_stack([np.ones(30), rng.normal(0, 1e6, 30)])
    y, scale = X @ [2, 1e-6] + rng.normal(size=30), np.array([1e7, 1e-6])
    with pm.Model() as model:
        pm.Normal("y", X @ pm.Normal("beta", 0, scale), 1, observed=y)
    precision = (X * scale).T @ (X * scale) + np.eye(2)
    mode = np.linalg.solve(precision, (X * scale).T @ y)
    peak = stats.norm.logpdf(y, X @ (mode * scale)).sum() - mode @ mode / 2
    return Known(model, peak - np.linalg.slogdet(precision)[1] / 2)


MODELS = {
    "regression_100": regression,
    "hierarchy_300": hierarchy,
    "funnel_100": partial(hierarchy, 100, between=0.1),
    "non_centred_sharp_40": partial(hierarchy, 40, between=2.0, within=0.1, centred=False),
    "vague_precisions": vague_precisions,
    "logistic_glmm_100": logistic_glmm,
    "lkj_effects": lkj_effects,
    "lkj_non_centred_sharp": partial(lkj_effects, noise=0.1, centred=False),
    "horseshoe": horseshoe,
    "local_level": local_level,
    "overlapping_mixture": overlapping_mixture,
    "latent_allocations": partial(overlapping_mixture, allocations=True),
    "separated_mixture": separated_mixture,
    "indicators_10": indicators,
    "two_change_points": two_change_points,
    "unknown_trials": unknown_trials,
    "curved_ridge": curved_ridge,
    "heavy_tails": heavy_tails,
    "unequal_modes": unequal_modes,
    "frequency": frequency,
    "moving_support": moving_support,
    "black_box": black_box,
    "extreme_scales": extreme_scales,
}
