"""Timing things side by side."""

import os
import re
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .report import Targets, print_table

Job = Callable[[], Any]
Clock = Callable[[], float]


def processor_time() -> float:
    """Return the processor seconds of this process, and of the children that it has waited for."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def seconds(job: Job, clock: Clock = time.perf_counter) -> float:
    start = clock()
    job()
    return clock() - start


def in_turn(*jobs: Job, runs: int, clock: Clock = time.perf_counter) -> list[float]:
    """Return each job's median seconds. Taking turns spreads any slow spell over all the jobs."""
    timings = [[seconds(job, clock) for job in jobs] for _ in range(runs)]
    return np.median(timings, axis=0).tolist()


def peak_megabytes(job: Job) -> float:
    """Return the most that a job allocates through Python and NumPy, beyond its input."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def gigabytes(field: str) -> float:
    """Return a memory field of this process's status, such as `VmRSS`. It needs Linux.

    The peak that `getrusage` gives would start at that of the parent process.
    """
    status = Path("/proc/self/status").read_text("utf-8")
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e9


class Ratios:
    """A table of our jobs beside their peers, and the aims for them."""

    def __init__(self) -> None:
        self.rows: list[list[str]] = []
        self.targets = Targets()

    def add(
        self,
        name: str,
        peer_name: str,
        ours: Job,
        peer: Job,
        least: float | None,
        runs: int = 9,
        threads: int = 1,
    ) -> None:
        """Time both jobs. `least` is the aim for the peer's time over ours, if there is one."""
        our_seconds, peer_seconds = in_turn(ours, peer, runs=runs)
        ratio = peer_seconds / our_seconds
        times = [f"{1e3 * our_seconds:,.0f}", f"{1e3 * peer_seconds:,.0f}"]
        peak = f"{peak_megabytes(ours):,.0f}"
        self.rows.append([name, peer_name, *times, f"{ratio:.1f}", peak, str(threads)])
        if least is not None:
            self.targets.at_least(f"{name} over {peer_name}", ratio, least)

    def print(self, title: str) -> None:
        header = ["", "Peer", "Our ms", "Peer's ms", "Ratio", "Peak MB", "Threads"]
        print_table(title, header, self.rows)
        self.rows = []
