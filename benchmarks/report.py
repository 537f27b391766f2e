"""What every benchmark shares: Markdown tables, aims, and a command line of named parts."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

import cautious

from .datasets import add_data_option


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """Return the expected calibration error, over ten bins of equal width."""
    bins = np.minimum(confidence * 10, 9).astype(int)
    return float(abs(np.bincount(bins, confidence - right)).sum() / len(right))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n### {title}\n")
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|", flush=True)


class Targets:
    """Measured figures beside the project's aims for them, each marked as met or missed."""

    def __init__(self) -> None:
        self.rows: list[tuple[str, str, str, str]] = []

    def at_most(self, name: str, value: float, bound: float) -> None:
        self._add(name, value, f"at most {bound:g}", round(value, 9) <= bound)

    def at_least(self, name: str, value: float, bound: float) -> None:
        self._add(name, value, f"at least {bound:.3g}", round(value, 9) >= bound)

    def _add(self, name: str, value: float, bound: str, met: bool) -> None:
        self.rows.append((name, f"{value:.2f}", bound, "met" if met else "MISSED"))

    def print(self) -> None:
        print_table("Aims", ["", "Measured", "Aim", ""], self.rows)


def run_parts(description: str | None, *jobs: Callable[[Path, Targets], None]) -> None:
    """Run the parts of a benchmark that the command line names, and print their aims."""
    parts = {job.__name__: job for job in jobs}
    parser = argparse.ArgumentParser(description=description)
    add_data_option(parser)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)} (default: all)"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    cautious.show_config()
    targets = Targets()
    for name in arguments.parts or parts:
        parts[name](arguments.data, targets)
    targets.print()
