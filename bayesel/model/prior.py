"""Draws from the prior, in unconstrained space."""

from collections.abc import Iterable

import numpy as np
import pytensor.tensor as pt
from pymc import Cauchy
from pytensor.graph import Variable

from bayesel.errors import BayeselError
from bayesel.model.audit import is_improper, ordering
from bayesel.model.backend.rewriting import substitute
from bayesel.model.graph import Parameter
from bayesel.model.simulation import Simulator, simulator
from bayesel.model.space import Space, Values
from bayesel.numerics.arrays import Array, Mask

TRIAL_DRAWS, FEWEST_SURVIVORS = 2000, 0.05
STAND_IN_SCALE = 2.0


class PriorSampler:
    """Draws each parameter given its parents. `initval` plays no part.

    The parameters in `stand_ins` come from a Cauchy in unconstrained space instead. Those whose
    own prior cannot be drawn from in a first trial join them, and are listed in `failed`.
    """

    def __init__(self, space: Space, stand_ins: Iterable[str] = ()) -> None:
        self.space, self.stand_ins = space, set(stand_ins)
        self.failed: set[str] = set()
        self._programs: dict[tuple[str, bool], Simulator] = {}
        self.stand_ins |= {parameter.name for parameter in space.parameters if is_improper(parameter.distribution)}
        self.trial = self._draw(TRIAL_DRAWS, np.random.default_rng(0), trial=True)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Rows are not finite where a draw fell outside a transform's range, or floating point's."""
        return self._draw(count, rng, trial=False)

    def _draw(self, count: int, rng: np.random.Generator, trial: bool) -> Array:
        values: Values = {}
        points, alive = np.full((count, self.space.dim), np.nan), np.arange(count)
        for parameter in self.space.parameters:
            value, free, valid = self._draw_one(parameter, values, len(alive), rng)
            if trial and valid.sum() < FEWEST_SURVIVORS * len(alive):
                self.failed.add(parameter.name)
                self.stand_ins.add(parameter.name)
                value, free, valid = self._draw_one(parameter, values, len(alive), rng)
            points[alive[valid], self.space.slices[parameter.name]] = free[valid]
            values = {name: drawn[valid] for name, drawn in (values | {parameter.name: value}).items()}
            if not (alive := alive[valid]).size:
                break
        return points

    def _draw_one(
        self, parameter: Parameter, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Array, Mask]:
        key = parameter.name, parameter.name in self.stand_ins
        try:
            if key not in self._programs:
                graphs = _stand_in_draw(parameter) if key[1] else _own_draw(parameter)
                self._programs[key] = simulator(graphs, self.space.parameters)
            value, free = self._programs[key](values, count, rng)
        except (BayeselError, NotImplementedError):  # no `random` method, or a parent it cannot accept
            if key[1]:
                raise
            value = np.zeros((count, *parameter.value.type.shape), parameter.value.dtype)
            free = np.full((count, *parameter.free.type.shape), np.nan)
        free = free.reshape(count, -1)
        return value, free, np.isfinite(free).all(axis=1) & np.isfinite(value.reshape(count, -1)).all(axis=1)


def stand_in_log_density(parameter: Parameter) -> Variable:
    """Up to a constant, which cancels wherever this is used."""
    return -pt.log1p((parameter.free / STAND_IN_SCALE) ** 2)


def _stand_in_draw(parameter: Parameter) -> list[Variable]:
    free = Cauchy.dist(0.0, STAND_IN_SCALE, shape=parameter.free.type.shape)
    free = pt.round(free) if parameter.discrete else free
    return [*substitute([parameter.constrained], {parameter.free: free}), free]


def _own_draw(parameter: Parameter) -> list[Variable]:
    value = sorted_draw(parameter)
    return [value, *substitute([parameter.unconstrained], {parameter.value: value})]


def sorted_draw(parameter: Parameter) -> Variable:
    draw = pt.specify_shape(parameter.distribution, parameter.value.type.shape)
    if (chain := ordering(parameter)) is None:
        return draw
    ascending = pt.sort(draw, axis=-1)
    return ascending if chain[1].ascending else ascending[..., ::-1]
