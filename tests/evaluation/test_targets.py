"""Missed targets and warnings in reports."""

import json

import numpy as np
import pytest

from cautious import TextClassifier, TextTagger
from cautious.evaluation import evaluate

from ..stream.examples import texts

X, Y = texts(1600, length=40, signal=0.6)


@pytest.mark.parametrize(("n_wrong", "is_missed"), [(28, False), (29, True)])
def test_a_target_is_missed_only_beyond_chance(n_wrong, is_missed):
    # Wilson's interval starts at 5.1% for 29 of 400, and at 4.9% for 28.
    model = TextClassifier(max_error=0.05).fit(X[:1200], Y[:1200])
    y = model.predict(X[1200:])
    y[:n_wrong] = 9
    report = evaluate(model, X[1200:], y)
    assert report.coverage > 0.99
    assert bool(report.missed_targets) == is_missed
    assert ("Missed target: max_error is 5%" in str(report)) == is_missed
    assert [figures.is_missed for figures in report.targets][2:] == [is_missed, False, False]


def test_a_missed_class_target_names_its_class():
    model = TextClassifier(max_class_error=0.1, max_miss={1: 0.1}).fit(X[:1200], Y[:1200])
    y = Y[1200:].copy()
    y[np.flatnonzero(y == 0)[:40]] = 1
    missed = json.loads(json.dumps(evaluate(model, X[1200:], y).to_dict()))["missed_targets"]
    assert [(entry["target"], entry["label"]) for entry in missed] == [
        ("max_class_error", 0),
        ("max_miss", 1),
    ]


@pytest.mark.parametrize("model_type", [TextClassifier, TextTagger])
def test_a_report_repeats_the_warnings_that_it_issues(model_type):
    rows, numbers = texts(2000, n_classes=12, length=25, signal=0.5)
    y = [[f"class{number}"] for number in numbers]
    train = np.flatnonzero(numbers[:1000] < 3)
    model = model_type(max_error=0.1).fit(rows[train], [y[row] for row in train])
    with pytest.warns(UserWarning, match="unlike the labelled rows") as issued:
        report = evaluate(model, rows[1000:], y[1000:])
    assert report.to_dict()["warnings"] == [str(warning.message) for warning in issued]
    assert str(report).count("unlike the labelled rows") == 1
