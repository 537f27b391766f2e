"""`--tags`."""

import json
import sys
from pathlib import Path

import pytest
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import cautious
from cautious import evaluation

from .test_formats import FORMATS, read
from .test_text import table

TAGS = [["a"], ["b"], ["a", "b"], []]
TEXTS = ["apple pie", "bean pie", "apple bean pie", "plain pie"]
DESK = "desk.csv --text subject,body --label tags --tags"


def rows(form):
    given = [(text, form(tags)) for text, tags in zip(TEXTS, TAGS, strict=True)]
    return given * 20 + [(text, None) for text in TEXTS]


def csv_of(form):
    return table(rows(form), ["text", "tags"])


CLEAN = csv_of(lambda tags: "|".join(tags) or "[]")
FORMS = {
    "semicolons": csv_of(lambda tags: " ; ".join(tags) or "-"),
    "JSON in a cell": csv_of(json.dumps),
    "Python in a cell": csv_of(repr),
    "JSON Lines": "\n".join(json.dumps({"text": t, "labels": cell}) for t, cell in rows(list)),
    "fastText": "\n".join(
        f"{cell or ''} {text}"
        for text, cell in rows(lambda tags: " ".join(f"__label__{k}" for k in tags or ["-"]))
    ),
}


def test_blanks_get_any_number_of_tags(run):
    result = run("text d --tags --scores --why --save m", d=CLEAN)
    assert [row["label"] for row in result.rows] == ["a", "b", "a|b", "[]"] * 21
    assert [row["given"] for row in result.rows] == ["true"] * 80 + ["false"] * 4
    both = result.rows[-2]
    assert min(float(both["p_a"]), float(both["p_b"])) > 0.5 and "a (apple +" in both["evidence"]
    assert "Estimated F1: " in result.err and cautious.load("m").n_learned_ == 80
    again = run("text new --load m", new="\n".join(["text", *TEXTS]))
    assert [row["label"] for row in again.rows] == ["a", "b", "a|b", "[]"]


@pytest.mark.parametrize("form", FORMS)
def test_tags_as_people_write_them(run, form):
    assert run("text d --tags", d=FORMS[form]) == run("text d --tags", d=CLEAN)


def test_commas_split_tags_only_when_asked(run):
    commas = csv_of(lambda tags: ", ".join(tags) or "-")
    assert "'a, b' counts as one tag; --tag-separator" in run("text d --tags", d=commas).err
    assert run("text d --tags --tag-separator ,") == run("text d --tags", d=CLEAN)


@pytest.mark.parametrize("suffix", FORMATS)
def test_tags_are_read_back_the_same(run, suffix):
    odd = [["a|b"], ["a", "b;c"], ["-"], [], ["=x", "y"], ["[]"], ["a\nb"]]
    lines = "\n".join(json.dumps({"text": "word", "tags": tags}) for tags in odd)
    assert run(f"text d --tags --keep -o out.{suffix}", d=lines).status == 0
    back = read(f"out.{suffix}", tags=True)
    assert [[*document.labels] for document in back] == odd and all(
        document.is_labelled for document in back
    )


def test_a_stream_of_tags(run, monkeypatch):
    Path("d").write_text(CLEAN.replace("\n", "\nfirst,\n", 1))
    with open("d") as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        first, *rest = run("text --tags --why").rows
    assert (first["label"], first["reason"]) == ("", "untrained")
    assert [row["label"] for row in rest[-4:]] == ["a", "b", "a|b", "[]"]


def test_the_figures_are_scikit_learns(run):
    estimate = float(run(f"text {DESK} --save m").err.split("F1: ")[1].split("%")[0]) / 100
    crossed = json.loads(run(f"evaluate {DESK} --json").out)
    assert crossed["n_rows"] == 480 and crossed["micro_f1"] == pytest.approx(estimate, abs=0.06)

    labelled = [
        document
        for document in read("desk.csv", text=["body"], label="tags", tags=True)
        if document.labels
    ]
    X = [{key: document.cells[key] for key in ("subject", "body")} for document in labelled]
    y, model = [[*document.labels] for document in labelled], cautious.load("m")
    binarizer = MultiLabelBinarizer().fit(y)
    saved = json.loads(run("evaluate desk.csv --label tags --load m --json").out)
    for kind in ("micro", "macro"):
        expected = f1_score(*map(binarizer.transform, (y, model.predict(X))), average=kind)
        assert saved[f"{kind}_f1"] == pytest.approx(expected)
    assert evaluation.evaluate(model, X, y).to_dict() == saved
    assert evaluation.evaluate(model, X, [None, [], *y[2:]]).n_rows == 479


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("text d --tags --max-miss a=0.1", "--max-miss is not for tags"),
        ("text d --tags --algorithm maxi", "--algorithm is not for tags"),
        ("text d --tags --load one", "one holds TextClassifier"),
        ("evaluate d --tags --load one", "one holds TextClassifier"),
        ("label d --model many", "many holds TextTagger"),
    ],
)
def test_what_does_not_go_with_tags(run, command, message):
    cautious.TextClassifier().fit(TEXTS[:2], ["a", "b"]).save("one")
    cautious.TextTagger().fit(TEXTS, TAGS).save("many")
    assert message in run(command, d=CLEAN).refusal
