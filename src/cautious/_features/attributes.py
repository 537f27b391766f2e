"""Attributes as sparse blocks, with the same columns for any graph."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from scipy import sparse

from .._io.attributes import Attributes, Column, Layout
from .._persistence import schema
from .._persistence.models import TOKENIZER
from .._utils.matrices import from_dense
from .._utils.values import object_array
from ..kernels import _checks
from ..kernels._structures import Array, Flags, Floats, Int64s
from ..kernels._unicode import TOKENIZER_VERSION
from .hashing import words_of

# A bag of words has many columns, none huge or almost never zero, and is itself largely zero.
_BAG_COLUMNS, _BAG_VALUE, _WORD_DENSITY, _BAG_DENSITY = 12, 1000, 0.9, 0.65
_MAX_DEVIATIONS = 1e6
_DENSE = 2  # where one in so many columns is centred, a block is mostly not zero anyway
_SHARED_CATEGORY = 20  # rows with one value of a key. Fewer are better read as links alone

Kind: TypeAlias = Literal["flags", "counts", "reals", "category", "text"]
KIND = schema.checked(_checks.choice, *get_args(Kind))


@dataclass(frozen=True, eq=False)
class Block:
    """Encoded columns of one kind. A missing value is 0 in `values`, and 1 in `missing`.

    Flags are 0 or 1, counts and texts are not negative, reals have unit variance, and a category
    is one-hot, or all zero where it is missing or new.
    """

    kind: Kind
    values: sparse.csr_array
    missing: sparse.csr_array


def _zeros(shape: tuple[int, int]) -> sparse.csr_array:
    parts = np.zeros(0), np.zeros(0, np.int32), np.zeros(shape[0] + 1, np.int32)
    return sparse.csr_array(parts, shape=shape)


def _with_data(matrix: sparse.csr_array, data: Array) -> sparse.csr_array:
    parts = data.astype(np.float64), matrix.indices.copy(), matrix.indptr.copy()
    result = sparse.csr_array(parts, shape=matrix.shape)
    result.eliminate_zeros()
    return result


def _is_all(positions: Int64s, n: int) -> bool:
    return len(positions) == n and bool((positions == np.arange(n)).all())


def _take_columns(matrix: sparse.csr_array, columns: Int64s) -> sparse.csr_array:
    """`matrix[:, columns]`, without SciPy's scratch array as wide as a hashed vocabulary."""
    if _is_all(columns, matrix.shape[1]):
        return matrix
    if matrix.shape[1] <= matrix.nnz + len(columns):
        return matrix[:, columns]
    used, indices = np.unique(np.concatenate([columns, matrix.indices]), return_inverse=True)
    parts = matrix.data, indices[len(columns) :], matrix.indptr
    return sparse.csr_array(parts, shape=(matrix.shape[0], len(used)))[:, indices[: len(columns)]]


@dataclass(frozen=True, eq=False)
class Numbers:
    """Number columns of one kind, encoded as (value - centre) / scale."""

    kind: Kind
    columns: Int64s
    centre: Floats
    scale: Floats

    def encode(self, numbers: sparse.csr_array, columns: Int64s) -> Block:
        raw = _take_columns(numbers, columns)
        absent = np.isnan(raw.data)
        missing = _with_data(raw, absent) if absent.any() else _zeros(raw.shape)
        low = -_MAX_DEVIATIONS if self.kind == "reals" else 0
        high = 1 if self.kind == "flags" else _MAX_DEVIATIONS
        if _DENSE * np.count_nonzero(self.centre) >= len(self.centre):
            dense = ((raw.toarray() - self.centre) / self.scale).clip(low, high)
            return Block(self.kind, from_dense(np.where(np.isnan(dense), 0, dense)), missing)
        values = _with_data(raw, np.where(absent, 0, raw.data)) if absent.any() else raw
        if self.centre.any():
            ones = sparse.csr_array(np.ones((raw.shape[0], 1)))
            centres = ones @ sparse.csr_array(self.centre[None])
            values = sparse.csr_array(values - (centres - centres.multiply(missing)))
        scaled = np.clip(values.data / self.scale[values.indices], low, high)
        return Block(self.kind, _with_data(values, scaled), missing)


def _column_sums(matrix: sparse.csr_array, terms: Callable[[Floats, Array], list[Array]]) -> Floats:
    """Each term of the stored values and their columns, summed by column, a chunk at a time."""
    width = matrix.shape[1]
    sums: Any = 0.0
    step = max(2**16, width)
    for start in range(0, matrix.nnz or 1, step):
        values = matrix.data[start : start + step].astype(np.float64, copy=False)
        at = matrix.indices[start : start + step].astype(np.intp)
        sums = sums + np.array([_tally(at, term, width) for term in terms(values, at)])
    return sums


