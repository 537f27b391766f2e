"""Users' tables and records as times, key values and cells, with their related tables."""

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._graph.keys import Key, items_of
from .._io.column_types import cells_of, with_names
from .._io.frames import (
    Frame,
    Items,
    Series,
    column_names,
    holds_vectors,
    is_frame,
    read_frame,
    read_records,
    unexpected_vector_error,
    with_components,
)
from .._io.times import FORM_NAMES, Form, read_time, read_times
from .._io.vectors import vector_lengths, with_record_components
from .._utils.values import as_list
from ..kernels._structures import Array, Floats, Int32s, Int64s
from .attributes import Attribute, event_key_value, fit_attribute, read_event_key

#: How many of a table's cells are averaged over earlier rows: of the events, and of a related one.
_MOST_FOLLOWED = 12
_MOST_FOLLOWED_IF_RELATED = 32
_MIN_FOLLOWED_SHARE = 0.02  # of the rows, for an indicator
_N_SAMPLED = 100_000  # rows, which show how to read the columns
#: A column that follows the time so closely, such as a serial number, cannot serve later rows.
_CLOCK_CORRELATION = 0.995


class Table(NamedTuple):
    """A user's table, with its times read."""

    frame: Frame
    times: Floats | None  # None if it has no time column
    form: Form | None  # None if that is not known, as for a `Frame` of seconds
    name: str  # for messages
    has_header: bool  # if not it was a list of records, which may leave out their blanks
    lines: Sequence[int] | None = None  # of the rows, if it was read from a file
    order: str | None = None  # of the day and the month in its times, if that is known

    def where(self, row: int) -> str:
        """Name a row for a message."""
        if self.lines is None:
            return f"row {row} of {self.name}"
        return f"{self.name} line {self.lines[row]}"

    def until(self, end: float) -> "Table":
        """Return the rows up to a time, or all of them if that would be none."""
        if self.times is None or not (self.times <= end).any() or (self.times <= end).all():
            return self
        rows = np.flatnonzero(self.times <= end)
        return self._replace(frame=self.frame[rows], times=self.times[rows])


class Events(NamedTuple):
    """Rows in any order, as a history keeps them."""

    times: Floats
    keys: list[Key]
    values: Array  # (rows, followed cells) of float32, as `Layout.followed_values` gives them

    def latest_until(self, end: float, most: int) -> "Events":
        """Return the last `most` rows up to a time, in time order."""
        rows = np.flatnonzero(self.times <= end)
        rows = rows[np.argsort(self.times[rows], kind="stable")[-most:]]
        keys = [Key(key.codes[rows], key.values) for key in self.keys]
        return Events(self.times[rows], keys, self.values[rows])


def read_table(
    table: Any,
    time: Any,
    name: str,
    names: Collection[Any] = (),
    order: str | None = None,
    *,
    keys: Collection[Any] = (),
) -> Table:
    """Read a DataFrame, a `Frame` or a sequence of records.

    The columns `keys` may hold lists. A fitted model gives the `names` of its columns, and the
    `order` of its times' day and month.
    """
    if isinstance(table, Table):
        return table
    given_times = None
    if isinstance(table, Frame):
        frame = Frame(with_names(table.columns, names), len(table))
    elif is_frame(table):
        given_names = column_names(table)
        spellings = with_names({given: given for given in given_names}, names)
        as_given = read_frame(table, name, [spellings.get(key) for key in keys])
        frame = Frame(with_names(as_given.columns, names), len(as_given))
        if time in frame.columns and frame.columns[time].type == "date":
            given_name = [*as_given.columns][[*frame.columns].index(time)]
            column = nw.from_native(table, eager_only=True).get_column(given_name)
            given_times = None if column.dtype.is_temporal() else column.to_list()
    else:
        is_sequence = isinstance(table, Iterable) and not isinstance(table, str | bytes | Mapping)
        records: list[Any] = as_list(table, name) if is_sequence else [None]
        if not all(isinstance(record, Mapping) for record in records):
            raise ValueError(f"{name} must be a DataFrame or a list of dicts, one for each row")
        if names:
            records = [with_names(record, names) for record in records]
        frame = read_records(records, name, keys)
        if time in frame.columns or not records:
            given_times = [record.get(time) for record in records]
    frame = _with_components(frame, names, keys)
    has_header = isinstance(table, Frame) or is_frame(table)
    if given_times is None and time not in frame.columns:
        return Table(frame, None, None, name, has_header)

    values = frame.columns[time].values if given_times is None else given_times
    if order is None and time in frame.columns:
        order = _order_of(frame.columns[time], time)
    seconds, form = read_times(values, time, lambda row: f"row {row} of {name}", order)
    known_form: Form | None = form if len(seconds) else None
    if given_times is None and form == "number":
        if isinstance(table, Frame):
            known_form = None
        elif frame.columns[time].type == "date":
            known_form = "zoned" if getattr(column.dtype, "time_zone", None) else "local"
    return Table(frame, seconds, known_form, name, has_header, order=order)


