"""Labels, tags and class descriptions in a file, and the classes that they stand for."""

import ast
import itertools
import json
import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from .._utils.labels import MAX_CLASSES
from .._utils.messages import printable, warn
from .delimited import DELIMITERS, first_row, split_rows, unguarded
from .sources import Source
from .table import (
    Need,
    NoHeaderError,
    Table,
    Typed,
    as_cell,
    clean_label,
    is_blank,
    key_of,
    listed,
    n_met,
    quoted,
    single,
    typed,
)

_POINT_ZERO = re.compile(r"(?<=\d)\.0+$")


def _look_of(text: str) -> str:
    return _POINT_ZERO.sub("", key_of(text).rstrip("."))


def warn_if_alike(file: str, cells: Iterable[str | None], lines: Iterable[int]) -> None:
    """Once for a column of categories."""
    spelling: dict[str, str] = {}
    for text, line in dict(zip(cells, lines, strict=True)).items():
        if text and (other := spelling.setdefault(_look_of(text), text)) != text:
            _alike(file, line, text, other)
            break


def _alike(file: str, line: int, text: str, other: str) -> None:
    warn(f"{file} line {line}: {quoted(text)} and {quoted(other)} look alike, but count as two")


class Classes:
    """A model from Python may have the class 3 or True, which a file can only spell."""

    def __init__(self, file: str, known: Iterable[Any] = ()) -> None:
        self.file, known = file, list(known)
        self._spelt: dict[str, Any] = {}
        for label in known:
            if isinstance(label, str):  # as it comes back from a CSV of results
                self._spelt |= {printable(label): label, unguarded(label): label}
            elif isinstance(label, bool):
                self._spelt |= {str(label).lower(): label, str(label).upper(): label}
            elif isinstance(label, int | float) and label % 1 == 0:
                self._spelt |= {str(int(label)): label, f"{int(label)}.0": label}
        self._spelt |= {clean_label(str(label)): label for label in known}
        self._folded = {_look_of(text): text for text in self._spelt}
        self._most = len(self._spelt) + MAX_CLASSES

    def get(self, text: str) -> Any:
        """The class that a text spells, or the text."""
        return self._spelt.get(text, text)

    def __call__(self, text: str, line: int) -> Any:
        if text not in self._spelt:
            if len(self._spelt) >= self._most:
                problem = f"over {MAX_CLASSES:,} different labels; is --label the right column?"
                raise ValueError(f"{self.file} line {line}: {problem}")
            if (other := self._folded.setdefault(_look_of(text), text)) != text:
                _alike(self.file, line, text, other)
            self._spelt[text] = text
        return self._spelt[text]


def check_enough(
    file: str, labels: Collection[Any], *, are_tags: bool = False, advice: str = ""
) -> None:
    if not labels:
        raise ValueError(f"{file}: no row has a label to learn from; label some, or --load a model")
    if len(labels) == 1 and not are_tags:
        only = quoted(next(iter(labels)))
        raise ValueError(
            f"{file}: only one class is labelled, {only}; label some of the rest too{advice}"
        )


def review(file: str, counts: Counter[str], n_rows: int, *, is_delimited: bool) -> None:
    """Warn of labels that are probably not meant as classes. `counts` are those of a whole file."""
    for minus_one in {"-1", "-1.0"} & counts.keys():
        if 2 * counts[minus_one] > n_rows:
            warn(
                f"{file}: most rows have the label {quoted(minus_one)}, which counts as a class; "
                "only a blank label means unlabelled"
            )
    n_words = {label: len(label.split(maxsplit=20)) for label in counts}
    usual = statistics.median_low([n for own, n in n_words.items() if counts[own] > 1] or [1])
    once = [label for label, n in n_words.items() if counts[label] == 1 and n > usual + 1]
    if once and is_delimited:
        warn(
            f"{file}: these classes are seen once, and read like text: {listed(once)}. If they are "
            "the ends of texts, put quotes around text that holds the delimiter"
        )


NO_TAGS = "[]", "-"  # a blank cell is unlabelled, so having no tags must be said
SEPARATORS = "|;"
_LONGEST_LIST = 100_000  # characters, for Python's parser


