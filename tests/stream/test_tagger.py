"""TextTagger."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier

from cautious import Decision, TextTagger
from cautious._utils.values import object_array
from cautious.kernels._reference.text import tags

from ..backends import agreed, needs_native

SHARES = np.array([0.5, 0.3, 0.15, 0.05, 0.02])
NAMES = np.array(["e", "d", "c", "b", "a"])


def tagged(n, seed=0, clarity=0.9):
    """Each of a text's tags shows in up to three words, and a stray word sometimes misleads."""
    rng = np.random.default_rng(seed)
    truth = rng.random((n, len(SHARES))) < SHARES
    shown = (
        rng.random((n, len(SHARES), 3)) < np.where(truth, clarity, 0.1 * (1 - clarity))[..., None]
    )
    X = [
        " ".join(
            [
                *(f"t{k}x{rng.integers(4)}" for k in row.nonzero()[0]),
                *(f"w{w}" for w in rng.integers(60, size=6)),
            ]
        )
        for row in shown
    ]
    return X, [NAMES[row].tolist() for row in truth], truth[:, ::-1]


X, Y, TRUTH = tagged(300)


def summary(*traces):
    labels = [" ".join(tags) for trace in traces for tags in trace.labels]
    rest = (
        np.concatenate([getattr(t, name) for t in traces])
        for name in ("abstained", "asked", "uncertainty")
    )
    return np.array(labels, object), *rest


