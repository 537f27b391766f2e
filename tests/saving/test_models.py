"""Every model comes back whole."""

import enum
import json
import pickle
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

import cautious
from cautious import ICC, Graph, MaxI, NodeClassifier, TextClassifier
from cautious._persistence import archive
from cautious._persistence.models import read_state

from ..backends import BACKENDS, assert_same, use
from ..stream.examples import columns, texts
from . import controller, examples, features, resaved, vectors
from .examples import COUNTS, Y, behaviour, fitted, graph

MODELS = fitted()
HERE = Path(__file__).parent
KEPT = sorted(HERE.glob("format-*/*.cautious"))
RESAVED = HERE / "format-2" / "resaved" / "NodeClassifier.cautious"


def field_paths(state, path=""):
    """Yield the path of every field of a state. The items of a list share one."""
    items = state.items() if isinstance(state, dict) else [("[]", item) for item in state]
    for key, item in items:
        yield f"{path}/{key}"
        if isinstance(item, dict | list):
            yield from field_paths(item, f"{path}/{key}")


def reloaded(model, folder):
    model.save(folder / "model")
    return cautious.load(str(folder / "model"))


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_does_what_the_original_does_on_any_backend(name, backend, tmp_path):
    original = pickle.loads(pickle.dumps(MODELS[name]))
    loaded = reloaded(original, tmp_path)
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()
    with use(BACKENDS[-1]):
        expected = behaviour(original)
    assert_same(behaviour(loaded), expected)


