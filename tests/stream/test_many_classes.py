"""The table whose terms list their classes, and changes to a model's classes."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cautious import TextClassifier, TextTagger
from cautious._text import term_table
from cautious.kernels._reference.text.lists import cells_of

from ..backends import agreed, needs_native
from .examples import columns, texts

X, Y = texts(600, signal=0.6)


def catalogue(n, n_classes, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    words = np.c_[
        rng.zipf(1.3, (n, 6)) % 9999, 10_000 + 8 * y[:, None] + rng.integers(8, size=(n, 3))
    ]
    return [
        " ".join(f"{w * 2654435761 % 26**4:x}".translate(LETTERS) for w in row) for row in words
    ], y


LETTERS = str.maketrans("0123456789", "ghijklmnop")


def every_cell(model):
    table = model._fitted.table
    return cells_of(table, np.arange(table.n_rows))


@settings(max_examples=settings.default.max_examples // 20)
@given(
    st.integers(0, 999),
    st.sampled_from([TextClassifier, TextTagger]),
    st.sampled_from([2**16, 2**30]),
    st.sampled_from([None, 1]),
)
@pytest.mark.filterwarnings("ignore:max_memory")
def test_the_backends_agree_and_a_restart_changes_nothing(seed, kind, max_memory, half_life):
    X, y = catalogue(70, 50, seed)
    y = [[label, (7 * label) % 50][: 1 + i % 2] for i, label in enumerate(y.tolist())]

    def both_ways():
        options = {"max_memory": max_memory, "half_life": half_life, "budget": 0.8}
        whole, first = (kind(**options, random_state=0) for _ in range(2))
        expected = whole.run(X, y).uncertainty
        first.run(X[:40], y[:40])
        second = kind.from_state(first.to_state())
        np.testing.assert_array_equal(second.run(X[40:], y[40:]).uncertainty, expected[40:])
        assert whole._fitted.table.lists
        return expected, every_cell(whole)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(term_table, "_MANY_CLASSES", 8)
        agreed(both_ways)


def test_lists_hold_the_dense_tables_profiles_and_predict_as_it_did(backend, monkeypatch):
    X, y = catalogue(150, 60)
    dense = TextClassifier().fit(X, y)
    before, cells = dense.predict_proba(X[:20]), every_cell(dense)
    monkeypatch.setattr(term_table, "_MANY_CLASSES", 8)
    listed = TextClassifier().fit(X, y)
    assert listed._fitted.table.lists.spans[:, 1].max() >= 32
    np.testing.assert_array_equal(every_cell(listed)[:, 1], cells[:, 1])
    dense.set_params(max_memory=2**29).partial_fit([], [])
    assert dense._fitted.table.lists
    np.testing.assert_array_equal(dense.predict_proba(X[:20]), before)


@needs_native
def test_two_thousand_classes_fit_in_little_memory():
    (X, y), model = catalogue(12_000, 2000), TextClassifier(max_memory=2**26)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**26 and model.score(*catalogue(500, 2000, 1)) > 0.9
    assert model.explain(X[0]).label == y[0]


@needs_native
def test_a_model_that_drops_words_that_it_needs_says_so_once():
    with pytest.warns(UserWarning, match="max_memory=262,144 is full") as caught:
        TextClassifier(max_memory=2**18).fit(*catalogue(3000, 100)).run(*catalogue(900, 100))
    assert len(caught) == 1


@pytest.mark.parametrize("damage", [lambda c: c[::-1], lambda c: c + 300, lambda c: c[1:]])
def test_damaged_lists_are_refused(damage):
    state = TextClassifier().fit(["a b"] * 300, range(300)).to_state()
    entries = state["learned"]["table"]["entries"]
    entries["list_classes"] = damage(entries["list_classes"])
    with pytest.raises(ValueError, match="damaged"):
        TextClassifier.from_state(state)


def test_renaming_changes_names_alone():
    model = TextClassifier(max_error=0.1, max_miss={0: 0.3}, random_state=0).fit(X[:500], Y[:500])
    swapped = pickle.loads(pickle.dumps(model)).rename({0: 1, 1: 0, 3: "three"})
    assert swapped.classes_.tolist() == [0, 1, 2, "three"] and swapped.max_miss == {1: 0.3}
    names = np.array([1, 0, 2, "three"], object)
    labels, *rest = columns(model.run(X[500:], Y[500:]))
    np.testing.assert_equal(
        columns(swapped.run(X[500:], names[Y[500:]])), (names[[*labels]], *rest)
    )


@needs_native
@pytest.mark.parametrize("has_lists", [False, True])
def test_merged_and_dropped_classes_are_as_good_as_a_fresh_fit(has_lists, monkeypatch):
    monkeypatch.setattr(term_table, "_MANY_CLASSES", 8 if has_lists else 256)
    (X, y), (test, truth) = texts(4000, 10), texts(2000, 10, seed=1)
    test, truth = test[truth != 9], np.maximum(truth[truth != 9], 2)
    model = TextClassifier(max_error=0.05).fit(X, y).rename({0: 2, 1: 2}).drop(9)
    fresh = TextClassifier(max_error=0.05).fit(X[y != 9], np.maximum(y[y != 9], 2))
    assert model.classes_.tolist() == fresh.classes_.tolist()
    assert model.score(test, truth) > fresh.score(test, truth) - 0.04
    assessment = TextClassifier.from_state(model.to_state()).assess(test)
    assert np.mean((assessment.labels != truth)[~assessment.abstained]) < 0.065
    assert assessment.abstained.mean() < fresh.abstains(test).mean() + 0.2
    model.learn("a new one", 9)
    assert model.decide("a new one").label == 9


def test_tags_merge_and_drop():
    X, y = ["late", "lost", "rude", "fine"] * 20, [["slow"], ["gone"], ["staff"], []] * 20
    model = TextTagger().fit(X, y).rename({"slow": "post", "gone": "post"}).drop("staff")
    assert model.predict(X[:4]) == [["post"], ["post"], [], []]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.rename({0: "a", 9: "b"}), "no class 9; the classes are"),
        (lambda model: model.rename({0: None}), "`drop` removes"),
        (lambda model: model.rename({0: ["a"]}), "one new name"),
        (lambda model: model.rename("a"), "must be a dict"),
        (lambda model: model.drop(0, 1, 2, 3), "no class$"),
    ],
)
def test_a_bad_change_leaves_the_model_as_it_was(change, message):
    model = TextClassifier().fit(X[:50], Y[:50])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        change(model)
    assert pickle.dumps(model) == before
