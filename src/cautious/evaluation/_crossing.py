"""Cross-validation: a guess for each row, from a clone that was fitted without its label."""

import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from .._base.labels import Labels
from .._base.seeds import draw_seed
from .._base.values import object_array
from .._tables.attributes import Column
from .._tables.frames import Frame
from ..graph._graph import Nodes
from ..kernels._structures import Flags, Int64s
from ._guesses import Guesses, are_texts, guess, n_rows

N_FOLDS = 5  # each clone has four fifths of the labels, and the cost is about four fits
#: What sets no text apart: a ticket or order number, and marks that a word processor changes.
_NOISE = re.compile(r"\b\d{4,}\b|['\"\u2018-\u201f\u2010-\u2015-]")


def copies(X: Any) -> Int64s:
    """A number for each row, which the copies of a text or of a node share."""
    keys: Iterable[Any] = range(n_rows(X))
    if isinstance(X, Nodes):
        keys = X.rows.tolist()
    elif are_texts(X):
        keys = map(_gist, X)
    elif isinstance(X, Frame):
        keys = _record_keys(X)
    index: dict[Any, int] = {}
    return np.array([index.setdefault(key, len(index)) for key in keys], np.int64)


def _gist(text: Any) -> Any:
    return " ".join(_NOISE.sub(" # ", text).casefold().split()) if type(text) is str else text


def _record_keys(frame: Frame) -> Iterable[Any]:
    """Records are copies if their texts are. Those without any are each their own."""
    strings = (own.values for own in frame.columns.values() if own.type == "strings")
    texts = [v for v in strings if any(v) and Column.of_strings(v).kind == "text"]
    keys = (tuple(map(_gist, row)) for row in zip(*texts, strict=True))
    return (key if any(key) else i for i, key in enumerate(keys)) if texts else range(len(frame))


def deal(truth: Labels, groups: Int64s, random_state: Any) -> Int64s:
    """Each row's fold. Groups stay whole, and each class is spread evenly, as are the blanks."""
    classes = np.full(groups.max() + 1, -1)
    classes[groups.repeat(truth.counts)] = truth.codes
    if np.count_nonzero(classes >= 0) < 2:
        raise ValueError("cross-validation needs two or more different labelled rows")
    shuffled = np.random.default_rng(draw_seed(random_state)).permutation(len(classes))
    return np.argsort(np.lexsort((shuffled, classes)))[groups] % N_FOLDS


def cross_guess(model: Any, X: Any, truth: Labels, folds: Int64s, *, with_targets: bool) -> Guesses:
    """The unlabelled rows of a fold are part of its traffic."""
    names, n = object_array(truth.names), len(truth)
    y = object_array([own.tolist() for own in np.split(names[truth.codes], truth.indptr[1:-1])])
    rest = [own for own in [getattr(model, "rest", None)] if own is not None]
    column_of = {name: column for column, name in enumerate(dict.fromkeys([*names, *rest]))}
    labels, reasons, scores = np.full(n, None), np.full(n, None), np.zeros((n, len(column_of)))
    abstained_at: dict[float, Flags] = {}
    for turn, fold in enumerate(np.unique(folds if rest else folds[truth.counts > 0])):
        test = np.flatnonzero(folds == fold)
        train = np.flatnonzero((folds != fold) & (truth.counts > 0))
        with warnings.catch_warnings():
            if turn or not with_targets:  # each fold would say the same
                warnings.simplefilter("ignore", UserWarning)
            trial = _clone(model, {*names[truth.take(train).codes], *rest})
            trial.fit(_take(X, train), [own[0] if len(own) == 1 else own for own in y[train]])
            own = guess(trial, _take(X, test), with_targets=with_targets)
        labels[test], reasons[test] = own.labels, own.reasons
        columns = np.array([column_of.get(name, -1) for name in own.classes])
        scores[np.ix_(test, columns[columns >= 0])] = own.scores[:, columns >= 0]
        for target, abstained in own.abstained_at.items():
            abstained_at.setdefault(target, np.ones(n, bool))[test] = abstained
    return Guesses(labels, reasons, list(column_of), scores, abstained_at)


def _clone(model: Any, classes: set[Any]) -> Any:
    """Without the targets of a class that is too rare to be among these."""
    trial = clone(model)
    for name in ("max_class_error", "max_miss"):
        if isinstance(limits := getattr(trial, name, None), Mapping):
            trial.set_params(**{name: {k: v for k, v in limits.items() if k in classes}})
    return trial


def _take(X: Any, rows: Int64s) -> Any:
    return [X[row] for row in rows.tolist()] if isinstance(X, list) else getattr(X, "iloc", X)[rows]
