import time
import tracemalloc
import unicodedata
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cautious.kernels import _backend
from cautious.kernels._characters import PINNED_UNICODE, Kind, characters
from cautious.kernels._reference.text.terms import MAX_NEGATIONS, NEGATION_WORDS
from cautious.kernels._unicode import fold

from ..backends import agreed, needs_native

ANY = st.characters(exclude_categories=())
AWKWARD = st.sampled_from(
    "aZ9 _\0\xad\xdf\u0130\u01f0\u0301\u0323\u0345\u03a3\u0915\u093c\u0e01\u0e33\u1100\u1161\u11a8"
    "\u200d\u2026\u2103\u2460\u304b\u3099\u314f\u337b\u732b\uac00\ud800\ufb01\ufdfa\ufe0f\uff21"
    "\uff76\uff9e\U0001d400\U0001f44d\U00020000"
)
MARKED = st.sampled_from(
    "aiI1 $\u0131\u0307\u0302\u0323\u03ac\u0e01\u0e38\u0e48\u306f\u3099\u309a\u064e"
)
SIGNS = st.lists(st.sampled_from([*"cDp3 +#$%:;-'()</\xe9", "not ", "x" * 29, "12 " * 9]))
TEXTS = st.one_of(
    *map(st.text, [ANY, AWKWARD, AWKWARD | ANY, MARKED]),
    st.text("ab1 .Z", max_size=200),
    SIGNS.map("".join),
)
both = pytest.mark.parametrize("tokenizer", [1, 2])


def tokenize(text, tokenizer=2):
    return agreed(lambda: np.array(_backend.active.tokenize(text, tokenizer), object)).tolist()


def count_terms(texts, tokenizer=2):
    return agreed(lambda: _backend.active.count_terms(texts, tokenizer))


def keys_of(text):
    return set(count_terms([text]).columns.tolist())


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
@both
def test_tokens(text, tokens, tokenizer):
    assert tokenize(text, tokenizer) == tokens


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("C, C# and C++11; A+ a+b order#12 #1", "c c# and c++ 11 a+ a b order 12 1"),
        ("$5 5% $$$ \u20ac5 \uff04 2\xd73", "$ 5 5 % $ \u20ac 5 $ 2 \xd7 3"),
        ("ok:) :-( ;) :D :'( :/ <3", "ok :) :( ;) :d :( :/ <3"),
        ("http://a.b Re:Dear 1<30 C:/x a: (b)", "http a b re dear 1 30 c x a b"),
        ("ISPARTA \u0131sparta \u0130zmir I\u0307ZM\u0130R", "isparta isparta izmir izmir"),
        ("\u0643\u064e\u062a\u0640\u064e\u0628 \u0662\u0660", "\u0643\u062a\u0628 20"),
        ("\u05e9\u05c1\u05b8\u05dc\u05d5\u05b9\u05dd", "\u05e9\u05dc\u05d5\u05dd"),
        (
            "\u039f\u0394\u038c\u03a3 \u1fa0\u03b4\u03ae",
            "\u03bf\u03b4\u03bf\u03c3 \u03c9\u03b4\u03b7",
        ),
        ("A\xf1o ano \xea\u0323 don\xb4t", "an\u0303o ano e\u0323\u0302 don t"),
        ("\u1112\u1161\u11ab\uae00 \u306f\u309a\u3093C#", "\ud55c\uae00 \u3071\u3093 c#"),
        # Unicode 15 added a picture, Han characters, and a letter that it folds to another.
        ("a\U0001fa77b", "a \U0001fa77 b"),
        ("\U00031350\U00031351\u732b", "\U00031350\U00031351 \U00031351\u732b"),
        ("a\U0001e030", "a\U0001e030"),
    ],
)
def test_tokenizer_2(text, tokens):
    assert tokenize(text) == tokens.split()


@pytest.mark.parametrize("sign", ["c++", "c#", ":)", ":d", "<3", "$"])
def test_a_sign_may_lie_anywhere_in_a_block(sign):
    for n in range(58, 67):
        assert tokenize(" " * n + sign) == [sign]
        assert tokenize(f"{'a' * n} {sign} b") == ["a" * n, sign, "b"]


