"""`cautious text` with a saved model, on a stream and on one ten times as long. It needs Linux.

python -m benchmarks.command --data FOLDER
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from cautious import TextClassifier

from .datasets import add_data_option, read_texts
from .report import Targets, print_table

TIMED = """
import os, sys, time, cautious.cli, cautious.cli._text
start = time.perf_counter()
assert cautious.cli.main(["text", "--load", sys.argv[1], "-o", os.devnull]) == 0
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.perf_counter() - start, int(peak.split()[1]) / 1024)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    corpus = read_texts(parser.parse_args().data, "banking77")
    lines = "".join(json.dumps({"text": text}) + "\n" for text in corpus.X).encode()
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        TextClassifier().fit(corpus.X, corpus.y).save(path)
        for times in (3, 30):
            command = [sys.executable, "-c", TIMED, str(path)]
            out = subprocess.run(
                command, input=lines * times, capture_output=True, check=True
            ).stdout
            figures[times * len(corpus)] = [*map(float, out.split())]
    rows = [(f"{n:,}", f"{time:.1f}", f"{peak:.0f}") for n, (time, peak) in figures.items()]
    print_table("Banking77 as JSON Lines", ["Documents", "Seconds after imports", "Peak MB"], rows)
    (short_seconds, short_peak), (long_seconds, long_peak) = figures.values()
    targets = Targets()
    targets.at_most("Time, for ten times the documents", long_seconds / short_seconds, 12)
    targets.at_most("Memory, for ten times the documents", long_peak / short_peak, 1.02)
    targets.print()


if __name__ == "__main__":
    main()
