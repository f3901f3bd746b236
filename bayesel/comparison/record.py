"""One model's results as plain data, which a worker can return and a file can hold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from bayesel.comparison.scoring import Scores
from bayesel.criteria.options import Options
from bayesel.criteria.sampling import Sampled
from bayesel.criteria.scorer import Scorer
from bayesel.model.posterior import Posterior, read_draws
from bayesel.model.signature import POSTERIOR_PROBES, ROUNDING, Signature, signature_of
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array, Indices
from bayesel.numerics.integration import Integral


@dataclass(frozen=True, eq=False)
class Draws:
    """A `Sampled` without its model."""

    unconstrained: dict[str, Array]  # which keeps the digits that a value at the edge of its support loses
    count: int
    seed: int
    method: str
    notes: tuple[str, ...]
    log_integral: float
    se: float
    doubts: tuple[str, ...]
    diagnostics: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Record:
    """Only a record that is bound for a file, or comes from one, has a `signature` and `idata`."""

    scores: Scores
    options: Options
    units: Indices
    draws: Draws | None
    signature: Signature | None = None
    idata: xr.DataTree | None = None


def record_of(scorer: Scorer, scores: Scores) -> Record:
    evidence = scores.evidence and replace(scores.evidence, _posterior=None)
    draws = _draws_of(scorer.sampled) if scorer.has_draws else None
    return Record(replace(scores, evidence=evidence), scorer.options, scorer.units, draws)


def for_file(scorer: Scorer, scores: Scores, whole: bool) -> Record:
    """Unless `whole`, its `idata` lacks what the model can compute again from the parameters."""
    posterior = scorer.sampled.posterior if scorer.has_draws else None
    signature = signature_of(scorer.subject, None if posterior is None else posterior.points)
    idata = None if posterior is None else posterior.tree(whole)
    return replace(record_of(scorer, scores), signature=signature, idata=idata)


def resume(scorer: Scorer, record: Record) -> Scores:
    """Bring a scorer of the same model to where the record's had got."""
    if record.draws is None:
        return record.scores
    subject, draws = scorer.subject, record.draws
    points = _points(subject, record, draws)
    source = subject.candidate.idata if draws.method == "bridge" and record.idata is None else None
    posterior = Posterior(subject, points, draws.seed, source)
    if record.idata is not None:
        posterior.idata = record.idata
    integral = Integral(draws.log_integral, draws.se, points, draws.doubts, draws.diagnostics)
    evidence = record.scores.evidence and replace(record.scores.evidence, _posterior=posterior)
    scorer.adopt(Sampled(integral, posterior, draws.method, draws.notes), evidence)
    return replace(record.scores, evidence=evidence)


def _draws_of(sampled: Sampled) -> Draws:
    posterior, integral, space = sampled.posterior, sampled.integral, sampled.posterior.subject.space
    return Draws(
        dict(zip(space.slices, space.split(posterior.points)[1:], strict=True)),
        len(posterior.points),
        posterior.seed,
        sampled.method,
        sampled.notes,
        integral.log_value,
        integral.se,
        integral.doubts,
        integral.diagnostics,
    )


def _points(subject: Subject, record: Record, draws: Draws) -> Array:
    space = subject.space
    points = space.join([np.empty((draws.count, 0)), *(draws.unconstrained[name] for name in space.slices)])
    if record.signature is None or record.idata is None:
        return points
    if all(draws.unconstrained[p.name].shape[1:] == p.free.type.shape for p in space.parameters):
        values, probes = space.constrain(points[:POSTERIOR_PROBES]), record.signature.probes
        if all(len(probes[name]) and np.allclose(x, probes[name][: len(x)], ROUNDING, 0) for name, x in values.items()):
            return points
    # Some parameter now has another transform.
    return read_draws(subject, record.idata).reshape(draws.count, space.dim)
