"""The labels that are most likely to be wrong."""

from collections import Counter
from typing import Any

import numpy as np

from .._graph.graph import Nodes
from .._protocol import count_rows
from .._utils.labels import Labels, read_labels, sorted_order
from .._utils.values import object_array
from ..kernels._structures import Floats, Int64s
from ..selective._controller import read_classes, read_probabilities
from ..selective._targets import listing
from ._folds import copy_groups, stratified_folds
from ._predictions import RowPredictions, predict_out_of_fold, read_rows


def suspect_labels(
    model: Any = None,
    X: Any = None,
    y: Any = None,
    *,
    probabilities: Any = None,
    classes: Any = None,
    random_state: Any = 0,
) -> Int64s:
    """Return the positions of the rows whose labels are in doubt, the likeliest mistakes first.

    Clones of the model are fitted on five folds, so each row is predicted without its own label. A
    row is listed if that prediction is not its label, or if half or more of its text's copies have
    another. The order is by the probability of the given label, the lowest first.

    Parameters
    ----------
    model
        It need not be fitted, and is not changed.
    X : texts, counts or Nodes
    y : sequence of labels
        Unlabelled rows are never listed.
    probabilities : array of shape (rows, classes), optional
        Out-of-fold probabilities that you already have, in place of `model`. `X` is then optional,
        and only shows which rows are copies.
    classes : sequence, optional
        The label of each column of `probabilities`. The default is the labels of `y`, sorted, as
        from scikit-learn's ``cross_val_predict``.
    random_state : int, Generator or RandomState, optional
        Draws the folds.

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
    if model is not None:
        X, truth = read_rows(model, X, y)
        return rank_suspects(copy_groups(X), out_of_fold(model, X, truth, random_state), truth)
    predictions, truth = _read_given(probabilities, y, classes)
    if X is None:
        return rank_suspects(np.arange(len(truth)), predictions, truth)
    if (n_rows := count_rows(X)) != len(truth):
        raise ValueError(f"lengths differ: there are {n_rows} rows, but y has {len(truth)}")
    X = list(X) if len(getattr(X, "shape", ())) < 2 and not isinstance(X, Nodes) else X
    return rank_suspects(copy_groups(X), predictions, truth)


def _read_given(probabilities: Any, y: Any, classes: Any) -> tuple[RowPredictions, Labels]:
    truth = read_labels(y, len(read_probabilities(probabilities, None)))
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
    return RowPredictions(labels, np.full(len(labels), None), classes, scores), truth


def out_of_fold(model: Any, X: Any, truth: Labels, random_state: Any) -> RowPredictions:
    """A text's copies are evidence of its label, so they go in other folds, unlike a node's."""
    groups = copy_groups(X) if isinstance(X, Nodes) else np.arange(len(truth))
    return predict_out_of_fold(model, X, truth, stratified_folds(truth, groups, random_state))


def rank_suspects(groups: Int64s, predictions: RowPredictions, truth: Labels) -> Int64s:
    """Return what `suspect_labels` does. `groups` is from `copy_groups`."""
    n = len(truth)
    rows = np.arange(n).repeat(truth.counts)  # of each label given
    column_of = {name: column for column, name in enumerate(predictions.classes)}
    columns = np.array([column_of.get(name, -1) for name in truth.names])[truth.codes]
    # Nothing speaks for a class that has no other example, so it gets all that the best leaves.
    is_alone = (columns < 0) | (np.bincount(truth.codes)[truth.codes] == 1)
    of_label = np.where(
        is_alone, 1 - predictions.confidence[rows], predictions.scores[rows, columns]
    )
    support = np.bincount(rows, of_label, n)
    agreement = _agreement(groups, rows, truth)
    is_suspect = (truth.counts > 0) & (~predictions.are_right(truth) | (agreement <= 0.5))
    order = np.argsort(np.minimum(support, agreement), kind="stable")
    return order[is_suspect[order]]


def _agreement(groups: Int64s, rows: Int64s, truth: Labels) -> Floats:
    """For each row, the share of its labelled copies, itself included, that have its label."""
    pairs = list(zip(groups[rows].tolist(), truth.codes.tolist(), strict=True))
    votes, most = Counter(pairs), np.zeros(len(truth))
    np.maximum.at(most, rows, [votes[pair] for pair in pairs])
    return most / np.maximum(np.bincount(groups, truth.counts > 0), 1)[groups]
