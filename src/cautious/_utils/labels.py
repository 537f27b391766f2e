"""Users' labels and tags, as small integer codes and back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from ..kernels import _checks
from ..kernels._structures import Array, Flags, Int32s, Int64s
from .matrices import sparse_rows
from .messages import warn
from .values import as_frame, as_list, as_objects, is_missing, object_array, plain

#: Of a graph model, whose time grows with their square, and of a file's column of labels.
MAX_CLASSES = 4096
NO_TAGS = -1  # the one code of a row that is labelled as having no tags

_COLLECTIONS = (list, tuple, set, frozenset, range, np.ndarray)  # that stand for several labels
_LOOKS_LIKE_INDICATOR = (
    "{}, which looks like an indicator, but a list is several labels by name; "
    "give an indicator as a 2-D NumPy array, or one row's labels as numpy.flatnonzero(row)"
)


@dataclass(frozen=True)
class Labels:
    """Any number of labels for each row, stored as a CSR matrix is.

    Row i has the labels ``names[code]`` for ``code in codes[indptr[i]:indptr[i + 1]]``. A row with
    no code is unlabelled.
    """

    indptr: Int64s
    codes: Int32s
    names: list[Any]

    @classmethod
    def of_rows(cls, rows: Sequence[tuple[Any, ...]]) -> "Labels":
        """Number the labels in the order in which they first appear."""
        index: dict[Any, int] = {}
        codes = [index.setdefault(label, len(index)) for row in rows for label in row]
        indptr = np.cumsum([0, *map(len, rows)], dtype=np.int64)
        return cls(indptr, np.array(codes, np.int32), list(index))

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def counts(self) -> Int64s:
        """How many labels each row has."""
        return np.diff(self.indptr)

    def only(self, is_kept: Flags) -> "Labels":
        """Return the same rows, with those that are not kept unlabelled."""
        counts = self.counts
        indptr = np.r_[0, np.where(is_kept, counts, 0).cumsum()]
        return Labels(indptr, self.codes[is_kept.repeat(counts)], self.names)

    def take(self, rows: Int64s) -> "Labels":
        """Return the labels of these rows, with the same codes."""
        counts = self.counts[rows]
        indptr = np.concatenate([[0], counts.cumsum()])
        entries = np.arange(indptr[-1]) + np.repeat(self.indptr[rows] - indptr[:-1], counts)
        return Labels(indptr, self.codes[entries], self.names)

    def as_lists(self) -> list[list[Any]]:
        """Return each row's labels by name."""
        names = object_array(self.names)[self.codes].tolist()
        return [names[start:end] for start, end in pairwise(self.indptr.tolist())]

    def single(self) -> Int32s:
        """Return each row's code, or -1 where it is unlabelled. No row may have several."""
        if (self.counts > 1).any():
            row = self.counts.argmax()
            raise ValueError(f"row {row} has several labels, but a node takes only one")
        codes = np.full(len(self), -1, np.int32)
        codes[self.counts == 1] = self.codes
        return codes

    def positions_in(self, classes: Iterable[Any]) -> Int32s:
        """Return, for each entry of `codes`, its label's position in `classes`, or else -1."""
        position_of = {label: position for position, label in enumerate(classes)}
        positions = [position_of.get(name, -1) for name in self.names]
        return np.array([*positions, -1], np.int32)[self.codes]  # the last is for NO_TAGS

    def class_numbers(self, classes: Iterable[Any]) -> Int32s:
        """Return the position in `classes` of each row's first label.

        It is -1 where the row is unlabelled, or that label is not among them.
        """
        numbers = np.full(len(self), -1, np.int32)
        is_labelled = self.counts > 0
        numbers[is_labelled] = self.positions_in(classes)[self.indptr[:-1][is_labelled]]
        return numbers

    def code_of(self, predicted: Array) -> Int64s:
        """Return the code of each predicted label, or -1 where no row has it."""
        index = {name: code for code, name in enumerate(self.names)}
        return np.array([index.get(label, -1) for label in predicted.tolist()], np.int64)

    def include(self, codes: Int32s | Int64s) -> Array:
        """Return whether each row has the code given for it. `codes` has shape (rows,)."""
        rows = np.repeat(np.arange(len(self)), self.counts)
        return np.bincount(rows[self.codes == codes[rows]], minlength=len(self)) > 0

    def shares(self, weights: Any) -> Array:
        """Return each row's weight in a score: its sample weight or 1, and 0 if unlabelled."""
        if weights is None:
            weights = 1.0
        else:
            weights = _checks.amounts(weights, "sample_weight")
            _checks.same_length(y=self, sample_weight=weights)
        row_weights = np.where(self.counts > 0, weights, 0.0)
        if not row_weights.any():
            raise ValueError("y has no labelled row to score")
        return row_weights

    def accuracy(self, predicted: Array, weights: Any) -> float:
        """Return the share of labelled rows whose prediction is among their labels."""
        row_weights = self.shares(weights)
        is_right = self.include(self.code_of(predicted))
        return float(np.average(is_right, weights=row_weights))


