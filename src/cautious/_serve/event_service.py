"""Serving a model of events: each row is decided and then added, and cases are ranked by risk."""

import heapq
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any

from .._active.store.decisions import NamedDecision, decision_id
from .._active.store.errors import ConflictError, StoreError
from .._active.store.event_log import DecidedEvent, DecisionCounts
from .._active.store.event_manager import EventManager
from .._active.store.event_model import LabelledEventModel
from .._active.store.rows import as_record
from .._io.table import quoted
from .._io.times import read_time
from .._protocol import OnlineEventModel, targets_of
from ..selective._results import BriefDecision, Decision
from .error_estimate import SampleCounts
from .schemas import CaseResponse, EventDecisionResponse, EvidenceResponse
from .service import N_CHOICES, ModelFigures, ReviewItem, Service

#: Under a target, this share of the cleared rows joins the review queue, to measure the error.
_AUDIT_SHARE = 0.1
_N_REASONS = 3
#: A verdict is known from the latest event on, so one mistyped year would hide every later verdict.
_MAX_SECONDS_AHEAD = 366 * 86_400
_N_RECENT_DECISIONS = 1000  # of which the coverage is reported


class EventService(Service):
    """A decision is in the event log before it is sent, and stays there until it is erased."""

    takes = "events"
    decision_type = EventDecisionResponse
    question_type = CaseResponse
    labelled: LabelledEventModel
    manager: EventManager

    def __init__(self, labelled: LabelledEventModel, seed: int) -> None:
        super().__init__(labelled, None, seed)
        self.risky_classes = risky_classes(self.model)
        self._has_target = targets_of(self.model).any
        self._random = Random(f"{seed} {self.tables.events.last_position}")
        self._counts = self.tables.events.counts()

    @property
    def model(self) -> OnlineEventModel:
        return self.manager.live

    # Deciding.

    async def decide(
        self, X: Sequence[Any], names: Sequence[str | None]
    ) -> list[EventDecisionResponse]:
        await self.labelled.ready()
        numbers = self.tables.decisions.new_numbers(len(X))
        ids = [name or decision_id(number) for name, number in zip(names, numbers, strict=True)]
        events = self.tables.events.with_ids(ids)
        if new := self._new_records(ids, list(map(as_record, X)), events):
            labelled_ids = self.tables.labels.rows_with_ids(new).keys()  # which need no review
            with self.manager.adding():
                decided = [
                    self._decide_and_add(id, x, may_ask=id not in labelled_ids)
                    for id, x in new.items()
                ]
                self._store(decided, dict(zip(ids, numbers, strict=True)))
            events |= {event.id: event for event, _ in decided}
        return [_response(events[id]) for id in ids]

    def _new_records(
        self,
        ids: Sequence[str],
        records: Sequence[dict[str, Any]],
        earlier: Mapping[str, DecidedEvent],
    ) -> dict[str, dict[str, Any]]:
        """Return by id the records that have no decision, or raise if any cannot have one."""
        new: dict[str, dict[str, Any]] = {}
        for position, (id, x) in enumerate(zip(ids, records, strict=True)):
            if (earlier[id].x if id in earlier else new.setdefault(id, x)) != x:
                raise _conflict(id)
            if id in earlier:
                continue
            try:
                self._check_record(x)
            except ValueError as error:
                raise StoreError(f"item {position}: {error}" if ids[1:] else str(error)) from None
            if self.model._has_row(id):  # which it was given before it was served
                try:
                    self.model.add(id, x)  # which changes nothing, but refuses another row
                except ValueError:
                    raise _conflict(id) from None
        return new

    def _check_record(self, x: dict[str, Any]) -> None:
        """Raise a ValueError if the model cannot read a record, or its date is beyond belief."""
        is_late = self.model._is_late(x)
        column = self.manager.input_format.time_column
        given_time = self.manager.input_format.convert(x)[column]
        seconds, form = read_time(given_time, self.model._notations()[column], column)
        if not is_late and form != "number" and seconds > time.time() + _MAX_SECONDS_AHEAD:
            raise ValueError(f"the time {quoted(given_time)} is more than a year from now")

    def _decide_and_add(
        self, id: str, x: dict[str, Any], *, may_ask: bool
    ) -> tuple[DecidedEvent, BriefDecision]:
        decision = self.model.decide(x)
        probabilities = dict(zip(decision.classes, decision.scores, strict=True))
        ask_probability = self._ask_probability(decision)
        ask = may_ask and self._random.random() < ask_probability
        event = DecidedEvent(
            id=id,
            label=decision.label,
            x=x,
            confidence=probabilities[decision.label],
            reason=decision.reason,
            ask=ask,
            risk=min(sum(probabilities[label] for label in self.risky_classes), 1.0),
            evidence=self._evidence(x, probabilities) if ask else None,
        )
        self.model.add(id, x)
        weight = 1 / ask_probability
        return event, BriefDecision.of(decision)._replace(ask=ask, audit_weight=weight)

    def _ask_probability(self, decision: Decision) -> float:
        is_answered_under_target = self._has_target and not decision.abstain
        is_cleared = is_answered_under_target and decision.label not in self.risky_classes
        return _AUDIT_SHARE if is_cleared else 1.0

    def _evidence(self, record: dict[str, Any], probabilities: dict[Any, float]) -> dict[str, Any]:
        likeliest_risk = max(self.risky_classes, key=probabilities.__getitem__)
        explanation = self.model._explain_record(record, _N_REASONS, likeliest_risk)
        # In the order of the classes, so that a key gives the same verdict in every case.
        likeliest = heapq.nlargest(N_CHOICES, probabilities, key=probabilities.__getitem__)
        choices = [(str(label), p) for label, p in probabilities.items() if label in likeliest]
        return {
            "for": str(likeliest_risk),
            "reasons": [(reason.text, reason.weight) for reason in explanation.evidence],
            "probabilities": choices,
        }

    def _store(
        self, decided: Sequence[tuple[DecidedEvent, BriefDecision]], number_of: Mapping[str, int]
    ) -> None:
        """Log the events, and put those that ask in the review queue, in one transaction."""
        events = [event for event, _ in decided]
        cases = [event for event in events if event.ask]
        with self.tables.decisions.adding(
            numbers=[number_of[case.id] for case in cases],
            X=[case.x for case in cases],
            decisions=[decision for _, decision in decided if decision.ask],
            priorities=[case.risk for case in cases],
            names={case.id: (number_of[case.id], NamedDecision(case.x, None)) for case in cases},
        ):
            self.tables.events.add_rows(events)
        self._counts = DecisionCounts(
            n_decided=self._counts.n_decided + len(events),
            n_answered=self._counts.n_answered + sum(event.reason is None for event in events),
            n_asked=self._counts.n_asked + len(cases),
        )

    # The status.

    def figures(self) -> ModelFigures:
        recent = self.tables.events.counts(_N_RECENT_DECISIONS)
        return ModelFigures(
            n_learned=len(self.tables.labels),
            n_decided=self._counts.n_decided,
            n_answered=self._counts.n_answered,
            n_asked=self._counts.n_asked,
            coverage=recent.n_answered / recent.n_decided if recent.n_decided else None,
            max_error=self.model.max_error,
            warnings=self.model._target_warnings(),
        )

    def _count_sample(self, id: str, labels: list[Any]) -> SampleCounts:
        """Only answers are drawn, and each is judged as it was sent."""
        is_wrong = self._event(id).label not in labels
        return SampleCounts(self.tables.draws.weight_of(id), 1, float(is_wrong))

    # The cases.

    def _event(self, id: str) -> DecidedEvent:
        event = self.tables.events.get(id)
        assert event is not None, "a question or a draw is erased with its event"
        return event

    async def describe(self, items: Sequence[ReviewItem]) -> list[CaseResponse]:
        events = self.tables.events.with_ids([item.id for item in items])
        return [_case(events[item.id], item) for item in items]

    async def card(self, item: ReviewItem) -> dict[str, Any]:
        event = self._event(item.id)
        assert event.evidence is not None
        return self._plain_card(item) | {
            "choices": event.evidence["probabilities"],
            "tags": None,
            "prediction": str(event.label),
            "reason": event.reason,
            "risk": event.risk,
            "evidence": event.evidence,
        }


