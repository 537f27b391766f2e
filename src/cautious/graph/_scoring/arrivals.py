"""A new node's id, links and keys, as a user gives them."""

from collections.abc import Mapping, Set
from typing import Any

from ..._base.warn import warn
from ..._tables.attributes import Attributes
from .._channels import Channel
from .._graph import Graph
from .._ids import id_array
from .growing import Arrival


class Arrivals:
    """Reads new nodes for a graph, and knows the ids of those that were added."""

    def __init__(self, graph: Graph, channels: list[Channel]) -> None:
        self._graph, self._channels, ids = graph, channels, graph._ids
        self._first = None if ids.values is None else ids._index
        self._added: dict[Any, int] = {}

    def new_id(self, id: Any) -> Any:
        (id,) = id_array([id], "id").tolist()
        if self._find(id) is not None:
            raise ValueError(f"ids must be distinct, but {id!r} is a node already")
        return id

    def add(self, id: Any) -> None:
        self._added[id] = self._graph._ids.n + len(self._added)

    def read(self, row: Attributes, links: Any, incoming: Any, own_id: Any = None) -> Arrival:
        ends = {"out": self._by_type(links, "links"), "in": self._by_type(incoming, "incoming")}
        named = [id for own in ends.values() for ids in own.values() for id in ids]
        found = {id: self._find(id) for id in named if id != own_id}
        if strangers := [id for id, node in found.items() if node is None]:
            count = f"{len(strangers):,} link{'s' * (len(strangers) > 1)}"
            warn(f"dropped {count} to ids that are not nodes; the first is {strangers[0]!r}")
        neighbors = {}
        for name, direction in self._channels:
            if direction != "shared":
                is_directed = direction != "both" and self._graph._types[name].incoming is not None
                lists = [ends[way].get(name, ()) for way in ([direction] if is_directed else ends)]
                nodes = (found.get(id) for ids in lists for id in ids)
                neighbors[Channel(name, direction)] = sorted({n for n in nodes if n is not None})
        return Arrival(neighbors, {name: row.others[name].values[0] for name in self._graph._keys})

    def _by_type(self, links: Any, argument: str) -> dict[Any, list[Any]]:
        types = list(self._graph._types)
        if links is None:
            return {}
        if isinstance(links, Mapping):
            for name in links.keys() - set(types):
                advice = "; a key's value goes in features" * (name in self._graph._keys)
                raise ValueError(
                    f"{argument} has the link type {name!r}, but the graph has {types}{advice}"
                )
            return {name: _ids(ids, f"{argument}[{name!r}]") for name, ids in links.items()}
        if not (ids := _ids(links, argument)):
            return {}
        if not types:
            raise ValueError(f"the graph has keys alone, so {argument} must be empty")
        if len(types) > 1:
            raise ValueError(f"the graph has the link types {types}, so {argument} must be a dict")
        return {types[0]: ids}

    def _find(self, id: Any) -> int | None:
        if self._first is not None:
            return self._first.get(id, self._added.get(id))
        is_position = isinstance(id, int) and 0 <= id < self._graph._ids.n
        return int(id) if is_position else self._added.get(id)


def _ids(ids: Any, name: str) -> list[Any]:
    if isinstance(ids, str | bytes | int):
        raise ValueError(f"{name} must be a list of ids, such as [{ids!r}]")
    return id_array(list(ids) if isinstance(ids, Set) else ids, name).tolist()
