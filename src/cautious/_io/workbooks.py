"""Excel workbooks, read with openpyxl and written with XlsxWriter."""

import itertools
import math
import re
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

from .._utils.messages import warn
from .extras import import_extra
from .table import (
    Column,
    NumberedRow,
    TypedCell,
    as_cell,
    is_blank,
    key_of,
    listed,
    quoted,
    values_in,
)

#: A workbook may expand to a hundred times its size, within these bounds. Real ones do tenfold.
_MAX_EXPANSION = 100
_ALWAYS_ALLOWED_BYTES = 2**26
_MAX_BYTES = 2**30
_BYTES_PER_CELL = 8  # even for an empty one, so that far-flung cells count toward the limit
_BATCH_ROWS = 64  # parsed at a time, since `_parsing` is too slow to enter for each

_BLOCK_BYTES = 2**20  # of XML, searched at a time
_LONGEST_TAG = 100  # bytes of a merged range's, which may lie across two blocks
_MERGED = re.compile(rb"<(?:\w+:)?mergeCell\s+ref=[\"']([A-Z]+\d+:[A-Z]+\d+)[\"']")
_SETTINGS = "xl/workbook.xml"
_COMPUTE_ON_LOAD = re.compile(rb"fullCalcOnLoad=[\"'](1|true)")

# Excel's limits
_MAX_ROWS = 2**20
_MAX_COLUMNS = 2**14
_LONGEST_CELL = 2**15 - 1
_MAX_DIGITS = 15

_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")  # how Excel stores a control character
#: Of a written column, in characters. In between, it fits its name and its first cell.
_MIN_WIDTH = 12
_MAX_WIDTH = 50