@pytest.mark.parametrize("n", [7, 8, 9, 63, 64, 65, 127, 128, 129])
@both
def test_a_word_may_end_anywhere_in_a_block(n, tokenizer):
    assert tokenize("A" * n, tokenizer) == ["a" * n]
    assert tokenize(" " * (n - 1) + "b c", tokenizer) == ["b", "c"]


@needs_native
@both
def test_every_code_point_gives_the_same_tokens_on_every_backend(tokenizer):
    # Compiled tokenizer 1 folds a text by itself unless some character needs Python.
    assigned = [c for c in map(chr, range(0x110000)) if unicodedata.category(c) not in ("Cn", "Co")]
    texts = [f"a{''.join(assigned[i : i + 3])}b" for i in range(0, len(assigned), 3)]
    texts = texts if tokenizer == 1 else [" ".join(texts)]
    agreed(
        lambda: np.array([" ".join(_backend.active.tokenize(t, tokenizer)) for t in texts], object)
    )


def test_folding_again_changes_nothing_and_no_character_folds_to_over_18():
    folded = characters().folded
    assert not set("".join(folded.values())) & folded.keys()
    assert max(map(len, folded.values())) == 18


def test_the_words_that_negate_are_tokens():
    assert tokenize(" ".join(NEGATION_WORDS)) == NEGATION_WORDS


@given(TEXTS)
def test_tokens_are_letters_marks_digits_or_one_picture(text):
    for token in tokenize(text, 1):
        kinds = [unicodedata.category(character) for character in token]
        assert kinds == ["So"] or {kind[0] for kind in kinds} <= set("LMN")
        assert token


@given(TEXTS, st.sampled_from(["NFC", "NFD", "NFKC", "NFKD"]))
def test_composed_or_not_is_the_same(text, form):
    assert tokenize(unicodedata.normalize(form, text), 1) == tokenize(text, 1)
    if unicodedata.unidata_version != PINNED_UNICODE:
        text = "".join(c for c in text if unicodedata.ucd_3_2_0.category(c) != "Cn")
    if sum(characters().kinds[ord(c)] == Kind.MARK for c in text) < 15:  # heaps are cut short
        assert tokenize(unicodedata.normalize(form, text)) == tokenize(text)


@both
@given(TEXTS, TEXTS)
def test_a_space_keeps_texts_apart(tokenizer, left, right):
    apart = tokenize(left, tokenizer) + tokenize(right, tokenizer)
    assert tokenize(f"{left} {right}", tokenizer) == apart


@pytest.mark.parametrize("pad", range(1020, 1026))
def test_folding_in_slices_keeps_an_accent_with_its_letter(pad):
    assert fold(" " * pad + "E\u0323\u0302\u1100\u1161\u11a8") == " " * pad + "\u1ec7\uac01"


@both
def test_a_heap_of_marks_takes_no_quadratic_time(backend, tokenizer):
    start = time.thread_time()
    assert (
        len(_backend.active.tokenize("a" + "\u0301" * 200_000 + "\u0323" * 200_000, tokenizer)) == 1
    )
    assert time.thread_time() - start < 10  # sorted as one run, they take minutes


@pytest.mark.parametrize("character", "\ufdfa\u3316")
def test_a_text_may_grow_when_it_is_folded(character):
    assert tokenize(character * 500) == tokenize(unicodedata.normalize("NFKC", character * 500))


@both
def test_a_text_that_would_grow_past_the_limit_is_refused_before_it_does(backend, tokenizer):
    text = "\ufdfa" * 1_700_000
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="30,600,000 characters once normalized; the limit"):
            _backend.active.count_terms([text], tokenizer)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


@both
@given(st.lists(TEXTS | st.lists(st.text("abc1é猫", max_size=60)).map(" ".join), max_size=4))
def test_the_words_among_the_terms_are_the_tokens_counted(tokenizer, texts):
    indptr, keys, counts = count_terms(texts, tokenizer)
    for text, start, stop in zip(texts, indptr, indptr[1:], strict=False):
        row_keys, tokens = keys[start:stop], tokenize(text, tokenizer)
        assert (counts[start:stop] > 0).all() and (np.diff((row_keys < 0) * 1) >= 0).all()
        assert len(set(row_keys)) == len(row_keys)
        assert sorted(counts[start:stop][row_keys >= 0]) == sorted(map(tokens.count, set(tokens)))


