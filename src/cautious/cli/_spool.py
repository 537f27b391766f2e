"""The rows of a file of any size, in a temporary database, to be read again in any order.

They are stored in *chunks*, in the order of the file. To be shuffled, they are dealt into buckets
by their random places, and each bucket is then sorted in memory.
"""

import itertools
import math
import pickle
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from random import Random
from typing import Any, NamedTuple

import numpy as np

from .._io.batches import BATCH_ROWS, grouped, joined, take
from .._io.documents import SAMPLE, Document, DocumentBatch
from .._io.outputs import ResultColumns
from .._io.table import typed_cell
from .._utils.values import object_array
from ..kernels._structures import Array, Flags, Floats, Int64s

#: About the bytes of a batch of blanks. Tens of thousands of short texts fit, and more would tell
#: nothing new about the traffic.
_BATCH_BYTES = 2**26
_BYTES_PER_ROW = 400  # for its records
_BYTES_PER_CLASS = 24  # for three copies of a probability
_CHUNK_BYTES = 2**22  # by the same measure, as are those of a bucket
_BUCKET_BYTES = 2**24

#: The most blank rows that a fit is given, and about the most characters in them. It learns from
#: fewer, which it draws itself.
_MOST_FITTED_BLANKS = 20_000
_MOST_FITTED_CHARACTERS = 2**26
#: A fit holds all its rows in memory, so labelled rows with more than this are learned in batches.
_MOST_LABELLED_CHARACTERS = 128_000_000


class _Rows(NamedTuple):
    """Some rows, as arrays. From `lines` on, they are the fields of a `DocumentBatch`."""

    numbers: Int64s  # in the file, from 0
    places: Floats
    lengths: Int64s  # of the texts
    is_blank: Flags
    lines: Int64s
    ids: Array | None  # as plain strings. This and the next are None where they were not loaded
    id_values: Array | None  # of those that have a type, which are slow to pickle whole
    texts: Array
    labels: Array
    cells: Array | None
    weak_labels: Array | None

    def batch(self) -> DocumentBatch:
        ids = [""] * len(self.numbers)
        if self.ids is not None and self.id_values is not None:
            pairs = zip(self.ids.tolist(), self.id_values.tolist(), strict=True)
            ids = [id if value is None else typed_cell(id, value) for id, value in pairs]
        return DocumentBatch(
            self.lines.tolist(),
            ids,
            self.texts.tolist(),
            self.labels.tolist(),
            None if self.cells is None else self.cells.tolist(),
            None if self.weak_labels is None else self.weak_labels.tolist(),
        )


