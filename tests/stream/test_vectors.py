"""The text models with a sentence encoder, and with descriptions."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import cautious
from cautious import TextClassifier, TextTagger

from ..backends import agreed, needs_native
from ..encoders import WordEncoder
from .examples import texts

OTHER_LETTERS = str.maketrans("0123456789abcdef", "ghijklmnopqrstuv")
SYNONYMS = {f"{word:x}".translate(OTHER_LETTERS): f"{word:x}" for word in range(400)}
DESCRIPTIONS = {"billing": "refund invoice", "bug": "crash error", "post": None}
PLAIN = {"money": "refund", "freezes": "crash", "parcel": "post"}


def encoder(dimensions=64):
    return WordEncoder(SYNONYMS | PLAIN, dimensions)


def reworded(X):
    return [text.translate(OTHER_LETTERS) for text in X]


@settings(max_examples=settings.default.max_examples // 25)
@given(
    st.integers(0, 999),
    st.sampled_from([TextClassifier, TextTagger]),
    st.sampled_from([5, 16, 40]),
    st.sampled_from([None, 4]),
)
def test_run_is_the_loop_and_survives_a_restart_on_every_backend(seed, kind, dimensions, half_life):
    X, y = texts(26, 9, signal=0.7, seed=seed)
    X[seed % 26], y = (
        "",
        [[label, 20][: (i + 1) % 3] or label for i, label in enumerate(y.tolist())],
    )
    options = {"budget": 0.9, "max_error": 0.4, "half_life": half_life, "descriptions": {0: "1f"}}
    model = kind(encoder=encoder(dimensions), random_state=0, **options)

    def three_ways():
        whole, first, single = clone(model), clone(model), clone(model)
        expected, head = whole.run(X, y).uncertainty, first.run(X[:20], y[:20]).uncertainty
        state = first.to_state()
        second = kind.from_state(
            state | {"parameters": state["parameters"] | {"encoder": model.encoder}}
        )
        np.testing.assert_array_equal(np.r_[head, second.run(X[20:], y[20:]).uncertainty], expected)
        for text, label, uncertainty in zip(X[:8], y, expected, strict=False):
            decision = single.decide(text)
            assert decision.uncertainty == uncertainty
            single.learn(text, label if decision.ask else None, decision)
        return (
            expected,
            whole.predict_proba(X[:4]),
            whole._fitted.monitor.up_to_date().samples["ood_score"],
        )

    agreed(three_ways)


@needs_native
def test_it_matches_logistic_regression_on_words_that_it_never_met():
    (X, y), (test, truth), words = (
        texts(400, 8, signal=0.6),
        texts(500, 8, signal=0.6, seed=1),
        encoder(),
    )
    vectors = [words.encode([*rows]) for rows in (X, test)]
    train, other = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in vectors)
    peer = LogisticRegression(C=30).fit(train, y).score(other, truth)
    model = TextClassifier(encoder=words).fit(X, y)
    assert model.score(reworded(test), truth) > peer - 0.04 > 0.7
    assert TextClassifier().fit(X, y).abstains(reworded(test)).all()
    cosines = [cosine for _, _, cosine in model.explain(test[0]).examples]
    np.testing.assert_allclose(cosines, np.sort(train @ other[0])[:-4:-1], atol=0.01)


@needs_native
def test_an_encoder_that_says_nothing_costs_little():
    class Noise:
        def encode(self, texts):
            return [np.random.default_rng(list(text.encode())).normal(size=32) for text in texts]

    (X, y), test = texts(500), texts(1000, seed=1)
    scores = [TextClassifier(encoder=option).fit(X, y).score(*test) for option in (None, Noise())]
    assert scores[1] > scores[0] - 0.02


@needs_native
def test_the_target_holds_among_out_of_scope_texts():
    (X, y), (test, truth) = texts(2500, 8, signal=0.7), texts(800, 8, signal=0.7, seed=1)
    assessment = (
        TextClassifier(encoder=encoder(), max_error=0.05).fit(X[y < 6], y[y < 6]).assess(test)
    )
    assert np.mean((assessment.labels != truth)[~assessment.abstained]) < 0.065
    assert assessment.abstained[truth < 6].mean() < 0.3


@needs_native
def test_a_tagger_learns_from_vectors_alone():
    rng = np.random.default_rng(0)
    vectors, names = (
        rng.normal(size=(1300, 24)),
        [f"{i:04}".translate(OTHER_LETTERS) for i in range(1300)],
    )
    y, known = (
        [np.flatnonzero(row[:3] > 0.5).tolist()[:2] for row in vectors],
        dict(zip(names, vectors, strict=True)),
    )

    class Lookup:
        def encode(self, texts):
            return [known.get(text, np.ones(24)) for text in texts]

    tagger = TextTagger(encoder=Lookup()).fit(names[:1000], y[:1000])
    assert tagger.score(names[1000:], y[1000:]) > 0.85
    why = tagger.explain(names[1000 + vectors[1000:, 0].argmax()], 0)
    total = why.meaning + why.prior + sum((why.words_for | why.words_against).values())
    assert 1 / (1 + np.exp(-total)) == pytest.approx(why.probability, abs=1e-3)
    assert why.meaning > 1 and type(why.examples[0][1]) is tuple


def test_descriptions_predict_with_no_fit_and_are_not_trusted_until_calibrated(tmp_path):
    model, asked = TextClassifier(encoder=encoder(), descriptions=DESCRIPTIONS), [*PLAIN]
    assert model.predict(asked).tolist() == [*DESCRIPTIONS] and model.n_learned_ == 0
    assert (
        model.predict([{"body": "it freezes a lot"}]) == "bug" and not model.abstains(asked).any()
    )
    assert clone(model).set_params(columns={"body": "text"}).predict([{"body": "freezes"}]) == "bug"
    assert model.set_params(max_error=0.1).abstains(asked).all()
    assert clone(model).fit(asked, [None] * 3).decide("money").label == "billing"
    model.rename({"post": "delivery"}).save(tmp_path / "m")
    loaded = cautious.load(tmp_path / "m", encoder=encoder())
    assert loaded.predict(["parcel"]) == "delivery" and loaded.descriptions["delivery"] == "post"
    tagger = TextTagger(encoder=encoder(), descriptions=DESCRIPTIONS)
    assert tagger.predict(asked) == [[tag] for tag in DESCRIPTIONS]


@needs_native
def test_wrong_descriptions_fade():
    (X, y), test = texts(120, signal=0.7), texts(300, signal=0.7, seed=1)
    swapped = {k: X[y == (k + 1) % 4][0] for k in range(4)}
    model = TextClassifier(encoder=encoder(), descriptions=swapped)
    assert model.score(*test) < 0.25
    plain = TextClassifier(encoder=encoder()).fit(X[20:], y[20:])
    assert model.fit(X[20:], y[20:]).score(*test) > plain.score(*test) - 0.03


def test_a_text_is_encoded_once_and_an_unlabelled_one_never():
    model = TextClassifier(encoder=(words := encoder())).fit(["a b", "c", "d"], [0, 1, None])
    model.learn("new text", 0, model.decide("new text"))
    assert words.texts == ["a b", "c", "new text"]


def test_an_explanation_adds_up_and_names_the_nearest_texts():
    model = TextClassifier(encoder=encoder()).fit(["refund now", "crash now"], ["billing", "bug"])
    why = model.explain("money now")
    assert why.examples[0] == ("refund now", "billing", pytest.approx(1))
    total = why.meaning + why.prior + sum((why.words_for | why.words_against).values())
    assert why.meaning > 1 and 1 / (1 + np.exp(-total)) == pytest.approx(why.probability, abs=0.02)


@needs_native
def test_a_full_store_keeps_a_rare_class_and_follows_changes_of_class():
    X, y = texts(1500, signal=0.8)
    model = TextClassifier(encoder=encoder(), max_memory=2**21)
    model.partial_fit(["refund invoice"], [9]).partial_fit(X, y)
    assert (
        model._fitted.examples.n_kept < 400 and model.explain("money invoice").examples[0][1] == 9
    )
    model = pickle.loads(pickle.dumps(model.rename({0: 1}).drop(2, 9)))
    assert {label for x in X[:30] for _, label, _ in model.explain(x).examples} == {1, 3}
    assert model.score(reworded(X[y != 2]), np.maximum(y[y != 2], 1)) > 0.9


def test_bad_input_leaves_the_model_as_it_was():
    model = TextClassifier(encoder=(words := encoder())).fit(["a b", "c"], [0, 1])
    before = model.predict_proba(["a c"])
    words.dimensions = 7
    with pytest.raises(ValueError, match="encoder"):
        model.learn("new words", "new class")
    with pytest.raises(ValueError, match="cannot take counts"):
        model.learn([1, 2], 0)
    np.testing.assert_array_equal(model.predict_proba(["a c"]), before)
    for wrong, message in (
        (["a"], "must be a dict"),
        ({"a": 3}, "a text"),
        ({"a": "..."}, "no words"),
    ):
        with pytest.raises(ValueError, match=message):
            TextClassifier(descriptions=wrong).predict(["x"])


@pytest.mark.parametrize(
    ("name", "damage"),
    [("labels", lambda a: a + 5), ("numbers", lambda a: a * 9e3), ("codes", lambda a: a[:, 1:])],
)
def test_damaged_examples_are_refused(name, damage):
    state = TextClassifier(encoder=encoder()).fit(["a b", "c"], [0, 1]).to_state()
    examples = state["learned"]["table"]["examples"]
    examples[name] = damage(examples[name])
    with pytest.raises(ValueError, match="damaged"):
        TextClassifier.from_state(state)


def test_the_real_encoder_knows_what_a_description_means(minilm):
    described = {"refund": "wants money back", "outage": "the service is down"}
    model = TextClassifier(encoder=minilm, descriptions=described)
    assert model.predict(["Please reimburse me", "Nothing loads"]).tolist() == [*described]


def test_a_described_model_that_learns_one_class_at_once_can_be_loaded():
    model = TextClassifier(descriptions={"a": "late parcel", "b": "wrong bill"})
    model.learn("another bill", "b")
    assert TextClassifier.from_state(model.to_state()).predict(["bill"]).tolist() == ["b"]
