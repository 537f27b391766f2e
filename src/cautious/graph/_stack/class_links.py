"""Which classes link to which."""

import numpy as np
from scipy import sparse

from ...kernels import _backend
from ...kernels._structures import Floats, Int32s
from .._graph import Graph
from .._keys import Key
from .spreading import pair_weights


def class_links(graph: Graph, labels: Int32s, guesses: Int32s, n_classes: int) -> Floats:
    """(channels, class, neighbour's class): the labelled nodes' links, by the far end's guess."""
    rows, relations = np.flatnonzero(labels >= 0), graph._relations(graph._channels)
    counts = np.zeros((len(relations), n_classes, n_classes))
    for total, relation in zip(counts, relations, strict=True):
        if isinstance(relation, Key):
            weights = sparse.diags_array(pair_weights(relation.sizes))
            known, guessed = (_by_value(relation, own, n_classes) for own in (labels, guesses))
            weighted = known.T @ weights
            total += ((weighted @ guessed).toarray() - np.diag(weighted.sum(axis=1))).clip(0)
        else:
            around = _backend.active.neighbor_counts(relation, guesses, n_classes, rows)
            np.add.at(total, labels[rows], around)
    return counts


def _by_value(key: Key, labels: Int32s, n_classes: int) -> sparse.csr_array:
    rows = np.flatnonzero((labels >= 0) & (key.codes >= 0))
    cells = np.ones(len(rows)), (key.codes[rows], labels[rows])
    return sparse.csr_array(cells, (len(key.sizes), n_classes))
