import pytest

from cautious._tokens import tokenize


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Straße, STRASSE_2", ["strasse", "strasse", "2"]),
        ("\u0939\u093f\u0902\u0926\u0940 x", ["\u0939\u093f\u0902\u0926\u0940", "x"]),
        ("東京都のiPhone 猫", ["東京", "京都", "都の", "iphone", "猫"]),
        ("ok\u2764\ufe0f👍", ["ok", "\u2764", "👍"]),
        ("a\0b\ud800c soft\xadware", ["a", "b", "c", "software"]),
        ("", []),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens
