"""Serving a model of events. The library, given the same rows and verdicts, is the reference."""

import csv
import http.client
import json
import random
import re
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import pytest

from cautious import EventClassifier, TextClassifier, load
from cautious._active.store import manager
from cautious._serve import event_service
from cautious.cli import main

from .conftest import TICKETS, columns, crash, rows_of, serving
from .processes import RESTLESS, call, running
from .test_api import item_schema
from .test_storage import opened, until  # noqa: F401

FIELDS = "time", "card", "device", "ip", "merchant", "category", "memo"
PAYMENTS = [
    {"id": row["id"], "amount": float(row["amount"])} | {name: row[name] or None for name in FIELDS}
    for row in rows_of("payments.csv")
]
FRAUD_IDS = {row["id"] for row in rows_of("chargebacks.csv")}
PAST, NEW = PAYMENTS[:4000], PAYMENTS[4000:]


def record(payment):
    return {name: value for name, value in payment.items() if name != "id"}


def verdict(payment):
    return {"id": payment["id"], "label": "fraud" if payment["id"] in FRAUD_IDS else "ok"}


@cache
def _fitted():
    keys = ["card", "device", "ip", "merchant"]
    model = EventClassifier(time="time", keys=keys, max_miss={"fraud": 0.3}, random_state=0)
    model.fit(list(map(record, PAST)), [verdict(payment)["label"] for payment in PAST])
    model.save("fitted")
    return Path("fitted").read_bytes()


def save_model(name="m"):
    Path(name).write_bytes(_fitted())
    return load(name)


@pytest.fixture
def reference(folder):
    """The model in the file "m"."""
    return save_model()


def arrive(model, payments):
    """Each payment's probability of fraud, by the library."""
    risks = []
    for payment in payments:
        decision = model.decide(record(payment))
        risks.append(decision.scores[decision.classes.index("fraud")])
        model.add(payment["id"], record(payment))
    return risks


def risks(decisions):
    return [decision["risk"] for decision in decisions]


def refusal(client, method, path, content=None):
    response = client.request(method, path, json=content)
    return f"{response.status_code} {response.json()['detail']}"


def test_each_row_sees_those_before_it_singly_or_in_a_batch(reference):
    alone = risks_alone(reference, NEW[:300])
    with serving() as client:
        decisions = [*map(client.decide, NEW[:100]), *client.decide(NEW[100:300])]
    assert [decision["id"] for decision in decisions] == [payment["id"] for payment in NEW[:300]]
    assert risks(decisions) == arrive(reference, NEW[:300]) != alone
    assert arrive(load("m"), NEW[300:400]) == arrive(reference, NEW[300:400])


def risks_alone(model, payments):
    return [model.decide(record(payment)).scores[0] for payment in payments]


def test_a_retry_gets_the_same_decision_and_adds_nothing(reference):
    with serving("m --max-questions 5") as client:
        first = [*map(client.decide, NEW[:100])]
        assert client.decide(NEW[:100]) == first
    with serving() as client:
        *again, new, repeated = client.decide([*NEW[:100], NEW[100], NEW[100]])
        assert (again, new) == (first, repeated)
        other = NEW[0] | {"amount": 1}
        assert refusal(client, "POST", "/decide", [NEW[101], other]).startswith("409 the id")
        assert client.read("/status")["n_decided"] == 101
        assert risks(client.decide(NEW[101:300])) == arrive(reference, NEW[:300])[101:]
        own_id = client.decide(record(NEW[300]))["id"]
        assert client.label({"id": own_id, "label": "ok"})["result"] == "learned"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"time": None}, "no time"),
        ({"time": ""}, "time"),
        ({"time": "soon"}, "soon"),
        ({"time": "2025-04-01T00:00:00+02:00"}, "zone"),
        ({"time": True}, "time"),
        ({"time": "2205-04-01"}, "more than a year from now"),
        ({"amount": "much"}, "amount"),
        ({"memo": ["c1"]}, "nested"),
    ],
)
def test_a_bad_record_is_refused_and_changes_nothing(reference, change, cause):
    with serving() as client:
        assert re.match(f"422 .*{cause}", refusal(client, "POST", "/decide", NEW[50] | change))
        problem = refusal(client, "POST", "/decide", [*NEW[:50], NEW[50] | change])
        assert re.match(f"422 item 50: .*{cause}", problem)
        assert client.read("/records") == client.read("/questions") == []
        assert risks(client.decide(NEW[:100])) == arrive(reference, NEW[:100])


