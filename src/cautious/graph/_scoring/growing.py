"""A graph's links and keys as nodes are added, and the patch of it around a new node."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from ...kernels._structures import Array, Int64s, Links, Rows
from .._channels import Channel
from .._keys import Key
from .._stack.spreading import Groups, Part

#: Neighbours that are inferred anew with a new node. Those with more links than this are hardly
#: changed by one more, and so are the rows of a larger group.
_MOST_NEAR, _MOST_LINKS, _LARGEST_GROUP = 48, 64, 32
_OPPOSITE = {"out": "in", "in": "out", "both": "both"}


class Growing:
    """An array to which rows are appended."""

    def __init__(self, rows: Array) -> None:
        self._room, self.n = rows, len(rows)

    @property
    def rows(self) -> Array:
        return self._room[: self.n]

    def append(self, row: Any) -> None:
        if self.n == len(self._room):
            spare = np.zeros((self.n // 4 + 64, *self._room.shape[1:]), self._room.dtype)
            self._room = np.concatenate([self._room, spare])
        self._room[self.n] = row
        self.n += 1


class Listed:
    """One channel of links. An added link has the typical weight."""

    def __init__(self, links: Rows) -> None:
        self.links, self.added = links, defaultdict[int, list[int]](list)

    def degrees(self, nodes: Int64s) -> Int64s:
        indptr, last = self.links.indptr, len(self.links.indptr) - 1
        added = np.array([len(self.added.get(node, ())) for node in nodes.tolist()], np.int64)
        return indptr[np.minimum(nodes + 1, last)] - indptr[np.minimum(nodes, last)] + added

    def rows(self, nodes: list[int], more: dict[int, list[int]]) -> Rows:
        (indptr, indices, weights), last = self.links, len(self.links.indptr) - 1
        ends, strengths = [], []
        for node in nodes:
            span = slice(indptr[min(node, last)], indptr[min(node + 1, last)])
            added = np.array([*self.added.get(node, ()), *more.get(node, ())], np.int32)
            ends.append(np.concatenate([indices[span], added]))
            if weights is not None:
                strengths += [weights[span], np.ones(len(added), np.float32)]
        offsets = np.cumsum([0, *map(len, ends)], dtype=np.int64)
        return Rows(offsets, np.concatenate(ends), np.concatenate(strengths) if strengths else None)


class Shared:
    """One key."""

    def __init__(self, key: Key) -> None:
        self.code_of = dict(zip(key.values.tolist(), range(len(key.values)), strict=True))
        self.codes, self.sizes = Growing(key.codes.copy()), Growing(key.sizes.copy())
        self._order = np.argsort(key.codes, kind="stable")[np.count_nonzero(key.codes < 0) :]
        self._starts = np.append(0, key.sizes.cumsum())
        self._added = defaultdict[int, list[int]](list)

    def members(self, code: int) -> Int64s:
        first = self._starts[code : code + 2] if code + 1 < len(self._starts) else (0, 0)
        return np.append(self._order[slice(*first)], np.array(self._added.get(code, ()), np.int64))

    def add(self, node: int, value: Any) -> None:
        code = -1 if value is None else self.code_of.setdefault(value, len(self.code_of))
        self.codes.append(code)
        if code == self.sizes.n:
            self.sizes.append(0)
        if code >= 0:
            self.sizes.rows[code] += 1
            self._added[code].append(node)


class Arrival(NamedTuple):
    """A new node's neighbours by channel, and its value of each key."""

    neighbors: dict[Channel, list[int]]
    values: dict[Any, Any]


class Patch(NamedTuple):
    """The links of a new node and of those near it, which are numbered in that order."""

    near: Int64s
    beyond: Int64s  # the other nodes that they link to, which are numbered next
    parts: list[Part]
    groups: list[tuple[Channel, int]]  # the key and code of each group of the parts, in turn


class GrowingGraph:
    def __init__(
        self, n: int, channels: list[Channel], relations: list[Links | Key], parts: list[Part]
    ) -> None:
        self.n = n
        self.listed: dict[Channel, Listed] = {}
        self.shared: dict[Channel, Shared] = {}
        for channel, relation, part in zip(channels, relations, parts, strict=True):
            if isinstance(relation, Key):
                self.shared[channel] = Shared(relation)
            elif isinstance(part, Rows):
                self.listed[channel] = Listed(part)

    def patch(self, arrival: Arrival) -> Patch:
        codes = {
            channel: key.code_of.get(arrival.values[channel.link_type], -1)
            for channel, key in self.shared.items()
        }
        near = self._near(arrival, codes)
        inner = np.append(self.n, near)
        rows = [own.rows(inner.tolist(), self._new(arrival, c)) for c, own in self.listed.items()]
        beyond = np.setdiff1d(np.concatenate([near, *(own.indices for own in rows)]), inner)
        order = np.argsort(everyone := np.append(inner, beyond)).astype(np.int32)
        parts: list[Part] = [
            own._replace(indices=order[everyone[order].searchsorted(own.indices)]) for own in rows
        ]
        groups = []
        for channel, key in self.shared.items():
            own = np.append(codes[channel], key.codes.rows[near])
            present = np.unique(own[own >= 0])
            sizes = key.sizes.rows[present] + (present == own[0])
            present, sizes = present[sizes > 1], sizes[sizes > 1]
            numbers = np.where(np.isin(own, present), present.searchsorted(own), -1)
            parts.append(Groups(numbers.astype(np.int32), sizes))
            groups += [(channel, code) for code in present.tolist()]
        return Patch(near, beyond, parts, groups)

    def add(self, arrival: Arrival) -> None:
        for channel, own in self.listed.items():
            for node, ends in self._new(arrival, channel).items():
                own.added[node] += ends
        for channel, key in self.shared.items():
            key.add(self.n, arrival.values[channel.link_type])
        self.n += 1

    def _new(self, arrival: Arrival, channel: Channel) -> dict[int, list[int]]:
        """The links that an arrival brings to a channel, by node."""
        opposite = channel._replace(direction=_OPPOSITE[channel.direction])  # type: ignore[arg-type]
        back = {node: [self.n] for node in arrival.neighbors[opposite]}
        return back | {self.n: arrival.neighbors[channel]}

    def _near(self, arrival: Arrival, codes: dict[Channel, int]) -> Int64s:
        found = [np.array(own, np.int64) for own in ([], *arrival.neighbors.values())]
        for channel, key in self.shared.items():
            if codes[channel] >= 0 and key.sizes.rows[codes[channel]] <= _LARGEST_GROUP:
                found.append(key.members(codes[channel]))
        near = np.unique(np.concatenate(found))
        degrees = sum((own.degrees(near) for own in self.listed.values()), np.zeros_like(near))
        order = np.argsort(degrees, kind="stable")[:_MOST_NEAR]
        return near[order[degrees[order] <= _MOST_LINKS]]
