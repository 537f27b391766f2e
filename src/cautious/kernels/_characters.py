"""The Unicode tables of tokenizer 2, which tools/make_tables.py writes.

They are pinned to one version of Unicode, so that a text has the same terms in every Python.
"""

import json
from enum import IntEnum
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._unicode import MAX_CHARACTERS

PINNED_UNICODE = "14.0.0"
#: No shorter text can pass the limit, since no character folds to more than 18.
SAFE_CHARACTERS = MAX_CHARACTERS // 18
#: The characters that are measured at once, which bounds the temporary arrays.
_SLICE = 2**20


class Kind(IntEnum):
    """The kinds of character, as in csrc/text/fold.c. A mark has a combining class."""

    SEPARATOR, SPACED, UNSPACED, PICTURE, MARK = range(5)


class Characters(NamedTuple):
    """What each code point is, and what it becomes."""

    kinds: NDArray[np.uint8]
    orders: NDArray[np.uint8]  # combining classes, by which a letter's marks are sorted
    folded: dict[str, str]  # only the characters that change; the results fold to themselves


@cache
def characters() -> Characters:
    """Return the tables, which are read on first use."""
    table = json.loads((files(__package__) / "_characters.json").read_bytes())
    starts, kinds, orders = np.transpose(table["ranges"])
    sizes = np.diff(starts, append=0x110000)
    return Characters(
        kinds.astype(np.uint8).repeat(sizes), orders.astype(np.uint8).repeat(sizes), table["folded"]
    )


@cache
def _lengths() -> NDArray[np.uint8]:
    """Return the length of each code point once it is folded, not counting the marks it gains."""
    _, orders, folded = characters()
    lengths = np.ones(len(orders), np.uint8)
    for character, parts in folded.items():
        letters = [part for part in parts if not orders[ord(part)]]
        lengths[ord(character)] = max(len(letters), 1)
    return lengths


def check_growth(text: str, name: str = "a text") -> None:
    """Refuse a text that would pass the limit once normalized, before it takes the memory."""
    if len(text) <= SAFE_CHARACTERS or text.isascii():
        return
    length = 0
    for start in range(0, len(text), _SLICE):
        codes = text[start : start + _SLICE].encode("utf-32-le", "surrogatepass")
        length += int(_lengths()[np.frombuffer(codes, np.uint32)].sum())
    if length > MAX_CHARACTERS:
        raise ValueError(
            f"{name} has {length:,} characters once normalized; the limit is {MAX_CHARACTERS:,}"
        )
