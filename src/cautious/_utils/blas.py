"""BLAS settings for work that is made of many small float32 products."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_limits: list[Any] = []  # one for each thread that is inside `small_products`


def tiny_products() -> np.errstate:
    """Ignore BLAS's false reports of invalid values, in products too small for it to use threads.

    OpenBLAS can raise the invalid flag on finite input, depending on what the stack last held.
    Callers check their results for NaN themselves.
    """
    return np.errstate(invalid="ignore")


@contextmanager
def small_products() -> Iterator[None]:
    """Run BLAS on one thread, and do what `tiny_products` does.

    NumPy's and SciPy's pools spin against each other, which doubles the time of a small fit. The
    limit is process-wide, so the last thread to leave undoes what the first one set.
    """
    with _lock:
        _limits.append(_controller().limit(limits=1, user_api="blas"))
    try:
        with tiny_products():
            yield
    finally:
        with _lock:
            _limits.pop().restore_original_limits()
