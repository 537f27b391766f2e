"""Tokens from text in any script.

Tokenizer 2 first folds a text to words, ASCII punctuation and spaces. Letters are decomposed and
lose their case. Only Hangul and kana are composed, since a syllable there is one character.
Tokenizer 1, which older saved models use, folds with Python's Unicode tables and finds no signs.
"""

import re
from functools import cache
from unicodedata import ucd_3_2_0  # which is the same in every Python

import numpy as np

from ... import _unicode
from ..._characters import Kind, characters, check_growth
from ..._unicode import TOKENIZER_VERSION, UNSPACED_RANGES

#: The marks kept on one letter, as in Unicode's stream-safe format.
MAX_MARKS = 30
_JAMO = re.compile("[\u1100-\u1112][\u1161-\u1175][\u11a8-\u11c2]?|[\uac00-\ud7a3][\u11a8-\u11c2]")

# The next patterns are compiled on first use: their wide ranges would add 10 ms to every import.
_LETTER = r"0-9a-z\x80-\U0010ffff"  # of folded text
_TOKEN = rf"""(?x)
    ( [{_LETTER}]+ (?: \+\+ | [+\#] (?![{_LETTER}]) )? )  # c, c++ and c#
    | (\$)+ | (%)+
    | ([:;]) [-']? ( [()] | [dp/] (?![{_LETTER}/]) )  # a face, which loses its nose
    | (<3) (?![{_LETTER}/])
    """
_UNSPACED = "".join(f"{chr(low)}-{chr(high)}" for low, high in UNSPACED_RANGES)
_TOKEN_1 = f"([{_UNSPACED}]+)|([^ {_UNSPACED}]+)"


def tokenize(text: str, tokenizer: int = TOKENIZER_VERSION) -> list[str]:
    """Return words, numbers, signs and pictures, or pairs of characters in a script without spaces.

    >>> tokenize("C++ costs $20 :-(")
    ['c++', 'costs', '$', '20', ':(']
    >>> tokenize("C++ costs $20 :-(", 1)
    ['c', 'costs', '20']
    """
    check_growth(text)
    if tokenizer == 1:
        return _tokenize_1(text)
    return ["".join(groups) for groups in re.findall(_TOKEN, fold(text))]


def fold(text: str) -> str:
    """Return the normal form of tokenizer 2, in which whatever is not ASCII is part of a word.

    >>> fold("\\u0130zmir \\uff04\\u0665\\u2026\\u6771\\u4eac\\u90fd").split()
    ['izmir', '$5...', '\u6771\u4eac', '\u4eac\u90fd']
    """
    if text.isascii():
        return text.lower()
    letter_with_marks, unspaced_run = _patterns()
    text = text.translate(_FOLDING_TABLE)
    text = _JAMO.sub(lambda match: ucd_3_2_0.normalize("NFC", match[0]), text)
    text = letter_with_marks.sub(_normalize_marks, f" {text}")
    return unspaced_run.sub(lambda match: f" {' '.join(_pairs(match[0]))} ", text)


class _FoldingTable(dict[int, str]):
    """A `str.translate` table that folds, blanks separators and sets pictures apart."""

    def __missing__(self, code: int) -> str:
        kinds, _, folded = characters()
        result = ""
        for part in folded.get(chr(code), chr(code)):
            if part.isascii():
                result += part
            elif kinds[ord(part)] == Kind.SEPARATOR:
                result += " "
            elif kinds[ord(part)] == Kind.PICTURE:
                result += f" {part} "
            else:
                result += part
        return self.setdefault(code, result)


_FOLDING_TABLE = _FoldingTable()


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return the patterns of a character with its marks, and of a run in an unspaced script."""
    marks = _ranges(Kind.MARK)
    unspaced = _ranges(Kind.UNSPACED)
    return re.compile(f"(?s)(.)([{marks}]+)"), re.compile(f"[{unspaced}][{unspaced}{marks}]*")


def _ranges(kind: Kind) -> str:
    """Return the characters of a kind, for the brackets of a regular expression."""
    edges = np.flatnonzero(np.diff(characters().kinds == kind, prepend=False, append=False))
    return "".join(f"{chr(start)}-{chr(stop - 1)}" for start, stop in edges.reshape(-1, 2).tolist())


def _normalize_marks(match: re.Match[str]) -> str:
    """Return a letter and the marks that it keeps, in their canonical order."""
    letter, marks = match.groups()
    kinds, orders, _ = characters()
    if kinds[ord(letter)] == Kind.SEPARATOR:
        return letter
    kept = []
    for mark in marks:
        if "\u3040" <= letter <= "\u30ff" and mark in "\u3099\u309a":  # kana, and a voicing mark
            voiced = ucd_3_2_0.normalize("NFC", letter + mark)
            if len(voiced) == 1:
                letter = voiced
                continue
        is_greek_accent = "\u0370" <= letter <= "\u03ff" and mark < "\u0370"
        is_turkish_dot = letter + mark == "i\u0307"  # left by the dotted capital
        if not is_greek_accent and not is_turkish_dot:
            kept.append(mark)
    return letter + "".join(sorted(kept[:MAX_MARKS], key=lambda mark: orders[ord(mark)].item()))


def _pairs(run: str) -> list[str]:
    """Return each two neighbouring characters, or the only one."""
    return [run[i : i + 2] for i in range(max(len(run) - 1, 1))]


class _SeparatorTable(dict[int, str]):
    """A `str.translate` table that blanks all but letters, marks, digits and pictures."""

    def __missing__(self, code: int) -> str:
        changed = {
            _unicode.IGNORED: "",
            _unicode.SEPARATOR: " ",
            _unicode.PICTURE: f" {chr(code)} ",
        }
        return self.setdefault(code, changed.get(_unicode.kind_of(code), chr(code)))


_SEPARATOR_TABLE = _SeparatorTable()


def _tokenize_1(text: str) -> list[str]:
    tokens = []
    for unspaced, word in re.findall(_TOKEN_1, _unicode.fold(text).translate(_SEPARATOR_TABLE)):
        if word:
            tokens.append(word)
        else:
            tokens += _pairs(unspaced)
    return tokens
