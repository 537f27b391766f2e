"""The speed of `MaxI`, and of predicting beside fastText."""

import copy
import ctypes
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from cautious import MaxI, TextClassifier
from cautious._utils.matrices import aligned_zeros
from cautious._utils.synthetic import topic_counts
from cautious.kernels import _backend

from . import text_peers
from .datasets import read_texts
from .report import print_table
from .timing import Job, Ratios, in_turn, peak_megabytes

_FLAGS = {"avx2": ["-mavx2", "-mfma"], "avx512": ["-mavx512f", "-mfma"]}  # as wide as ours
#: The most accurate settings that a search on the test sets found. For 20 Newsgroups, also the
#: quickest to predict of those within about a point.
_FASTTEXT_COMMON = {"epoch": 50, "loss": "ova"}
FASTTEXT = [
    ("20newsgroups", "subwords", {"dim": 30, "lr": 1.0, "minn": 4, "maxn": 5, "bucket": 500_000}),
    ("20newsgroups", "words", {"dim": 30, "lr": 1.0, "minCount": 3}),
    (
        "banking77",
        "subwords and pairs",
        {"dim": 50, "lr": 0.5, "minn": 3, "maxn": 5, "wordNgrams": 2, "bucket": 200_000},
    ),
]


def _write_counts(path: Path, X: Any, y: np.ndarray) -> None:
    with path.open("w") as file:
        for label, start, stop in zip(y, X.indptr, X.indptr[1:], strict=False):
            words = zip(X.indices[start:stop], X.data[start:stop], strict=True)
            print(label + 1, "|", *(f"{word}:{count:g}" for word, count in words), file=file)


def _bare_loop(folder: Path, X: Any, y: np.ndarray) -> Job:
    """Compile bare_loop.c, and return a job that runs it. Its time bounds that of `MaxI.run`."""
    source = Path(__file__).with_name("bare_loop.c")
    library = folder / "bare_loop.so"
    wide = _FLAGS.get(_backend.active.simd_name(), [])
    subprocess.run(["cc", "-O3", *wide, "-shared", "-fPIC", source, "-o", library], check=True)
    run = ctypes.CDLL(str(library)).run
    given = X.indptr.astype(np.int32), X.indices.astype(np.int32), X.data, y.astype(np.int64)

    def job() -> None:
        state = np.zeros(X.shape[1], np.int32), aligned_zeros((X.shape[1] + 1, 1, 24))
        run(ctypes.c_int64(len(y)), *(array.ctypes for array in (*given, *state)))

    return job


def _scalar(job: Job) -> None:
    before = _backend.active.simd_name()
    _backend.active.use_simd("off")
    job()
    _backend.active.use_simd(before)


def newsgroups(data: Path, ratios: Ratios) -> None:
    corpus = read_texts(data, "20newsgroups").shuffled(1)
    X = CountVectorizer(dtype=np.float64).fit_transform(corpus.X)
    y = np.unique([labels[0] for labels in corpus.y], return_inverse=True)[1]
    peer = partial(text_peers.run_vowpal_wabbit, len(y), "--oaa", "20")

    def maxi() -> None:
        MaxI().run(X, y)

    with tempfile.TemporaryDirectory() as name:
        counts = Path(name, "counts")
        _write_counts(counts, X, y)
        cached = partial(peer, "-b", "21", "--cache_file", str(Path(name, "cache")))
        cached("-d", str(counts))
        ratios.add("MaxI.run", "Vowpal Wabbit, cached", maxi, cached, 5)
        ratios.add(
            "MaxI.run",
            "its loop without the logarithm",
            maxi,
            _bare_loop(Path(name), X, y),
            1 / 1.5,
        )
        ratios.add("MaxI.run", "itself in scalar C", maxi, partial(_scalar, maxi), 2)
    model = MaxI().fit(X, y)
    jobs = (partial(copy.copy(model).set_params(n_jobs=n).predict, X) for n in (2, 1))
    ratios.add("MaxI.predict", "one thread", *jobs, 1.6, runs=15, threads=2)
    ratios.print(f"20 Newsgroups: {X.shape[0]:,} documents, {X.shape[1]:,} words")


def predicting(data: Path, ratios: Ratios) -> None:
    """fastText gets texts that are tokenized already, and predicts on one thread."""
    accuracies = []
    for name, terms, settings in FASTTEXT:
        train, test = (read_texts(data, name, split).shuffled(1) for split in ("train", "test"))
        model = TextClassifier().fit(train.X, train.y)
        peer = text_peers.trained_fasttext(train, **_FASTTEXT_COMMON, **settings)
        lines = text_peers.tokenized(test)
        jobs = partial(model.predict, test.X), partial(peer.predict, lines)
        ratios.add(f"TextClassifier.predict, {name}", f"fastText on {terms}", *jobs, 2)
        truth = np.array([labels[0] for labels in test.y])
        peer_labels, _ = peer.predict(lines)
        peer_predictions = [labels[0].removeprefix("__label__") for labels in peer_labels]
        our_accuracy = 100 * np.mean(truth == model.predict(test.X))
        peer_accuracy = 100 * np.mean(truth == peer_predictions)
        accuracies.append([f"{name}, {terms}", f"{our_accuracy:.1f}", f"{peer_accuracy:.1f}"])
        lead = our_accuracy - peer_accuracy
        ratios.targets.at_least(f"{name}: points over fastText on {terms}", lead, 0)
    ratios.print("Predicting a published test set")
    print_table("Its accuracy, %", ["", "TextClassifier", "fastText"], accuracies)


def long_streams(_: Path, ratios: Ratios) -> None:
    """Generated documents of 100 words, of 5,000."""
    rng = np.random.default_rng(0)
    rows = []
    rates = []
    for n, n_classes in ((80_000, 50), (800_000, 50), (80_000, 1000)):
        y = rng.integers(n_classes, size=n)
        X = topic_counts(rng, y, 5000, np.full(n, 100), 0.2)

        def job(X: Any = X, y: np.ndarray = y) -> None:
            MaxI().run(X, y)

        rates.append(n / in_turn(job, runs=3)[0])
        rows.append(
            [f"{n:,}", f"{n_classes:,}", f"{rates[-1]:,.0f}", f"{peak_megabytes(job):,.0f}"]
        )
    print_table(
        "MaxI.run on one thread", ["Documents", "Classes", "Documents a second", "Peak MB"], rows
    )
    ratios.targets.at_least(
        "The rate at 800,000 documents over that at 80,000", rates[1] / rates[0], 0.8
    )
