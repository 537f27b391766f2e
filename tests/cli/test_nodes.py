import csv
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cautious
from benchmarks.datasets import read_linqs
from cautious._io.labels import Classes
from cautious._utils.synthetic import citations, topic_counts

from .conftest import EXAMPLES
from .test_text import table

with (EXAMPLES / "papers.csv").open(encoding="utf-8") as file:
    HEADER, *PAPERS = csv.reader(file)
BOTH = "nodes papers.csv citations.csv"
SMALL = "id,label,x\na,p,1\nb,q,2\nc,,3\n"
LINKS = "source,target\na,c\n"


def labels(result):
    return np.array([row["label"] for row in result.rows])


def with_column(values, **style):
    return table(
        [[*row, value] for row, value in zip(PAPERS, values, strict=True)], [*HEADER, "x"], **style
    )


def test_it_fills_in_the_blanks_as_the_library_does(run):
    result = run(f"{BOTH} --scores --max-error 0.02 --save m")
    model, rows = cautious.load("m"), result.rows
    assert [(row["id"], row["given"] == "true") for row in rows] == [
        (p[0], bool(p[1])) for p in PAPERS
    ]
    assert (
        model.known_ == {paper[0]: paper[1] for paper in PAPERS if paper[1]}
        and model.max_error == 0.02
    )
    for row in rows:
        assert sum(float(row[f"p_{k}"]) for k in model.classes_) == pytest.approx(1, abs=1e-5)
        assert row["confidence"] == row[f"p_{row['label']}"]
    abstained, answered = (
        [float(r["confidence"]) for r in rows if r["abstain"] == f] for f in ("true", "false")
    )
    assert max(abstained) < min(answered) and f"abstained on {len(abstained)} of" in result.err
    for line in (
        "text: title",
        "number: pages",
        "The links helped",
        f"{model.estimated_accuracy_:.1%}",
    ):
        assert line in result.err
    assert run(f"{BOTH} --scores --max-error 0.02") == result


@pytest.mark.parametrize("algorithm", ["icc", "pgcc", "icc-knn", "pgcc-knn"])
def test_the_papers_algorithms(run, algorithm):
    result = run(f"{BOTH} --algorithm {algorithm} --max-error 0.1 --save m")
    assert np.mean(labels(result) == labels(run(BOTH))) > 0.8 and "The links helped" in result.err
    assert repr(cautious.load("m")).upper().count(algorithm.split("-")[-1].upper())
    assert (labels(run(f"{BOTH} --load m")) == labels(result)).all()


def generated_graph(seed, n_nodes=3000, n_known=1000):
    """Return the files of nodes and of links, and every node's true label."""
    rng = np.random.default_rng(seed)
    y = rng.integers(4, size=n_nodes)
    words = topic_counts(rng, y, n_words=20, lengths=rng.integers(1, 10, n_nodes), on_topic=0.3)
    rows = [
        [node, y[node] if node < n_known else "", " ".join(f"w{word}" for word in counts.indices)]
        for node, counts in enumerate(words[[node]] for node in range(n_nodes))
    ]
    links = citations(rng, y, 2 * n_nodes, inside=0.6)
    return table(rows, ["id", "label", "words"]), table(links, ["source", "target"]), y.astype(str)


@pytest.mark.parametrize("algorithm", ["icc", "pgcc"])
def test_the_papers_algorithms_hold_an_error_target(run, algorithm):
    is_wrong, is_answered = [], []
    for seed in range(5):  # the target holds on average
        nodes, links, y = generated_graph(seed)
        rows = run(f"nodes n l --algorithm {algorithm} --max-error 0.05", n=nodes, l=links).rows
        for row, label in zip(rows, y, strict=True):
            if row["given"] == "false":
                is_wrong.append(row["label"] != label)
                is_answered.append(row["abstain"] == "false")
    is_wrong, is_answered = np.array(is_wrong), np.array(is_answered)
    assert is_wrong.mean() > 0.1  # so that the target cannot be met without abstaining
    assert is_wrong[is_answered].mean() <= 0.05
    assert is_answered.mean() > 0.3


def test_a_loaded_model_takes_the_files_labels_as_known_and_no_others(run):
    run(f"{BOTH} --save m")
    blank = table([[id, "", *rest] for id, _, *rest in PAPERS], HEADER)
    rows = run("nodes blank citations.csv --load m", blank=blank).rows
    assert (
        all(row["given"] == "false" for row in rows)
        and min(float(r["confidence"]) for r in rows[1::2]) < 0.6
    )
    for label in ("biology", "economics"):
        nodes = "PAGES,Title,id,label\n9,On noise,new,\n" + "".join(
            f"9,,k{i},{label}\n" for i in range(4)
        )
        links = "source,target\n" + "".join(f"new,k{i}\n" for i in range(4))
        assert labels(run("nodes n l --load m", n=nodes, l=links))[0] == label
    assert (
        "n line 3: the model was not fitted on the label 'art'"
        in run("nodes n l --load m", n=nodes.replace(label, "art")).refusal
    )
    assert (
        "needs the column 'pages'"
        in run("nodes n l --load m", n=nodes.replace("PAGES", "x")).refusal
    )
    assert "not a model of text" in run("text tickets.csv --load m").refusal


