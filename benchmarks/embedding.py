"""A document through the C interface, beside its cost inside `MaxI.run`, on 20 Newsgroups.

python -m benchmarks.embedding --data FOLDER
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from cautious import MaxI

from .datasets import add_data_option, read_texts
from .report import Targets, print_table


def build_example() -> ModuleType:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        shutil.copytree(
            Path(__file__).parents[1] / "examples/embedding", folder, dirs_exist_ok=True
        )
        command = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        sys.path.insert(0, folder)
        return import_module("pipeline")


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    corpus = read_texts(parser.parse_args().data, "20newsgroups").shuffled(1)
    X = CountVectorizer(dtype=np.float64).fit_transform(corpus.X).sorted_indices()
    names, y = np.unique([labels[0] for labels in corpus.y], return_inverse=True)
    rows = X.indptr.astype(np.int64), X.indices.astype(np.int64), X.data
    Model, labels, blanks = build_example().Model, y.astype(np.int32), [None] * len(y)
    python, compiled = MaxI().fit(X, y), Model(names)
    compiled.run(*rows, labels)
    pairs = {
        "Deciding": (lambda: python.run(X, blanks), lambda: compiled.run(*rows)),
        "Deciding and learning": (
            lambda: MaxI().run(X, y),
            lambda: Model(names).run(*rows, labels),
        ),
    }
    table, targets = [], Targets()
    for name, jobs in pairs.items():
        inside, outside = np.median([[*map(seconds, jobs)] for _ in range(15)], axis=0)
        table.append([name, *(f"{1e6 * t / len(y):.1f}" for t in (inside, outside))])
        targets.at_most(f"{name}: cimport over MaxI.run", outside / inside, 1.2)
    print_table("Microseconds a document, median of 15 runs", ["", "MaxI.run", "cimport"], table)
    targets.print()


if __name__ == "__main__":
    main()
