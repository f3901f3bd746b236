"""The layout of parameters in one unconstrained vector."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayesel.model.backend.program import Program
from bayesel.model.backend.rewriting import simplify, substitute
from bayesel.model.distributions import integer_bounds
from bayesel.model.graph import Parameter, evaluate
from bayesel.numerics.arrays import Array
from bayesel.numerics.target import Coordinates

type Values = dict[str, np.ndarray]
"""Parameters on the user's scale by name, each with a leading axis of draws."""


class Space:
    """Points are rows of floats; discrete parameters are held as whole numbers."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = list(parameters)
        ends = np.cumsum([0, *(math.prod(parameter.free.type.shape) for parameter in parameters)])
        self.slices = {p.name: slice(ends[i], ends[i + 1]) for i, p in enumerate(parameters)}
        self.dim = int(ends[-1])
        # The first input carries the batch size even when there are no parameters.
        self.inputs = [pt.scalar(), *(parameter.free for parameter in parameters)]
        self._constrained: dict[Variable, Variable] = {}
        for parameter in parameters:
            (self._constrained[parameter.value],) = substitute([parameter.constrained], self._constrained)

    def bind(self, graphs: Sequence[Variable]) -> list[Variable]:
        """Graphs of the parameters' values, restated in terms of `inputs`."""
        return substitute(graphs, self._constrained)

    def program(self, graphs: Sequence[Variable], shared: Sequence[Variable] = ()) -> Program:
        return Program(self.inputs, simplify(self.bind(graphs)), shared)

    def gradient(self, scalar: Variable) -> list[Variable]:
        """The gradient of a bound graph, a part for each parameter; zero for the discrete ones."""
        smooth = [parameter.free for parameter in self.parameters if not parameter.discrete]
        slopes = dict(zip(smooth, pt.grad(scalar, smooth, disconnected_inputs="ignore"), strict=True))
        return [slopes.get(p.free, pt.zeros(p.free.type.shape)) for p in self.parameters]

    def split(self, points: Array) -> list[Array]:
        """The arguments that a program over `inputs` takes."""
        parts = [
            np.ascontiguousarray(points[:, self.slices[p.name]]).reshape(len(points), *p.free.type.shape)
            for p in self.parameters
        ]
        return [np.zeros(len(points)), *parts]

    def join(self, parts: Sequence[np.ndarray]) -> Array:
        return np.concatenate([part.reshape(len(part), math.prod(part.shape[1:])) for part in parts], axis=1)

    def constrain(self, points: Array) -> Values:
        if not self.parameters:
            return {}
        return dict(zip(self.slices, self._to_values(*self.split(points)), strict=True))

    def unconstrain(self, values: Mapping[str, np.ndarray]) -> Array:
        return self.join(self._from_values(*(values[p.name].astype(p.value.dtype) for p in self.parameters)))

    def log_jacobian(self, points: Array) -> Array:
        """Of `constrain`, in the measure of the priors' densities."""
        return self.program([pt.add(np.float64(0), *(p.log_jacobian for p in self.parameters))])(*self.split(points))[0]

    @cached_property
    def coordinates(self) -> Coordinates:
        discrete, transformed = np.zeros(self.dim, bool), np.zeros(self.dim, bool)
        lower, upper = np.full(self.dim, -np.inf), np.full(self.dim, np.inf)
        for parameter in self.parameters:
            part = self.slices[parameter.name]
            discrete[part] = parameter.discrete
            transformed[part] = parameter.transform is not None and parameter.transform.name != "zerosum"
            if parameter.discrete:
                for limits, bound in zip((lower, upper), integer_bounds(parameter.distribution), strict=True):
                    (bound,) = simplify([pt.as_tensor(bound)])
                    if self._constrained.keys().isdisjoint(ancestors([bound])):
                        limits[part] = np.broadcast_to(evaluate(bound), parameter.free.type.shape).ravel()
        owners = [name for name, part in self.slices.items() for _ in range(part.start, part.stop)]
        return Coordinates(discrete, lower, upper, transformed, tuple(owners))

    @cached_property
    def _to_values(self) -> Program:
        return self.program([parameter.value for parameter in self.parameters])

    @cached_property
    def _from_values(self) -> Program:
        return Program([p.value for p in self.parameters], simplify([p.unconstrained for p in self.parameters]))
