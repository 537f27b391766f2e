"""What MaxI and the linear learners share: a growing table of word counts, and one loop."""

from typing import Any, Self

import numpy as np

from .._features.documents import MAX_COLUMNS, Batch, read_document, read_documents
from .._persistence import schema
from .._protocol import Capabilities
from .._utils.labels import Labels, check_classes, labels_of
from .._utils.matrices import aligned_zeros
from ..kernels import _backend
from ..kernels._reference import Learner
from ..kernels._structures import Array, DecisionArrays, Floats, Int32s
from ..kernels._tables import LEARNED, ROWS, SEEN, WordArrays
from ..selective._results import Decision, check_decision
from .base import StreamModel
from .fitted_state import GrowingTable, StreamState, packed, unpacked
from .locks import changing, lock_of

_MAX_BYTES = 2**34  # of a table. A larger one is refused before it can exhaust the machine
_LANES = 8  # the room for classes is a multiple of this: CTS_LINE of csrc/stream/table.h
#: A small table doubles, as its classes are still arriving. A larger one gets room for a whole
#: batch in one step, up to a size: untouched memory costs nothing, and copying does.
_SMALL_BYTES = 2**20
_MAX_BATCH_BYTES = 2**26


class WordTable(WordArrays, GrowingTable):
    """Numbers for each word and class, in as many planes as the learner needs.

    Only words that were learned have a row, so a wide, hashed vocabulary costs little.
    """

    def __init__(self, n_planes: int) -> None:
        self.cells = aligned_zeros((1, n_planes, _LANES))
        self.row_of = np.zeros(0, np.int32)
        self.column_of = np.zeros(1, np.int32)
        self.sizes = np.zeros(_LANES)
        self.declared = np.zeros(_LANES, np.bool_)
        self.counters = np.array([1, 0, 0, 0], np.int64)  # the one row is that of unseen words

    def cover(self, n_columns: int) -> None:
        if n_columns > len(self.row_of):
            length = min(max(n_columns, 2 * len(self.row_of)), MAX_COLUMNS)
            row_of = np.zeros(length, np.int32)
            row_of[self.column_of[1 : self.n_rows]] = np.arange(1, self.n_rows)
            self.row_of = row_of

    def reserve(self, needed: int, at_most: int) -> None:
        row_room, _, class_room = self.cells.shape
        row_bytes = self.cells[0].nbytes
        wanted = 2 * row_room
        if self.cells.nbytes >= _SMALL_BYTES:
            after_batch = min(self.n_rows + at_most, len(self.row_of) + 1)
            wanted = max(wanted, min(after_batch, _MAX_BATCH_BYTES // row_bytes))
        wanted = min(wanted, _MAX_BYTES // row_bytes)
        self._resize(max(self.n_rows + needed, wanted), class_room)

    def reserve_classes(self, n_classes: int) -> None:
        self.check_room(n_classes)
        class_room = len(self.sizes)
        if n_classes > class_room:
            wanted = max(n_classes, class_room * 9 // 8)
            n_lines = (wanted + _LANES - 1) // _LANES
            self._resize(self.n_rows, n_lines * _LANES)

    def add(self, other: Self, classes: Array) -> None:
        """Add the first plane and the counts of another table, whose class k is `classes[k]`."""
        columns = other.column_of[1 : other.n_rows]
        self.cover(len(other.row_of))
        new_columns = columns[self.row_of[columns] == 0]
        self.reserve(len(new_columns), len(new_columns))
        new_rows = np.arange(self.n_rows, self.n_rows + len(new_columns))
        self.row_of[new_columns] = new_rows
        self.column_of[new_rows] = new_columns
        self.counters[ROWS] += len(new_columns)

        n_classes = len(classes)
        masses = other.cells[1 : other.n_rows, 0, :n_classes]
        self.cells[self.row_of[columns, None], 0, classes] += masses
        self.sizes[classes] += other.sizes[:n_classes]
        self.declared[classes] |= other.declared[:n_classes]
        self.counters[SEEN] = sum(table.counters[[SEEN, LEARNED]].max() for table in (self, other))
        self.counters[LEARNED] += other.counters[LEARNED]

    def _resize(self, row_room: int, class_room: int) -> None:
        n_rows = self.n_rows
        _, n_planes, old_class_room = self.cells.shape
        if row_room * n_planes * class_room * self.cells.itemsize > _MAX_BYTES:
            raise ValueError(
                f"{row_room:,} words in {class_room:,} classes would pass the limit of "
                f"{_MAX_BYTES >> 30} GiB for a model; use fewer words"
            )
        cells = aligned_zeros((row_room, n_planes, class_room))
        cells[:n_rows, :, :old_class_room] = self.cells[:n_rows]
        column_of = np.zeros(row_room, np.int32)
        column_of[:n_rows] = self.column_of[:n_rows]
        padding = (0, class_room - old_class_room)
        sizes = np.pad(self.sizes, padding)
        declared = np.pad(self.declared, padding)
        # In one step, so that neither Ctrl-C nor a MemoryError leaves arrays of different sizes.
        vars(self).update(cells=cells, column_of=column_of, sizes=sizes, declared=declared)

    def __getstate__(self) -> schema.State:
        n_rows, n_classes = self.n_rows, self.n_classes
        return {
            "cells": self.cells[:n_rows, :, :n_classes].copy(),
            "column_of": self.column_of[:n_rows].copy(),
            "sizes": self.sizes[:n_classes].copy(),
            "declared": self.declared[:n_classes].copy(),
            "counters": self.counters.copy(),
        }

    def __setstate__(self, state: schema.State) -> None:
        n_rows, n_planes, n_classes = state["cells"].shape
        WordTable.__init__(self, n_planes)
        self.reserve_classes(n_classes)
        self._resize(n_rows, len(self.sizes))
        self.cells[:, :, :n_classes] = state["cells"]
        self.column_of[:] = state["column_of"]
        self.sizes[:n_classes] = state["sizes"]
        self.declared[:n_classes] = state["declared"]
        self.counters[:] = n_rows, n_classes, *state["counters"][SEEN:]
        self.cover(int(self.column_of.max()) + 1)

    def to_state(self) -> schema.State:
        return packed(self.__getstate__())

    def restore(self, saved: Any, n_classes: int) -> None:
        n_planes = self.cells.shape[1]
        state = unpacked(saved, n_classes, (n_planes, n_classes), np.float64, "column_of")
        schema.within(state["cells"], -1e250, 1e250)
        schema.within(state["column_of"], 0, MAX_COLUMNS - 1)
        self.__setstate__(state)


CountState = StreamState[WordTable]


class CountModel(StreamModel[CountState]):
    """A stream model of word counts. A subclass chooses the learner."""

    _capabilities = Capabilities(takes="counts")

    def decide(self, x: Any) -> Decision:
        batch = read_document(x)
        decisions = DecisionArrays.empty(1)
        with lock_of(self), changing(self):
            fitted, learner = self._resume(batch)
            labels = fitted.labels
            scores = np.empty((1, len(labels)))
            _backend.active.run_stream(learner, batch.documents, None, decisions, scores)
        best = decisions.best.item()
        learned = np.flatnonzero(scores[0] > -np.inf)
        return Decision(
            label=labels[best] if best >= 0 else None,
            abstain=decisions.abstained.item(),
            reason=_reason(decisions, lacks_classes=len(learned) < max(len(labels), 2)),
            ask=decisions.asked.item(),
            uncertainty=decisions.uncertainty.item(),
            ask_probability=decisions.ask_probability.item(),
            classes=tuple(labels[number] for number in learned.tolist()),
            scores=tuple(scores[0, learned].tolist()),
        )

    def learn(self, x: Any, label: Any, decision: Decision | None = None) -> None:
        check_decision(decision)
        self._learn_batch(read_document(x), Labels.of_rows([labels_of(label)]))

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, then learn every labelled row."""
        batch = self._read(X)
        labels = self._read_labels(y, batch.n_rows)
        fitted, learner = self._prepare(None, batch, labels.names, ())
        self._feed(fitted, learner, batch, labels, None)
        check_classes(fitted.learned_labels or labels.names)
        self._warn_of_order(labels)
        with lock_of(self):
            self._fitted = fitted
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return each row's scores, shaped (rows, classes) in the order of `classes_`.

        Higher is better, and a class that is not yet learned scores minus infinity. With two
        classes there is one number for each row, as in scikit-learn: the second class's score less
        the first's.
        """

        def ordered_scores(fitted: CountState, learner: Learner, batch: Batch) -> Floats:
            scores = np.empty((batch.n_rows, len(fitted.index)))
            _backend.active.score_documents(learner, batch.documents, scores)
            return scores[:, fitted.order]

        scores = self._infer(X, ordered_scores)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _warn_of_order(self, labels: Labels) -> None:
        """Warn if the order of a fit's rows harms this kind of model."""

    def _read(self, X: Any) -> Batch:
        return read_documents(X)

    def _feed(
        self,
        fitted: CountState,
        learner: Learner,
        batch: Batch,
        labels: Labels,
        decisions: DecisionArrays | None,
    ) -> None:
        _backend.active.run_stream(learner, batch.documents, fitted.answers(labels), decisions)

    def _best_classes(self, learner: Learner, batch: Batch) -> Int32s:
        return _backend.active.score_documents(learner, batch.documents, None)


def _reason(decisions: DecisionArrays, *, lacks_classes: bool) -> str | None:
    """Return why the model abstained on a single document, or None if it did not."""
    if not decisions.abstained.item():
        return None
    if lacks_classes:
        return "untrained"
    return "no_evidence" if np.isinf(decisions.uncertainty.item()) else "unsure"
