"""Phrases that much of the traffic has and the labelled rows lack, such as a signature.

They make every row look out of scope, though they say nothing of any row's class.
"""

import re
import zlib
from collections import Counter
from itertools import pairwise

import numpy as np

from ..kernels import _backend
from ..kernels._structures import Int64s
from .term_table import TermTable

_SAMPLE = 300  # rows, in which a share of a fifth is plain to see
_MIN_SHARE = 0.2  # of the traffic
_MIN_RATIO = 4.0  # between its shares in the traffic and in the labelled rows
_WITH_DIGIT = re.compile(r"(?<!\S)[^\s\d]*+\d\S*")


#: Pairs of neighbouring words. All words with a digit count as one, so a serial number goes with
#: the word that stands beside it.
Phrases = set[tuple[str, str]]


def boilerplate_in(texts: list[str], table: TermTable, tokenizer: int, counted: Int64s) -> Phrases:
    """Return such phrases of some texts.

    `counted` has the `hashes_of` those that the table has counted in unlabelled rows, and that
    therefore only seem to be common in the labelled ones.
    """
    sample = texts[:: max(len(texts) // _SAMPLE, 1)]
    counts = Counter(pair for text in sample for pair in set(pairwise(_plain_words(text))))
    phrases = set()
    for pair, count in counts.items():
        share = count / len(sample)
        if share >= _MIN_SHARE and (
            share >= _MIN_RATIO * _labelled_share(pair, table, tokenizer)
            or hashes_of({pair})[0] in counted
        ):
            phrases.add(pair)
    return phrases


def hashes_of(phrases: Phrases) -> Int64s:
    """Return a number for each phrase, so that a saved model need hold no text."""
    encoded = (" ".join(pair).encode(errors="replace") for pair in phrases)
    return np.array(sorted(map(zlib.crc32, encoded)), np.int64)


def _plain_words(text: str) -> list[str]:
    return _WITH_DIGIT.sub("0", text).lower().split()


def _labelled_share(pair: tuple[str, str], table: TermTable, tokenizer: int) -> float:
    """Return a bound on the share of the learned rows that have a pair: that of its rarer word."""
    words = " ".join(word for word in pair if word != "0")
    _, keys, _ = _backend.active.count_terms([words], tokenizer)
    return float(table.document_shares(keys[keys >= 0]).min(initial=1))


def without_phrases(text: str, phrases: Phrases) -> str:
    words = text.split()
    is_kept = [True] * len(words)
    for position, pair in enumerate(pairwise(_plain_words(text))):
        if pair in phrases:
            is_kept[position] = is_kept[position + 1] = False
    return " ".join(word for word, keeps in zip(words, is_kept, strict=True) if keeps)
