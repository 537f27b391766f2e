"""The labels or tags in one cell, in the shapes that people and labelling tools write."""

import ast
import json
import re
from collections.abc import Iterable
from contextlib import suppress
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
_FLAG_OF_WORD = dict.fromkeys(("true", "yes", "y", "x"), True) | dict.fromkeys(
    ("false", "no", "n"), False
)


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

    >>> labels_in('{"choices": ["a", "b"]}', are_tags=True), labels_in("a|b", are_tags=False)
    (('a', 'b'), ('a|b',))
    """
    text = cell.strip()
    if not text:
        return None
    if isinstance(cell, TypedCell) and isinstance(cell.value, list | dict):
        parts = _nested_names(cell.value)
    elif are_tags and text in NO_TAGS_CELLS:
        parts = []
    elif (are_tags or text.startswith(("{", "[{"))) and (nested := _parse(text)) is not None:
        parts = _nested_names(nested)
    else:
        parts = re.split(f"[{re.escape(separators)}]", cell) if are_tags else [cell]
    if parts is None:
        return None
    names = list(filter(None, map(clean_label, parts)))
    labels = tuple(dict.fromkeys(names))
    if len(labels) < len(names) and _are_bits(labels):
        raise ValueError(f"{quoted(text)} {BY_POSITION}")
    return labels if labels or are_tags else None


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


def _nested_names(value: Any) -> list[str] | None:
    try:
        return _names_in(value_of(value))
    except RecursionError:
        raise ValueError("the label is nested too deeply") from None


def _names_in(value: Any) -> list[str] | None:
    """Return the names at any depth of a value, or None if it holds no annotation."""
    if isinstance(value, dict):
        return _names_in_object(value)
    if not isinstance(value, list | tuple):
        return None if value is None else [as_cell(value)]
    if any(isinstance(item, list | tuple) for item in value):
        raise ValueError("a label is a list within a list, not a string or a number")
    if any(isinstance(item, float) and 0 < item < 1 for item in value):
        raise ValueError("the labels are a list of scores; write the names of the right ones")
    if any(isinstance(item, dict) for item in value):
        annotations = [names for names in map(_names_in, value) if names]
        return list(dict.fromkeys(name for names in annotations for name in names)) or None
    return list(map(as_cell, value))


def _names_in_object(record: dict[Any, Any]) -> list[str] | None:
    """Read an object that maps each label to 0 or 1, or that has them under a usual key."""
    filled = {str(key): value for key, value in record.items() if value is not None}
    if not filled:
        return None
    label_key = next((key for key in _LABEL_KEYS if key in filled), None)
    are_numbers = all(isinstance(value, int | float) for value in filled.values())
    flags = {
        name: None if isinstance(value, list | dict) else flag_in(str(value))
        for name, value in filled.items()
    }
    if None not in flags.values() and (not label_key or (are_numbers and len(filled) > 1)):
        return [name for name, flag in flags.items() if flag]
    if label_key:
        return _names_in(filled[label_key])
    if are_numbers:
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
