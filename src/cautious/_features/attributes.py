"""A graph's attributes as sparse blocks, with the same columns for any later graph."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from scipy import sparse

from .._io.attributes import Attributes, Column, Layout
from .._io.column_types import COLUMN_TYPE, ColumnType
from .._io.frames import Items
from .._persistence import schema
from .._persistence.models import TOKENIZER
from .._utils.matrices import csr_of, from_dense
from ..kernels import _checks
from ..kernels._structures import Array, Flags, Floats, Int64s
from ..kernels._unicode import TOKENIZER_VERSION
from .hashing import words_of
from .typed_attributes import conformed, missing_column_error, other_values, with_inferred_types

BlockKind: TypeAlias = Literal["flags", "counts", "reals", "category", "text"]

# A bag of words has many columns, none huge or almost never zero, and is itself largely zero.
_MIN_BAG_COLUMNS = 12
_MAX_WORD_COUNT = 1000
_MAX_WORD_DENSITY = 0.9
_MAX_BAG_DENSITY = 0.65
_MAX_REPEATED_SHARE = 0.25  # of its values: a word that is now and then repeated is still a flag
_MIN_HASHED_WIDTH = 1000  # a wider matrix that is mostly unused is taken for hashed words

_MAX_DEVIATIONS = 1e6  # encoded values are clipped here, far from any overflow
_MIN_CENTRED_DENSITY = 0.5  # centring a sparser column would fill it
_DENSE_BLOCK_SHARE = 0.5  # with this share of columns centred, a block is mostly not zero anyway
_ROUNDING = 1e-14  # a spread within this share of the mean comes from rounding alone
_MIN_SCALE = 1e-150  # whose square is still a normal float

# A column has outliers if trimming each end shrinks its standard deviation several times over.
_TRIM_ONE_IN = 200
_OUTLIER_SHRINKAGE = 3
_MIN_TRIMMED_VALUES = 20
_TRIM_SAMPLE_CELLS = 2**22  # the sample is dense, so this bounds its memory

_MAX_DENSE_ROW = 4096  # columns of a single row, up to which NumPy indexes it faster than SciPy
_CHUNK = 2**16  # stored values that are summed at a time, to bound the temporary arrays
_MIN_KEY_ROWS = 20  # with one value of a key. Fewer are better read as links alone


@dataclass(frozen=True, eq=False)
class Block:
    """Encoded columns of one kind, as two matrices of shape (rows, columns).

    A missing value is 0 in `values`, and 1 in `missing`. Flags are 0 or 1, counts and texts are not
    negative, reals have unit variance, and a category is one-hot, or all zero where it is missing
    or new.
    """

    kind: BlockKind
    values: sparse.csr_array
    missing: sparse.csr_array


@dataclass(frozen=True, eq=False)
class AttributeEncoder:
    """Decides on one graph what each attribute is, and then reads any graph in that way."""

    width: int  # the number of columns of numbers
    names: tuple[Any, ...] | None  # of those columns, or None if they go by position
    numbers: list["_NumberGroup"]
    others: dict[Any, "_Vocabulary"]
    tokenizer: int = TOKENIZER_VERSION
    types: dict[Any, ColumnType] = field(default_factory=dict)  # of the named columns of numbers

    @classmethod
    def of(cls, attributes: Attributes, rows: Int64s) -> "AttributeEncoder":
        """Fit an encoder. Kinds and scales come from every node, and vocabularies from `rows`."""
        attributes = with_inferred_types(attributes)
        names = sorted(attributes.others, key=lambda name: (ascii(name).lower(), ascii(name)))
        others = {name: _Vocabulary.of(attributes.others[name], rows) for name in names}
        width = attributes.numbers.shape[1]
        dates = set(attributes.dates)
        types = {
            name: ColumnType("date" if name in dates else "number", attributes.notations.get(name))
            for name in attributes.names or ()
        }
        return cls(width, attributes.names, _group_numbers(attributes.numbers), others, types=types)

    def read(self, attributes: Attributes) -> Attributes:
        """Return a graph's attributes with the names, types and spellings that were fitted."""
        return conformed(attributes, self.layout)

    def __call__(self, attributes: Attributes, rows: Int64s) -> list[Block]:
        """Return the blocks of these rows: the numbers first, and none that has no column."""
        attributes = self.read(attributes)
        blocks = []
        if self.width:
            positions = self._positions(attributes)
            numbers = attributes.numbers
            if not _is_identity(rows, attributes.n_rows):
                numbers = numbers[rows]
            for group in self.numbers:
                columns = group.columns if positions is None else positions[group.columns]
                blocks.append(group.encode(numbers, columns))
        for name, vocabulary in self.others.items():
            values = other_values(attributes, name, rows)
            if vocabulary.index:
                blocks.append(vocabulary.encode(values, self.tokenizer))
        return [block for block in blocks if block.values.shape[1]]

    @cached_property
    def layout(self) -> Layout:
        categories = {
            name: list(vocabulary.index)
            for name, vocabulary in self.others.items()
            if vocabulary.kind == "category"
        }
        texts = [name for name in self.others if name not in categories]
        return Layout(self.names, texts, categories, self.types)

    def column_names(self) -> list[list[Any]]:
        """Return what each block's columns are: names or positions, words, or "name=value"."""
        number_names = self.names or range(self.width)
        blocks = [[number_names[c] for c in group.columns.tolist()] for group in self.numbers]
        for name, vocabulary in self.others.items():
            if vocabulary.kind == "text":
                blocks.append([unicodedata.normalize("NFC", word) for word in vocabulary.index])
            else:
                blocks.append([f"{name}={value}" for value in vocabulary.index])
        return [names for names in blocks if names]

    def _positions(self, attributes: Attributes) -> Int64s | None:
        """Return where a graph has the fitted columns of numbers, or None if in the same places."""
        if self.names is None or attributes.names is None:
            width = attributes.numbers.shape[1]
            if width != self.width:
                fitted = f"{self.width} number features"
                raise ValueError(f"the model was fitted on {fitted}, but this graph has {width}")
            return None
        index = {name: position for position, name in enumerate(attributes.names)}
        for name in self.names:
            if name not in index:
                raise missing_column_error(name)
        return np.array([index[name] for name in self.names], np.int64)


