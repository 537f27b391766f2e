"""A graph's attributes as matrices.

`Features` makes one sparse matrix of all the attributes. `Basis` projects that to the dense own
view that the linear models read, and `DenseColumns` makes the narrow table that the trees read.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.special import fdtri

from .._features.attributes import AttributeEncoder, Block, take_columns
from .._features.sentence_encoder import SentenceEncoder
from .._features.typed_attributes import other_values
from .._io.attributes import Attributes
from .._utils.matrices import aligned_zeros, csr_of, from_dense, stacked
from ..kernels._structures import Array, Floats, Int32s, Int64s
from .arrays import KEPT_ROWS, chunks
from .folds import Folds
from .propagation import product

_FEW_COLUMNS = 32  # more than this, and mostly zero, are words
_CHUNK_ROWS = 2**15  # encoded at once
_PART_ROWS = 2**15  # kept at once, of a graph whose features are too large to keep
_SAMPLE_ROWS = 2**15  # to estimate idf, medians and spreads
_LEVENE_ROWS = 2**12  # labelled rows, to test whether classes differ in spread
_TAIL = np.sinh(3)  # in twice a column's spread: all that is further out counts the same

# The own view has as many dimensions as fit in `_VIEW_CELLS`, within limits.
_VIEW_CELLS = 2**25
_MIN_DIMENSIONS = 32
_MAX_DIMENSIONS = 256
# Its directions come from as many rows as hold `_BASIS_ENTRIES` values, within limits.
_BASIS_ENTRIES = 2**18
_MIN_BASIS_ROWS = 2**12
_MAX_BASIS_ROWS = 2**15
_POWER_ITERATIONS = 3

_COMPONENTS = 16  # in the trees' table; later ones are mostly noise to a tree
_SEARCHED_COLUMNS = 64  # the own view's columns come roughly in the order of their variance
_COMPONENT_ROWS = 4096  # sampled to find the components
# The table also has as many plain features as fit in `_TABLE_CELLS`, within limits.
_TABLE_CELLS = 2**26
_MIN_PLAIN_COLUMNS = 32
_MAX_PLAIN_COLUMNS = 512
_MAX_PLAIN_FLAGS = 64
SUMMARISED = 32  # the table's first so many columns are also read in a node's neighbours


@dataclass(frozen=True, eq=False)
class WordWeighting:
    """Sublinear counts times idf, at unit length."""

    idf: Floats

    @classmethod
    def of(cls, block: Block) -> "WordWeighting":
        n_rows, width = block.values.shape
        document_frequencies = np.bincount(block.values.indices, minlength=width)
        return cls(np.log((n_rows + 1) / (document_frequencies + 1)) + 1)

    @property
    def sources(self) -> Int64s:
        return np.arange(len(self.idf))

    def __call__(self, block: Block) -> sparse.csr_array:
        words = block.values
        data = np.copysign(np.log1p(abs(words.data)), words.data) * self.idf[words.indices]
        rows = np.repeat(np.arange(words.shape[0]), np.diff(words.indptr))
        data /= np.maximum(np.sqrt(np.bincount(rows, data * data)), 1e-100)[rows]
        return csr_of(data, words.indices, words.indptr, words.shape)


@dataclass(frozen=True, eq=False)
class FlagWeighting:
    """A few flags or a category, and then indicators of missing values."""

    sources: Int64s
    scale: float
    ever_missing: Int64s  # the columns that get an indicator

    @classmethod
    def of(cls, block: Block, scale: float) -> "FlagWeighting":
        ever_missing = np.unique(block.missing.indices)
        return cls(np.r_[np.arange(block.values.shape[1]), ever_missing], 2 * scale, ever_missing)

    def __call__(self, block: Block) -> sparse.csr_array:
        parts = [block.values]
        if len(self.ever_missing):
            parts.append(take_columns(block.missing, self.ever_missing))
        flags = stacked(parts, axis=1)
        return csr_of(flags.data * self.scale, flags.indices, flags.indptr, flags.shape)


@dataclass(frozen=True, eq=False)
class RealWeighting:
    """Numbers with their tails pulled in, the magnitudes of some, and indicators of missing values.

    A magnitude lets a class lie in the middle of a range, or at both ends. It would be noise unless
    the classes differ in spread, so only such columns get one.
    """

    scale: float
    centre: Floats  # each column's median
    spread: Floats  # the 80th percentile of its absolute deviations
    with_magnitude: Int64s
    ever_missing: Int64s

    @classmethod
    def of(cls, block: Block, scale: float, labelled: Block, labels: Int32s) -> "RealWeighting":
        """`block` is a sample of all the nodes, and `labelled` one of nodes that have `labels`."""
        values = block.values.toarray()
        values[block.missing.nonzero()] = np.nan
        values[0, np.isnan(values).all(axis=0)] = 0  # so that a blank column has a median
        centre = np.nanmedian(values, axis=0)
        deviations = abs(values - centre)
        spread = np.nanquantile(deviations, 0.8, axis=0)
        spread = np.where(spread > 0, spread, np.nanmax(deviations, axis=0))
        spread = np.where(spread > 0, spread, 1)
        ever_missing = np.unique(block.missing.indices)
        plain = cls(scale, centre, spread, ever_missing[:0], ever_missing)
        if len(centre) > _FEW_COLUMNS:
            return plain
        return replace(plain, with_magnitude=_unequal_spreads(plain._squashed(labelled), labels))

    @property
    def sources(self) -> Int64s:
        return np.r_[np.arange(len(self.centre)), self.with_magnitude, self.ever_missing]

    def __call__(self, block: Block) -> sparse.csr_array:
        values = self._squashed(block)
        parts = [values, abs(values[:, self.with_magnitude]) / 2]
        if len(self.ever_missing):
            parts.append(2 * block.missing.toarray()[:, self.ever_missing])
        return from_dense(np.hstack(parts) * self.scale)

    def _squashed(self, block: Block) -> Floats:
        standard = (block.values.toarray() - self.centre) / (2 * self.spread)
        values = 3 * np.arcsinh(standard.clip(-_TAIL, _TAIL).astype(np.float32))
        if block.missing.nnz:
            values[block.missing.nonzero()] = 0
        return values


#: Each makes features from a block. Its `sources` are the block's columns that those come from.
_Weighting = WordWeighting | FlagWeighting | RealWeighting


def _unequal_spreads(values: Floats, labels: Array) -> Int64s:
    """Return the columns in which the classes differ in spread, by Levene's test at 0.1%."""
    classes, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    averaging = sparse.csr_array((1 / sizes[labels], (labels, np.arange(len(labels)))))
    freedom_between = len(classes) - 1
    freedom_within = len(labels) - len(classes)
    if min(freedom_between, freedom_within) < 1:
        return np.zeros(0, np.int64)
    deviations = abs(values - (averaging @ values)[labels])
    class_deviations = (averaging @ deviations)[labels]
    between = ((class_deviations - deviations.mean(axis=0)) ** 2).sum(axis=0) / freedom_between
    within = ((deviations - class_deviations) ** 2).sum(axis=0) / freedom_within
    return np.flatnonzero(between > fdtri(freedom_between, freedom_within, 0.999) * within + 1e-12)


