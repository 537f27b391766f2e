"""The words that each term of a batch came from, as a user would know them."""

from datetime import datetime, timedelta
from typing import Any

import numpy as np

from .._features.documents import Batch
from .._features.records import Columns, cell_text, in_column
from .._io.frames import Frame, Series
from ..kernels import _backend
from ..kernels._structures import Contributions, Int64s, Origins
from .fitted_state import TextState

#: The seconds since 1970 that are safely within the years of a Python `datetime`.
_MIN_TIMESTAMP = -6e10
_MAX_TIMESTAMP = 2e11


def origins_of(fitted: TextState, batch: Batch, found: Contributions) -> Origins:
    """Return the origins of a batch's terms. The batch is as it was read, and not encoded."""
    if batch.has_columns:
        return _record_origins(batch.documents, fitted.columns_for(batch), fitted.tokenizer)
    if batch.is_text:
        return _backend.active.trace_terms(batch.documents, fitted.tokenizer)
    is_column = found.keys >= 0  # for counts, any other key is a fingerprint
    keys = found.keys[is_column]
    names = fitted.column_names
    words = [names[key] for key in keys.tolist()] if names else keys.tolist()
    return Origins(words, found.rows[is_column], keys, np.arange(len(keys)))


def _record_origins(frame: Frame, columns: Columns, tokenizer: int) -> Origins:
    """Return words such as "subject: refund" and "plan = pro"."""
    trace = _backend.active.trace_terms
    texts = columns.texts(frame)
    traced = {name: trace(cells, tokenizer) for name, cells in texts.items()}

    # The texts are read as one.
    parts = [_named_by_column(trace(columns.joined(frame), tokenizer), traced)]

    # A word is also a term of its own column.
    traced |= {name: trace(cells, tokenizer) for name, cells in columns.phrases(frame).items()}
    for name, (words, rows, keys, positions) in traced.items():
        named = [f"{name}: {word}" for word in words]
        parts.append(Origins(named, rows, in_column(name, keys[keys >= 0]), positions[keys >= 0]))

    # A category, a number or a date has terms for its value.
    values = columns.unpacked(frame).columns
    for name, keys_by_row in columns.value_keys(frame).items():
        has_term = keys_by_row >= 0
        rows = np.flatnonzero(has_term.any(axis=1))
        named = [f"{name} = {text}" for text in _values_as_text(values[name], rows)]
        keys = keys_by_row[has_term].astype(np.int32)
        parts.append(Origins(named, rows, keys, has_term[rows].nonzero()[0]))
    return _merged(parts)


def _merged(parts: list[Origins]) -> Origins:
    """Return origins from several sources together, with each of a row's words only once."""
    words = [word for part in parts for word in part.words]
    rows = np.concatenate([part.rows for part in parts])
    starts = np.cumsum([0, *(len(part.words) for part in parts)])
    positions = np.concatenate(
        [p.positions + start for p, start in zip(parts, starts, strict=False)]
    )
    _, firsts, copies = np.unique(_codes(words, rows, {}), return_index=True, return_inverse=True)
    kept = np.sort(firsts)
    return Origins(
        words=[words[position] for position in kept.tolist()],
        rows=rows[kept],
        keys=np.concatenate([part.keys for part in parts]).astype(np.int32),
        positions=kept.searchsorted(firsts)[copies][positions],
    )


def _codes(words: list[str], rows: Int64s, numbers: dict[str, int]) -> Int64s:
    """Return an integer for each word in its row. `numbers` grows to number the words."""
    numbered = [numbers.setdefault(word, len(numbers)) for word in words]
    return (rows << 32) + np.array(numbered, np.int64)


def _named_by_column(joined: Origins, by_column: dict[Any, Origins]) -> Origins:
    """Return the origins of joined texts, with a word once for each of the columns that have it."""
    numbers: dict[str, int] = {}
    codes = _codes(joined.words, joined.rows, numbers)
    is_in = [np.isin(codes, _codes(o.words, o.rows, numbers)) for o in by_column.values()]
    is_in.append(~np.any([np.zeros(len(codes), np.bool_), *is_in], axis=0))  # of no one column
    prefixes = [*(f"{name}: " for name in by_column), ""]
    words, sources = np.transpose(is_in).nonzero()
    pairs = zip(words.tolist(), sources.tolist(), strict=True)

    n_names = np.bincount(words, minlength=len(codes))
    n_copies = n_names[joined.positions]  # of each pair
    first_names = (n_names.cumsum() - n_names)[joined.positions]
    first_copies = n_copies.cumsum() - n_copies
    return Origins(
        words=[prefixes[source] + joined.words[word] for word, source in pairs],
        rows=joined.rows[words],
        keys=joined.keys.repeat(n_copies),
        positions=(first_names - first_copies).repeat(n_copies) + np.arange(n_copies.sum()),
    )


def _values_as_text(series: Series, rows: Int64s) -> list[str]:
    values = series.values[rows].tolist()
    return [*map(_date_text if series.type == "date" else cell_text, values)]


def _date_text(seconds: float) -> str:
    if _MIN_TIMESTAMP < seconds < _MAX_TIMESTAMP:
        return str(datetime(1970, 1, 1) + timedelta(seconds=seconds)).removesuffix(" 00:00:00")
    return cell_text(seconds)
