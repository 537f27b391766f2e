"""Labels, tags and class descriptions in a file, and the classes that they stand for."""

import ast
import itertools
import json
import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from .._utils.labels import MAX_CLASSES
from .._utils.messages import printable, warn
from .delimited import DELIMITERS, split_line, split_rows, unescape_formula
from .sources import Source
from .table import (
    Need,
    NoHeaderError,
    Table,
    TypedCell,
    as_cell,
    clean_label,
    is_blank,
    key_of,
    listed,
    meets_needs,
    quoted,
    scalar_cell,
    typed_cell,
)

NO_TAGS_CELLS = "[]", "-"  # a blank cell is unlabelled, so having no tags must be said
TAG_SEPARATORS = "|;"
_LONGEST_LIST = 100_000  # characters, for Python's parser
_MAX_COUNTED_WORDS = 20  # of a label; any more would only cost time
_POINT_ZERO = re.compile(r"(?<=\d)\.0+$")
_NAME = Need("--classes", ("label", "class", "tag", "name", "labels", "classes", "tags"))
_DESCRIPTION = Need("--classes", ("description",))


class Classes:
    """The classes that a file's labels stand for.

    A model from Python may have the class 3 or True, which a file can only spell. `known` are such
    a model's classes.
    """

    def __init__(self, file: str, known: Iterable[Any] = ()) -> None:
        self.file = file
        known = list(known)
        self._by_spelling: dict[str, Any] = {}
        for label in known:
            if isinstance(label, str):  # as it comes back from a CSV of results
                self._by_spelling |= {printable(label): label, unescape_formula(label): label}
            elif isinstance(label, bool):
                self._by_spelling |= {str(label).lower(): label, str(label).upper(): label}
            elif isinstance(label, int | float) and label % 1 == 0:
                self._by_spelling |= {str(int(label)): label, f"{int(label)}.0": label}
        self._by_spelling |= {clean_label(str(label)): label for label in known}
        self._by_loose_form = {_loose_form(text): text for text in self._by_spelling}
        self._max_spellings = len(self._by_spelling) + MAX_CLASSES

    def get(self, text: str) -> Any:
        """Return the known class that a text spells, or else the text."""
        return self._by_spelling.get(text, text)

    def __call__(self, text: str, line: int) -> Any:
        """Return the class of a label on a line. A new one is added, and may look like another."""
        if text not in self._by_spelling:
            if len(self._by_spelling) >= self._max_spellings:
                problem = f"over {MAX_CLASSES:,} different labels; is --label the right column?"
                raise ValueError(f"{self.file} line {line}: {problem}")
            other = self._by_loose_form.setdefault(_loose_form(text), text)
            if other != text:
                _warn_of_pair(self.file, line, text, other)
            self._by_spelling[text] = text
        return self._by_spelling[text]


def warn_if_alike(file: str, cells: Iterable[str | None], lines: Iterable[int]) -> None:
    """Warn of the first two values in a column of categories that may be meant as one."""
    by_loose_form: dict[str, str] = {}
    for text, line in dict(zip(cells, lines, strict=True)).items():
        if not text:
            continue
        other = by_loose_form.setdefault(_loose_form(text), text)
        if other != text:
            _warn_of_pair(file, line, text, other)
            break


def _loose_form(text: str) -> str:
    """Return a label without its case, its spacing, a final full stop or a number's ".0"."""
    return _POINT_ZERO.sub("", key_of(text).rstrip("."))


def _warn_of_pair(file: str, line: int, text: str, other: str) -> None:
    warn(f"{file} line {line}: {quoted(text)} and {quoted(other)} look alike, but count as two")


def check_enough(
    file: str, labels: Collection[Any], *, are_tags: bool = False, advice: str = ""
) -> None:
    """Raise unless a file has two classes or one tag. `advice` ends the error for one class."""
    if not labels:
        raise ValueError(f"{file}: no row has a label to learn from; label some, or --load a model")
    if len(labels) == 1 and not are_tags:
        only = quoted(next(iter(labels)))
        raise ValueError(
            f"{file}: only one class is labelled, {only}; label some of the rest too{advice}"
        )


def warn_of_odd_labels(file: str, counts: Counter[str], n_rows: int, *, is_delimited: bool) -> None:
    """Warn of labels that are probably not meant as classes. `counts` are those of a whole file."""
    for minus_one in {"-1", "-1.0"} & counts.keys():
        if 2 * counts[minus_one] > n_rows:
            warn(
                f"{file}: most rows have the label {quoted(minus_one)}, which counts as a class; "
                "only a blank label means unlabelled"
            )
    n_words = {label: len(label.split(maxsplit=_MAX_COUNTED_WORDS)) for label in counts}
    usual = statistics.median_low([n for label, n in n_words.items() if counts[label] > 1] or [1])
    wordy = [label for label, n in n_words.items() if counts[label] == 1 and n > usual + 1]
    if wordy and is_delimited:
        warn(
            f"{file}: these classes are seen once, and read like text: {listed(wordy)}. If they "
            "are the ends of texts, put quotes around text that holds the delimiter"
        )


