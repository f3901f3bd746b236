"""Recognise a model by what it computes: its data, and its densities at a few points.

Nothing here depends on how a graph is built or a parameter transformed, so a signature stays valid
in later releases of bayesel and PyMC.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from bayesel.errors import DataMismatchError, quoted
from bayesel.model.backend.program import Program
from bayesel.model.backend.rewriting import simplify
from bayesel.model.space import Values
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array

POSTERIOR_PROBES, PRIOR_PROBES = 16, 32
HARMLESS, ROUNDING, REMOTE_ROUNDING = 1e-6, 1e-9, 1e-6  # absolute; relative; relative to the fall from the highest


@dataclass(frozen=True, eq=False)
class Signature:
    responses: dict[str, Array]
    n_obs: int | None
    probes: Values  # the first posterior draws, if there are any, and then draws of the prior
    log_priors: dict[str, Array]  # of each parameter and prior Potential at the probes, without Jacobians
    log_likelihoods: dict[str, Array]


def signature_of(subject: Subject, draws: Array | None) -> Signature:
    """A model that cannot be evaluated everywhere, and so lacks some scores, makes do with fewer probes."""
    responses, posterior = _responses(subject), [] if draws is None else [draws[:POSTERIOR_PROBES]]
    for with_prior in (True, False):
        with suppress(Exception):  # whatever the model's own operations raise
            probes = subject.space.constrain(np.vstack(posterior + ([_prior_draws(subject)] if with_prior else [])))
            return Signature(responses, subject.n_obs, probes, *_log_densities(subject, probes))
    no_probes = {p.name: np.empty((0, *p.value.type.shape)) for p in subject.space.parameters}
    return Signature(responses, subject.n_obs, no_probes, {}, {})


def require_match(subject: Subject, saved: Signature) -> None:
    if (difference := _difference(subject, saved)) is not None:
        raise DataMismatchError(
            f"it is not the model that was saved: {difference}. Give the model as it was compared, with the data "
            "that it had then, or leave `models` out."
        )


def _difference(subject: Subject, saved: Signature) -> str | None:
    shapes = {parameter.name: parameter.value.type.shape for parameter in subject.space.parameters}
    if shapes != (before := {name: x.shape[1:] for name, x in saved.probes.items()}):
        return f"its parameters have the shapes {shapes}, not {before}"
    if (responses := _responses(subject)).keys() != saved.responses.keys():
        return f"it has data for {quoted(responses) or 'nothing'}, not {quoted(saved.responses) or 'nothing'}"
    for name, old in saved.responses.items():
        if old.shape != responses[name].shape or not np.allclose(responses[name], old, ROUNDING, 0):
            return f"{name!r} observes other data"
    if subject.n_obs != saved.n_obs:
        return f"it counts {subject.n_obs} observations, not {saved.n_obs}"
    if not saved.log_priors and not saved.log_likelihoods:
        return None
    priors, likelihoods = _log_densities(subject, saved.probes)
    for part, own, recorded, hint in (
        ("prior", priors, saved.log_priors, ""),
        ("likelihood", likelihoods, saved.log_likelihoods, ", in its form or its covariates"),
    ):
        if unequal := [name for name in own | recorded if not _agree(own.get(name), recorded.get(name))]:
            return f"the {part} of {quoted(unequal)} differs{hint}"
    return None


def _agree(new: Array | None, old: Array | None) -> bool:
    if new is None or old is None or np.any(np.isfinite(new) != (finite := np.isfinite(old))):
        return False
    new, old = new[finite], old[finite]
    # Far from the posterior, a density may be too ill-conditioned to agree closely between machines.
    slack = HARMLESS + ROUNDING * np.abs(old) + REMOTE_ROUNDING * (old.max(initial=-np.inf) - old)
    return bool(np.all(np.abs(new - old) <= slack))


def _prior_draws(subject: Subject) -> Array:
    points = subject.posterior_path().draw_prior(8 * PRIOR_PROBES, np.random.default_rng(0))
    return points[np.isfinite(points).all(axis=1)][:PRIOR_PROBES]


def _responses(subject: Subject) -> dict[str, Array]:
    return {term.name: term.cells.values for term in subject.terms if term.cells is not None}


def _log_densities(subject: Subject, probes: Values) -> tuple[dict[str, Array], dict[str, Array]]:
    parameters, priors = subject.space.parameters, [*subject.space.slices, *subject.prior.potentials]
    graphs = [*(subject.graph.log_densities[name] for name in priors), *(term.pointwise for term in subject.terms)]
    if not graphs:
        return {}, {}
    program = Program([pt.scalar(), *(p.value for p in parameters)], [x.sum() for x in simplify(graphs)])
    arguments = [probes[p.name].astype(p.value.dtype) for p in parameters]
    totals = program(np.zeros(len(arguments[0]) if arguments else 1), *arguments)
    likelihoods = {term.name: x for term, x in zip(subject.terms, totals[len(priors) :], strict=True)}
    return dict(zip(priors, totals, strict=False)), likelihoods
