"""Deciding and labelling, against the library used directly."""

import json
import re
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest

from cautious import TextClassifier, TextTagger, load
from cautious._active.store import decisions as decision_store
from cautious.cli import main

from .conftest import RECORDS, TAGGED, TICKETS, bare, columns, crash, serving


@pytest.mark.filterwarnings("ignore:.*too few to show a coverage")
@pytest.mark.parametrize("budget", [1, 0.4])
@pytest.mark.parametrize(
    ("kind", "rows"), [(TextClassifier, TICKETS), (TextClassifier, RECORDS), (TextTagger, TAGGED)]
)
def test_it_answers_and_learns_as_the_library_does(kind, rows, budget):
    model = kind(max_error=0.1, budget=budget, random_state=0).fit(*columns(rows[:40]))
    model.save("m")
    with serving() as client:
        for start in range(40, 320, 70):
            part = rows[start : start + 70]
            (X, y), served = columns(part), client.decide(bare(part))
            expected = [*map(model.decide, X)]
            if start == 40:
                assert [(a["confidence"], a["reason"], a["ask"]) for a in served] == [
                    (pytest.approx(1 - b.uncertainty), b.reason, b.ask) for b in expected
                ]
            # From then on they calibrate on predictions from different moments.
            labels = zip(served, expected, strict=True)
            assert sum(a["label"] == b.to_dict()["label"] for a, b in labels) >= 0.85 * len(part)
            given = [i for i, item in enumerate(served) if item["ask"]]
            client.label([{"id": served[i]["id"], "label": y[i]} for i in given])
            for i in given:
                model.learn(X[i], sorted(y[i]) if kind is TextTagger else y[i], expected[i])
        status, wanted = client.read("/status"), model.status(recent=True)
    assert status["n_learned"] == wanted.n_learned == 40 + status["n_asked"]
    assert status["coverage"] >= wanted.coverage - 0.1
    assert abs(load("m").predict_proba(X) - model.predict_proba(X)).mean() < 0.05


def test_a_missing_model_starts_empty_and_asks():
    with serving() as client:
        assert type(load("m")) is TextClassifier
        served = client.decide({"text": "Where is my parcel?"})
        assert served == {"id": served["id"], "label": None, "confidence": 0, "shortlist": []} | {
            "abstain": True,
            "reason": "untrained",
            "ask": True,
        }
        assert client.decide([]) == client.label([]) == []
        assert [(item["id"], item["text"]) for item in client.read("/questions")] == [
            (served["id"], "Where is my parcel?")
        ]
        label = {"id": served["id"], "label": "delivery"}
        assert [client.label(label)["result"] for _ in "ab"] == ["learned", "unchanged"]
        status = client.read("/status")
        assert (status["n_learned"], status["n_decided"], status["queue"]) == (1, 1, 0)
        assert (status["coverage"], status["error"]) == (0, None)


def test_the_first_label_fixes_the_input_format_and_not_a_stray_request():
    with serving() as client:
        stray = client.decide({"txet": "my parcel is late"})
        client.label(TICKETS[:50])
        assert client.post("/decide", json={"txet": "late"}).status_code == 422
        assert client.label({"id": stray["id"], "label": "delivery"})["result"] == "learned"
        client.decide({"text": "late", "ticket": 17})
        assert client.read("/questions")[0]["record"] == {"text": "late", "ticket": 17}
    assert not hasattr(load("m"), "columns_")
    with serving("records") as client:
        client.decide({"text": "hello"})
        client.answer(RECORDS[:100])
        assert "'subject'" in client.post("/decide", json={"text": "hello"}).json()["detail"]
    assert [*load("records").columns_.values()] == ["text", "text", "category", "date", "number"]


@pytest.mark.parametrize("names", [(-1, 0), (True, False), (2**60 + 1, 3), ("\0<b>", "\ud800=1")])
def test_labels_come_back_as_given(names):
    def post(path, content):  # the client's own JSON is UTF-8, which has no lone surrogates
        return client.post(path, content=json.dumps(content)).json()

    texts = "red \ud800 stop\0", "green <i>go</i>"
    with serving() as client:
        post("/labels", [{"text": a, "label": b} for a, b in zip(texts, names, strict=True)])
        post("/labels", {"text": texts[0], "label": str(names[0])})
        post("/decide", {"text": texts[0]})
    with serving() as client:
        assert client.read("/status")["n_classes"] == 2
        assert client.read("/questions")[0]["text"] == texts[0]
        served = post("/decide", [{"text": text} for text in texts])
    assert [repr(item["label"]) for item in served] == [*map(repr, names)]


