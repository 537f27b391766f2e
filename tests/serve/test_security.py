"""It is closed by default, and bad requests get an error that names the cause."""

import json
import re
import subprocess
import sys

import pytest

from cautious._serve.schemas import MAX_BODY_BYTES, MAX_ITEMS
from cautious.cli import main

from .conftest import TICKETS, serving

OPEN = "/", "/health", "/openapi.json", "/page/main.js"
CLOSED = [
    *(f"GET /{path}" for path in ("questions", "status", "metrics", "export", "nowhere")),
    *(f"GET /review/{path}" for path in ("overview", "groups", "suspects")),
    *("POST /decide", "POST /labels", "POST /review/seat/a", "DELETE /labels/a"),
]


def test_the_token(monkeypatch, capsys):
    monkeypatch.setenv("CAUTIOUS_TOKEN", "s3cret")
    with serving() as client:
        assert [client.get(path).status_code for path in OPEN] == [200] * len(OPEN)
        for route in CLOSED:
            for given in None, b"Bearer s3cre", b"Bearer s3cret2", b"Basic s3cret", b"Bearer \xe9":
                headers = {"Authorization": given} if given else {}
                response = client.request(*route.split(), json=TICKETS[0], headers=headers)
                assert response.status_code == 401, route
                assert response.headers["www-authenticate"] == "Bearer"
        assert client.get("/status?token=s3cret").status_code == 401
        client.headers["Authorization"] = "bearer s3cret"
        assert client.n_learned == 0
    assert "s3cre" not in "".join(capsys.readouterr())


@pytest.mark.parametrize("flags", ["--host 0.0.0.0", "--host=", "--allow-host review.example"])
def test_other_machines_need_a_token(flags, capsys, folder):
    assert main(["serve", "m", *flags.split()]) == 1
    assert "set CAUTIOUS_TOKEN" in capsys.readouterr().err and not [*folder.glob("m*")]


