"""From a text's tokens to counts of hashed terms.

A term is a whole word, whose key is a hash of 31 bits, or a piece, whose key is negative. Pieces
leave accents out. They are:

- A word's first five letters, which stand in for its stem. If it has a digit there, it has a
  shape instead: its length, and where its digits are.
- In a text's opening, each fragment of three letters in any order, most of which outlive a typo.
  All digits are alike there. The opening is all of a short text, which needs the detail, and the
  title of a long one, where only the longer words have fragments.
- In its opening and its closing, each pair of neighbours, by their first three letters.
- All through it, the whole words on either side of a negation. Every pair would double its terms.

Tokenizer 1 has stems and, in the opening, pairs of whole words and fragments of four characters.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..._structures import Documents, Int32s, Origins
from ..._unicode import TOKENIZER_VERSION
from .tokens import tokenize

#: The tokens in a text's opening and in its closing.
OPENING = 24
CLOSING = 8
#: The letters in a stem, and those by which a word is known in a pair.
STEM = 5
HEAD = 3
#: A token of more bytes has no fragments.
LONGEST_SPELT = 48
#: The negations that count in one text, which is more than a novel has.
MAX_NEGATIONS = 4096
#: The kinds of term. Each has a different seed for its hash.
WORD, PREFIX, FRAGMENT, NEGATED, BEFORE_NEGATION, SHAPE = range(6)

#: The commonest words that negate a neighbour, as they are once folded. Scripts without spaces need
#: none, as they are read in pairs throughout. Saved models depend on this list, so a change to it
#: would make a new tokenizer.
_NEGATIONS_BY_LANGUAGE = {
    "English": "not no never cannot without t dont doesnt didnt cant wont isnt",  # t as in don't
    "German and Dutch": "nicht kein keine keinen ohne niet geen",
    "Nordic and Finnish": "inte ikke ekki ei",
    "Romance": "ne pas jamais sans non senza nunca sin sem na\u0303o nao nu",
    "Polish, Hungarian and Turkish": "nie nem deg\u0306il yok",
    "Indonesian and Vietnamese": "tidak bukan kho\u0302ng",
    "Cyrillic": "\u043d\u0435 \u043d\u0435\u0442 \u0431\u0435\u0437",
    "Greek": "\u03b4\u03b5\u03bd \u03bc\u03b7\u03bd",
    "Arabic": "\u0644\u0627 \u0644\u0645 \u0644\u0646 \u0644\u064a\u0633",
    "Hebrew": "\u05dc\u05d0 \u05d0\u05d9\u05df",
    "Hindi and Urdu": "\u0928\u0939\u0940\u0902 \u0646\u06c1\u06cc\u06ba",
    "Bengali": "\u09a8\u09be",
    "Korean": "\uc548 \ubabb",
}
NEGATION_WORDS = " ".join(_NEGATIONS_BY_LANGUAGE.values()).split()

_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)
_ACCENT = re.compile("[\u0300-\u033f]")
#: Characters from here on take three bytes or more. Most stand for a syllable, so two of them are
#: enough for a fragment.
_FIRST_SYLLABIC = "\u0800"
#: A count in a matrix is clipped to this, well within the range of float32.
_MAX_COUNT = 1e30

#: Raw texts, or counts whose columns serve as the keys of words.
TextsOrCounts: TypeAlias = list[str] | Documents
#: A key, its count, and the tokens that it is from.
Term: TypeAlias = tuple[int, int, Sequence[str]]
Float32s: TypeAlias = NDArray[np.float32]


def count_terms(texts: list[str], tokenizer: int = TOKENIZER_VERSION) -> Documents:
    """Return the terms of each text, with keys in place of columns."""
    rows = [read_terms(texts, i, tokenizer) for i in range(len(texts))]
    return Documents(
        np.cumsum([0, *(len(keys) for keys, _ in rows)], dtype=np.int64),
        np.concatenate([np.empty(0, np.int32), *(keys for keys, _ in rows)]),
        np.concatenate([np.empty(0), *(counts for _, counts in rows)]),
    )


def n_documents(source: TextsOrCounts) -> int:
    """Return the number of texts or rows."""
    return len(source) if isinstance(source, list) else len(source.indptr) - 1


def read_terms(source: TextsOrCounts, i: int, tokenizer: int) -> tuple[Int32s, Float32s]:
    """Return the distinct keys of document i, with whole words first, and their counts."""
    if isinstance(source, list):
        counts: Counter[int] = Counter()
        for key, count, _ in _terms(tokenize(source[i], tokenizer), tokenizer):
            counts[key] += count
        return np.array(list(counts), np.int32), np.array(list(counts.values()), np.float32)
    entries = slice(*source.indptr[i : i + 2])
    is_present = source.values[entries] > 0
    values = np.minimum(source.values[entries][is_present], _MAX_COUNT)
    return source.columns[entries][is_present], values.astype(np.float32)


def trace_terms(texts: list[str], tokenizer: int = TOKENIZER_VERSION) -> Origins:
    """Return the words, in NFC, that each of the texts' terms came from."""
    words: list[str] = []
    rows, keys, positions = [], [], []
    for row, text in enumerate(texts):
        tokens = tokenize(text, tokenizer)
        position_of = {token: i for i, token in enumerate(dict.fromkeys(tokens), len(words))}
        words += [unicodedata.normalize("NFC", token) for token in position_of]
        rows += [row] * len(position_of)
        for key, _, origins in _terms(tokens, tokenizer):
            keys += [key] * len(origins)
            positions += [position_of[token] for token in origins]
    return Origins(
        words, np.array(rows, np.int64), np.array(keys, np.int32), np.array(positions, np.int64)
    )


