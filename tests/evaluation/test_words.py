import numpy as np
import pytest
from scipy import sparse
from scipy.special import rel_entr
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import mutual_info_score
from sklearn.pipeline import make_pipeline

from cautious import MaxI
from cautious.evaluation import information_gain

from ..stream.examples import topics

X, Y = topics()
X[:, 0] = X[7] = 0


def test_with_labels_it_is_mutual_information_with_presence():
    expected = [mutual_info_score(Y, column > 0) for column in X.T]
    np.testing.assert_allclose(information_gain(sparse.csc_array(X), Y), expected, atol=1e-12)


def test_blank_rows_are_left_out_and_several_labels_count_for_each():
    y = [None, [1, 2], *Y[2:]]
    expected = information_gain(X[[1, 1, *range(2, 400)]], [1, 2, *Y[2:]])
    np.testing.assert_allclose(information_gain(X, y), expected, atol=1e-12)
    with pytest.raises(ValueError, match="no label"):
        information_gain(X, [None] * 400)


def test_without_labels_it_is_each_words_part_of_the_information_about_documents():
    counts = X[X.any(axis=1)]
    joint = counts / counts.sum(axis=1, keepdims=True) / len(counts)
    expected = rel_entr(joint, joint.sum(axis=0) / len(counts)).sum(axis=0)
    np.testing.assert_allclose(information_gain(X), expected, atol=1e-12)


def test_it_selects_words_in_a_pipeline():
    pipeline = make_pipeline(SelectKBest(information_gain, k=15), MaxI()).fit(X, Y)
    assert pipeline.score(X, Y) > 0.85 and not pipeline[0].get_support()[0]
