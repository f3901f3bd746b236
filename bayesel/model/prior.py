"""Draws from the prior, in unconstrained space."""

from functools import cache

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayesel.errors import BayeselError
from bayesel.model.audit import IMPROPER, ordering
from bayesel.model.backend.program import Program
from bayesel.model.backend.rewriting import substitute
from bayesel.model.distributions import nested_ops
from bayesel.model.graph import Parameter
from bayesel.model.simulation import Simulator, simulator
from bayesel.model.space import Space
from bayesel.numerics.arrays import Array


class PriorSampler:
    """Draws each parameter given its parents. `initval` plays no part."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._simulator = cache(self._make_simulator)
        self._constrainer = cache(self._make_constrainer)
        self.undrawable = {
            parameter.name
            for parameter in space.parameters
            if any(isinstance(op, IMPROPER) for op in nested_ops(parameter.distribution))
        }

    def draw(
        self, count: int, rng: np.random.Generator, given: dict[str, Array] | None = None, rough: bool = False
    ) -> Array:
        """Rows are not finite where a draw failed, unless `rough`, which scatters a guess there.

        `given` holds unconstrained values to use for some parameters.
        """
        values: dict[str, np.ndarray] = {}
        points, alive = np.full((count, self._space.dim), np.nan), np.ones(count, bool)
        for parameter in self._space.parameters:
            block = points[:, self._space.slices[parameter.name]]
            value = np.zeros((count, *parameter.value.type.shape), parameter.value.dtype)
            if given and parameter.name in given:
                block[:] = given[parameter.name]
            elif drawn := self._forward(parameter, {name: x[alive] for name, x in values.items()}, alive.sum(), rng):
                value[alive], block[alive] = drawn[0], drawn[1].reshape(alive.sum(), -1)
            supplied = bool(given and parameter.name in given)
            if rough and not (finite := np.isfinite(block)).all():
                guess = rng.standard_t(2, block.shape)
                block[~finite], supplied = (guess.round() if parameter.discrete else guess)[~finite], True
            if supplied:
                parents = [values[name] for name in sorted(parameter.parents)]
                (value,) = self._constrainer(parameter)(block.reshape(count, *parameter.free.type.shape), *parents)
            values[parameter.name] = value
            alive &= np.isfinite(block).all(axis=1) & np.isfinite(value.reshape(count, -1)).all(axis=1)
        return points

    def _forward(
        self, parameter: Parameter, values: dict[str, np.ndarray], count: int, rng: np.random.Generator
    ) -> list[np.ndarray] | None:
        if parameter.name in self.undrawable or not count:
            return None
        try:
            return self._simulator(parameter)(values, count, rng)
        except (BayeselError, NotImplementedError):  # no `random` method, or invalid parents
            self.undrawable.add(parameter.name)
            return None

    def _make_simulator(self, parameter: Parameter) -> Simulator:
        value = _sorted_draw(parameter)
        (free,) = substitute([parameter.unconstrained], {parameter.value: value})
        return simulator([value, free], self._space.parameters)

    def _make_constrainer(self, parameter: Parameter) -> Program:
        by_name = {other.name: other.value for other in self._space.parameters}
        return Program([parameter.free, *(by_name[name] for name in sorted(parameter.parents))], [parameter.constrained])


def _sorted_draw(parameter: Parameter) -> Variable:
    draw = pt.specify_shape(parameter.distribution, parameter.value.type.shape)
    if (chain := ordering(parameter)) is None:
        return draw
    ascending = pt.sort(draw, axis=-1)
    return ascending if chain[1].ascending else ascending[..., ::-1]