def give_and_change_verdicts(client, reference):
    """Verdicts, a correction and both kinds of undo, between rows."""
    steps = [
        ([{"id": p["id"], "label": "fraud", "annotator": "ann"} for p in NEW[:40]], None),
        ([{"id": p["id"], "label": "OK ", "annotator": "bo"} for p in NEW[30:60]], None),
        (f"/labels/{NEW[0]['id']}", [(NEW[0], None)]),
        ("/labels?annotator=bo", [(p, "fraud" if p in NEW[:40] else None) for p in NEW[30:60]]),
    ]
    for i, (request, undone) in enumerate(steps):
        payments = NEW[100 * i : 100 * (i + 1)]
        assert risks(client.decide(payments)) == arrive(reference, payments)
        if undone:
            client.call("DELETE", request)
            for payment, label in undone:
                reference.learn(payment["id"], label)
        else:
            client.label(request)
            for item in request:
                reference.learn(item["id"], item["label"].strip().lower())


@pytest.mark.parametrize("ending", ["stop", "kill", "kill after a save", "only the database"])
def test_rows_and_verdicts_are_replayed_in_their_order(reference, ending, monkeypatch):
    if ending == "kill after a save":
        monkeypatch.setattr(manager, "_SAVE_EVERY_SECONDS", 0)
    with serving() as client:
        give_and_change_verdicts(client, reference)
        if ending == "kill after a save":
            until(lambda: load("m")._has_row(NEW[399]["id"]))
            monkeypatch.setattr(manager, "_SAVE_EVERY_SECONDS", 1000)
        assert risks(client.decide(NEW[400:450])) == arrive(reference, NEW[400:450])
        queue = client.read("/questions")
        name = "m" if ending == "stop" else crash()
    if ending == "only the database":
        Path(name).unlink()
    with serving(name) as client:
        assert (client.n_learned, client.read("/questions")) == (39, queue)
        assert risks(client.decide(NEW[450:700])) == arrive(reference, NEW[450:700])
    without_verdicts = arrive(save_model("other"), NEW[:800])[700:]
    assert arrive(load(name), NEW[700:800]) == arrive(reference, NEW[700:800]) != without_verdicts


def test_a_verdict_is_taken_long_after_the_queue_has_let_go(reference):
    reference.add("early", record(NEW[0]))
    reference.save("m")
    with serving() as client:
        decisions = client.decide(NEW[1:200])
    cleared = next(decision["id"] for decision in decisions if not decision["ask"])
    asked = next(decision["id"] for decision in decisions if decision["ask"])
    with serving("m --max-age 1e-9") as client:
        until(lambda: client.read("/status")["queue"] == 0)
        results = client.label([{"id": id, "label": "fraud"} for id in (cleared, asked, "early")])
        assert {item["result"] for item in results} == {"learned"}
        exported = [*map(json.loads, client.get("/export?format=jsonl").text.splitlines())]
        assert [row["label_source"] for row in exported] == ["reported", "asked", "volunteered"]
        assert exported[0]["card"] == next(p["card"] for p in NEW if p["id"] == cleared)
        assert refusal(client, "POST", "/decide", NEW[1] | {"id": "early"}).startswith("409")
        assert client.decide(NEW[0] | {"id": "early"})["ask"] is False
        client.call("DELETE", "/records/early")
    Path("m").unlink()
    with serving() as client:
        assert refusal(client, "POST", "/labels", {"id": "early", "label": "ok"}).startswith("404")


