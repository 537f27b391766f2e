"""A graph that new nodes join one at a time, for a `NodeScorer`.

The original `Graph` is never changed: what is added is kept beside it. For each new node, this
finds the patch of the graph that must be inferred anew.
"""

from collections import defaultdict
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from .._graph.graph import Graph
from .._graph.ids import id_array
from .._graph.keys import RING_REACH, Key, ListKey, items_of
from .._graph.links import Channel, warn_of_dropped_links
from .._io.attributes import Attributes
from .._io.categories import canonical
from ..kernels._structures import Array, Int64s, Links, Rows
from .propagation import Adjacency, Groups

_MAX_NEAR = 48  # neighbours that are inferred anew with a new node
# A neighbour with more links, or in a larger group, is hardly changed by one more.
_MAX_NEAR_DEGREE = 64
_MAX_NEAR_GROUP = 32
_OPPOSITE: dict[str, Any] = {"out": "in", "in": "out", "both": "both", "shared": "shared"}


class Arrival(NamedTuple):
    """A new node's place in the graph."""

    neighbors: dict[Channel, list[int]]  # positions
    key_values: dict[Any, Any]  # by key, as `key_cell` returns them


class Patch(NamedTuple):
    """A small graph, whose node 0 is a new node. `near` are numbered next, and then `beyond`."""

    near: Int64s  # the neighbours that are inferred anew
    beyond: Int64s  # the other nodes that the patch links to
    adjacencies: list[Adjacency]  # for each channel, of the new node and `near`
    #: The key and the codes of each group in those, in turn. Only a new node's has several codes.
    groups: list[tuple[Channel, list[int]]]

    @property
    def is_lone_node(self) -> bool:
        return not (len(self.near) or len(self.beyond) or self.groups)


