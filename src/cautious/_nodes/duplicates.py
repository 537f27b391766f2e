"""Keeping near-duplicate rows in one fold, so that a held-out node is not scored from its copy.

References
----------
Charikar, "Similarity Estimation Techniques from Rounding Algorithms", 2002.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..kernels._structures import Array
from ..selective._shift import differences
from .arrays import unit_rows
from .folds import Folds

_MIN_COSINE = 0.9  # which distinct texts seldom reach, and a text with a word changed keeps
_BITS = 24  # sorted by so many, a duplicate is next to its original about half the time
_N_ORDERS = 6
_MAX_LABELS = 50_000  # among more, a linear model of 256 columns remembers no single row
_UNLABELLED_SAMPLE = 2000  # enough to know their share of duplicates to a point or two
_LARGEST_GROUP = 0.02  # of the labels. More are a common value, as among any traffic


def with_duplicates_together(folds: Folds, own_view: Array, rng: np.random.Generator) -> Folds:
    """Put duplicates in one fold, unless unlabelled nodes duplicate labelled ones just as often."""
    n_labels = len(folds.rows)
    if n_labels > _MAX_LABELS:
        return folds
    unlabelled = np.delete(np.arange(folds.n_nodes), folds.rows)
    unlabelled = rng.permutation(unlabelled)[:_UNLABELLED_SAMPLE]
    groups = _duplicate_groups(unit_rows(own_view[np.r_[folds.rows, unlabelled]]), rng)

    labels_in_group = np.bincount(groups[:n_labels], minlength=len(groups))[groups]
    is_labelled = np.arange(len(groups)) < n_labels
    has_labelled_copy = labels_in_group > np.where(is_labelled, 1, 0)
    is_duplicate = has_labelled_copy & (labels_in_group <= _LARGEST_GROUP * n_labels)
    in_labelled = is_duplicate[:n_labels]
    has_traffic = len(unlabelled) > _LARGEST_GROUP * n_labels
    in_traffic = is_duplicate[n_labels:] if has_traffic else np.zeros(n_labels)
    if differences(in_labelled[:, None], in_traffic[:, None])[0] >= 0:
        return folds

    _, first, group = np.unique(groups[:n_labels], return_index=True, return_inverse=True)
    fold_of_group = folds.fold_of[first[group]]
    return replace(
        folds,
        fold_of=np.where(in_labelled, fold_of_group, folds.fold_of),
        duplicate_group=np.where(in_labelled, first[group], np.arange(n_labels)),
    )


def _duplicate_groups(directions: Array, rng: np.random.Generator) -> Array:
    """Return a group for each unit vector.

    The rows are sorted by the signs of random projections, and adjacent ones are joined if alike.
    """
    n_rows, width = directions.shape
    pairs = []
    for planes in rng.standard_normal((_N_ORDERS, width, _BITS), np.float32):
        hashes = (directions @ planes > 0) @ 2 ** np.arange(_BITS)
        order = np.argsort(hashes, kind="stable")
        ranked = directions[order]
        like_next = np.flatnonzero(np.einsum("ij,ij->i", ranked[:-1], ranked[1:]) > _MIN_COSINE)
        pairs.append([order[like_next], order[like_next + 1]])
    ends = np.concatenate(pairs, axis=1).astype(np.int32)
    _, groups = connected_components(
        sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (n_rows, n_rows))
    )
    return groups