def test_a_model_that_the_command_saved_is_served_with_its_ids():
    line = "nodes payments.csv --time time --key card,device,ip,merchant --save m -o scored.csv"
    assert main(line.split()) == 0
    scored = {row["id"]: row for row in csv.DictReader(Path("scored.csv").read_text().splitlines())}
    with serving() as client:
        assert client.label(verdict(PAYMENTS[-1]))["result"] == "learned"
        *decisions, last = client.decide(PAYMENTS[-20:])
        assert all(decision["ask"] for decision in decisions) and not last["ask"]
        for decision in decisions:
            wanted = float(scored[decision["id"]]["confidence"])
            assert decision["confidence"] == pytest.approx(wanted, abs=1e-3)
        client.call("DELETE", f"/records/{PAYMENTS[-100]['id']}")
    assert load("m")._history_size()[0] == len(PAYMENTS) - 1


def test_cases_are_ranked_by_risk_and_keep_their_reasons(reference):
    wanted = {}
    for payment in NEW[:90]:
        [explanation] = reference._explain_each([record(payment)], [0], 3, towards="fraud")
        evidence = [{"text": e.text, "weight": e.weight} for e in explanation.evidence]
        wanted[payment["id"]] = *arrive(reference, [payment]), evidence
    with serving() as client:
        decisions = client.decide(NEW[:90])
        assert all(d["ask"] for d in decisions if d["abstain"] or d["label"] == "fraud")
        queue = client.read("/questions")
        asked = sorted((d for d in decisions if d["ask"]), key=lambda d: -d["risk"])
        assert [case["id"] for case in queue] == [decision["id"] for decision in asked]
        assert all((case["risk"], case["evidence"]) == wanted[case["id"]] for case in queue)
        assert queue[0]["evidence"]
        client.label([{"id": payment["id"], "label": "fraud"} for payment in NEW[:90]])
        assert client.read("/questions") == []
        client.call("DELETE", "/labels?since=2000-01-01")
        assert client.read("/questions") == queue


@pytest.mark.parametrize(
    ("max_miss", "wanted"),
    [
        (None, ["fraud"]),
        (0.1, ["fraud"]),
        ({"ok": 0.1}, ["ok"]),
        ({"ok": 0.1, "fraud": 0.2}, ["ok"]),
        ({"ok": 0.1, "fraud": 0.1}, ["fraud"]),
    ],
)
def test_which_class_is_the_risk(reference, max_miss, wanted):
    assert event_service.risky_classes(reference.set_params(max_miss=max_miss)) == wanted


def test_chargebacks_alone_say_nothing_of_the_error(reference):
    with serving() as client:
        client.decide(NEW[:1000])
        client.label([verdict(payment) for payment in NEW[:1000] if payment["id"] in FRAUD_IDS])
        status = client.read("/status")
    assert status["n_learned"] > 15
    assert (status["error"], status["n_samples"]) == (None, 0)


def test_the_error_is_that_of_the_drawn_answers(reference):
    def truth(id):
        return "fraud" if int(id[1:]) % 5 == 0 else "ok"

    with serving() as client:
        decisions = {d["id"]: d for d in client.decide(NEW[:1000]) + client.decide(NEW[1000:])}
        head = [case["id"] for case in client.read("/questions?limit=150")]
        client.label([{"id": id, "label": truth(id)} for id in head])
        exported = map(json.loads, client.get("/export?format=jsonl").text.splitlines())
        drawn = [row["id"] for row in exported if row["label_source"] == "drawn"]
        status = client.read("/status")
    assert not any(decisions[id]["abstain"] for id in drawn)
    weights = {id: 10 if decisions[id]["label"] == "ok" else 1 for id in drawn}
    wrong = sum(weights[id] for id in drawn if decisions[id]["label"] != truth(id))
    assert status["error"] == pytest.approx(wrong / sum(weights.values()))
    assert 60 <= status["n_samples"] == len(drawn) < 150
    cleared = [d["ask"] for d in decisions.values() if not d["abstain"] and d["label"] == "ok"]
    assert sum(cleared) / len(cleared) == pytest.approx(0.1, abs=0.04)


