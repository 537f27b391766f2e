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


# With nothing else to count the nodes, the largest position does. One far beyond what the links
# could reach is an id, and would allocate a huge empty graph.
_MIN_IMPLIED_NODES, _IMPLIED_NODES_PER_LINK = 10**7, 100


class _Pairs(NamedTuple):
    sources: Array
    targets: Array
    weights: Floats | None


def read_links(
    links: Any, weights: Any, ids: Ids | None, n_rows: int | None, directed: bool
) -> tuple[Ids, dict[Any, LinkType]]:
    """The nodes' ids, and the link types by name. Links given without a type have the name None."""
    if _is_dict(links) and not links:
        links = []
    if not _is_dict(links):
        if isinstance(weights, Mapping):
            raise ValueError("weights is a dict, so links must be one too, with the same keys")
        links, weights = {None: links}, {None: weights}
    elif weights is None:
        weights = {}
    elif not isinstance(weights, Mapping):
        raise ValueError("links is a dict of link types, so weights must be one too")
    for name in weights.keys() - links.keys():
        raise ValueError(f"weights has the link type {name!r}, but links does not")

    read = {name: _read_type(links[name], weights.get(name), name) for name in links}
    pairs = {name: value for name, value in read.items() if isinstance(value, _Pairs)}
    sizes = [len(value.indptr) - 1 for name, value in read.items() if name not in pairs]
    if ids is None:
        ids = _implied_ids(list(pairs.values()), n_rows, sizes)
    for size in sizes:
        if size != ids.n:
            raise ValueError(f"lengths differ: a links matrix has {size} rows, for {ids.n} nodes")

    types, strangers = {}, []
    for name, value in read.items():
        if isinstance(value, _Pairs):
            matrix, dropped = _to_matrix(value, ids)
            strangers += dropped
            value = to_links(matrix)
        elif not isinstance(value, Links):
            value = to_links(_without_self_links(value))
        types[name] = LinkType.of(value, directed)
    if strangers:
        count = f"{len(strangers):,} link{'s' if len(strangers) > 1 else ''}"
        warn(f"dropped {count} to ids that are not nodes; the first is {strangers[0]!r}")
    return ids, types


def _is_dict(links: Any) -> bool:
    """SciPy's DOK matrix and networkx's edge view are mappings too, but not of link types."""
    return isinstance(links, Mapping) and not sparse.issparse(links) and not isinstance(links, Set)


def _read_type(links: Any, weights: Any, link_type: Any) -> Any:
    suffix = "" if link_type is None else f"[{link_type!r}]"
    name = f"links{suffix}"
    if sparse.issparse(links):
        if weights is not None:
            raise ValueError(f"{name} is a matrix, whose values are its weights; drop weights=")
        if links.ndim != 2 or links.shape[0] != links.shape[1]:
            raise ValueError(f"{name} must be a square matrix, but has shape {links.shape}")
        if shared := shared_links(links):
            return shared
        matrix = sparse_rows(links, name)
        if matrix.nnz:  # the extremes settle it, and the weights need no float64 copy
            _checks.amounts([matrix.data.min(), matrix.data.max()], f"the weights of {name}")
        return matrix
    sources, targets = (id_array(ends, name) for ends in _two_columns(links, name))
    if weights is not None:
        weights = _checks.amounts(weights, f"weights{suffix}")
        _checks.same_length(**{name: sources, f"weights{suffix}": weights})
    return _Pairs(sources, targets, weights)


def _two_columns(links: Any, name: str) -> tuple[Any, Any]:
    wanted = f"{name} must be (source, target) pairs or a SciPy sparse matrix"
    if hasattr(links := as_frame(links), "columns"):
        columns = list(links.columns)
        if len(columns) != 2 or columns[0] == columns[1]:
            advice = "select the two, and pass any weights as weights="
            raise ValueError(f"{wanted}, but has the columns {columns[:6]}; {advice}")
        is_reversed = [str(name).strip().casefold() for name in columns] == ["target", "source"]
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


def _implied_ids(all_pairs: list[_Pairs], n_rows: int | None, sizes: list[int]) -> Ids:
    """The nodes of a graph that was given no ids."""
    n = n_rows if n_rows is not None else sizes[0] if sizes else None
    if any(object in (pairs.sources.dtype, pairs.targets.dtype) for pairs in all_pairs):
        if n is not None:
            raise ValueError(
                "links are not row positions, so pass ids= to say which row belongs to which node"
            )
        rows = (zip(p.sources.tolist(), p.targets.tolist(), strict=True) for p in all_pairs)
        return Ids.read(list(dict.fromkeys(end for own in rows for pair in own for end in pair)))
    ends = [end for pairs in all_pairs for end in (pairs.sources, pairs.targets) if len(end)]
    low = min((int(end.min()) for end in ends), default=0)
    high = max((int(end.max()) for end in ends), default=-1)
    limit = max(_MIN_IMPLIED_NODES, _IMPLIED_NODES_PER_LINK * sum(map(len, ends)) // 2)
    limit = min(limit, _checks.MAX_INT32) if n is None else n
    if low < 0 or high >= limit:
        raise ValueError(
            f"links has the row position {low if low < 0 else high}, out of the range 0 to "
            f"{limit - 1}; if these integers are ids, pass ids="
        )
    return Ids(high + 1 if n is None else n)


def _to_matrix(pairs: _Pairs, ids: Ids) -> tuple[sparse.csr_array, list[Any]]:
    """The pairs as canonical CSR, and for each link dropped, its end that is not a node."""
    sources, targets = (ids.find(end).astype(np.int32) for end in (pairs.sources, pairs.targets))
    lost = (sources < 0) | (targets < 0)
    ends = pairs.sources[lost].astype(object), pairs.targets[lost].astype(object)
    strangers = np.where(sources[lost] < 0, *ends).tolist()
    keep = ~lost & (sources != targets)
    # Booleans add as `or`, so unweighted repeats count once.
    data = np.ones(keep.sum(), bool) if pairs.weights is None else pairs.weights[keep]
    matrix = sparse.csr_array((data, (sources[keep], targets[keep])), shape=(ids.n, ids.n))
    matrix.eliminate_zeros()
    return matrix, strangers


def _without_self_links(matrix: sparse.csr_array) -> sparse.csr_array:
    result = canonical_copy(matrix)
    if result.diagonal().any():
        rows = np.repeat(np.arange(result.shape[0]), np.diff(result.indptr))
        result.data[rows == result.indices] = 0
        result.eliminate_zeros()
    return result
