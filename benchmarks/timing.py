"""Timing things side by side."""

import re
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .report import Targets, print_table

Job = Callable[[], Any]


def seconds(job: Job) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def in_turn(*jobs: Job, runs: int) -> list[float]:
    """Median seconds. Taking turns spreads any slow spell of the machine over all the jobs."""
    return np.median([[*map(seconds, jobs)] for _ in range(runs)], axis=0).tolist()


def peak_megabytes(job: Job) -> float:
    """What a job allocates through Python and NumPy, beyond its input."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def gigabytes(field: str) -> float:
    """Of this process, on Linux. The peak of `getrusage` would start at its parent's."""
    status = Path("/proc/self/status").read_text("utf-8")
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e9


class Ratios:
    """A table of our jobs beside their peers, and the targets for them."""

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
        own, other = in_turn(ours, peer, runs=runs)
        times, peak = (f"{1e3 * t:,.0f}" for t in (own, other)), f"{peak_megabytes(ours):,.0f}"
        self.rows.append([name, peer_name, *times, f"{other / own:.1f}", peak, str(threads)])
        if least is not None:
            self.targets.at_least(f"{name} over {peer_name}", other / own, least)

    def print(self, title: str) -> None:
        header = ["", "Peer", "Our ms", "Peer's ms", "Ratio", "Peak MB", "Threads"]
        print_table(title, header, self.rows)
        self.rows = []
