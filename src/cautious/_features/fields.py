"""One column of a record as terms: a category, a number or a date."""

import math
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._tables.cells import number_in, seconds_in
from .._tables.frames import Kind, Series, as_floats
from ..kernels import _backend
from ..kernels._reference.text.records import RESOLUTIONS
from ..kernels._structures import Coding, Flags, Floats

_OCTAVE = 52  # the bits of a float's fraction
N_PARTS = {"text": 0, "category": 1, "number": RESOLUTIONS, "date": 7, None: 0}
#: In words. Without labels to tell, a column is taken to say more than one word does, unless
#: it is a date, with its many parts.
_USUAL_WEIGHT, _USUAL_DATE_WEIGHT = 2.0, 0.25


@dataclass(frozen=True)
class Field:
    """How a column is read.

    A number's terms are bins of its float's bits, which are even on a scale close to the logarithm.
    A bin is named by its place and width, so what was learned stays true when `level` changes.
    """

    kind: Kind | None = None  # None until the column has had a value
    is_open: bool = False  # strings, which more rows may show to be texts or categories
    length: float = 0.0  # in words
    level: int = _OCTAVE  # the widest bins hold 2**level floats
    low: float = -1e308  # a number beyond those met counts as the nearest of them
    high: float = 1e308
    weights: tuple[float, ...] = ()  # of its parts, or none for the usual

    @cached_property
    def coding(self) -> Coding:
        """Its counts are those that the model damps to the weights."""
        usual = _USUAL_DATE_WEIGHT if self.kind == "date" else _USUAL_WEIGHT
        weights = self.weights or [usual] * N_PARTS[self.kind]
        counts = tuple((1 + weight % 1) * 2.0 ** (weight // 1) - 1 for weight in weights)
        return Coding(self.kind, self.level, self.low, self.high, counts)


def salt_of(name: Any) -> int:
    return zlib.crc32(f"{name}\0".encode(errors="surrogatepass"))


def spelt(value: Any) -> str:
    """So that 12, 12.0 and "12" are one value."""
    if type(value) is str:
        return value
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def strings(series: Series) -> list[str]:
    cells = series.values.tolist()
    return [cell or "" for cell in cells] if series.type == "strings" else [*map(spelt, cells)]


def categories(series: Series) -> Floats:
    """A hash of each value, or NaN for a blank."""
    cells = series.values.tolist()
    return _backend.active.hash_cells(cells if series.type == "strings" else [*map(spelt, cells)])


def parsed(value: Any, kind: Kind) -> float | None:
    """A cell of any type as a number or as seconds: NaN if it is missing, None if it is neither."""
    cell = spelt(value).strip()
    try:
        number = seconds_in(cell) if kind == "date" else number_in(cell, ".")
    except (ValueError, OverflowError):
        return None
    return None if number is None or math.isinf(number) else number


def quantities(series: Series, kind: Kind, name: Any) -> tuple[Floats, Flags | None]:
    """Numbers or seconds, and which cells, if any, hold something else."""
    if series.type in ("number", "date", None):
        return as_floats(series, name), None
    cells = series.values.tolist()
    found = {cell: math.inf if (x := parsed(cell, kind)) is None else x for cell in {*cells}}
    values = np.fromiter(map(found.__getitem__, cells), np.float64, len(cells))
    is_stray = np.isinf(values)
    return np.where(is_stray, np.nan, values), is_stray if is_stray.any() else None


def scale_of(values: Floats) -> dict[str, Any]:
    """A number field's level and range, from a sample."""
    values = np.sort(values[~np.isnan(values)])
    bits = np.sort(abs(values[values != 0])).view(np.int64)
    if not len(bits) or values[0] == values[-1]:
        return {}
    spread = int(bits[len(bits) * 9 // 10] - bits[len(bits) // 10]) or int(np.ptp(bits))
    level = spread.bit_length() - 1 if spread else _OCTAVE
    return {"level": level, "low": float(values[0]), "high": float(values[-1])}
