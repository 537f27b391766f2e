import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ..cli.conftest import run  # noqa: F401 (a fixture)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        row = json.loads(request["messages"][-1]["content"])
        text = row.get("text", row.get("body"))
        with server.lock:
            server.requests.append(request | {"key": self.headers["authorization"], "row": text})
            server.n_open += 1
            server.most_open = max(server.most_open, server.n_open)
        status, body = server.fault(text, request) or (200, None)
        if body is None:
            body = completion(json.dumps({"label": server.answers[text]}))
            server.answered.append(text)
        with server.lock:
            server.n_open -= 1
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body.encode())))
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def completion(content):
    usage = {"prompt_tokens": 20, "completion_tokens": 3}
    return json.dumps({"choices": [{"message": {"content": content}}], "usage": usage})


class Mock(ThreadingHTTPServer):
    """Replays `answers`. `fault` may wait, or return a status and a body to send instead."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answers = {}
        self.fault = lambda text, request: None
        self.requests = []
        self.answered = []
        self.lock = threading.Lock()
        self.n_open = self.most_open = 0

    def handle_error(self, *_):
        """A client that has timed out, or been killed, leaves a broken pipe."""


@pytest.fixture
def server(monkeypatch):
    pytest.importorskip("openai")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Mock() as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        yield mock
        mock.shutdown()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
