"""What tokenizer 1 knows about Unicode. All of it comes from Python's own tables."""

import unicodedata

import numpy as np

#: The tokenizer of new models. A saved model knows only its terms' hashes, so it keeps its own.
TOKENIZER_VERSION = 2
UNICODE_VERSION = unicodedata.unidata_version
#: The longest text. So many characters fold to under 1 GiB.
MAX_CHARACTERS = 30_000_000

#: The kinds of character, as in csrc/text/tokens.h.
NOT_LOOKED_UP, SEPARATOR, IGNORED, SPACED, UNSPACED, PICTURE = range(6)

_THAI_LAO_MYANMAR_KHMER = (0x0E00, 0x0EFF), (0x1000, 0x109F), (0x1780, 0x17FF)
_KANA = (0x3005, 0x3007), (0x3040, 0x30FF)
_HAN = (0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x323AF)
UNSPACED_RANGES = *_THAI_LAO_MYANMAR_KHMER, *_KANA, *_HAN  # scripts written without spaces

#: Each code point's `description`, looked up when a text first holds it.
CHARACTERS = np.zeros(0x110000, np.uint64)

#: The characters that are folded at once, and the most by which a slice grows to keep its marks.
_SLICE = 1024
_MAX_MARKS = 32


def kind_of(code: int) -> int:
    """Return the kind of a code point."""
    category = unicodedata.category(chr(code))
    if 0xFE00 <= code <= 0xFE0F or 0xE0100 <= code <= 0xE01EF or code in (0xAD, 0x200C, 0x200D):
        return IGNORED  # variation selectors, soft hyphens and joiners change only the look
    if category == "So":
        return PICTURE
    if category[0] not in "LMN":
        return SEPARATOR
    return UNSPACED if any(low <= code <= high for low, high in UNSPACED_RANGES) else SPACED


def _attaches(character: str) -> bool:
    """Return whether normalizing could join a character to the one before it."""
    first = unicodedata.normalize("NFKD", character)[0]
    is_vowel = "\u1160" <= first <= "\u11ff" or first == "\U00016d67"  # of Hangul and Kirat Rai
    return is_vowel or unicodedata.category(first)[0] == "M"


def fold(text: str) -> str:
    """Return the text in NFKC, without letter case.

    Python sorts a run of marks in quadratic time, so a long text is folded in slices.
    """
    parts = []
    start = 0
    while start < len(text):
        stop = start + _SLICE
        while stop < min(len(text), start + _SLICE + _MAX_MARKS) and _attaches(text[stop]):
            stop += 1
        lower = unicodedata.normalize("NFKC", text[start:stop]).casefold()
        parts.append(unicodedata.normalize("NFKC", lower))
        start = stop
    return "".join(parts)


def description(code: int) -> int:
    """Return a `cts_character` of csrc/text/tokens.h, as a little-endian integer.

    With it, C folds most texts itself. Only the first byte is set for a character that C cannot
    fold: one that joins its neighbour, or whose folded form is long or of several kinds.
    """
    kind = kind_of(code)
    character = chr(code)
    folded = fold(character)
    folded_kinds = {kind_of(ord(part)) for part in folded}
    if len(folded_kinds) != 1 or _attaches(character):
        return kind
    folded_kind = folded_kinds.pop()
    data = b""
    if folded_kind != SEPARATOR:
        data = folded.encode()
        is_too_long = len(data) > min(4, 2 * len(character.encode()))
        if is_too_long or (len(folded) > 1 and folded_kind != SPACED):
            return kind
    return int.from_bytes(bytes([kind, folded_kind, len(data), 0]) + data, "little")
