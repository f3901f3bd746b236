"""Mixtures of subsets as parts of an `Average`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesel.comparison.average import Average
from bayesel.comparison.predictive import NewData
from bayesel.errors import BayeselError, quoted
from bayesel.model.observed import Observed
from bayesel.numerics.arrays import Array, Mask
from bayesel.numerics.weights import log_sum_exp
from bayesel.regression.design import Covariates
from bayesel.regression.enumeration import thin_tree
from bayesel.regression.family import Components, Family
from bayesel.regression.gaussian import Gaussian
from bayesel.regression.search import Search, to_user_units
from bayesel.regression.thinning import Thinner

NAMED_PARTS = 32
OTHERS = "(other subsets)"
RESOLUTION = 4096
HELD_CELLS = 2e7
BATCH_CELLS = 2**18
INTERCEPT = "Intercept"


def label(terms: tuple[str, ...]) -> str:
    return " + ".join(terms) or "1"


def average(family: Family, search: Search, seed: int) -> Average:
    rng = np.random.default_rng(seed)
    subsets, weights = _representatives(family, search, rng)
    order = np.argsort(-weights, kind="stable")
    names = map(label, family.problem.term_names(subsets[order[:NAMED_PARTS]]))
    groups = dict(zip(names, order[:NAMED_PARTS, None], strict=True))
    if len(order) > NAMED_PARTS:
        groups[OTHERS] = order[NAMED_PARTS:]
    shares = pd.Series({name: weights[group].sum() for name, group in groups.items()}, name="weight")
    mixtures = {
        name: _normalised(list(family.components(subsets[group], weights[group], rng)))
        for name, group in groups.items()
    }
    shift = np.zeros(len(search.mean))
    if isinstance(family, Gaussian):
        # Thinning moves the mean a little, and the search knows where it belongs.
        shift += search.mean
        for name, batches in mixtures.items():
            for batch in batches:
                means = shares[name] * batch.weights[:, None] * to_user_units(family, batch)[0]
                shift -= np.bincount(batch.columns.ravel(), means.ravel(), len(shift))
    parts = {name: SubsetMixture(family, batches, shift) for name, batches in mixtures.items()}
    return Average(shares, parts, seed, search.doubt is None)


def _representatives(family: Family, search: Search, rng: np.random.Generator) -> tuple[Mask, Array]:
    """All the subsets if they are few; otherwise the probable ones and a sample of the rest."""
    typical = search.inclusion @ family.problem.space.widths + 1
    resolution = float(np.clip(HELD_CELLS / typical**2, NAMED_PARTS, RESOLUTION))
    thin = Thinner(1e-100 if search.count <= resolution else 1 / resolution, rng)
    if search.weighted is None:
        assert isinstance(family, Gaussian)
        subsets, weights = thin_tree(family, search.log_total, thin)
    else:
        chosen, weights = thin(search.weighted[1])
        subsets = search.weighted[0][chosen]
    return subsets, weights / weights.sum()


def _normalised(batches: list[Components]) -> list[Components]:
    total = sum(batch.weights.sum() for batch in batches)
    return [batch._replace(weights=batch.weights / total) for batch in batches]


def _pieces(batch: Components, cells_each: int) -> Iterator[Components]:
    step = max(1, BATCH_CELLS // max(1, cells_each))
    for start in range(0, len(batch.weights), step):
        yield batch.take(slice(start, start + step))


def _drawn(batches: list[Components], draws: int, rng: np.random.Generator) -> Iterator[Components]:
    """One component for each draw, grouped by batch."""
    counts = rng.multinomial(draws, np.concatenate([batch.weights for batch in batches]).clip(0, 1))
    ends = np.cumsum([len(batch.weights) for batch in batches])
    for batch, own in zip(batches, np.split(counts, ends[:-1]), strict=True):
        chosen = np.repeat(np.arange(len(own)), own)
        step = max(1, BATCH_CELLS // batch.root[0].size)
        for start in range(0, len(chosen), step):
            yield batch.take(chosen[start : start + step])


def _draw_parameters(family: Family, batch: Components, rng: np.random.Generator) -> Components:
    """A posterior draw from each component, as a component without uncertainty."""
    count = len(batch.weights)
    spread = np.sqrt(family.df / rng.chisquare(family.df, count)) if np.isfinite(family.df) else np.ones(count)
    deviations = (batch.root @ rng.standard_normal((*batch.mean.shape, 1)))[..., 0]
    mean = batch.mean + spread[:, None] * deviations
    return batch._replace(mean=mean, root=batch.root[..., :0], noise=batch.noise * spread)


@dataclass(frozen=True, eq=False)
class SubsetMixture:
    """The posterior of one or several subsets."""

    family: Family
    batches: list[Components]
    shift: Array
    """Added to the intercept and coefficients, in the user's units, when predicting."""

    @property
    def response_name(self) -> str:
        return self.family.problem.design.response_name

    @property
    def data_names(self) -> frozenset[str]:
        return self.family.problem.design.encoder.variables | {self.response_name}

    @property
    def observed(self) -> Observed:
        design = self.family.problem.design
        covariates = {name: column.to_numpy() for name, column in design.encoder.frame.items()}
        success = design.response_levels[1] if design.response_levels else None
        return Observed(design.response, np.zeros(len(design.response), int), covariates, success=success)

    def law(self, data: NewData | None) -> "MixtureLaw":
        return MixtureLaw(self, self.family.problem.design.covariates(data))

    def posterior(self, var_name: str, draws: int, rng: np.random.Generator) -> xr.DataArray:
        problem = self.family.problem
        names = [INTERCEPT, *problem.design.column_names]
        known = ["beta", *(["sigma"] if isinstance(self.family, Gaussian) else []), *names]
        if var_name not in known:
            raise BayeselError(f"Subsets have no variable {var_name!r}. Choose from {quoted(known)}.")
        # The intercept, every column of the design, and sigma.
        values, start = np.zeros((draws, len(names) + 1)), 0
        places, order = np.append(0, problem.positions + 1), rng.permutation(draws)
        for batch in _drawn(self.batches, draws, rng):
            drawn, rows = _draw_parameters(self.family, batch, rng), order[start : start + len(batch.weights)]
            values[rows[:, None], places[drawn.columns]] = to_user_units(self.family, drawn)[0]
            values[rows, -1], start = drawn.noise, start + len(rows)
        if var_name in names or var_name == "sigma":
            return xr.DataArray(values[:, names.index(var_name) if var_name in names else -1], dims="draw")
        return xr.DataArray(values[:, 1:-1], {"coefficient": names[1:]}, ["draw", "coefficient"])


