"""`cautious nodes` on events in time."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cautious

from .conftest import EXAMPLES

KEYS = "--key card,device"
EVENTS = f"{KEYS} --time time"
CHOSEN = "Read as events in time, since by the column 'time'"


@pytest.fixture(scope="module")
def payments():
    """Generated payments in time order, whose last rows are blank."""
    return pd.read_csv(EXAMPLES / "payments.csv").drop(columns=["ip", "merchant", "memo"])


@pytest.fixture
def old(payments):
    return payments[payments.label.notna()]


@pytest.fixture
def new(payments):
    return payments[payments.label.isna()]


@pytest.fixture
def nodes(run):
    """Run the command on a table, after writing any others under their names."""

    def command(table, options, **others):
        for name, frame in ({"t": table} | others).items():
            frame.to_csv(f"{name}.csv", index=False)
        return run(f"nodes t.csv {options}")

    return command


def scores(outcome):
    return {row["id"]: float(row["p_fraud"]) for row in outcome.rows if row["given"] == "false"}


def test_it_gives_the_probabilities_of_the_library(nodes, payments, new):
    outcome = nodes(payments, f"{EVENTS} --label-delay 2d --scores")
    table = payments.drop(columns=["id", "label"])
    model = cautious.EventClassifier(
        time="time", keys=["card", "device"], label_delay="2d", random_state=0
    )
    expected = model.fit(table, payments.label).predict_proba(table.loc[new.index])[:, 0]
    assert scores(outcome) == pytest.approx(dict(zip(new.id, expected, strict=True)), rel=1e-4)
    assert "scored forward in time" in outcome.err
    assert "known 2d after its row" in outcome.err
    assert CHOSEN not in outcome.err


@pytest.mark.parametrize("rest", ["", "--rest ok"])
def test_a_ranked_list_has_reasons_and_finds_later_fraud(nodes, payments, rest):
    if rest:
        payments = payments.assign(label=payments.label.where(payments.label == "fraud"))
    outcome = nodes(payments, f"{EVENTS} {rest} --rank fraud --why --keep --report r.html")
    rows = outcome.rows
    is_fraud = pd.Series([row["id"] for row in rows]).isin(pd.read_csv("chargebacks.csv").id)
    assert roc_auc_score(is_fraud, -np.arange(len(rows))) > 0.8
    assert rows[0]["card"] == payments.set_index("id").card[rows[0]["id"]]
    assert all(row["evidence"].count("; ") < 3 for row in rows)
    assert " +" in rows[0]["evidence"]
    assert "forward in time" in Path("r.html").read_text()


def test_targets_make_it_abstain(nodes, payments):
    rows = nodes(payments, f"{EVENTS} --max-miss fraud=5% --why").rows
    assert {row["reason"] for row in rows if row["abstain"] == "true"} == {"class_target"}


def test_a_file_with_no_blank_row_is_only_fitted(nodes, old):
    outcome = nodes(old, f"{EVENTS} --why --max-error 1%")
    assert {row["given"] for row in outcome.rows} == {"true"}


# Choosing the time


@pytest.mark.parametrize("unit", [None, "s", "ms"])
def test_later_blank_rows_make_a_column_the_time(nodes, payments, unit):
    if unit:
        moments = pd.to_datetime(payments.time).to_numpy()
        payments = payments.assign(time=moments.astype(f"M8[{unit}]").astype(int))
    outcome = nodes(payments, f"{KEYS} --label-delay 1d --scores")
    assert CHOSEN in outcome.err
    assert outcome.rows == nodes(payments, f"{EVENTS} --label-delay 1d --scores").rows


@pytest.mark.parametrize(("name", "is_time"), [("Paid date", True), ("holiday", False)])
def test_other_numbers_are_the_time_only_if_their_name_says_so(nodes, payments, name, is_time):
    few = payments.iloc[::8]
    serial_dates = (pd.to_datetime(few.time) - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")
    outcome = nodes(few.drop(columns="time").assign(**{name: serial_dates}), KEYS)
    assert outcome.status == 0
    assert ("Read as events" in outcome.err) == is_time


def test_scattered_blank_rows_or_an_ignored_column_stay_a_graph(nodes, old):
    few = old.iloc[::8].reset_index(drop=True)
    scattered = few.assign(label=few.label.where(few.index % 3 > 0))
    later = few.assign(label=few.label.where(few.index < 400))
    assert "held out when" in nodes(scattered, KEYS).err
    assert "held out when" in nodes(later, f"{KEYS} --ignore time").err
    assert "leave out --algorithm" in nodes(later, f"{KEYS} --algorithm icc").err
    assert "needs --time" in nodes(scattered, f"{KEYS} --label-delay 1d").refusal


def test_later_rows_with_links_get_no_answer_and_advice(nodes, old):
    few = old.iloc[::8].reset_index(drop=True)
    later = few.assign(label=few.label.where(few.index < 400))
    links = pd.DataFrame({"source": few.id[1:].tolist(), "target": few.id[:-1].tolist()})
    outcome = nodes(later, "links.csv --max-error 10%", links=links)
    assert {row["abstain"] for row in outcome.rows if row["given"] == "false"} == {"true"}
    assert "give --time and --key" in outcome.err


def test_an_error_in_a_chosen_time_says_why_it_was_chosen(nodes, payments):
    refusal = nodes(payments.assign(time=payments.time.where(payments.index != 5)), KEYS).refusal
    assert "t.csv line 7" in refusal
    assert "--ignore" in refusal


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (f"{EVENTS} --algorithm icc", "--algorithm"),
        (f"{EVENTS} --encoder folder", "--encoder"),
        (f"{EVENTS} --undirected", "--undirected"),
        (f"citations.csv {EVENTS}", "LINKS"),
        ("--time time", "needs --key"),
        (f"{KEYS} --time when", "'when'"),
        (f"{EVENTS} --label-delay soon", "--label-delay"),
        ("citations.csv --related papers.csv", "--related needs --time"),
        (f"{EVENTS} --related papers.csv -o papers.csv", "overwrite"),
    ],
)
def test_what_does_not_suit_events_is_refused_by_name(nodes, old, options, named):
    assert named in nodes(old.head(50), options).refusal


# Saved models


@pytest.fixture
def saved(nodes, old):
    assert nodes(old, f"{EVENTS} --max-miss fraud=10% --save m").status == 0
    return Path("m").read_bytes()


def test_a_saved_history_scores_one_day_after_another(nodes, saved, new):
    together = nodes(new.drop(columns="label"), "--load m --scores")
    assert "Targets: --max-miss fraud=0.1" in together.err
    assert Path("m").read_bytes() == saved

    first = scores(nodes(new.iloc[:600], "--load m --scores --save m2"))
    second = scores(nodes(new.iloc[600:], "--load m2 --scores"))
    assert first | second == pytest.approx(scores(together))
    assert second != pytest.approx(scores(nodes(new.iloc[600:], "--load m --scores")))


@pytest.mark.parametrize("dropped", [[], ["id"]])
def test_a_verdict_counts_for_later_rows_whenever_it_is_given(nodes, saved, new, dropped):
    new = new.drop(columns=dropped)
    earlier = new.iloc[:50].assign(card="stolen", device="thief")
    later = earlier.tail(1).assign(time=new.time.iloc[60], **({} if dropped else {"id": "later"}))
    verdicts = earlier.assign(label="fraud")

    def score(table, options):
        return [*scores(nodes(table, f"{options} --scores")).values()][-1]

    without = score(pd.concat([earlier, later]), "--load m")
    assert score(pd.concat([verdicts, later]), "--load m") > without

    for table in (earlier, verdicts):
        assert "history now has" in nodes(table, "--load m --save m").err
    assert score(later, "--load m") > without

    once = Path("m").read_bytes()
    assert nodes(verdicts, "--load m --save m").status == 0
    assert Path("m").read_bytes() == once


def test_a_new_label_is_not_seen_before_its_delay(nodes, old, new):
    assert nodes(old, f"{EVENTS} --label-delay 8d --save m").status == 0
    new = new.assign(card="stolen")
    blank = scores(nodes(new, "--load m --scores"))
    labelled = new.assign(label=np.where(np.arange(len(new)) < 50, "fraud", None))
    found = scores(nodes(labelled, "--load m --label-delay 192h --scores"))
    assert found == pytest.approx({id: blank[id] for id in found})


def test_only_verdicts_on_rows_after_the_fit_move_the_thresholds(nodes, payments, old, new):
    def abstentions():
        return sum(row["abstain"] == "true" for row in nodes(new, "--load m").rows)

    first = nodes(payments, f"{EVENTS} --max-miss fraud=10% --save m").rows
    before = abstentions()
    assert nodes(old, "--load m --save m").status == 0
    assert abstentions() == before
    cleared = [row["id"] for row in first if row["given"] == row["abstain"] == "false"]
    missed = new[new.id.isin(cleared[::20])].assign(label="fraud")
    assert nodes(missed, "--load m --save m").status == 0
    assert abstentions() > before


def test_saved_rows_keep_their_ids(nodes, saved, old, new):
    refusal = nodes(new.head(1).assign(id=old.id.iloc[0]), "--load m --save m").refusal
    assert "t.csv line 2: the id 'p00001'" in refusal
    assert Path("m").read_bytes() == saved
    assert cautious.load("m")._has_row("p00001")


def test_a_saved_model_names_the_line_of_a_row_that_it_cannot_judge(nodes, saved, new):
    refusal = nodes(new.assign(time=new.time + "Z"), "--load m").refusal
    assert "t.csv line 2: the time in column 'time' has a time zone" in refusal
    lacking = new.assign(amount=new.amount.where(new.index != new.index[3]))
    assert "t.csv line 5" in nodes(lacking, "--load m").err


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--time amount", "--time 'time'"),
        ("--key category", "--key 'card', 'device'"),
        ("--label-delay 3d", "--label-delay"),
        ("--related papers.csv", "related table 'papers'"),
        ("--rest ok", "--rest"),
        ("--ignore amount", "needs the column 'amount'"),
    ],
)
def test_options_must_agree_with_a_saved_model(nodes, saved, new, options, named):
    assert named in nodes(new, f"--load m {options}").refusal


def test_a_saved_graph_takes_no_time(run):
    assert run("nodes papers.csv citations.csv --algorithm icc --save g").status == 0
    assert "leave out --time" in run("nodes papers.csv citations.csv --load g --time t").refusal


def test_new_rows_of_a_related_table_are_used_and_saved(run, nodes, payments, old, new):
    frauds = payments[payments.id.isin(pd.read_csv("chargebacks.csv").id)]
    alerts = frauds[["card"]].assign(time=pd.to_datetime(frauds.time) - pd.Timedelta("1s"))
    is_old = frauds.label.notna()
    outcome = nodes(old, f"{EVENTS} --related alerts.csv --save m", alerts=alerts[is_old])
    assert "Columns of 'alerts', as of each row's time" in outcome.err

    stale = nodes(new, "--load m --scores")
    assert "'alerts' is as the model saved it" in stale.err
    options = "--load m --scores --related alerts.csv --save m"
    fresh = scores(nodes(new, options, alerts=alerts[~is_old]))
    new_frauds = frauds.id[~is_old]
    assert sum(fresh[id] for id in new_frauds) > 2 * sum(scores(stale)[id] for id in new_frauds)
    assert scores(nodes(new, "--load m --scores")) == pytest.approx(fresh)
    assert "Columns of 'alerts'" in run("model m").out


def test_a_saved_model_is_described(run, saved):
    description = run("model m").out
    for line in ("m: EventClassifier", "time: time", "key: card, device", "Classes: 2"):
        assert line in description
    assert "cannot be renamed" in run("model m --drop ok").refusal


def test_a_model_of_few_labels_does_not_replace_one_of_many(nodes, saved, old):
    assert "--force" in nodes(old.iloc[::2], f"{EVENTS} --save m").err
    assert Path("m").read_bytes() == saved
