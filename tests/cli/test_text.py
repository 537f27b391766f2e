import csv
import errno
import gzip
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import cautious

from ..stream.examples import texts
from .conftest import EXAMPLES

with (EXAMPLES / "tickets.csv").open(encoding="utf-8") as file:
    HEADER, *ROWS = list(csv.reader(file))[:61]
ROWS[0][1] = 'Café "quoted"; a, b\tc'
COMMAND = [sys.executable, "-m", "cautious", "text"]


def table(rows=ROWS, header=HEADER, **style):
    csv.writer(out := io.StringIO(), **{"lineterminator": "\n"} | style).writerows([header, *rows])
    return out.getvalue()


def json_lines(label=lambda name: {"label": name or None}):
    return "".join(json.dumps({"id": i, "Text": t, **label(name)}) + "\n" for i, t, name in ROWS)


def generated(n, blank_every=2, **options):
    X, y = texts(n, **options)
    rows = [
        (x, "" if i % blank_every == 0 else label)
        for i, (x, label) in enumerate(zip(X, y, strict=True))
    ]
    return table(rows, ["text", "label"]), y.astype(str)


def test_it_fills_in_the_blanks_in_order_and_its_summary_is_true(run):
    content, y = generated(4000)
    result = run("text docs --max-error 5% --scores", docs=content)
    rows, filled = result.rows, result.rows[::2]
    assert list(rows[0]) == [
        "id",
        "label",
        "confidence",
        "abstain",
        "given",
        *(f"p_{k}" for k in "0123"),
    ]
    assert [row["id"] for row in rows] == [str(i) for i in range(1, 4001)]
    assert [(row["label"], row["given"]) for row in rows[1::2]] == [(k, "true") for k in y[1::2]]
    assert all(row["confidence"] == row[f"p_{row['label']}"] for row in rows)
    right = [row["label"] == k for row, k in zip(filled, y[::2], strict=True)]
    answers = [ok for ok, row in zip(right, filled, strict=True) if row["abstain"] == "false"]
    assert 1000 < len(answers) < 2000 and sum(answers) / len(answers) > 0.935
    assert f"abstained on {2000 - len(answers):,} of those" in result.err
    estimate = float(result.err.split("Estimated accuracy: ")[1].split("%")[0])
    assert estimate == pytest.approx(sum(right) / 20, abs=4)
    assert "largest class" in result.err and "precision  recall" in result.err
    assert run("text docs --max-error 5% --scores") == result


def test_a_file_sorted_by_label_is_as_good(run):
    X, y = texts(1500)
    rows = sorted(zip(X[:1000], y, strict=False), key=lambda row: row[1]) + [
        (x, "") for x in X[1000:]
    ]
    filled = run("text docs", docs=table(rows, ["text", "label"])).rows[1000:]
    assert sum(row["label"] == str(k) for row, k in zip(filled, y[1000:], strict=True)) > 400


@pytest.mark.parametrize("algorithm", ["maxi", "perceptron", "passive-aggressive", "AROW"])
def test_the_papers_algorithms_work_and_can_be_saved(run, algorithm):
    content, y = generated(600, signal=0.7)
    rows = run(f"text docs --algorithm {algorithm} --save m", docs=content).rows
    assert sum(row["label"] == k for row, k in zip(rows[::2], y[::2], strict=True)) > 260
    assert type(cautious.load("m")).__name__.lower() == algorithm.replace("-", "").lower()
    again = run(
        "text new --load m", new=table([[x] for x in texts(600, signal=0.7)[0]], ["text"])
    ).rows
    assert [row["label"] for row in again[::2]] == [row["label"] for row in rows[::2]]
    assert "no probabilities" in run(f"text docs --algorithm {algorithm} --scores").refusal


