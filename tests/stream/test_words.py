"""Words as people type them, and models that were saved with tokenizer 1."""

import string
from pathlib import Path

import numpy as np
import pytest

import cautious
from cautious import ICC, Graph, MaxI, TextClassifier
from cautious._online import fitted_state

FORMAT_1 = Path(__file__).parents[1] / "saving" / "format-1"
OTHERS = ["where is my parcel", "the app crashes", "please cancel the plan"]


def fitted(*texts):
    """Each text is a class of its own."""
    X = [*texts, *OTHERS] * 5
    return TextClassifier(random_state=0).fit(X, X)


@pytest.mark.parametrize(
    "words", [("C", "C#", "C++"), (":)", ":("), ("5 $", "5 %", "5 \u20ac"), ("a\xf1o", "ano")]
)
def test_words_that_differ_a_little_are_told_apart(words):
    texts = [f"it is about {word}" for word in words]
    assert fitted(*texts).predict([f"about {word}" for word in words]).tolist() == texts


@pytest.mark.parametrize(
    ("learned", "asked"),
    [
        ("ISPARTA", "\u0131sparta"),
        ("\u0130zmir", "izmir"),
        ("\u0643\u064e\u062a\u064e\u0628\u064e", "\u0643\u062a\u0628"),
        ("\u05e9\u05dc\u05d5\u05dd", "\u05e9\u05c1\u05b8\u05dc\u05d5\u05b9\u05dd"),
        ("\u03bf\u03b4\u03cc\u03c2", "\u039f\u0394\u039f\u03a3"),
    ],
)
def test_two_spellings_are_one_word(learned, asked):
    model = fitted(learned)
    assert np.array_equal(*model.predict_proba([learned, asked]))
    assert model.predict([asked]).tolist() == [learned]


def test_a_new_number_is_known_by_its_shape():
    numbers = {"order": ["55012", "71840", "20933"], "year": ["1999", "2021", "2024"]}
    numbers["phone"] = ["6447155012", "2093364471", "7184020933"]
    rows = [(text, label) for label, texts in numbers.items() for text in texts]
    model = TextClassifier(random_state=0).fit(*zip(*rows * 3, strict=True))
    assert model.predict(["64471", "2093", "5501271840"]).tolist() == [*numbers]


def test_a_typo_is_read_as_the_word():
    model = fitted("password reset", "passport renewal", "past rent")
    typed = ["pasword resett", "passwrod rseet", "pasport renewel"]
    assert model.predict(typed).tolist() == ["password reset"] * 2 + ["passport renewal"]


@pytest.mark.parametrize(
    ("one", "other", "n_after"),
    [
        ("does work", "does not work", 0),
        ("does work", "does not work", 100),
        ("funktioniert gut", "funktioniert nicht gut", 100),
        ("from oslo to rome", "from rome to oslo", 0),
    ],
)
def test_word_order_counts_after_a_hundred_other_words(one, other, n_after):
    rng = np.random.default_rng(0)
    filler = ["".join(rng.choice([*string.ascii_lowercase], 6)) for _ in range(40)]

    def text(phrase):  # both classes have the same words, which come before the phrase
        spare = ["not", "nicht"] if phrase == one else ["nicht"] * ("not" in phrase) or ["not"]
        before = [*rng.choice(filler, 50), *spare, *rng.choice(filler, 50)]
        return " ".join([*before, phrase, *rng.choice(filler, n_after)])

    y = [one, other] * 250
    X = [*map(text, y)]
    assert TextClassifier(random_state=0).fit(X[:400], y[:400]).score(X[400:], y[400:]) >= 0.95


def test_explanations_spell_words_with_their_accents():
    assert [*fitted("caf\xe9 c++").explain("CAFE\u0301").words_for] == ["caf\xe9"]
    graph = Graph(
        [(i, i + 2) for i in range(58)], ["un caf\xe9 au lait", "une tasse de th\xe9"] * 30
    )
    (names,) = ICC().fit(graph.nodes[:50], ["a", "b"] * 25)._fitted.infer.encoder.column_names()
    assert "caf\xe9" in names


@pytest.mark.parametrize("name", ["TextClassifier", "MaxI", "ICC", "PGCC", "NodeClassifier"])
def test_a_saved_model_keeps_tokenizer_1(name, tmp_path):
    cautious.load(FORMAT_1 / f"{name}.cautious").save(tmp_path / "again")
    model = cautious.load(tmp_path / "again")
    assert model.to_state()["tokenizer"] == 1


def test_a_saved_model_learns_on_with_tokenizer_1_until_it_is_fitted_anew():
    model, texts = cautious.load(FORMAT_1 / "TextClassifier.cautious"), ["c", "c++"]
    model.partial_fit(texts * 5, texts * 5)
    assert np.array_equal(*model.predict_proba(texts))
    assert model.to_state()["tokenizer"] == 1
    assert model.fit(texts * 5, texts * 5).predict(texts).tolist() == texts
    assert model.to_state()["tokenizer"] == 2


def test_hashed_words_follow_the_model_and_only_like_models_merge(monkeypatch):
    def taught():
        model = MaxI()
        model.learn(model._document("c"), "a")
        model._note_reads_text()
        return model

    new = taught()
    monkeypatch.setattr(fitted_state, "TOKENIZER_VERSION", 1)
    old = taught()
    for form in str, lambda text: {"body": text}:
        assert old._document(form("c++")) == old._document(form("c"))
        assert new._document(form("c++")) != new._document(form("c"))
    with pytest.raises(ValueError, match="read words differently"):
        new.merge(old)