def _is_words(block: Block) -> bool:
    if block.kind == "text":
        return True
    n_rows, width = block.values.shape
    is_sparse = 4 * (block.values.nnz + block.missing.nnz) < n_rows * width
    return block.kind != "category" and width > _FEW_COLUMNS and is_sparse


@dataclass(frozen=True, eq=False)
class ColumnEmbedding:
    """One text column's sentence embeddings, centred and scaled. A blank text stays at zero."""

    column: Any
    mean: Array
    scale: float

    @classmethod
    def of(
        cls, sentences: SentenceEncoder, attributes: Attributes, column: Any, rows: Int64s
    ) -> "ColumnEmbedding":
        """Scale `rows` to unit length on average, as some encoders put all texts close together."""
        vectors = _embed(sentences, attributes, column, rows)
        present = vectors[vectors.any(axis=1)]
        n_present = max(len(present), 1)
        mean = present.sum(axis=0, dtype=np.float64) / n_present
        length = np.linalg.norm(present - mean) / np.sqrt(n_present)
        return cls(column, mean.astype(np.float32), float(1 / length) if length > 1e-6 else 0)

    @property
    def name(self) -> str:
        """What explanations call it."""
        return f"meaning of {self.column}"

    def __call__(self, sentences: SentenceEncoder, attributes: Attributes, rows: Int64s) -> Array:
        vectors = _embed(sentences, attributes, self.column, rows)
        is_present = vectors.any(axis=1, keepdims=True)
        return (vectors - self.mean) * np.float32(self.scale) * is_present


def _embed(sentences: SentenceEncoder, attributes: Attributes, column: Any, rows: Int64s) -> Array:
    values = other_values(attributes, column, rows)
    return sentences.vectors(["" if value is None else str(value) for value in values])


