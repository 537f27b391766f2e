"""Records as a text plus terms for their other columns, read alike for any later record."""

import math
import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self, get_args

import numpy as np

from .._io.categories import canonical_texts
from .._io.cells import DECIMAL_MARKS, number_in
from .._io.column_types import (
    NOTATION,
    NOTATIONS,
    ColumnType,
    cells_of,
    check_notation,
    type_of_strings,
    with_names,
)
from .._io.frames import (
    Frame,
    Kind,
    Series,
    are_texts,
    as_floats,
    count_words,
    unexpected_vector_error,
)
from .._io.table import listed
from .._io.vectors import component_names
from .._persistence import schema
from .._utils.labels import Labels
from .._utils.messages import warn
from ..kernels import _backend, _checks
from ..kernels._reference.text.records import RESOLUTIONS, keys_of, mixed, parts
from ..kernels._structures import Array, Coding, Column, Flags, Floats, Int64s, Records
from .vector_columns import find_vectors, hashes_of, long_vectors, unpacked

KINDS = get_args(Kind)
_NUMBER = ColumnType("number")
_WITH_NOTATIONS = [f"{kind}:{notation}" for kind in NOTATIONS for notation in NOTATIONS[kind]]
#: The terms that one value gives: a number's bins of several widths, or a date's calendar parts.
N_PARTS = {"text": 0, "category": 1, "number": RESOLUTIONS, "date": 7, None: 0}
_FRACTION_BITS = 52  # of a float, so a bin of this level spans a factor of two

# A term's weight is in words: one that weighs 2 counts as much as two words of the text.
#: Without labels to tell, a column is taken to say more than one word does.
_DEFAULT_WEIGHT = 2.0
_DEFAULT_DATE_WEIGHT = 0.25  # since a date has many parts
#: A useless column at the weight of a useful one would drown a short text.
_MIN_WEIGHT = 0.5
_MAX_WEIGHT = 4.0
_WEIGHT_PER_CORRELATION = 5.0
_WEIGHT_STEPS = 8  # to a word, so that no machine's rounding changes a weight
#: A date must prove useful. All later rows share the latest month, which few labels speak for.
_DATE_DEVIATIONS = -2.5
_MIN_DATE_WEIGHT = 0.125
_CODE_MODULUS = 2**42 - 11  # a prime, which leaves a code room for a class beside it

_SAMPLE_SIZE = 4096  # labelled rows, which give a column's weight to a few percent
_MIN_SAMPLE_SIZE = 16  # to estimate anything of a column
_SETTLED_SAMPLE_SIZE = 32  # after so many, a change of kind would lose more than it mends
_N_INSPECTED = 128  # values that tell what a column of strings is
_INSPECTED_CHARACTERS = 100  # of each of them
#: Short strings are texts only if this share is distinct. As a category, they keep their words.
_MIN_DISTINCT_SHARE = 0.85
_MIN_PHRASE_WORDS = 1.5  # on average, for a category's words to count too
_VALUE, _N_WORDS = range(2)  # the last axis of the sample


@dataclass(frozen=True)
class Field:
    """How a column is read.

    A number's terms are bins of its float's bits, which are even on a scale close to the logarithm.
    A bin is named by its place and width, so what was learned stays true when `level` changes.
    """

    kind: Kind | None = None  # None until the column has had a value
    is_provisional: bool = False  # strings, which more rows may show to be texts or categories
    length: float = 0.0  # in words, on average
    level: int = _FRACTION_BITS  # the widest bins hold 2**level floats
    low: float = -1e308  # a number beyond those seen counts as the nearest of them
    high: float = 1e308
    weights: tuple[float, ...] = ()  # of its parts, or none for the default
    notation: str | None = None  # a number's decimal mark or a date's order

    @classmethod
    def declared(cls, text: str | None) -> Self:
        """Return the field for an entry of the parameter `columns`, or for none."""
        kind: Any
        kind, notation = ColumnType.from_text(text) if text else (None, None)
        return cls(kind, notation=notation)

    @property
    def type(self) -> ColumnType:
        return ColumnType(self.kind or "text", self.notation)

    @cached_property
    def coding(self) -> Coding:
        """The field as the kernels take it."""
        default = _DEFAULT_DATE_WEIGHT if self.kind == "date" else _DEFAULT_WEIGHT
        weights = self.weights or [default] * N_PARTS[self.kind]
        counts = tuple(map(_count_for_weight, weights))
        return Coding(self.kind, self.level, self.low, self.high, counts)