# Classes


def label_array(labels: Sequence[Any]) -> Array:
    """Return the labels in NumPy's type for them if that changes none, or else as objects."""
    types = set(map(type, labels))
    if len(types) == 1 and types <= {bool, int, float, str}:
        array = np.array(labels)
        became_floats = array.dtype.kind == "f" and types != {float}
        if array.tolist() == list(labels) and not became_floats:
            return array
    return object_array(labels)


def sort_key(label: Any) -> tuple[int, Any]:
    """Order labels of mixed types: numbers, then strings, then the rest by their `repr`."""
    if isinstance(label, str):
        return 1, label
    if isinstance(label, Real):
        return 0, label
    return 2, repr(label)


def sorted_order(labels: Sequence[Any]) -> Int64s:
    """Return the positions that sort labels of any types, as `classes_` lists them."""
    keys = labels if set(map(type, labels)) == {str} else list(map(sort_key, labels))
    return np.array(sorted(range(len(labels)), key=keys.__getitem__), np.int64)


def check_classes(names: Sequence[Any]) -> None:
    """Raise if a `fit` has no class to learn, and warn if it has only one."""
    if not names:
        raise ValueError("y has no label to learn from: every row is None, NaN or an empty list")
    if len(names) == 1:
        problem = f"only one class is labelled, {names[0]!r}, so no prediction can be trusted"
        warn(
            f"{problem}; label some examples of the rest or, for linked records, name the class of "
            "most unlabelled ones with NodeClassifier(rest=...)"
        )


# Labels: a row that has none is unlabelled


def read_labels(y: Any, n_rows: int) -> Labels:
    """Read `y` in any of its forms. It must have `n_rows` rows."""
    return _read_with_length(y, n_rows, _read_labels)


def labels_of(entry: Any, *, allows_empty: bool = False) -> tuple[Any, ...]:
    """Return the distinct labels in one row of `y`: none, one or several.

    An empty string is no label. `allows_empty` is for a model's classes, since older ones have it.
    """
    is_absent = is_missing if allows_empty else _is_blank
    if isinstance(entry, np.ndarray):
        entry = entry.tolist()
    items = entry if isinstance(entry, _COLLECTIONS) else [entry]
    labels = [plain(label) for label in items if not is_absent(label)]
    for label in labels:
        if isinstance(label, (*_COLLECTIONS, Iterator)) or type(label).__hash__ is None:
            raise ValueError(f"a label must be a single value, such as a string, not {label!r}")
        if isinstance(label, complex):
            raise ValueError(f"Complex data not supported: {label!r} cannot be a label")
        if isinstance(label, Real) and not isinstance(label, Integral) and label % 1 != 0:
            problem = f"{label!r} is fractional or infinite, so it cannot name a class"
            raise ValueError(f"Unknown label type: continuous. {problem}")
    if len(labels) > 2 and set(labels) <= {0, 1}:
        raise ValueError(_LOOKS_LIKE_INDICATOR.format(f"a row's labels start {labels[:6]}"))
    if isinstance(entry, set | frozenset):  # whose order differs from one process to the next
        labels.sort(key=sort_key)
    return tuple(dict.fromkeys(labels))


def _is_blank(label: Any) -> bool:
    return not label.strip() if isinstance(label, str) else is_missing(label)


def _read_with_length(y: Any, n_rows: int, read: Callable[[Any], Labels]) -> Labels:
    if y is None:
        raise ValueError("this model requires y to be passed, but the target y is None")
    labels = read(y)
    if len(labels) != n_rows:
        raise ValueError(f"lengths differ: there are {n_rows} rows, but y has {len(labels)}")
    return labels


def _read_labels(y: Any) -> Labels:
    are_integers = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind == "i" and y.size
    if are_integers and 0 <= y.min() <= y.max() < len(y):
        return _read_class_numbers(y)
    y = as_frame(y)
    column_names = getattr(y, "columns", None)
    if hasattr(y, "__array__") and not isinstance(y, np.ndarray) and not sparse.issparse(y):
        y = as_objects(y)
    ndim = getattr(y, "ndim", 1)
    if ndim > 2:
        raise ValueError(f"y must be 1-D or 2-D, but has shape {y.shape}")
    if ndim == 2:
        if y.shape[1] != 1 or sparse.issparse(y):
            return _read_indicator(y, column_names)
        problem = "A column-vector y was passed when a 1d array was expected; use y.ravel()"
        warn(problem, DataConversionWarning)
        y = np.ravel(y)
    return _read_label_rows(as_list(y, "y"))


