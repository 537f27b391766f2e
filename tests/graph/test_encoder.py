"""NodeClassifier with a sentence encoder."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cautious
from cautious import Graph, NodeClassifier
from cautious._nodes import training

from ..encoders import WordEncoder, build_tiny

ROWS = np.arange(240)
Y = ROWS % 3
# No two nodes share a telling word, so only an encoder that knows them all can sort them.
TEXTS = [f"about w{i} and f{i % 7} or g{i % 11}" for i in ROWS]
SYNONYMS = {f"w{i}": f"topic{i % 3}" for i in ROWS}
GRAPH = Graph([], TEXTS)


def fit(encoder, graph=GRAPH, n=60, **options):
    return NodeClassifier(encoder=encoder, random_state=0, **options).fit(graph.nodes[:n], Y[:n])


def test_embeddings_sort_what_words_cannot_and_explain_it():
    model = fit(encoder := WordEncoder(SYNONYMS))
    assert fit(None).score(GRAPH.nodes[60:], Y[60:]) < 0.5
    assert model.uses_encoder_ and model.score(GRAPH.nodes[60:], Y[60:]) > 0.95
    assert next(iter(model.explain(GRAPH.nodes[100]).attributes)) == "meaning of text"
    assert len(model.suggest(GRAPH.nodes, 3)) == 3
    assert sorted(encoder.texts) == sorted(TEXTS)


def test_an_encoder_that_does_not_help_changes_nothing():
    graph = Graph([], [f"topic{i % 3} {text}" for i, text in enumerate(TEXTS)])
    model = fit(encoder := WordEncoder(dict.fromkeys(["topic0", "topic1", "topic2"], "")), graph)
    assert not model.uses_encoder_
    assert_array_equal(*(m.predict_proba(graph.nodes) for m in (model, fit(None, graph))))
    model.predict(Graph([], ["topic1 is new"]).nodes, {})
    assert "topic1 is new" not in encoder.texts


def test_a_large_graph_chooses_on_a_sample(monkeypatch):
    monkeypatch.setattr(training, "_TRIAL_NODES", 30)
    y = [*Y[:119], 7]  # a class that the sample may lack
    model = NodeClassifier(encoder=WordEncoder(SYNONYMS), random_state=0).fit(GRAPH.nodes[:120], y)
    assert model.score(GRAPH.nodes[120:], Y[120:]) > 0.95


def test_a_blank_text_is_no_evidence():
    graph = Graph([], [*TEXTS, None, " "])
    assessment = fit(WordEncoder(SYNONYMS), graph, max_error=0.2).assess(graph.nodes[60:])
    assert assessment.reasons[-2:].tolist() == ["no_evidence"] * 2
    assert "no_evidence" not in assessment.reasons[:-2].tolist()


def test_a_graph_without_text_is_refused():
    with pytest.raises(ValueError, match="needs a column of text"):
        fit(WordEncoder(), Graph([], np.eye(240)))


def test_a_saved_model_takes_its_object_again(tmp_path):
    frame = pd.DataFrame({"title": TEXTS, "size": ROWS % 5, "body": [*TEXTS[1:], None]})
    links = np.c_[ROWS[:-3], ROWS[3:]]
    model = fit(WordEncoder(SYNONYMS), Graph(links, frame), n=120)
    other = Graph(links[:150], frame[:200]).nodes
    expected = model.predict_proba(other, {})
    model.save(path := tmp_path / "model")
    loaded = cautious.load(path, encoder=WordEncoder(SYNONYMS))
    assert loaded.uses_encoder_ and loaded.uses_links_
    for restored in loaded, pickle.loads(pickle.dumps(model)):
        assert_allclose(restored.predict_proba(other, {}), expected)
    with pytest.raises(ValueError, match="was a Python object"):
        cautious.load(path).predict(other, {})
    with pytest.raises(ValueError, match="other weights"):
        cautious.load(path, WordEncoder(seed=1)).predict(other, {})
    with pytest.raises(ValueError, match="encoder must be"):
        cautious.load(path, 3)


def test_a_saved_model_finds_its_folder_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build_tiny(tmp_path / "tiny")
    graph = Graph([], [f"{'abc'[i % 3] * 6}{i} it is" for i in ROWS])
    model = fit("tiny", graph)
    monkeypatch.chdir(tmp_path.parent)
    model.save(path := tmp_path / "model")
    new = Graph([], ["cccccc", "aaaaaa"]).nodes
    assert (
        model.predict(new, {}).tolist() == cautious.load(path).predict(new, {}).tolist() == [2, 0]
    )
    moved = (tmp_path / "tiny").rename(tmp_path / "moved")
    cautious.load(path, encoder=moved).save(path)
    assert cautious.load(path).predict(new, {}).tolist() == [2, 0]


def test_a_model_without_an_encoder_cannot_be_given_one(tmp_path):
    for model in fit(None), cautious.ICC():
        model.save(tmp_path / "model")
        with pytest.raises(ValueError, match="trained without an encoder"):
            cautious.load(tmp_path / "model", WordEncoder())
