"""The two terms of Laplace's expansion that BIC drops, at the maximum likelihood and on the user's scale."""

import math

from bayesel.criteria.scorer import Scorer


def dropped_terms(scorer: Scorer) -> tuple[float, float]:
    """log π(θ̂), and (d/2) log 2π − ½ log det I with I the information per observation. NaN without a smooth peak."""
    fit, log_prior_mass = scorer.mle.fit, scorer.evidence.diagnostics["log_prior_mass"]
    subject, point = fit.subject, fit.point[None]
    if not fit.regular or subject.n_obs is None:
        return math.nan, math.nan
    log_jacobian = float(subject.space.log_jacobian(point)[0])
    prior = float(subject.density.log_prior(point)[0]) - log_prior_mass - log_jacobian
    volume = fit.optimum.log_volume - fit.optimum.value + log_jacobian
    return prior, volume + fit.dim / 2 * math.log(subject.n_obs)
