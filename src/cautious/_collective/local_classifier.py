"""What ICC and PGCC need of a local classifier, and the adapter for scikit-learn's.

It sees one matrix: the encoded attributes; a column for each attribute that was ever missing in
training; then, for each channel, the class shares and a column that is 1 where they are unknown.
Unknown shares are given as their training mean. A second copy, fitted on the attributes alone,
makes the bootstrap.
"""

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
        """Sum rows within each class."""
        n = len(self.labels)
        members = sparse.csr_array((np.ones(n), (self.labels, np.arange(n))), (self.n_classes, n))
        sums = members @ rows
        return sums.toarray() if sparse.issparse(sums) else sums


def to_shares(counts: Floats, zeros: Flags) -> tuple[Floats, Flags]:
    """Equation 1, and for each node and channel whether its shares are known."""
    totals = counts.sum(axis=2)
    return counts / np.where(totals > 0, totals, 1)[:, :, None], (totals > 0) | zeros


class Trained(Protocol):
    def prepare(self, blocks: list[Block], zeros: Flags) -> tuple[Floats, Classify]:
        """For nodes to infer: probabilities from attributes alone, and a classifier for sweeps."""


class BaseClassifier(BaseEstimator, ABC):
    """The settings of one of this library's base classifiers."""

    @abstractmethod
    def _train(self, training: Training) -> Trained:
        """Step 2 of the paper's figures."""


# Every classifier takes a dense matrix, so a small one is always dense.
_SMALL_CELLS, _MAX_DENSE_CELLS, _SPARSE_DENSITY = 2**22, 2**30, 0.25


@dataclass(frozen=True, eq=False)
class _Fitted:
    """A fitted classifier, read in the order of our classes."""

    classifier: Any
    columns: Int64s

    @classmethod
    def of(cls, classifier: Any, X: Any, training: Training) -> "_Fitted":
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
            self.linked = _Fitted.of(classifier, features, training)
            if attributes.shape[1]:
                self.alone = _Fitted.of(classifier, self._form(attributes), training)

    def prepare(self, blocks: list[Block], zeros: Flags) -> tuple[Floats, Classify]:
        attributes = self._attributes(blocks, len(zeros))
        step = max(_SMALL_CELLS // (1 if self.is_sparse else attributes.shape[1] + 1), 1)

        def predict(model: _Fitted | None, rows: Int64s, counts: Floats | None) -> Floats:
            result = np.tile(self.prior, (len(rows), 1))
            if model is None:
                return result
            for start in range(0, len(rows), step):
                block = slice(start, start + step)
                own = attributes[rows[block]]
                if counts is None:
                    result[block] = model(self._form(own))
                else:
                    result[block] = model(self._features(own, counts[block], zeros[rows[block]]))
            return result

        bootstrap = predict(self.alone, np.arange(len(zeros)), None)
        return bootstrap, lambda rows, counts: predict(self.linked, rows, counts)

    def _attributes(self, blocks: list[Block], n_rows: int) -> sparse.csr_array:
        holes = [b.missing[:, ever] for b, ever in zip(blocks, self.ever_missing, strict=True)]
        parts = [sparse.csr_array((n_rows, 0)), *(block.values for block in blocks), *holes]
        return sparse.hstack(parts, format="csr")

    def _features(self, attributes: sparse.csr_array, counts: Floats, zeros: Flags) -> Any:
        shares, known = to_shares(counts, zeros)
        shares = np.where(known[:, :, None], shares, self.mean_shares)
        links = np.dstack([shares, ~known]).reshape(len(counts), -1)
        if self.is_sparse:
            return self._form(sparse.hstack([attributes, sparse.csr_array(links)], format="csr"))
        return np.hstack([self._form(attributes), links])

    def _form(self, matrix: sparse.csr_array) -> Any:
        if self.is_sparse:  # several classifiers refuse 64-bit indices, and this type narrows them
            return sparse.csr_matrix((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
        if matrix.shape[0] * matrix.shape[1] > _MAX_DENSE_CELLS:
            raise ValueError(
                f"the classifier needs dense attributes, and {matrix.shape} is over the limit of "
                "2**30 cells; use one that takes sparse input"
            )
        return matrix.toarray()
