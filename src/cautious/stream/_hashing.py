"""Texts as word counts, for the models that take nothing else."""

import numpy as np

from ..kernels import _backend
from ._maxi import MaxI

N_COLUMNS = 2**22


def hashed_words(text: str, model: object) -> dict[int, float]:
    """Each whole word's count, by a column from its key. A linear model gets unit length."""
    _, keys, counts = _backend.active.count_terms([text])
    keys, counts = keys[keys >= 0], counts[keys >= 0]
    if not isinstance(model, MaxI):
        counts = np.log1p(counts) / np.linalg.norm(np.log1p(counts))
    return dict(zip((keys % N_COLUMNS).tolist(), counts.tolist(), strict=True))
