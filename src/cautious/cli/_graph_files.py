"""A graph and its labels, from a file of nodes and perhaps a file of links."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._graph.graph import Graph, NodeTable, graph_of
from .._graph.keys import Key
from .._io.attributes import Attributes, Layout
from .._io.cells import Cells, Style, read_attributes, read_key
from .._io.labels import Classes, labels_in, review
from .._io.link_lists import read_link_file
from .._io.sources import Source, name_of
from .._io.table import Need, Table, clean_label, key_of, quoted
from .._protocol import GraphClassifier, GraphSchema
from .._utils.messages import warn
from .._utils.values import object_array

_MOST_TYPES = 100
_LIKE_AN_ID = re.compile(r"(\b|_)(?i:id|no|number)$|[a-z]I[dD]$")
_FEWEST_IDS = 20  # rows, among which all values may differ by chance
LINK_OPTIONS = "source", "target", "weight", "link_type", "undirected", "links_sheet"


class GraphFiles(NamedTuple):
    """The files, and how to read them. The fields are the command's options."""

    nodes: str
    links: str | None
    load: str | None = None
    encoding: str = "utf-8"
    id: str | None = None
    label: str | None = None
    source: str | None = None
    target: str | None = None
    weight: str | None = None
    link_type: str | None = None
    undirected: bool = False
    categorical: Sequence[str] = ()
    ignore: Sequence[str] = ()
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None
    links_sheet: str | None = None
    key: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Linked:
    ids: list[str]  # as they are written; without a column of them, the graph has positions
    labels: list[Any]  # None where blank
    lines: list[int]
    attributes: Attributes
    graph: Graph
    uses: dict[str, str]  # how each attribute column was used
    unused: list[str]  # columns of the links file
    notes: list[str]  # on how the links were read
    names: dict[str, str]  # of the nodes' columns, by key
    rows: list[list[str]]  # the nodes' cells, if they were to be kept
    has_ids: bool
    keys: dict[Any, Key]


def _needs(files: GraphFiles, *columns: str) -> list[Need]:
    return [Need(f"--{column}", (getattr(files, column) or column,)) for column in columns]


def read_graph(files: GraphFiles, model: GraphClassifier, *, keeps_cells: bool = False) -> Linked:
    """A fitted model decides how columns, labels and link types are read."""
    fitted = model._graph_schema()
    _check_links(files, fitted)
    needs = _needs(files, *["id"] * bool(files.id or files.links))
    needs += _needs(files, *["label"] * bool(files.label or not fitted))
    needs += [Need("--key", (names,)) for names in files.key]
    if fitted and not needs:  # something must tell the header from a title
        needs = [Need("", (str(name),)) for name in fitted.layout.names]
    with Source(files.nodes, files.encoding, files.sheet) as source:
        return _read_graph(source.table(needs), files, fitted, keeps_cells=keeps_cells)


def _check_links(files: GraphFiles, fitted: GraphSchema | None) -> None:
    if files.links:
        return
    for name in LINK_OPTIONS:
        if getattr(files, name):
            raise ValueError(f"--{name.replace('_', '-')} is for a file of links, so give LINKS")
    if fitted and _saved_types(fitted):
        raise ValueError(
            f"{files.load} holds a model of a graph with links, so give NODES and LINKS"
        )
    if not fitted and not files.key:
        raise ValueError(
            "nothing relates the rows: give LINKS, or name columns whose values they share, such "
            "as --key device,card"
        )


def _saved_types(fitted: GraphSchema) -> set[Any]:
    return {name for name, direction in fitted.channels if direction != "shared"}


def _saved_keys(fitted: GraphSchema) -> list[Any]:
    """A key that did not help as links is left among the model's categories."""
    return [name for name, direction in fitted.channels if direction == "shared"]


def saved_columns(fitted: GraphSchema) -> dict[str, str]:
    """How a fitted model reads each attribute. It keeps dates as numbers."""
    keys = _saved_keys(fitted)
    numbers, texts, categories = fitted.layout
    if numbers is None:
        numbers = (f"{fitted.width:,} columns with no names",) * bool(fitted.width)
    kinds = {"number or date": numbers, "text": texts, "category": categories, "key": keys}
    return {str(name): kind for kind, names in kinds.items() for name in names}