def _count_for_weight(weight: float) -> float:
    """Invert the model's damping of counts, a piecewise linear ``log2(1 + count)``."""
    whole, fraction = divmod(weight, 1)
    return (1 + fraction) * 2.0**whole - 1


@dataclass(frozen=True, eq=False)
class Columns:
    """The fields of a model's records.

    A fit sets them from a sample of all its rows. A stream sets them from its first values, and
    revises them from its labelled rows whenever it has doubled, until the sample is full. So they
    do not depend on how it is split into calls. The sample holds numbers and hashes, and no text.
    """

    fields: dict[Any, Field]
    ignored: tuple[Any, ...]
    sample: Array  # (rows, fields, 2): a value, and the number of its words
    labels: Int64s  # a hash of the label of each row of the sample
    vectors: dict[Any, int]  # the length of each column of vectors; see `unpacked` for its fields
    n_met: int = 0  # the rows seen so far
    due: int = 2  # the `n_met` at which to revise the fields, or 0 for never
    #: False for a model from before format 3, which learned each category as it was spelled.
    are_canonical: bool = True
    has_met_no_text: bool = False  # whether every text was blank in some row of the sample

    @classmethod
    def of(cls, frame: Frame, kinds: dict[Any, Any]) -> Self:
        """Start from the columns of the first records, and the kinds that the user declared."""
        names = [name for name in frame.columns | kinds if kinds.get(name) != "ignore"]
        if not names:
            raise ValueError("the first record has no column to read")
        ignored = tuple(name for name in kinds if kinds[name] == "ignore")
        vectors = find_vectors(frame, kinds)
        fields = {}
        for name in names:
            if name not in vectors:
                fields[name] = Field.declared(kinds.get(name))
            elif name in long_vectors(vectors):
                fields[name] = Field("category")
            else:
                components = component_names(name, vectors[name])
                fields |= dict.fromkeys(components, Field("number", notation="."))
        return cls(fields, ignored, np.zeros((0, len(fields), 2)), np.zeros(0, np.int64), vectors)

    @cached_property
    def types(self) -> dict[Any, ColumnType]:
        """The type of each of the user's columns, of which a vector is one."""
        vector_of = {name: name for name in self.vectors}
        for name, length in self.vectors.items():
            vector_of |= dict.fromkeys(component_names(name, length), name)
        return {
            vector_of.get(name, name): ColumnType("vector") if name in vector_of else field.type
            for name, field in self.fields.items()
        }

    @cached_property
    def embedding_length(self) -> int:
        """The number of dimensions that the long vectors add to a row's embedding."""
        return sum(long_vectors(self.vectors).values())

    def unpacked(self, frame: Frame) -> Frame:
        """Return a frame with the columns that `fields` names in place of its vectors."""
        return unpacked(frame, self.vectors) if self.vectors else frame

    def check_vectors(self, frame: Frame) -> None:
        """Raise a ValueError for a vector that is malformed, or in a column of something else."""
        for name, series in self.unpacked(frame).columns.items():
            if series.type == "vector" and name in self.fields:
                raise unexpected_vector_error(name)

    @property
    def kinds(self) -> dict[Any, str]:
        """Each column's kind. One that has had no value yet is called a text."""
        return {name: str(column_type.kind) for name, column_type in self.types.items()}

    @property
    def needed_texts(self) -> list[Any]:
        """The text columns, of which a record must have one unless the model learned without."""
        if self.has_met_no_text:
            return []
        return [name for name, field in self.fields.items() if field.kind == "text"]

    @property
    def names(self) -> dict[Any, None]:
        """Every column that the model knows of, in order."""
        return dict.fromkeys([*(self.types if self.vectors else self.fields), *self.ignored])

    def check_has_text(self, names: Collection[Any]) -> None:
        """Raise a ValueError if a record or a table with these columns lacks `needed_texts`.

        It must have every vector too. One that has none of the model's other columns passes,
        since it can get no answer.
        """
        for name in self.vectors:
            if name not in names and name not in with_names(dict.fromkeys(names), self.names):
                raise ValueError(f"a row has no column {name!r}, whose vector the model reads")
        for name in names:
            field = self.fields.get(name)
            if field and field.kind == "text":
                return
        named = with_names(dict.fromkeys(names), self.names).keys()
        if self.needed_texts and named.isdisjoint(self.needed_texts) and named & self.fields.keys():
            wanted = " or ".join(map(repr, self.needed_texts))
            raise ValueError(
                f"a row has no column {wanted}, whose text the model reads; it has "
                f'{listed([*names])}. Give "" for a text that is blank'
            )

    @property
    def unmarked(self) -> list[Any]:
        """The columns of numbers with no decimal mark. Before format 3, a point was assumed."""
        fields = self.fields if self.are_canonical else {}
        return [name for name, f in fields.items() if f.kind == "number" and not f.notation]

    def check_numbers(self, records: Iterable[Any]) -> None:
        """Raise a ValueError if a record has a string such as "2.500" in an `unmarked` column."""
        unmarked = self.unmarked
        for record in records if unmarked else ():
            named = with_names(dict(record), self.fields)
            for name in unmarked:
                _NUMBER.check_is_clear(named.get(name), name)

    def check_frame_numbers(self, frame: Frame) -> None:
        """Do what `check_numbers` does, for each row of a frame."""
        for name in self.unmarked:
            for cell in _marked_strings(frame, name):
                _NUMBER.check_is_clear(cell, name)

    # Fitting

    def fitted(self, frame: Frame, labels: Labels) -> Self:
        """Return the columns as set from a whole training set."""
        rows = np.flatnonzero(labels.counts)
        n_labelled = len(rows)
        if n_labelled > _SAMPLE_SIZE:
            rows = rows[np.random.default_rng(0).choice(n_labelled, _SAMPLE_SIZE, replace=False)]
        columns = self._with_notations_from(frame).with_kinds_from(frame, looks_ahead=True)
        columns = columns.with_marks_from(frame).with_sampled_rows(frame[rows], labels.take(rows))
        return replace(columns, n_met=n_labelled)._revised(is_first=True)

    def _with_notations_from(self, frame: Frame) -> Self:
        """Return the columns with a notation for the numbers and dates declared without one."""
        fields = self.fields.copy()
        for name, field in self.fields.items():
            is_open = field.kind in NOTATIONS and not field.notation
            if is_open and (cells := cells_of(frame.columns[name].values.tolist(), name)):
                notation = cells.order if field.kind == "date" else cells.mark
                fields[name] = replace(field, notation=notation)
        return replace(self, fields=fields)

    def with_marks_from(self, frame: Frame) -> Self:
        """Return the columns with the decimal mark of the first string that has one, if any."""
        new = {}
        for name in self.unmarked:
            for cell in _marked_strings(frame, name):
                marks = [m for m in DECIMAL_MARKS if number_in(cell.strip(), m) is not None]
                if len(marks) > 1:
                    warn(
                        f"column {name!r} holds {cell!r:.50}, which is read with a decimal point; "
                        f"to state the mark, give 'number:.' or 'number:,' for it in columns"
                    )
                if marks:
                    new[name] = replace(self.fields[name], notation=marks[0])
                    break
        return replace(self, fields=self.fields | new) if new else self

    def with_kinds_from(self, frame: Frame, *, looks_ahead: bool = False) -> Self:
        """Return the columns with a kind for each that has its first value in this frame.

        The kind follows from that one value or, with `looks_ahead`, from many.
        """
        new = {
            name: _initial_field(frame.columns[name], name, looks_ahead)
            for name, field in self.fields.items()
            if field.kind is None and name in frame.columns
        }
        return replace(self, fields=self.fields | new) if new else self

    def with_sampled_rows(self, frame: Frame, labels: Labels) -> Self:
        """Return the columns with these rows in the sample, each once for every label it has."""
        n_sampled = len(self.labels)
        if not self.due or not len(frame) or n_sampled >= _SAMPLE_SIZE:
            return self
        room = _SAMPLE_SIZE - n_sampled
        rows = np.repeat(np.arange(len(frame)), labels.counts)[:room]
        if len(frame) > 1 or len(rows) != 1:
            frame = frame[rows]
        frame = self.unpacked(frame)

        sample = np.full((len(rows), len(self.fields), 2), np.nan)
        for position, (name, field) in enumerate(self.fields.items()):
            series = frame.columns.get(name)
            if series is None:
                continue
            _, _, values, _ = self._kernel_column(name, series)
            sample[:, position, _VALUE] = values
            if field.kind not in ("number", "date") and n_sampled < _N_INSPECTED:
                cells = series.values[: _N_INSPECTED - n_sampled].tolist()
                sample[: len(cells), position, _N_WORDS] = _word_counts(cells)

        hashes = [zlib.crc32(ascii(name).encode()) for name in labels.names]
        hashes.append(0)  # for the code -1, of a row that has no tags
        new_labels = np.array(hashes)[labels.codes[:room]]
        is_text = [field.kind == "text" for field in self.fields.values()]
        lacks_text = any(is_text) and np.isnan(sample[:, is_text, _VALUE]).all(axis=1).any()
        return replace(
            self,
            has_met_no_text=self.has_met_no_text or bool(lacks_text),
            sample=np.concatenate([self.sample, sample]),
            labels=np.concatenate([self.labels, new_labels]),
        )

    def after(self, n_rows: int) -> Self:
        """Return the columns with so many more rows counted toward the next revision."""
        return replace(self, n_met=self.n_met + n_rows) if self.due else self

    def up_to_date(self) -> Self:
        """Return the columns, revised if that is due."""
        return self._revised() if 0 < self.due <= self.n_met else self

    def _revised(self, *, is_first: bool = False) -> Self:
        n_sampled = len(self.labels)
        _, classes = np.unique(self.labels, return_inverse=True)
        is_early = is_first or n_sampled <= _SETTLED_SAMPLE_SIZE
        fields = {
            name: _revised_field(field, self.sample[:, position], classes, is_early)
            for position, (name, field) in enumerate(self.fields.items())
        }
        if n_sampled < _SAMPLE_SIZE:
            return replace(self, fields=fields, due=max(2 * self.n_met, 2))
        return replace(self, fields=fields, sample=self.sample[:0], labels=self.labels[:0], due=0)

    # Encoding

    def encode(self, frame: Frame, tokenizer: int) -> Records:
        """Return each row's text and terms.

        The texts are joined, so that a word is learned wherever it stands. The words of all but
        the longest are also terms of their column, so that a word's place can matter too.
        """
        texts = self.texts(frame)
        columns = list(self._kernel_columns(frame).values())
        for name, length in long_vectors(self.vectors).items():  # only for the fingerprint
            columns.append((_salt(name), Field().coding, hashes_of(frame, name, length), None))
        shorter_texts = list(texts.items())[:-1]
        word_columns = [
            (_salt(name), cells) for name, cells in [*self.phrases(frame).items(), *shorter_texts]
        ]
        terms = _backend.active.record_terms(len(frame), columns, word_columns, tokenizer)
        return Records(_join_rows(texts, len(frame)), terms)

    def texts(self, frame: Frame) -> dict[Any, list[str]]:
        """Return the text columns, shortest first, since a text's opening is read most closely."""
        names = [name for name, field in self.fields.items() if field.kind == "text"]
        names.sort(key=lambda name: self.fields[name].length)
        return {name: _strings(frame, name) for name in names}

    def joined(self, frame: Frame) -> list[str]:
        """Return each row's text columns as one text."""
        return _join_rows(self.texts(frame), len(frame))

    def phrases(self, frame: Frame) -> dict[Any, list[str]]:
        """Return the categories of several words, such as names, whose words count too."""
        return {
            name: _strings(frame, name)
            for name, field in self.fields.items()
            if field.kind == "category"
            and field.is_provisional
            and field.length > _MIN_PHRASE_WORDS
        }

    def value_keys(self, frame: Frame) -> dict[Any, Int64s]:
        """Return, for each column, the keys of its values' terms by row, with -1 for none."""
        return {name: keys_of(column) for name, column in self._kernel_columns(frame).items()}

    def _kernel_columns(self, frame: Frame) -> dict[Any, Column]:
        given = self.unpacked(frame).columns
        return {
            name: self._kernel_column(name, given[name]) for name in self.fields if name in given
        }

    def _kernel_column(self, name: Any, series: Series) -> Column:
        """Return a column for the kernels. A cell that is no number or date is a category."""
        field = self.fields[name]
        unparsed_hashes = None
        if field.kind == "number" or field.kind == "date":
            values, is_unparsed = quantities(series, field.type, name)
            if is_unparsed is not None:
                unparsed_hashes = np.where(is_unparsed, _category_hashes(series), np.nan)
        elif field.kind == "category" and self.are_canonical:
            values = _backend.active.hash_cells(canonical_texts(series.values.tolist()))
        else:
            values = _category_hashes(series)
        return _salt(name), field.coding, values, unparsed_hashes