@dataclass(frozen=True, eq=False)
class Features:
    """Turns attributes into one sparse float32 matrix.

    Each bag of words has unit length, and all the other attributes have about that together.
    """

    encoder: AttributeEncoder
    weightings: list[_Weighting]  # one for each of the encoder's blocks
    embeddings: list[ColumnEmbedding]  # empty unless they help
    sentences: SentenceEncoder | None = None

    @classmethod
    def of(cls, attributes: Attributes, folds: Folds, rng: np.random.Generator) -> "Features":
        n_rows = attributes.n_rows
        encoder = AttributeEncoder.of(attributes, np.arange(n_rows))
        blocks = encoder(attributes, np.sort(rng.permutation(n_rows)[:_SAMPLE_ROWS]))
        sample = rng.permutation(len(folds.rows))[:_LEVENE_ROWS]
        labelled_blocks = encoder(attributes, folds.rows[sample])
        n_other_columns = sum(
            1 if block.kind == "category" else block.values.shape[1]
            for block in blocks
            if not _is_words(block)
        )
        weightings: list[_Weighting] = []
        for block, labelled in zip(blocks, labelled_blocks, strict=True):
            if _is_words(block):
                weightings.append(WordWeighting.of(block))
                continue
            scale = n_other_columns**-0.5
            if block.kind in ("flags", "category"):
                weightings.append(FlagWeighting.of(block, scale))
            else:
                weightings.append(RealWeighting.of(block, scale, labelled, folds.labels[sample]))
        return cls(encoder, weightings, [])

    def __call__(self, attributes: Attributes, rows: Int64s | None = None) -> sparse.csr_array:
        rows = np.arange(attributes.n_rows) if rows is None else rows
        parts = [self._encode(attributes, rows[chunk]) for chunk in chunks(len(rows), _CHUNK_ROWS)]
        return stacked(parts, axis=0)

    def _encode(self, attributes: Attributes, rows: Int64s) -> sparse.csr_array:
        blocks = self.encoder(attributes, rows)
        parts = [weighting(block) for weighting, block in zip(self.weightings, blocks, strict=True)]
        if self.sentences:
            attributes = self.encoder.read(attributes)
            for embedding in self.embeddings:
                parts.append(from_dense(embedding(self.sentences, attributes, rows)))
        X = stacked(parts or [sparse.csr_array((len(rows), 0))], axis=1)
        arrays = X.data.astype(np.float32), X.indices.astype(np.int32), X.indptr.astype(np.int32)
        return csr_of(*arrays, X.shape)

    @property
    def are_words(self) -> bool:
        return {type(weighting) for weighting in self.weightings} == {WordWeighting}

    def names(self) -> list[Any]:
        """Return the attribute behind each column."""
        names = []
        for weighting, of_block in zip(self.weightings, self.encoder.column_names(), strict=True):
            names += [of_block[source] for source in weighting.sources]
        for embedding in self.embeddings:
            names += [embedding.name] * len(embedding.mean)
        return names

    def columns_of(self, kind: type) -> Int64s:
        """Return the columns that one kind of weighting makes."""
        is_of_kind = [type(weighting) is kind for weighting in self.weightings]
        widths = [len(weighting.sources) for weighting in self.weightings]
        return np.flatnonzero(np.repeat(is_of_kind, widths))


class FeatureMatrix:
    """The features of some nodes, or of all. Those of a large graph are computed in parts."""

    def __init__(
        self, features: Features, attributes: Attributes, rows: Int64s | None = None
    ) -> None:
        self._features = features
        self._attributes = attributes
        self._rows = np.arange(attributes.n_rows) if rows is None else rows
        is_kept = len(self._rows) <= KEPT_ROWS or features.embeddings  # those are slow to compute
        self._whole = features(attributes, self._rows) if is_kept else None

    def __getitem__(self, positions: Int64s | slice) -> sparse.csr_array:
        if self._whole is None:
            return self._features(self._attributes, self._rows[positions])
        return self._whole[positions]

    def sample(self, rng: np.random.Generator) -> sparse.csr_array:
        """Return all the rows if they are kept, and otherwise a random part of them."""
        if self._whole is not None:
            return self._whole
        return self[np.unique(rng.integers(len(self._rows), size=_PART_ROWS))]

    def map(self, function: Callable[[sparse.csr_array], Sequence[Array]]) -> Sequence[Array]:
        """Apply to all the rows a function that returns arrays with one row for each."""
        if self._whole is not None:
            return function(self._whole)
        n_rows = len(self._rows)
        results: list[Array] = []
        for rows in chunks(n_rows, _PART_ROWS):
            parts = function(self[rows])
            if not results:
                results = [aligned_zeros((n_rows, *part.shape[1:]), part.dtype) for part in parts]
            for result, part in zip(results, parts, strict=True):
                result[rows] = part
        return results


