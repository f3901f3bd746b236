"""The terms of a model's likelihood, and the data behind each."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.mixture import _HurdleRV
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable

from bayesel.errors import BayeselError
from bayesel.model.audit import is_improper
from bayesel.model.backend.rewriting import static_shape, substitute
from bayesel.model.candidate import Candidate
from bayesel.model.distributions import arguments, family, whole_of_partly_observed
from bayesel.model.graph import ModelGraph, constant_value, evaluate
from bayesel.model.missing import Gaps
from bayesel.numerics.arrays import Array, Indices


class Measure(IntEnum):
    """What the likelihood gives for one recorded value."""

    UNKNOWN = 0
    DENSITY = 1
    MASS = 2
    RIGHT_CENSORED = 3
    LEFT_CENSORED = 4


@dataclass(frozen=True, eq=False)
class Cells:
    """Recorded values, on the scale common to all models."""

    values: Array  # in the shape that the model observes
    measures: np.ndarray  # for each ravelled value
    units: Indices  # the entry of the ravelled pointwise likelihood that each belongs to


@dataclass(frozen=True, eq=False)
class Term:
    """One observed variable or likelihood Potential."""

    name: str
    pointwise: Variable
    shape: tuple[int, ...]
    cells: Cells | None
    n_obs: int | None
    distribution: Variable | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def joint(self) -> bool:
        """Whether one number stands for several observations, so that none can be left out."""
        if self.distribution is None or self.cells is None:
            return self.shape == ()
        return self.size == 1 and self.cells.values.size > 1


def likelihood_terms(
    candidate: Candidate, graph: ModelGraph, potentials: list[str], gaps: dict[str, Gaps]
) -> list[Term]:
    terms = [_observed_term(graph, rv, gaps.get(rv.name)) for rv in graph.observed_rvs]
    terms += _potential_terms(graph, potentials, candidate)
    if candidate.response_transform is not None:
        terms = [_on_common_scale(term, candidate.response_transform) for term in terms]
    return [term for term in terms if term.size]


def count_observations(terms: list[Term]) -> int | None:
    """The n of BIC: independent units, or the trials of a lone binomial or multinomial."""
    if sum(term.size for term in terms) == 1 and (distribution := terms[0].distribution) is not None:
        counted = family(distribution) in ("binomial", "beta_binomial", "multinomial", "dirichlet_multinomial")
        if counted and (trials := constant_value(arguments(distribution)[0])) is not None:
            return int(trials.sum())
    counts = [term.n_obs for term in terms if term.n_obs is not None]
    return sum(counts) if len(counts) == len(terms) else None


def _observed_term(graph: ModelGraph, rv: Variable, gaps: Gaps | None) -> Term:
    distribution, values = graph.distribution(rv), graph.responses[rv.name]
    pointwise = graph.log_densities[rv.name]
    if is_improper(distribution):
        raise BayeselError(
            f"The observed variable {rv.name!r} has an improper distribution, so its likelihood has no scale. "
            "Use a proper one, for instance a proper init_dist."
        )
    if gaps is not None and gaps.marginalised:
        pointwise = gaps.marginal_log_density()
    elif gaps is not None and not gaps.latent:
        # The observed cells' density does not depend on the missing ones, though its graph may.
        filler = np.full(gaps.parameter.value.type.shape, values.flat[0] if values.size else 0)
        (pointwise,) = substitute([pointwise], {gaps.parameter.value: pt.constant(filler)})
    if gaps is not None and gaps.joint:
        rows, units = np.unique(gaps.row_of_each_cell(), return_inverse=True)
        if gaps.marginalised:
            pointwise = pointwise[rows]
        cells = Cells(values.astype(float), _measures(distribution, values), units)
        n_obs = len(rows) if len(rows) > 1 else values.size
        return Term(rv.name, pointwise, static_shape(pointwise), cells, n_obs, distribution)
    shape = static_shape(pointwise)
    if values.size and math.prod(shape) > values.size:
        raise BayeselError(
            f"{rv.name!r} observes data of shape {values.shape} but has a likelihood of shape {shape}, so "
            "each value is counted several times. Give its parameters the shape of the data."
        )
    size = math.prod(shape)
    cells = Cells(values.astype(float), _measures(distribution, values), _units(values.size, size))
    n_obs = len(np.atleast_1d(values.squeeze())) if size == 1 else size
    return Term(rv.name, pointwise, shape, cells, n_obs, distribution)


def _units(cells: int, size: int) -> Indices:
    return np.arange(cells) * size // max(cells, 1)


def _measures(distribution: Variable, values: np.ndarray) -> np.ndarray:
    measures = np.full(values.shape, Measure.DENSITY if values.dtype.kind == "f" else Measure.MASS)
    whole, missing = whole_of_partly_observed(distribution) or (distribution, None)
    if isinstance(whole.owner.op, _HurdleRV):
        measures[values == 0] = Measure.MASS
    if isinstance(whole.owner.op, CensoredRV):
        for bound, measure in zip(whole.owner.inputs[1:], (Measure.LEFT_CENSORED, Measure.RIGHT_CENSORED), strict=True):
            if (limit := constant_value(bound)) is not None:
                if missing is not None:
                    seen = ~evaluate(missing)
                    limit = np.broadcast_to(limit, seen.shape)[seen]
                measures[values == limit] = measure
    return measures.ravel()


def _potential_terms(graph: ModelGraph, names: list[str], candidate: Candidate) -> list[Term]:
    terms = []
    for name in names:
        shape = static_shape(graph.log_densities[name])
        terms.append(Term(name, graph.log_densities[name], shape, None, math.prod(shape) if shape else None))
    if candidate.observed is None:
        return terms
    if not terms:
        raise BayeselError(
            "`observed` gives the data behind a likelihood Potential, but the model has none. Leave it out."
        )
    try:
        values = np.array(candidate.observed, dtype=float, ndmin=1)
    except (TypeError, ValueError) as error:
        raise BayeselError(f"`observed` must be one numeric array: {error}") from error
    if np.isnan(values).any():
        raise BayeselError("`observed` has missing values. Give only the values that the Potential uses.")
    sizes = [term.size for term in terms]
    pieces = (
        np.split(values, np.cumsum(sizes)[:-1]) if sum(sizes) == len(values) else np.array_split(values, len(terms))
    )
    return [
        replace(term, cells=Cells(piece, np.full(piece.size, Measure.UNKNOWN), _units(piece.size, term.size)))
        for term, piece in zip(terms, pieces, strict=True)
    ]


def _on_common_scale(term: Term, transform: Transform) -> Term:
    """The term as a density of the response before it was transformed."""
    if term.cells is None:
        raise BayeselError(
            f"response_transform needs the data behind the Potential {term.name!r}. "
            "Give them, on the model's own scale, as Candidate(observed=...)."
        )
    cells, observed = term.cells, pt.constant(term.cells.values)
    common, log_slope = evaluate(transform.backward(observed)), evaluate(transform.log_jac_det(observed))
    if common.shape != cells.values.shape or log_slope.shape != common.shape or not np.isfinite(log_slope).all():
        raise BayeselError(
            f"response_transform must act on each value of {term.name!r} separately and smoothly, "
            f"as pm.distributions.transforms.log does; {transform.name!r} does not."
        )
    continuous = np.isin(cells.measures, (Measure.DENSITY, Measure.UNKNOWN))
    correction = np.bincount(cells.units, -log_slope.ravel() * continuous, term.size).reshape(term.shape)
    return replace(term, pointwise=term.pointwise + correction, cells=replace(cells, values=common))
