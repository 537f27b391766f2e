"""A column means the same in every format, interface and model."""

import csv
import json
import random
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from cautious import (
    ICC,
    PGCC,
    EventClassifier,
    Graph,
    NodeClassifier,
    TextClassifier,
    TextTagger,
    load,
)
from cautious._io.cells import number_in
from cautious.cli import main

WORDS = "please", "help", "with", "my", "order", "it", "came", "late", "again", "box", "was", "open"
FIRST_DAY = date(2024, 1, 1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CAUTIOUS_TOKEN", raising=False)


def table(n, seed=0, start=0):
    """Typed rows, and labels that depend on every column but the text."""
    rng = random.Random(seed)
    rows, labels = [], []
    for i in range(start, start + n):
        row = {
            "text": " ".join(rng.sample(WORDS, 6)),
            # Round thousands and early days, which read differently in the other notation.
            "amount": rng.choice([rng.randrange(1, 5) * 1000.0, rng.randrange(400_000) / 100]),
            "day": date(2023, rng.randint(1, 12), rng.choice([2, 11, 25])),
            "code": rng.choice([101, 205, 309]),
            "paid": rng.random() < 0.5,
            "device": 700 + rng.randrange(60),
            "at": FIRST_DAY + timedelta(days=i),
        }
        signs = row["amount"] > 2000, row["day"].month > 6, row["code"] == 205, row["paid"]
        rows.append(row)
        labels.append("high" if sum(signs) + 2 * (row["device"] < 710) > 2 else "low")
    return rows, labels


class Spelling(NamedTuple):
    """A way to write a row as strings."""

    mark: str = ","
    dates: str = "%d/%m/%Y"
    integers: str = "{}"
    truths: tuple[str, str] = ("false", "true")
    is_title_case: bool = False

    def __call__(self, row):
        amount = f"{row['amount']:,.2f}".removesuffix(".00")
        cells = row | {
            "amount": amount.translate(str.maketrans(",.", ".,")) if self.mark == "," else amount,
            "day": row["day"].strftime(self.dates),
            "at": row["at"].strftime(self.dates),
            "code": self.integers.format(row["code"]),
            "device": self.integers.format(row["device"]),
            "paid": self.truths[row["paid"]],
        }
        return {name.title() if self.is_title_case else name: cells[name] for name in cells}


def write(name, rows):
    if name.endswith(".csv"):
        with open(name, "w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, [*rows[0]])
            writer.writeheader()
            writer.writerows(rows)
    elif name.endswith(".jsonl"):
        Path(name).write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))
    elif name.endswith(".parquet"):
        pd.DataFrame(rows).to_parquet(name)
    else:
        pd.DataFrame(rows).to_excel(name, index=False)


def command(line):
    """Run a command, and return the probability of "high" in each row of its results."""
    assert main([*line.split(), "-o", "out.jsonl"]) == 0
    results = map(json.loads, Path("out.jsonl").read_text().splitlines())
    return [r["confidence"] if r["label"] == "high" else 1 - r["confidence"] for r in results]


def containers(rows):
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    return [rows, pd.DataFrame(rows), pl.DataFrame(rows), pa.Table.from_pylist(rows)]


def over_http(records):
    """Return the probability of "high" from a new service of the model "m"."""
    from ..serve.conftest import serving

    Path("served").write_bytes(Path("m").read_bytes())
    for path in Path().glob("served.*"):
        path.unlink()
    with serving("served") as client:
        decisions = client.decide(json.loads(json.dumps(records, default=str)))
    return [d["confidence"] if d["label"] == "high" else 1 - d["confidence"] for d in decisions]


COMMANDS = {
    "text": "text --use amount,day,code,paid",
    "nodes": "nodes --key device --ignore at",
    "events": "nodes --key device --time at",
}
NOTATIONS = [Spelling(), Spelling(".", "%m/%d/%Y")]
_MODELS = {}


