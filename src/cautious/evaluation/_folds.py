"""Cross-validation folds that keep linked nodes together."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator

from .._base.labels import read_labels
from .._base.seeds import draw_seed
from ..graph._graph import Graph, as_nodes, link_matrices
from ..kernels import _checks
from ..kernels._structures import Int64s

_SMALL_GROUP = 20  # rows with one value of a key, which are followed however small the graph


class LinkFolds(BaseCrossValidator):
    """Class-balanced folds, grown breadth-first so that most links stay inside a fold.

    Random folds leave nearly every test node with labelled neighbours, which is a much easier
    task than labelling a new part of a graph. Pass this as scikit-learn's ``cv=``, with `Nodes`
    as ``X``. Fold sizes differ by at most one, in all and within each class.

    Parameters
    ----------
    n_splits : int
    random_state : int, Generator or RandomState, optional

    Examples
    --------
    >>> from cautious import Graph
    >>> graph = Graph([(0, 2), (2, 4), (1, 3), (3, 5)])
    >>> sorted(test.tolist() for _, test in LinkFolds(2, random_state=0).split(graph.nodes))
    [[0, 2, 4], [1, 3, 5]]
    """

    def __init__(self, n_splits: int = 3, *, random_state: Any = None) -> None:
        self.n_splits = _checks.whole_number(n_splits, "n_splits", 2)
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Int64s, Int64s]]:
        """Yield the positions in `X` of each fold's training nodes and test nodes."""
        nodes = as_nodes(X)
        rows, first, inverse = np.unique(nodes.rows, return_index=True, return_inverse=True)
        if len(rows) < self.n_splits:
            raise ValueError(f"cannot make {self.n_splits} folds of {len(rows)} nodes")
        # Unlabelled rows are balanced as one more class.
        classes = np.zeros(len(rows), np.int64)
        if y is not None:
            classes += read_labels(y, len(nodes)).single()[first] + 1
        seeds = np.random.default_rng(draw_seed(self.random_state)).permutation(rows).tolist()
        folds = _grow(nodes.graph, rows, classes, self.n_splits, seeds)[inverse]
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def _grow(graph: Graph, rows: Int64s, classes: Int64s, n_folds: int, seeds: list[int]) -> Int64s:
    """The fold of each of `rows`. The search also passes through nodes that are not among them."""
    # A value that many share would lead the search away from the small groups that can stay whole.
    matrices = link_matrices(graph, largest=max(len(graph.nodes) // (10 * n_folds), _SMALL_GROUP))
    links = sparse.csr_array(sum(matrix != 0 for matrix in matrices))
    neighbors = sparse.csr_array(links + links.T)
    class_of = dict(zip(rows.tolist(), classes.tolist(), strict=True))
    fold_of: dict[int, int] = {}
    dealt = np.sort(classes)  # dealing these out in turn gives each fold its quotas
    for fold in range(n_folds):
        quotas = np.bincount(dealt[fold::n_folds], minlength=dealt[-1] + 1).tolist()
        wanted = sum(quotas)
        for seed in seeds:
            queue = deque([seed])
            while queue and wanted:
                node = queue.popleft()
                if node in fold_of or (node in class_of and not quotas[class_of[node]]):
                    continue
                fold_of[node] = fold
                if node in class_of:
                    quotas[class_of[node]] -= 1
                    wanted -= 1
                start, stop = neighbors.indptr[node : node + 2]
                queue.extend(neighbors.indices[start:stop].tolist())
    return np.array([fold_of[row] for row in rows.tolist()])
