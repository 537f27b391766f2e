"""Linked records, and views of some of them."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy import sparse

from .._io.attributes import Attributes, dates_of, read_attributes, read_column
from .._io.frames import Frame, is_frame, read_frame, read_records
from .._io.table import listed
from .._utils.messages import warn
from .._utils.values import plain
from ..kernels import _checks
from ..kernels._structures import Array, Int64s, Links
from .ids import Ids, id_array, warn_if_reordered
from .keys import Key
from .links import Channel, LinkType, read_links, to_matrix


class NodeTable(NamedTuple):
    ids: Array | None
    attributes: Attributes
    keys: dict[Any, Key]


def read_table(table: Any, keys: Any, id: Any) -> NodeTable:
    frame = _read_frame(table)
    is_one = isinstance(keys, str | bytes) or not isinstance(keys, Iterable)
    names = [] if keys is None else [keys] if is_one else [*map(plain, keys)]
    for name in names:
        _check_name(name, "keys", frame)
    for name, times in Counter(names).most_common(1):
        if times > 1:
            raise ValueError(f"keys has {name!r} {times} times")
    columns, ids = dict(frame.columns), None
    if id is not None:
        _check_name(id, "id", frame)
        if id in names:
            raise ValueError(f"{id!r} is the id, which no two rows share, so it cannot be a key")
        ids = id_array(columns.pop(id).values, f"the column {id!r}")
    found = {name: Key.of(columns[name], name) for name in sorted(names, key=ascii)}
    read = (
        (name, found[name].column() if name in found else read_column(series, name))
        for name, series in columns.items()
    )
    attributes = Attributes.of_columns(read, len(frame), dates_of(frame))
    return NodeTable(ids, read_attributes(attributes), found)


def _read_frame(table: Any) -> Frame:
    if is_frame(table):
        return read_frame(table, "table")
    wanted = "table must be a pandas, polars or pyarrow table, or a list of dicts"
    if not isinstance(table, list | tuple):
        advice = "; call its collect()" * hasattr(table, "collect")
        raise ValueError(f"{wanted}, not {type(table).__name__}{advice}")
    for place, row in enumerate(table):
        if not isinstance(row, Mapping):
            raise ValueError(f"{wanted}, but row {place} is a {type(row).__name__}")
    return read_records(table, "table")


def _check_name(name: Any, argument: str, frame: Frame) -> None:
    if type(name).__hash__ is None:
        raise ValueError(f"{argument} takes the name of a column, not a {type(name).__name__}")
    if name not in frame.columns:
        close = get_close_matches(str(name), [*map(str, frame.columns)], 1)
        advice = f"did you mean {close[0]!r}?" if close else f"it has {listed([*frame.columns])}"
        raise ValueError(f"{argument} names {name!r}, but the table has no such column; {advice}")


_CHUNK = 2**20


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
    _types: dict[Any, LinkType]
    _attributes: Attributes
    _keys: Mapping[Any, Key] = MappingProxyType({})
    _id_column: Any = None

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
        names = None if ids is None else Ids.read(ids)
        if names is not None and n_rows not in (None, names.n):
            raise ValueError(f"lengths differ: ids has {names.n}, features has {n_rows} rows")
        if names is not None and names.values is not None:
            warn_if_reordered(features, names.values, "features")
        names, types = read_links(links, weights, names, n_rows, directed)
        attributes = attributes or Attributes.of_columns([], names.n)
        vars(self).update(_ids=names, _types=types, _attributes=attributes)

    @classmethod
    def from_table(
        cls, table: Any, *, keys: Any = (), id: Any = None, links: Any = None, directed: bool = True
    ) -> "Graph":
        """A table's rows as nodes, related wherever they share the value of a key.

        Time and memory are linear in the rows, however many share a value.

        Parameters
        ----------
        table
            A pandas, polars or pyarrow table, or a list of dicts. Every column but `id` is a
            feature, so leave the labels out.
        keys : name or sequence of names
            Columns such as a device, a card or an address. Each is a link type of its own, so the
            same value in two of them relates nothing. Nor does a blank: None, NaN, or a string of
            white space alone.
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
        """The nodes, links, direction and ``"weight"`` attributes of a networkx graph.

        The rows of `features` are in the order of ``g.nodes``, unless it is a pandas DataFrame or
        Series whose index is those nodes.

        Examples
        --------
        >>> import networkx
        >>> Graph.from_networkx(networkx.karate_club_graph())
        <Graph of 34 nodes and 78 links>
        """
        if not hasattr(g, "is_directed"):
            raise ValueError(f"g must be a networkx graph, not {type(g).__name__}")
        ids, edges = list(g), list(g.edges(data="weight"))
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
        """The nodes with these ids, in this order."""
        wanted = id_array(ids, "ids")
        rows = self._ids.find(wanted)
        for stranger in wanted[rows < 0][:1].tolist():
            raise ValueError(f"{stranger!r} is not the id of a node in this graph")
        return Nodes(self, rows)

    def __repr__(self) -> str:
        n_links = sum(
            len(links.outgoing.indices) // (2 if links.incoming is None else 1)
            for links in self._types.values()
        )
        parts = [f"{self._ids.n:,} nodes", *[f"{n_links:,} links"] * bool(self._types)]
        parts += [f"{len(self._keys)} key{'s' * (len(self._keys) > 1)}"] * bool(self._keys)
        return f"<Graph of {', '.join(parts[:-1])} and {parts[-1]}>"

    @cached_property
    def _fingerprint(self) -> str:
        """A digest of the content, by which a model knows the graph that it was fitted on."""
        ids, types, attributes = self._ids, self._types, self._attributes
        digest = hashlib.sha256(f"{ids.n}".encode())
        are_integers = ids.values is not None and ids.values.dtype != object
        _feed(digest, ids.values, "<i8" if are_integers else None)
        for name in sorted(types, key=ascii):
            digest.update(ascii(name).encode())
            for part, dtype in zip(types[name].outgoing, ("<i8", "<i4", "<f8"), strict=True):
                _feed(digest, part, dtype)
        numbers, names = attributes.numbers, attributes.names
        if names:  # named columns are matched by name, so their order is not content
            order = np.argsort([ascii(name) for name in names])
            numbers, names = numbers[:, order].sorted_indices(), tuple(names[i] for i in order)
        digest.update(ascii((numbers.shape[1], names)).encode())
        _feed(digest, numbers.indptr, "<i8")
        _feed(digest, numbers.indices, "<i4")
        _feed(digest, numbers.data, "<f8")
        for name in sorted(attributes.others, key=ascii):
            digest.update(ascii(name).encode())
            if key := self._keys.get(name):
                _feed(digest, key.codes, "<i4")
            _feed(digest, (key or attributes.others[name]).values)
        return digest.hexdigest()

    @property
    def _channels(self) -> list[Channel]:
        names = sorted(self._types, key=ascii)
        listed = [channel for name in names for channel in self._types[name].channels(name)]
        return listed + [Channel(name, "shared") for name in self._keys]

    def _relations(self, channels: Sequence[Channel]) -> list[Links | Key]:
        """The links or the key of channels that were named for this graph, or for another."""
        keys = {name for name, direction in channels if direction == "shared"}
        wanted = {channel.link_type for channel in channels} - keys
        for name in sorted(keys - self._keys.keys(), key=ascii):
            raise ValueError(
                f"the model was fitted on the key {name!r}, but this graph has "
                f"{list(self._keys) or 'no keys'}; name it in Graph.from_table(keys=...)"
            )
        for name in sorted(wanted - self._types.keys(), key=ascii):
            what = "links without a type" if name is None else f"the link type {name!r}"
            raise ValueError(
                f"the model was fitted on {what}, but this graph has {list(self._types)}; "
                "give an empty list for a type that has no links"
            )
        if unused := [name for name in self._types if name not in wanted]:
            warn(f"ignoring the link types {unused}, which the model was not fitted on")
        if unused := [name for name in self._keys if name not in keys]:
            warn(f"ignoring the keys {unused}, which the model was not fitted on")
        return [
            self._keys[name] if direction == "shared" else self._types[name].links(direction)
            for name, direction in channels
        ]

    def _links(self, channels: Sequence[Channel]) -> list[Links]:
        """As `_relations`, with links listed for each key."""
        return [own.links if isinstance(own, Key) else own for own in self._relations(channels)]


