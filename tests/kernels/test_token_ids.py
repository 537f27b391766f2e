"""The ids of texts that are tokenized word by word."""

from hypothesis import given
from hypothesis import strategies as st

from cautious.kernels import _backend

from ..backends import agreed

# The last two have the same code in the compiled loop, which mixes bytes that are eight apart.
PARTS = [*"ab \t\n\r\x00\x0b?]^-é東", "abcdefg", " a1234567b ", " b1234567a "]
TEXTS = st.lists(st.sampled_from(PARTS), max_size=30).map("".join)


def ids_of(word):
    return [ord(character) for character in word if character != "\x0b"]


def token_ids(texts, marks, max_tokens, ids_of=ids_of):
    indptr, ids = agreed(lambda: _backend.active.token_ids(texts, marks, ids_of, max_tokens))
    return [ids[indptr[row] : indptr[row + 1]].tolist() for row in range(len(texts))]


@given(st.lists(TEXTS, max_size=8), st.sampled_from(["", "?", "]^-"]), st.integers(1, 60))
def test_a_text_has_the_ids_of_its_words_up_to_the_limit(texts, marks, max_tokens):
    expected = [[ord(c) for c in text if c not in " \t\n\r\x0b"][:max_tokens] for text in texts]
    assert token_ids(texts, marks, max_tokens) == expected
    token_ids(texts, marks, max_tokens, lambda word: [len(word)])  # the words are the same too


def test_words_end_at_spaces_and_marks():
    assert token_ids(["ab?? c-d\n", ""], "?", 9, lambda word: [len(word)]) == [[2, 1, 1, 3], []]
