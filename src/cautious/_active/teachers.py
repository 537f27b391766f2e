"""Asking any teacher: a callable from a list of rows to a list of labels."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .._utils.labels import labels_of
from .._utils.values import as_list
from .chat_teacher import ChatTeacher

Teacher: TypeAlias = Callable[[list[Any]], Any]

#: A callable gets this many rows at a time, which is the most that a kill can lose.
_ROWS_PER_CALL = 32


def names_of(teacher: Teacher) -> tuple[str, str]:
    """Return a teacher's name for people, and all that its answers are known to depend on."""
    if isinstance(teacher, ChatTeacher):
        return teacher.model, teacher._identity
    return "teacher", ""


def ask(
    teacher: Teacher, rows: Sequence[Any], keep: Callable[[Sequence[int], Sequence[Any]], object]
) -> None:
    """Pass the positions of rows, and their labels, to `keep` as soon as the teacher gives them."""
    if isinstance(teacher, ChatTeacher):
        teacher._ask(rows, lambda position, label: keep([position], [label]))
        return
    for start in range(0, len(rows), _ROWS_PER_CALL):
        asked = list(rows[start : start + _ROWS_PER_CALL])
        positions = range(start, start + len(asked))
        answers = as_list(teacher(asked), "the teacher's result")
        if len(answers) != len(positions):
            raise ValueError(
                f"the teacher got {len(positions)} rows, and returned {len(answers)} labels; it "
                "must return one for each, with None for no answer"
            )
        labels = {}
        error = None
        for position, answer in zip(positions, answers, strict=True):
            try:
                labels[position] = _label_in(answer)
            except ValueError as problem:
                error = problem
        keep(list(labels), list(labels.values()))  # they are paid for, whatever the others are
        if error:
            raise error


def as_class(label: Any) -> Any:
    """Return 3 for 3.0, which is what pandas makes of integers beside a blank."""
    return int(label) if type(label) is float else label


def _label_in(answer: Any) -> Any:
    """Return the one class that an answer is, or else None."""
    labels = labels_of(answer)
    if len(labels) != 1:
        return None
    if not isinstance(labels[0], str | int | float):
        raise ValueError(f"a teacher's label must be a string or an integer, not {answer!r:.50}")
    return as_class(labels[0])
