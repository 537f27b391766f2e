"""A graph's attributes as a model reads them: by its names, its types and its spellings.

A `Graph` keeps what it was given, since models that read it differently may share it.
"""

import weakref
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .._io.attributes import Attributes, Column, Layout, read_attributes
from .._io.categories import canonical
from .._io.column_types import ColumnType, type_of_attribute, with_names
from .._io.vectors import are_written_vectors, components, vector_lengths, wrong_length_error
from .._utils.values import object_array
from ..kernels._structures import Array, Floats, Int64s

#: For some attributes, the latest layout to read them and the result, or None if that was no
#: change. Models read a graph a few rows at a time, and must not convert it all for each.
_CONFORMED: weakref.WeakKeyDictionary[Attributes, tuple[Layout, Attributes | None]]
_CONFORMED = weakref.WeakKeyDictionary()
_INFERRED: weakref.WeakKeyDictionary[Attributes, Attributes | None] = weakref.WeakKeyDictionary()


def with_inferred_types(attributes: Attributes) -> Attributes:
    """Return attributes to fit on: strings typed as in a file, and categories spelled one way."""
    if attributes not in _INFERRED:
        types = {}
        others = {}
        lengths = {
            name: None
            for name, column in attributes.others.items()
            if column.is_provisional and are_written_vectors(column.values)
        }
        unpacked = _with_components(attributes, lengths)
        for name, column in unpacked.others.items():
            values = column.values.tolist()
            if column.is_provisional and (column_type := type_of_attribute(values, name)):
                types[name] = column_type
            others[name] = _spelled_one_way(column) if name not in types else column
        result = _with_numbers(_with_others(unpacked, others), types)
        _INFERRED[attributes] = None if result is attributes else result
    return _INFERRED[attributes] or attributes


def conformed(attributes: Attributes, layout: Layout) -> Attributes:
    """Return attributes as a model with this layout reads them."""
    if attributes.names is None:
        return attributes
    latest_layout, result = _CONFORMED.get(attributes, (None, None))
    if latest_layout is not layout:
        result = _conformed(attributes, layout)
        _CONFORMED[attributes] = layout, None if result is attributes else result
    return result or attributes


def _conformed(attributes: Attributes, layout: Layout) -> Attributes:
    attributes = _renamed(attributes, layout.name_set.union(layout.vectors))
    attributes = _with_fitted_vectors(attributes, layout)
    others = attributes.others.copy()
    for name, spellings in layout.spellings.items():
        if name in others:
            column = others[name]
        elif name in (attributes.names or ()):
            column = Column(
                other_values(attributes, name, np.arange(attributes.n_rows)), "category"
            )
        else:
            continue
        if spellings:
            others[name] = _spelled_as(column, layout.known_values[name], spellings)
    types = {
        name: layout.types.get(name, ColumnType(None))
        for name in others
        if name in layout.name_set and name not in layout.categories and name not in layout.texts
    }
    return _with_numbers(_with_others(attributes, others), types)


def other_values(attributes: Attributes, name: Any, rows: Int64s) -> Array:
    """Return the rows of a column of categories or texts, with None where one is missing."""
    if name in attributes.others:
        return attributes.others[name].values[rows]
    number_names = attributes.names or ()
    if name not in number_names:
        raise missing_column_error(name)
    # pandas holds a blank column as numbers, and also integer categories after a concat.
    column = attributes.numbers[:, [number_names.index(name)]].toarray()[rows, 0]
    return object_array([None if np.isnan(value) else value for value in column.tolist()])


def missing_column_error(name: Any) -> ValueError:
    return ValueError(f"the model was fitted on the feature {name!r}, but this graph has none")


def _renamed(attributes: Attributes, names: frozenset[Any]) -> Attributes:
    given = {name: name for name in (*(attributes.names or ()), *attributes.others)}
    new_names = {old: new for new, old in with_names(given, names).items()}
    if new_names == given:
        return attributes
    return Attributes(
        attributes.numbers,
        tuple(new_names[name] for name in attributes.names or ()),
        {new_names[name]: column for name, column in attributes.others.items()},
        tuple(new_names[name] for name in attributes.dates if name in new_names),
    )


def _with_others(attributes: Attributes, others: dict[Any, Column]) -> Attributes:
    return attributes if others == attributes.others else replace(attributes, others=others)


# Categories


def _spelled_one_way(column: Column) -> Column:
    """Return categories with the first spelling of each canonical form."""
    if column.kind != "category":
        return column
    first_spellings: dict[Any, Any] = {None: None}
    return _respelled(column, lambda value: first_spellings.setdefault(canonical(value), value))


def _spelled_as(column: Column, known: frozenset[Any], spellings: Mapping[Any, Any]) -> Column:
    """Return categories as a model spells them. An old one may know two spellings of a value."""
    return _respelled(
        column, lambda value: value if value in known else spellings.get(canonical(value), value)
    )


def _respelled(column: Column, spelling_of: Callable[[Any], Any]) -> Column:
    values = column.values.tolist()
    changes = {
        value: spelling
        for value in dict.fromkeys(values)
        if value is not None and (spelling := spelling_of(value)) != value
    }
    if not changes:
        return column
    return replace(column, values=object_array([*map(changes.get, values, values)]))


# Vectors


def _with_fitted_vectors(attributes: Attributes, layout: Layout) -> Attributes:
    """Return attributes with the components of a model's vectors, which may be strings or blank."""
    if not layout.vectors:
        return attributes
    given = vector_lengths(attributes.names or ())
    lengths = {}
    for name, length in layout.vectors.items():
        if name in given and given[name] != length:
            raise wrong_length_error(name, given[name], length)
        if name not in given and name in (*attributes.others, *(attributes.names or ())):
            lengths[name] = length
    return _with_components(attributes, lengths)


def _with_components(attributes: Attributes, lengths: Mapping[Any, int | None]) -> Attributes:
    """Return attributes with these columns of vectors as numbers. None takes any length."""
    if not lengths:
        return attributes
    rows = np.arange(attributes.n_rows)
    columns: dict[str, Floats] = {}
    for name, length in lengths.items():
        columns |= components(other_values(attributes, name, rows), name, length)
    added = Attributes.of_columns(columns.items(), len(rows))
    return replace(
        attributes,
        numbers=sparse.csr_array(sparse.hstack([attributes.numbers, added.numbers], "csr")),
        names=(*(attributes.names or ()), *columns),
        others={name: column for name, column in attributes.others.items() if name not in lengths},
    )


# Numbers and dates


def _with_numbers(attributes: Attributes, types: Mapping[Any, ColumnType]) -> Attributes:
    """Return attributes with these of the other columns moved to the numbers."""
    if not types:
        return attributes
    columns = [(name, _floats(attributes.others[name], name, types[name])) for name in types]
    moved = read_attributes(Attributes.of_columns(columns, attributes.n_rows))
    return Attributes(
        sparse.csr_array(sparse.hstack([attributes.numbers, moved.numbers], "csr")),
        (*(attributes.names or ()), *types),
        {name: column for name, column in attributes.others.items() if name not in types},
        (*attributes.dates, *(name for name in types if types[name].kind == "date")),
        attributes.notations | {name: types[name].notation for name in types},
    )


def _floats(column: Column, name: Any, column_type: ColumnType) -> Floats:
    values = column.values.tolist()
    numbers = {value: column_type.read(value, name) for value in dict.fromkeys(values)}
    return np.fromiter(map(numbers.__getitem__, values), np.float64, len(values))