def test_another_site_can_neither_read_nor_post():
    with serving() as client:
        for host in "localhost:8000", "[::1]:80", "127.0.0.1":
            headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
            assert client.get("/status", headers=headers).status_code == 200
        for headers in (
            *({"Host": value} for value in ("other.example", "localhost.other.example", "[", "")),
            {"Host": "other.example", "Origin": "http://other.example"},
            *(
                {"Origin": value}
                for value in ("http://other.example", "http://127.0.0.1:9", "null")
            ),
            {"Sec-Fetch-Site": "cross-site"},
        ):
            for route in "GET /questions", "POST /labels", "OPTIONS /labels":
                response = client.request(*route.split(), json=TICKETS[0], headers=headers)
                assert response.status_code == 403, headers
                assert "access-control-allow-origin" not in response.headers
        assert client.n_learned == 0
        assert client.get("/", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200


def test_behind_a_proxy(monkeypatch):
    monkeypatch.setenv("CAUTIOUS_TOKEN", "t")
    with serving("m --allow-host Review.example") as client:
        for host, origin, status in (
            ("review.example", "https://review.example", 200),
            ("127.0.0.1:8000", "https://review.example", 200),
            ("review.example", "https://review.example:9", 403),
            ("other.example", "https://other.example", 403),
        ):
            headers = {"Host": host, "Origin": origin, "Authorization": "Bearer t"}
            assert client.get("/status", headers=headers).status_code == status


def test_the_page_loads_nothing_from_elsewhere():
    with serving() as client:
        page = client.get("/")
        for response in page, client.get("/nowhere"), client.post("/decide"):
            policy = response.headers["content-security-policy"]
            assert "default-src 'none'" in policy and "unsafe" not in policy
        links = re.findall(r'(?:src|href)="([^"#]+)"', page.text)
        assert links and all(client.get(f"/{link}").status_code == 200 for link in links)
        assert client.get("/docs").status_code == client.get("/page/app.py").status_code == 404


BAD = [
    ("/decide", b"{", 400, "not JSON"),
    ("/decide", b"", 400, "not JSON"),
    ("/decide", b'{"text": "\xff"}', 400, "not UTF-8"),
    ("/decide", b'{"text": "a", "n": ' + b"9" * 5000 + b"}", 400, "digits"),
    ("/decide", b"[" * 10**6, 422, "nested too deeply"),
    ("/decide", [[{"text": "a"}]], 422, "nested too deeply"),
    ("/decide", {"text": {"a": 1}}, 422, "'text' is nested"),
    ("/decide", {"text": "a" * MAX_BODY_BYTES}, 413, "4,194,304 bytes"),
    ("/decide", [{"text": "a"}] * (MAX_ITEMS + 1), 413, "limit is 1,000"),
    ("/decide", dict.fromkeys(map(str, range(1001))), 413, "1,001 fields"),
    ("/decide", [{"text": "a"}, {"text": 5}], 422, "item 1: the model reads texts"),
    ("/decide", {}, 422, '"text"'),
    ("/decide", "a", 422, "give an object"),
    ("/decide", {"text": "a", "n": float("nan")}, 422, "NaN"),
    ("/decide", {"text": "a", "n": 10**400}, 422, "over the limit"),
    ("/labels", {"text": "a"}, 422, '"label" is missing'),
    ("/labels", {"label": "a"}, 422, '"id"'),
    ("/labels", {"id": "nope", "label": "a"}, 404, "unknown, or has expired"),
    ("/labels", {"id": "\ud800", "label": "a"}, 422, "printable"),
    ("/labels", {"id": [1], "label": "a"}, 422, '"id" must be'),
    ("/labels", {"text": "a", "label": ["a"]}, 422, "--tags"),
    ("/labels", {"text": "a", "label": "a", "volunteered": 1}, 422, "true or false"),
    *(
        ("/labels", [TICKETS[0], {"text": "a", "label": label}], 422, "item 1: a label must be")
        for label in (" ", 0.5, 2**70, {}, "a" * 1001, float("inf"))
    ),
    ("/labels", [TICKETS[0], {"id": 7, "label": "a"}], 404, "'7'"),
    ("/labels", [{"text": "a", "label": k} for k in range(1000)], 422, "max_memory"),
]


def test_bad_requests_change_nothing():
    with serving("m --max-memory 64K") as client:
        client.label(TICKETS[:2])
        before = client.read("/status")
        for path, body, status, cause in BAD:
            response = client.post(path, content=body if type(body) is bytes else json.dumps(body))
            assert (response.status_code, cause in response.json()["detail"]) == (status, True), (
                response.text
            )
        unsized = (b" " * 2**20 for _ in range(5))
        assert client.post("/decide", content=unsized).status_code == 413
        assert client.post("/labels", data=TICKETS[0]).status_code == 415
        assert client.get("/questions?limit=0").status_code == 422
        assert client.get("/export?rows=pool").status_code == 404
        assert client.read("/status") == before


def test_a_records_fields_keep_their_names_and_order():
    record = {"z": "first", "record": 1.5, "\ud800": None, "text": "hello", "a": True, "n": 10**30}
    with serving() as client:
        body = json.dumps(record | {"label": ["ignored"]})
        id = client.post("/decide", content=body).json()["id"]
        assert json.dumps(client.read("/questions")[0]["record"]) == json.dumps(record)
        body = json.dumps(record | {"id": id, "label": 2.0})
        assert client.post("/labels", content=body).json() == {"id": id, "result": "learned"}


def test_the_extra_is_imported_only_on_use():
    script = (
        "import sys, cautious, cautious.cli as cli, cautious.cli._label\n"
        "assert not {'fastapi', 'uvicorn', 'starlette'} & {*sys.modules}\n"
        "sys.modules['fastapi'] = None\n"
        "sys.exit(cli.main(['serve', 'm']))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 1 and "'serve'; run: pip install fastapi" in done.stderr