class MixtureLaw:
    """Goes through the components in pieces, so memory does not grow with components times rows."""

    event: tuple[int, ...] = ()

    def __init__(self, mixture: SubsetMixture, covariates: Covariates) -> None:
        self.mixture, self.family, self.covariates = mixture, mixture.family, covariates
        self.discrete = not isinstance(self.family, Gaussian)
        self.rows: tuple[int, ...] = (len(covariates.matrix),)

    def logpdf(self, y: Array) -> Array:
        total = np.full(y.shape, -np.inf)
        for weights, law in self._laws(y.size):
            terms = law.logpdf(y[..., None, :]) + np.log(weights)[:, None]
            total = np.logaddexp(total, log_sum_exp(terms, axis=-2))
        return total

    def cdf(self, y: Array) -> Array:
        return np.minimum(sum(weights @ law.cdf(y[..., None, :]) for weights, law in self._laws(y.size)), 1.0)

    def sf(self, y: Array) -> Array:
        return np.minimum(sum(weights @ law.sf(y[..., None, :]) for weights, law in self._laws(y.size)), 1.0)

    def mean(self) -> Array:
        return np.asarray(sum(weights @ law.mean() for weights, law in self._laws(0)))

    def sample(self, draws: int, rows: tuple[int, ...], rng: np.random.Generator) -> Array:
        """The rows of one draw share its coefficients."""
        drawn = (_draw_parameters(self.family, batch, rng) for batch in _drawn(self.mixture.batches, draws, rng))
        values = [
            self.family.simulate(eta, piece.noise[:, None], self.covariates, rng)
            for piece, eta, _ in self._predictors(drawn, 0)
        ]
        return rng.permutation(np.concatenate(values))

    def _laws(self, points: int) -> Iterator[tuple[Array, Any]]:
        for piece, location, variance in self._predictors(self.mixture.batches, points):
            yield (
                piece.weights,
                self.family.predictive(location, variance, piece.noise[:, None], self.covariates),
            )

    def _predictors(self, batches: Iterable[Components], points: int) -> Iterator[tuple[Components, Array, Array]]:
        """Pieces of the batches, with the location and squared scale of their linear predictors."""
        problem, matrix, shift = self.family.problem, self.covariates.matrix, self.mixture.shift
        regressors = np.ascontiguousarray(problem.regressors(matrix).T)
        correction = shift[0] + matrix[:, problem.positions] @ shift[1:]
        for batch in batches:
            for piece in _pieces(batch, points + len(matrix) * batch.mean.shape[1]):
                x = regressors[piece.columns]
                location = (piece.mean[:, None] @ x)[:, 0] + correction
                yield piece, location, ((piece.root.swapaxes(1, 2) @ x) ** 2).sum(axis=1)
