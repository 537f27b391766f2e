"""A model's decision as it is stored, so that its label can check it at any later time."""

import json
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..selective._results import BriefDecision, Decision
from .database import Database


class Verdict(NamedTuple):
    """Classes go by their numbers in `Names`."""

    answer: str  # JSON: a class or null, or for a tagger a list of its tags and one of its doubts
    reason: str | None
    uncertainty: float
    weight: float  # the decision's `audit_weight`
    scores: bytes  # little-endian float32


class Names:
    """A number for each class that was ever known. The model's own change when it is rebuilt."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._take(database.setting("names") or [])

    def _take(self, names: list[Any]) -> None:
        self._names, self._numbers = names, {name: k for k, name in enumerate(names)}
        self._classes: Sequence[Any] | None = None
        self._places: list[int] | None = None  # of each name among those classes, if they differ
        self._pack = struct.Struct(f"<{len(names)}f").pack

    def rename(self, renamed: Callable[[Any], Any]) -> None:
        """A class that is dropped becomes None."""
        self._store([None if name is None else renamed(name) for name in self._names])

    def _store(self, names: list[Any]) -> None:
        self._database.set("names", names)
        self._take(names)

    def _follow(self, classes: Sequence[Any]) -> None:
        if new := [name for name in classes if name not in self._numbers]:
            self._store(self._names + new)
        places = {self._numbers[name]: at for at, name in enumerate(classes)}
        self._places = None
        if [*classes] != self._names:
            self._places = [places.get(k, -1) for k in range(len(self._names))]

    def verdict_of(self, decision: BriefDecision) -> tuple[Any, ...]:
        """Call it outside a transaction: it may store new names."""
        if decision.classes is not self._classes and decision.classes != self._classes:
            self._follow(decision.classes)
        self._classes = decision.classes
        scores, numbers, label = decision.scores, self._numbers, decision.label
        if self._places:
            scores = (*map((*scores, 0.0).__getitem__, self._places),)
        if type(label) is tuple:
            calls = label, decision.doubtful
            answer = str([[numbers[tag] for tag in own if tag in numbers] for own in calls])
        else:
            answer = str(numbers.get(label, "null"))
        packed = self._pack(*scores)
        return answer, decision.reason, decision.uncertainty, decision.audit_weight, packed

    def decision_of(self, verdict: Verdict) -> Decision:
        names, label, doubtful = self._names, json.loads(verdict.answer), ()
        if type(label) is list:
            label, doubtful = (
                tuple(names[k] for k in own if names[k] is not None) for own in label
            )
        elif label is not None:
            label = names[label]
        scores: dict[Any, float] = {}
        for name, (score,) in zip(names, struct.iter_unpack("<f", verdict.scores), strict=False):
            if score and name is not None:
                scores[name] = scores.get(name, 0) + score
        return Decision(
            label=label,
            doubtful=doubtful,
            abstain=verdict.reason is not None,
            reason=verdict.reason,
            ask=True,
            uncertainty=verdict.uncertainty,
            audit_weight=verdict.weight,
            classes=(*scores,),
            scores=(*scores.values(),),
        )
