"""The labels that are most likely to be wrong."""

from collections import Counter
from typing import Any

import numpy as np

from .._graph.graph import Nodes
from .._protocol import as_classifier, count_rows
from .._utils.labels import Labels, read_labels, sorted_order
from .._utils.values import object_array
from ..kernels._structures import Array, Floats, Int64s
from ..selective._controller import read_classes, read_probabilities
from ..selective._targets import listing
from ._folds import duplicate_groups, stratified_folds
from ._predictions import RowPredictions, predict_without_calibration, read_rows
from ._tags import cross_validate_tags, rank_tag_suspects, tag_lists


def suspect_labels(
    model: Any = None,
    X: Any = None,
    y: Any = None,
    *,
    probabilities: Any = None,
    classes: Any = None,
    random_state: Any = 0,
) -> Int64s:
    """Return the positions of the rows that may be mislabelled, the likeliest mistakes first.

    Clones of the model are fitted on five folds, so each row is predicted without its own label. A
    row is listed if that prediction is not its label, or if half or more of its text's duplicates
    have another. The order is by the probability of the given label, the lowest first. For a
    `TextTagger`, a row is listed if any tag differs, and ranked by its least probable yes or no.

    Parameters
    ----------
    model : classifier, optional
        It need not be fitted, and is not changed.
    X : texts, counts or Nodes
    y : sequence of labels
        Unlabelled rows are never listed.
    probabilities : array of shape (rows, classes), optional
        Out-of-fold probabilities that you already have, in place of `model`. `X` is then optional,
        and only shows which rows are duplicates.
    classes : sequence, optional
        The label of each column of `probabilities`. The default is the labels of `y`, sorted, as
        from scikit-learn's ``cross_val_predict``.
    random_state : int, Generator or RandomState, optional
        Draws the folds.

    Returns
    -------
    array of int

    References
    ----------
    Northcutt, Jiang and Chuang, "Confident Learning: Estimating Uncertainty in Dataset Labels",
    2021.

    Examples
    --------
    >>> from cautious import TextClassifier
    >>> texts, y = ["late parcel", "wrong bill"] * 10, ["delivery", "billing"] * 10
    >>> y[6] = "billing"
    >>> suspect_labels(TextClassifier(), texts, y).tolist()
    [6]
    >>> out_of_fold = [[0.9, 0.1], [0.2, 0.8], [0.1, 0.9]]
    >>> suspect_labels(y=["a", "b", "a"], probabilities=out_of_fold).tolist()
    [2]
    """
    if (model is None) == (probabilities is None):
        raise ValueError("give either a model to cross-validate, or out-of-fold probabilities")
    if model is not None and as_classifier(model)._capabilities.is_multilabel:
        return _suspect_tags(model, X, y, random_state)
    if model is not None:
        X, truth = read_rows(model, X, y)
        predictions = predict_for_suspects(model, X, truth, random_state)
        return rank_suspects(duplicate_groups(X), predictions, truth)

    predictions, truth = _from_probabilities(probabilities, y, classes)
    if X is None:
        return rank_suspects(np.arange(len(truth)), predictions, truth)
    n_rows = count_rows(X)
    if n_rows != len(truth):
        raise ValueError(f"lengths differ: there are {n_rows} rows, but y has {len(truth)}")
    is_table = len(getattr(X, "shape", ())) >= 2
    if not is_table and not isinstance(X, Nodes):
        X = list(X)
    return rank_suspects(duplicate_groups(X), predictions, truth)


def _suspect_tags(model: Any, X: Any, y: Any, random_state: Any) -> Int64s:
    X = as_classifier(model)._as_rows(X, y)
    tags = tag_lists(y, count_rows(X))
    given = Labels.of_rows([tuple(row or ()) for row in tags])
    folds = stratified_folds(given, duplicate_groups(X), random_state)
    return rank_tag_suspects(tags, cross_validate_tags(model, X, tags, folds).predictions)


def _from_probabilities(probabilities: Any, y: Any, classes: Any) -> tuple[RowPredictions, Labels]:
    """Check a user's out-of-fold probabilities, and return them as predictions, with the labels."""
    n_rows = len(read_probabilities(probabilities, None))
    truth = read_labels(y, n_rows)
    if not truth.names:
        raise ValueError("y has no labelled row to score")
    if classes is None:
        classes = object_array(truth.names)[sorted_order(truth.names)]
    classes = read_classes(classes)
    for name in truth.names:
        if name not in classes:
            raise ValueError(f"y has the label {name!r}, but the classes are {listing(classes)}")
    scores = read_probabilities(probabilities, classes)
    labels = object_array(classes)[scores.argmax(axis=1)]
    reasons = np.full(n_rows, None)
    return RowPredictions(labels=labels, reasons=reasons, classes=classes, scores=scores), truth


def predict_for_suspects(model: Any, X: Any, truth: Labels, random_state: Any) -> RowPredictions:
    """Return the out-of-fold predictions that `rank_suspects` takes.

    The duplicates of a text are evidence for its label, so they may go into other folds. Those of
    a node are the same node, and stay together.
    """
    groups = duplicate_groups(X) if isinstance(X, Nodes) else np.arange(len(truth))
    folds = stratified_folds(truth, groups, random_state)
    return predict_without_calibration(model, X, truth, folds)


def rank_suspects(groups: Int64s, predictions: RowPredictions, truth: Labels) -> Int64s:
    """Return what `suspect_labels` does. `groups` is from `copy_groups`."""
    label_rows = np.arange(len(truth)).repeat(truth.counts)  # the row of each of `truth.codes`
    self_confidence = _self_confidence(predictions, label_rows, truth)
    agreement = _agreement(groups, label_rows, truth)
    is_contradicted = ~predictions.are_right(truth) | (agreement <= 0.5)
    is_suspect = (truth.counts > 0) & is_contradicted
    order = np.argsort(np.minimum(self_confidence, agreement), kind="stable")
    return order[is_suspect[order]]


def _self_confidence(predictions: RowPredictions, label_rows: Int64s, truth: Labels) -> Array:
    """Return, for each row, the total probability of its given labels (Northcutt et al.)."""
    columns = truth.positions_in(predictions.classes)
    # Nothing speaks for a class that has no other example, so it gets all that the best leaves.
    is_only_example = (columns < 0) | (np.bincount(truth.codes)[truth.codes] == 1)
    probabilities = np.where(
        is_only_example,
        1 - predictions.confidence[label_rows],
        predictions.scores[label_rows, columns],
    )
    return np.bincount(label_rows, probabilities, len(truth))


def _agreement(groups: Int64s, label_rows: Int64s, truth: Labels) -> Floats:
    """Return, for each row, the share of its labelled duplicates that have its label.

    A row counts among its own duplicates. Of several labels, it takes the best supported.
    """
    group_labels = list(zip(groups[label_rows].tolist(), truth.codes.tolist(), strict=True))
    votes = Counter(group_labels)
    n_agreeing = np.zeros(len(truth))
    np.maximum.at(n_agreeing, label_rows, [votes[pair] for pair in group_labels])
    n_labelled = np.bincount(groups, truth.counts > 0)[groups]
    return n_agreeing / np.maximum(n_labelled, 1)
