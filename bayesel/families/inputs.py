"""Data and names as people give them to a family."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayesel.errors import BayeselError, quoted
from bayesel.numerics.arrays import Array, Mask

NUMERIC = {"integer", "floating", "mixed-integer-float", "integer-na", "decimal", "boolean", "empty"}


def as_table(name: str, values: Any) -> tuple[Array, list[str]]:
    """A copy as a matrix of floats, NaN where a cell is missing, and the columns' labels."""
    try:
        if not isinstance(values, pd.DataFrame | pd.Series | np.ma.MaskedArray | dict):
            values = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
        frame = pd.DataFrame(values)
    except (TypeError, ValueError) as error:
        raise BayeselError(f"{name} must be a list, array, Series or DataFrame of numbers: {error}") from error
    if frame.empty:
        raise BayeselError(f"{name} holds no values.")
    places = [name if frame.shape[1] == 1 else f"Column {label!r} of {name}" for label in frame.columns]
    columns = [_as_floats(place, column) for place, (_, column) in zip(places, frame.items(), strict=True)]
    return np.column_stack(columns), [str(label) for label in frame.columns]


def as_column(name: str, values: Any) -> Array:
    table, _ = as_table(name, values)
    if table.shape[1] > 1:
        raise BayeselError(f"{name} must be one column of values, but has shape {table.shape}. Choose a column.")
    return table[:, 0]


def complete_rows(name: str, table: Array) -> tuple[Mask, list[str]]:
    """The rows without missing cells, and a note on the others."""
    kept = ~np.isnan(table).any(axis=1)
    if not kept.any():
        raise BayeselError(f"Every row of {name} has a missing value, so there is nothing to fit.")
    note = f"{np.sum(~kept)} of {len(kept)} rows have missing values, and are dropped for the whole family."
    return kept, [] if kept.all() else [note]


def chosen_names(option: str, given: str | Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Each name as the user spelt it, with the known one that it means whatever its case and punctuation."""
    spellings = {_letters(name): name for name in known}
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not names or any(_letters(name) not in spellings for name in names):
        raise BayeselError(f"{option} must be one or several of {quoted(known)}, not {given!r}.")
    return {str(name): spellings[_letters(name)] for name in names}


def _letters(name: object) -> str:
    return "".join(filter(str.isalnum, str(name))).lower()


def _as_floats(place: str, column: pd.Series) -> Array:
    present = column.notna().to_numpy()
    cells = column[present].astype(object) if isinstance(column.dtype, pd.CategoricalDtype) else column[present]
    if (content := types.infer_dtype(cells)) not in NUMERIC:
        raise BayeselError(f"{place} holds {content} values, not numbers. Convert it, or leave it out.")
    floats = np.full(len(column), np.nan)
    floats[present] = cells.to_numpy(dtype=float)
    if np.isinf(floats).any():
        raise BayeselError(f"{place} holds infinite values. Remove them, or mark them as missing with NaN.")
    return floats
