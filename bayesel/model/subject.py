"""One model, audited and ready to be scored."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayesel.model.audit import audit_prior, potential_roles, refuse_point_masses
from bayesel.model.backend.program import Program
from bayesel.model.backend.rewriting import inline
from bayesel.model.backend.rows import take_rows
from bayesel.model.candidate import as_candidate
from bayesel.model.density import Density
from bayesel.model.frames import noise_scale
from bayesel.model.graph import ModelGraph, Parameter
from bayesel.model.likelihood import count_observations, likelihood_terms
from bayesel.model.missing import find_gaps
from bayesel.model.prior import PriorSampler, stand_in_log_density
from bayesel.model.space import Space, Values
from bayesel.numerics.arrays import Array, Indices, Mask

ORDINARY_SIZE = 15  # of a log or logit, within which floating point loses nothing
BLOCK_VALUES = 2_000_000  # draws × observations held at once


class Subject:
    """Everything that the criteria read. Building it audits the model but compiles nothing."""

    def __init__(self, model: Any) -> None:
        self.candidate = as_candidate(model)
        self.graph = graph = ModelGraph(self.candidate.model)
        roles = potential_roles(self.candidate, graph)
        self.prior = audit_prior(graph, roles)
        potentials = [name for name in graph.potentials if roles[name] == "likelihood"]
        self.likelihood_parents = graph.parents_of(
            [*(x for rv in graph.observed_rvs for x in rv.owner.inputs), *(graph.potentials[p] for p in potentials)]
        )
        self.gaps = find_gaps(graph, self.likelihood_parents | self.prior.unverified)
        self.terms = likelihood_terms(self.candidate, graph, potentials, self.gaps)
        self.n_obs = int(self.candidate.n_obs) if self.candidate.n_obs else count_observations(self.terms)
        self.n_units = sum(term.size for term in self.terms)
        # Parameters that nothing here depends on integrate to one, and are drawn afterwards.
        latent = {gaps.parameter.name for gaps in self.gaps.values() if gaps.latent}
        self.space = Space(graph.with_ancestors(self.likelihood_parents | self.prior.unverified | latent))
        for parameter in self.space.parameters:
            refuse_point_masses(parameter)

    @cached_property
    def density(self) -> Density:
        """The model's own prior and likelihood."""
        return self.density_without(None)

    def density_without(self, left_out: Mask | None) -> Density:
        """As `density`, without the marked entries of the pointwise likelihood."""
        likelihood = [] if left_out is not None and left_out.all() else self._likelihood_terms(left_out)
        return Density(self._sampler, self._whole_prior(), likelihood, self._noise)

    def log_totals(self) -> list[Variable]:
        """Graphs of the log prior, with its Jacobian, and of the log likelihood."""
        parts = self._whole_prior(), self._likelihood_terms()
        return [pt.add(np.float64(0), *(term.sum() for term in terms)) for terms in parts]

    def posterior_path(self, wide: bool = False, left_out: Mask | None = None) -> Density:
        """The posterior, split into a part that can be drawn from and a part to temper.

        With `wide`, the first part is a heavy-tailed stand-in for every parameter. `left_out` marks
        entries of the pointwise likelihood to do without.
        """
        if not wide and left_out is None:
            return self._usual_path
        sampler = PriorSampler(self.space, self.space.slices) if wide else self._sampler
        return self._path(sampler, self._likelihood_terms(left_out))

    def prior_path(self, wide: bool = False) -> Density:
        """As `posterior_path`, for the part of the prior whose integral is not known."""
        space = Space(self.graph.with_ancestors(self.unverified))
        return self._path(PriorSampler(space, space.slices if wide else ()), [])

    @cached_property
    def unverified(self) -> frozenset[str]:
        """The parameters whose prior has to be integrated numerically.

        Besides what the audit finds, a parent can make a child's prior invalid, as a normal
        prior on a scale does. That shows as ordinary draws without any density.
        """
        sampler = self._sampler
        points = sampler.trial[np.isfinite(sampler.trial).all(axis=1)]
        points = points[(np.abs(points[:, self.space.coordinates.transformed]) < ORDINARY_SIZE).all(axis=1)]
        invalid = np.isinf(self.posterior_path().log_prior(points)).any()
        found = set(self.space.slices) - set(self._densityless) if invalid else self._undrawable
        return frozenset(p.name for p in self.graph.with_ancestors(self.prior.unverified | found))

    def label(self, name: str) -> str:
        """A parameter's name as the user knows it."""
        translation = self.candidate.translation
        return name if translation is None else translation.reported_as.get(name, name)

    def estimates(self, points: Array) -> Values:
        """The parameters as the user knows them, which for a Bambi model is as Bambi reports them."""
        if (translation := self.candidate.translation) is None:
            return self.space.constrain(points)
        names = list(map(self.label, self.space.slices))
        program = self.space.program(self.graph.bind([translation.model[name] for name in names]))
        return dict(zip(names, program(*self.space.split(points)), strict=True))

    def pointwise(self, points: Array, units: Indices | None = None) -> Array:
        """The log likelihood of each point (rows) and observation (columns), over all terms in order."""
        units = np.arange(self.n_units) if units is None else units
        result, arguments, start = np.empty((len(points), len(units))), self.space.split(points), 0
        for term, program in zip(self.terms, self._pointwise_programs, strict=True):
            if (own := (start <= units) & (units < start + term.size)).any():
                width = term.size // (term.shape or (1,))[0]
                row, column = np.divmod(units[own] - start, width)
                rows, position = np.unique(row, return_inverse=True)
                values = program(*arguments, rows)[0].reshape(len(points), -1)
                if own.all() and np.array_equal(position * width + column, np.arange(values.shape[1])):
                    return values.astype(float, copy=False)  # picking columns would cost as much as computing them
                result[:, own] = values[:, position * width + column]
            start += term.size
        return result

    def by_term(self, entries: Mask) -> list[Mask]:
        """A mask over the pointwise likelihood, in the shape of each term."""
        parts = np.split(entries, np.cumsum([term.size for term in self.terms], dtype=int))
        return [part.reshape(term.shape) for term, part in zip(self.terms, parts, strict=False)]

    def pointwise_blocks(self, points: Array, entries: Indices) -> Iterator[Array]:
        """As `pointwise`, a few entries at a time, and with −inf for whatever is not finite."""
        step = max(BLOCK_VALUES // max(len(points), 1), 1)
        for start in range(0, len(entries) if len(points) else 0, step):
            block = self.pointwise(points, entries[start : start + step])
            block[~np.isfinite(block)] = -np.inf
            yield block

    def summed(self, points: Array, entries: Indices) -> Array:
        """The log likelihood of some entries together."""
        return sum((block.sum(axis=1) for block in self.pointwise_blocks(points, entries)), np.zeros(len(points)))

    @property
    def pointwise_is_shareable(self) -> bool:
        return all(program.shareable for program in self._pointwise_programs)

    @cached_property
    def _pointwise_programs(self) -> list[Program]:
        rows = pt.vector(dtype="int64")
        graphs = inline(self.density.likelihood_graphs)
        return [Program(self.space.inputs, [take_rows(pt.atleast_1d(x), rows)], [rows]) for x in graphs]

    @cached_property
    def _usual_path(self) -> Density:
        special = self._sampler.stand_ins or self.prior.potentials
        return self._path(self._sampler, self._likelihood_terms()) if special else self.density

    @cached_property
    def _sampler(self) -> PriorSampler:
        return PriorSampler(self.space, self._densityless)

    @property
    def _undrawable(self) -> set[str]:
        return self._sampler.failed

    @property
    def _noise(self) -> Variable | None:
        return noise_scale(term.distribution for term in self.terms if term.distribution is not None)

    @property
    def _densityless(self) -> list[str]:
        """Parameters whose density is part of the likelihood, so that the prior alone is flat in them."""
        return [gaps.parameter.name for gaps in self.gaps.values() if gaps.joint and gaps.latent]

    def _path(self, sampler: PriorSampler, likelihood: list[Variable]) -> Density:
        drawn, tempered = [], [*self._prior_potentials(), *likelihood]
        for parameter in sampler.space.parameters:
            if parameter.name in sampler.stand_ins:
                drawn.append(stand_in_log_density(parameter))
                tempered += [*self._prior_terms(parameter), -drawn[-1]]
            else:
                drawn += self._prior_terms(parameter)
        return Density(sampler, drawn, tempered, self._noise if likelihood else None)

    def _prior_terms(self, parameter: Parameter) -> list[Variable]:
        return [self.graph.log_densities[parameter.name], parameter.log_jacobian]

    def _whole_prior(self) -> list[Variable]:
        return [*(term for p in self.space.parameters for term in self._prior_terms(p)), *self._prior_potentials()]

    def _prior_potentials(self) -> list[Variable]:
        return [self.graph.log_densities[name] for name in self.prior.potentials]

    def _likelihood_terms(self, left_out: Mask | None = None) -> list[Variable]:
        if left_out is None:
            return [term.pointwise for term in self.terms]
        pairs = zip(self.terms, self.by_term(left_out), strict=True)
        return [pt.switch(mask, 0.0, term.pointwise) for term, mask in pairs]
