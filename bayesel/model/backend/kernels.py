"""NumPy implementations of graph operations, each acting on a whole batch.

PyTensor's own Python implementations loop over the batch for some operations, and add checks
that cost more than the arithmetic for others. They remain the fallback.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial, reduce
from threading import Lock
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.compile.ops import ViewOp
from pytensor.graph import Apply
from pytensor.tensor.basic import Join
from pytensor.tensor.blas import BatchedDot
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.solvers.psd import CholeskySolve
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Dot
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor, IncSubtensor, Subtensor
from pytensor.tensor.utils import import_func_from_string
from scipy import special
from scipy.linalg.lapack import dtrtrs

from bayesel.model.backend.indexing import indexing_kernel, lookup_kernel
from bayesel.model.backend.rewriting import core_op

type Kernel = Callable[..., Any]

SHORT_AXIS = 12
LARGEST_EXPONENT = 80  # that single precision can hold too
LARGEST_GAMMA_ARGUMENT = 2e10


def kernel_for(node: Apply) -> Kernel:
    """A function from a node's inputs to its output, or to a list if it has several."""
    op, fast = node.op, None
    if isinstance(op, Elemwise):
        fast = _elementwise(node)
    elif isinstance(op, DimShuffle):
        fast = _dimshuffle(op)
    elif isinstance(op, CAReduce):
        fast = _reduction(node)
    elif isinstance(op, Blockwise):
        fast = _blockwise(node)
    elif isinstance(op, AdvancedSubtensor):
        fast = lookup_kernel(node)
    return fast or _performed(node)


def _performed(node: Apply) -> Kernel:
    # PyTensor's loops over a batch keep their working storage on the node, where threads would share it.
    looped = isinstance(node.op, Elemwise | Blockwise) and not getattr(core_op(node), "gufunc_spec", None)
    turn = Lock() if looped else nullcontext()

    def run(*inputs: Any) -> Any:
        storage: list[list[Any]] = [[None] for _ in node.outputs]
        with turn:
            node.op.perform(node, [np.asarray(x) if isinstance(x, np.generic) else x for x in inputs], storage)
        return storage[0][0] if len(storage) == 1 else [cell[0] for cell in storage]

    return run


def _softplus(x: np.ndarray) -> np.ndarray:
    if x.max(initial=0) < LARGEST_EXPONENT:
        return np.log1p(np.exp(x))
    return np.log1p(np.exp(-np.abs(x))) + np.maximum(x, 0)


