"""Other libraries' online text classifiers.

Each predicts a document and then learns its label, except fastText, which learns in a batch.
"""

import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import fasttext
import numpy as np
import vowpalwabbit
from river.naive_bayes import MultinomialNB
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import normalize

from cautious import AROW
from cautious.kernels import _backend

from .datasets import Corpus

SGD_BATCH = 20


def _numbered(corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and the number of each document's first label: the peers learn only one."""
    return np.unique([labels[0] for labels in corpus.y], return_inverse=True)


def _counts(corpus: Corpus) -> sparse.csr_array:
    counter = CountVectorizer(analyzer=_backend.active.tokenize, dtype=np.float64)
    return sparse.csr_array(counter.fit_transform(corpus.X))


def write_tokens(path: Path, corpus: Corpus) -> None:
    with path.open("w", encoding="utf-8") as file:
        for label, text in zip(_numbered(corpus)[1], corpus.X, strict=True):
            print(label + 1, "|", *_backend.active.tokenize(text), file=file)


def run_vowpal_wabbit(n_documents: int, *arguments: str) -> None:
    """One pass, which predicts and then learns each example inside the native library."""
    workspace = vowpalwabbit.Workspace(arg_list=["--quiet", *arguments])
    workspace.run_parser()
    seen = workspace.get_weighted_examples()
    workspace.finish()
    if seen != n_documents:
        raise RuntimeError(f"Vowpal Wabbit read {seen} examples, not {n_documents}")


def vowpal_wabbit(corpus: Corpus, loss: str) -> np.ndarray:
    classes = _numbered(corpus)[0]
    with tempfile.TemporaryDirectory() as folder:
        examples = Path(folder, "examples")
        predictions = Path(folder, "predictions")
        write_tokens(examples, corpus)
        options = f"--oaa {len(classes)} -b 24 --loss_function {loss}".split()
        run_vowpal_wabbit(len(corpus), *options, "-d", str(examples), "-p", str(predictions))
        return classes[np.loadtxt(predictions, np.int64) - 1]


def tokenized(corpus: Corpus) -> list[str]:
    return [" ".join(_backend.active.tokenize(text)) for text in corpus.X]


def trained_fasttext(corpus: Corpus, **settings: Any) -> Any:
    """With fewer than 11 threads, fastText 0.9.3 leaves part of its weights uninitialised."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        for labels, line in zip(corpus.y, tokenized(corpus), strict=True):
            print(f"__label__{labels[0]}", line, file=file)
        file.flush()
        return fasttext.train_supervised(file.name, thread=12, verbose=0, **settings)


def _weighted(corpus: Corpus) -> sparse.csr_array:
    """Unit tf-idf rows. The idf is that of the whole corpus, which a real stream would not have."""
    counts = _counts(corpus).log1p()
    idf = 1 + np.log((1 + len(corpus)) / (1 + np.bincount(counts.indices)))
    counts.data *= idf[counts.indices]
    return normalize(counts)


def arow(corpus: Corpus) -> np.ndarray:
    return AROW().run(_weighted(corpus), corpus.y).labels


def scikit_learn(corpus: Corpus) -> np.ndarray:
    """SGD in small batches, since a call for each document would take hours."""
    classes, y = _numbered(corpus)
    X = _weighted(corpus)
    model = SGDClassifier(random_state=0)
    predictions = np.full(len(y), None)
    for start in range(0, len(y), SGD_BATCH):
        rows = slice(start, start + SGD_BATCH)
        if start:
            predictions[rows] = classes[model.predict(X[rows])]
        model.partial_fit(X[rows], y[rows], classes=np.arange(len(classes)))
    return predictions


def river(corpus: Corpus) -> np.ndarray:
    model = MultinomialNB()
    predictions = []
    for text, labels in zip(corpus.X, corpus.y, strict=True):
        words = Counter(_backend.active.tokenize(text))
        predictions.append(model.predict_one(words))
        model.learn_one(words, labels[0])
    return np.array(predictions, object)
