"""Texts or records and their labels, from a table, JSON Lines or fastText's format."""

import itertools
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._utils.messages import warn
from .batches import BATCH_ROWS, Batcher
from .cells import Cells, Style
from .column_types import ColumnType
from .json_lines import nested_cell, read_objects
from .label_cells import NO_TAGS_CELLS, TAG_SEPARATORS
from .label_rows import STATUS_KEYS, LabelReader, result_keys
from .sources import Source, do_nothing, name_of
from .table import (
    END_OF_FILE,
    LONGEST_NAME,
    MAX_TITLE_ROWS,
    Need,
    NoHeaderError,
    Table,
    TypedCell,
    check_size,
    clean_label,
    is_compound,
    key_of,
    keys_in,
    listed,
    quoted,
    scalar_cell,
    trimmed,
    typed_cell,
    value_of,
)

SAMPLE = 20_000  # rows that decide what the columns are
#: What the key of a column of times has, as in "date", "posted" or "opened_at".
TIME_NAME = re.compile(r"date|time|created|posted|published|received|(\b|_)(sent|day|ts|at|on)$")
_ALL_COLUMNS = "all", "*"  # what --use takes for every other column
_LISTED_COLUMNS = 12  # in a message
_MIN_LEAKAGE_ROWS = 10  # with a label and without, to tell that a column differs between them
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
#: Where spaCy and Prodigy put a JSON object's labels, with the type of that value.
_LABEL_HOLDERS = {"cats": dict, "accept": list}
_cached_key_of = lru_cache(1024)(key_of)  # every JSON object repeats its keys


_KeyedRows: TypeAlias = Iterator[tuple[int, dict[str, str]]]  # a line, and its cells by key


class TextFile(NamedTuple):
    """A file of texts, and how to read it. The fields are the command's options."""

    documents: str
    encoding: str = "utf-8"
    sheet: str | None = None
    text: Sequence[str] = ()
    use: Sequence[str] = ()
    label: str | None = None
    weak_label: str | None = None
    id: str | None = None
    tags: bool = False
    tag_separator: str | None = None
    blank_label: Sequence[str] = ()
    no_quoting: bool = False
    expects_blanks: bool = True  # unlike an audit, or a file that is only scored
    categorical: Sequence[str] = ()
    ignore: Sequence[str] = ()
    decimal: str | None = None
    date_order: str | None = None
    keep: bool = False
    time: str | None = None
    keep_times: bool = False  # whether to read the columns whose names suggest a time
    saved_columns: Sequence[str] = ()  # the keys of those that a saved model reads


class Document(NamedTuple):
    """One row of a file of texts."""

    line: int
    id: str
    text: str  # all the text columns
    labels: tuple[Any, ...]
    cells: Mapping[str, str] = {}  # by key
    is_untagged: bool = False  # it is labelled, as having no tags
    weak_label: str | None = None

    @property
    def is_labelled(self) -> bool:
        return bool(self.labels) or self.is_untagged


class DocumentBatch(NamedTuple):
    """Consecutive rows of a file of texts, as a list for each field of a `Document`."""

    lines: list[int]
    ids: list[str]
    texts: list[str]
    labels: list[tuple[Any, ...] | None]  # None for a blank row, and () for one with no tags
    cells: list[dict[str, str]] | None  # None if they are not kept
    weak_labels: list[str | None] | None  # None if the file has none

    def documents(self) -> Iterator[Document]:
        all_cells = self.cells or [{}] * len(self.lines)
        weak_labels = self.weak_labels or [None] * len(self.lines)
        for line, id, text, labels, cells, weak_label in zip(
            self.lines, self.ids, self.texts, self.labels, all_cells, weak_labels, strict=True
        ):
            yield Document(line, id, text, labels or (), cells, labels == (), weak_label)


class _Roles(NamedTuple):
    """What the columns mean. In JSON, a new key can change that from one row to the next."""

    texts: tuple[str, ...]
    labels: tuple[str, ...]
    joins_labels: bool


