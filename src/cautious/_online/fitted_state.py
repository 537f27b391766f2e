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
from .._utils.labels import Labels, sorted_order
from ..kernels import _checks
from ..kernels._structures import Answers, Array, Int64s
from ..kernels._tables import CLASSES, SEEN, StreamArrays
from ..kernels._unicode import TOKENIZER_VERSION

MAX_CLASSES = 2**16  # more than this is a column of ids, given as labels by mistake
MAX_COUNT = 2**62  # of any saved count, which can then still grow within an int64

#: The attributes of a `StreamState` that say what its columns are.
_COLUMN_FIELDS = "has_begun", "hashes_words", "n_columns", "column_names"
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


class GrowingTable(StreamArrays, ABC):
    """Numbers for each word and class, in arrays that grow as words and classes arrive."""

    def check_room(self, n_classes: int) -> None:
        """Raise a ValueError if the table cannot hold so many classes."""
        if n_classes > MAX_CLASSES:
            raise ValueError(
                f"a model holds at most {MAX_CLASSES:,} classes; is y a column of ids?"
            )

    def cover(self, n_columns: int) -> None:
        """Make the columns below `n_columns` learnable."""

    @abstractmethod
    def reserve_classes(self, n_classes: int) -> None:
        """Make room for `n_classes` in all."""

    @abstractmethod
    def to_state(self) -> schema.State:
        """Return the saved form, which has no spare room."""

    @abstractmethod
    def restore(self, saved: Any, n_classes: int) -> None:
        """Validate what `to_state` gave, and take it up."""


TableT = TypeVar("TableT", bound=GrowingTable)


class StreamState(Generic[TableT]):
    """A table, with the names of its classes and the columns that it expects.

    Classes are numbered as they are first declared or learned, so that their names play no part.
    """

    def __init__(self, table: TableT, seed: int) -> None:
        self.table: TableT = table
        self.seed = seed
        self.index: dict[Any, int] = {}  # from a label to its class number
        self.has_begun = False  # whether a batch has fixed the form of the input
        self.takes_texts = False  # whether that form is texts or records, and not counts
        self.hashes_words = False  # whether the columns of its counts are the tokenizer's keys
        self.tokenizer = TOKENIZER_VERSION
        self.n_columns: int | None = None  # only if it began with a matrix
        self.column_names: tuple[Any, ...] | None = None

    def __copy__(self) -> Self:
        """Return a snapshot, which later learning does not change."""
        snapshot = object.__new__(type(self))
        vars(snapshot).update(vars(self), table=copy.copy(self.table), index=self.index.copy())
        return snapshot

    # The classes.

    @property
    def labels(self) -> list[Any]:
        """The label of each class, in the order of the class numbers."""
        return list(self.index)

    @property
    def learned_labels(self) -> list[Any]:
        """The labels of the classes that have a document, and are not only declared."""
        return [label for label, number in self.index.items() if self.table.sizes[number]]

    @property
    def has_learned(self) -> bool:
        return bool(np.any(self.table.sizes))

    @property
    def order(self) -> Int64s:
        """The class numbers in the order of `classes_`."""
        return sorted_order(self.labels)

    def check_room(self, labels: Sequence[Any]) -> None:
        """Raise a ValueError if the table cannot also hold these distinct labels."""
        n_new = sum(label not in self.index for label in labels)
        self.table.check_room(len(self.index) + n_new)

    def admit(self, label: Any) -> int:
        """Return a label's class number, adding the class if it is new."""
        number = self.index.get(label)
        if number is None:
            number = len(self.index)
            self.table.reserve_classes(number + 1)
            self.index[label] = number
            self.table.counters[CLASSES] = number + 1
        return number

    def declare(self, labels: Sequence[Any]) -> None:
        """Add classes that must be learned before any prediction is trusted."""
        for label in labels:
            number = self.admit(label)  # which may replace the table's arrays
            self.table.declared[number] = True

    def answers(self, labels: Labels) -> Answers:
        """Return labels as the loop takes them. A class is added only when the loop learns it."""
        names = labels.names
        return Answers(
            labels.indptr, labels.codes, len(names), lambda code: self.admit(names[code])
        )

    # The columns.

    def begin(self, batch: Batch) -> None:
        """Fix the form of the input, if this is the first batch that says anything about it."""
        if not self.has_begun and (batch.is_matrix or batch.n_rows):
            self.has_begun = True
            self.takes_texts = batch.is_text
            self.n_columns = batch.n_columns if batch.is_matrix else None
            self.column_names = batch.names

    def check_columns(self, batch: Batch, model_name: str) -> None:
        """Raise a ValueError if a batch is not in the form that the model began with."""
        if self.has_begun and batch.n_rows and batch.is_text != self.takes_texts:
            began, given = ("texts", "counts") if self.takes_texts else ("counts", "texts")
            raise ValueError(f"this {model_name} began with {began}, so it cannot take {given}")
        if self.n_columns is None:
            return
        if batch.is_matrix and batch.n_columns != self.n_columns:
            raise ValueError(
                f"X has {batch.n_columns} features, but {model_name} is expecting "
                f"{self.n_columns} features as input"
            )
        if batch.n_columns > self.n_columns:
            raise ValueError(
                f"column {batch.n_columns - 1} is out of range: this model began with rows of "
                f"{self.n_columns} columns. One that begins with dicts takes any column"
            )
        if batch.names and self.column_names:
            for given, expected in zip(batch.names, self.column_names, strict=True):
                if given != expected:
                    raise ValueError(
                        f"X has the column {given!r} where {model_name} learned {expected!r}"
                    )

    def join_columns(self, other: Self) -> None:
        """Adopt another state's columns before a merge, or raise a ValueError if they differ."""
        if not self.has_begun:
            for name in (*_COLUMN_FIELDS, "tokenizer"):
                setattr(self, name, getattr(other, name))
            return
        differ = any(getattr(self, name) != getattr(other, name) for name in _COLUMN_FIELDS)
        if other.has_begun and differ:
            widths = [f"{n:,}" if n else "any" for n in (self.n_columns, other.n_columns)]
            raise ValueError(
                f"the two models do not have the same columns: one takes {widths[0]} and the other "
                f"{widths[1]}, and any names must match too"
            )
        if other.hashes_words and self.tokenizer != other.tokenizer:
            raise ValueError(
                f"the two models read words differently, with tokenizers {self.tokenizer} and "
                f"{other.tokenizer}; train the older one again"
            )

    def encoded(self, batch: Batch) -> Batch:
        """Return a batch that has passed `check_columns`, as the loop takes it."""
        return batch

    # The saved form.

    def to_state(self) -> schema.State:
        return _SCHEMA.dump(self) | {"table": self.table.to_state()}

    def restore(self, saved: Any) -> None:
        """Validate what `to_state` gave, and take it up."""
        fields = _SCHEMA.load(saved, {})
        self.index = {label: number for number, label in enumerate(fields.pop("labels"))}
        vars(self).update(fields)
        has_every_name = self.column_names is None or len(self.column_names) == self.n_columns
        schema.expect(has_every_name, "the columns' names are too few")
        self.table.check_room(len(self.index))
        self.table.restore(saved["table"], len(self.index))


