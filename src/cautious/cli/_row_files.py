"""The ids, labels and cells of a file of nodes or events, before its columns are interpreted.

Column names are compared in a normal form, which `key_of` gives and which is called a header key
here. A plain "key" is a column, such as a device, whose shared values relate the rows.
"""

import gc
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._io.cells import Cells, Style
from .._io.label_rows import STATUS_KEYS, LabelReader, result_keys
from .._io.labels import Classes
from .._io.sources import Source
from .._io.table import Need, Table, key_of, keys_in, quoted
from .._io.vectors import component_names, vector_lengths
from .._utils.messages import warn

_ID_LIKE_NAME = re.compile(r"(\b|_)(?i:id|no|number)$|[a-z]I[dD]$")
_MIN_ROWS_FOR_ID = 20  # among fewer, all of a column's values may differ by chance
_TOTAL_WORDS = "total", "totals", "grand total", "sum"  # that start a spreadsheet's last row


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
    blank_label: Sequence[str] = ()
    no_quoting: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelledRows:
    """The rows of a file. `ids`, `labels` and `lines` have an entry for each."""

    has_ids: bool
    ids: list[str]  # as they are written, or row numbers from 1
    labels: list[Any]  # None where blank
    lines: list[int]
    cells: list[list[str]]  # of each row, or no rows unless they were to be kept
    column_names: dict[str, str]  # by header key


class RowFile(NamedTuple):
    """A file that has been read to its end."""

    table: Table
    rows: LabelledRows
    columns: list[Cells]  # all but the id, the label and those that are left out
    left_out: dict[str, str]  # the reason for each, by name
    categorical: set[str]  # the header keys of --categorical
    style: Style


def needed_column(files: GraphFiles, role: str) -> Need:
    """Return the need for the column that an option names, or that has the option's name."""
    return Need(f"--{role}", (getattr(files, role) or role,))


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Rows make no cycles, and looking for some takes a quarter of the time for a large file."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_garbage_collection()
def read_row_file(
    files: GraphFiles, needs: Sequence[Need], classes: Collection[Any], *, keeps_cells: bool
) -> RowFile:
    """Read `files.nodes`. `classes` are those of a saved model, which the labels may spell."""
    with Source(files.nodes, files.encoding, files.sheet, is_quoted=not files.no_quoting) as source:
        unread = {key for name in files.ignore for key in keys_in(name, ())}
        unread -= {key_of(files.id or "id"), key_of(files.label or "label"), *STATUS_KEYS}
        table = source.table(needs, lambda name: keeps_cells or key_of(name) not in unread)
        table.warn_of_rows_above()
        id_column = table.find(files.id or "id")
        label_column = table.find(files.label or "label")
        if files.label and label_column is None and "," in files.label:
            table.fail("--label lists several columns, but a node's label must be in one")
        if id_column is not None and id_column == label_column:
            table.fail("the id and the label cannot be one column")
        categorical = set(table.chosen(files.categorical))
        ignored = table.chosen(files.ignore)
        roles: dict[int | None, str] = {
            table.keys.index(header_key): "ignored" for header_key in ignored
        }
        roles |= {id_column: "the id", label_column: "the label"}
        for header_key in table.chosen(files.key):
            if role := roles.get(table.find(header_key)):
                table.fail(f"the column {quoted(header_key)} cannot be both a key and {role}")
        label_reader = LabelReader(blank_labels=files.blank_label, other_keys=ignored)
        rows = _read_rows(
            table, id_column, label_column, label_reader, Classes(table.name, classes)
        )
        ignored += result_keys(table.keys)

    id_and_label = id_column, label_column
    columns, left_out = split_columns(table, rows.cells, rows.lines, ignored, id_and_label)
    if not keeps_cells:
        rows.cells.clear()
    style = Style(files.decimal, files.date_order, table.delimiter)
    return RowFile(table, rows, columns, left_out, categorical, style)


def _read_rows(
    table: Table,
    id_column: int | None,
    label_column: int | None,
    label_reader: LabelReader,
    classes: Classes,
) -> LabelledRows:
    """Read every row with its id and label, and warn of what looks like a mistake."""
    position_of: dict[str, int] = {}
    labels = []
    lines: list[int] = []
    rows = []
    label_keys = {} if label_column is None else {table.keys[label_column]: "label"}
    read_keys = {*label_keys, *STATUS_KEYS, *result_keys(table.keys)}
    read_columns = {key: column for column, key in enumerate(table.keys) if key in read_keys}
    for position, cells in enumerate(table.rows(may_lack=label_column)):
        id = str(position + 1) if id_column is None else cells[id_column].strip()
        if not id:
            table.fail("the id is blank")
        first_position = position_of.setdefault(id, position)
        if first_position != position:
            table.fail(f"the id {quoted(id)} is on line {lines[first_position]} too")
        try:
            by_key = {key: cells[column] for key, column in read_columns.items()}
            given = label_reader.read(by_key, label_keys)
        except ValueError as error:
            table.fail(str(error))
        if given and len(given) > 1:
            table.fail("the row has several labels, but a node takes only one")
        labels.append(classes(given[0], table.line) if given else None)
        rows.append(cells)
        lines.append(table.line)
    if not rows:
        table.fail("there is no row below the header", table.header_line)

    last_id = rows[-1][id_column or 0]  # or the first cell, in a table without ids
    if key_of(last_id).rstrip(":") in _TOTAL_WORDS:
        warn(f"{table.name} line {lines[-1]}: the row looks like a total, but counts as a node")
    label_reader.finish(table.name, is_delimited=False)
    return LabelledRows(
        has_ids=id_column is not None,
        ids=list(position_of),
        labels=labels,
        lines=lines,
        cells=rows,
        column_names=table.names,
    )


def split_columns(
    table: Table,
    rows: Sequence[Sequence[str]],
    lines: Sequence[int],
    ignored: Collection[str] = (),
    id_and_label: Collection[int | None] = (),
) -> tuple[list[Cells], dict[str, str]]:
    """Return the columns to learn from, and for each column that is left out, the reason."""
    columns = []
    left_out = {}
    for position, cells in enumerate(zip(*rows, strict=True)):
        header_key = table.keys[position]
        name = table.header[position]
        if header_key in ignored:
            left_out[name] = "ignored"
        elif not header_key and any(cell.strip() for cell in cells):
            left_out[f"column {position + 1}"] = "ignored, having no name"
        elif header_key and position not in id_and_label:
            columns.append(Cells(table.name, name, cells, lines))
    return columns, left_out


def check_has_columns(table: Table, columns: list[Cells], names: Iterable[Any]) -> None:
    present = {key_of(column.name) for column in columns}
    names = list(names)
    for name, length in vector_lengths(names).items():
        if key_of(name) in present:
            present.update(map(key_of, component_names(name, length)))
    for name in names:
        if key_of(str(name)) not in present:
            table.fail(f"the model needs the column {quoted(name)}", table.header_line)


def warn_of_id_like_columns(columns: list[Cells], uses: dict[str, str]) -> None:
    for column in columns:
        may_be_id = uses[column.name] == "category" or _ID_LIKE_NAME.search(column.name)
        n_rows = len(column.cells)
        if may_be_id and n_rows >= _MIN_ROWS_FOR_ID and len(column.counts) == n_rows:
            warn(
                f"{column.file}: the column {quoted(column.name)} differs in every row; name it "
                "with --id if it identifies them, or with --ignore"
            )
