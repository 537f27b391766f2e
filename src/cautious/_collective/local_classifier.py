"""What ICC and PGCC need of a local classifier, and the adapter for scikit-learn's."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

from .._features.attributes import Block
from .._utils.labels import label_array
from ..kernels import _checks
from ..kernels._structures import Array, Classify, Flags, Floats, Int32s, Int64s

_SMALL_CELLS = 2**22  # every classifier takes a dense matrix, so one this small is always dense
_MAX_DENSE_CELLS = 2**30  # 8 GiB
_SPARSE_DENSITY = 0.25  # a larger matrix stays sparse below this, if the classifier allows


@dataclass(frozen=True, eq=False)
class Training:
    """The known nodes, after step 1 of the paper's figures."""

    blocks: list[Block]  # their attributes
    labels: Int32s  # their classes, as positions in `names`
    names: list[Any]
    counts: Floats  # (nodes, channels, classes): the weight of their links to other known nodes
    zeros: Flags  # (nodes, channels): where no counts means shares of zero, and not unknown ones
    units: Floats  # (channels,): the weight of a typical link

    @property
    def n_classes(self) -> int:
        return len(self.names)

    def by_class(self, rows: Floats | sparse.csr_array) -> Floats:
        """Return the sum of `rows`, one for each node, within each class."""
        n = len(self.labels)
        members = sparse.csr_array((np.ones(n), (self.labels, np.arange(n))), (self.n_classes, n))
        sums = members @ rows
        return sums.toarray() if sparse.issparse(sums) else sums


def to_shares(counts: Floats, zeros: Flags) -> tuple[Floats, Flags]:
    """Return each class's share of the neighbours (equation 1), and where those are known.

    The shares are (nodes, channels, classes), like `counts`, and the flags (nodes, channels).
    """
    totals = counts.sum(axis=2)
    return counts / np.where(totals > 0, totals, 1)[:, :, None], (totals > 0) | zeros


class LocalModel(Protocol):
    """A trained local classifier."""

    def prepare(self, blocks: list[Block], zeros: Flags) -> tuple[Floats, Classify]:
        """Take the attributes of the nodes to infer, and their `zeros` as in `Training`.

        Return the bootstrap, which is their probabilities from attributes alone, and a function
        that classifies some of them given their neighbours' labels.
        """


class BaseClassifier(BaseEstimator, ABC):
    """The settings of one of this library's base classifiers."""

    @abstractmethod
    def _train(self, training: Training) -> LocalModel:
        """Learn the local classifier: step 2 of the paper's figures."""


@dataclass(frozen=True, eq=False)
class _AlignedClassifier:
    """A fitted scikit-learn classifier, whose probabilities come in the order of our classes."""

    classifier: Any
    columns: Int64s  # of its probabilities, for each of our classes

    @classmethod
    def of(cls, classifier: Any, X: Any, training: Training) -> "_AlignedClassifier":
        names: Array = label_array(training.names)  # the user's own, which class_weight may name
        if names.dtype == object:
            names = np.arange(len(names))
        classifier = clone(classifier)
        classifier.fit(X, names[training.labels])
        order = list(getattr(classifier, "classes_", np.sort(names)))
        return cls(classifier, np.array([order.index(name) for name in names]))

    def __call__(self, X: Any) -> Floats:
        name = f"the result of {type(self.classifier).__name__}.predict_proba"
        probabilities = _checks.amounts(self.classifier.predict_proba(X), name, ndim=2)
        sums = probabilities.sum(axis=1, keepdims=True)
        if probabilities.shape != (X.shape[0], len(self.columns)) or not sums.all():
            raise ValueError(f"{name} must have a row of class probabilities for each node")
        return np.ascontiguousarray((probabilities / sums)[:, self.columns])


class TrainedForeign:
    """A scikit-learn classifier as a `LocalModel`.

    It sees one matrix: the encoded attributes; a column for each attribute that was ever missing in
    training; then, for each channel, the class shares and a column that is 1 where they are
    unknown. Unknown shares are given as their training mean. A second copy, fitted on the
    attributes alone, makes the bootstrap.
    """

    def __init__(self, classifier: Any, training: Training) -> None:
        self.prior = np.bincount(training.labels) / len(training.labels)
        self.ever_missing = [np.unique(block.missing.indices) for block in training.blocks]
        shares, known = to_shares(training.counts, training.zeros)
        self.mean_shares = shares.sum(axis=0) / np.maximum(known.sum(axis=0), 1)[:, None]

        attributes = self._attributes(training.blocks, len(training.labels))
        cells = np.prod(attributes.shape, dtype=float)
        self.is_sparse = (
            hasattr(classifier, "__sklearn_tags__")
            and get_tags(classifier).input_tags.sparse
            and cells > max(_SMALL_CELLS, attributes.nnz / _SPARSE_DENSITY)
        )
        self.alone = self.linked = None
        if training.n_classes > 1:  # most classifiers refuse one class
            features = self._features(attributes, training.counts, training.zeros)
            self.linked = _AlignedClassifier.of(classifier, features, training)
            if attributes.shape[1]:
                self.alone = _AlignedClassifier.of(classifier, self._as_input(attributes), training)

    def prepare(self, blocks: list[Block], zeros: Flags) -> tuple[Floats, Classify]:
        attributes = self._attributes(blocks, len(zeros))
        cells_per_row = 1 if self.is_sparse else attributes.shape[1] + 1
        chunk_rows = max(_SMALL_CELLS // cells_per_row, 1)

        def predict(
            model: _AlignedClassifier | None, rows: Int64s, counts: Floats | None
        ) -> Floats:
            result = np.tile(self.prior, (len(rows), 1))
            if model is None:
                return result
            for start in range(0, len(rows), chunk_rows):
                chunk = slice(start, start + chunk_rows)
                of_chunk = attributes[rows[chunk]]
                if counts is None:
                    X = self._as_input(of_chunk)
                else:
                    X = self._features(of_chunk, counts[chunk], zeros[rows[chunk]])
                result[chunk] = model(X)
            return result

        bootstrap = predict(self.alone, np.arange(len(zeros)), None)
        return bootstrap, lambda rows, counts: predict(self.linked, rows, counts)

    def _attributes(self, blocks: list[Block], n_rows: int) -> sparse.csr_array:
        missing = [
            block.missing[:, columns]
            for block, columns in zip(blocks, self.ever_missing, strict=True)
        ]
        parts = [sparse.csr_array((n_rows, 0)), *(block.values for block in blocks), *missing]
        return sparse.hstack(parts, format="csr")

    def _features(self, attributes: sparse.csr_array, counts: Floats, zeros: Flags) -> Any:
        shares, known = to_shares(counts, zeros)
        shares = np.where(known[:, :, None], shares, self.mean_shares)
        links = np.dstack([shares, ~known]).reshape(len(counts), -1)
        if self.is_sparse:
            return self._as_input(
                sparse.hstack([attributes, sparse.csr_array(links)], format="csr")
            )
        return np.hstack([self._as_input(attributes), links])

    def _as_input(self, matrix: sparse.csr_array) -> Any:
        """Return a matrix in the form that the classifier was fitted on."""
        if self.is_sparse:  # several classifiers refuse 64-bit indices, and this type narrows them
            return sparse.csr_matrix((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
        if matrix.shape[0] * matrix.shape[1] > _MAX_DENSE_CELLS:
            raise ValueError(
                f"the classifier needs dense attributes, and {matrix.shape} is over the limit of "
                "2**30 cells; use one that takes sparse input"
            )
        return matrix.toarray()
