"""Covariates that describe a node without its own label, and the rule that picks its stack.

Calibration compares the held-out nodes with the traffic in these covariates. A node's region is
the nodes around it, weighted by personalised PageRank.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..kernels._structures import Array, Flags
from .arrays import row_norms, unit_rows
from .features import Features, WordWeighting
from .folds import Folds
from .propagation import Propagator

# The columns of an array of covariates.
NEARNESS = 0  # the node's and its region's cosine with the centroid of its predicted class
DEGREE = 1  # the log of one more than its degree
LABELLED = 2  # the labelled share of the nodes within two links
REACH = 3  # the labelled share of its region
HAS_EVIDENCE = 4  # whether any attribute or label reaches it
N_COVARIATES = 5
#: Covariates that set no node apart, and give every node evidence for a prediction.
NEUTRAL = np.array([column == HAS_EVIDENCE for column in range(N_COVARIATES)], np.float32)
#: Of a node's cosine, beside its region's, which says little where unlike classes link.
_OWN_COSINE_WEIGHT = 0.25
_MAX_FOLD_COSINES = 2**22  # nodes times folds times classes: 16 MiB

# Which of a model's stacks serves a node.
USUAL = 0
COLD = 1  # reads no labels, for a node with few labels around where training had many
UNLINKED = 2  # reads attributes alone, for a node without links


class ColdRule(NamedTuple):
    """Which nodes the cold stack serves. Both fields are shares of the share labelled in training.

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


@dataclass(frozen=True, eq=False)
class Surroundings:
    """Every node's covariates in every fold, for any class that it may be predicted as."""

    nearness: Array  # (nodes, folds, classes), which may have only the last fold
    others: Array  # (nodes, folds, covariates), with NEARNESS blank. Without links, one fold

    @classmethod
    def of(
        cls,
        cosines: Array | None,
        has_attributes: Flags,
        propagator: Propagator | None,
        folds: Folds,
    ) -> "Surroundings":
        """`cosines` are as `fit_centroids` gives them, or None without attributes."""
        n_folds = folds.n_folds if propagator else 1
        others = np.zeros((folds.n_nodes, n_folds, N_COVARIATES), np.float32)
        others[..., HAS_EVIDENCE] = has_attributes[:, None]
        if propagator is not None:
            # One diffusion serves all: each fold's labelled nodes, every node, the nodes that have
            # attributes, and the cosines.
            signals = np.zeros((folds.n_nodes, n_folds + 2), np.float32)
            signals[folds.rows, :n_folds] = folds.visible_to_neighbors
            signals[:, n_folds] = 1
            signals[:, n_folds + 1] = has_attributes
            others[..., LABELLED] = _labelled_share(
                propagator, signals[:, n_folds - 1 : n_folds + 1]
            )
            if cosines is not None:
                signals = np.concatenate([signals, cosines.reshape(folds.n_nodes, -1)], axis=1)
            region = propagator.diffuse(signals, overwrite=cosines is not None)
            labelled = region[:, :n_folds]
            total = region[:, n_folds, None]
            with_attributes = region[:, n_folds + 1, None]
            nearness = region[:, n_folds + 2 :]
            others[..., DEGREE] = np.log1p(propagator.degrees)[:, None]
            others[..., REACH] = labelled / total
            others[..., HAS_EVIDENCE] = labelled + with_attributes > 0
            if cosines is not None:
                cosines = (nearness / total).reshape(cosines.shape) + _OWN_COSINE_WEIGHT * cosines
        if cosines is None:
            cosines = np.broadcast_to(np.float32(0), (folds.n_nodes, 1, folds.n_classes))
        return cls(cosines, others)

    @property
    def reach(self) -> Array:
        """The labelled share of each node's region, in the last fold."""
        return self.others[:, -1, REACH]

    def served_by(self, is_cold: Flags | None, has_unlinked: bool) -> Array:
        """Return the stack that serves each node. `is_cold` is None if there is no cold stack."""
        stacks = np.full(len(self.others), USUAL, np.uint8)
        if is_cold is not None:
            stacks[is_cold] = COLD
        if has_unlinked:
            stacks[self.others[:, -1, DEGREE] == 0] = UNLINKED
        return stacks

    def covariates(self, rows: Array, fold: Array | int, probabilities: Array) -> Array:
        """Return (rows, covariates), given those rows' probabilities in that fold."""
        covariates = self.others[rows, fold if self.others.shape[1] > 1 else 0]
        predicted = probabilities.argmax(axis=1)
        nearness = self.nearness[rows, -1, predicted]
        if self.nearness.shape[1] > 1:
            # The last fold flatters a labelled node. Its own fold does not, but is the noisier.
            nearness -= np.mean(nearness - self.nearness[rows, fold, predicted])
        covariates[:, NEARNESS] = nearness
        return covariates


