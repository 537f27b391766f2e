"""Link types and their directions. One direction of one type is a channel."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from .._base.matrices import is_read_only_csr
from .._storage import schema
from ..kernels import _backend, _checks
from ..kernels._structures import Links


class Channel(NamedTuple):
    link_type: Any
    direction: Literal["out", "in", "both", "shared"]  # a key's values are shared


CHANNEL = schema.record(
    Channel,
    link_type=schema.VALUE,
    direction=schema.checked(_checks.choice, "out", "in", "both", "shared"),
)


def to_matrix(links: Links) -> sparse.csr_array:
    """The links as SciPy's matrix, which shares their memory."""
    indptr, indices, weights = links
    if len(indices) <= np.iinfo(indices.dtype).max:  # SciPy would widen the indices instead
        indptr = indptr.astype(indices.dtype, copy=False)
    data = np.ones(len(indices), bool) if weights is None else weights
    return sparse.csr_array((data, indices, indptr), shape=(len(indptr) - 1,) * 2)


def typical_weight(links: Links) -> float:
    return 1.0 if links.weights is None else max(float(np.median(links.weights)), 1e-100)


def to_links(matrix: sparse.csr_array) -> Links:
    is_plain = not len(matrix.data) or matrix.data.min() == matrix.data.max() == 1
    weights = None if is_plain else _checks.packed(matrix.data, np.float64)
    return Links(_checks.packed(matrix.indptr, np.int64), matrix.indices, weights)


def shared_links(matrix: Any) -> Links | None:
    """A user's own arrays, if they are read-only canonical CSR without self links.

    SciPy is kept out of it, since it copies indices that are narrower than their offsets.
    """
    if not is_read_only_csr(matrix) or len(matrix.indices) != len(matrix.data):
        return None
    indptr, indices, n = matrix.indptr, matrix.indices, len(matrix.indptr) - 1
    if matrix.shape != (n, n) or n > _checks.MAX_INT32 or matrix.dtype.kind not in "biuf":
        return None
    try:
        _checks.offsets(indptr, "indptr", len(indices))
        links = to_links(matrix)._replace(indices=_checks.integers(indices, "indices", 0, n - 1))
        if links.weights is not None and not _checks.amounts(links.weights, "weights").all():
            return None
    except ValueError:  # the usual path says what is wrong
        return None
    return links if _backend.active.is_canonical(links) else None


@dataclass(frozen=True, eq=False)
class LinkType:
    """Canonical links without self links. `incoming` is None where they are symmetric."""

    outgoing: Links
    incoming: Links | None

    @classmethod
    def of(cls, outgoing: Links, directed: bool) -> "LinkType":
        if _backend.active.is_symmetric(outgoing):
            return cls(outgoing, None)
        incoming = to_links(to_matrix(outgoing).T.tocsr())
        both_ways = cls(outgoing, incoming)
        return both_ways if directed else cls(both_ways.links("both"), None)

    def channels(self, name: Any) -> list[Channel]:
        if self.incoming is None:
            return [Channel(name, "both")]
        return [Channel(name, "out"), Channel(name, "in")]

    def links(self, direction: str) -> Links:
        """The links in any direction, so that a model can read a graph unlike its own."""
        if self.incoming is None or direction == "out":
            return self.outgoing
        if direction == "in":
            return self.incoming
        return to_links(to_matrix(self.outgoing).maximum(to_matrix(self.incoming)))
