"""Records as a text and terms of their own, in the same way for any later record."""

import math
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, get_args

import numpy as np

from .._io.cells import number_in, seconds_in
from .._io.frames import Frame, Kind, Series, are_texts, as_floats, count_words
from .._persistence import schema
from .._utils.labels import Labels
from ..kernels import _backend, _checks
from ..kernels._reference.text.records import RESOLUTIONS, keys_of, mixed, parts
from ..kernels._structures import Array, Coding, Column, Flags, Floats, Int64s, Records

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


#: In words. A useless column at the weight of a useful one would drown a short text.
_HEAVIEST, _SCALE = 4.0, 5.0
_PRIME = 2**42 - 11  # which leaves a code room for a class beside it
_STEPS = 8  # to a word, so that no machine's rounding changes a weight


def weight_of(codes: Int64s, classes: Int64s, doubt: float = 1.0, lightest: float = 0.5) -> float:
    """It follows the correlation ratio of each class with the codes, less what chance would give.

    `doubt` standard deviations are added: with few labels a column has the benefit of the doubt.
    """
    n, totals = len(codes), np.bincount(classes)
    pairs = np.sort((codes + 1) % _PRIME * len(totals) + classes)
    starts = np.flatnonzero(np.diff(pairs, prepend=-1))
    counts, (values, own) = np.diff(starts, append=n), np.divmod(pairs[starts], len(totals))
    groups = np.cumsum(np.diff(values, prepend=values[0]) > 0)
    sizes, is_told = np.bincount(groups, counts), (totals > 1) & (totals < n)
    if len(sizes) == n or not is_told.any():
        return lightest
    squares, totals = np.bincount(own, counts**2 / sizes[groups])[is_told], totals[is_told]
    ratio, chance = (
        np.mean((n * squares / totals - totals) / (n - totals)),
        (len(sizes) - 1) / (n - 1),
    )
    deviation = np.sqrt(2 * chance / (n - len(sizes)) / max(len(totals) - 1, 1))
    told = max((ratio - chance) / (1 - chance) + doubt * deviation, 0)
    return round(_STEPS * min(max(_SCALE * told**0.5, lightest), _HEAVIEST)) / _STEPS


KINDS = get_args(Kind)
_SAMPLE = 4096  # labelled rows, which know a column's weight to a few percent
_FEWEST = 16  # of them, to weigh a column at all
_SETTLED = 32  # after so many, a change of kind would lose more than it mends
_DISTINCT, _OPENING = 128, 100  # values, and characters of each, that tell what strings are
#: Short strings are texts only if this share is distinct. As a category, they keep their words.
_RARELY_REPEATED = 0.85
_CODE = re.compile(r"0\d+")  # postcodes have leading zeros, and quantities do not
#: A date must show its worth. All later rows share the latest month, which few labels speak for.
_OF_DATES = {"doubt": -2.5, "lightest": 0.125}
_VALUE, _WORDS = range(2)


def checked_kinds(given: Any) -> dict[Any, str]:
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(f"columns must be a dict from a name to its kind, not {given!r:.50}")
    choices = *KINDS, "ignore"
    return {n: _checks.choice(k, f"columns[{n!r}]", *choices) for n, k in (given or {}).items()}


