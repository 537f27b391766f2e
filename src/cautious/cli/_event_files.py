"""Events and their labels, read from a file with a time in each row, and from related tables."""

from argparse import Namespace
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._io.cells import Cells, Style, number_in, read_as, read_key
from .._io.frames import Frame, Series, seconds_of
from .._io.sources import Source
from .._io.table import Need, key_of, listed, quoted
from ..kernels._structures import Floats
from ._arguments import flag_of
from ._graph_files import LINK_OPTIONS
from ._row_files import (
    GraphFiles,
    LabelledRows,
    RowFile,
    check_has_columns,
    needed_column,
    read_row_file,
    split_columns,
    warn_of_id_like_columns,
)

_FORMS = {
    "number": "plain numbers",
    "local": "dates with no time zone",
    "zoned": "dates with a time zone",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Events(LabelledRows):
    """What was read. Names are spelled as a saved model has them, or else as in the file."""

    table: Frame  # without the id and the label
    time: Any  # the name of the column
    keys: list[Any]
    seconds: Floats  # each row's time
    time_form: str  # "number", "local" or "zoned"
    related: dict[str, Frame]
    column_uses: dict[str, str]  # how each column was used, by name
    related_uses: dict[str, dict[str, str]]  # the same for each related table


class _Columns(NamedTuple):
    """One table's columns, as a model takes them."""

    frame: Frame
    uses: dict[str, str]
    time_form: str  # empty if the table has no time


def read_events(options: Namespace, model: Any = None, *, keeps_cells: bool = False) -> Events:
    """Read the files of `nodes` or `evaluate`. A fitted model decides how columns are read."""
    saved = model if model is not None and model.__sklearn_is_fitted__() else None
    values: dict[str, Any] = {"nodes": getattr(options, "file", None)} | vars(options)
    files = GraphFiles(*(values[name] for name in GraphFiles._fields))
    _refuse_links(files)
    needs = [needed_column(files, "id")] if files.id else []
    if files.label or saved is None:
        needs.append(needed_column(files, "label"))
    if saved is None:
        needs.append(Need("--time", (options.time,)))
    else:
        needs += [Need("", (str(name),)) for name in (saved.time, *saved.keys)]
    needs += [Need("--key", (names,)) for names in files.key]
    classes = saved.classes_.tolist() if saved else ()
    file = read_row_file(files, needs, classes, keeps_cells=keeps_cells)
    return events_from(file, options, saved)


def events_from(file: RowFile, options: Namespace, saved: Any = None) -> Events:
    """Turn the cells of a file into a table of events, and read the related tables."""
    table = file.table
    time, keys = _time_and_keys(file, options, saved)
    kinds = saved._columns() if saved else dict.fromkeys(keys, "key") | {time: "time"}
    check_has_columns(table, file.columns, [name for name in kinds if kinds[name] != "unused"])
    categorical = file.categorical | table.categories
    main = _read_columns(file.columns, kinds, categorical, file.style, is_saved=saved is not None)
    if not file.rows.has_ids and saved is None:
        plain_columns = [column for column in file.columns if column.name not in kinds]
        warn_of_id_like_columns(plain_columns, main.uses)

    related = {}
    for name, path in _related_paths(options, saved).items():
        related[name] = _read_related(path, name, time, keys, options, saved)
        if (form := related[name].time_form) not in ("", main.time_form):
            raise ValueError(
                f"{path} has its times as {_FORMS[form]}, and {table.name} as "
                f"{_FORMS[main.time_form]}; write them in one way"
            )
    return Events(
        **vars(file.rows),
        table=main.frame,
        time=time,
        keys=keys,
        seconds=main.frame.columns[time].values,
        time_form=main.time_form,
        related={name: columns.frame for name, columns in related.items()},
        column_uses=main.uses | file.left_out,
        related_uses={name: columns.uses for name, columns in related.items()},
    )


def _refuse_links(files: GraphFiles) -> None:
    if files.links:
        raise ValueError(
            "events in time take no LINKS: relate the rows with --key, or give another table with "
            "--related"
        )
    for name in LINK_OPTIONS:
        if getattr(files, name):
            raise ValueError(f"{flag_of(name)} is for a file of links, and not for events in time")


def _time_and_keys(file: RowFile, options: Namespace, saved: Any) -> tuple[Any, list[Any]]:
    """Return the names of the time and the keys. Any option must agree with a saved model."""
    table = file.table
    chosen = list(dict.fromkeys(table.chosen(options.key)))
    if saved is not None:
        for flag, given, names in (
            ("--time", [key_of(options.time)] if options.time else [], [saved.time]),
            ("--key", chosen, saved.keys),
        ):
            if not set(given) <= {key_of(str(name)) for name in names}:
                raise ValueError(
                    f"{options.load} was fitted with {flag} {listed(names)}; leave out {flag}, as "
                    "a saved model knows its own, or leave out --load to fit a new one"
                )
        return saved.time, list(saved.keys)
    time = table.header[table.position(options.time)]
    if key_of(time) in chosen or all(column.name != time for column in file.columns):
        problem = "is the time, so it cannot be a key, the id, the label or ignored"
        table.fail(f"the column {quoted(time)} {problem}", table.header_line)
    return time, [table.names[header_key] for header_key in chosen]


def _read_columns(
    columns: Sequence[Cells],
    kinds: Mapping[Any, str],
    categorical: Collection[str],
    style: Style,
    *,
    is_saved: bool,
) -> _Columns:
    """Read each column as its entry in `kinds`. For a new model, the cells decide the others."""
    names = {key_of(str(name)): name for name in kinds}
    name_of = {column: names.get(key_of(column.name), column.name) for column in columns}
    style = style.shown_by([column for column in columns if kinds.get(name_of[column]) != "key"])
    series = {}
    uses = {}
    time_form = ""
    for column, name in name_of.items():
        if name in kinds:
            kind = kinds[name]
        elif is_saved:
            kind = "not in the model"
        else:
            kind = column.kind(style, is_category=key_of(column.name) in categorical)
        uses[column.name] = kind
        if kind == "time":
            seconds, time_form = read_time(column, style)
            series[name] = Series(seconds, "number" if time_form == "number" else "date")
        elif kind == "key":
            series[name] = read_key(column)
        elif kind not in ("empty", "unused", "not in the model"):
            series[name] = read_as(column, kind, style)
    return _Columns(Frame(series, len(columns[0].cells)), uses, time_form)


def read_time(column: Cells, style: Style) -> tuple[Floats, str]:
    """Return each row's time in seconds, and whether they are "number", "local" or "zoned"."""
    if number_in(column.cells[0], style.mark or ".") is not None and not column.is_mostly_dates:
        seconds = column.numbers(style, "correct it, as every row needs a time")
        if np.isnan(seconds).any():
            column.fail(column.cells[np.isnan(seconds).argmax()], "is no time; every row needs one")
        return seconds, "number"
    seconds_by_cell = {}
    is_zoned = None
    for cell in column.counts:
        moment = column.date(cell, style, is_needed=True)
        assert moment is not None
        if is_zoned is None:
            is_zoned = moment.tzinfo is not None
        elif is_zoned != (moment.tzinfo is not None):
            has = "has no time zone" if is_zoned else "has a time zone"
            column.fail(cell, f"{has}, unlike line {column.lines[0]}; give all or none a zone")
        seconds_by_cell[cell] = seconds_of(moment)
    seconds = np.array([seconds_by_cell[cell] for cell in column.cells], np.float64)
    return seconds, "zoned" if is_zoned else "local"


# Related tables


def _related_paths(options: Namespace, saved: Any) -> dict[str, str]:
    """Return the files of --related by name, which is the file's without its extension."""
    paths: dict[str, str] = {}
    for path in options.related:
        if path == "-":
            raise ValueError("--related needs the name of a file")
        name = Path(path.removesuffix(".gz")).stem
        if name in paths:
            raise ValueError(f"--related names two tables {quoted(name)}; rename one of the files")
        if saved is not None and name not in saved._related_names():
            names = listed(saved._related_names()) or "none"
            raise ValueError(
                f"{options.load} was not fitted with a related table {quoted(name)}; it has "
                f"{names}, and a table has the name of its file"
            )
        paths[name] = path
    return paths


def _read_related(
    path: str, name: str, time: Any, keys: Sequence[Any], options: Namespace, saved: Any
) -> _Columns:
    with Source(path, options.encoding, None) as source:
        table = source.table([Need("--key", tuple(map(str, keys)))])
        table.warn_of_rows_above()
        rows = []
        lines = []
        for cells in table.rows():
            rows.append(cells)
            lines.append(table.line)
    if not rows:
        table.fail("there is no row below the header", table.header_line)
    columns, left_out = split_columns(table, rows, lines)
    if saved is None:
        kinds = dict.fromkeys(keys, "key") | {time: "time"}
    else:
        kinds = saved._columns(name)
        check_has_columns(table, columns, [name for name in kinds if kinds[name] != "unused"])
    style = Style(options.decimal, options.date_order, table.delimiter)
    read = _read_columns(columns, kinds, table.categories, style, is_saved=saved is not None)
    return read._replace(uses=read.uses | left_out)
