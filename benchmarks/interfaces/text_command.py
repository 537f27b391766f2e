"""`cautious text --load` with each format, beside `assess` on the same rows.

The command runs in this process, so its time leaves out the imports but includes loading the model.
"""

import io
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import openpyxl
import pandas as pd

from benchmarks.report import Targets, print_table
from benchmarks.timing import in_turn, processor_time, seconds
from cautious import TextTagger
from cautious.cli import main

from .costs import Costs, Work
from .texts import Task, clothing_task, corpus_task

LARGE = 200_000
SMALL = 20_000
WRITERS = {
    ".csv": lambda frame, path: frame.to_csv(path, index=False),
    ".parquet": lambda frame, path: frame.to_parquet(path),
    ".jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    ".xlsx": lambda frame, path: frame.to_excel(path, index=False),
}
PEAK_MEMORY = """
import sys, cautious.cli
assert cautious.cli.main(["text", *sys.argv[1:]]) == 0
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@contextmanager
def _saved(task: Task) -> Iterator[None]:
    """Work in a new folder that holds the model."""
    with TemporaryDirectory() as folder, chdir(folder):
        task.model.save("model")
        yield


def _write(X: list[Any], path: str) -> None:
    """Write the rows, with a column of integer ids."""
    frame = pd.DataFrame({"text": X} if isinstance(X[0], str) else X)
    frame.insert(0, "id", range(1, len(X) + 1))
    WRITERS[Path(path).suffix](frame, path)


def _command(line: str) -> None:
    """Run the command. A first word such as "<rows.csv" is its standard input."""
    source, *options = line.split()
    with ExitStack() as stack:
        messages = stack.enter_context(redirect_stderr(io.StringIO()))
        if source.startswith("<"):
            stack.enter_context(patch("sys.stdin", stack.enter_context(open(source[1:], "rb"))))
            source = "-"
        if main(["text", source, "--load", "model", *options]):
            raise RuntimeError(messages.getvalue())


def _add_lines(costs: Costs, task: Task, n_rows: int, aims: dict[str, float | None]) -> None:
    """Time each command line. Its first word names the input, whose format follows from that.

    The baseline is the quickest of several runs in a row. Between other jobs, `assess` spends up to
    half its time on getting fresh memory from the system, which would flatter the command.
    """
    X = task.traffic(n_rows)
    assess = min(seconds(partial(task.model.assess, X), processor_time) for _ in range(4))
    with _saved(task):
        for path in {line.split()[0].lstrip("<") for line in aims}:
            _write(X, path)
        for line, aim in aims.items():
            [command] = in_turn(partial(_command, line), runs=3, clock=processor_time)
            name = f"{task.name}, {n_rows:,} rows: {line}"
            costs.record(name, command, "assess on a list", assess, at_most=aim)


def text_command(data: Path, targets: Targets) -> None:
    warnings.simplefilter("ignore", UserWarning)  # about the targets, at every run
    costs = Costs(targets)
    aims = {"in.csv -o out.csv": 2.5, "in.parquet -o out.csv": 2.5, "in.csv -o out.csv --why": 20}
    for name in "banking77", "clinc150":
        _add_lines(costs, corpus_task(data, name), LARGE, aims)
    _add_lines(costs, clothing_task(data, only_titles=True), LARGE, dict.fromkeys(aims))
    costs.print("Many short texts")


def _read_workbook(path: str) -> None:
    book = openpyxl.load_workbook(path, read_only=True)
    for _ in book.active.iter_rows(values_only=True):
        pass
    book.close()


def text_formats(data: Path, targets: Targets) -> None:
    warnings.simplefilter("ignore", UserWarning)
    costs = Costs(targets)
    task = corpus_task(data, "clinc150")
    lines = [
        *(f"in{suffix} -o out.csv" for suffix in WRITERS),
        *(f"in.csv -o out{suffix}" for suffix in WRITERS if suffix != ".csv"),
        *(f"in.csv -o out.csv {option}" for option in ("--keep", "--scores")),
        "<in.csv -o out.csv",
        "<in.jsonl -o out.csv",
    ]
    _add_lines(costs, task, SMALL, dict.fromkeys(lines))
    plain_and_why = dict.fromkeys(["in.csv -o out.csv", "in.csv -o out.csv --why"])
    _add_lines(costs, task, SMALL // 100, plain_and_why)
    _add_lines(costs, corpus_task(data, "reuters-top10"), SMALL, plain_and_why)
    _add_lines(costs, corpus_task(data, "goemotions", TextTagger), SMALL, plain_and_why)
    _add_lines(costs, clothing_task(data), SMALL, plain_and_why)
    with _saved(task):
        _write(task.traffic(SMALL), "in.xlsx")
        line = "in.xlsx -o out.csv"
        costs.add(
            Work(f"{task.name}, {SMALL:,} rows: {line}", partial(_command, line)),
            Work("openpyxl reading the values alone", partial(_read_workbook, "in.xlsx")),
        )
    costs.print("Each format and option")


def text_memory(data: Path, targets: Targets) -> None:
    """A file and a stream, and each of them five times as long. It needs Linux."""
    task = corpus_task(data, "banking77")
    rows = []
    with _saved(task):
        for name, source, n_rows in ("file", "in.csv", LARGE), ("stream", "-", SMALL):
            peaks = []
            for times in 1, 5:
                _write(task.traffic(times * n_rows), "in.csv")
                command = [sys.executable, "-c", PEAK_MEMORY, source, "--load=model", "-oout.csv"]
                with open("in.csv", "rb") as file:
                    done = subprocess.run(command, stdin=file, capture_output=True, check=True)
                peaks.append(int(done.stdout) / 1024)
                rows.append([name, f"{times * n_rows:,}", f"{peaks[-1]:.0f}"])
            targets.at_most(f"Memory for a {name} five times as long", peaks[1] / peaks[0], 1.1)
    print_table("Banking77 as CSV", ["Input", "Rows", "Peak MB"], rows)


PARTS = text_command, text_formats, text_memory
