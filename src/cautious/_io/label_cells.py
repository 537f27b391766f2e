"""The labels or tags in one cell, in the shapes that people and labelling tools write."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .table import TypedCell, as_cell, clean_label, listed, quoted, typed_cell, value_of

NO_TAGS_CELLS = "[]", "-"  # a blank cell is unlabelled, so having no tags must be said
TAG_SEPARATORS = "|;"
BY_POSITION = (
    "may be a 0 or 1 for each tag, which does not name them; write the tags' names, or give each "
    "tag a column and list those with --label"
)
_LONGEST_LITERAL = 100_000  # characters, for Python's parser
_NUMPY_NUMBERS = re.compile(r"\[[\d.\s]+\]")  # NumPy prints an array without commas
#: The keys under which an object holds its labels, in order of preference.
_LABEL_KEYS = "choices", "labels", "label", "tags", "name", "value", "result"
#: The keys under which an object names the person whose labels it holds.
_ANNOTATOR_KEYS = (
    *("annotator", "annotator_id", "_annotator_id", "completed_by", "created_by"),
    *("user", "user_id", "username", "worker", "worker_id"),
)
_FLAG_OF_WORD = dict.fromkeys(("true", "yes", "y", "x"), True) | dict.fromkeys(
    ("false", "no", "n"), False
)


class TiedVoteError(ValueError):
    """A row's annotators disagree, and no label wins."""


def flag_in(cell: str) -> bool | None:
    """Return whether a cell says yes or no, in words or as 1 and 0, or None if it says neither."""
    try:
        number = float(cell)
    except ValueError:
        return _FLAG_OF_WORD.get(cell.strip().lower())
    return bool(number) if number in (0, 1) else None


def labels_in(
    cell: str, *, are_tags: bool, separators: str = TAG_SEPARATORS
) -> tuple[str, ...] | None:
    """Return a cell's distinct labels, or None if the row is unlabelled.

    The labels of several annotators are put to a vote, which raises `TiedVoteError` for a tie.

    >>> labels_in('{"choices": ["a", "b"]}', are_tags=True), labels_in("a|b", are_tags=False)
    (('a', 'b'), ('a|b',))
    """
    text = cell.strip()
    if not text:
        return None
    if (nested := _nested_value(cell, are_tags=are_tags)) is not None:
        with _refusing_deep_nesting():
            parts = _names_in(value_of(nested), are_tags)
    elif are_tags and text in NO_TAGS_CELLS:
        parts = []
    else:
        parts = re.split(f"[{re.escape(separators)}]", cell) if are_tags else [cell]
    if parts is None:
        return None
    names = list(filter(None, map(clean_label, parts)))
    labels = tuple(dict.fromkeys(names))
    if len(labels) < len(names) and _are_bits(labels):
        raise ValueError(f"{quoted(text)} {BY_POSITION}")
    return labels if labels or are_tags else None


def flags_in(cell: str) -> dict[str, bool | None] | None:
    """Return each label's yes, no or null, if the cell is an object that maps them so.

    >>> flags_in('{"a": 1.0, "b": null}')
    {'a': True, 'b': None}
    """
    if not cell.lstrip().startswith("{"):
        return None
    with _refusing_deep_nesting():
        value = value_of(_nested_value(cell, are_tags=True))
    while isinstance(value, dict) and (flags := _flags_of(value)) is None:
        value = value.get(_label_key(value))
    return flags if isinstance(value, dict) else None


def _nested_value(cell: str, *, are_tags: bool) -> Any:
    """Return the list or object in a cell, or None. A single label may be written in brackets."""
    if isinstance(cell, TypedCell) and isinstance(cell.value, list | dict):
        return cell.value
    text = cell.strip()
    return _parse(text) if are_tags or text.startswith(("{", "[{")) else None


def _are_bits(names: Iterable[str]) -> bool:
    return {name.lower().rstrip(".0") for name in names} <= {"", "1", "true", "false"}


def _parse(text: str) -> Any:
    """Return a collection that is written as JSON, or as pandas does in CSV, or else None."""
    if text[0] + text[-1] not in ("[]", "{}", "()") or len(text) > _LONGEST_LITERAL:
        return None
    if _NUMPY_NUMBERS.fullmatch(text):
        return text[1:-1].split()
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = parse(re.sub(r"'\s+'", "', '", text))  # NumPy leaves out the commas
            if isinstance(value, set):
                return sorted(value, key=str)
            return value if isinstance(value, list | tuple | dict) else None
    return None