def _with_components(frame: Frame, names: Collection[Any], keys: Collection[Any]) -> Frame:
    """Return a frame with numbers in place of vectors: any, or those of a model with `names`."""
    if not names:
        vectors = [
            name
            for name, series in frame.columns.items()
            if name not in keys and holds_vectors(series)
        ]
        return with_components(frame, dict.fromkeys(vectors))
    for name, series in frame.columns.items():
        if series.type == "vector" and name in names:
            raise unexpected_vector_error(name)
    lengths = vector_lengths(names)
    return with_components(
        Frame(with_names(frame.columns, [*names, *lengths]), len(frame)), lengths
    )


def _order_of(times: Series, name: Any) -> str | None:
    if times.type != "strings":
        return times.notation if times.type == "date" else None
    cells = cells_of(times.values.tolist(), name)
    return cells.order if cells and cells.is_mostly_dates else None


def check_columns(table: Table, names: Iterable[Any]) -> None:
    for name in names:
        if name not in table.frame.columns:
            if name in vector_lengths(table.frame.columns):
                raise ValueError(
                    f"column {name!r} of {table.name} holds lists, where an event has one value"
                )
            raise ValueError(
                f"{table.name} has no column {name!r}{_hint(name, table.frame.columns)}"
            )


def _hint(name: Any, present: Iterable[Any]) -> str:
    """Return the end of a message about a missing column, if another looks like it."""
    spellings = {str(other).casefold(): other for other in present}
    alike = difflib.get_close_matches(str(name).casefold(), spellings, n=1, cutoff=0.8)
    return f", but has {spellings[alike[0]]!r}" if alike else ""