def test_a_skipped_draw_counts_as_unknown_until_it_is_erased(reference):
    with serving("m --max-questions 200") as client:
        client.decide(NEW[:1000])
        drawn = [case["id"] for case in client.read("/questions") if case["asked"] == "drawn"]
        client.call("POST", f"/review/seat/a?skip={drawn[0]}")
        client.label(
            [
                {"id": case["id"], "label": "ok"}
                for case in client.read("/questions")
                if case["id"] != drawn[0]
            ]
        )
        client.call("DELETE", "/review/seat/a")
        _, high = client.read("/status")["error_interval"]
        for start in range(1000, 2000, 500):  # which pushes its question out of the queue
            client.decide(NEW[start : start + 500])
        assert drawn[0] not in [case["id"] for case in client.read("/questions")]
        client.call("DELETE", f"/records/{drawn[0]}")
        assert client.read("/status")["error_interval"][1] < high
        assert files_with(drawn[0]) == []


def files_with(text):
    return [path.name for path in Path().glob("m*") if text.encode() in path.read_bytes()]


@pytest.mark.parametrize("by_command", [False, True])
def test_an_erased_event_is_in_no_file(reference, by_command, capsys):
    secret = NEW[50] | {"id": "private-id", "card": "private-card", "memo": "private memo"}
    with serving() as client:
        client.decide([*NEW[:50], secret, *NEW[51:100]])
        client.label({"id": "private-id", "label": "fraud", "annotator": "ann"})
    assert "m.sqlite" in files_with("private") and load("m")._has_row("private-id")
    if by_command:
        assert main(["labels", "m", "--contains", "PRIVATE-card"]) == 0
        assert "private-id,fraud,ann" in capsys.readouterr().out
        assert main(["labels", "m", "--erase", "private-id"]) == 0
        assert files_with("private") == []
    with serving() as client:
        if not by_command:
            [found] = client.read("/records?contains=PRIVATE-card")
            assert (found["record"], found["label"]) == (record(secret), "fraud")
            assert client.call("DELETE", "/records/private-id")["result"] == "erased"
            assert files_with("private") == [] and not load("m")._has_row("private-id")
        assert client.read("/records?contains=private") == [] and client.n_learned == 0
        assert refusal(client, "DELETE", "/records/private-id").startswith("404")
        arrive(reference, NEW[:50] + NEW[51:100])
        assert risks(client.decide(NEW[100:200])) == pytest.approx(arrive(reference, NEW[100:200]))


def test_a_file_from_before_an_erasure_does_not_bring_the_event_back(reference):
    with serving() as client:
        client.decide(NEW[:10])
    shutil.copy("m", "earlier")
    with serving() as client:
        client.call("DELETE", f"/records/{NEW[3]['id']}")
    shutil.copy("earlier", "m")
    with serving():
        assert [load("m")._has_row(payment["id"]) for payment in NEW[2:5]] == [True, False, True]


@pytest.mark.filterwarnings("ignore:.*disk is full")
def test_a_decision_that_cannot_be_stored_is_not_made(reference, opened):  # noqa: F811
    with serving() as client:
        client.decide(NEW[:50])
        client.portal.call(opened[0].execute, "PRAGMA max_page_count = 1")  # as large as it is
        assert refusal(client, "POST", "/decide", NEW[50:150]).startswith("507")
        client.portal.call(opened[0].execute, "PRAGMA max_page_count = 100000")
        assert client.read("/status")["n_decided"] == 50
        wanted = arrive(reference, NEW[:200])[50:]
        assert risks(client.decide(NEW[50:200])) == pytest.approx(wanted)


