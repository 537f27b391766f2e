"""Tables, tags and thousands of classes, each beside scikit-learn."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, MultiLabelBinarizer, OneHotEncoder, normalize
from sklearn.svm import LinearSVC

from cautious import TextClassifier, TextTagger

from .datasets import find, open_text
from .report import Targets, calibration_error, print_table, run_parts

TEXTS = {"clothing": ["title", "review"], "movies": ["title", "keywords"]}  # for the peer alone


def timed(job: Callable[..., Any], *arguments: Any, repeats: int = 3) -> tuple[Any, float]:
    """The result, and the least processor time that it took."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = job(*arguments)
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def ours(kind: type, train: Any, y: Any, test: Any) -> Any:
    return kind().fit(train, y).predict(test)


def table_peer(texts: list[str], train: pd.DataFrame, y: pd.Series, test: pd.DataFrame) -> Any:
    numbers = list(train.select_dtypes("number"))
    categories = [name for name in train if name not in (*texts, *numbers)]
    bins = KBinsDiscretizer(10, quantile_method="averaged_inverted_cdf")
    columns = make_column_transformer(
        *((TfidfVectorizer(sublinear_tf=True), name) for name in texts),
        (OneHotEncoder(handle_unknown="ignore"), categories),
        (make_pipeline(SimpleImputer(strategy="median"), bins), numbers),
    )
    blank = dict.fromkeys(texts + categories, "")
    pipeline = make_pipeline(columns, LinearSVC(C=0.1))
    return pipeline.fit(train.fillna(blank), y).predict(test.fillna(blank))


def tables(data: Path, targets: Targets) -> None:
    rows = []
    for name, bound in ("clothing", 94.5), ("movies", 70):
        frame = pd.read_csv(find(data, f"{name}.csv"))
        figures = []
        for seed in 1, 2, 3:
            order = np.random.default_rng(seed).permutation(len(frame))
            n = int(0.7 * len(frame))
            train = frame.iloc[order[:n]].copy()
            test = frame.iloc[order[n:]].copy()
            y = train.pop("label")
            truth = test.pop("label")
            predicted = ours(TextClassifier, train, y, test)
            peer = table_peer(TEXTS[name], train, y, test)
            figures.append((100 * np.mean(predicted == truth), 100 * np.mean(peer == truth)))
        first = figures[0]
        mean = np.mean(figures, axis=0)
        rows.append([name, *(f"{x:.1f}" for x in (*first, *mean))])
        targets.at_least(f"{name}: accuracy", first[0], bound)
    header = ["", "Ours, seed 1", "Peer", "Ours, three seeds", "Peer"]
    print_table("Tables: accuracy, %", header, rows)


def tag_peer(train: list[str], y: np.ndarray, test: list[str]) -> np.ndarray:
    svm = OneVsRestClassifier(LinearSVC(C=0.5))
    return (
        make_pipeline(TfidfVectorizer(sublinear_tf=True), svm).fit(train, y).decision_function(test)
    )


def tagged(data: Path, name: str) -> tuple[list[str], np.ndarray, list[str], np.ndarray]:
    """Return the training texts and their tag indicators, then the same for the test set."""
    with open_text(find(data, f"{name}.jsonl")) as file:
        rows = [*map(json.loads, file)]
    train, test = ([row for row in rows if row["split"] == part] for part in ("train", "test"))
    tags = MultiLabelBinarizer().fit([row["labels"] for row in rows])
    texts = [[row["text"] for row in part] for part in (train, test)]
    y, truth = (tags.transform([row["labels"] for row in part]) for part in (train, test))
    return texts[0], y, texts[1], truth


def f1s(truth: np.ndarray, predicted: np.ndarray) -> list[float]:
    """Return the micro and macro F1, in percent."""
    return [
        100 * f1_score(truth, predicted, average=a, zero_division=0) for a in ("micro", "macro")
    ]