@settings(max_examples=settings.default.max_examples // 8)
@given(
    st.integers(0, 999),
    st.integers(0, 50),
    st.fixed_dictionaries(
        {
            "max_error": st.sampled_from([None, 0.3]),
            "budget": st.sampled_from([0.4, 1]),
            "half_life": st.sampled_from([None, 1]),
        }
    ),
)
def test_run_is_the_loop_and_survives_a_restart_on_every_backend(seed, split, options):
    (X, y, _), model = tagged(50, seed), TextTagger(**options, random_state=0)
    X[seed % 50], y[seed % 7], y[seed % 11] = "", None, [*"fghijkl"]

    def three_ways():
        whole, first, single = clone(model), clone(model), clone(model)
        expected, head = summary(whole.run(X, y)), first.run(X[:split], y[:split])
        second = pickle.loads(pickle.dumps(first))
        np.testing.assert_equal(summary(head, second.run(X[split:], y[split:])), expected)
        for i, text in enumerate(X):
            decision = single.decide(text)
            assert (" ".join(decision.label), decision.abstain) == (expected[0][i], expected[1][i])
            if decision.ask:
                single.learn(
                    text, y[i], Decision.from_dict(json.loads(json.dumps(decision.to_dict())))
                )
        assert repr(whole.status()) == repr(second.status()) == repr(single.status())
        whole.partial_fit(X[:9], y[:9]).learn(X[0], [])
        return expected, whole.predict_proba(X[:5]), whole.assess(X[:5]).doubtful

    agreed(three_ways)


@needs_native
def test_it_is_accurate_and_calibrated_for_common_and_rare_tags():
    model, (test, lists, truth) = TextTagger().fit(*tagged(4000, 1, 0.6)[:2]), tagged(4000, 2, 0.6)
    p = model.predict_proba(test)
    predicted = p >= model.cuts_
    assert model.predict(test) == [model.classes_[row].tolist() for row in predicted]
    words, (train, _, y) = CountVectorizer(), tagged(4000, 1, 0.6)
    peer = OneVsRestClassifier(LogisticRegression()).fit(words.fit_transform(train), y)
    best = f1_score(truth, peer.predict_proba(words.transform(test)) > 0.35, average=None)
    assert (f1_score(truth, predicted, average=None) > best - 0.08).all()
    assert model.score(test, lists) == pytest.approx(f1_score(truth, predicted, average="micro"))
    np.testing.assert_allclose(p.mean(axis=0), SHARES[::-1], rtol=0.25)
    assert abs(np.bincount((p * 10).astype(int).ravel(), (p - truth).ravel())).sum() < 0.02 * p.size


@needs_native
@pytest.mark.parametrize("way", ["assess", "decide"])
def test_max_error_holds_for_the_tag_decisions_that_are_trusted(way):
    model = TextTagger(max_error=0.1).fit(*tagged(4000, 1, 0.5)[:2])
    test, _, truth = tagged(2000, 2, 0.5)
    assessment, p = model.assess(test), model.predict_proba(test)
    doubtful = assessment.doubtful
    np.testing.assert_array_equal(assessment.abstained, doubtful.any(axis=1))
    if way == "decide":
        doubtful = np.array([np.isin(model.classes_, model.decide(x).doubtful) for x in test])
    is_counted, is_wrong = (
        (p >= 0.05) | (p == p.max(axis=1, keepdims=True)),
        (p >= model.cuts_) != truth,
    )
    assert is_wrong[is_counted].mean() > 0.14 and not doubtful[~is_counted].any()
    assert is_wrong[is_counted & ~doubtful].mean() < 0.115 and doubtful[is_counted].mean() < 0.7


def test_an_empty_list_teaches_and_none_does_not():
    texts = ["win a prize", "see you soon"] * 20
    assert TextTagger().fit(texts, [["spam"], []] * 20).predict(texts[:2]) == [["spam"], []]
    assert TextTagger().fit(texts, [["spam"], None] * 20).n_learned_ == 20
    with pytest.raises(ValueError, match="no tag to learn from"):
        TextTagger().fit(texts, [[], None] * 20)


def test_it_abstains_with_nothing_to_go_on():
    first = TextTagger().decide("hello")
    assert (first.label, first.reason, first.ask) == ((), "untrained", True)
    model = TextTagger().fit(X, Y)
    assert model.assess([X[0], "", "Guten Tag"]).reasons.tolist() == [None, *["no_evidence"] * 2]
    np.testing.assert_allclose(model.predict_proba([""])[0], TRUTH.mean(axis=0), atol=0.02)
    assert TextTagger(max_error=0.05).fit(X[:5], Y[:5]).abstains(X[5:]).all()
    assert model.partial_fit([], [], classes=["new"]).decide(X[0]).reason == "untrained"


def test_an_indicator_comes_back_with_its_own_columns():
    wide = np.c_[TRUTH[:, ::-1], np.zeros(len(X))].astype(int)
    expected = TextTagger().fit(X, wide).predict(X)
    assert expected.shape == wide.shape and (expected == wide).mean() > 0.97
    assert (TextTagger().fit(X, sparse.csr_array(wide)).predict(X).toarray() == expected).all()
    named = TextTagger().fit(X, pd.DataFrame(wide, columns=[*NAMES, "never"]))
    assert named.classes_.tolist() == [*NAMES, "never"] and (named.predict(X) == expected).all()
    assert (TextTagger.from_state(named.to_state()).predict(X) == expected).all()
    assert not named.abstains(X).any()


def test_lists_in_any_form_and_records():
    pl = pytest.importorskip("polars")
    expected = TextTagger().fit(X, Y).predict_proba(X)
    for y in (object_array([*map(np.array, Y)]), pd.Series(Y), pl.Series(Y), [*map(tuple, Y)]):
        np.testing.assert_array_equal(TextTagger().fit(X, y).predict_proba(X), expected)
    rows = [{"text": text, "plan": "ab"[i % 2]} for i, text in enumerate(X)]
    y = [tags + ["vip"] * (i % 2) for i, tags in enumerate(Y)]
    trace = (model := TextTagger()).run(rows, y)
    assert ["vip" in tags for tags in trace.labels[-20:]] == [False, True] * 10
    assert next(iter(model.explain(rows[1], "vip").words_for)) == "plan = b"


def test_an_explanation_adds_up_to_the_tags_log_odds():
    model, text = TextTagger().fit(X, Y), "t1x0 t1x2 w3 w4"
    why = model.explain(text, top=99)
    assert why.label == "d" and set([*why.words_for][:2]) == {"t1x0", "t1x2"}
    total = sum((why.words_for | why.words_against).values()) + why.prior
    assert 1 / (1 + np.exp(-total)) == pytest.approx(model.predict_proba([text])[0, 3], abs=1e-4)
    with pytest.raises(ValueError, match="not learned the tag 'z'"):
        model.explain(text, "z")


def test_a_threshold_is_half_of_f1_and_a_rare_tags_is_the_shared_one():
    table = TextTagger().fit(X[:50], [["a", "b", "c"]] * 50)._fitted.table
    table.tags["hits"][:3], table.tags["claims"][:3] = (4e5, 2e5, 0), (1e6, 1e6, 0)  # F1 0.8, 0.4
    np.testing.assert_allclose(tags.tag_thresholds_of(table), [0.35, 0.25, 0.3], atol=1e-4)


@needs_native
def test_corrections_teach_without_wiping_trust():
    model, (test, y, _) = (
        TextTagger(max_error=0.1).fit(*tagged(3000, 1, 0.6)[:2]),
        tagged(900, 2, 0.6),
    )
    before, predicted = model.abstains(test).mean(), model.predict(test)
    wrong = [i for i in range(900) if set(predicted[i]) != set(y[i])][:20]
    model.partial_fit([test[i] for i in wrong], [y[i] for i in wrong])
    assert model.abstains(test).mean() < before + 0.2 < 0.9
