"""A graph's attributes as matrices: sparse features, their leading directions, and embeddings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.special import fdtri

from .._features.attributes import AttributeEncoder, Block, other_values
from .._features.sentence_encoder import SentenceEncoder
from .._io.attributes import Attributes
from .._utils.matrices import aligned_zeros, from_dense, stacked
from ..kernels._structures import Array, Floats, Int32s, Int64s
from .folds import KEPT_ROWS, Runs, chunks
from .propagation import product


@dataclass(frozen=True, eq=False)
class Meaning:
    """One column's vectors, less their mean. A blank text stays at zero."""

    column: Any
    mean: Array
    scale: float

    @classmethod
    def of(
        cls, sentences: SentenceEncoder, attributes: Attributes, column: Any, rows: Int64s
    ) -> "Meaning":
        """At unit length on average, since some encoders put all texts close together."""
        vectors = _vectors(sentences, attributes, column, rows)
        present = vectors[vectors.any(axis=1)]
        mean = present.sum(axis=0, dtype=np.float64) / max(len(present), 1)
        spread = np.linalg.norm(present - mean) / np.sqrt(max(len(present), 1))
        return cls(column, mean.astype(np.float32), float(1 / spread) if spread > 1e-6 else 0)

    def __call__(self, sentences: SentenceEncoder, attributes: Attributes, rows: Int64s) -> Array:
        vectors = _vectors(sentences, attributes, self.column, rows)
        return (vectors - self.mean) * np.float32(self.scale) * vectors.any(axis=1, keepdims=True)


def _vectors(
    sentences: SentenceEncoder, attributes: Attributes, column: Any, rows: Int64s
) -> Array:
    values = other_values(attributes, column, rows)
    return sentences.vectors(["" if value is None else str(value) for value in values])


_FEW_COLUMNS = 32  # more than this, and mostly zero, are words
_CHUNK_ROWS = _SAMPLE_ROWS = 2**15
_TESTED_ROWS = 2**12
_TAIL = np.sinh(3)  # in twice a column's spread: all that is further out counts the same
_BASIS_ROWS, _BASIS_ENTRIES = 2**15, 2**18
_MIN_DIMENSIONS, _MAX_DIMENSIONS, _VIEW_CELLS = 32, 256, 2**25


@dataclass(frozen=True, eq=False)
class Words:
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
class Flags:
    """A few flags, or a category, and which of the flags are missing."""

    sources: Int64s
    scale: float
    holes: Int64s

    @classmethod
    def of(cls, block: Block, scale: float) -> "Flags":
        holes = np.unique(block.missing.indices)
        return cls(np.r_[np.arange(block.values.shape[1]), holes], 2 * scale, holes)

    def __call__(self, block: Block) -> sparse.csr_array:
        holes = [block.missing[:, self.holes]] if len(self.holes) else []
        flags = stacked([block.values, *holes], axis=1)
        return sparse.csr_array((flags.data * self.scale, flags.indices, flags.indptr), flags.shape)


@dataclass(frozen=True, eq=False)
class Reals:
    """Numbers with their tails pulled in; the sizes of some; and which are missing.

    A size lets a class lie in the middle of a range, or at both ends. It would be noise unless the
    classes differ in spread, so only such columns get one.
    """

    scale: float
    centre: Floats
    spread: Floats
    bends: Int64s
    holes: Int64s

    @classmethod
    def of(cls, block: Block, scale: float, known: Block, labels: Int32s) -> "Reals":
        values = block.values.toarray()
        values[block.missing.nonzero()] = np.nan
        values[0, np.isnan(values).all(axis=0)] = 0
        centre = np.nanmedian(values, axis=0)
        deviations = abs(values - centre)
        spread = np.nanquantile(deviations, 0.8, axis=0)
        spread = np.where(spread > 0, spread, np.nanmax(deviations, axis=0))
        holes = np.unique(block.missing.indices)
        straight = cls(scale, centre, np.where(spread > 0, spread, 1), holes[:0], holes)
        if len(centre) > _FEW_COLUMNS:
            return straight
        return replace(straight, bends=_spreads_differ(straight.squashed(known), labels))

    @property
    def sources(self) -> Int64s:
        return np.r_[np.arange(len(self.centre)), self.bends, self.holes]

    def squashed(self, block: Block) -> Floats:
        standard = (block.values.toarray() - self.centre) / (2 * self.spread)
        values = 3 * np.arcsinh(standard.clip(-_TAIL, _TAIL).astype(np.float32))
        if block.missing.nnz:
            values[block.missing.nonzero()] = 0
        return values

    def __call__(self, block: Block) -> sparse.csr_array:
        values = self.squashed(block)
        holes = [2 * block.missing.toarray()[:, self.holes]] if len(self.holes) else []
        return from_dense(np.hstack([values, abs(values[:, self.bends]) / 2, *holes]) * self.scale)


