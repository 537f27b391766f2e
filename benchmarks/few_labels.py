"""A sentence encoder in the text models, beside logistic regression on the same vectors."""

import time
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.linear_model import LogisticRegression

from cautious import TextClassifier, TextTagger
from cautious._features.sentence_encoder import SentenceEncoder

from .report import Targets, print_table, run_parts
from .tables import f1s, tagged
from .trust_text import Split, both_ways, pair, split, without

ENCODER: Any = "Xenova/all-MiniLM-L6-v2"
SEEDS = 1, 2, 3


@cache
def shared_encoder() -> SentenceEncoder:
    """While it is open, all models share its vectors, so that each text is encoded once."""
    return SentenceEncoder(ENCODER)


def in_scope(folder: Path, name: str) -> Split:
    data = without(split(folder, name, None), ["oos"])
    return data._replace(
        test_X=data.test_X[data.test_y != "oos"], test_y=data.test_y[data.test_y != "oos"]
    )


def subsample(data: Split, n: int | None, seed: int) -> Split:
    """Keep `n` training rows of each class, or all of them, in a random order."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(data.y))
    rows = np.concatenate([order[data.y[order] == label][:n] for label in np.unique(data.y)])
    rows = rng.permutation(rows)
    return data._replace(X=data.X[rows], y=data.y[rows])


def accuracies(data: Split) -> list[float]:
    """Return the % accuracy without the encoder, with it, and of logistic regression on it."""
    train, test = (shared_encoder().vectors(texts.tolist()) for texts in (data.X, data.test_X))
    peer = LogisticRegression(C=30, max_iter=500).fit(train, data.y).score(test, data.test_y)
    ours = (
        data.fit(encoder=encoder).score(data.test_X, data.test_y) for encoder in (None, ENCODER)
    )
    return [100 * share for share in (*ours, peer)]


def shots(folder: Path, targets: Targets) -> None:
    rows = []
    for name, bounds in ("banking77", (62, 79, 85.5, 94)), ("clinc150", (68, 87.5, 91, 96)):
        data = in_scope(folder, name)
        names = {label: label.replace("_", " ") for label in np.unique(data.y).tolist()}
        name_vectors = shared_encoder().vectors(list(names.values()))
        test_vectors = shared_encoder().vectors(list(data.test_X))
        nearest = np.array([*names])[(test_vectors @ name_vectors.T).argmax(axis=1)]
        ours = (TextClassifier(encoder=encoder, descriptions=names) for encoder in (None, ENCODER))
        shares = (
            *(model.score(data.test_X, data.test_y) for model in ours),
            np.mean(nearest == data.test_y),
        )
        figures = {"Class names alone": 100 * np.array(shares)}
        for title, n in ("5 a class", 5), ("10 a class", 10), ("All", None):
            figures[title] = np.mean(
                [accuracies(subsample(data, n, seed)) for seed in SEEDS], axis=0
            )
        for (title, scores), bound in zip(figures.items(), bounds, strict=True):
            rows.append([name, title, *(f"{x:.1f}" for x in scores)])
            targets.at_least(f"{name}: {title}", scores[1], bound)
        both = [subsample(data, 5, seed).fit(encoder=ENCODER, descriptions=names) for seed in SEEDS]
        mean = np.mean([100 * model.score(data.test_X, data.test_y) for model in both])
        rows.append([name, "5 a class, and the names", "", f"{mean:.1f}", ""])
    print_table("Accuracy, %", ["", "Labels", "Words alone", "With the encoder", "Peer"], rows)


def out_of_scope(folder: Path, targets: Targets) -> None:
    data = without(split(folder, "clinc150", None), ["oos"])
    draws = [
        both_ways(subsample(data, None, seed), encoder=ENCODER, max_error=0.05) for seed in SEEDS
    ]
    results = np.mean(draws, axis=0)
    title = "clinc150 at a 5% target: % answered of the rows in scope / wrong among answers"
    print_table(title, ["assess", "decide"], [[*map(pair, results)]])
    targets.at_least("clinc150: % answered", results[:, 0].min(), 85)
    targets.at_most("clinc150: % wrong", results[:, 1].max(), 6)


def languages(folder: Path, targets: Targets) -> None:
    rows = []
    for name in "gnad", "livedoor":
        figures = np.mean([accuracies(split(folder, name, seed)) for seed in SEEDS], axis=0)
        rows.append([name, *(f"{x:.1f}" for x in figures)])
        targets.at_most(f"{name}: points lost", figures[0] - figures[1], 1)
    print_table(
        "An English encoder on other languages", ["", "Words alone", "With it", "Peer"], rows
    )


def tags(folder: Path, targets: Targets) -> None:
    train, y, test, truth = tagged(folder, "goemotions")
    rows = []
    for n in 500, 5000:
        taggers = (TextTagger(encoder=encoder).fit(train[:n], y[:n]) for encoder in (None, ENCODER))
        rows.append([f"{n:,}", *(pair(f1s(truth, tagger.predict(test))) for tagger in taggers)])
    print_table("goemotions: micro / macro F1", ["Labels", "Words alone", "With the encoder"], rows)


def speed(folder: Path, targets: Targets) -> None:
    """Time a fit and a prediction. A suffix on each text keeps it out of the encoder's cache."""
    import onnxruntime

    data = in_scope(folder, "banking77")
    run = onnxruntime.InferenceSession.run
    onnx_seconds = []

    def timed_run(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = run(*arguments)
        onnx_seconds.append(time.perf_counter() - start)
        return result

    shared_encoder().vectors(["opened"])
    with patch.object(onnxruntime.InferenceSession, "run", timed_run):
        start = time.perf_counter()
        TextClassifier(encoder=ENCODER).fit(data.X + " !", data.y).predict(data.test_X + " !")
        seconds = time.perf_counter() - start
    rate = (len(data.y) + len(data.test_y)) / seconds
    share = 100 * sum(onnx_seconds) / seconds
    print_table(
        "Fit and predict on banking77",
        ["Texts a second", "% in ONNX Runtime"],
        [[f"{rate:.0f}", f"{share:.0f}"]],
    )
    targets.at_least("% of the time in ONNX Runtime", share, 80)


if __name__ == "__main__":
    run_parts(__doc__, shots, out_of_scope, languages, tags, speed)
