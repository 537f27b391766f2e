"""What every stream model does."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

from cautious import AROW, Decision, MaxI, PassiveAggressive, Perceptron, TextClassifier

from ..backends import BACKENDS, agreed, assert_same, use
from ..forms import FORMS, contents, memory_mapped
from .examples import columns, one_at_a_time, streams, topics

X, Y = topics()
MODELS = {
    "online": MaxI(),
    "abstain": MaxI(mode="abstain", threshold=0.05),
    "active": MaxI(mode="active", threshold=0.05),
    "perceptron": Perceptron(random_state=0),
    "PA": PassiveAggressive(random_state=0),
    "AROW": AROW(average=True, b=0.5, random_state=0),
    "text": TextClassifier(max_error=0.2, budget=0.5, random_state=0),
}


def scores_of(model, X):
    if isinstance(model, TextClassifier):
        return np.log(model.predict_proba(X) + 1e-30)
    return model.decision_function(X)


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


@pytest.mark.filterwarnings("ignore:only one class", "ignore:y is sorted by class")
def test_scikit_learns_checks(model):
    results = check_estimator(model, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@given(st.sampled_from(list(MODELS.values())), streams(), st.integers(0, 40))
def test_run_is_the_loop_in_one_call_or_in_chunks(model, stream, split):
    X, y = stream

    def three_ways():
        whole, chunked = columns(clone(model).run(X, y)), clone(model)
        chunks = columns(chunked.run(X[:split], y[:split]), chunked.run(X[split:], y[split:]))
        np.testing.assert_equal(chunks, whole)
        np.testing.assert_equal(columns(one_at_a_time(clone(model), X, y)), whole)
        return whole

    agreed(three_ways)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_matrix_gives_the_same_result_and_is_not_changed(model, form):
    matrix = FORMS[form](X[:80])
    before = contents(matrix)
    trace = agreed(lambda: columns(clone(model).run(matrix, Y[:80])))
    assert_same(trace, columns(model.run(X[:80], Y[:80])))
    assert contents(matrix) == before


def test_a_memory_map_and_lists_of_rows(model, tmp_path):
    expected = columns(clone(model).run(X, Y))
    dicts = [{int(i): row[i] for i in np.flatnonzero(row)} for row in X]
    rows, frame = list(sparse.csr_matrix(X)), pd.DataFrame(X).astype(pd.SparseDtype(int, 0))
    for form in (memory_mapped(X, tmp_path), dicts, iter(dicts), rows, frame):
        assert_same(columns(clone(model).run(form, Y)), expected)
    for form in (dicts, rows, [sparse.coo_array(x[None]) for x in X], X.tolist(), X[:, None]):
        assert_same(columns(one_at_a_time(clone(model), form, Y)), expected)


@pytest.mark.parametrize(
    "names", [["z", "nan", " a", "a\0"], [12, -1, 0, 5], [2**63, "a", -1, b"x"]]
)
def test_labels_come_back_as_given_and_names_change_nothing(model, names):
    expected = clone(model).run(X, Y).labels
    labels = model.run(X, [names[k] for k in Y]).labels
    assert labels.tolist() == [None, *(names[k] for k in expected[1:])]
    assert set(model.predict(X).tolist()) == set(model.classes_.tolist()) == set(names)


def test_booleans_stay_booleans(model):
    assert model.fit(X, Y == 1).predict(X).dtype == bool
    assert isinstance(model.decide(X[0]).label, bool)


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA, [], [None]])
def test_blank_labels_are_unlabelled(model, blank):
    y = [blank if i % 2 else str(label) for i, label in enumerate(Y)]
    if "use_unlabelled" in model.get_params():
        model.set_params(use_unlabelled=False)
    expected = clone(model).fit(X[::2], y[::2])
    model.fit(X, y).learn(X[0], blank)
    assert_same(scores_of(model, X), scores_of(expected, X))
    assert model.score(X, y) == expected.score(X[::2], y[::2])


def test_several_labels_in_every_form(model):
    flags = np.eye(4, dtype=int)[Y] | np.eye(4, dtype=int)[np.roll(Y, 1)] * (X[:, :1] > 0)
    lists = [np.flatnonzero(row).tolist() for row in flags]
    expected = scores_of(clone(model).fit(X, lists), X)
    forms = [set(row) for row in lists], [tuple(row) for row in lists], flags
    for y in (
        *forms,
        sparse.csr_array(flags),
        flags == 1,
        pd.DataFrame(flags, columns=list("abcd")),
    ):
        assert_same(scores_of(model.fit(X, y), X), expected)
    assert model.classes_.tolist() == list("abcd")
    right = flags[range(len(Y)), model.fit(X, lists).predict(X)]
    assert model.score(X, lists) == model.score(X, flags) == right.mean()


def test_run_takes_nothing_from_labels_that_it_did_not_ask_for(model, backend):
    duplicate = clone(model)
    trace = model.run(X, Y)
    spoiled = [
        label if asked else f"secret {label}" for label, asked in zip(Y, trace.asked, strict=True)
    ]
    np.testing.assert_equal(columns(duplicate.run(X, spoiled)), columns(trace))
    assert pickle.dumps(duplicate) == pickle.dumps(model)


def test_fit_learns_every_row_and_starts_afresh(model):
    model.run(X[:, :9], Y + 10)
    assert model.fit(X, Y).n_learned_ == model.n_seen_ == len(Y)
    halves = clone(model).partial_fit(X[:99], Y[:99]).partial_fit(X[99:], Y[99:])
    assert_same(scores_of(halves, X), scores_of(model, X))
    assert model.classes_.tolist() == [0, 1, 2, 3] and model.score(X, Y) > 0.9


def test_predicting_changes_nothing_and_agrees_with_deciding(model, backend):
    before = pickle.dumps(model.fit(X[:50], Y[:50]))
    labels, scores = model.predict(X), scores_of(model, X)
    assert pickle.dumps(model) == before
    assert labels.tolist() == [model.decide(x).label for x in X]
    assert_same(scores[range(len(X)), labels], scores.max(axis=1))


@pytest.mark.parametrize("second", BACKENDS)
def test_pickled_halfway_and_continued_on_any_backend(model, backend, second):
    expected = columns(clone(model).run(X, Y))
    first_half = model.run(X[:200], Y[:200])
    for resumed in (pickle.loads(pickle.dumps(model)), copy.copy(model), copy.deepcopy(model)):
        with use(second):
            assert_same(columns(first_half, resumed.run(X[200:], Y[200:])), expected)


def spoiled(value):
    matrix = X.astype(float)
    matrix[-1, -1] = value
    return matrix


def out_of_range():
    matrix = sparse.csr_array(X)
    matrix.indices[-1] = 10**9
    return matrix


@pytest.mark.parametrize("method", ["run", "fit", "partial_fit"])
@pytest.mark.parametrize(
    ("bad_X", "bad_y", "message"),
    [
        (spoiled(np.nan), Y, "NaN"),
        (spoiled(np.inf), Y, "infinity"),
        (spoiled(-1), Y, "negative"),
        (spoiled(1e300), Y, "out of the range"),
        (out_of_range(), Y, "out of the range"),
        (sparse.csr_array((400, 2**30)), Y, "limit"),
        (X, Y[1:], "lengths differ"),
        (X, [*Y[1:] + 9, 0.5], "fractional"),
        (X, [*Y[1:] + 9, {"a": 1}], "single value"),
        (X, np.eye(4, dtype=int)[Y].tolist(), "looks like an indicator"),
        (X, [(label % 2, 1 - label % 2) for label in Y], "looks like an indicator"),
        (pd.DataFrame({"text": ["some", "texts"]}), [0, 1], "CountVectorizer"),
        ([{0: 1}, None], [0, 1], "mixes dicts"),
        (X, np.c_[Y, Y], "only 0 and 1"),
        (sparse.csr_array((70_000, 40)), range(70_000), "at most 65,536 classes"),
        ("some text", Y, "not a string"),
        (["some", "texts"], [0, 1], "CountVectorizer"),
        (X[0], Y[:40], "Reshape"),
    ],
)
def test_bad_input_leaves_the_model_as_it_was(method, bad_X, bad_y, message):
    model = MaxI().fit(X, Y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(bad_X, bad_y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ({40: 1}, "column 40 is out of range"),
        ({-1: 1}, "out of the range"),
        ({10**12: 1}, "out of the range"),
        ({"word": 1}, "CountVectorizer"),
        (["some", "words"], "CountVectorizer"),
        ({0.5: 1}, "must hold integers"),
        ({0: -1}, "negative"),
        (X[0, :9], "expecting 40 features"),
        (X[:2], "one document"),
        (None, "one document|is None"),
        ("text", "not a string|began with counts"),
    ],
)
def test_a_bad_document_leaves_the_model_as_it_was(model, x, message):
    before = pickle.dumps(model.fit(X, Y))
    for attempt in (model.decide, lambda x: model.learn(x, "new")):
        with pytest.raises(ValueError, match=message):
            attempt(x)
    assert pickle.dumps(model) == before


def test_named_columns_must_keep_their_order(model):
    frame = pd.DataFrame(X).add_prefix("w").rename(columns={"w2": "sparse", "w3": "columns"})
    assert model.fit(frame, Y).feature_names_in_[1] == "w1"
    with pytest.raises(ValueError, match=r"'w39' where .* 'w0'"):
        model.predict(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match=r"'w39' where .* 'w0'"):
        model.decide(frame.iloc[0][::-1])


def test_the_index_of_a_series_names_its_columns(model):
    model.partial_fit([{5: 3}, {0: 1}], ["a", "b"])
    assert model.decide(pd.Series([5, 5, 5]).value_counts()).label == "a"


def test_an_empty_first_batch_does_not_fix_the_columns(model):
    assert len(model.run([], [])) == 0
    assert model.partial_fit(X, Y).n_features_in_ == 40


def test_integer_categories_beside_a_blank_stay_integers(model):
    y = pd.Series([2**53, 2**53 + 1, None], dtype="category")
    assert model.fit(np.eye(3), y).classes_.tolist() == [2**53, 2**53 + 1]


def test_a_class_with_only_empty_documents_is_not_a_second_class(model):
    with pytest.warns(UserWarning, match="only one class"):
        model.fit([[1, 0], [0, 0]], ["a", "b"])


def test_a_cold_start_abstains_and_asks(model, backend):
    most = 1 if isinstance(model, TextClassifier) else np.inf
    assert model.decide(X[0]) == Decision(label=None, abstain=True, ask=True, uncertainty=most)
    with pytest.raises(NotFittedError):
        model.predict(X)
    with pytest.warns(UserWarning, match="only one class"):
        decision = model.fit(X, ["fraud"] * len(X)).decide(X[0])
    assert (decision.label, decision.abstain, decision.ask) == ("fraud", True, True)


@pytest.mark.parametrize("x", [{}, {0: 0}, {7: 3}, {10**6: 1}])
def test_empty_and_unseen_documents_abstain(model, backend, x):
    model.partial_fit([{0: 1}, {1: 1}, {}], ["a", "b", "only ever empty"])
    decision = model.decide(x)
    assert decision.abstain and decision.label in "ab" and np.isfinite(decision.scores).all()


def test_a_new_class_late_in_the_stream(model, backend):
    X, y = topics(n=1500, n_classes=9)
    early = np.flatnonzero(y < 8)[:1000]
    model.run(X[early], y[early])
    model.partial_fit(X[-400:], y[-400:])
    assert min(model.score(X[y == k], y[y == k]) for k in range(9)) > 0.5


def test_a_stream_sorted_by_class_forgets_none():
    order = np.argsort(Y)
    assert_same(
        MaxI().fit(X[order], Y[order]).decision_function(X), MaxI().fit(X, Y).decision_function(X)
    )


def test_late_labels_in_any_order_and_questions_never_answered(model):
    model.fit(X[:8], Y[:8])
    size = len(pickle.dumps(model))
    decisions = [pickle.loads(pickle.dumps(model.decide(x))) for x in X]
    assert len(pickle.dumps(model)) == size
    for i in np.random.default_rng(0).permutation(400)[:300]:
        model.learn(X[i], Y[i], decisions[i])
    assert model.n_learned_ == 308 and model.score(X, Y) > 0.9


def test_one_correction_moves_the_score(model):
    before = scores_of(model.fit(X, Y), X[:1])[0]
    model.learn(X[0], before.argmin())
    change = scores_of(model, X[:1])[0] - before
    assert change.argmax() == before.argmin() and change.max() > 0


def test_a_wide_vocabulary_costs_only_the_words_learned(model, backend):
    model.learn({2**28 - 1: 1}, "far")
    model.learn({3: 1}, "near")
    saved = pickle.dumps(model)
    assert len(saved) < 20_000
    assert pickle.loads(saved).predict([{2**28 - 1: 2}, {3: 1}]).tolist() == ["far", "near"]


def test_decisions_go_through_strict_json(model):
    for y in (Y, Y == 1, Y.astype(str)):
        for decision in (clone(model).decide(X[0]), model.fit(X, y).decide(X[0])):
            again = Decision.from_dict(json.loads(json.dumps(decision.to_dict(), allow_nan=False)))
            assert again == decision and type(again.label) is type(decision.label)
    with pytest.raises(ValueError, match="'ask' is missing"):
        Decision.from_dict({"abstain": True})
    with pytest.raises(ValueError, match="from_dict"):
        model.learn(X[0], "0", decision.to_dict())


def test_score_weighs_rows_and_checks_the_weights():
    model, rows = MaxI().fit(np.eye(2), ["a", "b"]), np.eye(2)
    assert model.score(rows, ["a", "a"], sample_weight=[3, 1]) == 0.75
    for weights, message in (([1], "lengths differ"), ([1, -1], "negative")):
        with pytest.raises(ValueError, match=message):
            model.score(rows, ["a", "a"], sample_weight=weights)