def test_an_id_of_the_senders_own_makes_a_retry_safe():
    with serving() as client:
        label = {"id": "ticket/17", "text": "late", "label": "a"}
        results = client.label([label, label, label | {"label": "b"}])
        assert [item["result"] for item in results] == ["learned", "unchanged", "corrected"]
        assert client.post("/labels", json=label | {"text": "other"}).status_code == 409
        assert (client.n_learned, client.decide({"text": "late"})["label"]) == (1, "b")
        client.undo("ticket/17")
        assert (client.n_learned, client.delete("/labels/ticket/17").status_code) == (0, 404)


def test_a_clients_own_id_keeps_its_decision_and_takes_its_label():
    TextClassifier().fit(*columns(TICKETS[:50])).save("m")
    ticket = {"id": "ZD-1/a", "text": "my parcel is late"}
    with serving() as client:
        first, again, other = client.decide([ticket, ticket, {"id": 7, "text": "hello"}])
        client.label(TICKETS[50:100])
        assert first == again == client.decide(ticket) and (first["id"], other["id"]) == (
            "ZD-1/a",
            "7",
        )
        name = crash()
    with serving(name) as client:
        assert client.decide(ticket) == first
        assert sorted(item["id"] for item in client.read("/questions")) == ["7", "ZD-1/a"]
        clash = [{"id": "new", "text": "a"}, ticket | {"text": "another"}]
        assert client.post("/decide", json=clash).status_code == 409
        assert client.post("/decide", json={"id": "", "text": "a"}).status_code == 422
        assert client.label({"id": "ZD-1/a", "label": "bug"})["result"] == "learned"
        client.label({"id": "labelled first", "text": "it crashed", "label": "bug"})
        assert not client.decide({"id": "labelled first", "text": "it crashed"})["ask"]
        assert [item["id"] for item in client.read("/questions")] == ["7"]
        assert client.read("/status")["n_decided"] <= 3


def test_a_label_finds_its_class_by_another_spelling_or_a_former_name():
    with serving() as client:
        client.label([{"text": "money back", "label": "refund"}, {"text": "late", "label": "post"}])
    assert main(["model", "m", "--rename", "post=parcels"]) == 0
    assert main(["model", "m", "--rename", "parcels=delivery"]) == 0
    with serving() as client:
        client.label(
            [{"text": f"a {name}", "label": name} for name in ("Refund ", "post", "PARCELS")]
        )
    assert load("m")._class_sizes() == {"delivery": 3, "refund": 2}


def test_a_fixed_list_of_classes_refuses_any_other(folder):
    (folder / "classes.txt").write_text("refund\nDelivery\n")
    with serving("m --classes classes.txt") as client:
        client.decide({"text": "hello"})
        labels = [{"text": "late", "label": "delivery"}, {"text": "oops", "label": "refnud"}]
        refusal = client.post("/labels", json=labels)
        assert refusal.status_code == 422 and "'refund', 'Delivery'" in refusal.json()["detail"]
        client.label(labels[0])
        assert client.call("POST", "/review/seat/a")["classes"] == ["refund", "Delivery"]
    assert load("m").classes_.tolist() == ["Delivery"]


def test_questions_are_ranked_by_the_present_uncertainty():
    with serving() as client:
        client.decide(bare(TICKETS[200:260]))  # all alike to a model that knows nothing
        client.label(TICKETS[:200])
        served = client.read("/questions")
        firsts = {item["text"]: item["confidence"] for item in served}
        assert len(served) == 60 and [*firsts.values()] == sorted(firsts.values())
        assert served[0]["confidence"] < 0.7 < served[30]["confidence"]
        assert client.read("/questions?limit=3") == served[:3]


def test_people_who_answer_only_the_head_of_the_queue_still_earn_the_model_trust(monkeypatch):
    monkeypatch.setattr(decision_store, "_now", lambda: 10**15)  # the draws depend on the ids
    truth, rng = {row["text"]: row["label"] for row in TICKETS}, np.random.default_rng(0)
    with serving("m --max-error 0.1") as client:
        for _ in range(26):
            client.decide(bare(rng.choice(TICKETS, 120)))
            head = client.read("/questions?limit=10")
            client.label([{"id": item["id"], "label": truth[item["text"]]} for item in head])
        assert [item["asked"] for item in head].count("drawn") == 4
        served = zip(client.decide(bare(TICKETS)), TICKETS, strict=True)
    are_wrong = [item["label"] != row["label"] for item, row in served if not item["abstain"]]
    assert len(are_wrong) > len(TICKETS) / 2 and np.mean(are_wrong) <= 0.1


