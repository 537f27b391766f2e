import csv
import io
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from cautious import Cascade, ChatTeacher

from ..serve.conftest import serving
from .conftest import completion
from .corpus import CLASSES, corpus, noisy

TEXTS, TRUTH = corpus(900, clarity=0.6)
ANSWERS = noisy(TRUTH, 0.03)
OTHER = next(label for label in CLASSES if label != ANSWERS[0])

pytestmark = pytest.mark.filterwarnings("ignore:rows go to the review queue")


@pytest.fixture
def line(server):
    server.answers = dict(zip(TEXTS, ANSWERS, strict=True))
    Path("classes.txt").write_text("\n".join(CLASSES))
    teacher = f"--teacher llm --teacher-url {server.url} --classes classes.txt"
    return f"m {teacher} --max-disagreement 15%"


def rows(texts):
    return [{"text": text} for text in texts]


def test_the_model_takes_over_and_nothing_is_bought_twice(server, line):
    with serving(line) as client:
        decisions = [*client.decide(rows(TEXTS[:700])), *map(client.decide, rows(TEXTS[700:800]))]
        status = client.read("/status")
        assert "cautious_disagreement " in client.get("/metrics").text
    sources = [decision["source"] for decision in decisions]
    differs = np.mean([decision["label"] for decision in decisions] != np.array(ANSWERS[:800]))
    assert differs <= status["teacher"]["disagreement"] <= 0.15
    assert sources[400:].count("model") > 200
    assert sources.count("teacher") == len(server.answered) == status["teacher"]["n_calls"]
    assert status["teacher"]["model_share"] == sources.count("model") / 800
    assert (status["error"], status["max_error"], status["queue"]) == (None, None, 0)

    with serving(line) as client:
        assert client.n_learned == len(server.answered)
        assert client.decide({"text": TEXTS[0]})["source"] == "teacher"
        later = client.decide(rows(TEXTS[800:] * 2))
    assert [decision["source"] for decision in later].count("model") > 100
    assert len(server.answered) == len(set(server.answered))


def test_a_slow_teacher_holds_up_no_other_request(server, line):
    asked, released = threading.Event(), threading.Event()

    def stall(text, _):
        if text == TEXTS[0] or text in TEXTS[10:20]:
            asked.set()
            released.wait(60)

    server.fault = stall
    options = "--teacher-timeout 60 --teacher-concurrency 4"
    with serving(f"{line} {options}") as client, ThreadPoolExecutor() as threads:
        slow = [threads.submit(client.decide, {"id": id, "text": TEXTS[0]}) for id in "aab"]
        assert asked.wait(60)
        assert client.decide({"text": TEXTS[1]})["label"] == ANSWERS[1]
        client.label({"text": TEXTS[2], "label": TRUTH[2]})
        assert client.n_learned == 2
        assert not any(request.done() for request in slow)
        released.set()
        assert [request.result()["label"] for request in slow] == [ANSWERS[0]] * 3

        asked.clear()
        released.clear()
        long_list = threads.submit(client.decide, rows(TEXTS[10:20]))
        assert asked.wait(60)
        assert client.decide({"text": TEXTS[3]})["label"] == ANSWERS[3]
        released.set()
        assert not any(decision["abstain"] for decision in long_list.result())
    assert server.answered.count(TEXTS[0]) == 1


def test_a_row_that_waits_too_long_falls_to_people_and_its_late_answer_is_kept(server, line):
    released = threading.Event()
    server.fault = lambda *_: released.wait(60) and None
    with serving(f"{line} --teacher-timeout 1 --teacher-concurrency 1") as client:
        decisions = client.decide(rows(TEXTS[:50]))
        assert all(decision["abstain"] and decision["ask"] for decision in decisions)
        assert client.read("/status")["queue"] == 50
        client.decide({"text": TEXTS[60]})  # so that the answer is later than the time-out
        released.set()
    assert [request["row"] for request in server.requests] == [TEXTS[0]]
    with serving(line) as client:
        assert client.n_learned == 1


