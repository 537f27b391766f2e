"""Labels and tables in the shapes that other programs write."""

import csv
import json
import zipfile
from datetime import time
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.preprocessing import MultiLabelBinarizer

from cautious import TextClassifier, TextTagger, load
from cautious._io import workbooks
from cautious._io.documents import Documents, TextFile
from cautious._io.labels import read_descriptions
from cautious.cli._arguments import parse
from cautious.cli._labelled import read_pool
from cautious.evaluation import suspect_labels

from .test_text import table

TEXTS = ["apple pie", "bean pie", "apple bean pie", "plain pie"]
TAGS = [("a",), ("b",), ("a", "b"), ()]
FRUIT = [("red apple", "fruit"), ("green bean", "veg")] * 10


def documents(content, name="d", **options):
    if content is not None:
        Path(name).write_text(content, encoding="utf-8")
    return list(Documents(TextFile(name, **options), needs_labels=True))


def labels(content, name="d", **options):
    return [row.labels if row.is_labelled else None for row in documents(content, name, **options)]


def json_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def as_objects(form, key="label"):
    records = [{"text": text, key: form(tags)} for text, tags in zip(TEXTS, TAGS, strict=True)]
    return [*records, {"text": "pie"}]


def as_csv(header, form):
    rows = [(text, *form(tags)) for text, tags in zip(TEXTS, TAGS, strict=True)]
    return table([*rows, ("pie", *[""] * len(header))], ["text", *header])


SHAPES = {
    "choices": (as_csv(["label"], lambda tags: [json.dumps({"choices": tags})]), {}),
    "cats": (json_lines(as_objects(lambda tags: {k: float(k in tags) for k in "ab"}, "cats")), {}),
    "a dict in CSV": (as_csv(["label"], lambda tags: [{k: k in tags for k in "ab"}]), {}),
    "named objects": (
        json_lines(as_objects(lambda tags: [{"id": 7, "name": k} for k in tags])),
        {},
    ),
    "columns": (as_csv("ab", lambda tags: [int(k in tags) for k in "ab"]), {"label": "a,b"}),
    "JSON columns": (
        json_lines([*({"text": "t", "a": "a" in t, "b": "b" in t} for t in TAGS), {"text": "t"}]),
        {"label": "a,b"},
    ),
    "repeated columns": (
        as_csv(["Labels", "Labels", "Sprint", "Sprint"], lambda t: [*(*(t or "-"), "")[:2], 1, 2]),
        {},
    ),
    "a page": (json.dumps({"total": 5, "issues": as_objects(list)}), {}),
    "an indented page": (
        json.dumps({"users": [{"id": 1}], "rows": as_objects(list)}, indent=1),
        {},
    ),
    "pages": (json_lines({"rows": as_objects(list)[i : i + 3]} for i in (0, 3)), {}),
    "indented objects": ("\n".join(json.dumps(each, indent=2) for each in as_objects(list)), {}),
    "accepted options": (json_lines(as_objects(list, "accept")), {}),
    "an array": (json.dumps(as_objects(list)), {}),
    "an indented array": (json.dumps(as_objects(list), indent=700), {}),
    "nested": (
        json.dumps(
            [
                {"data": {"text": "t"}, "annotations": [{"result": [{"value": {"choices": t}}]}]}
                for t in TAGS[:3]
            ]
            + [{"data": {"text": "t"}, "annotations": a} for a in ([], [{"result": []}])]
        ),
        {"text": ["data.text"], "label": "annotations"},
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_tags_in_any_shape(shape):
    content, options = SHAPES[shape]
    assert labels(content, tags=True, **options) == [*TAGS, None]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["[0, 1, 0]"], "a 0 or 1 for each tag"),
        (["[0. 1. 0.]"], "a 0 or 1 for each tag"),
        (["[True, False, False]"], "a 0 or 1 for each tag"),
        (["[0, 1]", "[1, 0]"], "a 0 or 1 for each tag"),
        (['{"label":' * 600 + '"a"' + "}" * 600], "nested too deeply"),
        (["[0.2, 0.8]"], "a list of scores"),
        (['{"a": 0.2, "b": 0.8}'], "may be predictions"),
        (['{"kind": "a"}'], "--label COLUMN.KEY"),
    ],
)
def test_tags_that_cannot_be_named_are_refused(run, cells, message):
    content = table([("pie", cell) for cell in cells], ["text", "label"])
    assert message in run("text d --tags", d=content).refusal