def checked_kinds(given: Any) -> dict[Any, str]:
    """Validate the parameter `columns`, and return it as a dict."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise ValueError(f"columns must be a dict from a name to its kind, not {given!r:.50}")
    return {
        name: _checks.choice(
            kind, f"columns[{name!r}]", *KINDS, "vector", "ignore", *_WITH_NOTATIONS
        )
        for name, kind in given.items()
    }


def in_column(name: Any, keys: Array) -> Array:
    """Return the keys that words have as terms of one column."""
    return ~mixed(_salt(name), keys)


def _salt(name: Any) -> int:
    return zlib.crc32(f"{name}\0".encode(errors="surrogatepass"))


# Cells


def cell_text(value: Any) -> str:
    """Return a cell as a string, so that 12, 12.0 and "12" are one value. A missing one is ""."""
    if type(value) is str:
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def quantities(series: Series, column_type: ColumnType, name: Any) -> tuple[Floats, Flags | None]:
    """Return a column as numbers or seconds, and which cells hold something else, if any do."""
    if series.type in ("number", "date", None):
        return as_floats(series, name), None
    cells = series.values.tolist()
    by_cell = {}
    for cell in set(cells):
        value = column_type.parse(cell, name)
        by_cell[cell] = math.inf if value is None else value
    values = np.fromiter(map(by_cell.__getitem__, cells), np.float64, len(cells))
    is_unparsed = np.isinf(values)
    if not is_unparsed.any():
        return values, None
    return np.where(is_unparsed, np.nan, values), is_unparsed


def _marked_strings(frame: Frame, name: Any) -> list[str]:
    """Return a column's distinct strings that have a point or a comma."""
    series = frame.columns.get(name)
    if series is None or series.type in ("number", "date", "vector"):
        return []
    cells = dict.fromkeys(series.values.tolist())
    return [cell for cell in cells if type(cell) is str and ("." in cell or "," in cell)]


