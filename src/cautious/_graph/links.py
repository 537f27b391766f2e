"""Users' links, as one sparse matrix for each link type. One direction of a type is a channel."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from .._persistence import schema
from .._utils.matrices import canonical_copy, is_read_only_csr, sparse_rows
from .._utils.messages import warn
from .._utils.values import as_frame
from ..kernels import _backend, _checks
from ..kernels._structures import Array, Floats, Links
from .ids import Ids, id_array

# With nothing else to count the nodes, the largest position does. One far beyond what the links
# could reach is an id, and would allocate a huge empty graph.
_MIN_IMPLIED_NODES = 10**7
_IMPLIED_NODES_PER_LINK = 100


class Channel(NamedTuple):
    """One direction of a link type, or a key. A model learns each channel by itself."""

    link_type: Any
    direction: Literal["out", "in", "both", "shared"]  # a key's values are shared


CHANNEL = schema.record(
    Channel,
    link_type=schema.VALUE,
    direction=schema.checked(_checks.choice, "out", "in", "both", "shared"),
)


def to_matrix(links: Links) -> sparse.csr_array:
    """Return the links as SciPy's matrix, which shares their memory."""
    indptr, indices, weights = links
    if len(indices) <= np.iinfo(indices.dtype).max:  # SciPy would widen the indices instead
        indptr = indptr.astype(indices.dtype, copy=False)
    data = np.ones(len(indices), bool) if weights is None else weights
    return sparse.csr_array((data, indices, indptr), shape=(len(indptr) - 1,) * 2)


def typical_weight(links: Links) -> float:
    """Return the median weight, which is safe to divide by."""
    return 1.0 if links.weights is None else max(float(np.median(links.weights)), 1e-100)


def to_links(matrix: sparse.csr_array) -> Links:
    """Return a canonical matrix as links, without weights if they are all 1."""
    is_unweighted = not len(matrix.data) or matrix.data.min() == matrix.data.max() == 1
    weights = None if is_unweighted else _checks.packed(matrix.data, np.float64)
    return Links(_checks.packed(matrix.indptr, np.int64), matrix.indices, weights)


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

    @property
    def n_links(self) -> int:
        """The number of links, where a symmetric pair counts once."""
        n_entries = len(self.outgoing.indices)
        return n_entries // 2 if self.incoming is None else n_entries

    def channels(self, name: Any) -> list[Channel]:
        if self.incoming is None:
            return [Channel(name, "both")]
        return [Channel(name, "out"), Channel(name, "in")]

    def links(self, direction: str) -> Links:
        """Return the links in any direction, so that a model can read a graph unlike its own."""
        if self.incoming is None or direction == "out":
            return self.outgoing
        if direction == "in":
            return self.incoming
        return to_links(to_matrix(self.outgoing).maximum(to_matrix(self.incoming)))


class _Pairs(NamedTuple):
    """Links between ids, which are not yet positions."""

    sources: Array
    targets: Array
    weights: Floats | None


def read_links(
    links: Any, weights: Any, ids: Ids | None, n_rows: int | None, directed: bool
) -> tuple[Ids, dict[Any, LinkType]]:
    """Read the arguments of `Graph`, and return the nodes' ids and the link types by name.

    `n_rows` is that of the features, if any. Links given without a type have the name None.
    """
    links, weights = _by_type(links, weights)
    by_type = {name: _read_type(links[name], weights.get(name), name) for name in links}
    all_pairs = [value for value in by_type.values() if isinstance(value, _Pairs)]
    sizes = [len(value.indptr) - 1 for value in by_type.values() if not isinstance(value, _Pairs)]
    if ids is None:
        if n_rows is None and sizes:
            n_rows = sizes[0]
        ids = _implied_ids(all_pairs, n_rows)
    for size in sizes:
        if size != ids.n:
            raise ValueError(f"lengths differ: a links matrix has {size} rows, for {ids.n} nodes")

    types = {}
    unknown_ids = []
    for name, value in by_type.items():
        if isinstance(value, Links):
            outgoing = value
        elif isinstance(value, _Pairs):
            matrix, unknown_ends = _pairs_to_matrix(value, ids)
            unknown_ids += unknown_ends
            outgoing = to_links(matrix)
        else:
            outgoing = to_links(_without_self_links(value))
        types[name] = LinkType.of(outgoing, directed)
    warn_of_dropped_links(unknown_ids)
    return ids, types


