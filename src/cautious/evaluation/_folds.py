"""Folds that keep rows together: linked nodes, and copies of a text."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator

from .._cross_validation import N_FOLDS
from .._graph.graph import Graph, Nodes, as_nodes, link_matrices
from .._io.attributes import Column
from .._io.frames import Frame
from .._protocol import count_rows
from .._utils.labels import Labels, read_labels
from .._utils.parameters import draw_seed
from ..kernels import _checks
from ..kernels._structures import Int64s

_SMALL_GROUP = 20  # rows with one value of a key, which are followed however small the graph
#: What sets no text apart: a ticket or order number, and marks that a word processor changes.
_NOISE = re.compile(r"\b\d{4,}\b|['\"\u2018-\u201f\u2010-\u2015-]")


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


def copy_groups(X: Any) -> Int64s:
    """A number for each row, which the copies of a text or of a node share."""
    keys: Iterable[Any] = range(count_rows(X))
    if isinstance(X, Nodes):
        keys = X.rows.tolist()
    elif isinstance(X, list) and all(isinstance(row, str) for row in X):
        keys = map(_gist, X)
    elif isinstance(X, Frame):
        keys = _record_keys(X)
    index: dict[Any, int] = {}
    return np.array([index.setdefault(key, len(index)) for key in keys], np.int64)


def _gist(text: Any) -> Any:
    return " ".join(_NOISE.sub(" # ", text).casefold().split()) if type(text) is str else text


def _record_keys(frame: Frame) -> Iterable[Any]:
    """Records are copies if their texts are. Those without any are each their own."""
    strings = (own.values for own in frame.columns.values() if own.type == "strings")
    texts = [v for v in strings if any(v) and Column.of_strings(v).kind == "text"]
    keys = (tuple(map(_gist, row)) for row in zip(*texts, strict=True))
    return (key if any(key) else i for i, key in enumerate(keys)) if texts else range(len(frame))


def stratified_folds(truth: Labels, groups: Int64s, random_state: Any) -> Int64s:
    """Each row's fold. Groups stay whole, and each class is spread evenly, as are the blanks."""
    classes = np.full(groups.max() + 1, -1)
    classes[groups.repeat(truth.counts)] = truth.codes
    if np.count_nonzero(classes >= 0) < 2:
        raise ValueError("cross-validation needs two or more different labelled rows")
    shuffled = np.random.default_rng(draw_seed(random_state)).permutation(len(classes))
    return np.argsort(np.lexsort((shuffled, classes)))[groups] % N_FOLDS
