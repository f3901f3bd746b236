"""A graph of one point, run on many points in chunks.

The batched graph is interpreted with NumPy, so there is no compiler to wait for. Only a graph
with loops, or with shapes that vary between points, is compiled with Numba. Threads share out
the chunks, whose bounds depend on the graph alone, so their number changes no result.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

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
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor, IncSubtensor, Subtensor

from bayesel.model.backend.hardware import current
from bayesel.model.backend.indexing import has_fixed_shape
from bayesel.model.backend.interpreter import Interpreter
from bayesel.model.backend.rewriting import core_op, fold_constants, inline, rebuild, scalar_op, tidy, vectorise

CHUNK_ELEMENTS = 2**16  # the largest temporary; a few of these fit in a core's cache
MAX_CHUNK_ELEMENTS = 2**21
BUFFER_ELEMENTS = 256  # NumPy copies broadcast rows shorter than its buffer, which doubles the cost of an operation
MIN_CHUNK = 8  # fewer points would turn matrix products into memory-bound vector products
# Between operations Python runs one thread at a time. Measured: k threads pay once the mean operation has k² times
# this many elements, and each needs enough work to be worth waking.
OPERATION_ELEMENTS, THREAD_ELEMENTS = 2000, 500_000
LIGHT_BELOW = 4000  # elements for each point; the sampler around such a program costs more than threads could save
MOST_STRETCH, FEWEST_ROWS = 4, 256


class Cost(NamedTuple):
    """In array elements, for each point."""

    largest: int = 1
    total: int = 1
    mean: float = 1


class NotBatchableError(Exception):
    """The graph has no batched NumPy form."""


class Program:
    """`outputs` as a function of `inputs`, which gain a leading batch axis, and then of `shared`.

    A `heavy` program, which has nothing shared, is run by JAX when that is the back end.
    """

    def __init__(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        shared: Sequence[Variable] = (),
        heavy: bool = False,
    ) -> None:
        self._count, self._definition = len(inputs), (inputs, outputs, shared, heavy)
        self._costs: dict[tuple, Cost] = {}
        outputs = tidy(rebuild(inline(outputs), {}, _evaluate_both_branches))
        # PyTensor cannot hand JAX the series behind some gradients, such as a censored gamma's.
        self._heavy = heavy and not any(isinstance(scalar_op(x), ScalarLoop) for x in ancestors(outputs))
        self._graph = inputs, outputs
        self._jitted: Callable[[Sequence[np.ndarray]], list[np.ndarray]] | None = None
        batched = [pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape)) for x in inputs]
        self._core_ndims = [output.ndim for output in outputs]
        self._run: Callable[..., list[np.ndarray]]
        try:
            self._run = Interpreter([*batched, *shared], _vectorised(outputs, inputs, batched))
        except NotBatchableError:
            if any(isinstance(variable.type, RandomType) for variable in ancestors(outputs)):
                raise
            self._run = _compiled_loop(inputs, outputs, batched, shared)

    @property
    def shareable(self) -> bool:
        """Whether several threads may run it at once."""
        return isinstance(self._run, Interpreter) and self._run.shareable

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, self._definition  # kernels cannot be pickled, so a worker makes its own

    def __call__(self, *arguments: np.ndarray, rng: np.random.Generator | None = None) -> list[np.ndarray]:
        batched, shared, threads = arguments[: self._count], arguments[self._count :], current()
        cost, count = self._cost(batched, shared), len(batched[0])
        if self._heavy and count and threads.hardware.backend == "jax":
            from bayesel.model.backend.jitted import Jitted  # imports JAX, which is optional

            self._jitted = self._jitted or Jitted(*self._graph, cost.largest)
            return self._jitted(batched)
        parts = self._chunks(count, cost)
        useful = min((parts[0].stop * cost.mean / OPERATION_ELEMENTS) ** 0.5, count * cost.total / THREAD_ELEMENTS)
        most = int(useful) if self.shareable and cost.total >= LIGHT_BELOW else 1
        pieces = threads.map(lambda part: self._evaluate([x[part] for x in batched], shared, rng), parts, most)
        return [np.concatenate(output) for output in zip(*pieces, strict=True)]

    def chunks(self, *arguments: np.ndarray, rng: np.random.Generator | None = None) -> Iterator[list[np.ndarray]]:
        """The outputs for a few points at a time, so that callers can reduce them as they come."""
        batched, shared = arguments[: self._count], arguments[self._count :]
        for part in self._chunks(len(batched[0]), self._cost(batched, shared)):
            yield self._evaluate([x[part] for x in batched], shared, rng)

    def work(self, *arguments: np.ndarray) -> int:
        """The number of array elements computed for each point: a cost that no clock affects."""
        return self._cost(arguments[: self._count], arguments[self._count :]).total

    def _evaluate(
        self, batched: Sequence[np.ndarray], shared: Sequence[np.ndarray], rng: Any, sizes: list[int] | None = None
    ) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            np.setbufsize(BUFFER_ELEMENTS)  # restored with the error state
            results = self._run([*batched, *shared], rng, sizes)
        count = len(batched[0])
        return [
            result if result.ndim > ndim and len(result) == count else _repeated(result, ndim, count)
            for result, ndim in zip(map(np.asarray, results), self._core_ndims, strict=True)
        ]

    def _cost(self, batched: Sequence[np.ndarray], shared: Sequence[np.ndarray]) -> Cost:
        key = tuple(np.shape(x) for x in shared)
        if key not in self._costs and len(batched[0]):
            sizes: list[list[int]] = [[], []]
            for copies, recorded in enumerate(sizes, start=1):
                self._evaluate([x[[0] * copies] for x in batched], shared, np.random.default_rng(0), recorded)
            growth = np.subtract(sizes[1], sizes[0])
            self._costs[key] = Cost(int(growth.max(initial=1)), int(growth.sum()), growth.sum() / max(len(growth), 1))
        return self._costs.get(key, Cost())

    def _chunks(self, count: int, cost: Cost) -> list[slice]:
        step = CHUNK_ELEMENTS // cost.largest
        if self._heavy and cost.largest >= FEWEST_ROWS:  # many scalar operations beside a few large ones stall threads
            step = int(np.clip(16 * OPERATION_ELEMENTS / cost.mean, step, MOST_STRETCH * step))
        step = max(step, min(MIN_CHUNK, MAX_CHUNK_ELEMENTS // cost.largest), 1)
        return [slice(start, start + step) for start in range(0, max(count, 1), step)]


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