@dataclass(frozen=True, eq=False)
class Columns:
    """The fields of a model's records.

    A fit sets them from a sample of all its rows. A stream sets them from its first values, and
    revises them from its labelled rows whenever it has doubled, until the sample is full. So they
    do not depend on how it is cut into calls. The sample holds numbers and hashes, and no text.
    """

    fields: dict[Any, Field]
    ignored: tuple[Any, ...]
    sample: Array  # (rows, fields, 2): a value, and the number of its words
    labels: Int64s  # a hash for each row of the sample
    n_met: int = 0
    due: int = 2  # when to revise, or 0 for never

    @classmethod
    def of(cls, frame: Frame, kinds: dict[Any, Any]) -> Self:
        names = [name for name in frame.columns | kinds if kinds.get(name) != "ignore"]
        if not names:
            raise ValueError("the first record has no column to read")
        ignored = tuple(name for name in kinds if kinds[name] == "ignore")
        own = {name: Field(kinds.get(name)) for name in names}
        return cls(own, ignored, np.zeros((0, len(names), 2)), np.zeros(0, np.int64))

    @property
    def kinds(self) -> dict[Any, str]:
        """A column that has had no value yet is called a text."""
        return {name: field.kind or "text" for name, field in self.fields.items()}

    def meeting(self, frame: Frame, *, looks_ahead: bool = False) -> Self:
        """With a kind for each column that has its first value in this frame."""
        new = {
            name: _first_field(frame.columns[name], _DISTINCT if looks_ahead else 1)
            for name, field in self.fields.items()
            if field.kind is None and name in frame.columns
        }
        return replace(self, fields=self.fields | new) if new else self

    def fitted(self, frame: Frame, labels: Labels) -> Self:
        rows = np.flatnonzero(labels.counts)
        if len(rows) > _SAMPLE:
            rows = rows[np.random.default_rng(0).choice(len(rows), _SAMPLE, replace=False)]
        columns = self.meeting(frame, looks_ahead=True).noting(frame[rows], labels.take(rows))
        return replace(columns, n_met=int(np.count_nonzero(labels.counts))).revised(is_first=True)

    def noting(self, frame: Frame, labels: Labels) -> Self:
        """With these labelled rows in the sample, each once for every label that it has."""
        if not self.due or not len(frame) or len(self.labels) >= _SAMPLE:
            return self
        room = _SAMPLE - len(self.labels)
        rows = np.repeat(np.arange(len(frame)), labels.counts)[:room]
        hashes = np.array([*(zlib.crc32(ascii(name).encode()) for name in labels.names), 0])
        if len(frame) > 1 or len(rows) != 1:
            frame = frame[rows]
        sample = np.full((len(rows), len(self.fields), 2), np.nan)
        for at, (name, field) in enumerate(self.fields.items()):
            if (series := frame.columns.get(name)) is None:
                continue
            sample[:, at, _VALUE] = self._column(name, series)[2]
            if field.kind not in ("number", "date") and len(self.labels) < _DISTINCT:
                cells = series.values[: _DISTINCT - len(self.labels)].tolist()
                sample[: len(cells), at, _WORDS] = _lengths(cells)
        own = np.concatenate([self.labels, hashes[labels.codes[:room]]])
        return replace(self, sample=np.concatenate([self.sample, sample]), labels=own)

    def after(self, n_rows: int) -> Self:
        return replace(self, n_met=self.n_met + n_rows) if self.due else self

    def up_to_date(self) -> Self:
        return self.revised() if 0 < self.due <= self.n_met else self

    def revised(self, *, is_first: bool = False) -> Self:
        n, classes = len(self.labels), np.unique(self.labels, return_inverse=True)[1]
        new = {
            name: _revised(field, self.sample[:, at], classes, is_first or n <= _SETTLED)
            for at, (name, field) in enumerate(self.fields.items())
        }
        if n < _SAMPLE:
            return replace(self, fields=new, due=max(2 * self.n_met, 2))
        return replace(self, fields=new, sample=self.sample[:0], labels=self.labels[:0], due=0)

    def texts(self, frame: Frame) -> dict[Any, list[str]]:
        """The shortest column first, since a text's opening is read most closely."""
        names = [name for name, field in self.fields.items() if field.kind == "text"]
        names.sort(key=lambda name: self.fields[name].length)
        return {name: _strings(frame, name) for name in names}

    def joined(self, frame: Frame) -> list[str]:
        return _joined(self.texts(frame), len(frame))

    def phrases(self, frame: Frame) -> dict[Any, list[str]]:
        """The categories of several words, such as names and stock subjects, whose words count."""
        return {
            name: _strings(frame, name)
            for name, field in self.fields.items()
            if field.kind == "category" and field.is_open and field.length > 1.5
        }

    def _column(self, name: Any, series: Series) -> Column:
        field, strays = self.fields[name], None
        if field.kind == "number" or field.kind == "date":
            values, is_stray = quantities(series, field.kind, name)
            if is_stray is not None:
                strays = np.where(is_stray, categories(series), np.nan)
        else:
            values = categories(series)
        return salt_of(name), field.coding, values, strays

    def _columns(self, frame: Frame) -> dict[Any, Column]:
        given = frame.columns
        return {name: self._column(name, given[name]) for name in self.fields if name in given}

    def value_keys(self, frame: Frame) -> dict[Any, Int64s]:
        """For each column, the keys of its values' terms by row, with -1 for none."""
        return {name: keys_of(column) for name, column in self._columns(frame).items()}

    def encode(self, frame: Frame, tokenizer: int) -> Records:
        """The texts are joined, so that a word is learned wherever it stands. The words of all but
        the longest are also terms of their column, so that its place can matter too.
        """
        texts, columns = self.texts(frame), [*self._columns(frame).values()]
        worded = [
            (salt_of(name), cells)
            for name, cells in [*self.phrases(frame).items(), *[*texts.items()][:-1]]
        ]
        own = _backend.active.record_terms(len(frame), columns, worded, tokenizer)
        return Records(_joined(texts, len(frame)), own)


