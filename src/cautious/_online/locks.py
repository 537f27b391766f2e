"""The locks of each model, kept outside it so that cloning and pickling never meet a lock."""

from __future__ import annotations

import os
import threading
import weakref
from contextlib import AbstractContextManager, nullcontext

#: By the model's id, which is several times as quick to look up as a weak reference.
_locks: dict[int, tuple[threading.RLock, threading.Lock]] = {}


def _first_locks(model: object) -> tuple[threading.RLock, threading.Lock]:
    weakref.finalize(model, _locks.pop, id(model), None).atexit = False
    return _locks.setdefault(id(model), (threading.RLock(), threading.Lock()))


def lock_of(model: object) -> threading.RLock:
    """Reentrant, so that a signal handler can save the model that it interrupted."""
    return (_locks.get(id(model)) or _first_locks(model))[0]


def reading(model: object) -> AbstractContextManager[object]:
    """Held inside `lock_of` while a loop reads a model, to keep `changing` out."""
    return nullcontext() if (guard := _locks[id(model)][1]).locked() else guard


def changing(model: object) -> threading.Lock:
    """Held inside `lock_of` while a model changes, since its loop points into its arrays."""
    if (guard := _locks[id(model)][1]).locked():
        raise RuntimeError("a signal handler may read or save a busy model, but not change it")
    return guard


class _Fork(threading.local):
    """Holds every lock across a fork, so that the child gets whole models and free locks."""

    def __init__(self) -> None:
        self.held: list[threading.RLock] = []

    def hold(self) -> None:
        for lock, _ in _locks.copy().values():
            lock.acquire()
            self.held.append(lock)

    def free(self) -> None:
        while self.held:
            self.held.pop().release()


if hasattr(os, "register_at_fork"):
    _fork = _Fork()
    os.register_at_fork(before=_fork.hold, after_in_parent=_fork.free, after_in_child=_fork.free)