def _read_class_numbers(y: Array) -> Labels:
    """Read classes numbered from 0, the commonest form of a long `y`, with no object for a row."""
    n_rows = len(y)
    first_rows = np.full(int(y.max()) + 1, n_rows)
    np.minimum.at(first_rows, y, np.arange(n_rows))
    by_appearance = first_rows.argsort()
    codes = by_appearance.argsort().astype(np.int32)[y]
    names = by_appearance[first_rows[by_appearance] < n_rows].tolist()
    return Labels(np.arange(n_rows + 1), codes, names)


def _read_label_rows(rows: list[Any]) -> Labels:
    labels = _read_distinct(rows, lambda entries: Labels.of_rows([*map(labels_of, entries)]))
    are_binary_pairs = labels.names in ([0, 1], [1, 0]) and (labels.counts == 2).all()
    if are_binary_pairs and np.ptp(labels.codes[::2]):
        raise ValueError(_LOOKS_LIKE_INDICATOR.format("every row of y is [0, 1] or [1, 0]"))
    return labels


def _read_distinct(rows: list[Any], read: Callable[[Iterable[Any]], Labels]) -> Labels:
    """Return ``read(rows)``. Most of `y` is repeats, so each distinct entry is read once."""
    if list in set(map(type, rows)):
        rows = [tuple(row) if type(row) is list else row for row in rows]
    try:
        distinct = {entry: i for i, entry in enumerate(dict.fromkeys(rows))}
    except TypeError:  # sets and arrays cannot be hashed
        return read(rows)
    positions = np.fromiter(map(distinct.__getitem__, rows), np.int64, len(rows))
    return read(distinct).take(positions)


def _read_indicator(y: Any, column_names: Any) -> Labels:
    """Read a matrix of 0 and 1. The classes are the columns that hold a 1, by name or position."""
    not_binary = ValueError(
        "a 2-D y must hold only 0 and 1, with a column for each class; "
        "for several labels by name, give a list for each row"
    )
    if sparse.issparse(y):
        matrix = sparse_rows(y, "y").copy()
        matrix.sum_duplicates()
    else:
        try:
            matrix = sparse.csr_array(np.asarray(y, np.float64))
        except (TypeError, ValueError):
            raise not_binary from None
    matrix.eliminate_zeros()
    if (matrix.data != 1).any():
        raise not_binary
    used_columns, codes = np.unique(matrix.indices, return_inverse=True)
    names = used_columns.tolist()
    if column_names is not None:
        names = [plain(column_names[column]) for column in names]
    _check_distinct_columns(names)
    return Labels(matrix.indptr.astype(np.int64), codes.astype(np.int32), names)


def _check_distinct_columns(names: list[Any]) -> None:
    if len(set(names)) < len(names):
        raise ValueError("two columns of y have the same name")


# Tags: a row may be labelled as having none


def read_tags(y: Any, n_rows: int) -> Labels:
    """Read a tagger's `y`, which must have `n_rows` rows.

    The tags of an indicator matrix are all of its columns, in order, whether or not a row has them.
    """
    read = _read_tag_indicator if indicator_form(y) else _read_tag_rows
    return _read_with_length(y, n_rows, read)


def tags_of(entry: Any) -> tuple[Any, ...] | None:
    """Return one row's tags, or None if it is unlabelled."""
    return None if _is_blank(entry) else labels_of(entry)


def tag_rows(rows: Sequence[Sequence[Any] | None]) -> Labels:
    """Number the tags of rows as `tags_of` returns them. An empty row gets the code `NO_TAGS`."""
    index: dict[Any, int] = {}
    codes: list[int] = []
    indptr = [0]
    for tags in rows:
        if tags is not None:
            codes += [index.setdefault(tag, len(index)) for tag in tags] or [NO_TAGS]
        indptr.append(len(codes))
    return Labels(np.array(indptr, np.int64), np.array(codes, np.int32), list(index))


def indicator_form(y: Any) -> str | None:
    """Return "dense" or "sparse" if `y` is a matrix, and None if it is not."""
    if len(getattr(y, "shape", ())) != 2:
        return None
    return "sparse" if sparse.issparse(y) else "dense"


def _read_tag_rows(y: Any) -> Labels:
    return _read_distinct(as_list(y, "y"), lambda entries: tag_rows([*map(tags_of, entries)]))


def _read_tag_indicator(y: Any) -> Labels:
    y = as_frame(y)
    names = [plain(name) for name in getattr(y, "columns", range(y.shape[1]))]
    _check_distinct_columns(names)
    by_position = _read_indicator(as_objects(y) if hasattr(y, "columns") else y, None)
    codes = np.array(by_position.names, np.int32)[by_position.codes]
    is_empty = by_position.counts == 0
    codes = np.insert(codes, by_position.indptr[:-1][is_empty], NO_TAGS)
    indptr = np.r_[0, np.maximum(by_position.counts, 1).cumsum()]
    return Labels(indptr, codes, names)
