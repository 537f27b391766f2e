"""The classes that a file's labels stand for, and files of class descriptions."""

import itertools
import re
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
    clean_label,
    is_blank,
    key_of,
    listed,
    meets_needs,
    most_repeated,
    quoted,
    scalar_cell,
)

_MAX_NAME_WORDS = 3  # after a colon; more are a description
_COLON = re.compile(r":(?:\s|$)")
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
        raise ValueError(
            f"{file}: no row has a label to learn from; name their column with --label, label "
            "some, as `cautious label` does for texts, or --load a model"
        )
    if len(labels) == 1 and not are_tags:
        only = quoted(next(iter(labels)))
        raise ValueError(
            f"{file}: only one class is labelled, {only}; label some of the rest too{advice}"
        )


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
    filled = {
        line: row for line, row in itertools.islice(rows, 2 * MAX_CLASSES) if not is_blank(row)
    }
    split_lines = _split_at_colons(
        source.name, {line: row[0] for line, row in filled.items() if len(row) == 1}
    )
    entries = []
    for line, row in filled.items():
        name, *rest = split_lines.get(line, row)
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


def _split_at_colons(file: str, lines: dict[int, str]) -> dict[int, list[str]]:
    """Split each line into a name and any description.

    The first colon belongs to the names if several start alike, as "area: billing" and
    "area: login" do.
    """
    parts = {line: _COLON.split(text, maxsplit=2) for line, text in lines.items()}
    short = {
        line: (part[0], part[1].strip())
        for line, part in parts.items()
        if len(part) > 1 and 0 < len(part[1].split()) <= _MAX_NAME_WORDS
    }
    has_prefixes = most_repeated(prefix for prefix, _ in set(short.values())) is not None
    split_lines = {line: _COLON.split(text, maxsplit=1) for line, text in lines.items()}
    if has_prefixes:
        split_lines |= {line: [": ".join(name), *parts[line][2:]] for line, name in short.items()}
    elif len(short) == len(lines) > 0 and all(" " not in rest for _, rest in short.values()):
        line, (name, _) = min(short.items())
        warn(
            f"{file} line {line}: the class is read as {quoted(name)}; if the colon is part of its "
            "name, add the header label above the names"
        )
    return split_lines
