import time
import unicodedata
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cautious.kernels import _backend
from cautious.kernels._unicode import fold

from ..backends import agreed, needs_native

ANY = st.characters(exclude_categories=())
AWKWARD = st.sampled_from(
    "aZ9 _\0\xad\xdf\u0130\u01f0\u0301\u0323\u0345\u03a3\u0915\u093c\u0e01\u0e33\u1100\u1161\u11a8"
    "\u200d\u2026\u2103\u2460\u304b\u3099\u314f\u337b\u732b\uac00\ud800\ufb01\ufdfa\ufe0f\uff21"
    "\uff76\uff9e\U0001d400\U0001f44d\U00020000"
)
TEXTS = st.text(ANY) | st.text(AWKWARD) | st.text(AWKWARD | ANY) | st.text("ab1 .Z", max_size=200)


def tokenize(text):
    return agreed(lambda: np.array(_backend.active.tokenize(text), object)).tolist()


def count_terms(texts):
    return agreed(lambda: _backend.active.count_terms(texts))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("It's 9:30AM_[ok]@`x`{~}", ["it", "s", "9", "30am", "ok", "x"]),
        ("Straße, STRASSE_2", ["strasse", "strasse", "2"]),
        ("\u0939\u093f\u0902\u0926\u0940 x", ["\u0939\u093f\u0902\u0926\u0940", "x"]),
        ("東京都のiPhone 猫", ["東京", "京都", "都の", "iphone", "猫"]),
        ("\uff21\uff22\u2026\uff76\uff9e\uff7d", ["ab", "ガス"]),
        ("ok\u2764\ufe0f👍👍", ["ok", "\u2764", "👍", "👍"]),
        ("a\0b\ud800c soft\xadware", ["a", "b", "c", "software"]),
        ("", []),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens


@pytest.mark.parametrize("n", [7, 8, 9, 63, 64, 65, 127, 128, 129])
def test_a_word_may_end_anywhere_in_a_block(n):
    assert tokenize("A" * n) == ["a" * n]
    assert tokenize(" " * (n - 1) + "b c") == ["b", "c"]


@needs_native
def test_every_code_point_gives_the_same_tokens_on_every_backend():
    # The compiled tokenizer folds a text by itself unless some character needs Python.
    assigned = [c for c in map(chr, range(0x110000)) if unicodedata.category(c) not in ("Cn", "Co")]
    texts = [f"a{''.join(assigned[i : i + 3])}b" for i in range(0, len(assigned), 3)]
    agreed(lambda: np.array([" ".join(_backend.active.tokenize(text)) for text in texts], object))


@given(TEXTS)
def test_tokens_are_letters_marks_digits_or_one_picture(text):
    for token in tokenize(text):
        kinds = [unicodedata.category(character) for character in token]
        assert kinds == ["So"] or {kind[0] for kind in kinds} <= set("LMN")
        assert token


@given(TEXTS, st.sampled_from(["NFC", "NFD", "NFKC", "NFKD"]))
def test_composed_or_not_is_the_same(text, form):
    assert tokenize(unicodedata.normalize(form, text)) == tokenize(text)


@given(TEXTS, TEXTS)
def test_a_space_keeps_texts_apart(left, right):
    assert tokenize(f"{left} {right}") == tokenize(left) + tokenize(right)


@pytest.mark.parametrize("pad", range(1020, 1026))
def test_folding_in_slices_keeps_an_accent_with_its_letter(pad):
    assert fold(" " * pad + "E\u0323\u0302\u1100\u1161\u11a8") == " " * pad + "\u1ec7\uac01"


def test_a_heap_of_marks_takes_no_quadratic_time(backend):
    start = time.thread_time()
    assert len(_backend.active.tokenize("a" + "\u0301" * 200_000 + "\u0323" * 200_000)) == 1
    assert time.thread_time() - start < 10  # sorted as one run, they take minutes


@given(st.lists(TEXTS | st.lists(st.text("abcé猫", max_size=60)).map(" ".join), max_size=4))
def test_the_words_among_the_terms_are_the_tokens_counted(texts):
    indptr, keys, counts = count_terms(texts)
    for text, start, stop in zip(texts, indptr, indptr[1:], strict=False):
        own, tokens = keys[start:stop], tokenize(text)
        assert len(set(own)) == len(own)
        assert sorted(counts[start:stop][own >= 0]) == sorted(map(tokens.count, set(tokens)))


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.sampled_from([7, 8, 9, 17, 300, 2047, 2049, 9000]))
def test_long_texts_whose_words_share_slots_are_counted_in_order(seed, n):
    rng = np.random.default_rng(seed)
    letters = np.array([*"abcXY0é"[: rng.integers(6, 8)]])
    words = ["".join(rng.choice(letters, size)) for size in rng.integers(1, 19, min(n, 1500))]
    text = " ".join(rng.choice(words, n))
    _, keys, counts = count_terms([text])
    assert counts[keys >= 0].tolist() == list(Counter(text.lower().split()).values())


def test_the_terms_of_a_short_text():
    _, keys, counts = count_terms(["Banking bank"])
    # Two words; the stem "banki"; two pairs; <ban bank anki nkin king ing> ank>
    assert (keys >= 0).tolist() == [True] * 2 + [False] * 10
    assert sorted(counts) == [1] * 10 + [2, 2]
    assert (keys[0], keys[11]) == (1398222611, -1347001069)


def test_keys_never_change_since_saved_models_hold_them():
    assert count_terms(["naïve 東京"]).columns.tolist() == [
        1101904188,
        1400127804,
        -2111034239,
        -1131176550,
        -1769676647,
        -527374375,
        -845670271,
        -589781532,
        -173165072,
        -57836861,
        -816421269,
        -147046288,
    ]
