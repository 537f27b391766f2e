"""Propagating numbers along links, and among the rows that share a key's value.

Nothing here multiplies two link matrices, or lists the pairs of rows that share a value: a row gets
its group's sum, less its own part. So time and memory are linear in the links and the rows.
"""

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._graph.keys import Key
from .._graph.links import Channel
from .._utils.matrices import aligned_zeros
from ..kernels import _backend
from ..kernels._structures import Array, Floats, Int32s, Int64s, Links, Rows
from ..kernels._threads import in_ranges
from .arrays import KEPT_ROWS, LazyRows, RowSource

CALL_ROWS = 2**14  # in one call of a kernel: few enough for Ctrl-C and for sharing among threads
HOPS = 10  # of personalised PageRank
_RESTART = 0.1  # its chance of going back to the start at each hop
_GROUP_LINKS = 3  # two rows that share a value count as one link, and a larger group as up to this
_COMMON_VALUE = 100  # rows at which a value's weight halves. From there on it is read as a category


class Groups(NamedTuple):
    """The groups of rows that share a key's value."""

    codes: Int32s  # each node's group, or -1 if it shares no value
    sizes: Int64s  # of the groups


#: One channel of a graph, in the form that the kernels read.
Adjacency = Rows | Groups


def adjacency_of(relation: Links | Key, unit: float) -> Adjacency:
    """Convert one channel of a graph, so that a link of weight `unit` weighs 1."""
    if isinstance(relation, Key):
        is_shared = relation.sizes > 1
        group_of_value = np.where(is_shared, is_shared.cumsum() - 1, -1)
        group_of_value = np.append(group_of_value, -1).astype(np.int32)  # a blank has the code -1
        return Groups(group_of_value[relation.codes], relation.sizes[is_shared])
    indptr, indices, weights = relation
    if weights is not None:
        weights = np.clip(weights / unit, 1e-12, 1e12).astype(np.float32)
    return Rows(indptr, np.ascontiguousarray(indices, np.int32), weights)


def pair_weights(sizes: Array) -> Array:
    """Return the weight between two rows in groups of these sizes. A rare value says more."""
    return (_GROUP_LINKS / ((sizes + 1) * (1 + sizes / _COMMON_VALUE))).astype(np.float32)


class Sent(NamedTuple):
    """The values that the nodes pass to their neighbours."""

    nodes: Array  # (nodes, columns)
    groups: Array  # (groups, columns): the sum over each group's members


class Neighborhood(NamedTuple):
    """Every node's neighbours, through links and through groups."""

    links: Rows | None  # from nodes to nodes
    memberships: Rows | None  # from nodes to their groups
    self_weights: Array | None  # negative, to take a node's own value back out of its groups' sums
    degrees: Array  # weighted

    @classmethod
    def of(
        cls, links: Rows | None, memberships: Rows | None = None, n_peers: Any = None
    ) -> "Neighborhood":
        """`n_peers` goes with weighted `memberships`, and has each group's size less one."""
        degrees = []
        self_weights = None
        if links is not None:
            degrees.append(_row_sums(links, links.weights))
        if memberships is not None:
            self_weights = -_row_sums(memberships, memberships.weights)
            degrees.append(
                _row_sums(memberships, memberships.weights * n_peers[memberships.indices])
            )
        return cls(links, memberships, self_weights, reduce(np.add, degrees))