FORMS = {
    "semicolons": table(delimiter=";"),
    "tabs": table(delimiter="\t"),
    "CRLF and a BOM": "\ufeff" + table(lineterminator="\r\n"),
    "CR": table(lineterminator="\r"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "blank rows": "\n"
    + table([row for given_row in ROWS for row in (given_row, [], ["", " ", ""])]),
    "a title": 'Tickets, "all" of them\nsep=,\n,,\n' + table(),
    "a padded header": table(header=[" ID", "Text ", "LABEL\xa0"]),
    "padded cells": table([[f" {cell} " for cell in row] for row in ROWS]),
    "line breaks": table([[i, text.replace(" ", "\r\n", 1), name] for i, text, name in ROWS]),
    "joined files": table(ROWS[:9]) + "\ufeff" + table(ROWS[9:]),
    "no last line end": table().rstrip("\n"),
    "gzip": gzip.compress(table().encode()),
    "JSON Lines": json_lines(),
    "lists of labels": "\ufeff\n" + json_lines(lambda name: {"labels": [name] if name else []}),
    "left-out labels": json_lines(lambda name: {"label": name} if name else {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_clean_files_result(run, form):
    assert run("text docs", docs=FORMS[form]) == run("text docs", docs=table())


def test_the_summary_names_the_columns_that_are_left_out(run):
    rows = [[n, *row[::-1], "x", ""] for n, row in enumerate(ROWS)]
    result = run("text docs", docs=table(rows, ["", *HEADER[::-1], "note", ""]))
    note = "Columns:\n  text: text\n  left out (see --use): note\n"
    assert note in result.err
    assert result._replace(err=result.err.replace(note, "")) == run("text docs", docs=table())


def test_other_encodings_and_column_names(run):
    clean = run("text docs", docs=table())
    for name in ("cp1252", "utf-16"):
        assert "--encoding" in run("text docs", docs=table().encode(name)).refusal
        assert run(f"text docs --encoding {name}") == clean
    renamed = table(header=["key", "Body", "team"])
    assert run("text docs --id key --text-column body --label TEAM", docs=renamed) == clean


def test_rows_that_stop_short_are_read_with_a_warning(run):
    result = run("text docs", docs=table().replace(",\n", "\n"))
    assert result.rows == run("text docs", docs=table()).rows
    assert "docs line 6: the row stops short of the last column, as 12 do" in result.err


def test_a_file_of_one_column_is_not_split(run):
    run("text tickets.csv --save m")
    rows = run("text docs --load m", docs='Text\nmy parcel, lost; again\n"the app\ncrashes"\n').rows
    assert [row["label"] for row in rows] == ["delivery", "bug"]


GOOD = "text,label\na,x\nb,y\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "docs is empty"),
        ("body,label\na,x\n", "no header row has the column 'text'; name it with --text"),
        (
            "text;team\na;x\n",
            "column 'label'; name it with --label, or make the first labels",
        ),
        ("text,label,Label\n", "docs line 1: 2 columns are named 'label'"),
        ("text,label\n", "no row has a label"),
        ("text,label\n,a\n?,b\n", "no labelled row has any words"),
        (
            "text,label\na,fraud\nb,\n",
            "only one class is labelled, 'fraud'; label some of the rest",
        ),
        (GOOD + "c, and d,x\n", "docs line 4: the row has 3 fields and the header 2"),
        ("label,text\nx,a\ny\n", "docs line 3: the row has 1 fields"),
        (GOOD + '"two\nlines",x\n"open,x\nd,y\n', "docs line 6: bad quoting"),
        (GOOD.encode() * 3000 + b"caf\xe9,x\n", "docs line 9001: not utf-8 text; name the file's"),
        ('text\tlabel\n"Great\ta\nso so\tb\n5"\t\n', "docs line 2: a field starts with"),
        (GOOD.encode("utf-16-le"), "--encoding"),
        (gzip.compress(GOOD.encode(), mtime=0)[:-9], "damaged gzip"),
        (b"PK\x03\x04", "save the sheet as CSV"),
        ('{"text": "a"}\n\n{"text": "b"', "docs line 3: not one JSON object"),
        ('{"text": "a"}\n{"body": "b"}', "docs line 2: the object has no 'text'"),
        ('{"text": ["a"]}', "line 1: the text is a list"),
        ('{"text": ' + "[" * 100_000, "line 1: not one JSON object"),
        (
            "text,label\n" + "".join(f"a,{i}\n" for i in range(5000)),
            "line 4098: over 4,096 different",
        ),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_input_gets_one_line_and_leaves_no_output(run, folder, content, message):
    before = {*folder.iterdir(), folder / "docs", folder / "out"}
    assert message in run("text docs -o out --save m", docs=content, out="old").refusal
    assert {*folder.iterdir()} == before and Path("out").read_text() == "old"
    assert message in run("text docs").refusal


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("missing.csv", "missing.csv: No such file"),
        ("tickets.csv -o tickets.csv", "-o would overwrite"),
        ("tickets.csv --save ./tickets.csv", "--save would overwrite"),
        ("tickets.csv -o nowhere/out", "a folder that exists"),
        ("tickets.csv --report out.docx", "ends in .html"),
        ("tickets.csv --id key", "no column is named 'key'"),
        ("tickets.csv --load papers.csv", "not a model saved by cautious"),
        ("tickets.csv --load counts", "fitted on word counts"),
    ],
)
def test_bad_options(run, options, message):
    cautious.MaxI().fit([[1, 0], [0, 1]], ["a", "b"]).save("counts")
    assert message in run(f"text {options}").refusal


def test_text_stays_text(run):
    odd = ["007", "7", "NA", "None", "-1", "+1.5", "=1+1", "@x", "-a", "<b>$x^$", "a\x1b[2J"]
    rows = [(name, f"word{i} ", label) for i, name in enumerate(odd) for label in (name, name, "")]
    result = run("text docs --scores --report r.html", docs=table(rows))
    shown = [*odd[:6], "'=1+1", "'@x", "'-a", odd[9], "a\\x1b[2J"]
    assert [(row["id"], row["label"]) for row in result.rows[2::3]] == [(n, n) for n in shown]
    page = Path("r.html").read_text("utf-8")
    assert (
        "\x1b" not in result.out + result.err + page and "<b>" not in page and "&lt;b&gt;" in page
    )


def test_a_label_key_that_no_object_has(run):
    assert "no object has 'team'" in run("text docs --label team", docs=json_lines()).refusal


def test_labels_that_differ_in_case_get_a_warning(run):
    assert "line 4: 'X' and 'x' look alike" in run("text docs", docs=GOOD + "c,X\n").err


def test_a_model_from_python_keeps_its_classes_and_its_budget(run):
    cautious.TextClassifier(budget=0).fit(["red", "green"], [1, 2]).save("m")
    rows = run("text docs --model m --save m", docs="text,label\nblue,2.0\nblue,\nred,\n").rows
    model = cautious.load("m")
    assert [row["label"] for row in rows] == ["2", "2", "1"]
    assert (model.classes_.tolist(), model.budget, model.n_learned_) == ([1, 2], 0, 3)


def test_standard_input_is_answered_line_by_line(run):
    run("text tickets.csv --save m")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "--load", "m"], text=True, bufsize=1, **pipes) as process:
        print('{"text": "my parcel got lost"}', file=process.stdin)
        assert process.stdout.readline().startswith("id,")
        assert process.stdout.readline().startswith("1,delivery,")
        for label in ["praise"] * 3 + [None]:
            print(json.dumps({"text": "wonderful service", "label": label}), file=process.stdin)
            assert ",praise," in process.stdout.readline()
        print("oops", file=process.stdin)
        assert process.wait(60) == 1
        assert process.stderr.read().startswith("cautious: standard input line 6: not one JSON")


