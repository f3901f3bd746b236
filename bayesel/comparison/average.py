"""Predictions averaged over models."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesel.arguments import RandomSeed, as_generator, check_count
from bayesel.comparison.mixing import Mixture, allocate, as_floats, interleave
from bayesel.comparison.predictive import Forecasting, NewData, Predictive
from bayesel.errors import BayeselError, naming, quoted
from bayesel.numerics.arrays import Array, Indices
from bayesel.numerics.quantiles import invert_cdf
from bayesel.numerics.weights import log_sum_exp
from bayesel.turns import in_turn

BRACKETING_DRAWS = 50
NEGLIGIBLE = 1e-12  # as a share of a quantile's tail, which is less than the search resolves


@dataclass(frozen=True, eq=False, repr=False)
class Average:
    """The predictive distribution of a new observation, averaged over draws and models.

    In every method, `data` gives new covariates by name. The last axis of `y` then runs over the
    new rows. Without `data`, models with covariates predict at the rows they were fitted to.
    """

    weights: pd.Series
    parts: Mapping[str, Predictive]
    seed: int = 0
    reliable: bool = True  # False if the weights rest on a score that failed a check

    def __repr__(self) -> str:
        lines = [f"{weight:.4f}  {name}" for name, weight in self.weights.items()]
        return "\n".join([f"Predictions averaged with these{'' if self.reliable else ' UNRELIABLE'} weights:", *lines])

    @in_turn()
    def logpdf(self, y: ArrayLike, data: NewData | None = None) -> xr.DataArray:
        """The log predictive density at `y`, or the log mass for a discrete response."""
        mixture = self._mixture(data)
        terms = mixture.at(y, lambda law, points: law.logpdf(points))
        return mixture.labelled(log_sum_exp(terms + np.log(mixture.weights_like(terms))), "logpdf", y)

    def pdf(self, y: ArrayLike, data: NewData | None = None) -> xr.DataArray:
        """The predictive density at `y`, or the mass for a discrete response."""
        log_density = self.logpdf(y, data)
        return log_density.copy(data=np.exp(log_density.to_numpy())).rename("pdf")

    @in_turn()
    def cdf(self, y: ArrayLike, data: NewData | None = None) -> xr.DataArray:
        """The probability that a new observation is at most `y`."""
        mixture = self._mixture(data)
        return mixture.labelled(mixture.cdf(y), "cdf", y)

    @in_turn()
    def sf(self, y: ArrayLike, data: NewData | None = None) -> xr.DataArray:
        """The probability that a new observation exceeds `y`: the survival curve."""
        mixture = self._mixture(data)
        return mixture.labelled(mixture.mix(mixture.at(y, lambda law, points: law.sf(points))), "sf", y)

    @in_turn()
    def quantile(self, q: ArrayLike, data: NewData | None = None) -> xr.DataArray:
        """The predictive quantiles at levels `q`, for every row."""
        levels = as_floats(q, "q")
        if levels.ndim > 1 or not np.all((levels > 0) & (levels < 1)):
            raise BayeselError(f"q must be a number or a list of numbers strictly between 0 and 1, not {q!r}.")
        mixture = self._mixture(data)
        if mixture.event:
            raise BayeselError("The response is multivariate, so it has no CDF or quantiles. Use sample().")
        mixture = mixture.without(NEGLIGIBLE * np.min([levels, 1 - levels], initial=1))
        grid = np.multiply.outer(np.atleast_1d(levels), np.ones(mixture.rows))
        guide, _ = mixture.sample(BRACKETING_DRAWS, np.random.default_rng(self.seed))
        values = invert_cdf(mixture.cdf, grid, guide, mixture.discrete)
        dims = ["quantile", *mixture.row_dims]
        result = xr.DataArray(values, {"quantile": np.atleast_1d(levels)}, dims, name="y")
        return result if levels.ndim else result.isel(quantile=0)

    @in_turn()
    def mean(self, data: NewData | None = None) -> xr.DataArray:
        """The predictive mean."""
        mixture = self._mixture(data)
        means = mixture.each(lambda law: np.broadcast_to(law.mean(), mixture.rows + mixture.event))
        return xr.DataArray(mixture.mix(means), dims=mixture.row_dims + mixture.event_dims, name="mean")

    @in_turn()
    def sample(self, draws: int, data: NewData | None = None, *, random_seed: RandomSeed = None) -> xr.DataTree:
        """Predictive draws in ``posterior_predictive``, with the model behind each in ``sample_stats``."""
        mixture = self._mixture(data)
        values, sources = mixture.sample(check_count("draws", draws), self._generator(random_seed))
        values = values.astype(np.int64) if mixture.discrete else values
        return self._as_tree(values, sources, [*mixture.row_dims, *mixture.event_dims])

    @in_turn()
    def forecast(self, steps: int, *, draws: int = 4000, random_seed: RandomSeed = None) -> xr.DataTree:
        """Draws of the next `steps` values of a time series, laid out as by `sample`. Each path is one model's."""
        steps, rng, weights = check_count("steps", steps), self._generator(random_seed), self._used_weights()
        sources = allocate(weights.to_numpy(), check_count("draws", draws), rng)
        pieces = []
        for position, name in enumerate(weights.index):
            with naming(name):
                if not isinstance(part := self.parts[name], Forecasting):
                    raise BayeselError("it is not a time series. Predict new rows with sample(draws, data).")
                pieces.append(part.forecast(steps, int(np.sum(sources == position)), rng))
        return self._as_tree(interleave(pieces, sources), sources, ["step"], step=np.arange(1, steps + 1))

    @in_turn()
    def posterior(self, var_name: str, *, draws: int = 4000, random_seed: RandomSeed = None) -> xr.DataArray:
        """Averaged draws of a variable or Deterministic that has the same meaning in every model."""
        rng, weights = self._generator(random_seed), self._used_weights()
        sources = allocate(weights.to_numpy(), check_count("draws", draws), rng)
        pieces = []
        for position, name in enumerate(weights.index):
            with naming(name):
                pieces.append(self.parts[name].posterior(var_name, int(np.sum(sources == position)), rng))
        if len({piece.shape[1:] for piece in pieces}) > 1:
            shapes = {name: piece.shape[1:] for name, piece in zip(weights.index, pieces, strict=True)}
            raise BayeselError(
                f"{var_name!r} has different shapes in different models, {shapes}, so it cannot be averaged. "
                "Give each model a Deterministic of one common shape."
            )
        first = pieces[0]
        values = interleave([_aligned(piece, first, var_name) for piece in pieces], sources)
        coords = {dim: first[dim].to_numpy() for dim in first.dims[1:] if dim in first.coords}
        coords |= {"chain": np.array([0]), "draw": np.arange(len(values))}
        result = xr.DataArray(values[None], coords, ["chain", *first.dims], name=var_name)
        return result.assign_coords(model=("draw", np.array(list(weights.index))[sources]))

    def _as_tree(self, values: Array, sources: Indices, dims: list[str], **labels: Indices) -> xr.DataTree:
        models, dims = np.array(list(self._used_weights().index)), ["chain", "draw", *dims]
        name, coords = self.parts[models[0]].response_name, {"chain": [0], "draw": np.arange(len(values))}
        return xr.DataTree.from_dict(
            {
                "posterior_predictive": xr.Dataset({name: (dims, values[None])}, coords | labels),
                "sample_stats": xr.Dataset({"model": (dims[:2], models[sources][None])}, coords),
            }
        )

    def _generator(self, random_seed: RandomSeed) -> np.random.Generator:
        return as_generator(self.seed if random_seed is None else random_seed)

    def _used_weights(self) -> pd.Series:
        return self.weights[self.weights > 0]

    def _mixture(self, data: NewData | None) -> Mixture:
        if data is not None and not isinstance(data, pd.DataFrame):
            self._check_keys(data)
        weights, laws = self._used_weights(), {}
        for name in weights.index:
            with naming(name):
                laws[name] = self.parts[name].law(data)
        for attribute in ("rows", "event"):
            shapes = {name: getattr(law, attribute) for name, law in laws.items()}
            if len(set(shapes.values()) - ({()} if attribute == "rows" else set())) > 1:
                raise BayeselError(
                    f"The models' predictions have different shapes, {shapes}. Give every model the same "
                    "rows in `data`, and observe the response in the same shape in each."
                )
        return Mixture(laws, weights.to_numpy())

    def _check_keys(self, data: Mapping[str, object]) -> None:
        if not isinstance(data, Mapping):
            raise BayeselError(f"data must map names to new values, as in {{'x': [1, 2]}}, not {type(data)}.")
        known = frozenset[str]().union(*(part.data_names for part in self.parts.values()))
        if unknown := [key for key in data if key not in known]:
            remedy = f"Their names are {quoted(sorted(known))}." if known else "Hold covariates in pm.Data."
            raise BayeselError(f"None of the models {quoted(self.parts)} has data {quoted(unknown)}. {remedy}")


def _aligned(piece: xr.DataArray, first: xr.DataArray, var_name: str) -> Array:
    """The values of `piece` with its labelled dimensions in the order of `first`."""
    if set(piece.dims) != set(first.dims):
        return piece.to_numpy()
    try:
        labels = {dim: first[dim] for dim in first.dims[1:] if dim in first.coords and dim in piece.coords}
        return piece.transpose(*first.dims).sel(labels).to_numpy()
    except KeyError:
        raise BayeselError(
            f"{var_name!r} has different coords in different models, so it cannot be averaged. Label it alike in each."
        ) from None
