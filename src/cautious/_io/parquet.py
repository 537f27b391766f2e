"""Parquet, read and written with pyarrow."""

import pickle
import re
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

from ..kernels._unicode import MAX_CHARACTERS
from .extras import import_extra
from .table import (
    Column,
    Need,
    NoHeaderError,
    NumberedRow,
    Table,
    TypedCell,
    as_cell,
    key_of,
    meets_needs,
    quoted,
    value_of,
    values_in,
)

_BATCH_ROWS = 1024  # read at a time
_BATCH_CHARACTERS = 2**24  # of one column, which makes the batches of long texts smaller
_MEASURED_ROWS = 2**16  # at a time, at most
#: A file may expand to a thousand times its size, or to this many bytes if that is more.
_MAX_EXPANSION = 1000
_ALWAYS_ALLOWED_BYTES = 2**28
_PART_SUFFIXES = ".parquet", ".parq", ".pq", ""
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_GROUP_ROWS = 2**14  # written at a time or a few more, as one row group
_PLAIN_TYPES = {str, bool, float}  # whose values are all of one kind
_INFERRED_KINDS = {"Decimal", "list", "other"}  # for which Arrow may choose the type
_MAX_EXACT_FLOAT = 2**53  # a larger integer cannot share a column with floats


@contextmanager
def _parsing(path: str) -> Iterator[None]:
    try:
        yield
    except (
        import_extra("pyarrow", path).ArrowException,
        OSError,
        ValueError,
        OverflowError,
        KeyError,  # an unknown time zone
    ) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error!s:.120}") from None


def read_parquet(
    path: str, needs: Sequence[Need], stack: ExitStack, is_wanted: Callable[[str], bool]
) -> Table:
    """Open a file, or a folder of parts, until `stack` closes. Its rows are numbered from 1.

    A column that is not wanted is not read, and is blank.
    """
    parts = [_Part(file, path) for file in _part_files(path)]
    names = parts[0].names
    for part in parts[1:]:
        names = names + [name for name in part.names if name not in names]
    if not meets_needs(needs, names):
        raise NoHeaderError(path, [names], needs)

    def rows() -> Generator[list[str], None, None]:
        for part in parts:
            yield from part.rows(names, is_wanted)

    numbered: Iterator[NumberedRow] = enumerate(stack.enter_context(closing(rows())), 1)
    categories = {name for part in parts for name in part.categories}
    has_unread = not all(map(is_wanted, names))  # so a row that looks blank may not be
    return Table(
        path, (1, names), numbered, needs, categories=categories, keeps_blank_rows=has_unread
    )


def _part_files(path: str) -> list[Path]:
    """Return a file itself, or the parts in a folder, with part-2 before part-10."""
    folder = Path(path)
    if not folder.is_dir():
        return [folder]
    if (folder / "_delta_log").exists():
        raise ValueError(f"{path} is a Delta table, whose files hold deleted rows too; export it")
    files = [
        file
        for file in folder.rglob("*")
        if file.is_file()
        and file.suffix.lower() in _PART_SUFFIXES
        and not any(name.startswith(("_", ".")) for name in file.relative_to(folder).parts)
    ]
    if not files:
        raise ValueError(f"{path} is a folder, and holds no Parquet files; name a file")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