def _category_hashes(series: Series) -> Floats:
    """Return a hash of each value, or NaN for a blank."""
    cells = series.values.tolist()
    if series.type != "strings":
        cells = list(map(cell_text, cells))
    return _backend.active.hash_cells(cells)


def _strings(frame: Frame, name: Any) -> list[str]:
    series = frame.columns.get(name)
    if series is None:
        return [""] * len(frame)
    cells = series.values.tolist()
    if series.type == "strings":
        return [cell or "" for cell in cells]
    return list(map(cell_text, cells))


def _join_rows(texts: dict[Any, list[str]], n_rows: int) -> list[str]:
    if not texts:
        return [""] * n_rows
    return list(map("\n".join, zip(*texts.values(), strict=True)))


def _word_counts(cells: list[Any]) -> list[int]:
    return count_words([cell_text(cell)[:_INSPECTED_CHARACTERS] for cell in cells])


# Inferring a field


def _initial_field(series: Series, name: Any, looks_ahead: bool) -> Field:
    """Infer a field from the first cell that is not blank or, with `looks_ahead`, from all."""
    present = (cell for cell in series.values if cell is not None and cell == cell and cell != "")
    cells = list(islice(present, _N_INSPECTED if looks_ahead else 1))
    if not cells:
        return Field()
    if series.type == "date" or series.type == "category":
        return Field(series.type)
    if series.type == "number":
        return Field("category" if type(cells[0]) is bool else "number")
    values = series.values.tolist() if looks_ahead else cells
    if series.type != "strings":
        values = [*map(cell_text, values)]
    column_type = type_of_strings(values, name)
    if column_type and (column_type.kind == "date" or len(cells) >= _MIN_SAMPLE_SIZE):
        return Field.declared(str(column_type))
    length = float(np.mean(_word_counts(cells[:_MIN_SAMPLE_SIZE])))
    return Field("text" if length > 1 else "category", is_provisional=True, length=length)


