"""Parquet, read and written with pyarrow."""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import date, datetime
from decimal import Decimal
from typing import Any, BinaryIO

from .extras import library
from .table import Need, NoHeaderError, Row, Table, Typed, as_cell, n_met

_ROWS_READ, _ROWS_WRITTEN = 256, 2**14  # at a time; the second is the size of a row group


@contextmanager
def _parsing(path: str) -> Iterator[None]:
    try:
        yield
    except (library("pyarrow", path).ArrowException, OSError, ValueError, OverflowError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error!s:.120}") from None


def read_parquet(
    path: str, needs: Sequence[Need], stack: ExitStack, is_wanted: Callable[[str], bool]
) -> Table:
    """Its rows are numbered from 1. A column of lists that is not wanted is blank."""
    arrow, parquet = library("pyarrow", path), library("pyarrow.parquet", path)
    with _parsing(path):
        file = stack.enter_context(parquet.ParquetFile(stack.enter_context(arrow.OSFile(path))))
        fields = [f for f in file.schema_arrow if not f.name.startswith("__index_level_")]
        names = [field.name for field in fields]
    if n_met(needs, names) < len(needs):
        raise NoHeaderError(path, [names], needs)

    def cells_of(name: str, column: Any) -> list[str]:
        if arrow.types.is_nested(column.type) and not is_wanted(name):
            return [""] * len(column)
        if arrow.types.is_timestamp(column.type):  # Python has no nanoseconds
            column = column.cast(arrow.timestamp("us", column.type.tz), safe=False)
        return [*map(as_cell, column.to_pylist())]

    def rows() -> Iterator[list[str]]:
        with _parsing(path):
            for batch in file.iter_batches(_ROWS_READ, use_threads=False):
                columns = [cells_of(name, batch.column(name)) for name in names]
                yield from map(list, zip(*columns, strict=True))

    numbered: Iterator[Row] = enumerate(rows(), 1)
    categories = [field.name for field in fields if arrow.types.is_dictionary(field.type)]
    return Table(path, (1, names), numbered, needs, categories=categories)


def _kind_of(cell: Any) -> str:
    value = cell.value if isinstance(cell, Typed) else cell
    if isinstance(value, datetime):
        return "moment" if value.tzinfo else "datetime"
    if isinstance(value, list):
        return "list" if all(type(item) is str for item in value) else "other"
    if type(value) is int and abs(value) > 2**53:
        return "long" if abs(value) < 2**63 else "other"
    is_known = isinstance(value, bool | int | float | Decimal | date | str)
    return type(value).__name__ if is_known else "other"


class ParquetWriter:
    """A column has the type that all its cells share, or is text. So rows wait until the end."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._arrow, self._parquet = library("pyarrow", name), library("pyarrow.parquet", name)
        self._file, self._waiting = file, tempfile.TemporaryFile()  # noqa: SIM115
        self._rows: list[list[Any]] = []
        self._n_groups = 0

    def begin(self, header: Sequence[str]) -> None:
        self._header = [*map(_valid, header)]
        self._kinds: list[set[str]] = [set() for _ in header]

    def write(self, row: Sequence[Any], kept: Sequence[str] = ()) -> None:
        self._rows.append([None if cell == "" else cell for cell in (*row, *kept)])
        if len(self._rows) == _ROWS_WRITTEN:
            self._set_aside()

    def _set_aside(self) -> None:
        if columns := list(zip(*self._rows, strict=True)):
            for kinds, cells in zip(self._kinds, columns, strict=True):
                kinds.update(_kind_of(cell) for cell in cells if cell is not None)
            pickle.dump(columns, self._waiting)
            self._rows, self._n_groups = [], self._n_groups + 1

    def _type_of(self, kinds: set[str]) -> Any:
        arrow = self._arrow
        choices = [
            ({"str"}, arrow.string()),
            ({"bool"}, arrow.bool_()),
            ({"int", "long"}, arrow.int64()),
            ({"int", "float"}, arrow.float64()),
            ({"date"}, arrow.date32()),
            ({"datetime"}, arrow.timestamp("us")),
            ({"moment"}, arrow.timestamp("us", "UTC")),
            ({"str", "list"}, arrow.list_(arrow.string())),
        ]
        return next((own for fitting, own in choices if kinds <= fitting), arrow.string())

    def _value(self, cell: Any, kind: Any) -> Any:
        value = cell.value if isinstance(cell, Typed) else cell
        if self._arrow.types.is_list(kind):
            return [*map(_valid, value if isinstance(value, list) else [value])]
        return _valid(str(cell)) if self._arrow.types.is_string(kind) else value

    def finish(self) -> None:
        self._set_aside()
        self._waiting.seek(0)
        types = [*map(self._type_of, self._kinds)]
        schema = self._arrow.schema(zip(self._header, types, strict=True))
        with self._parquet.ParquetWriter(self._file, schema) as writer:
            for _ in range(self._n_groups):
                columns = [
                    [None if cell is None else self._value(cell, kind) for cell in cells]
                    for cells, kind in zip(pickle.load(self._waiting), types, strict=True)
                ]
                writer.write_table(self._arrow.table(columns, schema=schema))

    def close(self) -> None:
        self._waiting.close()


def _valid(text: str) -> str:
    """JSON can hold a lone surrogate, and UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