class GrowingArray:
    """An array to which rows are appended, in amortised constant time."""

    def __init__(self, rows: Array) -> None:
        self._buffer = rows
        self.n = len(rows)

    @property
    def rows(self) -> Array:
        return self._buffer[: self.n]

    def append(self, row: Any) -> None:
        if self.n == len(self._buffer):
            spare = np.zeros((self.n // 4 + 64, *self._buffer.shape[1:]), self._buffer.dtype)
            self._buffer = np.concatenate([self._buffer, spare])
        self._buffer[self.n] = row
        self.n += 1


class GrowingLinks:
    """One channel of links. An added link has the typical weight."""

    def __init__(self, links: Rows) -> None:
        self._links = links
        self._n_original = len(links.indptr) - 1
        self._added = defaultdict[int, list[int]](list)

    def degrees(self, nodes: Int64s) -> Int64s:
        starts = self._links.indptr[np.minimum(nodes, self._n_original)]
        stops = self._links.indptr[np.minimum(nodes + 1, self._n_original)]
        n_added = np.array([len(self._added.get(node, ())) for node in nodes.tolist()], np.int64)
        return stops - starts + n_added

    def rows(self, nodes: list[int], pending: dict[int, list[int]]) -> Rows:
        """Return the links of `nodes`, as they would be with the `pending` ones added."""
        indptr, indices, weights = self._links
        last = self._n_original
        ends = []
        end_weights = []
        for node in nodes:
            span = slice(indptr[min(node, last)], indptr[min(node + 1, last)])
            added = np.array([*self._added.get(node, ()), *pending.get(node, ())], np.int32)
            ends.append(np.concatenate([indices[span], added]))
            if weights is not None:
                end_weights += [weights[span], np.ones(len(added), np.float32)]
        offsets = np.cumsum([0, *map(len, ends)], dtype=np.int64)
        all_weights = np.concatenate(end_weights) if end_weights else None
        return Rows(offsets, np.concatenate(ends), all_weights)

    def add(self, links: dict[int, list[int]]) -> None:
        for node, ends in links.items():
            self._added[node] += ends


class GrowingKey:
    """One key: each node's code, and each code's members.

    A new node that has several values is a member of each one's group, and hears from them all as
    from one group.
    """

    def __init__(self, key: Key) -> None:
        self.code_of = {canonical(value): code for code, value in enumerate(key.values.tolist())}
        self.codes = GrowingArray(key.codes.copy())
        self.sizes = GrowingArray(key.sizes.copy())
        n_blank = np.count_nonzero(key.codes < 0)
        self._by_code = np.argsort(key.codes, kind="stable")[n_blank:]
        self._starts = np.append(0, key.sizes.cumsum())
        self._added = defaultdict[int, list[int]](list)
        self.several_codes: dict[int, list[int]] = {}  # by node, whose entry in `codes` is -1

    def members(self, code: int) -> Int64s:
        added = np.array(self._added.get(code, ()), np.int64)
        if code + 1 >= len(self._starts):  # the original graph lacks this value
            return added
        return np.concatenate([self._by_code[self._starts[code] : self._starts[code + 1]], added])

    def known_codes(self, cell: Any) -> list[int]:
        return [self.code_of[value] for value in items_of(cell) if value in self.code_of]

    def codes_of(self, node: int) -> list[int]:
        code = int(self.codes.rows[node])
        return [code] if code >= 0 else self.several_codes.get(node, [])

    def add(self, node: int, cell: Any) -> None:
        codes = [self.code_of.setdefault(value, len(self.code_of)) for value in items_of(cell)]
        self.codes.append(codes[0] if len(codes) == 1 else -1)
        if len(codes) > 1:
            self.several_codes[node] = codes
        for code in codes:
            if code == self.sizes.n:
                self.sizes.append(0)
            self.sizes.rows[code] += 1
            self._added[code].append(node)

    def groups(self, new_codes: list[int], near: Int64s) -> tuple[Groups, list[list[int]]]:
        """Return the groups of a new node and of `near`, numbered anew, and those groups' codes."""
        new_code = new_codes[0] if len(new_codes) == 1 else -1
        codes = [new_code, *self.codes.rows[near].tolist()]
        present = sorted(set(codes) - {-1})
        size_of = dict(zip(present, self.sizes.rows[present].tolist(), strict=True))
        if new_code >= 0:
            size_of[new_code] += 1
        shared = [code for code in present if size_of[code] > 1]
        number_of = {code: number for number, code in enumerate(shared)}
        numbers = [number_of.get(code, -1) for code in codes]
        sizes = [size_of[code] for code in shared]
        group_codes = [[code] for code in shared]
        if len(new_codes) > 1:
            numbers[0] = len(shared)
            sizes.append(self.sizes.rows[new_codes].sum() + 1)
            group_codes.append(new_codes)
        return Groups(np.array(numbers, np.int32), np.array(sizes, np.int64)), group_codes


class GrowingListKey:
    """A key that holds lists: the nodes that have each value."""

    def __init__(self, key: ListKey) -> None:
        self._entries = GrowingKey(key)  # each is one value of one node
        self._nodes = GrowingArray(key.rows.copy())

    def neighbors(self, cell: Any) -> list[int]:
        """Return the nodes that a new one links to: for each value, as many as `Key.links` has."""
        nodes: set[int] = set()
        for value in items_of(cell):
            if (code := self._entries.code_of.get(value)) is not None:
                entries = self._entries.members(code)
                step = -(-len(entries) // (2 * RING_REACH))
                nodes.update(self._nodes.rows[entries[::step]].tolist())
        return sorted(nodes)

    def add(self, node: int, cell: Any) -> None:
        for value in items_of(cell):
            self._entries.add(self._nodes.n, value)
            self._nodes.append(node)


class GrowingGraph:
    """The channels that a model reads, with the nodes that were added."""

    def __init__(
        self,
        n_nodes: int,
        channels: list[Channel],
        relations: list[Links | Key],
        adjacencies: list[Adjacency],
    ) -> None:
        self.n_nodes = n_nodes
        self._channels = channels
        self.links: dict[Channel, GrowingLinks] = {}
        self.keys: dict[Channel, GrowingKey] = {}
        for channel, relation, adjacency in zip(channels, relations, adjacencies, strict=True):
            if isinstance(relation, Key):
                self.keys[channel] = GrowingKey(relation)
            elif isinstance(adjacency, Rows):
                self.links[channel] = GrowingLinks(adjacency)

    def patch(self, arrival: Arrival) -> Patch:
        """Return the patch around a node as if it had been added. Nothing is changed."""
        codes = {
            channel: key.known_codes(arrival.key_values[channel.link_type])
            for channel, key in self.keys.items()
        }
        near = self._near(arrival, codes)
        beyond, links = self._patch_links(arrival, near)
        adjacencies: dict[Channel, Adjacency] = dict(zip(self.links, links, strict=True))
        all_groups = []
        for channel, key in self.keys.items():
            groups, group_codes = key.groups(codes[channel], near)
            adjacencies[channel] = groups
            all_groups += [(channel, each) for each in group_codes]
        return Patch(near, beyond, [adjacencies[channel] for channel in self._channels], all_groups)

    def add(self, arrival: Arrival) -> None:
        for channel, links in self.links.items():
            links.add(self._new_links(arrival, channel))
        for channel, key in self.keys.items():
            key.add(self.n_nodes, arrival.key_values[channel.link_type])
        self.n_nodes += 1

    def _patch_links(self, arrival: Arrival, near: Int64s) -> tuple[Int64s, list[Rows]]:
        """Return the nodes beyond a patch, and each channel's links by position in the patch."""
        if not self.links:
            return near[:0], []
        inner = [self.n_nodes, *near.tolist()]
        channel_rows = [
            links.rows(inner, self._new_links(arrival, channel))
            for channel, links in self.links.items()
        ]
        linked_to = np.concatenate([rows.indices for rows in channel_rows])
        beyond = np.array(sorted(set(linked_to.tolist()).difference(inner)), np.int64)
        nodes = np.concatenate([inner, beyond])
        order = nodes.argsort().astype(np.int32)
        sorted_nodes = nodes[order]
        return beyond, [
            rows._replace(indices=order[sorted_nodes.searchsorted(rows.indices)])
            for rows in channel_rows
        ]

    def _new_links(self, arrival: Arrival, channel: Channel) -> dict[int, list[int]]:
        """Return the links that an arrival brings to a channel, by the node that they start at."""
        opposite = channel._replace(direction=_OPPOSITE[channel.direction])
        links = {node: [self.n_nodes] for node in arrival.neighbors[opposite]}
        links[self.n_nodes] = arrival.neighbors[channel]
        return links

    def _near(self, arrival: Arrival, codes: dict[Channel, list[int]]) -> Int64s:
        """Return the neighbours that an arrival changes most: those with the fewest links."""
        neighbors = set[int]().union(*arrival.neighbors.values())
        for channel, key in self.keys.items():
            if len(codes[channel]) == 1 and key.sizes.rows[codes[channel][0]] <= _MAX_NEAR_GROUP:
                neighbors.update(key.members(codes[channel][0]).tolist())
        for key in self.keys.values():  # a patch has room for only one group of each of these
            neighbors = neighbors.difference(key.several_codes)
        near = np.array(sorted(neighbors), np.int64)
        if not self.links:
            return near[:_MAX_NEAR]
        degrees = np.sum([links.degrees(near) for links in self.links.values()], axis=0)
        order = degrees.argsort(kind="stable")[:_MAX_NEAR]
        return near[order[degrees[order] <= _MAX_NEAR_DEGREE]]


class ArrivalReader:
    """Reads users' ids and links for new nodes, and knows the ids of those that were added."""

    def __init__(self, graph: Graph, channels: list[Channel]) -> None:
        self._graph = graph
        self._channels = channels
        # Positions by id, or None where each id is its position.
        self._original = None if graph._ids.values is None else graph._ids.positions
        self._added: dict[Any, int] = {}
        self._list_keys = {
            name: GrowingListKey(key)
            for name, key in graph._keys.items()
            if isinstance(key, ListKey)
        }

    def new_id(self, id: Any) -> Any:
        """Return an id in its usual form, or raise a ValueError if a node has it."""
        [id] = id_array([id], "id").tolist()
        if self._find(id) is not None:
            raise ValueError(f"ids must be distinct, but {id!r} is a node already")
        return id

    def add(self, id: Any, arrival: Arrival) -> None:
        node = self._added[id] = self._graph._ids.n + len(self._added)
        for name, key in self._list_keys.items():
            key.add(node, arrival.key_values[name])

    def read(self, row: Attributes, links: Any, incoming: Any, new_id: Any = None) -> Arrival:
        """Read the arguments of `NodeScorer.decide`. A link to `new_id` itself is dropped."""
        ends = {"out": self._by_type(links, "links"), "in": self._by_type(incoming, "incoming")}
        named = [id for by_type in ends.values() for ids in by_type.values() for id in ids]
        positions = {id: self._find(id) for id in named if id != new_id}
        warn_of_dropped_links([id for id, position in positions.items() if position is None])

        key_values = {name: row.others[name].values[0] for name in self._graph._keys}
        neighbors = {}
        for channel in self._channels:
            name, direction = channel
            if direction == "shared":
                if name in self._list_keys:
                    neighbors[channel] = self._list_keys[name].neighbors(key_values[name])
                continue
            is_directed = direction != "both" and self._graph._types[name].incoming is not None
            directions = [direction] if is_directed else ["out", "in"]
            nodes = {positions.get(id) for way in directions for id in ends[way].get(name, ())}
            neighbors[channel] = sorted(node for node in nodes if node is not None)
        return Arrival(neighbors, key_values)

    def _by_type(self, links: Any, argument: str) -> dict[Any, list[Any]]:
        """Return the ids in one argument, by link type."""
        if links is None:
            return {}
        types = list(self._graph._types)
        if isinstance(links, Mapping):
            for name in links:
                if name not in self._graph._types:
                    advice = "; a key's value goes in features" if name in self._graph._keys else ""
                    raise ValueError(
                        f"{argument} has the link type {name!r}, but the graph has {types}{advice}"
                    )
            return {name: _id_list(ids, f"{argument}[{name!r}]") for name, ids in links.items()}
        ids = _id_list(links, argument)
        if not ids:
            return {}
        if not types:
            raise ValueError(f"the graph has keys alone, so {argument} must be empty")
        if len(types) > 1:
            raise ValueError(f"the graph has the link types {types}, so {argument} must be a dict")
        return {types[0]: ids}

    def _find(self, id: Any) -> int | None:
        if self._original is not None:
            return self._original.get(id, self._added.get(id))
        is_position = isinstance(id, int) and 0 <= id < self._graph._ids.n
        return int(id) if is_position else self._added.get(id)


def _id_list(ids: Any, name: str) -> list[Any]:
    if isinstance(ids, str | bytes | int):
        raise ValueError(f"{name} must be a list of ids, such as [{ids!r}]")
    return id_array(list(ids) if isinstance(ids, Set) else ids, name).tolist()
