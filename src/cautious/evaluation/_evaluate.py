"""`evaluate`: a model, scored on labels that it should not have seen."""

from dataclasses import replace
from typing import Any, NamedTuple, overload

import numpy as np

from .._protocol import Classifier, as_classifier
from .._text.tagger import TextTagger
from .._utils.labels import Labels
from .._utils.messages import warn
from ._backtest import backtest
from ._backtest_report import Backtest
from ._predictions import RowPredictions, predict_rows, read_rows
from ._report import Report, score_against_targets, warn_if_learned
from ._tags import TagReport, evaluate_tags


class Evaluation(NamedTuple):
    """A report, with the predictions and the labels that it was computed from."""

    report: Report
    predictions: RowPredictions
    truth: Labels  # in which the rows that were left out are unlabelled


@overload
def evaluate(model: TextTagger, X: Any, y: Any) -> TagReport: ...
@overload
def evaluate(
    model: Any, X: Any, y: Any, *, time: Any, periods: Any = None, label_delay: Any = None
) -> Backtest: ...
@overload
def evaluate(
    model: Any, X: Any, y: Any, *, known: Any = None, related: Any = None, periods: Any = None
) -> Report: ...
def evaluate(
    model: Any,
    X: Any,
    y: Any,
    *,
    known: Any = None,
    time: Any = None,
    periods: Any = None,
    label_delay: Any = None,
    related: Any = None,
) -> Report | TagReport:
    """Score a model at its own targets and at several others, or backtest it through time.

    The model is not changed. One that has no `assess`, such as `ICC` or `MaxI`, counts as
    answering every row. A `TextTagger` gets a `TagReport`.

    For an `EventClassifier`, or with `time`, the rows are scored period by period. If the model is
    not fitted, each period is scored by a clone that was fitted on strictly earlier rows, and on
    the labels known when the period began. A fitted model is always scored as it is.

    Parameters
    ----------
    model : classifier
        It must be fitted, except for a backtest.
    X : texts, counts, Nodes, or whatever else the model takes
        The thresholds are set for all these rows together, as the traffic.
    y : sequence of labels
        Unlabelled rows are traffic, but are in no figure. A prediction is right if it is in a
        row's list of labels. A label that the model lacks makes any answer wrong.
    known : mapping from id to label, optional
        For a model of a graph, as in `predict_proba`.
    time : column name or sequence of times, optional
        Each row's time. A column of `X` that is named here is not given to the model. An
        `EventClassifier` has its own.
    periods : int or sequence of times, optional
        The number of periods to score, 5 by default, or the time at which each starts.
    label_delay : str, timedelta or number, optional
        With `time`, how long a label takes to be known, such as "30d". An `EventClassifier` has
        its own.
    related : mapping from name to table, optional
        For an `EventClassifier`, as in `fit`.

    Returns
    -------
    Report, Backtest or TagReport

    Warns
    -----
    UserWarning
        If nodes are left out because the model knows their labels, if it has learned many of
        these very rows, or if none has the label of its `rest`. Each of the report's `warnings`
        is issued too.

    Examples
    --------
    >>> from cautious import TextClassifier
    >>> model = TextClassifier().fit(["late parcel", "wrong bill"], ["delivery", "billing"])
    >>> texts = ["my parcel", "this bill", "a bill for a hat", "Guten Tag"]
    >>> report = evaluate(model, texts, ["delivery", "billing", "sales", "sales"])
    >>> report.coverage, round(report.error, 2), report.classes["sales"].missed
    (0.75, 0.33, 0.5)
    """
    capabilities = as_classifier(model)._capabilities
    if related is not None and capabilities.takes != "events":
        raise ValueError(f"related is for an EventClassifier, not for {type(model).__name__}")
    if known is not None and capabilities.takes != "nodes":
        raise ValueError(f"known is for models of a graph, not for {type(model).__name__}")
    if time is not None or capabilities.takes == "events":
        return backtest(
            model, X, y, time=time, periods=periods, label_delay=label_delay, related=related
        )
    if periods is not None or label_delay is not None:
        raise ValueError("periods and label_delay are for a backtest, so they need time")
    if capabilities.is_multilabel:
        return evaluate_tags(model, X, y).report
    return evaluate_classes(model, X, y, known).report


def evaluate_classes(model: Any, X: Any, y: Any, known: Any = None) -> Evaluation:
    """Do what `evaluate` does, for a model that gives each row one label."""
    X, truth = read_rows(model, X, y)
    n_labelled = int(np.count_nonzero(truth.counts))
    classifier = as_classifier(model)
    is_graph_model = classifier._capabilities.takes == "nodes"
    truth = _without_known(classifier, X, truth, known)
    _warn_if_no_rest(getattr(model, "rest", None), truth)

    predictions = predict_rows(model, X, known, compares_targets=True)
    report = score_against_targets(model, predictions, truth)
    n_learned = classifier._count_learned(X, truth)
    what = "nodes with the ids and labels" if is_graph_model else "the very texts"
    warn_if_learned(n_learned, report.n_rows, what)
    report = replace(report, n_learned=n_learned, n_left_out=n_labelled - report.n_rows)
    return Evaluation(report, predictions, truth)


def _warn_if_no_rest(rest: Any, truth: Labels) -> None:
    if rest is None:
        return
    scored_classes = {truth.names[code] for code in np.unique(truth.codes)}
    if rest not in scored_classes:
        warn(
            f"no row that is scored has the label {rest!r}, so only recall and the share missed "
            "mean anything; label a random sample, or give that label to the unlabelled rows for "
            "a lower bound on the precision"
        )


def _without_known(classifier: Classifier, rows: Any, truth: Labels, known: Any) -> Labels:
    """Return `truth` with no label for the nodes whose labels the model is told."""
    is_known = classifier._is_known(rows, known)
    if not truth.counts[~is_known].any():
        raise ValueError(
            "the model knows the label of every labelled node, so none can be scored; score nodes "
            "that are neither among its training labels nor in known"
        )
    n_left_out = np.count_nonzero(truth.counts[is_known])
    if n_left_out:
        warn(f"left out {n_left_out:,} nodes whose own label the model knows")
    return truth.only(~is_known)
