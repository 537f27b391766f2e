"""Holding out whole regions, for the stack that serves nodes with no label nearby.

A node's attributes are part of its neighbours' views. So a model that is fitted on those views
learns the neighbours' labels by the node's own words, even if it reads no label afterwards. Random
folds then flatter it for a new region, whose nodes had no such neighbours.
"""

from dataclasses import replace

import numpy as np

from ..kernels._structures import Array
from .arrays import KEPT_ROWS
from .folds import Folds
from .propagation import Propagator

_NOISE_SEED = 0  # any noise will do, since it only has to be unrelated to the labels
_N_DIFFUSIONS = 4  # each keeps some of a node's own noise, which would part it from its region
_LARGEST_FOLD = 0.5  # of the labels. A model that lacks more says little of the one that has all


def regional_folds(folds: Folds, propagator: Propagator) -> Folds | None:
    """Return folds in which linked nodes tend to be hidden together.

    Each fold diffuses noise of its own, and a node joins the fold whose noise is strongest there.
    Return None if the graph has no such regions, or so many labels that no model remembers one.
    """
    n_hiding = folds.n_folds - 1
    if not folds.is_held.all() or folds.n_nodes > KEPT_ROWS:
        return None
    noise = np.random.default_rng(_NOISE_SEED).standard_normal(
        (folds.n_nodes, n_hiding), np.float32
    )
    for _ in range(_N_DIFFUSIONS):
        noise = propagator.diffuse(noise)
    strengths = noise[folds.rows]
    # A class is often a region itself, and must not be hidden all at once.
    class_sizes = np.maximum(folds.one_hot.sum(axis=0), 1)
    class_means = folds.one_hot.T @ strengths / class_sizes[:, None]
    fold_of = (strengths - class_means[folds.labels]).argmax(axis=1)
    if folds.duplicate_group is not None:
        fold_of = fold_of[folds.duplicate_group]
    sizes = np.bincount(fold_of, minlength=n_hiding)
    if not sizes.all() or sizes.max() > _LARGEST_FOLD * len(fold_of):
        return None
    return replace(folds, fold_of=fold_of)


def with_held_out(scores: Array, folds: Folds, held_out: Array) -> Array:
    """Return a copy of (nodes, folds, classes) scores, with other scores for the held-out nodes."""
    scores = scores.copy()
    scores[folds.held_rows, folds.held_folds] = held_out
    return scores
