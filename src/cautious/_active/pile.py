"""Every row of a pile with its label: the one that was given, or else the model's guess."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

from .._io.documents import Document
from .._io.outputs import ResultRow, Results
from .log import identity_of
from .loop import Student, judged

_ROWS_AT_ONCE = 1000


def write_pile(
    results: Results,
    student: Student,
    rows: Sequence[Document],
    documents: Sequence[Document],
    answers: Mapping[str, Any],
) -> None:
    """`rows` are the `documents` as the file has them, and `answers` go by a text's identity."""
    blank = [d for d in documents if not d.labels and identity_of(d.text) not in answers]
    guesses = _guesses(student, blank)
    results.begin()
    for row, document in zip(rows, documents, strict=True):
        if (identity := identity_of(document.text)) in answers or document.labels:
            results.given(row.id, document.labels or [answers[identity]], row.cells)
        else:
            results.guessed(row.id, next(guesses), row.cells)


def _guesses(student: Student, documents: Sequence[Document]) -> Iterator[ResultRow]:
    if not (classes := [*student.model._class_sizes()]):
        yield from repeat(ResultRow(None, 0, True, {}))
    found = judged(student, documents)
    doubts = repeat(True) if found is None else iter(found.abstained.tolist())
    for start in range(0, len(documents), _ROWS_AT_ONCE):
        X = [*map(student.read, documents[start : start + _ROWS_AT_ONCE])]
        for shares in student.model.predict_proba(X):
            yield ResultRow(classes[shares.argmax()], shares.max(), next(doubts), {})
