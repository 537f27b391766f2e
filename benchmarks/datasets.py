"""The public data sets, read from the folder that docs/results.md describes."""

import argparse
import gzip
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from cautious.evaluation import information_gain

UNIVERSITIES = ("cornell", "texas", "washington", "wisconsin")


def add_data_option(parser: argparse.ArgumentParser) -> None:
    default = os.environ.get("CAUTIOUS_DATA")
    parser.add_argument(
        "--data",
        type=Path,
        default=default,
        required=not default,
        help="the folder of data sets (default: $CAUTIOUS_DATA); see docs/results.md",
    )


def find(folder: Path, name: str) -> Path:
    """Return a file anywhere below the folder, gzipped or not, so archives need no rearranging."""
    for path in sorted([*folder.rglob(name), *folder.rglob(f"{name}.gz")]):
        if path.parent.name != "splits" or name.startswith("splits/"):  # named as their graphs are
            return path
    raise FileNotFoundError(f"{name} is not under {folder}; docs/results.md says where to get it")


def open_text(path: Path) -> TextIO:
    opener = gzip.open if path.suffix == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig")


@dataclass(frozen=True)
class Linked:
    ids: list[str]
    words: sparse.csr_array
    labels: np.ndarray
    links: list[tuple[str, str]]  # citing, cited; only those between nodes
    parts: np.ndarray  # which file each node came from


def _table(path: Path, width: int | None = None) -> list[list[str]]:
    with open_text(path) as file:
        rows = [(number, line.split()) for number, line in enumerate(file, 1) if line.strip()]
    if not rows:
        raise ValueError(f"{path} is empty")
    width = width or max(len(rows[0][1]), 3)
    flags = {"0", "1", "0.0", "1.0"}
    for number, row in rows:
        if len(row) != width:
            raise ValueError(
                f"{path} line {number}: {len(row)} fields split by spaces, not {width}"
            )
        if not flags.issuperset(row[1:-1]) or (width > 2 and row[-1] in flags):
            raise ValueError(f"{path} line {number} is not an id, flags of 0 or 1, and a label")
    return [row for _, row in rows]


def read_linqs(folder: Path, *names: str) -> Linked:
    """Read one or several pairs of `.content` and `.cites` files as one graph."""
    contents = [_table(find(folder, f"{name}.content")) for name in names]
    rows = [row for content in contents for row in content]
    ids = [row[0] for row in rows]
    pairs = [pair for name in names for pair in _table(find(folder, f"{name}.cites"), 2)]
    nodes = set(ids)
    links = [(citing, cited) for cited, citing in pairs if citing in nodes and cited in nodes]
    if 10 * len(links) <= 9 * len(pairs):  # CiteSeer has a few links to papers that it lacks
        unknown_id = next(end for pair in pairs for end in pair if end not in nodes)
        raise ValueError(
            f"many ids in the .cites file, such as {unknown_id!r}, are not in .content"
        )
    return Linked(
        ids=ids,
        words=sparse.csr_array(np.array([row[1:-1] for row in rows], np.float32)),
        labels=np.array([row[-1] for row in rows]),
        links=links,
        parts=np.repeat(np.arange(len(names)), [len(content) for content in contents]),
    )


@dataclass(frozen=True)
class Corpus:
    X: Any
    y: np.ndarray  # a list of labels for each document
    dates: np.ndarray | None = None  # in ISO form, or empty

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Any) -> "Corpus":
        return Corpus(self.X[rows], self.y[rows], None if self.dates is None else self.dates[rows])

    def by_date(self) -> "Corpus":
        if self.dates is None or not all(self.dates):
            raise ValueError('every document needs a "date"')
        return self[np.argsort(self.dates, kind="stable")]

    def shuffled(self, seed: int) -> "Corpus":
        return self[np.random.default_rng(seed).permutation(len(self))]


def read_texts(folder: Path, name: str, split: str | None = None) -> Corpus:
    path = find(folder, f"{name}.jsonl")
    rows = []
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                document = _document(line, f"{path} line {number}")
                if split is None or json.loads(line).get("split") == split:
                    rows.append(document)
    if not rows:
        raise ValueError(f'{path} has no "split" of "{split}"' if split else f"{path} is empty")
    return Corpus(*(np.fromiter(column, object) for column in zip(*rows, strict=True)))


def _document(line: str, place: str) -> tuple[str, list[Any], str]:
    try:
        record = json.loads(line)
    except ValueError as error:
        raise ValueError(f"{place} is not one JSON object: {error}") from None
    match record:
        case {"text": str(text), "labels": list(labels)}:
            return text, labels, str(record.get("date") or "")
    raise ValueError(f'{place} needs a string "text" and a list "labels"')


def read_rcv1(folder: Path) -> Corpus:
    with np.load(find(folder, "rcv1-sample.npz")) as file:
        parts = file["data"], file["indices"], file["indptr"]
        classes = file["classes"]
        labels = np.fromiter((classes[row].tolist() for row in file["labels"]), object)
        return Corpus(sparse.csr_array(parts, shape=tuple(file["shape"])), labels)


def best_words(X: Any, n_words: int, y: Any = None) -> np.ndarray:
    """Return the columns with the highest information gain, in ascending order."""
    return np.sort(np.argsort(-information_gain(X, y), kind="stable")[:n_words])


def paper_corpus(folder: Path, name: str) -> Corpus:
    """Return counts of the 2,000 most informative words, for documents with at least 10 of them."""
    if name == "rcv1-sample":  # tf-idf weights, so only distinct words can be counted
        corpus = read_rcv1(folder)
        X = corpus.X[:, best_words(corpus.X, 2000)]
        return Corpus(X, corpus.y)[np.diff(X.indptr) >= 10]
    corpus = read_texts(folder, name)
    X = sparse.csr_array(CountVectorizer(stop_words="english").fit_transform(corpus.X))
    X = X[:, best_words(X, 2000)].astype(np.float64)
    return Corpus(X, corpus.y)[X.sum(axis=1) >= 10]
