"""Gaussian regressions, for which everything has a closed form given g."""

from collections.abc import Iterator

import numpy as np

from bayesel.errors import BayeselError
from bayesel.numerics.arrays import Array, Indices, Mask
from bayesel.numerics.information import information_criteria
from bayesel.numerics.weights import log_sum_exp
from bayesel.regression import gprior
from bayesel.regression.columns import (
    DEPENDENT,
    diagonals,
    independent,
    standardise,
    subset_triangles,
    triangle,
)
from bayesel.regression.design import Covariates
from bayesel.regression.family import Components, with_intercept
from bayesel.regression.gprior import LEAST_UNEXPLAINED, GPrior
from bayesel.regression.laws import StudentT
from bayesel.regression.problem import Problem
from bayesel.regression.thinning import Thinner

G_RESOLUTION = 8192
LEAST_G_NODES = 32


class Gaussian:
    name = "gaussian"

    def __init__(self, problem: Problem, prior: GPrior) -> None:
        _check(problem)
        y = standardise(problem.design.response)
        self.problem, self.prior, self.n, self.df = problem, prior, prior.n, prior.n - 1.0
        self.centre, self.scale = float(y.centre), float(y.scale)
        # The columns and, last, the response.
        self.reduced = triangle(np.column_stack([problem.x.values, y.values]))
        basis = independent(self.reduced[:, :-1])
        self.residual_df = self.n - 1 - int(basis.sum())
        full = triangle(self.reduced[:, np.append(basis, True)])[-1, -1] ** 2
        self.full_unexplained = max(float(full), LEAST_UNEXPLAINED)
        widest = min(problem.space.max_columns, int(basis.sum()))
        self.curves = gprior.tabulate(prior, widest, self.full_unexplained)

    def fits_within(self, unexplained: float) -> bool:
        """Whether the full model, with rows to spare, leaves no more than this share of the variance."""
        return self.residual_df > 0 and self.full_unexplained <= unexplained

    def log_evidence(self, subsets: Mask) -> Array:
        result = np.full(len(subsets), -np.inf)
        for where, columns, _, unexplained in self._fits(subsets):
            result[where] = gprior.log_evidence(self.curves, columns.shape[1], unexplained)
        return result

    def criteria(self, subsets: Mask) -> dict[str, Array]:
        unexplained, k = np.full(len(subsets), np.nan), self.problem.space.count_columns(subsets)
        for where, _, _, share in self._fits(subsets):
            unexplained[where] = share
        n, cp = self.n, np.full(len(subsets), np.nan)
        if self.residual_df > 0 and not self.fits_within(LEAST_UNEXPLAINED):
            cp = unexplained / self.full_unexplained * self.residual_df - n + 2 * (k + 1)
        max_loglik = -n / 2 * (np.log(2 * np.pi * unexplained / n) + 2 * np.log(self.scale) + 1)
        max_loglik[unexplained <= LEAST_UNEXPLAINED] = np.nan
        return information_criteria(max_loglik, k + 2, n) | {"cp": cp, "r2": 1 - unexplained}

    def components(self, subsets: Mask, weights: Array, rng: np.random.Generator) -> Iterator[Components]:
        thin = Thinner(min(1 / G_RESOLUTION, weights.sum() / LEAST_G_NODES), rng)
        for where, columns, triangles, unexplained in self._fits(subsets):
            g, log_weights = self.prior.nodes(columns.shape[1], unexplained)
            joint = weights[where, None] * np.exp(log_weights - log_sum_exp(log_weights, axis=1)[:, None])
            chosen, shares = (np.arange(joint.size), joint.ravel()) if self.prior.is_fixed else thin(joint.ravel())
            if len(chosen):
                source = chosen // g.shape[1]
                yield self._given_g(shares, columns[source], triangles[source], unexplained[source], g.flat[chosen])

    def predictive(self, location: Array, variance: Array, noise: Array, covariates: Covariates) -> StudentT:
        return StudentT(self.df, location, np.hypot(np.sqrt(variance), noise))

    def simulate(self, eta: Array, noise: Array, covariates: Covariates, rng: np.random.Generator) -> Array:
        return rng.normal(eta, noise)

    def _given_g(self, weights: Array, columns: Indices, triangles: Array, unexplained: Array, g: Array) -> Components:
        shrinkage = g / (1 + g)
        noise = self.scale * np.sqrt((unexplained + (1 - unexplained) / (1 + g)) / self.df)
        inverse = np.linalg.inv(triangles[:, :-1, :-1])
        mean, root = np.full(triangles.shape[:2], self.centre), np.zeros(triangles.shape)
        mean[:, 1:] = self.scale * shrinkage[:, None] * (inverse @ triangles[:, :-1, -1:])[..., 0]
        root[:, 0, 0] = noise / np.sqrt(self.n)
        root[:, 1:, 1:] = (noise * np.sqrt(shrinkage))[:, None, None] * inverse
        return Components(weights, with_intercept(columns), mean, root, noise)

    def _fits(self, subsets: Mask) -> Iterator[tuple[Indices, Indices, Array, Array]]:
        """For the subsets that are not collinear: positions, columns, triangles and unexplained shares."""
        for where, columns in self.problem.space.batches(subsets, len(self.reduced)):
            triangles = subset_triangles(self.reduced, np.column_stack([columns, np.full(len(columns), -1)]))
            squares = diagonals(triangles) ** 2
            if (sound := (squares[:, :-1] > DEPENDENT).all(axis=1)).any():
                unexplained = np.clip(squares[sound, -1], LEAST_UNEXPLAINED, 1.0)
                yield where[sound], columns[sound], triangles[sound], unexplained


def _check(problem: Problem) -> None:
    design = problem.design
    name = repr(design.response_name)
    if design.response_levels:
        raise BayeselError(f"The response {name} holds labels. Use family='binomial', or make it numeric.")
    if design.fitted.offset is not None:
        raise BayeselError("A Gaussian regression takes no offset(). Subtract it from the response instead.")
    if not standardise(design.response).values.any():
        raise BayeselError(f"The response {name} is constant, so there is nothing to explain.")
