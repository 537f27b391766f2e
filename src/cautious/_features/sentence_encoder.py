"""Embeddings from a user's sentence encoder, cached within a process."""

import copy
import hashlib
import logging
import os
import threading
from collections import OrderedDict, deque
from collections.abc import Hashable
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from .._persistence.schema import State, array, expect, optional
from .._utils.parameters import encoder_name

#: An encoder with no weights to hash is known by its vector of this. Saved models depend on it.
PROBE = "The parcel came 3 days late, and I was charged twice. Could you refund me?"
CACHED_TEXTS = 100_000  # 170 MB at 384 dimensions
MAX_CHARACTERS = 10_000  # far more than the 512 tokens that most encoders read
LONGEST_KEY = 200  # longer texts are remembered by their hash
STEP = 256  # texts between reports of progress, and between turns for other threads

log = logging.getLogger("cautious.encoder")
_opened: WeakValueDictionary[Hashable, "Cached"] = WeakValueDictionary()
#: The last named one stays open, for the next fold of a cross-validation.
_latest: deque["Cached"] = deque(maxlen=1)
#: Held while encoding, since a user's object may not be safe in threads.
_lock = threading.RLock()


class Cached:
    """An encoder that is not asked the same text twice. The oldest vectors make way for new."""

    def __init__(self, encoder: Any, checksum: str | None = None) -> None:
        self.encoder, self.checksum = encoder, checksum
        self.probe = _unit_vectors(encoder, [PROBE], None)[0]
        self.known: OrderedDict[str | bytes, bytes] = OrderedDict()
        self.is_stale = False

    def vectors(self, texts: list[str]) -> NDArray[np.float32]:
        keys = [text if len(text) <= LONGEST_KEY else _hashed(text) for text in texts]
        rows = [*map(self.known.get, keys)]
        missing = {keys[i]: texts[i] for i, row in enumerate(rows) if row is None}
        order = list(missing)
        made: dict[str | bytes, bytes] = {}
        for start in range(0, len(order), STEP):
            made |= self._make({key: missing[key] for key in order[start : start + STEP]})
            if len(order) > STEP:
                log.info("encoded %s of %s texts", f"{len(made):,}", f"{len(order):,}")
        joined = bytearray().join([row or made[key] for row, key in zip(rows, keys, strict=True)])
        return np.frombuffer(joined, np.float32).reshape(len(texts), len(self.probe))

    def _make(self, texts: dict[str | bytes, str]) -> dict[str | bytes, bytes]:
        with _lock:
            blank = bytes(self.probe.nbytes)
            made = {key: self.known.get(key, blank) for key in texts}  # another thread was first
            new = {
                k: cut for k, text in texts.items() if k not in self.known and (cut := _cut(text))
            }
            if new:
                vectors = _unit_vectors(self.encoder, list(new.values()), len(self.probe))
                made |= zip(new, (vector.tobytes() for vector in vectors), strict=True)
            self.known.update(made)
            while len(self.known) > CACHED_TEXTS:
                self.known.popitem(last=False)
            return made


def _cut(text: str) -> str:
    """Tokenizers refuse the lone surrogates that a wrongly decoded file leaves."""
    return text.strip()[:MAX_CHARACTERS].encode("utf-8", "replace").decode()


def _hashed(text: str) -> bytes:
    return hashlib.blake2b(_cut(text).encode(), digest_size=16).digest()


def _unit_vectors(encoder: Any, texts: list[str], dimensions: int | None) -> NDArray[np.float32]:
    count, output = len(texts), encoder.encode(texts)
    try:
        vectors = np.asarray(output, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"the encoder must give an array of numbers, and its {type(output).__name__} is none"
        ) from error
    if vectors.ndim != 2 or vectors.shape != (count, dimensions or vectors.shape[1] or 1):
        raise ValueError(
            f"the encoder must give a row for each text, of shape ({count}, "
            f"{dimensions or 'dimensions'}), but gave shape {vectors.shape}"
        )
    if not np.isfinite(vectors).all():
        raise ValueError("the encoder gave NaN or infinity")
    tiny = np.finfo(np.float64).tiny
    vectors = vectors / np.abs(vectors).max(axis=1, keepdims=True, initial=tiny)  # squares overflow
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(tiny)).astype(np.float32)


