"""The headline results, on one split each. `benchmarks/` has the full measurements."""

import gzip

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from benchmarks.datasets import find, paper_corpus, read_linqs, read_texts
from benchmarks.graphs import read_graph
from benchmarks.paper_one import folds
from cautious import (
    AROW,
    ICC,
    KNN,
    EventClassifier,
    MaxI,
    NodeClassifier,
    PassiveAggressive,
    Perceptron,
    TextClassifier,
)
from cautious.evaluation import summarize

from .backends import agreed, needs_native


def test_cora(data):
    split = list(folds(read_linqs(data, "cora"), seed=1))

    def error(model):
        return np.mean([fold.error(model) for fold in split])

    aggressive = {"favor_confident": False, "favor_train_links": False, "absent_as_unknown": False}
    assert agreed(error, ICC()) <= 19.7
    assert error(ICC(KNN())) <= min(25, error(ICC(KNN(), **aggressive)) - 4)
    assert error(ICC(LogisticRegression())) <= 21.5


def test_citeseer(data):
    assert np.mean([fold.error(ICC()) for fold in folds(read_linqs(data, "citeseer"), 1)]) <= 30.5


@pytest.mark.parametrize("seed", [3, 8, 12])
def test_trees_do_not_cost_webkb_its_links(data, seed):
    webkb = read_graph(data, "webkb")
    known, _ = webkb.split(0.5, seed)
    model = NodeClassifier(random_state=seed).fit(webkb.graph().nodes[known], webkb.y[known])
    assert model.uses_links_


def test_reuters_on_both_backends(data):
    corpus = paper_corpus(data, "reuters-top10").shuffled(1)

    def f1_and_asked():
        summary = summarize(MaxI(mode="active").run(corpus.X, corpus.y), corpus.y)
        return summary.overall.harmonic_f1, summary.share_asked

    f1, asked = agreed(f1_and_asked)
    assert f1 >= 0.69 and asked == pytest.approx(0.20, abs=0.06)


def test_20_newsgroups(data):
    corpus = paper_corpus(data, "20newsgroups").shuffled(1)
    for model, least in ((MaxI(), 76), (Perceptron(), 55), (PassiveAggressive(), 67), (AROW(), 70)):
        assert 100 * summarize(model.run(corpus.X, corpus.y), corpus.y).overall.harmonic_f1 >= least


@needs_native
@pytest.mark.parametrize(
    ("name", "accuracy", "coverage"),
    [("20newsgroups", 0.905, 0.85), ("banking77", 0.845, 0.7), ("livedoor", 0.935, 0.91)],
)
def test_raw_text(data, name, accuracy, coverage):
    corpus = read_texts(data, name).shuffled(1)
    trace = TextClassifier(max_error=0.05).run(corpus.X, corpus.y)
    right = np.array(
        [prediction in labels for prediction, labels in zip(trace.labels, corpus.y, strict=True)]
    )
    assert right.mean() >= accuracy and np.mean(~trace.abstained) >= coverage
    assert right[~trace.abstained].mean() >= 0.945


def test_bitcoin_otc_in_2013(data):
    table = pd.read_csv(find(data, "bitcoin-otc.csv"), parse_dates=["time"])
    labels, years = table.pop("label"), table["time"].dt.year
    model = EventClassifier(
        time="time", keys=["rater", "rated"], max_miss={"fraud": 0.1}, random_state=0
    )
    found = model.fit(table[years < 2013], labels[years < 2013]).assess(table[years == 2013])
    is_fraud = (labels[years == 2013] == "fraud").to_numpy()
    is_cleared = ~found.abstained & (found.labels == "ok")
    assert average_precision_score(is_fraud, found.probabilities[:, 0]) > 0.62
    assert is_cleared[is_fraud].mean() < 0.12
    assert is_cleared.mean() > 0.3


def test_linqs_files_are_read_as_they_are_unpacked(tmp_path):
    folder = tmp_path / "toy"
    folder.mkdir()
    (folder / "toy.content").write_bytes(b"\xef\xbb\xbf07\t0\t1\tA\r\n7\t1\t0\tB\r\n\r\n")
    (folder / "toy.cites.gz").write_bytes(gzip.compress(b"07 7\n" * 20 + b"ghost 7\n"))
    toy = read_linqs(tmp_path, "toy")
    assert (toy.ids, toy.labels.tolist(), toy.links) == (
        ["07", "7"],
        ["A", "B"],
        [("7", "07")] * 20,
    )
    assert toy.words.toarray().tolist() == [[0, 1], [1, 0]]
    (folder / "toy.content").write_text("07 0 1 A\n7 1 B\n")
    with pytest.raises(ValueError, match="line 2: 3 fields"):
        read_linqs(tmp_path, "toy")
    (folder / "toy.content").write_text("07 0 nan A\n7 1 0 B\n")
    with pytest.raises(ValueError, match="line 1 is not an id, flags"):
        read_linqs(tmp_path, "toy")
    (folder / "toy.jsonl").write_text('{"text": "x", "labels": ["a"]}\n\n{"labels": []}')
    with pytest.raises(ValueError, match='line 3 needs a string "text"'):
        read_texts(tmp_path, "toy")
    with pytest.raises(FileNotFoundError, match=r"cora\.content"):
        read_linqs(tmp_path, "cora")
