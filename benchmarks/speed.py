"""`MaxI.run` beside Vowpal Wabbit, on 20 Newsgroups with its full vocabulary.

python -m benchmarks.speed --data FOLDER
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

import cautious
from cautious.kernels import _backend

from .datasets import add_data_option, read_texts
from .report import Targets, print_table
from .text_peers import time_vowpal_wabbit


def write_examples(path: Path, X: Any, y: np.ndarray) -> None:
    with path.open("w") as file:
        for label, start, stop in zip(y, X.indptr, X.indptr[1:], strict=False):
            words = zip(X.indices[start:stop], X.data[start:stop], strict=True)
            print(label + 1, "|", *(f"{word}:{count}" for word, count in words), file=file)


def time_maxi(X: Any, y: np.ndarray, simd: bool) -> float:
    _backend.active.use_simd(simd)
    start = time.perf_counter()
    cautious.MaxI().run(X, y)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    corpus = read_texts(parser.parse_args().data, "20newsgroups").shuffled(1)
    X = CountVectorizer().fit_transform(corpus.X)
    y = np.unique([labels[0] for labels in corpus.y], return_inverse=True)[1]
    cautious.show_config()
    print(f"{X.shape[0]:,} documents, {X.shape[1]:,} words, {X.nnz:,} counts")

    with tempfile.TemporaryDirectory() as folder:
        text, cache = Path(folder, "examples"), str(Path(folder, "cache"))
        write_examples(text, X, y)
        peer = len(y), "--oaa", "20", "-b", "21", "--cache_file", cache
        time_vowpal_wabbit(*peer, "-d", str(text))
        runs: dict[str, Callable[[], float]] = {
            "Vowpal Wabbit, from its cache": partial(time_vowpal_wabbit, *peer),
            "MaxI.run, scalar C": partial(time_maxi, X, y, simd=False),
            "MaxI.run, SIMD": partial(time_maxi, X, y, simd=True),
        }
        # Taking turns spreads any slow spell of the machine over all three.
        times = np.median([[run() for run in runs.values()] for _ in range(9)], axis=0)

    peer, scalar, simd = times
    rows = [(n, f"{len(y) / t:,.0f}", f"{peer / t:.1f}") for n, t in zip(runs, times, strict=True)]
    print_table("Median of 9 runs", ["", "Documents a second", "Times Vowpal Wabbit"], rows)
    targets = Targets()
    targets.at_least("MaxI.run over Vowpal Wabbit", peer / simd, 3)
    targets.at_least("SIMD over scalar C", scalar / simd, 2)
    targets.print()


if __name__ == "__main__":
    main()
