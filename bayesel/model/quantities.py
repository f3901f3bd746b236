"""Parameters and Deterministics on the user's scale, by the user's labels."""

import itertools
import re
from collections.abc import Sequence

import numpy as np
from pytensor.graph.traversal import explicit_graph_inputs

from bayesel.errors import BayeselError, quoted
from bayesel.model.backend.rewriting import static_shape
from bayesel.model.labels import labelled
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array, Indices

LISTED_LABELS = 12


class Quantities:
    """The named variables, ravelled into one vector."""

    def __init__(self, subject: Subject, names: Sequence[str]) -> None:
        self._subject, graph = subject, subject.graph
        known = {parameter.name: parameter.value for parameter in subject.space.parameters}
        if unknown := [name for name in names if name not in known and name not in graph.deterministics]:
            raise BayeselError(
                f"it has no parameter {quoted(unknown)}. Choose from {quoted([*known, *graph.deterministics])}."
            )
        graphs = {name: known[name] if name in known else graph.bind([graph.deterministics[name]])[0] for name in names}
        for name, quantity in graphs.items():
            if not set(explicit_graph_inputs([quantity])) <= set(known.values()):
                raise BayeselError(f"{name!r} depends on more than the likelihood's parameters. Restrict one of those.")
        shapes = {name: static_shape(quantity) for name, quantity in graphs.items()}
        ends = np.cumsum([0, *(np.prod(shape, dtype=int) for shape in shapes.values())])
        self.size = int(ends[-1])
        self._positions = {
            name: np.arange(ends[i], ends[i + 1]).reshape(shape) for i, (name, shape) in enumerate(shapes.items())
        }
        self._program = subject.space.program(list(graphs.values()))

    def __call__(self, points: Array) -> Array:
        space = self._subject.space
        return space.join(self._program(*space.split(points))).astype(float)

    def positions(self, label: str) -> Indices:
        """Where a whole variable, or an entry such as ``beta[age]``, is in the vector."""
        name = variable_of(self._subject, label)
        if label == name:
            return self._positions[name]
        array = labelled(self._subject.graph, {name: self._positions[name]})[name]
        axes = [array.get_index(dim).astype(str).tolist() for dim in array.dims]
        # Positions serve too, except where numbers are the labels and could be mistaken for them.
        numbered = [x if any(map(str.isdigit, x)) else list(map(str, range(len(x)))) for x in axes]
        for spelling in (axes, numbered):
            for position, entry in zip(array.values.ravel(), itertools.product(*spelling), strict=True):
                if _tight(f"{name}[{','.join(entry)}]") == _tight(label):
                    return np.array(position)
        listed = [f"{name}[{', '.join(x)}]" for x in itertools.islice(itertools.product(*axes), LISTED_LABELS)]
        more = " and so on" if array.size > LISTED_LABELS else ""
        raise BayeselError(f"it has no entry {label!r}. Choose from {quoted(listed if axes else [name])}{more}.")


def variable_of(subject: Subject, label: str) -> str:
    """The variable that a label names, whose own name may hold brackets."""
    names = [*subject.graph.parameters, *subject.graph.deterministics]
    matches = [name for name in names if label == name or label.startswith(f"{name}[")]
    return max(matches, key=len, default=label.partition("[")[0])


def _tight(label: str) -> str:
    return re.sub(r"\s*([,\[\]])\s*", r"\1", label)
