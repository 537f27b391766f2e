"""Online classification by information maximization."""

import copy
from typing import Any, Self

import numpy as np
from scipy.stats import entropy

from .._persistence.models import as_c_strings
from .._persistence.schema import State, within
from ..kernels import _backend, _checks
from ..kernels._reference import Learner
from ..kernels._tables import LEARNED, ROWS, SEEN
from .base import declared_classes
from .count_model import CountModel, WordTable
from .fitted_state import MAX_COUNT, StreamState
from .locks import changing, lock_of

MODES = "online", "abstain", "active"


class MaxI(CountModel):
    """Give each document the label that keeps the most information between words and labels.

    This is figure 2 of Slonim, Yom-Tov and Crammer, "Active Online Classification via
    Information Maximization". It takes word counts, and has nothing to tune but the threshold.

    In every mode it abstains and asks while it has nothing to go on: until two classes and all
    the declared ones are learned, and for a document with no word that it knows.

    Parameters
    ----------
    mode : {"online", "abstain", "active"}
        ``"online"`` (oMaxI) answers and asks for every document. ``"abstain"`` (oAbMaxI) also
        abstains when uncertain. ``"active"`` (oAcMaxI) answers all, and asks only when uncertain.
    threshold : float
        A document is uncertain if its uncertainty (equation 12, in nats) is above this.
    classes : sequence, optional
        Classes to learn before any answer is trusted. Others may still appear at any time.
    n_jobs : int, optional
        Threads for `predict` and `decision_function`; -1 is all. It changes no result.

    Attributes
    ----------
    classes_ : array
    n_learned_, n_seen_ : int

    Examples
    --------
    >>> model = MaxI(mode="abstain", threshold=1.0)
    >>> model.learn({0: 3, 1: 1}, "sport")
    >>> model.learn({1: 1, 2: 4}, "food")
    >>> clear, doubtful = model.decide({0: 2}), model.decide({0: 1, 2: 1})
    >>> clear.label, clear.abstain, doubtful.abstain
    ('sport', False, True)
    """

    _DAMPS_COUNTS = False

    def __init__(
        self,
        *,
        mode: str = "online",
        threshold: float = 1e-3,
        classes: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode = mode
        self.threshold = threshold
        self.classes = classes
        self.n_jobs = n_jobs

    def merge(self, other: "MaxI") -> Self:
        """Add all that another model has seen and learned, matching classes by name.

        Models that learned disjoint shards add up to one that learned them all, but for rounding.
        This model keeps its settings, and the other is not changed.

        Examples
        --------
        >>> first, second = MaxI(), MaxI()
        >>> first.learn({0: 3}, "a"); second.learn({1: 2}, "b")
        >>> first.merge(second).predict([{1: 1}, {0: 1}]).tolist()
        ['b', 'a']
        """
        if not isinstance(other, MaxI):
            raise ValueError(f"a MaxI merges only with another, not with {type(other).__name__}")
        with lock_of(other):  # one lock at a time, so that two merges cannot wait on each other
            more = copy.copy(other._fitted)
        with lock_of(self), changing(self):
            if more is not None:
                fitted = _merged(self._fitted, more) if self._fitted else more
                fitted.declare(declared_classes(self.classes))
                self._fitted = fitted
        return self

    def mutual_information(self) -> float:
        """The information between words and labels in all that was learned (equation 5), in nats.

        Examples
        --------
        >>> round(MaxI().fit([[3, 0], [0, 1]], ["a", "b"]).mutual_information(), 4)
        0.6931
        """
        with lock_of(self):
            table = self._learned().table
            mass = table.cells[1 : table.n_rows, 0]
            words, classes = mass.sum(axis=1), mass.sum(axis=0)
            return max(float(entropy(words) + entropy(classes) - entropy(mass, axis=None)), 0.0)

    def _new_state(self, seed: int) -> StreamState[WordTable]:
        return StreamState(WordTable(1), seed)

    def _dump_state(self, fitted: StreamState[WordTable]) -> State:
        """With three more arrays, so that C needs no JSON parser."""
        return super()._dump_state(fitted) | {
            "mode": np.array(MODES.index(self.mode), np.int32),
            "threshold": np.array(self.threshold, np.float64),
            "class_names": as_c_strings(fitted.index),
        }

    def _restore(self, learned: State) -> bool:
        within(learned["table"]["cells"], 0, MAX_COUNT)
        return super()._restore(learned)

    def _learner(self, fitted: StreamState[WordTable]) -> Learner:
        mode = _checks.choice(self.mode, "mode", *MODES)
        threshold = _checks.real_number(self.threshold, "threshold", 0)
        return _backend.active.MaxILearner(
            fitted.table, threshold, abstains=mode == "abstain", active=mode == "active"
        )


def _merged(own: StreamState[WordTable], other: StreamState[WordTable]) -> StreamState[WordTable]:
    """A new memory, so that an error on the way changes neither."""
    fitted = copy.copy(own)
    _join_columns(fitted, other)
    table, more = fitted.table, other.table
    fitted.check_room(other.labels)
    classes = np.array([*map(fitted.admit, other.labels)], np.intp)
    columns = more.column_of[1 : more.n_rows]
    table.cover(len(more.row_of))
    new = columns[table.row_of[columns] == 0]
    table.reserve(len(new), len(new))
    table.row_of[new] = rows = np.arange(table.n_rows, table.n_rows + len(new))
    table.column_of[rows] = new
    masses = more.cells[1 : more.n_rows, 0, : len(classes)]
    table.cells[table.row_of[columns, None], 0, classes] += masses
    table.sizes[classes] += more.sizes[: len(classes)]
    table.declared[classes] |= more.declared[: len(classes)]
    seen = sum(each.counters[[SEEN, LEARNED]].max() for each in (table, more))
    table.counters[[ROWS, LEARNED]] += len(new), more.counters[LEARNED]
    table.counters[SEEN] = seen
    return fitted


def _join_columns(fitted: StreamState[WordTable], other: StreamState[WordTable]) -> None:
    fields = "has_begun", "hashes_words", "n_columns", "column_names"
    if not fitted.has_begun:
        vars(fitted).update(
            {name: getattr(other, name) for name in fields}, tokenizer=other.tokenizer
        )
    elif other.has_begun and any(getattr(fitted, name) != getattr(other, name) for name in fields):
        widths = [f"{each.n_columns:,}" if each.n_columns else "any" for each in (fitted, other)]
        raise ValueError(
            f"the two models do not have the same columns: one takes {widths[0]} and the other "
            f"{widths[1]}, and any names must match too"
        )
    elif other.hashes_words and fitted.tokenizer != other.tokenizer:
        raise ValueError(
            f"the two models read words differently, with tokenizers {fitted.tokenizer} and "
            f"{other.tokenizer}; train the older one again"
        )