def packed(state: schema.State) -> schema.State:
    """Return a table's arrays in their saved form.

    Most cells are zero, so only the others are stored, with a bit for each cell to say which.
    """
    is_stored = state["cells"] != 0
    return state | {
        "shape": np.array(is_stored.shape, np.int64),
        "stored": np.packbits(is_stored, bitorder="little"),
        "cells": state["cells"][is_stored],
        "counters": state["counters"][SEEN:],  # the earlier ones follow from the shape
    }


def unpacked(
    saved: Any, n_classes: int, row_shape: tuple[int, int], dtype: Any, key_field: str
) -> schema.State:
    """Validate what `packed` gave, and return the arrays that every table has.

    The cells come back shaped ``(rows, *row_shape)``. `key_field` is the saved field that says
    which word each row is for.
    """

    def read(name: str, dtype: Any, length: int, low: float = 0, high: float = MAX_COUNT) -> Array:
        return schema.array(dtype, length, low=low, high=high).load(saved[name], {})

    shape = read("shape", np.int64, 3, high=2**31).tolist()
    n_rows = shape[0]
    schema.expect(n_rows > 0 and tuple(shape[1:]) == row_shape, "the table has the wrong shape")

    n_cells = math.prod(shape)
    bits = read("stored", np.uint8, (n_cells + 7) // 8)
    is_stored = np.unpackbits(bits, count=n_cells, bitorder="little").view(np.bool_).reshape(shape)
    cells = np.zeros(shape, dtype)
    cells[is_stored] = read("cells", dtype, int(is_stored.sum()), low=-1e308, high=1e308)
    schema.expect(not cells[0].any(), "the row of unseen words is not zero")

    keys = read(key_field, np.int32, n_rows, low=-(2**31))
    schema.expect(np.diff(np.sort(keys[1:])).all(), "a word has two rows")
    return {
        "cells": cells,
        key_field: keys,
        "sizes": read("sizes", np.float64, n_classes),
        "declared": read("declared", np.bool_, n_classes),
        "counters": np.r_[n_rows, n_classes, read("counters", np.int64, 2)],
    }
