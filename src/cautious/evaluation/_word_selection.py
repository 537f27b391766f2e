"""Word selection by information gain."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import entr, xlogy

from .._features.documents import as_matrix, read_documents
from .._utils.labels import Labels, read_labels
from ..kernels._structures import Floats


def information_gain(X: Any, y: Any = None) -> Floats:
    """How much each word tells, in nats. It is a `score_func` for scikit-learn's `SelectKBest`.

    With labels, it is the mutual information between the class and whether the word occurs, as
    in McDowell et al. Without, it is the word's part of the mutual information between words and
    documents, as in Slonim et al.

    Parameters
    ----------
    X : matrix of counts
    y : sequence of labels, optional
        Unlabelled rows are left out, and a row with several labels counts once for each. Give
        training labels only.

    Examples
    --------
    >>> information_gain([[1, 2], [3, 1], [0, 1], [0, 5]], ["a", "a", "b", "b"]).round(4)
    array([0.6931, 0.    ])
    """
    batch = read_documents(X)
    counts = as_matrix(batch).copy()
    counts.eliminate_zeros()
    if y is None:
        return _about_documents(counts)
    return _about_classes(counts, read_labels(y, batch.n_rows))


def _about_documents(counts: sparse.csr_array) -> Floats:
    lengths, width = np.diff(counts.indptr), counts.shape[1]
    n = int(np.count_nonzero(lengths)) or 1
    shares = counts.data / np.repeat(counts.sum(axis=1), lengths)  # equation 1
    mass = np.bincount(counts.indices, shares, width)
    gains = np.bincount(counts.indices, xlogy(shares, shares), width) - xlogy(mass, mass / n)
    return np.maximum(gains / n, 0)


def _about_classes(counts: sparse.csr_array, labels: Labels) -> Floats:
    n = len(labels.codes)
    if not n:
        raise ValueError("y has no label; leave it out to select words without labels")
    shape = len(labels), len(labels.names)
    members = sparse.csr_array((np.ones(n), labels.codes, labels.indptr), shape=shape)
    sizes, width = members.sum(axis=0), counts.shape[1]
    together = sparse.coo_array(members.T @ (counts > 0).astype(np.float64))
    present, size = together.data, sizes[together.row]

    # A class that never has the word adds nothing, so only the stored pairs are summed.
    within = np.bincount(together.col, entr(present) + entr(size - present) - entr(size), width)
    total = np.bincount(together.col, present, width)
    return np.maximum((entr(total) - within + entr(n - total) - entr(n)) / n, 0)
