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
_SEVERAL = (list, tuple, set, frozenset, range, np.ndarray)
_INDICATOR = (
    "{}, which looks like an indicator, but a list is several labels by name; "
    "give an indicator as a 2-D NumPy array, or one row's labels as numpy.flatnonzero(row)"
)


def label_array(labels: Sequence[Any]) -> Array:
    """The labels in NumPy's own type for them, where that changes none of them."""
    kinds = set(map(type, labels))
    if len(kinds) == 1 and kinds <= {bool, int, float, str}:
        array = np.array(labels)
        if array.tolist() == list(labels) and (array.dtype.kind != "f" or kinds == {float}):
            return array
    return object_array(labels)


def sort_key(label: Any) -> tuple[int, Any]:
    if isinstance(label, Real):
        return 0, label
    return (1, label) if isinstance(label, str) else (2, repr(label))


def sorted_order(labels: Sequence[Any]) -> Int64s:
    """The positions that sort labels of any types, as `classes_` lists them."""
    return np.array(sorted(range(len(labels)), key=lambda i: sort_key(labels[i])), np.int64)


def labels_of(entry: Any) -> tuple[Any, ...]:
    """One row's distinct labels: none, one or several."""
    if isinstance(entry, np.ndarray):
        entry = entry.tolist()
    several = entry if isinstance(entry, _SEVERAL) else [entry]
    labels = [plain(label) for label in several if not is_missing(label)]
    for label in labels:
        if isinstance(label, (*_SEVERAL, Iterator)) or type(label).__hash__ is None:
            raise ValueError(f"a label must be a single value, such as a string, not {label!r}")
        if isinstance(label, complex):
            raise ValueError(f"Complex data not supported: {label!r} cannot be a label")
        if isinstance(label, Real) and not isinstance(label, Integral) and label % 1 != 0:
            problem = f"{label!r} is fractional or infinite, so it cannot name a class"
            raise ValueError(f"Unknown label type: continuous. {problem}")
    if len(labels) > 2 and set(labels) <= {0, 1}:
        raise ValueError(_INDICATOR.format(f"a row's labels start {labels[:6]}"))
    if isinstance(entry, set | frozenset):  # whose order differs from one process to the next
        labels.sort(key=sort_key)
    return tuple(dict.fromkeys(labels))


@dataclass(frozen=True)
class Labels:
    """Row i has the labels ``names[code]`` for ``code in codes[indptr[i]:indptr[i + 1]]``."""

    indptr: Int64s
    codes: Int32s
    names: list[Any]

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @classmethod
    def of_rows(cls, rows: Sequence[tuple[Any, ...]]) -> "Labels":
        index: dict[Any, int] = {}
        codes = [index.setdefault(label, len(index)) for row in rows for label in row]
        indptr = np.cumsum([0, *map(len, rows)], dtype=np.int64)
        return cls(indptr, np.array(codes, np.int32), list(index))

    def only(self, is_kept: Flags) -> "Labels":
        """With the other rows unlabelled."""
        indptr = np.r_[0, (self.counts * is_kept).cumsum()]
        return Labels(indptr, self.codes[is_kept.repeat(self.counts)], self.names)

    @property
    def counts(self) -> Int64s:
        """How many labels each row has."""
        return np.diff(self.indptr)

    def take(self, rows: Int64s) -> "Labels":
        """The labels of these rows, with the same codes."""
        counts = self.counts[rows]
        indptr = np.concatenate([[0], counts.cumsum()])
        entries = np.arange(indptr[-1]) + np.repeat(self.indptr[rows] - indptr[:-1], counts)
        return Labels(indptr, self.codes[entries], self.names)

    def as_lists(self) -> list[list[Any]]:
        """Each row's labels by name."""
        names = object_array(self.names)[self.codes].tolist()
        ends = self.indptr.tolist()
        return [names[start:end] for start, end in pairwise(ends)]

    def single(self) -> Int32s:
        """Each row's code, or -1 where it is unlabelled."""
        if (self.counts > 1).any():
            row = self.counts.argmax()
            raise ValueError(f"row {row} has several labels, but a node takes only one")
        codes = np.full(len(self), -1, np.int32)
        codes[self.counts == 1] = self.codes
        return codes

    def code_of(self, guesses: Array) -> Int64s:
        """The code of each guessed label, or -1 where no row has it."""
        index = {name: code for code, name in enumerate(self.names)}
        return np.array([index.get(guess, -1) for guess in guesses.tolist()], np.int64)

    def include(self, codes: Int64s) -> Array:
        """Whether each row has the code given for it."""
        rows = np.repeat(np.arange(len(self)), self.counts)
        return np.bincount(rows[self.codes == codes[rows]], minlength=len(self)) > 0

    def shares(self, weights: Any) -> Array:
        """Each row's weight in a score, which is 0 if it is unlabelled."""
        if weights is not None:
            weights = _checks.amounts(weights, "sample_weight")
            _checks.same_length(y=self, sample_weight=weights)
        shares = (self.counts > 0) * (1.0 if weights is None else weights)
        if not shares.any():
            raise ValueError("y has no labelled row to score")
        return shares

    def accuracy(self, guesses: Array, weights: Any) -> float:
        """The share of labelled rows whose guess is among their labels."""
        shares = self.shares(weights)
        return float(np.average(self.include(self.code_of(guesses)), weights=shares))


def read_labels(y: Any, n_rows: int) -> Labels:
    """Read `y` in any of its forms, and check that it has `n_rows` rows."""
    return checked_labels(y, n_rows, _read_labels)


