"""The label log: the labels that a person gave, as JSON Lines in a file beside the model."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from .._features.hashing import words_of
from .._io.documents import Document
from .._io.outputs import writing

#: A line of the log. It has an "id", a "label" and a "text", and for a model of several columns
#: the row's "cells". Unless an earlier release wrote it, it also has how the row was sampled
#: ("asked"), any class that was "sought", and whether the model's prediction "missed".
LogEntry: TypeAlias = dict[str, Any]

#: How a row was chosen: by active, random or rare-class sampling. These names are stored.
Sampling: TypeAlias = Literal["picked", "drawn", "sought"]

#: A text of more characters than this is assumed to have a word, which saves splitting it.
_LONGEST_WORDLESS = 1000


class Question(NamedTuple):
    """A row that a person is asked to label."""

    document: Document
    sampling: Sampling
    sought_class: str | None = None  # under rare-class sampling


def text_key(text: str) -> str:
    """Return what identifies a text: its words, so that its file can be sorted or saved again."""
    return " ".join(text.split())


def has_words(text: str) -> bool:
    return len(text) > _LONGEST_WORDLESS or bool(words_of(text))


def log_path(model_path: str) -> str:
    return f"{model_path}.labels.jsonl"


def database_path(model_path: str) -> Path:
    """Return where a service keeps the model's labels. Links to one model share one database."""
    if Path(model_path).is_symlink():
        model_path = str(Path(model_path).resolve())
    return Path(f"{model_path}.sqlite")


def make_entry(question: Question, label: str, *, missed: bool) -> LogEntry:
    document = question.document
    entry: LogEntry = {"id": document.id, "label": label, "text": document.text}
    if document.cells:
        entry["cells"] = document.cells
    entry["asked"] = question.sampling
    entry["missed"] = missed
    if question.sought_class:
        entry["sought"] = question.sought_class
    return entry


def entry_document(entry: LogEntry) -> Document:
    """Return an entry's row, without its label."""
    return Document(0, "", entry["text"], (), entry.get("cells", {}))


def read_log(model_path: str) -> list[LogEntry]:
    """Return the entries of a model's log, oldest first. A model that has no log has none."""
    path = Path(log_path(model_path))
    if not path.exists():
        return []
    entries = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            entry: Any = json.loads(line) if line.strip() else {}
        except ValueError:
            entry = None
        if _is_entry(entry):
            entries.append(entry)
        elif entry != {}:
            raise ValueError(f"{path} line {number}: not an answer that cautious wrote")
    return entries


def _is_entry(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    cells = entry.get("cells", {})
    if not isinstance(cells, dict):
        return False
    values = [entry.get("text"), entry.get("label"), entry.get("sought", ""), *cells.values()]
    return all(isinstance(value, str) for value in values)


def write_log(model_path: str, entries: Iterable[LogEntry]) -> None:
    """Replace a model's log, atomically."""
    with writing(log_path(model_path)) as file:
        file.writelines(f"{json.dumps(entry)}\n".encode() for entry in entries)