def test_what_is_only_for_texts_is_refused(reference):
    with serving() as client:
        client.decide(NEW[0])
        id = NEW[0]["id"]
        for request, wanted in [
            (("POST", "/decide", {"text": "hello"}), "422 the event has no time"),
            (("POST", "/labels", record(NEW[1]) | {"label": "ok"}), '422 a verdict needs the "id"'),
            (("POST", "/labels", NEW[1] | {"label": "ok"}), "404 no event has the id"),
            (("POST", "/labels", {"id": id, "label": "new"}), "422 'new' is not among the classes"),
            (("POST", "/labels", {"id": id, "label": ["ok"]}), '422 "label" is a list'),
            (("GET", "/export?rows=pool"), "404 a pool needs a model of texts"),
            (("GET", "/review/groups"), "404 the search for new classes needs a model of texts"),
            (("GET", "/review/suspects"), "404 the search for suspect labels needs"),
        ]:
            assert refusal(client, *request).startswith(wanted)
        assert client.n_learned == 0


@pytest.mark.parametrize(
    "flags", ["--pool tickets.csv", "--budget 0.1", "--tags", "--classes c", "--max-miss other=0.1"]
)
def test_an_option_that_does_not_apply_makes_no_store(reference, flags):
    with pytest.raises(ValueError, match=flags.split()[0]), serving(f"m {flags}"):
        pass
    assert not Path("m.sqlite").exists()


def test_the_store_is_kept_from_other_models_and_commands(reference, capsys):
    with serving() as client:
        client.decide(NEW[:10])
    Path("empty.jsonl").touch()
    assert main(["labels", "m", "--import", "empty.jsonl"]) != 0
    assert "--import is for texts" in capsys.readouterr().err
    TextClassifier().fit(*columns(TICKETS[:30])).save("m")
    with pytest.raises(ValueError, match="labels of an EventClassifier"), serving():
        pass
    Path("m").unlink()
    assert main(["label", "tickets.csv", "--model", "m"]) != 0
    assert "the store of a model of events" in capsys.readouterr().err
    with serving() as client:
        assert client.read("/status")["n_decided"] == 10


def test_a_model_that_is_fitted_again_takes_up_the_later_events(reference, capsys):
    secret = NEW[10] | {"card": "private-card"}
    payments = [*NEW[:10], secret, *NEW[11:300]]
    with serving() as client:
        decisions = client.decide(payments)
        client.label([{"id": NEW[i]["id"], "label": "fraud"} for i in (5, 250)])
        queue = {case["id"] for case in client.read("/questions")}
    table = PAST + payments[:200]
    reference.fit(list(map(record, table)), [verdict(payment)["label"] for payment in table])
    reference.save("m")
    arrive(reference, NEW[199:300])
    reference.learn(NEW[250]["id"], "fraud")
    with serving() as client:
        assert "given those that follow its own" in capsys.readouterr().err
        assert client.decide(payments) == decisions
        assert {case["id"] for case in client.read("/questions")} == queue
        assert client.label({"id": NEW[6]["id"], "label": "fraud"})["result"] == "learned"
        assert risks(client.decide(NEW[300:400])) == arrive(reference, NEW[300:400])
    Path("m").unlink()
    with serving() as client:
        assert risks(client.decide(NEW[400:500])) == arrive(reference, NEW[400:500])
        assert holds("m", "private-card")
        client.call("DELETE", f"/records/{secret['id']}")
    Path("m").unlink()
    with serving():
        assert not holds("m", "private-card")


def holds(path, text):
    return text in repr(load(path).to_state())


def test_a_model_that_cannot_read_the_stored_events_is_refused(reference):
    with serving() as client:
        client.decide(NEW[0])
    table = [record(payment) | {"time": i} for i, payment in enumerate(PAST)]
    reference.fit(table, [verdict(payment)["label"] for payment in PAST]).save("m")
    with pytest.raises(ValueError, match="cannot read the event 'p04001'"), serving():
        pass


def test_the_status_warns_once_the_labels_are_stale(reference):
    with serving() as client:
        client.decide(NEW[0])
        assert not any("fit again" in warning for warning in client.read("/status")["warnings"])
        client.decide(NEW[1] | {"time": "2026-01-01"})
        assert any("fit again" in warning for warning in client.read("/status")["warnings"])


