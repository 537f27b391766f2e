"""A table of jobs, each timed beside its baseline."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from benchmarks.report import Targets, print_table
from benchmarks.timing import Clock, Job, in_turn, processor_time


class Work(NamedTuple):
    """A job to time. Its name states exactly what it does, with its types and sizes.

    The time is divided by `calls`, for a job that repeats a short call.
    """

    name: str
    job: Job
    calls: int = 1


def call_each(function: Callable[[Any], Any], X: Sequence[Any]) -> None:
    for x in X:
        function(x)


class Costs:
    """Rows of our time over a baseline's, so that a lower ratio is better."""

    def __init__(self, targets: Targets) -> None:
        self.targets = targets
        self.rows: list[list[str]] = []

    def add(
        self,
        ours: Work,
        baseline: Work,
        *,
        at_most: float | None = None,
        runs: int = 3,
        clock: Clock = processor_time,
    ) -> None:
        """Time both jobs in turn. `at_most` is the aim for the ratio, if there is one.

        Work on several threads, or in a server, needs `clock=time.perf_counter`.
        """
        our_seconds, baseline_seconds = in_turn(ours.job, baseline.job, runs=runs, clock=clock)
        self.record(
            ours.name,
            our_seconds / ours.calls,
            baseline.name,
            baseline_seconds / baseline.calls,
            at_most=at_most,
        )

    def record(
        self,
        name: str,
        seconds: float,
        baseline_name: str,
        baseline_seconds: float,
        *,
        at_most: float | None = None,
    ) -> None:
        """Add a row whose times were measured elsewhere."""
        ratio = seconds / baseline_seconds
        times = _milliseconds(seconds), _milliseconds(baseline_seconds)
        self.rows.append(
            [
                name,
                times[0],
                baseline_name,
                times[1],
                f"{ratio:.2f}" if ratio > 0.1 else f"{ratio:.3g}",
            ]
        )
        if at_most is not None:
            self.targets.at_most(f"{name}, over {baseline_name}", ratio, at_most)

    def print(self, title: str) -> None:
        """Print the rows that were added since the last table."""
        print_table(title, ["Work", "ms", "Baseline", "Baseline's ms", "Ratio"], self.rows)
        self.rows = []


def _milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:,.0f}" if seconds >= 0.1 else f"{1e3 * seconds:.3g}"