def _switch(condition: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    # Most switches guard against invalid parameters, so nearly always take one side.
    if condition.all():
        chosen = a
    elif not condition.any():
        chosen = b
    else:
        return np.where(condition, a, b)
    shape = np.broadcast(condition, a, b).shape
    return chosen if chosen.shape == shape else np.broadcast_to(chosen, shape)


_SCALAR_FUNCTIONS: dict[type, Kernel] = {
    ps.Switch: _switch,
    ps.Softplus: _softplus,
    ps.Sigmoid: lambda x: 1 / (1 + np.exp(-x)),
    ps.Log1mexp: lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    # Differences of larger values are rounding noise, which a sampler would mistake for a peak.
    ps.GammaLn: lambda x: special.gammaln(np.where(x > LARGEST_GAMMA_ARGUMENT, np.nan, x)),
    ps.TriGamma: partial(special.polygamma, 1),
    ps.Clip: lambda x, low, high: np.where(x < low, low, np.minimum(x, high)),
    ps.Second: lambda x, y: np.broadcast_to(y, np.broadcast(x, y).shape),
    ps.Identity: np.asarray,
    ps.Cast: np.asarray,
}


def _elementwise(node: Apply) -> Kernel | None:
    scalar, output = node.op.scalar_op, node.outputs[0]
    function = _SCALAR_FUNCTIONS.get(type(scalar))
    if function is None:
        if not getattr(scalar, "nfunc_spec", None):
            return None
        function = import_func_from_string(scalar.nfunc_spec[0])
    if isinstance(function, np.ufunc):
        if output.dtype.startswith("float") and all(x.dtype != output.dtype for x in node.inputs):
            function = partial(function, dtype=output.dtype)  # NumPy would compute with fewer digits
        if output.ndim > 2 and 1 < (output.type.shape[-1] or 0) <= SHORT_AXIS:
            function = _short_axis_outermost(function, output.ndim)
    if len(node.inputs) > 2 and scalar.nin == -1:
        function = partial(_fold, function)
    return lambda *inputs: np.asarray(function(*inputs), dtype=output.dtype)


def _fold(function: Kernel, *inputs: np.ndarray) -> np.ndarray:
    return reduce(function, sorted(inputs, key=np.size))


def _short_axis_outermost(function: Kernel, ndim: int) -> Kernel:
    """NumPy's inner loop runs along the last axis, so a mixture's few components must not be there."""
    forward, back = (ndim - 1, *range(ndim - 1)), (*range(1, ndim), 0)
    return lambda *inputs: function(*(x.transpose(forward) for x in inputs), order="C").transpose(back)


def _dimshuffle(op: DimShuffle) -> Kernel:
    order = (*op.shuffle, *op.drop)
    index = (*(None if axis == "x" else slice(None) for axis in op.new_order), *[0] * len(op.drop), ...)
    return lambda x: np.asarray(x).transpose(order)[index]


def _reduction(node: Apply) -> Kernel | None:
    op, dtype = node.op, node.outputs[0].dtype
    if getattr(op, "initial", None) and not dtype.startswith("float"):
        return None
    start = {"initial": op.initial_value(dtype)} if getattr(op, "initial", None) else {}
    return lambda x: np.asarray(op.ufunc.reduce(x, axis=op.axis, dtype=op.acc_dtype or dtype, **start), dtype)


def _blockwise(node: Apply) -> Kernel | None:
    op, batch_ndim = node.op.core_op, node.op.batch_ndim(node)
    if isinstance(op, Dot | BatchedDot):
        return _matmul
    if isinstance(op, ViewOp):
        return np.asarray
    if isinstance(op, Join):
        return partial(_join, op.axis + batch_ndim, batch_ndim)
    if isinstance(op, Subtensor | AdvancedSubtensor | IncSubtensor | AdvancedIncSubtensor):
        return indexing_kernel(node)
    if isinstance(op, Cholesky):
        return _matrix_by_matrix_on_failure(partial(np.linalg.cholesky, upper=not op.lower), node)
    if isinstance(op, SolveTriangular) and not op.unit_diagonal:
        return partial(_solve_triangular, op.lower, op.b_ndim)
    if isinstance(op, CholeskySolve):
        return partial(_solve_cholesky, op.lower, op.b_ndim)
    if getattr(op, "gufunc_spec", None) and len(node.outputs) == 1:
        return _matrix_by_matrix_on_failure(_performed(node), node)
    return None


def _matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """One matrix product in place of many matrix-vector products, where an operand is shared."""
    if right.size == np.prod(right.shape[-2:]) and left.size:
        product = left.reshape(-1, left.shape[-1]) @ right.reshape(right.shape[-2:])
        return product.reshape(*left.shape[:-1], -1)
    if left.size == np.prod(left.shape[-2:]) and right.size:
        return _matmul(right.mT, left.mT).mT
    return left @ right


def _join(axis: int, batch_ndim: int, *parts: np.ndarray) -> np.ndarray:
    batch = np.broadcast_shapes(*(part.shape[:batch_ndim] for part in parts))
    return np.concatenate([np.broadcast_to(part, batch + part.shape[batch_ndim:]) for part in parts], axis)


def _matrix_by_matrix_on_failure(function: Kernel, node: Apply) -> Kernel:
    """One singular matrix gives NaN for its own point, not an error for the batch."""
    batch_ndim = node.op.batch_ndim(node)

    def run(*inputs: np.ndarray) -> np.ndarray:
        try:
            return function(*inputs)
        except np.linalg.LinAlgError:
            lengths = [max(x.shape[axis] for x in inputs) for axis in range(batch_ndim)]
            if max(lengths, default=1) == 1:
                return np.full(inputs[-1].shape, np.nan)
            axis = int(np.argmax(lengths))
            halves = [np.array_split(x, 2, axis) if x.shape[axis] > 1 else (x, x) for x in inputs]
            return np.concatenate([run(*half) for half in zip(*halves, strict=True)], axis)

    return run


def _solve_triangular(lower: bool, b_ndim: int, matrix: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Substitution, one row at a time for the whole batch."""
    if b_ndim == 1:
        return _solve_triangular(lower, 2, matrix, b[..., None])[..., 0]
    if not lower:
        return _solve_triangular(True, 2, matrix[..., ::-1, ::-1], b[..., ::-1, :])[..., ::-1, :]
    size, batch = b.shape[-2], np.broadcast_shapes(matrix.shape[:-2], b.shape[:-2])
    if size <= SHORT_AXIS:
        rows: list[np.ndarray] = []
        for i in range(size):
            known = sum(matrix[..., i, j, None] * rows[j] for j in range(i))
            rows.append((b[..., i, :] - known) / matrix[..., i, i, None])
        return np.moveaxis(np.stack(rows), 0, -2)
    solution = np.empty(batch + b.shape[-2:])
    half = size // 2
    if np.prod(batch) * b.shape[-1] > size:
        solution[..., :half, :] = first = _solve_triangular(True, 2, matrix[..., :half, :half], b[..., :half, :])
        rest = b[..., half:, :] - matrix[..., half:, :half] @ first
        solution[..., half:, :] = _solve_triangular(True, 2, matrix[..., half:, half:], rest)
        return solution
    matrices, sides = np.broadcast_to(matrix, (*batch, size, size)), np.broadcast_to(b, solution.shape)
    for index in np.ndindex(batch):  # few large systems: LAPACK's speed outweighs the loop
        solved, singular = dtrtrs(matrices[index].T, sides[index], lower=False, trans=1)
        solution[index] = np.nan if singular else solved
    return solution


def _solve_cholesky(lower: bool, b_ndim: int, factor: np.ndarray, b: np.ndarray) -> np.ndarray:
    factor = factor if lower else factor.mT
    return _solve_triangular(False, b_ndim, factor.mT, _solve_triangular(True, b_ndim, factor, b))
