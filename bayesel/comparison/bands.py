"""An average's predictive intervals along one covariate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesel.comparison.average import Average
from bayesel.comparison.predictive import NewData
from bayesel.comparison.profiles import SIMULATED_VALUES, fitted_data, leading_law, restricted, simulate
from bayesel.errors import BayeselError, quoted
from bayesel.model.observed import Observed
from bayesel.numerics.arrays import Array

GRID = 40
MOST_EXACT_ROWS, MOST_ROWS = 100, 20_000
FEWEST_DRAWS = 2000
MOST_LEVELS = 8  # of a whole-numbered covariate that is shown as groups


@dataclass(frozen=True, eq=False)
class Bands:
    name: str
    x: np.ndarray  # sorted
    grouped: bool  # whether nothing lies between the values of x
    centre_name: str
    centre: Array
    model_centres: Mapping[str, Array]
    intervals: Mapping[float, tuple[Array, Array]]  # by probability; none for a binary response
    held: Mapping[str, Any]  # the other covariates that were given a typical value
    points: pd.DataFrame  # the data: x, y, censoring, and whether each row is in the group that the bands are for


def covariates(average: Average) -> dict[str, np.ndarray]:
    """The fitted covariates of all the models."""
    return {name: values for own in fitted_data(average)[::-1] for name, values in own.covariates.items()}


def sole_covariate(average: Average, data: NewData | None) -> str | None:
    """The one covariate that varies, in `data` or else in the fitted rows."""
    known = covariates(average)
    given = known if data is None else {name: np.asarray(data[name]) for name in known if name in data}
    varying = [name for name, values in given.items() if values.ndim and np.any(values != values[:1])]
    return varying[0] if len(varying) == 1 and given[varying[0]].ndim == 1 else None


def bands(
    average: Average, models: Sequence[str], x: str | ArrayLike, data: NewData | None, probabilities: Sequence[float]
) -> Bands:
    """Along a named covariate, or along any values that belong to the predicted rows."""
    observed, held = fitted_data(average)[0], dict[str, Any]()
    if isinstance(x, str):
        name, (data, held) = x, _rows(average, x, data)
        observed = next(own for own in fitted_data(average) if x in own.covariates)
        along, fitted = np.asarray(data[x]), observed.covariates[x]
    else:
        name, along = str(getattr(x, "name", None) or "x"), np.asarray(x)
        fitted = along if data is None else along[:0]
    law = leading_law(average, data)
    if law.event or law.rows not in ((), along.shape) or along.ndim != 1:
        raise BayeselError(
            f"Bands need one value of x for each predicted value, but x has shape {along.shape} and the predictions "
            f"{law.rows + law.event}. Leave x out for the distribution of the response."
        )
    if len(along) > MOST_ROWS:
        raise BayeselError(f"Bands take at most {MOST_ROWS:,} rows. Name the covariate, or give fewer rows in `data`.")
    order = np.argsort(along, kind="stable")

    def sorted_rows(values: ArrayLike) -> Array:
        return np.broadcast_to(values, along.shape)[order]

    def quantiles(own: Average, levels: Sequence[float]) -> list[Array]:
        if len(along) > MOST_EXACT_ROWS:
            draws = simulate(own, data, SIMULATED_VALUES, FEWEST_DRAWS)
            return list(map(sorted_rows, np.quantile(draws, levels, axis=0, method="inverted_cdf")))
        return list(map(sorted_rows, own.quantile(levels, data).to_numpy()))

    def centre(own: Average) -> Array:
        # A discrete median is a staircase, and a continuous response may have no mean.
        return sorted_rows(own.mean(data)) if law.discrete else quantiles(own, [0.5])[0]

    intervals = {}
    if not (law.discrete and np.nanmax(observed.response) <= 1 and np.all(average.sf(1, data) < 1e-12)):
        edges = quantiles(average, [(1 + side * share) / 2 for share in probabilities for side in (-1, 1)])
        intervals = dict(zip(probabilities, zip(edges[::2], edges[1::2], strict=True), strict=True))
    grouped = along.dtype.kind not in "fiuM" or (along.dtype.kind in "iu" and len(np.unique(along)) <= MOST_LEVELS)
    own_centres = {model: centre(restricted(average, [model])) for model in models}
    centre_name = "mean" if law.discrete else "median"
    points = _points(fitted, observed, data)
    return Bands(name, along[order], grouped, centre_name, centre(average), own_centres, intervals, held, points)


def _rows(average: Average, x: str, data: NewData | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """New rows along x, and the typical values at which they hold the covariates that `data` leaves out."""
    known, given = covariates(average), dict[str, Any]() if data is None else {key: data[key] for key in data}
    if (usable := [name for name, values in known.items() if values.ndim == 1]).count(x) == 0:
        raise BayeselError(
            f"x={x!r} is not a covariate with one number or label a row; the models have {quoted(usable) or 'none'}. "
            "For a column of a matrix, or a covariate that is not in pm.Data, pass its values as x."
        )
    along = np.atleast_1d(given.pop(x)) if x in given else _grid(known[x])
    held = {name: _typical(values) for name, values in known.items() if name != x and name not in given}
    rows = {x: along}
    for name, value in (given | held).items():
        one_row = name in known and np.ndim(value) < known[name].ndim
        rows[name] = np.repeat(np.asarray(value)[None], len(along), axis=0) if one_row else value
    return rows, held


def _is_grouping(values: np.ndarray) -> bool:
    return values.dtype.kind not in "fiu" or len(np.unique(values)) <= MOST_LEVELS


def _grid(values: np.ndarray) -> np.ndarray:
    distinct = np.unique(values)
    if _is_grouping(values):
        return distinct
    grid = np.linspace(distinct[0], distinct[-1], GRID)
    # Whole numbers may be labels, so only those that occurred are safe.
    return np.unique(distinct[np.searchsorted(distinct, grid)]) if np.all(distinct % 1 == 0) else grid


def _typical(values: np.ndarray) -> Any:
    """The lower median, which is a value that occurred; for labels, the commonest."""
    if values.dtype.kind in "fiu":
        return np.quantile(values, 0.5, axis=0, method="lower")
    return pd.Series(values.ravel()).mode()[0]


def _points(x: np.ndarray, observed: Observed, data: NewData | None) -> pd.DataFrame:
    in_group = np.ones(observed.response.shape, bool)
    for name, values in observed.covariates.items():
        if data is None or name not in data or values.shape != in_group.shape or len(np.unique(data[name])) > 1:
            continue
        if _is_grouping(values):
            in_group &= values == np.asarray(data[name])[0]
    rows = slice(None if x.shape == observed.response.shape else 0)
    columns = {"x": x, "y": observed.response, "censoring": observed.censoring, "in_group": in_group | ~in_group.any()}
    return pd.DataFrame({name: values.ravel()[rows] for name, values in columns.items()}).dropna()
