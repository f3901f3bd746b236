"""Binomial and Poisson regressions, by Laplace's approximation.

The intercept is flat, and the other coefficients are normal around 0 with covariance g times their
inverse information under the intercept-only fit. In coordinates that make this information the
identity, the prior is N(0, g I) and Newton's method is well conditioned.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesel.errors import BayeselError
from bayesel.numerics.arrays import Array, Indices, Mask
from bayesel.numerics.information import information_criteria
from bayesel.regression.columns import DEPENDENT, diagonals, subset_triangles, triangle
from bayesel.regression.design import Covariates
from bayesel.regression.family import Components, with_intercept
from bayesel.regression.likelihoods import Binomial, Poisson
from bayesel.regression.newton import Peaks, climb
from bayesel.regression.problem import Problem


class Generalised:
    df = np.inf

    def __init__(self, problem: Problem, likelihood: Binomial | Poisson, g: float | None) -> None:
        self.problem, self.likelihood, self.name = problem, likelihood, likelihood.name
        self.g = likelihood.units if g is None else g
        fitted = problem.design.fitted
        regressors = problem.regressors(fitted.matrix)
        self.n, self.rows = len(regressors), np.ascontiguousarray(regressors.T)
        offset = fitted.add_offset(np.zeros(self.n))
        start = likelihood.start - float(offset.mean())
        null = self._checked(climb(likelihood.evaluate, self.rows[None, :1], start + offset, np.zeros(1)))
        self.intercept = start + float(null.position[0, 0])
        self.baseline = self.intercept + offset
        self.null_loglik, _, self.null_variances = likelihood.evaluate(self.baseline)
        self.reduced = triangle(regressors * np.sqrt(self.null_variances)[:, None])
        self.spreads = (self.reduced[1:] ** 2).sum(axis=0)

    def log_evidence(self, subsets: Mask) -> Array:
        result = np.full(len(subsets), -np.inf)
        for where, columns, _, peaks in self._fits(subsets, self.g):
            volume = np.linalg.slogdet(self._checked(peaks).curvature)[1] + (columns.shape[1] - 1) * np.log(self.g)
            result[where] = peaks.height - volume / 2 - self.null_loglik
        return result

    def criteria(self, subsets: Mask) -> dict[str, Array]:
        max_loglik = np.full(len(subsets), np.nan)
        for where, _, _, peaks in self._fits(subsets, np.inf):
            max_loglik[where] = np.where(peaks.found, peaks.height, np.nan)
        return information_criteria(max_loglik, self.problem.space.count_columns(subsets) + 1, self.n)

    def components(self, subsets: Mask, weights: Array, rng: np.random.Generator) -> Iterator[Components]:
        for where, columns, inverse, peaks in self._fits(subsets, self.g):
            mean = (inverse @ peaks.position[..., None])[..., 0]
            mean[:, 0] += self.intercept
            root = inverse @ np.linalg.inv(np.linalg.cholesky(peaks.curvature, upper=True))
            yield Components(weights[where], columns, mean, root, np.zeros(len(where)))

    def predictive(self, location: Array, variance: Array, noise: Array, covariates: Covariates) -> Any:
        return self.likelihood.predictive(covariates.add_offset(location), variance, covariates.trials)

    def simulate(self, eta: Array, noise: Array, covariates: Covariates, rng: np.random.Generator) -> Array:
        return self.likelihood.simulate(covariates.add_offset(eta), covariates.trials, rng).astype(float)

    def _fits(self, subsets: Mask, g: float) -> Iterator[tuple[Indices, Indices, Array, Peaks]]:
        """For the subsets that are not collinear: positions, columns, maps to coefficients, and modes."""
        for where, columns in self.problem.space.batches(subsets, self.n):
            columns = with_intercept(columns)
            triangles = subset_triangles(self.reduced, columns)
            if (sound := (diagonals(triangles) ** 2 > DEPENDENT * self.spreads[columns]).all(axis=1)).any():
                inverse = np.linalg.inv(triangles[sound])
                x = inverse.swapaxes(1, 2) @ self.rows[columns[sound]]
                precision = (np.arange(columns.shape[1]) > 0) / g
                yield (
                    where[sound],
                    columns[sound],
                    inverse,
                    climb(self.likelihood.evaluate, x, self.baseline, precision),
                )

    def _checked(self, peaks: Peaks) -> Peaks:
        if not peaks.found.all():
            raise BayeselError(
                f"The posterior mode of a {self.name} regression could not be found. Use a smaller g if the "
                "data are separated, and check that any offset is on the scale of the linear predictor."
            )
        return peaks
