"""Texts as numbers, for every model whose loop does not read them itself."""

import zlib
from collections import Counter
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from .._utils.values import is_missing
from ..kernels import _backend
from ..kernels._unicode import TOKENIZER_VERSION

N_COLUMNS = 2**22  # of hashed words: few of a large vocabulary collide


def words_of(text: str, tokenizer: int = TOKENIZER_VERSION) -> list[str]:
    return _backend.active.tokenize(text, tokenizer)


def word_columns(text: str, tokenizer: int, *, is_damped: bool) -> dict[int, float]:
    """Each whole word's count, by a column from its key. Damped counts have unit length."""
    _, keys, counts = _backend.active.count_terms([text], tokenizer)
    columns: dict[int, float] = {}
    for key, count in zip(keys[keys >= 0].tolist(), counts[keys >= 0].tolist(), strict=True):
        columns[key % N_COLUMNS] = columns.get(key % N_COLUMNS, 0) + count
    if not is_damped:
        return columns
    damped = np.log1p([*columns.values()])
    return dict(zip(columns, (damped / np.linalg.norm(damped)).tolist(), strict=True))


def record_columns(features: Mapping[Any, Any], tokenizer: int) -> dict[int, float]:
    """A number counts for its feature and sign, and anything else for its feature and words."""
    counts: Counter[int] = Counter()
    for name, value in features.items():
        if is_missing(value):
            continue
        is_number = isinstance(value, Real | np.bool_)
        for word in ["-" * bool(value < 0)] if is_number else words_of(str(value), tokenizer):
            column = zlib.crc32(f"{name}\0{word}".encode(errors="surrogatepass")) % N_COLUMNS
            counts[column] += abs(float(value)) if is_number else 1  # type: ignore[assignment]
    return dict(sorted(counts.items()))
