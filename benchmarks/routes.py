"""Ways to get a log evidence from a PyMC model, each at its defaults."""

import numpy as np
import nutpie
import pymc as pm
from pymc.pytensorf import join_nonshared_inputs
from scipy import special, stats

import bayesel as bs


def bayesel(model, seed):
    return bs.evidence(model, random_seed=seed, progressbar=False).log_evidence


def sample_smc(model, seed):
    """The chains' estimates, pooled."""
    trace = pm.sample_smc(model=model, random_seed=seed, progressbar=False, compute_convergence_checks=False)
    chains = trace.sample_stats["log_marginal_likelihood"].to_numpy()
    finals = [np.ravel(np.array(chain.tolist() if hasattr(chain, "tolist") else chain, float))[-1] for chain in chains]
    return special.logsumexp(finals) - np.log(len(finals))


def nuts_bridge(model, seed):
    """nutpie with 4 × 2,500 draws, then a split-sample bridge to a fitted normal."""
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