def labels_in(cell: str, *, are_tags: bool, separators: str = SEPARATORS) -> tuple[str, ...] | None:
    """The distinct labels, or None if the row is unlabelled."""
    if not (text := cell.strip()):
        return None
    if isinstance(cell, Typed) and isinstance(cell.value, list):
        parts = cell.value
    elif not are_tags:
        parts = [cell]
    elif text in NO_TAGS:
        parts = []
    else:
        parts = _written_list(text) or re.split(
            f"[{re.escape(separators)}]", single(cell, "a label")
        )
    cleaned = (clean_label(single(as_cell(part), "a label")) for part in parts)
    labels = tuple(dict.fromkeys(filter(None, cleaned)))
    return labels if labels or are_tags else None


def _written_list(text: str) -> list[Any] | None:
    """As JSON writes one, or as pandas does in CSV."""
    if not (text.startswith("[") and text.endswith("]") and len(text) <= _LONGEST_LIST):
        return None
    for parse in (json.loads, ast.literal_eval):
        try:
            return list(parse(text.replace("' '", "', '")))  # NumPy leaves out the commas
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def tags_cell(tags: Iterable[Any]) -> Typed:
    """What `labels_in` reads as these tags."""
    names = [*map(str, tags)]
    text = "|".join(names)
    if not text.isprintable() or labels_in(text, are_tags=True) != tuple(names):
        text = json.dumps(names, ensure_ascii=False)
    return typed(text, names)


_NAME = Need("--classes", ("label", "class", "tag", "name", "labels", "classes", "tags"))
_DESCRIPTION = Need("--classes", ("description",))
_Entry = tuple[int, str, str]  # a line, a name and its description


def read_descriptions(path: str, encoding: str) -> dict[str, str]:
    """A class with no description is described by its name."""
    descriptions: dict[str, str] = {}
    with Source(path, encoding, None) as source:
        spelling = Classes(source.name)
        for line, cell, text in _entries(source):
            if not (name := clean_label(cell)):
                raise ValueError(f"{source.name} line {line}: a description has no class")
            if name.startswith("```"):
                raise ValueError(f"{source.name} line {line}: a Markdown fence; remove it")
            text = " ".join(text.split()) or name.replace("_", " ")
            if len(descriptions) == MAX_CLASSES:
                raise ValueError(f"{source.name} line {line}: over {MAX_CLASSES:,} classes")
            if descriptions.setdefault(spelling(name, line), text) != text:
                raise ValueError(f"{source.name} line {line}: {quoted(name)} is described twice")
    if not descriptions:
        raise ValueError(f"{source.name} names no class")
    return descriptions


def _entries(source: Source) -> Iterator[_Entry]:
    """Below the first line, only both columns make a header: a class may be called "name"."""
    has_header = source.format != "text" or any(
        n_met([_NAME], first_row(iter([source.first_line]), mark)) for mark in DELIMITERS
    )
    try:
        return _of_table(source.table([_NAME] if has_header else [_NAME, _DESCRIPTION]))
    except NoHeaderError:
        if has_header:
            raise ValueError(
                f"{source.name}: no header row has the column 'label', for the names of the classes"
            ) from None
        return _of_lines(source)


def _of_table(table: Table) -> Iterator[_Entry]:
    table.warn_of_rows_above()
    name, text = table.position(_NAME.among(table.keys)[0]), table.find("description")
    if text is None and (others := [own for at, own in enumerate(table.header) if at != name]):
        warn(f"{table.name} has no column 'description', and {listed(others)} is not read")
    for row in table.rows(may_lack=text):
        try:
            cells = (
                single(row[name], "the class"),
                single("" if text is None else row[text], "the description"),
            )
        except ValueError as error:
            table.fail(str(error))
        yield table.line, *cells


def _of_lines(source: Source) -> Iterator[_Entry]:
    """Each is a name, and then perhaps a tab or a colon and a description."""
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
            entries.append((line, name, " ".join(rest)))
    for mark in DELIMITERS:
        split = [(line, name) for line, name, _ in entries if mark in name]
        if 2 * len(split) > len(entries):
            raise ValueError(
                f"{source.name} line {split[0][0]}: {quoted(split[0][1])} looks like a row of a "
                f"table; add the header label{mark}description, or write NAME: DESCRIPTION"
            )
    return iter(entries)
