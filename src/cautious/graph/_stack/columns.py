"""The few dense columns of a node that thresholds can be set on."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...kernels._structures import Array, Int64s
from .features import Basis, Features, Flags, Reals

_COMPONENTS = 16  # later ones are mostly noise to a tree
_SEARCHED, _SAMPLE_ROWS = 64, 4096  # the view's columns come roughly in the order of their variance
_MOST_FLAGS, _FEWEST_COLUMNS, _MOST_COLUMNS, _CELLS = 64, 32, 512, 2**26
SUMMARISED = 32  # the first so many columns are also read in the neighbours


@dataclass(frozen=True, eq=False)
class Columns:
    """A narrow own view as it is. Of a wide one, its principal components, then some features."""

    components: Array | None  # (the view's first columns, components)
    plain: Int64s

    @classmethod
    def of(cls, features: Features, basis: Basis, X: sparse.csr_array, n_nodes: int) -> "Columns":
        """`X` has the features of all the nodes, or of a sample."""
        if basis.directions is None:
            return cls(None, np.zeros(0, np.int64))
        first = Basis(basis.mean, basis.directions[:, :_SEARCHED])
        leading = first(X[:: 1 + X.shape[0] // _SAMPLE_ROWS]).astype(np.float64)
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
