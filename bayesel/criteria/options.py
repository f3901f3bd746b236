"""The options that every scoring call shares, and the conditions that it runs under."""

import gc
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from bayesel.arguments import RandomSeed, as_generator, check_choice, check_count, check_positive
from bayesel.model.backend.hardware import Hardware, checked_hardware, using
from bayesel.numerics.planning import Settings
from bayesel.progress import Report, progress_bar
from bayesel.turns import in_turn

TOLERANCE, BUDGET, DRAWS = 0.01, 20_000_000, 4000
SMALLEST_BUDGET, FEWEST_DRAWS = 1000, 100

_TUNING = threading.Lock()


@dataclass(frozen=True)
class Options:
    method: str
    settings: Settings
    entropy: tuple[int, ...]
    hardware: Hardware

    def generator(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, so that no score depends on which others were asked for."""
        return np.random.default_rng(self.renamed(purpose).entropy)

    def keyed(self, *numbers: int) -> "Options":
        return replace(self, entropy=(*self.entropy, *numbers))

    def renamed(self, name: str) -> "Options":
        return self.keyed(zlib.crc32(name.encode(errors="replace")))


def checked_options(
    random_seed: RandomSeed,
    method: str = "auto",
    tolerance: float = TOLERANCE,
    budget: int = BUDGET,
    draws: int = DRAWS,
    cores: int | None = None,
    backend: str = "numpy",
) -> Options:
    check_choice("method", method, ("auto", "smc", "bridge"))
    settings = Settings(
        check_positive("tolerance", tolerance),
        check_count("budget", budget, SMALLEST_BUDGET),
        check_count("draws", draws, FEWEST_DRAWS),
    )
    return Options(
        method, settings, (int(as_generator(random_seed).integers(2**63)),), checked_hardware(cores, backend)
    )


@contextmanager
def working(progressbar: bool, hardware: Hardware | None = None) -> Iterator[Report]:
    """Set up for many small array operations, and restore everything afterwards."""
    with in_turn(), _tuned(), using(hardware or Hardware()), progress_bar(progressbar) as report:
        yield report


@contextmanager
def _tuned() -> Iterator[None]:
    # These settings are the whole process's. Of calls that overlap on threads only the first changes them,
    # or a later one would "restore" the changed values.
    if not _TUNING.acquire(blocking=False):
        yield
        return
    # Graph rewriting makes enough short-lived objects to trigger full collections, each of which
    # walks all of PyMC's modules; and BLAS threads cost more than they save on cache-sized chunks.
    young, middle, old = gc.get_threshold()
    try:
        gc.set_threshold(young and max(young, 20_000), middle, old)
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        gc.set_threshold(young, middle, old)
        _TUNING.release()


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