@pytest.mark.parametrize("gap", [{"b": None}, {}])
def test_a_row_that_leaves_a_tag_open_is_unlabelled(gap):
    cats = [{"a": 1, "b": 0}, {"a": 1} | gap, {"a": 0} | gap]
    content = json_lines({"text": "pie", "cats": each} for each in cats)
    with pytest.warns(UserWarning, match="2 rows say neither yes nor no"):
        assert labels(content, tags=True) == [("a",), None, None]
    assert labels(content) == [("a",), ("a",), None]  # one class rules out the others


def test_a_gap_means_no_only_in_a_file_that_never_says_no():
    assert labels("text,a,b\nx,x,\ny,,x\n", tags=True, label="a,b") == [("a",), ("b",)]
    with pytest.warns(UserWarning, match="1 rows say neither"):
        assert labels("text,a,b\nx,1,0\ny,,1\n", tags=True, label="a,b") == [("a",), None]


ANNOTATIONS = {
    "results": lambda votes: [{"result": [{"value": {"choices": [*v]}}]} for v in votes],
    "a row for each label": lambda votes: [
        {"label": name, "user": user} for user, names in enumerate(votes) for name in names
    ],
    "flags": lambda votes: [
        {"annotator": f"u{user}", "labels": {name: name in names for name in "abc"}}
        for user, names in enumerate(votes)
    ],
}


@pytest.mark.parametrize("form", ANNOTATIONS)
@pytest.mark.parametrize(
    ("tags", "votes", "expected"),
    [
        (False, [["b", "a", "a"], ["a", "b"], ["a", "b", "c"]], [("a",), None, None]),
        (True, [["ab", "a", "bc"], ["ab", "a"], ["a", "b", "c"]], [("a", "b"), None, ()]),
    ],
)
def test_annotators_vote(form, tags, votes, expected):
    content = json_lines({"text": "pie", "label": ANNOTATIONS[form](each)} for each in votes)
    with pytest.warns(UserWarning, match="disagree with no majority"):
        assert labels(content, tags=tags) == expected


def test_a_note_or_a_rating_beside_the_choices_is_no_label():
    values = {"text": ["hard"]}, {"choices": ["a"]}, {"rating": 1}
    result = [{"from_name": f"field{i}", "value": value} for i, value in enumerate(values)]
    assert labels(json_lines([{"text": "pie", "label": [{"result": result}]}])) == [("a",)]


@pytest.mark.parametrize("mark", ["#", " "])
def test_tags_that_are_joined_by_another_mark_get_a_warning(mark):
    content = table([("pie", "a"), ("tart", f"a{mark}b")], ["text", "label"])
    with pytest.warns(UserWarning, match=f"--tag-separator '{mark}' would split it"):
        labels(content, tags=True)
    assert labels(content, tags=True, tag_separator=mark) == [("a",), ("a", "b")]


def test_nested_columns_are_used_and_their_object_is_not(run):
    issues = [{"fields": {"summary": "pie", "shop": {"name": t}, "kind": k}} for t, k in FRUIT]
    options = "--text fields.summary --label fields.kind --use fields.shop.name --use all --save m"
    assert run(f"text d {options}", d=json.dumps({"issues": issues})).status == 0
    assert list(load("m").columns_) == ["fields.summary", "fields.shop.name"]
    assert [row["label"] for row in run("text d --load m").rows] == [kind for _, kind in FRUIT]


