"""Ranges of rows on a pool of threads. There is no OpenMP, which hangs forked children."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from . import _checks

_MOST_THREADS = 1024


def n_threads(n_jobs: Any) -> int:
    """As in scikit-learn: None is one, -1 is one for each processor, and -2 is one fewer."""
    if n_jobs is None:
        return 1
    if not (n_jobs := _checks.whole_number(n_jobs, "n_jobs", -_MOST_THREADS, _MOST_THREADS)):
        raise ValueError("n_jobs must not be 0; use None for one thread, or -1 for all")
    affinity = getattr(os, "sched_getaffinity", None)
    n_processors = len(affinity(0)) if affinity else os.cpu_count() or 1
    return n_jobs if n_jobs > 0 else max(n_processors + 1 + n_jobs, 1)


@contextmanager
def over_ranges(
    threads: int,
) -> Iterator[Callable[[Callable[[int, int], Any], int, int], list[Any]]]:
    """Gives ``run(job, n, size)``, which lists ``job(start, stop)`` for ranges that cover n rows.

    Only the main thread hears Ctrl-C, and it waits for the ranges in hand, so keep them short.
    """
    pool = ThreadPoolExecutor(threads)

    def run(job: Callable[[int, int], Any], n: int, size: int) -> list[Any]:
        starts = range(0, n, size)
        stops = [*starts[1:], n]
        return list((pool.map if threads > 1 else map)(job, starts, stops))

    try:
        yield run
    finally:
        pool.shutdown(cancel_futures=True)
