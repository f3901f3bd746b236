"""Find the members of a hierarchy, whether it is written in centred or non-centred form."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayesel.model.backend.program import Program
from bayesel.model.backend.rewriting import simplify
from bayesel.model.frames import location_and_scale
from bayesel.model.non_centred import non_centred_frames
from bayesel.model.space import Space
from bayesel.numerics.arrays import Array
from bayesel.numerics.target import Frames


class ModelHierarchy:
    """The `Hierarchy` of a model's parameters; `children` is empty if it has none."""

    def __init__(self, space: Space, densities: Sequence[Variable], noise: Variable | None) -> None:
        self._space, frames, depths = space, {}, dict[str, int]()
        for parameter in space.parameters:
            depths[parameter.name] = max((depths[name] for name in parameter.parents), default=0)
            transform = parameter.transform and parameter.transform.name
            if parameter.parents and (frame := location_and_scale(parameter.distribution, transform, parameter.value)):
                frames[parameter] = frame
                depths[parameter.name] += 1 + frame.steps
        scaled = non_centred_frames(space.parameters, densities)
        frames |= scaled
        self._frames = frames
        usable = noise is not None and {parameter.value for parameter in frames}.isdisjoint(ancestors([noise]))
        self._noise = pt.as_tensor(noise if usable else 1.0).astype("float64")
        self.depth = max(depths.values(), default=0) + max((1 + frame.steps for frame in scaled.values()), default=0)
        columns = [np.arange(space.dim)[space.slices[parameter.name]] for parameter in frames]
        self.children = np.concatenate([np.empty(0, np.intp), *columns])
        self.non_centred = np.repeat([parameter in scaled for parameter in frames], list(map(len, columns)))

    def frame(self, points: Array) -> Frames:
        return Frames(*self._frame(*self._space.split(points)))

    def pull_back(self, points: Array, slopes: Frames) -> Array:
        return self._space.join(self._pull_back(*self._space.split(points), *slopes))

    @cached_property
    def _graphs(self) -> list[Variable]:
        locations, log_scales = [], []
        for parameter, (location, scale, _) in self._frames.items():
            blank = np.zeros(parameter.free.type.shape)
            locations.append((location + blank).ravel())
            log_scales.append((pt.log(scale.astype("float64")) + blank).ravel())
        graphs = [pt.concatenate(locations), pt.concatenate(log_scales), pt.log(self._noise)[None]]
        return simplify(self._space.bind(graphs))

    @cached_property
    def _frame(self) -> Program:
        return Program(self._space.inputs, self._graphs)

    @cached_property
    def _pull_back(self) -> Program:
        slopes = [pt.tensor(shape=shape) for shape in (self.children.shape, self.children.shape, (1,))]
        weighted = sum((slope * graph).sum() for slope, graph in zip(slopes, self._graphs, strict=True))
        return Program([*self._space.inputs, *slopes], simplify(self._space.gradient(weighted)))
