"""Restrict a pointwise graph to some observations, without computing the others."""

from functools import cache

import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayesel.model.backend.rewriting import core_op


def take_rows(variable: Variable, rows: Variable) -> Variable:
    """A graph equal to ``variable[rows]`` that selects as near to the data as it can."""

    @cache
    def take(current: Variable, axis: int) -> Variable:
        node = current.owner
        if current.type.shape[axis] == 1:
            return current
        if node is None or len(node.outputs) > 1:
            return pt.take(current, rows, axis=axis)
        op, (first, *others) = node.op, node.inputs
        if isinstance(op, Elemwise) or (isinstance(op, Blockwise) and axis < op.batch_ndim(node)):
            return op(*(take(operand, axis) for operand in node.inputs))
        if isinstance(op, DimShuffle):
            return op(take(first, op.new_order[axis]))
        if isinstance(op, CAReduce):
            return op(take(first, [kept for kept in range(first.ndim) if kept not in op.axis][axis]))
        if isinstance(core_op(node), Dot):
            on_left = axis == current.ndim - 2
            return op(take(first, axis), *others) if on_left else op(first, take(others[0], axis))
        if isinstance(op, AdvancedSubtensor) and axis == 0 and _looks_up_each_row(op, others):
            return op(first, *(take(index, 0) if index.ndim else index for index in others))
        return pt.take(current, rows, axis=axis)

    return variable[rows] if variable.type.shape[0] == 1 else take(variable, 0)


def _looks_up_each_row(op: AdvancedSubtensor, indices: list[Variable]) -> bool:
    integers = all(index.ndim <= 1 and index.dtype != "bool" for index in indices)
    return integers and not isinstance(op.idx_list[0], slice)
