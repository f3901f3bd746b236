"""Python values as JSON. A value that JSON lacks is an object with one key: `$` and the name of its kind."""

import datetime as dt
import json
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd


def to_text(value: object) -> str:
    return json.dumps(_tagged(value), allow_nan=False)


def from_text(text: str) -> Any:
    return json.loads(text, object_hook=_untagged)


def object_array(items: list[Any]) -> np.ndarray:
    """One entry for each item, even if the items are sequences."""
    return np.fromiter(items, object, len(items))


def _tagged(value: Any) -> Any:
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else {"$float": str(float(value))}
        case list():
            return [_tagged(item) for item in value]
        case tuple():
            return {"$tuple": _tagged(list(value))}
        case Mapping() if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _tagged(item) for key, item in value.items()}
        case Mapping():
            return {"$dict": [_tagged([key, item]) for key, item in value.items()]}
        case np.ndarray():
            return {"$array": [value.dtype.str, value.shape, _tagged(value.ravel().tolist())]}
        case _ if value is pd.NaT or value is pd.NA:
            return {"$missing": str(value)}
        case dt.datetime() | np.datetime64():
            moment = pd.Timestamp(value)
            named_zone = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
            return {"$timestamp": [moment.isoformat(), named_zone, getattr(moment, "unit", "ns")]}
        case dt.date() | dt.time():
            return {"$date" if isinstance(value, dt.date) else "$time": value.isoformat()}
        case dt.timedelta() | np.timedelta64():
            return {"$timedelta": [str(span := pd.Timedelta(value)), getattr(span, "unit", "ns")]}
        case np.bool() | np.integer() | np.floating():
            return _tagged(float(value) if isinstance(value, np.floating) else value.item())
        case pd.Period():
            return {"$period": [value.ordinal, value.freqstr]}
        case pd.Interval():
            return {"$interval": _tagged([value.left, value.right, value.closed])}
        case bytes():
            return {"$bytes": value.hex()}
        case Decimal():
            return {"$decimal": str(value)}
        case complex():
            return {"$complex": _tagged([value.real, value.imag])}
    return str(value)  # an object of the user's own class could be rebuilt only by running its code


def _timestamp(text: str, zone: str | None, unit: str) -> pd.Timestamp:
    moment = pd.Timestamp(text).as_unit(unit)
    return moment.tz_convert(zone) if zone else moment


_READERS: dict[str, Callable[[Any], Any]] = {
    "$float": float,
    "$tuple": tuple,
    "$dict": dict,
    "$array": lambda x: object_array(x[2]).astype(x[0]).reshape(x[1]),
    "$missing": {"NaT": pd.NaT, "<NA>": pd.NA}.__getitem__,
    "$timestamp": lambda x: _timestamp(*x),
    "$date": dt.date.fromisoformat,
    "$time": dt.time.fromisoformat,
    "$timedelta": lambda x: pd.Timedelta(x[0]).as_unit(x[1]),
    "$period": lambda x: pd.Period(ordinal=x[0], freq=x[1]),
    "$interval": lambda x: pd.Interval(*x),
    "$bytes": bytes.fromhex,
    "$decimal": Decimal,
    "$complex": lambda x: complex(*x),
}


def _untagged(tagged: dict[str, Any]) -> Any:
    kind = next(iter(tagged), "")
    return _READERS[kind](tagged[kind]) if kind.startswith("$") else tagged
