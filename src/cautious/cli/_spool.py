"""The rows of a file of any size, in a temporary database, to be read again in any order."""

import itertools
import math
import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from random import Random
from typing import Any

from .._io.documents import SAMPLE, Document
from .._io.outputs import ResultRow

#: About the bytes of a batch of blanks. Tens of thousands of short texts fit, and more would tell
#: nothing new about the traffic.
_BATCH_BYTES = 2**26
_BYTES_PER_ROW = 400  # for its records
_BYTES_PER_CLASS = 24  # for three copies of a probability

#: The most blank rows that a fit is given, and about the most characters in them. It learns from
#: fewer, which it draws itself.
_MOST_FITTED_BLANKS = 20_000
_MOST_FITTED_CHARACTERS = 2**26
#: A fit holds all its rows in memory, so labelled rows with more than this are learned in batches.
_MOST_LABELLED_CHARACTERS = 128_000_000


class Spool:
    """Every row has a random place, which orders the training and decides the samples."""

    def __init__(self, seed: int) -> None:
        self.n_labelled = 0
        self.n_blank = 0
        self._labelled_characters = 0
        self._blank_characters = 0
        self._labelled_places = Random(seed)
        self._blank_places = Random(f"blank {seed}")
        self._database = sqlite3.connect("")
        self._execute("CREATE TABLE rows (is_blank INTEGER, place REAL, document BLOB)")

    def __len__(self) -> int:
        return self.n_labelled + self.n_blank

    @property
    def labelled_rows_fit_in_memory(self) -> bool:
        return self._labelled_characters <= _MOST_LABELLED_CHARACTERS

    def add(self, document: Document) -> None:
        if document.is_labelled:
            place = self._labelled_places.random()
            self.n_labelled += 1
            self._labelled_characters += len(document.text)
        else:
            place = self._blank_places.random()
            self.n_blank += 1
            self._blank_characters += len(document.text)
        pickled = pickle.dumps(tuple(document))
        self._execute("INSERT INTO rows VALUES (?, ?, ?)", not document.is_labelled, place, pickled)

    def rows(self) -> Iterator[Document]:
        """Yield every row, in the order of the file."""
        return self._select("ORDER BY rowid")

    def sample(self) -> Iterator[Document]:
        """Yield at most `SAMPLE` rows, spread evenly over the file."""
        step = 1 + len(self) // SAMPLE
        return self._select(f"WHERE (rowid - 1) % {step} = 0 ORDER BY rowid")

    def labelled(self) -> Iterator[Document]:
        """Yield the labelled rows, in a random order."""
        return self._select("WHERE NOT is_blank ORDER BY place")

    def random_blanks(self, n_rows: int) -> Iterator[Document]:
        """Yield a random sample of the blank rows, in a random order."""
        return self._select("WHERE is_blank ORDER BY place LIMIT ?", min(n_rows, self.n_blank))

    def rows_to_fit(self) -> Iterator[Document]:
        """Yield the labelled rows and a bounded sample of the others, in the order of the file."""
        share = min(
            _MOST_FITTED_BLANKS / max(self.n_blank, 1),
            _MOST_FITTED_CHARACTERS / max(self._blank_characters, 1),
        )
        # An audit takes the lowest places, so this takes the highest.
        return self._select("WHERE NOT is_blank OR place >= ? ORDER BY rowid", 1 - share)

    def predict_blanks(
        self,
        predict: Callable[[list[Document]], Iterable[ResultRow]],
        n_classes: int,
        *,
        may_shuffle: bool,
    ) -> Iterator[ResultRow]:
        """Yield the result of each blank row in the order of the file, from bounded batches.

        Thresholds are set for a batch as a whole. So the batches are of about equal size and, with
        `may_shuffle`, each is a random sample of the file, however that is sorted.
        """
        overhead = _BYTES_PER_ROW + _BYTES_PER_CLASS * n_classes
        total_bytes = self._blank_characters + overhead * self.n_blank
        n_batches = math.ceil(total_bytes / _BATCH_BYTES)
        bytes_so_far = 0

        def batch_number(numbered: tuple[int, Document]) -> int:
            nonlocal bytes_so_far
            _, document = numbered
            bytes_so_far += len(document.text) + overhead
            return (bytes_so_far - 1) * n_batches // total_bytes

        def batches(order: str) -> Iterator[dict[int, Document]]:
            blanks = self._select_numbered(f"WHERE is_blank ORDER BY {order}")
            return (dict(batch) for _, batch in itertools.groupby(blanks, batch_number))

        if n_batches <= 1 or not may_shuffle:
            for batch in batches("rowid"):
                yield from predict(list(batch.values()))
            return
        self._execute("CREATE TABLE results (number INTEGER, result BLOB)")
        for batch in batches("place"):
            for number, result in zip(batch, predict(list(batch.values())), strict=True):
                pickled = pickle.dumps(tuple(result))
                self._execute("INSERT INTO results VALUES (?, ?)", number, pickled)
        for (pickled,) in self._execute("SELECT result FROM results ORDER BY number"):
            yield ResultRow(*pickle.loads(pickled))

    def close(self) -> None:
        self._database.close()

    def _select(self, clause: str, *values: Any) -> Iterator[Document]:
        return (document for _, document in self._select_numbered(clause, *values))

    def _select_numbered(self, clause: str, *values: Any) -> Iterator[tuple[int, Document]]:
        for number, pickled in self._execute(f"SELECT rowid, document FROM rows {clause}", *values):
            yield number, Document(*pickle.loads(pickled))

    def _execute(self, statement: str, *values: Any) -> Iterable[Any]:
        try:
            return self._database.execute(statement, values)
        except sqlite3.Error as error:
            raise OSError(f"cannot keep the rows in the temporary folder: {error}") from None