def _read_graph(
    table: Table, files: GraphFiles, fitted: GraphSchema | None, *, keeps_cells: bool
) -> Linked:
    table.warn_of_rows_above()
    id, label = table.find(files.id or "id"), table.find(files.label or "label")
    if id == label is not None:
        table.fail("the id and the label cannot be one column")
    categorical, ignored = {*table.chosen(files.categorical)}, table.chosen(files.ignore)
    roles = {table.find(key): "ignored" for key in ignored} | {id: "the id", label: "the label"}
    for key in table.chosen(files.key):
        if role := roles.get(table.find(key)):
            table.fail(f"the column {quoted(key)} cannot be both a key and {role}")
    categorical |= set() if fitted else table.categories
    classes = Classes(table.name, fitted.classes if fitted else ())
    position_of: dict[str, int] = {}
    rows: list[list[str]] = []
    lines: list[int] = []
    labels = []
    for row in table.rows(may_lack=label):
        if not (node := str(len(rows) + 1) if id is None else row[id].strip()):
            table.fail("the id is blank")
        if position_of.setdefault(node, len(rows)) != len(rows):
            table.fail(f"the id {quoted(node)} is on line {lines[position_of[node]]} too")
        try:
            given = None if label is None else labels_in(row[label], are_tags=False)
        except ValueError as error:
            table.fail(str(error))
        if given and given[1:]:
            table.fail("the row has several labels, but a node takes only one")
        labels.append(classes(given[0], table.line) if given else None)
        rows.append(row)
        lines.append(table.line)
    if not rows:
        table.fail("there is no row below the header", table.header_line)
    if key_of(rows[-1][id or 0]).rstrip(":") in ("total", "totals", "grand total", "sum"):
        warn(f"{table.name} line {lines[-1]}: the row looks like a total, but counts as a node")
    counts = Counter(str(own) for own in labels if own is not None)
    review(table.name, counts, len(rows), is_delimited=False)

    left_out, columns = {}, []
    for position, cells in enumerate(zip(*rows, strict=True)):
        key, name = table.keys[position], table.header[position]
        if key in ignored:
            left_out[name] = "ignored"
        elif not key and any(cell.strip() for cell in cells):
            left_out[f"column {position + 1}"] = "ignored, having no name"
        elif key and position not in (id, label):
            columns.append(Cells(table.name, name, cells, lines))
    rows = rows if keeps_cells else []
    layout = fitted.layout if fitted else None
    for name in layout.names if layout else ():
        if key_of(str(name)) not in {key_of(column.name) for column in columns}:
            table.fail(f"the model needs the column {quoted(name)}", table.header_line)
    named = _key_names(table, files, fitted)
    others = [column for column in columns if key_of(column.name) not in named]
    style = Style(files.decimal, files.date_order, table.delimiter)
    attributes, uses = read_attributes(others, len(lines), categorical, style, layout)
    keys = _read_keys(columns, named, layout)
    shared = {name: key.column() for name, key in keys.items()}
    attributes = replace(attributes, others=attributes.others | shared)
    if id is None and not fitted:
        _warn_if_ids(others, uses)
    ids = list(position_of)
    records = NodeTable(None if id is None else object_array(ids), attributes, keys)
    links, unused, notes = None, list[str](), list[str]()
    if files.links:
        with Source(files.links, files.encoding, files.links_sheet) as source:
            pairs = read_link_file(source, _needs(files, "source", "target"), position_of)
            files, notes = (files, []) if pairs.header_line else _without_header(pairs, files)
            links, unused = _read_links(pairs, files, position_of, fitted)
    graph = graph_of(records, links, not files.undirected)
    uses |= {table.names[key]: "key" for key in named} | left_out
    return Linked(
        ids,
        labels,
        lines,
        attributes,
        graph,
        uses,
        unused,
        notes,
        table.names,
        rows,
        id is not None,
        keys,
    )


def _key_names(table: Table, files: GraphFiles, fitted: GraphSchema | None) -> dict[str, Any]:
    """The name that each key column has in the model, by the form in which names are compared."""
    given = table.chosen(files.key)
    if not fitted:
        return {key: table.names[key] for key in given}
    for key in {*given} - {key_of(str(name)) for name in fitted.layout.categories}:
        raise ValueError(
            f"{files.load} was not fitted on the key {quoted(key)}; leave out --key, as a saved "
            "model knows its own, or leave out --load to fit a new one"
        )
    return {key_of(str(name)): name for name in _saved_keys(fitted)}


