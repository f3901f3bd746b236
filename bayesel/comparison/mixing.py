"""Several models' predictive laws at one set of covariates, mixed on plain arrays."""

from collections.abc import Callable, Mapping
from copy import copy
from itertools import compress

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayesel.comparison.predictive import Law
from bayesel.errors import BayeselError, naming
from bayesel.numerics.arrays import Array, Indices
from bayesel.numerics.weights import resample


class Mixture:
    def __init__(self, laws: Mapping[str, Law], weights: Array) -> None:
        self.laws, self.weights, self.names = laws, weights, list(laws)
        self.rows = max((law.rows for law in laws.values()), key=len)
        self.event = laws[self.names[0]].event
        self.discrete = all(law.discrete for law in laws.values())
        self.row_dims = _dim_names("row", len(self.rows))
        self.event_dims = _dim_names("component", len(self.event))

    def without(self, negligible: float) -> "Mixture":
        """For the same rows, without light models whose weights total less than `negligible`."""
        rest, kept = copy(self), self.weights >= negligible / len(self.weights)
        rest.laws = dict(compress(self.laws.items(), kept))
        rest.weights, rest.names = self.weights[kept], list(rest.laws)
        return rest

    def each(self, function: Callable[[Law], Array]) -> Array:
        values = []
        for name, law in self.laws.items():
            with naming(name):
                values.append(function(law))
        return np.stack(values)

    def at(self, y: ArrayLike, function: Callable[[Law, Array], Array]) -> Array:
        """Each model's value at `y`; NaN where `y` is missing."""
        points, core = as_floats(y, "y"), self.rows + self.event
        try:
            points = np.broadcast_to(points, np.broadcast_shapes(points.shape, core))
        except ValueError:
            raise BayeselError(
                f"y has shape {points.shape}, but its last axes must run over the predictions, of shape {core}. "
                "For a grid of values at every row, pass grid[:, None]; to choose the rows, pass `data`."
            ) from None
        missing = np.isnan(points).any(axis=tuple(range(-len(self.event), 0)))
        filled = np.where(np.isnan(points), 0.0, points)
        return np.where(missing, np.nan, self.each(lambda law: function(law, filled)))

    def weights_like(self, terms: Array) -> Array:
        return self.weights.reshape(-1, *[1] * (terms.ndim - 1))

    def mix(self, terms: Array) -> Array:
        return (self.weights_like(terms) * terms).sum(axis=0)

    def cdf(self, y: ArrayLike) -> Array:
        return self.mix(self.at(y, lambda law, points: law.cdf(points)))

    def sample(self, draws: int, rng: np.random.Generator) -> tuple[Array, Indices]:
        sources = allocate(self.weights, draws, rng)
        pieces = []
        for position, count in zip(*np.unique(sources, return_counts=True), strict=True):
            with naming(self.names[position]):
                pieces.append(self.laws[self.names[position]].sample(int(count), self.rows, rng))
        return interleave(pieces, sources), sources

    def labelled(self, values: Array, name: str, y: ArrayLike) -> xr.DataArray:
        if isinstance(y, xr.DataArray) and y.shape == np.shape(values):
            return xr.DataArray(values, y.coords, y.dims, name=name)
        point_dims = _dim_names("point", np.ndim(values) - len(self.rows))
        result = xr.DataArray(values, dims=point_dims + self.row_dims, name=name)
        if len(point_dims) == 1 and np.size(y) == len(result):
            return result.assign_coords(point=np.ravel(np.asarray(y)))
        return result


def _dim_names(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}_{axis}" for axis in range(count)]


def as_floats(values: ArrayLike, name: str) -> Array:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise BayeselError(f"{name} must be numeric: {error}") from error


def allocate(weights: Array, draws: int, rng: np.random.Generator) -> Indices:
    """The model behind each draw, in random order."""
    return rng.permutation(resample(np.log(weights), draws, rng))


def interleave(pieces: list[Array], sources: Indices) -> Array:
    """Lay out draws that are grouped by model in the order of `sources`."""
    return np.concatenate(pieces)[np.argsort(np.argsort(sources, kind="stable"))]
