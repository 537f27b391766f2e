"""A file of texts to label, on the loop of `cautious label`, whose log it shares."""

import hashlib
import heapq
import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

from .._labelling.log import (
    Entry,
    Question,
    document_of,
    entry_of,
    has_words,
    identity_of,
    read_log,
    write_log,
)
from .._labelling.loop import Loop
from .._labelling.renames import following, settle
from .._tables.classes import Classes
from .._tables.documents import Document
from ..stream._text.teaching import class_sizes
from .adopting import learned_by
from .database import Database
from .lessons import Lesson, Lessons
from .queue import Waiting
from .service import Service, blank_lesson
from .snapshots import Snapshots

ROUND = 5  # questions that are offered at once. The next depend on their answers


class Pile(NamedTuple):
    """A file, as it was read."""

    name: str
    rows: Sequence[Document]
    documents: Sequence[Document]  # the same, with only what the model reads
    records: Callable[[Document], Any]
    columns: Mapping[str, str]  # by key
    roles: Collection[str]  # the keys of the id and the label

    def read(self, document: Document) -> Any:
        """What the model takes, in a form that JSON holds."""
        if type(x := self.records(document)) is not dict:
            return str(x)
        return {
            name: own if isinstance(own, int | float | None) else str(own).removesuffix(" 00:00:00")
            for name, own in x.items()
        }


def id_of(text: str, copy: int = 0) -> str:
    """It does not depend on the row's place, so the file may be sorted between runs."""
    digest = hashlib.sha256(json.dumps([identity_of(text), copy]).encode())
    return f"p{digest.hexdigest()[:20]}"


def take_in(pile: Pile, model: Any, name: str, database: Database, snapshots: Snapshots) -> Pile:
    """Store the labels of the file, and those given at the terminal, that are new or have changed.

    Returns the pile with its labels as the model now names them.
    """
    lessons, classes = Lessons(database), class_sizes(model)
    gone = {old: new for old, new in settle(name).items() if old not in map(str, classes)}
    pile = pile._replace(documents=following(gone, pile.name, pile.documents))
    given = [*{own.id: own for own in _given(pile, name, Classes(pile.name, classes))}.values()]
    new, changed = [], []
    for lesson in given:
        if not (old := lessons.get(lesson.id)):
            new.append(lesson)
        elif old.note.get("given", lesson.label) != lesson.label or (
            "label" not in lesson.note and "given" not in old.note
        ):
            note, is_same = old.note | {"given": lesson.label}, old.label == lesson.label
            changed.append((old._replace(label=lesson.label, note=note), is_same))
    new = [
        own._replace(in_base=found >= own.labels)
        for own, found in zip(new, learned_by(model, new), strict=True)
    ]
    with database.durably():
        for lesson, is_same in changed:
            lessons.put([lesson._replace(in_base=lesson.in_base and is_same)])
            if not is_same:
                snapshots.outdate(lesson.position or 0)
        lessons.put(new)
    return pile


def _given(pile: Pile, name: str, class_of: Classes) -> Iterator[Lesson]:
    """A note with a "label" is an answer. Its "given" is the label as a file last had it."""
    copies: Counter[str] = Counter()
    labelled = [own for own in pile.documents if own.labels and has_words(own.text)]
    for document in Random(0).sample(labelled, len(labelled)):  # a file may be sorted by class
        labels = [class_of(own, document.line) for own in document.labels]
        label, identity = labels if labels[1:] else labels[0], identity_of(document.text)
        lesson = blank_lesson(id_of(identity, copies[identity]), pile.read(document), "drawn")
        yield lesson._replace(label=label, note={"id": document.id, "given": label})
        copies[identity] += 1
    for entry in read_log(name):
        if not entry.get("served") and identity_of(entry["text"]) not in copies:
            label, asked = class_of(entry["label"], 0), entry.get("asked")
            source: Any = asked if asked in ("drawn", "sought") else "picked"
            lesson = blank_lesson(id_of(entry["text"]), pile.read(document_of(entry)), source)
            yield lesson._replace(label=label, note=entry | {"given": label})


class Pool:
    """The loop's student."""

    def __init__(self, service: Service, pile: Pile, name: str, seed: int) -> None:
        self._service, self.pile, self._name, self.read = service, pile, name, pile.read
        self._answers: dict[str, Entry] = {}
        self._out: dict[str, Question] = {}  # asked, and not yet answered
        for page in service.lessons.pages():
            self._note(page)
        self._documents = {id_of(own.text): own for own in pile.documents if not own.labels}
        self._loop = Loop(self, pile.documents, seed)

    @property
    def model(self) -> Any:
        return self._service.model

    @property
    def log(self) -> list[Entry]:
        return [*self._answers.values()]

    def figures(self) -> dict[str, Any]:
        done = self._loop.progress()
        n_open = len(self._documents.keys() - self._answers.keys())
        counts = {"n_open": n_open, "n_doubtful": min(done.n_doubtful, n_open)}
        return counts | {"n_checked": done.n_checked, "n_wrong": done.n_wrong}

    def waiting(self, n: int, without: Collection[str] = ()) -> list[Waiting]:
        ids = [id for id in self._out if id not in without]
        while len(ids) < min(n, ROUND) and (question := self._loop.ask()):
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
        note = entry_of(question, "", missed=False) | {"served": True}
        return blank_lesson(id, self.read(document), question.asked, note)

    def _note(self, lessons: Sequence[Lesson]) -> None:
        for lesson in lessons:
            if lesson.note and "label" in lesson.note:
                entry = lesson.note | {"label": str(lesson.label)}
                if entry.get("served"):
                    entry["missed"] = lesson.guess != lesson.label
                entry.pop("given", None)
                self._answers[lesson.id] = entry
                self._out.pop(lesson.id, None)

    def close(self, ids: Collection[str]) -> None:
        """These have been given labels."""
        stored = (self._service.lessons.get(id) for id in ids if id in self._documents)
        self._note([*filter(None, stored)])

    def reopen(self, id: str) -> None:
        if (entry := self._answers.pop(id, None)) and id in self._documents:
            asked = entry.get("asked", "picked")
            self._out = {id: Question(self._documents[id], asked, entry.get("sought"))} | self._out

    def write_log(self) -> None:
        """So that `cautious label` can go on from here."""
        if self._answers or read_log(self._name):
            write_log(self._name, self.log)