def _tally(at: Array, term: Array, width: int) -> Array:
    return np.bincount(at, term, width) if term.any() else np.zeros(width)


def _without_outliers(
    numbers: sparse.csr_array, columns: Int64s, mean: Floats, spread: Floats
) -> tuple[Floats, Floats]:
    """A mean and spread that a few wild values, such as 9999 for "missing", do not decide."""
    rows = np.arange(0, numbers.shape[0], 1 + numbers.shape[0] * len(columns) // 2**22)
    sample = _take_columns(numbers[rows], columns).toarray().astype(np.float64, copy=False)
    sample.sort(axis=0)  # NaN comes last
    present, rank = (~np.isnan(sample)).sum(axis=0), np.arange(len(sample))[:, None]
    tail = -(-present // 200)
    core = np.ma.masked_array(np.nan_to_num(sample), (rank < tail) | (rank >= present - tail))
    core_mean, core_spread = core.mean(axis=0).filled(0), core.std(axis=0).filled(0)
    is_wild = (3 * core_spread < spread) & (core_spread > 1e-14 * abs(core_mean)) & (present > 20)
    return np.where(is_wild, core_mean, mean), np.where(is_wild, core_spread, spread)


def _describe_numbers(attributes: Attributes) -> list[Numbers]:
    """Whether number columns are flags, counts or reals, and their scales."""
    numbers = attributes.numbers
    n_rows, width = numbers.shape
    if width > numbers.nnz:
        columns = np.unique(numbers.indices).astype(np.int64)
    else:
        columns = np.flatnonzero(_column_sums(numbers, lambda x, at: [x != 0])[0])
    if width > 1000 and 2 * len(columns) < width:
        numbers = _take_columns(numbers, columns)  # hashed words: the unused columns are not words
    else:
        columns = np.arange(width, dtype=np.int64)

    def tallies(x: Floats, at: Array) -> list[Array]:
        x = np.where(absent := np.isnan(x), 0, x)
        is_no_count = (x < 0) | (x > _BAG_VALUE)
        return [absent, ~absent, x, ~absent & (x != 1), is_no_count, x != np.floor(x)]

    absent, stored, sums, not_one, not_count, fractional = _column_sums(numbers, tallies)
    present = np.maximum(n_rows - absent, 1)
    density, mean = stored / present, sums / present
    (scatter,) = _column_sums(numbers, lambda x, at: [np.fmax((x - mean[at]) ** 2, 0)])
    variance = scatter / present + (1 - density) * mean**2

    flags: Flags = not_one == 0
    counts: Flags = ~flags & (density <= _WORD_DENSITY) & (not_count == 0)
    if counts.sum() >= _BAG_COLUMNS and density[counts | flags].mean() <= _BAG_DENSITY:
        counts, flags = counts | flags, np.zeros_like(flags)  # rare words never occur twice
    else:  # a word that is now and then repeated is still a flag
        counts, flags = np.zeros_like(flags), flags | counts & (not_one <= stored / 4)
    reals = ~flags & ~counts

    # Only columns that are dense already are centred. Rounding alone is no spread.
    centre, spread = np.zeros(len(columns)), np.sqrt(variance)
    if len(dense := np.flatnonzero(reals & (density > 0.5))):
        centre[dense], spread[dense] = _without_outliers(numbers, dense, mean[dense], spread[dense])
    scale = np.where(reals & (spread > 1e-14 * abs(centre) + 1e-150), spread, 1)
    if fractional[counts].any():  # so that a typical tf-idf weight is one word
        scale[counts] = max(sums[counts].sum() / stored[counts].sum(), 1e-150)
    kinds: dict[Kind, Flags] = {"flags": flags, "counts": counts, "reals": reals}
    return [Numbers(kind, columns[m], centre[m], scale[m]) for kind, m in kinds.items() if m.any()]


@dataclass(frozen=True, eq=False)
class _Vocabulary:
    """A column of categories or texts, encoded as counts of the terms met in fitting.

    A key is a category of the values that many rows share, but not all.
    """

    kind: Kind
    index: dict[Any, int]

    @classmethod
    def of(cls, column: Column, rows: Int64s) -> "_Vocabulary":
        if column.kind != "text":
            counts = Counter(column.values[rows].tolist())
            counts.pop(None, None)
            usable = range(_SHARED_CATEGORY, len(rows)) if column.kind == "key" else None
            kept = counts if usable is None else [v for v, n in counts.items() if n in usable]
            return cls("category", {value: i for i, value in enumerate(kept)})
        met = (term for text in column.values[rows] for term in _terms(text, TOKENIZER_VERSION))
        return cls("text", {term: i for i, term in enumerate(dict.fromkeys(met))})

    def encode(self, values: Array, tokenizer: int) -> Block:
        indices: Any
        indptr: Any
        if self.kind == "text":
            indices, indptr = [], [0]
            for value in values:
                indices += [self.index[t] for t in _terms(value, tokenizer) if t in self.index]
                indptr.append(len(indices))
        else:
            codes = np.fromiter(map(self.index.get, values, repeat(-1)), np.int64, len(values))
            indices, indptr = codes[codes >= 0], np.append(0, np.cumsum(codes >= 0))
        shape = len(values), len(self.index)
        parts = np.ones(len(indices)), np.array(indices, np.int64), indptr
        counts = sparse.csr_array(parts, shape=shape)
        counts.sum_duplicates()
        return Block(self.kind, counts, _zeros(shape))


def _terms(text: Any, tokenizer: int) -> Iterable[str]:
    return () if text is None else words_of(str(text), tokenizer)


@dataclass(frozen=True, eq=False)
class AttributeEncoder:
    """Decides on one graph what each attribute is, then reads any graph that way.

    Kinds and scales come from every node, and vocabularies from `rows`.
    """

    width: int
    names: tuple[Any, ...] | None
    numbers: list[Numbers]
    others: dict[Any, _Vocabulary]
    tokenizer: int = TOKENIZER_VERSION

    @classmethod
    def of(cls, attributes: Attributes, rows: Int64s) -> "AttributeEncoder":
        names = sorted(attributes.others, key=lambda own: (ascii(own).lower(), ascii(own)))
        others = {name: _Vocabulary.of(attributes.others[name], rows) for name in names}
        width = attributes.numbers.shape[1]
        return cls(width, attributes.names, _describe_numbers(attributes), others)

    @property
    def layout(self) -> Layout:
        categories = {name: [*v.index] for name, v in self.others.items() if v.kind == "category"}
        texts = [name for name in self.others if name not in categories]
        return Layout(self.names, texts, categories)

    def __call__(self, attributes: Attributes, rows: Int64s) -> list[Block]:
        blocks = []
        if self.width:
            numbers, positions = attributes.numbers, self._positions(attributes)
            numbers = numbers if _is_all(rows, attributes.n_rows) else numbers[rows]
            for part in self.numbers:
                columns = part.columns if positions is None else positions[part.columns]
                blocks.append(part.encode(numbers, columns))
        for name, vocabulary in self.others.items():
            blocks.append(vocabulary.encode(other_values(attributes, name, rows), self.tokenizer))
        return [block for block in blocks if block.values.shape[1]]

    def column_names(self) -> list[list[Any]]:
        """For each block, what each column is: a name or position, a word, or "name=value"."""
        by_column = self.names or range(self.width)
        names = [[by_column[c] for c in part.columns.tolist()] for part in self.numbers]
        for name, vocabulary in self.others.items():
            has_words = vocabulary.kind == "text"
            names.append(
                [
                    unicodedata.normalize("NFC", term) if has_words else f"{name}={term}"
                    for term in vocabulary.index
                ]
            )
        return [block for block in names if block]

    def _positions(self, attributes: Attributes) -> Int64s | None:
        """Where the fitted number columns are in another graph; None if in the same places."""
        if self.names is None or attributes.names is None:
            if (width := attributes.numbers.shape[1]) != self.width:
                wanted = f"{self.width} number features"
                raise ValueError(f"the model was fitted on {wanted}, but this graph has {width}")
            return None
        index = {name: position for position, name in enumerate(attributes.names)}
        for name in self.names:
            if name in attributes.others:
                raise ValueError(f"column {name!r} held numbers in fitting, but does not here")
            if name not in index:
                raise _no_column(name)
        return np.array([index[name] for name in self.names], np.int64)


def _no_column(name: Any) -> ValueError:
    return ValueError(f"the model was fitted on the feature {name!r}, but this graph has none")


def other_values(attributes: Attributes, name: Any, rows: Int64s) -> Array:
    if name in attributes.others:
        return attributes.others[name].values[rows]
    if name not in (attributes.names or ()):
        raise _no_column(name)
    # pandas holds a blank column as numbers, and integer categories after a concat
    column = attributes.numbers[:, [(attributes.names or ()).index(name)]].toarray()[rows, 0]
    return object_array([None if np.isnan(value) else value for value in column.tolist()])


_NUMBERS = schema.record(
    Numbers,
    kind=KIND,
    columns=schema.array(np.int64, "n", low=0, high="width"),
    centre=schema.array(np.float64, "n"),
    scale=schema.array(np.float64, "n", low=1e-320),
)
ENCODER = schema.record(
    AttributeEncoder,
    width=schema.size("width"),
    names=schema.optional(schema.listed(schema.VALUE, "width", tuple)),
    numbers=schema.listed(_NUMBERS),
    others=schema.mapped(schema.record(_Vocabulary, kind=KIND, index=schema.numbered())),
    tokenizer=TOKENIZER,
)
