"""A text model's columns of vectors: a short one as numbers, and a long one as an embedding."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._io.frames import Frame, Series, holds_vectors, with_components
from .._io.vectors import as_matrix, length_of
from ..kernels._structures import Array, Floats
from .sentence_encoder import unit_rows

#: Each number of a vector up to this length has terms. Those of a longer one would drown a text.
MAX_SHORT_LENGTH = 16


def find_vectors(frame: Frame, kinds: Mapping[Any, str]) -> dict[Any, int]:
    """Return the length of each column that is declared or seen to hold vectors."""
    names = [name for name, kind in kinds.items() if kind == "vector"]
    names += [n for n, series in frame.columns.items() if n not in kinds and holds_vectors(series)]
    lengths = {}
    for name in names:
        lengths[name] = length_of(frame.columns[name].values, name) if name in frame.columns else 0
        if not lengths[name]:
            raise ValueError(f"column {name!r} needs a vector in the first rows, for its length")
    return lengths


def long_vectors(lengths: Mapping[Any, int]) -> dict[Any, int]:
    return {name: length for name, length in lengths.items() if length > MAX_SHORT_LENGTH}


def unpacked(frame: Frame, lengths: Mapping[Any, int]) -> Frame:
    """Return a frame with short vectors as numbers, and with one category for any long vector.

    That category's term keeps a row that has nothing but a vector from counting as blank.
    """
    long = long_vectors(lengths)
    columns = with_components(frame, {n: lengths[n] for n in lengths if n not in long}).columns
    for name in long.keys() & columns.keys():
        is_present = _matrix(frame, name, long[name]).any(axis=1)
        columns[name] = Series(np.where(is_present, "a vector", np.array(None)), "strings")
    return Frame(columns, len(frame))


def hashes_of(frame: Frame, name: Any, length: int) -> Floats:
    """Return a hash of each row's vector, or NaN where it has none."""
    matrix = _matrix(frame, name, length).astype(np.float32) + 0  # which turns -0.0 into 0.0
    return np.array([zlib.crc32(row.tobytes()) if row.any() else np.nan for row in matrix], float)


def embeddings_of(frame: Frame, lengths: Mapping[Any, int], of_texts: Array | None) -> Array:
    """Return the texts' embeddings and the long vectors side by side, with equal weights."""
    parts = [] if of_texts is None else [of_texts]
    parts += [unit_rows(_matrix(frame, *item)) for item in long_vectors(lengths).items()]
    return unit_rows(np.hstack(parts))


def _matrix(frame: Frame, name: Any, length: int) -> Floats:
    """Return a column as an array of shape (rows, length), with zeros for what is missing."""
    if name not in frame.columns:
        return np.zeros((len(frame), length))
    matrix = as_matrix(frame.columns[name].values, name, length)
    return np.where(np.isnan(matrix), 0, matrix)
