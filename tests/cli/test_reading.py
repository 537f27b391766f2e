"""Labels, cells and lists of links, as people write them."""

import gzip
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from cautious._io.cells import Cells, Style, seconds_in

from .test_nodes import BOTH, LINKS, SMALL, with_column
from .test_text import GOOD, table

ICC = "--algorithm icc"


def pairs():
    return [line.split(",") for line in Path("citations.csv").read_text().splitlines()[1:]]


@pytest.mark.parametrize(
    ("start", "forms"),
    [
        ("# Directed graph\n# FromNodeId\tToNodeId\n", ["{}\t{}\n"]),
        ("% comment\n\n", ["  {}   {} \r\n", "{}\t{}\n# more\n", "{} {} # why\n"]),
        ("", ["{},{}\n"]),
        ("# a, b\n", ['"{}"; "{}"\n']),
        ("# note\nSource  Target\n", ["{} {}\n"]),
    ],
)
def test_every_link_is_read_without_a_header(run, start, forms):
    lines = [forms[i % len(forms)].format(*pair) for i, pair in enumerate(pairs())]
    result = run(f"nodes papers.csv l {ICC}", l=start + "".join(lines))
    assert result.rows == run(f"{BOTH} {ICC}").rows and "warning" not in result.err
    assert ("l has no header" in result.err) == ("Source" not in start)


def test_columns_without_a_header_are_named_by_place(run):
    rows = [(target, source, i % 7) for i, (source, target) in enumerate(pairs())]
    named = run(f"nodes papers.csv l {ICC} --weight w", l=table(rows, ["target", "source", "w"]))
    options = "--source column2 --target column1 --weight 3"
    bare = table(rows[1:], rows[0], delimiter=" ")
    assert run(f"nodes papers.csv l {ICC} {options}", l=bare).rows == named.rows
    assert "not used, in the links file: column3" in run(f"nodes papers.csv l {ICC}").err
    assert (
        "l line 2: the row has a cell beyond" in run("nodes n l", n=SMALL, l="a c\na b c").refusal
    )


def test_no_row_above_a_header_is_dropped_without_a_word(run):
    assert "l line 1: left out 1 row above" in run("nodes n l", n=SMALL, l=f"b c\n{LINKS}").err
    assert "l line 1: left out 1 row above" in run("nodes n l", l="My links\na,c\n").err
    assert "line 1: left out 2 rows above" in run("text docs", docs=f"c,x\nd,y\n{GOOD}").err


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        ("c,1\nd,1.0\n", "'1.0' and '1' look alike"),
        ("c,-1\n" * 3, "'-1', which counts as a class; if it means unlabelled"),
        ("c,billing|urgent\n", "'billing|urgent' counts as one label; --tags"),
        ("c,billing;urgent\n", "'billing;urgent' counts as one label; --tags"),
        ("hello, my card was charged\n", "seen once, and read like text: 'my card was charged'"),
    ],
)
def test_labels_that_may_not_be_meant_get_a_warning(run, rows, warning):
    result = run("text docs", docs=GOOD + rows)
    assert warning in result.err and result.rows[-1]["label"] == rows.split(",")[-1].strip()


def test_results_that_come_back_as_labels_get_a_warning(run):
    run("text tickets.csv --keep -o out.csv")
    assert "80 labels are predictions" in run("text out.csv").err


def test_a_null_label_does_not_hide_the_list(run):
    objects = [{"text": "a b", "label": None, "labels": ["y"]}, {"text": "c", "label": "x"}]
    row = run("text docs", docs="\n".join(map(json.dumps, objects))).rows[0]
    assert (row["label"], row["given"]) == ("y", "true")


@pytest.mark.parametrize(
    ("cell", "clock"),
    [
        *[(day, ()) for day in ("31/12/2025", "12/31/25", "31.12.2025", "31-Dec-25", "2025.12.31")],
        *[(day, ()) for day in ("Dec 31, 2025", "Wednesday, 31st December 2025", "2025-12-31")],
        ("12/31/2025 12:05 AM", (0, 5)),
        ("Dec. 31, 2025 at 5:30:09 p.m.", (17, 30, 9)),
        ("Wed, 31 Dec 2025 14:00:00 +0100", (13,)),
        ("2025-12-31 08:00:00 UTC", (8,)),
    ],
)
def test_dates_as_people_write_them(cell, clock):
    assert seconds_in(cell) == datetime(2025, 12, 31, *clock, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("cell", ["01/02/2025", "31/02/2025", "1.2.10", "12-34-56", "Foo 1, 2025"])
def test_what_is_no_date_or_could_be_two(cell):
    assert seconds_in(cell) is None


def test_one_date_settles_the_order_for_its_column(run):
    def result(*days, options=""):
        return run(f"nodes n citations.csv {ICC} {options}", n=with_column(days * 100))

    clean = result("2025-02-01", "2025-01-03", "2025-12-31")
    assert result("01/02/2025", "03/01/2025", "31/12/2025") == clean
    assert result("2/1/2025", "1/3/2025", "12/31/2025") == clean
    unclear = "01/02/2025", "03/01/2025", "Dec 31, 2025"
    assert "line 2: '01/02/2025' in column 'x' could start with its day" in result(*unclear).err
    assert result(*unclear, options="--date-order dmy --save m") == clean
    assert run("nodes n citations.csv --load m").rows == clean.rows  # the model has the order


def test_a_model_that_took_dates_for_categories_still_does(run):
    nodes = with_column(["31/12/2025", "30/12/2025"] * 150)
    fitted = run(f"nodes n citations.csv {ICC} --categorical x --save m", n=nodes)
    loaded = run("nodes n citations.csv --load m")
    assert loaded.rows == fitted.rows and "category: x" in loaded.err


def test_a_few_odd_cells_do_not_hide_what_a_column_is():
    def column(cells):
        return Cells("file", "x", cells, range(2, len(cells) + 2))

    days = column([*(f"2025-01-{day:02}" for day in range(1, 30)), "unknown"])
    assert days.kind(Style()) == "date"
    with pytest.warns(UserWarning, match="line 31: 'unknown' in column 'x' is not a date"):
        assert (days.dates(Style()) > 0).tolist() == [True] * 29 + [False]
    with pytest.warns(UserWarning, match="line 27: '<5' in column 'x' is not a number"):
        assert column([*map(str, range(25)), *["<5"] * 5]).kind(Style()) == "category"
    assert column(["10.100.100.200", "192.168.100.101"] * 9).kind(Style()) == "category"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (lambda: '"a,a,a\n",' * 500_000, "line 4: the row is over the limit"),
        (
            lambda: "\ufdfa" * 1_700_000 + ",x",
            "line 4: the row has over 30,000,000 characters once",
        ),
    ],
)
def test_a_row_past_the_limit_is_refused(run, row, message):
    assert message in run("text docs", docs=gzip.compress((GOOD + row()).encode(), 1)).refusal


def test_a_line_of_json_has_the_same_limit(run):
    line = json.dumps({"text": "a", "vector": [0] * 2_000_001})
    assert "line 1: the row is over the limit" in run("text docs", docs=line).refusal


def test_blank_lines_do_not_count_against_the_search_for_a_header(run):
    blank = "\n" * 500
    assert (
        "line 1005: the row has 3"
        in run("text docs", docs=f"Title\n{blank}{GOOD}{blank}a,b,c").refusal
    )
