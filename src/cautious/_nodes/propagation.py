"""Propagating numbers along links, and among the rows that share a key's value.

Nothing here multiplies two link matrices, or lists the pairs of rows that share a value: a row gets
its group's sum, less its own part.
"""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._graph.keys import Key
from .._graph.links import Channel
from .._utils.matrices import aligned_zeros
from ..kernels import _backend
from ..kernels._structures import Array, Floats, Int32s, Int64s, Links, Rows
from ..kernels._threads import in_ranges
from .folds import KEPT_ROWS, Block, ByRows

CALL_ROWS = 2**14  # short enough for Ctrl-C and for sharing among threads


def spread(
    links: Rows,
    values: Array,
    threads: int = 1,
    nodes: Int64s | None = None,
    scale: Array | None = None,
    own: Array | None = None,
    base: Block | None = None,
    out: Array | None = None,
) -> Array:
    """``scale * (links @ values + own * values) + base``, for some nodes or all."""
    rows = np.arange(len(links.indptr) - 1, dtype=np.int64) if nodes is None else nodes
    sums = np.empty((len(rows), values.shape[1]), np.float32) if out is None else out

    def fill(start: int, stop: int) -> None:
        added = None if base is None else base[start:stop]
        _backend.active.spread(links, values, rows[start:stop], scale, own, added, sums[start:stop])

    in_ranges(fill, len(rows), CALL_ROWS, threads)
    return sums


def product(X: Array | sparse.csr_array, values: Array, threads: int = 1) -> Array:
    """``X @ values`` in float32."""
    if isinstance(X, np.ndarray):
        return X @ values
    if X.shape[1] != len(values):  # the kernel trusts the indices, and a saved model may be damaged
        raise ValueError(f"the model has weights for {len(values)} columns, not {X.shape[1]}")
    narrow = X.indices.astype(np.int32, copy=False), X.data.astype(np.float32, copy=False)
    rows = Rows(X.indptr.astype(np.int64), *narrow)
    return spread(rows, np.ascontiguousarray(values, np.float32), threads)


_HOPS, _RESTART = 10, 0.1
_GROUP_LINKS = 3  # two rows that share a value count as one link, and a larger group as up to this
_COMMON = 100  # rows with a value at which it fades to half. The category reads it from there on


class Groups(NamedTuple):
    """A key: each node's group, or -1 if it shares no value, and the groups' sizes."""

    codes: Int32s
    sizes: Int64s


Part = Rows | Groups


def part_of(relation: Links | Key, unit: float) -> Part:
    """One channel of a graph, with a typical link weighing 1."""
    if isinstance(relation, Key):
        is_shared = relation.sizes > 1
        numbers = np.append(np.where(is_shared, is_shared.cumsum() - 1, -1), -1).astype(np.int32)
        return Groups(numbers[relation.codes], relation.sizes[is_shared])
    indptr, indices, weights = relation
    scaled = None if weights is None else scaled_weights(weights, unit)
    return Rows(indptr, np.ascontiguousarray(indices, np.int32), scaled)


def scaled_weights(weights: Array, unit: float) -> Array:
    return np.clip(weights / unit, 1e-12, 1e12).astype(np.float32)


def pair_weights(sizes: Array) -> Array:
    """The weight between two rows of a group. A rare value says more than a common one."""
    return (_GROUP_LINKS / ((sizes + 1) * (1 + sizes / _COMMON))).astype(np.float32)


class Sent(NamedTuple):
    """What the nodes pass on, as rows, and the sums of those in each group."""

    nodes: Array
    groups: Array


class Relation(NamedTuple):
    """Links to nodes, and to groups. `own` takes a node's own value back out of its groups."""

    links: Rows | None
    shares: Rows | None
    own: Array | None
    degrees: Array

    @classmethod
    def of(cls, links: Rows | None, shares: Rows | None = None, others: Any = None) -> "Relation":
        """`others` has the number of other rows in each group."""
        own, degrees = None, [] if links is None else [_row_sums(links, links.weights)]
        if shares is not None:
            weights = 1 if shares.weights is None else shares.weights
            own = -_row_sums(shares, shares.weights)
            degrees.append(_row_sums(shares, weights * others[shares.indices]))
        return cls(links, shares, own, reduce(np.add, degrees))