def risky_classes(model: OnlineEventModel) -> list[Any]:
    """Return the classes for which `max_miss` is strictest, or else all but the commonest."""
    classes = model.classes_.tolist()
    limits = targets_of(model).max_miss
    if isinstance(limits, dict):
        strictest = [label for label in classes if limits.get(label) == min(limits.values())]
        if 0 < len(strictest) < len(classes):
            return strictest
    counts = Counter(model._held_out().labels)
    commonest = max(classes, key=counts.__getitem__)
    return [label for label in classes if label != commonest]


def _conflict(id: str) -> ConflictError:
    return ConflictError(f"the id {quoted(id)} belongs to another record")


def _response(event: DecidedEvent) -> EventDecisionResponse:
    return {
        "id": event.id,
        "label": event.label,
        "confidence": event.confidence,
        "abstain": event.reason is not None,
        "reason": event.reason,
        "ask": event.ask,
        "risk": event.risk,
    }


def _case(event: DecidedEvent, item: ReviewItem) -> CaseResponse:
    assert event.evidence is not None
    return CaseResponse(
        id=event.id,
        record=event.x,
        label=event.label,
        confidence=event.confidence,
        reason=event.reason,
        asked=item.sampling,
        risk=event.risk,
        evidence=[
            EvidenceResponse(text=text, weight=weight) for text, weight in event.evidence["reasons"]
        ],
    )
