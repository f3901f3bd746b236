"""The Wald and score statistics, each a quadratic form at one of the two maxima."""

import numpy as np

from bayesel.errors import BayeselError, UndefinedScoreError
from bayesel.hypotheses.pair import Pair
from bayesel.model.information import expected_information, observation_scores
from bayesel.numerics.arrays import Array
from bayesel.numerics.differences import Batched, slopes
from bayesel.numerics.modes import objective_of
from bayesel.numerics.optimisation import Objective, derivatives

SINGULAR = 1e-7


def covariance_factor(pair: Pair, sandwich: bool) -> Array:
    """F such that the estimates' covariance along the full fit's basis is FᵀF."""
    full = pair.full
    if not full.regular:
        raise UndefinedScoreError(
            "the Wald test is undefined, because the maximum likelihood has no standard errors: it lies on the edge "
            "of the support, or is not a smooth peak. Use likelihood_ratio_test with bootstrap=999."
        )
    if not sandwich:
        return np.eye(full.dim)
    try:
        return np.linalg.qr(observation_scores(full.subject, full.point, full.basis).T, mode="r")
    except UndefinedScoreError as error:
        raise UndefinedScoreError(f"there is no sandwich covariance, because {error}. Use the default.") from error


def wald_statistic(pair: Pair, factor: Array) -> float:
    assert pair.null.surface is not None
    residuals, full = pair.null.surface.residuals, pair.full
    changes = slopes(residuals, full.point, full.basis)
    # In this basis the restrictions have unit covariance by the observed information.
    orthonormal, triangle = np.linalg.qr(changes)
    _, sizes, directions = np.linalg.svd(factor @ orthonormal, full_matrices=False)
    if sizes.min() < 100 * SINGULAR:
        raise BayeselError(
            "the sandwich covariance of the restrictions is singular, as when a parameter rests on one "
            "observation. Use the default covariance."
        )
    return float(np.sum((directions @ np.linalg.solve(triangle.T, residuals(full.point[None])[0]) / sizes) ** 2))


def score_statistic(pair: Pair, information: str) -> tuple[float, str]:
    """The statistic, and which information it used."""
    assert pair.null.surface is not None
    subject, point, basis = pair.full.subject, pair.null.point, pair.full.basis
    values = objective_of(subject.density, with_prior=False).values
    score = slopes(values, point, basis)
    matrix = expected_information(subject, point, basis) if information != "observed" else None
    if matrix is None and information == "expected":
        raise BayeselError("the expected information is not known for this likelihood. Use information='observed'.")
    used = "observed" if matrix is None else "expected"
    if matrix is None:
        matrix = _observed_information(pair, values, score, pair.null.surface.residuals)
    if matrix is None or not np.isfinite(score).all() or not _positive_definite(matrix):
        raise UndefinedScoreError(
            f"the score test is undefined, because the {used} information is not positive definite under the null. "
            "Use likelihood_ratio_test."
        )
    return float(score @ np.linalg.solve(matrix, score)), used


def _observed_information(pair: Pair, values: Batched, score: Array, residuals: Batched) -> Array | None:
    """Away from the maximum, curvature depends on the scale; the Lagrangian's is that on the user's."""
    point, basis = pair.null.point, pair.full.basis
    multipliers = np.linalg.lstsq(slopes(residuals, point, basis), np.nan_to_num(score))[0]
    lagrangian = Objective(lambda x: values(x) - residuals(x) @ multipliers, None, pair.full.transformed)
    found = derivatives(lagrangian, point, basis)
    return None if found is None else found[1]


def _positive_definite(matrix: Array) -> bool:
    sizes = np.diag(matrix)
    return bool(sizes.min() > 0 and np.linalg.eigvalsh(matrix / np.sqrt(np.outer(sizes, sizes)))[0] > SINGULAR**2)
