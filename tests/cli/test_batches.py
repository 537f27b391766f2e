"""Rows cross the command in batches, whose sizes must show in nothing that a user gets."""

import csv
import io
import json
import tracemalloc
from contextlib import closing
from pathlib import Path
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cautious._io import batches
from cautious._io.delimited import CsvWriter
from cautious._io.documents import Documents, TextFile
from cautious.cli import _spool

from ..stream.examples import texts

X, Y = texts(1500)


def table(rows):
    lines = io.StringIO()
    csv.writer(lines, lineterminator="\n").writerows([["id", "text", "label"], *rows])
    return lines.getvalue()


def partly_labelled():
    return table(
        [f"r{i}", x, y if i % 3 == 0 else ""] for i, (x, y) in enumerate(zip(X, Y, strict=True))
    )


@pytest.fixture
def shrink(monkeypatch):
    """Return a function that makes every batch, chunk and bucket a few rows long."""

    def patch():
        monkeypatch.setattr(batches, "_BATCH_CHARACTERS", 300)
        monkeypatch.setattr(_spool, "BATCH_ROWS", 7)
        monkeypatch.setattr(_spool, "_CHUNK_BYTES", 20_000)
        monkeypatch.setattr(_spool, "_BUCKET_BYTES", 50_000)

    return patch


@pytest.mark.parametrize(
    "options", ["--max-error 0.1 --why --scores --keep", "--tags --why", "--audit 50"]
)
def test_small_batches_change_no_result(run, monkeypatch, shrink, options):
    monkeypatch.setattr(_spool, "_BATCH_BYTES", 150_000)  # several batches for the model
    monkeypatch.setattr(_spool, "_MOST_LABELLED_CHARACTERS", 0)  # which learns in a random order
    expected = run(f"text d {options}", d=partly_labelled())
    shrink()
    assert expected.rows
    assert run(f"text d {options}") == expected


def test_the_spool_shuffles_as_a_sort_by_random_places_would(shrink):
    shrink()
    Path("d").write_text(partly_labelled())
    with closing(_spool.Spool(3)) as spool:
        spool.fill(Documents(TextFile("d"), needs_labels=True).batches())
        shuffled = [document.text for document in spool.labelled()]
    random = Random(3)
    assert shuffled == sorted(X[::3], key=lambda _: random.random())


@pytest.mark.parametrize("position", [0, 511, 512, 1100])
def test_the_first_bad_row_is_named_by_its_line(run, position):
    rows = [{"text": x, "label": str(y)} for x, y in zip(X, Y, strict=True)]
    rows[position] = {"text": ["a list"]}
    rows[position + 1]["id"] = {"an": "object"}
    lines = [*map(json.dumps, rows)]
    lines[position + 2] = "{not JSON"
    refusal = run("text d", d="\n".join(lines)).refusal
    assert f"d line {position + 1}: the text is a list" in refusal


def test_lines_are_counted_through_rows_of_several_lines(run):
    rows = [[i, f"{x}\nmore", y] for i, (x, y) in enumerate(zip(X, Y, strict=True))]
    rows[1000].append("a fourth field")
    assert "d line 2002: the row has 4 fields" in run("text d", d=table(rows)).refusal


def test_a_key_that_comes_late_does_not_change_the_rows_before_it():
    rows = [{"text": "a", "accept": "yes"}, {"text": "b", "accept": ["spam"]}]
    Path("d").write_text("\n".join(map(json.dumps, rows)))
    documents = Documents(TextFile("d"), needs_labels=False)
    assert [document.labels for document in documents] == [(), ("spam",)]


@given(st.lists(st.tuples(*[st.text("ab =+'\",\n\r\t\x1b1")] * 2), min_size=1, max_size=5))
def test_a_batch_is_written_as_its_rows_would_be_one_by_one(rows):
    def written(parts):
        file = io.BytesIO()
        for part in parts:
            first, second = zip(*part, strict=True)
            CsvWriter(file, "").write([first, np.full(len(part), 1 / 3)], [second])
        return file.getvalue()

    together = written([rows])
    assert together == written([row] for row in rows)
    read_back = list(csv.reader(io.StringIO(together.decode(), newline="")))
    assert [row[1:-1] for row in read_back] == [["0.333333"]] * len(rows)
    assert not any(cell.lstrip().startswith("=") for row in read_back for cell in row)


def test_memory_does_not_grow_with_the_file(run, monkeypatch):
    run("text d --max-error 0.1 --save m -o out", d=partly_labelled())
    monkeypatch.setattr(_spool, "_BATCH_BYTES", 2**20)
    monkeypatch.setattr(_spool, "_CHUNK_BYTES", 2**19)
    monkeypatch.setattr(_spool, "_BUCKET_BYTES", 2**20)
    peaks = []
    for n_rows in 6_000, 30_000:
        Path("d").write_text(table([i, X[i % len(X)] * 5, ""] for i in range(n_rows)))
        tracemalloc.start()
        assert run("text d --load m -o out").status == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 2**20  # the texts alone grow by 4 MB
