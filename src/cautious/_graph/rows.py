"""One new node's features, read just as a graph's own were."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._io.attributes import Attributes, Column, read_attributes
from .._io.column_types import ColumnType, with_names
from .._io.frames import is_frame
from .._io.table import listed
from .._io.vectors import as_written, vector_lengths, with_record_components
from .._utils.matrices import from_dense
from .._utils.messages import warn
from .._utils.values import is_missing, object_array, plain
from .graph import Graph
from .keys import key_cell


def read_row(
    graph: Graph, features: Any, types: Mapping[Any, ColumnType] | None = None
) -> Attributes:
    """Return one row of attributes, with the graph's columns. See `NodeScorer.decide`.

    `types` are those of the model's numbers and dates, by name, if it goes by names.
    """
    attributes = graph._attributes
    if attributes.names is None:
        return _matrix_row(features, attributes)
    record = _as_record(features)
    if record is not None:
        return _table_row(record, graph, types)
    if attributes.names and not attributes.others and np.ndim(features):
        return _matrix_row(features, attributes)
    kinds = [column.kind for column in attributes.others.values()]
    is_text = not attributes.names and kinds == ["text"]
    if is_text and (isinstance(features, str) or is_missing(features)):
        return _table_row(dict.fromkeys(attributes.others, features), graph, types)
    if names := [*attributes.names, *attributes.others]:
        wanted = "a text" if is_text else f"a dict or a table's row, of {listed(names)}"
        raise ValueError(f"features must be {wanted}, not {type(features).__name__}")
    if features is not None:
        raise ValueError("the graph has no features, so features must be None")
    return _table_row({}, graph, types)


def absent_keys(graph: Graph, features: Any) -> list[Any]:
    """Return the graph's keys that a record leaves out, as opposed to leaving them blank."""
    record = _as_record(features) if graph._keys else None
    if record is None:
        return []
    named = with_names(record, graph._attributes.others)
    return [name for name in graph._keys if name not in named]


def _as_record(features: Any) -> Mapping[Any, Any] | None:
    """Return a row as a mapping from column to value, or None if it has no named columns."""
    if isinstance(features, Mapping) and not sparse.issparse(features):
        return features
    if isinstance(features, tuple) and hasattr(features, "_asdict"):
        record = features._asdict()
        if type(features).__name__ == "Pandas":  # from itertuples
            record.pop("Index", None)
        return record
    if is_frame(features):
        frame = nw.from_native(features, eager_only=True)
        if len(frame) != 1:
            raise ValueError(f"features must be one row, but has {len(frame):,}")
        return next(frame.iter_rows(named=True))
    return dict(features.items()) if hasattr(features, "loc") else None


def _matrix_row(features: Any, attributes: Attributes) -> Attributes:
    width = attributes.numbers.shape[1]
    wanted = f"features must be one row of {width:,} numbers"
    if not sparse.issparse(features):
        if isinstance(features, Mapping | str) or not hasattr(features, "__len__"):
            raise ValueError(f"{wanted}, not {type(features).__name__}")
        features = np.asanyarray(features, None if hasattr(features, "dtype") else object)
    if features.shape not in ((width,), (1, width)):
        raise ValueError(f"{wanted}, but has shape {features.shape}")
    return Attributes(read_attributes(features.reshape(1, width)).numbers, attributes.names, {})


def _table_row(
    record: Mapping[Any, Any], graph: Graph, types: Mapping[Any, ColumnType] | None
) -> Attributes:
    attributes = graph._attributes
    names = attributes.names or ()
    known = {*names, *attributes.others, graph._id_column}
    lengths = vector_lengths(names)
    record = with_record_components(with_names(record, known.union(lengths)), lengths)
    for name in attributes.others.keys() & record.keys():
        if types and f"{name}[0]" in types:  # a vector, which the graph holds as strings
            record = {**record, name: as_written(record[name])}
    types = dict.fromkeys(names, ColumnType(None)) if types is None else with_names(types, known)
    if new := [name for name in record if name not in known]:
        warn(f"ignoring the columns {listed(new)}, which the graph does not have")
    # A graph may hold as numbers what the model reads as categories, or does not read.
    strings = [name for name in names if name not in types and isinstance(record.get(name), str)]
    cells = {name: None if name in strings else record.get(name) for name in names}
    values = np.array(
        [_to_number(cells[name], name, attributes, types) for name in names], np.float64
    )
    numbers = from_dense(values[None])
    others = {
        name: Column(object_array([_category_or_text(record.get(name), name, column)]), column.kind)
        for name, column in attributes.others.items()
    }
    others |= {name: Column(object_array([record[name]]), "category") for name in strings}
    return read_attributes(Attributes(numbers, names, others))


def _to_number(
    cell: Any, name: Any, attributes: Attributes, types: Mapping[Any, ColumnType]
) -> float:
    """Return a cell of a numeric column, with dates and durations in seconds."""
    try:
        return types.get(name, ColumnType(None)).read(cell, name)
    except ValueError:
        column = attributes.numbers[:, [(attributes.names or ()).index(name)]]
        is_blank = np.isnan(column.data).sum() == attributes.n_rows  # so of no type and of no use
        if not is_blank:
            raise
        return np.nan


def _category_or_text(cell: Any, name: Any, column: Column) -> Any:
    if column.kind == "key":
        return key_cell(cell, name)
    try:
        hash(cell)
    except TypeError:
        advice = "a value is a real number, a date, a category or a text"
        raise ValueError(f"column {name!r} holds {type(cell).__name__}; {advice}") from None
    return None if is_missing(cell) else plain(cell)
