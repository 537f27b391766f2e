"""`Graph`, which holds linked records, and `Nodes`, which selects some of them."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy import sparse

from .._io.attributes import Attributes, dates_of, read_attributes, read_column
from .._io.column_types import with_names
from .._io.frames import Frame, is_frame, read_frame, read_records, with_typed_components
from .._io.table import listed
from .._utils.messages import warn
from .._utils.values import plain
from ..kernels import _checks
from ..kernels._structures import Array, Int64s, Links
from .ids import Ids, id_array, warn_if_reordered
from .keys import Key, ListKey, read_key
from .links import Channel, LinkType, read_links, to_matrix

_HASHED_AT_ONCE = 2**20  # items of an array, so that a fingerprint never copies the whole


class _Immutable:
    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed; build a new one")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)


class Graph(_Immutable):
    """Records and the links between them. It is immutable, and holds no labels.

    Parameters
    ----------
    links
        (source, target) pairs, as a sequence, an (m, 2) array or a DataFrame; a square SciPy
        sparse matrix, where a row links to a column and values are weights; or a dict from the
        name of each link type to one of those. Self links are dropped.
    features : optional
        One row for each node: a dense or sparse matrix, a DataFrame, or a sequence of texts.
        NaN means missing.
    ids : sequence, optional
        The name of each row. Without it, pairs of integers are row positions, and other pairs
        are allowed only without features: the nodes then come in order of first appearance.
    weights : optional
        One number for each pair, or a dict of them for a dict of links. Repeats of a pair add
        their weights; without weights they count once.
    directed : bool
        If False, (u, v) and (v, u) are one link, with the larger weight.

    Examples
    --------
    >>> texts = ["tax law", "contract law", "golf"]
    >>> graph = Graph([("p1", "p2"), ("p2", "p3")], texts, ids=["p1", "p2", "p3"])
    >>> graph
    <Graph of 3 nodes and 2 links>
    >>> graph.select(["p3", "p1"]).rows.tolist()
    [2, 0]
    """

    _ids: Ids
    _types: dict[Any, LinkType]  # by name, which is None for links given without a type
    _attributes: Attributes
    _keys: Mapping[Any, Key] = MappingProxyType({})
    _id_column: Any = None  # of the table that it was read from

    def __init__(
        self,
        links: Any,
        features: Any = None,
        *,
        ids: Any = None,
        weights: Any = None,
        directed: bool = True,
    ) -> None:
        directed = _checks.switch(directed, "directed")
        attributes = None if features is None else read_attributes(features)
        n_rows = None if attributes is None else attributes.n_rows
        node_ids = None if ids is None else Ids.read(ids)
        if node_ids is not None and n_rows not in (None, node_ids.n):
            raise ValueError(f"lengths differ: ids has {node_ids.n}, features has {n_rows} rows")
        if node_ids is not None and node_ids.values is not None:
            warn_if_reordered(features, node_ids.values, "features")
        node_ids, types = read_links(links, weights, node_ids, n_rows, directed)
        attributes = attributes or Attributes.of_columns([], node_ids.n)
        vars(self).update(_ids=node_ids, _types=types, _attributes=attributes)

    @classmethod
    def from_table(
        cls, table: Any, *, keys: Any = (), id: Any = None, links: Any = None, directed: bool = True
    ) -> "Graph":
        """Build a graph of a table's rows, related wherever they share the value of a key.

        Time and memory are linear in the rows, however many share a value.

        Parameters
        ----------
        table
            A pandas, polars or pyarrow table, or a list of dicts. Every column but `id` is a
            feature, so leave the labels out.
        keys : name or sequence of names
            Columns such as a device, a card or an address. Each is a link type of its own, so the
            same value in two of them relates nothing. Nor does a blank: None, NaN, or a string of
            white space alone. 701 and "701" are one value. A list relates its row by each item.
        id : name, optional
            The column of the nodes' ids. Without it, a row's id is its position.
        links : optional
            Further links, in any form that `Graph` takes.
        directed : bool
            Whether `links` have a direction. A shared value has none.

        Examples
        --------
        >>> accounts = [
        ...     {"account": "a1", "age": 3, "device": "d7", "card": None},
        ...     {"account": "a2", "age": 410, "device": "d7", "card": 5501},
        ...     {"account": "a3", "age": 12, "device": "d9", "card": 5501},
        ... ]
        >>> Graph.from_table(accounts, keys=["device", "card"], id="account")
        <Graph of 3 nodes and 2 keys>
        """
        return graph_of(read_table(table, keys, id), links, directed, id)

    @classmethod
    def from_networkx(cls, g: Any, features: Any = None) -> "Graph":
        """Build a graph from the nodes, links, direction and weights of a networkx graph.

        Parameters
        ----------
        g : networkx.Graph
            A link's weight is its ``"weight"`` attribute.
        features : optional
            As for `Graph`. The rows are in the order of ``g.nodes``, unless it is a pandas
            DataFrame or Series whose index is those nodes.

        Examples
        --------
        >>> import networkx
        >>> Graph.from_networkx(networkx.karate_club_graph())
        <Graph of 34 nodes and 78 links>
        """
        if not hasattr(g, "is_directed"):
            raise ValueError(f"g must be a networkx graph, not {type(g).__name__}")
        ids = list(g)
        edges = list(g.edges(data="weight"))
        weights = None
        if any(weight is not None for _, _, weight in edges):
            weights = [1 if weight is None else weight for _, _, weight in edges]
        has_index = hasattr(features, "loc") and len(features) == len(ids)
        if has_index and set(features.index) == set(ids):
            features = features.loc[ids]
        pairs = [edge[:2] for edge in edges]
        return cls(pairs, features, ids=ids, weights=weights, directed=g.is_directed())

    @property
    def nodes(self) -> "Nodes":
        """Every node. Index it by position to choose some."""
        return Nodes(self, np.arange(self._ids.n, dtype=np.int64))

    def select(self, ids: Any) -> "Nodes":
        """Return the nodes with these ids, in this order."""
        wanted = id_array(ids, "ids")
        rows = self._ids.find(wanted)
        unknown = wanted[rows < 0]
        if len(unknown):
            raise ValueError(f"{unknown.item(0)!r} is not the id of a node in this graph")
        return Nodes(self, rows)

    def __repr__(self) -> str:
        parts = [f"{self._ids.n:,} nodes"]
        if self._types:
            parts.append(f"{sum(links.n_links for links in self._types.values()):,} links")
        if self._keys:
            parts.append("1 key" if len(self._keys) == 1 else f"{len(self._keys)} keys")
        return f"<Graph of {', '.join(parts[:-1])} and {parts[-1]}>"

    @cached_property
    def _fingerprint(self) -> str:
        """A digest of the content, by which a model knows the graph that it was fitted on.

        Saved models hold it, so what goes into it must never change.
        """
        ids = self._ids
        digest = hashlib.sha256(f"{ids.n}".encode())
        are_integers = ids.values is not None and ids.values.dtype != object
        _feed(digest, ids.values, "<i8" if are_integers else None)
        for name in sorted(self._types, key=ascii):
            links = self._types[name].outgoing
            digest.update(ascii(name).encode())
            _feed(digest, links.indptr, "<i8")
            _feed(digest, links.indices, "<i4")
            _feed(digest, links.weights, "<f8")

        attributes = self._attributes
        numbers = attributes.numbers
        names = attributes.names
        if names:  # named columns are matched by name, so their order is not content
            order = np.argsort([ascii(name) for name in names])
            numbers = numbers[:, order].sorted_indices()
            names = tuple(names[i] for i in order)
        digest.update(ascii((numbers.shape[1], names)).encode())
        _feed(digest, numbers.indptr, "<i8")
        _feed(digest, numbers.indices, "<i4")
        _feed(digest, numbers.data, "<f8")
        for name in sorted(attributes.others, key=ascii):
            digest.update(ascii(name).encode())
            if key := self._keys.get(name):
                _feed(digest, key.codes, "<i4")
                _feed(digest, key.values)
                if isinstance(key, ListKey):
                    _feed(digest, key.rows, "<i4")
            else:
                _feed(digest, attributes.others[name].values)
        return digest.hexdigest()

    @property
    def _channels(self) -> list[Channel]:
        """Each direction of each link type, and then the keys."""
        channels = []
        for name in sorted(self._types, key=ascii):
            channels += self._types[name].channels(name)
        return channels + [Channel(name, "shared") for name in self._keys]

    def _relations(self, channels: Sequence[Channel]) -> list[Links | Key]:
        """Return the links or the key of each channel. They may have come from another graph."""
        keys = {name for name, direction in channels if direction == "shared"}
        types = {channel.link_type for channel in channels} - keys
        if missing := keys - self._keys.keys():
            raise ValueError(
                f"the model was fitted on the key {min(missing, key=ascii)!r}, but this graph has "
                f"{list(self._keys) or 'no keys'}; name it in Graph.from_table(keys=...)"
            )
        if missing := types - self._types.keys():
            name = min(missing, key=ascii)
            what = "links without a type" if name is None else f"the link type {name!r}"
            raise ValueError(
                f"the model was fitted on {what}, but this graph has {list(self._types)}; "
                "give an empty list for a type that has no links"
            )
        if unused := [name for name in self._types if name not in types]:
            warn(f"ignoring the link types {unused}, which the model was not fitted on")
        if unused := [name for name in self._keys if name not in keys]:
            warn(f"ignoring the keys {unused}, which the model was not fitted on")
        return [
            self._key_relation(name)
            if direction == "shared"
            else self._types[name].links(direction)
            for name, direction in channels
        ]

    def _key_relation(self, name: Any) -> Links | Key:
        key = self._keys[name]
        return key.links if isinstance(key, ListKey) else key

    def _links(self, channels: Sequence[Channel]) -> list[Links]:
        """Return what `_relations` does, but with each key as a list of links."""
        return [
            relation.links if isinstance(relation, Key) else relation
            for relation in self._relations(channels)
        ]


class Nodes(_Immutable):
    """Some of a graph's nodes: the `X` that models and scikit-learn's tools take.

    Get one from `Graph.nodes` or `Graph.select`, and index it with positions, a slice or a mask.
    It keeps the whole graph, so splitting the nodes loses no link.

    Attributes
    ----------
    graph : Graph
    rows : array of int
        The nodes' positions in the graph.
    ids : array

    Examples
    --------
    >>> Graph([("a", "b"), ("b", "c")]).nodes[1:].ids.tolist()
    ['b', 'c']
    """

    graph: Graph
    _rows: Int64s

    def __init__(self, graph: Graph, rows: Any) -> None:
        rows = _checks.integers(rows, "rows", 0, graph._ids.n - 1).astype(np.int64)
        vars(self).update(graph=graph, _rows=rows)

    @property
    def rows(self) -> Int64s:
        return self._rows.copy()

    @property
    def ids(self) -> Array:
        return self.graph._ids.at(self._rows)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator["Nodes"]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> "Nodes":
        if isinstance(key, tuple) and len(key) == 2 and key[1] is Ellipsis:
            key = key[0]  # how scikit-learn takes rows
        if not isinstance(key, slice) and key is not Ellipsis:
            key = np.atleast_1d(key)
            if key.dtype == bool and key.ndim == 1:
                _checks.same_length(nodes=self, mask=key)
            elif key.size and key.dtype.kind not in "iu":
                raise ValueError(
                    "nodes are chosen by position, slice or mask; to choose by id, use graph.select"
                )
            else:
                key = _checks.integers(key, "positions", -len(self), len(self) - 1)
        return Nodes(self.graph, self._rows[key])

    def __repr__(self) -> str:
        return f"<{len(self):,} nodes of {self.graph!r}>"


class NodeTable(NamedTuple):
    """A table of nodes, after reading."""

    ids: Array | None
    attributes: Attributes  # a key is among these too
    keys: dict[Any, Key]


def read_table(table: Any, keys: Any, id: Any) -> NodeTable:
    """Read the arguments of `Graph.from_table` that have these names."""
    key_names = _key_names(keys)
    frame = with_typed_components(_read_frame(table, key_names))
    hashable_names = [name for name in key_names if isinstance(name, Hashable)]
    frame = Frame(with_names(frame.columns, hashable_names), len(frame))
    _check_key_names(key_names, frame)
    columns = dict(frame.columns)
    ids = None
    if id is not None:
        _check_column_name(id, "id", frame)
        if id in key_names:
            raise ValueError(f"{id!r} is the id, which no two rows share, so it cannot be a key")
        ids = id_array(columns.pop(id).values, f"the column {id!r}")
    key_of = {name: read_key(columns[name], name) for name in sorted(key_names, key=ascii)}
    named_columns = (
        (name, key_of[name].column() if name in key_of else read_column(series, name))
        for name, series in columns.items()
    )
    attributes = Attributes.of_columns(named_columns, len(frame), dates_of(frame))
    return NodeTable(ids, read_attributes(attributes), key_of)


def _read_frame(table: Any, keys: list[Any]) -> Frame:
    if is_frame(table):
        return read_frame(table, "table", keys)
    wanted = "table must be a pandas, polars or pyarrow table, or a list of dicts"
    if not isinstance(table, list | tuple):
        advice = "; call its collect()" if hasattr(table, "collect") else ""
        raise ValueError(f"{wanted}, not {type(table).__name__}{advice}")
    for position, row in enumerate(table):
        if not isinstance(row, Mapping):
            raise ValueError(f"{wanted}, but row {position} is a {type(row).__name__}")
    return read_records(table, "table", keys)


def _key_names(keys: Any) -> list[Any]:
    """Return `keys`, which is None, one name or several, as a list."""
    if keys is None:
        return []
    is_one_name = isinstance(keys, str | bytes) or not isinstance(keys, Iterable)
    return [keys] if is_one_name else [plain(name) for name in keys]


def _check_key_names(names: list[Any], frame: Frame) -> None:
    for name in names:
        _check_column_name(name, "keys", frame)
    if len(set(names)) < len(names):
        [(repeated, times)] = Counter(names).most_common(1)
        raise ValueError(f"keys has {repeated!r} {times} times")


def _check_column_name(name: Any, argument: str, frame: Frame) -> None:
    if type(name).__hash__ is None:
        raise ValueError(f"{argument} takes the name of a column, not a {type(name).__name__}")
    if name not in frame.columns:
        close = get_close_matches(str(name), [*map(str, frame.columns)], 1)
        advice = f"did you mean {close[0]!r}?" if close else f"it has {listed([*frame.columns])}"
        raise ValueError(f"{argument} names {name!r}, but the table has no such column; {advice}")


def graph_of(records: NodeTable, links: Any, directed: bool, id_column: Any = None) -> Graph:
    """Build a graph of a table. With keys and no `links`, the keys are its only relations."""
    ids, attributes, keys = records
    try:
        graph = Graph([] if links is None else links, attributes, ids=ids, directed=directed)
    except ValueError as error:  # a table names a column of ids
        raise ValueError(str(error).replace("pass ids=", "pass id=")) from None
    if keys:
        types = {} if links is None else graph._types
        for name in keys:
            if name in types:
                raise ValueError(f"{name!r} is both a key and a link type; rename one")
        vars(graph).update(_types=types, _keys=keys)
    if id_column is not None:
        vars(graph).update(_id_column=id_column)
    return graph


def link_matrices(graph: Graph, largest: int = _checks.MAX_INT32) -> list[sparse.csr_array]:
    """Return a matrix for each link type and key, without values that over `largest` rows have."""
    of_types = [links.outgoing for links in graph._types.values()]
    of_keys = [key.without_values_over(largest).links for key in graph._keys.values()]
    return [to_matrix(links) for links in of_types + of_keys]


def as_nodes(nodes: Any) -> Nodes:
    """Return a model's `X` as `Nodes`. A graph stands for all of its nodes."""
    if isinstance(nodes, Graph):
        return nodes.nodes
    if not isinstance(nodes, Nodes):
        wanted = "nodes of a Graph, such as graph.nodes[rows] or graph.select(ids)"
        raise ValueError(f"expected {wanted}, not {type(nodes).__name__}")
    return nodes


def _feed(digest: Any, array: Array | None, dtype: str | None = None) -> None:
    """Add an array's length and values to a digest: as `dtype`, or else as text."""
    digest.update(f"[{None if array is None else len(array)}]".encode())
    if array is None:
        return
    for start in range(0, len(array), _HASHED_AT_ONCE):
        part = array[start : start + _HASHED_AT_ONCE]
        if dtype == "<f8":  # NaN has many bit patterns, and infinity is no value here
            part = np.where(np.isnan(part), np.inf, part)
        digest.update(np.ascontiguousarray(part, dtype) if dtype else ascii(part.tolist()).encode())
