"""The parts of NodeClassifier, against dense algebra and scikit-learn."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from cautious import Graph
from cautious._nodes.features import Basis
from cautious._nodes.folds import Folds
from cautious._nodes.ridge import Scatter, fit_dense, fit_sparse
from cautious._nodes.stack import LinkModel
from cautious._nodes.training import Settings, train

from .examples import planted

RNG = np.random.default_rng(0)


def test_propagation_is_its_dense_definition():
    A = np.triu(RNG.random((12, 12)) * (RNG.random((12, 12)) < 0.3), 1)
    A[:, -1] = 0
    graph, A = Graph(sparse.csr_array(A)), A + A.T
    propagator = LinkModel(graph._channels, [1, 1], {None: 1})(graph)
    values = RNG.random((12, 3), np.float32)
    M = A / np.maximum(A.sum(axis=1, keepdims=True), 1e-9)
    S = (A + np.eye(12)) / np.sqrt(np.outer(A.sum(axis=1) + 1, A.sum(axis=1) + 1))
    diffused = values
    for _ in range(10):
        diffused = 0.9 * S @ diffused + 0.1 * values
    np.testing.assert_allclose(propagator.diffuse(values), diffused, atol=1e-5)
    np.testing.assert_allclose(
        propagator.two_hops(values), M @ M * (1 - np.eye(12)) @ values, atol=1e-5
    )


@pytest.mark.parametrize("n_known", [15, 200])
def test_each_fold_is_a_ridge_regression_on_its_own_labels(n_known):
    X = (RNG.random((300, 30)) * (RNG.random((300, 30)) < 0.3)).astype(np.float32)
    labels = np.where(np.arange(300) < n_known, np.arange(300) % 3, -1)
    folds = Folds.stratified(labels, 3, RNG)
    dense, iterative = (
        fit_dense(Scatter(X, folds), 2)(X),
        fit_sparse(sparse.csr_array(X[:n_known]), folds, 2)(X),
    )
    mean, alpha = X[:n_known].mean(axis=0), 2 * X[:n_known].var(axis=0).sum()
    for fold, visible in enumerate(folds.visible.T):
        targets = folds.one_hot[visible] - folds.one_hot[visible].mean(axis=0)
        peer = Ridge(alpha, fit_intercept=False).fit(X[:n_known][visible] - mean, targets)
        np.testing.assert_allclose(dense[:, fold], peer.predict(X - mean), atol=1e-3)
    np.testing.assert_allclose(iterative, dense, atol=0.05)


def test_the_basis_keeps_the_leading_directions():
    X = (RNG.normal(size=(500, 20)) @ RNG.normal(size=(20, 400)) + 3).astype(np.float32)
    projected = Basis.of(sparse.csr_array(X), 500, RNG)(sparse.csr_array(X))
    assert (projected**2).sum() == pytest.approx(X.var(axis=0).sum() * 500, rel=1e-3)


@pytest.mark.parametrize("n_known", [300, 1500])
def test_held_out_scores_do_not_see_their_own_labels(n_known):
    """Labels that are pure noise, on a graph where a leak would have many ways back."""
    links, _, _ = planted(n=2000)
    labels = np.where(np.arange(2000) < n_known, RNG.integers(2, size=2000), -1).astype(np.int32)
    trained = train(Graph(links, RNG.random((2000, 500)) < 0.05), labels, 2, Settings(seed=0))
    for candidate in (trained.alone, trained.linked):
        assert np.mean(candidate.held_out.argmax(axis=1) == trained.folds.held_labels) < 0.58
