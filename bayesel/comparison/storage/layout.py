"""Where each part of a comparison lies in a saved file, as docs/saving.md describes it.

Files outlive releases, so every key is spelt out here and none is taken from a class's fields. A
change that an older reader would misread needs a new `FORMAT`, and every earlier one must still open.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDData, ELPDDataLOO

from bayesel.comparison.record import Draws, Record
from bayesel.comparison.scoring import Scores
from bayesel.comparison.storage.netcdf import Key, damaged, read_groups, write_groups
from bayesel.criteria.elpd import ELPDDataWAIC
from bayesel.criteria.options import checked_options
from bayesel.criteria.scorer import Evidence
from bayesel.model.signature import Signature

type Groups = Mapping[Key, xr.Dataset]

SETTINGS = "tolerance", "budget", "draws"
EVIDENCE = "log_evidence", "se", "reliable", "method", "notes", "diagnostics", "model_notes"
DRAWS = "count", "seed", "method", "notes", "log_integral", "se", "doubts", "diagnostics"
ELPD = "elpd", "se", "p", "n_samples", "n_data_points", "scale", "warning", "good_k"
SIGNATURE = "responses", "probes", "log_priors", "log_likelihoods"
ELPD_KINDS = {"loo": ELPDDataLOO, "waic": ELPDDataWAIC}


@dataclass(frozen=True, eq=False)
class Saved:
    table: pd.DataFrame
    criteria: tuple[str, ...]
    model_priors: pd.Series
    seed: int
    record: Callable[[str], Record]  # a function, so that one model's draws are in memory at a time


def write_saved(path: Path, saved: Saved) -> None:
    write_groups(path, _groups(saved))


def read_saved(path: Path) -> Saved:
    groups = read_groups(path)
    try:
        root, by_model = groups[()], defaultdict[str, dict[Key, xr.Dataset]](dict)
        for key, dataset in groups.items():
            if len(key) > 1:
                by_model[key[1]][key[2:]] = dataset
        columns, names = {str(name): x.to_numpy() for name, x in root.items()}, root["model"].to_numpy().tolist()
        table = pd.DataFrame(columns, pd.Index(names, name="model"))
        priors = pd.Series(root.attrs["model_priors"], dtype=float, name="prior")
        rows = table.to_dict("index")
        records = {name: _record(by_model[name], rows[name]) for name in priors.index}
        return Saved(table, tuple(root.attrs["criteria"]), priors, root.attrs["seed"], records.__getitem__)
    except (KeyError, TypeError) as error:
        raise damaged(path, error) from error


def _groups(saved: Saved) -> Iterator[tuple[Key, xr.Dataset]]:
    columns = {name: ("model", column.to_numpy()) for name, column in saved.table.items()}
    attrs = {"criteria": list(saved.criteria), "model_priors": saved.model_priors.to_dict(), "seed": saved.seed}
    yield (), xr.Dataset(columns, {"model": saved.table.index.to_numpy(object)}, attrs)
    yield ("models",), xr.Dataset()
    for name in saved.model_priors.index:
        for key, dataset in _model_groups(saved.record(name)):
            yield ("models", name, *key), dataset


def _model_groups(record: Record) -> Iterator[tuple[Key, xr.Dataset]]:
    scores, options, signature = record.scores, record.options, record.signature
    assert signature is not None
    attrs = {
        "notes": scores.notes,
        "warnings": scores.warnings,
        "failures": scores.failures,
        "unreliable": sorted(scores.doubted),
        "evidence": scores.evidence and _picked(scores.evidence, EVIDENCE),
        "method": options.method,
        "settings": _picked(options.settings, SETTINGS),
        "seed": list(options.entropy),
    }
    yield (), xr.Dataset(attrs=attrs)
    yield ("pairing",), xr.Dataset({"observation": ("entry", record.units)})
    for kind, elpd in scores.elpd.items():
        pointwise = {name: x for name in ("elpd_i", "pareto_k") if (x := getattr(elpd, name)) is not None}
        yield (kind,), xr.Dataset(pointwise, attrs=_picked(elpd, ELPD))
    yield ("signature",), xr.Dataset(attrs={"n_obs": signature.n_obs})
    for part in SIGNATURE:
        yield ("signature", part), _dataset(getattr(signature, part))
    if record.draws is not None and record.idata is not None:
        yield ("sampling",), _dataset(record.draws.unconstrained).assign_attrs(_picked(record.draws, DRAWS))
        for node in record.idata.subtree:
            yield ("idata", *filter(None, node.path.split("/"))), node.to_dataset(inherit=False)


def _record(groups: Groups, row: dict[str, Any]) -> Record:
    attrs = groups[()].attrs
    scores = Scores(
        columns={name: value for name, value in row.items() if not name.startswith("probability")},
        notes=attrs["notes"],
        warnings=attrs["warnings"],
        failures=attrs["failures"],
        doubted=set(attrs["unreliable"]),
        evidence=attrs["evidence"] and Evidence(**_taken(attrs["evidence"], EVIDENCE)),
        elpd={kind: _elpd(kind, groups[kind,]) for kind in ELPD_KINDS if (kind,) in groups},
    )
    options = checked_options(0, attrs["method"], **_taken(attrs["settings"], SETTINGS))
    parts = {part: _arrays(groups["signature", part]) for part in SIGNATURE}
    draws = idata = None
    if (sampling := groups.get(("sampling",))) is not None:
        draws = Draws(_arrays(sampling), **_taken(sampling.attrs, DRAWS))
        idata = xr.DataTree.from_dict({"/".join(key[1:]): x for key, x in groups.items() if key[:1] == ("idata",)})
    return Record(
        scores,
        replace(options, entropy=tuple(attrs["seed"])),
        groups["pairing",]["observation"].to_numpy(),
        draws,
        Signature(n_obs=groups["signature",].attrs["n_obs"], **parts),
        idata,
    )


def _elpd(kind: str, group: xr.Dataset) -> ELPDData:
    return ELPD_KINDS[kind](**_taken(group.attrs, ELPD), elpd_i=group["elpd_i"], pareto_k=group.get("pareto_k"))


def _picked(source: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _taken(source: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: source[name] for name in names}


def _dataset(arrays: Mapping[str, np.ndarray]) -> xr.Dataset:
    """Axes are named after their place and length, so that arrays share them where they can."""
    return xr.Dataset({name: ([f"axis{i}_{n}" for i, n in enumerate(x.shape)], x) for name, x in arrays.items()})


def _arrays(dataset: xr.Dataset) -> dict[str, np.ndarray]:
    return {str(name): x.to_numpy() for name, x in dataset.items()}