class Propagator:
    """Sums and means over the neighbours of a graph's nodes.

    Values are arrays with a row for each node, of any further shape. Links may point beyond the
    nodes, up to `n_sources`, if a subclass sends values for those too.

    Attributes
    ----------
    channels : list of Neighborhood
        Each channel by itself.
    union : Neighborhood
        The undirected sum of the link types and keys, each weighted by its strength.
    ranking : list of int
        The channels, from the strongest.
    members : Rows or None
        From each group to its nodes. It is None if the graph has no key.
    """

    def __init__(
        self,
        channels: Sequence[Channel],
        adjacencies: Sequence[Adjacency],
        strengths: dict[Any, float],
        threads: int = 1,
        n_sources: int | None = None,
    ) -> None:
        first = adjacencies[0]
        n_nodes = len(first.codes) if isinstance(first, Groups) else len(first.indptr) - 1
        self.threads = threads
        self.nodes = np.arange(n_nodes, dtype=np.int64)
        self.ranking = sorted(range(len(channels)), key=lambda c: -strengths[channels[c].link_type])
        # For each channel and node: its group's `pair_weights`, or 1 for links.
        self._discounts = np.ones((len(channels), n_nodes), np.float32)

        neighborhoods = {}
        links_by_type: dict[Any, list[Rows]] = {}
        keys = {}
        for channel, ((name, _), adjacency) in enumerate(zip(channels, adjacencies, strict=True)):
            if isinstance(adjacency, Groups):
                keys[channel] = adjacency
                continue
            neighborhoods[channel] = Neighborhood.of(adjacency)
            if strengths[name]:
                links_by_type.setdefault(name, []).append(adjacency)
        shape = n_nodes, n_sources or n_nodes
        self.links = _undirected_sum(links_by_type, strengths, shape) if links_by_type else None

        self.members = memberships = n_peers = None
        if keys:
            codes, sizes = _numbered_together(list(keys.values()))
            n_peers = sizes - 1
            neighborhoods.update(zip(keys, _by_key(codes, n_peers), strict=True))
            discounts = np.concatenate([pair_weights(sizes), [1]], dtype=np.float32).take(codes)
            self._discounts[list(keys)] = discounts
            weights = np.array([[strengths[channels[c].link_type]] for c in keys], np.float32)
            memberships = _memberships(codes.T, (discounts * weights).T)
            self.members = _members(memberships, len(sizes))
        self.channels = [neighborhoods[channel] for channel in range(len(channels))]
        self.union = Neighborhood.of(self.links, memberships, n_peers)
        self.degrees = self.union.degrees

    def send(self, values: Array, *, replaces_last: bool = False) -> Sent:
        """Prepare values for `sum`. Everything that passes between nodes goes through here.

        `replaces_last` tells a subclass that records them that these are a later iterate of the
        last values sent.
        """
        rows = np.ascontiguousarray(values, np.float32).reshape(len(values), -1)
        group_sums = propagate(self.members, rows, self.threads) if self.members else rows[:0]
        return Sent(rows, group_sums)

    def sum(
        self,
        neighborhood: Neighborhood,
        sent: Sent,
        nodes: Int64s | None = None,
        scale: Array | None = None,
        base: RowSource | None = None,
        out: Array | None = None,
    ) -> Array:
        """Return ``scale * sums + base`` as a matrix, with the arguments of `propagate`."""
        links, memberships, self_weights, _ = neighborhood
        nodes = self.nodes if nodes is None else nodes
        if memberships is not None and len(memberships.indices):
            base = propagate(memberships, sent.groups, self.threads, nodes, scale, base=base)
        links = links or self._no_links
        return propagate(links, sent.nodes, self.threads, nodes, scale, self_weights, base, out)

    def mean(self, values: Array) -> Array:
        """Return the weighted mean over each node's neighbours, or zero if it has none."""
        means = self.sum(self.union, self.send(values), scale=self.inverse_degrees)
        return means.reshape(values.shape)

    def two_hops(self, values: Array) -> Array:
        """Return the mean of the neighbours' means, less the node's own value coming back."""
        result = self.mean(self.mean(values))
        result -= (self.echo * values.T).T
        return result

    def by_channel(self, values: Array) -> list[Array]:
        """Return each channel's sums over the root of the degree, so that noise has one size."""
        sent = self.send(values)
        results = []
        for channel, discounts in zip(self.channels, self._discounts, strict=True):
            scale = discounts / np.sqrt(np.maximum(channel.degrees * discounts, 1))
            results.append(self.sum(channel, sent, scale=scale).reshape(values.shape))
        return results

    def diffuse(self, values: Array, *, overwrite: bool = False) -> Array:
        """Return personalised PageRank under D^-1/2 (A + I) D^-1/2, after `HOPS` hops.

        The iterate is divided by the root of the degree, so that a hop is one scaled sum. With
        `overwrite`, `values` serves as working memory.
        """
        with_self_links, scale, root_degrees = self._diffusion
        rows = values.reshape(len(values), -1)
        result = rows if overwrite else aligned_zeros(rows.shape, np.float32)
        np.divide(rows, root_degrees, result, dtype=np.float32)

        def restart_at(chunk: slice) -> Array:
            return np.divide(rows[chunk], root_degrees[chunk], dtype=np.float32) * _RESTART

        keeps_restart = overwrite or len(rows) <= KEPT_ROWS
        restart = result * _RESTART if keeps_restart else LazyRows(restart_at)
        result = self._hops(with_self_links, scale, result, restart)
        result *= root_degrees
        return result.reshape(values.shape)

    def _hops(
        self, neighborhood: Neighborhood, scale: Array, values: Array, restart: RowSource
    ) -> Array:
        """Return `values` after `HOPS` scaled sums, overwriting them on the way."""
        spare = aligned_zeros(values.shape, np.float32)
        for hop in range(HOPS):
            sent = self.send(values, replaces_last=hop > 0)
            self.sum(neighborhood, sent, scale=scale, base=restart, out=spare)
            values, spare = spare, values
        return values

    def sum_with_squared_weights(self, values: Array) -> Array:
        """Return the neighbours' sums of one value a node, with each link's weight squared."""
        links = _squared(self.union.links)
        memberships = _squared(self.union.memberships)
        self_weights = None if memberships is None else -_row_sums(memberships, memberships.weights)
        squared = Neighborhood(links, memberships, self_weights, self.degrees)
        return self.sum(squared, self.send(values))[:, 0]

    def summaries(self, sent: Sent, nodes: Int64s) -> Array:
        """Return the mean, deviation, highest and lowest over links, as (nodes, 4, columns).

        Neighbours by a key are left out.
        """
        links = self.links or self._no_links
        result = np.empty((len(nodes), 4, sent.nodes.shape[1]), np.float32)

        def fill(start: int, stop: int) -> None:
            _backend.active.summarize(links, sent.nodes, nodes[start:stop], result[start:stop])

        in_ranges(fill, len(nodes), CALL_ROWS, self.threads)
        return result

    def link_moments(self, scores: Array) -> tuple[Floats, float]:
        """Return the outer products of centred scores at the two ends of each link, summed.

        They are (classes, classes). The second result is the most that their trace could be.
        """
        norms = np.linalg.norm(scores, axis=1)
        sums = self.sum(self.union, self.send(np.c_[scores, norms]))
        return (scores.T @ sums[:, :-1]).astype(np.float64), float(norms @ sums[:, -1])

    @cached_property
    def inverse_degrees(self) -> Array:
        return np.divide(1, self.degrees, out=np.zeros_like(self.degrees), where=self.degrees > 0)

    @cached_property
    def echo(self) -> Array:
        """The share of a node's two-hop mean that is itself. Rows that share two keys echo more."""
        return self.inverse_degrees * self.sum_with_squared_weights(self.inverse_degrees)

    @cached_property
    def _diffusion(self) -> tuple[Neighborhood, Array, Array]:
        """The union with a link from each node to itself, a hop's scale, and the degrees' roots."""
        links, memberships, self_weights, degrees = self.union
        degrees = degrees + 1
        self_weights = np.ones_like(degrees) if self_weights is None else self_weights + 1
        with_self_links = Neighborhood(links, memberships, self_weights, degrees)
        return with_self_links, (1 - _RESTART) / degrees, np.sqrt(degrees)[:, None]

    @cached_property
    def _no_links(self) -> Rows:
        return Rows(np.zeros(len(self.nodes) + 1, np.int64), np.zeros(0, np.int32), None)


