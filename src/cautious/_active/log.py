"""The log of a person's answers, which lies beside a model."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from .._features.hashing import words_of
from .._io.documents import Document
from .._io.outputs import writing

#: An answer: an id, a label and a text, and for a model of several columns the row's cells.
#: Unless an earlier release wrote it, it also has how it was "asked", any class that was "sought",
#: and whether the model's guess "missed".
Entry: TypeAlias = dict[str, Any]


class Question(NamedTuple):
    document: Document
    asked: Literal["picked", "drawn", "sought"]
    sought: str | None = None


def identity_of(text: str) -> str:
    """A text is known by its words, so that its file can be sorted or saved again."""
    return " ".join(text.split())


def has_words(text: str) -> bool:
    return bool(words_of(text[:1000]) or text[1000:])


def log_of(model: str) -> str:
    return f"{model}.labels.jsonl"


def database_of(model: str) -> Path:
    """Where a service keeps the model's labels. Links to one model lead to one database."""
    return Path(f"{Path(model).resolve() if Path(model).is_symlink() else model}.sqlite")


def entry_of(question: Question, label: str, *, missed: bool) -> Entry:
    document, asked, sought = question
    entry: Entry = {"id": document.id, "label": label, "text": document.text}
    entry |= {"cells": document.cells} if document.cells else {}
    return entry | {"asked": asked, "missed": missed} | ({"sought": sought} if sought else {})


def document_of(entry: Entry) -> Document:
    return Document(0, "", entry["text"], (), entry.get("cells", {}))


def read_log(model: str) -> list[Entry]:
    path, entries = Path(log_of(model)), []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            entry: Any = json.loads(line) if line.strip() else {}
        except ValueError:
            entry = None
        match entry:
            case {"text": str(), "label": str()} if _is_whole(entry):
                entries.append(entry)
            case _ if entry != {}:
                raise ValueError(f"{path} line {number}: not an answer that cautious wrote")
    return entries


def _is_whole(entry: Entry) -> bool:
    if not isinstance(cells := entry.get("cells", {}), dict):
        return False
    return all(isinstance(own, str) for own in (*cells.values(), entry.get("sought", "")))


def write_log(model: str, entries: Iterable[Entry]) -> None:
    with writing(log_of(model)) as file:
        file.writelines(f"{json.dumps(entry)}\n".encode() for entry in entries)