def test_a_graph_is_read_from_a_page_of_rows(run):
    rows = [{"shop": text, "label": label} for text, label in [*FRUIT, ("red apple", None)]]
    assert run("nodes d --key shop", d=json.dumps({"rows": rows})).rows[-1]["label"] == "fruit"


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda frame: frame.to_json("d"), "orient='records'"),
        (lambda frame: frame.to_json("d", orient="split"), "orient='records'"),
        (lambda frame: frame.to_json("d", orient="values"), "a JSON array of arrays"),
        (lambda frame: frame.to_feather("d"), "an Arrow or Feather file"),
    ],
)
def test_other_ways_to_save_a_frame_are_named(run, save, message):
    save(pd.DataFrame(FRUIT, columns=["text", "label"]))
    assert message in run("text d").refusal


def test_a_duration_is_a_number_in_a_file_as_in_python(run):
    frame = pd.DataFrame(FRUIT, columns=["text", "label"])
    frame.assign(wait=pd.to_timedelta(range(20), "m")).to_parquet("d")
    assert "number: wait" in run("text d --use wait").err


def test_a_cancelled_annotation_has_no_vote():
    first, second = ANNOTATIONS["results"]("ab")
    record = {"text": "pie", "label": [first | {"was_cancelled": True}, second]}
    assert labels(json_lines([record])) == [("b",)]


def test_numbers_may_still_name_tags():
    assert labels('text,label\nx,"[0, 1]"\ny,[10]\n', tags=True) == [("0", "1"), ("10",)]


def test_columns_of_flags_and_of_names_do_not_mix(run):
    assert "'a' has '7'" in run("text d --tags --label a,b", d="text,a,b\nx,7,1\n").refusal
    assert labels("text,a,b\nx,1.00E+00,0.00\n", tags=True, label="a,b") == [("a",)]


@pytest.mark.parametrize("command", ["text d", "nodes d --key text"])
@pytest.mark.parametrize("placeholder", ["unknown", "NULL", "NA", "\\N"])
def test_a_placeholder_is_named_and_can_be_blank(run, command, placeholder):
    content = table(FRUIT + [("red apple", placeholder)] * 30, ["text", "label"])
    assert f"--blank-label='{placeholder}'" in run(command, d=content).err
    rows = run(f"{command} --blank-label {placeholder}").rows
    assert (rows[-1]["label"], rows[-1]["given"]) == ("fruit", "false")


@pytest.mark.parametrize("n_empty", [3, 20])
def test_empty_lists_in_place_of_blanks(run, n_empty):
    records = as_objects(list)[:4] * 3 + [{"text": "apple pie", "label": []}] * n_empty
    assert "--blank-label '[]'" in run("text d --tags", d=json_lines(records)).err
    assert run("text d --tags --blank-label []").rows[-1]["given"] == "false"


def test_an_empty_string_is_unlabelled_in_python():
    assert TextClassifier().fit(TEXTS, ["a", "b", "", " "]).classes_.tolist() == ["a", "b"]
    model = TextClassifier()
    model.learn("apple pie", "a")
    model.learn("plain pie", "")
    assert model.classes_.tolist() == ["a"]
    assert TextTagger().fit(TEXTS, [["a"], ["b"], "", []]).n_learned_ == 3


