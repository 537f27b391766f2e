"""Texts and records as hashed columns, for the models whose loop does not read text itself."""

import zlib
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from .._utils.values import is_missing
from ..kernels import _backend
from ..kernels._unicode import TOKENIZER_VERSION

N_COLUMNS = 2**22  # so many that few words of a large vocabulary collide


def words_of(text: str, tokenizer: int = TOKENIZER_VERSION) -> list[str]:
    return _backend.active.tokenize(text, tokenizer)


def word_columns(text: str, tokenizer: int, *, is_damped: bool) -> dict[int, float]:
    """Return the count of each whole word, by its hashed column.

    Damped counts are ``log(1 + count)``, scaled to unit length.
    """
    _, keys, counts = _backend.active.count_terms([text], tokenizer)
    is_word = keys >= 0  # the rest are pieces of words
    columns: dict[int, float] = {}
    for key, count in zip(keys[is_word].tolist(), counts[is_word].tolist(), strict=True):
        column = key % N_COLUMNS
        columns[column] = columns.get(column, 0) + count
    if not is_damped:
        return columns
    damped = np.log1p(list(columns.values()))
    return dict(zip(columns, (damped / np.linalg.norm(damped)).tolist(), strict=True))


def record_columns(features: Mapping[Any, Any], tokenizer: int) -> dict[int, float]:
    """Return named values as counts by hashed column, in the order of the columns.

    A number adds its magnitude to a column for its name and sign. Anything else adds 1 for each of
    its words, to a column for its name and that word.
    """
    counts: dict[int, float] = {}
    for name, value in features.items():
        if is_missing(value):
            continue
        if isinstance(value, Real | np.bool_):
            words = ["-" if value < 0 else ""]
            amount = abs(float(value))
        else:
            words = words_of(str(value), tokenizer)
            amount = 1
        for word in words:
            column = zlib.crc32(f"{name}\0{word}".encode(errors="surrogatepass")) % N_COLUMNS
            counts[column] = counts.get(column, 0) + amount
    return dict(sorted(counts.items()))
