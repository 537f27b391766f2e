"""Reading a file of events, and related tables."""

from pathlib import Path

import pytest

from cautious.cli._arguments import parse
from cautious.cli._event_files import read_events

NEW_YEAR = 1767225600  # of 2026, as a Unix time


def read(times, options="", command="nodes", **files):
    rows = [f"p{i},{time},{i % 2},{i}.5,{'ab'[i % 2]}\n" for i, time in enumerate(times)]
    files = {"e.csv": "id,When,card,amount,label\n" + "".join(rows)} | files
    for name, content in files.items():
        Path(name).write_text(content)
    return read_events(parse(f"{command} e.csv --key card --time when {options}".split()))


@pytest.mark.parametrize("command", ["nodes", "evaluate"])
def test_the_table_leaves_out_the_id_and_the_label(command):
    events = read(["2026-01-01", "2026-01-02"], command=command)
    assert (events.time, events.keys) == ("When", ["card"])
    assert (events.ids, events.labels) == (["p0", "p1"], ["a", "b"])
    assert events.column_uses == {"When": "time", "card": "key", "amount": "number"}
    assert events.table.columns["amount"].values.tolist() == [0.5, 1.5]


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (["2026-01-01", "2026-01-01 00:01"], ""),
        (["2026-01-01T01:00+01:00", "2026-01-01T00:01Z"], ""),
        (["1 Jan 2026", "01/01/2026 12:01 AM"], "--date-order dmy"),
        ([NEW_YEAR, NEW_YEAR + 60], ""),
    ],
)
def test_times_become_seconds(times, options):
    assert read(times, options).seconds.tolist() == [NEW_YEAR, NEW_YEAR + 60]


@pytest.mark.parametrize(
    ("good", "bad", "problem"),
    [
        ("2026-01-01", "", "time"),
        ("2026-01-01", "soon", "time"),
        ("2026-01-01", "2026-02-30", "time"),
        ("2026-01-01", "2026-01-01T00:00Z", "zone"),
        ("2026-01-01T00:00Z", "2026-01-01", "zone"),
        ("2026-01-01", "01/02/2026", "--date-order"),
        (NEW_YEAR, "", "time"),
        (NEW_YEAR, "soon", "time"),
    ],
)
@pytest.mark.parametrize("n_good", [2, 30])
def test_a_bad_time_is_refused_by_its_line(good, bad, problem, n_good):
    with pytest.raises(ValueError, match=rf"e\.csv line {n_good + 2}\b.*{problem}"):
        read([good] * n_good + [bad])


def test_related_tables_are_named_by_their_files_and_share_the_spelling_of_columns():
    files = {"cards.csv": "CARD,country\n0,fr\n1,de\n", "logins.csv": "when,card\n2025-12-31,1\n"}
    related = read(["2026-01-01"], "--related cards.csv --related logins.csv", **files).related
    assert list(related["cards"].columns) == ["card", "country"]
    assert related["logins"].columns["When"].values.tolist() == [NEW_YEAR - 86400]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("device,country\n0,fr\n", "has the column 'card'"),
        ("card,when\n0,\n", r"r\.csv line 2"),
        ("card,when\n0,2026-01-01T00:00Z\n", "has a time zone"),
        ("card,when\n", "no row"),
    ],
)
def test_a_bad_related_table_is_refused(content, problem):
    with pytest.raises(ValueError, match=problem):
        read(["2026-01-01"], "--related r.csv", **{"r.csv": content})


@pytest.mark.parametrize("option", ["--key when", "--id when", "--ignore when"])
def test_the_time_has_no_other_role(option):
    with pytest.raises(ValueError, match="is the time"):
        read(["2026-01-01", "2026-01-02"], option)


@pytest.mark.parametrize(
    ("time", "delay", "expected"),
    [
        ("2026-01-01", "2h", "2h"),
        ("2026-01-01", "0", 0),
        (NEW_YEAR, "2h", "2h"),
        (NEW_YEAR * 1000, "2h", "2h"),
        (17, "3", 3),
    ],
)
def test_the_label_delay_keeps_its_unit_or_is_a_number(time, delay, expected):
    assert read([time], f"--label-delay {delay}").label_delay == expected


@pytest.mark.parametrize(("time", "delay"), [("2026-01-01", "30"), (17, "30d"), (NEW_YEAR, "1M")])
def test_a_label_delay_of_unclear_length_is_refused(time, delay):
    with pytest.raises(ValueError, match="--label-delay"):
        read([time], f"--label-delay {delay}")