def test_the_schema_is_that_of_events(reference):
    with serving() as client:
        document = client.read("/openapi.json")
        served = {
            ("/decide", "post"): client.decide(NEW[:50])[0],
            ("/questions", "get"): client.read("/questions")[0],
            ("/status", "get"): client.read("/status"),
        }
        assert "cautious_decisions_total 50\n" in client.get("/metrics").text
    paths, schemas = document["paths"], document["components"]["schemas"]
    for (path, method), content in served.items():
        schema = item_schema(document, paths[path][method]["responses"]["200"])
        assert schema["properties"].keys() - {"source", "teacher"} == content.keys()
    [event] = item_schema(document, paths["/decide"]["post"]["requestBody"])["anyOf"]
    assert event["required"] == ["time"]
    assert schemas["LabelBody"]["required"] == ["id", "label"]
    assert [parameter["name"] for parameter in paths["/export"]["get"]["parameters"]] == ["format"]
    references = set(re.findall(r'"\$ref": "#/components/schemas/(.*?)"', json.dumps(document)))
    assert "TextBody" not in references and references <= schemas.keys()


def test_many_clients_while_the_model_is_saved_and_events_are_erased(reference):
    def work(service, payments):
        with service.connect() as connection:
            for i, payment in enumerate(payments):
                decision = call(connection, "POST", "/decide", payment)
                assert call(connection, "POST", "/decide", payment) == decision
                if i % 5 == 0:
                    call(connection, "POST", "/labels", verdict(payment))
                if i == 20:
                    call(connection, "DELETE", f"/records/{payment['id']}")

    with running("m", script=RESTLESS) as service, ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [service] * 4, [NEW[i:200:4] for i in range(4)]))
    with serving() as client:
        assert (client.read("/status")["n_decided"], client.n_learned) == (196, 36)
    assert load("m")._history_size() == (len(PAST) + 196, len(PAST) + 36)


def test_kills_under_load_lose_and_double_nothing(reference):
    """One client sends rows and verdicts in turn, and after each kill sends the last again."""
    requests = []
    for i, payment in enumerate(NEW[:1500]):
        requests.append(("POST", "/decide", payment))
        if i % 4 == 3:
            requests.append(("POST", "/labels", verdict(NEW[i - 3])))
    responses, rng = [], random.Random(0)

    def send(service, until_request, is_far_enough):
        with service.connect() as connection, suppress(OSError, http.client.HTTPException):
            for request in requests[len(responses) :]:
                responses.append(call(connection, *request))
                if len(responses) >= until_request:
                    is_far_enough.set()

    for until_request in 200, 500, 900, len(requests):
        with running("m", script=RESTLESS) as service, ThreadPoolExecutor(1) as pool:
            job = pool.submit(send, service, until_request, is_far_enough := threading.Event())
            job.add_done_callback(lambda _, event=is_far_enough: event.set())
            is_far_enough.wait(120)
            threading.Event().wait(rng.uniform(0, 0.05))
            service.process.kill()
            job.result()

    for (_, path, content), response in zip(requests, responses, strict=True):
        if path == "/decide":
            assert [response["risk"]] == arrive(reference, [content])
        else:
            reference.learn(content["id"], content["label"])
    with closing(sqlite3.connect("m.sqlite")) as database:
        assert database.execute("SELECT count(*) FROM events").fetchone() == (len(requests),)


def test_numbers_as_times_keys_and_three_classes():
    rows = [{"day": i // 5, "card": i % 40, "amount": 5 + i * i % 7} for i in range(1200)]
    labels = [{0: 1, 1: 2}.get(row["card"] // 4, 0) for row in rows]
    EventClassifier(time="day", keys="card", random_state=0).fit(rows, labels).save("m")
    with serving() as client:
        events = [{"id": card, "day": 240, "card": card, "amount": 6} for card in (30, 1, 5)]
        assert [decision["label"] for decision in client.decide(events)] == [0, 1, 2]
        *risky, last = client.read("/questions")
        assert last["id"] == "30" and min(risks(risky)) > 0.5 > last["risk"]
        card = client.call("POST", "/review/seat/a?want=5")["question"]
        assert card["evidence"]["for"] == "2"
        client.label({"id": 30, "label": "2"})
        assert client.read("/records?limit=1")[0]["label"] == 2
