"""NodeClassifier's training with one part left out."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np

from cautious import Graph
from cautious._nodes import linear_training, training

_add, _messages = linear_training.Trainer._add, linear_training.messages


def _silenced(*words: str) -> AbstractContextManager:
    """The linear models with these words in their names score every class the same."""

    def add(self: Any, name: str, *rest: Any) -> None:
        _add(self, name, *rest)
        if any(word in name for word in words):
            self.blocks[name] = np.zeros_like(self.blocks[name])

    return patch.object(linear_training.Trainer, "_add", add)


def _no_labels(spreader: Any, runs: Any, prior: np.ndarray) -> np.ndarray:
    return np.zeros((runs.n_nodes, runs.n_runs, runs.n_classes), np.float32)


def _one_hop(*arguments: Any) -> dict[str, np.ndarray]:
    return {name: block for name, block in _messages(*arguments).items() if name != "two hops"}


#: Under each of these, `training.train` lacks that part.
WITHOUT: dict[str, AbstractContextManager] = {
    "self-training": patch.object(linear_training, "_SCARCE_PER_CLASS", 0),
    "far view": _silenced("far"),
    "near view": _silenced("near"),
    "label propagation": patch.object(linear_training, "propagate_labels", _no_labels),
    "rounds": patch.object(linear_training, "_MAX_ROUNDS", 0),
    "affinities": patch.object(linear_training, "add_affinities", lambda *_: None),
    "two hops": patch.object(linear_training, "messages", _one_hop),
    "all words": _silenced("all words"),
    "discriminants": _silenced("LDA"),
    "degrees": patch.object(
        linear_training, "structure_of", lambda n, _: np.zeros((n, 0), np.float32)
    ),
    "beliefs": patch.object(linear_training.Beliefs, "of", lambda *_: None),
    "trees": patch.object(training._Attempt, "promising", lambda _: []),
    "fallback": patch.object(training._Attempt, "_links_help", lambda _: True),
}


def train_without(
    part: str | None, graph: Graph, labels: np.ndarray, n_classes: int, seed: int
) -> training.Trained:
    with nullcontext() if part is None else WITHOUT[part]:
        return training.train(graph, labels, n_classes, training.Settings(seed))
