"""Words from text in any script."""

import re

from ... import _unicode
from ..._characters import check_growth
from ..._unicode import (
    IGNORED,
    PICTURE,
    SEPARATOR,
    TOKENIZER_VERSION,
    UNSPACED_RANGES,
    kind_of,
)
from .fold import fold

_LETTER = r"0-9a-z\x80-\U0010ffff"  # of folded text
#: The patterns are compiled on first use: their wide ranges would add 10 ms to every import.
_TOKEN = rf"""(?x)
    ( [{_LETTER}]+ (?: \+\+ | [+\#] (?![{_LETTER}]) )? )  # c, c++ and c#
    | (\$)+ | (%)+
    | ([:;]) [-']? ( [()] | [dp/] (?![{_LETTER}/]) )  # a face, which loses its nose
    | (<3) (?![{_LETTER}/])
    """
_UNSPACED = "".join(f"{chr(low)}-{chr(high)}" for low, high in UNSPACED_RANGES)
_RUN = f"([{_UNSPACED}]+)|([^ {_UNSPACED}]+)"


class _Separators(dict[int, str]):
    """A `str.translate` table that blanks all but letters, marks, digits and pictures."""

    def __missing__(self, code: int) -> str:
        changed = {IGNORED: "", SEPARATOR: " ", PICTURE: f" {chr(code)} "}
        return self.setdefault(code, changed.get(kind_of(code), chr(code)))


_SEPARATORS = _Separators()


def tokenize(text: str, tokenizer: int = TOKENIZER_VERSION) -> list[str]:
    """Words, numbers, signs and pictures, or pairs of characters where a script has no spaces.

    >>> tokenize("C++ costs $20 :-(")
    ['c++', 'costs', '$', '20', ':(']
    >>> tokenize("C++ costs $20 :-(", 1)
    ['c', 'costs', '20']
    """
    check_growth(text)
    if tokenizer == 1:
        return _tokenize_1(text)
    return [*map("".join, re.findall(_TOKEN, fold(text)))]


def _tokenize_1(text: str) -> list[str]:
    tokens = []
    for unspaced, word in re.findall(_RUN, _unicode.fold(text).translate(_SEPARATORS)):
        if word:
            tokens.append(word)
        else:
            tokens += [unspaced[i : i + 2] for i in range(max(len(unspaced) - 1, 1))]
    return tokens