def propagate(
    links: Rows,
    values: Array,
    threads: int = 1,
    nodes: Int64s | None = None,
    scale: Array | None = None,
    self_weights: Array | None = None,
    base: RowSource | None = None,
    out: Array | None = None,
) -> Array:
    """Return ``scale * (links @ values + self_weights * values) + base``, for `nodes` or for all.

    `scale` and `self_weights` have a number for every node of the graph. `base` and `out` have a
    row for each of `nodes`.
    """
    rows = np.arange(len(links.indptr) - 1, dtype=np.int64) if nodes is None else nodes
    sums = np.empty((len(rows), values.shape[1]), np.float32) if out is None else out
    if len(rows) <= CALL_ROWS and not isinstance(base, LazyRows):  # a scorer makes many such calls
        _backend.active.propagate(links, values, rows, scale, self_weights, base, sums)
        return sums

    def fill(start: int, stop: int) -> None:
        chunk = slice(start, stop)
        added = None if base is None else base[chunk]
        _backend.active.propagate(
            links, values, rows[chunk], scale, self_weights, added, sums[chunk]
        )

    in_ranges(fill, len(rows), CALL_ROWS, threads)
    return sums


def product(X: Array | sparse.csr_array, values: Array, threads: int = 1) -> Array:
    """Return ``X @ values``. A sparse `X` goes through the kernel, in float32."""
    if isinstance(X, np.ndarray):
        return X @ values
    if X.shape[1] != len(values):  # the kernel trusts the indices, and a saved model may be damaged
        raise ValueError(f"the model has weights for {len(values)} columns, not {X.shape[1]}")
    rows = Rows(
        X.indptr.astype(np.int64),
        X.indices.astype(np.int32, copy=False),
        X.data.astype(np.float32, copy=False),
    )
    return propagate(rows, np.ascontiguousarray(values, np.float32), threads)


