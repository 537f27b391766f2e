"""Every model on every kind of feature that it takes.

``python -m tests.saving.features FOLDER`` writes the files, and what each predicts. As in
examples.py, the files of a released format are never written again, and the data never changes.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import cautious
from cautious import ICC, KNN, PGCC, Graph, NodeClassifier, TextClassifier

from .examples import COUNTS, ROWS, TEXTS, Y

N_KNOWN = 60
GRID = np.outer(ROWS + 1, np.arange(1, 71))
IS_CLASS_COLUMN = ROWS[:, None] % 3 == np.arange(70) % 3
WORDS = sparse.csr_array((GRID % 23 < 1 + 3 * IS_CLASS_COLUMN) * (1 + GRID % 3))
NODE_FEATURES = {
    "none": None,
    "flags": (GRID % 7 < 2 + 2 * IS_CLASS_COLUMN)[:, :9],
    "counts": WORDS,
    "weights": WORDS / 7.5,
    "reals": np.where(GRID % 31, GRID % 13 / 4 - 1.5 + IS_CLASS_COLUMN, np.nan)[:, :5],
    "wide": GRID % 19 / 3 - 2.5 + IS_CLASS_COLUMN,
    "texts": [text if i % 2 else None if i % 8 else "nothing" for i, text in enumerate(TEXTS)],
    "frame": pd.DataFrame(
        {
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(ROWS % 3 * 9 + ROWS % 20, "D"),
            "waited": pd.to_timedelta(ROWS * 7 % 11, "h"),
            "town": np.where(ROWS % 5, np.array(["Oslo", "Pune", "Lima"])[ROWS % 3], None),
            "note": [f"a note on thing{i % 6} of {i % 4}" for i in ROWS],
            "code": pd.Categorical(ROWS % 6),
            "paid": ROWS % 4 == 0,
            7: ROWS * 1e9 % 7,
        }
    ),
}
GRAPH_MODELS = {
    "ICC": ICC(),
    "KNN": ICC(KNN(k=5)),
    "PGCC": PGCC(n_iter=40, burn_in=5, random_state=0),
    "NodeClassifier": NodeClassifier(random_state=0),
}
DOCUMENTS = {
    "matrix": COUNTS,
    "frame": pd.DataFrame(COUNTS).add_prefix("w"),
    "dicts": [{1000 * j: int(n) for j, n in enumerate(row)} for row in COUNTS],
    "texts": TEXTS,
}
STREAM_MODELS = {
    "MaxI": cautious.MaxI(),
    "Perceptron": cautious.Perceptron(average=True, random_state=0),
    "PassiveAggressive": cautious.PassiveAggressive(random_state=0),
    "AROW": cautious.AROW(random_state=0),
    "TextClassifier": TextClassifier(half_life=40, max_memory=2**17, random_state=0),
}
NAMES = [
    *(f"{model}-{kind}" for model in GRAPH_MODELS for kind in NODE_FEATURES),
    *(f"{model}-{kind}" for model in STREAM_MODELS for kind in DOCUMENTS),
]


def graph(kind):
    """The links vary too: weighted or not, directed or not, and some that say nothing."""
    place = list(NODE_FEATURES).index(kind)
    pairs = np.r_[np.c_[ROWS[:-3], ROWS[3:]], np.c_[ROWS, ROWS * 7 % 90], np.c_[ROWS, ROWS // 2]]
    weights = 1 + np.arange(len(pairs)) % 4 if place % 2 else None
    return Graph(pairs, NODE_FEATURES[kind], ids=ROWS, weights=weights, directed=place % 4 < 2)


def is_hashed(model, kind):
    return kind == "texts" and not isinstance(model, TextClassifier)


def _adapted(model):
    pytest.importorskip("river")  # a wheel is tested without it
    from cautious.integrations.river import RiverClassifier

    return RiverClassifier(model)


def fitted(name):
    model, kind = name.split("-")
    if model in GRAPH_MODELS:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the column 'code' alone")  # as it does
            return clone(GRAPH_MODELS[model]).fit(graph(kind).nodes[:N_KNOWN], Y[:N_KNOWN])
    model = clone(STREAM_MODELS[model])
    if not is_hashed(model, kind):
        return model.fit(DOCUMENTS[kind][:N_KNOWN], Y[:N_KNOWN].tolist())
    adapter = _adapted(model)
    for text, label in zip(TEXTS[:N_KNOWN], Y.tolist(), strict=False):
        adapter.learn_one(text, label)
    return adapter.model_


def predictions(name, model):
    """Labels and scores, as JSON data. A graph model also infers afresh, with one label more."""
    kind = name.split("-")[1]
    if not hasattr(model, "run"):
        nodes, knowns = graph(kind).nodes[N_KNOWN:70], (None, {89: "blue"})
        facts = [f(nodes, known) for known in knowns for f in (model.predict, model.predict_proba)]
    elif is_hashed(model, kind):
        facts = [[*map(_adapted(model).predict_one, TEXTS[N_KNOWN:70])]]
    else:
        score = getattr(model, "predict_proba", None) or model.decision_function
        facts = [f(DOCUMENTS[kind][N_KNOWN:70]) for f in (model.predict, score)]
    return [np.asarray(fact).tolist() for fact in facts]


if __name__ == "__main__":
    folder, expected = Path(sys.argv[1]), {}
    for name in NAMES:
        (model := fitted(name)).save(folder / f"{name}.cautious")
        expected[name] = predictions(name, model)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
