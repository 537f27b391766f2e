"""A column of vectors is numbers, in whatever form it comes."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cautious
from cautious import EventClassifier, Graph, NodeClassifier, TextClassifier, TextTagger
from cautious.cli import main

from .encoders import WordEncoder

SHORT, LONG = 3, 40
N_TRAIN = 200
FORMS = {
    "lists": lambda frame: frame.assign(v=[v.tolist() for v in frame.v]),
    "records": lambda frame: frame.to_dict("records"),
    "polars": lambda frame: pl.from_pandas(frame),
    "pyarrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "json": lambda frame: frame.assign(v=[json.dumps(v.tolist()) for v in frame.v]),
    "printed": lambda frame: frame.assign(v=[str(v) for v in frame.v]),
}


def table(length):
    """Return rows whose label only their vector tells, and the labels."""
    rng = np.random.default_rng(0)
    is_up = rng.random(260) < 0.5
    vectors = rng.normal(size=(260, length)) + np.where(is_up, 3, -3)[:, None] / np.sqrt(length)
    frame = pd.DataFrame({"shop": rng.choice([*"abcdefghij"], 260), "v": [*vectors.round(3)]})
    return frame, np.where(is_up, "up", "down")


@pytest.mark.parametrize("length", [SHORT, LONG])
def test_a_text_model_reads_vectors_alike_in_every_form(length, tmp_path):
    X, y = table(length)
    model = TextClassifier(random_state=0).fit(X[:N_TRAIN], y[:N_TRAIN])
    assert model.columns_ == {"shop": "category", "v": "vector"}
    assert model.score(X[N_TRAIN:], y[N_TRAIN:]) > 0.95
    expected = model.predict_proba(X[N_TRAIN:])
    model.save(tmp_path / "model")
    loaded = cautious.load(tmp_path / "model")
    for form in FORMS.values():
        assert_array_equal(loaded.predict_proba(form(X[N_TRAIN:])), expected)
        refitted = TextClassifier(random_state=0).fit(form(X[:N_TRAIN]), y[:N_TRAIN])
        assert_array_equal(refitted.predict_proba(X[N_TRAIN:]), expected)
    record = X.iloc[-1].to_dict()
    assert model.explain(record).label == model.decide(record).label == y[-1]
    assert len(model.suggest(X[N_TRAIN:], 5)) == 5


@pytest.mark.parametrize("length", [SHORT, LONG])
def test_vectors_alone_serve_a_stream_a_tagger_and_few_labels(length):
    X, y = table(length)
    records = X[["v"]].to_dict("records")
    stream = TextClassifier()
    for record, label in zip(records[:N_TRAIN], y, strict=False):
        stream.learn(record, label)
    assert stream.score(records[N_TRAIN:], y[N_TRAIN:]) > 0.95
    assert stream.decide({"v": None}).abstain
    assert stream._labels_learned([records[0], records[-1]]) == [{y[0]}, set()]

    tagger = TextTagger().fit(records[:N_TRAIN], [[label] for label in y[:N_TRAIN]])
    is_up = tagger.predict_proba(records[N_TRAIN:])[:, 1] > 0.5
    assert np.mean(is_up == (y[N_TRAIN:] == "up")) > 0.95
    few = TextClassifier(random_state=0).fit(X[["v"]], [*y[:60], *[None] * 200])
    assert few.score(records[60:], y[60:]) > 0.9


def test_a_column_of_embeddings_joins_the_encoders():
    X, y = table(LONG)
    X["text"] = "the same few words each time"
    model = TextClassifier(encoder=WordEncoder()).fit(X[:N_TRAIN], y[:N_TRAIN])
    assert model.score(X[N_TRAIN:], y[N_TRAIN:]) > 0.95
    with pytest.raises(ValueError, match="descriptions cannot take a column of embeddings"):
        TextClassifier(encoder=WordEncoder(), descriptions={"up": "high"}).fit(X, y)


@pytest.mark.parametrize("length", [SHORT, LONG])
@pytest.mark.parametrize(
    ("record", "problem"),
    [
        ({"v": [0.5, 1.5]}, "a vector of 2 numbers, where the others have"),
        ({"v": "[0.1 0.2 ... 0.3]"}, "cut short"),
        ({"v": "high"}, "not a vector"),
        ({"shop": "a"}, "no column 'v'"),
        ({"shop": [1.5], "v": None}, "'shop' holds lists"),
    ],
)
def test_a_bad_vector_is_refused(length, record, problem):
    model = TextClassifier().fit(*table(length))
    for ask in model.decide, lambda x: model.predict([x]):
        with pytest.raises(ValueError, match=problem):
            ask(record)


def test_written_lists_of_ids_are_not_vectors():
    X = pd.DataFrame({"ids": ["[1, 2]", "[3, 4, 5]"] * 20, "n": 1})
    assert TextClassifier().fit(X, ["a", "b"] * 20).columns_["ids"] != "vector"


@pytest.mark.parametrize("form", ["polars", "json"])
def test_a_graph_reads_vectors_as_it_would_their_components(form):
    X, y = table(SHORT)
    apart = X[["shop"]].join(pd.DataFrame([*X.v]).add_prefix("v[").add_suffix("]"))
    graphs = [Graph.from_table(each, keys=["shop"]) for each in (FORMS[form](X), apart)]
    model, expected = (
        NodeClassifier(random_state=0).fit(graph.nodes[:N_TRAIN], y[:N_TRAIN]) for graph in graphs
    )
    new = graphs[0].nodes[N_TRAIN:]
    assert model.score(new, y[N_TRAIN:]) > 0.95
    assert_allclose(model.predict_proba(new), expected.predict_proba(graphs[1].nodes[N_TRAIN:]))

    scorer = model.scorer(graphs[0])
    for vector in [3, 3, 3], np.full(3, 3.0), "[3, 3, 3]":
        assert scorer.decide({"shop": "a", "v": vector}).label == "up"
    with pytest.raises(ValueError, match="a vector of 4 numbers"):
        scorer.decide({"shop": "a", "v": [3, 3, 3, 3]})
    with pytest.raises(ValueError, match="a vector of 40 numbers"):
        model.predict(Graph.from_table(table(LONG)[0], keys=["shop"]), known={})


def test_a_model_of_events_reads_vectors():
    X, y = table(SHORT)
    X["at"] = pd.date_range("2025-01-01", periods=len(X), freq="h")
    model = EventClassifier(time="at", keys=["shop"], random_state=0).fit(X[:N_TRAIN], y[:N_TRAIN])
    assert np.mean(model.predict(X[N_TRAIN:]) == y[N_TRAIN:]) > 0.9
    expected = model.predict_proba(X[N_TRAIN:])
    for form in FORMS.values():
        assert_array_equal(model.predict_proba(form(X[N_TRAIN:])), expected)
    assert model.decide(X.iloc[-1].to_dict() | {"v": [3, 3, 3]}).label == "up"
    with pytest.raises(ValueError, match="'v' of the table holds lists"):
        EventClassifier(time="v", keys=["shop"]).fit(X, y)


@pytest.mark.parametrize(
    ("command", "length"),
    [
        (["text", "--use", "v"], LONG),
        (["nodes", "--key", "shop"], SHORT),
        (["nodes", "--key", "shop", "--time", "at"], SHORT),
    ],
)
def test_the_commands_read_vectors_from_every_format(command, length, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = table(length)
    X = X.assign(label=[*y[:N_TRAIN], *[None] * 60], at=range(len(X)))
    X.to_parquet("rows.parquet")
    X.to_json("rows.jsonl", orient="records", lines=True)
    X.to_csv("rows.csv", index=False)
    name, *options = command
    assert main([name, "rows.csv", *options, "--save", "model", "-o", "first.csv"]) == 0
    assert np.mean(pd.read_csv("first.csv").label[-60:] == y[N_TRAIN:]) > 0.9
    results = []
    for suffix in "csv", "parquet", "jsonl":
        assert main([name, f"rows.{suffix}", "--load", "model", "-o", f"{suffix}.csv"]) == 0
        results.append(pd.read_csv(f"{suffix}.csv"))
        pd.testing.assert_frame_equal(results[0], results[-1])
    assert np.mean(results[0].label[-60:] == y[N_TRAIN:]) > 0.9
