"""Parquet, read and written with pyarrow."""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import date, datetime
from decimal import Decimal
from typing import Any, BinaryIO

from .extras import import_extra
from .table import Need, NoHeaderError, NumberedRow, Table, TypedCell, as_cell, meets_needs

_BATCH_ROWS = 256  # read at a time
_GROUP_ROWS = 2**14  # written at a time, as one row group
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
    ) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error!s:.120}") from None


def read_parquet(
    path: str, needs: Sequence[Need], stack: ExitStack, is_wanted: Callable[[str], bool]
) -> Table:
    """Open a table, until `stack` closes. Its rows are numbered from 1.

    A column of lists that is not wanted is blank.
    """
    arrow = import_extra("pyarrow", path)
    parquet = import_extra("pyarrow.parquet", path)
    with _parsing(path):
        raw_file = stack.enter_context(arrow.OSFile(path))
        file = stack.enter_context(parquet.ParquetFile(raw_file))
        # pandas writes an index that has no name as such a column.
        fields = [f for f in file.schema_arrow if not f.name.startswith("__index_level_")]
        names = [field.name for field in fields]
    if not meets_needs(needs, names):
        raise NoHeaderError(path, [names], needs)

    def cells_of(name: str, column: Any) -> list[str]:
        if arrow.types.is_nested(column.type) and not is_wanted(name):
            return [""] * len(column)
        if arrow.types.is_timestamp(column.type):  # Python has no nanoseconds
            column = column.cast(arrow.timestamp("us", column.type.tz), safe=False)
        return list(map(as_cell, column.to_pylist()))

    def rows() -> Iterator[list[str]]:
        with _parsing(path):
            for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
                columns = [cells_of(name, batch.column(name)) for name in names]
                yield from map(list, zip(*columns, strict=True))

    numbered: Iterator[NumberedRow] = enumerate(rows(), 1)
    categories = [field.name for field in fields if arrow.types.is_dictionary(field.type)]
    return Table(path, (1, names), numbered, needs, categories=categories)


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
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self._rows: list[list[Any]] = []
        self._n_groups = 0

    def begin(self, header: Sequence[str]) -> None:
        self._header = list(map(_encodable, header))
        self._kinds: list[set[str]] = [set() for _ in header]

    def write(self, row: Sequence[Any], kept: Sequence[str] = ()) -> None:
        self._rows.append([None if cell == "" else cell for cell in (*row, *kept)])
        if len(self._rows) == _GROUP_ROWS:
            self._spool_rows()

    def _spool_rows(self) -> None:
        if columns := list(zip(*self._rows, strict=True)):
            for kinds, cells in zip(self._kinds, columns, strict=True):
                kinds.update(_kind_of(cell) for cell in cells if cell is not None)
            pickle.dump(columns, self._spool)
            self._rows = []
            self._n_groups += 1

    def _type_of(self, kinds: set[str]) -> Any:
        arrow = self._arrow
        choices = [
            ({"str"}, arrow.string()),
            ({"bool"}, arrow.bool_()),
            ({"int", "large int"}, arrow.int64()),
            ({"int", "float"}, arrow.float64()),
            ({"date"}, arrow.date32()),
            ({"datetime"}, arrow.timestamp("us")),
            ({"zoned datetime"}, arrow.timestamp("us", "UTC")),
            ({"str", "list"}, arrow.list_(arrow.string())),
        ]
        for allowed_kinds, arrow_type in choices:
            if kinds <= allowed_kinds:
                return arrow_type
        return arrow.string()

    def _value(self, cell: Any, arrow_type: Any) -> Any:
        value = cell.value if isinstance(cell, TypedCell) else cell
        if self._arrow.types.is_list(arrow_type):
            items = value if isinstance(value, list) else [value]
            return list(map(_encodable, items))
        return _encodable(str(cell)) if self._arrow.types.is_string(arrow_type) else value

    def finish(self) -> None:
        self._spool_rows()
        self._spool.seek(0)
        types = list(map(self._type_of, self._kinds))
        schema = self._arrow.schema(zip(self._header, types, strict=True))
        with self._parquet.ParquetWriter(self._file, schema) as writer:
            for _ in range(self._n_groups):
                columns = [
                    [None if cell is None else self._value(cell, arrow_type) for cell in cells]
                    for cells, arrow_type in zip(pickle.load(self._spool), types, strict=True)
                ]
                writer.write_table(self._arrow.table(columns, schema=schema))

    def close(self) -> None:
        self._spool.close()


def _encodable(text: str) -> str:
    """Escape any lone surrogate, which JSON can hold and UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
