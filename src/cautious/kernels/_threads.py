"""Ranges of rows on a pool of threads. There is no OpenMP, which hangs forked children."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from . import _checks

Job = Callable[[int, int], Any]
#: More than any machine has processors, so a larger `n_jobs` is a mistake.
_MAX_THREADS = 1024


def n_threads(n_jobs: Any) -> int:
    """Return the number of threads that `n_jobs` asks for.

    As in scikit-learn, None is one, -1 is one for each processor, and -2 is one fewer.
    """
    if n_jobs is None:
        return 1
    n_jobs = _checks.whole_number(n_jobs, "n_jobs", -_MAX_THREADS, _MAX_THREADS)
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0; use None for one thread, or -1 for all")
    if n_jobs > 0:
        return n_jobs
    affinity = getattr(os, "sched_getaffinity", None)
    n_processors = len(affinity(0)) if affinity else os.cpu_count() or 1
    return max(n_processors + 1 + n_jobs, 1)


def _next(starts: deque[int]) -> int | None:
    """Take the start of the next range, or None if all are taken. This is thread-safe."""
    try:
        return starts.popleft()
    except IndexError:
        return None


@contextmanager
def over_ranges(threads: int) -> Iterator[Callable[[Job, int, int], list[Any]]]:
    """Yield ``run(job, n, size)``, which lists ``job(start, stop)`` for ranges that cover n rows.

    The calling thread works too. After an error or Ctrl-C it waits for the ranges that have
    started, so keep them short.
    """
    pool = ThreadPoolExecutor(max(threads - 1, 1))

    def run(job: Job, n: int, size: int) -> list[Any]:
        starts = deque(range(0, n, size))
        results: list[Any] = [None] * len(starts)

        def work() -> None:
            try:
                while (start := _next(starts)) is not None:
                    results[start // size] = job(start, min(start + size, n))
            finally:
                starts.clear()

        helpers = [pool.submit(work) for _ in range(min(threads, len(starts)) - 1)]
        work()
        for helper in helpers:
            helper.result()
        return results

    try:
        yield run
    finally:
        pool.shutdown(cancel_futures=True)


def in_ranges(job: Job, n: int, size: int, threads: int) -> None:
    """Run one pass of `over_ranges`. A single range starts no pool."""
    if n <= size:
        job(0, n)
        return
    with over_ranges(threads) as run:
        run(job, n, size)
