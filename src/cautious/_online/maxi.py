"""Online classification by information maximization."""

import copy
from typing import Any, Self

import numpy as np
from scipy.stats import entropy

from .._persistence.models import as_c_strings
from .._persistence.schema import State, within
from ..kernels import _backend, _checks
from ..kernels._reference import Learner
from .base import declared_classes
from .count_model import CountModel, CountState, WordTable
from .fitted_state import MAX_COUNT, StreamState
from .locks import changing, lock_of

#: A saved model gives C its mode as a position in this tuple.
_MODES = "online", "abstain", "active"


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
    >>> clear, mixed = model.decide({0: 2}), model.decide({0: 1, 2: 1})
    >>> clear.label, clear.abstain, mixed.abstain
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
        >>> first.learn({0: 3}, "a")
        >>> second.learn({1: 2}, "b")
        >>> first.merge(second).predict([{1: 1}, {0: 1}]).tolist()
        ['b', 'a']
        """
        if not isinstance(other, MaxI):
            raise ValueError(f"a MaxI merges only with another, not with {type(other).__name__}")
        with lock_of(other):  # one lock at a time, so that two merges cannot wait on each other
            theirs = copy.copy(other._fitted)
        with lock_of(self), changing(self):
            if theirs is None:
                return self
            if self._fitted is None:
                merged = theirs
            else:
                merged = copy.copy(self._fitted)  # so that an error on the way changes nothing
                merged.join_columns(theirs)
                merged.check_room(theirs.labels)
                classes = np.array([merged.admit(label) for label in theirs.labels], np.intp)
                merged.table.add(theirs.table, classes)
            merged.declare(declared_classes(self.classes))
            self._fitted = merged
        return self

    def mutual_information(self) -> float:
        """Return the information between the learned words and labels (equation 5), in nats.

        Examples
        --------
        >>> round(MaxI().fit([[3, 0], [0, 1]], ["a", "b"]).mutual_information(), 4)
        0.6931
        """
        with lock_of(self):
            table = self._require_learned().table
            joint = table.cells[1 : table.n_rows, 0]  # (words, classes)
            word_entropy = entropy(joint.sum(axis=1))
            class_entropy = entropy(joint.sum(axis=0))
            information = word_entropy + class_entropy - entropy(joint, axis=None)
            return max(float(information), 0.0)  # rounding can take it below zero

    def _new_state(self, seed: int) -> CountState:
        return StreamState(WordTable(n_planes=1), seed)

    def _dump_state(self, fitted: CountState) -> State:
        """Add three arrays to the saved form, so that C needs no JSON parser."""
        return super()._dump_state(fitted) | {
            "mode": np.array(_MODES.index(self.mode), np.int32),
            "threshold": np.array(self.threshold, np.float64),
            "class_names": as_c_strings(fitted.index),
        }

    def _restore(self, learned: State) -> bool:
        within(learned["table"]["cells"], 0, MAX_COUNT)
        return super()._restore(learned)

    def _learner(self, fitted: CountState) -> Learner:
        mode = _checks.choice(self.mode, "mode", *_MODES)
        threshold = _checks.real_number(self.threshold, "threshold", 0)
        return _backend.active.MaxILearner(
            fitted.table, threshold, abstains=mode == "abstain", active=mode == "active"
        )
