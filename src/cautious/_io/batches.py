"""Rows in batches, which are worked on a column at a time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

#: Enough that a batch costs little beside its rows, and few enough to stay in a processor's cache.
BATCH_ROWS = 512
_BATCH_CHARACTERS = 2**20  # at which a batch of long rows ends

Row = TypeVar("Row")
#: A named tuple of arrays that each have an entry for every row, or are None.
Columns = TypeVar("Columns", bound=NamedTuple)


class Batcher:
    """Gathers rows into batches, and can tell another thread how many it has read."""

    def __init__(self) -> None:
        self._n_yielded = 0
        self._lines: list[int] = []

    @property
    def n_rows(self) -> int:
        return self._n_yielded + len(self._lines)

    def __call__(
        self, rows: Iterable[tuple[int, Row, int]], max_rows: int
    ) -> Iterator[tuple[list[int], list[Row]]]:
        """Yield the lines and the rows of each batch, from each row's line, itself and its size.

        Nothing is read beyond the end of a batch. The rows before a bad one come before its error.
        """
        lines = self._lines = []
        batch: list[Row] = []
        n_characters = 0
        try:
            for line, row, size in rows:
                lines.append(line)
                batch.append(row)
                n_characters += size
                if len(batch) == max_rows or n_characters > _BATCH_CHARACTERS:
                    yield lines, batch
                    self._n_yielded += len(batch)
                    lines = self._lines = []
                    batch = []
                    n_characters = 0
        except ValueError:
            if batch:
                yield lines, batch
            raise
        if batch:
            yield lines, batch


def take(columns: Columns, rows: Any) -> Columns:
    """Return the rows that a slice, a mask or an array of positions selects."""
    return columns._make(None if column is None else column[rows] for column in columns)


def joined(parts: Sequence[Columns]) -> Columns:
    """Return the rows of all the parts, of which there must be one at least."""
    by_column = zip(*parts, strict=True)
    return parts[0]._make(None if c[0] is None else np.concatenate(c) for c in by_column)


def grouped(keys: Any) -> Iterator[tuple[int, Any]]:
    """Yield each distinct integer of an array in rising order, with the positions that have it."""
    order = np.argsort(keys, kind="stable")
    for positions in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        if len(positions):
            yield int(keys[positions[0]]), positions
