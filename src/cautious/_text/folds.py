"""Calibration on folds, for a fit on few labels.

A stream's samples are predictions made before each label, by models that had seen half the labels
on average. Where labels are few, those models are much weaker than the final one, and thresholds
from their samples answer little. Models of four fifths of the labels describe it far better. The
final model is still the one fitted on all: a mean of the folds' models has smaller margins.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._cross_validation import N_FOLDS, splits_of
from .._features.documents import Batch, take_documents
from .._utils.labels import Labels
from ..kernels._structures import Array, Documents, Encoded, Flags, Int64s, Records
from ..selective._results import Predictions
from .fitted_state import TextState
from .unknown_classes import are_new, class_folds

#: With more labels, a stream's latest samples come from models that are as good as a fold's.
MAX_FOLD_LABELS = 4000
#: With fewer, no folds could show any target.
MIN_FOLD_LABELS = 2 * N_FOLDS
#: Of the rise in OOD scores from a fold's last fifth, the share that the final model's own gives.
#: It is less, because stratified folds favour the classes that happen to have many labels.
_GAIN_SHARE = 0.6


class Learning(NamedTuple):
    """A state, and a learner that is bound to it."""

    state: TextState
    learner: Any


@dataclass(frozen=True)
class Trainer:
    """What the folds need of a model. Every state that it makes numbers the classes alike."""

    #: Returns an empty state that reads rows as the model does, with its encoder and descriptions.
    start: Callable[[], Learning]
    #: Returns an empty state that takes counts of terms alone.
    start_plain: Callable[[], Learning]
    #: Returns the predictions for an encoded batch.
    predict: Callable[[TextState, Any, Batch], Predictions]


class OutOfFold(NamedTuple):
    """Predictions for the labelled rows, each from a model that did not learn its label."""

    predictions: Predictions
    truth: Labels
    rows: Int64s  # the position of each in the batch
    #: How much higher the final model's OOD scores should be, since it has learned more rows.
    ood_gain: float = 0.0


def fold_numbers(labels: Labels) -> Int64s:
    """Return each labelled row's fold, with every class spread evenly.

    A class's rows in one fold are neighbours. So if the rows are in time order, a fold's model must
    predict another period, as the final model will.
    """
    classes = labels.codes[labels.indptr[:-1]] + 1  # a row without tags has the code -1
    order = np.argsort(classes, kind="stable")
    ordered = classes[order]
    ranks = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    # Each class starts at another offset, or every class of one row would fall in the same fold.
    offsets = ordered * 0.6180339887 % 1
    folds = np.empty(len(order), np.int64)
    folds[order] = N_FOLDS * (ranks + offsets) / np.bincount(classes)[ordered]
    return folds


def training_rows(folds: Int64s) -> Iterator[tuple[Int64s, Int64s]]:
    """Yield the rows that each fold's model learns, and those that it predicts."""
    for train, test in splits_of(folds, np.ones(len(folds), np.bool_)):
        if len(train):
            yield train, test


def learn_rows(learning: Learning, batch: Batch, labels: Labels, rows: Int64s) -> None:
    """Learn some rows of an encoded batch, in the order given."""
    answers = learning.state.answers(labels.take(rows))
    learning.learner.run(take_encoded(batch, rows).documents, answers, None)


def out_of_fold(
    trainer: Trainer,
    final: TextState,
    batch: Batch,
    labels: Labels,
    *,
    folds: Int64s | None = None,
    is_learned_twice: Flags | None = None,
) -> OutOfFold:
    """Predict each row of an encoded, labelled batch by a model of the other folds.

    Each takes the `final` model's blend and calibration, so that a threshold on its uncertainty
    means the same for the final model. Rows that are learned twice come once more at the end.
    """
    parts = []
    gains = []
    for train, test in training_rows(fold_numbers(labels) if folds is None else folds):
        held_out = take_encoded(batch, test)
        learning = trainer.start()
        # More labels raise OOD scores. A fold's own last fifth shows by how much.
        is_last = fold_numbers(labels.take(train)) == N_FOLDS - 1
        learn_rows(learning, batch, labels, train[~is_last])
        earlier = trainer.predict(*learning, held_out)
        learn_rows(learning, batch, labels, train[is_last])
        learning.state.table.adopt_blend(final.table)
        predictions = trainer.predict(*learning, held_out)
        gains.append(_ood_scores(predictions) - _ood_scores(earlier))
        if is_learned_twice is not None and is_learned_twice[train].any():
            learn_rows(learning, batch, labels, train[is_learned_twice[train]])
            learning.state.table.adopt_blend(final.table)
            predictions = trainer.predict(*learning, held_out)
        parts.append((test, predictions))
    all_gains = np.concatenate(gains)
    all_gains = all_gains[np.isfinite(all_gains)]
    gain = _GAIN_SHARE * all_gains.sum() / max(len(all_gains), 1)
    return gathered(parts, labels)._replace(ood_gain=gain)


def out_of_scope(trainer: Trainer, final: TextState, batch: Batch, labels: Labels) -> OutOfFold:
    """Predict each row of two classes or more by a model that has learned no row of its class."""
    parts = []
    for train, test in training_rows(class_folds(labels.class_numbers(final.index))):
        learning = trainer.start()
        learn_rows(learning, batch, labels, train)
        learning.state.table.adopt_blend(final.table)
        parts.append((test, trainer.predict(*learning, take_encoded(batch, test))))
    return gathered(parts, labels)


def _ood_scores(predictions: Predictions) -> Array:
    """Return each row's OOD score, or NaN if it is a repeat or its prediction has no grounds."""
    records = predictions.records
    is_usual = are_new(records)
    scores = np.full(len(predictions.labels), np.nan)
    rows = np.arange(len(scores)) if predictions.rows is None else predictions.rows
    scores[rows[is_usual]] = records["ood_score"][is_usual]
    return scores


def gathered(parts: list[tuple[Int64s, Predictions]], labels: Labels) -> OutOfFold:
    """Join the predictions for each fold's rows, in the order of the folds."""
    rows: Array = np.concatenate([test for test, _ in parts])
    return OutOfFold(Predictions.joined([part for _, part in parts]), labels.take(rows), rows)


def take_encoded(batch: Batch, rows: Int64s) -> Batch:
    """Return some rows of a batch that is in the form that the loop takes."""
    return batch._replace(documents=_take(batch.documents, rows))


def _take(source: Any, rows: Int64s) -> Any:
    if isinstance(source, Encoded):
        return Encoded(_take(source.documents, rows), source.codes[rows], source.snippets[rows])
    if isinstance(source, Records):
        return Records(*(_take(part, rows) for part in source))
    if isinstance(source, Documents):
        return take_documents(source, rows)
    return [source[row] for row in rows.tolist()]
