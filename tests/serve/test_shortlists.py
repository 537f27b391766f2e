"""Shortlists over HTTP, against the model's own."""

import numpy as np
import pytest

from cautious import TextClassifier, TextTagger, load
from cautious.selective._rules import ShortlistRule

from ..stream.examples import texts
from .conftest import TAGGED, TICKETS, bare, columns, serving


def shortlists_of(items):
    return [item["shortlist"] for item in items]


def noisy_rows(n):
    """Short texts in 60 classes, many of which have no word of their class."""
    X, y = texts(n, n_classes=60, length=6, signal=0.3)
    return [{"text": text, "label": label} for text, label in zip(X, y.tolist(), strict=True)]


@pytest.mark.filterwarnings("ignore:.*too few to show a coverage")
@pytest.mark.parametrize("n", [12, 240])
def test_shortlists_are_the_models(n):
    (model := TextClassifier().fit(*columns(TICKETS[:n]))).save("m")
    wanted = model.shortlist(columns(TICKETS[240:])[0])
    with serving() as client:
        assert [decision["shortlist"] for decision in client.decide(bare(TICKETS[240:]))] == wanted
    assert max(map(len, wanted)) > 1


def test_shortlists_among_many_noisy_classes_hold_the_true_label_95_times_in_100():
    rows = noisy_rows(5000)
    model = TextClassifier().fit(*columns(rows[:4000]))
    model.save("m")
    X, y = columns(rows[4000:])
    expected = model.shortlist(X)
    with serving() as client:
        batched = shortlists_of(client.decide(bare(rows[4000:])))
        queued = {item["text"]: item["shortlist"] for item in client.read("/questions")}
        single = shortlists_of(client.decide({"text": text}) for text in X)
        assert len(client.call("POST", "/review/seat/a")["question"]["choices"]) == 9
    assert batched == single == [queued[text] for text in X] == expected

    def coverage(length):
        return np.mean([label in listed[:length] for label, listed in zip(y, single, strict=True)])

    assert 0.93 <= coverage(60) <= 0.98
    assert coverage(9) < 0.9  # so these texts tell whole shortlists from shortened ones


def test_shortlists_follow_a_model_that_is_replaced():
    """Wrong labels lengthen the shortlists, until they are withdrawn."""
    TextClassifier().fit(*columns(TICKETS[:200])).save("m")
    with serving() as client:
        ids = client.answer([row | {"label": "bug"} for row in TICKETS[200:240]])
        lengthened = shortlists_of(client.decide(bare(TICKETS[240:])))
        for id in ids:
            client.undo(id)
        served = shortlists_of(client.decide(bare(TICKETS[240:])))
    assert served == load("m").shortlist(columns(TICKETS[240:])[0])
    assert sum(map(len, served)) < sum(map(len, lengthened))


@pytest.mark.parametrize("max_error", [None, 0.05])
def test_a_taggers_shortlist_has_the_tags_that_it_gives_or_is_uncertain_of(max_error):
    model = TextTagger(max_error=max_error, random_state=0).fit(*columns(TAGGED[:300]))
    model.save("m")
    rows = TAGGED[300:]
    with serving() as client:
        decisions = client.decide(bare(rows[:20]))
        queued = {item["id"]: item["shortlist"] for item in client.read("/questions")}
    expected = [model.decide(row["text"]) for row in rows[:20]]
    assert [{*listed} for listed in shortlists_of(decisions)] == [
        {*decision.label, *decision.doubtful} for decision in expected
    ]
    assert [queued[decision["id"]] for decision in decisions] == shortlists_of(decisions)
    has_more = any(len(item["shortlist"]) > len(item["label"]) for item in decisions)
    assert has_more == (max_error is not None)


def test_labelling_and_reviewing_compute_no_shortlist(monkeypatch):
    with serving() as client:
        ids = [decision["id"] for decision in client.decide(bare(TICKETS[:50]))]
        monkeypatch.delattr(ShortlistRule, "of")
        monkeypatch.delattr(ShortlistRule, "apply")
        client.label([*TICKETS[50:100], {"id": ids[0], "label": "bug"}])
        assert client.call("POST", "/review/seat/a")["question"]["choices"]
