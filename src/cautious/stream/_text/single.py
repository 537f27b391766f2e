"""A text model's `decide` and `learn`, whose cost is as much in Python as in the loop."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from ..._base.tags import tag_rows
from ..._selective.decision import Decision, check_decision
from ...kernels import _backend
from ...kernels._cuts import REASONS, TRUSTED
from ...kernels._structures import Outcome
from .._locks import changing, lock_of
from .base import TextBase
from .memory import LONGEST_KEPT_TEXT, TextMemory
from .trust import checked


class OneAtATime(TextBase):
    @abstractmethod
    def _answer(
        self, memory: TextMemory, learner: Any, decision: Decision, labels: Sequence[Any]
    ) -> Outcome:
        """What came of a decision that asked."""

    def _for_one(
        self, x: Any, labels: Sequence[Any], is_new: bool = True
    ) -> tuple[TextMemory, Any, Any, Any]:
        """The memory, a learner, its source and any frame, for a row that is new or was decided.

        Checking parameters and binding take longer than a document, so a learner is reused.
        """
        memory, learner, by_class = self._memory, None, (self.max_class_error, self.max_miss)
        targets = self.max_error, self.assurance, by_class == (None, None) or repr(by_class)
        settings = _backend.active, targets, self.budget, self.half_life, self.max_memory
        if memory and memory.settings == settings and all(map(memory.index.__contains__, labels)):
            learner = memory.spare
            is_plain = type(x) is str and not memory.columns and not memory.sentences
            if learner and is_plain and len(x) <= LONGEST_KEPT_TEXT:  # which needs no check
                memory.spare = None
                return memory, learner, [x], None
        batch = self._read_one(x)
        if memory and learner:
            memory.check_columns(batch, type(self).__name__)
            memory.spare = None
        else:
            memory, learner = self._resume(batch, labels)
            memory.settings = settings
        if memory.columns:
            columns = memory.columns.up_to_date().after(1) if is_new else memory.columns
            memory.columns = columns.meeting(batch.documents)
        return memory, learner, memory.encoded(batch).documents, batch.documents

    def _decide(self, x: Any) -> tuple[TextMemory, Any, tuple[Any, ...], tuple[Any, ...]]:
        """Under the lock: the memory, the learner, the classes, and what the learner found."""
        memory, learner, source, _ = self._for_one(x, ())
        if memory.monitor.is_after_fit:
            memory.monitor.meet_traffic()
        found = learner.decide(source)
        memory.keep(learner, source)
        return memory, learner, tuple(memory.index), found

    def _learn_one(
        self,
        x: Any,
        labels: Sequence[Any] | None,
        decision: Decision | None,
        *,
        is_picked: bool = False,
    ) -> None:
        check_decision(decision)
        answered = checked(decision) if decision and decision.ask else None
        with lock_of(self), changing(self):
            is_new = labels is not None and not decision
            memory, learner, source, frame = self._for_one(x, labels or (), is_new)
            if labels is not None:
                classes = [*map(memory.admit, labels)]
                if answered:
                    learner.learn(source, classes, self._answer(memory, learner, answered, labels))
                elif is_picked:  # it teaches in full, and is no complaint
                    learner.volunteer(source, classes, True, 1.0)
                else:
                    memory.volunteer(learner, source, classes)
                if memory.columns and memory.columns.due:
                    memory.columns = memory.columns.noting(frame, tag_rows([labels]))
            memory.keep(learner, source)
            if memory.table.lost:
                memory.warn_of_lost_terms()


def decision_of(labels: tuple[Any, ...], found: tuple[Any, ...], label: Any) -> Decision:
    _, reason, ask, uncertainty, chance, weight, scores = found
    if 0.0 in scores:  # declared, but not yet learned
        labels = tuple(name for name, p in zip(labels, scores, strict=False) if p)
        scores = tuple(filter(None, scores))
    decision = object.__new__(Decision)  # a frozen class's own __init__ is slow
    object.__setattr__(
        decision,
        "__dict__",
        {
            "label": label,
            "abstain": reason != TRUSTED,
            "reason": REASONS[reason],
            "ask": ask,
            "uncertainty": uncertainty,
            "ask_probability": chance,
            "classes": labels,
            "scores": scores,
            "audit_weight": weight,
        },
    )
    return decision
