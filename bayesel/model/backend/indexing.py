"""Batched reading and writing of indexed entries, by their positions in the ravelled array."""

import math
from collections.abc import Callable

import numpy as np
from pytensor.graph import Apply, Constant
from pytensor.tensor.subtensor import AdvancedIncSubtensor, IncSubtensor, unflatten_index_variables
from scipy import sparse


def has_fixed_shape(node: Apply) -> bool:
    """Whether a batched indexing node selects equally many entries at every point."""
    indices, batch_ndim = _index_inputs(node), node.op.batch_ndim(node)
    varying = [not all(index.type.broadcastable[:batch_ndim]) for index in indices]
    if any(varies and index.dtype == "bool" for varies, index in zip(varying, indices, strict=True)):
        return False
    entries = unflatten_index_variables(varying, node.op.core_op.idx_list)
    return not any(entry.start or entry.stop or entry.step for entry in entries if isinstance(entry, slice))


def indexing_kernel(node: Apply) -> Callable[..., np.ndarray] | None:
    op, batch_ndim = node.op.core_op, node.op.batch_ndim(node)
    if not has_fixed_shape(node) or getattr(op, "ignore_duplicates", False):
        return None
    writes = isinstance(op, IncSubtensor | AdvancedIncSubtensor)
    if writes and (grouped := _grouped_sum_kernel(node)):
        return grouped

    def run(*inputs: np.ndarray) -> np.ndarray:
        batch = np.broadcast_shapes(*(operand.shape[:batch_ndim] for operand in inputs))
        x, *rest = (_one_batch_axis(operand, batch) for operand in inputs)
        count, size = math.prod(batch), math.prod(x.shape[1:])
        positions = _positions(x.shape[1:], op.idx_list, rest[writes:])
        if not writes:
            picked = x.reshape(-1)[positions + _offsets(len(x), size, positions.ndim)]
            return picked.reshape(batch + picked.shape[1:])
        positions = positions + _offsets(count, size, positions.ndim)
        y = rest[0].reshape(len(rest[0]), *[1] * (positions.ndim - rest[0].ndim), *rest[0].shape[1:])
        result = np.array(np.broadcast_to(x, (count, *x.shape[1:])), order="C").reshape(-1)
        if op.set_instead_of_inc:
            result[positions] = y
        else:
            sums = np.bincount(positions.ravel(), np.broadcast_to(y, positions.shape).ravel(), result.size)
            result += sums.astype(result.dtype, copy=False)
        return result.reshape(batch + x.shape[1:])

    return run


def lookup_kernel(node: Apply) -> Callable[..., np.ndarray] | None:
    """``x[:, index]`` by `take`, which is quicker and leaves the batch as the outer axis in memory."""
    *leading, last = node.op.idx_list
    if isinstance(last, slice) or any(entry != slice(None) for entry in leading) or node.inputs[1].dtype == "bool":
        return None
    return lambda x, index: x.take(index, axis=len(leading))


def _grouped_sum_kernel(node: Apply) -> Callable[..., np.ndarray] | None:
    """``x[index] += y`` for a vector and a fixed index, as in a group effect's gradient, by a sparse product."""
    op, (x, y, *indices) = node.op.core_op, node.inputs
    vectors = all(operand.ndim == 2 for operand in node.inputs) and node.op.batch_ndim(node) == 1
    if not vectors or op.set_instead_of_inc or len(indices) != 1 or not isinstance(indices[0], Constant):
        return None
    index, groups = indices[0].data[0], x.type.shape[1]
    if groups is None or index.dtype == bool or y.type.shape[1] != len(index) or x.dtype != "float64":
        return None
    cells = np.arange(groups)[index], np.arange(len(index))
    members = sparse.csr_array((np.ones(len(index)), cells), (groups, len(index)))
    return lambda x, y, index: x + (members @ y.T).T


def _index_inputs(node: Apply) -> list:
    return node.inputs[2 if isinstance(node.op.core_op, IncSubtensor | AdvancedIncSubtensor) else 1 :]


def _one_batch_axis(operand: np.ndarray, batch: tuple[int, ...]) -> np.ndarray:
    own, core = operand.shape[: len(batch)], operand.shape[len(batch) :]
    if math.prod(own) == 1:
        return operand.reshape(1, *core)
    return np.broadcast_to(operand, batch + core).reshape(math.prod(batch), *core)


def _offsets(count: int, size: int, ndim: int) -> np.ndarray:
    return (np.arange(count) * size).reshape(count, *[1] * (ndim - 1))


def _positions(shape: tuple[int, ...], layout: tuple, indices: list[np.ndarray]) -> np.ndarray:
    """The ravelled position of each selected entry, with a leading batch axis."""
    template = np.arange(math.prod(shape)).reshape(shape)
    if all(len(index) == 1 for index in indices):
        return template[tuple(unflatten_index_variables([index[0] for index in indices], layout))][None]
    ndim = max(index.ndim for index in indices)
    aligned = [
        index[0] if len(index) == 1 else index.reshape(len(index), *[1] * (ndim - index.ndim), *index.shape[1:])
        for index in indices
    ]
    entries = unflatten_index_variables(aligned, layout)
    # NumPy puts the axes of array indices where the first stood if they are adjacent, else in front.
    arrays = [axis for axis, entry in enumerate(entries) if not isinstance(entry, slice)]
    adjacent = arrays[-1] - arrays[0] == len(arrays) - 1
    return np.moveaxis(template[tuple(entries)], arrays[0] if adjacent else 0, 0)
