"""A model that was calibrated on folds or on an audit, and one that asks for an audit."""

from pathlib import Path

import numpy as np
import pytest

from cautious import TextClassifier, load
from cautious._text import few_labels

from ..test_labelling import topics
from .conftest import TAGGED, TICKETS, crash, serving

POOL = topics(1600, 2)
TRUTH = dict(zip(POOL.X, POOL.y.tolist(), strict=True))


def rows_of(start, stop):
    return [{"text": text, "label": TRUTH[text]} for text in POOL.X[start:stop]]


@pytest.mark.parametrize("kind", ["folds", "blank rows", "audit"])
@pytest.mark.parametrize("ending", ["stop", "kill", "lost model"])
def test_a_base_keeps_its_thresholds_and_its_gain(kind, ending):
    n_blank = 0 if kind == "folds" else 600
    model = TextClassifier(max_error=0.1, random_state=0)
    model.fit(POOL.X[: 80 + n_blank], [*POOL.y[:80].tolist(), *[None] * n_blank])
    if kind == "audit":
        model.calibrate(POOL.X[700:900], POOL.y[700:900])
    model.save("m")
    test = POOL[1000:]
    streamed = TextClassifier(max_error=0.1).partial_fit(POOL.X[:80], POOL.y[:80])
    if n_blank:
        assert model.score(test.X, test.y) > streamed.score(test.X, test.y) + 0.05
    assert (model.abstains(test.X) != streamed.abstains(test.X)).any()

    rows = rows_of(900, 910)
    with serving() as client:
        [wrong, *_] = client.label([rows[0] | {"label": "oops"}, *rows[1:]])
    with serving() as client:  # the file now has the wrong label, so this starts from the base
        assert client.label({"id": wrong["id"], "label": rows[0]["label"]})["result"] == "corrected"
        name = "m" if ending == "stop" else crash()
    if ending == "lost model":
        Path(name).unlink()
    with serving(name) as client:
        assert client.n_learned == 90

    for row in rows:
        model.learn(row["text"], row["label"])
    expected, served = model.assess(test.X), load(name).assess(test.X)
    assert np.array_equal(served.probabilities, expected.probabilities)
    assert np.array_equal(served.abstained, expected.abstained) and not expected.abstained.all()


def test_a_model_that_needs_an_audit_says_so_until_the_queue_is_labelled():
    known = POOL[:400][POOL.y[:400] < 2]
    TextClassifier(max_error=0.1, random_state=0).fit(known.X, known.y.tolist()).save("m")
    traffic = POOL[400:][(POOL.y[400:] >= 2) | (np.arange(1200) % 4 == 0)]
    texts = [{"text": text} for text in traffic.X]
    with serving() as client:
        assert not client.read("/status")["warnings"]
        decisions = client.decide(texts[:300])
        assert {decision["reason"] for decision in decisions[-50:]} == {"unfamiliar"}
        [warning] = client.read("/status")["warnings"]
        assert "nothing is answered" in warning
        assert "cautious_warnings 1\n" in client.get("/metrics").text
        for start in range(300, 750, 50):
            questions = client.read("/questions?limit=50")
            client.label([{"id": item["id"], "label": TRUTH[item["text"]]} for item in questions])
            decisions += client.decide(texts[start : start + 50])
        assert not client.read("/status")["warnings"]
        assert np.mean([decision["abstain"] for decision in decisions[-200:]]) < 0.5


@pytest.mark.parametrize(("rows", "flags"), [(TICKETS, ""), (TAGGED, "--tags")])
def test_the_search_for_suspects_makes_no_folds_within_its_folds(rows, flags, monkeypatch):
    monkeypatch.setattr(few_labels, "out_of_fold", lambda *_: pytest.fail("it made folds"))
    with serving(f"m {flags}") as client:
        client.label(rows)
        client.read("/review/suspects")


def test_a_service_that_can_answer_nothing_says_so():
    TextClassifier(max_error=0.01).fit(POOL.X[:60], POOL.y[:60].tolist()).save("m")
    with serving() as client:
        assert client.read("/status")["warnings"] == []
        decisions = client.decide([{"text": text} for text in POOL.X[100:130]])
        [warning] = client.read("/status")["warnings"]
    assert all(item["abstain"] for item in decisions) and "drawn at random" in warning
