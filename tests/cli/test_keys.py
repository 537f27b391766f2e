"""`--key`, `--rank` and `--rest`: one table of accounts, and a list to review."""

import re
from pathlib import Path

import pytest

from cautious import NodeClassifier
from cautious.graph._files import GraphFiles, read_graph

KEYS = "--key device,card,address"


def rings(n=240, *, ids=True, known=("fraud", "ok")):
    """Groups of six share a device, and every fourth group is fraud. Half of each is labelled."""
    lines = ["id,label,size,device,email,site"]
    for row in range(n):
        label = "ok" if row // 6 % 4 else "fraud"
        label *= row % 2 and label in known
        lines.append(f"u{row},{label},{row % 5},d{row // 6},e{row},web")
    return "".join(f"{line if ids else line.partition(',')[2]}\n" for line in lines)


def frauds_of(rows):
    return [place for place, row in enumerate(rows) if row["label"] == "fraud"]


FRAUDS = [row for row in range(240) if not row // 6 % 4]


def key_of(cells, **options):
    Path("t").write_text("label,card\n" + "".join(f"a,{cell}\n" for cell in cells))
    return read_graph(GraphFiles("t", None, key=["card"], **options), NodeClassifier()).keys["card"]


def test_cells_of_a_key():
    key = key_of(["007", "7", " 7.0", "", "NULL", "null", "n/a", "\\N", "x", "x "])
    assert key.codes.tolist() == [0, 1, 1, -1, -1, -1, -1, -1, 2, 2]
    assert key.values.tolist() == ["007", "7", "x"]
    assert key_of([2**60, 2**60 + 1, "", "5.0"]).values.tolist() == [2**60, 2**60 + 1, 5]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["x", "NA", "NA"], "line 3: 'NA' in column 'card' is a value, which relates its rows"),
        (["4.11111E+15"] * 2, "a spreadsheet rounded"),
        (["12 High St", "12 HIGH ST"], "look alike, but count as two"),
    ],
)
def test_doubtful_cells_of_a_key(cells, message):
    with pytest.warns(UserWarning, match=message):
        key_of(cells)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "nothing relates the rows: give LINKS, or name columns"),
        ("--key phone", "no header row has the column 'phone'; name it with --key"),
        ("--key id", "'id' cannot be both a key and the id"),
        ("--key label", "both a key and the label"),
        ("--key device --ignore device", "both a key and ignored"),
        ("--key device --undirected", "--undirected is for a file of links"),
        ("--key device --rank spam", "--rank names 'spam', but the classes are 'fraud', 'ok'"),
        ("--key device --top 3", "--top needs --rank"),
        ("--key device --rest ok --algorithm icc", "--rest needs the default model"),
    ],
)
def test_refusals(run, options, message):
    assert message in run(f"nodes t {options}", t=rings()).refusal


def test_links_may_come_after_an_option(run):
    usual = run("nodes papers.csv citations.csv --undirected")
    assert run("nodes papers.csv --undirected citations.csv") == usual
    with pytest.raises(SystemExit):
        run("nodes papers.csv citations.csv more.csv")


def test_a_column_of_ids_under_another_name_is_pointed_out(run):
    outcome = run("nodes t --key device,email", t=rings().replace("id,", "account,", 1))
    assert "'account' differs in every row; name it with --id" in outcome.err


def test_the_papers_models_take_keys(run):
    outcome = run("nodes t --key device --ignore email --algorithm icc", t=rings())
    assert frauds_of(outcome.rows) == FRAUDS


def test_a_ranked_list_is_the_blank_rows_of_the_whole_result(run):
    line = "nodes papers.csv citations.csv --max-error 2% --why --keep"
    whole, ranked = run(f"{line} --scores"), run(f"{line} --rank biology --top 60")
    blanks = {row["id"]: row for row in whole.rows if row["given"] == "false"}
    chances = sorted((float(row["p_biology"]) for row in blanks.values()), reverse=True)
    assert [float(row["p_biology"]) for row in ranked.rows] == chances[:60]
    same = "label", "confidence", "abstain", "reason", "title"
    assert all(row[name] == blanks[row["id"]][name] for row in ranked.rows for name in same)
    assert ranked.err.split("\n")[:2] == whole.err.split("\n")[:2]
    assert "Wrote the first 60 of 150 blank rows, the likeliest to be 'biology' first" in ranked.err
    assert f"about {sum(chances[:60]):.0f} among them, of {sum(chances):.0f} in all" in ranked.err


def test_a_ranked_list_of_no_blank_rows_has_a_header(run):
    table = re.sub(r"u\d+,,.*\n", "", rings())
    outcome = run("nodes t --key device --rank fraud --why", t=table)
    assert outcome.out.startswith("id,label,") and not outcome.rows