# Categories and texts


@dataclass(frozen=True, eq=False)
class _Vocabulary:
    """A column of categories or texts, encoded as counts of the terms that were seen in fitting.

    A key is a category, of only the values that many rows share, but not all.
    """

    kind: BlockKind
    index: dict[Any, int]

    @classmethod
    def of(cls, column: Column, rows: Int64s) -> "_Vocabulary":
        values = column.values[rows]
        if column.kind == "text":
            words = (word for text in values for word in _words(text, TOKENIZER_VERSION))
            return cls("text", {word: i for i, word in enumerate(dict.fromkeys(words))})
        counts = Counter(values.tolist())
        counts.pop(None, None)
        kept = list(counts)
        if column.kind == "key":
            kept = [value for value, n in counts.items() if _MIN_KEY_ROWS <= n < len(rows)]
            kept = [value for value in kept if not isinstance(value, Items)]
        return cls("category", {value: i for i, value in enumerate(kept)})

    def encode(self, values: Array, tokenizer: int) -> Block:
        indices: Any
        indptr: Any
        if self.kind == "text":
            indices, indptr = [], [0]
            for text in values:
                indices += [self.index[w] for w in _words(text, tokenizer) if w in self.index]
                indptr.append(len(indices))
        else:
            codes = np.fromiter(map(self.index.get, values, repeat(-1)), np.int64, len(values))
            is_known = codes >= 0
            indices = codes[is_known]
            indptr = np.concatenate([[0], is_known.cumsum()])
        shape = len(values), len(self.index)
        counts = csr_of(np.ones(len(indices)), np.array(indices, np.int64), indptr, shape)
        if self.kind == "text":
            counts.sum_duplicates()
        return Block(self.kind, counts, _zeros(shape))


def _words(text: Any, tokenizer: int) -> Iterable[str]:
    return () if text is None else words_of(str(text), tokenizer)


# Numbers


@dataclass(frozen=True, eq=False)
class _NumberGroup:
    """The columns of numbers of one kind, encoded as ``(value - centre) / scale``."""

    kind: BlockKind
    columns: Int64s
    centre: Floats
    scale: Floats

    def encode(self, numbers: sparse.csr_array, columns: Int64s) -> Block:
        """Encode the group, whose columns are at the positions `columns` of this matrix."""
        if _is_short_row(numbers):
            return self._encode_dense(numbers.toarray().take(columns, axis=1))
        raw = take_columns(numbers, columns)
        if np.count_nonzero(self.centre) >= _DENSE_BLOCK_SHARE * len(self.centre):
            return self._encode_dense(raw.toarray())

        is_missing = np.isnan(raw.data)
        has_missing = is_missing.any()
        missing = _with_data(raw, is_missing) if has_missing else _zeros(raw.shape)
        values = _with_data(raw, np.where(is_missing, 0, raw.data)) if has_missing else raw
        if self.centre.any():
            ones = sparse.csr_array(np.ones((raw.shape[0], 1)))
            centres = ones @ sparse.csr_array(self.centre[None])
            centres_where_present = centres - centres.multiply(missing)
            values = sparse.csr_array(values - centres_where_present)
        scaled = self._clipped(values.data / self.scale[values.indices])
        return Block(self.kind, _with_data(values, scaled), missing)

    def _encode_dense(self, raw: Array) -> Block:
        values = self._clipped((raw - self.centre) / self.scale)
        is_missing = np.isnan(values)
        if not np.count_nonzero(is_missing):
            return Block(self.kind, from_dense(values), _zeros(values.shape))
        values[is_missing] = 0
        return Block(self.kind, from_dense(values), from_dense(is_missing.astype(np.float64)))

    def _clipped(self, values: Floats) -> Floats:
        low = -_MAX_DEVIATIONS if self.kind == "reals" else 0.0
        high = 1.0 if self.kind == "flags" else _MAX_DEVIATIONS
        return values.clip(low, high)


