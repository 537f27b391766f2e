"""Label density: the share of labelled rows around each row, in a graph of similar texts.

Rows of the traffic and labelled rows are linked to their nearest rows, in their joint latent
semantic directions. A class that has no label is then a region of the graph with few labelled rows.
The graph is made without the labels, and no row counts its own. So in traffic like the labelled
rows, both kinds of row have the same densities.

References
----------
Deerwester, Dumais, Furnas, Landauer and Harshman, "Indexing by Latent Semantic Analysis", 1990.
Schilling, "Multivariate Two-Sample Tests Based on Nearest Neighbors", 1986.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from ..kernels._structures import Array, Documents, Floats, Int32s, Int64s
from .neighbors import nearest_neighbors

_N_STEPS = 8  # of the random walk
_N_GROUPS = 32  # a row does not count the labels of its own group


class Words(NamedTuple):
    """The counts of some rows' whole words."""

    counts: sparse.csr_array  # (rows, keys)
    keys: Int32s  # the words' hashes, rising

    @classmethod
    def of(cls, terms: Documents) -> "Words":
        is_word = (terms.columns >= 0) & (terms.values > 0)
        keys, columns = np.unique(terms.columns[is_word], return_inverse=True)
        indptr = np.r_[0, is_word.cumsum()][terms.indptr]
        values = terms.values[is_word].astype(np.float32)
        return cls(sparse.csr_array((values, columns, indptr), (len(indptr) - 1, len(keys))), keys)

    @classmethod
    def stacked(cls, *parts: "Words") -> "Words":
        all_keys = np.unique(np.concatenate([part.keys for part in parts]))
        widened = [
            sparse.csr_array(
                (counts.data, all_keys.searchsorted(keys)[counts.indices], counts.indptr),
                (counts.shape[0], len(all_keys)),
            )
            for counts, keys in parts
        ]
        return cls(sparse.vstack(widened, format="csr"), all_keys)

    def directions(self, n_directions: int) -> Array | None:
        """Return each row's unit vector in the leading singular vectors of the tf-idf matrix.

        It is None if the rows share too few words to have neighbours.
        """
        frequencies = np.bincount(self.counts.indices, minlength=len(self.keys))
        is_shared = frequencies > 1
        if np.count_nonzero(is_shared) < 3:
            return None
        idf = np.log(self.counts.shape[0] / frequencies[is_shared]).astype(np.float32)
        tfidf = normalize(self.counts[:, is_shared].log1p().multiply(idf).tocsr())
        vectors, values, _ = randomized_svd(
            tfidf, n_directions, n_oversamples=5, n_iter=2, random_state=0
        )
        return normalize((vectors * values)[:, 1:])  # the first is what all rows have in common


def label_density(directions: Array, weights: Floats, folds: Int64s) -> tuple[Floats, Floats]:
    """Return each row's label density, and each labelled row's if its fold were not there.

    The labelled rows are the first, and have `weights` and `folds`. Their mean density is 1.
    """
    n_rows, n_labelled = len(directions), len(weights)
    neighbors = nearest_neighbors(directions)
    links = neighbors + neighbors.T
    step = sparse.diags_array(1 / links.sum(axis=1)) @ links

    # Each group and each fold walks twice: to meet the others' labelled rows, and all their rows.
    rows = np.r_[np.arange(n_rows), np.arange(n_labelled)]
    walks = np.r_[np.arange(n_rows) % _N_GROUPS, _N_GROUPS + folds]
    marks = np.ones((n_rows, walks.max() + 1, 2), np.float32)
    marks[:n_labelled] = weights[:, None, None]
    marks[n_labelled:, :, 0] = 0
    marks[rows, walks] = 0
    met = np.zeros((len(rows), 2))
    for _ in range(_N_STEPS):
        marks = (step @ marks.reshape(n_rows, -1)).reshape(marks.shape)
        met += marks[rows, walks]

    # The other folds' labels stand in for those of a fold that is left out.
    share_left = 1 - np.bincount(folds, weights)[folds] / weights.sum()
    met[n_rows:] += met[n_rows:, :1] * (1 / np.maximum(share_left, 0.01) - 1)[:, None]
    density = met[:, 0] / (met[:, 1] + 1e-9)
    density /= np.average(density[:n_labelled], weights=weights) + 1e-9
    return density[:n_rows], density[n_rows:]
