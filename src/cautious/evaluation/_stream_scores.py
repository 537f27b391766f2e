"""Prequential evaluation: the scores of a stream model's `run`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import precision_recall_fscore_support

from .._online.base import Trace
from .._utils.labels import Labels, read_labels
from ..kernels._structures import Flags


@dataclass(frozen=True, kw_only=True)
class Scores:
    """Scores from 0 to 1 over some documents. All are NaN where there are none.

    A prediction is right if it is among a document's labels, and the others count as missed.
    Macro averages are over the classes that these documents have, or were predicted to have.

    Attributes
    ----------
    n_documents : int
    accuracy, macro_precision, macro_recall : float
    macro_f1 : float
        The mean of the classes' F1, as in scikit-learn.
    harmonic_f1 : float
        The harmonic mean of macro precision and macro recall, which Slonim et al. call macro F1.
    """

    n_documents: int
    accuracy: float = math.nan
    macro_precision: float = math.nan
    macro_recall: float = math.nan
    macro_f1: float = math.nan
    harmonic_f1: float = math.nan


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The result of `summarize`. Unlabelled documents are left out of every `Scores`.

    Attributes
    ----------
    overall : Scores
        Of every prediction, whether or not the model abstained.
    strict : Scores
        Of every document, with an abstention counted as no prediction.
    answered : Scores
        Of the documents that the model did not abstain on.
    unasked : Scores
        Of the documents whose label it did not ask for.
    coverage, share_asked : float
        The shares of all documents that it answered, and asked about.
    labels_used : int
        The documents that it asked about and that had a label.
    """

    overall: Scores
    strict: Scores
    answered: Scores
    unasked: Scores
    coverage: float
    share_asked: float
    labels_used: int


def summarize(trace: Trace, y: Any) -> Summary:
    """Score the result of `run` against the true labels.

    Parameters
    ----------
    trace : Trace
        What a stream model's `run` returned.
    y : sequence of labels
        One entry for each document of the trace, in any form that `run` takes.

    Returns
    -------
    Summary

    Examples
    --------
    >>> from cautious import MaxI
    >>> X, y = [[2, 0], [0, 1], [3, 1], [0, 4]], ["a", "b", "a", "b"]
    >>> summary = summarize(MaxI().run(X, y), y)
    >>> summary.coverage, summary.overall.accuracy, summary.answered.accuracy
    (0.5, 0.5, 1.0)
    """
    if not isinstance(trace, Trace):
        raise ValueError(f"trace must be the Trace that run returns, not {type(trace).__name__}")
    given = read_labels(y, len(trace))
    if not given.names:
        raise ValueError("y has no labelled row to score")
    predicted = read_labels(trace.labels, len(trace))
    classes = list(dict.fromkeys(given.names + predicted.names))
    truth = _indicator(given, classes)
    predictions = _indicator(predicted, classes)
    answers = sparse.csr_array(predictions.multiply(~trace.abstained[:, None]))
    answers.eliminate_zeros()
    is_labelled = given.counts > 0
    return Summary(
        overall=_scores(truth, predictions, is_labelled),
        strict=_scores(truth, answers, is_labelled),
        answered=_scores(truth, predictions, is_labelled & ~trace.abstained),
        unasked=_scores(truth, predictions, is_labelled & ~trace.asked),
        coverage=float(np.mean(~trace.abstained)),
        share_asked=float(np.mean(trace.asked)),
        labels_used=int(np.sum(trace.asked & is_labelled)),
    )


def _indicator(labels: Labels, classes: list[Any]) -> sparse.csr_array:
    """Return a 0/1 matrix of shape (documents, classes + 1), whose last column is empty."""
    indices = labels.positions_in(classes)
    shape = len(labels), len(classes) + 1  # scikit-learn reads a lone column as a binary target
    return sparse.csr_array((np.ones(len(indices), np.int64), indices, labels.indptr), shape=shape)


def _scores(truth: sparse.csr_array, predictions: sparse.csr_array, is_scored: Flags) -> Scores:
    if not is_scored.any():
        return Scores(n_documents=0)
    truth = truth[is_scored]
    predictions = predictions[is_scored]
    classes = np.union1d(truth.indices, predictions.indices)
    precision, recall, f1, _ = precision_recall_fscore_support(
        truth, predictions, labels=classes, average="macro", zero_division=0
    )
    harmonic_f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0
    return Scores(
        n_documents=truth.shape[0],
        accuracy=float(truth.multiply(predictions).sum() / truth.shape[0]),
        macro_precision=float(precision),
        macro_recall=float(recall),
        macro_f1=float(f1),
        harmonic_f1=float(harmonic_f1),
    )