def _row_sums(rows: Rows, weights: Array | None) -> Array:
    """Return each row's sum of `weights`, which has one for each link, or its number of links."""
    counts = rows.indptr[1:] - rows.indptr[:-1]
    sums = counts.astype(np.float32)
    if weights is not None:
        has_links = counts > 0
        sums[has_links] = np.add.reduceat(weights, rows.indptr[:-1][has_links], dtype=np.float64)
    return sums


def _squared(rows: Rows | None) -> Rows | None:
    if rows is None or rows.weights is None:
        return rows
    return rows._replace(weights=rows.weights**2)


def _numbered_together(keys: list[Groups]) -> tuple[Int32s, Int64s]:
    """Return each node's group or -1, as (keys, nodes), and the sizes of all the keys' groups."""
    codes = np.array([key.codes for key in keys], np.int32)
    first_groups = [*accumulate((len(key.sizes) for key in keys[:-1]), initial=0)]
    np.add(codes, np.array(first_groups, np.int32)[:, None], out=codes, where=codes >= 0)
    return codes, np.concatenate([key.sizes for key in keys])


def _by_key(codes: Int32s, n_peers: Int64s) -> list[Neighborhood]:
    """Return each key by itself, without weights. `codes` is (keys, nodes)."""
    is_member = codes >= 0
    offsets = _offsets(is_member)
    self_weights = -is_member.astype(np.float32)
    degrees = np.concatenate([n_peers, [0]], dtype=np.float32).take(codes)
    return [
        Neighborhood(
            None, Rows(offsets[k], codes[k][is_member[k]], None), self_weights[k], degrees[k]
        )
        for k in range(len(codes))
    ]


def _memberships(codes: Int32s, weights: Array) -> Rows:
    """Return links from each node to its groups, given codes and weights as (nodes, keys)."""
    is_member = codes >= 0
    return Rows(_offsets(is_member.sum(axis=1)), codes[is_member], weights[is_member])


def _members(memberships: Rows, n_groups: int) -> Rows:
    """Return links from each group to its nodes, in ascending order."""
    indptr, groups, _ = memberships
    pairs = np.arange(len(indptr) - 1, dtype=np.int64).repeat(indptr[1:] - indptr[:-1])
    pairs |= groups.astype(np.int64) << 32
    pairs.sort()
    starts = _offsets(np.bincount(groups, minlength=n_groups))
    return Rows(starts, pairs.astype(np.int32), None)  # which keeps the lower half


def _offsets(counts: Array) -> Int64s:
    """Return zero and then the running totals, along the last axis."""
    offsets = np.zeros((*counts.shape[:-1], counts.shape[-1] + 1), np.int64)
    np.add.accumulate(counts, axis=-1, dtype=np.int64, out=offsets[..., 1:])
    return offsets


def _undirected_sum(
    links_by_type: dict[Any, list[Rows]], strengths: dict[Any, float], shape: tuple[int, int]
) -> Rows:
    """Return the link types' sum, weighted by strength. A type has one direction or two."""
    if len(links_by_type) == 1:
        [(name, directions)] = links_by_type.items()
        if len(directions) == 1 and strengths[name] == 1:
            return directions[0]

    def undirected(directions: list[Rows]) -> sparse.csr_array:
        return reduce(sparse.csr_array.maximum, (_to_matrix(rows, shape) for rows in directions))

    return _to_rows(
        sum(undirected(links_by_type[name]) * strengths[name] for name in links_by_type)
    )


def _to_matrix(rows: Rows, shape: tuple[int, int]) -> sparse.csr_array:
    data = np.ones(len(rows.indices), np.float32) if rows.weights is None else rows.weights
    indptr = rows.indptr.astype(np.int32) if len(data) < 2**31 else rows.indptr
    return sparse.csr_array((data, rows.indices, indptr), shape)


def _to_rows(matrix: sparse.csr_array) -> Rows:
    weights = None if (matrix.data == 1).all() else matrix.data.astype(np.float32, copy=False)
    return Rows(
        matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), weights
    )
