"""`--key`, `--rank` and `--rest`: one table of accounts, and a list to review."""

import csv
import json
import re
from pathlib import Path

import pytest

import cautious
from cautious import Graph, NodeClassifier
from cautious.cli._graph_files import read_graph
from cautious.cli._row_files import GraphFiles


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
def test_ambiguous_cells_of_a_key(cells, message):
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


def test_keys_stand_for_a_file_of_links(run):
    outcome = run("nodes t --key device,email --key SITE --save m --keep", t=rings())
    assert frauds_of(outcome.rows) == FRAUDS
    assert outcome.rows[7]["device"] == "d1"
    assert "  key: device, email, site\nThe links helped" in outcome.err
    assert "  device: 1.00; 240 rows share 40 values, up to 6 each\n" in outcome.err
    assert "  email: 0.00; it relates nothing, as no two rows share a value\n" in outcome.err
    assert "  site: 0.00; it relates nothing, as every row has the same value\n" in outcome.err

    again = run("nodes t --load m --keep")
    assert again.out == outcome.out == run("nodes t --load m --keep --key device").out
    assert "warning" not in again.err
    assert "Keys, each with its weight from 0 to 1:\n  device: 1.00\n" in run("model m").out
    assert "was not fitted on the key 'size'" in run("nodes t --load m --key size").refusal
    bare = rings().replace("device", "phone")
    assert "'device', which the model needs" in run("nodes bare --load m", bare=bare).refusal
    assert "No row has a label" in run("nodes new --load m", new=rings(known=())).err


def test_keys_go_beside_a_file_of_links(run):
    links = "source,target\n" + "".join(f"u{i},u{i * 7 % 240}\n" for i in range(240))
    outcome = run("nodes t l --key device --ignore email --save m", t=rings(), l=links)
    assert frauds_of(outcome.rows) == FRAUDS
    assert re.search(r"Keys and link types.*\n  device: 1.00.*\n  the links file: 0", outcome.err)
    assert run("nodes t l --load m").out == outcome.out
    assert "give NODES and LINKS" in run("nodes t --load m").refusal


def test_a_saved_model_whose_keys_did_not_help(run):
    table = "id,label,x,card\n" + "".join(
        f"{i},{'ab'[i % 2] * (i > 9)},{i % 2 + i % 7 / 5},c{i}\n" for i in range(80)
    )
    outcome = run("nodes t --key card --save m", t=table)
    assert "The links did not help" in outcome.err
    assert outcome.out == run("nodes t --load m").out == run("nodes t --load m --key card").out


def test_rows_without_ids_go_by_number(run):
    outcome = run("nodes t --key device,email --save m", t=f"Accounts\n\n{rings(ids=False)}")
    assert [row["id"] for row in outcome.rows] == [str(n) for n in range(1, 241)]
    assert frauds_of(outcome.rows) == FRAUDS

    longer = rings(300, ids=False)
    scored = run("evaluate longer --load m --json", longer=longer)
    assert json.loads(scored.out)["n_rows"] == 30
    header, *lines = longer.splitlines(keepends=True)
    scored = run("evaluate other --load m --json", other="".join([header, *lines[6:]]))
    assert json.loads(scored.out)["n_rows"] == 147
    assert "Known: no label" in scored.err and "warning" not in scored.err


def test_a_model_from_a_file_suits_a_frame(run):
    pd = pytest.importorskip("pandas")
    table = re.sub(r",d(\d+)", lambda match: f",{int(match[1]) // 4}", rings(ids=False))
    rows = run("nodes t --key device --ignore email --save m --scores", t=table).rows
    graph = Graph.from_table(pd.read_csv("t").drop(columns=["label", "email"]), keys="device")
    model = cautious.load("m")
    probabilities = model.predict_proba(graph.nodes, model.known_)[:, 0]
    assert probabilities == pytest.approx([float(row["p_fraud"]) for row in rows], abs=1e-5)


def test_positives_alone(run):
    line, table = "nodes t --key device --ignore email", rings(known=["fraud"])
    assert "as in --rest ok" in run(line, t=table).refusal
    assert "--rest names the class of most blank rows" in run(f"{line} --rest fraud").refusal
    outcome = run(f"{line} --rest ok --rank fraud --top 30 --max-miss fraud=0.2 --save m")
    assert {row["id"] for row in outcome.rows} == {f"u{row}" for row in FRAUDS if not row % 2}
    assert "Accuracy is not measured" in outcome.err and "Ranking: " in outcome.err
    assert not re.search("right|Estimated|expects|precision", outcome.err)
    assert run("nodes t --load m --rest ok --rank fraud --top 30").out == outcome.out
    assert "was not fitted with --rest 'fine'" in run("nodes t --load m --rest fine").refusal
    assert "taken to be 'ok'" in run("model m").out


def test_a_report_of_positives_alone_draws_no_accuracy(run):
    pytest.importorskip("matplotlib")
    run("nodes t --key device --rest ok --report r.svg", t=rings(known=["fraud"]))
    assert "Ranking" in (picture := Path("r.svg").read_text()) and "Confusion" not in picture


def test_evaluate_takes_keys(run):
    report = json.loads(run("evaluate t --key device --ignore email --json", t=rings()).out)
    assert report["n_rows"] == 120 and report["accuracy"] > 0.95
    assert "--rest is for nodes" in run("evaluate tickets.csv --rest ok").refusal
    assert "with LINKS or --key" in run("evaluate t --key device --text email").refusal


def test_evaluate_counts_blanks_as_the_rest_and_says_so(run):
    table = rings(known=["fraud"]).replace("u7,,", "u7,fraud,")
    outcome = run("evaluate t --key device --ignore email --rest ok --json --suspects s", t=table)
    classes = json.loads(outcome.out)["classes"]
    assert [(figures["label"], figures["count"]) for figures in classes] == [
        ("fraud", 31),
        ("ok", 209),
    ]
    assert "every blank row counts as that. These are not the true figures" in outcome.err
    suspects = list(csv.DictReader(Path("s").read_text().splitlines()))
    assert suspects[0]["id"] == "u7" and float(suspects[0]["confidence"]) > 0.5
    assert {row["label"] for row in suspects} == {"fraud"}


def test_reasons_in_a_ranked_list_are_for_its_class_and_name_rows_as_it_does(run):
    line = "nodes t --key device --ignore email --rank fraud --why"
    rows = {row["id"]: row for row in run(line, t=rings(ids=False)).rows}
    assert re.search(r"row 2 is known fraud, and shares device = d0 \+", rows["1"]["evidence"])
    assert re.search(r"row 8 is known ok, and shares device = d1 -", rows["7"]["evidence"])
    assert (rows["7"]["label"], rows["7"]["runner_up"]) == ("ok", "fraud")