def _revised_field(field: Field, sample: Array, classes: Int64s, is_early: bool) -> Field:
    """Revise a field from its sample, of shape (rows, 2), and the class of each row."""
    values, n_words = sample.T
    has_few_labels = len(classes) < _MIN_SAMPLE_SIZE
    field = _with_string_kind(field, values, n_words, is_early)
    if field.kind == "number":
        field = _with_scale(field, values)
        if has_few_labels:
            field = replace(field, low=Field.low, high=Field.high)
    if has_few_labels or not N_PARTS[field.kind] or np.isnan(values).all():
        return field
    codes_by_part = parts(field.coding, values).T
    if field.kind == "date":
        weights = [weight_of(c, classes, _DATE_DEVIATIONS, _MIN_DATE_WEIGHT) for c in codes_by_part]
    else:
        weights = [weight_of(codes, classes) for codes in codes_by_part]
    return replace(field, weights=tuple(weights))


def _with_string_kind(field: Field, hashes: Floats, n_words: Floats, is_early: bool) -> Field:
    """Decide again whether strings are texts. Later on, only long ones may still become texts."""
    counted = np.flatnonzero(~np.isnan(hashes + n_words))
    if not len(counted):
        return field
    _, first_of_value = np.unique(hashes[counted], return_index=True)
    length = float(n_words[counted[first_of_value]].mean())
    present = hashes[~np.isnan(hashes)]
    is_text = are_texts(length, len(np.unique(present)), len(present), _MIN_DISTINCT_SHARE)
    is_text_by_length_alone = are_texts(length, n_distinct=0, n_present=1)
    if field.is_provisional and (is_early or is_text_by_length_alone):
        field = replace(field, kind="text" if is_text else "category", weights=())
    return replace(field, length=length) if is_early else field