def with_fingerprint(keys: Int32s, counts: Float32s) -> tuple[Int32s, Float32s]:
    """Add a last term that stands for the whole document and weighs nothing, unless it is empty."""
    u64 = np.uint64
    hashes = counts.view(np.uint32).astype(u64) << u64(32) | keys.view(np.uint32)
    hashes *= u64(0xBF58476D1CE4E5B9)
    key = ~_key(int((hashes ^ hashes >> u64(32)).sum()))
    if not len(keys) or key in keys:
        return keys, counts
    return np.append(keys, np.int32(key)), np.append(counts, np.float32(0))


def _terms(tokens: Sequence[str], tokenizer: int) -> Iterator[Term]:
    """Yield the whole words, then their stems, and then the other pieces."""
    keys = {token: word_key(token) for token in set(tokens)}
    words: dict[int, tuple[int, str]] = {}  # tokens whose keys collide count as the first of them
    for token, count in Counter(tokens).items():
        count_so_far, first_token = words.get(keys[token], (0, token))
        words[keys[token]] = count_so_far + count, first_token
    for key, (count, token) in words.items():
        yield key, count, (token,)
    for count, token in words.values():
        if stem := _stem_or_shape(token, tokenizer):
            yield stem, count, (token,)
    if tokenizer == 1:
        yield from _opening_terms_1(tokens)
    else:
        yield from _fragment_terms(tokens)
        yield from _pair_terms(tokens)
        yield from _negation_terms(tokens, keys)


def _stem_or_shape(token: str, tokenizer: int) -> int:
    """Return the key of a word's stem or a number's shape, or 0 if it has neither."""
    if tokenizer > 1:
        data = token.encode()
        if _digit_flags(data[:STEM]):
            return _piece_key(_digit_flags(data[:8]) | min(len(data), 127) << 1, SHAPE)
        token = _ACCENT.sub("", token)
    return ~_key(_hash(token[:STEM], PREFIX)) if len(token) >= STEM else 0


def _digit_flags(data: bytes) -> int:
    """Return an integer with a 1 in each byte that is a digit, or the start of a face."""
    return int.from_bytes(bytes(byte >> 4 == 3 for byte in data), "little")


def _fragment_terms(tokens: Sequence[str]) -> Iterator[Term]:
    is_short = len(tokens) <= OPENING
    count = 2 if is_short else 1  # a typo costs the most in a short text
    min_bytes = HEAD if is_short else STEM
    for token in tokens[:OPENING]:
        if min_bytes <= len(token.encode()) <= LONGEST_SPELT:
            for key in _fragments(token):
                yield key, count, (token,)