# Labels and tags in a cell


def labels_in(
    cell: str, *, are_tags: bool, separators: str = TAG_SEPARATORS
) -> tuple[str, ...] | None:
    """Return a cell's distinct labels, or None if the row is unlabelled."""
    text = cell.strip()
    if not text:
        return None
    if isinstance(cell, TypedCell) and isinstance(cell.value, list):
        parts = cell.value
    elif not are_tags:
        parts = [cell]
    elif text in NO_TAGS_CELLS:
        parts = []
    else:
        any_separator = f"[{re.escape(separators)}]"
        parts = _parse_list(text) or re.split(any_separator, scalar_cell(cell, "a label"))
    cleaned = (clean_label(scalar_cell(as_cell(part), "a label")) for part in parts)
    labels = tuple(dict.fromkeys(filter(None, cleaned)))
    return labels if labels or are_tags else None


def _parse_list(text: str) -> list[Any] | None:
    """Return a list that is written as JSON, or as pandas does in CSV, or else None."""
    if not (text.startswith("[") and text.endswith("]") and len(text) <= _LONGEST_LIST):
        return None
    for parse in (json.loads, ast.literal_eval):
        try:
            return list(parse(text.replace("' '", "', '")))  # NumPy leaves out the commas
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def tags_cell(tags: Iterable[Any]) -> TypedCell:
    """Return the cell that `labels_in` reads as these tags."""
    names = [str(tag) for tag in tags]
    text = "|".join(names)
    if not text.isprintable() or labels_in(text, are_tags=True) != tuple(names):
        text = json.dumps(names, ensure_ascii=False)
    return typed_cell(text, names)


# A file of class descriptions


class _Entry(NamedTuple):
    line: int
    name: str
    description: str


def read_descriptions(path: str, encoding: str) -> dict[str, str]:
    """Return each class's description. A class that has none is described by its name."""
    descriptions: dict[str, str] = {}
    with Source(path, encoding, None) as source:
        classes = Classes(source.name)
        for line, cell, text in _entries(source):
            name = clean_label(cell)
            if not name:
                raise ValueError(f"{source.name} line {line}: a description has no class")
            if name.startswith("```"):
                raise ValueError(f"{source.name} line {line}: a Markdown fence; remove it")
            text = " ".join(text.split()) or name.replace("_", " ")
            if len(descriptions) == MAX_CLASSES:
                raise ValueError(f"{source.name} line {line}: over {MAX_CLASSES:,} classes")
            if descriptions.setdefault(classes(name, line), text) != text:
                raise ValueError(f"{source.name} line {line}: {quoted(name)} is described twice")
    if not descriptions:
        raise ValueError(f"{source.name} names no class")
    return descriptions


def _entries(source: Source) -> Iterator[_Entry]:
    """Read the file as a table if it has a header, and otherwise as plain lines.

    Below the first line, only both columns make a header, since a class may be called "name".
    """
    has_header = source.format != "text" or any(
        meets_needs([_NAME], split_line(source.first_line, mark)) for mark in DELIMITERS
    )
    try:
        return _table_entries(source.table([_NAME] if has_header else [_NAME, _DESCRIPTION]))
    except NoHeaderError:
        if has_header:
            raise ValueError(
                f"{source.name}: no header row has the column 'label', for the names of the classes"
            ) from None
        return _line_entries(source)


def _table_entries(table: Table) -> Iterator[_Entry]:
    table.warn_of_rows_above()
    name_column = table.position(_NAME.among(table.keys)[0])
    description_column = table.find("description")
    others = [name for column, name in enumerate(table.header) if column != name_column]
    if description_column is None and others:
        warn(f"{table.name} has no column 'description', and {listed(others)} is not read")
    for row in table.rows(may_lack=description_column):
        description = "" if description_column is None else row[description_column]
        try:
            name = scalar_cell(row[name_column], "the class")
            description = scalar_cell(description, "the description")
        except ValueError as error:
            table.fail(str(error))
        yield _Entry(table.line, name, description)


def _line_entries(source: Source) -> Iterator[_Entry]:
    """Read lines that each hold a name, and then perhaps a tab or a colon and a description."""
    rows = split_rows(source.name, source.lines(), "\t", source.n_above)
    entries = []
    for line, row in itertools.islice(rows, 2 * MAX_CLASSES):
        if not is_blank(row):
            name, *rest = row if len(row) > 1 else re.split(r":(?:\s|$)", row[0], maxsplit=1)
            if not rest and key_of(name) in _NAME.names:
                raise ValueError(
                    f"{source.name} line {line}: {quoted(name)} may be a header or a class; remove "
                    "the lines above a header, or give the class a description"
                )
            entries.append(_Entry(line, name, " ".join(rest)))
    for mark in DELIMITERS:
        delimited = [entry for entry in entries if mark in entry.name]
        if 2 * len(delimited) > len(entries):
            first = delimited[0]
            raise ValueError(
                f"{source.name} line {first.line}: {quoted(first.name)} looks like a row of a "
                f"table; add the header label{mark}description, or write NAME: DESCRIPTION"
            )
    return iter(entries)