@contextmanager
def _refusing_deep_nesting() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise ValueError("the label is nested too deeply") from None


def _names_in(value: Any, are_tags: bool) -> list[str] | None:
    """Return the names at any depth of a value, or None if it holds no annotation."""
    if isinstance(value, dict):
        return _names_in_object(value, are_tags)
    if not isinstance(value, list | tuple):
        return None if value is None else [as_cell(value)]
    if any(isinstance(item, list | tuple) for item in value):
        raise ValueError("a label is a list within a list, not a string or a number")
    if any(isinstance(item, float) and 0 < item < 1 for item in value):
        raise ValueError("the labels are a list of scores; write the names of the right ones")
    if any(isinstance(item, dict) for item in value):
        ballots = _by_annotator(value, are_tags)
        return _winners(ballots, are_tags) if ballots else None
    return list(map(as_cell, value))


def _by_annotator(items: Iterable[Any], are_tags: bool) -> list[list[str]]:
    """Return each annotator's names. Items that do not say whose they are count as one person's."""
    ballots: dict[Any, dict[str, None]] = {}
    for position, item in enumerate(items):
        fields = item if isinstance(item, dict) else {}
        names = None if _is_without_label(fields) else _names_in(item, are_tags)
        if names is None or not (names or are_tags):
            continue
        who = (str(fields[key]) for key in _ANNOTATOR_KEYS if fields.get(key) is not None)
        annotator = next(who, position if "result" in fields else None)
        ballots.setdefault(annotator, {}).update(dict.fromkeys(map(clean_label, names)))
    return [list(names) for names in ballots.values()]


def _is_without_label(fields: dict[Any, Any]) -> bool:
    """Return whether an annotation was skipped, or is a form's other field, such as a note."""
    if "from_name" in fields:
        return not (isinstance(fields.get("value"), dict) and _label_key(fields["value"]))
    return bool(fields.get("was_cancelled")) or fields.get("result") == []


def _winners(ballots: list[list[str]], are_tags: bool) -> list[str]:
    """Return the labels that over half of the annotators gave. Each tag has a vote of its own."""
    votes = Counter(name for names in ballots for name in names)
    winners = [name for name, count in votes.items() if 2 * count > len(ballots)]
    is_tied = len(ballots) / 2 in votes.values() if are_tags else not winners
    if is_tied:
        raise TiedVoteError("its annotators disagree, and no label has a majority")
    return winners


def _label_key(record: dict[Any, Any]) -> str | None:
    return next((key for key in _LABEL_KEYS if record.get(key) is not None), None)


def _flags_of(record: dict[Any, Any]) -> dict[str, bool | None] | None:
    """Return the flags of an object that maps each label to 0, 1 or null, or else None."""
    filled = {name: value for name, value in record.items() if value is not None}
    flags = {
        name: None if isinstance(value, list | dict) else flag_in(str(value))
        for name, value in filled.items()
    }
    if not flags or None in flags.values():
        return None
    if _label_key(record):  # which may be a label's name too
        are_numbers = all(isinstance(value, int | float) for value in filled.values())
        if not are_numbers or len(filled) == 1 or not filled.keys().isdisjoint(_ANNOTATOR_KEYS):
            return None
    return {clean_label(str(name)): flags.get(name) for name in record}


def _names_in_object(record: dict[Any, Any], are_tags: bool) -> list[str] | None:
    """Read an object that maps each label to 0 or 1, or that has them under a usual key."""
    filled = {str(key): value for key, value in record.items() if value is not None}
    if not filled:
        return None
    if flags := _flags_of(record):
        return [name for name, flag in flags.items() if flag]
    if label_key := _label_key(record):
        return _names_in(record[label_key], are_tags)
    if all(isinstance(value, int | float) for value in filled.values()):
        raise ValueError("the labels have scores other than 0 and 1, so they may be predictions")
    raise ValueError(
        f"the label is an object with the keys {listed(list(filled))}; in JSON, name the one that "
        "holds it, as in --label COLUMN.KEY"
    )


def tags_cell(tags: Iterable[Any]) -> TypedCell:
    """Return the cell that `labels_in` reads as these tags."""
    names = [str(tag) for tag in tags]
    text = "|".join(names)
    with suppress(ValueError):
        if text.isprintable() and labels_in(text, are_tags=True) == tuple(names):
            return typed_cell(text, names)
    return typed_cell(json.dumps(names, ensure_ascii=False), names)
