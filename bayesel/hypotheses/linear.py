"""Recognise Gaussian linear models from what they compute, however they are written."""

from dataclasses import dataclass

import numpy as np

from bayesel.criteria.fit import Fit
from bayesel.errors import BayeselError, naming, quoted
from bayesel.hypotheses.pair import Pair
from bayesel.model.distributions import family
from bayesel.model.information import argument_values
from bayesel.numerics.arrays import Array

FAR_PROBES = 6
NEGLIGIBLE = 1e-6  # in standard errors
REMEDY = "Use likelihood_ratio_test."


@dataclass(frozen=True, eq=False)
class _Design:
    """Everything is divided by the noise's known relative size, which leaves ordinary least squares."""

    columns: Array  # orthonormal
    residuals: Array
    relative_noise: Array
    response: Array
    tolerance: float


def residual_df(pair: Pair) -> int:
    """n − p of the full model, once both are shown to be Gaussian linear models, one within the other."""
    with naming("full"):
        full = _design(pair.full)
    with naming("null"):
        null = _design(pair.null)
    order = pair.order
    if not np.allclose(null.relative_noise[order], full.relative_noise, rtol=1e-8):
        raise BayeselError(f"The two models weight their observations differently, so F does not apply. {REMEDY}")
    if not np.allclose(null.response[order], full.response, rtol=1e-6, atol=1e-6 * full.response.std()):
        raise BayeselError("The two models are linear on different scales of the response, so are not nested.")
    shift = (null.residuals[order] - full.residuals) / np.linalg.norm(null.residuals)
    spanned = np.column_stack([null.columns[order], shift])
    if np.linalg.norm(spanned - full.columns @ (full.columns.T @ spanned)) > max(full.tolerance, null.tolerance):
        raise BayeselError(
            "The null model is not nested in the full one: its predictors or offset are not combinations of the "
            "full model's predictors. Add them to the full model, or use compare."
        )
    return len(order) - full.columns.shape[1]


def _design(fit: Fit) -> _Design:
    subject = fit.subject
    if other := [t.name for t in subject.terms if t.distribution is None or family(t.distribution) != "normal"]:
        raise _not_linear(f"{quoted(other)} is not a pm.Normal")
    if not fit.regular:
        raise _not_linear("its maximum likelihood lies on the edge of the prior's support")
    far = 3 * np.random.default_rng(0).standard_normal((FAR_PROBES, fit.dim))
    points = fit.embed(fit.optimum.point + np.vstack([np.zeros(fit.dim), np.eye(fit.dim), far]) @ fit.basis.T)
    points = points[np.isfinite(points).all(axis=1)]
    means, noise = np.concatenate([argument_values(subject, t)(points) for t in subject.terms], axis=2).swapaxes(0, 1)
    relative = noise / noise.mean(axis=1, keepdims=True)
    if not np.allclose(relative, relative[0], rtol=1e-8):
        raise _not_linear("its noise varies between observations by unknown factors")
    if np.allclose(noise, noise[0], rtol=1e-9, atol=0):
        raise _not_linear("its noise scale is fixed")
    tolerance = NEGLIGIBLE + 1e-14 * float(np.linalg.norm(means[0] / noise[0]))
    columns, sizes, _ = np.linalg.svd(((means[1:] - means[0]) / noise[0]).T, full_matrices=False)
    if np.sum(sizes > tolerance) != fit.dim - 1:
        raise _not_linear("its mean is not linear in the parameters, or shares one with the noise")
    response = np.concatenate([subject.graph.responses[term.name].ravel() for term in subject.terms])
    return _Design(columns[:, : fit.dim - 1], (response - means[0]) / relative[0], relative[0], response, tolerance)


def _not_linear(cause: str) -> BayeselError:
    return BayeselError(f"F needs a Gaussian linear model with one unknown noise scale, but {cause}. {REMEDY}")