class _RawBatch(NamedTuple):
    """Rows as they were read: lists of cells in the order of `keys`, or else dicts by key."""

    roles: _Roles
    lines: list[int]
    rows: list[Any]
    keys: list[str] | None = None

    def column(self, key: str, default: Any = "") -> list[Any]:
        if self.keys is None:
            return [cells.get(key, default) for cells in self.rows]
        if key not in self.keys:
            return [default] * len(self.rows)
        return list(map(itemgetter(self.keys.index(key)), self.rows))

    def cells(self, position: int) -> dict[str, str]:
        row = self.rows[position]
        return row if self.keys is None else dict(zip(self.keys, row, strict=True))


class Documents:
    """A file's documents, one for each row that is not blank. Ids default to 1, 2 and so on.

    What is known of the columns grows as it is read, since any line of JSON may bring a new key.

    Attributes
    ----------
    names : dict
        The name of each column, by key.
    id : str
        The key of the column of ids.
    texts, labels : list of str
        The keys of the text columns, and of those that may hold the label. Of the latter, the first
        that is filled counts, unless --label lists several columns or tags have a repeated one.
    opened : set of str
        The keys of the JSON objects from which a column such as "data.text" has been taken.
    delimiter, categories
        As for `Table`.
    """

    def __init__(
        self, file: TextFile, *, needs_labels: bool, on_wait: Callable[[], object] = do_nothing
    ) -> None:
        self.file = file
        self.name = name_of(file.documents)
        self.names: dict[str, str] = {}
        self.id = key_of(file.id or "id")
        self.texts: list[str] = []
        self.labels = _label_keys(file)
        self.delimiter = ""
        self.categories: set[str] = set()
        self._needs_labels = needs_labels
        self._on_wait = on_wait
        self._batcher = Batcher()
        self._has_hinted = False
        self._role_keys = {
            *STATUS_KEYS,
            self.id,
            *self.labels,
            *keys_in(file.label or ",".join(_LABEL_HOLDERS), ()),
        }
        self._role_keys |= {key_of(name) for name in (file.time, file.weak_label) if name}
        for name in file.text or ["text"]:
            self._role_keys |= {key_of(name), *keys_in(name, ())}
        used = [key for name in (*file.use, *file.saved_columns) for key in keys_in(name, ())]
        self._paths = sorted(key for key in {*self._role_keys, *used} if "." in key)  # into objects
        self.opened: set[str] = set()
        self._role_keys |= {path.partition(".")[0] for path in self._paths}
        self._ignored = {key for name in file.ignore for key in keys_in(name, ())}
        self._joins_labels = False
        named = [*file.text, *file.use, *file.ignore]
        self.label_reader = LabelReader(
            are_tags=file.tags,
            separators=file.tag_separator,
            blank_labels=file.blank_label,
            other_keys={key for name in named for key in keys_in(name, ())},
        )
        self._weak_key = key_of(file.weak_label) if file.weak_label else None
        self._weak_reader = LabelReader(blank_labels=file.blank_label, other_keys=STATUS_KEYS)
        if self._weak_key in {*self.labels[:1], *map(key_of, file.text or ["text"])}:
            raise ValueError(
                "--weak-label needs a column of its own, beside the text and the label"
            )

    @property
    def n_read(self) -> int:
        """The number of rows that have been read so far."""
        return self._batcher.n_rows

    def __iter__(self) -> Iterator[Document]:
        """Yield each row. From standard input, none waits for the rows after it."""
        for batch in self.batches(1 if self.file.documents == "-" else BATCH_ROWS):
            yield from batch.documents()

    def batches(
        self, max_rows: int = BATCH_ROWS, *, needs_all_cells: bool = True
    ) -> Iterator[DocumentBatch]:
        """Yield the rows in batches of a bounded size.

        Unless it `needs_all_cells`, they have cells only if the results or a record needs those.
        """
        file = self.file
        with Source(
            file.documents, file.encoding, file.sheet, self._on_wait, is_quoted=not file.no_quoting
        ) as source:
            n_rows = 0
            for raw in self._raw_batches(source, max_rows):
                has_cells = needs_all_cells or file.keep or file.use or len(raw.roles.texts) > 1
                yield self._batch(raw, n_rows, has_cells=bool(has_cells))
                n_rows += len(raw.rows)
        if file.label and (absent := [key for key in self.labels if key not in self.names]):
            raise ValueError(f"{self.name}: no object has {quoted(absent[0])}, which --label names")
        if self._weak_key:
            if self._weak_key not in self.names:
                name = quoted(self._weak_key)
                raise ValueError(f"{self.name}: no row has {name}, which --weak-label names")
            column = f"{self.name}, column {quoted(self.names[self._weak_key])}"
            self._weak_reader.finish(column, is_delimited=False, expects_blanks=False)
        self.label_reader.finish(
            self.name, is_delimited=bool(self.delimiter), expects_blanks=file.expects_blanks
        )

    def count_rows(self) -> int | None:
        """Return the number of rows, from a pass that is several times as quick as reading them.

        It returns None for a pipe, which can be read only once, and for a workbook, which is slow.
        """
        file = self.file
        if file.documents == "-" or not (
            Path(file.documents).is_file() or Path(file.documents).is_dir()
        ):
            return None
        with (
            Source(
                file.documents, file.encoding, file.sheet, is_quoted=not file.no_quoting
            ) as source,
            warnings.catch_warnings(action="ignore"),  # the pass that reads the rows gives them
        ):
            if source.format == "xlsx":
                return None
            reader = Documents(file, needs_labels=self._needs_labels)
            return sum(len(raw.rows) for raw in reader._raw_batches(source, BATCH_ROWS))

    def _batch(self, raw: _RawBatch, n_before: int, *, has_cells: bool) -> DocumentBatch:
        n_rows = len(raw.rows)
        ids = raw.column(self.id, None)
        text_columns = list(map(raw.column, raw.roles.texts)) or [[""] * n_rows]
        label_rows = _filled_rows(map(raw.column, raw.roles.labels))
        self.label_reader.count_blanks(n_rows - len(label_rows))

        # Only the rows that have labels, or a cell that is refused, are read one at a time.
        labels: list[tuple[Any, ...] | None] = [None] * n_rows
        for row in sorted(label_rows | _compound_rows([ids, *text_columns])):
            try:
                labels[row] = self._labels(raw.cells(row), raw.roles)
                scalar_cell(ids[row], "the id")
                for texts in text_columns:
                    scalar_cell(texts[row], "the text")
            except ValueError as error:
                raise ValueError(f"{self.name} line {raw.lines[row]}: {error}") from None
            self._hint_at_tags(labels[row] or (), raw.lines[row])

        numbered_ids = enumerate(ids, n_before + 1)
        return DocumentBatch(
            lines=raw.lines,
            ids=[str(number) if id is None else trimmed(id) for number, id in numbered_ids],
            texts=_joined_texts(text_columns),
            labels=labels,
            cells=list(map(raw.cells, range(n_rows))) if has_cells else None,
            weak_labels=self._weak_labels(raw, self._weak_key) if self._weak_key else None,
        )

    def _labels(self, cells: dict[str, str], roles: _Roles) -> tuple[Any, ...] | None:
        keys: Sequence[str] = roles.labels
        if not roles.joins_labels:
            keys = [key for key in keys if cells.get(key, "").strip()][:1]
        return self.label_reader.read(cells, {key: self.names.get(key, key) for key in keys})

    def _weak_labels(self, raw: _RawBatch, key: str) -> list[str | None]:
        """An answer that names several classes is no label."""
        weak_labels = []
        for line, cell in zip(raw.lines, raw.column(key), strict=True):
            try:
                labels = self._weak_reader.read({key: cell}, {key: key})
            except ValueError as error:
                raise ValueError(f"{self.name} line {line}: {error}") from None
            weak_labels.append(labels[0] if labels and len(labels) == 1 else None)
        return weak_labels

    def _hint_at_tags(self, labels: tuple[Any, ...], line: int) -> None:
        """Warn, once for a file, of labels that an option would read differently."""
        is_new = len(labels) > 1 or (labels and self.label_reader.counts[labels[0]] == 1)
        if self._has_hinted or not is_new:
            return
        first = labels[0]
        if self.file.tags:
            with_commas = [tag for tag in labels if "," in tag]
            if not with_commas or self.file.tag_separator:
                return
            hint = f"{quoted(with_commas[0])} counts as one tag; --tag-separator , would split it"
        elif len(labels) > 1:
            hint = "of several labels, any one counts as right; --tags predicts them all"
        elif any(mark in first for mark in TAG_SEPARATORS) or first.startswith(("['", '["')):
            hint = f"{quoted(first)} counts as one label; --tags reads it as several"
        else:
            return
        warn(f"{self.name} line {line}: {hint}")
        self._has_hinted = True

    def _is_wanted(self, name: str) -> bool:
        file = self.file
        key = _cached_key_of(name)
        if file.keep or key in self._role_keys or (file.use and key not in self._ignored):
            return True
        return file.keep_times and bool(TIME_NAME.search(key))

    def _is_row(self, names: Collection[str]) -> bool:
        """Return whether a JSON object has a column that the model is to read."""
        file = self.file
        needed = [name for name in file.text or file.use or ["text"] if name not in _ALL_COLUMNS]
        keys = {key for name in needed for key in (key_of(name), *keys_in(name, ()))}
        keys |= {key.partition(".")[0] for key in keys}
        return not (keys or {"text", *self.labels}).isdisjoint(map(key_of, names))

    def _raw_batches(self, source: Source, max_rows: int) -> Iterator[_RawBatch]:
        if source.format == "jsonl":
            return self._keyed_batches(self._json_rows(source), max_rows)
        head: list[str] = []
        if not _FASTTEXT_LABEL.search(source.first_line):
            try:
                return self._table_batches(source.table(self._needs(), self._is_wanted), max_rows)
            except NoHeaderError:
                head = list(itertools.islice(source.lines(), MAX_TITLE_ROWS))
                if not any(map(_FASTTEXT_LABEL.search, head)):
                    raise
        lines = itertools.chain(head, source.lines())
        return self._keyed_batches(self._fasttext_rows(lines, source.n_above), max_rows)

    def _keyed_batches(self, rows: _KeyedRows, max_rows: int) -> Iterator[_RawBatch]:
        """Yield batches of dicts. A batch ends where the roles of the columns change."""

        def measured() -> Iterator[tuple[int, Any, int]]:
            for line, cells in rows:
                roles = tuple(self.texts), tuple(self.labels), self._joins_labels
                yield line, (roles, cells), sum(map(len, cells.values()))

        for lines, batch in self._batcher(measured(), max_rows):
            start = 0
            for roles, run in itertools.groupby(batch, itemgetter(0)):
                dicts = [cells for _, cells in run]
                yield _RawBatch(_Roles(*roles), lines[start : start + len(dicts)], dicts)
                start += len(dicts)

    def _needs(self) -> list[Need]:
        file = self.file
        text_names = file.text if file.text or file.use else ["text"]
        needs = [Need("--text", (name,), may_repeat=bool(file.text)) for name in text_names]
        needs += [
            Need("--use", (name,), may_repeat=True) for name in file.use if name not in _ALL_COLUMNS
        ]
        if file.time:
            needs.append(Need("--time", (file.time,)))
        if file.weak_label:
            needs.append(Need("--weak-label", (file.weak_label,)))
        if (self._needs_labels and not file.weak_label) or file.label or not needs:
            advice = ", or make the first labels with `cautious label`"
            if file.tags:
                advice = ", which may list a column for each tag, as in --label bug,billing"
            needs.append(Need("--label", tuple(self.labels), may_repeat=file.tags, advice=advice))
        return needs

    def _table_batches(self, table: Table, max_rows: int) -> Iterator[_RawBatch]:
        file = self.file
        table.warn_of_rows_above()
        self.name = table.name
        self.names = table.names
        self.delimiter = table.delimiter
        self.categories = table.categories
        keys = list(self.names)

        # A table has one column of labels. Where labels are optional, only the first name will do.
        candidates = self.labels if self._needs_labels or file.tags else self.labels[:1]
        label_names = [file.label] if file.label else [key for key in candidates if key in keys]
        self.labels = table.chosen(label_names[:1])
        self._joins_labels = len(self.labels) > 1
        if len(self.labels) > 1 and not file.tags:
            table.find(self.labels[0])  # which raises if it is a repeated name
        if table.repeats:  # a name stands for all its columns
            self.file = file._replace(
                use=_with_repeats(file.use, table),
                ignore=_with_repeats(file.ignore, table),
                categorical=_with_repeats(file.categorical, table),
            )
        default_texts = ["text"] if "text" in keys else []
        self.texts = list(dict.fromkeys(table.chosen(file.text or default_texts)))
        table.find(self.id)  # which raises if there are several
        if file.id:
            table.position(file.id)  # which raises if there is no such column
        if set(self.labels) & set(self.texts):
            table.fail("the text and the label cannot be one column")

        label_position = keys.index(self.labels[0]) if self.labels else None
        roles = _Roles(tuple(self.texts), tuple(self.labels), self._joins_labels)
        for lines, rows in self._batcher(table.measured_rows(may_lack=label_position), max_rows):
            yield _RawBatch(roles, lines, rows, keys)

    def _json_rows(self, source: Source) -> _KeyedRows:
        file = self.file
        for line, named in read_objects(
            self.name, source.lines(), source.n_above, self._is_wanted, self._is_row
        ):
            cells = {_cached_key_of(name): cell for name, cell in named.items()}
            for path in self._paths:
                if path not in cells and (cell := nested_cell(cells, path)) is not None:
                    cells[path] = named[path] = cell
                    self.opened.add(path.partition(".")[0])
            for key, holder in _LABEL_HOLDERS.items() if not file.label else ():
                if key in cells and key not in self.labels and type(value_of(cells[key])) is holder:
                    self.labels.append(key)
            if not cells.keys() <= self.names.keys() or not self.names:
                self._add_columns(named)
            # A record may lack some of its columns, but one without any is of another kind.
            if not file.use and cells.keys().isdisjoint(self.texts):
                raise ValueError(
                    f"{self.name} line {line}: the object has no {quoted(self.texts[0])}; name its "
                    "key with --text, such as body or data.text"
                )
            if file.id and self.id not in cells:
                raise ValueError(f"{self.name} line {line}: the object has no {quoted(self.id)}")
            yield line, cells

    def _add_columns(self, names: Iterable[str]) -> None:
        self.names |= {key_of(name): name for name in names if key_of(name) not in self.names}
        default_texts = ["text"] if "text" in self.names or not self.file.use else []
        text_names = self.file.text or default_texts
        keys = (key for name in text_names for key in keys_in(name, self.names))
        self.texts = list(dict.fromkeys(keys))
        if self.file.label:
            self.labels = keys_in(self.file.label, self.names)
            self._joins_labels = len(self.labels) > 1

    def _fasttext_rows(self, lines: Iterator[str], n_above: int) -> _KeyedRows:
        file = self.file
        if file.use or file.id or file.label or list(file.text) not in ([], ["text"]):
            raise ValueError(f"{self.name} is in fastText's format, which has no columns to name")
        self.names = {"text": "text", "label": "label"}
        self.texts = ["text"]
        for number, line in enumerate(lines, n_above + 1):
            if not line.strip().strip(END_OF_FILE):
                continue
            try:
                check_size([line])
            except ValueError as error:
                raise ValueError(f"{self.name} line {number}: {error}") from None
            written = _FASTTEXT_LABEL.findall(line)
            labels = [label for label in written if not (file.tags and label in NO_TAGS_CELLS)]
            text = _FASTTEXT_LABEL.sub("", line).strip()
            yield number, {"text": text, "label": typed_cell("|".join(written), labels)}


