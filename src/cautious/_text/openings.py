"""The openings of the texts whose embeddings a model keeps, and leaving them out of its file.

An opening is a row of `SNIPPET` bytes: the start of a text in UTF-8, and then zeros. A *sealed* one
holds only a hash of that, by which the text is known again if a label store still has it.
"""

import hashlib
from collections.abc import Callable, Iterable

import numpy as np

from ..kernels._structures import Array
from ..kernels._tables import SNIPPET

_SEAL = b"\xff"  # with which no UTF-8 begins
_HASH_BYTES = 16


def openings_of(texts: Iterable[str]) -> Array:
    """Return the opening of each text, shaped (texts, SNIPPET)."""
    starts = np.array([text[:SNIPPET].encode(errors="replace") for text in texts], f"S{SNIPPET}")
    return starts.view(np.uint8).reshape(len(starts), SNIPPET)


def text_in(opening: Array) -> str:
    """Return an opening as a string, which is empty if it is sealed."""
    content = opening.tobytes()
    return "" if content.startswith(_SEAL) else content.rstrip(b"\0").decode(errors="ignore")


def seal(openings: Array, is_sealed: Callable[[str], bool]) -> None:
    """Seal, in place, the openings for whose text `is_sealed` holds."""
    for opening in openings:
        text = text_in(opening)
        if text and is_sealed(text):
            opening[:] = np.frombuffer(_sealed(text), np.uint8)


def unseal(openings: Array, texts: Iterable[str]) -> None:
    """Put back, in place, the openings of any of these texts."""
    sealed_rows = np.flatnonzero(openings[:, 0] == _SEAL[0])
    if not len(sealed_rows):
        return
    by_hash = {_sealed(text_in(opening)): opening for opening in openings_of(texts)}
    for row in sealed_rows.tolist():
        openings[row] = by_hash.get(openings[row].tobytes(), openings[row])


def _sealed(text: str) -> bytes:
    digest = hashlib.blake2b(text.encode(), digest_size=_HASH_BYTES).digest()
    return (_SEAL + digest).ljust(SNIPPET, b"\0")