def trained(family, notation):
    """Save as "m" a model that the command trained on a file in this notation."""
    if (family, notation) not in _MODELS:
        rows, labels = table(400)
        write("a.csv", [notation(row) | {"label": y} for row, y in zip(rows, labels, strict=True)])
        name, options = COMMANDS[family].split(" ", 1)
        command(f"{name} a.csv {options} --categorical code,paid --save m")
        _MODELS[family, notation] = Path("m").read_bytes()
    Path("m").write_bytes(_MODELS[family, notation])
    return load("m")


@pytest.mark.filterwarnings("ignore:ignoring")
@pytest.mark.parametrize("family", COMMANDS)
@settings(
    max_examples=5, deadline=None, suppress_health_check=[*HealthCheck], phases=[Phase.generate]
)
@given(
    notation=st.sampled_from(NOTATIONS),
    integers=st.sampled_from(["{}", "{}.0", " {} "]),
    truths=st.sampled_from([("false", "true"), ("0", "1"), ("FALSE", "TRUE")]),
    is_title_case=st.booleans(),
    seed=st.integers(1, 1000),
    n_rows=st.integers(1, 5),
)
def test_one_table_gives_the_same_probabilities_everywhere(
    family, notation, integers, truths, is_title_case, seed, n_rows
):
    pytest.importorskip("openpyxl")
    model = trained(family, notation)
    typed, _ = table(n_rows, seed, start=400)
    spelling = notation._replace(integers=integers, truths=truths, is_title_case=is_title_case)
    written = [*map(spelling, typed)]
    recoded = [row | {"code": float(row["code"]), "paid": int(row["paid"])} for row in typed]

    def in_batch(rows):
        if family != "nodes":
            return model.predict_proba(rows)[:, 0]
        return model.predict_proba(Graph.from_table(rows, keys="device"), known={})[:, 0]

    def row_by_row(rows):
        if family == "nodes":
            scorer = model.scorer(Graph.from_table(table(50)[0], keys="device"), known={})
            return [scorer.decide(row).scores[0] for row in rows]
        copy, scores = load("m"), []
        for id, row in enumerate(rows):
            scores.append(copy.decide(row).scores[0])
            if family == "events":
                copy.add(f"new {id}", row)
        return scores

    expected = in_batch(typed)
    expected_singly = row_by_row(typed) if family == "nodes" else expected
    for rows in typed, written, recoded:
        for container in containers(rows):
            np.testing.assert_allclose(in_batch(container), expected, atol=1e-6)
        np.testing.assert_allclose(row_by_row(rows), expected_singly, atol=1e-5)
        if family != "nodes":
            np.testing.assert_allclose(over_http(rows), expected, atol=1e-5)
        for name in "b.csv", "b.jsonl", "b.parquet", "b.xlsx":
            write(name, rows)
            found = command(f"{COMMANDS[family].split()[0]} {name} --load m")
            np.testing.assert_allclose(found, expected, atol=1e-3, err_msg=name)


