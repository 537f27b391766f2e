"""A graph and its labels, read from a file of nodes and perhaps a file of links."""

from argparse import Namespace
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._graph.graph import Graph, NodeTable, graph_of
from .._graph.keys import Key, read_key
from .._io.attributes import Attributes, Layout
from .._io.cells import Cells, Style, attributes_from_cells, key_series
from .._io.labels import Classes
from .._io.link_lists import read_link_file
from .._io.sources import Source, name_of
from .._io.table import Need, Table, clean_label, key_of, quoted
from .._io.vectors import as_whole_vectors
from .._protocol import GraphClassifier, GraphSchema
from .._utils.messages import warn
from .._utils.values import object_array
from ..kernels._structures import Floats
from ._arguments import flag_of
from ._row_files import (
    GraphFiles,
    LabelledRows,
    RowFile,
    check_has_columns,
    needed_column,
    read_row_file,
    warn_of_id_like_columns,
)

#: The options that mean something only with a file of links.
LINK_OPTIONS = "source", "target", "weight", "link_type", "undirected", "links_sheet"

_MOST_LINK_TYPES = 100  # with more, --link-type most likely names the wrong column


@dataclass(frozen=True, eq=False, kw_only=True)
class LinkedRecords(LabelledRows):
    """What was read. Without ids in the file, the graph's ids are positions from 0."""

    graph: Graph
    attributes: Attributes
    keys: dict[Any, Key]
    column_uses: dict[str, str]  # how each attribute column was used, by name
    unused_link_columns: list[str]
    link_notes: list[str]  # on how the links were read


class _LinkColumns(NamedTuple):
    """The positions of the columns that are read from a file of links."""

    source: int
    target: int
    weight: int | None
    link_type: int | None


class _Links(NamedTuple):
    matrices: Any  # as `Graph` takes them
    unused_columns: list[str]
    notes: list[str]


def graph_files(options: Namespace) -> GraphFiles:
    return GraphFiles(*(getattr(options, name) for name in GraphFiles._fields))


def read_graph(files: GraphFiles, model: GraphClassifier) -> LinkedRecords:
    """Read the files. A fitted model decides how columns, labels and link types are read."""
    schema = model._graph_schema()
    return graph_from(read_nodes(files, schema, keeps_cells=False), files, schema)


def saved_columns(schema: GraphSchema) -> dict[str, str]:
    """Return how a fitted model reads each attribute, by name. It keeps dates as numbers."""
    layout = schema.layout
    numbers = layout.numbers
    if numbers is None:
        numbers = (f"{schema.width:,} columns with no names",) if schema.width else ()
    names_by_use = {
        "number or date": numbers,
        "text": layout.texts,
        "category": layout.categories,
        "key": _saved_keys(schema),
    }
    uses = {str(name): use for use, names in names_by_use.items() for name in names}
    return as_whole_vectors(uses)


def _saved_link_types(schema: GraphSchema | None) -> set[Any]:
    """Return a fitted model's link types. Links without a type have the name None."""
    if schema is None:
        return set()
    return {name for name, direction in schema.channels if direction != "shared"}


def _saved_keys(schema: GraphSchema) -> list[Any]:
    """Return the keys that relate rows. One that did not help is left among the categories."""
    return [name for name, direction in schema.channels if direction == "shared"]


def _check_without_links(files: GraphFiles, schema: GraphSchema | None) -> None:
    for name in LINK_OPTIONS:
        if getattr(files, name):
            raise ValueError(f"{flag_of(name)} is for a file of links, so give LINKS")
    if _saved_link_types(schema):
        raise ValueError(
            f"{files.load} holds a model of a graph with links, so give NODES and LINKS"
        )
    if schema is None and not files.key:
        raise ValueError(
            "nothing relates the rows: give LINKS, or name columns whose values they share, such "
            "as --key device,card"
        )


# The file of nodes


def _needed_node_columns(files: GraphFiles, schema: GraphSchema | None) -> list[Need]:
    needs = []
    if files.id or files.links:
        needs.append(needed_column(files, "id"))
    if files.label or schema is None:
        needs.append(needed_column(files, "label"))
    needs += [Need("--key", (names,)) for names in files.key]
    if schema is not None and not needs:  # something must tell the header from a title
        needs = [Need("", (str(name),)) for name in _file_columns(schema.layout)]
    return needs