def trace_terms(texts, tokenizer=2):
    def traced():
        words, *arrays = _backend.active.trace_terms(texts, tokenizer)
        return np.array(words, object), *arrays

    return agreed(traced)


@both
@given(st.lists(TEXTS | st.lists(st.text("not1é猫", max_size=9)).map(" ".join), max_size=4))
def test_every_term_is_traced_to_words_of_its_own_text(tokenizer, texts):
    words, rows, keys, positions = trace_terms(texts, tokenizer)
    for row, text in enumerate(texts):
        tokens = dict.fromkeys(tokenize(text, tokenizer))
        assert words[rows == row].tolist() == [unicodedata.normalize("NFC", t) for t in tokens]
        assert set(keys[rows[positions] == row]) == set(count_terms([text], tokenizer).columns)


def test_pairs_and_negations_are_traced_to_both_their_words():
    text = " ".join(["ab"] * 30 + ["no", "go"] + ["cd"] * 30)  # these words have no other pieces
    words, _, keys, positions = trace_terms([text])
    origins = {frozenset(words[positions[keys == key]]) for key in keys}
    assert origins == {
        frozenset(each.split()) for each in ("ab", "no", "go", "cd", "ab no", "no go")
    }


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.sampled_from([7, 8, 9, 17, 300, 2047, 2049, 9000]))
def test_long_texts_whose_words_share_slots_are_counted_in_order(seed, n):
    rng = np.random.default_rng(seed)
    letters = np.array([*"abcXY0é"[: rng.integers(6, 8)]])
    words = ["".join(rng.choice(letters, size)) for size in rng.integers(1, 19, min(n, 1500))]
    text = " ".join(rng.choice(words, n))
    for tokenizer in 1, 2:
        _, keys, counts = count_terms([text], tokenizer)
        assert counts[keys >= 0].tolist() == list(Counter(text.lower().split()).values())


def test_the_terms_of_a_short_text_in_tokenizer_1():
    _, keys, counts = count_terms(["Banking bank"], 1)
    # Two words; the stem "banki"; two pairs; <ban bank anki nkin king ing> ank>
    assert (keys >= 0).tolist() == [True] * 2 + [False] * 10
    assert sorted(counts) == [1] * 10 + [2, 2]
    assert (keys[0], keys[11]) == (1398222611, -1347001069)


def test_keys_never_change_since_saved_models_hold_them():
    assert count_terms(["naïve 東京"], 1).columns.tolist() == [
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


def test_the_terms_of_a_short_text():
    _, keys, counts = count_terms(["Banking bank"])
    # Two words; the stem "banki"; <ba ban ank, which both have; nki and kin, which are the same
    # letters; ing ng> nk>; two pairs
    assert (keys >= 0).tolist() == [True] * 2 + [False] * 10
    assert counts.tolist() == [1, 1, 1, 4, 4, 4, 4, 2, 2, 2, 1, 1]


def test_the_keys_of_tokenizer_2_never_change():
    text = "Na\xefve \u6771\u4eac $55012 not \u043c\u043e\u0441\u043a\u0432\u0430 :) "
    for times, digest in (1, -40372444842), (5, -73334579190):
        _, keys, counts = count_terms([text * times])
        assert int(keys @ counts) == digest


def test_numbers_of_one_form_and_words_without_their_accents_have_the_same_pieces():
    def pieces(text):
        return {key for key in keys_of(text) if key < 0}

    assert pieces("order 55012") == pieces("order 64471") != pieces("order 644710")
    assert pieces("ma\xf1ana caf\xe9") == pieces("manana cafe")


@pytest.mark.parametrize("n", [15, 16, 17, MAX_NEGATIONS + 20])
def test_a_text_may_be_all_negations(n):
    _, keys, counts = count_terms(["not " * n])
    assert counts[keys >= 0].tolist() == [n]
