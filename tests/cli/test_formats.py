"""Workbooks, Parquet, JSON Lines and fastText's format, in and out."""

import csv
import json
import sys
import zipfile
from datetime import UTC, date, datetime
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from cautious._io.documents import Documents, TextFile

from .test_nodes import BOTH, PAPERS
from .test_nodes import HEADER as PAPER_HEADER
from .test_text import GOOD, HEADER, ROWS, table

FORMATS = "csv", "jsonl", "xlsx", "parquet"


def workbook(name, **sheets):
    with xlsxwriter.Workbook(name, {"default_date_format": "dd/mm/yyyy"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)


def parquet(name, header, rows):
    pq.write_table(pa.table([*map(list, zip(*rows, strict=True))], names=header), name)


def sheet_of(name):
    return [*openpyxl.load_workbook(name).active.iter_rows()]


def read(name, **options):
    return [*Documents(TextFile(name, **options), needs_labels=True)]


@pytest.mark.parametrize("command", ["text", "evaluate"])
def test_every_format_gives_the_result_of_the_csv(run, command):
    clean = run(f"{command} docs", docs=table())
    workbook("book", Notes=[["Read me"]], Tickets=[["All tickets"], [], HEADER, *ROWS, []])
    parquet("frame", HEADER, [[id, text, label or None] for id, text, label in ROWS])
    for name in ("book", "book --sheet TICKETS", "book --sheet 2", "frame"):
        assert run(f"{command} {name}")[:2] == clean[:2]


def test_a_sheet_is_not_passed_over_without_a_word(run):
    workbook("book", May=[HEADER, *ROWS[:30]], June=[HEADER, *ROWS[30:]])
    assert "read the sheet 'May', and not 'June'; --sheet" in run("text book").err
    assert run("text book --sheet June")[:2] == run("text docs", docs=table(ROWS[30:]))[:2]
    assert "no sheet 'July', but 'May', 'June'" in run("text book --sheet July").refusal
    assert "no workbook" in run("text docs --sheet May").refusal


def test_nodes_and_links_in_any_format(run):
    clean, (_, *links) = run(BOTH), csv.reader(Path("citations.csv").read_text().splitlines())
    papers = [[id, label or None, title, int(pages)] for id, label, title, pages in PAPERS]
    workbook("book", Links=[["source", "target"], *links], Papers=[PAPER_HEADER, *papers])
    workbook("bare", Papers=[PAPER_HEADER, *papers], Links=links)
    parquet("n", PAPER_HEADER, papers), parquet("l", ["source", "target"], links)
    objects = "".join(f"{json.dumps(dict(zip(PAPER_HEADER, p, strict=True)))}\n" for p in papers)
    for files in ("book book", "book book --sheet Papers --links-sheet Links", "n l", "j l"):
        assert run(f"nodes {files}", j=objects) == clean
    assert run("nodes bare bare").rows == clean.rows


def test_cells_are_read_as_the_sheet_shows_them():
    with xlsxwriter.Workbook("book") as book:
        sheet = book.add_worksheet()
        sheet.write_row("B2", ["id", "text", "label"])
        sheet.write_number("B3", 7, book.add_format({"num_format": "000"}))
        sheet.write_row("C3", ["two\r\nlines", 1.0])
        sheet.write_row("B4", [7, "b"])
        sheet.write_formula("D4", '="x"&"y"', None, "xy")
        sheet.write_row("B5", ["07", 2.5, True])
    assert [document[:4] for document in read("book")] == [
        (3, "007", "two\r\nlines", ("1",)),
        (4, "7", "b", ("xy",)),
        (5, "07", "2.5", ("true",)),
    ]


def test_a_formula_that_was_never_computed_gets_a_warning(run):
    book = openpyxl.Workbook()
    for row in (["text", "label"], ["a", "x"], ["b", "y"], ["c", "=B2"]):
        book.active.append(row)
    book.save("book")
    assert "book line 4: a formula has no stored result" in run("text book").err


def test_integer_labels_with_nulls_stay_exact(run):
    labels = [2**53 + 1, 2**53, None]
    parquet("frame", ["text", "label"], zip(["red", "green", "red"], labels, strict=True))
    assert [int(row["label"]) for row in run("text frame").rows] == [2**53 + 1, 2**53, 2**53 + 1]


def test_a_workbook_that_expands_too_far_is_refused(run):
    workbook("book", Sheet=[HEADER, *ROWS])
    with zipfile.ZipFile("book", "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", bytes(2**26))
    assert "expands to over 64 MiB" in run("text book").refusal
    workbook("book", Sheet=[["text", "label"], *[["x" * 30_000, "a"]] * 3000])  # stored once
    assert "expands to over 64 MiB" in run("text book").refusal


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_a_damaged_file_gets_one_line(run, suffix):
    run(f"text docs -o whole.{suffix} --keep", docs=GOOD)
    assert (
        "cautious: cut " in run("text cut", cut=Path(f"whole.{suffix}").read_bytes()[:-9]).refusal
    )


def test_without_the_extra_the_message_names_it(run, monkeypatch):
    workbook("book", Sheet=[HEADER, *ROWS]), parquet("frame", HEADER, ROWS)
    for module in ("openpyxl", "xlsxwriter", "pyarrow", "pyarrow.parquet"):
        monkeypatch.setitem(sys.modules, module, None)
    for files in ("book", "frame", "tickets.csv -o out.xlsx", "tickets.csv -o out.parquet"):
        message = run(f"text {files}").refusal
        assert "extra 'tables'" in message and "--encoding" not in message


def test_fasttexts_format(run):
    rows = [(text.replace("\t", " "), label) for _, text, label in ROWS[4:]]  # the first is blank
    lines = [f"__label__{label} {text}" if label else text for text, label in rows]
    clean = run("text docs", docs=table(rows, ["text", "label"]))
    assert run("text lines", lines="\n".join(lines)) == clean
    Path("lines").write_text("__label__a __label__b one\ntwo __label__c\n")
    assert "line 1: of several labels, any one counts as right; --tags" in run("text lines").err
    assert [document[2:4] for document in read("lines", tags=True)] == [
        ("one", ("a", "b")),
        ("two", ("c",)),
    ]


ODD = [
    "007",
    "7",
    "=1+1",
    "'=1+1",
    "-a",
    "-1",
    "'-1",
    "@x",
    "http://a.b",
    "<r>x</r>",
    "_x000D_",
    "é",
]


@pytest.mark.parametrize("suffix", FORMATS)
def test_what_is_written_is_read_back_the_same(run, suffix):
    objects = [
        {"id": value, "text": f'{value}\r\n"a",\tb', "label": value, "given": value}
        for value in ODD
    ]
    lines = "".join(f"{json.dumps(record)}\n" for record in objects)
    assert run(f"text docs --keep --scores --why -o out.{suffix}", docs=lines).status == 0
    back = read(f"out.{suffix}", keep=True)
    assert [document[1:4] for document in back] == [document[1:4] for document in read("docs")]
    assert [document.cells["input_given"] for document in back] == ODD
    assert {document.cells["given"] for document in back} == {"true"}


def test_in_a_workbook_text_stays_text_and_other_cells_keep_their_types(run):
    rows = [[value, f"={value}", value, 1.5, date(2025, 12, 31)] for value in ODD[:-2]]
    parquet("docs", [*HEADER, "=sum", "day"], rows)
    run("text docs --keep -o out.xlsx")
    header, *cells = sheet_of("out.xlsx")
    names = [cell.value for cell in header]
    assert names == ["id", "label", "confidence", "abstain", "given", "text", "=sum", "day"]
    assert [[cell.value for cell in row] for row in cells] == [
        [value, value, 1, False, True, f"={value}", 1.5, datetime(2025, 12, 31)]
        for value in ODD[:-2]
    ]
    assert not any(c.data_type == "f" or c.hyperlink for row in (header, *cells) for c in row)


def test_parquet_columns_keep_their_types(run):
    columns = {
        "text": ["a", "b"],
        "n": [2**60, None],
        "x": [1.0, 2.5],
        "at": [datetime(2025, 1, 2, 3, tzinfo=UTC), None],
        "list": [["a"], []],
    }
    pq.write_table(pa.table({"label": ["p", "q"], **columns}), "docs")
    run("text docs --keep -o out.parquet")
    assert pq.read_table("out.parquet").select([*columns]).equals(pa.table(columns))


@pytest.mark.parametrize("suffix", FORMATS)
def test_the_results_of_nodes_can_be_its_input(run, suffix):
    first = run(BOTH).rows
    assert run(f"{BOTH} --keep -o out.{suffix}").status == 0
    again = run(f"nodes out.{suffix} citations.csv --keep").rows
    assert [(r["id"], r["label"]) for r in again] == [(r["id"], r["label"]) for r in first]
    assert [[r["title"], r["pages"]] for r in again] == [paper[2:] for paper in PAPERS]


def test_a_text_too_long_for_excel_is_cut_with_a_warning(run):
    result = run("text docs --keep -o out.xlsx", docs=f"{GOOD}{'word ' * 7000},\n")
    assert "cut 1 cells" in result.err and len(sheet_of("out.xlsx")[-1][-1].value) == 32767
