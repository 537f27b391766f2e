"""The models inside real pipelines and searches, with pandas and networkx."""

import networkx
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline

from cautious import AROW, ICC, KNN, Graph, MaxI, NaiveBayes, NodeClassifier, TextClassifier

from ..stream.examples import texts

X, Y = texts(450, signal=0.6)
FRAME = pd.DataFrame(
    {"text": X, "label": pd.Categorical(Y.astype(str))}, index=np.arange(450)[::-1]
)


@pytest.mark.parametrize(
    "steps",
    [
        (CountVectorizer(), MaxI()),
        (HashingVectorizer(alternate_sign=False), AROW()),
        (TfidfVectorizer(), TextClassifier()),
        (TextClassifier(),),
    ],
)
def test_in_a_pipeline(steps):
    assert cross_val_score(make_pipeline(*steps), FRAME.text, FRAME.label, cv=3).mean() > 0.9


def test_a_column_of_a_frame_reaches_the_model_as_text():
    model = make_pipeline(make_column_transformer(("passthrough", ["text"])), TextClassifier())
    probabilities = cross_val_predict(model, FRAME, FRAME.label, cv=3, method="predict_proba")
    assert np.mean(probabilities.argmax(axis=1) == Y) > 0.9


def test_a_search_over_texts_in_two_processes():
    searches = [
        GridSearchCV(
            TextClassifier(), {"half_life": [1, None]}, scoring="neg_log_loss", cv=3, n_jobs=n
        )
        for n in (1, 2)
    ]
    one, two = (
        search.fit(FRAME.text, FRAME.label).cv_results_["mean_test_score"] for search in searches
    )
    assert one == pytest.approx(two) and searches[1].best_params_ == {"half_life": None}


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (ICC(), {"classifier": [NaiveBayes(), KNN(k=5)]}),
        (NodeClassifier(), {"random_state": [0, 1]}),
    ],
)
def test_a_search_over_a_networkx_graph_in_two_processes(model, grid):
    g = networkx.planted_partition_graph(3, 60, 0.15, 0.01, seed=0)
    frame = pd.DataFrame({"noise": np.random.default_rng(0).random(180)}, index=list(g)[::-1])
    graph, y = Graph.from_networkx(g, frame), pd.Series(dict(g.nodes(data="block")))
    search = GridSearchCV(model, grid, cv=3, n_jobs=2).fit(graph.nodes[::2], y[::2])
    assert search.best_score_ > 0.8 and search.score(graph.nodes[1::2], y[1::2]) > 0.9
