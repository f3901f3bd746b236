"""Put a model's dims and coords on plain arrays."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from bayesel.model.graph import ModelGraph


def labelled(graph: ModelGraph, arrays: Mapping[str, np.ndarray], leading: tuple[str, ...] = ()) -> xr.Dataset:
    """Axes without a dim are named and numbered as ArviZ would."""
    variables = {}
    for name, values in arrays.items():
        declared, shape = graph.dims.get(name, ()), np.shape(values)
        own = [
            declared[axis] if axis < len(declared) and declared[axis] else f"{name}_dim_{axis}"
            for axis in range(len(shape) - len(leading))
        ]
        dims = [*leading, *own]
        coords = {dim: _labels(graph, dim, length) for dim, length in zip(dims, shape, strict=True)}
        variables[name] = xr.DataArray(values, coords, dims)
    return xr.Dataset(variables)


def entry_table(columns: Mapping[str, xr.Dataset]) -> pd.DataFrame:
    """A row for each entry of each variable, labelled as ArviZ would."""
    return pd.DataFrame({column: _by_label(dataset) for column, dataset in columns.items()})


def _by_label(dataset: xr.Dataset) -> dict[str, float]:
    entries = {}
    for name, array in dataset.items():
        if not array.ndim:
            entries[str(name)] = float(array)
            continue
        for key, value in array.to_series().items():
            entries[f"{name}[{', '.join(map(str, key)) if isinstance(key, tuple) else key}]"] = value
    return entries


def _labels(graph: ModelGraph, dim: str, length: int) -> np.ndarray:
    labels = graph.coords.get(dim, ())
    if len(labels) != length or not length:
        return np.arange(length)
    # The entries of a MultiIndex arrive as tuples, which would make a second axis.
    return np.array([", ".join(map(str, x)) for x in labels] if isinstance(labels[0], tuple) else labels)