def tags(data: Path, targets: Targets) -> None:
    """The peer gets the threshold that is best on the test set, for each of the two figures."""
    rows = []
    for name, bounds in ("reuters90", (86, 46)), ("goemotions", (56, 46)):
        train, y, test, truth = tagged(data, name)
        predicted, seconds = timed(ours, TextTagger, train, y, test)
        scores, peer_seconds = timed(tag_peer, train, y, test, repeats=2)
        peer = np.max(
            [f1s(truth, scores > threshold) for threshold in np.arange(-0.7, 0.05, 0.1)], axis=0
        )
        our_f1s = f1s(truth, predicted)
        rows.append([name, *(f"{x:.1f}" for x in (*our_f1s, *peer, peer_seconds / seconds))])
        for average, value, bound in zip(("micro", "macro"), our_f1s, bounds, strict=True):
            targets.at_least(f"{name}: {average} F1", value, bound)
        targets.at_least(f"{name}: times as fast", peer_seconds / seconds, 5)
    header = ["", "Micro", "Macro", "Peer's micro", "Peer's macro", "Times as fast"]
    print_table("Tags: F1, %", header, rows)


def tag_trust(data: Path, targets: Targets) -> None:
    rows = []
    for name in "reuters90", "goemotions":
        train, y, test, truth = tagged(data, name)
        model = TextTagger().fit(train, y)
        for target in 0.02, 0.05, 0.1, 0.2:
            assessment = model.set_params(max_error=target).assess(test)
            p = assessment.probabilities
            # A per-tag decision counts if the tag has at least 5%, or is the row's likeliest.
            is_counted = (p >= 0.05) | (p == p.max(axis=1, keepdims=True))
            is_wrong = model.predict(test) != truth
            is_accepted = is_counted & ~assessment.doubtful
            shares = (
                is_wrong[is_accepted].sum() / max(is_accepted.sum(), 1),
                is_accepted[is_counted].mean(),
                1 - assessment.abstained.mean(),
                truth[~is_counted].sum() / truth.sum(),
                calibration_error(p[is_counted], truth[is_counted]),
            )
            rows.append([name, f"{100 * target:g}", *(f"{100 * x:.1f}" for x in shares)])
            targets.at_most(f"{name}: error at {target:g}", 100 * shares[0], 130 * target)
    header = [
        "Error",
        "Decisions accepted",
        "Rows answered",
        "True tags not counted",
        "Calibration error",
    ]
    print_table("Tags under max_error, %", ["", "Target", *header], rows)


def catalogue(n_texts: int, n_classes: int, seed: int = 0) -> tuple[list[str], np.ndarray]:
    """Five of its class's 30 words in each text, and twenty of 200,000 by Zipf's law."""
    rng = np.random.default_rng(seed)
    n_common = 200_000
    letters = rng.choice([*"abcdefghijklmnopqrstuvwxyz"], (n_common + 30 * n_classes, 9)).tolist()
    words = ["".join(row[: 4 + i % 6]) for i, row in enumerate(letters)]
    y = rng.integers(n_classes, size=n_texts)
    frequencies = 1 / np.arange(1, n_common + 1)
    common = rng.choice(n_common, (n_texts, 20), p=frequencies / frequencies.sum())
    topical = n_common + 30 * y[:, None] + rng.integers(30, size=(n_texts, 5))
    rows = rng.permuted(np.c_[common, topical], axis=1).tolist()
    return [" ".join(words[i] for i in row) for row in rows], y


def centroid_peer(train: list[str], y: np.ndarray, test: list[str]) -> np.ndarray:
    tfidf = TfidfVectorizer(sublinear_tf=True)
    members = sparse.csr_array((np.ones(len(y)), (y, np.arange(len(y)))))
    centroids = sparse.csr_array(normalize(members @ tfidf.fit_transform(train)).T)
    return np.asarray((tfidf.transform(test) @ centroids).argmax(axis=1)).ravel()


def classes(data: Path, targets: Targets) -> None:
    texts, y = catalogue(105_000, 2000)
    job = texts[:100_000], y[:100_000], texts[100_000:]
    predicted, seconds = timed(ours, TextClassifier, *job, repeats=2)
    peer, peer_seconds = timed(centroid_peer, *job, repeats=2)
    accuracy = [100 * np.mean(labels == y[100_000:]) for labels in (predicted, peer)]
    rows = zip(
        ("TextClassifier", "tf-idf centroids"), accuracy, (seconds, peer_seconds), strict=True
    )
    cells = [[name, f"{right:.1f}", f"{time:.1f}"] for name, right, time in rows]
    print_table("100,000 texts in 2,000 classes", ["", "Accuracy, %", "Seconds"], cells)
    targets.at_most("2,000 classes: points behind", accuracy[1] - accuracy[0], 1)
    targets.at_most("2,000 classes: times as slow", seconds / peer_seconds, 10)


if __name__ == "__main__":
    run_parts(__doc__, tables, tags, tag_trust, classes)
