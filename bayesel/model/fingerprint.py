"""A digest of everything that a model's scores depend on."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import xarray as xr

from bayesel.model.digests import Digests
from bayesel.model.subject import Subject

TRIAL_DRAWS = 4


def fingerprint(subject: Subject, settings: object) -> str:
    """Whatever evaluating the model changes, such as a custom operation's counter or cache, is no part of it."""
    digests, root = _digested(subject, settings)
    if not digests.met_custom_code:
        return root.hex()
    snapshots = []
    for _ in range(2):  # the first evaluation may also set things up
        _evaluate(subject)
        snapshots.append(_digested(subject, settings))
    (before, old), (after, new) = snapshots
    return hashlib.sha256(b"".join(_unchanged(old, new, before.parts | after.parts))).hexdigest()


def _digested(subject: Subject, settings: object) -> tuple[Digests, bytes]:
    graph, candidate, digests = subject.graph, subject.candidate, Digests()
    for name, parameter in graph.parameters.items():
        digests.label(parameter.value, f"value of {name}")
        digests.label(parameter.free, f"free {name}")
    parts = [
        [(p.name, p.distribution, p.constrained, p.unconstrained, p.log_jacobian) for p in graph.parameters.values()],
        [graph.log_densities, subject.terms, subject.prior, subject.n_obs],
        [candidate.notes, candidate.search, None if candidate.idata is None else _draws(candidate.idata), settings],
    ]
    return digests, digests.of(parts)


def _draws(idata: xr.DataTree) -> object:
    """What scoring reads. Which attributes there are tells Bambi's convention; their values hold the date."""
    groups = {name: idata[name] for name in ("posterior", "observed_data", "constant_data") if name in idata}
    return {
        name: (set(group.attrs), {key: (x.dims, x.values) for key, x in group.to_dataset().variables.items()})
        for name, group in groups.items()
    }


def _evaluate(subject: Subject) -> None:
    """At new points, which no cache holds yet. No result depends on them."""
    with suppress(Exception):  # scoring will meet it again, and report it
        subject.density.log_densities(subject.density.draw_prior(TRIAL_DRAWS, np.random.default_rng()))


def _unchanged(old: bytes, new: bytes, parts: dict[bytes, list[bytes]]) -> Iterator[bytes]:
    """The digests that two trees of them share, and a mark wherever they differ."""
    waiting, opened = [(old, new)], set()
    while waiting:
        first, second = pair = waiting.pop()
        if first == second:
            yield first
            continue
        yield b"changed"
        if pair not in opened and first in parts and len(parts[first]) == len(parts.get(second, ())):
            opened.add(pair)
            waiting += zip(parts[first], parts[second], strict=True)
