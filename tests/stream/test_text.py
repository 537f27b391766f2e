"""TextClassifier on texts: its inputs, probabilities, memory, explanations and suggestions."""

import itertools
import pickle
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from cautious import TextClassifier, TextTagger

from ..backends import BACKENDS, agreed, assert_same, needs_native, use
from .examples import columns, one_at_a_time, texts

X, Y = texts()
OPTIONS = st.fixed_dictionaries(
    {
        "max_error": st.sampled_from([None, 0, 0.3, 1]),
        "budget": st.sampled_from([0, 0.3, 1]),
        "half_life": st.sampled_from([None, 1, 20]),
        "max_memory": st.sampled_from([2**17, 2**30]),
    }
)


@st.composite
def text_streams(draw):
    """Streams with empty texts, odd scripts, blank labels, several labels and streaks of one."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, n_classes = draw(st.integers(1, 70)), draw(st.sampled_from([1, 2, 7, 8, 30]))
    X, y = texts(n, n_classes, signal=0.7, seed=rng)
    X[rng.random(n) < 0.2] = draw(st.text())
    y = np.sort(y) if draw(st.booleans()) else y
    return X, [[None, label, [label + 2, 99]][rng.choice(3, p=[0.1, 0.8, 0.1])] for label in y]


@settings(max_examples=settings.default.max_examples // 3)
@given(OPTIONS, text_streams(), st.integers(0, 70))
def test_run_is_the_loop_and_survives_a_restart_on_every_backend(options, stream, split):
    (X, y), model = stream, TextClassifier(**options, random_state=0)

    def three_ways():
        whole, first = clone(model), clone(model)
        expected, head = columns(whole.run(X, y)), first.run(X[:split], y[:split])
        second, single = pickle.loads(pickle.dumps(first)), clone(model)
        np.testing.assert_equal(columns(head, second.run(X[split:], y[split:])), expected)
        np.testing.assert_equal(columns(one_at_a_time(single, X, y)), expected)
        assert repr(whole.status()) == repr(second.status()) == repr(single.status())
        return expected, whole.decide("1e 3f").scores

    agreed(three_ways)


def test_the_backends_agree_through_a_change_in_the_stream():
    X, y = texts(900, signal=0.6)
    y[500:] = (y[500:] + 1) % 4

    def run():
        model = TextClassifier(max_error=0.1, budget=0.6, half_life=100, random_state=0)
        model.fit(X[:100], y[:100]).run(X[:9], [None] * 9)
        for text in X[:3]:
            model.learn(text, 3)
        return columns(model.run(X[100:], y[100:])), model.predict_proba(X[:9]), model.abstains(X)

    (_, abstained, _, _), _, _ = agreed(run)
    assert not abstained[300:400].all() and abstained[430:460].all()


@needs_native
def test_learning_the_text_just_decided_sees_whatever_came_between():
    def run():
        model = TextClassifier().fit(X[:50], Y[:50])
        betweens = [
            lambda: model.learn(X[0], 1),
            lambda: model.partial_fit(X[:9], Y[9:18]),
            lambda: model.predict(X[:9]),
            lambda: model.decide(X[1]),
        ]
        for text, between in zip(X[50:], betweens, strict=False):
            decision = model.decide(text)
            between()
            model.learn(text, 2, decision)
            model.learn(text, 3, decision)
        return model.predict_proba(X[50:60])

    agreed(run)


def test_every_container_of_texts_gives_the_same_result():
    expected = columns(TextClassifier().run(list(X), Y))
    series = pd.Series(X, index=range(len(X), 0, -1))
    forms = X, X.astype(str), X[:, None], tuple(X), iter(X), series, series.to_frame()
    for form in (*forms, series.astype("category"), series.astype("string")):
        assert_same(columns(TextClassifier().run(form, Y)), expected)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("one text", "not a single string"),
        (["a", None], "row 1 of X is None, not text"),
        (pd.Series(["a", np.nan]), "row 1 of X is nan, not text"),
        (["a", 7], "row 1 of X is int"),
        ([b"a", b"b"], "decode"),
        (["a", "b" * 30_000_001], "the limit is 30,000,000"),
        ([["a", "b"], ["c"]], "one string for each document"),
        (
            pd.DataFrame({"title": ["a", "b"], "body": ["c", "d"]}),
            "began with texts, so it cannot take records",
        ),
        (np.array([["a", "b"], ["c", "d"]]), "2 columns, which have no names"),
        ({"a", "b"}, "in row order"),
        (np.eye(2), "began with texts"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_texts_leave_the_model_as_it_was(bad, message):
    model = TextClassifier().fit(X, Y)
    before = pickle.dumps(model)
    for attempt in (model.run, model.partial_fit, lambda X, y: model.predict(X)):
        with pytest.raises(ValueError, match=message):
            attempt(bad, ["new", "newer"])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "options",
    [
        {"max_error": 5},
        {"budget": 25},
        {"budget": None},
        {"half_life": 0},
        {"half_life": np.nan},
        {"max_memory": 100},
        {"max_memory": "1GB"},
    ],
)
def test_a_bad_option_is_named_whenever_it_is_set(options):
    model = TextClassifier().fit(X, Y)
    model.decide(X[0])
    for used in (TextClassifier(**options), model.set_params(**options)):
        with pytest.raises(ValueError, match=next(iter(options))):
            used.decide(X[0])


@pytest.mark.parametrize("text", ["", " ?! ", "nothing known here", "\0", "\ud800"])
def test_a_text_without_known_words_abstains_and_predicts_the_largest_class(backend, text):
    model = TextClassifier().fit(["b1", "b2", "b3", "a1"], ["big", "big", "big", "small"])
    decision = model.decide(text)
    assert decision.abstain and decision.label == "big" and 0.25 < decision.uncertainty < 0.5


def test_scripts_and_spellings(backend):
    taught = ["Café crème", "東京の天気", "नमस्ते दुनिया", "👍 🎉", "Überweisung fehlgeschlagen"]
    model = TextClassifier().fit(taught, range(5))
    asked = ["CAFE\u0301", "天気は", "दुनिया", "🎉🎉", "überweisungen"]
    assert model.predict(asked).tolist() == [0, 1, 2, 3, 4]


@given(text_streams())
def test_probabilities_sum_to_one_and_agree_with_decisions(stream):
    model = TextClassifier().partial_fit(X[:20], Y[:20], classes=[1000]).partial_fit(*stream)
    probabilities = model.predict_proba(stream[0])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities.min() == probabilities[:, -1].max() == 0  # the class never learned
    for text, row in zip(stream[0][:5], probabilities, strict=False):
        decision = model.decide(text)
        assert decision.uncertainty == pytest.approx(1 - row.max(), abs=1e-12)
        assert row[model.classes_ == decision.label] == pytest.approx(row.max())
        assert sorted(decision.scores) == sorted(row[row > 0]) and 1000 not in decision.classes


@needs_native
@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("way", ["run", "fit", "learn"])
def test_probabilities_are_calibrated_however_labels_come(noise, way):
    (X, y), rng, model = texts(9000), np.random.default_rng(1), TextClassifier()
    y = np.where(rng.random(len(y)) < noise, rng.permutation(y), y)
    if way == "learn":
        for text, label in zip(X[:5000], y, strict=False):
            model.learn(text, label)
    else:
        getattr(model, way)(X[:5000], y[:5000])
    confidence = model.predict_proba(X[5000:]).max(axis=1)
    gaps = confidence - (model.predict(X[5000:]) == y[5000:])
    assert abs(np.bincount((confidence * 10).astype(int), gaps)).sum() / len(gaps) < 0.04


def test_a_text_repeated_is_not_near_certain():
    model = TextClassifier().fit(X, Y)
    fresh = texts(seed=1)[0]
    once = model.predict_proba(fresh).max(axis=1)
    repeated = model.predict_proba([f"{text} " * 100 for text in fresh[once < 0.7]]).max(axis=1)
    assert len(repeated) > 20 and repeated.max() < 0.95 and repeated.mean() < 0.7


def test_a_correction_raises_its_probability_and_enough_of_them_win():
    for text in X[:20]:
        model = TextClassifier().fit(X, Y)
        before = model.predict_proba([text])[0]
        model.learn(text, label := before.argmin())
        assert model.predict_proba([text])[0, label] > before[label]
    for _ in range(10):
        model.learn(text, label)
    assert model.predict([text]) == label


@pytest.mark.parametrize("way", ["run", "fit", "learn"])
def test_a_stream_sorted_by_class_forgets_none(way):
    (X, y), model = texts(1600, n_classes=8, signal=0.5), TextClassifier()
    order = np.argsort(y[:1000])
    if way == "learn":
        for row in order:
            model.learn(X[row], y[row])
    else:
        getattr(model, way)(X[order], y[order])
    assert (
        min(model.score(X[1000:][y[1000:] == k], [k] * sum(y[1000:] == k)) for k in range(8)) > 0.8
    )


def test_a_burst_of_a_new_class_is_learned_and_the_old_are_kept():
    X, y = texts(2000, n_classes=8, signal=0.5)
    old, new = np.flatnonzero(y < 7), np.flatnonzero(y == 7)
    model = TextClassifier().fit(X[old[:1000]], y[old[:1000]])
    for row in new[:40]:
        model.learn(X[row], 7)
    assert model.score(X[new[40:]], y[new[40:]]) > 0.7
    assert model.score(X[old[1000:]], y[old[1000:]]) > 0.9


@needs_native
def test_a_half_life_follows_classes_that_swap():
    X, y = texts(6000, signal=0.5)
    y[5000:] = (y[5000:] + 1) % 4
    keeping, forgetting = (
        (TextClassifier(half_life=life).run(X, y).labels == y)[5200:5600].mean()
        for life in (None, 100)
    )
    assert forgetting > 0.9 and forgetting > keeping + 0.03


def novel_texts(n, start=0):
    X, y = texts(n, signal=0.6, seed=start)
    words = np.arange(start, start + 100 * n).reshape(n, 100)
    return [f"{x} {' '.join(map('u{}'.format, row))}" for x, row in zip(X, words, strict=True)], y


@needs_native
@pytest.mark.parametrize("max_memory", [2**20, 2**23])
def test_a_million_distinct_words_stay_within_max_memory(max_memory):
    (X, y), model = novel_texts(10_000), TextClassifier(max_memory=max_memory)
    model.run(X[:9], y[:9])
    with use("simd"):
        tracemalloc.start()
        for start in range(0, len(y), 500):
            model.partial_fit(X[start : start + 500], y[start : start + 500])
        for label in range(4, 40):  # classes widen a table that is already full
            model.learn(X[label].split()[-1], label)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert max_memory / 3 < peak < max_memory and len(pickle.dumps(model)) < max_memory / 2
    assert model.score(*texts(signal=0.6, seed=9)) > 0.9


def test_one_text_with_more_words_than_fit(backend):
    model = TextClassifier(max_memory=2**17).fit(X, Y)
    model.learn(" ".join(f"u{i}" for i in range(20_000)), "huge")
    assert model.predict(["u0 u1 u2"]) == "huge" and model.score(X, Y) > 0.7


def test_max_memory_can_be_lowered_but_not_below_what_the_classes_need():
    model = TextClassifier().fit(*novel_texts(300))
    model.set_params(max_memory=2**17).decide("")
    before = pickle.dumps(model)
    assert len(before) < 2**16 and model.score(*texts(signal=0.6)) > 0.9
    with pytest.raises(ValueError, match="no room for words in 404 classes"):
        model.partial_fit(X, range(4, 404))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("name", BACKENDS)
def test_what_has_faded_is_dropped(name):
    X, y = novel_texts(400)
    with use(name):
        sizes = [len(pickle.dumps(TextClassifier(half_life=h).fit(X, y))) for h in (None, 1)]
    assert sizes[1] < sizes[0] / 5


def test_an_explanation_adds_up_to_the_log_odds(backend):
    model = TextClassifier().fit(X, Y)
    model._fitted.table.state["calibration_shifts"] = 0
    for text in [*texts(5, length=40, seed=1)[0], "", "unheard of"]:
        why, scores = model.explain(text, top=100), np.log(model.predict_proba([text])[0])
        assert why.label == scores.argmax() and why.probability == model.predict_proba([text]).max()
        total = sum(why.words_for.values()) + sum(why.words_against.values()) + why.prior
        assert total == pytest.approx(scores[why.label] - scores[why.runner_up], abs=0.02)
        assert {*why.words_for, *why.words_against} <= set(text.split())


@settings(max_examples=settings.default.max_examples // 5)
@given(st.sampled_from([TextClassifier, TextTagger]), text_streams(), st.integers(0, 5))
def test_a_batch_is_explained_as_each_of_its_texts_is_on_every_backend(kind, stream, top):
    X, y = stream
    model = kind().partial_fit(["a first text", *X], [0, *y])

    def explained():
        batch = model._explain_each(X[:12], top)
        assert batch == [model.explain(text, top=top) for text in X[:12]]
        weights = [weight.weight for why in batch for weight in why.evidence]
        return [why.label for why in batch], [why.prior for why in batch], np.array(weights)

    agreed(explained)


@settings(max_examples=settings.default.max_examples // 5)
@given(text_streams(), st.randoms(use_true_random=False))
def test_any_two_classes_are_explained_as_opposites_on_every_backend(stream, random):
    X, y = stream
    model = TextClassifier().partial_fit(["a first text", *X], [0, *y])
    model.partial_fit(["", "another text"], [100, 101])  # 100 has no words to learn
    pairs = [tuple(random.sample(model.classes_.tolist(), 2)) for _ in X[:12]]

    def explained():
        weights = []
        for_first = model._explain_each(X[:12], 999, pairs)
        for_second = model._explain_each(X[:12], 999, [pair[::-1] for pair in pairs])
        assert [(why.label, why.runner_up) for why in for_first] == pairs
        for why, opposite in zip(for_first, for_second, strict=True):
            assert why.words_for == {word: -w for word, w in opposite.words_against.items()}
            weights += why.words_for.values()
        return np.array(weights)

    agreed(explained)


def test_a_batch_of_many_blocks_is_explained_in_order():
    model = TextClassifier().fit(X, Y)
    batch = [*X, " ".join(X) * 5, "", *X]
    assert model._explain_each(batch, 3) == [model.explain(text, top=3) for text in batch]
    assert model._explain_each([], 3) == []


def test_an_accented_word_of_a_record_is_explained_with_its_column():
    rows = [{"title": "café", "body": "a drink"}, {"title": "thé", "body": "a drink"}]
    model = TextClassifier(columns={"title": "text", "body": "text"}).fit(rows * 5, [0, 1] * 5)
    assert next(iter(model.explain(rows[0]).words_for)) == "title: café"


@needs_native
@pytest.mark.parametrize("kind", [TextClassifier, TextTagger])
@pytest.mark.parametrize("method", ["run", "partial_fit"])
def test_a_second_thread_changes_nothing_that_is_decided_or_learned(kind, method):
    X, y = texts(3000, length=150)  # several of the blocks that are read ahead
    X[::7] = ["", "naïve 東京 12", X[1] + " 345", X[2] * 3] * 107 + [""]
    y = np.where(np.arange(len(y)) % 5, y, None)
    n_threads = threading.active_count()
    results = []
    with use("simd"):
        for n_jobs in None, 2:
            model = kind(max_error=0.1, budget=0.5, random_state=0, n_jobs=n_jobs)
            trace = getattr(model, method)(X, y)
            decisions = columns(trace) if method == "run" else None
            table = model._fitted.table
            results.append((decisions, table.cells, table.sketches, model.predict_proba(X[:99])))
    np.testing.assert_equal(*results)
    assert threading.active_count() == n_threads


@needs_native
@settings(max_examples=settings.default.max_examples // 5)
@given(text_streams(), st.lists(st.text(), min_size=1, max_size=5), st.booleans())
def test_a_second_thread_reads_any_text_or_record_as_the_first_does(stream, endings, as_records):
    rows = itertools.islice(itertools.cycle(zip(*stream, strict=True)), 300)
    X, y = zip(*rows, strict=True)
    X = [
        f"{x} {ending * (i % 40)}" for i, (x, ending) in enumerate(zip(X, itertools.cycle(endings)))
    ]
    if as_records:
        X = [{"body": x, "size": i % 5} for i, x in enumerate(X)]
    results = []
    with use("simd"):
        for n_jobs in None, 2:
            kinds = {"body": "text", "size": "category"} if as_records else None
            model = TextClassifier(columns=kinds, budget=0.5, random_state=0, n_jobs=n_jobs)
            decisions = columns(model.run(X, y))
            results.append((decisions, model._fitted.table.cells, model._fitted.table.sketches))
    np.testing.assert_equal(*results)


def test_an_explanation_names_the_telling_words_strongest_first():
    X = ["the parcel is late", "the parcel is lost", "the bill is wrong", "the bill is high"]
    model = TextClassifier().fit(X * 5, ["post", "post", "money", "money"] * 5)
    why = model.explain("The PARCEL, the parcel: lost! The bill", top=2)
    assert (why.label, why.runner_up, list(why.words_for)) == ("post", "money", ["parcel", "lost"])
    assert next(iter(why.words_against)) == "bill" and why.words_against["bill"] < 0
    frame = pd.DataFrame({"parcel": [3, 0], "bill": [0, 2]})
    assert list(model.fit(frame, ["post", "money"]).explain(frame.iloc[0]).words_for) == ["parcel"]
    with pytest.raises(NotFittedError):
        TextClassifier().explain("the bill")


def test_suggestions_cover_a_pool_without_labels_and_change_nothing(backend):
    X, y = texts(300, n_classes=8, signal=1)
    pool, model = ["", *X, *[X[0]] * 50], TextClassifier()
    picks = model.suggest(pool, 10)
    assert len(set(y[picks[picks <= 300] - 1])) >= 7 and len({pool[i] for i in picks} - {""}) == 10
    assert sorted(model.suggest(pool[:5], 9)) == [0, 1, 2, 3, 4] and not len(model.suggest([], 3))
    assert model.status().n_decided == 0


def test_suggestions_go_to_where_the_model_is_uncertain():
    X, y = texts(900, n_classes=5, signal=0.8)
    known = np.flatnonzero(y[:500] < 4)
    model = TextClassifier().fit(X[known], y[known])
    before = pickle.dumps(model)
    assert (y[500:][model.suggest(X[500:], 10)] == 4).mean() > 0.6
    assert pickle.dumps(model) == before
