"""Attributes as one weighted sparse matrix, and its leading directions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import linalg, sparse

from ...kernels._structures import Array, Floats, Int64s
from .._attributes import Attributes
from .._encoding import Block, Encoder

_FEW_COLUMNS = 32  # more flags or counts than this are words
_CHUNK_ROWS = _SAMPLE_ROWS = 2**15
_BASIS_ROWS, _BASIS_ENTRIES = 2**15, 2**18
_MIN_DIMENSIONS, _MAX_DIMENSIONS, _VIEW_CELLS = 32, 256, 2**25


class _Weighting(Protocol):
    @property
    def sources(self) -> Int64s:
        """The block's column that each column made comes from."""

    def __call__(self, block: Block) -> sparse.csr_array: ...


@dataclass(frozen=True, eq=False)
class _Words:
    """Sublinear counts times idf, at unit length."""

    idf: Floats

    @property
    def sources(self) -> Int64s:
        return np.arange(len(self.idf))

    def __call__(self, block: Block) -> sparse.csr_array:
        words = block.values
        data = np.copysign(np.log1p(abs(words.data)), words.data) * self.idf[words.indices]
        rows = np.repeat(np.arange(words.shape[0]), np.diff(words.indptr))
        data /= np.maximum(np.sqrt(np.bincount(rows, data * data)), 1e-100)[rows]
        return sparse.csr_array((data, words.indices, words.indptr), shape=words.shape)


@dataclass(frozen=True, eq=False)
class _Table:
    """Flags and categories as they are, and reals with their tails pulled in."""

    sources: Int64s
    scale: float
    holes: Int64s
    centre: Floats | None = None
    spread: Floats | None = None

    @classmethod
    def of(cls, block: Block, scale: float) -> "_Table":
        columns, holes = np.arange(block.values.shape[1]), np.unique(block.missing.indices)
        if block.kind in ("flags", "category"):
            return cls(np.r_[columns, holes], 2 * scale, holes)
        values = block.values.toarray()
        values[block.missing.nonzero()] = np.nan
        values[0, np.isnan(values).all(axis=0)] = 0
        centre = np.nanmedian(values, axis=0)
        deviations = abs(values - centre)
        spread = np.nanquantile(deviations, 0.8, axis=0)
        spread = np.where(spread > 0, spread, np.nanmax(deviations, axis=0))
        bends = columns if len(columns) <= _FEW_COLUMNS else columns[:0]
        return cls(
            np.r_[columns, bends, holes], scale, holes, centre, np.where(spread > 0, spread, 1)
        )

    def __call__(self, block: Block) -> sparse.csr_array:
        values = block.values
        if self.spread is not None:
            dense = 1.5 * np.arcsinh((values.toarray() - self.centre) / self.spread).clip(-6, 6)
            dense[block.missing.nonzero()] = 0
            if dense.shape[1] <= _FEW_COLUMNS:  # a bend lets a class lie in the middle of a range
                dense = np.hstack([dense, abs(dense) / 2])
            values = sparse.csr_array(dense)
        return sparse.hstack([values, block.missing[:, self.holes]], format="csr") * self.scale


def _is_words(block: Block) -> bool:
    n_rows, width = block.values.shape
    if block.kind == "text":
        return True
    if block.kind == "category" or width <= _FEW_COLUMNS:
        return False
    return block.kind != "reals" or 4 * (block.values.nnz + block.missing.nnz) < n_rows * width


class Features:
    """Each bag of words has unit length, and all the other attributes about that together."""

    def __init__(self, attributes: Attributes, rng: np.random.Generator) -> None:
        n = attributes.n_rows
        self.encoder = Encoder(attributes, np.arange(n))
        blocks = self.encoder(attributes, np.sort(rng.permutation(n)[:_SAMPLE_ROWS]))
        n_columns = sum(
            1 if b.kind == "category" else b.values.shape[1] for b in blocks if not _is_words(b)
        )
        self.weightings: list[_Weighting] = []
        for block in blocks:
            if _is_words(block):
                n_rows, width = block.values.shape
                rarity = (n_rows + 1) / (np.bincount(block.values.indices, minlength=width) + 1)
                self.weightings.append(_Words(np.log(rarity) + 1))
            else:
                self.weightings.append(_Table.of(block, n_columns**-0.5))

    def __call__(self, attributes: Attributes, rows: Int64s | None = None) -> sparse.csr_array:
        rows = np.arange(attributes.n_rows) if rows is None else rows
        return sparse.vstack(list(self._chunks(attributes, rows)), format="csr")

    def _chunks(self, attributes: Attributes, rows: Int64s) -> Iterator[sparse.csr_array]:
        for chunk in np.split(rows, range(_CHUNK_ROWS, len(rows), _CHUNK_ROWS)):
            blocks = zip(self.weightings, self.encoder(attributes, chunk), strict=True)
            parts = [weighting(block) for weighting, block in blocks]
            whole = sparse.hstack([sparse.csr_array((len(chunk), 0)), *parts], format="csr")
            narrow = whole.indices.astype(np.int32), whole.indptr.astype(np.int32)
            yield sparse.csr_array((whole.data.astype(np.float32), *narrow), shape=whole.shape)

    def names(self) -> list[Any]:
        """The attribute behind each column."""
        pairs = zip(self.weightings, self.encoder.column_names(), strict=True)
        return [names[source] for weighting, names in pairs for source in weighting.sources]


@dataclass(frozen=True, eq=False)
class Basis:
    """Centres features, and projects wide ones on their leading directions."""

    mean: Array
    directions: Array | None

    @classmethod
    def of(cls, X: sparse.csr_array, rng: np.random.Generator) -> "Basis":
        n, width = X.shape
        mean = (np.ones(n, np.float32) @ X / n).astype(np.float32)
        dimensions = min(max(_VIEW_CELLS // n, _MIN_DIMENSIONS), _MAX_DIMENSIONS)
        if width <= min(dimensions, _FEW_COLUMNS * 2):
            return cls(mean, None)
        # Subspace iteration on a sample of the rows (Halko, Martinsson and Tropp 2011).
        sample = X[
            rng.permutation(n)[: max(_BASIS_ENTRIES * n // max(X.nnz, 1), 4096)][:_BASIS_ROWS]
        ]
        directions = rng.standard_normal((width, min(dimensions, width - 1)), np.float32)
        for _ in range(3):
            projected = sample @ directions - mean @ directions
            directions = sample.T @ projected - np.outer(mean, projected.sum(axis=0))
            directions = _orthonormal(directions)
        return cls(mean, directions)

    def __call__(self, X: sparse.csr_array) -> Array:
        if self.directions is None:
            return X.toarray() - self.mean
        projected = X @ self.directions
        projected -= self.mean @ self.directions
        return projected

    def to_features(self, weights: Array) -> Array:
        return weights if self.directions is None else self.directions @ weights


def _orthonormal(columns: Array) -> Array:
    """By Cholesky, which is several times faster than QR. The shift covers a deficient rank."""
    columns = columns.astype(np.float64)
    gram = columns.T @ columns
    gram += (1e-12 * np.trace(gram) + 1e-60) * np.eye(len(gram))
    return np.ascontiguousarray(
        columns @ linalg.lapack.dtrtri(linalg.cholesky(gram))[0], np.float32
    )