def warn_of_dropped_links(unknown_ids: list[Any]) -> None:
    """Warn if there are any `unknown_ids`, which has one for each link that was dropped."""
    if unknown_ids:
        count = "1 link" if len(unknown_ids) == 1 else f"{len(unknown_ids):,} links"
        warn(f"dropped {count} to ids that are not nodes; the first is {unknown_ids[0]!r}")


def _by_type(links: Any, weights: Any) -> tuple[Mapping[Any, Any], Mapping[Any, Any]]:
    """Return the links and the weights as dicts by link type."""
    if _is_dict(links) and not links:
        links = []
    if not _is_dict(links):
        if isinstance(weights, Mapping):
            raise ValueError("weights is a dict, so links must be one too, with the same keys")
        return {None: links}, {None: weights}
    if weights is None:
        return links, {}
    if not isinstance(weights, Mapping):
        raise ValueError("links is a dict of link types, so weights must be one too")
    for name in weights:
        if name not in links:
            raise ValueError(f"weights has the link type {name!r}, but links does not")
    return links, weights


def _is_dict(links: Any) -> bool:
    """SciPy's DOK matrix and networkx's edge view are mappings too, but not of link types."""
    return isinstance(links, Mapping) and not sparse.issparse(links) and not isinstance(links, Set)


def _read_type(links: Any, weights: Any, link_type: Any) -> _Pairs | Links | sparse.csr_array:
    """Check one type's links. A matrix becomes `Links` at once if it can be used in place."""
    suffix = "" if link_type is None else f"[{link_type!r}]"
    name = f"links{suffix}"
    if sparse.issparse(links):
        if weights is not None:
            raise ValueError(f"{name} is a matrix, whose values are its weights; drop weights=")
        if links.ndim != 2 or links.shape[0] != links.shape[1]:
            raise ValueError(f"{name} must be a square matrix, but has shape {links.shape}")
        if in_place := _links_in_place(links):
            return in_place
        matrix = sparse_rows(links, name)
        if matrix.nnz:  # the extremes settle it, and the weights need no float64 copy
            _checks.amounts([matrix.data.min(), matrix.data.max()], f"the weights of {name}")
        return matrix
    sources, targets = (id_array(ends, name) for ends in _two_columns(links, name))
    if weights is not None:
        weights = _checks.amounts(weights, f"weights{suffix}")
        _checks.same_length(**{name: sources, f"weights{suffix}": weights})
    return _Pairs(sources, targets, weights)


def _links_in_place(matrix: Any) -> Links | None:
    """Return a user's own arrays, if they are read-only canonical CSR without self links.

    SciPy is kept out of it, since it copies indices that are narrower than their offsets.
    """
    if not is_read_only_csr(matrix) or len(matrix.indices) != len(matrix.data):
        return None
    n = len(matrix.indptr) - 1
    if matrix.shape != (n, n) or n > _checks.MAX_INT32 or matrix.dtype.kind not in "biuf":
        return None
    try:
        _checks.offsets(matrix.indptr, "indptr", len(matrix.indices))
        indices = _checks.integers(matrix.indices, "indices", 0, n - 1)
        links = to_links(matrix)._replace(indices=indices)
        if links.weights is not None and not _checks.amounts(links.weights, "weights").all():
            return None
    except ValueError:  # the usual path says what is wrong
        return None
    return links if _backend.active.is_canonical(links) else None


