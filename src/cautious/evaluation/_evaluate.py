"""A fitted model, scored on labels that it should not have seen."""

from dataclasses import replace
from typing import Any, overload

import numpy as np

from .._protocol import Classifier, as_classifier
from .._text.tagger import TextTagger
from .._utils.labels import Labels
from .._utils.messages import warn
from ._predictions import RowPredictions, predict_rows, read_rows
from ._report import Report, score
from ._tags import TagReport, evaluate_tags

#: Any two samples of real texts share a few, and so few move the accuracy by under a point.
_USUAL_REPEATS = 0.05


@overload
def evaluate(model: TextTagger, X: Any, y: Any) -> TagReport: ...
@overload
def evaluate(model: Any, X: Any, y: Any, *, known: Any = None) -> Report: ...
def evaluate(model: Any, X: Any, y: Any, *, known: Any = None) -> Report | TagReport:
    """Score a fitted model as it is, at its own targets and at several others.

    The model is not changed. One that has no `assess`, such as `ICC` or `MaxI`, counts as
    answering every row. A `TextTagger` gets a `TagReport`.

    Parameters
    ----------
    model
    X : texts, counts, Nodes, or whatever else the model takes
        They are judged together, as the traffic.
    y : sequence of labels
        Unlabelled rows are traffic, but are in no figure. A prediction is right if it is in a
        row's list of labels. A label that the model lacks makes any answer wrong.
    known : mapping from id to label, optional
        For a model of a graph, as in `predict_proba`.

    Warns
    -----
    UserWarning
        If nodes are left out because the model knows their labels, if it has learned many of
        these very rows, or if none has the label of its `rest`.

    Examples
    --------
    >>> from cautious import TextClassifier
    >>> model = TextClassifier().fit(["late parcel", "wrong bill"], ["delivery", "billing"])
    >>> texts = ["my parcel", "this bill", "a bill for a hat", "Guten Tag"]
    >>> report = evaluate(model, texts, ["delivery", "billing", "sales", "sales"])
    >>> report.coverage, round(report.error, 2), report.classes["sales"].missed
    (0.75, 0.33, 0.5)
    """
    if as_classifier(model)._capabilities.is_multilabel and known is None:
        return evaluate_tags(model, X, y)
    return examine(model, X, y, known)[0]


def examine(model: Any, X: Any, y: Any, known: Any = None) -> tuple[Report, RowPredictions, Labels]:
    """Return the report, and the predictions and labels that it is of."""
    X, truth = read_rows(model, X, y)
    n_labelled = np.count_nonzero(truth.counts)
    classifier = as_classifier(model)
    is_of_graph = classifier._capabilities.takes == "nodes"
    if known is not None and not is_of_graph:
        raise ValueError(f"known is for models of a graph, not for {type(model).__name__}")
    truth = _without_known(classifier, X, truth, known)
    _warn_if_no_rest(getattr(model, "rest", None), truth)
    predictions = predict_rows(model, X, known, compares_targets=True)
    report = score(predictions, truth)
    n_learned = classifier._count_learned(X, truth)
    rows = "nodes with the ids and labels" if is_of_graph else "the very texts"
    warn_if_learned(n_learned, report.n_rows, rows)
    n_left_out = int(n_labelled) - report.n_rows
    return replace(report, n_learned=n_learned, n_left_out=n_left_out), predictions, truth


def warn_if_learned(n_learned: int, n_rows: int, rows: str) -> None:
    if n_learned > _USUAL_REPEATS * n_rows:
        warn(
            f"the model has learned {rows} of {n_learned:,} of the {n_rows:,} rows that are "
            "scored, so it will do worse on new ones; score it on rows that it was not fitted on"
        )


def _warn_if_no_rest(rest: Any, truth: Labels) -> None:
    if rest is not None and rest not in {truth.names[code] for code in np.unique(truth.codes)}:
        warn(
            f"no row that is scored has the label {rest!r}, so only recall and the share missed "
            "mean anything; label a random sample, or give that label to the unlabelled rows for "
            "a floor on the precision"
        )


def _without_known(classifier: Classifier, rows: Any, truth: Labels, known: Any) -> Labels:
    is_known = classifier._is_known(rows, known)
    if not truth.counts[~is_known].any():
        raise ValueError(
            "the model knows the label of every labelled node, so none can be scored; score nodes "
            "that are neither among its training labels nor in known"
        )
    if n := np.count_nonzero(truth.counts * is_known):
        warn(f"left out {n:,} nodes whose own label the model knows")
    return truth.only(~is_known)
