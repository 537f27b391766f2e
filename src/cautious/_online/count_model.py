"""What the paper's models share: a growing table of word counts, and one loop."""

from typing import Any

import numpy as np

from .._features.documents import MAX_COLUMNS, Batch, read_document, read_documents
from .._persistence import schema
from .._protocol import Capabilities
from .._utils.labels import Labels, labels_of
from .._utils.matrices import aligned_zeros
from ..kernels import _backend
from ..kernels._reference import Learner
from ..kernels._structures import Answers, DecisionArrays, Floats, Int32s
from ..kernels._tables import SEEN, WordArrays
from ..selective._results import Decision, check_decision
from .base import StreamModel
from .fitted_state import GrowingTable, StreamState, packed, unpacked
from .locks import changing, lock_of

MAX_BYTES = 2**34
LANES = 8  # CTS_LINE of csrc/stream/table.h
# A small table doubles, as its classes are still arriving. A larger one gets room for a whole
# batch in one step, up to a size: untouched memory costs nothing, and copying does.
_SMALL_BYTES, _ROOMY_BYTES = 2**20, 2**26


class WordTable(WordArrays, GrowingTable):
    """Only words that were learned have a row, so a wide, hashed vocabulary costs little."""

    def __init__(self, n_planes: int) -> None:
        self.cells = aligned_zeros((1, n_planes, LANES))
        self.row_of, self.column_of = np.zeros(0, np.int32), np.zeros(1, np.int32)
        self.sizes, self.declared = np.zeros(LANES), np.zeros(LANES, np.bool_)
        self.counters = np.array([1, 0, 0, 0], np.int64)

    def cover(self, n_columns: int) -> None:
        if n_columns > len(self.row_of):
            row_of = np.zeros(min(max(n_columns, 2 * len(self.row_of)), MAX_COLUMNS), np.int32)
            row_of[self.column_of[1 : self.n_rows]] = np.arange(1, self.n_rows)
            self.row_of = row_of

    def reserve(self, needed: int, at_most: int) -> None:
        room, _, stride = self.cells.shape
        row_bytes = self.cells[0].nbytes
        batch = min(self.n_rows + at_most, len(self.row_of) + 1, _ROOMY_BYTES // row_bytes)
        if self.cells.nbytes < _SMALL_BYTES:
            batch = 0
        spare = min(max(2 * room, batch), MAX_BYTES // row_bytes)
        self._resize(max(self.n_rows + needed, spare), stride)

    def reserve_classes(self, n_classes: int) -> None:
        self.check_room(n_classes)
        stride = len(self.sizes)
        if n_classes > stride:
            stride = -(-max(n_classes, stride * 9 // 8) // LANES) * LANES
            self._resize(self.n_rows, stride)

    def _resize(self, room: int, stride: int) -> None:
        n_rows, (_, n_planes, old) = self.n_rows, self.cells.shape
        if room * n_planes * stride * 8 > MAX_BYTES:
            size, limit = f"{room:,} words in {stride:,} classes", f"{MAX_BYTES >> 30} GiB"
            raise ValueError(f"{size} would pass the limit of {limit} for a model; use fewer words")
        cells = aligned_zeros((room, n_planes, stride))
        cells[:n_rows, :, :old] = self.cells[:n_rows]
        column_of = np.zeros(room, np.int32)
        column_of[:n_rows] = self.column_of[:n_rows]
        more = (0, stride - old)
        sizes, declared = np.pad(self.sizes, more), np.pad(self.declared, more)
        self.cells, self.column_of, self.sizes, self.declared = cells, column_of, sizes, declared

    def __getstate__(self) -> dict[str, Any]:
        n_rows, n_classes = self.n_rows, self.n_classes
        return {
            "cells": self.cells[:n_rows, :, :n_classes].copy(),
            "column_of": self.column_of[:n_rows].copy(),
            "sizes": self.sizes[:n_classes].copy(),
            "declared": self.declared[:n_classes].copy(),
            "counters": self.counters.copy(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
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

    def to_state(self) -> dict[str, Any]:
        return packed(self.__getstate__())

    def restore(self, saved: Any, n_classes: int) -> None:
        row = self.cells.shape[1], n_classes
        state = unpacked(saved, n_classes, row, np.float64, "column_of")
        schema.within(state["cells"], -1e250, 1e250)
        schema.within(state["column_of"], 0, MAX_COLUMNS - 1)
        self.__setstate__(state)


class CountModel(StreamModel[StreamState[WordTable]]):
    _capabilities = Capabilities(takes="counts")

    def decide(self, x: Any) -> Decision:
        batch, decisions = read_document(x), DecisionArrays.empty(1)
        with lock_of(self), changing(self):
            fitted, learner = self._resume(batch)
            labels = fitted.labels
            scores = np.empty((1, len(labels)))
            _backend.active.run_stream(learner, batch.documents, None, decisions, scores)
        best, learned = decisions.best.item(), np.flatnonzero(scores[0] > -np.inf)
        return Decision(
            label=labels[best] if best >= 0 else None,
            abstain=decisions.abstained.item(),
            reason=_reason(decisions, len(learned) < max(len(labels), 2)),
            ask=decisions.asked.item(),
            uncertainty=decisions.uncertainty.item(),
            ask_probability=decisions.ask_probability.item(),
            classes=tuple(labels[k] for k in learned.tolist()),
            scores=tuple(scores[0, learned].tolist()),
        )

    def learn(self, x: Any, label: Any, decision: Decision | None = None) -> None:
        check_decision(decision)
        self._learn(read_document(x), Labels.of_rows([labels_of(label)]))

    def decision_function(self, X: Any) -> Floats:
        """Each row's scores, in the order of `classes_`. Higher is better.

        A class that is not yet learned scores minus infinity. With two classes there is one
        number for each row, as in scikit-learn: the second class's score less the first's.
        """

        def score(fitted: StreamState[WordTable], learner: Learner, batch: Batch) -> Floats:
            scores = np.empty((batch.n_rows, len(fitted.index)))
            self._score(learner, batch, scores)
            return scores[:, fitted.order]

        scores = self._read_only(X, score)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _read(self, X: Any) -> Batch:
        return read_documents(X)

    def _run(
        self, learner: Learner, batch: Batch, answers: Answers, decisions: DecisionArrays | None
    ) -> None:
        _backend.active.run_stream(learner, batch.documents, answers, decisions)

    def _score(self, learner: Learner, batch: Batch, scores: Floats | None) -> Int32s:
        return _backend.active.score_documents(learner, batch.documents, scores)


def _reason(decisions: DecisionArrays, lacks_classes: bool) -> str | None:
    if not decisions.abstained.item():
        return None
    if lacks_classes:
        return "untrained"
    return "no_evidence" if np.isinf(decisions.uncertainty.item()) else "unsure"
