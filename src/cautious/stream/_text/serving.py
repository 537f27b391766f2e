"""What a service needs of a text model, beyond its public methods.

It rebuilds a model from a log of labels, without the decisions that came between them. So it has
to stand in for those: they move the model's clocks, and make up its record of the traffic.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ..._selective.assessment import shortlist_rule
from ..._selective.monitor import Monitor
from ..._selective.risk import MARGIN
from ...kernels._cuts import REASONS
from ...kernels._tables import SEEN
from .._locks import changing, lock_of, reading
from .likeness import Likeness
from .model import TextModel
from .suggesting import _likeness

_OF_THE_BUDGET = "latest", "n_ranked", "n_asked", "credit"
_SHORT = 2**14  # characters of a text that no normalizing can take over the limit


class Brief(NamedTuple):
    """The parts of a `Decision` that a service uses. Some scores may be 0."""

    label: Any
    doubtful: tuple[Any, ...]
    reason: str | None
    ask: bool
    uncertainty: float
    audit_weight: float
    classes: tuple[Any, ...]
    scores: tuple[float, ...]


_brief_of = attrgetter(*Brief._fields)


def decide_each(model: TextModel, X: Sequence[Any]) -> list[Brief]:
    """`decide` on each in turn. For short texts, its checks and locks are half of its time."""
    are_plain = len(X) > 1 and all(type(x) is str and len(x) <= _SHORT for x in X)
    if not are_plain or model._of_tags or model.encoder is not None:
        return [Brief._make(_brief_of(model.decide(x))) for x in X]
    with lock_of(model), changing(model):
        _, learner, classes, first = model._decide(X[0])
        found, labels = [first, *[learner.decide([x]) for x in X[1:]]], (*classes, None)
    return [
        Brief(labels[best], (), REASONS[reason], ask, uncertainty, weight, classes, scores)
        for best, reason, ask, uncertainty, _, weight, scores in found
    ]


def pass_decisions(model: TextModel, n: int) -> None:
    """Move the clocks as n decisions would, so that the next label teaches what it did then."""
    with lock_of(model), changing(model):
        if not (memory := model._memory):
            return
        memory.table.state["backlog"] += n
        while n and memory.columns and (columns := memory.columns.up_to_date()):
            step = min(columns.due - columns.n_met, n) if columns.due else n
            memory.columns, n = columns.after(step), n - step


def carry_traffic(source: TextModel, model: TextModel) -> None:
    """Give a model another's record of its decisions, and what is left of its budget."""
    with lock_of(source), lock_of(model), changing(model):
        if not (old := source._memory) or not (new := model._memory):
            return
        numbers = np.array([new.index.get(label, -1) for label in old.index], np.int64)
        traffic, own = old.monitor.regrouped(numbers).history, new.monitor.up_to_date()
        tallies = np.c_[traffic.tallies[:, :2], own.tallies[:, 2:]]
        monitor = Monitor()
        monitor.history = replace(
            own, guesses=traffic.guesses, tallies=tallies, n_unchecked=traffic.n_unchecked
        )
        monitor.policy, monitor.is_after_fit = new.monitor.policy, old.monitor.is_after_fit
        new.monitor, new.spare = monitor, None
        for name in _OF_THE_BUDGET:
            new.table.state[name] = old.table.state[name]
        new.table.counters[SEEN] = old.table.counters[SEEN]


def check_room(model: TextModel, labels: Collection[Any]) -> None:
    """Raise what learning these labels would, if the model cannot hold their classes."""
    with lock_of(model):
        memory = model._memory or model._new_memory(0)
        if new := {*labels} - memory.index.keys():
            memory.table.check_room(len(memory.index) + len(new), model._max_memory())


def rule_of_shortlists(model: TextModel, coverage: float) -> tuple[float, float]:
    """The `shortlist_rule` that `shortlist` would now follow."""
    with lock_of(model):
        policy, monitor = model._policy(), model._memory.monitor if model._memory else Monitor()
        checks = monitor.up_to_date().evidence(policy).typical
        return shortlist_rule(checks, coverage, max(policy.targets.deviations(1), MARGIN))


def likeness_of(model: TextModel, X: Any) -> Likeness:
    """How like each other these rows are, and how like what the model has learned."""
    with lock_of(model), reading(model):
        memory = model._learned() if model.__sklearn_is_fitted__() else None
        return _likeness(model, memory, model._read(X))
