"""What nodes are like, told without their own labels, to compare held-out and asked ones."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..kernels._structures import Array, Flags
from .features import Features, Words
from .folds import Runs
from .propagation import Spreader

N_COVARIATES = 5
#: The columns of an array of traits: the node's and its region's cosine with the centroid of its
#: guessed class; the log of its degree; the labelled share of the nodes within two links; that of
#: its region; and whether any attribute or label reaches it.
NEARNESS, DEGREE, LABELLED, REACH, HAS_GROUNDS = range(N_COVARIATES)
_OWN_SHARE = 0.25  # beside the region's cosine, which says little where unlike classes link
#: Which of a model's stacks serves a node: the usual one; the one for a node with few labels
#: around, where training had many; and that of attributes alone, for a node without links.
USUAL, COLD, UNLINKED = range(3)
#: Covariates that set no node apart, and give every node grounds for a prediction.
NEUTRAL = np.array([column == HAS_GROUNDS for column in range(N_COVARIATES)], np.float32)


class ColdRule(NamedTuple):
    """Which nodes the cold stack serves. Both are shares of the share labelled in training.

    A blend that learned to lean on neighbours' labels is wrong for a node without them.
    """

    #: A node is cold if less of its region is labelled. Chance seldom leaves one with so few.
    region: float = 1 / 8
    #: Every node is cold if less of the whole graph is labelled.
    graph: float = 0.0

    def is_out_of_reach(self, reach: Array, trained_share: float) -> Flags:
        return reach < self.region * trained_share

    def applies(self, reach: Array, labelled_share: float, trained_share: float) -> Flags:
        is_graph_cold = labelled_share < self.graph * trained_share
        return self.is_out_of_reach(reach, trained_share) | is_graph_cold


def unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def fit_centroids(own: Array, runs: Runs) -> tuple[Array, Array]:
    """Each class's mean direction, and each node's cosines with those, leaving itself out."""
    directions, n = unit(own[runs.rows]), len(runs.rows)
    sums = sparse.csr_array((np.ones(n, np.float32), (runs.labels, np.arange(n)))) @ directions
    cosines = cosines_of(own, centroids := unit(sums))
    rest = unit(sums[runs.labels] - directions)
    cosines[runs.rows, runs.labels] = np.einsum("ij,ij->i", directions, rest)
    return centroids, cosines


def cosines_of(own: Array, centroids: Array) -> Array:
    return own @ centroids.T / np.maximum(np.sqrt(np.einsum("ij,ij->i", own, own)), 1e-9)[:, None]


def has_attributes(features: Features, X: sparse.csr_array) -> Flags:
    """A text without a known word says nothing, but a number or flag that is 0 does."""
    return (np.diff(X.indptr) > 0) | any(not isinstance(w, Words) for w in features.weightings)


@dataclass(frozen=True, eq=False)
class Surroundings:
    """Every node's traits in every run, whatever is guessed."""

    nearness: Array  # (nodes, classes)
    others: Array  # (nodes, runs, the other traits). Without links, one run stands for all

    @classmethod
    def of(
        cls, cosines: Array | None, is_described: Flags, spreader: Spreader | None, runs: Runs
    ) -> "Surroundings":
        others = np.zeros((runs.n_nodes, runs.n_runs if spreader else 1, N_COVARIATES), np.float32)
        others[..., HAS_GROUNDS] = is_described[:, None]
        if spreader is not None:
            # No node counts its own label, so in a random split the held-out are like the rest.
            marks = np.zeros((runs.n_nodes, runs.n_runs + 2), np.float32)
            marks[runs.rows, :-2], marks[:, -2], marks[:, -1] = runs.shown, 1, is_described
            near = spreader.mean(known := marks[:, -3:-1])
            if spreader.members is None:  # by two keys, a little of its own would come back
                near += spreader.two_hops(known)
            marks = marks if cosines is None else np.hstack([marks, cosines])
            region = spreader.diffuse(marks, overwrite=cosines is not None)
            reach, whole, described, nearness = np.hsplit(region, runs.n_runs + np.arange(3))
            others[..., DEGREE] = np.log1p(spreader.degrees)[:, None]
            others[..., LABELLED] = near[:, :1] / np.maximum(near[:, 1:], 1)
            others[..., REACH] = reach / whole
            others[..., HAS_GROUNDS] = reach + described > 0
            if cosines is not None:
                cosines = nearness / whole + _OWN_SHARE * cosines
        if cosines is None:
            cosines = np.broadcast_to(np.float32(0), (runs.n_nodes, runs.n_classes))
        return cls(cosines, others)

    @property
    def reach(self) -> Array:
        """The labelled share of each node's region, in the last run."""
        return self.others[:, -1, REACH]

    def served_by(self, is_cold: Flags | None, has_unlinked: bool) -> Array:
        """Return the stack that serves each node. `is_cold` is None if there is no cold stack."""
        stacks = np.full(len(self.others), USUAL, np.uint8)
        if is_cold is not None:
            stacks[is_cold] = COLD
        if has_unlinked:
            stacks[self.others[:, -1, DEGREE] == 0] = UNLINKED
        return stacks

    def covariates(self, rows: Array, run: Array | int, probabilities: Array) -> Array:
        """(rows, traits), given those rows' probabilities in that run."""
        covariates = self.others[rows, run if self.others.shape[1] > 1 else 0]
        covariates[:, NEARNESS] = self.nearness[rows, probabilities.argmax(axis=1)]
        return covariates


def served_covariates(
    surroundings: list[Surroundings], served_by: Array, probabilities: Array
) -> Array:
    """Every node's traits in the last run, as the stack that serves it sees them."""
    covariates = np.empty((len(served_by), N_COVARIATES), np.float32)
    for which, own in enumerate(surroundings):
        if len(rows := np.flatnonzero(served_by == which)):
            covariates[rows] = own.covariates(rows, -1, probabilities[rows])
    return covariates
