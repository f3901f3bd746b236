"""A model's likelihood with its data as an input, so that other data need no new program."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Variable

from bayesel.model.backend.program import Program
from bayesel.model.backend.rewriting import simplify
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array
from bayesel.numerics.refitting import Objectives
from bayesel.numerics.target import Delegate

DIFFERENCES_SUFFICE_UP_TO = 3  # dimensions, within which building a gradient costs more than it saves


class VariedLikelihood:
    """The sum of `terms`, which are graphs of the parameters and of the vector `data`."""

    def __init__(self, subject: Subject, terms: Sequence[Variable], data: Variable) -> None:
        self._density, self._space, self._inputs = subject.density, subject.space, [*subject.space.inputs, data]
        self._total = pt.add(np.float64(0), *(term.sum() for term in simplify(self._space.bind(terms))))
        self._program = Program(self._inputs, [self._total], heavy=True)

    @property
    def differentiable(self) -> bool:
        return self._gradient_program is not None

    def value_and_gradient(self, points: Array, data: np.ndarray) -> tuple[Array, Array]:
        assert self._gradient_program is not None
        value, *parts = self._gradient_program(*self._space.split(points), data)
        return value, self._space.join(parts)

    def objectives(self, with_prior: bool = False) -> Objectives:
        """The joint density, or the likelihood over the prior's support."""

        def values(points: Array, data: np.ndarray) -> Array:
            log_prior = self._density.log_prior(points)
            (result,) = self._program(*self._space.split(np.nan_to_num(points)), data)
            result = result + log_prior if with_prior else result
            return np.where(np.isfinite(log_prior) & np.isfinite(result), result, -np.inf)

        def gradients(points: Array, data: np.ndarray) -> Array:
            _, result = self.value_and_gradient(points, data)
            result = result + self._density.gradients(points).prior if with_prior else result
            return np.where(np.isfinite(self._density.log_prior(points))[:, None], result, np.nan)

        smooth = self._space.dim > DIFFERENCES_SUFFICE_UP_TO and self.differentiable
        smooth = smooth and (not with_prior or self._density.differentiable)
        return Objectives(values, gradients if smooth else None, self._space.coordinates.transformed)

    @cached_property
    def _gradient_program(self) -> Program | None:
        try:
            return Program(self._inputs, simplify([self._total, *self._space.gradient(self._total)]), heavy=True)
        except (NotImplementedError, NullTypeGradError):
            return None


class PosteriorGiven(Delegate):
    """The model's posterior path, with other data in its likelihood."""

    def __init__(self, subject: Subject, likelihood: VariedLikelihood, data: np.ndarray) -> None:
        super().__init__(path := subject.posterior_path())
        self._log_prior, self._log_joint = path.log_prior, likelihood.objectives(with_prior=True).on(data).values

    @property
    def differentiable(self) -> bool:
        return False

    def log_densities(self, points: Array) -> tuple[Array, Array]:
        log_prior = self._log_prior(points)
        return log_prior, self._log_joint(points) - np.where(np.isfinite(log_prior), log_prior, 0)


def masked_likelihood(subject: Subject) -> VariedLikelihood:
    """Its data mark the entries of the pointwise likelihood to do without."""
    left_out = pt.tensor(dtype="bool", shape=(subject.n_units,))
    masks = split_like(left_out, [term.shape for term in subject.terms])
    terms = [pt.switch(mask, 0.0, term.pointwise) for term, mask in zip(subject.terms, masks, strict=True)]
    return VariedLikelihood(subject, terms, left_out)


def split_like(vector: Variable, shapes: Sequence[tuple[int, ...]]) -> list[Variable]:
    ends = np.cumsum([0, *(np.prod(shape, dtype=int) for shape in shapes)]).tolist()
    return [vector[ends[i] : ends[i + 1]].reshape(shape) for i, shape in enumerate(shapes)]
