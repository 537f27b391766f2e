"""Labelling a pile on the loop of `cautious label`, whose log it shares."""

import heapq
from collections.abc import Collection, Iterable
from typing import Any

from .._active.log import Entry, Question, entry_of, has_words, read_log, write_log
from .._active.loop import Loop
from .._io.documents import Document
from .lessons import Lesson, blank_lesson
from .pile import Pile, id_of
from .queue import Waiting
from .service import Service

_ROUND = 5  # questions that are offered at once. The next depend on their answers


class Pool:
    """The loop's student."""

    def __init__(self, service: Service, pile: Pile, name: str, seed: int) -> None:
        self._service, self.pile, self._name, self.read = service, pile, name, pile.read
        self._answers: dict[str, Entry] = {}
        self._out: dict[str, Question] = {}  # asked, and not yet answered
        stored: set[str] = set()
        for page in service.lessons.pages():
            self._note(page)
            stored.update(own.id for own in page if own.note)
        self._documents: dict[str, Document] = {}  # those that a file has given no label
        for own in pile.documents:
            is_given = (id := id_of(own.text)) in stored and id not in self._answers
            if has_words(own.text) and not is_given:
                self._documents.setdefault(id, own._replace(labels=()))
        self._loop = Loop(self, [*self._documents.values()], seed)

    @property
    def model(self) -> Any:
        return self._service.model

    @property
    def log(self) -> list[Entry]:
        return [*self._answers.values()]

    def figures(self) -> dict[str, Any]:
        done = self._loop.progress()
        n_open = len(self._documents) - sum(id in self._documents for id in self._answers)
        counts = {"n_open": n_open, "n_doubtful": min(done.n_doubtful, n_open)}
        return counts | {"n_checked": done.n_checked, "n_wrong": done.n_wrong}

    def waiting(self, n: int, without: Collection[str] = ()) -> list[Waiting]:
        ids = [id for id in self._out if id not in without]
        while len(ids) < min(n, _ROUND) and (question := self._loop.ask()):
            if (id := id_of(question.document.text)) not in self._answers and id not in self._out:
                self._out[id] = question
                ids.append(id)
        return [own for id in ids[:n] if (own := self.fetch(id))]

    def fetch(self, id: str) -> Waiting | None:
        if not (question := self._out.get(id)):
            return None
        return Waiting(id, self.read(question.document), question.asked, sought=question.sought)

    def sample(self, n: int) -> dict[str, Any]:
        """Unlabelled texts by id. An id is a hash, so the lowest are a fair sample."""
        ids = heapq.nsmallest(n, self._documents.keys() - self._answers.keys())
        return {id: self.read(self._documents[id]) for id in ids}

    def blank(self, id: str) -> Lesson | None:
        """One that was asked before a restart is no longer known to have been drawn."""
        if not (document := self._documents.get(id)):
            return None
        question = self._out.get(id) or Question(document, "picked")
        del (note := entry_of(question, "", missed=False))["missed"]  # it follows the label
        return blank_lesson(id, self.read(document), question.asked, note)

    def close(self, ids: Iterable[str]) -> None:
        """These have been given labels."""
        own = (id for id in ids if id in self._documents or id in self._answers)
        self._note(filter(None, map(self._service.lessons.get, own)))

    def _note(self, lessons: Iterable[Lesson]) -> None:
        for lesson in lessons:
            if lesson.note and "label" in lesson.note:
                label, missed = str(lesson.label), lesson.guess != lesson.label
                entry = lesson.note | {"label": label, "served": label}
                entry.setdefault("missed", missed)
                entry.pop("given", None)
                self._answers[lesson.id] = entry
                self._out.pop(lesson.id, None)

    def reopen(self, id: str) -> None:
        if (entry := self._answers.pop(id, None)) and id in self._documents:
            asked = entry.get("asked", "picked")
            self._out = {id: Question(self._documents[id], asked, entry.get("sought"))} | self._out

    def write_log(self) -> None:
        """So that `cautious label` can go on from here."""
        undone, old = self._service.lessons.undone, read_log(self._name)
        kept = {id: own for own in old if (id := id_of(own["text"])) not in undone}
        if (entries := [*(kept | self._answers).values()]) != old:
            write_log(self._name, entries)