def _two_columns(links: Any, name: str) -> tuple[Any, Any]:
    """Return the sources and the targets of pairs in any form."""
    wanted = f"{name} must be (source, target) pairs or a SciPy sparse matrix"
    links = as_frame(links)
    if hasattr(links, "columns"):
        columns = list(links.columns)
        if len(columns) != 2 or columns[0] == columns[1]:
            advice = "select the two, and pass any weights as weights="
            raise ValueError(f"{wanted}, but has the columns {columns[:6]}; {advice}")
        is_reversed = [str(column).strip().casefold() for column in columns] == ["target", "source"]
        source, target = columns[::-1] if is_reversed else columns
        return links[source], links[target]
    if hasattr(links, "is_directed"):
        raise ValueError(f"{wanted}; for a networkx graph, use Graph.from_networkx")
    if hasattr(links, "__array__") and (array := np.asarray(links)).ndim == 2:
        if array.shape[1] != 2:
            raise ValueError(f"{wanted}, but {_shape_advice(*array.shape)}")
        return array[:, 0], array[:, 1]
    if isinstance(links, str | bytes) or not isinstance(links, Iterable):
        raise ValueError(f"{wanted}, not {type(links).__name__}")
    rows = list(links)
    for row, pair in enumerate(rows):
        if not isinstance(pair, tuple | list | np.ndarray):
            raise ValueError(f"{wanted}, but row {row} is {pair!r}")
        if len(pair) != 2:
            advice = _shape_advice(len(rows), len(pair)) if row == 0 else f"row {row} is {pair!r}"
            raise ValueError(f"{wanted}, but {advice}")
    return [pair[0] for pair in rows], [pair[1] for pair in rows]


def _shape_advice(n_rows: int, n_columns: int) -> str:
    if n_rows == 2:
        advice = "pass its transpose, links.T"
    elif n_rows == n_columns:
        advice = "wrap an adjacency matrix in scipy.sparse.csr_array"
    else:
        advice = "pass any weights as weights="
    return f"has shape ({n_rows}, {n_columns}); {advice}"


def _implied_ids(all_pairs: list[_Pairs], n_nodes: int | None) -> Ids:
    """Return the nodes of a graph that was given no ids. `n_nodes` is None if unknown."""
    if any(object in (pairs.sources.dtype, pairs.targets.dtype) for pairs in all_pairs):
        if n_nodes is not None:
            raise ValueError(
                "links are not row positions, so pass ids= to say which row belongs to which node"
            )
        in_order = (
            end
            for pairs in all_pairs
            for pair in zip(pairs.sources.tolist(), pairs.targets.tolist(), strict=True)
            for end in pair
        )
        return Ids.read(list(dict.fromkeys(in_order)))

    ends = [end for pairs in all_pairs for end in (pairs.sources, pairs.targets) if len(end)]
    low = min((int(end.min()) for end in ends), default=0)
    high = max((int(end.max()) for end in ends), default=-1)
    if n_nodes is None:
        n_links = sum(len(pairs.sources) for pairs in all_pairs)
        limit = min(max(_MIN_IMPLIED_NODES, _IMPLIED_NODES_PER_LINK * n_links), _checks.MAX_INT32)
    else:
        limit = n_nodes
    if low < 0 or high >= limit:
        raise ValueError(
            f"links has the row position {low if low < 0 else high}, out of the range 0 to "
            f"{limit - 1}; if these integers are ids, pass ids="
        )
    return Ids(high + 1 if n_nodes is None else n_nodes)


def _pairs_to_matrix(pairs: _Pairs, ids: Ids) -> tuple[sparse.csr_array, list[Any]]:
    """Return the pairs as canonical CSR, and for each link dropped, its end that is not a node."""
    sources = ids.find(pairs.sources).astype(np.int32)
    targets = ids.find(pairs.targets).astype(np.int32)
    is_dropped = (sources < 0) | (targets < 0)
    unknown_ends = np.where(
        sources[is_dropped] < 0,
        pairs.sources[is_dropped].astype(object),
        pairs.targets[is_dropped].astype(object),
    )
    is_kept = ~is_dropped & (sources != targets)
    # Booleans add as `or`, so unweighted repeats count once.
    data = np.ones(is_kept.sum(), bool) if pairs.weights is None else pairs.weights[is_kept]
    matrix = sparse.csr_array((data, (sources[is_kept], targets[is_kept])), shape=(ids.n, ids.n))
    matrix.eliminate_zeros()
    return matrix, unknown_ends.tolist()


def _without_self_links(matrix: sparse.csr_array) -> sparse.csr_array:
    result = canonical_copy(matrix)
    if result.diagonal().any():
        rows = np.repeat(np.arange(result.shape[0]), np.diff(result.indptr))
        result.data[rows == result.indices] = 0
        result.eliminate_zeros()
    return result