@dataclass(frozen=True, eq=False)
class Basis:
    """Makes the own view: centres the features, and projects wide ones on leading directions."""

    mean: Array
    directions: Array | None  # (features, dimensions), or None if the features are few

    @classmethod
    def of(cls, X: sparse.csr_array, n_nodes: int, rng: np.random.Generator) -> "Basis":
        """`X` has the features of all the nodes, or of a sample."""
        n_rows, width = X.shape
        mean = (np.ones(n_rows, np.float32) @ X / n_rows).astype(np.float32)
        dimensions = min(max(_VIEW_CELLS // n_nodes, _MIN_DIMENSIONS), _MAX_DIMENSIONS)
        if width <= min(dimensions, _FEW_COLUMNS * 2):
            return cls(mean, None)
        # Subspace iteration on a sample of the rows (Halko, Martinsson and Tropp 2011).
        n_affordable = _BASIS_ENTRIES * n_rows // max(X.nnz, 1)
        n_sampled = min(max(n_affordable, _MIN_BASIS_ROWS), _MAX_BASIS_ROWS)
        sample = X[rng.permutation(n_rows)[:n_sampled]]
        directions = rng.standard_normal((width, min(dimensions, width - 1)), np.float32)
        transposed = sample.T.tocsr()
        for _ in range(_POWER_ITERATIONS):
            projected = product(sample, directions)
            projected -= mean @ directions
            directions = product(transposed, projected)
            directions -= np.outer(mean, projected.sum(axis=0))
            directions = _orthonormal(directions)
        return cls(mean, directions)

    def __call__(self, X: sparse.csr_array, threads: int = 1) -> Array:
        if self.directions is None:
            return X.toarray() - self.mean
        projected = product(X, self.directions, threads)
        projected -= self.mean @ self.directions
        return projected

    def to_features(self, weights: Array) -> Array:
        """Convert weights on the view's columns to weights on the features."""
        return weights if self.directions is None else self.directions @ weights


def _orthonormal(columns: Array) -> Array:
    """Orthonormalise by Cholesky, which is several times faster than QR."""
    precise = columns.astype(np.float64)
    gram = precise.T @ precise
    gram += (1e-12 * np.trace(gram) + 1e-60) * np.eye(len(gram))  # the rank may be deficient
    inverse = linalg.lapack.dtrtri(linalg.cholesky(gram))[0]
    return linalg.blas.dtrmm(1, inverse, precise.T, trans_a=1, overwrite_b=1).T.astype(np.float32)


@dataclass(frozen=True, eq=False)
class DenseColumns:
    """Makes the table that the trees and the messages read.

    A narrow own view is the table as it is. Of a wide one, the table has the principal components,
    and then the numbers and the commonest flags as plain features.
    """

    components: Array | None  # (the own view's first columns, components)
    plain: Int64s  # positions among the features

    @classmethod
    def of(
        cls, features: Features, basis: Basis, X: sparse.csr_array, n_nodes: int
    ) -> "DenseColumns":
        """`X` has the features of all the nodes, or of a sample."""
        if basis.directions is None:
            return cls(None, np.zeros(0, np.int64))
        sample = X[:: 1 + X.shape[0] // _COMPONENT_ROWS]
        leading_basis = Basis(basis.mean, basis.directions[:, :_SEARCHED_COLUMNS])
        leading = leading_basis(sample).astype(np.float64)
        _, ascending = np.linalg.eigh(leading.T @ leading)
        components = ascending[:, ::-1][:, :_COMPONENTS]
        components *= np.sign(components.sum(axis=0))  # LAPACK leaves the signs open

        reals = features.columns_of(RealWeighting)
        flags = features.columns_of(FlagWeighting)
        if len(flags):
            counts = np.bincount(X.indices, minlength=X.shape[1])[flags]
            flags = flags[np.argsort(-counts, kind="stable")[:_MAX_PLAIN_FLAGS]]
        n_plain = min(max(_TABLE_CELLS // n_nodes, _MIN_PLAIN_COLUMNS), _MAX_PLAIN_COLUMNS)
        return cls(components.astype(np.float32), np.r_[reals, flags][:n_plain])

    def plain_values(self, X: sparse.csr_array) -> Array:
        if not len(self.plain):
            return np.zeros((X.shape[0], 0), np.float32)
        return take_columns(X, self.plain).toarray()

    def __call__(self, own_view: Array, plain_values: Array) -> Array:
        if self.components is None:
            return own_view
        leading = own_view[:, : len(self.components)] @ self.components
        return np.hstack([leading, plain_values]) if len(self.plain) else leading
