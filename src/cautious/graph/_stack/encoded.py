"""The features of a graph's nodes. A large graph's are made anew at each use, a part at a time."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from ..._base.matrices import aligned_zeros
from ..._tables.attributes import Attributes
from ...kernels._structures import Array, Int64s
from .features import Features
from .runs import KEPT_ROWS, chunks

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
