"""The parts that a saved model's schema is written in.

A schema names each field of a state, with its type, shape and range, whatever the classes that hold
it in memory are called. Compiled code trusts its arrays, so loading checks every one.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils.labels import labels_of
from .._utils.matrices import sparse_rows
from ..kernels import _checks
from ..kernels._structures import Array

State = dict[str, Any]  # nested dicts and lists of arrays and plain values
#: Lengths by name. The first to have one fixes it for the later fields of its record.
Sizes = dict[str, int]


class Part(NamedTuple):
    """How one field is validated and built when loading, and made plain when saving."""

    load: Callable[[Any, Sizes], Any]
    dump: Callable[[Any], Any] = lambda value: value
    attribute: str | None = None  # where its owner keeps it, if not under its saved name

    def at(self, attribute: str) -> "Part":
        """Return this part for an attribute whose name differs from the saved one."""
        return self._replace(attribute=attribute)


def expect(holds: Any, problem: str) -> None:
    """Raise a ValueError unless a condition on a saved state holds."""
    if not holds:
        raise ValueError(problem)


def _check_length(length: int, wanted: int | str | None, sizes: Sizes) -> None:
    if isinstance(wanted, str):
        wanted = sizes.setdefault(wanted, length)
    expect(wanted in (None, length), "a field has the wrong length")


def within(values: Array, low: float, high: float) -> Array:
    """Return the values, which must lie from `low` to `high`. NaN never does."""
    expect(((low <= values) & (values <= high)).all(), "an array is out of range")
    return values


def array(
    dtype: Any, *shape: int | str | None, low: float = -1e308, high: float | str = 1e308
) -> Part:
    """An array whose values lie from `low` to `high`.

    Each dimension is a length, the name of one, or None for any. If `high` is the name of a length,
    the values must stay below that length.
    """

    def load(saved: Any, sizes: Sizes) -> Array:
        has_form = np.can_cast(saved.dtype, dtype) and saved.ndim == len(shape)
        expect(has_form, "an array is malformed")
        for length, wanted in zip(saved.shape, shape, strict=True):
            _check_length(length, wanted, sizes)
        highest = sizes[high] - 1 if isinstance(high, str) else high
        if saved.size:
            within(np.array([saved.min(), saved.max()], float), low, highest)
        return saved.astype(dtype)

    return Part(load, lambda value: np.array(value, dtype))


def checked(check: Callable[..., Any], *limits: Any) -> Part:
    """A plain value, validated by one of the functions that validate users' arguments."""
    return Part(lambda saved, _: check(saved, "a field", *limits))


def size(name: str) -> Part:
    """A count that later fields may use as a length."""
    return Part(lambda saved, sizes: sizes.setdefault(name, COUNT.load(saved, sizes)))


def position(length: str) -> Part:
    """A whole number below a length."""
    return Part(lambda saved, sizes: _checks.whole_number(saved, "a field", 0, sizes[length] - 1))


def optional(part: Part) -> Part:
    """A part, or None."""
    return Part(
        lambda saved, sizes: None if saved is None else part.load(saved, sizes),
        lambda value: None if value is None else part.dump(value),
    )


def listed(part: Part, length: int | str | None = None, kind: type = list) -> Part:
    """A sequence of one part, which is loaded as the type `kind`."""

    def load(saved: Any, sizes: Sizes) -> Any:
        _check_length(len(saved), length, sizes)
        return kind(part.load(item, sizes) for item in saved)

    return Part(load, lambda items: [part.dump(item) for item in items])


def mapped(part: Part) -> Part:
    """A dict from any saved values to one part."""
    return Part(
        lambda saved, sizes: {key: part.load(item, sizes) for key, item in saved.items()},
        lambda items: {key: part.dump(item) for key, item in items.items()},
    )


def numbered(length: str | None = None) -> Part:
    """A dict that numbers distinct values from 0, saved as a list of them."""

    def load(saved: Any, sizes: Sizes) -> dict[Any, int]:
        index = {value: number for number, value in enumerate(saved)}
        expect(len(index) == len(saved), "a value is repeated")
        _check_length(len(index), length, sizes)
        return index

    return Part(load, list)


def record(build: Callable[..., Any], /, **fields: Part) -> Part:
    """An object, or a dict, whose attributes are these fields. `build` takes them by name."""

    def load(saved: Any, outer: Sizes) -> Any:
        sizes = outer.copy()
        arguments = {
            field.attribute or name: field.load(saved[name], sizes)
            for name, field in fields.items()
        }
        return build(**arguments)

    def dump(value: Any) -> dict[str, Any]:
        get = value.__getitem__ if isinstance(value, dict) else value.__getattribute__
        return {name: field.dump(get(field.attribute or name)) for name, field in fields.items()}

    return Part(load, dump)


def one_of(**kinds: tuple[type, Part]) -> Part:
    """One of several records, whose name is saved as its field "type"."""
    names = {cls: name for name, (cls, _) in kinds.items()}
    parts = {name: part for name, (_, part) in kinds.items()}

    def load(saved: Any, sizes: Sizes) -> Any:
        return parts[saved["type"]].load(saved, sizes)

    def dump(value: Any) -> dict[str, Any]:
        name = names[type(value)]
        return {"type": name, **parts[name].dump(value)}

    return Part(load, dump)


def kind(build: type, /, **fields: Part) -> tuple[type, Part]:
    """A record, for `one_of`."""
    return build, record(build, **fields)


def _classes(saved: Any, sizes: Sizes) -> list[Any]:
    are_single = all(labels_of(label, allows_empty=True) == (label,) for label in saved)
    expect(are_single, "a label is no single value")
    return list(numbered("classes").load(saved, sizes))


def _matrix(data: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> Any:
    return sparse_rows(sparse.csr_array((data, indices, indptr), shape), "a matrix")


VALUE = Part(lambda saved, _: saved)  # a user's label, id or name
FLAG = checked(_checks.switch)
NUMBER = checked(_checks.real_number, 0, 1e308)
COUNT = checked(_checks.whole_number, 0, _checks.MAX_INT32)
SEED = checked(_checks.whole_number, 0, 2**64 - 1)
CLASSES = Part(_classes, list)
POSITIONS = array(np.int64, None, low=0, high=_checks.MAX_INT32)
MATRIX = record(
    _matrix,
    data=array(np.float64, None),
    indices=POSITIONS,
    indptr=POSITIONS,
    shape=listed(COUNT, 2, tuple),
)
