"""Write the tables of tokenizer 2, for the Python backend and for C.

``python -m tools.make_tables`` needs Python 3.11, whose Unicode is the pinned one. Saved models
depend on what it writes, so other rules or a newer Unicode would make a new tokenizer.
"""

import itertools
import json
import textwrap
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from cautious.kernels._characters import PINNED_UNICODE, Kind
from cautious.kernels._reference.text.terms import negation_keys
from cautious.kernels._unicode import UNSPACED_RANGES

ROOT = Path(__file__).resolve().parents[1]
CODES = range(0x110000)
PLANES_IN_USE = range(0x40000), range(0xE0000, 0xE01F0)  # the rest are empty or private
BLOCK = 128  # code points. Blocks that are alike are stored once
#: As in csrc/text/fold.c: an entry from here on points into the folded codes, and this bit marks
#: the last code of a character.
FIRST_FOLDED = 2048
LAST_OF_FOLDED = 1 << 21
NEGATION_BITS = 8  # of a slot in the table of negations

Ranges = Iterable[tuple[int, int]]
#: Where later versions of Unicode put their pictures and their Han characters.
FUTURE_PICTURES = (0x2000, 0x2BFF), (0x1F000, 0x1FBFF)
FUTURE_HAN = ((0x20000, 0x3FFFF),)
SELECTORS = (0xFE00, 0xFE0F), (0xE0100, 0xE01EF)  # of a variant, which changes only the look
OPTIONAL_MARKS = (0x0590, 0x074F), (0x0870, 0x08FF), (0xFB1E, 0xFB1E)  # Hebrew, Arabic and Syriac
KANA = (0x3040, 0x30FF)
HANGUL = (0xAC00, 0xD7A3)
TATWEEL = "\u0640"
ZERO_WIDTH_SPACE = "\u200b"
IOTA_SUBSCRIPT = "\u0345"
DOTLESS_I = "\u0131"


def is_in(character: str, ranges: Ranges) -> bool:
    return any(low <= ord(character) <= high for low, high in ranges)


def is_ignored(character: str) -> bool:
    """Return whether a character changes only how a word looks, so that folding drops it."""
    category = unicodedata.category(character)
    if category == "Mn":
        return is_in(character, SELECTORS + OPTIONAL_MARKS)
    return character == TATWEEL or (category == "Cf" and character != ZERO_WIDTH_SPACE)


def folded(character: str) -> str:
    """Return the NFKD form, without case, optional marks or other scripts' digits."""
    parts = unicodedata.normalize("NFKD", character)
    if is_in(character, [KANA, HANGUL]) and unicodedata.normalize("NFC", parts) == character:
        return character  # a syllable stays one character
    lower = parts.replace(IOTA_SUBSCRIPT, "").casefold().replace(DOTLESS_I, "i")
    kept = (part for part in unicodedata.normalize("NFKD", lower) if not is_ignored(part))
    return "".join(str(unicodedata.decimal(part, part)) for part in kept)


def kind_of(character: str) -> Kind:
    """Return a character's kind. An unassigned one has the kind that it is likely to get."""
    category = unicodedata.category(character)
    if unicodedata.combining(character):
        return Kind.MARK
    if category == "Cn" and ord(character) in PLANES_IN_USE[0]:
        category = "So" if is_in(character, FUTURE_PICTURES) else "Lo"
    if category in ("So", "Sc", "Sm") and not character.isascii():
        return Kind.PICTURE
    if category[0] not in "LMN":
        return Kind.SEPARATOR
    return Kind.UNSPACED if is_in(character, UNSPACED_RANGES + FUTURE_HAN) else Kind.SPACED


def c_array(declaration: str, values: Iterable[int]) -> str:
    lines = textwrap.wrap(" ".join(f"{value}," for value in values), 120)
    packed = "\n".join(lines).replace(", ", ",")
    return f"static const {declaration} = {{\n{packed}\n}};\n"


def c_header(title: str, *parts: str) -> str:
    heading = f"/* {title}\n * Written by tools/make_tables.py. */\n/* clang-format off */\n"
    return "\n".join([heading + "#include <stdint.h>\n", *parts])


def characters_in_c(classes: list[tuple[Kind, int]], changes: dict[str, str]) -> str:
    """Return characters.h, from each code point's kind and combining class, and the foldings."""
    entries = [kind + 8 * order for kind, order in classes]
    starts = {"": FIRST_FOLDED}
    codes = [0]
    for character, parts in changes.items():
        if parts not in starts:
            starts[parts] = FIRST_FOLDED + len(codes)
            codes += [*map(ord, parts[:-1]), ord(parts[-1]) + LAST_OF_FOLDED]
        entries[ord(character)] = starts[parts]
    blocks = [tuple(entries[start : start + BLOCK]) for start in CODES[::BLOCK]]
    numbers = {block: number for number, block in enumerate(dict.fromkeys(blocks))}
    voiced = (
        unicodedata.normalize("NFC", chr(code) + mark)
        for mark in "\u3099\u309a"
        for code in range(KANA[0], KANA[1] + 1)
    )
    return c_header(
        f"What fold.c knows of Unicode {PINNED_UNICODE}.",
        c_array("uint8_t cts_character_blocks[]", map(numbers.__getitem__, blocks)),
        c_array("uint16_t cts_character_entries[]", itertools.chain(*numbers)),
        c_array("int32_t cts_folded_codes[]", codes),
        c_array("uint16_t cts_voiced_kana[]", (ord(v) if len(v) == 1 else 0 for v in voiced)),
    )


def negations_in_c() -> str:
    """Return negations.h, with the first multiplier that gives each key a different slot."""
    keys = np.array(sorted(negation_keys()), np.uint32)
    for multiplier in itertools.count(1, 2):
        slots = keys * np.uint32(multiplier) >> 32 - NEGATION_BITS
        if len(set(slots.tolist())) == len(keys):
            break
    table = np.full(2**NEGATION_BITS, -1)
    table[slots] = keys
    return c_header(
        "The keys of the words that negate, each in the slot that it hashes to.",
        f"#define CTS_NEGATION_MULTIPLIER {multiplier}u",
        f"#define CTS_NEGATION_SHIFT {32 - NEGATION_BITS}\n",
        c_array("int32_t cts_negations[]", table.tolist()),
    )


def tables() -> dict[Path, str]:
    """Return the text of each generated file."""
    if unicodedata.unidata_version != PINNED_UNICODE:
        raise SystemExit(f"this needs Unicode {PINNED_UNICODE}, which Python 3.11 has")
    classes = [(Kind.SEPARATOR, 0)] * len(CODES)
    changes = {}
    for code in itertools.chain(*PLANES_IN_USE):
        character = chr(code)
        classes[code] = kind_of(character), unicodedata.combining(character)
        if (parts := folded(character)) != character:
            changes[character] = parts
    starts = [code for code in CODES if code == 0 or classes[code] != classes[code - 1]]
    ranges = [(code, *classes[code]) for code in starts]
    for_python = json.dumps({"ranges": ranges, "folded": changes}, separators=(",", ":"))
    return {
        ROOT / "src/cautious/kernels/_characters.json": for_python + "\n",
        ROOT / "csrc/text/characters.h": characters_in_c(classes, changes),
        ROOT / "csrc/text/negations.h": negations_in_c(),
    }


if __name__ == "__main__":
    for path, text in tables().items():
        path.write_text(text, "ascii", newline="\n")
