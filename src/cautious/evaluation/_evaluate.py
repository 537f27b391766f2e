"""A fitted model, scored on labels that it should not have seen."""

from dataclasses import replace
from typing import Any, overload

import numpy as np

from .._base.labels import Labels
from .._base.warn import warn
from .._tables.frames import Frame
from ..graph._graph import Nodes
from ..graph._model import GraphModel, known_labels
from ..kernels._structures import Flags
from ..stream import TextTagger
from ..stream._text.classifier import TextClassifier, labels_learned
from ._guesses import Guesses, are_texts, guess, read_rows
from ._report import Report
from ._scoring import score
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
    X : texts, counts or Nodes
        They are judged together, as the traffic.
    y : sequence of labels
        Unlabelled rows are traffic, but are in no figure. A guess is right if it is in a row's
        list of labels. A label that the model lacks makes any answer wrong.
    known : mapping from id to label, optional
        For a model of a graph, as in `predict_proba`.

    Warns
    -----
    UserWarning
        If nodes are left out because the model knows their labels, if it has learned many of
        these very rows, or if none has the label of its `rest`.

    Examples
    --------
    >>> model = TextClassifier().fit(["late parcel", "wrong bill"], ["delivery", "billing"])
    >>> texts = ["my parcel", "this bill", "a bill for a hat", "Guten Tag"]
    >>> report = evaluate(model, texts, ["delivery", "billing", "sales", "sales"])
    >>> report.coverage, round(report.error, 2), report.classes["sales"].missed
    (0.75, 0.33, 0.5)
    """
    if isinstance(model, TextTagger) and known is None:
        return evaluate_tags(model, X, y)
    return examine(model, X, y, known)[0]


def examine(model: Any, X: Any, y: Any, known: Any = None) -> tuple[Report, Guesses, Labels]:
    """The report, and the guesses and labels that it is of."""
    X, truth = read_rows(model, X, y)
    n_labelled = np.count_nonzero(truth.counts)
    if isinstance(model, GraphModel):
        truth = _without_known(model, X, truth, known)
        _warn_if_no_rest(getattr(model, "rest", None), truth)
        guesses = guess(model, X, known=known)
    elif known is None:
        guesses = guess(model, X)
    else:
        raise ValueError(f"known is for models of a graph, not for {type(model).__name__}")
    report, n_learned = score(guesses, truth), _n_learned(model, X, truth)
    rows = "nodes with the ids and labels" if isinstance(X, Nodes) else "the very texts"
    warn_if_learned(n_learned, report.n_rows, rows)
    n_left_out = int(n_labelled) - report.n_rows
    return replace(report, n_learned=n_learned, n_left_out=n_left_out), guesses, truth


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


def _without_known(model: GraphModel, nodes: Nodes, truth: Labels, known: Any) -> Labels:
    is_known: Flags = known_labels(model._require_fitted(), nodes.graph, known)[nodes.rows] >= 0
    if not truth.counts[~is_known].any():
        raise ValueError(
            "the model knows the label of every labelled node, so none can be scored; score nodes "
            "that are neither among its training labels nor in known"
        )
    if n := np.count_nonzero(truth.counts * is_known):
        warn(f"left out {n:,} nodes whose own label the model knows")
    return truth.only(~is_known)


def _n_learned(model: Any, X: Any, truth: Labels) -> int:
    """Of the labelled rows. On another graph, a node can only be told by its id and label."""
    if isinstance(model, GraphModel):
        trained = model.known_
        labels = np.fromiter(map(trained.get, X.ids.tolist()), object)
        is_same = truth.include(truth.code_of(labels))
        differs = ~is_same & (truth.counts > 0) & np.not_equal(labels, np.array(None))
        # Positions are ids in any table, and two tables of a rare class mostly agree by them.
        return 0 if X.graph._ids.values is None and differs.any() else int(is_same.sum())
    if isinstance(model, TextClassifier) and are_texts(X):
        texts = [X[row] for row in np.flatnonzero(truth.counts).tolist()]
        return sum(map(bool, labels_learned(model, texts)))
    if isinstance(X, Frame):
        return sum(map(bool, labels_learned(model, X[np.flatnonzero(truth.counts)])))
    return 0
