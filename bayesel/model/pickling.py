"""Pack work that holds PyTensor graphs, to send it to a worker. Saved files never use this."""

import copyreg
import io
from collections.abc import Sequence
from typing import Any

import cloudpickle
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort


def pickled(value: object) -> bytes:
    """Functions and classes of a notebook or script travel by value."""
    buffer = io.BytesIO()
    _GraphPickler(buffer).dump(value)
    return buffer.getvalue()


class _GraphPickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._ordered: set[Variable] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FromFunctionOp):  # its own way is by name, which a worker may not know
            return copyreg.__newobj__, (type(value),), vars(value)  # type: ignore[attr-defined]
        if type(value) is Apply and value.outputs[0] not in self._ordered:
            # Inputs first: from the outputs, a graph of a few hundred steps would exhaust the stack.
            nodes = list(toposort(value.outputs, blockers=self._ordered))
            self._ordered.update(output for node in nodes for output in node.outputs)
            return _last, (nodes,)
        return super().reducer_override(value)


def _last(nodes: Sequence[Apply]) -> Apply:
    return nodes[-1]
