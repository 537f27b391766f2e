"""Deciding, and taking labels. A label is checked, then committed, and only then learned."""

import secrets
from collections.abc import Callable, Sequence
from typing import Any

from .._io.table import clean_label, quoted
from .._utils.labels import MAX_CLASSES, sort_key
from ..selective._rules import ShortlistRule
from .bodies import Given
from .database import Database
from .decisions import Decided, Decisions, Limits, id_of
from .guesses import guesses_of, shortlists_for
from .keeper import Keeper
from .lessons import Lesson, Lessons, Source, blank_lesson
from .refusals import Refusal
from .snapshots import Snapshots
from .verdicts import Names

COVERAGE = 0.95  # of a shortlist
_RULE_AGE = 25  # labels, after which the rule for shortlists is found again


class Service:
    """Its methods never await, so each is one step among the requests."""

    def __init__(
        self,
        model: Any,
        position: int | None,
        database: Database,
        snapshots: Snapshots,
        limits: Limits,
    ) -> None:
        self.database, self._snapshots, names = database, snapshots, Names(database)
        self.decisions, self.lessons = Decisions(database, names, limits), Lessons(database)
        self.keeper = Keeper(model, position, self.lessons, snapshots, names)
        self.are_tags = model._capabilities.is_multilabel
        self._rule: ShortlistRule | None = None
        self._rule_age = 0

    @property
    def model(self) -> Any:
        return self.keeper.live

    @property
    def rule(self) -> ShortlistRule:
        if not self._rule or self._rule_age >= _RULE_AGE:
            self._rule, self._rule_age = self.model._controller()._shortlist_rule(COVERAGE), 0
        return self._rule

    def decide(self, X: Sequence[Any]) -> list[dict[str, Any]]:
        keeper, rule = self.keeper, self.rule
        decisions = keeper.live._decide_each([*map(keeper.form.shaped, X)])
        keeper.note_decisions(len(X))
        numbers = self.decisions.add(X, decisions)
        shortlists = shortlists_for(decisions, rule)
        return [
            {
                "id": id_of(number),
                "label": decision.label,
                "confidence": 1 - decision.uncertainty,
                "abstain": decision.reason is not None,
                "reason": decision.reason,
                "ask": decision.ask,
                "shortlist": shortlist,
            }
            for number, decision, shortlist in zip(numbers, decisions, shortlists, strict=True)
        ]

    def prepare(
        self, labels: Sequence[Given], elsewhere: Callable[[str], Lesson | None]
    ) -> list[Lesson]:
        """A lesson for each label. `elsewhere` has the blank ones of a pool."""
        spelt = {str(label): label for label in self.model._class_sizes()}
        spelt |= {str(own).lower(): own for own in spelt.values() if type(own) is bool}

        def named(label: Any) -> Any:
            """The class 3 and the label "3" are one."""
            if str(label) not in spelt and type(label) is str:
                label = clean_label(label)
            return spelt.setdefault(str(label), label)

        lessons, latest = [], dict[str, Lesson]()
        for given in labels:
            id = given.id or f"v{secrets.token_hex(8)}"
            lesson = latest.get(id) or self.lessons.get(id) or elsewhere(id)
            lesson = lesson or self._blank(id, given)
            if given.x is not None and given.x != lesson.x:
                raise Refusal(f"the id {quoted(id)} belongs to another text", 409)
            if self.are_tags:
                label = sorted({*map(named, given.label)}, key=sort_key)
            else:
                label = named(given.label)
            lessons.append(lesson._replace(label=label))
            latest[id] = lessons[-1]
        if len(classes := {*spelt.values()}) > max(MAX_CLASSES, len(self.model._class_sizes())):
            raise Refusal(f"that makes over {MAX_CLASSES:,} classes; are the labels ids?")
        try:
            self.model._check_room(classes)
        except ValueError as error:
            raise Refusal(str(error)) from None
        return lessons

    def _blank(self, id: str, given: Given) -> Lesson:
        source: Source = "volunteered"
        if decided := self.decisions.get(id):
            source = "asked" if decided.verdict and not given.is_volunteered else "reported"
        elif given.x is None:
            problem = f"the id {quoted(id)} is unknown, or has expired"
            raise Refusal(f"{problem}; give the text with the label", 404)
        _, x, verdict = decided or Decided(id, given.x, None)
        return blank_lesson(id, x, source)._replace(verdict=verdict if source == "asked" else None)

    def record(self, lessons: Sequence[Lesson]) -> list[str]:
        """All of them or none. Returns whether each was "learned", "corrected" or "unchanged"."""
        stored = {own.id: self.lessons.get(own.id) for own in lessons if own.position}
        labels = {id: own.label for id, own in stored.items() if own}
        results, latest = [], {lesson.id: lesson for lesson in lessons}
        for lesson in lessons:
            result = "corrected" if lesson.id in labels else "learned"
            results.append("unchanged" if labels.get(lesson.id) == lesson.label else result)
            labels[lesson.id] = lesson.label
        changed = [
            latest[id]._replace(in_base=False)
            for id, own in stored.items()
            if own and own.label != labels[id]
        ]
        new = self._with_guesses([own for own in latest.values() if not own.position])
        if not new and not changed:
            return results
        wrong = min((own.position or 0 for own in changed), default=0)
        with self.database.durably():
            self.lessons.put(changed + new)
            self.decisions.set_doubts(dict.fromkeys(own.id for own in new))
            if changed:
                self._snapshots.outdate(wrong)
        self._rule_age += len(new) + len(changed)
        if changed:
            self.keeper.note_change(wrong)
        if new:
            self.keeper.n_decided = 0
            self.keeper.catch_up()
        return results

    def _with_guesses(self, lessons: list[Lesson]) -> list[Lesson]:
        guesses = guesses_of(
            self.model, [self.keeper.form.shaped(own.x) for own in lessons], self.rule
        )
        return [
            own._replace(guess=guess.label, n_decided=0 if i else self.keeper.n_decided)
            for i, (own, guess) in enumerate(zip(lessons, guesses, strict=True))
        ]

    def undo(self, id: str) -> None:
        """Take a label back. Its question is open again, unless that has expired."""
        if not (lesson := self.lessons.get(id)) or not lesson.position:
            raise Refusal(f"no label has the id {quoted(id)}", 404)
        with self.database.durably():
            n_decided = self.lessons.remove(lesson)
            self.decisions.set_doubts({id: 1.0})
            self._snapshots.outdate(lesson.position)
        self.keeper.n_decided += n_decided
        self.keeper.note_change(lesson.position)
