"""One model, audited and ready to be scored."""

from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesel.model.audit import audit_prior, potential_roles, refuse_point_masses
from bayesel.model.backend.program import Program
from bayesel.model.backend.rewriting import inline
from bayesel.model.backend.rows import take_rows
from bayesel.model.candidate import as_candidate
from bayesel.model.density import Density
from bayesel.model.graph import ModelGraph
from bayesel.model.likelihood import count_observations, likelihood_terms
from bayesel.model.missing import find_gaps
from bayesel.model.prior import PriorSampler
from bayesel.model.space import Space
from bayesel.numerics.arrays import Array, Indices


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
        self.sampler = PriorSampler(self.space)

    @cached_property
    def density(self) -> Density:
        return self._density(self.space, with_likelihood=True)

    def prior_density(self, names: frozenset[str]) -> Density:
        """The prior of some parameters and their ancestors, without any likelihood."""
        return self._density(Space(self.graph.with_ancestors(names)), with_likelihood=False)

    @property
    def densityless(self) -> list[str]:
        """Parameters whose density is part of the likelihood, so that the prior alone is flat in them."""
        return [gaps.parameter.name for gaps in self.gaps.values() if gaps.joint and gaps.latent]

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
                result[:, own] = values[:, position * width + column]
            start += term.size
        return result

    @cached_property
    def _pointwise_programs(self) -> list[Program]:
        rows = pt.vector(dtype="int64")
        graphs = inline(self.density.likelihood_graphs)
        return [Program(self.space.inputs, [take_rows(pt.atleast_1d(x), rows)], [rows]) for x in graphs]

    def _density(self, space: Space, with_likelihood: bool) -> Density:
        prior = [self.graph.log_densities[name] for name in (*space.slices, *self.prior.potentials)]
        return Density(space, prior, [term.pointwise for term in self.terms] if with_likelihood else [])
