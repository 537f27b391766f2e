"""The locks of each model, kept outside it so that cloning and pickling never meet a lock.

A model has two. The reentrant one, `lock_of`, keeps other threads out. It cannot keep out a signal
handler, which runs on the thread that holds it, so a second lock marks the model as busy.
"""

from __future__ import annotations

import os
import threading
import weakref
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TypeAlias

#: The thread lock, the busy lock, and a weak reference that forgets both when the model is gone.
_Locks: TypeAlias = "tuple[threading.RLock, threading.Lock, weakref.ref[object]]"
#: By the model's id, which is several times as quick to look up as a weak reference.
_locks: dict[int, _Locks] = {}


def lock_of(model: object) -> threading.RLock:
    """Return the lock that keeps other threads out of a model.

    It is reentrant, so that a signal handler can save the model that it interrupted.
    """
    thread_lock, _, _ = _locks.get(id(model)) or _create_locks(model)
    return thread_lock


def reading(model: object) -> AbstractContextManager[object]:
    """Return what to hold inside `lock_of` while a loop reads a model, to keep `changing` out."""
    _, busy_lock, _ = _locks[id(model)]
    return nullcontext() if busy_lock.locked() else busy_lock


def changing(model: object) -> threading.Lock:
    """Return what to hold inside `lock_of` while a model changes.

    It refuses a model that is busy, because a running loop points into the model's arrays.
    """
    _, busy_lock, _ = _locks[id(model)]
    if busy_lock.locked():
        raise RuntimeError("a signal handler may read or save a busy model, but not change it")
    return busy_lock


def _create_locks(model: object) -> _Locks:
    # The callback runs no Python code, as `weakref.finalize` would, so Ctrl-C cannot be lost in it.
    reference = weakref.ref(model, partial(_locks.pop, id(model)))
    return _locks.setdefault(id(model), (threading.RLock(), threading.Lock(), reference))


class _ForkHooks(threading.local):
    """Holds every lock across a fork, so that the child gets whole models and free locks."""

    def __init__(self) -> None:
        self.held: list[threading.RLock] = []

    def acquire_all(self) -> None:
        for thread_lock, _, _ in _locks.copy().values():
            thread_lock.acquire()
            self.held.append(thread_lock)

    def release_all(self) -> None:
        while self.held:
            self.held.pop().release()


if hasattr(os, "register_at_fork"):
    _hooks = _ForkHooks()
    os.register_at_fork(
        before=_hooks.acquire_all,
        after_in_parent=_hooks.release_all,
        after_in_child=_hooks.release_all,
    )
