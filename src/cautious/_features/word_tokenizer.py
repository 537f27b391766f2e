"""A tokenizer's ids for many texts, found by tokenizing each distinct word only once."""

import re
import string
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..kernels import _backend
from ..kernels._structures import Int32s, Int64s

#: The pre-tokenizers that split at white space, with the marks that each also sets apart.
_MARKS = {"BertPreTokenizer": string.punctuation, "Whitespace": "", "WhitespaceSplit": ""}
#: These treat a character alike whatever stands beside it, and change no ASCII but its case.
_LOCAL_NORMALIZERS = {"BertNormalizer", "Lowercase", "NFD", "NFKD", "StripAccents"}
_SPECIAL_TOKEN = re.compile(r"[\[<][!-~]+[\]>]")  # such as [UNK] or <pad>
_MAX_CACHED_WORDS = 200_000
_LONGEST_CACHED_WORD = 100  # characters
_NO_LIMIT = 2**62


class WordTokenizer:
    """Gives the ids that a tokenizer of the library `tokenizers` gives, with no special tokens.

    A call of that library takes many times as long as the rest of a static encoder's work. So a
    text is passed to it whole only if a word's tokens may depend on the words beside it.

    Parameters
    ----------
    tokenizer
        It must already truncate at `max_tokens`.
    settings : dict
        The contents of its file.
    """

    def __init__(self, tokenizer: Any, settings: dict[str, Any], max_tokens: int | None) -> None:
        self._max_tokens = max_tokens or _NO_LIMIT
        self._marks = _marks_of(settings)
        self.cache = _IdsOfWord(tokenizer, {} if self._marks is None else _whole_words(settings))

    def __call__(self, texts: list[str]) -> tuple[Int64s, Int32s]:
        """Return where each text's ids start, and the ids of each text in turn."""
        if self._marks is not None:
            ids_of = self.cache.__getitem__
            return _backend.active.token_ids(texts, self._marks, ids_of, self._max_tokens)
        rows = list(map(self.cache.tokenize, texts))
        indptr = np.cumsum([0, *map(len, rows)], dtype=np.int64)
        return indptr, np.fromiter(chain.from_iterable(rows), np.int32)


class _IdsOfWord(dict[str, Sequence[int]]):
    """A bounded cache of each word's token ids."""

    def __init__(self, tokenizer: Any, known: dict[str, Sequence[int]]) -> None:
        self._tokenizer = tokenizer
        self._known = known
        self.reset()

    def reset(self) -> None:
        """Forget every word that has been met."""
        self.clear()
        self.update(self._known)

    def tokenize(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def __missing__(self, word: str) -> Sequence[int]:
        ids = self.tokenize(word)
        if len(self) >= len(self._known) + _MAX_CACHED_WORDS:
            self.reset()
        if len(word) <= _LONGEST_CACHED_WORD:
            self[word] = ids
        return ids


def _whole_words(settings: dict[str, Any]) -> dict[str, Sequence[int]]:
    """Return plain words that are one token each, since WordPiece takes the longest match."""
    model = settings["model"]
    if model.get("type") != "WordPiece":
        return {}
    longest = model["max_input_chars_per_word"]
    words: dict[str, Sequence[int]] = {
        word: (id,)
        for word, id in model["vocab"].items()
        if word.isascii() and word.isalnum() and len(word) <= longest
    }
    if any(step["type"] == "Lowercase" or step.get("lowercase") for step in _normalizers(settings)):
        words = {word: ids for word, ids in words.items() if word == word.lower()}
        words |= {word.capitalize(): ids for word, ids in words.items()}
    return words


def _normalizers(settings: dict[str, Any]) -> list[dict[str, Any]]:
    normalizer = settings.get("normalizer")
    return normalizer.get("normalizers", [normalizer]) if normalizer else []


def _marks_of(settings: dict[str, Any]) -> str | None:
    """Return the marks at which a text may be split, beside white space, or None if it may not."""
    marks = _MARKS.get((settings.get("pre_tokenizer") or {}).get("type", ""))
    is_local = all(step.get("type") in _LOCAL_NORMALIZERS for step in _normalizers(settings))
    if marks is None or not is_local:
        return None
    for token in settings.get("added_tokens") or ():  # which are found before a text is split
        if token.get("single_word") or not _SPECIAL_TOKEN.fullmatch(token["content"]):
            return None
        marks = "".join(mark for mark in marks if mark not in token["content"])
    return marks
