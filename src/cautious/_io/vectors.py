"""Columns of vectors: lists or arrays of numbers, or such lists written in brackets."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import filterfalse, islice
from typing import Any

import numpy as np

from .._utils.values import is_missing
from ..kernels._checks import MAX_VALUE
from ..kernels._structures import Floats

_COMPONENT_NAME = re.compile(r"(.*)\[(0|[1-9][0-9]{0,8})\]", re.DOTALL)
_N_INSPECTED = 20  # cells, which tell whether strings are vectors


def vector_in(cell: Any) -> Floats | None:
    """Return a cell's numbers, with NaN for a null, or None if it is no vector.

    A string may have commas, as in JSON, or only spaces, as NumPy prints an array.

    >>> [vector_in(cell) for cell in ([1, 2], "[0.5, 1e3]", "[1. 2.]", "[a, b]")]
    [array([1., 2.]), array([5.e-01, 1.e+03]), array([1., 2.]), None]
    """
    if isinstance(cell, str):
        text = cell.strip()
        if text[:1] != "[" or text[-1:] != "]":
            return None
        numbers = text[1:-1].replace("null", "nan").replace("None", "nan")
        cell = numbers.split("," if "," in numbers else None)
    elif not isinstance(cell, list | tuple | np.ndarray) or _has_strings(cell):
        return None
    try:
        vector = np.array(cell, np.float64)
    except (TypeError, ValueError, OverflowError):
        return None
    return vector if vector.ndim == 1 else None


def _has_strings(cell: Any) -> bool:
    if isinstance(cell, np.ndarray) and (cell.dtype != object or not cell.ndim):
        return cell.dtype.kind not in "biuf"
    return any(issubclass(cls, str | bytes) for cls in set(map(type, cell)))


def _is_blank(cell: Any) -> bool:
    if isinstance(cell, list | tuple | np.ndarray):
        return np.size(cell) == 0 if isinstance(cell, np.ndarray) else not cell
    return cell.strip() in ("", "[]") if isinstance(cell, str) else is_missing(cell)


def are_written_vectors(cells: Iterable[Any]) -> bool:
    """Return whether strings are vectors.

    Lists of whole numbers may as well be ids, so they count only if many have one length. A vector
    that NumPy has printed with an ellipsis counts, so that it is refused by name.
    """
    vectors = []
    for cell in islice(filterfalse(_is_blank, cells), _N_INSPECTED):
        vector = vector_in(cell.replace("...", "0")) if isinstance(cell, str) else None
        if vector is None:
            return False
        vectors.append(vector)
    lengths = set(map(len, vectors))
    if max(lengths, default=0) < 2:
        return False
    has_fractions = bool((np.nan_to_num(np.concatenate(vectors)) % 1).any())
    return has_fractions or (len(lengths) == 1 and len(vectors) == _N_INSPECTED)


def starts_with_vector(cells: Iterable[Any]) -> bool:
    """Return whether the first cell that is not blank, if there is one, is a vector."""
    return vector_in(next(filterfalse(_is_blank, cells), [])) is not None


def length_of(cells: Iterable[Any], name: Any) -> int:
    """Return the length of a column's first vector, or 0 if it has none."""
    return next((len(_checked_vector(cell, name)) for cell in cells if not _is_blank(cell)), 0)


def as_matrix(cells: Collection[Any], name: Any, length: int | None = None) -> Floats:
    """Return a column as an array of shape (rows, length), with NaN where a number is missing."""
    length = length or length_of(cells, name)
    matrix = np.full((len(cells), length), np.nan)
    for row, cell in enumerate(cells):
        if not _is_blank(cell):
            vector = _checked_vector(cell, name)
            if len(vector) != length:
                raise wrong_length_error(name, len(vector), length)
            matrix[row] = vector
    if (abs(matrix) > MAX_VALUE).any():
        raise ValueError(
            f"column {name!r} has a number that is infinite, or over the limit of {MAX_VALUE:g}"
        )
    return matrix


def _checked_vector(cell: Any, name: Any) -> Floats:
    vector = vector_in(cell)
    if vector is not None:
        return vector
    if isinstance(cell, str) and "..." in cell:
        raise ValueError(
            f"column {name!r} has a vector that was cut short with '...'; write the arrays as "
            "lists, or save the table as Parquet"
        )
    raise ValueError(f"column {name!r} holds {cell!r:.50}, which is not a vector of numbers")


def wrong_length_error(name: Any, length: int, expected: int) -> ValueError:
    return ValueError(
        f"column {name!r} has a vector of {length:,} numbers, where the others have {expected:,}"
    )


# A vector's components as columns of their own


def component_names(name: Any, length: int) -> list[str]:
    return [f"{name}[{position}]" for position in range(length)]


def components(cells: Collection[Any], name: Any, length: int | None = None) -> dict[str, Floats]:
    """Return a column of vectors as columns of numbers, named as in "colour[0]"."""
    matrix = as_matrix(cells, name, length)
    return dict(zip(component_names(name, matrix.shape[1]), matrix.T, strict=True))


def as_whole_vectors(kinds: Mapping[Any, str]) -> dict[Any, str]:
    """Return the kinds of some columns, with one "vector" in place of its components.

    >>> as_whole_vectors({"colour[0]": "number", "colour[1]": "number", "age": "number"})
    {'colour': 'vector', 'age': 'number'}
    """
    vector_of = {
        component: name
        for name, length in vector_lengths(kinds).items()
        for component in component_names(name, length)
    }
    return {
        vector_of.get(name, name): "vector" if name in vector_of else kind
        for name, kind in kinds.items()
    }


def vector_lengths(names: Collection[Any]) -> dict[str, int]:
    """Return the length of each vector whose components are among these columns.

    >>> vector_lengths(["age", "colour[0]", "colour[1]"])
    {'colour': 2}
    """
    positions = defaultdict(set)
    for name in names:
        if match := isinstance(name, str) and _COMPONENT_NAME.fullmatch(name):
            positions[match[1]].add(int(match[2]))
    return {
        name: len(found)
        for name, found in positions.items()
        if max(found) == len(found) - 1 and name not in names
    }


def with_record_components(record: Mapping[Any, Any], lengths: Mapping[Any, int]) -> Any:
    """Return a record with the components of these vectors in their place."""
    if not lengths:
        return record
    unpacked = {name: value for name, value in record.items() if name not in lengths}
    for name, length in lengths.items():
        if name in record and not _is_blank(record[name]):
            vector = as_matrix([record[name]], name, length)[0]
            unpacked |= zip(component_names(name, length), vector.tolist(), strict=True)
    return unpacked


def as_written(cell: Any) -> Any:
    """Return a vector as a string that `vector_in` reads, and any other cell as it is."""
    vector = vector_in(cell)
    return cell if vector is None else str(vector.tolist())
