"""The terms of a record's columns: those of their values, and of their words by column."""

import numpy as np

from ..._structures import Array, Coding, Column, Documents, Floats, Int64s
from .terms import count_terms, stir

#: A number is in a bin about as wide as the column's spread, in one of a half and one of a quarter.
RESOLUTIONS = 3
DAY = 86_400
#: Dates are clipped to so many seconds from 1970, far within the range of the integers used.
LAST_SECOND = 1e15
#: The code of a value that has no term.
_NO_TERM = -1
#: The bytes that are stripped from a cell: the space, and the control characters below it.
_PADDING = bytes(range(33))


def record_terms(
    n_rows: int, columns: list[Column], worded: list[tuple[int, list[str]]], tokenizer: int
) -> Documents:
    """Return the terms of each record, with keys in place of columns.

    `worded` has the salt and the cells of each column whose words become terms of that column.
    Last in a row is its fingerprint, which is of its values alone, so that no coding changes it.
    """
    blocks = [_value_terms(column) for column in columns]
    blocks += [_word_terms(salt, cells, tokenizer) for salt, cells in worded]
    blocks.append(_fingerprints(n_rows, columns))
    return _side_by_side(blocks, n_rows)


def hash_cells(cells: list[str | None]) -> Floats:
    """Return a whole number from 1 to 2**52 for each string, or NaN for a blank one.

    Padding and the case of A to Z make no difference.
    """
    return np.fromiter(map(_hash_cell, cells), np.float64, len(cells))


def keys_of(column: Column) -> Int64s:
    """Return the keys of a column's terms, shaped (rows, parts), with -1 where there is none."""
    salt, coding, values, strays = column
    codes = parts(coding, values)[:, : len(coding.counts)]
    if strays is not None:  # such as "unknown" among dates, which is a category
        codes[strays > 0, 0] = strays[strays > 0].astype(np.int64) | 2**62
    return np.where(codes < 0, _NO_TERM, mixed(salt, codes))


def parts(coding: Coding, values: Floats) -> Int64s:
    """Return a code for each term of each value, shaped (rows, parts), with -1 for none."""
    is_missing = np.isnan(values)
    values = np.where(is_missing, 0, values)
    if coding.kind == "number":
        codes = _number_codes(values.clip(coding.low, coding.high), coding.level)
    elif coding.kind == "date":
        codes = _date_codes(values.clip(-LAST_SECOND, LAST_SECOND).astype(np.int64))
    else:
        codes = values.astype(np.int64)[:, None]
    codes[is_missing] = _NO_TERM
    return codes


def mixed(salt: int, codes: Array) -> Int64s:
    """Return a key of 31 bits for each code, which differs with the salt of the column."""
    u64 = np.uint64
    bits = (codes.astype(u64) + u64(salt) * u64(2**32 - 5)) * u64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> u64(32)) * u64(0xBF58476D1CE4E5B9)
    return (bits >> u64(33)).view(np.int64)


def _number_codes(values: Floats, level: int) -> Int64s:
    """Return each number's bins. A bin is a float's leading bits, so it widens with the number."""
    levels = np.maximum(level - np.arange(RESOLUTIONS), 0)
    bins = abs(values).view(np.int64)[:, None] >> levels
    sign_bits = (values < 0).astype(np.int64)[:, None]
    return (bins % 2**55) << 7 | sign_bits << 6 | levels


def _date_codes(seconds: Int64s) -> Int64s:
    """Return the weekday, month and time of day; and which week, month, quarter and year it is."""
    days, second_of_day = np.divmod(seconds, DAY)
    months = days.astype("M8[D]").astype("M8[M]").astype(np.int64)
    cycles = days % 7, months % 12, second_of_day // (DAY // 8)
    periods = (days + 3) // 7, months, months // 3, months // 12
    codes = np.stack([*cycles, *periods], axis=1)
    codes = codes % 2**40 * 8 + np.arange(codes.shape[1])
    codes[second_of_day == 0, 2] = _NO_TERM  # a date alone has no time of day
    return codes


def _value_terms(column: Column) -> Documents:
    _, coding, _, _ = column
    keys = keys_of(column)
    is_term = keys >= 0
    counts = np.broadcast_to(coding.counts, keys.shape)[is_term]
    indptr = np.r_[0, is_term.sum(axis=1).cumsum()]
    return Documents(indptr, keys[is_term].astype(np.int32), counts)


def _word_terms(salt: int, cells: list[str], tokenizer: int) -> Documents:
    indptr, keys, counts = count_terms(cells, tokenizer)
    words = np.flatnonzero(keys >= 0)
    pieces = ~mixed(salt, keys[words])
    return Documents(words.searchsorted(indptr), pieces.astype(np.int32), counts[words])


def _fingerprints(n_rows: int, columns: list[Column]) -> Documents:
    sums = np.zeros(n_rows, np.int64)
    for salt, _, values, strays in columns:
        cells = values if strays is None else np.fmax(values, strays)
        bits = (cells + 0.0).view(np.int64)  # adding zero turns -0.0 into 0.0
        sums += np.where(np.isnan(cells), 0, mixed(salt, bits))
    return Documents(np.arange(n_rows + 1), ~mixed(0, sums).astype(np.int32), np.zeros(n_rows))


def _side_by_side(blocks: list[Documents], n_rows: int) -> Documents:
    """Return rows that have the terms of each block in turn."""
    indptr = sum((block.indptr for block in blocks), np.zeros(n_rows + 1, np.int64))
    keys = np.empty(indptr[-1], np.int32)
    counts = np.empty(indptr[-1])
    starts = indptr[:-1]
    for block in blocks:
        lengths = block.indptr[1:] - block.indptr[:-1]
        places = np.arange(block.indptr[-1]) + (starts - block.indptr[:-1]).repeat(lengths)
        keys[places] = block.columns
        counts[places] = block.values
        starts = starts + lengths
    return Documents(indptr, keys, counts)


def _hash_cell(cell: str | None) -> float:
    data = (cell or "").encode("utf-8", "surrogatepass").strip(_PADDING).lower()
    if not data:
        return np.nan
    state = len(data)
    for start in range(0, len(data), 8):
        state = stir(state, int.from_bytes(data[start : start + 8], "little"))
    return 1 + (stir(state, 1) >> 12)
