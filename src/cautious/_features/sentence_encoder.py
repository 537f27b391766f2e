"""Embeddings from a user's sentence encoder, cached within a process."""

import copy
import hashlib
import logging
import os
import re
import threading
from collections import OrderedDict, deque
from collections.abc import Hashable
from typing import Any, Self, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from .._persistence.schema import State, array, expect, optional
from .._utils.extras import missing_extra
from .._utils.messages import first_line
from .._utils.parameters import encoder_name

#: An encoder with no weights to hash is known by its vector of this. Saved models depend on it.
PROBE = "The parcel came 3 days late, and I was charged twice. Could you refund me?"
#: The distance between two vectors of the probe. Half precision stays well within it.
PROBE_TOLERANCE = 0.02
#: How a folder is read. A saved model keeps its version; `OnnxEncoder` says how 1 differs.
VERSION = 2
CACHED_TEXTS = 100_000  # 170 MB at 384 dimensions
MAX_ENCODED_CHARACTERS = 10_000  # far more than the 512 tokens that most encoders read
_LONGEST_KEY = 200  # longer texts are cached by their hash
_BATCH_SIZE = 256  # texts between reports of progress, and between turns for other threads
_COMMIT = re.compile(r"[0-9a-f]{40}")
_SAVED_PROBE = optional(array(np.float32, "dimensions", low=-1, high=1))

_CacheKey: TypeAlias = str | bytes

_log = logging.getLogger("cautious.encoder")
_open_encoders: WeakValueDictionary[Hashable, "CachedEncoder"] = WeakValueDictionary()
#: The last named one stays open, for the next fold of a cross-validation.
_last_named: deque["CachedEncoder"] = deque(maxlen=1)
#: Held while encoding, since a user's object may not be thread-safe.
_lock = threading.RLock()


class SentenceEncoder:
    """A model's `encoder`: a name on the hub, a folder, or an object with ``encode(texts)``.

    Nothing is opened until it is needed. After its first use, it refuses an encoder with other
    weights, which it tells by a checksum of the files or else by the vector of `PROBE`. An object
    that only looks up stored vectors has no such vector, and is known by its dimensions alone.
    """

    def __init__(self, encoder: Any) -> None:
        self.name = encoder_name(encoder)
        self._object = None if self.name else encoder
        self._version = VERSION
        self._commit: str | None = None  # on the hub
        self._checksum: str | None = None
        self._probe: NDArray[np.float32] | None = None
        self._cached: CachedEncoder | None = None

    def vectors(self, texts: list[str]) -> NDArray[np.float32]:
        """Return embeddings of shape (texts, dimensions): of unit length, or zero if blank."""
        cached = self._open()
        vectors = cached.vectors(texts)
        if cached.is_lookup:  # whose dimensions show only with its first vector
            self._accept(cached)
            if not vectors.shape[1] and self._probe is not None:
                return np.zeros((len(texts), len(self._probe)), np.float32)
        return vectors

    @property
    def is_lookup(self) -> bool:
        """Whether it has vectors only for the texts that it stores."""
        return self._open().is_lookup

    @property
    def dimensions(self) -> int:
        """The length of an embedding. This opens only an encoder that has never been used."""
        probe = self._open().probe if self._probe is None else self._probe
        if not len(probe):
            raise ValueError("an encoder that looks up its vectors must begin with a text it has")
        return len(probe)

    def _open(self) -> "CachedEncoder":
        if self._cached is not None and not self._cached.is_stale:
            return self._cached
        if self.name is None and self._object is None:
            raise ValueError(
                "this model's encoder was a Python object, which a file cannot hold; "
                "pass it again with cautious.load(path, encoder=...), or with --encoder"
            )
        if self.name:
            cached = open_named(self.name, self._commit, self._version)
        else:
            cached = open_object(self._object)
        self._accept(cached)
        self._cached = cached
        return cached

    def _accept(self, cached: "CachedEncoder") -> None:
        """Note what identifies an encoder, or refuse it if it is not the one that was noted."""
        if not self._is_same_as(cached):
            raise ValueError(
                f"the encoder {self.name or type(self._object).__name__} has other weights or "
                "settings than this model learned with; give the original, or train anew"
            )
        self._checksum = self._checksum or cached.checksum
        self._commit = cached.commit
        if self._probe is None and len(cached.probe):
            self._probe = cached.probe
            self._version = cached.version

    def _is_same_as(self, cached: "CachedEncoder") -> bool:
        if self._probe is None:
            return True
        was_lookup = not self._probe.any() and not self._checksum
        if was_lookup:
            return len(cached.probe) in (0, len(self._probe))
        if self._probe.shape != cached.probe.shape:
            return False
        if self._checksum and cached.checksum:
            return self._checksum == cached.checksum
        return bool(np.linalg.norm(self._probe - cached.probe) <= PROBE_TOLERANCE)

    def to_state(self) -> State:
        """Return what identifies the encoder. All but the name is None until it has been used."""
        return {
            "name": self.name,
            "version": self._version,
            "commit": self._commit,
            "checksum": self._checksum,
            "dimensions": None if self._probe is None else len(self._probe),
            "probe": _SAVED_PROBE.dump(self._probe),
        }

    @classmethod
    def from_state(cls, state: State, encoder: Any) -> Self:
        """Rebuild it around `encoder` or, if that is None, around the saved name."""
        name, checksum = state["name"], state["checksum"]
        is_valid = isinstance(name, str | None) and isinstance(checksum, str | None)
        expect(is_valid, "an encoder is malformed")
        version, commit = state["version"], state["commit"]
        expect(version in range(1, VERSION + 1), "an encoder has an unknown version")
        expect(commit is None or bool(_COMMIT.fullmatch(commit)), "an encoder has a wrong commit")
        if encoder is None:
            encoder = name
        if encoder is None:  # an object that was not passed again, so its first use will fail
            restored = cls.__new__(cls)
            restored.name = restored._object = restored._cached = None
        else:
            restored = cls(encoder)
        restored._version = version
        restored._commit = commit if restored.name == name else None
        restored._checksum = checksum
        restored._probe = _SAVED_PROBE.load(state["probe"], {"dimensions": state["dimensions"]})
        return restored

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_cached": None}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Return a copy that shares the encoder and its cache."""
        duplicate = copy.copy(self)
        duplicate._cached = self._cached
        return duplicate


