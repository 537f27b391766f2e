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
from .extras import library
from .table import Row, Typed, as_cell, is_blank, key_of, listed, quoted

#: A workbook may expand to a hundred times its size, within these bounds. Real ones do tenfold.
_GROWTH, _ALWAYS_ALLOWED, _MOST_BYTES = 100, 2**26, 2**30
_BYTES_A_CELL = 8  # that an empty cell counts for, so that far-flung cells are within the limit too
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL, _DIGITS = 2**20, 2**14, 2**15 - 1, 15  # Excel's limits
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")  # how Excel stores a control character
_WIDTH = 12  # of a column, in characters, unless its name or its first cell is longer
_WIDEST = 50


@contextmanager
def _parsing(path: str) -> Iterator[None]:
    """openpyxl raises whatever its parsers do, and warns of styles, which are nothing to us."""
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
    def __init__(self, path: str, stack: ExitStack) -> None:
        """It is open until the stack closes."""
        self.path, self._stack, self._openpyxl = path, stack, library("openpyxl", path)
        with _parsing(path), zipfile.ZipFile(path) as archive:
            size = sum(part.file_size for part in archive.infolist())
        self._limit = min(max(_GROWTH * Path(path).stat().st_size, _ALWAYS_ALLOWED), _MOST_BYTES)
        self._check(size)
        self._book = self._open(data_only=False)

    def _check(self, size: int) -> None:
        if size > self._limit:
            raise ValueError(
                f"{self.path} expands to over {self._limit >> 20:,} MiB, the limit for a workbook "
                "of its size; save the sheet as CSV"
            )

    def _open(self, *, data_only: bool) -> Any:
        file = self._stack.enter_context(open(self.path, "rb"))  # noqa: SIM115
        with _parsing(self.path):
            book = self._openpyxl.load_workbook(file, True, data_only=data_only, keep_links=False)
        return self._stack.enter_context(closing(book))

    def sheets(self, chosen: str | None) -> list[str]:
        """The sheet of that name or number, or else all that are not hidden."""
        titles = [sheet.title for sheet in self._book.worksheets]
        if chosen is None:
            return [title for title in titles if self._book[title].sheet_state == "visible"]
        by_key = {str(n): title for n, title in enumerate(titles, 1)}
        by_key |= {key_of(title): title for title in titles}
        if key_of(chosen) not in by_key:
            raise ValueError(f"{self.path} has no sheet {quoted(chosen)}, but {listed(titles)}")
        return [by_key[key_of(chosen)]]

    def name_of(self, title: str) -> str:
        return self.path + f" sheet {quoted(title)}" * (len(self._book.worksheets) > 1)

    def _cells(self, book: Any, title: str) -> Iterator[tuple[int, Any]]:
        book[title].reset_dimensions()  # some programs state them wrongly
        rows = enumerate(self._stack.enter_context(closing(book[title].iter_rows())), 1)
        while True:
            with _parsing(self.path):
                some = list(itertools.islice(rows, 64))
            if not some:
                return
            yield from some

    def rows(self, title: str) -> Iterator[Row]:
        """Those that are not blank. A formula counts as its result, which takes a second reader."""
        results, size, uncomputed = None, 0, []
        for number, cells in self._cells(self._book, title):
            if formulas := [place for place, cell in enumerate(cells) if cell.data_type == "f"]:
                results = results or self._cells(self._open(data_only=True), title)
                cells = next(own for n, own in results if n == number)
                if any(cells[i].value is None and cells[i].data_type == "n" for i in formulas):
                    uncomputed.append(number)
            row = ["" if cell.value is None else _text_of(cell) for cell in cells]
            size += _BYTES_A_CELL * (len(row) + 1) + sum(map(len, row))
            self._check(size)
            if not is_blank(row):
                yield number, row
        if uncomputed:
            warn(
                f"{self.name_of(title)} line {uncomputed[0]}: a formula has no stored result, so "
                f"it counts as blank, as in {len(uncomputed):,} rows in all; save it from Excel"
            )