class Spool:
    """Every row has a random place, which orders the training and decides the samples."""

    def __init__(self, seed: int) -> None:
        self.n_labelled = 0
        self.n_blank = 0
        self._labelled_characters = 0
        self._blank_characters = 0
        self._n_bytes = 0
        self._chunk_edges = [0]
        self._labelled_places = Random(seed)
        self._blank_places = Random(f"blank {seed}")
        self._database = sqlite3.connect("")
        self._table_names = (f"parts_{number}" for number in itertools.count())
        for setting in "page_size = 65536", "journal_mode = OFF", "secure_delete = OFF":
            self._execute(f"PRAGMA {setting}")  # for large objects, which nothing outlives
        self._execute("CREATE TABLE chunks (rows BLOB, ids BLOB)")

    def __len__(self) -> int:
        return self.n_labelled + self.n_blank

    @property
    def labelled_rows_fit_in_memory(self) -> bool:
        return self._labelled_characters <= _MOST_LABELLED_CHARACTERS

    def fill(self, batches: Iterable[DocumentBatch]) -> None:
        """Store every row of a file."""
        parts: list[_Rows] = []
        n_bytes = 0
        for batch in batches:
            parts.append(self._admit(batch))
            n_bytes += _size_of(batch)
            if n_bytes >= _CHUNK_BYTES:
                self._store(joined(parts))
                parts, n_bytes = [], 0
        if parts:
            self._store(joined(parts))

    def _admit(self, batch: DocumentBatch) -> _Rows:
        """Count a batch's rows, and give them their numbers and places."""
        n_rows = len(batch.lines)
        is_blank = np.array([labels is None for labels in batch.labels])
        n_blank = int(is_blank.sum())
        places = np.empty(n_rows)
        places[is_blank] = _draw(self._blank_places, n_blank)
        places[~is_blank] = _draw(self._labelled_places, n_rows - n_blank)
        numbers = np.arange(len(self), len(self) + n_rows)
        self.n_blank += n_blank
        self.n_labelled += n_rows - n_blank
        return _Rows(
            numbers=numbers,
            places=places,
            lengths=np.fromiter(map(len, batch.texts), np.int64, n_rows),
            is_blank=is_blank,
            lines=np.fromiter(batch.lines, np.int64, n_rows),
            ids=object_array(list(map(str, batch.ids))),
            id_values=object_array([getattr(id, "value", None) for id in batch.ids]),
            texts=object_array(batch.texts),
            labels=object_array(batch.labels),
            cells=None if batch.cells is None else object_array(batch.cells),
            weak_labels=None if batch.weak_labels is None else object_array(batch.weak_labels),
        )

    def _store(self, rows: _Rows) -> None:
        pickled = pickle.dumps(rows._replace(ids=None, id_values=None))
        ids = pickle.dumps({"ids": rows.ids, "id_values": rows.id_values})
        self._execute("INSERT INTO chunks VALUES (?, ?)", pickled, ids)
        self._blank_characters += int(rows.lengths[rows.is_blank].sum())
        self._labelled_characters += int(rows.lengths[~rows.is_blank].sum())
        self._n_bytes += len(pickled)
        self._chunk_edges.append(len(self))

    def sample(self) -> Iterator[Document]:
        """Yield at most `SAMPLE` rows, spread evenly over the file. They have no ids."""
        step = 1 + len(self) // SAMPLE
        return _documents(take(rows, rows.numbers % step == 0) for rows in self._chunks())

    def labelled(self) -> Iterator[Document]:
        """Yield the labelled rows, in a random order and without their ids."""
        parts = (take(rows, ~rows.is_blank) for rows in self._chunks())
        return _documents(self._shuffled(parts, self.n_labelled))

    def random_blanks(self, n_rows: int) -> Iterator[Document]:
        """Yield a random sample of the blank rows, in a random order."""
        parts = (take(rows, rows.is_blank) for rows in self._chunks(with_ids=True))
        blanks = _documents(self._shuffled(parts, self.n_blank))
        return itertools.islice(blanks, min(n_rows, self.n_blank))

    def rows_to_fit(self) -> Iterator[Document]:
        """Yield the labelled rows and a bounded sample of the others, in the order of the file.

        None has its id.
        """
        share = min(
            _MOST_FITTED_BLANKS / max(self.n_blank, 1),
            _MOST_FITTED_CHARACTERS / max(self._blank_characters, 1),
        )
        for rows in self._chunks():
            # An audit takes the lowest places, so this takes the highest.
            yield from _documents([take(rows, ~rows.is_blank | (rows.places >= 1 - share))])

    def with_predictions(
        self,
        predict: Callable[[DocumentBatch], ResultColumns],
        n_classes: int,
        *,
        may_shuffle: bool,
    ) -> Iterator[tuple[DocumentBatch, ResultColumns | None]]:
        """Yield every row in the order of the file, in batches, with the results of any blank ones.

        `predict` gets far larger batches, without ids. Thresholds are set for a batch as a whole.
        So those are of about equal size and, with `may_shuffle`, each is a random sample of the
        file, however that is sorted.
        """
        overhead = _BYTES_PER_ROW + _BYTES_PER_CLASS * n_classes
        batches = self._batches_of_blanks(overhead, may_shuffle)
        max_rows = max(_BATCH_BYTES // overhead, 1)  # of a part, which holds their probabilities
        chunk_ranges = itertools.pairwise(self._chunk_edges)
        starts = np.array([n for edges in chunk_ranges for n in range(*edges, max_rows)])
        table = self._new_table()
        n_predicted: Counter[int] = Counter()  # by part

        def predict_next_batch() -> None:
            blanks = next(batches)
            results = predict(blanks.batch())
            for part, rows in grouped(starts.searchsorted(blanks.numbers, "right") - 1):
                self._put(table, part, (blanks.numbers[rows], take(results, rows)))
                n_predicted[part] += len(rows)

        parts = (
            take(rows, slice(start, start + max_rows))
            for rows in self._chunks(with_ids=True)
            for start in range(0, len(rows.numbers), max_rows)
        )
        for part, rows in enumerate(parts):
            while n_predicted[part] < np.count_nonzero(rows.is_blank):
                predict_next_batch()
            results = None
            if n_predicted.pop(part, 0):
                numbers, pieces = zip(*self._get(table, part), strict=True)
                results = take(joined(pieces), np.concatenate(numbers).argsort())
            yield from _in_batches(rows, results)

    def close(self) -> None:
        self._database.close()

    def _batches_of_blanks(self, overhead: int, may_shuffle: bool) -> Iterator[_Rows]:
        total_bytes = self._blank_characters + overhead * self.n_blank
        n_batches = math.ceil(total_bytes / _BATCH_BYTES)
        parts: Iterator[_Rows] = (take(rows, rows.is_blank) for rows in self._chunks())
        if may_shuffle and n_batches > 1:
            parts = self._shuffled(parts, self.n_blank)

        def numbered_pieces() -> Iterator[tuple[int, _Rows]]:
            bytes_before = 0
            for rows in parts:
                last_bytes = bytes_before - 1 + (rows.lengths + overhead).cumsum()
                bytes_before += int(rows.lengths.sum()) + overhead * len(rows.lengths)
                for number, positions in grouped(last_bytes * n_batches // total_bytes):
                    yield number, take(rows, slice(positions[0], positions[-1] + 1))

        for _, pieces in itertools.groupby(numbered_pieces(), lambda numbered: numbered[0]):
            yield joined([rows for _, rows in pieces])

    def _chunks(self, *, with_ids: bool = False) -> Iterator[_Rows]:
        for number in range(1, len(self._chunk_edges)):
            [(pickled, ids)] = self._execute("SELECT * FROM chunks WHERE rowid = ?", number)
            rows = pickle.loads(pickled)
            yield rows._replace(**pickle.loads(ids)) if with_ids else rows

    def _shuffled(self, parts: Iterable[_Rows], n_rows: int) -> Iterator[_Rows]:
        """Yield the `n_rows` rows of some parts in the order of their places."""
        if not n_rows:
            return
        n_buckets = math.ceil((self._n_bytes + _BYTES_PER_ROW * n_rows) / _BUCKET_BYTES)
        table = self._new_table()
        for rows in parts:
            for bucket, positions in grouped((rows.places * n_buckets).astype(np.int64)):
                self._put(table, bucket, take(rows, positions))
        for bucket in range(n_buckets):
            if pieces := self._get(table, bucket):
                rows = joined(pieces)
                yield take(rows, rows.places.argsort())

    def _new_table(self) -> str:
        """Return the name of a new table, which holds any number of objects under each key."""
        table = next(self._table_names)
        self._execute(f"CREATE TABLE {table} (key INTEGER, pickled BLOB)")
        self._execute(f"CREATE INDEX {table}_by_key ON {table} (key)")
        return table

    def _put(self, table: str, key: int, value: Any) -> None:
        self._execute(f"INSERT INTO {table} VALUES (?, ?)", key, pickle.dumps(value))

    def _get(self, table: str, key: int) -> list[Any]:
        """Remove the objects under a key, and return them."""
        found = self._execute(f"SELECT pickled FROM {table} WHERE key = ?", key)
        self._execute(f"DELETE FROM {table} WHERE key = ?", key)
        return [pickle.loads(pickled) for (pickled,) in found]

    def _execute(self, statement: str, *values: Any) -> list[Any]:
        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise OSError(f"cannot keep the rows in the temporary folder: {error}") from None


def _size_of(batch: DocumentBatch) -> int:
    n_characters = sum(map(len, batch.texts)) + sum(map(len, batch.ids))
    n_characters += sum(sum(map(len, cells.values())) for cells in batch.cells or ())
    return n_characters + _BYTES_PER_ROW * len(batch.lines)


def _draw(random: Random, n: int) -> list[float]:
    return list(itertools.starmap(random.random, itertools.repeat((), n)))


def _in_batches(
    rows: _Rows, results: ResultColumns | None
) -> Iterator[tuple[DocumentBatch, ResultColumns | None]]:
    """Yield some rows a few at a time, with the results of those that are blank."""
    n_blank = 0
    for start in range(0, len(rows.numbers), BATCH_ROWS):
        batch = take(rows, slice(start, start + BATCH_ROWS))
        blanks = slice(n_blank, n_blank + int(batch.is_blank.sum()))
        yield batch.batch(), results and take(results, blanks)
        n_blank = blanks.stop


def _documents(parts: Iterable[_Rows]) -> Iterator[Document]:
    for rows in parts:
        yield from rows.batch().documents()
