"""The rows of a file of any size, to be read again in any order."""

import itertools
import math
import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from random import Random
from typing import Any

from .._io.documents import SAMPLE, Document

#: About the bytes of a batch. Tens of thousands of short texts fit, and more show nothing new.
_BATCH_BYTES = 2**26
_BYTES_A_ROW, _BYTES_A_CLASS = 400, 24  # for its records, and for three copies of a probability


class Spool:
    """Documents in a temporary database."""

    def __init__(self, seed: int) -> None:
        self._random, self._store = Random(seed), sqlite3.connect("")
        self._run("CREATE TABLE rows (place REAL, document BLOB)")
        self.n_labelled = self.n_blank = self._blank_length = 0

    def _run(self, statement: str, *values: Any) -> Iterable[Any]:
        try:
            return self._store.execute(statement, values)
        except sqlite3.Error as error:
            raise OSError(f"cannot keep the rows in the temporary folder: {error}") from None

    def add(self, document: Document) -> None:
        place = self._random.random() if document.is_labelled else None
        self._run("INSERT INTO rows VALUES (?, ?)", place, pickle.dumps(tuple(document)))
        if document.is_labelled:
            self.n_labelled += 1
        else:
            self.n_blank += 1
            self._blank_length += len(document.text)

    def _select(self, clause: str) -> Iterator[Document]:
        for (saved,) in self._run(f"SELECT document FROM rows {clause}"):
            yield Document(*pickle.loads(saved))

    def sample(self) -> Iterator[Document]:
        """Spread evenly over the file."""
        step = 1 + (self.n_labelled + self.n_blank) // SAMPLE
        return self._select(f"WHERE (rowid - 1) % {step} = 0 ORDER BY rowid")

    def labelled(self) -> Iterator[Document]:
        """In a random order."""
        return self._select("WHERE place NOT NULL ORDER BY place")

    def rows(self) -> Iterator[Document]:
        return self._select("ORDER BY rowid")

    def blanks(self, n_classes: int) -> Iterator[Iterator[Document]]:
        """In order, in batches of one size, so that the last is not too small to judge."""
        overhead = _BYTES_A_ROW + _BYTES_A_CLASS * n_classes
        total, used = self._blank_length + overhead * self.n_blank, 0
        n_batches = math.ceil(total / _BATCH_BYTES)

        def batch_of(document: Document) -> int:
            nonlocal used
            used += len(document.text) + overhead
            return (used - 1) * n_batches // total

        blanks = self._select("WHERE place IS NULL ORDER BY rowid")
        return (batch for _, batch in itertools.groupby(blanks, batch_of))

    def close(self) -> None:
        self._store.close()
