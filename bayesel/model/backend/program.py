"""A graph of one point, run on many points in chunks.

The batched graph is interpreted with NumPy, so there is no compiler to wait for. Only a graph
with loops, or with shapes that vary between points, is compiled with Numba.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.conditional.op import IfElse
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.scalar.loop import ScalarLoop
from pytensor.scan.op import Scan
from pytensor.tensor.basic import Alloc, ARange, Nonzero
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor, IncSubtensor, Subtensor

from bayesel.errors import BayeselError
from bayesel.model.backend.indexing import has_fixed_shape
from bayesel.model.backend.kernels import Kernel, kernel_for
from bayesel.model.backend.rewriting import core_op, fold_constants, inline, rebuild, scalar_op, tidy, vectorise

CHUNK_ELEMENTS = 2**16  # the largest temporary; a few of these fit in a core's cache
MAX_CHUNK_ELEMENTS = 2**21
MIN_CHUNK = 8  # fewer points would turn matrix products into memory-bound vector products


class NotBatchableError(Exception):
    """The graph has no batched NumPy form."""


class Program:
    """`outputs` as a function of `inputs`, which gain a leading batch axis, and then of `shared`."""

    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], shared: Sequence[Variable] = ()
    ) -> None:
        self._count, self._definition = len(inputs), (inputs, outputs, shared)
        self._sizes: dict[tuple, tuple[int, int]] = {}
        outputs = tidy(rebuild(inline(outputs), {}, _evaluate_both_branches))
        batched = [pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape)) for x in inputs]
        self._core_ndims = [output.ndim for output in outputs]
        self._run: Callable[..., list[np.ndarray]]
        try:
            self._run = _Interpreter([*batched, *shared], _vectorised(outputs, inputs, batched))
        except NotBatchableError:
            if any(isinstance(variable.type, RandomType) for variable in ancestors(outputs)):
                raise
            self._run = _compiled_loop(inputs, outputs, batched, shared)

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, self._definition  # kernels cannot be pickled, so a worker makes its own

    def __call__(self, *arguments: np.ndarray, rng: np.random.Generator | None = None) -> list[np.ndarray]:
        pieces = list(self.chunks(*arguments, rng=rng))
        return [np.concatenate(output) for output in zip(*pieces, strict=True)]

    def chunks(self, *arguments: np.ndarray, rng: np.random.Generator | None = None) -> Iterator[list[np.ndarray]]:
        """The outputs for a few points at a time, so that callers can reduce them as they come."""
        batched, shared = arguments[: self._count], arguments[self._count :]
        largest, _ = self._measure(batched, shared)
        step = max(CHUNK_ELEMENTS // largest, min(MIN_CHUNK, MAX_CHUNK_ELEMENTS // largest), 1)
        for start in range(0, max(len(batched[0]), 1), step):
            yield self._evaluate([x[start : start + step] for x in batched], shared, rng)

    def work(self, *arguments: np.ndarray) -> int:
        """The number of array elements computed for each point: a cost that no clock affects."""
        return self._measure(arguments[: self._count], arguments[self._count :])[1]

    def _evaluate(
        self, batched: Sequence[np.ndarray], shared: Sequence[np.ndarray], rng: Any, sizes: list[int] | None = None
    ) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            results = self._run([*batched, *shared], rng, sizes)
        count = len(batched[0])
        return [
            result if result.ndim > ndim and len(result) == count else _repeated(result, ndim, count)
            for result, ndim in zip(map(np.asarray, results), self._core_ndims, strict=True)
        ]

    def _measure(self, batched: Sequence[np.ndarray], shared: Sequence[np.ndarray]) -> tuple[int, int]:
        key = tuple(np.shape(x) for x in shared)
        if key not in self._sizes and len(batched[0]):
            sizes: list[list[int]] = [[], []]
            for copies, recorded in enumerate(sizes, start=1):
                self._evaluate([x[[0] * copies] for x in batched], shared, np.random.default_rng(0), recorded)
            growth = np.subtract(sizes[1], sizes[0])
            self._sizes[key] = int(growth.max(initial=1)), int(growth.sum())
        return self._sizes.get(key, (1, 1))


def _repeated(result: np.ndarray, core_ndim: int, count: int) -> np.ndarray:
    return np.broadcast_to(result, (count, *result.shape[result.ndim - core_ndim :]))


def _evaluate_both_branches(node: Apply, inputs: list[Variable]) -> list[Variable] | None:
    if not isinstance(node.op, IfElse):
        return None
    condition, *branches = inputs
    count = len(node.outputs)
    return [pt.switch(condition, a, b) for a, b in zip(branches[:count], branches[count:], strict=True)]


def _vectorised(outputs: list[Variable], inputs: Sequence[Variable], batched: list[Variable]) -> list[Variable]:
    try:
        results = vectorise(outputs, dict(zip(inputs, batched, strict=True)))
    except (NotImplementedError, TypeError) as error:
        raise NotBatchableError(str(error)) from error
    for node in toposort(results):
        op = core_op(node)
        if isinstance(op, Scan) or isinstance(scalar_op(node.outputs[0]), ScalarLoop):
            raise NotBatchableError("a loop")
        if isinstance(node.op, Blockwise):
            indexes = isinstance(op, Subtensor | AdvancedSubtensor | IncSubtensor | AdvancedIncSubtensor)
            if isinstance(op, ARange | Nonzero | Alloc) or (indexes and not has_fixed_shape(node)):
                raise NotBatchableError("a shape that depends on the parameters")
    return fold_constants(results)


class _Interpreter:
    """Runs a graph node by node, freeing each temporary after its last use."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        nodes = list(toposort(outputs))
        variables = [*inputs, *outputs, *(x for node in nodes for x in (*node.inputs, *node.outputs))]
        slots = {variable: slot for slot, variable in enumerate(dict.fromkeys(variables))}
        self._initial = [variable.data if isinstance(variable, Constant) else None for variable in slots]
        self._outputs = [slots[output] for output in outputs]
        last_use = {slots[x]: node for node in nodes for x in node.inputs if x not in outputs}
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


def _compiled_loop(
    inputs: Sequence[Variable], outputs: list[Variable], batched: list[Variable], shared: Sequence[Variable]
) -> Callable[..., list[np.ndarray]]:
    core = OpFromGraph([*inputs, *shared], outputs, on_unused_input="ignore")
    looped = vectorize_graph(core(*inputs, *shared, return_list=True), dict(zip(inputs, batched, strict=True)))
    function = pytensor.function([*batched, *shared], looped, mode="NUMBA", on_unused_input="ignore")
    elements = sum(np.size(x.data) for x in ancestors(outputs) if isinstance(x, Constant))

    def run(arguments: list[np.ndarray], rng: Any, sizes: list[int] | None) -> list[np.ndarray]:
        results = function(*arguments)
        if sizes is not None:
            sizes += [elements * len(arguments[0])] * 10 + [result.size for result in results]
        return results

    return run