class Nodes(_Immutable):
    """Some of a graph's nodes: the `X` that models and scikit-learn's tools take.

    Get one from `Graph.nodes` or `Graph.select`, and index it with positions, a slice or a mask.
    It keeps the whole graph, so splitting nodes cuts no link.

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


def link_matrices(graph: Graph, largest: int = _checks.MAX_INT32) -> list[sparse.csr_array]:
    """The outgoing links of each type, and links for keys' values of at most `largest` rows."""
    listed = [links.outgoing for links in graph._types.values()]
    shared = [key.without_values_over(largest).links for key in graph._keys.values()]
    return [*map(to_matrix, listed + shared)]


def graph_of(records: NodeTable, links: Any, directed: bool, id_column: Any = None) -> Graph:
    """With keys, `links` may be None, and the graph then has no other link type."""
    ids, attributes, keys = records
    try:
        graph = Graph([] if links is None else links, attributes, ids=ids, directed=directed)
    except ValueError as error:  # a table names a column of ids
        raise ValueError(str(error).replace("pass ids=", "pass id=")) from None
    types = {} if keys and links is None else graph._types
    for name in keys.keys() & types.keys():
        raise ValueError(f"{name!r} is both a key and a link type; rename one")
    if keys:
        vars(graph).update(_types=types, _keys=keys)
    if id_column is not None:
        vars(graph).update(_id_column=id_column)
    return graph


def as_nodes(nodes: Any) -> Nodes:
    """What a model takes as `X`."""
    if isinstance(nodes, Graph):
        return nodes.nodes
    if not isinstance(nodes, Nodes):
        wanted = "nodes of a Graph, such as graph.nodes[rows] or graph.select(ids)"
        raise ValueError(f"expected {wanted}, not {type(nodes).__name__}")
    return nodes


def _feed(digest: Any, array: Array | None, dtype: str | None = None) -> None:
    """An array's content, whatever its width, without a copy of the whole."""
    digest.update(f"[{None if array is None else len(array)}]".encode())
    if array is None:
        return
    for start in range(0, len(array), _CHUNK):
        part = array[start : start + _CHUNK]
        if dtype == "<f8":  # NaN has many bit patterns, and infinity is no value here
            part = np.where(np.isnan(part), np.inf, part)
        digest.update(np.ascontiguousarray(part, dtype) if dtype else ascii(part.tolist()).encode())
