"""Word selection by information gain."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import entr, xlogy

from .._features.documents import as_matrix, read_documents
from .._utils.labels import Labels, read_labels
from ..kernels._structures import Floats


def information_gain(X: Any, y: Any = None) -> Floats:
    """Return each word's information gain. This is a `score_func` for `SelectKBest`.

    With labels, it is the mutual information between the class and whether the word occurs, as
    in McDowell et al. Without, it is the word's part of the mutual information between words and
    documents, as in Slonim et al.

    Parameters
    ----------
    X : matrix of shape (documents, words)
        Word counts.
    y : sequence of labels, optional
        Unlabelled rows are left out, and a row with several labels counts once for each. Give
        training labels only.

    Returns
    -------
    array of shape (words,)
        In nats.

    Examples
    --------
    >>> information_gain([[1, 2], [3, 1], [0, 1], [0, 5]], ["a", "a", "b", "b"]).round(4)
    array([0.6931, 0.    ])
    """
    batch = read_documents(X)
    counts = as_matrix(batch).copy()
    counts.eliminate_zeros()
    if y is None:
        return _gain_about_documents(counts)
    return _gain_about_classes(counts, read_labels(y, batch.n_rows))


def _gain_about_documents(counts: sparse.csr_array) -> Floats:
    """Return, for each word w, the mean over documents d of p(w|d) log(p(w|d) / p(w)).

    Documents that have no words are left out.
    """
    n_words = counts.shape[1]
    n_distinct = np.diff(counts.indptr)
    n_documents = max(int(np.count_nonzero(n_distinct)), 1)
    # p(w|d) for each stored entry, which is equation 1 of Slonim et al.
    shares = counts.data / np.repeat(counts.sum(axis=1), n_distinct)
    total_shares = np.bincount(counts.indices, shares, n_words)
    conditional = np.bincount(counts.indices, xlogy(shares, shares), n_words)
    marginal = xlogy(total_shares, total_shares / n_documents)
    return np.maximum((conditional - marginal) / n_documents, 0)


def _gain_about_classes(counts: sparse.csr_array, labels: Labels) -> Floats:
    """Return, for each word, H(occurs) - H(occurs | class).

    If a word occurs in k of n rows, then n H(occurs) is entr(k) + entr(n - k) - entr(n).
    """
    n_labels = len(labels.codes)
    if not n_labels:
        raise ValueError("y has no label; leave it out to select words without labels")
    n_words = counts.shape[1]
    shape = len(labels), len(labels.names)
    membership = sparse.csr_array((np.ones(n_labels), labels.codes, labels.indptr), shape=shape)
    # For each class and word, the rows of that class in which the word occurs.
    occurrences = sparse.coo_array(membership.T @ (counts > 0).astype(np.float64))

    # A class that never has the word adds nothing, so only the stored pairs are summed.
    n_present = occurrences.data
    class_sizes = membership.sum(axis=0)[occurrences.row]
    pair_entropies = entr(n_present) + entr(class_sizes - n_present) - entr(class_sizes)
    conditional = np.bincount(occurrences.col, pair_entropies, n_words)
    n_with_word = np.bincount(occurrences.col, n_present, n_words)
    gains = entr(n_with_word) - conditional + entr(n_labels - n_with_word) - entr(n_labels)
    return np.maximum(gains / n_labels, 0)
