"""Records as a text and terms of their own, in the same way for any later record."""

import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, get_args

import numpy as np

from .._base.labels import Labels
from .._storage import schema
from .._tables.frames import Frame, Kind, Series, are_texts, count_words
from ..kernels import _backend, _checks
from ..kernels._reference.text.records import keys_of, mixed, parts
from ..kernels._structures import Array, Column, Int64s, Records
from . import fields
from .fields import N_PARTS, Field
from .relevance import weight_of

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
            values, is_stray = fields.quantities(series, field.kind, name)
            if is_stray is not None:
                strays = np.where(is_stray, fields.categories(series), np.nan)
        else:
            values = fields.categories(series)
        return fields.salt_of(name), field.coding, values, strays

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
            (fields.salt_of(name), cells)
            for name, cells in [*self.phrases(frame).items(), *[*texts.items()][:-1]]
        ]
        own = _backend.active.record_terms(len(frame), columns, worded, tokenizer)
        return Records(_joined(texts, len(frame)), own)


def in_column(name: Any, keys: Array) -> Array:
    """The keys of words as pieces of one column."""
    return ~mixed(fields.salt_of(name), keys)


def _joined(texts: dict[Any, list[str]], n_rows: int) -> list[str]:
    return [*map("\n".join, zip(*texts.values(), strict=True))] or [""] * n_rows


def _strings(frame: Frame, name: Any) -> list[str]:
    if name not in frame.columns:
        return [""] * len(frame)
    return fields.strings(frame.columns[name])


def _lengths(cells: list[Any]) -> list[int]:
    return count_words([fields.spelt(cell)[:_OPENING] for cell in cells])


def _are_mostly(kind: Kind, cells: list[Any]) -> bool:
    """Nine in ten of those that are not missing."""
    n_read = n_strays = 0
    for cell in cells:
        value = fields.parsed(cell, kind)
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
        has_codes = any(_CODE.fullmatch(fields.spelt(cell)) for cell in cells)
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
        field = replace(field, **fields.scale_of(values))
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
