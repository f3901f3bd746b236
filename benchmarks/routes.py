"""Ways to get a log evidence from a `Known` model, each at its defaults."""

import dynesty as dynesty_sampler
import nautilus as nautilus_sampler
import numpy as np
import nutpie
import pymc as pm
from pymc.pytensorf import join_nonshared_inputs
from scipy import special, stats

import bayesel as bs


def bayesel(known, seed, **options):
    return bs.evidence(known.model, random_seed=seed, progressbar=False, **options).log_evidence


def sample_smc(known, seed):
    """The chains' estimates, pooled."""
    trace = pm.sample_smc(model=known.model, random_seed=seed, progressbar=False, compute_convergence_checks=False)
    chains = trace.sample_stats["log_marginal_likelihood"].to_numpy()
    finals = [np.ravel(np.array(chain.tolist() if hasattr(chain, "tolist") else chain, float))[-1] for chain in chains]
    return special.logsumexp(finals) - np.log(len(finals))


def nuts_bridge(known, seed):
    """nutpie with 4 × 2,500 draws, then a split-sample bridge to a fitted normal."""
    model = known.model
    compiled = nutpie.compile_pymc_model(model)
    trace = nutpie.sample(compiled, draws=2500, chains=4, seed=seed, progress_bar=False, store_unconstrained=True)
    chains = trace.sample_stats["unconstrained_draw"].to_numpy()
    fitting, bridging = (half.reshape(-1, chains.shape[-1]) for half in np.split(chains, 2, axis=1))
    (graph,), point = join_nonshared_inputs(model.initial_point(), [model.logp()], model.value_vars)
    log_density = pm.compile([point], graph)
    log_density.trust_input = True
    covariance = stats.Covariance.from_cholesky(np.linalg.cholesky(np.atleast_2d(np.cov(fitting.T))))
    normal = stats.multivariate_normal(fitting.mean(axis=0), covariance, seed=seed)
    proposed = normal.rvs(len(bridging)).reshape(bridging.shape)
    ours, theirs = (np.array([log_density(x) for x in xs]) - normal.logpdf(xs) for xs in (bridging, proposed))
    estimate = np.median(ours)
    for _ in range(100):
        estimate += np.log(np.nansum(special.expit(theirs - estimate)) / special.expit(estimate - ours).sum())
    return estimate


def dynesty(known, seed):
    """Static nested sampling, which calls the NumPy likelihood one point at a time."""
    sampler = dynesty_sampler.NestedSampler(
        lambda u: known.on_cube(u[None])[0], lambda u: u, known.dimension, rstate=np.random.default_rng(seed)
    )
    sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1]


def nautilus(known, seed):
    """With the NumPy likelihood vectorised."""
    sampler = nautilus_sampler.Sampler(lambda u: u, known.on_cube, n_dim=known.dimension, vectorized=True, seed=seed)
    sampler.run()
    return sampler.log_z
