"""Texts as word counts, for the models that take nothing else."""

from typing import Any

import numpy as np

from ..kernels import _backend
from ._maxi import MaxI
from ._model import StreamModel

N_COLUMNS = 2**22


def check_reads_text(model: StreamModel[Any], name: str) -> None:
    memory = model._memory
    if memory and memory.has_begun and not (memory.takes_texts or memory.hashes_words):
        raise ValueError(f"{name} was fitted on word counts, so it cannot read text")


def hashed_words(text: str, model: StreamModel[Any]) -> dict[int, float]:
    """Each whole word's count, by a column from its key. A linear model gets unit length."""
    _, keys, counts = _backend.active.count_terms([text])
    columns: dict[int, float] = {}
    for key, count in zip(keys[keys >= 0].tolist(), counts[keys >= 0].tolist(), strict=True):
        columns[key % N_COLUMNS] = columns.get(key % N_COLUMNS, 0) + count
    if isinstance(model, MaxI):
        return columns
    damped = np.log1p([*columns.values()])
    return dict(zip(columns, (damped / np.linalg.norm(damped)).tolist(), strict=True))


def note_hashing(model: StreamModel[Any]) -> None:
    """Record that a model's columns are from `hashed_words`, so that it reads text when loaded."""
    if model._memory and not model._memory.takes_texts:
        model._memory.hashes_words = True