def test_a_model_that_was_saved_with_an_empty_class_opens(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("cautious._utils.labels._is_blank", lambda label: label is None)
        TextClassifier().fit(TEXTS, ["a", "b", "a", ""]).save("m")
    assert load("m").predict(["plain pie"]).tolist() == [""]


@pytest.mark.parametrize("command", ["text {} --use all", "nodes {} --key text"])
@pytest.mark.parametrize("extension", ["csv", "jsonl", "xlsx", "parquet"])
def test_our_own_predictions_are_blank_again(run, command, extension):
    content = table(FRUIT + [("red apple", "")] * 3, ["text", "label"])
    assert run(f"text d --keep -o out.{extension}", d=content).status == 0
    result = run(command.format(f"out.{extension}"))
    assert [row["given"] for row in result.rows] == ["true"] * 20 + ["false"] * 3
    assert "3 labels are predictions" in result.err


def test_an_audit_of_results_takes_the_persons_labels(run):
    run("text d --keep -o out.csv", d=table(FRUIT + [("red apple", "")] * 3, ["text", "label"]))
    audit = run("text out.csv --audit 3").rows
    filled = table([(row | {"label": "fruit"}).values() for row in audit], list(audit[0]))
    assert "rest on the 3 rows" in run("text out.csv --calibrate a", a=filled).err


def test_an_audit_is_written_in_the_encoding_that_it_is_read_in(run):
    content = table([*FRUIT, ("pomme dorée", "")], ["text", "label"]).encode("cp1252")
    assert run("text d --encoding cp1252 --audit 1 -o a.csv", d=content).status == 0
    assert Path("a.csv").read_text("cp1252") == "id,label,text\n21,,pomme dorée\n"


def test_an_audit_matches_its_rows_however_accents_are_composed(run):
    content = table([*FRUIT, ("apple dor\u00e9e", "")], ["text", "label"])
    audit = "id,label,text\n21,fruit,apple dore\u0301e\n"
    assert run("text d --calibrate a", d=content, a=audit).rows[-1]["given"] == "true"


def test_a_slip_in_indented_json_is_located(run):
    assert "on its line 4" in run("text d", d='{\n"rows": [\n{"text": "a"},\n{oops}]}').refusal


def test_importing_labels_in_another_encoding(run):
    content = '{"text": "pomme dorée", "label": "fruit"}\n'.encode("cp1252")
    assert "--encoding" in run("labels m --import d", d=content).refusal
    assert "Learned 1 labels" in run("labels m --import d --encoding cp1252").err


def test_rejected_labels_are_not_learned():
    answers = "accept", "reject", "ignore"
    content = json_lines({"text": "pie", "label": "a", "answer": answer} for answer in answers)
    with pytest.warns(UserWarning, match="2 labels were not accepted"):
        assert labels(content) == [("a",), None, None]
    assert labels(content, ignore=["answer"]) == [("a",)] * 3
    assert labels(content, label="answer") == [(answer,) for answer in answers]


def test_a_repeated_name_matters_only_where_it_is_read(run):
    content = "text,note,note,label\npie,a,b,x\n"
    assert documents(content, text=["note"])[0].text == "a\nb"
    assert "2 columns are named 'note'" in run("text d --label note").refusal
    assert "2 columns are named 'note'" in run("text d --id note").refusal
    summary = run("nodes d --key text --ignore note", d=f"{content}tart,c,d,y\n").err
    assert "ignored: note, note.1" in summary


def test_a_file_without_quoting(run):
    content = 'text\tlabel\n"Late" again\ta\n"never closed\tb\n'
    assert "no header row" in run("text q --no-quoting", q='"text","label"\n"a","b"\n').refusal
    assert "--no-quoting" in run("text d", d=content).refusal
    assert [row.text for row in documents(None, no_quoting=True)] == [
        '"Late" again',
        '"never closed',
    ]


def test_the_limit_of_the_csv_module_is_left_alone():
    assert len(documents(f"text,label\n{'a' * 200_000},x\n")[0].text) == 200_000
    assert csv.field_size_limit() == 131_072


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('version: "3.1"\nnlu:\n- intent: a\n', "looks like YAML"),
        ("<?xml version='1.0'?>\n<rows/>", "looks like XML"),
        ("text\npie\n", "`cautious label`"),
        ("text,label\npie,\n", "`cautious label`"),
        ('[{"text": "a"} {"text": "b"}]', "no comma"),
        ('[{"text": "a"}, {"text": ', "line 2: not one JSON object"),
        ('[{"text": "a"}]\n[{"text": "b"}]', "more after the JSON array"),
    ],
)
def test_a_file_that_cannot_be_learned_says_why(run, content, message):
    assert message in run("text d", d=content).refusal


