"""Datasets in one netCDF file, with names, labels and attributes that netCDF itself could not hold.

Each group has one attribute of JSON, which lists what the group holds under its true names. Values
carry checksums, since HDF5 notices a short file but not a changed byte.
"""

import os
import re
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np
import pandas as pd
import xarray as xr

from bayesel.comparison.storage.tagged import from_text, object_array, to_text
from bayesel.errors import BayeselError

FORMAT = 1
SIGNATURE = b"\x89HDF\r\n\x1a\n"
PROBED_BYTES, CHUNK_VALUES = 2**17, 2**17
LONGEST_NAME = 60  # characters, of up to four bytes each

type FilePath = str | os.PathLike[str]
type Key = tuple[str, ...]
"""The names of a group's ancestors and its own; empty for the root."""


def checked_path(name: str, path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise BayeselError(f"{name} must be a path, not {path!r}.")
    return Path(path).expanduser().resolve()


def write_groups(path: Path, groups: Iterable[tuple[Key, xr.Dataset]]) -> None:
    """Parents come before their children. `path` gets the whole file, or stays as it was."""
    unfinished = path.with_name(f".{uuid.uuid4().hex}.unfinished")
    try:
        unfinished.touch()
        with h5netcdf.File(unfinished, "w") as file:
            file.attrs.update(bayesel_format=FORMAT, bayesel_version=version("bayesel"))
            made: dict[Key, h5netcdf.Group] = {(): file}
            for key, dataset in groups:
                if key:
                    parent = made[key[:-1]]
                    taken = {*parent.groups, *parent.variables, *parent.dimensions}
                    made[key] = parent.create_group(_legal(key[-1], taken))
                # xarray would try to align a dimension with its namesake in the root.
                _write(made[key], key, dataset, reserved=set(file.dimensions))
        with open(unfinished, "r+b") as stream:
            os.fsync(stream.fileno())
        unfinished.replace(path)
    except OSError as error:
        cause = error.strerror or error
        raise BayeselError(f"{str(path)!r} cannot be written: {cause}. Name a file in a writable folder.") from error
    finally:
        with suppress(OSError):
            unfinished.unlink()


def read_groups(path: Path) -> dict[Key, xr.Dataset]:
    try:
        with open(path, "rb") as stream:
            start = stream.read(len(SIGNATURE))
    except OSError as error:
        raise BayeselError(f"{str(path)!r} cannot be read: {error.strerror}. Give the path of a saved file.") from error
    foreign = f"{str(path)!r} is not a saved bayesel result. Give a file that Comparison.save wrote."
    if not SIGNATURE.startswith(start):
        raise BayeselError(foreign)
    try:
        with h5py.File(path, "r") as file:  # h5netcdf would leave a damaged file open
            if "bayesel_format" not in file.attrs:
                raise BayeselError(foreign)
            if (found := file.attrs["bayesel_format"].item()) > FORMAT:
                raise BayeselError(
                    f"{str(path)!r} was saved by a newer bayesel ({file.attrs.get('bayesel_version')}) in format "
                    f"version {found}; this one reads up to version {FORMAT}. Upgrade bayesel."
                )
            return dict(_read(file))
    except (BayeselError, MemoryError):
        raise
    except Exception as error:  # damage can surface as almost any error of HDF5, JSON or NumPy
        raise damaged(path, error) from error


def damaged(path: Path, error: Exception) -> BayeselError:
    return BayeselError(
        f"{str(path)!r} is cut off or damaged ({type(error).__name__}: {error}). Copy it or save it again."
    )


def _write(group: h5netcdf.Group, key: Key, dataset: xr.Dataset, reserved: set[str]) -> None:
    indexes = {name: x for name, x in dataset.indexes.items() if name in dataset.sizes}
    levels = {dim: list(index.names) for dim, index in indexes.items() if isinstance(index, pd.MultiIndex)}
    dataset = dataset.reset_index(list(levels))
    stored: dict[Any, str] = {}
    for name in dict.fromkeys([*dataset.sizes, *dataset.variables]):
        stored[name] = _legal(str(name), {*reserved, *stored.values()})
    for dim, length in dataset.sizes.items():
        group.dimensions[stored[dim]] = length
    entries = []
    for name, variable in dataset.variables.items():
        values, encoding = _encoded(variable)
        dims = [stored[dim] for dim in variable.dims]
        dtype = h5py.string_dtype() if values.dtype == object else values.dtype
        # Only a dimension's own labels may share its name.
        own = (
            _legal(stored[name], {*stored.values()})
            if name in dataset.sizes and dims != [stored[name]]
            else stored[name]
        )
        target = group.create_variable(own, dims, dtype, data=values if values.size else None, **_packing(values))
        if encoding["dtype"] == "|b1":
            target.attrs["dtype"] = "bool"  # by which xarray knows it
        entry = {"name": name, "stored": own, "dims": list(variable.dims), "attrs": variable.attrs}
        entries.append(entry | encoding | {"coordinate": name in dataset.coords, "crc32": _checksum(values)})
    contents = to_text({"path": list(key), "attrs": dataset.attrs, "levels": levels, "variables": entries})
    group.attrs.update(bayesel=contents, bayesel_crc32=zlib.crc32(contents.encode()))


def _packing(values: np.ndarray) -> dict[str, Any]:
    """Compression, only where values repeat. Others would barely shrink, and be far slower to write."""
    if values.dtype == object or values.nbytes < PROBED_BYTES:
        return {}
    probe = values.flat[: PROBED_BYTES // values.itemsize].tobytes()
    if len(zlib.compress(probe, 1)) > 0.7 * len(probe):
        return {}
    lengths, room = [], CHUNK_VALUES
    for length in values.shape[::-1]:
        lengths.append(min(length, room))
        room = max(room // length, 1)
    return {"compression": "gzip", "compression_opts": 1, "chunks": tuple(lengths[::-1])}


def _read(group: h5py.Group) -> Iterator[tuple[Key, xr.Dataset]]:
    if zlib.crc32((text := group.attrs["bayesel"]).encode()) != group.attrs["bayesel_crc32"].item():
        raise ValueError(f"the description of {group.name} fails its checksum")
    contents, variables, coords = from_text(text), dict[str, xr.Variable](), dict[str, xr.Variable]()
    for entry in contents["variables"]:
        source = group[entry["stored"]]
        values = source[...] if entry["form"] == "numbers" else np.asarray(source.asstr()[...], object)
        if _checksum(values) != entry["crc32"]:
            raise ValueError(f"{entry['stored']!r} in {group.name} fails its checksum")
        variable = xr.Variable(entry["dims"], _decoded(values, entry), entry["attrs"])
        (coords if entry["coordinate"] else variables)[entry["name"]] = variable
    yield tuple(contents["path"]), xr.Dataset(variables, coords, contents["attrs"]).set_index(contents["levels"])
    for name in group:
        if isinstance(child := group[name], h5py.Group):
            yield from _read(child)


def _encoded(variable: xr.Variable) -> tuple[np.ndarray, dict[str, Any]]:
    """Numbers or strings, and how to get the values back from them."""
    values = variable.to_numpy() if isinstance(variable.dtype, np.dtype) else np.asarray(variable.data, object)
    kind, dtype = values.dtype.kind, values.dtype.str
    if kind in "biufm":
        number = {"b": "i1", "m": "<i8", "f": "<f4" if values.itemsize <= 4 else "<f8"}.get(kind, dtype)
        return np.asarray(values, number), {"form": "numbers", "dtype": dtype}
    items = (values.astype(str) if kind == "M" else values).ravel().tolist()
    plain = all(type(item) is str and item.isprintable() for item in items)
    texts = object_array(items if plain else list(map(to_text, items))).reshape(values.shape)
    encoding: dict[str, Any] = {"form": "text" if plain else "json", "dtype": dtype}
    if isinstance(own := variable.dtype, pd.CategoricalDtype):
        encoding |= {"categories": own.categories.tolist(), "ordered": own.ordered}
    elif not isinstance(own, np.dtype):
        encoding["pandas_dtype"] = str(own)
    return texts, encoding


def _decoded(values: np.ndarray, entry: dict[str, Any]) -> Any:
    if entry["form"] == "json":
        values = object_array(list(map(from_text, values.flat))).reshape(values.shape)
    if "categories" in entry:
        return pd.CategoricalIndex(values, entry["categories"], entry["ordered"])
    if "pandas_dtype" in entry:
        return pd.Index(values, entry["pandas_dtype"])
    return values.astype(entry["dtype"], copy=False)


def _checksum(values: np.ndarray) -> int:
    if values.dtype == object:
        return zlib.crc32("\0".join(values.flat).encode())
    return zlib.crc32(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data)


def _legal(name: str, taken: set[str]) -> str:
    """The nearest name that netCDF allows and that is still free."""
    legal = "".join(x if x.isprintable() and x != "/" else "_" for x in name[:LONGEST_NAME]).strip()
    legal = stem = legal if re.match(r"\w", legal) else f"_{legal}"
    copies = 1
    while legal in taken:
        legal = f"{stem}_{(copies := copies + 1)}"
    return legal
