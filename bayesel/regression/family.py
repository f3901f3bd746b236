"""What the search and the predictions need from a kind of regression."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayesel.numerics.arrays import Array, Indices, Mask
from bayesel.regression.design import Covariates
from bayesel.regression.problem import Problem


class Components(NamedTuple):
    """Weighted normal or Student-t posteriors of equally many coefficients on `Problem.regressors`."""

    weights: Array
    columns: Indices
    mean: Array
    root: Array
    """The scale matrix is ``root @ root.T``."""
    noise: Array
    """The scale of the residuals; 0 outside the Gaussian family."""

    def take(self, chosen: slice | Indices) -> "Components":
        return Components._make(part[chosen] for part in self)


class Family(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def problem(self) -> Problem: ...

    @property
    def df(self) -> float:
        """Of the components' Student-t distributions; infinite if they are normal."""

    def log_evidence(self, subsets: Mask) -> Array:
        """Log Bayes factors against the intercept alone; −∞ for collinear subsets."""

    def criteria(self, subsets: Mask) -> dict[str, Array]:
        """Columns of the table of subsets that come from maximum likelihood."""

    def components(self, subsets: Mask, weights: Array, rng: np.random.Generator) -> Iterator[Components]: ...

    def predictive(self, location: Array, variance: Array, noise: Array, covariates: Covariates) -> Any:
        """The response's distribution given the linear predictor's, as one of `laws`."""

    def simulate(self, eta: Array, noise: Array, covariates: Covariates, rng: np.random.Generator) -> Array:
        """Responses at known linear predictors."""


def with_intercept(columns: Indices) -> Indices:
    """The space's column numbers as those of `Problem.regressors`."""
    return np.concatenate([np.zeros((len(columns), 1), dtype=np.intp), columns + 1], axis=1)