def _read_keys(
    columns: list[Cells], named: dict[str, Any], layout: Layout | None
) -> dict[Any, Key]:
    cells = {named[key_of(own.name)]: own for own in columns if key_of(own.name) in named}
    return {
        name: Key.of(read_key(cells[name], layout.categories[name] if layout else ()), name)
        for name in sorted(cells, key=ascii)
    }


def _warn_if_ids(columns: list[Cells], uses: dict[str, str]) -> None:
    for column in columns:
        is_likely = uses[column.name] == "category" or _LIKE_AN_ID.search(column.name)
        if is_likely and len(column.counts) == len(column.cells) >= _FEWEST_IDS:
            warn(
                f"{column.file}: the column {quoted(column.name)} differs in every row; name it "
                "with --id if it identifies them, or with --ignore"
            )


def _without_header(table: Table, files: GraphFiles) -> tuple[GraphFiles, list[str]]:
    """A column is then named by its place, as column3 or 3."""
    named = files.source or "1", files.target or "2", files.weight, files.link_type
    source, target, weight, kind = (f"column{n}" if n and n.isdecimal() else n for n in named)
    note = f"{table.name} has no header, so each link runs from {source} to {target}"
    return files._replace(source=source, target=target, weight=weight, link_type=kind), [note]


def _read_links(
    table: Table, files: GraphFiles, position_of: dict[str, int], fitted: GraphSchema | None
) -> tuple[Any, list[str]]:
    """The links, as `Graph` takes them, and the columns that were not used."""
    ends = [table.position(getattr(files, end) or end) for end in ("source", "target")]
    weight = None if files.weight is None else table.position(files.weight)
    kind = None if files.link_type is None else table.position(files.link_type)
    saved = _saved_types(fitted) if fitted else set()
    if saved and (None in saved) != (kind is None):
        need = "without" if None in saved else "with"
        raise ValueError(f"{files.load} was fitted {need} --link-type, and needs the same here")
    if fitted and saved and fitted.is_weighted and weight is None:
        raise ValueError(f"{files.load} was fitted on weighted links, so give --weight")
    roles = [position for position in (*ends, weight, kind) if position is not None]
    if len({*roles}) < len(roles):
        table.fail("one column cannot be two of source, target, weight and link type")
    types = Classes(table.name, saved - {None})
    pairs, lines, cells = array("q"), array("q"), []
    members: defaultdict[Any, array[int]] = defaultdict(lambda: array("q"))
    n_dropped, first_dropped = 0, ""
    for row in table.rows():
        nodes = [row[end].strip() for end in ends]
        if not all(nodes):
            table.fail("the source or the target is blank")
        if strangers := [node for node in nodes if node not in position_of]:
            problem = f"node {quoted(strangers[0])} is not in {name_of(files.nodes)}"
            first_dropped = first_dropped or f"{table.name} line {table.line}: {problem}"
            n_dropped += 1
            continue
        members[None if kind is None else types.get(clean_label(row[kind]))].append(len(lines))
        if len(members) > _MOST_TYPES:
            table.fail(f"over {_MOST_TYPES} link types; is --link-type the right column?")
        pairs.extend(position_of[node] for node in nodes)
        lines.append(table.line)
        if weight is not None:
            cells.append(row[weight])
    if n_dropped and not lines:
        raise ValueError(f"{first_dropped}, and no link joins two of its nodes")
    if n_dropped:
        warn(f"{first_dropped}; dropped {n_dropped:,} such links in all")

    values, style = None, Style(files.decimal, delimiter=table.delimiter)
    if weight is not None:
        values = _weights(Cells(table.name, table.header[weight], cells, lines), style)
    all_pairs, links = np.array(pairs, np.int64).reshape(-1, 2), {}
    for name in [*members, *saved] or [None]:
        own = np.array(members[name], np.int64)
        data = np.ones(len(own), bool) if values is None else values[own]  # True repeats as True
        links[name] = sparse.coo_array((data, all_pairs[own].T), shape=(len(position_of),) * 2)
    unused = [name for i, name in enumerate(table.header) if name and i not in roles]
    return links.get(None, links), unused


def _weights(column: Cells, style: Style) -> Any:
    values = column.numbers(style, "a weight is a number")
    for row in np.flatnonzero(~(values >= 0))[:1]:
        column.fail(column.cells[row], "is blank or negative; a weight is 0 or more")
    return values