@pytest.mark.parametrize("notation", NOTATIONS)
@pytest.mark.parametrize(
    "model",
    [
        TextClassifier(random_state=0),
        TextTagger(random_state=0),
        NodeClassifier(random_state=0),
        ICC(),
        PGCC(),
        EventClassifier(time="at", keys="device", random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_fitted_on_strings_in_python_saves_their_notation(model, notation):
    def as_input(rows):
        if isinstance(model, NodeClassifier | ICC | PGCC):
            rows = [{name: row[name] for name in row if name != "at"} for row in rows]
            return Graph.from_table(rows, keys="device"), {}
        return (rows,)

    rows, labels = table(400)
    model.fit(as_input([*map(notation, rows)])[0], labels).save("m")
    [row], _ = table(1, start=400)
    row |= {"amount": 3000.0, "day": date(2023, 11, 2), "code": 205, "paid": True}
    misread = row | {"amount": 3.0, "day": date(2023, 2, 11)}
    expected, other, found = (
        load("m").predict_proba(*as_input([each])) for each in (row, misread, notation(row))
    )
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert abs(other - expected).max() > 1e-3


@pytest.mark.parametrize("family", ["nodes", "events"])
def test_a_word_among_dates_is_missing_as_in_a_file(family):
    model = trained(family, Spelling())
    row = Spelling()(table(1, start=400)[0][0])

    def probabilities(day):
        rows = [row | {"day": day}]
        if family == "events":
            return model.predict_proba(rows).tolist()
        return model.predict_proba(Graph.from_table(rows, keys="device"), known={}).tolist()

    with pytest.warns(UserWarning, match="'day' holds values that are not dates"):
        assert probabilities("unknown") == probabilities("n/a") == probabilities(None)


def test_columns_states_a_notation_that_the_values_do_not_show():
    rows = [{"day": f"0{1 + i % 2}/0{1 + i % 3}/2025", "text": "a b c d"} for i in range(20)]
    labels = [i % 3 == 0 or i == 1 for i in range(20)]
    with pytest.warns(UserWarning, match="'day' could start with its day or its month"):
        assert TextClassifier().fit(rows, labels).columns_["day"] == "category"
    model = TextClassifier(columns={"day": "date:dmy"}).partial_fit(rows, labels)
    found, expected = model.predict_proba([rows[1], rows[1] | {"day": date(2025, 2, 2)}])
    assert model.columns_["day"] == "date" and found.tolist() == expected.tolist()
    with pytest.warns(UserWarning, match="'day' was written with the day first in fitting"):
        model.predict([rows[0] | {"day": "12/31/2025"}])


def test_a_file_that_shows_another_notation_is_read_in_it():
    model = trained("text", Spelling())
    rows, _ = table(30, seed=1)
    write("b.csv", [*map(NOTATIONS[1], rows)])
    found = command("text b.csv --load m")
    np.testing.assert_allclose(
        found, model.predict_proba([only_read(r) for r in rows])[:, 0], atol=1e-3
    )


def only_read(row):
    return {name: row[name] for name in ("text", "amount", "day", "code", "paid")}


def test_a_record_without_its_text_is_refused(capsys):
    from ..serve.conftest import serving

    model = trained("text", Spelling())
    whole, without = only_read(table(1)[0][0]), {"amount": 5, "message": "help"}
    for call in model.predict, model.assess, lambda rows: model.decide(rows[1]):
        with pytest.raises(ValueError, match="no column 'text', whose text the model reads"):
            call([whole, without])
    with pytest.raises(ValueError, match="no column 'text'"):
        model.predict(pd.DataFrame([without]))
    with pytest.raises(ValueError, match="no column 'text'"):
        model.run([without], ["low"])
    with serving("m") as client:
        assert client.post("/decide", json=without).status_code == 422
    write("b.jsonl", [whole, without])
    assert main(["text", "b.jsonl", "--load", "m"]) == 1
    assert "b.jsonl line 2: a row has no column 'text'" in capsys.readouterr().err


def test_a_model_that_learned_rows_without_text_takes_them():
    rows = [{"text": "a b c d", "n": 1}, {"n": 9}] * 10
    assert TextClassifier().fit(rows, ["x", "y"] * 10).predict(rows[:2]).tolist() == ["x", "y"]


def test_a_label_among_the_columns_of_a_text_model_is_named():
    rows, labels = table(200)
    frame = pd.DataFrame(rows).assign(verdict=labels)
    with pytest.warns(UserWarning, match="y is the column 'verdict'"):
        TextClassifier().fit(frame, frame["verdict"])
    with pytest.warns(UserWarning, match="the column 'verdict' alone can tell"):
        TextClassifier().fit(frame, labels)
    ignoring = TextClassifier(columns={"verdict": "ignore"}).fit(frame, frame["verdict"])
    assert "verdict" not in ignoring.columns_


@pytest.mark.parametrize(
    ("cell", "number"), [("- $220.00", -220), ("+ €1,731.35", 1731.35), ("- 4", -4), ("- x", None)]
)
def test_a_sign_may_stand_apart(cell, number):
    assert number_in(cell, ".") == number


# Keys


def rings(device):
    """Every tenth row is a fraud, and shares one of four devices. `device` makes its cell."""
    rng = random.Random(0)
    shared = [700 + i // 10 % 4 if i % 10 == 0 else None for i in range(400)]
    rows = [{"n": rng.random(), "device": device(1000 + i, d)} for i, d in enumerate(shared)]
    return rows, ["fraud" if ring else "ok" for ring in shared]


def test_a_scorer_matches_a_key_in_any_form_and_says_that_one_is_absent():
    rows, labels = rings(lambda own, shared: shared or own)
    graph = Graph.from_table(rows, keys="device")
    model = NodeClassifier(random_state=0, max_error=0.1).fit(graph.nodes[:300], labels[:300])
    scorer = model.scorer(graph)
    decisions = [scorer.decide({"n": 0.5, "device": d}) for d in (701, "701", "701.0", [701])]
    assert {(d.label, d.scores) for d in decisions} == {("fraud", decisions[0].scores)}
    with pytest.warns(UserWarning, match="the record has no key 'device'"):
        assert scorer.decide({"n": 0.5}).reason == "unfamiliar"


def test_a_scorer_takes_a_list_though_its_graph_had_none():
    rows, labels = rings(lambda own, shared: shared or own)
    graph = Graph.from_table(rows, keys="device")
    scorer = NodeClassifier(random_state=0).fit(graph.nodes[:300], labels[:300]).scorer(graph)

    def risk(*devices):
        return scorer.decide({"n": 0.5, "device": [*devices]}).scores[0]

    alone = risk("new")
    assert risk(701, 702) == pytest.approx(risk(702, 701))
    assert min(risk(701, 702), risk("new", 701), risk(1001, 701)) > 0.5 > risk(1001, 1002)
    scorer.add("x", {"n": 0.5, "device": ["new", 701]}, label="fraud")
    assert risk("new") > alone
    assert risk("new", 702) > 0.5


def as_list(own, shared):
    return [f"own{own}", f"ring{shared}"] if shared else [f"own{own}"]


def test_a_list_relates_its_row_by_each_item():
    cells = [["a", "b"], ["b"], [], ["c", "a", "a"], None, "c", '["b", 7]', [7.0, None]]
    graph = Graph.from_table([{"device": cell} for cell in cells], keys="device")
    indptr, indices, _ = graph._keys["device"].links
    neighbors = [indices[start:stop].tolist() for start, stop in pairwise(indptr)]
    assert neighbors == [[1, 3, 6], [0, 6], [], [0, 5], [], [3], [0, 1, 7], [6]]


@pytest.mark.parametrize("model", [NodeClassifier(random_state=0), ICC()], ids=repr)
def test_a_graph_model_learns_from_lists_in_any_container(model):
    rows, labels = rings(as_list)
    model.fit(Graph.from_table(rows, keys="device").nodes[:300], labels[:300]).save("m")
    for container in containers(rows):
        nodes = Graph.from_table(container, keys="device").nodes
        assert load("m").predict(nodes[300:]).tolist() == labels[300:]


def test_a_scorer_and_an_explanation_follow_lists():
    rows, labels = rings(as_list)
    rows = [row | {"shop": i % 50} for i, row in enumerate(rows)]
    graph = Graph.from_table(rows, keys=["device", "shop"])
    model = NodeClassifier(random_state=0).fit(graph.nodes[:300], labels[:300])
    assert "device = ring703" in str(model.explain(graph.nodes[310], top=20))
    scorer = model.scorer(graph)

    def risk(*devices):
        return scorer.decide({"n": 0.5, "shop": None, "device": [*devices]}).scores[0]

    alone = risk("new", "newer")
    assert risk("new", "ring701") > 0.5 > alone
    scorer.add("x", {"n": 0.5, "shop": None, "device": ["ring701", "newer"]}, label="fraud")
    assert risk("new", "newer") > alone


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.csv"])
def test_the_command_reads_lists_of_keys(name, capsys):
    rows, labels = rings(as_list)
    labelled = [row | {"label": labels[i] if i < 300 else None} for i, row in enumerate(rows)]
    write(name, labelled)
    assert main(["nodes", name, "--key", "device", "--why", "-o", "out.csv"]) == 0
    assert pd.read_csv("out.csv")["label"].tolist() == labels
    assert "4 values in its lists are shared" in capsys.readouterr().err

    write(name, [row | {"at": i} for i, row in enumerate(labelled)])
    assert main(["nodes", name, "--key", "device", "--time", "at", "--why", "-o", "out.csv"]) == 0
    assert pd.read_csv("out.csv")["label"].tolist() == labels


def test_a_service_of_events_takes_lists_of_keys():
    rows, labels = rings(as_list)
    rows = [row | {"at": i} for i, row in enumerate(rows)]
    model = EventClassifier(time="at", keys="device", random_state=0).fit(rows[:300], labels[:300])
    model.save("m")
    from ..serve.conftest import serving

    with serving() as client:
        assert [decision["label"] for decision in client.decide(rows[300:])] == labels[300:]
        assert client.post("/decide", json=rows[0] | {"device": [{}]}).status_code == 422


# A decimal mark that the model has never seen


def whole_amounts():
    rows, _ = table(200)
    rows = [{key: row[key] for key in ("text", "device", "at")} for row in rows]
    rows = [row | {"amount": i * 37 % 40 * 100} for i, row in enumerate(rows)]
    is_high = [(row["amount"] > 2000) != (i % 11 == 0) for i, row in enumerate(rows)]
    return rows, np.where(is_high, "high", "low").tolist()


def test_a_text_model_that_saw_no_mark_refuses_an_ambiguous_number():
    rows, labels = whole_amounts()
    model = TextClassifier(random_state=0).fit(rows, labels)
    model.save("m")
    record = rows[0] | {"amount": "2.500"}
    calls = [(model.assess, table) for table in containers([record])]
    calls += [(model.decide, x) for x in (record, pd.Series(record), pd.DataFrame([record]))]
    for call, x in calls:
        with pytest.raises(ValueError, match="could have a decimal mark or a thousands one"):
            call(x)
    assert model.decide(record | {"amount": "2500.5"}).label == "high"
    from ..serve.conftest import serving

    with serving() as client:
        assert client.post("/decide", json=record | {"at": "2024-01-01"}).status_code == 422


@pytest.mark.parametrize("in_batch", [False, True])
def test_a_stream_takes_the_first_mark_that_it_learns(in_batch):
    rows, labels = whole_amounts()
    model = TextClassifier(random_state=0).fit(rows, labels)
    record = rows[0] | {"amount": "2100,5"}
    model.partial_fit([record], ["high"]) if in_batch else model.learn(record, "high")
    expected = model.predict_proba([record | {"amount": 2500}])
    np.testing.assert_array_equal(model.predict_proba([record | {"amount": "2.500"}]), expected)


@pytest.mark.parametrize("command", ["text --use amount", *list(COMMANDS.values())[1:]])
def test_a_file_needs_its_mark_stated_for_a_model_that_saw_none(command, capsys):
    rows, labels = whole_amounts()
    name, *options = command.split()
    write("a.csv", [row | {"label": label} for row, label in zip(rows, labels, strict=True)])
    write("b.csv", [rows[-1] | {"amount": "3.500", "label": None}])
    assert main([name, "a.csv", *options, "--save", "m", "-o", "out.csv"]) == 0
    assert main([name, "b.csv", "--load", "m"]) == 1
    assert "give --decimal" in capsys.readouterr().err
    assert main([name, "b.csv", "--load", "m", "--decimal", ",", "-o", "out.csv"]) == 0
    assert pd.read_csv("out.csv")["label"].tolist() == ["high"]

    # A model that learned only from such numbers reads them as it did then.
    rows = [row | {"amount": f"{1 + row['amount'] / 1000:.3f}"} for row in rows]
    write("a.csv", [row | {"label": label} for row, label in zip(rows, labels, strict=True)])
    assert main([name, "a.csv", *options, "--save", "m", "-o", "out.csv"]) == 0
    assert main([name, "b.csv", "--load", "m", "-o", "out.csv"]) == 0
    assert main(["model", "m"]) == 0
    assert "number, with a decimal point: amount" in capsys.readouterr().out
