"""Cross-validation of any model: for each fold, a result from a clone that never saw its labels."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.parallel import Parallel, delayed

from ._io.frames import Frame
from ._protocol import count_rows
from ._utils.labels import labels_of
from .kernels._structures import Int64s

N_FOLDS = 5  # each clone has four fifths of the labels, and the cost is about four fits

Result = TypeVar("Result")
#: The positions of the rows to fit on, and of those to test on.
Split = tuple[Int64s, Int64s]


def cross_validate(
    model: Any,
    X: Any,
    y: Any,
    splits: Iterable[Split],
    test: Callable[[Any, Any], Result],
    *,
    warn_in: Literal["all", "first", "none"] = "none",
    n_jobs: int | None = None,
    fit_params: Mapping[str, Any] | None = None,
    one_pass: bool = False,
) -> list[tuple[Int64s, Result]]:
    """Return each split's test rows, with ``test(clone, those rows of X)``.

    Parameters
    ----------
    model
        It need not be fitted, and is not changed.
    X, y
        In forms that `take_rows` can index.
    warn_in : str
        The folds whose warnings the user sees. They are about a part of the labels, and each fold
        would say the same.
    fit_params : dict, optional
        For `fit`. One that has an entry for each row is split with the rows.
    one_pass : bool
        Train each clone by `partial_fit`, which spares a text model the folds of its own `fit`.
    """
    jobs = (
        delayed(_run_fold)(
            model,
            X,
            y,
            split,
            test,
            fit_params or {},
            warns=warn_in == "all" or (warn_in == "first" and number == 0),
            one_pass=one_pass,
        )
        for number, split in enumerate(splits)
    )
    return Parallel(n_jobs)(jobs)


def _run_fold(
    model: Any,
    X: Any,
    y: Any,
    split: Split,
    test: Callable[[Any, Any], Result],
    fit_params: Mapping[str, Any],
    *,
    warns: bool,
    one_pass: bool,
) -> tuple[Int64s, Result]:
    train_rows, test_rows = split
    train_X, test_X = take_rows(X, train_rows), take_rows(X, test_rows)
    if hasattr(model, "__sklearn_tags__") and get_tags(model).input_tags.pairwise:
        train_X, test_X = train_X[:, train_rows], test_X[:, train_rows]  # a precomputed kernel
    train_y = take_rows(y, train_rows)
    with warnings.catch_warnings():
        if not warns:
            warnings.simplefilter("ignore", UserWarning)
        trial = clone_for(model, train_y)
        learn = trial.partial_fit if one_pass else trial.fit
        learn(train_X, train_y, **take_params(fit_params, train_rows, count_rows(y)))
        return test_rows, test(trial, test_X)


def clone_for(model: Any, y: Any) -> Any:
    """Return a clone without the targets of any class that is too rare to be among `y`."""
    trial = clone(model)
    for name in ("max_class_error", "max_miss"):
        if isinstance(limits := getattr(trial, name, None), Mapping):
            classes = {label for row in y for label in labels_of(row)}
            classes.add(getattr(trial, "rest", None))
            kept = {label: limit for label, limit in limits.items() if label in classes}
            trial.set_params(**{name: kept})
    return trial


def take_rows(X: Any, rows: Int64s) -> Any:
    """Return some rows of a list, an array, a sparse matrix, a table or nodes."""
    return X[rows] if isinstance(X, Frame) else _safe_indexing(X, rows)


def take_params(params: Mapping[str, Any], rows: Int64s, n_rows: int) -> dict[str, Any]:
    """Return the parameters of a fit on some rows. Those with an entry for each row are cut."""

    def is_by_row(value: Any) -> bool:
        is_sequence = isinstance(value, list) or len(getattr(value, "shape", ())) > 0
        return is_sequence and count_rows(value) == n_rows

    return {
        name: take_rows(value, rows) if is_by_row(value) else value
        for name, value in params.items()
    }


def splits_of(folds: Int64s, is_labelled: Any) -> list[Split]:
    """Return a split for each distinct number in `folds`. Only labelled rows are fitted on."""
    return [
        (np.flatnonzero((folds != fold) & is_labelled), np.flatnonzero(folds == fold))
        for fold in np.unique(folds)
    ]


def aligned(probabilities: Any, classes: Iterable[Any], wanted: list[Any]) -> Any:
    """Return a fold's probabilities in the columns `wanted`, with 0 for a class that it lacks."""
    column_of = {name: column for column, name in enumerate(wanted)}
    columns = np.array([column_of.get(name, -1) for name in classes], np.intp)
    result = np.zeros((len(probabilities), len(wanted)))
    result[:, columns[columns >= 0]] = probabilities[:, columns >= 0]
    return result