def _filled_rows(columns: Iterable[list[str]]) -> set[int]:
    """Return the positions at which any of the columns has more than spaces."""
    return {row for cells in columns if any(cells) for row, c in enumerate(cells) if c.strip()}


def _compound_rows(columns: Iterable[list[str]]) -> set[int]:
    """Return the positions at which any of the columns has a list or an object."""
    rows: set[int] = set()
    for cells in columns:
        if TypedCell in map(type, cells):
            rows.update(itertools.compress(itertools.count(), map(is_compound, cells)))
    return rows


def _joined_texts(columns: list[list[str]]) -> list[str]:
    if len(columns) == 1:
        return list(map(str, columns[0]))  # a number's cell becomes a plain text
    return list(map("\n".join, zip(*columns, strict=True)))


def _with_repeats(names: Sequence[str], table: Table) -> list[str]:
    keys = (key for name in names for key in keys_in(name, table.keys))
    return [*names, *(repeat for key in keys for repeat in table.repeats.get(key, ()))]


def _label_keys(file: TextFile) -> list[str]:
    if file.label:
        return [key_of(file.label)]
    return ["label", "labels", "tags"] if file.tags else ["label", "labels"]


def with_columns_of(file: TextFile, saved: Mapping[Any, str]) -> TextFile:
    """Return the options that read a saved model's columns, whose kinds are given by name.

    Any column that the options already name must be among them.
    """
    kinds = {key_of(str(name)): kind for name, kind in saved.items() if kind != "ignore"}
    named = [*file.text, *(name for name in file.use if name not in _ALL_COLUMNS)]
    for name in named:
        for key in keys_in(name, kinds):
            if key not in kinds:
                columns = listed(list(kinds), _LISTED_COLUMNS)
                raise ValueError(f"the model has no column {quoted(key)}; it reads {columns}")
    texts = [key for key, kind in kinds.items() if kind == "text"]
    return file._replace(
        text=texts, use=["all"] if texts else list(kinds), saved_columns=list(kinds)
    )


