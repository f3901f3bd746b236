"""Tables as people hold them, made fit for a formula."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd
from pandas.api import types

from bayesel.comparison.predictive import NewData
from bayesel.errors import BayeselError, quoted

NUMERIC_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal"}


def as_frame(data: NewData) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data.rename(columns=str)
    if not isinstance(data, Mapping):
        raise BayeselError(f"data must be a pandas DataFrame or a dict of columns, not {type(data)}.")
    try:
        one_row = all(np.ndim(values) == 0 for values in data.values())
        return pd.DataFrame([data] if one_row else dict(data)).rename(columns=str)
    except (TypeError, ValueError) as error:
        raise BayeselError(f"data must hold columns of one length: {error}") from error


def select(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    if absent := [name for name in names if name not in frame.columns]:
        raise BayeselError(
            f"data has no column {quoted(absent)}; its columns are {quoted(frame.columns)}. "
            "In a formula, put a name that has spaces or symbols in backticks."
        )
    chosen = frame[list(names)].reset_index(drop=True)
    if repeated := sorted(set(chosen.columns[chosen.columns.duplicated()])):
        raise BayeselError(f"data has several columns named {quoted(repeated)}. Rename them.")
    return chosen


def complete_rows(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The rows without missing cells, and a note on the others."""
    missing = frame.isna()
    lost = missing.any(axis="columns")
    if not lost.any():
        return frame, []
    counts = ", ".join(f"{name!r}: {count}" for name, count in missing.sum().items() if count)
    note = f"{lost.sum()} of {len(frame)} rows have missing cells ({counts}) and are dropped for all subsets."
    return frame[~lost].reset_index(drop=True), [note]


def with_plain_types(frame: pd.DataFrame, labels: Collection[str]) -> pd.DataFrame:
    """Columns as floats, booleans or categories. Those in `labels` keep their integers."""
    columns = {name: _plain(frame[name], name in labels) for name in frame.columns}
    return pd.DataFrame(columns, index=frame.index)


def _plain(column: pd.Series, is_label: bool) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories()
    content = types.infer_dtype(column)
    if content == "boolean":
        return column.astype(bool)
    if content in NUMERIC_OBJECTS:
        # Powers and products of integers overflow silently.
        return column.astype(np.int64 if is_label and content == "integer" else float)
    if content == "string" or is_label:
        return column.astype("category")
    raise BayeselError(
        f"Column {column.name!r} holds {content} values, which are neither all numbers nor all labels. "
        "Convert it to numbers, or with .astype('category')."
    )
