"""A warning for target leakage: a column of the features that gives the labels away."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._io.attributes import Attributes, Column
from .._io.frames import Frame, as_floats
from .._utils.labels import Labels
from .._utils.messages import warn
from ..kernels._structures import Array, Int32s, Int64s

_MAX_ROWS = 4000  # enough to hold dozens of a class of 1%
_MIN_CHANGES = 30  # of label, between rows in a random order. Fewer could vanish by chance
_MAX_LEFT = 0.02  # of those changes: a column that is merely good leaves several times more
_MIN_REPEATED = 0.9  # of the rows repeat a value. With rarer values, copies of rows would look pure


class _NumberedColumn(NamedTuple):
    name: Any
    values: Array
    is_ordered: bool  # False where the numbers only stand for categories


def warn_if_label_is_column(y: Any, frame: Frame, kinds: Mapping[Any, str], labels: Labels) -> None:
    """Do what `warn_if_leaked` does, for the columns of a frame that are read as these kinds."""
    rows = np.flatnonzero(labels.counts == 1)
    rows = rows[:: 1 + len(rows) // _MAX_ROWS]
    columns: list[Any] = []
    for name, series in frame[rows].columns.items():
        if series.type in ("number", "date") and name in kinds:
            columns.append((name, as_floats(series, name)))
        elif kinds.get(name, "vector") != "vector":
            columns.append((name, Column(series.values, "category")))
    codes = labels.codes[labels.indptr[rows]] + 1  # a tagger's code for "no tags" is -1
    warn_if_leaked(y, Attributes.of_columns(columns, len(rows)), codes)


def warn_if_leaked(y: Any, attributes: Attributes, labels: Int32s) -> None:
    """Warn if `y` is one of the columns, or one column tells nearly all of it.

    `labels` has the class of every row, or -1.
    """
    name = getattr(y, "name", None)
    if isinstance(name, str) and name in (*(attributes.names or ()), *attributes.others):
        warn(
            f"y is the column {name!r}, which is among the features too, so the model "
            "would read its answers there; leave it out of the features"
        )
        return
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels >= 0))[:_MAX_ROWS]
    sampled_labels = labels[rows]
    n_changes = int(np.count_nonzero(np.diff(sampled_labels)))
    if n_changes < _MIN_CHANGES:
        return
    leaks = [
        column.name
        for column in _columns(attributes, rows)
        if _gives_labels_away(column, sampled_labels, n_changes)
    ]
    if leaks:
        warn(
            f"the column {' and the column '.join(map(repr, leaks[:3]))} alone can tell nearly "
            "every label; if that is filled in only once the label is known, the model will fail "
            "on new rows, so leave it out of the features"
        )


def _columns(attributes: Attributes, rows: Int64s) -> Iterator[_NumberedColumn]:
    """Yield some rows of each named column of numbers, or of categories that repeat enough.

    A blank number sorts last.
    """
    if attributes.names:
        numbers = attributes.numbers[rows].tocsc()
        for position, name in enumerate(attributes.names):
            span = slice(*numbers.indptr[position : position + 2])
            values = np.zeros(len(rows))
            values[numbers.indices[span]] = np.nan_to_num(numbers.data[span], nan=np.inf)
            yield _NumberedColumn(name, values, is_ordered=True)
    for name, column in attributes.others.items():
        if column.kind == "category":
            codes = _codes_if_repeated(column.values, rows)
            if codes is not None:
                yield _NumberedColumn(name, codes, is_ordered=False)


def _codes_if_repeated(values: Array, rows: Int64s) -> Array | None:
    """Return a number for the value in each of some rows, or None if too few repeat a value."""
    max_distinct = len(rows) - _MIN_REPEATED * (len(rows) - 1)
    for n_read in 2 * int(max_distinct), len(rows):  # the first few rule out most columns of names
        cells = values[rows[:n_read]].tolist()
        distinct = dict.fromkeys(cells)
        if len(distinct) > max_distinct:
            return None
    code_of = dict(zip(distinct, range(len(distinct)), strict=True))
    # NumPy sorts short integers in linear time.
    return np.fromiter(map(code_of.__getitem__, cells), np.int16, len(cells))


def _gives_labels_away(column: _NumberedColumn, labels: Int32s, n_changes: int) -> bool:
    """Return whether sorting by a column leaves hardly any change of label from row to row.

    `n_changes` is the number of changes in a random order.
    """
    order = np.argsort(column.values, kind="stable")
    is_change = np.diff(labels[order]) != 0
    n_classes = np.count_nonzero(np.bincount(labels))
    n_avoidable = n_changes - n_classes  # some changes must stay, between one class and the next
    is_testable = column.is_ordered and n_avoidable >= _MIN_CHANGES
    if is_testable and is_change.sum() - n_classes < _MAX_LEFT * n_avoidable:
        return True
    sorted_values = column.values[order]
    is_tie = sorted_values[1:] == sorted_values[:-1]
    return bool(is_tie.mean() >= _MIN_REPEATED and is_change[is_tie].sum() <= _MAX_LEFT * n_changes)