def in_column(name: Any, keys: Array) -> Array:
    """The keys of words as pieces of one column."""
    return ~mixed(salt_of(name), keys)


def _joined(texts: dict[Any, list[str]], n_rows: int) -> list[str]:
    return [*map("\n".join, zip(*texts.values(), strict=True))] or [""] * n_rows


def _strings(frame: Frame, name: Any) -> list[str]:
    if name not in frame.columns:
        return [""] * len(frame)
    return strings(frame.columns[name])


def _lengths(cells: list[Any]) -> list[int]:
    return count_words([spelt(cell)[:_OPENING] for cell in cells])


def _are_mostly(kind: Kind, cells: list[Any]) -> bool:
    """Nine in ten of those that are not missing."""
    n_read = n_strays = 0
    for cell in cells:
        value = parsed(cell, kind)
        n_read, n_strays = (
            n_read + (value is not None and value == value),
            n_strays + (value is None),
        )
        if 10 * n_strays > len(cells):
            return False
    return n_read >= max(9 * n_strays, 1)


def _first_field(series: Series, n_values: int) -> Field:
    """From the first so many values."""
    present = (c for c in series.values if c is not None and c == c and c != "")
    cells = [cell for _, cell in zip(range(n_values), present, strict=False)]
    if not cells:
        return Field()
    if series.type == "date" or series.type == "category":
        return Field(series.type)
    if series.type == "number":
        return Field("category" if type(cells[0]) is bool else "number")
    if _are_mostly("date", cells):
        return Field("date")
    if len(cells) >= _FEWEST and _are_mostly("number", cells):
        has_codes = any(_CODE.fullmatch(spelt(cell)) for cell in cells)
        return Field("category" if has_codes else "number")
    length = float(np.mean(_lengths(cells[:_FEWEST])))
    return Field("text" if length > 1 else "category", is_open=True, length=length)


def _revised(field: Field, sample: Array, classes: Int64s, is_early: bool) -> Field:
    values, words = sample.T
    if len(told := np.flatnonzero(~np.isnan(values + words))):
        length = float(words[told[np.unique(values[told], return_index=True)[1]]].mean())
        present = values[~np.isnan(values)]
        is_text = are_texts(length, len(np.unique(present)), len(present), _RARELY_REPEATED)
        if field.is_open and (is_early or (is_text and are_texts(length, 0, 1))):
            field = replace(field, kind="text" if is_text else "category", weights=())
        if is_early:
            field = replace(field, length=length)
    if field.kind == "number":
        field = replace(field, **scale_of(values))
        if len(classes) < _FEWEST:
            field = replace(field, low=Field.low, high=Field.high)
    if len(classes) < _FEWEST or not N_PARTS[field.kind] or np.isnan(values).all():
        return field
    terms = _OF_DATES if field.kind == "date" else {}
    return replace(
        field,
        weights=tuple(weight_of(own, classes, **terms) for own in parts(field.coding, values).T),
    )


def _field(**parts: Any) -> Field:
    field = Field(**parts)
    schema.expect(len(field.weights) in (0, N_PARTS[field.kind]), "a column has the wrong weights")
    return field


def _sample(saved: Any, sizes: schema.Sizes) -> Array:
    part = schema.array(np.float64, "sampled", None, 2)
    return np.where(
        np.isnan(saved),
        np.nan,
        part.load(np.nan_to_num(saved, posinf=np.inf, neginf=np.inf), sizes),
    )


def _columns(**parts: Any) -> Columns:
    columns = Columns(**parts)
    schema.expect(columns.sample.shape[1] == len(columns.fields), "the sample lacks a column")
    return columns


_REAL, _COUNT = schema.checked(_checks.real_number, -1e308, 1e308), schema.SEED
COLUMNS = schema.record(
    _columns,
    fields=schema.mapped(
        schema.record(
            _field,
            kind=schema.optional(schema.checked(_checks.choice, *KINDS)),
            is_open=schema.FLAG,
            length=schema.NUMBER,
            level=schema.checked(_checks.whole_number, 0, 63),
            low=_REAL,
            high=_REAL,
            weights=schema.listed(schema.checked(_checks.real_number, 0.1, 16), kind=tuple),
        )
    ),
    ignored=schema.listed(schema.VALUE, kind=tuple),
    sample=schema.Part(_sample, np.array),
    labels=schema.array(np.int64, "sampled"),
    n_met=_COUNT,
    due=_COUNT,
)
