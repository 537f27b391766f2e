"""The options --encoder and --classes."""

import re
import shutil
from pathlib import Path

import pytest

from cautious._io.labels import read_descriptions

from ..encoders import build_tiny

DESCRIBED = {"refund": "wants money back, now: please", "card_lost": "card lost"}


@pytest.fixture(autouse=True)
def _tiny(folder, tiny_encoder):
    shutil.copytree(tiny_encoder, "tiny")


@pytest.mark.parametrize(
    "content",
    [
        "refund: wants money back, now: please\ncard_lost\n",
        "\ufeffrefund\twants money back, now: please\r\n\r\ncard_lost:\r\ncard_lost",
        "refund:\xa0wants money\xa0back, now: please\n card_lost \n\x1a",
        'label,description\nrefund,"wants money back, now: please"\ncard_lost,\n',
        "Our classes\nDescription;Class\nwants money back, now: please;refund\n;card_lost\n;\n",
        '{"name": "refund", "description": "wants money back, now: please"}\n{"name": "card_lost"}',
    ],
)
def test_a_file_of_classes_in_each_form(content):
    Path("classes").write_bytes(content.encode())
    assert read_descriptions("classes", "utf-8") == DESCRIBED


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("\n", "names no class"),
        ("label\n", "names no class"),
        ("refund,wants money\nlate,is late\n", "line 1: .* add the header label,description"),
        ("a: what one is about\nb\na: what two is about\n", "line 3: 'a' is described twice"),
        ("label,description\n,lost\n", "line 2: a description has no class"),
        ("Our classes\nlabel\nrefund\n", "line 2: 'label' may be a header or a class"),
        ("```\nrefund\n```\n", "line 1: a Markdown fence"),
        ('{"label": ["a"]}', "line 1: the class is a list"),
        ('{"text": "a"}', "no header row has the column 'label'"),
    ],
)
def test_an_unclear_file_of_classes_is_refused(content, problem):
    Path("classes").write_text(content)
    with pytest.raises(ValueError, match=problem):
        read_descriptions("classes", "utf-8")


def test_descriptions_under_another_heading_get_a_warning():
    Path("classes").write_text("class,meaning\nrefund,wants money\n")
    with pytest.warns(UserWarning, match="no column 'description'"):
        assert read_descriptions("classes", "utf-8") == {"refund": "refund"}


def test_nodes_keep_their_encoder_which_may_move_but_not_change(run):
    rows = [f"{i},{'abc'[i % 3] * 6}{i} it is so,{'abc'[i % 3] * (i < 45)}" for i in range(60)]
    files = {"n": "\n".join(["id,title,label", *rows]), "l": "source,target\n0,1\n"}
    first = run("nodes n l --encoder tiny --why --save m", **files)
    assert [row["label"] for row in first.rows] == [*"abc" * 20]
    assert first.rows[-1]["evidence"].startswith("the meaning of title +")
    assert "The encoder helped" in first.err
    assert f"Encoder: {Path('tiny').resolve()}, 64 dimensions, checksum " in run("model m").out
    assert "Accuracy: 100.0%" in run("evaluate n l --encoder tiny").out

    Path("n").write_text(files["n"] + "\n60,bbbbbb it is so,")  # the fitted graph needs no encoder
    assert run("nodes n l --load m").rows[-1]["label"] == "b"
    Path("tiny").rename("moved")
    assert "if it has moved" in run("nodes n l --load m").refusal
    assert run("nodes n l --load m --encoder moved").rows[-1]["label"] == "b"
    build_tiny(Path("other"), dimensions=64, seed=1)
    assert "other weights" in run("nodes n l --load m --encoder other").refusal


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("nodes papers.csv citations.csv --encoder ./absent", "is not a folder"),
        ("nodes papers.csv citations.csv --encoder .", "no ONNX file"),
        ("nodes papers.csv citations.csv --encoder tiny --algorithm icc", "--encoder needs the"),
        ("text tickets.csv --encoder tiny --algorithm arow", "--encoder needs the default"),
        ("text tickets.csv --classes c --algorithm arow", "--classes needs the default"),
        ("text tickets.csv --classes c -o c", "would overwrite"),
        ("evaluate papers.csv citations.csv --classes c", "takes no LINKS"),
        ("text tickets.csv --max-memory 1k", "--max-memory must be at least 64K"),
    ],
)
def test_refusals(run, line, problem):
    assert problem in run(line, c="billing\ndelivery\n").refusal


def test_a_text_model_keeps_its_encoder_and_shows_the_nearest_text(run):
    docs = "text,label\naaaa aa,a\nbbbb bb,b\naaa aaaaa,a\nbb bbbbb,b\nbbbbbbb,\n"
    last = run("text d --encoder tiny --why --save m", d=docs).rows[-1]
    assert last["label"] == "b"
    assert re.fullmatch(r'.*\(meaning\) \+.*; nearest: "bb[b ]+" \(b, 0\.\d\d\)', last["evidence"])
    assert "64 dimensions" in run("model m").out
    assert run("text new --load m", new="text\naaaaaaa\n").rows[0]["label"] == "a"
    assert run("text d --save plain").rows
    assert "without an encoder" in run("text d --load plain --encoder tiny").refusal


@pytest.mark.parametrize("options", ["", "--tags", "--use plan --scores --why"])
def test_classes_give_predictions_with_no_label_at_all(run, options):
    docs = f"text,plan\n{'aaaaaaa ' * 9},x\n{'bbbbbbb ' * 9},y\n"
    files = {"d": docs, "c": "first: aaaa\nsecond: bbbb\n"}
    line = f"text d --encoder tiny --classes c --save m {options}"
    assert [row["label"] for row in run(line, **files).rows] == ["first", "second"]
    assert {row["abstain"] for row in run(f"{line} --max-error 5%").rows} == {"true"}
    assert [row["label"] for row in run("text d --load m").rows] == ["first", "second"]


def test_classes_join_the_labels_and_stay_as_they_began(run):
    files = {"d": "text,label\nccc,third\nbbb b,second\naaaaaaa,\n", "c": "first: aaaa\nsecond\n"}
    assert "needs --encoder" in run("text d --classes c", **files).refusal
    assert run("text d --encoder tiny --classes c --save m").rows[-1]["label"] == "first"
    assert "not used" not in run("text d --load m --classes c").err
    assert "c is not used" in run("text d --load m --classes c", c="other\n").err
    assert "Accuracy" in run("evaluate tickets.csv --encoder tiny --classes c", c="billing").out