def test_a_colon_that_may_be_part_of_a_name_gets_a_warning():
    Path("c").write_text("area: billing\ntype: bug\n")
    with pytest.warns(UserWarning, match="add the header label"):
        assert list(read_descriptions("c", "utf-8")) == ["area", "type"]
    Path("c").write_text("label\narea: billing\ntype: bug\n")
    assert list(read_descriptions("c", "utf-8")) == ["area: billing", "type: bug"]


def test_nan_in_a_kept_list_is_written_as_null(run):
    columns = {"text": ["a", "b"], "label": ["x", "y"], "v": [[1.5, float("nan")], []]}
    pq.write_table(pa.table(columns), "d")
    assert run("text d --keep -o out.jsonl").status == 0
    assert '"v": [1.5, null]' in Path("out.jsonl").read_text()


def test_class_names_may_hold_a_colon():
    Path("c").write_text("area: billing\narea: login: Signing in\nspam: Mail that nobody asked for")
    assert read_descriptions("c", "utf-8") == {
        "area: billing": "area: billing",
        "area: login": "Signing in",
        "spam": "Mail that nobody asked for",
    }


@pytest.mark.parametrize("name", ["id", None])
def test_parquet_ids_from_a_range(name):
    frame = pd.DataFrame(FRUIT * 20, columns=["text", "label"])
    frame.set_index(pd.RangeIndex(1000, 1800, 2, name=name)).to_parquet("d")
    assert [row.id for row in documents(None)] == list(map(str, range(1000, 1800, 2)))


def test_a_folder_of_parquet_parts(run):
    for label, number in (("a", 10), ("a", 2), ("b", 1)):
        Path(f"d/label={label}").mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"text": [f"t{number}"]}), f"d/label={label}/part-{number}.parquet")
    Path("d/_SUCCESS").touch()
    rows = [(row.text, *row.labels) for row in documents(None)]
    assert rows == [("t2", "a"), ("t10", "a"), ("t1", "b")]
    Path("empty").mkdir()
    assert "holds no Parquet files" in run("text empty").refusal


def test_kept_parquet_columns_keep_their_types(run):
    kept = {
        "price": [Decimal("1.50"), Decimal("1234.25")],
        "opens": [time(9, 30), None],
        "sizes": [[1, 2], []],
        "place": [{"x": 1.5}, None],
    }
    pq.write_table(pa.table({"text": ["a", "b"], "label": ["x", "y"], **kept}), "d")
    assert run("text d --keep -o out.parquet").status == 0
    assert pq.read_table("out.parquet").select(list(kept)).to_pydict() == kept


def test_a_served_pool_has_the_columns_that_the_model_does_not_read():
    pq.write_table(pa.table({"text": ["pie"], "note": ["kept"]}), "d")
    pool = read_pool(TextClassifier(), parse(["serve", "m", "--pool", "d"]))
    assert pool.rows[0].cells["note"] == "kept"


def test_a_bad_parquet_value_matters_only_where_it_is_read(run):
    never = pa.array([2**62, 0], pa.timestamp("us"))
    pq.write_table(pa.table({"text": ["a", "b"], "label": ["x", "y"], "due": never}), "d")
    assert len(run("text d").rows) == len(run("nodes d --key text --ignore due").rows) == 2
    assert "the column 'due'" in run("text d --use due").refusal


@pytest.mark.parametrize(
    ("length", "message"), [(30_000_001, "has a text of over"), (10**6, "expands to over")]
)
@pytest.mark.parametrize("is_nested", [False, True])
def test_repeated_parquet_text_is_measured_before_it_is_expanded(run, length, message, is_nested):
    texts = pa.DictionaryArray.from_arrays([0] * 1000, ["a" * length])
    if is_nested:
        texts = pa.ListArray.from_arrays(range(1001), texts)
    pq.write_table(
        pa.table({"text": texts, "label": ["x"] * 1000}),
        "d",
        compression="zstd",
        store_schema=False,
        dictionary_pagesize_limit=2**30,
    )
    assert message in run("text d").refusal


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("length", [10, 10**6])
def test_parquet_text_that_is_stored_as_differences_is_measured(run, length, is_nested):
    texts = pa.array(["a" * length] * 2)
    column = pa.chunked_array(
        [pa.ListArray.from_arrays([0, 1, 2], texts) if is_nested else texts] * 150
    )
    pq.write_table(
        pa.table({"text": ["pie"] * 300, "note": column, "label": ["x", "y"] * 150}),
        "d",
        compression="zstd",
        use_dictionary=False,
        column_encoding={"note.list.element" if is_nested else "note": "DELTA_BYTE_ARRAY"},
        data_page_size=2**30,
    )
    assert pq.ParquetFile("d").metadata.row_group(0).total_byte_size < 2**24
    result = run("text d --keep")
    assert len(result.rows) == 300 if length == 10 else "expands to over" in result.refusal


