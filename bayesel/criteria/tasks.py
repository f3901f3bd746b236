"""Run independent tasks here, or on the user's executor, with the same results."""

import pickle
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, Future, as_completed
from dataclasses import replace
from functools import lru_cache
from typing import Any

from bayesel.criteria.options import working
from bayesel.errors import BayeselError
from bayesel.model.backend.hardware import Hardware, current
from bayesel.model.pickling import pickled
from bayesel.progress import Report, portion, silent
from bayesel.turns import out_of_turn


def check_executor(executor: object) -> None:
    if executor is not None and not isinstance(executor, Executor):
        raise BayeselError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For a Dask client, pass client.get_executor()."
        )


def run_tasks[Item, Result](
    function: Callable[[Item, Report], Result], items: Mapping[str, Item], executor: Executor | None, report: Report
) -> Iterator[tuple[str, Result]]:
    """Each item's name and ``function(item, report)``, in the order in which they finish.

    A result must depend on the function and its item alone, so each item brings its own seed. A worker
    keeps its copy of `function` from one item to the next, and its results must be plain data.
    """
    check_executor(executor)
    if executor is None:
        for done, (name, item) in enumerate(items.items()):
            yield name, function(item, portion(report, done / len(items), (done + 1) / len(items), f"{name}: "))
        return
    shared, payloads = _packed(function, "The work"), {name: _packed(x, repr(name)) for name, x in items.items()}
    hardware = current().hardware
    hardware = replace(hardware, cores=hardware.cores or 1)  # the executor's workers already fill their machines
    futures: dict[Future, str] = {}
    try:
        finished = _submitted(executor, shared, payloads, hardware, futures)
        for done in range(1, len(items) + 1):
            with out_of_turn():  # the workers may be threads of this process
                future = next(finished)
            name = futures.pop(future)
            yield name, future.result()
            report(f"finished {name}", done / len(items))
    finally:
        for future in futures:
            future.cancel()
        _unpacked.cache_clear()  # threads have filled this process's own


def _submitted(
    executor: Executor, function: bytes, payloads: dict[str, bytes], hardware: Hardware, futures: dict[Future, str]
) -> Iterator[Future]:
    """Submit every payload, entering it in `futures`, and then give each future as it finishes."""
    for name in list(payloads):
        futures[executor.submit(_run, function, payloads.pop(name), hardware)] = name
    yield from as_completed(futures)


def _packed(value: object, description: str) -> bytes:
    try:
        return pickled(value)
    except Exception as error:  # pickling raises whatever the object chooses
        raise BayeselError(
            f"{description} cannot be sent to the executor, because it cannot be pickled ({error}). Keep open files, "
            "connections and locks out of custom functions and operations, or leave `executor` out."
        ) from error


def _run(function: bytes, item: bytes, hardware: Hardware) -> Any:
    with working(False, hardware):
        return _unpacked(function)(pickle.loads(item), silent)


@lru_cache(maxsize=1)
def _unpacked(function: bytes) -> Callable[[Any, Report], Any]:
    return pickle.loads(function)