class RecordReader:
    """Turns documents into what a model takes: plain texts, or dicts of typed values.

    Parameters
    ----------
    documents : Documents
        The file, read at least as far as its header.
    sample : iterable of Document
        The rows that decide the kinds of a new model's columns, and how numbers are written.
    saved : dict or None
        The types of a saved model's columns, by name.
    is_plain : bool
        Whether the model is known to take plain texts.
    check_names : callable, optional
        It raises a ValueError for a record with too few of a saved model's columns.
    unmarked : collection
        A saved model's columns of numbers for which it has seen no decimal mark.

    Attributes
    ----------
    kinds : dict or None
        The kind of each column, by the model's name for it, or None for plain texts.
    """

    def __init__(
        self,
        documents: Documents,
        sample: Iterable[Document],
        saved: Mapping[Any, ColumnType] | None,
        *,
        is_plain: bool,
        check_names: Callable[[Mapping[Any, Any]], object] | None = None,
        unmarked: Collection[Any] = (),
    ) -> None:
        file = documents.file
        self.kinds: dict[Any, str] | None = None
        self._documents = documents
        self._check_names = check_names
        #: By the model's name for each, its key in the file and a sample of its cells.
        self._columns: dict[Any, tuple[str, Cells]] = {}
        self._is_labelled: list[bool] = []  # for each row of the sample

        ignored = self._option_keys("--ignore", file.ignore)
        read = {*documents.texts, *(key_of(str(name)) for name in saved or ())}
        if conflicts := read.intersection(ignored):
            raise ValueError(f"--ignore names {quoted(min(conflicts))}, which the model reads")
        self._uses = dict.fromkeys(documents.texts, "text") | dict.fromkeys(ignored, "ignored")
        categorical = {*self._option_keys("--categorical", file.categorical), *documents.categories}

        if saved is not None:
            names = {key_of(str(name)): name for name in saved}
        elif not is_plain and (file.use or len(documents.texts) > 1):
            names = {key: documents.names.get(key, key) for key in self._used_keys()}
        else:
            return
        self._read_sample(names, sample)
        for name, column_type in (saved or {}).items():
            self._columns[name][1].saved_notation = column_type.notation
            self._columns[name][1].is_saved_number = name in unmarked
        columns = [cells for _, cells in self._columns.values()]
        self._style = Style(file.decimal, file.date_order, documents.delimiter).shown_by(columns)
        self.kinds = self._decide_kinds(saved, categorical)

    @property
    def types(self) -> dict[Any, ColumnType]:
        """The kind and the notation of each column."""
        return {
            name: ColumnType(kind, self._columns[name][1].notation_to_save(kind, self._style))
            for name, kind in (self.kinds or {}).items()
        }

    def __call__(self, document: Document) -> Any:
        """Return a document's text, or its record."""
        if self.kinds is None:
            return document.text
        if not document.cells:  # an answer that was logged for a model of plain texts
            first = next((name for name, kind in self.kinds.items() if kind == "text"), None)
            return {name: document.text if name == first else None for name in self.kinds}
        if self._check_names and not document.is_labelled:
            present = {
                name: None for name, (key, _) in self._columns.items() if key in document.cells
            }
            try:
                self._check_names(present)
            except ValueError as error:
                raise ValueError(f"{self._documents.name} line {document.line}: {error}") from None
        return {name: self._value(name, kind, document) for name, kind in self.kinds.items()}

    def of_batch(self, batch: DocumentBatch) -> list[Any]:
        """Return each document's text, or its record."""
        return batch.texts if self.kinds is None else list(map(self, batch.documents()))

    def _value(self, name: Any, kind: str, document: Document) -> Any:
        key, column = self._columns[name]
        cell = trimmed(document.cells.get(key, ""))
        if not cell:
            return None
        if kind == "number":
            number = column.number(cell, self._style, line=document.line)
            return number if number == number else None
        if kind == "date":
            return column.date(cell, self._style, document.line)
        return clean_label(cell) if kind == "category" else str(cell)

    def shown(self, document: Document) -> str:
        """Return the row for a person to read, with a line for each column that is filled."""
        if self.kinds is None:
            return document.text
        lines = []
        for name in self.kinds:
            key, _ = self._columns[name]
            if (cell := document.cells.get(key, "")) and self.kinds[name] != "vector":
                lines.append(f"{name}: {' '.join(cell.split())}")
        return "\n".join(lines)

    def reduced(self, document: Document) -> Document:
        """Return a document with only the cells that the model reads, all shown in its text."""
        keys = [self._columns[name][0] for name in self.kinds or ()]
        cells = {key: document.cells.get(key, "") for key in keys}
        return document._replace(text=self.shown(document), cells=cells)

    def uses(self) -> dict[str, str]:
        """Return how each column was read, by name, or nothing for a file with just its one text.

        Call it once the file is read: it warns of the columns that never came.
        """
        documents = self._documents
        names = documents.names
        lacking = [key for key in self._uses if key not in names]
        if lacking and names:
            warn(f"{documents.name} has no column {listed(lacking)}, so that counts as missing")
        is_saved = self.kinds is not None and "all" in documents.file.use
        unused = "not in the model" if is_saved else "left out (see --use)"
        uses = self._uses | {key: unused for key in self._feature_keys() if key not in self._uses}
        by_name = {names[key]: use for key, use in uses.items() if key in names}
        return by_name if self.kinds or len(by_name) > 1 else {}

    # Choosing the columns and their kinds

    def _option_keys(self, option: str, given: Iterable[str]) -> list[str]:
        """Return the keys of the columns that an option lists, which must exist."""
        names = self._documents.names
        keys = [key for name in given for key in keys_in(name, names)]
        for key in keys:
            if key not in names:
                raise ValueError(
                    f"{self._documents.name}: {option} names {quoted(key)}, but the columns are "
                    f"{listed(list(names.values()), _LISTED_COLUMNS)}"
                )
        return keys

    def _feature_keys(self) -> list[str]:
        """Return the keys of the named columns that are not the id, a label or the time."""
        documents = self._documents
        roles = {documents.id, *documents.labels, key_of(documents.file.time or "")}
        roles.add(key_of(documents.file.weak_label or ""))
        roles.update(result_keys(documents.names), documents.opened)  # which may hold the label
        return [key for key in documents.names if key not in roles and not key.startswith(" ")]

    def _used_keys(self) -> list[str]:
        """Return the keys of the columns that a new model is to read."""
        documents = self._documents
        use = documents.file.use
        named = [name for name in use if name not in _ALL_COLUMNS or name in documents.names]
        keys = [*documents.texts, *self._option_keys("--use", named)]
        if set(keys) & set(documents.labels):
            raise ValueError(f"{documents.name}: --use cannot take the column of labels")
        uses_all = len(named) < len(use)
        if uses_all:
            keys += self._feature_keys()
        return [key for key in dict.fromkeys(keys) if self._uses.get(key) != "ignored"]

    def _read_sample(self, names: Mapping[str, Any], sample: Iterable[Document]) -> None:
        """Collect the columns' cells. Text columns need none, and alone leave the sample unread."""
        lines: list[int] = []
        cells: dict[str, list[str]] = {key: [] for key in names}
        sampled_keys = [key for key in names if key not in self._documents.texts]
        if sampled_keys:
            for document in sample:
                lines.append(document.line)
                self._is_labelled.append(document.is_labelled)
                for key in sampled_keys:
                    cell = document.cells.get(key, "")
                    # A slice would lose the cell's type, or the end of a vector.
                    is_whole = len(cell) <= LONGEST_NAME or cell.startswith("[")
                    cells[key].append(cell if is_whole else cell[:LONGEST_NAME])
        for key, name in names.items():
            self._columns[name] = key, Cells(self._documents.name, str(name), cells[key], lines)

    def _decide_kinds(
        self, saved: Mapping[Any, ColumnType] | None, categorical: set[str]
    ) -> dict[Any, str]:
        kinds = {}
        for name, (key, cells) in self._columns.items():
            if saved is not None:
                self._uses[key] = str(saved[name].kind)
            elif key not in self._documents.texts:
                self._uses[key] = cells.kind(self._style, is_category=key in categorical)
                self._warn_of_leakage(cells)
            if self._uses[key] != "empty":
                kinds[name] = self._uses[key]
        if not kinds:
            raise ValueError(f"{self._documents.name}: no column is left to learn from")
        return kinds

    def _warn_of_leakage(self, column: Cells) -> None:
        """A column such as "solved by" comes with the label, so the model cannot count on it."""
        is_filled = np.array(column.cells, object) != ""
        is_labelled = np.array(self._is_labelled, bool)
        if min(is_labelled.sum(), (~is_labelled).sum()) < _MIN_LEAKAGE_ROWS:
            return
        if is_filled[is_labelled].mean() > 0.5 and is_filled[~is_labelled].mean() < 0.05:
            warn(
                f"{column.file}: column {quoted(column.name)} is filled in where the label is, and "
                "hardly elsewhere, so the estimates may be too good; leave it out with --ignore"
            )
