"""Rebuild both papers' tables and figures, and print our results beside theirs.

python -m benchmarks.papers --data FOLDER
"""

import argparse
import time
from pathlib import Path

import cautious

from . import paper_one, paper_two
from .datasets import add_data_option
from .report import Targets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("--paper", choices=["one", "two"], help="only this paper")
    parser.add_argument("--jobs", type=int, default=2, help="processes (default: 2)")
    parser.add_argument("--output", type=Path, default="benchmarks/output", help="for the figures")
    arguments = parser.parse_args()

    cautious.show_config()
    start = time.perf_counter()
    targets = Targets()
    try:
        if arguments.paper != "two":
            paper_one.run(arguments.data, targets, arguments.jobs)
        if arguments.paper != "one":
            arguments.output.mkdir(parents=True, exist_ok=True)
            paper_two.run(arguments.data, targets, arguments.jobs, arguments.output)
    except (OSError, ValueError) as error:
        raise SystemExit(f"error: {error}") from None
    targets.at_most("Minutes in all", (time.perf_counter() - start) / 60, 15)
    targets.print()


if __name__ == "__main__":
    main()
