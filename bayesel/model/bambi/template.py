"""The distribution of a Bambi model's response at the rows of a DataFrame."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayesel.errors import BayeselError, quoted
from bayesel.model.backend.rewriting import fold_constants, inline, static_shape, substitute, vectorise
from bayesel.model.covariates import Response
from bayesel.model.graph import Parameter
from bayesel.model.posterior import Posterior
from bayesel.model.simulation import simulator
from bayesel.model.space import Space
from bayesel.numerics.arrays import Array

EFFECTS_PER_DRAW = 5


class FormulaTemplate:
    def __init__(self, posterior: Posterior, name: str, new_groups: bool) -> None:
        translation = posterior.subject.candidate.translation
        assert translation is not None
        self._posterior, self._translation, self.name, self._new_groups = posterior, translation, name, new_groups

    @property
    def covariates(self) -> dict[str, np.ndarray]:
        return {str(name): column.to_numpy() for name, column in self._translation.covariates.items()}

    def at(self, data: Mapping[str, Any] | pd.DataFrame | None) -> Response:
        subject, added = self._posterior.subject, dict[Parameter, Parameter]()

        def new_effects(name: str, factor: str, groups: list[str]) -> Variable:
            if not self._new_groups:
                raise BayeselError(
                    f"{factor!r} has the group {quoted(groups[:5])}, which the model has not seen. If it is a new "
                    "member of the same population, predict it with average(sample_new_groups=True)."
                )
            sampled = next((key for key, shown in self._translation.reported_as.items() if shown == name), name)
            if (fitted := subject.graph.parameters.get(sampled)) is None:
                raise BayeselError(f"the prior of {name!r} gives no way to draw a new group. Drop those rows.")
            value = pt.tensor(dtype="float64", shape=(len(groups), *fitted.value.type.shape[1:]))
            free = value.type()
            added[fitted] = replace(fitted, name=f"new {sampled}", value=value, free=free, constrained=free)
            return substitute(subject.graph.bind([self._translation.model[name]]), {fitted.value: value})[0]

        response, rows = self._translation.response_at(data, new_effects)
        (distribution,) = fold_constants([subject.graph.distribution(response)])
        space, points = subject.space, self._posterior.points
        if added:
            space, points = Space([*space.parameters, *added.values()]), self._with_new_effects(added)

        def apply(function: Callable, value: Variable) -> Variable:
            if rows:
                return function(distribution, value, warn_rvs=False)
            one = distribution.type()
            return vectorise(inline([function(distribution, one, warn_rvs=False)]), {one: value[:, None]})[0]

        return Response(distribution, rows, static_shape(distribution)[1:], apply, space, points)

    def _with_new_effects(self, added: Mapping[Parameter, Parameter]) -> Array:
        """Each posterior draw several times, with effects drawn from the population that it describes."""
        space, points = self._posterior.subject.space, np.tile(self._posterior.points, (EFFECTS_PER_DRAW, 1))
        values, rng, parts = space.constrain(points), np.random.default_rng(0), [points]
        for fitted, new in added.items():
            draw, wanted = simulator([fitted.distribution], space.parameters), new.value.type.shape[0]
            rounds = range(math.ceil(wanted / fitted.value.type.shape[0]))
            parts.append(np.concatenate([draw(values, len(points), rng)[0] for _ in rounds], axis=1)[:, :wanted])
        return space.join(parts)
