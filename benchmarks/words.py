"""Tokenizer 2 beside tokenizer 1 and scikit-learn: accuracy, speed and typos.

python -m benchmarks.words --data FOLDER [accuracy] [speed] [typos]
"""

import re
import string
import time
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from cautious import TextClassifier
from cautious._online import fitted_state
from cautious.kernels import _backend

from . import text_peers
from .datasets import Corpus, read_texts
from .report import Targets, print_table, run_parts
from .text import AIMS, is_right
from .timing import Job

TOKENIZERS = 1, 2
N_DECISIONS = 50_000
MIN_ORDERS = 5  # a small corpus needs more orders for the same precision
TYPO_SHARE = 0.2
TYPO_SEEDS = range(1, 6)
CHUNK = 200  # texts, whose terms stay in the cache as they do in a model's loop


def with_tokenizer(tokenizer: int, method: str, corpus: Corpus) -> Any:
    """Call a new model's method. Only a saved model has tokenizer 1 otherwise."""
    with mock.patch.object(fitted_state, "TOKENIZER_VERSION", tokenizer):
        return getattr(TextClassifier(random_state=1), method)(corpus.X, corpus.y)


def accuracy(folder: Path, targets: Targets) -> None:
    rows = []
    for name in AIMS:
        corpus = read_texts(folder, name)
        seeds = range(1, 1 + max(N_DECISIONS // len(corpus), MIN_ORDERS))
        orders = [corpus.shuffled(seed) for seed in seeds]
        old, new = (
            100 * np.mean([is_right(with_tokenizer(v, "run", c).labels, c) for c in orders])
            for v in TOKENIZERS
        )
        peer = 100 * is_right(text_peers.scikit_learn(orders[0]), orders[0]).mean()
        rows.append([name, len(orders), f"{old:.2f}", f"{new:.2f}", f"{peer:.1f}"])
        targets.at_most(f"{name}: points lost", old - new, 0.3)
    header = ["", "Orders", "Tokenizer 1", "Tokenizer 2", "scikit-learn, one order"]
    print_table("Accuracy of a stream, %", header, rows)


def least_seconds(*jobs: Job, runs: int) -> list[float]:
    """Processor time. The jobs take turns, and each has its best run."""

    def seconds(job: Job) -> float:
        start = time.process_time()
        job()
        return time.process_time() - start

    return np.min([[*map(seconds, jobs)] for _ in range(runs)], axis=0).tolist()


def read(texts: list[str], tokenizer: int) -> None:
    for start in range(0, len(texts), CHUNK):
        _backend.active.count_terms(texts[start : start + CHUNK], tokenizer)


def speed(folder: Path, targets: Targets) -> None:
    rows = []
    for name in AIMS:
        corpus = read_texts(folder, name).shuffled(1)
        texts = corpus.X.tolist()
        models = [with_tokenizer(v, "fit", corpus) for v in TOKENIZERS]
        old, new = least_seconds(*(partial(read, texts, v) for v in TOKENIZERS), runs=25)
        peer = least_seconds(partial(CountVectorizer().fit_transform, texts), runs=1)[0]
        jobs = [
            partial(with_tokenizer, v, how, corpus) for how in ("fit", "run") for v in TOKENIZERS
        ]
        jobs += [partial(model.predict, texts) for model in models]
        whole = np.reshape(least_seconds(*jobs, runs=5), (3, 2))
        n_terms = [len(model.to_state()["learned"]["table"]["keys"]) for model in models]
        rows.append(
            [
                name,
                *(f"{1e6 * seconds / len(texts):.2f}" for seconds in (old, new, peer)),
                *(f"{second / first:.2f}" for first, second in [*whole, n_terms]),
            ]
        )
        targets.at_most(f"{name}: reading time over tokenizer 1's", new / old, 1.1)
    header = ["", "Tokenizer 1", "Tokenizer 2", "CountVectorizer", "fit", "run", "predict", "Terms"]
    print_table("Microseconds to read a text; then tokenizer 2 over tokenizer 1", header, rows)


def mistyped(texts: np.ndarray, seed: int) -> list[str]:
    """In a share of the words, a letter is dropped, added, changed, or swapped with the next."""
    rng = np.random.default_rng(seed)

    def mistype(match: re.Match[str]) -> str:
        word = match[0]
        if rng.random() >= TYPO_SHARE:
            return word
        i = rng.integers(len(word))
        letter = string.ascii_lowercase[rng.integers(26)]
        typos = [word[:i] + letter + word[i:], word[:i] + letter + word[i + 1 :]]
        if len(word) > 1:
            j = min(i, len(word) - 2)
            typos += word[:i] + word[i + 1 :], word[:j] + word[j + 1] + word[j] + word[j + 2 :]
        return typos[rng.integers(len(typos))]

    return [re.sub("[A-Za-z]+", mistype, text) for text in texts]


def typos(folder: Path, targets: Targets) -> None:
    train = read_texts(folder, "banking77", "train").shuffled(1)
    test = read_texts(folder, "banking77", "test")
    words = partial(TfidfVectorizer, ngram_range=(1, 2), sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    models = {f"Tokenizer {v}": with_tokenizer(v, "fit", train) for v in TOKENIZERS}
    for name, features in {"words": words(), "and letters": make_union(words(), letters)}.items():
        peer = make_pipeline(features, LinearSVC(random_state=0))
        models[f"scikit-learn, {name}"] = peer.fit(train.X, [labels[0] for labels in train.y])
    versions = [test.X, *(mistyped(test.X, seed) for seed in TYPO_SEEDS)]
    scores = {}
    for name, model in models.items():
        clean, *rest = (100 * is_right(model.predict(X), test).mean() for X in versions)
        scores[name] = clean, np.mean(rest)
    rows = [[name, f"{a:.1f}", f"{b:.1f}", f"{a - b:.1f}"] for name, (a, b) in scores.items()]
    print_table("Accuracy on banking77, %", ["", "As written", "With typos", "Lost"], rows)
    clean, old = scores["Tokenizer 1"]
    _, new = scores["Tokenizer 2"]
    targets.at_least("share of tokenizer 1's loss won back", (new - old) / (clean - old), 1 / 3)


if __name__ == "__main__":
    run_parts(__doc__, accuracy, speed, typos)