@pytest.mark.parametrize("command", ["text d", "nodes d --key text"])
def test_too_many_rows_for_a_sheet_are_refused_before_training(run, monkeypatch, command):
    monkeypatch.setattr(workbooks, "_MAX_ROWS", 20)
    monkeypatch.setattr(workbooks.WorkbookWriter, "begin", None)
    content = table(FRUIT, ["text", "label"])
    assert "a sheet holds 20 rows" in run(f"{command} -o out.xlsx", d=content).refusal


def test_merged_cells_and_errors():
    book = openpyxl.Workbook()
    for row in [["Title"], ["text", "label"], ["p", "a"], ["q"], ["r"], ["s"], ["t", "#N/A"]]:
        book.active.append(row)
    book.active.merge_cells("A1:B1")
    book.active.merge_cells("B3:B5")
    book.save("d.xlsx")
    with pytest.warns(UserWarning, match="line 7: a cell holds an error"):
        assert labels(None, "d.xlsx") == [("a",)] * 3 + [None] * 2


def test_a_stored_zero_counts_only_once_it_is_computed():
    with xlsxwriter.Workbook("d.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["text", "label"])
        sheet.write_row(1, 0, ["pie", "=1-1"])
    with pytest.warns(UserWarning, match="a formula has no stored result"):
        assert labels(None, "d.xlsx") == [None]
    with zipfile.ZipFile("d.xlsx") as source, zipfile.ZipFile("saved.xlsx", "w") as saved:
        for name in source.namelist():
            saved.writestr(name, source.read(name).replace(b' fullCalcOnLoad="1"', b""))
    assert labels(None, "saved.xlsx") == [("0",)]


def tagged_with_a_mistake():
    texts = [f"{text} n{number}" for number in range(20) for text in TEXTS]
    tags = [list(row) for row in TAGS * 20]
    tags[6] = ["a"]
    return texts, tags


def test_suspects_and_reports_for_tags(run):
    texts, tags = tagged_with_a_mistake()
    content = table(zip(texts, map(json.dumps, tags), strict=True), ["text", "label"])
    assert run("text d --tags --report text.html --save m", d=content).status == 0
    for model in ("--tags", "--load m"):
        assert run(f"evaluate d {model} --suspects s.jsonl --report r.html").status == 0
        first = json.loads(Path("s.jsonl").read_text().splitlines()[0])
        assert (first["id"], first["label"], first["guess"]) == ("7", ["a"], ["a", "b"])
    assert all("micro" in Path(name).read_text("utf-8") for name in ("text.html", "r.html"))
    assert suspect_labels(TextTagger(), texts, tags)[0] == 6


def test_a_tagger_in_scikit_learns_cross_validation():
    texts, tags = tagged_with_a_mistake()
    of_lists = cross_val_score(TextTagger(), texts, tags, cv=KFold(2))
    matrix = MultiLabelBinarizer().fit_transform(tags)
    of_matrix = cross_val_score(TextTagger(), texts, matrix, cv=2)
    search = GridSearchCV(TextTagger(), {"half_life": [None]}, cv=KFold(2)).fit(texts, tags)
    assert np.min([*of_lists, *of_matrix, search.best_score_]) > 0.9
    assert cross_val_predict(TextTagger(), texts, matrix, cv=2)[2].tolist() == [1, 1]
