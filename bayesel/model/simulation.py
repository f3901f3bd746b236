"""Forward draws from a model's distributions, a batch at a time."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_with_updates
from pymc.pytensorf import constant_fold, find_rng_nodes, reseed_rngs
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable

from bayesel.model.backend.program import NotBatchableError, Program
from bayesel.model.backend.rewriting import inline, rebuild, substitute, tidy
from bayesel.model.graph import Parameter

MAX_UNROLLED_STEPS = 500

type Simulator = Callable[[Mapping[str, np.ndarray], int, np.random.Generator], list[np.ndarray]]
"""Takes the parameters' values, the number of draws and a generator."""


def simulator(outputs: Sequence[Variable], parameters: Sequence[Parameter]) -> Simulator:
    """Draws of random `outputs`, one for each draw of the `parameters` that they use."""
    used = set(ancestors(outputs))
    parents = [parameter for parameter in parameters if parameter.value in used]
    inputs, zero = [parent.value for parent in parents], pt.scalar(dtype="int8")

    def batched(node: Apply, operands: list[Variable]) -> Sequence[Variable] | None:
        if not isinstance(node.op, RandomVariable):
            return None
        if len(operands) < 3:
            raise NotBatchableError("a distribution without parameters")
        rng, size, first, *others = operands
        if not isinstance(size, Constant):
            size = pt.constant(constant_fold([size])[0])
        # Depending on a batched zero gives each point of the batch its own draw.
        return node.op.make_node(rng, size, first + zero, *others).outputs

    try:
        unrolled = rebuild(tidy(inline(outputs)), {}, _unrolled)
        program = Program([zero, *inputs], rebuild(tidy(inline(unrolled)), {}, batched))
    except NotBatchableError:
        return _one_at_a_time(outputs, parents)

    def draw(values: Mapping[str, np.ndarray], count: int, rng: np.random.Generator) -> list[np.ndarray]:
        given = [values[parent.name] for parent in parents]
        return program(np.zeros(count, "int8"), *given, rng=rng)

    return draw


def _unrolled(node: Apply, inputs: list[Variable]) -> list[Variable] | None:
    """A loop of known length, as LKJ and AR draw with, written out step by step."""
    op, steps = node.op, inputs[0] if inputs else None
    if not isinstance(op, Scan) or op.info.as_while or not isinstance(steps, Constant):
        return None
    if op.info.n_mit_mot or op.info.n_nit_sot or steps.data > MAX_UNROLLED_STEPS:
        return None
    lags = op.info.mit_sot_in_slices + op.info.sit_sot_in_slices
    buffers = [*op.outer_mitsot(inputs), *op.outer_sitsot(inputs)]
    histories = [[buffer[i] for i in range(-min(lag))] for buffer, lag in zip(buffers, lags, strict=True)]
    carried = op.outer_untraced_sit_sot(inputs)
    for step in range(int(steps.data)):
        past = [history[back] for history, lag in zip(histories, lags, strict=True) for back in lag]
        operands = [*(x[step] for x in op.outer_seqs(inputs)), *past, *carried, *op.outer_non_seqs(inputs)]
        results = op.fgraph.bind(dict(zip(op.fgraph.inputs, operands, strict=True)))
        for history, result in zip(histories, results, strict=False):
            history.append(result)
        carried = results[len(histories) :]
    return [*(pt.stack(history) for history in histories), *carried]


def _one_at_a_time(outputs: Sequence[Variable], parents: Sequence[Parameter]) -> Simulator:
    """For distributions that draw with a long or open-ended loop."""
    # Fresh generators, so that the state of the user's model is left alone.
    own = {rng: pt.random.shared_rng(seed=0) for rng in find_rng_nodes(list(outputs))}
    inputs = [parent.value for parent in parents]
    function = compile_with_updates(inputs, substitute(outputs, own), on_unused_input="ignore")

    def draw(values: Mapping[str, np.ndarray], count: int, rng: np.random.Generator) -> list[np.ndarray]:
        reseed_rngs(list(own.values()), int(rng.integers(2**30)))
        rows = [function(*(values[parent.name][i] for parent in parents)) for i in range(count)]
        return [np.stack(column) for column in zip(*rows, strict=True)]

    return draw