class _Part:
    """One file of a table at `table_path`. It is open only while it is read."""

    def __init__(self, path: Path, table_path: str) -> None:
        self._path = str(path)
        self._arrow = import_extra("pyarrow", table_path)
        self._parquet = import_extra("pyarrow.parquet", table_path)
        with self._open() as file:
            schema = file.schema_arrow
            self._metadata = file.metadata
            # pandas writes an index that has no name as such a column.
            self._stored = [name for name in schema.names if not name.startswith("__index_level_")]
        self.categories = [f.name for f in schema if self._arrow.types.is_dictionary(f.type)]

        folders = path.relative_to(table_path).parts[:-1]
        self._constants = {  # of a partitioned table, in folders such as label=spam
            unquote(name): "" if value == _NULL_PARTITION else unquote(value)
            for name, equals, value in (folder.partition("=") for folder in folders)
            if equals
        }
        self._ranges = self._index_ranges(schema, is_whole=path == Path(table_path))
        others = [name for name in self._ranges | self._constants if name not in self._stored]
        self.names = self._stored + others

    @contextmanager
    def _open(self, **options: Any) -> Iterator[Any]:
        with (
            _parsing(self._path),
            self._arrow.OSFile(self._path) as raw_file,
            self._parquet.ParquetFile(raw_file, **options) as file,
        ):
            yield file

    def _index_ranges(self, schema: Any, *, is_whole: bool) -> dict[str, range]:
        """Return, by name, an index that pandas has stored as just a start, a stop and a step.

        One without a name is the ids, unless it merely counts the rows from 0.
        """
        with suppress(KeyError, TypeError, ValueError, OverflowError):  # it is absent, or damaged
            [index] = schema.pandas_metadata["index_columns"]
            values = range(index["start"], index["stop"], index["step"])
            if len(values) != self._metadata.num_rows:  # another program has changed the rows
                return {}
            if index["name"] is not None:
                return {str(index["name"]): values}
            if is_whole and values != range(len(values)) and "id" not in map(key_of, self._stored):
                return {"id": values}
        return {}

    def rows(self, names: list[str], is_wanted: Callable[[str], bool]) -> Iterator[list[str]]:
        """Yield each row's cells in the columns `names`, of which this file may lack some."""
        wanted = list(dict.fromkeys(filter(is_wanted, self._stored)))
        batch_rows = max(1, min(_BATCH_ROWS, _BATCH_CHARACTERS // self._check_size(wanted)))
        start = 0
        for batch in self._batches(batch_rows, wanted):
            stop = start + batch.num_rows
            read: dict[str, list[list[str]]] = {}  # a name may be repeated
            for name, column in zip(batch.schema.names, batch.columns, strict=True):
                read.setdefault(name, []).append(self._cells(name, column))
            for name, values in self._ranges.items():
                read.setdefault(name, [list(map(as_cell, values[start:stop]))])
            columns = [
                read[name].pop(0)
                if read.get(name)
                else [self._constants.get(name, "")] * batch.num_rows
                for name in names
            ]
            yield from map(list, zip(*columns, strict=True))
            start = stop

    def _batches(self, n_rows: int, columns: list[str], **options: Any) -> Iterator[Any]:
        with self._open(**options) as file:
            yield from file.iter_batches(n_rows, columns=columns, use_threads=False)

    def _cells(self, name: str, column: Any) -> list[str]:
        arrow = self._arrow
        with _parsing(f"{self._path}: the column {quoted(name)}"):
            if arrow.types.is_timestamp(column.type):  # Python has no nanoseconds
                column = column.cast(arrow.timestamp("us", column.type.tz), safe=False)
            elif arrow.types.is_time64(column.type):
                column = column.cast(arrow.time64("us"), safe=False)
            elif arrow.types.is_duration(column.type):
                column = column.cast(arrow.duration("us"), safe=False)
            values = column.to_pylist()
            return values if set(map(type, values)) == {str} else list(map(as_cell, values))

    def _check_size(self, wanted: list[str]) -> int:
        """Raise if the columns would expand too far, and return the longest text's length, or 1.

        A text that is repeated may be stored once, in a dictionary, and is measured there. Or it
        may be stored as the part that differs from the text before it. Such texts are measured a
        few at a time, since each may be as long as all that is stored of its column.
        """
        limit = max(_MAX_EXPANSION * Path(self._path).stat().st_size, _ALWAYS_ALLOWED_BYTES)
        too_large = ValueError(
            f"{self._path} expands to over {limit >> 20:,} MiB, the limit for Parquet of its "
            "size; write it as CSV"
        )
        size = self._metadata.num_rows
        in_dictionaries = set()
        longest_possible: dict[str, int] = {}  # of the columns that are stored as differences
        prefixes = tuple(f"{name}." for name in wanted)
        for group in map(self._metadata.row_group, range(self._metadata.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                if f"{chunk.path_in_schema}.".startswith(prefixes):
                    size += chunk.total_uncompressed_size + chunk.num_values
                    column = chunk.path_in_schema
                    if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page:
                        in_dictionaries.add(column)
                    if "DELTA_BYTE_ARRAY" in chunk.encodings:
                        so_far = longest_possible.get(column, 1)
                        longest_possible[column] = max(so_far, chunk.total_uncompressed_size)
        if size > limit:
            raise too_large

        longest = 1
        for column in sorted({*in_dictionaries, *longest_possible}):
            if column in longest_possible:
                n_rows = max(_ALWAYS_ALLOWED_BYTES // longest_possible[column], 1)
                batches = self._batches(min(n_rows, _MEASURED_ROWS), [column])
            else:
                batches = self._batches(_MEASURED_ROWS, [column], read_dictionary=[column])
            for batch in batches:
                for lengths in self._text_lengths(batch.column(0)):
                    size += int(lengths.sum())
                    longest = max(longest, int(lengths.max(initial=0)))
                if longest > MAX_CHARACTERS:
                    problem = f"has a text of over {MAX_CHARACTERS:,} characters"
                    raise ValueError(f"{self._path}: the column {quoted(column)} {problem}")
                if size > limit:
                    raise too_large
        return longest

    def _text_lengths(self, column: Any) -> Iterator[Any]:
        """Yield arrays of the lengths of a column's texts, at any depth."""
        types = self._arrow.types
        compute = import_extra("pyarrow.compute", self._path)
        if types.is_dictionary(column.type):
            for lengths in self._text_lengths(column.dictionary):
                yield lengths[column.indices.drop_null().to_numpy()]
        elif types.is_string(column.type) or types.is_large_string(column.type):
            yield compute.utf8_length(column).drop_null().to_numpy()
        elif types.is_string_view(column.type) or types.is_binary_view(column.type):
            yield from self._text_lengths(column.cast(self._arrow.large_binary()))
        elif "binary" in str(column.type) and not types.is_nested(column.type):
            yield compute.binary_length(column).drop_null().to_numpy()
        elif types.is_struct(column.type):
            for field in column.flatten():
                yield from self._text_lengths(field)
        elif types.is_nested(column.type):
            yield from self._text_lengths(column.values)


def _kinds_of(cells: Sequence[Any]) -> set[str]:
    types = set(map(type, cells)) - {type(None)}
    if types <= _PLAIN_TYPES:
        return {kind.__name__ for kind in types}
    return {_kind_of(cell) for cell in cells if cell is not None}


def _kind_of(cell: Any) -> str:
    """Return the name of a cell's type, as `ParquetWriter._type_of` knows it."""
    value = cell.value if isinstance(cell, TypedCell) else cell
    if isinstance(value, datetime):
        return "zoned datetime" if value.tzinfo else "datetime"
    if isinstance(value, list):
        return "list" if all(type(item) is str for item in value) else "other"
    if type(value) is int and abs(value) > _MAX_EXACT_FLOAT:
        return "large int" if abs(value) < 2**63 else "other"
    is_known = isinstance(value, bool | int | float | Decimal | date | str)
    return type(value).__name__ if is_known else "other"


class ParquetWriter:
    """Writes each column with the type that all its cells share, or else as text.

    That is known only at the end, so until then the rows wait in a temporary file.
    """

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._arrow = import_extra("pyarrow", name)
        self._parquet = import_extra("pyarrow.parquet", name)
        self._file = file
        self._text_list = self._arrow.list_(self._arrow.string())
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self._n_groups = 0

    def begin(self, header: Sequence[str]) -> None:
        self._header = list(map(_encodable, header))
        self._columns: list[list[Any]] = [[] for _ in header]  # of the rows not yet spooled
        self._kinds: list[set[str]] = [set() for _ in header]
        #: Arrow's own choice for each column's cells so far, or None if it is of no use.
        self._inferred: list[Any] = [self._arrow.null()] * len(header)

    def write(self, columns: Sequence[Column], kept: Sequence[Sequence[str]] = ()) -> None:
        for held, column in zip(self._columns, (*columns, *kept), strict=True):
            held += [None if cell == "" else cell for cell in values_in(column)]
        if len(self._columns[0]) >= _GROUP_ROWS:
            self._spool_rows()

    def _spool_rows(self) -> None:
        if not self._columns[0]:
            return
        for position, (kinds, cells) in enumerate(zip(self._kinds, self._columns, strict=True)):
            kinds |= _kinds_of(cells)
            inferred = self._inferred[position] if kinds <= _INFERRED_KINDS else None
            self._inferred[position] = self._widened(inferred, cells)
        pickle.dump(self._columns, self._spool)
        self._columns = [[] for _ in self._columns]
        self._n_groups += 1

    def _widened(self, arrow_type: Any, cells: Sequence[Any]) -> Any:
        """Return a type that holds both the values of `arrow_type` and these, or None."""
        arrow = self._arrow
        if arrow_type is None:
            return None
        try:
            types = arrow_type, arrow.array(list(map(value_of, cells))).type
            schemas = [arrow.schema([("column", choice)]) for choice in types]
            widened = arrow.unify_schemas(schemas, promote_options="permissive").types[0]
        except (arrow.ArrowException, ValueError, TypeError, OverflowError):
            return None
        return None if "struct<>" in str(widened) else widened  # which Parquet cannot hold

    def _type_of(self, kinds: set[str], inferred: Any) -> Any:
        arrow = self._arrow
        choices = [
            ({"str"}, arrow.string()),
            ({"bool"}, arrow.bool_()),
            ({"int", "large int"}, arrow.int64()),
            ({"int", "float"}, arrow.float64()),
            ({"date"}, arrow.date32()),
            ({"datetime"}, arrow.timestamp("us")),
            ({"zoned datetime"}, arrow.timestamp("us", "UTC")),
            ({"str", "list"}, self._text_list),
        ]
        for allowed_kinds, arrow_type in choices:
            if kinds <= allowed_kinds:
                return arrow_type
        if inferred is not None and (kinds == {"Decimal"} or kinds <= {"list", "other"}):
            return inferred
        return arrow.string()

    def _values(self, cells: list[Any], arrow_type: Any) -> list[Any]:
        """Return a column's cells as values of its type."""
        convert: Callable[[Any], Any] = value_of
        if arrow_type == self._text_list:
            convert = _text_items
        elif self._arrow.types.is_string(arrow_type):
            convert = _encodable
        elif set(map(type, cells)) <= _PLAIN_TYPES:
            return cells
        return [None if cell is None else convert(cell) for cell in cells]

    def finish(self) -> None:
        self._spool_rows()
        self._spool.seek(0)
        types = list(map(self._type_of, self._kinds, self._inferred))
        schema = self._arrow.schema(zip(self._header, types, strict=True))
        with self._parquet.ParquetWriter(self._file, schema) as writer:
            for _ in range(self._n_groups):
                columns = list(map(self._values, pickle.load(self._spool), types))
                writer.write_table(self._arrow.table(columns, schema=schema))

    def close(self) -> None:
        self._spool.close()


def _text_items(cell: Any) -> list[str]:
    value = value_of(cell)
    return list(map(_encodable, value if isinstance(value, list) else [value]))


def _encodable(cell: Any) -> str:
    """Return a cell's text, escaping any lone surrogate, which JSON can hold and UTF-8 cannot."""
    return str(cell).encode(errors="backslashreplace").decode()