class Spreader:
    """A graph's channels, and the undirected sum of its link types, each at its own strength.

    Links may reach beyond the nodes, up to `n_sources`, if a subclass sends values for those too.
    """

    def __init__(
        self,
        channels: Sequence[Channel],
        parts: Sequence[Part],
        strengths: dict[Any, float],
        threads: int = 1,
        n_sources: int | None = None,
    ) -> None:
        self.threads, self.parts = threads, parts
        n = len(parts[0].codes) if isinstance(parts[0], Groups) else len(parts[0].indptr) - 1
        self.nodes = np.arange(n, dtype=np.int64)
        #: For each channel, a link's weight beside that of other links.
        self.fades = np.ones((len(parts), n), np.float32)
        self.channels: list[Relation] = []
        types: dict[Any, list[Rows]] = {}
        others, codes, weights = np.zeros(0, np.int64), [], []
        for (name, _), part, fade in zip(channels, parts, self.fades, strict=True):
            if isinstance(part, Groups):
                codes.append(np.where(part.codes < 0, -1, part.codes + len(others)))
                fade[:] = np.append(pair_weights(part.sizes), np.float32(1))[part.codes]
                weights.append(fade * np.float32(strengths[name]))
                others = np.append(others, part.sizes - 1)
                self.channels.append(Relation.of(None, _shares(codes[-1:], None), others))
            else:
                if strengths[name]:
                    types.setdefault(name, []).append(part)
                self.channels.append(Relation.of(part))
        #: The channels, from the strongest.
        self.ranking = sorted(range(len(parts)), key=lambda c: -strengths[channels[c].link_type])
        self.links = _union(types, strengths, (n, n_sources or n)) if types else None
        self.union = Relation.of(self.links, _shares(codes, weights) if codes else None, others)
        self.degrees, self.members = self.union.degrees, None
        if shares := self.union.shares:
            members = _matrix(shares, (n, len(others))).T.tocsr()
            self.members = _rows(members)._replace(weights=None)

    def send(self, values: Array, *, again: bool = False) -> Sent:
        """`again` says that these values take the place of the last ones sent."""
        rows = np.ascontiguousarray(values, np.float32).reshape(len(values), -1)
        return Sent(rows, spread(self.members, rows, self.threads) if self.members else rows[:0])

    def sum(
        self,
        relation: Relation,
        sent: Sent,
        nodes: Int64s | None = None,
        scale: Array | None = None,
        base: Block | None = None,
        out: Array | None = None,
    ) -> Array:
        """``scale * sums + base`` as rows, for some nodes or all. `scale` goes by node."""
        if relation.shares is not None:
            base = spread(relation.shares, sent.groups, self.threads, nodes, scale, None, base)
        links = relation.links or self._no_links
        return spread(links, sent.nodes, self.threads, nodes, scale, relation.own, base, out)

    def mean(self, values: Array) -> Array:
        """Over each node's neighbours."""
        return self.sum(self.union, self.send(values), scale=self.inverse).reshape(values.shape)

    def two_hops(self, values: Array) -> Array:
        """The mean of the neighbours' means, less what is the node's own value coming back."""
        result = self.mean(self.mean(values))
        result -= self.echo.reshape(-1, *[1] * (values.ndim - 1)) * values
        return result

    def along(self, values: Array) -> list[Array]:
        """Each channel's sum over the root of its degree, so that noise has one size at any."""
        sent = self.send(values)
        return [
            self.sum(own, sent, None, fade / np.sqrt(np.maximum(own.degrees * fade, 1))).reshape(
                values.shape
            )
            for own, fade in zip(self.channels, self.fades, strict=True)
        ]

    def diffuse(self, values: Array, *, overwrite: bool = False) -> Array:
        """Personalised PageRank under D^-1/2 (A + I) D^-1/2, for ten hops."""
        root, keep = np.sqrt(self.degrees + 1)[:, None], (1 - _RESTART) / (self.degrees + 1)
        own = np.ones_like(keep) if self.union.own is None else self.union.own + 1
        relation, rows = self.union._replace(own=own), values.reshape(len(values), -1)
        result = rows if overwrite else aligned_zeros(rows.shape, np.float32)
        np.divide(rows, root, result, dtype=np.float32)
        restart: Block
        if overwrite or len(rows) <= KEPT_ROWS:
            restart = result * _RESTART
        else:
            restart = ByRows(lambda at: np.divide(rows[at], root[at], dtype=np.float32) * _RESTART)
        spare = aligned_zeros(rows.shape, np.float32)
        for hop in range(_HOPS):
            sent = self.send(result, again=hop > 0)
            result, spare = self.sum(relation, sent, None, keep, restart, spare), result
        result *= root
        return result.reshape(values.shape)

    def squared(self, values: Array) -> Array:
        """Each node's sum of one value a neighbour, with the links' weights squared."""
        links, shares = (
            rows and rows._replace(weights=None if rows.weights is None else rows.weights**2)
            for rows in self.union[:2]
        )
        own = shares and -_row_sums(shares, shares.weights)
        return self.sum(Relation(links, shares, own, self.degrees), self.send(values))[:, 0]

    def summaries(self, sent: Sent, nodes: Int64s) -> Array:
        """(nodes, 4, columns): the mean, deviation, highest and lowest, over listed links."""
        links = self.links or self._no_links
        result = np.empty((len(nodes), 4, sent.nodes.shape[1]), np.float32)

        def fill(start: int, stop: int) -> None:
            _backend.active.summarize(links, sent.nodes, nodes[start:stop], result[start:stop])

        in_ranges(fill, len(nodes), CALL_ROWS, self.threads)
        return result

    @cached_property
    def inverse(self) -> Array:
        return np.divide(1, self.degrees, out=np.zeros_like(self.degrees), where=self.degrees > 0)

    @cached_property
    def echo(self) -> Array:
        """The share of a node's two-hop mean that is itself. Rows that share two keys echo more."""
        return self.inverse * self.squared(self.inverse)

    @cached_property
    def _no_links(self) -> Rows:
        return Rows(np.zeros(len(self.nodes) + 1, np.int64), np.zeros(0, np.int32), None)


