"""Which back end and how many cores the current call may use."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec

import numpy as np
from joblib import cpu_count

from bayesel.arguments import check_choice, check_count
from bayesel.errors import BayeselError

KEPT_BYTES = 32_000_000


@dataclass(frozen=True)
class Hardware:
    cores: int | None = None  # None for all that the process may use
    backend: str = "numpy"


def checked_hardware(cores: int | None, backend: str) -> Hardware:
    check_choice("backend", backend, ("numpy", "jax"))
    if backend == "jax" and find_spec("jax") is None:
        raise BayeselError("backend='jax' needs JAX. Install bayesel[jax], or for a GPU JAX's own CUDA build.")
    return Hardware(None if cores is None else check_count("cores", cores), backend)


class Threads:
    """The calling thread, and helpers that start when first needed."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware

    @cached_property
    def count(self) -> int:
        available = cpu_count()  # within the process's affinity and its container's quota
        return min(self.hardware.cores or available, available)

    @cached_property
    def _helpers(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.count - 1, "bayesel")

    def map[Item, Result](self, function: Callable[[Item], Result], items: Sequence[Item], most: int) -> list[Result]:
        """``function`` of each item, in order, on at most `most` threads."""
        if (count := min(most, len(items))) < 2 or self.count < 2:
            return list(map(function, items))
        waiting, results = deque(enumerate(items)), dict[int, Result]()

        def work() -> None:
            try:
                while True:
                    try:
                        position, item = waiting.popleft()
                    except IndexError:
                        return
                    results[position] = function(item)
            finally:
                waiting.clear()  # after an error or Ctrl-C, the other threads take no more

        futures = [self._helpers.submit(work) for _ in range(min(count, self.count) - 1)]
        work()
        for future in futures:
            if not future.cancel():
                future.result()
        return [results[position] for position in range(len(items))]

    def close(self) -> None:
        if "_helpers" in vars(self):
            self._helpers.shutdown()


_ALONE = Threads(Hardware(cores=1))
_CURRENT = ContextVar("threads", default=_ALONE)


def current() -> Threads:
    """Outside any call, and in a helper thread, that is one core with NumPy."""
    return _CURRENT.get()


@contextmanager
def using(hardware: Hardware) -> Iterator[None]:
    # Once glibc has freed a block this large it keeps smaller ones, rather than map and fault in every temporary anew.
    np.empty(KEPT_BYTES, np.uint8)
    token = _CURRENT.set(threads := Threads(hardware))
    try:
        yield
    finally:
        _CURRENT.reset(token)
        threads.close()