def _text_of(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), value) if "_x" in value else value
    if type(value) is int and value >= 0 and cell.has_style:
        with suppress(IndexError):  # the style is missing
            if not cell.number_format.strip("0") and len(cell.number_format) > len(str(value)):
                return str(value).zfill(len(cell.number_format))  # the sheet shows 007
    return as_cell(value)


class WorkbookWriter:
    """One sheet. A string is always written as text, so it is never a formula, link or number."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._name, self._xlsxwriter = name, library("xlsxwriter", name)
        self._file, self._folder = file, tempfile.TemporaryDirectory()
        self._draft = Path(self._folder.name, "draft")
        options = {"constant_memory": True, "tmpdir": self._folder.name, "use_zip64": True}
        self._book = self._xlsxwriter.Workbook(self._draft, options)
        self._book.set_properties({"created": datetime(2000, 1, 1)})  # a rerun gives the same file
        self._sheet = self._book.add_worksheet("results")
        self._text, self._day, self._moment = (
            self._book.add_format({"num_format": form})
            for form in ("@", "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss")
        )
        self._header: Sequence[str] = ()
        self._n_rows, self._cut = 0, 0

    def begin(self, header: Sequence[str]) -> None:
        if len(header) > _MOST_COLUMNS:
            raise ValueError(f"{self._name}: a sheet holds {_MOST_COLUMNS:,} columns; write CSV")
        self._header, self._n_rows, bold = header, 1, self._book.add_format({"bold": True})
        self._sheet.freeze_panes(1, 0)
        for column, name in enumerate(header):
            self._write_text((0, column), name, bold)

    def write(self, row: Sequence[Any], kept: Sequence[str] = ()) -> None:
        if self._n_rows == _MOST_ROWS:
            raise ValueError(f"{self._name}: a sheet holds {_MOST_ROWS:,} rows; write CSV")
        for column, cell in enumerate([*row, *kept]):
            if self._n_rows == 1:
                width = max(_WIDTH, len(self._header[column]) + 4, len(str(cell)) + 2)
                self._sheet.set_column(column, column, min(width, _WIDEST))
            if cell is not None and cell != "":
                self._write_cell((self._n_rows, column), cell)
        self._n_rows += 1

    def _write_cell(self, place: tuple[int, int], cell: Any) -> None:
        value = cell.value if isinstance(cell, Typed) else cell
        is_short = isinstance(value, int | Decimal) and len(str(value)) <= _DIGITS
        if isinstance(value, bool):
            self._sheet.write_boolean(*place, value)
        elif is_short or (isinstance(value, float) and math.isfinite(value)):
            self._sheet.write_number(*place, value)
        elif isinstance(value, date) and value.year > 1900 and not getattr(value, "tzinfo", None):
            self._sheet.write_datetime(*place, value, self._moment if ":" in cell else self._day)
        else:
            self._write_text(place, str(cell), self._text)

    def _write_text(self, place: tuple[int, int], text: str, form: Any) -> None:
        self._cut += len(text) > _LONGEST_CELL
        text = text.encode(errors="backslashreplace").decode()[:_LONGEST_CELL]
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it as markup
            self._sheet.write_rich_string(*place, text[:1], text[1:2], text[2:], form)
        else:
            self._sheet.write_string(*place, text, form)

    def finish(self) -> None:
        self._sheet.autofilter(0, 0, self._n_rows - 1, len(self._header) - 1)
        try:
            self._book.close()
        except self._xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError
        self._file.write(self._draft.read_bytes())
        if self._cut:
            warn(f"{self._name}: cut {self._cut:,} cells to Excel's {_LONGEST_CELL:,} characters")

    def close(self) -> None:
        with suppress(OSError):
            self._sheet.row_data_fh.close()
        self._folder.cleanup()
