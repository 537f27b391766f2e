"""A pool's questions, and what the labelling loop remembers of their answers."""

from typing import Any, Literal, NamedTuple, TypeAlias

from .._features.hashing import words_of
from .._io.documents import Document

#: An answered question. It has an "id", a "label" and a "text", and for a model of several columns
#: the row's "cells". Unless an early release wrote it, it also has how the row was sampled
#: ("asked"), any class that was "sought", and whether the model's prediction "missed".
Entry: TypeAlias = dict[str, Any]

#: How a row was chosen: by active, random or rare-class sampling. These names are stored.
Sampling: TypeAlias = Literal["picked", "drawn", "sought"]

#: A text of more characters than this is assumed to have a word, which saves splitting it.
_LONGEST_WORDLESS = 1000


class Question(NamedTuple):
    """A row that a person is asked to label."""

    document: Document
    sampling: Sampling
    sought_class: str | None = None  # under rare-class sampling
    probability: float | None = None  # with which it was drawn, under random sampling


def text_key(text: str) -> str:
    """Return what identifies a text: its words, so that its file can be sorted or saved again."""
    return " ".join(text.split())


def has_words(text: str) -> bool:
    return len(text) > _LONGEST_WORDLESS or bool(words_of(text))


def make_entry(question: Question, label: str, *, missed: bool) -> Entry:
    document = question.document
    entry: Entry = {"id": document.id, "label": label, "text": document.text}
    if document.cells:
        entry["cells"] = document.cells
    entry["asked"] = question.sampling
    entry["missed"] = missed
    if question.sought_class:
        entry["sought"] = question.sought_class
    return entry
