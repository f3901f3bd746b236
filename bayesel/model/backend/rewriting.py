"""Graph surgery and simplification. No function here changes the graph that it is given."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pymc.pytensorf import constant_fold
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.graph import Apply, Constant, FunctionGraph, Op, Variable, node_rewriter
from pytensor.graph.replace import _vectorize_node
from pytensor.graph.rewriting.basic import MergeOptimizer, dfs_rewriter
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.rewriting.basic import unconditional_constant_folding
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.xtensor.type import XTensorType

# PyTensor's algebraic and stabilising passes, stopping before those that prepare for a compiler.
_ALGEBRA = Mode(
    "py", RewriteDatabaseQuery(include=["fast_run"], exclude=["BlasOpt", "cxx_only"], position_cutoff=3)
).optimizer
_LOWERING = Mode("py", RewriteDatabaseQuery(include=["lower_xtensor"])).optimizer


def rebuild(
    outputs: Sequence[Variable],
    replacements: Mapping[Variable, Variable],
    remake: Callable[[Apply, list[Variable]], Sequence[Variable] | None],
) -> list[Variable]:
    """Copy a graph from its inputs up. `remake` gives a node's new outputs, or None to copy it."""
    new = dict(replacements)
    for node in toposort(outputs, blockers=replacements):
        inputs = [new.get(variable, variable) for variable in node.inputs]
        results = remake(node, inputs)
        if results is None and any(a is not b for a, b in zip(inputs, node.inputs, strict=True)):
            results = node.clone_with_new_inputs(inputs, strict=False).outputs
        for old, result in zip(node.outputs, results or (), strict=False):
            new.setdefault(old, result)
    return [new.get(output, output) for output in outputs]


def substitute(outputs: Sequence[Variable], replacements: Mapping[Variable, Variable]) -> list[Variable]:
    """Replace variables, even by ones of another shape."""
    return rebuild(outputs, replacements, lambda node, inputs: None)


def lower_dims(variable: Variable) -> Variable:
    """Restate a graph that uses `pymc.dims` with ordinary tensors."""
    if not any(isinstance(used.type, XTensorType) for used in ancestors([variable])):
        return variable
    fgraph = _working_copy([variable.values if isinstance(variable.type, XTensorType) else variable])
    _LOWERING.rewrite(fgraph)
    return fgraph.outputs[0]


def static_shape(variable: Variable) -> tuple[int, ...]:
    if None not in variable.type.shape:
        return tuple(variable.type.shape)
    (shape,) = constant_fold([lower_dims(variable).shape])
    return tuple(int(length) for length in shape)


def simplify(outputs: Sequence[Variable]) -> list[Variable]:
    """The stabilised graph that PyMC would compile: invalid parameters give −inf."""
    fgraph = _working_copy(outputs)
    dfs_rewriter(local_check_parameter_to_ninf_switch).rewrite(fgraph)
    _ALGEBRA.rewrite(fgraph)
    dfs_rewriter(_switch_before_function, _sigmoid_is_a_probability).rewrite(fgraph)
    return fold_constants(fgraph.outputs)


def inline(outputs: Sequence[Variable], kinds: type | tuple[type, ...] = OpFromGraph) -> list[Variable]:
    """Open up composite operations, which could otherwise be batched only by looping."""

    def opened(node: Apply, inputs: list[Variable]) -> Sequence[Variable] | None:
        op = core_op(node)
        if not issubclass(type(op), kinds):
            return None
        if op is node.op:
            inner = op.fgraph.bind(dict(zip(op.fgraph.inputs, inputs, strict=True)))
        else:
            core = [variable.type() for variable in op.fgraph.inputs]
            bound = op.fgraph.bind(dict(zip(op.fgraph.inputs, core, strict=True)))
            inner = vectorise(bound, dict(zip(core, inputs, strict=True)))
        return inline(inner, kinds)

    return rebuild(outputs, {}, opened)


def fold_constants(outputs: Sequence[Variable]) -> list[Variable]:
    return rebuild(outputs, {}, _settle)