@dataclass(frozen=True, eq=False)
class Layout:
    """How one table's keys and attributes are read."""

    keys: list[Any]
    attributes: list[Attribute]
    unused: list[Any]  # the names of its other columns
    followed: Int64s  # the cells that are averaged over the earlier rows of a key value
    scaling: Floats  # (3, followed): a unit for `arcsinh`, and then a centre and a spread

    @classmethod
    def of(
        cls, table: Table, time: Any, keys: list[Any], labels: Int32s | None, tokenizer: int
    ) -> "Layout":
        """Decide how to read a table. Only the table of events has labels."""
        rows = np.arange(0, len(table.frame), 1 + len(table.frame) // _N_SAMPLED)
        if labels is not None:  # a few labels among many rows must not be skipped
            labelled = np.flatnonzero(labels >= 0)
            rows = np.union1d(rows, labelled[:: 1 + len(labelled) // _N_SAMPLED])
            labels = labels[rows]
        times = None if table.times is None else table.times[rows]
        sample = table._replace(frame=table.frame[rows], times=times)
        attributes = []
        unused = []
        for name, series in sample.frame.columns.items():
            if name == time or name in keys:
                continue
            attribute = fit_attribute(name, series, labels, tokenizer)
            if attribute is None or (
                attribute.kind == "number" and _is_clock(attribute.of_series(series)[:, 0], times)
            ):
                unused.append(name)
            else:
                attributes.append(attribute)
        layout = cls(keys, attributes, unused, np.zeros(0, np.int64), np.zeros((3, 0)))
        if times is None:
            return layout
        cells = layout.cells(sample)
        most = _MOST_FOLLOWED_IF_RELATED if labels is None else _MOST_FOLLOWED
        followed = layout._worth_following(cells)[:most]
        return replace(layout, followed=followed, scaling=_scaling_of(cells[:, followed]))

    def _worth_following(self, cells: Floats) -> Int64s:
        """Return the numbers that vary, and then the indicators of the commonest values."""
        is_number = np.array(
            [a.kind == "number" and level is None for a, level in self.meanings], bool
        )
        is_value = np.array(
            [a.kind != "text" and level is not None for a, level in self.meanings], bool
        )
        numbers = np.flatnonzero(is_number & (np.fmax.reduce(cells) > np.fmin.reduce(cells)))
        shares = np.where(is_value, cells.mean(axis=0), 0)
        levels = np.flatnonzero((shares >= _MIN_FOLLOWED_SHARE) & (shares < 1))
        return np.r_[numbers, levels[np.argsort(-shares[levels], kind="stable")]]

    @cached_property
    def meanings(self) -> list[tuple[Attribute, Any]]:
        """For each cell, its attribute and its level, which is None for the attribute's number."""
        return [(each, level) for each in self.attributes for level in (None, *each.levels)]

    @cached_property
    def _dates(self) -> list[int]:
        return [cell for cell, (each, _) in enumerate(self.meanings) if each.kind == "date"]

    @cached_property
    def _names(self) -> list[Any]:
        return [*self.keys, *(attribute.name for attribute in self.attributes)]

    def key_columns(self, table: Table) -> list[Key]:
        columns = table.frame.columns
        blank = Key(np.full(len(table.frame), -1, np.int32), np.zeros(0, object))
        return [
            read_event_key(columns[name], name) if name in columns else blank for name in self.keys
        ]

    def cells(self, table: Table) -> Array:
        """Return the attributes' cells. If the rows have times, that is as `with_ages` would."""
        columns = table.frame.columns
        if table.has_header:
            check_columns(table, self._names)
        elif len(table.frame):
            self._check_spelling(columns, table.name)
        times = table.times
        cells = np.empty((len(table.frame), len(self.meanings)), float if times is None else "f4")
        start = 0
        for each in self.attributes:
            is_given = each.name in columns
            block = each.of_series(columns[each.name]) if is_given else [each.of_value(None)]
            if each.kind == "date" and times is not None:
                block = times[:, None] - block
            cells[:, start : start + each.width] = block
            start += each.width
        return cells

    def record_cells(self, record: Mapping[Any, Any]) -> Floats:
        self._check_spelling(record, "the record")
        cells = []
        for attribute in self.attributes:
            cells += attribute.of_value(record.get(attribute.name))
        return np.array([cells], np.float64)

    def _check_spelling(self, present: Mapping[Any, Any], what: str) -> None:
        """Refuse a misspelt name, which would pass for a blank in a record."""
        for name in self._names:
            if name not in present:
                others = [o for o in present if o not in self._names and o not in self.unused]
                if hint := _hint(name, others):
                    raise ValueError(f"{what} has no column {name!r}{hint}")

    def with_ages(self, cells: Floats, times: Floats) -> Array:
        """Return cells as float32, each date as its age at the row's time. Later dates are new."""
        if self._dates:
            cells[:, self._dates] = times[:, None] - cells[:, self._dates]
        return cells.astype(np.float32)

    def followed_values(self, cells: Floats) -> Array:
        """Return the followed cells on a scale where means are robust. A blank is average."""
        if not len(self.followed):
            return np.zeros((len(cells), 0), np.float32)
        unit, centre, spread = self.scaling
        values = (np.arcsinh(cells.take(self.followed, axis=1) / unit) - centre) / spread
        values[values != values] = 0
        return values.astype(np.float32)

    def unscaled(self, value: float, position: int) -> float:
        """Return a mean of `followed_values` in its column's own units."""
        unit, centre, spread = self.scaling[:, position]
        if self.meanings[self.followed[position]][1] is not None:  # the share of an indicator
            return float(np.clip((value * spread + centre) / np.arcsinh(1 / unit), 0, 1))
        return float(np.sinh(value * spread + centre) * unit)


def _is_clock(numbers: Floats, times: Floats | None) -> bool:
    is_present = ~np.isnan(numbers)
    if times is None or len(np.unique(numbers[is_present])) <= 2:
        return False
    ranks = [np.sort(x).searchsorted(x) for x in (numbers[is_present], times[is_present])]
    return bool(np.ptp(ranks[1]) and abs(np.ravel(np.corrcoef(ranks))[1]) > _CLOCK_CORRELATION)


def _scaling_of(cells: Floats) -> Floats:
    scaling = np.ones((3, cells.shape[1]))
    for position, column in enumerate(cells.T):
        column = column[~np.isnan(column)].astype(np.float64)
        unit = max(np.median(abs(column[column != 0])) / 4, 1e-30)
        scaled = np.arcsinh(column / unit)
        scaling[:, position] = unit, scaled.mean(), max(scaled.std(), 1e-12)
    return scaling


@dataclass(frozen=True, eq=False)
class Lookup:
    """A related table with no time, whose one row for a key value is joined to the events."""

    layout: Layout  # with one key
    row_of: dict[Any, int]  # by key value
    cells: Floats

    @classmethod
    def of(cls, table: Table, layout: Layout) -> "Lookup":
        width = len(layout.meanings)
        return cls(layout, {}, np.zeros((0, width))).updated(table)

    def updated(self, table: Table) -> "Lookup":
        """Return this table with more rows, which replace those of the same key values."""
        cells = self.layout.cells(table)
        (key,) = self.layout.key_columns(table)
        rows = np.flatnonzero(key.codes >= 0)
        lists = list(map(items_of, key.values[key.codes[rows]].tolist()))
        rows = rows.repeat(list(map(len, lists)))
        values = [item for items in lists for item in items]
        row_of = self.row_of.copy()
        targets = np.array([row_of.setdefault(value, len(row_of)) for value in values], np.int64)
        merged: Floats = np.zeros((len(row_of), cells.shape[1]))
        merged[: len(self.cells)] = self.cells
        merged[targets] = cells[rows]
        differs = ~np.isclose(merged[targets], cells[rows], rtol=0, atol=0, equal_nan=True)
        if differs.any():
            raise ValueError(
                f"{table.name} has several rows where {self.layout.keys[0]!r} is "
                f"{values[np.argwhere(differs)[0, 0]]!r:.50}; a related table needs either one "
                "row for each value, or the same time column as the events"
            )
        return Lookup(self.layout, row_of, merged)

    @cached_property
    def _with_blank(self) -> Floats:
        blank = [cell for each in self.layout.attributes for cell in each.of_value(None)]
        return np.vstack([self.cells, blank])

    def cells_of(self, values: Sequence[Any]) -> Floats:
        """Return the cells that are joined to key values. A list gets the highest of its items."""
        cells = self._with_blank[[self.row_of.get(value, -1) for value in values]]
        for position, value in enumerate(values):
            if type(value) is Items:
                cells[position] = np.fmax.reduce(self.cells_of(value))
        return cells


@dataclass(frozen=True, eq=False)
class Reader:
    """How a model reads its events and their related tables."""

    time: Any
    form: Form | None
    layout: Layout
    streams: dict[Any, Layout]  # the related tables that have the time column, by name
    lookups: dict[Any, Lookup]  # the others
    #: The order of day and month in each table's times, by its name, which is None for the events.
    orders: dict[Any, str | None]

    @classmethod
    def of(
        cls,
        table: Table,
        time: Any,
        keys: list[Any],
        labels: Int32s,
        related: Mapping[Any, Table],
        tokenizer: int,
    ) -> "Reader":
        streams = {}
        lookups = {}
        for name, other in related.items():
            shared = [key for key in keys if key in other.frame.columns]
            if not shared or not len(other.frame):
                problem = "has no row" if shared else f"has none of the key columns {keys}"
                raise ValueError(f"{other.name} {problem}")
            if other.times is not None:
                streams[name] = Layout.of(other, time, shared, None, tokenizer)
            else:
                finest = max(
                    shared, key=lambda k: len(read_event_key(other.frame.columns[k], k).values)
                )
                lookups[name] = Lookup.of(other, Layout.of(other, time, [finest], None, tokenizer))
        layout = Layout.of(table, time, keys, labels, tokenizer)
        orders = {None: table.order} | {name: related[name].order for name in streams}
        return cls(time, table.form, layout, streams, lookups, orders)

    @cached_property
    def _names(self) -> dict[Any, dict[Any, None]]:
        """The names of each table's columns, by the table's name."""
        layouts = {None: self.layout} | self.streams
        layouts |= {name: lookup.layout for name, lookup in self.lookups.items()}
        return {
            name: dict.fromkeys([self.time, *layout._names, *layout.unused])
            for name, layout in layouts.items()
        }

    def table(self, table: Any) -> Table:
        """Read a user's table of events, as the fitted one was."""
        return read_table(
            table,
            self.time,
            "the table",
            self._names[None],
            self.orders.get(None),
            keys=self.layout.keys,
        )

    def related(self, related: Any) -> dict[Any, Table]:
        """Read a user's related tables, as the fitted ones were."""
        return {
            name: read_table(
                table,
                self.time,
                what,
                self._names.get(name, ()),
                self.orders.get(name),
                keys=self.layout.keys,
            )
            for name, table, what in _related_tables(related)
        }

    @cached_property
    def meanings(self) -> list[tuple[Any, Attribute, Any]]:
        """For each of a row's own cells: its related table or None, its attribute and its level."""
        layouts = {None: self.layout} | {name: each.layout for name, each in self.lookups.items()}
        return [(name, *meaning) for name, each in layouts.items() for meaning in each.meanings]

    def with_related(self, related: Mapping[Any, Table]) -> tuple["Reader", dict[Any, Events]]:
        """Return a reader that knows these tables' rows with no time, and the rows with one."""
        lookups = self.lookups.copy()
        events = {}
        for name, table in related.items():
            if name in self.streams:
                events[name], _ = self._events(table, self.streams[name])
            elif name in lookups:
                lookups[name] = lookups[name].updated(table)
            else:
                known = [*self.streams, *lookups]
                raise ValueError(f"the model has no related table {name!r}; it has {known}")
        return replace(self, lookups=lookups) if len(events) < len(related) else self, events

    def read(self, table: Table) -> tuple[Events, Floats]:
        """Return a table's events, and their own cells."""
        events, cells = self._events(table, self.layout)
        blocks = [cells]
        for lookup in self.lookups.values():
            key = events.keys[self.layout.keys.index(lookup.layout.keys[0])]
            joined = lookup.cells_of([*key.values.tolist(), None])[key.codes]
            blocks.append(lookup.layout.with_ages(joined, events.times))
        return events, np.hstack(blocks) if self.lookups else cells

    @cached_property
    def _vectors(self) -> dict[str, int]:
        return vector_lengths(self._names[None])

    def _events(self, table: Table, layout: Layout) -> tuple[Events, Floats]:
        if table.times is None:
            check_columns(table, [self.time])
        assert table.times is not None
        if len(table.times):
            self._check_form(table.form, table.where(0))
        cells = layout.cells(table)
        return Events(table.times, layout.key_columns(table), layout.followed_values(cells)), cells

    def read_record(self, record: Any) -> tuple[Floats, list[Any], Array, Floats]:
        """Return one row's time, key values, followed values and own cells, as `read` would."""
        if not isinstance(record, Mapping):
            if not hasattr(record, "to_dict") or is_frame(record):
                raise ValueError(f"a record must be a dict, not {type(record).__name__}")
            record = record.to_dict()
        record = with_names(record, self._names[None])
        if self._vectors:
            record = with_record_components(with_names(record, self._vectors), self._vectors)
        try:
            seconds, form = read_time(record.get(self.time), self.orders.get(None), self.time)
        except ValueError as error:
            raise ValueError(f"the record: the time in column {self.time!r} {error}") from None
        self._check_form(form, "the record")
        times = np.array([seconds])
        keys = [event_key_value(record.get(name), name) for name in self.layout.keys]
        cells = self.layout.with_ages(self.layout.record_cells(record), times)
        values = self.layout.followed_values(cells)
        for lookup in self.lookups.values():
            joined = lookup.cells_of([keys[self.layout.keys.index(lookup.layout.keys[0])]])
            cells = np.hstack([cells, lookup.layout.with_ages(joined, times)])
        return times, keys, values, cells

    def _check_form(self, form: Form | None, where: str) -> None:
        if form and self.form and form != self.form:
            raise ValueError(
                f"{where}: the time in column {self.time!r} {FORM_NAMES[form]}, but each of the "
                f"model's {FORM_NAMES[self.form]}; write them all in one way"
            )


def read_related(related: Any, time: Any, keys: Collection[Any]) -> dict[Any, Table]:
    return {
        name: read_table(table, time, what, keys=keys)
        for name, table, what in _related_tables(related)
    }


def _related_tables(related: Any) -> list[tuple[str, Any, str]]:
    """Return each table's name, the table, and what messages call it."""
    if related is None:
        return []
    if not isinstance(related, Mapping) or not all(isinstance(name, str) for name in related):
        raise ValueError('related must be a dict of tables by name, such as {"cards": cards}')
    return [(name, table, f"the related table {name!r}") for name, table in related.items()]


def blanks_of(slots: Int32s, cells: Floats) -> Any:
    """Return where rows lack a key or a cell, shaped (rows, keys + cells)."""
    return np.concatenate([slots < 0, cells != cells], axis=1)
