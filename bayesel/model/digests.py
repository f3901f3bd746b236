"""Digests of graphs and Python objects, which are the same in every process.

The user's own operations, functions and classes count by their code and by every value that the code
refers to. Installed libraries count by name and version.
"""

import copyreg
import dis
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Op, Type, Variable
from pytensor.graph.traversal import toposort
from pytensor.misc.frozendict import frozendict
from pytensor.tensor.random.type import RandomType

_LIBRARY_FOLDERS = {*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("purelib")}
_IRRELEVANT = {"__dict__", "__weakref__", "__doc__", "__firstlineno__", "__slotnames__", "_abc_impl"}


class Digests:
    def __init__(self) -> None:
        self._known: dict[int, tuple[object, bytes]] = {}  # holding each object keeps its id from being reused
        self.parts: dict[bytes, list[bytes]] = {}  # what each digest was made from
        self.met_custom_code = False

    def label(self, variable: Variable, name: str) -> None:
        """Tell an input of a graph from the others of its type."""
        self._known[id(variable)] = variable, self.of((name, variable.type))

    def of(self, value: Any) -> bytes:
        if type(value) in (type(None), bool, int, float, complex, str, bytes):
            return hashlib.sha256(ascii(value).encode()).digest()
        if id(value) not in self._known:
            self._known[id(value)] = value, self.of("a reference to itself")
            if isinstance(value, Variable) and value.owner is not None:
                self._graph(value)
            else:
                self._known[id(value)] = value, self._joined([self.of(type(value).__name__), *self._inside(value)])
        return self._known[id(value)][1]

    def _graph(self, output: Variable) -> None:
        """Inputs first, so that a long graph needs no deep recursion."""
        for node in toposort([output]):
            if node is output.owner or id(node.outputs[0]) not in self._known:
                made = self._joined([self.of(x) for x in (node.op, *node.inputs)])
                for index, variable in enumerate(node.outputs):
                    self._known[id(variable)] = variable, self._joined([made, self.of(index), self.of(variable.type)])

    def _inside(self, value: Any) -> Iterable[bytes]:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject and not np.ma.isMA(value):
            content = hashlib.sha256(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data).digest()
            return [self.of((str(value.dtype), value.shape)), content]
        if isinstance(value, set | frozenset):
            return sorted(map(self.of, value))
        if isinstance(value, Op) and hasattr(value, "fgraph"):
            for position, variable in enumerate(value.fgraph.inputs):
                self.label(variable, f"input {position}")
        self.met_custom_code |= isinstance(value, FunctionType) and not _in_library(value.__module__)
        return map(self.of, _contents(value))

    def _joined(self, parts: list[bytes]) -> bytes:
        self.parts[digest := hashlib.sha256(b"".join(parts)).digest()] = parts
        return digest


def _contents(value: Any) -> Iterable[Any]:
    """The values that make this one what it is."""
    match value:
        case _ if type(value) in (list, tuple):
            return value
        case dict() | frozendict():
            return [x for pair in value.items() for x in pair]
        case Variable() if isinstance(value.type, RandomType):  # seeded afresh for every use
            return []
        case Constant():
            return value.type, value.data
        case SharedVariable():
            return value.type, value.get_value(borrow=True)
        case Variable():
            return [value.type]
        case np.random.Generator() | np.random.RandomState():  # such as each of SciPy's distributions holds
            return []
        case Op() | Type():
            return _operation(value)
        case ModuleType():
            return [value.__name__, _version(value.__name__)]
        case FunctionType() | type() if _is_installed(value):
            return value.__module__, value.__qualname__, _version(value.__module__)
        case FunctionType():
            return value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), _referred_to(value)
        case type():
            return value.__name__, value.__bases__, {k: v for k, v in vars(value).items() if k not in _IRRELEVANT}
        case CodeType():
            return value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable
        case property():
            return [value.fget]
        case cached_property():
            return [value.func]
        case _ if hasattr(type(value), "__get__") and hasattr(value, "__wrapped__"):  # static, cached or jitted
            return type(value), value.__wrapped__
    return _as_pickled(value)


def _operation(op: Op | Type) -> list[Any]:
    """PyTensor's `__props__` say what a library's operation is; the user's own may leave something out."""
    inner = [op.fgraph.inputs, op.fgraph.outputs] if hasattr(op, "fgraph") else []
    declared = {name: getattr(op, name) for name in getattr(op, "__props__", ()) if name != "fgraph"}
    if not _is_installed(type(op)) or not (inner or hasattr(op, "__props__")):
        return [type(op), inner, declared, {k: v for k, v in vars(op).items() if k != "fgraph"}]
    return [type(op), inner, declared, getattr(op, "info", None)]


def _as_pickled(value: Any) -> list[Any]:
    try:
        reduced = copyreg.dispatch_table.get(type(value), lambda x: x.__reduce_ex__(4))(value)
    except Exception:  # a file or a lock, say, whose effect only evaluating the model can show
        return [type(value)]
    if isinstance(reduced, str):
        return [type(value), reduced]
    parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
    if len(parts) > 2 and isinstance(state := parts[2], dict):
        parts[2] = {k: v for k, v in state.items() if not isinstance(getattr(type(value), str(k), 0), cached_property)}
    return [type(value), *parts]


def _referred_to(function: FunctionType) -> list[Any]:
    """Its closure and globals; and, in any of these that is the user's own module, what it may look up."""
    found = [_content(cell) for cell in function.__closure__ or ()]
    if _in_library(function.__globals__.get("__name__")):
        return found
    steps = list(_instructions(function.__code__))
    found += [function.__globals__.get(step.argval) for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    found += [sys.modules.get(x.argval) for x in steps if x.opname == "IMPORT_NAME" and not _in_library(x.argval)]
    attributes, opened = [step.argval for step in steps if step.opcode in dis.hasname], set()
    for value in found:  # which grows, since one module may hold another
        if isinstance(value, ModuleType) and not _in_library(value.__name__) and value not in opened:
            opened.add(value)
            found += [vars(value).get(name) for name in attributes]
    return found


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _content(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # not yet assigned
        return None


def _is_installed(value: FunctionType | type) -> bool:
    """Whether a library has this under its name, as it has not for a closure or a class made at run time."""
    found: Any = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    built_in = isinstance(value, type) and value.__module__ == "builtins"
    return built_in or (found is value and _in_library(value.__module__))


def _in_library(module_name: str | None) -> bool:
    package = str(module_name).partition(".")[0]
    if package == "bayesel" or package in sys.stdlib_module_names:
        return True
    file = getattr(sys.modules.get(package), "__file__", None)
    return package != "__main__" and file is not None and any(map(Path(file).is_relative_to, _LIBRARY_FOLDERS))


def _version(module_name: str) -> str:
    return str(getattr(sys.modules.get(module_name.partition(".")[0]), "__version__", ""))