def _labelled_share(propagator: Propagator, labelled_and_all: Array) -> Array:
    """Return the labelled share within two links, from (nodes, 2) indicators, as (nodes, 1).

    No node counts its own label, so in a random split the held-out nodes are like the others.
    """
    nearby = propagator.mean(labelled_and_all)
    if propagator.members is None:  # through two keys, a little of its own label would come back
        nearby += propagator.two_hops(labelled_and_all)
    return nearby[:, :1] / np.maximum(nearby[:, 1:], 1)


def served_covariates(
    surroundings: list[Surroundings], served_by: Array, probabilities: Array
) -> Array:
    """Return every node's covariates in the last fold, as the stack that serves it sees them."""
    covariates = np.empty((len(served_by), N_COVARIATES), np.float32)
    for which, of_stack in enumerate(surroundings):
        [rows] = (served_by == which).nonzero()
        if len(rows):
            covariates[rows] = of_stack.covariates(rows, -1, probabilities[rows])
    return covariates


def fit_centroids(
    own_view: Array, folds: Folds, of_regions: Array | None = None
) -> tuple[Array, Array]:
    """Return each class's mean direction, and the (nodes, folds, classes) cosines with those.

    A labelled node is left out of its own class's centroid, and so are its near duplicates. Each
    fold's centroids also lack its hidden nodes, or those would make their own regions look near.
    Such cosines are scaled to what all the labels would give. A large graph has only the last fold.

    `of_regions` has a row for each labelled node, which stands for it in the centroids.
    """
    own_directions = unit_rows(own_view[folds.rows])
    directions = own_directions if of_regions is None else unit_rows(of_regions)
    n_labels = len(folds.rows)

    def sums_by(groups: Array, weights: Array) -> Array:
        members = sparse.csr_array((weights.astype(np.float32), (groups, np.arange(n_labels))))
        return members @ directions

    sums = sums_by(folds.labels, np.ones(n_labels))
    with_duplicates = directions
    if folds.duplicate_group is not None:
        group_and_class = folds.duplicate_group * folds.n_classes + folds.labels
        _, groups = np.unique(group_and_class, return_inverse=True)
        with_duplicates = sums_by(groups, np.ones(n_labels))[groups]
    lengths = row_norms(sums)
    lengths_without = row_norms(sums[folds.labels] - with_duplicates)

    is_small = folds.n_nodes * folds.n_folds * folds.n_classes <= _MAX_FOLD_COSINES
    all_visible = folds.visible.T if is_small else folds.visible.T[-1:]
    cosines = np.empty((folds.n_nodes, len(all_visible), folds.n_classes), np.float32)
    for fold, is_visible in enumerate(all_visible):
        n_visible = np.bincount(folds.labels, is_visible)
        weights = is_visible * (np.bincount(folds.labels) / np.maximum(n_visible, 1))[folds.labels]
        of_fold = sums_by(folds.labels, weights)
        cosines[:, fold] = cosines_of(own_view, of_fold / lengths)
        own_part = with_duplicates * weights[:, None].astype(np.float32)
        left_out = (of_fold[folds.labels] - own_part) / lengths_without
        own_cosines = np.einsum("ij,ij->i", own_directions, left_out).clip(-1, 1)
        cosines[folds.rows[is_visible], fold, folds.labels[is_visible]] = own_cosines[is_visible]
    return sums / lengths, cosines


def cosines_of(own_view: Array, centroids: Array) -> Array:
    return own_view @ centroids.T / row_norms(own_view)


def rows_with_attributes(features: Features, X: sparse.csr_array) -> Flags:
    """Return which rows say anything. A text without a known word does not, but a zero does."""
    has_numbers = any(not isinstance(weighting, WordWeighting) for weighting in features.weightings)
    return (X.indptr[1:] > X.indptr[:-1]) | has_numbers
