"""The stream loop, figure 2 of Slonim, Yom-Tov and Crammer, for any online learner."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from ..._structures import Answers, DecisionArrays, Documents, Floats, Int32s
from ..._tables import LEARNED, ROWS, SEEN, StreamArrays, WordArrays

#: Scores this close, relative to their size, are tied, so that rounding picks no winner.
TIE = 1e-12


class Learner(ABC):
    """What the loop needs of an algorithm. A document is rows of `table`, with their values."""

    #: Scores smaller than this still carry the rounding of terms of this size.
    scale = 0.0

    def __init__(self, table: WordArrays) -> None:
        self.table = table

    @abstractmethod
    def score(self, rows: Int32s, values: Floats) -> Floats:
        """Each class's score; higher is better."""

    @abstractmethod
    def judge(self, margin: float) -> tuple[bool, bool, float, float]:
        """Abstain, ask, uncertainty and the chance of asking, from the best class's lead."""

    @abstractmethod
    def update(self, rows: Int32s, values: Floats, classes: list[int]) -> tuple[list[int], Floats]:
        """The classes that a document changes, and their new cells: (words, classes, planes)."""


def has_repeats(documents: Documents, n_columns: int) -> bool:
    """Whether any row names a column twice."""
    lengths = np.diff(documents.indptr)
    keys = np.repeat(np.arange(len(lengths)) * n_columns, lengths) + documents.columns
    keys.sort()
    return bool((keys[1:] == keys[:-1]).any())


def _read(learner: Learner, documents: Documents) -> Iterator[tuple[Int32s, Int32s, Floats]]:
    """Each document's columns, their rows (0 if unseen) and their values."""
    for start, stop in zip(documents.indptr, documents.indptr[1:], strict=False):
        values = documents.values[start:stop]
        columns, values = documents.columns[start:stop][values > 0], values[values > 0]
        rows = np.zeros(len(columns), np.int32)
        covered = columns < len(learner.table.row_of)
        rows[covered] = learner.table.row_of[columns[covered]]
        yield columns, rows, values


def _rank(learner: Learner, rows: Int32s, values: Floats) -> tuple[Floats, int, float]:
    """The scores, the best class (-1 if none is learned) and its lead over the next."""
    learned = learner.table.sizes[: learner.table.n_classes] > 0
    scores = np.where(learned, learner.score(rows, values), -np.inf)
    if not learned.any():
        return scores, -1, 0.0
    tie = TIE * max(abs(scores.max()), learner.scale)
    best = int(np.argmax(scores >= scores.max() - tie))
    margin = float(scores[best] - np.delete(scores, best).max(initial=-np.inf))
    return scores, best, margin if margin > tie else 0.0


def is_ready(table: StreamArrays) -> bool:
    """Whether two classes, and all the declared ones, are learned."""
    return bool(np.count_nonzero(table.sizes) >= 2 and table.sizes[table.declared].all())


def score_documents(learner: Learner, documents: Documents, scores: Floats | None = None) -> Int32s:
    """Each document's best class, and its scores if asked. The model is not changed."""
    best = np.empty(len(documents.indptr) - 1, np.int32)
    for i, (_, rows, values) in enumerate(_read(learner, documents)):
        row, best[i], _ = _rank(learner, rows, values)
        if scores is not None:
            scores[i] = row
    return best


def run_stream(
    learner: Learner,
    documents: Documents,
    answers: Answers | None,
    decisions: DecisionArrays | None,
    scores: Floats | None = None,
) -> None:
    """For each document: decide, then learn its labels if the decision asks for them.

    With no `answers` nothing is learned. With no `verdicts` nothing is decided, and every label
    is learned. `scores` takes each decision's scores, and cannot go with `answers`.
    """
    table = learner.table
    for i, (columns, rows, values) in enumerate(_read(learner, documents)):
        if decisions is not None:
            row, decisions.best[i], margin = _rank(learner, rows, values)
            if scores is not None:
                scores[i] = row
            table.counters[SEEN] = max(table.counters[SEEN], table.counters[LEARNED]) + 1
            has_grounds = is_ready(table) and rows.any()
            verdict = learner.judge(margin) if has_grounds else (True, True, math.inf, 1.0)
            for column, value in zip(decisions[1:], verdict, strict=True):
                column[i] = value
            if not decisions.asked[i]:
                continue
        if answers is None or answers.indptr[i] == answers.indptr[i + 1]:
            continue
        codes = answers.codes[answers.indptr[i] : answers.indptr[i + 1]]
        classes = [answers.admit(code) for code in codes.tolist()]
        if len(rows):
            at_most = len(documents.values) - int(documents.indptr[i])
            _learn(learner, columns, rows, values, classes, at_most)
        else:
            table.counters[LEARNED] += 1


def _learn(
    learner: Learner,
    columns: Int32s,
    rows: Int32s,
    values: Floats,
    classes: list[int],
    at_most: int,
) -> None:
    """Work out one document's changes, then make all of them even if Ctrl-C comes meanwhile."""
    table, unseen = learner.table, rows == 0
    first, last = table.n_rows, table.n_rows + int(unseen.sum())
    if last > len(table.cells):
        table.reserve(last - first, at_most)
    rows[unseen] = np.arange(first, last)
    changed, cells = learner.update(rows, values, classes)
    sizes, learned = table.sizes[classes] + 1, table.counters[LEARNED] + 1

    def store() -> None:
        table.column_of[rows], table.row_of[columns] = columns, rows
        table.cells[rows[:, None], :, changed] = cells
        table.sizes[classes], table.counters[[ROWS, LEARNED]] = sizes, (last, learned)

    try:
        store()
    except BaseException:
        store()
        raise