class _ColumnTotals(NamedTuple):
    """Sums over the stored values of a matrix. Each has shape (columns,)."""

    n_missing: Floats
    n_nonzero: Floats
    total: Floats
    n_not_one: Floats
    n_not_count: Floats  # negative, or too large for the count of a word
    n_fractional: Floats

    @classmethod
    def of(cls, numbers: sparse.csr_array) -> "_ColumnTotals":
        def terms(values: Floats, _: Array) -> list[Array]:
            is_missing = np.isnan(values)
            values = np.where(is_missing, 0, values)
            return [
                is_missing,
                ~is_missing,
                values,
                ~is_missing & (values != 1),
                (values < 0) | (values > _MAX_WORD_COUNT),
                values != np.floor(values),
            ]

        return cls(*_column_sums(numbers, terms))


def _group_numbers(numbers: sparse.csr_array) -> list[_NumberGroup]:
    """Sort the columns of numbers into flags, counts and reals, and find their scales."""
    n_rows, width = numbers.shape
    columns = _used_columns(numbers)
    if width > _MIN_HASHED_WIDTH and 2 * len(columns) < width:
        numbers = take_columns(numbers, columns)  # the unused columns are not words
    else:
        columns = np.arange(width, dtype=np.int64)

    totals = _ColumnTotals.of(numbers)
    n_present = np.maximum(n_rows - totals.n_missing, 1)
    density = totals.n_nonzero / n_present
    mean = totals.total / n_present
    (squares,) = _column_sums(numbers, lambda x, column: [np.fmax((x - mean[column]) ** 2, 0)])
    variance = squares / n_present + (1 - density) * mean**2  # the second term is of the zeros

    is_flag, is_count = _flags_and_counts(totals, density)
    is_real = ~is_flag & ~is_count

    centre = np.zeros(len(columns))
    spread = np.sqrt(variance)
    dense = np.flatnonzero(is_real & (density > _MIN_CENTRED_DENSITY))
    if len(dense):
        centre[dense], spread[dense] = _robust_moments(numbers, dense, mean[dense], spread[dense])
    varies = spread > _ROUNDING * abs(centre) + _MIN_SCALE
    scale = np.where(is_real & varies, spread, 1)
    if totals.n_fractional[is_count].any():  # so that a typical tf-idf weight is one word
        typical_weight = totals.total[is_count].sum() / totals.n_nonzero[is_count].sum()
        scale[is_count] = max(typical_weight, _MIN_SCALE)

    masks: dict[BlockKind, Flags] = {"flags": is_flag, "counts": is_count, "reals": is_real}
    return [
        _NumberGroup(kind, columns[mask], centre[mask], scale[mask])
        for kind, mask in masks.items()
        if mask.any()
    ]


def _flags_and_counts(totals: _ColumnTotals, density: Floats) -> tuple[Flags, Flags]:
    """Return which columns are flags, and which are the counts of a bag of words."""
    is_binary = totals.n_not_one == 0
    could_count = ~is_binary & (density <= _MAX_WORD_DENSITY) & (totals.n_not_count == 0)
    could_be_word = could_count | is_binary  # rare words never occur twice
    none = np.zeros_like(is_binary)
    if could_count.sum() >= _MIN_BAG_COLUMNS and density[could_be_word].mean() <= _MAX_BAG_DENSITY:
        return none, could_be_word
    is_seldom_repeated = totals.n_not_one <= _MAX_REPEATED_SHARE * totals.n_nonzero
    return is_binary | (could_count & is_seldom_repeated), none


