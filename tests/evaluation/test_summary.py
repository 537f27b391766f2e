from dataclasses import astuple

import numpy as np
import pytest
from sklearn.metrics import f1_score

from cautious import MaxI, Trace
from cautious.evaluation import summarize

from ..stream.examples import topics


def test_a_trace_worked_by_hand():
    trace = Trace(
        labels=np.array([None, "a", "a", "b", "a", "b"]),
        abstained=np.array([True, True, False, False, False, False]),
        asked=np.array([True, True, True, False, False, True]),
        uncertainty=np.zeros(6),
    )
    summary = summarize(trace, ["a", "a", ["a", "b"], "b", "b", None])
    assert (summary.coverage, summary.share_asked, summary.labels_used) == (4 / 6, 4 / 6, 3)
    # a: 2 right of 3 predicted and 3 true. b: 1 right of 1 predicted and 3 true.
    assert astuple(summary.overall) == pytest.approx((5, 3 / 5, 5 / 6, 1 / 2, 7 / 12, 5 / 8))
    assert astuple(summary.strict)[:4] == pytest.approx((5, 2 / 5, 3 / 4, 1 / 3))
    assert astuple(summary.answered)[:4] == pytest.approx((3, 2 / 3, 3 / 4, 2 / 3))
    assert astuple(summary.unasked)[:4] == pytest.approx((2, 1 / 2, 1 / 2, 1 / 4))


@pytest.mark.parametrize("n_classes", [1, 2, 5])
def test_macro_f1_is_scikit_learns(n_classes):
    X, y = topics(n_classes=n_classes, length=4)
    trace = MaxI().run(X, y)
    predictions = [-1, *trace.labels[1:]]
    expected = f1_score(y, predictions, labels=range(n_classes), average="macro")
    for form in (y, np.eye(6)[y]):
        summary = summarize(trace, form)
        assert summary.overall.macro_f1 == pytest.approx(expected)
    assert summary.unasked.n_documents == 0 and np.isnan(summary.unasked.accuracy)


def test_bad_input_is_named():
    trace = MaxI().run([[1]], ["a"])
    for arguments, message in (
        ((trace, []), "lengths"),
        ((trace, [None]), "no label"),
        (([], []), "Trace"),
    ):
        with pytest.raises(ValueError, match=message):
            summarize(*arguments)