class CachedEncoder:
    """An encoder that is not asked for the same text twice. The oldest vectors are dropped."""

    def __init__(
        self,
        encoder: Any,
        checksum: str | None = None,
        commit: str | None = None,
        version: int = VERSION,
    ) -> None:
        self.encoder = encoder
        self.checksum = checksum
        self.commit = commit
        self.version = version
        self.is_lookup = False
        try:
            self.probe = _unit_vectors(encoder, [PROBE], None)[0]
        except LookupError:
            if checksum:  # it is one of ours
                raise
            self.is_lookup = True
            self.probe = np.zeros(0, np.float32)  # and as many zeros as its first vector has
        self.is_stale = False
        self._cache: OrderedDict[_CacheKey, bytes] = OrderedDict()

    def vectors(self, texts: list[str]) -> NDArray[np.float32]:
        if self.is_lookup:
            return self._looked_up(texts)
        keys = [text if len(text) <= _LONGEST_KEY else _hashed(text) for text in texts]
        hits = list(map(self._cache.get, keys))
        missing = {keys[i]: texts[i] for i, hit in enumerate(hits) if hit is None}
        missing_keys = list(missing)
        encoded: dict[_CacheKey, bytes] = {}
        for start in range(0, len(missing), _BATCH_SIZE):
            batch = {key: missing[key] for key in missing_keys[start : start + _BATCH_SIZE]}
            encoded |= self._encode(batch)
            if len(missing) > _BATCH_SIZE:
                _log.info("encoded %s of %s texts", f"{len(encoded):,}", f"{len(missing):,}")
        rows = [hit or encoded[key] for hit, key in zip(hits, keys, strict=True)]
        joined = bytearray().join(rows)
        return np.frombuffer(joined, np.float32).reshape(len(texts), len(self.probe))

    def _looked_up(self, texts: list[str]) -> NDArray[np.float32]:
        """Return stored vectors, which need no cache. The texts are their keys, so stay as is."""
        rows = [row for row, text in enumerate(texts) if text.strip()]
        if not rows:
            return np.zeros((len(texts), len(self.probe)), np.float32)
        with _lock:
            try:
                found = _unit_vectors(self.encoder, [texts[row] for row in rows], len(self.probe))
            except LookupError as error:
                raise ValueError(f"the encoder has no vector for {first_line(error)}") from error
            self.probe = np.zeros(found.shape[1], np.float32)
        vectors = np.zeros((len(texts), len(self.probe)), np.float32)
        vectors[rows] = found
        return vectors

    def _encode(self, texts: dict[_CacheKey, str]) -> dict[_CacheKey, bytes]:
        """Return and cache the vectors of some texts, each as its bytes."""
        zeros = bytes(self.probe.nbytes)
        with _lock:
            # Another thread may have encoded some while this one waited.
            encoded = {key: self._cache.get(key, zeros) for key in texts}
            cleaned = {key: _cleaned(text) for key, text in texts.items() if key not in self._cache}
            new = {key: text for key, text in cleaned.items() if text}
            if new:
                vectors = _unit_vectors(self.encoder, list(new.values()), len(self.probe))
                encoded |= zip(new, (vector.tobytes() for vector in vectors), strict=True)
            self._cache.update(encoded)
            while len(self._cache) > CACHED_TEXTS:
                self._cache.popitem(last=False)
            return encoded