def _robust_moments(
    numbers: sparse.csr_array, columns: Int64s, mean: Floats, spread: Floats
) -> tuple[Floats, Floats]:
    """Return the columns' means and standard deviations, trimmed where outliers decide them.

    An outlier is such a value as 9999 for "missing". `mean` and `spread` are the untrimmed ones.
    """
    n_rows = numbers.shape[0]
    rows = np.arange(0, n_rows, 1 + n_rows * len(columns) // _TRIM_SAMPLE_CELLS)
    sample = take_columns(numbers[rows], columns).toarray().T.astype(np.float64, order="C")
    sample.sort()  # NaN comes last
    n_present = np.count_nonzero(~np.isnan(sample), axis=1)
    n_trimmed = (n_present + _TRIM_ONE_IN - 1) // _TRIM_ONE_IN  # from each end
    trimmed_mean, trimmed_spread = np.zeros((2, len(columns)))
    for i, values in enumerate(sample):
        trimmed = values[n_trimmed[i] : n_present[i] - n_trimmed[i]]
        if len(trimmed):
            trimmed_mean[i] = trimmed.mean()
            trimmed_spread[i] = trimmed.std()
    has_outliers = (
        (_OUTLIER_SHRINKAGE * trimmed_spread < spread)
        & (trimmed_spread > _ROUNDING * abs(trimmed_mean))
        & (n_present > _MIN_TRIMMED_VALUES)
    )
    return (
        np.where(has_outliers, trimmed_mean, mean),
        np.where(has_outliers, trimmed_spread, spread),
    )


# Sparse matrices


def _zeros(shape: tuple[int, int]) -> sparse.csr_array:
    return csr_of(np.zeros(0), np.zeros(0, np.int32), np.zeros(shape[0] + 1, np.int32), shape)


def _with_data(matrix: sparse.csr_array, data: Array) -> sparse.csr_array:
    """Return a copy of a matrix with other stored values, of which the zeros are dropped."""
    parts = data.astype(np.float64), matrix.indices.copy(), matrix.indptr.copy()
    result = csr_of(*parts, matrix.shape)
    result.eliminate_zeros()
    return result


def _is_short_row(matrix: sparse.csr_array) -> bool:
    n_rows, width = matrix.shape
    return n_rows == 1 and width <= _MAX_DENSE_ROW


def _is_identity(positions: Int64s, n: int) -> bool:
    return len(positions) == n and not np.count_nonzero(positions != np.arange(n))


def _used_columns(matrix: sparse.csr_array) -> Int64s:
    if matrix.shape[1] > matrix.nnz:
        return np.unique(matrix.indices).astype(np.int64)
    (n_nonzero,) = _column_sums(matrix, lambda values, _: [values != 0])
    return np.flatnonzero(n_nonzero)


def take_columns(matrix: sparse.csr_array, columns: Int64s) -> sparse.csr_array:
    """Return ``matrix[:, columns]``, without SciPy's scratch array as wide as hashed words."""
    if _is_identity(columns, matrix.shape[1]):
        return matrix
    if _is_short_row(matrix):
        return from_dense(matrix.toarray()[:, columns])
    if matrix.shape[1] <= matrix.nnz + len(columns):
        return matrix[:, columns]
    used, renumbered = np.unique(np.concatenate([columns, matrix.indices]), return_inverse=True)
    parts = matrix.data, renumbered[len(columns) :], matrix.indptr
    narrow = sparse.csr_array(parts, shape=(matrix.shape[0], len(used)))
    return narrow[:, renumbered[: len(columns)]]


def _column_sums(matrix: sparse.csr_array, terms: Callable[[Floats, Array], list[Array]]) -> Floats:
    """Return sums of shape (terms, columns). `terms` takes stored values and their columns."""
    width = matrix.shape[1]
    step = max(_CHUNK, width)
    sums: Any = 0.0
    for start in range(0, max(matrix.nnz, 1), step):
        values = matrix.data[start : start + step].astype(np.float64, copy=False)
        columns = matrix.indices[start : start + step].astype(np.intp)
        chunk_sums = [
            np.bincount(columns, term, width) if term.any() else np.zeros(width)
            for term in terms(values, columns)
        ]
        sums = sums + np.array(chunk_sums)
    return sums


# The saved form

KIND = schema.checked(_checks.choice, *get_args(BlockKind))
_NUMBER_GROUP = schema.record(
    _NumberGroup,
    kind=KIND,
    columns=schema.array(np.int64, "n", low=0, high="width"),
    centre=schema.array(np.float64, "n"),
    scale=schema.array(np.float64, "n", low=1e-320),
)
ENCODER = schema.record(
    AttributeEncoder,
    width=schema.size("width"),
    names=schema.optional(schema.listed(schema.VALUE, "width", tuple)),
    numbers=schema.listed(_NUMBER_GROUP),
    others=schema.mapped(schema.record(_Vocabulary, kind=KIND, index=schema.numbered())),
    tokenizer=TOKENIZER,
    types=schema.mapped(COLUMN_TYPE),
)