PEAK = "import resource, sys, cautious.cli as c; c.main(); print(resource.getrusage(0).ru_maxrss)"


@pytest.mark.skipif(sys.platform == "win32" or cautious.backend() == "python", reason="long")
def test_ten_times_the_stream_takes_no_more_memory(run):
    run("text tickets.csv --save m")

    def peak(n):
        lines = "text\n" + "".join(f"my parcel word{i} {'and more ' * 20}\n" for i in range(n))
        command = [sys.executable, "-c", PEAK, "text", "--load", "m", "-o", os.devnull]
        return int(
            subprocess.run(command, input=lines, capture_output=True, text=True, check=True).stdout
        )

    assert peak(80_000) < 1.03 * peak(8000)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell")
def test_a_reader_that_stops_early_gets_no_traceback():
    Path("docs").write_text(GOOD + "a,\n" * 20_000)
    line = f"{subprocess.list2cmdline(COMMAND)} docs | head -1"
    result = subprocess.run(line, shell=True, capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("id,label,confidence,abstain,given\n", "")


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # the broken stream is dropped, not closed
@pytest.mark.parametrize(
    ("platform", "filename", "status"),
    [("win32", None, 141), ("win32", "a?b", 1), ("linux", None, 1)],
)
def test_on_windows_a_closed_pipe_is_an_invalid_argument(run, platform, filename, status):
    class Pipe(io.RawIOBase):
        def writable(self):
            return True

        def fileno(self):
            return reader_gone.fileno()

        def write(self, data):
            if not is_silenced():
                patch.setattr(sys, "platform", platform)  # only now, or imports would believe it
                raise OSError(errno.EINVAL, "Invalid argument", filename)
            return len(data)

    def is_silenced():
        return reader_gone.closed or os.fstat(reader_gone.fileno()).st_size == 0

    Path("pipe").write_text("in use")
    # The file closes first, or the stream's last flush would patch the platform for good.
    with pytest.MonkeyPatch.context() as patch, open("pipe") as reader_gone:
        patch.setattr(sys, "stdout", io.TextIOWrapper(io.BufferedWriter(Pipe())))
        result = run("text tickets.csv")
        # Unless the output then goes nowhere, Python complains at exit of what it cannot flush.
        assert is_silenced() == (filename is None)
    assert (status == 141) == ("Invalid argument" not in result.err)
    assert result.status == status


def test_help_does_not_import_scikit_learn():
    command = [sys.executable, "-X", "importtime", "-m", "cautious", "text", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (
        "--max-error" in result.stdout
        and "numpy" in result.stderr
        and "sklearn" not in result.stderr
    )


def test_a_saved_model_is_not_left_waiting_for_the_blank_rows(run):
    assert run("text tickets.csv --save m").rows == run("text tickets.csv").rows
    model = cautious.load("m")
    assert model.n_seen_ == model.n_learned_ == 320 and model.status().n_asked == 0


@pytest.mark.parametrize(("option", "is_drawn"), [("", True), ("--algorithm maxi", False)])
def test_only_probabilities_get_a_calibration_plot(run, option, is_drawn):
    assert run(f"text tickets.csv --report r.svg {option}").rows
    assert ("Calibration" in Path("r.svg").read_text("utf-8")) == is_drawn


def test_words_that_share_a_column_add_up():
    counts = cautious.MaxI()._document(" ".join(f"w{i}" for i in range(8000)))
    assert len(counts) < sum(counts.values()) == 8000


def test_save_spares_other_files_and_larger_models(run):
    few = "text,label\nlate parcel,a\nwrong bill,b\n"
    assert "--force" in run("text d --save notes.csv", d=few, **{"notes.csv": "a,b\n"}).refusal
    assert Path("notes.csv").read_text() == "a,b\n"
    for _ in range(2):
        assert run("text tickets.csv --save m").status == 0
    assert "--load m" in run("text d --save m -o out.csv").refusal
    assert cautious.load("m").n_learned_ == 320 and not Path("out.csv").exists()
    assert run("text d --load m --save m").status == 0 and cautious.load("m").n_learned_ == 322
    assert run("text d --save m --force").status == 0 and cautious.load("m").n_learned_ == 2
    assert [*Path().glob("m*")] == [Path("m")]