def _file_columns(layout: Layout) -> list[Any]:
    """Return the columns that any file for a model has. A vector may be one column, or several."""
    kinds = as_whole_vectors(dict.fromkeys(layout.names, ""))
    return [name for name, kind in kinds.items() if kind != "vector"]


def read_nodes(files: GraphFiles, schema: GraphSchema | None, *, keeps_cells: bool) -> RowFile:
    """Read the cells of the file of nodes."""
    if not files.links:
        _check_without_links(files, schema)
    needs = _needed_node_columns(files, schema)
    return read_row_file(files, needs, schema.classes if schema else (), keeps_cells=keeps_cells)


def graph_from(file: RowFile, files: GraphFiles, schema: GraphSchema | None) -> LinkedRecords:
    """Turn the cells of the file of nodes into attributes and keys, and read the links."""
    table, rows, columns = file.table, file.rows, file.columns
    categorical = file.categorical if schema else file.categorical | table.categories
    layout = schema.layout if schema else None
    if layout is not None:
        check_has_columns(table, columns, layout.names)

    key_names = _key_names(table, files, schema)
    plain_columns = [column for column in columns if key_of(column.name) not in key_names]
    attributes, uses = attributes_from_cells(
        plain_columns, len(rows.lines), categorical, file.style, layout
    )
    keys = _read_keys(columns, key_names, layout)
    key_columns = {name: key.column() for name, key in keys.items()}
    attributes = replace(attributes, others=attributes.others | key_columns)
    if not rows.has_ids and schema is None:
        warn_of_id_like_columns(plain_columns, uses)
    key_uses = {table.names[header_key]: "key" for header_key in key_names}

    nodes = NodeTable(object_array(rows.ids) if rows.has_ids else None, attributes, keys)
    links = _read_links(files, rows.ids, schema)
    return LinkedRecords(
        **vars(rows),
        graph=graph_of(nodes, links.matrices, not files.undirected),
        attributes=attributes,
        keys=keys,
        column_uses=uses | key_uses | file.left_out,
        unused_link_columns=links.unused_columns,
        link_notes=links.notes,
    )


def _key_names(table: Table, files: GraphFiles, schema: GraphSchema | None) -> dict[str, Any]:
    """Return the name that each key column has in the model, by header key."""
    chosen = table.chosen(files.key)
    if schema is None:
        return {header_key: table.names[header_key] for header_key in chosen}
    categories = {key_of(str(name)) for name in schema.layout.categories}
    for header_key in chosen:
        if header_key not in categories:
            raise ValueError(
                f"{files.load} was not fitted on the key {quoted(header_key)}; leave out --key, as "
                "a saved model knows its own, or leave out --load to fit a new one"
            )
    return {key_of(str(name)): name for name in _saved_keys(schema)}


def _read_keys(
    columns: list[Cells], key_names: dict[str, Any], layout: Layout | None
) -> dict[Any, Key]:
    column_of = {
        key_names[key_of(column.name)]: column
        for column in columns
        if key_of(column.name) in key_names
    }
    keys = {}
    for name in sorted(column_of, key=ascii):
        saved_values = layout.categories[name] if layout else ()
        keys[name] = read_key(key_series(column_of[name], saved_values), name)
    return keys


# The file of links


def _read_links(files: GraphFiles, ids: Sequence[str], schema: GraphSchema | None) -> _Links:
    if not files.links:
        return _Links(None, [], [])
    position_of = {id: position for position, id in enumerate(ids)}
    with Source(
        files.links, files.encoding, files.links_sheet, is_quoted=not files.no_quoting
    ) as source:
        needs = [needed_column(files, "source"), needed_column(files, "target")]
        table = read_link_file(source, needs, position_of)
        notes = []
        if not table.header_line:
            files = _with_numbered_columns(files)
            direction = f"each link runs from {files.source} to {files.target}"
            notes.append(f"{table.name} has no header, so {direction}")
        columns = _find_link_columns(table, files, schema)
        matrices = _read_link_rows(table, columns, files, position_of, _saved_link_types(schema))
    unused = [
        name for position, name in enumerate(table.header) if name and position not in columns
    ]
    return _Links(matrices, unused, notes)