@contextmanager
def _parsing(path: str) -> Iterator[None]:
    """Turn whatever openpyxl's parsers raise into one error, and ignore its warnings of styles."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(
            f"{path} is damaged, or is no .xlsx workbook ({error!s:.80}); save the sheet as CSV"
        ) from None


class Workbook:
    """A workbook that is open for reading until `stack` closes."""

    def __init__(self, path: str, stack: ExitStack) -> None:
        self.path = path
        self._stack = stack
        self._openpyxl = import_extra("openpyxl", path)
        with _parsing(path), zipfile.ZipFile(path) as archive:
            size = sum(part.file_size for part in archive.infolist())
        expanded = _MAX_EXPANSION * Path(path).stat().st_size
        self._limit = min(max(expanded, _ALWAYS_ALLOWED_BYTES), _MAX_BYTES)
        self._check_size(size)
        self._book = self._open(data_only=False)
        with _parsing(path), zipfile.ZipFile(path) as archive:
            settings = archive.read(_SETTINGS) if _SETTINGS in archive.namelist() else b""
        # openpyxl reports this setting as true where the file lacks it.
        self._awaits_computing = bool(_COMPUTE_ON_LOAD.search(settings))

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise ValueError(
                f"{self.path} expands to over {self._limit >> 20:,} MiB, the limit for a workbook "
                "of its size; save the sheet as CSV"
            )

    def _open(self, *, data_only: bool) -> Any:
        file = self._stack.enter_context(open(self.path, "rb"))  # noqa: SIM115
        with _parsing(self.path):
            book = self._openpyxl.load_workbook(
                file, read_only=True, data_only=data_only, keep_links=False
            )
        return self._stack.enter_context(closing(book))

    def sheets(self, chosen: str | None) -> list[str]:
        """Return the title of the sheet with that name or number, or of all that are visible."""
        titles = [sheet.title for sheet in self._book.worksheets]
        if chosen is None:
            return [title for title in titles if self._book[title].sheet_state == "visible"]
        by_key = {str(n): title for n, title in enumerate(titles, 1)}
        by_key |= {key_of(title): title for title in titles}
        if key_of(chosen) not in by_key:
            raise ValueError(f"{self.path} has no sheet {quoted(chosen)}, but {listed(titles)}")
        return [by_key[key_of(chosen)]]

    def name_of(self, title: str) -> str:
        """Return a sheet's name for messages, which is just the file's if it has no other."""
        if len(self._book.worksheets) > 1:
            return f"{self.path} sheet {quoted(title)}"
        return self.path

    def _cells(self, book: Any, title: str) -> Iterator[tuple[int, Any]]:
        book[title].reset_dimensions()  # some programs state them wrongly
        rows = enumerate(self._stack.enter_context(closing(book[title].iter_rows())), 1)
        while True:
            with _parsing(self.path):
                batch = list(itertools.islice(rows, _BATCH_ROWS))
            if not batch:
                return
            yield from batch

    def _merged_rows(self, title: str) -> dict[int, dict[int, int]]:
        """Return the last row of each merged range, by its first row and then its first column.

        openpyxl lists them only for a sheet that it holds in memory, so this searches the XML.
        """
        merged: dict[int, dict[int, int]] = {}
        with _parsing(self.path), self._book[title]._get_source() as xml:
            tail = b""
            while block := xml.read(_BLOCK_BYTES):
                for match in _MERGED.finditer(tail + block):
                    column, first, _, last = self._openpyxl.utils.range_boundaries(
                        match[1].decode()
                    )
                    if last > first:
                        merged.setdefault(first, {})[column - 1] = last
                tail = block[-_LONGEST_TAG:]
        return merged

    def _stored_rows(self, title: str) -> Iterator[NumberedRow]:
        """Yield every row. A formula counts as its stored result, and an error as blank."""
        results = None  # a second reader, opened at the first formula
        uncomputed = []  # the rows with a formula that has no result
        failed = []  # and those with an error, such as #N/A
        for number, cells in self._cells(self._book, title):
            unknown = []
            if formulas := [place for place, cell in enumerate(cells) if cell.data_type == "f"]:
                results = results or self._cells(self._open(data_only=True), title)
                cells = next(computed for n, computed in results if n == number)
                unknown = [place for place in formulas if self._is_uncomputed(cells[place])]
            errors = [place for place, cell in enumerate(cells) if cell.data_type == "e"]
            row = ["" if cell.value is None else _read_cell(cell) for cell in cells]
            for place in (*unknown, *errors):
                row[place] = ""
            if unknown:
                uncomputed.append(number)
            if errors:
                failed.append(number)
            yield number, row
        if uncomputed:
            warn(
                f"{self.name_of(title)} line {uncomputed[0]}: a formula has no stored result, so "
                f"it counts as blank, as in {len(uncomputed):,} rows in all; save it from Excel"
            )
        if failed:
            warn(
                f"{self.name_of(title)} line {failed[0]}: a cell holds an error, such as #N/A, so "
                f"it counts as blank, as in {len(failed):,} rows in all"
            )

    def _is_uncomputed(self, result: Any) -> bool:
        """A program that cannot compute a formula stores nothing, or 0 and a request to do so."""
        if result.data_type != "n":
            return False
        return result.value is None or (result.value == 0 and self._awaits_computing)

    def rows(self, title: str) -> Iterator[NumberedRow]:
        """Yield a sheet's rows that are not blank. A merged cell's value is in each of its rows."""
        merged = self._merged_rows(title)
        spanning: dict[int, tuple[int, str]] = {}  # a range's last row and its value, by column
        size = 0
        for number, row in self._stored_rows(title):
            for column, last in merged.get(number, {}).items():
                spanning[column] = last, row[column] if column < len(row) else ""
            is_filled = not is_blank(row)
            if spanning and is_filled:
                spanning = {column: span for column, span in spanning.items() if span[0] >= number}
                for column, (_, value) in spanning.items():
                    row += [""] * (column + 1 - len(row))
                    row[column] = value
            size += _BYTES_PER_CELL * (len(row) + 1) + sum(map(len, row))
            self._check_size(size)
            if is_filled:
                yield number, row


def check_sheet_rows(name: str, n_rows: int) -> None:
    """Raise if a sheet cannot hold so many rows below its header."""
    if n_rows >= _MAX_ROWS:
        raise ValueError(f"{name}: a sheet holds {_MAX_ROWS:,} rows; write CSV")


def _read_cell(cell: Any) -> str:
    """Return a cell of openpyxl's, which is not empty, as one of ours."""
    value = cell.value
    if isinstance(value, str):
        return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), value) if "_x" in value else value
    if type(value) is int and value >= 0 and cell.has_style:
        with suppress(IndexError):  # the style is missing
            if not cell.number_format.strip("0") and len(cell.number_format) > len(str(value)):
                return str(value).zfill(len(cell.number_format))  # the sheet shows 007
    return as_cell(value)


