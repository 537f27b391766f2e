import json
from pathlib import Path

import pandas as pd
import pytest

from cautious import TextClassifier
from cautious.evaluation import evaluate

from ..evaluation.test_backtest import DAYS, TEXTS, TOPICS, event_model, payments
from .test_evaluate import figures

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NEWS = pd.DataFrame({"text": TEXTS, "Posted on": DAYS, "label": TOPICS.astype(str)})[:300]
DATED = NEWS.rename(columns={"Posted on": "date"})


@pytest.mark.parametrize("name", ["d.csv", "d.jsonl", "d.parquet"])
def test_texts_are_backtested_as_in_the_library_and_random_folds_are_warned_of(run, name):
    DATED.to_csv("d.csv", index=False)
    DATED.to_json("d.jsonl", orient="records", lines=True, date_format="iso")
    DATED.to_parquet("d.parquet")
    model = TextClassifier(max_error=0.2, random_state=0)
    expected = evaluate(model, NEWS.text, NEWS.label, time=DAYS[:300], periods=2, label_delay="9d")
    line = f"evaluate {name} --time DATE --periods 2 --label-delay 9d --max-error 20% --seed 0"
    assert run(line).out == f"{expected}\n"
    assert figures(run(f"{line} --json --use all")) == expected.to_dict()
    folds = run(f"evaluate {name} --json")
    assert "random folds see the future" in folds.err
    assert figures(folds)["warnings"][0].endswith("backtest with --time date")


def test_unix_times_are_shown_as_dates_and_other_numbers_as_they_are(run):
    days = DATED.index.to_numpy()
    table = DATED.assign(ms=(19_723 + days) * 86_400_000, day=days).to_csv(index=False)
    dated = run("evaluate d --time date --label-delay 9d --periods 2", d=table).out
    assert run("evaluate d --time ms --label-delay 9d --periods 2").out.replace(" UTC", "") == dated
    numbered = figures(run("evaluate d --time day --label-delay 9 --periods 2 --json"))
    assert [(p["start"], p["n_trained"]) for p in numbered["periods"]] == [(150, 142), (225, 217)]


def test_only_a_plain_time_is_warned_of(run):
    assert "--time 'Posted on'" in run("evaluate d", d=NEWS.to_csv(index=False)).err
    others = NEWS.rename(columns={"Posted on": "date of birth"}).assign(time_taken=3)
    assert "--time" not in run("evaluate d", d=others.to_csv(index=False)).err
    table, y = payments(300)
    assert "--time time" in run("evaluate d --key card", d=table.assign(label=y).to_csv()).err


def test_events_are_backtested_as_in_the_library(run):
    table, y = payments()
    cards = pd.DataFrame({"card": range(150), "limit": range(0, 1500, 10)})
    files = {"p": table.assign(label=y).to_csv(index=False), "cards": cards.to_csv(index=False)}
    model = event_model(label_delay="3d", max_miss={"fraud": 0.2})
    expected = evaluate(model, table, y, related={"cards": cards}, periods=2)
    options = "--time Time --key Card --label-delay 3d --max-miss fraud=20% --periods 2 --seed 0"
    result = run(f"evaluate p --related cards {options}", **files)
    assert result.out == f"{expected}\n" and "Columns of 'cards'" in result.err


def test_a_saved_model_of_events_is_scored_by_period_after_its_labels(run):
    table, y = payments()
    is_past = (table.time < DAYS[60]).to_numpy()
    (model := event_model().fit(table[is_past], y[is_past])).save("m")
    result = run("evaluate p --load m --periods 2", p=table.assign(label=y).to_csv(index=False))
    assert result.out == f"{evaluate(model, table, y, periods=2)}\n"
    assert "--label-delay is for fitting" in run("evaluate p --load m --label-delay 1d").refusal


def test_the_page_has_the_tables_the_marks_and_the_warnings_of_reading_as_text(run):
    labels = ["<b>$x^", "b|c"]
    swapped = [labels[topic ^ (row >= 250)] for row, topic in enumerate(TOPICS[:300])]
    line = "evaluate d --time date --periods 2 --max-error 30% --report r.html --json"
    data = figures(run(line, d=DATED.assign(label=swapped).to_csv(index=False)))
    page = Path("r.html").read_text("utf-8")
    assert f'<td class="over">** {data["periods"][1]["error"]:.1%}</td>' in page
    assert "&lt;b&gt;$x^" in page and "<b>" not in page
    assert "counts as one label" in page and "counts as one label" in json.dumps(data["warnings"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--periods 3", "--periods is for a backtest, so it needs --time"),
        ("--label-delay 1d", "needs --time"),
        ("--time when", "no header row has the column 'when'"),
        ("--time text", "the time cannot be the text"),
        ("--time date --label-delay soon", "length of time"),
        ("--time date --tags", "--time is not for tags"),
        ("--time date --suspects s.csv", "--suspects needs random folds"),
        ("--time date --related tickets.csv", "--related needs --key"),
        ("--time date --key text --related r.png --report r.png", "r.png"),
        ("--time gap", "line 9: the time in column 'gap' is missing"),
    ],
)
def test_refusals(run, options, message):
    table = DATED.assign(gap=DATED.date.where(DATED.index != 7))
    assert message in run(f"evaluate d {options}", d=table.to_csv(index=False)).refusal
