"""The stream loop, figure 2 of Slonim, Yom-Tov and Crammer, for any online learner."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._structures import Answers, DecisionArrays, Documents, Floats, Int32s
from ..._tables import LEARNED, ROWS, SEEN, StreamArrays, WordArrays

#: Scores this close, relative to their size, are tied, so that rounding picks no winner.
TIE = 1e-12


class Decision(NamedTuple):
    """What to do with the prediction for one document."""

    abstain: bool
    ask: bool
    uncertainty: float
    ask_probability: float


#: The decision of a model that is not ready, or that knows none of a document's words.
_UNINFORMED = Decision(abstain=True, ask=True, uncertainty=math.inf, ask_probability=1.0)


class Learner(ABC):
    """What the loop needs of an algorithm. A document is rows of `table`, with their values."""

    #: Scores smaller than this still carry the rounding of terms of this size.
    scale = 0.0

    def __init__(self, table: WordArrays) -> None:
        self.table = table

    @abstractmethod
    def score(self, rows: Int32s, values: Floats) -> Floats:
        """Return each class's score, where higher is better."""

    @abstractmethod
    def decide(self, margin: float) -> Decision:
        """Decide from the best class's lead over the next."""

    @abstractmethod
    def update(self, rows: Int32s, values: Floats, classes: list[int]) -> tuple[list[int], Floats]:
        """Return the classes that a document changes, and their new cells.

        The cells have the shape (words, classes, planes). The table itself is not changed.
        """


class _Words(NamedTuple):
    """The words of one document that have a positive value."""

    columns: Int32s
    rows: Int32s  # in the table, or 0 for a word that is unseen
    values: Floats


def run_stream(
    learner: Learner,
    documents: Documents,
    answers: Answers | None,
    decisions: DecisionArrays | None,
    scores: Floats | None = None,
) -> None:
    """Decide on each document in turn, and learn its labels if the decision asks for them.

    With no `answers` nothing is learned. With no `decisions` nothing is decided, and every label
    is learned. `scores`, of shape (documents, classes), takes the scores behind each decision, and
    cannot go with `answers`.
    """
    table = learner.table
    for i, words in enumerate(_look_up(table, documents)):
        if decisions is not None:
            class_scores, best, margin = _rank(learner, words)
            if scores is not None:
                scores[i] = class_scores
            table.counters[SEEN] = max(table.counters[SEEN], table.counters[LEARNED]) + 1
            is_informed = is_ready(table) and words.rows.any()
            decision = learner.decide(margin) if is_informed else _UNINFORMED
            decisions.best[i] = best
            decisions.abstained[i] = decision.abstain
            decisions.asked[i] = decision.ask
            decisions.uncertainty[i] = decision.uncertainty
            decisions.ask_probability[i] = decision.ask_probability
            if not decision.ask:
                continue
        if answers is None or answers.indptr[i] == answers.indptr[i + 1]:
            continue
        codes = answers.codes[answers.indptr[i] : answers.indptr[i + 1]]
        classes = [answers.admit(code) for code in codes.tolist()]
        if len(words.rows):
            n_entries_left = len(documents.values) - int(documents.indptr[i])
            _learn(learner, words, classes, n_entries_left)
        else:
            table.counters[LEARNED] += 1


def score_documents(learner: Learner, documents: Documents, scores: Floats | None = None) -> Int32s:
    """Return each document's best class, and fill `scores` if given. The model is not changed."""
    best = np.empty(len(documents.indptr) - 1, np.int32)
    for i, words in enumerate(_look_up(learner.table, documents)):
        class_scores, best[i], _ = _rank(learner, words)
        if scores is not None:
            scores[i] = class_scores
    return best


def is_ready(table: StreamArrays) -> bool:
    """Return whether two classes, and all the declared ones, are learned."""
    return bool(np.count_nonzero(table.sizes) >= 2 and table.sizes[table.declared].all())


def has_repeats(documents: Documents, n_columns: int) -> bool:
    """Return whether any row names a column twice."""
    lengths = np.diff(documents.indptr)
    keys = np.repeat(np.arange(len(lengths)) * n_columns, lengths) + documents.columns
    keys.sort()
    return bool((keys[1:] == keys[:-1]).any())


def _look_up(table: WordArrays, documents: Documents) -> Iterator[_Words]:
    """Yield each document's words, as the table stands when that document's turn comes."""
    for start, stop in zip(documents.indptr, documents.indptr[1:], strict=False):
        values = documents.values[start:stop]
        is_present = values > 0
        columns = documents.columns[start:stop][is_present]
        rows = np.zeros(len(columns), np.int32)
        is_covered = columns < len(table.row_of)
        rows[is_covered] = table.row_of[columns[is_covered]]
        yield _Words(columns, rows, values[is_present])


def _rank(learner: Learner, words: _Words) -> tuple[Floats, int, float]:
    """Return the scores, the best class (-1 if none is learned) and its lead over the next."""
    is_learned = learner.table.sizes[: learner.table.n_classes] > 0
    scores = np.where(is_learned, learner.score(words.rows, words.values), -np.inf)
    if not is_learned.any():
        return scores, -1, 0.0
    tie = TIE * max(abs(scores.max()), learner.scale)
    best = int(np.argmax(scores >= scores.max() - tie))
    margin = float(scores[best] - np.delete(scores, best).max(initial=-np.inf))
    return scores, best, margin if margin > tie else 0.0


def _learn(learner: Learner, words: _Words, classes: list[int], n_entries_left: int) -> None:
    """Work out one document's changes, then make all of them even if Ctrl-C comes meanwhile.

    The entries that are left in the batch bound the rows that the table can come to need.
    """
    table = learner.table
    columns, rows, values = words
    is_unseen = rows == 0
    n_unseen = int(is_unseen.sum())
    n_rows = table.n_rows + n_unseen
    if n_rows > len(table.cells):
        table.reserve(n_unseen, n_entries_left)
    rows[is_unseen] = np.arange(n_rows - n_unseen, n_rows)
    changed_classes, cells = learner.update(rows, values, classes)
    sizes = table.sizes[classes] + 1
    n_learned = table.counters[LEARNED] + 1

    def store() -> None:
        table.column_of[rows] = columns
        table.row_of[columns] = rows
        table.cells[rows[:, None], :, changed_classes] = cells
        table.sizes[classes] = sizes
        table.counters[ROWS] = n_rows
        table.counters[LEARNED] = n_learned

    try:
        store()
    except BaseException:
        store()
        raise