@pytest.mark.parametrize("reply", [(500, "down"), (200, completion("no idea"))])
def test_a_failing_teachers_rows_fall_to_people(server, line, reply):
    server.fault = lambda *_: reply
    with serving(line) as client:
        decision = client.decide({"text": TEXTS[0]})
        assert (decision["abstain"], decision["ask"]) == (True, True)
        assert [question["id"] for question in client.read("/questions")] == [decision["id"]]
        assert bool(client.read("/status")["warnings"]) == (reply[0] == 500)
        client.label({"id": decision["id"], "label": OTHER})
        server.fault = lambda *_: None
        assert client.decide({"text": TEXTS[1]})["source"] == "teacher"
        assert client.read("/status")["warnings"] == []


def test_max_calls(server, line):
    with serving(f"{line} --max-calls 5") as client:
        assert sum(not d["abstain"] for d in client.decide(rows(TEXTS[:60]))) == 5
        assert "--max-calls is spent" in client.read("/status")["warnings"][0]
    assert len(server.requests) == 5


@pytest.mark.parametrize("by", ["decision", "text", "answer"])
def test_a_persons_label_overrules_the_teacher_until_it_is_undone(server, line, by):
    def answer():
        decision = client.decide({"text": TEXTS[0]})
        return decision["label"], decision["source"]

    with serving(line) as client:
        id = client.decide({"text": TEXTS[0]})["id"]
        if by == "answer":
            id = next(record["id"] for record in client.read("/records") if record["label"])
        row = {"text": TEXTS[0]} if by == "text" else {"id": id}
        id = client.label(row | {"label": OTHER})["id"]
        assert answer() == (OTHER, "given")
    with serving(line) as client:
        classes = client.read("/review/overview")["classes"]
        assert [entry["label"] for entry in classes] == [OTHER]
        client.call("DELETE", "/labels?since=2020-01-01")
        assert answer() == (ANSWERS[0], "teacher")
        assert client.read("/review/overview")["classes"][0]["label"] == ANSWERS[0]
    assert server.answered == [TEXTS[0]]


def test_erasing_a_text_erases_its_answer(line):
    with serving(line) as client:
        first, _ = client.decide(rows(TEXTS[:2]))
        client.call("DELETE", f"/records/{first['id']}")
        assert client.n_learned == 1
        assert not any(TEXTS[0].encode() in path.read_bytes() for path in Path().glob("m*"))


def test_an_export_keeps_the_teachers_labels_apart(line, run):
    with serving(line) as client:
        client.decide({"text": TEXTS[0]})
        client.label({"text": TEXTS[1], "label": "bug"})
        exported = csv.DictReader(io.StringIO(client.get("/export").text))
        Path("labels.jsonl").write_text(client.get("/export?format=jsonl").text)
    assert [(row["label"], row["weak_label"]) for row in exported] == [
        ("", ANSWERS[0]),
        ("bug", ""),
    ]
    assert "Learned 1 labels" in run("labels other --import labels.jsonl").err


def test_the_service_and_a_cascade_share_a_store(server, line):
    teacher = ChatTeacher("llm", CLASSES, base_url=server.url)
    cascade = Cascade(teacher, max_disagreement=0.15, store="m.sqlite")
    result = cascade.label(TEXTS[:200])
    cascade.model_.save("m")
    bought = TEXTS[result.sources.tolist().index("teacher")]
    with serving(line) as client:
        assert client.n_learned == 200
        assert client.decide({"text": bought})["source"] == "teacher"
        client.label({"text": TEXTS[0], "label": OTHER})
    assert len(server.answered) == result.n_calls
    again = cascade.label(TEXTS[:200])
    assert (again.labels[0], again.sources[0]) == (OTHER, "given")


def test_a_teachers_answers_earn_no_trust_about_the_truth(line):
    with serving(line) as client:
        client.decide(rows(TEXTS[:300]))
    with serving("m --max-error 10%") as client:
        assert all(decision["abstain"] for decision in client.decide(rows(TEXTS[200:400])))
        assert "say nothing of its error" in client.read("/status")["warnings"][0]


@pytest.mark.parametrize("option", ["--max-error 5%", "--tags", "--budget 0.5", "--pool x.csv"])
def test_options_that_do_not_go_with_a_teacher(line, option):
    with pytest.raises(ValueError, match=option.split()[0]), serving(f"{line} {option}"):
        pass
    assert not Path("m.sqlite").exists()
