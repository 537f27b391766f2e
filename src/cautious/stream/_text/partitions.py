"""`assess` for rows that are held in parts, with the result that it has on them all together.

Each part is scored. The parts' distinct guesses are then the traffic from which one set of cuts is
found, and each part is judged by those.
"""

from typing import Any, TypeVar

import numpy as np

from ..._base.labels import label_array
from ..._base.values import object_array
from ..._features.counts import Batch
from ..._selective.history import distinct
from ...kernels._cuts import GUESS, REASONS, TRUSTED, Cuts
from ...kernels._structures import Array
from .calls import as_lists, doubtful_tags, score_tags
from .memory import TextMemory
from .model import TextModel
from .trust import Scored, cuts_for

Model = TypeVar("Model")


def unlocked(model: Model) -> Model:
    """A model that nothing will change, under a lock of its own, so that threads do not queue."""
    alias = object.__new__(type(model))
    vars(alias).update(vars(model))
    return alias


def reads_plain_texts(model: object) -> bool:
    memory = model._memory if isinstance(model, TextModel) else None
    return bool(memory and memory.takes_texts and not memory.columns)


def score_part(model: TextModel, X: Any) -> Scored:
    """Every part waits for the cuts, so it keeps its probabilities only if those will need them."""

    def job(memory: TextMemory, learner: Any, batch: Batch) -> Scored:
        if model._of_tags:
            return score_tags(memory, learner, batch)
        probabilities = np.empty((batch.n_rows, len(memory.index)))
        guesses, rows = np.empty(batch.n_rows, GUESS), np.arange(batch.n_rows)
        best = learner.score(batch.documents, probabilities, guesses)
        labels = label_array(memory.labels)[best]
        return Scored(labels, probabilities[rows, best], probabilities, guesses, rows)

    scored: Scored = unlocked(model)._read_only(X, job, by_row=False)
    if model.max_miss is None:
        return scored._replace(probabilities=np.zeros((len(scored.labels), 0)))
    return scored


def traffic_of(*parts: Scored | Array) -> Array:
    """That of neighbouring parts, or of their traffic, in order. It has at most 2**24 guesses."""
    return distinct(*(part.guesses if isinstance(part, Scored) else part for part in parts))


def needs_traffic(model: TextModel) -> bool:
    return model._policy().targets.any


def cuts_of_traffic(model: TextModel, traffic: Array) -> Cuts:
    return cuts_for(model._learned(), model._policy(), traffic)


def judge_part(model: TextModel, scored: Scored, cuts: Cuts | None) -> dict[str, Array]:
    """Columns, with an entry for each row. A model with no target needs no cuts."""
    own, reasons = scored.reasons(cuts or Cuts())
    columns = {
        "label": scored.labels,
        "confidence": scored.confidence,
        "abstain": reasons != TRUSTED,
        "reason": object_array(REASONS)[reasons],
    }
    if model._of_tags:
        memory = model._learned()
        columns["doubtful"] = object_array(as_lists(memory, doubtful_tags(memory, scored, own)))
    return columns