#: Each makes columns from a block. Its `sources` are the block's columns that those come from.
_Weighting = Words | Flags | Reals


def _spreads_differ(values: Floats, labels: Array) -> Int64s:
    """The columns that Levene's test finds, at the 0.1% level."""
    classes, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    members = sparse.csr_array((1 / sizes[labels], (labels, np.arange(len(labels)))))
    freedom = len(classes) - 1, len(labels) - len(classes)
    if min(freedom) < 1:
        return np.zeros(0, np.int64)
    deviations = abs(values - (members @ values)[labels])
    typical = (members @ deviations)[labels]
    between = ((typical - deviations.mean(axis=0)) ** 2).sum(axis=0) / freedom[0]
    within = ((deviations - typical) ** 2).sum(axis=0) / freedom[1]
    return np.flatnonzero(between > fdtri(*freedom, 0.999) * within + 1e-12)


def _is_words(block: Block) -> bool:
    n_rows, width = block.values.shape
    is_sparse = 4 * (block.values.nnz + block.missing.nnz) < n_rows * width
    return block.kind == "text" or (block.kind != "category" and width > _FEW_COLUMNS and is_sparse)


@dataclass(frozen=True, eq=False)
class Features:
    """Each bag of words has unit length, and all the other attributes about that together."""

    encoder: AttributeEncoder
    weightings: list[_Weighting]
    meanings: list[Meaning]  # of the text columns whose sentence vectors help
    sentences: SentenceEncoder | None = None

    @classmethod
    def of(cls, attributes: Attributes, runs: Runs, rng: np.random.Generator) -> "Features":
        n = attributes.n_rows
        encoder = AttributeEncoder.of(attributes, np.arange(n))
        blocks = encoder(attributes, np.sort(rng.permutation(n)[:_SAMPLE_ROWS]))
        others = [block for block in blocks if not _is_words(block)]
        n_columns = sum(1 if b.kind == "category" else b.values.shape[1] for b in others)
        weightings: list[_Weighting] = []
        sample = rng.permutation(len(runs.rows))[:_TESTED_ROWS]
        for block, known in zip(blocks, encoder(attributes, runs.rows[sample]), strict=True):
            if _is_words(block):
                n_rows, width = block.values.shape
                rarity = (n_rows + 1) / (np.bincount(block.values.indices, minlength=width) + 1)
                weightings.append(Words(np.log(rarity) + 1))
            elif block.kind in ("flags", "category"):
                weightings.append(Flags.of(block, n_columns**-0.5))
            else:
                weightings.append(Reals.of(block, n_columns**-0.5, known, runs.labels[sample]))
        return cls(encoder, weightings, [])

    def __call__(self, attributes: Attributes, rows: Int64s | None = None) -> sparse.csr_array:
        rows = np.arange(attributes.n_rows) if rows is None else rows
        chunks = np.split(rows, range(_CHUNK_ROWS, len(rows), _CHUNK_ROWS))
        return stacked([self._weighted(attributes, chunk) for chunk in chunks], axis=0)

    def _weighted(self, attributes: Attributes, rows: Int64s) -> sparse.csr_array:
        blocks = zip(self.weightings, self.encoder(attributes, rows), strict=True)
        parts = [weighting(block) for weighting, block in blocks]
        if self.sentences:
            parts += [from_dense(m(self.sentences, attributes, rows)) for m in self.meanings]
        whole = stacked(parts or [sparse.csr_array((len(rows), 0))], axis=1)
        narrow = whole.indices.astype(np.int32), whole.indptr.astype(np.int32)
        return sparse.csr_array((whole.data.astype(np.float32), *narrow), shape=whole.shape)

    @property
    def are_words(self) -> bool:
        return {type(weighting) for weighting in self.weightings} == {Words}

    def names(self) -> list[Any]:
        """The attribute behind each column."""
        pairs = zip(self.weightings, self.encoder.column_names(), strict=True)
        own = [names[source] for weighting, names in pairs for source in weighting.sources]
        return own + [f"meaning of {each.column}" for each in self.meanings for _ in each.mean]


