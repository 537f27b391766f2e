"""Counts of the labels among each node's neighbours, and tests of the form of links."""

import numpy as np

from ..._structures import Floats, Int32s, Int64s, Links


class NeighborCounter:
    """Counts labels around a fixed set of nodes, again each time that the labels change."""

    def __init__(self, links: Links, nodes: Int64s, n_classes: int) -> None:
        starts = links.indptr[nodes]
        degrees = links.indptr[nodes + 1] - starts
        entries = np.arange(degrees.sum()) + np.repeat(starts - degrees.cumsum() + degrees, degrees)
        self.neighbors = links.indices[entries].astype(np.intp)
        self.weights = None if links.weights is None else links.weights[entries]
        # Each node gets one spare cell, before its classes, where label -1 lands.
        self.shape = (len(nodes), n_classes + 1)
        self.cells = np.repeat(np.arange(len(nodes)) * (n_classes + 1) + 1, degrees)

    def __call__(self, labels: Int32s) -> Floats:
        """Return (nodes, classes), given every node's label or -1."""
        size = self.shape[0] * self.shape[1]
        counts = np.bincount(self.cells + labels[self.neighbors], self.weights, size)
        return counts.reshape(self.shape)[:, 1:].astype(np.float64)


def neighbor_counts(
    links: Links, labels: Int32s, n_classes: int, nodes: Int64s | None = None
) -> Floats:
    """Return the weight of each node's links to each class, for `nodes` or for all."""
    nodes = np.arange(len(labels)) if nodes is None else nodes
    return NeighborCounter(links, nodes, n_classes)(labels)


def _sources(links: Links) -> Int64s:
    """Return the node that each link starts from."""
    return np.repeat(np.arange(len(links.indptr) - 1), np.diff(links.indptr))


def is_canonical(links: Links) -> bool:
    """Return whether every row increases and has no self link."""
    sources = _sources(links)
    targets = links.indices
    rises = (sources[1:] > sources[:-1]) | (targets[1:] > targets[:-1])
    return bool(rises.all() and (sources != targets).all())


def is_symmetric(links: Links) -> bool:
    """Return whether each of some canonical links has its reverse, with the same weight."""
    sources = _sources(links)
    targets = links.indices
    by_target = np.argsort(targets, kind="stable")
    if links.weights is not None and not np.array_equal(links.weights[by_target], links.weights):
        return False
    return np.array_equal(targets[by_target], sources) and np.array_equal(
        sources[by_target], targets
    )
