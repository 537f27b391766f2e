"""Events and their labels, read from a file with a time in each row, and from related tables."""

import re
from argparse import Namespace
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._io.cells import Cells, Style, key_series, number_in, read_as
from .._io.frames import Frame, Series
from .._io.later_rows import later_column
from .._io.sources import Source
from .._io.table import Need, key_of, listed, quoted
from .._io.times import FORM_NAMES, Form, Times, read_duration, read_times, units_per_second
from .._io.vectors import as_whole_vectors, vector_lengths
from .._utils.messages import printable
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

#: Numbers such as a spreadsheet's serial dates may be times too, if their name says so.
_TIME_NAME = re.compile(
    r"(?:^|[\W_])(?i:date|datetime|time|timestamp|day|step)$|[a-z](?:Date|Time)$"
)
_PLAIN_DELAY = re.compile(r"[0-9]+(\.[0-9]+)?")


@dataclass(frozen=True, eq=False, kw_only=True)
class Events(LabelledRows):
    """What was read. Names are spelled as a saved model has them, or else as in the file."""

    table: Frame  # without the id and the label
    time: Any  # the name of the column
    keys: list[Any]
    seconds: Floats  # each row's time
    time_form: Form
    label_delay: str | float | None  # of --label-delay, as `EventClassifier` takes it
    related: dict[str, Frame]
    column_uses: dict[str, str]  # how each column was used, by name
    related_uses: dict[str, dict[str, str]]  # the same for each related table


class _Columns(NamedTuple):
    """One table's columns, as a model takes them."""

    frame: Frame
    uses: dict[str, str]
    times: Times | None  # None if the table has no time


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
        needs += [Need("", (str(name),)) for name in (saved.time, *_saved_keys(saved))]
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
    main = _read_columns(
        file.columns, kinds, categorical, file.style, saved._notations() if saved else None
    )
    if not file.rows.has_ids and saved is None:
        plain_columns = [column for column in file.columns if column.name not in kinds]
        warn_of_id_like_columns(plain_columns, main.uses)

    assert main.times is not None

    related = {}
    for name, path in _related_paths(options, saved).items():
        related[name] = _read_related(path, name, time, keys, options, saved)
        if (times := related[name].times) and times.form != main.times.form:
            raise ValueError(
                f"each time in {path} {FORM_NAMES[times.form]}, but each in {table.name} "
                f"{FORM_NAMES[main.times.form]}; write them all in one way"
            )
    return Events(
        **vars(file.rows),
        table=main.frame,
        time=time,
        keys=keys,
        seconds=main.times.seconds,
        time_form=main.times.form,
        label_delay=read_delay_option(options.label_delay, main.times, time),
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


def _saved_keys(saved: Any) -> list[Any]:
    return [name for name, kind in saved._columns().items() if kind == "key"]


def _time_and_keys(file: RowFile, options: Namespace, saved: Any) -> tuple[Any, list[Any]]:
    """Return the names of the time and the keys. Any option must agree with a saved model."""
    table = file.table
    chosen = list(dict.fromkeys(table.chosen(options.key)))
    if saved is not None:
        for flag, given, names in (
            ("--time", [key_of(options.time)] if options.time else [], [saved.time]),
            ("--key", chosen, _saved_keys(saved)),
        ):
            if not set(given) <= {key_of(str(name)) for name in names}:
                raise ValueError(
                    f"{options.load} was fitted with {flag} {listed(names)}; leave out {flag}, as "
                    "a saved model knows its own, or leave out --load to fit a new one"
                )
        return saved.time, _saved_keys(saved)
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
    saved_notations: Mapping[Any, str | None] | None,
) -> _Columns:
    """Read each column as its entry in `kinds`. For a new model, the cells decide the others."""
    present = {key_of(column.name) for column in columns}
    lengths = vector_lengths(kinds)
    if any(key_of(name) in present for name in lengths):
        kinds = as_whole_vectors(kinds)
    names = {key_of(str(name)): name for name in kinds}
    name_of = {column: names.get(key_of(column.name), column.name) for column in columns}
    for column, name in name_of.items():
        column.saved_notation = (saved_notations or {}).get(name)
        column.is_saved_number = kinds.get(name) == "number"
    style = style.shown_by([column for column in columns if kinds.get(name_of[column]) != "key"])
    series = {}
    uses = {}
    times = None
    for column, name in name_of.items():
        if name in kinds:
            kind = kinds[name]
        elif saved_notations is not None:
            kind = "not in the model"
        else:
            kind = column.kind(style, is_category=key_of(column.name) in categorical)
        uses[column.name] = kind
        if kind == "time":
            times = read_time(column, style)
            if times.form == "number":
                series[name] = Series(times.seconds, "number")
            else:
                series[name] = Series(times.seconds, "date", column.notation("date", style))
        elif kind == "key":
            series[name] = key_series(column)
        elif kind == "vector":
            for component, values in column.components(name, lengths.get(name)).items():
                series[component] = Series(values, "number")
        elif kind not in ("empty", "unused", "not in the model"):
            series[name] = read_as(column, kind, style)
    return _Columns(Frame(series, len(columns[0].cells)), uses, times)


def read_time(column: Cells, style: Style) -> Times:
    """Return each row's time, which is a date or a plain number."""

    def value_in(cell: str) -> Any:
        if moment := column.moment(cell, style):
            return moment
        is_number = number_in(cell, column.mark or style.mark or ".") is not None
        return column.number(cell, style) if is_number else cell

    values = {cell: value_in(cell) for cell in column.counts}
    return read_times(
        [values[cell] for cell in column.cells],
        printable(column.name),
        lambda row: f"{column.file} line {column.lines[row]}",
    )


def read_delay_option(text: str | None, times: Times, time: Any) -> str | float | None:
    """Return --label-delay as it was typed if it has a unit, or else as a number."""
    if text is None:
        return None
    if text == "0" or (times.form == "number" and _PLAIN_DELAY.fullmatch(text)):
        return read_duration(float(text), "--label-delay")
    read_duration(text, "--label-delay")
    if units_per_second(times) is None:
        raise ValueError(
            f"the column {quoted(time)} holds numbers that are not Unix times, so give "
            f"--label-delay as a plain number in the same unit, and not as {quoted(text)}"
        )
    return text


def later_time(file: RowFile, keys: Sequence[str]) -> str | None:
    """Return a column of times by which the blank rows follow the labelled ones."""
    is_labelled = np.array([label is not None for label in file.rows.labels])
    if is_labelled.all():
        return None
    skipped = {*file.table.chosen(keys), *file.categorical, *file.table.categories}
    columns = [column for column in file.columns if key_of(column.name) not in skipped]
    style = file.style.shown_by(columns)
    dates = {}
    for column in columns:
        may_be_time = column.is_mostly_dates or column.is_mostly_numbers
        if may_be_time and (kind := column.kind(style)) in ("date", "number"):
            values = read_as(column, kind, style).values
            if kind == "date" or _are_unix_times(values) or _TIME_NAME.search(column.name):
                dates[column.name] = values
    return later_column(dates, is_labelled)


def _are_unix_times(numbers: Floats) -> bool:
    return units_per_second(Times(numbers, "number")) is not None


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
    with Source(path, options.encoding, None, is_quoted=not options.no_quoting) as source:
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
    notations = saved._notations(name) if saved else None
    read = _read_columns(columns, kinds, table.categories, style, notations)
    return read._replace(uses=read.uses | left_out)
