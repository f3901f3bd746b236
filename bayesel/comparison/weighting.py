"""Weights over models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from bayesel.errors import BayeselError, quoted
from bayesel.numerics.arrays import Array
from bayesel.numerics.weights import normalise


@dataclass(frozen=True)
class Criterion:
    label: str
    score: str  # the column that it ranks by
    to_log_weight: float  # the factor that takes the score to a log weight
    uses_priors: bool
    columns: tuple[str, ...]


_FIT = "max_loglik", "n_params", "n_obs"
_EVIDENCE = "probability", "probability_se", "log_evidence", "log_evidence_se", "reliable"
CRITERIA = {
    "evidence": Criterion("evidence", "log_evidence", 1, True, _EVIDENCE),
    "laplace": Criterion("Laplace", "log_evidence_laplace", 1, True, ("log_evidence_laplace",)),
    "bic": Criterion("BIC", "log_evidence_bic", 1, True, ("log_evidence_bic", "bic", *_FIT)),
    "aic": Criterion("AIC", "aic", -0.5, False, ("aic", *_FIT)),
    "aicc": Criterion("AICc", "aicc", -0.5, False, ("aicc", *_FIT)),
    "loo": Criterion("LOO", "elpd_loo", 1, False, ("elpd_loo", "elpd_loo_se")),
    "waic": Criterion("WAIC", "elpd_waic", 1, False, ("elpd_waic",)),
    "stacking": Criterion("stacking", "elpd_loo", 1, False, ("elpd_loo", "elpd_loo_se")),
}


def checked_priors(model_priors: Mapping[str, float] | pd.Series | None, names: Sequence[str]) -> pd.Series:
    """Prior probabilities that sum to one; the user's need only be in proportion."""
    if model_priors is None:
        return pd.Series(1 / len(names), index=names, name="prior")
    if not isinstance(model_priors, Mapping | pd.Series):
        raise BayeselError(f"model_priors must map each model's name to its prior weight, not {model_priors!r}.")
    given = {str(name): weight for name, weight in model_priors.items()}
    if given.keys() != set(names):
        raise BayeselError(f"model_priors must name exactly the models {quoted(names)}, not {quoted(given)}.")
    for name, weight in given.items():
        if not isinstance(weight, Real) or not 0 <= float(weight) < np.inf:
            raise BayeselError(f"The prior weight of model {name!r} must be a number, 0 or more, not {weight!r}.")
    if not any(given.values()):
        raise BayeselError("model_priors are all zero. Give at least one model some weight.")
    priors = pd.Series(given, dtype=float, name="prior")[list(names)]
    return priors / priors.sum()


def log_weights(table: pd.DataFrame, criterion: Criterion, priors: pd.Series) -> pd.Series:
    """Unnormalised; NaN for a model that lacks the score, unless its prior rules it out anyway."""
    scores = criterion.to_log_weight * table[criterion.score]
    if not criterion.uses_priors:
        return scores
    priors = priors[table.index]
    return (scores + np.log(priors.where(priors > 0))).where(priors > 0, -np.inf)


def with_probabilities(table: pd.DataFrame, priors: pd.Series) -> pd.DataFrame:
    """From the table's log evidences; NaN throughout if one that matters is missing."""
    logs = log_weights(table, CRITERIA["evidence"], priors)
    if logs.isna().any():
        return table.assign(probability=np.nan, probability_se=np.nan)
    probabilities = normalise(logs.to_numpy())
    errors = probability_errors(probabilities, table["log_evidence_se"].to_numpy())
    return table.assign(probability=probabilities, probability_se=errors)


def probability_errors(probabilities: Array, log_evidence_errors: Array) -> Array:
    """Monte Carlo errors of posterior probabilities, by the delta method."""
    parts = np.where(probabilities > 0, probabilities * log_evidence_errors, 0) ** 2
    others = ~np.eye(len(parts), dtype=bool)  # summed directly, since 1 − p loses a tiny remainder
    return np.sqrt(parts * (others @ probabilities) ** 2 + probabilities**2 * (others @ parts))


def stacking_weights(pointwise: Array) -> Array:
    """The mixture with the best leave-one-out log score; `pointwise` is (observations, models)."""
    densities = np.exp(pointwise - pointwise.max(axis=1, keepdims=True))
    count = densities.shape[1]

    def loss(weights: Array) -> tuple[float, Array]:
        mixed = np.maximum(densities @ weights, 1e-300)
        # The second term makes the weights sum to one at the optimum, so no constraint is needed.
        return weights.sum() - np.log(mixed).mean(), 1 - densities.T @ (1 / mixed) / len(mixed)

    options = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 5000}
    fit = minimize(loss, np.full(count, 1 / count), jac=True, bounds=[(1e-12, None)] * count, options=options)
    with np.errstate(divide="ignore"):
        return normalise(np.log(np.where(fit.x > 1e-9, fit.x, 0)))