class WorkbookWriter:
    """Writes one sheet. A string is always text, and so never a formula, a link or a number."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._name = name
        self._xlsxwriter = import_extra("xlsxwriter", name)
        self._file = file
        self._folder = tempfile.TemporaryDirectory()
        self._draft = Path(self._folder.name, "draft")
        options = {"constant_memory": True, "tmpdir": self._folder.name, "use_zip64": True}
        self._book = self._xlsxwriter.Workbook(self._draft, options)
        self._book.set_properties({"created": datetime(2000, 1, 1)})  # a rerun gives the same file
        self._sheet = self._book.add_worksheet("results")
        self._text_format = self._book.add_format({"num_format": "@"})
        self._date_format = self._book.add_format({"num_format": "yyyy-mm-dd"})
        self._time_format = self._book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        self._header: Sequence[str] = ()
        self._n_rows = 0
        self._n_truncated = 0

    def begin(self, header: Sequence[str]) -> None:
        if len(header) > _MAX_COLUMNS:
            raise ValueError(f"{self._name}: a sheet holds {_MAX_COLUMNS:,} columns; write CSV")
        self._header = header
        self._n_rows = 1
        bold = self._book.add_format({"bold": True})
        self._sheet.freeze_panes(1, 0)
        for column, name in enumerate(header):
            self._write_text((0, column), name, bold)

    def write(self, columns: Sequence[Column], kept: Sequence[Sequence[str]] = ()) -> None:
        for row in zip(*map(values_in, columns), *kept, strict=True):
            self._write_row(row)

    def _write_row(self, row: Sequence[Any]) -> None:
        check_sheet_rows(self._name, self._n_rows)
        for column, cell in enumerate(row):
            if self._n_rows == 1:
                width = max(_MIN_WIDTH, len(self._header[column]) + 4, len(str(cell)) + 2)
                self._sheet.set_column(column, column, min(width, _MAX_WIDTH))
            if cell is not None and cell != "":
                self._write_cell((self._n_rows, column), cell)
        self._n_rows += 1

    def _write_cell(self, place: tuple[int, int], cell: Any) -> None:
        value = cell.value if isinstance(cell, TypedCell) else cell
        is_short = isinstance(value, int | Decimal) and len(str(value)) <= _MAX_DIGITS
        if isinstance(value, bool):
            self._sheet.write_boolean(*place, value)
        elif is_short or (isinstance(value, float) and math.isfinite(value)):
            self._sheet.write_number(*place, value)
        elif isinstance(value, date) and value.year > 1900 and not getattr(value, "tzinfo", None):
            cell_format = self._time_format if ":" in cell else self._date_format
            self._sheet.write_datetime(*place, value, cell_format)
        else:
            self._write_text(place, str(cell), self._text_format)

    def _write_text(self, place: tuple[int, int], text: str, cell_format: Any) -> None:
        if len(text) > _LONGEST_CELL:
            self._n_truncated += 1
        text = text.encode(errors="backslashreplace").decode()[:_LONGEST_CELL]
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it as markup
            self._sheet.write_rich_string(*place, text[:1], text[1:2], text[2:], cell_format)
        else:
            self._sheet.write_string(*place, text, cell_format)

    def finish(self) -> None:
        self._sheet.autofilter(0, 0, self._n_rows - 1, len(self._header) - 1)
        try:
            self._book.close()
        except self._xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError
        self._file.write(self._draft.read_bytes())
        if self._n_truncated:
            limit = f"Excel's {_LONGEST_CELL:,} characters"
            warn(f"{self._name}: cut {self._n_truncated:,} cells to {limit}")

    def close(self) -> None:
        with suppress(OSError):
            self._sheet.row_data_fh.close()
        self._folder.cleanup()
