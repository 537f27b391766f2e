"""Link types and their directions. One direction of one type is a channel."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from ..kernels import _checks
from ..kernels._structures import Links


class Channel(NamedTuple):
    link_type: Any
    direction: Literal["out", "in", "both"]


def to_matrix(links: Links) -> sparse.csr_array:
    """The links as SciPy's matrix, which shares their memory."""
    indptr, indices, weights = links
    if len(indices) <= np.iinfo(indices.dtype).max:  # SciPy would widen the indices instead
        indptr = indptr.astype(indices.dtype, copy=False)
    data = np.ones(len(indices), bool) if weights is None else weights
    return sparse.csr_array((data, indices, indptr), shape=(len(indptr) - 1,) * 2)


def typical_weight(links: Links) -> float:
    return 1.0 if links.weights is None else max(float(np.median(links.weights)), 1e-100)


def _to_links(matrix: sparse.csr_array) -> Links:
    weights = None if (matrix.data == 1).all() else _checks.packed(matrix.data, np.float64)
    return Links(_checks.packed(matrix.indptr, np.int64), matrix.indices, weights)


@dataclass(frozen=True, eq=False)
class LinkType:
    """Canonical links without self links. `incoming` is None where they are symmetric."""

    outgoing: Links
    incoming: Links | None

    @classmethod
    def of(cls, matrix: sparse.csr_array, directed: bool) -> "LinkType":
        outgoing = _to_links(matrix)
        incoming = _to_links(to_matrix(outgoing).T.tocsr())
        if all(a is b or np.array_equal(a, b) for a, b in zip(outgoing, incoming, strict=True)):  # type: ignore[arg-type]
            return cls(outgoing, None)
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
        return _to_links(to_matrix(self.outgoing).maximum(to_matrix(self.incoming)))
