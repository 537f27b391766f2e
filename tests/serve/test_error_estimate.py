"""The estimate and the thresholds, whatever a client chooses to report."""

import numpy as np
import pytest
from scipy.stats import binomtest

from cautious import TextClassifier, load

from ..stream.examples import texts
from .conftest import crash, serving

X, Y = texts(4000, signal=0.3)
TRUTH = dict(zip(X, Y.tolist(), strict=True))


@pytest.fixture
def fitted():
    TextClassifier(max_error=0.1, random_state=0).fit(X[:600], Y[:600]).save("m")


def decide(client, start, stop):
    """Return the decisions, each with its true label."""
    decisions = client.decide([{"text": text} for text in X[start:stop]])
    return [item | {"truth": int(k)} for item, k in zip(decisions, Y[start:stop], strict=True)]


def post(client, decisions):
    client.label([{"id": item["id"], "label": item["truth"]} for item in decisions])


def review(client, n, limit=10, posts=lambda question: True):
    asked = []
    while len(asked) < n:
        asked += (head := client.read(f"/questions?limit={limit}"))
        client.label([{"id": q["id"], "label": TRUTH[q["text"]]} for q in filter(posts, head)])
    return asked


def error_of(decisions):
    return np.mean([item["label"] != item["truth"] for item in decisions if not item["abstain"]])


def samples(name="m"):
    return load(name)._fitted.monitor.up_to_date().samples


@pytest.mark.parametrize("limit", [1, 10, 100])
def test_only_the_drawn_questions_are_samples_however_many_are_asked_for(fitted, limit):
    with serving() as client:
        decisions = decide(client, 600, 1600)
        assert "cautious_error NaN\n" in client.get("/metrics").text
        asked = review(client, 100, limit)
        status = client.read("/status")
        assert "cautious_error_known 1\n" in client.get("/metrics").text
    n_drawn = sum(question["asked"] == "drawn" for question in asked)
    assert 35 <= n_drawn <= len(samples()) - 600 <= 50  # some had labels when drawn
    low, high = status["error_interval"]
    assert low <= error_of(decisions) <= high < 0.35
    n, n_wrong = status["n_samples"], round(status["error"] * status["n_samples"])
    assert (low, high) == pytest.approx(binomtest(n_wrong, n).proportion_ci())


def test_a_few_samples_give_no_figure(fitted):
    with serving() as client:
        decide(client, 600, 1600)
        review(client, 20)
        status = client.read("/status")
    assert status["error"] is None and 0 < status["n_samples"] < 15


@pytest.mark.parametrize("posts_right", [True, False])
def test_a_client_that_posts_by_the_outcome_adds_no_samples(fitted, posts_right):
    decisions = []
    with serving("m --max-questions 300") as client:
        for start in range(600, 3000, 40):
            decisions += (latest := decide(client, start, start + 40))
            post(client, [d for d in latest if (d["label"] == d["truth"]) == posts_right])
        assert client.read("/status")["error"] is None
    assert len(samples()) < 650
    assert error_of(decisions) < 0.13 and np.mean([d["abstain"] for d in decisions[-500:]]) < 0.4


def test_a_reviewer_who_only_confirms_is_held_up_by_the_first_mistake(fitted):
    with serving() as client:
        decide(client, 600, 1600)
        review(client, 600, 100, lambda question: question["label"] == TRUTH[question["text"]])
        assert client.read("/status")["error"] is None
    assert len(samples()) < 640


@pytest.mark.parametrize("lag", [0, 200])
def test_a_team_that_labels_everything_earns_trust_in_any_order(lag):
    rng, waiting = np.random.default_rng(0), []
    with serving("m --max-error 0.1") as client:
        for start in range(0, 1500, 50):
            waiting += (latest := decide(client, start, start + 50))
            n_due = max(len(waiting) - lag, 0)
            post(client, rng.permutation(waiting[:n_due]))
            waiting = waiting[n_due:]
        assert client.read("/status")["error"] < 0.13
        name = crash()
        latest = decide(client, 1500, 2500)
    assert error_of(latest) < 0.13 and np.mean([item["abstain"] for item in latest]) < 0.3
    with serving(name):
        pass
    assert np.array_equal(samples(name), samples()) and len(samples()) > 1450 - lag


def test_one_batch_of_labels_for_a_new_model_earns_trust():
    with serving("m --max-error 0.1") as client:
        post(client, decide(client, 0, 1000))
        assert np.mean([item["abstain"] for item in decide(client, 1000, 1500)]) < 0.4


def test_a_rare_gap_is_passed_and_counts_as_a_mistake(fitted):
    with serving() as client:
        decisions = decide(client, 600, 800)
        gap = max(decisions[30:100], key=lambda item: item["confidence"])
        post(client, [item for item in decisions if item is not gap])
        with_gap = client.read("/status")
        post(client, [gap])
        filled = client.read("/status")
    assert filled["n_samples"] == with_gap["n_samples"] + 1
    assert filled["error_interval"][1] < with_gap["error_interval"][1]
    assert np.count_nonzero(samples()["label"] == -1) == 1 and len(samples()) == 800


def test_a_skipped_draw_does_not_hold_up_the_others(fitted):
    with serving() as client:
        decide(client, 600, 1600)
        n_drawn, query = 0, ""
        while n_drawn < 10:
            question = client.call("POST", f"/review/seat/a?{query}")["question"]
            n_drawn += question["asked"] == "drawn"
            query = f"skip={question['id']}" if (n_drawn, question["asked"]) == (2, "drawn") else ""
            if not query:
                client.label({"id": question["id"], "label": TRUTH[question["x"]]})
    assert len(samples()) >= 610 and np.count_nonzero(samples()["label"] == -1) == 1


def test_complaints_that_break_the_target_by_themselves_stop_the_answers(fitted):
    with serving() as client:
        decisions = decide(client, 600, 900)
        answered = [item for item in decisions if not item["abstain"]]
        for item in answered[::3]:
            client.label({"id": item["id"], "label": (item["label"] + 1) % 4, "volunteered": True})
        assert "break the error target" in client.read("/status")["warnings"][-1]
        assert np.mean([item["abstain"] for item in decide(client, 900, 1200)]) > 0.9
        for start in range(1200, 3700, 500):  # with no more complaints, it tries again
            latest = decide(client, start, start + 500)
        assert np.mean([item["abstain"] for item in latest]) < 0.5