VALUES = np.round(np.linspace(-1500, 2500, 300), 2)


@pytest.mark.parametrize(
    ("form", "delimiter"),
    [
        (lambda v: f"{v:,.2f}", ","),
        (lambda v: f"{v:.2f}".replace(".", ","), ";"),
        (lambda v: f"{v:,.2f}".translate({44: ".", 46: ","}) + " €", ";"),
        (lambda v: f"{v:,.2f}".translate({44: "\u202f", 46: ",", 45: "\u2212"}), "\t"),
        (lambda v: f"${v:.2f}" if v >= 0 else f"(${-v:.2f})", ","),
        (lambda v: f"{v:.6E}", ","),
    ],
)
def test_numbers_as_spreadsheets_write_them(run, form, delimiter):
    clean = run("nodes n citations.csv", n=with_column(["", *VALUES[1:]]))
    assert "number: pages, x" in clean.err
    assert (
        run(
            "nodes n citations.csv",
            n=with_column(["N/A", *map(form, VALUES[1:])], delimiter=delimiter),
        )
        == clean
    )


def test_an_ambiguous_number_needs_the_decimal_mark(run):
    clean = run("nodes n citations.csv", n=with_column([950, 1234] * 150))
    problem = run("nodes n citations.csv", n=with_column([950, "1,234"] * 150)).refusal
    assert "n line 3: '1,234' in column 'x' could have a decimal comma" in problem
    assert run("nodes n citations.csv --decimal .") == clean


@pytest.mark.parametrize(
    ("values", "options", "use"),
    [
        (["01234", "1234"], "", "category: x"),
        (["NA", "EU"], "", "category: x"),
        (["Oslo", "oslo."], "", "'oslo.' and 'Oslo' look alike"),
        (["01/02/2020", "3 May 2021"], "", "write them as 2024-12-31"),
        (["2020/01/02", "2021-03-04 05:06"], "", "date: x"),
        (["\uff11\uff12", "3.5-"], "", "number: pages, x"),
        ([1, 2], "--categorical X", "category: x"),
        (["2020-01-02", ""], "", "date: x"),
        (["", " "], "", "empty: x"),
        ([1, 2], "--ignore pages,x", "ignored: pages, x"),
    ],
)
def test_the_summary_says_how_each_column_was_used(run, values, options, use):
    assert use in run(f"nodes n citations.csv {options}", n=with_column(values * 150)).err


def test_weights_types_and_direction_reach_the_model(run):
    nodes = "id,label\n" + "".join(f"{k}{i},{k}\n" for k in "ab" for i in range(30)) + "new,\n"
    ring = [
        (f"{k}{i}", f"{k}{(i + step) % 30}", "real", 1)
        for k in "ab"
        for i in range(30)
        for step in (1, 2)
    ]
    header = ["from", "to", "kind", "w"]
    command = "nodes n l --algorithm icc --undirected --source from --target to"
    links = table(
        [*ring, ("a0", "new", "real", "10,5"), ("new", "b0", "real", 1), ("new", "b1", "real", 1)],
        header,
    )
    plain = run(command, n=nodes, l=links)
    assert labels(plain)[-1] == "b" and "not used, in the links file: kind, w" in plain.err
    assert labels(run(f"{command} --weight w --save m"))[-1] == "a"
    assert "so give --weight" in run("nodes n l --load m --source from --target to").refusal
    opposite = [(f"a{i}", f"b{i}", "foe", 1) for i in range(30)]
    assert (
        labels(
            run(
                f"{command} --link-type kind --save m",
                l=table([*ring, *opposite, ("new", "a0", "foe", 1)], header),
            )
        )[-1]
        == "b"
    )
    loaded = command.replace("--algorithm icc", "--load m")
    assert (
        labels(run(f"{loaded} --link-type kind", l=table([("new", "a0", "real", 1)], header)))[-1]
        == "a"
    )
    assert "fitted with --link-type" in run(loaded).refusal


def test_ids_are_text_and_links_to_unknown_ids_are_dropped_with_one_warning(run):
    result = run(
        "nodes n l", n="id,label\n007,NA\n7,None\n7.0,\n", l="source,target\n7,7.0\n7,p99\n8,7\n"
    )
    assert [(row["id"], row["label"]) for row in result.rows[:2]] == [("007", "NA"), ("7", "None")]
    assert result.err.count("warning") == 1
    assert "l line 3: node 'p99' is not in n; dropped 2 such links" in result.err


def test_a_total_row_gets_a_warning(run):
    assert (
        "n line 5: the row looks like a total"
        in run("nodes n l", n=SMALL + "Total,,6", l=LINKS).err
    )


