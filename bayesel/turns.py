"""One thread's call at a time, because PyTensor switches process-wide settings as it builds graphs."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LOCKS: dict[int, threading.Lock] = {}  # by process, since a forked child would inherit one that is held
_THREAD = threading.local()


@contextmanager
def in_turn() -> Iterator[None]:
    """Wait until no other thread is in a call. Also a decorator, and may be nested."""
    if _held():
        yield
        return
    _take()
    try:
        yield
    finally:
        _give_up()


@contextmanager
def out_of_turn() -> Iterator[None]:
    """Let other threads work while this one waits for them. After an error or Ctrl-C it does not queue again."""
    held = _held()
    _give_up()
    yield
    if held:
        _take()


def _held() -> bool:
    return getattr(_THREAD, "lock", None) is not None


def _take() -> None:
    lock = _LOCKS.setdefault(os.getpid(), threading.Lock())
    lock.acquire()
    _THREAD.lock = lock


def _give_up() -> None:
    if _held():
        lock, _THREAD.lock = _THREAD.lock, None
        lock.release()
