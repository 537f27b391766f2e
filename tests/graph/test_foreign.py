"""scikit-learn classifiers as base classifiers."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from cautious import ICC, PGCC, Graph
from cautious._collective import local_classifier as _foreign

from ..backends import agreed
from .examples import SlowModel, accuracy, held_out, planted, slow_icc

LINKS, FLAGS, Y = planted(n=600)
GRAPH = Graph(LINKS, FLAGS)


class SlowLogistic(SlowModel):
    def fit(self):
        y = list(self.known.values())
        shares = [[self.shares(v, d, self.known) for v in self.known] for d in (0, 1)]
        self.means = [np.mean(list(filter(None, of_direction)), axis=0) for of_direction in shares]
        self.alone = LogisticRegression().fit(self.flags[: len(y)], y)
        self.linked = LogisticRegression().fit([self.row(v, self.known) for v in self.known], y)
        return self

    def row(self, node, labels):
        row = list(self.flags[node])
        for direction, mean in enumerate(self.means):
            shares = self.shares(node, direction, labels)
            row += [*shares, 0] if shares else [*mean, 1]
        return row

    def __call__(self, node, labels):
        if labels is None:
            return self.alone.predict_proba(self.flags[[node]])[0]
        return self.linked.predict_proba([self.row(node, labels)])[0]


@pytest.mark.parametrize("absent", [True, False])
def test_it_is_figure_1_with_a_second_model_for_the_bootstrap(absent):
    links, flags, y = planted(n=60, links_per_node=2)
    slow = SlowLogistic(links, flags, dict(enumerate(y[:30])), absent).fit()
    model = ICC(LogisticRegression(), n_iter=3, absent_as_unknown=absent)
    probabilities = agreed(held_out, model, Graph(links, flags), y)
    np.testing.assert_allclose(probabilities, slow_icc(slow, 3, True, True), atol=1e-6)


@pytest.mark.parametrize(
    "classifier",
    [
        MultinomialNB(),
        GaussianNB(),
        RandomForestClassifier(20, random_state=0),
        HistGradientBoostingClassifier(max_iter=10),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
)
def test_links_help_every_kind_of_classifier_which_is_itself_left_unfitted(classifier):
    holed = np.where(np.random.default_rng(0).random(FLAGS.shape) < 0.1, np.nan, FLAGS)
    linked, alone = (accuracy(ICC(classifier), Graph(links, holed), Y) for links in (LINKS, []))
    assert linked > alone + 0.2
    assert not hasattr(classifier, "classes_")


def test_gibbs_over_hard_probabilities_is_the_same_on_every_backend():
    model = PGCC(DecisionTreeClassifier(random_state=0), n_iter=20, burn_in=5, random_state=0)
    assert (agreed(held_out, model, GRAPH, Y) > 0).all()


def test_class_weight_names_the_users_labels():
    y = np.array(["spam", "ham", "eggs"])[Y]
    plain, weighted = (
        held_out(ICC(LogisticRegression(class_weight=weights)), GRAPH, y).mean(axis=0)
        for weights in (None, {"eggs": 20})
    )
    assert weighted[0] > plain[0] + 0.02


def test_large_sparse_attributes_stay_sparse_where_the_classifier_takes_them(monkeypatch):
    graph = Graph(LINKS, sparse.hstack([sparse.csr_array(FLAGS), sparse.eye(600, 100)]))
    expected = held_out(ICC(LogisticRegression()), graph, Y)
    monkeypatch.setattr(_foreign, "_SMALL_CELLS", 1000)
    monkeypatch.setattr(_foreign, "_MAX_DENSE_CELLS", 1000)
    np.testing.assert_allclose(held_out(ICC(LogisticRegression()), graph, Y), expected, atol=1e-6)
    with pytest.raises(ValueError, match="needs dense attributes"):
        held_out(ICC(GaussianNB()), graph, Y)


class Broken(GaussianNB):
    def predict_proba(self, X):
        return np.full((len(X), 3), np.nan if X.shape[1] > 12 else 1)


def test_unusable_classifiers_are_named(backend):
    for classifier in (LinearSVC(), LogisticRegression):
        with pytest.raises(ValueError, match="has predict_proba"):
            held_out(ICC(classifier), GRAPH, Y)
    with pytest.raises(ValueError, match=r"Broken\.predict_proba contains NaN"):
        held_out(ICC(Broken()), GRAPH, Y)
