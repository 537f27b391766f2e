"""Folds that keep rows together: linked nodes, and duplicates of a text."""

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

#: A key's value is followed unless its rows would fill this fraction, 1 in so many, of a fold.
_GROUPS_PER_FOLD = 10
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
        The number of folds, at least 2.
    random_state : int, Generator or RandomState, optional
        Draws the nodes that the folds grow from.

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
        """Return the number of folds."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Int64s, Int64s]]:
        """Yield the positions in `X` of each fold's training nodes and test nodes."""
        nodes = as_nodes(X)
        rows, first, inverse = np.unique(nodes.rows, return_index=True, return_inverse=True)
        if len(rows) < self.n_splits:
            raise ValueError(f"cannot make {self.n_splits} folds of {len(rows)} nodes")
        if y is None:
            classes = np.zeros(len(rows), np.int64)
        else:  # the unlabelled rows have the code -1, and are balanced as one more class
            classes = read_labels(y, len(nodes)).single()[first].astype(np.int64) + 1
        seeds = np.random.default_rng(draw_seed(self.random_state)).permutation(rows).tolist()
        folds = _grow_folds(nodes.graph, rows, classes, self.n_splits, seeds)[inverse]
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def _grow_folds(
    graph: Graph, rows: Int64s, classes: Int64s, n_folds: int, seeds: list[int]
) -> Int64s:
    """Return the fold of each of `rows`, whose class codes are `classes`.

    Each fold grows breadth-first from one seed after another, until it has its quota of every
    class. The search also passes through nodes that are not among `rows`.
    """
    neighbors = _undirected_links(graph, n_folds)
    class_of = dict(zip(rows.tolist(), classes.tolist(), strict=True))
    fold_of: dict[int, int] = {}
    sorted_classes = np.sort(classes)  # dealing these out in turn gives each fold its quotas
    n_classes = sorted_classes[-1] + 1
    for fold in range(n_folds):
        quotas = np.bincount(sorted_classes[fold::n_folds], minlength=n_classes).tolist()
        n_wanted = sum(quotas)
        for seed in seeds:
            queue = deque([seed])
            while queue and n_wanted:
                node = queue.popleft()
                if node in fold_of:
                    continue
                if node in class_of:
                    if quotas[class_of[node]] == 0:
                        continue
                    quotas[class_of[node]] -= 1
                    n_wanted -= 1
                fold_of[node] = fold
                start, stop = neighbors.indptr[node : node + 2]
                queue.extend(neighbors.indices[start:stop].tolist())
    return np.array([fold_of[row] for row in rows.tolist()])


def _undirected_links(graph: Graph, n_folds: int) -> sparse.csr_array:
    """Return a symmetric (nodes, nodes) matrix of the links of every type, and of shared keys."""
    # A value that many share would lead the search away from the small groups that can stay whole.
    largest_group = max(len(graph.nodes) // (_GROUPS_PER_FOLD * n_folds), _SMALL_GROUP)
    matrices = link_matrices(graph, largest=largest_group)
    links = sparse.csr_array(sum(matrix != 0 for matrix in matrices))
    return sparse.csr_array(links + links.T)


def duplicate_groups(X: Any) -> Int64s:
    """Return a number for each row, from 0 up, which the duplicates of a text or a node share."""
    keys: Iterable[Any]
    if isinstance(X, Nodes):
        keys = X.rows.tolist()
    elif isinstance(X, list) and all(isinstance(row, str) for row in X):
        keys = map(_normalized, X)
    elif isinstance(X, Frame):
        keys = _record_keys(X)
    else:
        keys = range(count_rows(X))
    group_of: dict[Any, int] = {}
    return np.array([group_of.setdefault(key, len(group_of)) for key in keys], np.int64)


def _normalized(text: Any) -> Any:
    """Return a text without its case, spacing and noise. Any other value stays as it is."""
    if type(text) is not str:
        return text
    return " ".join(_NOISE.sub(" # ", text).casefold().split())


def _record_keys(frame: Frame) -> Iterable[Any]:
    """Return a key for each record. Records are duplicates if they have texts, and those are."""
    string_columns = [
        column.values for column in frame.columns.values() if column.type == "strings"
    ]
    text_columns = [
        values
        for values in string_columns
        if any(values) and Column.of_strings(values).kind == "text"
    ]
    if not text_columns:
        return range(len(frame))
    keys = (tuple(map(_normalized, texts)) for texts in zip(*text_columns, strict=True))
    return (key if any(key) else row for row, key in enumerate(keys))


def stratified_folds(truth: Labels, groups: Int64s, random_state: Any) -> Int64s:
    """Return each row's fold, from 0 to below `N_FOLDS`.

    `groups` numbers the rows as `copy_groups` does. Each group stays whole, and the groups of each
    class are spread evenly, as are the unlabelled ones.
    """
    n_groups = groups.max() + 1
    group_classes = np.full(n_groups, -1)
    group_classes[groups.repeat(truth.counts)] = truth.codes
    if np.count_nonzero(group_classes >= 0) < 2:
        raise ValueError("cross-validation needs two or more different labelled rows")
    tie_breaks = np.random.default_rng(draw_seed(random_state)).permutation(n_groups)
    # The groups are sorted by class, and dealt out in turn.
    ranks = np.argsort(np.lexsort((tie_breaks, group_classes)))
    return ranks[groups] % N_FOLDS