def n_rows(table):
    with closing(sqlite3.connect("m.sqlite")) as database:
        return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_the_oldest_decisions_expire_but_not_one_that_a_reviewer_has():
    TextClassifier(budget=0.5).fit(*columns(TICKETS)).save("m")
    with serving("m --max-questions 50") as client:
        first = client.decide(bare(TICKETS[:10]))
        held = client.call("POST", "/review/seat/a")["question"]["id"]
        for start in range(0, 320, 5):
            last = client.decide(bare(TICKETS[start : start + 5]))
            assert max(n_rows("questions") - 1, n_rows("decisions")) <= 50
        assert min(n_rows("questions"), n_rows("decisions")) >= 40
        for item in first + last:
            response = client.post("/labels", json={"id": item["id"], "label": "bug"})
            assert response.status_code == (200 if item in last or item["id"] == held else 404)
        gone = next(item for item in first if item["id"] != held)
        client.label({"id": gone["id"], "text": "it crashed", "label": "bug"})


def test_decisions_expire_by_size_and_by_age(monkeypatch):
    monkeypatch.setattr(decision_store, "_MAX_TABLE_BYTES", 100_000)
    with serving() as client:
        for _ in range(30):
            client.decide({"text": "word " * 2000})
        assert 8 <= n_rows("questions") <= 10
    now = time.time_ns() // 1000
    for days, left in (29, 1), (31, 0):
        monkeypatch.setattr(decision_store, "_now", lambda days=days: now + days * 86_400 * 10**6)
        with serving() as client:
            assert len(client.read("/questions?limit=1")) == left


def test_an_encoder_and_descriptions(tiny_encoder, folder):
    (folder / "classes.txt").write_text("delivery: parcel late\nbilling: charged\nbug\nlogin\n")
    with serving(f"m --encoder {tiny_encoder} --classes classes.txt") as client:
        assert client.decide({"text": "parcel late"})["label"] == "delivery"
        ids = client.answer(TICKETS[:30])
    with serving() as client:
        client.label({"id": ids[0], "label": "other"})
        client.label({"id": ids[0], "label": TICKETS[0]["label"]})
        why = client.call("POST", "/review/seat/a")["question"]["why"]
        assert (client.n_learned, len(why["examples"])) == (30, 3)
    assert "other" not in load("m").classes_ and load("m").encoder == tiny_encoder


def item_schema(document, body):
    """The schema of a request's or response's one item, or of each item in its list."""
    schema = body["content"]["application/json"]["schema"]
    reference = schema.get("items") or schema.get("anyOf", [schema])[0]
    return document["components"]["schemas"][reference["$ref"].rpartition("/")[2]]


def test_health_metrics_and_schema():
    with serving("m --max-error 5%") as client:
        client.answer(TICKETS[:7])
        assert client.read("/health") == {"status": "ok"}
        lines = client.get("/metrics").text.splitlines()
        values = {name: float(n) for name, n in (line.split() for line in lines if line[0] != "#")}
        assert (values["cautious_learned"], values["cautious_max_error"]) == (7, 0.05)
        assert len(lines) == 3 * len(values)
        document = client.read("/openapi.json")
        served = {
            ("/decide", "post"): client.decide({"text": "hello"}),
            ("/questions", "get"): client.read("/questions")[0],
            ("/status", "get"): client.read("/status"),
            ("/labels", "post"): client.label({"text": "hello", "label": "a"}),
        }
    for (path, method), content in served.items():
        schema = item_schema(document, document["paths"][path][method]["responses"]["200"])
        assert schema["properties"].keys() - {"source", "teacher"} == content.keys()
    label = item_schema(document, document["paths"]["/labels"]["post"]["requestBody"])
    assert (label["properties"].keys(), label["required"]) == (
        {"id", "label", "volunteered", "annotator"},
        ["label"],
    )
    assert label["maxProperties"] == 1000 and label["additionalProperties"]
    references = re.findall(r'"\$ref": "#/components/schemas/(.*?)"', json.dumps(document))
    assert {"TextBody", "RecordBody"} <= {*references} <= document["components"]["schemas"].keys()