@lru_cache(2**12)
def _fragments(token: str) -> tuple[int, ...]:
    """Return the keys of a token's fragments. Letters' hashes are summed, so order is ignored."""
    letters = _ACCENT.sub("", token).translate(_DIGITS_TO_ZERO)
    width = 2 if token >= _FIRST_SYLLABIC else 3
    hashes = [_hash_letter(letter) for letter in f"<{letters}>"]
    starts = range(len(hashes) - width + 1)
    return tuple(~(sum(hashes[i : i + width]) % 2**32 >> 1) for i in starts)


def _pair_terms(tokens: Sequence[str]) -> Iterator[Term]:
    n = len(tokens)
    opening = range(min(n, OPENING))
    closing = range(max(n - CLOSING, OPENING), n)
    for i in [*opening, *closing]:
        previous = _head(tokens[i - 1]) if i else 0
        yield ~_key(previous << 32 | _head(tokens[i])), 1, tokens[max(i - 1, 0) : i + 1]


@lru_cache(2**12)
def _head(token: str) -> int:
    """Return the 32 bits that stand for a token in a pair. For a long number that is its length."""
    size = len(token.encode())
    if "0" <= token[0] <= "9" and size > HEAD:
        return min(size, 127) << 8
    letters = _ACCENT.sub("", token)[:HEAD]
    data = letters.encode()
    return int.from_bytes(data, "little") if len(data) <= HEAD else _hash(letters, PREFIX) >> 32


def _negation_terms(tokens: Sequence[str], keys: dict[str, int]) -> Iterator[Term]:
    negations = negation_keys()
    positions = [i for i, token in enumerate(tokens) if keys[token] in negations]
    for i in positions[:MAX_NEGATIONS]:
        for j, kind in (i - 1, BEFORE_NEGATION), (i + 1, NEGATED):
            if 0 <= j < len(tokens):
                yield _piece_key(keys[tokens[j]], kind), 1, (tokens[i], tokens[j])


@cache
def negation_keys() -> frozenset[int]:
    """Return the keys of the words that negate."""
    return frozenset(map(word_key, NEGATION_WORDS))


def _opening_terms_1(tokens: Sequence[str]) -> Iterator[Term]:
    """Yield the pairs and fragments of tokenizer 1."""
    previous = 0
    for i, token in enumerate(tokens[:OPENING]):
        current = _hash(token, WORD)
        yield ~_key(stir(stir(previous, 1), current)), 1, tokens[max(i - 1, 0) : i + 1]
        if len(token.encode()) <= LONGEST_SPELT:
            for key in _fragments_1(token):
                yield key, 1, (token,)
        previous = current


@lru_cache(2**12)
def _fragments_1(token: str) -> tuple[int, ...]:
    bracketed = f"<{token}>"
    width = 2 if token >= _FIRST_SYLLABIC else 4
    starts = range(len(bracketed) - width + 1)
    return tuple(~_key(_hash(bracketed[i : i + width], FRAGMENT)) for i in starts)


# The hashes, as in csrc/text/hashes.h. Saved models depend on every bit of them.


def word_key(token: str) -> int:
    """Return the key of a whole word."""
    return _key(_hash(token, WORD))


def stir(state: int, word: int) -> int:
    """Return a 64-bit hash with 64 more bits mixed in."""
    state = (state ^ word) * 0xBF58476D1CE4E5B9 % 2**64
    return state ^ state >> 32


def _seed(kind: int) -> int:
    return (kind + 1) * 0x9E3779B97F4A7C15 % 2**64


def _hash(token: str, kind: int) -> int:
    data = token.encode()
    state = _seed(kind)
    for start in range(0, len(data), 8):
        state = stir(state, int.from_bytes(data[start : start + 8], "little"))
    return state


def _hash_letter(letter: str) -> int:
    code = ord(letter) * 0x9E3779B1 % 2**32
    code = (code ^ code >> 15) * 0x85EBCA6B % 2**32
    return code ^ code >> 13


def _key(state: int) -> int:
    """Return 31 bits of a 64-bit hash."""
    return state * 0x94D049BB133111EB % 2**64 >> 33


def _piece_key(number: int, kind: int) -> int:
    """Return the key of a piece that fits in 64 bits."""
    return ~_key(stir(_seed(kind), number))
