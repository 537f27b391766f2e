"""One lock for each model, kept outside it so that cloning and pickling never meet a lock."""

import os
import threading
from weakref import WeakKeyDictionary

_locks: WeakKeyDictionary[object, threading.RLock] = WeakKeyDictionary()


def lock_of(model: object) -> threading.RLock:
    """Reentrant, so that a signal handler can save the model that it interrupted."""
    return _locks.get(model) or _locks.setdefault(model, threading.RLock())


class _Fork(threading.local):
    """Holds every lock across a fork, so that the child gets whole models and free locks."""

    def __init__(self) -> None:
        self.held: list[threading.RLock] = []

    def before(self) -> None:
        for reference in _locks.keyrefs():
            if (model := reference()) is not None:
                lock = lock_of(model)
                lock.acquire()
                self.held.append(lock)

    def after(self) -> None:
        while self.held:
            self.held.pop().release()


if hasattr(os, "register_at_fork"):
    _fork = _Fork()
    os.register_at_fork(
        before=_fork.before, after_in_parent=_fork.after, after_in_child=_fork.after
    )
