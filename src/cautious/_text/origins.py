"""The words that each term of a batch came from, as a user would know them."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from .._features.documents import Batch
from .._features.records import Columns, cell_text, in_column
from .._io.frames import Frame, Series
from ..kernels import _backend
from ..kernels._structures import Array, Contributions, Int64s, Origins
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


class _Collector:
    """Gathers origins from several sources, in which a row's word may come more than once."""

    def __init__(self) -> None:
        self._positions: dict[tuple[int, str], int] = {}
        self._keys: list[Array] = [np.empty(0, np.int32)]
        self._pair_positions: list[Int64s] = [np.empty(0, np.int64)]

    def add(self, words: Sequence[str], rows: Int64s, keys: Array, positions: Int64s) -> None:
        """Take the fields of some `Origins`."""
        known = self._positions
        entries = zip(rows.tolist(), words, strict=True)
        new_positions = [known.setdefault(entry, len(known)) for entry in entries]
        self._keys.append(keys.astype(np.int32))
        self._pair_positions.append(np.array(new_positions, np.int64)[positions])

    def origins(self) -> Origins:
        return Origins(
            words=[word for _, word in self._positions],
            rows=np.array([row for row, _ in self._positions], np.int64),
            keys=np.concatenate(self._keys),
            positions=np.concatenate(self._pair_positions),
        )


def _record_origins(frame: Frame, columns: Columns, tokenizer: int) -> Origins:
    """Return words such as "subject: refund" and "plan = pro"."""
    trace = _backend.active.trace_terms
    texts = columns.texts(frame)
    traced = {name: trace(cells, tokenizer) for name, cells in texts.items()}
    collector = _Collector()

    # The texts are read as one.
    collector.add(*_named_by_column(trace(columns.joined(frame), tokenizer), traced))

    # A word is also a term of its own column.
    traced |= {name: trace(cells, tokenizer) for name, cells in columns.phrases(frame).items()}
    for name, (words, rows, keys, positions) in traced.items():
        named = [f"{name}: {word}" for word in words]
        collector.add(named, rows, in_column(name, keys[keys >= 0]), positions[keys >= 0])

    # A category, a number or a date has terms for its value.
    values = columns.unpacked(frame).columns
    for name, keys_by_row in columns.value_keys(frame).items():
        has_term = keys_by_row >= 0
        rows = np.flatnonzero(has_term.any(axis=1))
        named = [f"{name} = {text}" for text in _values_as_text(values[name], rows)]
        collector.add(named, rows, keys_by_row[has_term], has_term[rows].nonzero()[0])
    return collector.origins()


def _named_by_column(joined: Origins, by_column: dict[Any, Origins]) -> Origins:
    """Return the origins of joined texts, with a word once for each of the columns that have it."""
    named: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
    for name, origins in by_column.items():
        for row, word in zip(origins.rows.tolist(), origins.words, strict=True):
            named[row, word].append(f"{name}: {word}")
    entries = zip(joined.rows.tolist(), joined.words, strict=True)
    names_by_word = [named.get((row, word), [word]) for row, word in entries]

    n_names = np.array([*map(len, names_by_word)], np.int64)
    n_copies = n_names[joined.positions]  # of each pair
    first_names = (n_names.cumsum() - n_names)[joined.positions]
    first_copies = n_copies.cumsum() - n_copies
    return Origins(
        words=[name for names in names_by_word for name in names],
        rows=joined.rows.repeat(n_names),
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
