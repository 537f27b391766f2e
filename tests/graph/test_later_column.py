"""Which date column shows that the blank rows come after the labelled ones."""

import numpy as np
import pytest

from cautious._io.later_rows import later_column

DATES = 1.7e9 + 600.0 * np.arange(2000)
ROWS = np.arange(2000)


@pytest.mark.parametrize("n_labelled", [20, 1000, 1995])
def test_blank_rows_at_the_end_are_noticed(n_labelled):
    assert later_column({"time": DATES}, n_labelled > ROWS) == "time"


def test_blank_rows_at_the_start_or_in_the_middle_are_not():
    assert later_column({"time": DATES}, ROWS >= 1000) is None
    assert later_column({"time": DATES}, abs(ROWS - 1000) > 300) is None


def test_a_few_late_labels_and_missing_dates_hide_nothing():
    is_labelled = (ROWS < 1500) | (ROWS % 50 == 49)
    assert later_column({"time": np.where(ROWS % 7, DATES, np.nan)}, is_labelled) == "time"


def test_whole_days_may_tie_across_the_split():
    assert later_column({"day": DATES // 86400 * 86400}, ROWS < 1500) == "day"
    assert later_column({"day": np.full(2000, 1.7e9)}, ROWS < 1500) is None


def test_known_positives_that_stop_at_some_date_are_noticed():
    is_positive = ROWS % 20 == 0
    assert later_column({"time": DATES}, is_positive & (ROWS < 1500)) == "time"
    assert later_column({"time": DATES}, is_positive) is None


def test_the_column_with_the_most_later_rows_is_chosen():
    rng = np.random.default_rng(0)
    columns = {
        "born": rng.permutation(DATES),
        "shipped": DATES + rng.uniform(0, 200_000, 2000),
        "paid": DATES,
        "empty": np.full(2000, np.nan),
    }
    assert later_column(columns, ROWS < 1500) == "paid"


@pytest.mark.parametrize("n_rows", [30, 200, 2000])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.99])
def test_random_splits_are_never_taken_for_it(n_rows, share):
    rng = np.random.default_rng(0)
    splits = rng.random((300, n_rows)) < share
    assert {later_column({"time": DATES[:n_rows]}, split) for split in splits} == {None}


@pytest.mark.parametrize(
    ("n_labelled", "n_rows"), [(0, 0), (0, 50), (50, 50), (10, 2000), (30, 32)]
)
def test_tiny_samples_show_nothing(n_labelled, n_rows):
    assert later_column({"time": DATES[:n_rows]}, ROWS[:n_rows] < n_labelled) is None
