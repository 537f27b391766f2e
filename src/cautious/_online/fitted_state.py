"""The fitted state of a stream model: its table, its classes, and their saved form."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np

from .._features.documents import MAX_COLUMNS, Batch
from .._persistence import schema
from .._persistence.models import TOKENIZER
from .._persistence.schema import array, expect
from .._utils.labels import Labels, sorted_order
from ..kernels import _checks
from ..kernels._structures import Answers, Array, Int64s
from ..kernels._tables import CLASSES, SEEN, StreamArrays
from ..kernels._unicode import TOKENIZER_VERSION

MAX_CLASSES = 2**16
MAX_COUNT = 2**62


class GrowingTable(StreamArrays, ABC):
    def check_room(self, n_classes: int) -> None:
        if n_classes > MAX_CLASSES:
            raise ValueError(
                f"a model holds at most {MAX_CLASSES:,} classes; is y a column of ids?"
            )

    def cover(self, n_columns: int) -> None:
        """Make columns below `n_columns` learnable."""

    @abstractmethod
    def reserve_classes(self, n_classes: int) -> None:
        """Make room for `n_classes` in all."""

    @abstractmethod
    def to_state(self) -> dict[str, Any]: ...

    @abstractmethod
    def restore(self, saved: Any, n_classes: int) -> None:
        """Check what `to_state` gave, and take it up."""


def packed(state: dict[str, Any]) -> dict[str, Any]:
    """Most cells are zero, so a bit for each says which are stored."""
    is_stored = state["cells"] != 0
    return state | {
        "shape": np.array(is_stored.shape, np.int64),
        "stored": np.packbits(is_stored, bitorder="little"),
        "cells": state["cells"][is_stored],
        "counters": state["counters"][SEEN:],
    }


def unpacked(
    saved: Any, n_classes: int, row: tuple[int, int], dtype: Any, keys: str
) -> dict[str, Any]:
    """`row` is the shape of a row of cells, and `keys` the field that names the rows."""

    def read(name: str, *form: Any, low: float = 0, high: float = MAX_COUNT) -> Array:
        return array(*form, low=low, high=high).load(saved[name], {})

    shape = read("shape", np.int64, 3, high=2**31).tolist()
    expect(shape[0] > 0 and tuple(shape[1:]) == row, "the table has the wrong shape")
    size = math.prod(shape)
    bits = read("stored", np.uint8, -(-size // 8))
    is_stored = np.unpackbits(bits, count=size, bitorder="little").view(np.bool_).reshape(shape)
    cells = np.zeros(shape, dtype)
    cells[is_stored] = read("cells", dtype, int(is_stored.sum()), low=-1e308, high=1e308)
    expect(not cells[0].any(), "the row of unseen words is not zero")
    names = read(keys, np.int32, shape[0], low=-(2**31))
    expect(np.diff(np.sort(names[1:])).all(), "a word has two rows")
    return {
        "cells": cells,
        keys: names,
        "sizes": read("sizes", np.float64, n_classes),
        "declared": read("declared", np.bool_, n_classes),
        "counters": np.r_[shape[0], n_classes, read("counters", np.int64, 2)],
    }


TableT = TypeVar("TableT", bound=GrowingTable)
_SCHEMA = schema.record(
    dict,
    classes=schema.CLASSES.at("labels"),
    seed=schema.SEED,
    has_begun=schema.FLAG,
    takes_texts=schema.FLAG,
    hashes_words=schema.FLAG,
    tokenizer=TOKENIZER,
    n_columns=schema.optional(schema.checked(_checks.whole_number, 1, MAX_COLUMNS)),
    column_names=schema.optional(schema.listed(schema.VALUE, kind=tuple)),
)


class StreamState(Generic[TableT]):
    """A table, with the names of its classes and the columns that it expects.

    Classes are numbered as they are first declared or learned, so that their names play no part.
    """

    def __init__(self, table: TableT, seed: int) -> None:
        self.table: TableT = table
        self.seed = seed
        self.index: dict[Any, int] = {}
        self.has_begun = self.takes_texts = False
        self.hashes_words = False  # whether its columns are our own tokenizer's keys
        self.tokenizer = TOKENIZER_VERSION
        self.n_columns: int | None = None
        self.column_names: tuple[Any, ...] | None = None

    def __copy__(self) -> Self:
        """A snapshot, which later learning does not change."""
        snapshot = object.__new__(type(self))
        vars(snapshot).update(vars(self), table=copy.copy(self.table), index=self.index.copy())
        return snapshot

    def to_state(self) -> dict[str, Any]:
        return _SCHEMA.dump(self) | {"table": self.table.to_state()}

    def restore(self, saved: Any) -> None:
        fields = _SCHEMA.load(saved, {})
        self.index = {label: k for k, label in enumerate(fields.pop("labels"))}
        vars(self).update(fields)
        has_every_name = self.column_names is None or len(self.column_names) == self.n_columns
        schema.expect(has_every_name, "the columns' names are too few")
        self.table.check_room(len(self.index))
        self.table.restore(saved["table"], len(self.index))

    @property
    def labels(self) -> list[Any]:
        return list(self.index)

    @property
    def learned_labels(self) -> list[Any]:
        return [label for label, k in self.index.items() if self.table.sizes[k]]

    @property
    def order(self) -> Int64s:
        """The class numbers in the order of `classes_`."""
        return sorted_order(self.labels)

    def begin(self, batch: Batch) -> None:
        """The first batch that says anything about the columns fixes them."""
        if not self.has_begun and (batch.is_matrix or batch.n_rows):
            self.has_begun, self.column_names = True, batch.names
            self.takes_texts = batch.is_text
            self.n_columns = batch.n_columns if batch.is_matrix else None

    def check_columns(self, batch: Batch, model: str) -> None:
        if self.has_begun and batch.n_rows and batch.is_text != self.takes_texts:
            began, given = ("texts", "counts") if self.takes_texts else ("counts", "texts")
            raise ValueError(f"this {model} began with {began}, so it cannot take {given}")
        if self.n_columns is None:
            return
        if batch.is_matrix and batch.n_columns != self.n_columns:
            problem = f"{model} is expecting {self.n_columns} features as input"
            raise ValueError(f"X has {batch.n_columns} features, but {problem}")
        if batch.n_columns > self.n_columns:
            raise ValueError(
                f"column {batch.n_columns - 1} is out of range: this model began with rows of "
                f"{self.n_columns} columns. One that begins with dicts takes any column"
            )
        if batch.names and self.column_names:
            for given, wanted in zip(batch.names, self.column_names, strict=True):
                if given != wanted:
                    raise ValueError(f"X has the column {given!r} where {model} learned {wanted!r}")

    def encoded(self, batch: Batch) -> Batch:
        """A checked batch, as the loop takes it."""
        return batch

    def check_room(self, labels: Sequence[Any]) -> None:
        self.table.check_room(len(self.index) + sum(label not in self.index for label in labels))

    def admit(self, label: Any) -> int:
        """The label's class number, which is a new one if need be."""
        number = self.index.get(label)
        if number is None:
            number = len(self.index)
            self.table.reserve_classes(number + 1)
            self.index[label], self.table.counters[CLASSES] = number, number + 1
        return number

    def declare(self, labels: Sequence[Any]) -> None:
        for label in labels:
            number = self.admit(label)
            self.table.declared[number] = True

    def answers(self, labels: Labels) -> Answers:
        names = labels.names
        return Answers(labels.indptr, labels.codes, len(names), lambda k: self.admit(names[k]))

    @property
    def has_learned(self) -> bool:
        return bool(np.any(self.table.sizes))
