"""Arithmetic on log weights."""

import numpy as np

from bayesel.numerics.arrays import Array, Indices


def log_sum_exp(values: Array, axis: int = 0) -> Array:
    """As SciPy's `logsumexp`, whose overhead would dominate the samplers' inner loops."""
    top = np.max(values, axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)


def log_mean_exp(values: Array, axis: int = 0) -> Array:
    return log_sum_exp(values, axis) - np.log(values.shape[axis])


def normalise(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def effective_size(log_weights: Array) -> float:
    if log_weights.max() == -np.inf:
        return 0.0
    weights = normalise(log_weights)
    return float(1 / (weights @ weights))


def resample(log_weights: Array, count: int, rng: np.random.Generator) -> Indices:
    """Systematic resampling. The indices come out sorted, so copies of a point stay together."""
    cumulative = np.cumsum(normalise(log_weights))
    positions = (rng.random() + np.arange(count)) / count * cumulative[-1]
    return np.searchsorted(cumulative, positions)
