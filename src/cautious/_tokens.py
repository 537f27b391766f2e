"""Words from text in any script."""

import re
import unicodedata

# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
    "\uf900-\ufaff\U00020000-\U000323af"
)
_RUN = re.compile(f"([{_UNSPACED}]+)|([^ {_UNSPACED}]+)")


class _Separators(dict[int, str]):
    """A `str.translate` table that blanks all but letters, marks, digits and pictures."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if 0xFE00 <= code <= 0xFE0F or code in (0xAD, 0x200C, 0x200D):
            kept = ""  # variation selectors, soft hyphens and joiners change only the look
        elif category == "So":
            kept = f" {character} "
        else:
            kept = character if category[0] in "LMN" else " "
        self[code] = kept
        return kept


_SEPARATORS = _Separators()


def tokenize(text: str) -> list[str]:
    """Runs of letters, marks and digits, or pairs of characters where a script has no spaces.

    >>> tokenize("Caf\\u00e9, CAFE\\u0301 2x") == ["caf\\u00e9", "caf\\u00e9", "2x"]
    True
    """
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    tokens = []
    for unspaced, word in _RUN.findall(folded.translate(_SEPARATORS)):
        if word:
            tokens.append(word)
        else:
            tokens += [unspaced[i : i + 2] for i in range(max(len(unspaced) - 1, 1))]
    return tokens
