"""Simulate a model's responses, and score other responses than the recorded ones.

A data set is one row of all the observed cells, ravelled in order, on the common scale.
Covariates stay as they are, and so do the places of missing values.
"""

from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors

from bayesel.errors import BayeselError, UndefinedScoreError, quoted
from bayesel.model.backend.rewriting import substitute
from bayesel.model.likelihood import Term
from bayesel.model.simulation import Simulator, simulator
from bayesel.model.subject import Subject
from bayesel.model.variation import VariedLikelihood, split_like
from bayesel.numerics.arrays import Array


class Responses:
    def __init__(self, subject: Subject) -> None:
        if hidden := [term.name for term in subject.terms if term.distribution is None]:
            raise UndefinedScoreError(
                f"new data cannot be simulated, because {quoted(hidden)} is a Potential. State the likelihood as "
                "a distribution, for instance a pm.CustomDist with `logp` and `random`."
            )
        self._subject, self._transform = subject, subject.candidate.response_transform
        self.recorded = np.concatenate([term.cells.values.ravel() for term in subject.terms if term.cells])

    def simulate(self, points: Array, rng: np.random.Generator) -> Array:
        """One data set for each point."""
        space = self._subject.space
        try:
            return space.join(self._simulator(space.constrain(points), len(points), rng)).astype(float)
        except (BayeselError, NotImplementedError) as error:
            names = quoted(term.name for term in self._subject.terms)
            raise UndefinedScoreError(
                f"new values of {names} cannot be simulated. A pm.CustomDist needs `random` or `dist`. ({error})"
            ) from error

    @cached_property
    def likelihood(self) -> VariedLikelihood:
        subject, data = self._subject, pt.tensor(dtype="float64", shape=self.recorded.shape)
        recorded = [subject.graph.responses[term.name] for term in subject.terms]
        replacements, corrections = dict[Variable, Variable](), []
        for term, old, new in zip(subject.terms, recorded, split_like(data, [x.shape for x in recorded]), strict=True):
            if self._transform is not None:
                new = self._transform.forward(new)
                if old.dtype.kind == "f":  # the term holds the Jacobian at the recorded values
                    corrections.append(self._transform.log_jac_det(pt.constant(old)) - self._transform.log_jac_det(new))
            replacements |= self._replacing(term, new if old.dtype.kind == "f" else pt.round(new))
        terms = substitute([term.pointwise for term in subject.terms], replacements)
        return VariedLikelihood(subject, [*terms, *corrections], data)

    @cached_property
    def _simulator(self) -> Simulator:
        drawn: list[Variable] = []
        replacements: dict[Variable, Variable] = {}
        for term in self._subject.terms:  # in order, since one response may be a covariate of the next
            (draw,) = substitute([term.distribution], replacements)
            drawn.append(pt.specify_shape(draw, self._subject.graph.responses[term.name].shape))
            replacements |= self._replacing(term, drawn[-1])
        outputs = drawn if self._transform is None else list(map(self._transform.backward, drawn))
        return simulator(outputs, self._subject.space.parameters)

    def _replacing(self, term: Term, new: Variable) -> dict[Variable, Variable]:
        """The constants that stand for a term's response, each with its counterpart made from `new`."""
        graph, gaps = self._subject.graph, self._subject.gaps.get(term.name)
        constant = graph.response_constants[term.name]
        replacements = {constant: new.astype(constant.dtype)}
        if gaps is not None and gaps.marginalised:  # the density reads whole rows, padded with zeros
            padded = np.zeros(gaps.mask.shape)
            padded[~gaps.mask] = constant.data
            for used in ancestors([term.pointwise]):
                if isinstance(used, Constant) and np.array_equal(used.data, padded):
                    replacements[used] = pt.zeros(padded.shape)[np.nonzero(~gaps.mask)].set(new)
        if replacements.keys().isdisjoint(ancestors([term.pointwise])):
            raise UndefinedScoreError(f"the density of {term.name!r} does not read its observed values.")
        return replacements