def test_a_model_moves_between_the_command_and_pandas(run):
    frame = pd.read_csv("papers.csv").rename(columns=str.title).assign(Long=lambda f: f.Pages > 15)
    frame.to_csv("n", index=False)
    graph = cautious.Graph(pd.read_csv("citations.csv"), frame.iloc[:, 2:], ids=frame.Id)
    model = cautious.NodeClassifier(random_state=0).fit(graph, frame.Label)
    model.save("from-python")
    expected = model.predict_proba(graph).max(axis=1)
    for options in ("--load from-python", "--save from-command"):
        rows = run(f"nodes n citations.csv {options}").rows
        assert [float(row["confidence"]) for row in rows] == pytest.approx(expected, abs=1e-4)
    assert cautious.load("from-command").predict_proba(graph).max(axis=1) == pytest.approx(expected)


def test_many_distinct_numbers_take_no_quadratic_time(run):
    start, nodes = time.process_time(), "".join(f"n{i},{i % 2},{i}.5\n" for i in range(50_000))
    assert "is blank" in run("nodes n l", n=f"id,label,x\n{nodes}", l=LINKS + ",a").refusal
    assert time.process_time() - start < 30  # rescanning the column for each value takes minutes


def test_one_label_for_each_class_claims_no_certainty(run):
    result = run("nodes n l", n="id,label\n1,a\n2,b\n3,\n4,\n", l="source,target\n1,3\n2,4\n")
    assert labels(result).tolist() == list("abab") and "not estimated" in result.err
    assert float(result.rows[2]["confidence"]) < 0.99 and "links" not in result.err


def test_no_links_at_all(run):
    assert "The links did not help" in run("nodes papers.csv l", l="source,target\n").err


@pytest.mark.parametrize(
    ("nodes", "links", "options", "message"),
    [
        (SMALL + "a,,4\n", LINKS, "", "n line 5: the id 'a' is on line 2 too"),
        (SMALL + ",p,4\n", LINKS, "", "n line 5: the id is blank"),
        (SMALL + "d,,inf\n", LINKS, "", "n line 5: 'inf' in column 'x' is infinite"),
        (
            with_column([1] * 299 + ["12 kg"]),
            "source,target",
            "",
            "n line 301: '12 kg' in column 'x' is not a number",
        ),
        (SMALL.replace("q", "p"), LINKS, "", "only one class"),
        ("id,label\n", LINKS, "", "no row below the header"),
        (SMALL, "from,to\na,c\n", "", "l: no header row has the column 'source'"),
        (SMALL, LINKS + "a,\n", "", "l line 3: the source or the target is blank"),
        (SMALL, "source,target\n1,2\n", "", "no link joins two of its nodes"),
        (
            SMALL,
            "source,target,w\na,c,-1\n",
            "--weight w",
            "l line 2: '-1' in column 'w' is blank or negative",
        ),
        (
            SMALL,
            "source,target,w\na,c,1\na,b,\n",
            "--weight w",
            "l line 3: '' in column 'w' is blank",
        ),
        (SMALL, LINKS, "--source target", "one column cannot be two"),
        (SMALL, LINKS, "--weight w", "no column is named 'w'"),
        (SMALL, LINKS, "--ignore y", "no column is named 'y'"),
    ],
    ids=lambda value: value[-25:],
)
def test_bad_input_gets_one_line_and_leaves_no_output(run, nodes, links, options, message):
    assert message in run(f"nodes n l -o out {options}", n=nodes, l=links).refusal
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("kind", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")]
)
def test_a_report(run, kind, start):
    assert run(f"{BOTH} --algorithm icc --report r.{kind}").status == 0
    content = Path(f"r.{kind}").read_bytes()
    assert content.startswith(start)
    for title in (b"Error against", b"Calibration", b"Confusion", b"Learning", b"Links between"):
        assert kind != "svg" or title in content


def test_cora_with_half_its_labels_blank(run, data):
    cora = read_linqs(data, "cora")
    is_blank = np.random.default_rng(1).permutation(len(cora.ids)) % 2 == 0
    columns = cora.ids, np.where(is_blank, "", cora.labels), *cora.words.toarray().astype(int).T
    nodes = table(zip(*columns, strict=True), ["id", "label", *(f"w{i}" for i in range(1433))])
    predictions = labels(run("nodes n l", n=nodes, l=table(cora.links, ["source", "target"])))
    assert np.mean((predictions == cora.labels)[is_blank]) >= 0.86


def test_a_column_of_none_and_blanks_is_a_category(run):
    nodes = with_column(["none", ""][i % 2] for i in range(len(PAPERS)))
    assert "category: x" in run("nodes n citations.csv", n=nodes).err


def test_exactly_nine_numbers_in_ten_make_a_column_of_numbers(run):
    nodes = "id,label,x\n" + "".join(f"{i},{i % 2},{i or 'foo'}\n" for i in range(10))
    assert "is not a number" in run("nodes n l", n=nodes, l="source,target\n1,2\n").refusal


def test_an_empty_column_name_is_named(run):
    assert "column" in run(f"{BOTH} --weight=").refusal


def test_a_whole_number_does_not_spell_a_fraction():
    assert [Classes("file", [1.0, 1.5, 2.5]).get(cell) for cell in ("1", "2")] == [1.0, "2"]
