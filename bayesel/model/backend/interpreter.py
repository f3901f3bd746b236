"""Run a batched graph with NumPy, node by node."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RandomVariable

from bayesel.errors import BayeselError
from bayesel.model.backend.kernels import Kernel, kernel_for
from bayesel.model.backend.rewriting import core_op, scalar_op


class Interpreter:
    """Frees each temporary after its last use."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        nodes = list(toposort(outputs))
        variables = [*inputs, *outputs, *(x for node in nodes for x in (*node.inputs, *node.outputs))]
        slots = {variable: slot for slot, variable in enumerate(dict.fromkeys(variables))}
        self._initial = [variable.data if isinstance(variable, Constant) else None for variable in slots]
        self._outputs = [slots[output] for output in outputs]
        last_use = {slots[x]: node for node in nodes for x in node.inputs if x not in outputs}
        self.shareable = all(map(_is_stateless, nodes))
        self._steps = []
        for node in nodes:
            reads = [slots[x] for x in node.inputs]
            random = isinstance(node.op, RandomVariable)
            kernel = _sampler(node) if random else kernel_for(node)
            frees = [slot for slot in set(reads) if last_use.get(slot) is node]
            self._steps.append((node, kernel, random, reads, [slots[x] for x in node.outputs], frees))

    def __call__(self, arguments: list[np.ndarray], rng: Any, sizes: list[int] | None) -> list[np.ndarray]:
        values: list[Any] = [*arguments, *self._initial[len(arguments) :]]
        for node, kernel, random, reads, writes, frees in self._steps:
            operands = [values[slot] for slot in reads]
            if random:
                operands[0] = rng
            try:
                result = kernel(*operands)
            except MemoryError:
                raise
            except Exception as error:
                raise BayeselError(
                    f"the operation {node.op} failed with {type(error).__name__}: {error}. "
                    "Check that the model's shapes agree and that it can be evaluated wherever its prior allows."
                ) from error
            for slot, value in zip(writes, [result] if len(writes) == 1 else result, strict=True):
                values[slot] = value
                if sizes is not None:
                    sizes.append(np.size(value) if isinstance(value, np.ndarray) else 1)
            for slot in frees:
                values[slot] = None
        return [values[slot] for slot in self._outputs]


def _sampler(node: Apply) -> Kernel:
    def draw(rng: np.random.Generator, size: np.ndarray | None, *parameters: np.ndarray) -> list[Any]:
        # SciPy cannot broadcast a view of one of PyTensor's read-only constants.
        values = node.op.rng_fn(rng, *map(np.array, parameters), None if size is None else tuple(size))
        return [None, np.asarray(values, dtype=node.outputs[1].dtype)]

    return draw


def _is_stateless(node: Apply) -> bool:
    """Users' own operations need not be, nor are random draws or operations that hold a compiled function."""
    op = scalar_op(node.outputs[0]) or core_op(node)
    ours = type(op).__module__.startswith(("pytensor.", "pymc."))
    wraps = isinstance(op, FromFunctionOp | RandomVariable) or hasattr(op, "fgraph") or hasattr(op, "perform_jax")
    return ours and not wraps