@dataclass(frozen=True, eq=False)
class Basis:
    """Centres features, and projects wide ones on their leading directions."""

    mean: Array
    directions: Array | None

    @classmethod
    def of(cls, X: sparse.csr_array, n_nodes: int, rng: np.random.Generator) -> "Basis":
        """`X` has the features of all the nodes, or of a sample."""
        n, width = X.shape
        mean = (np.ones(n, np.float32) @ X / n).astype(np.float32)
        dimensions = min(max(_VIEW_CELLS // n_nodes, _MIN_DIMENSIONS), _MAX_DIMENSIONS)
        if width <= min(dimensions, _FEW_COLUMNS * 2):
            return cls(mean, None)
        # Subspace iteration on a sample of the rows (Halko, Martinsson and Tropp 2011).
        n_sampled = min(max(_BASIS_ENTRIES * n // max(X.nnz, 1), 4096), _BASIS_ROWS)
        sample = X[rng.permutation(n)[:n_sampled]]
        directions = rng.standard_normal((width, min(dimensions, width - 1)), np.float32)
        transposed = sample.T.tocsr()
        for _ in range(3):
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
        return weights if self.directions is None else self.directions @ weights


def _orthonormal(columns: Array) -> Array:
    """By Cholesky, which is several times faster than QR. The shift covers a deficient rank."""
    wide = columns.astype(np.float64)
    gram = wide.T @ wide
    gram += (1e-12 * np.trace(gram) + 1e-60) * np.eye(len(gram))
    inverse = linalg.lapack.dtrtri(linalg.cholesky(gram))[0]
    return linalg.blas.dtrmm(1, inverse, wide.T, trans_a=1, overwrite_b=1).T.astype(np.float32)


_PART_ROWS = 2**15


class Encoded:
    def __init__(
        self, features: Features, attributes: Attributes, rows: Int64s | None = None
    ) -> None:
        self._features, self._attributes = features, attributes
        self._rows = np.arange(attributes.n_rows) if rows is None else rows
        is_kept = len(self._rows) <= KEPT_ROWS or features.meanings  # vectors are slow to make
        self._whole = features(attributes, self._rows) if is_kept else None

    def __getitem__(self, at: Int64s | slice) -> sparse.csr_array:
        if self._whole is None:
            return self._features(self._attributes, self._rows[at])
        return self._whole[at]

    def sample(self, rng: np.random.Generator) -> sparse.csr_array:
        """All the rows, or a random part of them."""
        if self._whole is not None:
            return self._whole
        return self[np.unique(rng.integers(len(self._rows), size=_PART_ROWS))]

    def each(self, job: Callable[[sparse.csr_array], Sequence[Array]]) -> Sequence[Array]:
        """The arrays that a job makes of all the rows, one row for each."""
        if self._whole is not None:
            return job(self._whole)
        n, results = len(self._rows), list[Array]()
        for rows in chunks(n, _PART_ROWS):
            parts = job(self[rows])
            results = results or [aligned_zeros((n, *own.shape[1:]), own.dtype) for own in parts]
            for result, own in zip(results, parts, strict=True):
                result[rows] = own
        return results


_COMPONENTS = 16  # later ones are mostly noise to a tree
_SEARCHED, _COMPONENT_SAMPLE_ROWS = (
    64,
    4096,
)  # the view's columns come roughly in the order of their variance
_MOST_FLAGS, _FEWEST_COLUMNS, _MOST_COLUMNS, _CELLS = 64, 32, 512, 2**26
SUMMARISED = 32  # the first so many columns are also read in the neighbours


@dataclass(frozen=True, eq=False)
class DenseColumns:
    """A narrow own view as it is. Of a wide one, its principal components, then some features."""

    components: Array | None  # (the view's first columns, components)
    plain: Int64s

    @classmethod
    def of(
        cls, features: Features, basis: Basis, X: sparse.csr_array, n_nodes: int
    ) -> "DenseColumns":
        """`X` has the features of all the nodes, or of a sample."""
        if basis.directions is None:
            return cls(None, np.zeros(0, np.int64))
        first = Basis(basis.mean, basis.directions[:, :_SEARCHED])
        leading = first(X[:: 1 + X.shape[0] // _COMPONENT_SAMPLE_ROWS]).astype(np.float64)
        components = np.linalg.eigh(leading.T @ leading)[1][:, ::-1][:, :_COMPONENTS]
        components *= np.sign(components.sum(axis=0))  # which LAPACK leaves open
        kinds = [type(weighting) for weighting in features.weightings]
        widths = [len(weighting.sources) for weighting in features.weightings]
        reals, flags = (
            np.flatnonzero(np.repeat([own is kind for own in kinds], widths))
            for kind in (Reals, Flags)
        )
        if len(flags):
            counts = np.bincount(X.indices, minlength=X.shape[1])[flags]
            flags = flags[np.argsort(-counts, kind="stable")[:_MOST_FLAGS]]
        room = min(max(_CELLS // n_nodes, _FEWEST_COLUMNS), _MOST_COLUMNS)
        return cls(components.astype(np.float32), np.r_[reals, flags][:room])

    def kept(self, X: sparse.csr_array) -> Array:
        return X[:, self.plain].toarray() if len(self.plain) else np.zeros((X.shape[0], 0), "f4")

    def __call__(self, own: Array, kept: Array) -> Array:
        if self.components is None:
            return own
        leading = own[:, : len(self.components)] @ self.components
        return np.hstack([leading, kept]) if len(self.plain) else leading