@pytest.mark.parametrize("path", KEPT, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_the_files_of_every_release_still_open(path, backend):
    assert_as_recorded(behaviour(cautious.load(path)), path)


@pytest.mark.parametrize("name", features.NAMES)
def test_every_kind_of_feature_predicts_as_in_every_release_and_when_saved_again(name, tmp_path):
    paths = sorted(HERE.glob(f"format-*/features/{name}.cautious"))
    assert paths
    for path in paths:
        loaded = cautious.load(path)
        for model in (loaded, reloaded(loaded, tmp_path)):
            assert_as_recorded(features.predictions(name, model), path)


@pytest.mark.parametrize("name", vectors.KINDS)
def test_a_model_with_an_encoder_predicts_as_in_every_release(name, backend):
    paths = sorted(HERE.glob(f"format-*/vectors/{name}.cautious"))
    assert paths
    for path in paths:
        assert_as_recorded(vectors.predictions(cautious.load(path, vectors.Letters())), path)


def test_a_risk_controller_decides_as_in_every_release_and_keeps_its_schema(tmp_path):
    paths = sorted(HERE.glob("format-*/controller/RiskController.cautious"))
    assert paths
    for path in paths:
        loaded = cautious.load(path)
        for model in (loaded, reloaded(loaded, tmp_path)):
            assert_as_recorded(controller.decisions(model), path)
    _, kept = read_state(HERE / f"format-{archive.VERSION}/controller/RiskController.cautious")
    assert {*field_paths(controller.calibrated().to_state())} == {*field_paths(kept)}


def test_a_node_classifier_of_format_1_that_was_saved_again_predicts_as_in_that_release(
    backend, tmp_path
):
    assert archive.read(RESAVED)[0] == 2
    loaded = cautious.load(RESAVED)
    for model in (loaded, reloaded(loaded, tmp_path)):
        assert_as_recorded(resaved.predictions(model), RESAVED)


def test_with_few_known_labels_such_a_model_serves_the_whole_graph_by_its_cold_stack():
    model = cautious.load(RESAVED)

    def predict_by_rule(graph_share):
        state = model.to_state()
        state["learned"]["inference"]["cold_rule"] = {"region": 0.0, "graph": graph_share}
        return NodeClassifier.from_state(state).predict_proba(graph(80), resaved.FEW_KNOWN)

    probabilities = model.predict_proba(graph(80), resaved.FEW_KNOWN)
    always_cold, never_cold = predict_by_rule(1.0), predict_by_rule(0.0)
    np.testing.assert_array_equal(probabilities, always_cold)
    assert abs(probabilities - never_cold).max() > 0.1


@pytest.mark.filterwarnings("ignore:the labelled nodes are unlike")
@pytest.mark.parametrize("known", [resaved.MANY_KNOWN, resaved.FEW_KNOWN], ids=["many", "few"])
@pytest.mark.parametrize(("max_error", "abstains"), [(0.2, False), (0.001, True)])
def test_such_a_model_abstains_only_under_a_target_that_its_labels_cannot_show(
    known, max_error, abstains
):
    model, new = cautious.load(RESAVED).set_params(max_error=max_error), graph(80)
    assert model.assess(new.nodes[61:72], known).abstained.tolist() == [abstains] * 11
    decision = model.scorer(new, known).decide(resaved.NEW_NODE, resaved.NEW_LINKS)
    assert decision.abstain == abstains


def assert_as_recorded(facts, path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    for actual, recorded in zip(facts, expected, strict=True):
        if np.asarray(recorded).dtype.kind == "f":  # NodeClassifier works in float32, through BLAS
            np.testing.assert_allclose(actual, recorded, atol=1e-4 if "Node" in path.stem else 1e-7)
        else:
            assert actual == recorded


def test_every_kind_of_model_is_among_the_kept_files():
    for version in range(1, archive.VERSION + 1):
        kept = {p.stem for p in KEPT if p.parent.name == f"format-{version}"}
        assert kept == {name for name in MODELS if examples.FIRST_FORMAT.get(name, 1) <= version}
    assert {type(model).__name__ for model in MODELS.values()} == {
        name for name in cautious.__all__ if hasattr(getattr(cautious, name), "save")
    }


def contents(value):
    """All that an object holds, by attribute, as nested dicts. A layout is only a cache."""
    if sparse.issparse(value):
        return value.toarray()
    if isinstance(value, list | tuple):
        return [*map(contents, value)]
    if isinstance(value, dict):
        return {key: contents(item) for key, item in value.items() if key != "layout"}
    return (type(value), contents(vars(value))) if hasattr(value, "__dict__") else value


@pytest.mark.parametrize("name", ["ICC", "ICC-KNN", "PGCC", "NodeClassifier"])
def test_no_field_is_left_out_of_the_schema(name):
    model = MODELS[name]
    restored = type(model).from_state(model.to_state())
    np.testing.assert_equal(contents(restored._fitted), contents(model._fitted))


@pytest.mark.parametrize("name", MODELS)
def test_the_schema_is_that_of_the_kept_file(name):
    """So no field is added, dropped or renamed without a new format."""
    _, kept = read_state(HERE / f"format-{archive.VERSION}" / f"{name}.cautious")
    assert {*field_paths(MODELS[name].to_state())} == {*field_paths(kept)}


def test_a_stream_saved_again_and_again_decides_as_an_unbroken_one(backend, tmp_path):
    X, y = texts(400, n_classes=12, signal=0.7)
    model = TextClassifier(max_error=0.2, budget=0.5, half_life=6, max_memory=2**17, random_state=0)
    expected, traces = columns(clone(model).run(X, y)), []
    for start in range(0, 400, 50):
        traces.append(model.run(X[start : start + 50], y[start : start + 50]))
        model = reloaded(model, tmp_path)
    np.testing.assert_equal(columns(*traces), expected)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_that_has_learned_nothing(name, tmp_path):
    loaded = reloaded(clone(MODELS[name]), tmp_path)
    assert repr(loaded) == repr(MODELS[name])
    with pytest.raises(NotFittedError):
        loaded.predict(COUNTS if hasattr(loaded, "run") else graph())
    if hasattr(loaded, "run"):
        loaded.decide({0: 1})
        assert reloaded(loaded, tmp_path).n_seen_ == 1


@pytest.mark.parametrize(
    "names",
    [
        [" a", "a\0\ud800", "NA"],
        [True, -1, 2**70],
        [2.0, b"\xff", Decimal(3)],
        [date(2020, 1, 2), datetime(2020, 1, 2, 3, tzinfo=UTC), time(4, 5)],
        [timedelta(1, 2, 3), uuid.UUID(int=7), np.datetime64("2020-01")],
    ],
)
def test_labels_and_ids_keep_their_types(names, tmp_path):
    y = [names[i % 3] for i in range(90)]
    assert repr(reloaded(MaxI().fit(COUNTS, y), tmp_path).classes_) == repr(
        MaxI().fit(COUNTS, y).classes_
    )
    ids = [(name, i) for i, name in enumerate(y)]
    small = Graph([(ids[i], ids[i + 3]) for i in range(87)], ids=ids)
    assert repr(reloaded(ICC().fit(small, y), tmp_path).known_) == repr(
        dict(zip(ids, y, strict=True))
    )


@pytest.mark.parametrize("features", [None, COUNTS, np.sin(np.outer(range(90), range(200)))])
def test_graphs_with_narrow_ids_and_plain_features(features, tmp_path):
    ids = np.arange(90, dtype=np.uint8)[::-1]
    plain = Graph(np.c_[ids[3:], ids[:-3]], features, ids=ids)
    for model in (ICC(cautious.KNN()), NodeClassifier(random_state=np.random.default_rng(0))):
        expected = model.fit(plain.nodes[:60], Y[:60]).predict_proba(plain, {ids[70]: "red"})
        assert_same(reloaded(model, tmp_path).predict_proba(plain, {ids[70]: "red"}), expected)


def test_column_names_and_declared_classes_survive(tmp_path):
    frame = pd.DataFrame(COUNTS).add_prefix("w")
    loaded = reloaded(MaxI(classes={"red", "grey"}).fit(frame, Y), tmp_path)
    assert loaded.decide(frame.iloc[0]).abstain and loaded.classes == ["grey", "red"]
    with pytest.raises(ValueError, match="'w11' where"):
        loaded.predict(frame.iloc[:, ::-1])


class Colour(enum.StrEnum):
    RED, BLUE = "red", "blue"


class UsersSubclass(MaxI):
    pass


@pytest.mark.parametrize(
    "make",
    [
        lambda: ICC(LogisticRegression()),
        lambda: (
            ICC(LogisticRegression()).fit(graph().nodes[:60], Y[:60]).set_params(classifier=None)
        ),
        lambda: MaxI().fit(np.eye(2), list(Colour)),
        UsersSubclass,
    ],
)
def test_what_has_no_saved_form_points_to_pickle_and_writes_nothing(make, tmp_path):
    with pytest.raises(ValueError, match="use pickle"):
        make().save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