def _with_scale(field: Field, values: Floats) -> Field:
    """Fit a number's range to a sample, and its widest bins to the middle 80% of magnitudes."""
    values = np.sort(values[~np.isnan(values)])
    bits = np.sort(abs(values[values != 0])).view(np.int64)
    if not len(bits) or values[0] == values[-1]:
        return field
    spread = int(bits[len(bits) * 9 // 10] - bits[len(bits) // 10]) or int(np.ptp(bits))
    level = spread.bit_length() - 1 if spread else _FRACTION_BITS
    return replace(field, level=level, low=float(values[0]), high=float(values[-1]))


def weight_of(
    codes: Int64s, classes: Int64s, n_deviations: float = 1.0, min_weight: float = _MIN_WEIGHT
) -> float:
    """Return the weight of a part of a column, from how well its codes explain the classes.

    The weight follows the correlation ratio of each class's indicator with the codes, averaged
    over the classes, less what chance would give.

    Parameters
    ----------
    codes, classes : arrays of shape (rows,)
        Each sampled row's term, and its class from 0.
    n_deviations : float
        The standard errors that are added to the squared ratio. A positive number keeps the weight
        of a column high until enough labels show it to be useless.
    """
    n = len(codes)
    class_sizes = np.bincount(classes)
    n_classes = len(class_sizes)

    # The filled cells of the contingency table of codes by classes.
    pairs = (codes + 1) % _CODE_MODULUS * n_classes + classes
    cells, cell_sizes = np.unique(pairs, return_counts=True)
    cell_codes, cell_classes = np.divmod(cells, n_classes)
    cell_groups = np.concatenate([[0], (cell_codes[1:] > cell_codes[:-1]).cumsum()])
    group_sizes = np.bincount(cell_groups, cell_sizes)
    n_groups = len(group_sizes)

    is_usable = (class_sizes > 1) & (class_sizes < n)
    if n_groups == n or not is_usable.any():
        return min_weight
    squares = np.bincount(cell_classes, cell_sizes**2 / group_sizes[cell_groups])[is_usable]
    sizes = class_sizes[is_usable]
    squared_ratio = np.mean((n * squares / sizes - sizes) / (n - sizes))
    by_chance = (n_groups - 1) / (n - 1)
    standard_error = np.sqrt(2 * by_chance / (n - n_groups) / max(len(sizes) - 1, 1))
    adjusted = (squared_ratio - by_chance) / (1 - by_chance) + n_deviations * standard_error
    weight = _WEIGHT_PER_CORRELATION * max(adjusted, 0) ** 0.5
    return round(_WEIGHT_STEPS * min(max(weight, min_weight), _MAX_WEIGHT)) / _WEIGHT_STEPS


# The saved form


def _load_field(**saved: Any) -> Field:
    field = Field(**saved)
    schema.expect(len(field.weights) in (0, N_PARTS[field.kind]), "a column has the wrong weights")
    check_notation(field.kind, field.notation)
    return field


def _load_sample(saved: Any, sizes: schema.Sizes) -> Array:
    """Validate the sample, which may hold NaN, as no other saved array does."""
    without_nan = np.nan_to_num(saved, posinf=np.inf, neginf=np.inf)
    validated = schema.array(np.float64, "sampled", None, 2).load(without_nan, sizes)
    return np.where(np.isnan(saved), np.nan, validated)


def _load_columns(**saved: Any) -> Columns:
    columns = Columns(**saved)
    schema.expect(columns.sample.shape[1] == len(columns.fields), "the sample lacks a column")
    return columns


_REAL = schema.checked(_checks.real_number, -1e308, 1e308)
_ROW_COUNT = schema.checked(_checks.whole_number, 0, 2**64 - 1)
_FIELD = schema.record(
    _load_field,
    kind=schema.optional(schema.checked(_checks.choice, *KINDS)),
    is_open=schema.FLAG.at("is_provisional"),
    length=schema.NUMBER,
    level=schema.checked(_checks.whole_number, 0, 63),
    low=_REAL,
    high=_REAL,
    weights=schema.listed(schema.checked(_checks.real_number, 0.1, 16), kind=tuple),
    notation=NOTATION,
)
COLUMNS = schema.record(
    _load_columns,
    fields=schema.mapped(_FIELD),
    ignored=schema.listed(schema.VALUE, kind=tuple),
    sample=schema.Part(_load_sample, np.array),
    labels=schema.array(np.int64, "sampled"),
    vectors=schema.mapped(schema.checked(_checks.whole_number, 1, 2**16)),
    n_met=_ROW_COUNT,
    due=_ROW_COUNT,
    are_canonical=schema.FLAG,
    has_met_no_text=schema.FLAG,
)
