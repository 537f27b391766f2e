"""A record's own terms: those of its values, and its words as pieces of their columns."""

import numpy as np

from ..._structures import Array, Coding, Column, Documents, Floats, Int64s
from .terms import count_terms

RESOLUTIONS = 3  # a number is in a bin about as wide as the column's spread, a half and a quarter
DAY, LAST_SECOND = 86_400, 1e15


def mixed(salt: int, codes: Array) -> Int64s:
    """Keys of 31 bits."""
    bits = (codes.astype(np.uint64) + np.uint64(salt) * np.uint64(2**32 - 5)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
    return (bits >> np.uint64(33)).view(np.int64)


def parts(coding: Coding, values: Floats) -> Int64s:
    """(rows, parts): a code for each term, or -1 where there is none."""
    is_missing = np.isnan(values)
    values = np.where(is_missing, 0, values)
    if coding.kind == "number":
        values = values.clip(coding.low, coding.high)
        levels = np.maximum(coding.level - np.arange(RESOLUTIONS), 0)
        bins = abs(values).view(np.int64)[:, None] >> levels
        codes = (bins % 2**55 * 2 + (values < 0)[:, None]) * 64 + levels
    elif coding.kind == "date":
        codes = _calendar(values.clip(-LAST_SECOND, LAST_SECOND).astype(np.int64))
    else:
        codes = values.astype(np.int64)[:, None]
    codes[is_missing] = -1
    return codes


def _calendar(seconds: Int64s) -> Int64s:
    """The weekday, month and time of day; and which week, month, quarter and year it is."""
    days, of_day = np.divmod(seconds, DAY)
    months = days.astype("M8[D]").astype("M8[M]").astype(np.int64)
    cycles = days % 7, months % 12, of_day // (DAY // 8)
    codes = np.stack([*cycles, (days + 3) // 7, months, months // 3, months // 12], axis=1)
    codes = codes % 2**40 * 8 + np.arange(codes.shape[1])
    codes[of_day == 0, 2] = -1  # a date alone
    return codes


def keys_of(column: Column) -> Int64s:
    """(rows, parts), with -1 where there is no term."""
    salt, coding, values, strays = column
    codes = parts(coding, values)[:, : len(coding.counts)]
    if strays is not None:  # such as "unknown" among dates, which is a category
        codes[strays > 0, 0] = strays[strays > 0].astype(np.int64) | 2**62
    return np.where(codes < 0, -1, mixed(salt, codes))


def record_terms(
    n_rows: int, columns: list[Column], worded: list[tuple[int, list[str]]], tokenizer: int
) -> Documents:
    """`worded` has the salt and the cells of each column whose words are its own terms.

    Last in a row is its fingerprint, which is of its values alone, so that no coding changes it.
    """
    blocks, sums = [], np.zeros(n_rows, np.int64)
    for column in columns:
        salt, coding, values, strays = column
        whole = values if strays is None else np.fmax(values, strays)
        sums += np.where(np.isnan(whole), 0, mixed(salt, (whole + 0.0).view(np.int64)))
        is_term = (keys := keys_of(column)) >= 0
        counts = np.broadcast_to(coding.counts, keys.shape)[is_term]
        blocks.append((np.r_[0, is_term.sum(axis=1).cumsum()], keys[is_term], counts))
    for salt, cells in worded:
        indptr, every, counts = count_terms(cells, tokenizer)
        words = np.flatnonzero(every >= 0)
        blocks.append((words.searchsorted(indptr), ~mixed(salt, every[words]), counts[words]))
    blocks.append((np.arange(n_rows + 1), ~mixed(0, sums), np.zeros(n_rows)))
    return _side_by_side(blocks, n_rows)


def _side_by_side(blocks: list[tuple[Array, Array, Array]], n_rows: int) -> Documents:
    indptr = sum((own for own, _, _ in blocks), np.zeros(n_rows + 1, np.int64))
    keys, counts, starts = np.empty(indptr[-1], np.int32), np.empty(indptr[-1]), indptr[:-1]
    for own, own_keys, own_counts in blocks:
        lengths = own[1:] - own[:-1]
        places = np.arange(own[-1]) + (starts - own[:-1]).repeat(lengths)
        keys[places], counts[places], starts = own_keys, own_counts, starts + lengths
    return Documents(indptr, keys, counts)
