"""A file of texts, and the labels that it and the log of `cautious label` already have."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

from .._active.log import document_of, has_words, identity_of, read_log
from .._active.renames import following, settle
from .._io.documents import Document
from .._io.labels import Classes
from .adopting import learned_by
from .database import Database
from .lessons import Lesson, Lessons, blank_lesson
from .snapshots import Snapshots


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
    digest = hashlib.sha256(identity_of(text).encode(errors="surrogatepass"))
    return f"p{digest.hexdigest()[:20]}" + f"-{copy}" * bool(copy)


def take_in(pile: Pile, model: Any, name: str, database: Database, snapshots: Snapshots) -> Pile:
    """Store the labels of the file, and those given at the terminal, that are new or have changed.

    Returns the pile with its labels as the model now names them.
    """
    lessons, classes = Lessons(database), model._class_sizes()
    gone = {old: new for old, new in settle(name).items() if old not in map(str, classes)}
    pile = pile._replace(documents=following(gone, pile.name, pile.documents))
    new, undone = [], lessons.undone
    with database.durably():
        for lesson in {own.id: own for own in _given(pile, name, classes)}.values():
            if not (old := lessons.get(lesson.id)):
                new += [lesson] * (lesson.id not in undone)
            elif lesson.note.get("given") not in (None, (old.note or {}).get("given")):
                if old.label != lesson.label:
                    old = old._replace(label=lesson.label, in_base=False)
                    snapshots.outdate(old.position or 0)
                lessons.put([old._replace(note=(old.note or {}) | lesson.note)])
        pairs = zip(new, learned_by(model, new), strict=True)
        lessons.put(own._replace(in_base=learned >= own.labels) for own, learned in pairs)
    return pile


def _given(pile: Pile, name: str, classes: Collection[Any]) -> Iterator[Lesson]:
    """A note's "given" is the label as someone last wrote it in a file, which wins if it changes.

    A note that has a "label" is an entry of the log.
    """
    copies, class_of = Counter[str](), Classes(pile.name, classes)
    labelled = [own for own in pile.documents if own.labels and has_words(own.text)]
    for document in Random(0).sample(labelled, len(labelled)):  # a file may be sorted by class
        labels = [class_of(own, document.line) for own in document.labels]
        label, identity = labels if labels[1:] else labels[0], identity_of(document.text)
        lesson = blank_lesson(id_of(identity, copies[identity]), pile.read(document), "drawn")
        yield lesson._replace(label=label, note={"id": document.id, "given": label})
        copies[identity] += 1
    for entry in read_log(name):
        if identity_of(entry["text"]) not in copies:
            label, asked = class_of(entry["label"], 0), entry.get("asked")
            source: Any = asked if asked in ("drawn", "sought") else "picked"
            lesson = blank_lesson(id_of(entry["text"]), pile.read(document_of(entry)), source)
            is_edited = entry.get("served") != entry["label"]
            yield lesson._replace(label=label, note=entry | ({"given": label} if is_edited else {}))
