"""Between a tagger and `_selective`, to which each yes or no that is not obvious is a guess."""

from typing import Any

import numpy as np

from ..._base.values import object_array
from ..._features.counts import Batch
from ..._selective.decision import Decision
from ...kernels._cuts import GUESS, TRUSTED
from ...kernels._reference.text.tagging import guesses_of
from ...kernels._reference.text.tags import calls_of, cuts_of
from ...kernels._structures import Array, Flags
from .memory import TextMemory
from .trust import Scored


def score_tags(memory: TextMemory, learner: Any, batch: Batch) -> Scored:
    """The labels are lists, and the confidence is the chance that every yes and no is right."""
    probabilities = np.empty((batch.n_rows, len(memory.index)))
    documents = np.empty(batch.n_rows, GUESS)
    learner.score(batch.documents, probabilities, documents)
    yeses = probabilities >= cuts_of(memory.table)
    rows, calls = calls_of(probabilities, yeses)
    tags = object_array(as_lists(memory, yeses[:, memory.order]))
    confidence = np.where(yeses, probabilities, 1 - probabilities).prod(axis=1)
    return Scored(tags, confidence, probabilities, guesses_of(documents[rows], calls), rows)


def doubtful_tags(memory: TextMemory, scored: Scored, reasons: Array) -> Flags:
    """By row and tag, in the order of `classes_`, from the reason for each call."""
    doubtful = np.zeros((len(scored.labels), len(memory.index)), np.bool_)
    doubtful[scored.rows, scored.guesses["guess"].astype(np.intp)] = reasons != TRUSTED
    return doubtful[:, memory.order]


def as_lists(memory: TextMemory, yeses: Flags) -> list[list[Any]]:
    """The columns are in the order of `classes_`."""
    tags = object_array(memory.labels)[memory.order][yeses.nonzero()[1]].tolist()
    ends = np.count_nonzero(yeses, axis=1).cumsum().tolist()
    return [tags[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def recalled(decision: Decision, index: dict[Any, int]) -> Array:
    """The calls that a decision made, about the tags that the model still has."""
    numbers = np.array([index.get(tag, -1) for tag in decision.classes], np.intp)
    probabilities, yeses = np.zeros((1, len(index) + 1)), np.zeros((1, len(index) + 1), np.bool_)
    probabilities[0, numbers] = np.nan_to_num(decision.scores).clip(0, 1)
    yeses[0, [index.get(tag, -1) for tag in decision.label]] = True
    _, calls = calls_of(probabilities[:, :-1], yeses[:, :-1])
    doubtful = {index.get(tag) for tag in decision.doubtful}
    calls["is_trusted"] = [k not in doubtful for k in calls["tag"].tolist()]
    return calls
