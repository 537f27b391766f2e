"""NodeClassifier's training with one part left out."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np

from cautious import Graph
from cautious._nodes import linear_training, training

_add_model = linear_training.Trainer._add_model
_relational_blocks = linear_training.relational_blocks


def _silenced(*words: str) -> AbstractContextManager:
    """Make the linear models with these words in their names score every class the same."""

    def add(self: Any, name: str, *arguments: Any) -> None:
        _add_model(self, name, *arguments)
        if any(word in name for word in words):
            self.blocks[name] = np.zeros_like(self.blocks[name])

    return patch.object(linear_training.Trainer, "_add_model", add)


def _no_labels(propagator: Any, folds: Any, prior: np.ndarray) -> np.ndarray:
    return np.zeros((folds.n_nodes, folds.n_folds, folds.n_classes), np.float32)


def _one_hop(*arguments: Any) -> dict[str, np.ndarray]:
    blocks = _relational_blocks(*arguments)
    del blocks["two hops"]
    return blocks


#: Under each of these, `training.train` lacks that part.
WITHOUT: dict[str, AbstractContextManager] = {
    "self-training": patch.object(linear_training, "_SCARCE_PER_CLASS", 0),
    "far view": _silenced("far"),
    "near view": _silenced("near"),
    "label propagation": patch.object(linear_training, "propagate_labels", _no_labels),
    "rounds": patch.object(linear_training, "_MAX_ROUNDS", 0),
    "affinities": patch.object(linear_training, "add_affinities", lambda *_: None),
    "two hops": patch.object(linear_training, "relational_blocks", _one_hop),
    "all words": _silenced("all words"),
    "discriminants": _silenced("LDA"),
    "degrees": patch.object(
        linear_training, "structure_of", lambda n, _: np.zeros((n, 0), np.float32)
    ),
    "messages": patch.object(linear_training.MessageModel, "of", lambda *_: None),
    "trees": patch.object(training._Selection, "worth_trees", lambda _: []),
    "fallback": patch.object(training._Selection, "_links_help", lambda _: True),
}


def train_without(
    part: str | None, graph: Graph, labels: np.ndarray, n_classes: int, seed: int
) -> training.Trained:
    """Train without one of the parts in `WITHOUT`, or with them all if `part` is None."""
    with nullcontext() if part is None else WITHOUT[part]:
        return training.train(graph, labels, n_classes, training.Settings(seed))