def tidy(outputs: Sequence[Variable]) -> list[Variable]:
    """Fold constants and merge repeated work."""
    fgraph = _working_copy(fold_constants(outputs))
    dfs_rewriter(local_check_parameter_to_ninf_switch).rewrite(fgraph)
    MergeOptimizer().rewrite(fgraph)
    return list(fgraph.outputs)


def vectorise(outputs: Sequence[Variable], batched: Mapping[Variable, Variable]) -> list[Variable]:
    """As PyTensor's `vectorize_graph`, except that shapes stay the same for the whole batch."""

    def remake(node: Apply, inputs: list[Variable]) -> Sequence[Variable] | None:
        if all(a is b for a, b in zip(inputs, node.inputs, strict=True)):
            return None
        if isinstance(node.op, Shape | Shape_i):
            shape = inputs[0].shape[inputs[0].ndim - node.inputs[0].ndim :]
            return [shape if isinstance(node.op, Shape) else shape[node.op.i]]
        if all(a.type == b.type for a, b in zip(inputs, node.inputs, strict=True)):
            return None
        result = _vectorize_node(node.op, node, *inputs)
        return result.outputs if isinstance(result, Apply) else result

    return rebuild(outputs, batched, remake)


def core_op(node: Apply) -> Op:
    return node.op.core_op if isinstance(node.op, Blockwise) else node.op


def scalar_op(variable: Variable) -> Op | None:
    """The scalar operation that made `variable`, if it is elementwise."""
    if variable.owner is not None and isinstance(variable.owner.op, Elemwise):
        return variable.owner.op.scalar_op
    return None


def _working_copy(outputs: Sequence[Variable]) -> FunctionGraph:
    return FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False, copy_orphans=False)


def _settle(node: Apply, inputs: list[Variable]) -> Sequence[Variable] | None:
    """Replace a node by its value if that is known, and pass on any shapes that this reveals."""
    if isinstance(node.op, Shape | Shape_i) and None not in (shape := inputs[0].type.shape):
        return [pt.constant(np.array(shape if isinstance(node.op, Shape) else shape[node.op.i], "int64"))]
    if all(isinstance(x, Constant) for x in inputs) and not hasattr(node.op, "fgraph"):
        folded = unconditional_constant_folding.transform(None, node.clone_with_new_inputs(inputs, strict=False))
        return folded or None
    if None in getattr(node.outputs[0].type, "shape", ()) and not hasattr(node.op, "fgraph"):
        return node.op.make_node(*inputs).outputs
    return None


@node_rewriter([pt.switch])
def _switch_before_function(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """``switch(c, f(a), f(b))`` as ``f(switch(c, a, b))``, which halves a Bernoulli's work."""

    def chosen(condition: Variable, a: Variable, b: Variable) -> Variable | None:
        if isinstance(condition, Constant):
            for negated, plain, sign in ((a, b, 1.0), (b, a, -1.0)):
                if isinstance(scalar_op(negated), ps.Neg) and negated.owner.inputs[0] is plain:
                    return np.where(condition.data, -sign, sign) * plain
        if scalar_op(a) is None or scalar_op(a) != scalar_op(b) or len(a.owner.inputs) > 1:
            return None
        inner = condition, a.owner.inputs[0], b.owner.inputs[0]
        argument = chosen(*inner)
        return a.owner.op(pt.switch(*inner) if argument is None else argument)

    result = chosen(*node.inputs)
    return [result] if result is not None and node.outputs[0].type.is_super(result.type) else None


@node_rewriter([pt.le, pt.ge])
def _sigmoid_is_a_probability(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    value, bound = node.inputs
    limit = 1 if node.op == pt.le else 0
    known = isinstance(scalar_op(value), ps.Sigmoid) and isinstance(bound, Constant)
    if known and np.all(bound.data == limit) and None not in node.outputs[0].type.shape:
        return [pt.constant(np.ones(node.outputs[0].type.shape, dtype=bool))]
    return None
