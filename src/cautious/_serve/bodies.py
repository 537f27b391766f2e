"""Reading a request's JSON, within stated limits."""

import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from .._io.table import LONGEST_NAME, clean_label, quoted
from ..kernels._checks import MAX_VALUE
from .forms import Form
from .refusals import Refusal

MOST_BYTES, MOST_ITEMS, MOST_FIELDS, LONGEST_ID = 2**22, 1000, 1000, 200
_RESERVED = "id", "label", "volunteered"
_TOO_DEEP = "is nested too deeply: a field holds a string, a number, true, false or null"
T = TypeVar("T")


class Given(NamedTuple):
    """A label. It has an id, a text or record, or both."""

    id: str | None
    x: Any
    label: Any
    is_volunteered: bool


def parsed(body: bytes | bytearray) -> Any:
    try:
        return json.loads(body)
    except RecursionError:
        raise Refusal(f"the body {_TOO_DEEP}") from None
    except UnicodeDecodeError:
        raise Refusal("the body is not UTF-8", 400) from None
    except ValueError as error:
        raise Refusal(f"the body is not JSON: {error}", 400) from None


def each(content: Any, read: Callable[[Any], T]) -> list[T]:
    """Read one item, or a list of them."""
    if type(content) is not list:
        return [read(content)]
    if len(content) > MOST_ITEMS:
        raise Refusal(f"the batch has {len(content):,} items; the limit is {MOST_ITEMS:,}", 413)
    found: list[T] = []
    try:
        for item in content:
            found.append(read(item))
    except Refusal as refusal:
        raise Refusal(f"item {len(found)}: {refusal}", refusal.status) from None
    return found


def _fields(item: Any, reserved: Iterable[str]) -> Any:
    """An object's other fields, or the text if that is all."""
    if type(item) is list:
        raise Refusal(f"the body {_TOO_DEEP}")
    if type(item) is not dict:
        raise Refusal('give an object, such as {"text": "..."}, or a list of them')
    if len(item) > MOST_FIELDS:
        raise Refusal(f"the record has {len(item):,} fields; the limit is {MOST_FIELDS:,}", 413)
    fields = {name: value for name, value in item.items() if name not in reserved}
    for name, value in fields.items():
        if type(value) in (list, dict):
            raise Refusal(f"the field {quoted(name)} {_TOO_DEEP}")
        if type(value) in (int, float) and not abs(value) <= MAX_VALUE:
            raise Refusal(f"the field {quoted(name)} is NaN, or over the limit of {MAX_VALUE:g}")
    return fields["text"] if len(fields) == 1 and type(fields.get("text")) is str else fields


def read_x(item: Any, form: Form) -> Any:
    if not form.columns and type(item) is dict and len(item) == 1 and type(item.get("text")) is str:
        return item["text"]
    form.check(x := _fields(item, {*_RESERVED}.difference(form.columns or ())))
    return x


def read_id(id: Any) -> str:
    if type(id) not in (str, int) or not 0 < len(text := str(id)) <= LONGEST_ID:
        raise Refusal(f'"id" must be a string of 1 to {LONGEST_ID} characters, or an integer')
    if not text.isprintable():
        raise Refusal('"id" must be printable')
    return text


def read_given(item: Any, form: Form, *, are_tags: bool) -> Given:
    x, label = _fields(item, _RESERVED), item.get("label")
    id = None if item.get("id") is None else read_id(item["id"])
    if x != {}:
        form.check(x)
    elif id is None:
        raise Refusal('give the "id" of a decision, or else a text or record, with the "label"')
    if type(is_volunteered := item.get("volunteered", False)) is not bool:
        raise Refusal('"volunteered" must be true or false')
    if label is None:
        raise Refusal('"label" is missing; DELETE /labels/{id} takes one back')
    if are_tags:
        if len(tags := label if type(label) is list else [label]) > MOST_FIELDS:
            raise Refusal(f"there are {len(tags):,} tags; the limit is {MOST_FIELDS:,}", 413)
        label = [*map(_read_class, tags)]
    elif type(label) is list:
        raise Refusal('"label" is a list, but the model gives one class; --tags makes a tagger')
    else:
        label = _read_class(label)
    return Given(id, None if x == {} else x, label, is_volunteered)


def _read_class(label: Any) -> Any:
    if type(label) is float and label.is_integer():
        label = int(label)
    if type(label) is str and 0 < len(clean_label(label)) <= LONGEST_NAME:
        return label
    if type(label) is bool or (type(label) is int and abs(label) < 2**63):
        return label
    kinds = f"a string of 1 to {LONGEST_NAME:,} characters, an integer of 64 bits, true or false"
    raise Refusal(f"a label must be {kinds}")