def _cleaned(text: str) -> str:
    """Trim a text, and replace lone surrogates, which tokenizers refuse and bad decoding leaves."""
    return text.strip()[:MAX_ENCODED_CHARACTERS].encode("utf-8", "replace").decode()


def _hashed(text: str) -> bytes:
    return hashlib.blake2b(_cleaned(text).encode(), digest_size=16).digest()


def _unit_vectors(encoder: Any, texts: list[str], dimensions: int | None) -> NDArray[np.float32]:
    """Call an encoder, validate its output, and scale each row to unit length."""
    n_texts = len(texts)  # before the encoder has the list, which it may change
    output = encoder.encode(texts)
    try:
        vectors = np.asarray(output, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"the encoder must give an array of numbers, and its {type(output).__name__} is none"
        ) from error
    if vectors.ndim != 2 or vectors.shape != (n_texts, dimensions or max(vectors.shape[1], 1)):
        raise ValueError(
            f"the encoder must give a row for each text, of shape ({n_texts}, "
            f"{dimensions or 'dimensions'}), but gave shape {vectors.shape}"
        )
    if not np.isfinite(vectors).all():
        raise ValueError("the encoder gave NaN or infinity")
    return unit_rows(vectors)


def unit_rows(vectors: NDArray[Any]) -> NDArray[np.float32]:
    """Scale each row to unit length. A row of zeros stays so."""
    tiny = np.finfo(vectors.dtype).tiny
    # The largest value is scaled to 1 first, since its square could overflow.
    vectors = vectors / np.abs(vectors).max(axis=1, keepdims=True, initial=tiny)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True).clip(tiny)
    return (vectors / lengths).astype(np.float32)


def open_object(encoder: Any) -> CachedEncoder:
    """Return an object's shared cache, or a new one if it has been trained further since."""
    with _lock:
        fresh = CachedEncoder(encoder)
        if fresh.is_lookup:
            return fresh
        return _open_encoders.setdefault((id(encoder), fresh.probe.tobytes()), fresh)


def open_named(name: str, commit: str | None = None, version: int = VERSION) -> CachedEncoder:
    """Return a pretrained model's shared cache, or a new one if its files have changed since."""
    with _lock:
        try:
            from . import encoder_folder, encoder_hub, onnx_encoder, static_encoder
        except ImportError as error:
            raise missing_extra(f"the encoder {name}", "encoder") from error
        folder = encoder_hub.folder_of(name, commit, needs_modules=version > 1)
        commit = None if os.path.isabs(name) else folder.name
        if commit and encoder_hub.lacks_modules(folder):
            version = 1  # which reads none, so that they change nothing when they are downloaded
        key = folder, commit, version, encoder_folder.file_stamps(folder)
        cached = _open_encoders.get(key)
        if cached is None:
            encoder: Any
            try:
                table_folder = encoder_folder.static_folder(folder) if version > 1 else None
                if table_folder:
                    encoder = static_encoder.StaticEncoder(folder, table_folder)
                else:
                    encoder = onnx_encoder.OnnxEncoder(name, folder, version)
                cached = CachedEncoder(encoder, encoder.checksum, commit, version)
            except MemoryError:
                raise
            except Exception as error:  # ONNX Runtime's errors have no narrower base
                raise ValueError(f"cannot open the encoder {name}: {first_line(error)}") from error
            _open_encoders[key] = cached
        _last_named.append(cached)
        return cached


def _after_fork() -> None:
    """Reopen the encoders if a thread was encoding: it is gone, and may have left one locked."""
    global _lock
    if not _lock.acquire(blocking=False):
        for cached in _open_encoders.values():
            cached.is_stale = True
        _open_encoders.clear()
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