def open_object(encoder: Any) -> Cached:
    """An object that has been trained further since it was last opened starts afresh."""
    with _lock:
        fresh = Cached(encoder)
        return _opened.setdefault((id(encoder), fresh.probe.tobytes()), fresh)


def open_named(name: str) -> Cached:
    """A folder whose files have changed since it was last opened starts afresh."""
    with _lock:
        try:
            from . import onnx_encoder
        except ImportError as error:
            raise ImportError(
                f"the encoder {name} needs {error.name}, which the extra 'encoder' installs: "
                'pip install ".[encoder]" in a clone'
            ) from error
        folder = onnx_encoder.folder_of(name)
        if (cached := _opened.get(key := (folder, onnx_encoder.file_stamps(folder)))) is None:
            opened = onnx_encoder.OnnxEncoder(name, folder)
            cached = _opened[key] = Cached(opened, opened.checksum)
        _latest.append(cached)
        return cached


def _after_fork() -> None:
    """A thread that was encoding is gone, and may have left its session locked."""
    global _lock
    if not _lock.acquire(blocking=False):
        for cached in _opened.values():
            cached.is_stale = True
        _opened.clear()
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


#: Between two unit vectors of the probe. Half precision stays well within it.
TOLERANCE = 0.02
_PROBE = optional(array(np.float32, "dimensions", low=-1, high=1))


class SentenceEncoder:
    """A hub name, a folder or an object with `encode`. Nothing is opened until it is needed."""

    def __init__(self, encoder: Any) -> None:
        self.name = encoder_name(encoder)
        self._object = None if self.name else encoder
        self._checksum: str | None = None
        self._probe: NDArray[np.float32] | None = None
        self._cached: Cached | None = None

    def vectors(self, texts: list[str]) -> NDArray[np.float32]:
        """A row of unit length for each text, or of zeros for a blank one."""
        return self._open().vectors(texts)

    @property
    def dimensions(self) -> int:
        """This opens only an encoder that has never been used."""
        return len(self._open().probe if self._probe is None else self._probe)

    def _open(self) -> Cached:
        if self._cached is None or self._cached.is_stale:
            if self.name is None and self._object is None:
                raise ValueError(
                    "this model's encoder was a Python object, which a file cannot hold; "
                    "pass it again with cautious.load(path, encoder=...), or with --encoder"
                )
            cached = open_named(self.name) if self.name else open_object(self._object)
            if not self._recognises(cached):
                raise ValueError(
                    f"the encoder {self.name or type(self._object).__name__} has other weights or "
                    "settings than this model learned with; give the original, or train anew"
                )
            self._checksum = self._checksum or cached.checksum
            self._probe = cached.probe if self._probe is None else self._probe
            self._cached = cached
        return self._cached

    def _recognises(self, cached: Cached) -> bool:
        if self._probe is None:
            return True
        if self._probe.shape != cached.probe.shape:
            return False
        if self._checksum and cached.checksum:
            return self._checksum == cached.checksum
        return bool(np.linalg.norm(self._probe - cached.probe) <= TOLERANCE)

    def to_state(self) -> State:
        """All but the name is None until the encoder has been used."""
        return {
            "name": self.name,
            "checksum": self._checksum,
            "dimensions": None if self._probe is None else len(self._probe),
            "probe": _PROBE.dump(self._probe),
        }

    @classmethod
    def from_state(cls, state: State, encoder: Any) -> Self:
        """With None for `encoder`, the saved name is used."""
        name, checksum = state["name"], state["checksum"]
        expect(all(isinstance(v, str | None) for v in (name, checksum)), "an encoder is malformed")
        if (encoder := name if encoder is None else encoder) is None:
            sentences = cls.__new__(cls)
            sentences.name = sentences._object = sentences._cached = None
        else:
            sentences = cls(encoder)
        sentences._checksum = checksum
        sentences._probe = _PROBE.load(state["probe"], {"dimensions": state["dimensions"]})
        return sentences

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_cached": None}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copies share the encoder and its vectors."""
        twin = copy.copy(self)
        twin._cached = self._cached
        return twin