def _with_numbered_columns(files: GraphFiles) -> GraphFiles:
    """Return the options for a file with no header, where "3" or "column3" names a column."""

    def full_name(name: str | None) -> str | None:
        return f"column{name}" if name and name.isdecimal() else name

    return files._replace(
        source=full_name(files.source or "1"),
        target=full_name(files.target or "2"),
        weight=full_name(files.weight),
        link_type=full_name(files.link_type),
    )


def _find_link_columns(table: Table, files: GraphFiles, schema: GraphSchema | None) -> _LinkColumns:
    """Find the columns, and check that they are those that a fitted model needs."""
    columns = _LinkColumns(
        source=table.position(files.source or "source"),
        target=table.position(files.target or "target"),
        weight=None if files.weight is None else table.position(files.weight),
        link_type=None if files.link_type is None else table.position(files.link_type),
    )
    saved_types = _saved_link_types(schema)
    if schema is not None and saved_types:
        was_typed = None not in saved_types
        is_typed = columns.link_type is not None
        if was_typed != is_typed:
            how = "with" if was_typed else "without"
            raise ValueError(f"{files.load} was fitted {how} --link-type, and needs the same here")
        if schema.is_weighted and columns.weight is None:
            raise ValueError(f"{files.load} was fitted on weighted links, so give --weight")
    used = [position for position in columns if position is not None]
    if len(set(used)) < len(used):
        table.fail("one column cannot be two of source, target, weight and link type")
    return columns


def _read_link_rows(
    table: Table,
    columns: _LinkColumns,
    files: GraphFiles,
    position_of: dict[str, int],
    saved_types: set[Any],
) -> Any:
    """Return a sparse (nodes, nodes) matrix, or a dict with one for each link type.

    Links to unknown nodes are dropped, with one warning.
    """
    source_column, target_column, weight_column, type_column = columns
    link_types = Classes(table.name, saved_types - {None})
    # Typed arrays, since a file may have many millions of links.
    ends = array("q")
    lines = array("q")
    links_of_type: defaultdict[Any, array[int]] = defaultdict(lambda: array("q"))
    weight_cells = []
    n_dropped = 0
    first_dropped = ""
    for row in table.rows():
        source = row[source_column].strip()
        target = row[target_column].strip()
        if not source or not target:
            table.fail("the source or the target is blank")
        if source not in position_of or target not in position_of:
            if n_dropped == 0:
                unknown = target if source in position_of else source
                problem = f"node {quoted(unknown)} is not in {name_of(files.nodes)}"
                first_dropped = f"{table.name} line {table.line}: {problem}"
            n_dropped += 1
            continue
        link_type = None if type_column is None else link_types.get(clean_label(row[type_column]))
        links_of_type[link_type].append(len(lines))
        if len(links_of_type) > _MOST_LINK_TYPES:
            table.fail(f"over {_MOST_LINK_TYPES} link types; is --link-type the right column?")
        ends.extend((position_of[source], position_of[target]))
        lines.append(table.line)
        if weight_column is not None:
            weight_cells.append(row[weight_column])
    if n_dropped and not lines:
        raise ValueError(f"{first_dropped}, and no link joins two of its nodes")
    if n_dropped:
        warn(f"{first_dropped}; dropped {n_dropped:,} such links in all")

    if weight_column is None:
        weights: Any = np.ones(len(lines), bool)  # a repeated link then still sums to True
    else:
        column = Cells(table.name, table.header[weight_column], weight_cells, lines)
        weights = _read_weights(column, Style(files.decimal, delimiter=table.delimiter))
    pairs = np.array(ends, np.int64).reshape(-1, 2)
    shape = len(position_of), len(position_of)
    matrices = {}
    for link_type in [*links_of_type, *saved_types] or [None]:
        links = np.array(links_of_type[link_type], np.int64)
        matrices[link_type] = sparse.coo_array((weights[links], pairs[links].T), shape=shape)
    return matrices.get(None, matrices)


def _read_weights(column: Cells, style: Style) -> Floats:
    weights = column.numbers(style, "a weight is a number")
    is_valid = weights >= 0  # false for a blank, which is NaN
    if not is_valid.all():
        column.fail(column.cells[is_valid.argmin()], "is blank or negative; a weight is 0 or more")
    return weights
