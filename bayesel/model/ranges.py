"""Uniform priors, which can be made wider only by moving their bounds."""

from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pymc import Beta
from pytensor.graph import Variable

from bayesel.model.backend.program import Program
from bayesel.model.distributions import arguments
from bayesel.model.graph import Parameter, evaluate
from bayesel.model.space import Values
from bayesel.model.subject import Subject
from bayesel.model.widths import widened, with_inputs

NATURAL_LIMITS, BEYOND = (-1.0, 0.0, 1.0), 1e-3


class Range:
    """A bound stays if it is zero, or if the model is invalid beyond it, as it is for a probability above one."""

    def __init__(self, subject: Subject, parameter: Parameter, values: Values) -> None:
        self._subject, self._parameter, self._values = subject, parameter, values
        bounds = (evaluate(x).astype(float) for x in arguments(parameter.distribution))
        self._lower, self._upper = np.broadcast_arrays(*bounds)
        self._falls, self._rises = self._may_move(self._lower, -1), self._may_move(self._upper, 1)

    @property
    def moves(self) -> bool:
        return bool(np.any(self._falls | self._rises))

    def widened(self, scale: float) -> Variable | None:
        if not self.moves:
            flat = Beta.dist(1.0, 1.0, shape=self._parameter.value.type.shape)
            probability = np.all(self._lower == 0) and np.all(self._upper == 1)
            return widened(flat, scale, lambda argument: False) if probability else None
        growth = (scale - 1) * (self._upper - self._lower) / np.maximum(1.0 * self._falls + self._rises, 1)
        lower, upper = self._lower - growth * self._falls, self._upper + growth * self._rises
        return with_inputs(self._parameter.distribution, {2: pt.constant(lower), 3: pt.constant(upper)})

    def _may_move(self, bound: np.ndarray, side: int) -> np.ndarray:
        probes = [bound + side * BEYOND * (self._upper - self._lower)]
        probes += [np.array(limit + side * BEYOND) for limit in NATURAL_LIMITS if np.all(side * (limit - bound) >= 0)]
        return (bound != 0) & all(map(self._is_possible, probes))

    def _is_possible(self, value: np.ndarray) -> bool:
        name = self._parameter.name
        values = self._values | {name: np.broadcast_to(value, self._values[name].shape)}
        return bool(
            np.isfinite(self._rest_of_model(*(values[p.name] for p in self._subject.space.parameters))[0]).any()
        )

    @cached_property
    def _rest_of_model(self) -> Program:
        subject = self._subject
        names = [name for name in (*subject.space.slices, *subject.prior.potentials) if name != self._parameter.name]
        terms = [*(subject.graph.log_densities[name] for name in names), *(term.pointwise for term in subject.terms)]
        total = pt.add(np.float64(0), *(term.sum() for term in terms))
        return Program([parameter.value for parameter in subject.space.parameters], [total])
