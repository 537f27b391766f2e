"""Fitting with a pool's unlabelled rows, and writing the pool with a label for every row."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from random import Random
from typing import Any, TypeAlias

from sklearn.base import clone

from .._io.documents import Document
from .._io.outputs import ResultRow, Results
from .._protocol import FoldReport, OnlineTextClassifier
from .._text.folds import MAX_FOLD_LABELS
from .._text.self_training import MAX_UNLABELLED
from .loop import DocumentReader, assess_pool

#: What a model takes for a row, and its label or labels.
LabelledRow: TypeAlias = tuple[Any, Any]

#: The rows whose probabilities are held at once.
_BATCH_SIZE = 1000


def fit_with_unlabelled(
    model: OnlineTextClassifier,
    labelled: Sequence[LabelledRow],
    unlabelled: Sequence[Document],
    read: DocumentReader,
) -> FoldReport | None:
    """Fit a model on the labelled rows and a sample of the others, and return the fit's report."""
    if len(unlabelled) > MAX_UNLABELLED:  # a fit uses no more, so no more need be read
        unlabelled = Random(0).sample(unlabelled, MAX_UNLABELLED)
    X = [*(x for x, _ in labelled), *map(read, unlabelled)]
    y = [labels for _, labels in labelled] + [None] * len(unlabelled)
    return model._fit_with_report(X, y)


def write_labelled_pool(
    results: Results,
    model: OnlineTextClassifier,
    read: DocumentReader,
    rows: Sequence[Document],
    documents: Sequence[Document],
) -> Sequence[str]:
    """Write every row of a pool with its label or a prediction, and return any warnings.

    `rows` are the `documents` as the file has them.

    `model` decides which rows are answered, and answers them, since only its thresholds rest on
    random samples. Where it abstains, the prediction may come from a refit with the unlabelled
    rows. That is more often right, but its folds are of picked rows, and so certify nothing.
    """
    unlabelled = [document for document in documents if not document.labels]
    assessment = assess_pool(model, unlabelled, read)
    abstained = [True] * len(unlabelled) if assessment is None else assessment.abstained.tolist()
    answered = [row for row, abstains in zip(unlabelled, abstained, strict=True) if not abstains]
    uncertain = [row for row, abstains in zip(unlabelled, abstained, strict=True) if abstains]
    refit = _refit(model, read, documents, unlabelled) if uncertain else None

    answers = _predict(model, answered, read, abstains=False)
    abstentions = _predict(refit or model, uncertain, read, abstains=True)
    predictions = (next(abstentions if abstains else answers) for abstains in abstained)
    results.begin()
    results.write_rows(
        (row.id, document.labels or next(predictions), row.cells)
        for row, document in zip(rows, documents, strict=True)
    )
    return () if assessment is None else assessment.warnings


def _refit(
    model: OnlineTextClassifier,
    read: DocumentReader,
    documents: Sequence[Document],
    unlabelled: Sequence[Document],
) -> OnlineTextClassifier | None:
    """Return a clone that has also learned from the unlabelled rows, or None if it is no better.

    A model that has learned labels from elsewhere is not refitted, since a clone would lack them.
    """
    labelled = [(document, document.labels) for document in documents if document.labels]
    class_named = {str(label): label for label in model._class_sizes()}
    names = {str(label) for _, labels in labelled for label in labels}
    described = {str(label) for label in model.get_params()["descriptions"] or ()}
    if len(names) < 2 or names | described != class_named.keys():
        return None
    if not model.status().n_learned <= len(labelled) <= MAX_FOLD_LABELS:
        return None
    rows = [
        (read(document), [class_named[str(label)] for label in labels])
        for document, labels in labelled
    ]
    refit: OnlineTextClassifier = clone(model).set_params(max_class_error=None, max_miss=None)
    report = fit_with_unlabelled(refit, rows, unlabelled, read)
    return refit if report and report.uses_unlabelled else None


def _predict(
    model: OnlineTextClassifier,
    documents: Sequence[Document],
    read: DocumentReader,
    *,
    abstains: bool,
) -> Iterator[ResultRow]:
    classes = list(model._class_sizes())
    if not classes:
        yield from repeat(ResultRow(None, 0, True, {}), len(documents))
        return
    for start in range(0, len(documents), _BATCH_SIZE):
        X = [read(document) for document in documents[start : start + _BATCH_SIZE]]
        for probabilities in model.predict_proba(X):
            yield ResultRow(classes[probabilities.argmax()], probabilities.max(), abstains, {})
