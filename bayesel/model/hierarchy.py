"""The location and scale of priors that depend on other parameters."""

from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayesel.model.backend.program import Program
from bayesel.model.backend.rewriting import simplify
from bayesel.model.distributions import location_and_scale
from bayesel.model.space import Space
from bayesel.numerics.arrays import Array


class ModelHierarchy:
    """The `Hierarchy` of a model's parameters; `children` is empty if it has none."""

    def __init__(self, space: Space) -> None:
        self._space = space
        locations, log_scales, columns, depths = [], [], [], {}
        for parameter in space.parameters:
            transform = parameter.transform and parameter.transform.name
            frame = location_and_scale(parameter.distribution, transform, parameter.value) if parameter.parents else None
            depths[parameter.name] = max((depths[name] for name in parameter.parents), default=0) + bool(frame)
            if frame is not None:
                depths[parameter.name] += parameter.value in ancestors([frame[0]])
                blank = np.zeros(parameter.free.type.shape)
                locations.append((frame[0] + blank).ravel())
                log_scales.append((pt.log(frame[1].astype("float64")) + blank).ravel())
                columns += range(space.dim)[space.slices[parameter.name]]
        self.children = np.array(columns, dtype=np.intp)
        self.depth = max(depths.values(), default=0)
        self._parts = locations, log_scales

    def frame(self, points: Array) -> tuple[Array, Array]:
        location, log_scale = self._frame(*self._space.split(points))
        return location, log_scale

    def pull_back(self, points: Array, by_location: Array, by_log_scale: Array) -> Array:
        return self._space.join(self._pull_back(*self._space.split(points), by_location, by_log_scale))

    @cached_property
    def _graphs(self) -> list[Variable]:
        return simplify(self._space.bind([pt.concatenate(parts) for parts in self._parts]))

    @cached_property
    def _frame(self) -> Program:
        return Program(self._space.inputs, self._graphs)

    @cached_property
    def _pull_back(self) -> Program:
        slopes = [pt.tensor(shape=self.children.shape) for _ in self._graphs]
        weighted = sum((slope * graph).sum() for slope, graph in zip(slopes, self._graphs, strict=True))
        return Program([*self._space.inputs, *slopes], simplify(self._space.gradient(weighted)))