def link_moments(spreader: Spreader, scores: Array) -> tuple[Floats, float]:
    """The products of centred scores at the ends of links, and the most they could sum to."""
    sizes = np.linalg.norm(scores, axis=1)
    sums = spreader.sum(spreader.union, spreader.send(np.c_[scores, sizes]))
    return (scores.T @ sums[:, :-1]).astype(np.float64), float(sizes @ sums[:, -1])


def _row_sums(rows: Rows, weights: Array | None) -> Array:
    counts = np.diff(rows.indptr)
    sums = counts.astype(np.float32)
    if weights is not None:
        sums[counts > 0] = np.add.reduceat(weights, rows.indptr[:-1][counts > 0], dtype=np.float64)
    return sums


def _shares(codes: list[Array], weights: list[Array] | None) -> Rows:
    """From each node to its groups, given a code and a weight for each key."""
    table = np.stack(codes, axis=1).astype(np.int32)
    indptr = np.append(0, np.count_nonzero(is_in := table >= 0, axis=1).cumsum())
    return Rows(indptr, table[is_in], None if weights is None else np.stack(weights, 1)[is_in])


def _union(
    types: dict[Any, list[Rows]], strengths: dict[Any, float], shape: tuple[int, int]
) -> Rows:
    (name, directions), *others = types.items()
    if not others and len(directions) == 1 and strengths[name] == 1:
        return directions[0]
    total = sum(
        reduce(sparse.csr_array.maximum, (_matrix(rows, shape) for rows in own)) * strengths[name]
        for name, own in types.items()
    )
    return _rows(total)


def _matrix(rows: Rows, shape: tuple[int, int]) -> sparse.csr_array:
    data = np.ones(len(rows.indices), np.float32) if rows.weights is None else rows.weights
    indptr = rows.indptr.astype(np.int32) if len(data) < 2**31 else rows.indptr
    return sparse.csr_array((data, rows.indices, indptr), shape)


def _rows(matrix: sparse.csr_array) -> Rows:
    weights = None if (matrix.data == 1).all() else matrix.data.astype(np.float32, copy=False)
    indptr, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
    return Rows(indptr, indices, weights)
