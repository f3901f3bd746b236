"""A graph of one point, compiled by JAX for its default device. Imported only for ``backend="jax"``."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from textwrap import shorten
from typing import Any

import jax
import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.mode import JAX
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.raise_op import CheckAndRaise

from bayesel.errors import BayeselError
from bayesel.model.backend.kernels import LARGEST_GAMMA_ARGUMENT
from bayesel.model.backend.rewriting import core_op, rebuild, scalar_op, substitute

CPU_ELEMENTS, DEVICE_ELEMENTS = 2**21, 2**27  # the largest temporary
LARGEST_BATCH, SMALL_BATCH_SHARE = 1024, 16
LARGEST_EMBEDDED = 64  # larger constants are arguments, or the compiler would copy and fold them
SERIES_FROM = 25.0  # where exp(x²) is about to overflow
LONGEST_REASON = 200
REPEATABLE = {"xla_gpu_deterministic_ops": True}
CONVERSIONS = "pytensor.link.jax.dispatch"


class Jitted:
    """Batches are padded to one of two sizes, so that each function is compiled at most twice."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable], largest: int) -> None:
        room = CPU_ELEMENTS if jax.default_backend() == "cpu" else DEVICE_ELEMENTS
        self._large = min(2 ** int(math.log2(max(room / largest, 1))), LARGEST_BATCH)
        self._small = max(self._large // SMALL_BATCH_SHARE, 1)
        outputs = rebuild(outputs, {}, _portable)
        masks = {x for node in toposort(outputs) if scalar_op(node.outputs[0]) is None for x in node.inputs}
        data = {
            x: x.type()
            for x in ancestors(outputs)
            if isinstance(x, pt.TensorConstant) and x.data.size > LARGEST_EMBEDDED
            if not (x.dtype == "bool" and x in masks)  # they can decide shapes
        }
        graph = FunctionGraph([*inputs, *data.values()], substitute(outputs, data), clone=True)
        with _converting():
            from pytensor.link.jax.dispatch import jax_funcify

            JAX.excluding("canonicalize", "stabilize", "specialize").optimizer.rewrite(graph)
            function = jax.vmap(jax_funcify(graph), [0] * len(inputs) + [None] * len(data))
            self._function, self._data = jax.jit(function), [jax.device_put(x.data) for x in data]
        self._compiled: dict[int, Callable[..., Any]] = {}
        self._dtypes = [x.dtype for x in inputs]

    def __call__(self, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
        count, start, pieces = len(arguments[0]), 0, []
        arguments = [np.asarray(x, dtype) for x, dtype in zip(arguments, self._dtypes, strict=True)]
        with jax.enable_x64(True):
            while start < count:
                size = self._large if count - start > self._large // 4 else self._small
                rows = np.minimum(np.arange(start, start := start + size), count - 1)
                operands = [*(x[rows] for x in arguments), *self._data]
                if size not in self._compiled:
                    with _converting():
                        self._compiled[size] = self._function.lower(*operands).compile(REPEATABLE)
                pieces.append(self._compiled[size](*operands))
            return [np.concatenate(output)[:count] for output in zip(*jax.device_get(pieces), strict=True)]


@contextmanager
def _converting() -> Iterator[None]:
    """Importing PyTensor's conversions sets JAX's precision for the whole process.

    That is undone, and the import forgotten, so that PyMC's own JAX samplers still get the precision they expect.
    """
    imported, precise = CONVERSIONS in sys.modules, jax.enable_x64.get_global()
    try:
        with jax.enable_x64(True):
            yield
    except MemoryError:
        raise
    except Exception as error:  # each conversion raises what it likes
        reason = shorten(str(error), LONGEST_REASON)
        raise BayeselError(f"JAX cannot run this model ({reason}). Use backend='numpy'.") from error
    finally:
        if not imported:
            _forget_conversions(precise)


def _forget_conversions(precise: bool) -> None:
    jax.config.update("jax_enable_x64", precise)
    for name in [name for name in sys.modules if name.startswith(CONVERSIONS)]:
        del sys.modules[name]


def _portable(node: Apply, inputs: list[Variable]) -> list[Variable] | None:
    """Operations that JAX lacks, or for which NumPy's kernel does more than PyTensor's."""
    op = scalar_op(node.outputs[0])
    if isinstance(core_op(node), CheckAndRaise):  # of shapes, which NumPy has checked on one point
        return inputs[:1]
    if isinstance(op, ps.GammaLn):
        return [pt.gammaln(pt.switch(inputs[0] > LARGEST_GAMMA_ARGUMENT, np.nan, inputs[0]))]
    if isinstance(op, ps.Erfcx):
        (x,) = inputs
        series = pt.ones_like(x)
        for odd in range(13, 0, -2):
            series = 1 - odd * series / (2 * x * x)
        return [pt.switch(x < SERIES_FROM, pt.exp(x * x) * pt.erfc(x), series / (x * np.sqrt(np.pi)))]
    return None