def checked_labels(y: Any, n_rows: int, read: Callable[[Any], Labels]) -> Labels:
    if y is None:
        raise ValueError("this model requires y to be passed, but the target y is None")
    if len(labels := read(y)) != n_rows:
        raise ValueError(f"lengths differ: there are {n_rows} rows, but y has {len(labels)}")
    return labels


def by_distinct_entries(rows: list[Any], read: Callable[[Iterable[Any]], Labels]) -> Labels:
    """Most of y is repeats, so read each distinct entry once."""
    if list in set(map(type, rows)):
        rows = [tuple(row) if type(row) is list else row for row in rows]
    try:
        distinct = {entry: i for i, entry in enumerate(dict.fromkeys(rows))}
    except TypeError:  # sets and arrays cannot be hashed
        return read(rows)
    return read(distinct).take(np.fromiter(map(distinct.__getitem__, rows), np.int64, len(rows)))


def _read_labels(y: Any) -> Labels:
    are_integers = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind == "i" and y.size
    if are_integers and 0 <= y.min() <= y.max() < len(y):
        return _read_numbers(y)
    names = getattr(y := as_frame(y), "columns", None)
    if hasattr(y, "__array__") and not isinstance(y, np.ndarray) and not sparse.issparse(y):
        y = as_objects(y)
    ndim = getattr(y, "ndim", 1)
    if ndim > 2:
        raise ValueError(f"y must be 1-D or 2-D, but has shape {y.shape}")
    if ndim == 2 and y.shape[1] == 1 and not sparse.issparse(y):
        problem = "A column-vector y was passed when a 1d array was expected; use y.ravel()"
        warn(problem, DataConversionWarning)
        y, ndim = np.ravel(y), 1
    return read_indicator(y, names) if ndim == 2 else _read_rows(as_list(y, "y"))


def _read_numbers(y: Array) -> Labels:
    """Classes numbered from 0, the commonest form of a long y, need no Python object for a row."""
    firsts = np.full(int(y.max()) + 1, len(y))
    np.minimum.at(firsts, y, np.arange(len(y)))
    names = firsts.argsort()
    codes = names.argsort().astype(np.int32)[y]
    return Labels(np.arange(len(y) + 1), codes, names[firsts[names] < len(y)].tolist())


def _read_rows(rows: list[Any]) -> Labels:
    labels = by_distinct_entries(rows, lambda own: Labels.of_rows([*map(labels_of, own)]))
    are_binary_pairs = labels.names in ([0, 1], [1, 0]) and (labels.counts == 2).all()
    if are_binary_pairs and np.ptp(labels.codes[::2]):
        raise ValueError(_INDICATOR.format("every row of y is [0, 1] or [1, 0]"))
    return labels


def read_indicator(y: Any, names: Any) -> Labels:
    problem = ValueError(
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
            raise problem from None
    matrix.eliminate_zeros()
    if (matrix.data != 1).any():
        raise problem
    used, codes = np.unique(matrix.indices, return_inverse=True)
    names = [column if names is None else plain(names[column]) for column in used.tolist()]
    if len(set(names)) < len(names):
        raise ValueError("two columns of y have the same name")
    return Labels(matrix.indptr.astype(np.int64), codes.astype(np.int32), names)


def check_classes(names: Sequence[Any]) -> None:
    """What every `fit` says about too few classes."""
    if not names:
        raise ValueError("y has no label to learn from: every row is None, NaN or an empty list")
    if len(names) == 1:
        problem = f"only one class is labelled, {names[0]!r}, so no prediction can be trusted"
        warn(
            f"{problem}; label some examples of the rest or, for linked records, name the class of "
            "most unlabelled ones with NodeClassifier(rest=...)"
        )


NO_TAGS = -1  # the one code of a row that is labelled, and has none


def tags_of(entry: Any) -> tuple[Any, ...] | None:
    """One row's tags, or None if it is unlabelled."""
    return None if is_missing(entry) else labels_of(entry)


def tag_rows(rows: Sequence[Sequence[Any] | None]) -> Labels:
    index: dict[Any, int] = {}
    codes = [
        [] if row is None else [index.setdefault(t, len(index)) for t in row] or [NO_TAGS]
        for row in rows
    ]
    indptr = np.cumsum([0, *map(len, codes)], dtype=np.int64)
    return Labels(indptr, np.array([code for row in codes for code in row], np.int32), [*index])


def indicator_form(y: Any) -> str | None:
    if len(getattr(y, "shape", ())) != 2:
        return None
    return "sparse" if sparse.issparse(y) else "dense"


def read_tags(y: Any, n_rows: int) -> Labels:
    """An indicator's names are all of its columns, in order, whether or not a row has them."""
    return checked_labels(y, n_rows, _from_indicator if indicator_form(y) else _from_rows)


def _from_rows(y: Any) -> Labels:
    return by_distinct_entries(as_list(y, "y"), lambda own: tag_rows([*map(tags_of, own)]))


def _from_indicator(y: Any) -> Labels:
    y = as_frame(y)
    names = [*map(plain, getattr(y, "columns", range(y.shape[1])))]
    if len({*names}) < len(names):
        raise ValueError("two columns of y have the same name")
    used = read_indicator(as_objects(y) if hasattr(y, "columns") else y, None)
    codes, is_empty = np.array(used.names, np.int32)[used.codes], used.counts == 0
    codes = np.insert(codes, used.indptr[:-1][is_empty], NO_TAGS)
    return Labels(np.r_[0, (used.counts + is_empty).cumsum()], codes, names)
