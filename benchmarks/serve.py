"""`cautious serve` on Banking77, as a process on the loopback. It needs Linux.

python -m benchmarks.serve --data FOLDER [rates] [saving] [corrections] [kills] [flood]
"""

import json
import selectors
import socket
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path

import numpy as np

from cautious import TextClassifier
from tests.serve.processes import RESTLESS, Ledger, Running, running

from .datasets import read_texts
from .report import Targets, print_table, run_parts
from .timing import in_turn

N_CLIENTS = 8
BATCH = 100
#: The command, with a bare FastAPI application beside it in the same server.
WITH_EMPTY = """
import sys, time, fastapi, cautious.cli, cautious.cli._serve as command
bare, create_app = fastapi.FastAPI(), command.create_app

@bare.post("/bare/empty")
async def empty():
    return {}

@bare.get("/bare/clock")
async def clock():
    return time.process_time()

def both(*parts):
    service = create_app(*parts)
    async def app(scope, receive, send):
        await (bare if scope.get("path", "").startswith("/bare") else service)(scope, receive, send)
    return app

command.create_app = both
sys.exit(cautious.cli.main())
"""
WITHOUT_SPEEDUPS = "import sys; sys.modules.update(httptools=None, uvloop=None)"


def labelled(data: Path, split: str, name: str = "banking77") -> list[tuple[str, str]]:
    corpus = read_texts(data, name, split).shuffled(0)
    return [(text, labels[0]) for text, labels in zip(corpus.X, corpus.y, strict=True)]


@contextmanager
def fitted(rows: Sequence[tuple[str, str]]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        model = TextClassifier(max_error=0.05, random_state=0).fit(*zip(*rows, strict=True))
        path = Path(folder, "model")
        model.save(path)
        yield path


def posts(path: str, contents: Sequence[object]) -> Iterator[bytes]:
    """Return an endless cycle of encoded POST requests, one for each content."""
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    bodies = map(json.dumps, contents)
    return cycle([f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode() for body in bodies])


def decisions(data: Path, batch: int = 1, path: str = "/decide") -> Iterator[bytes]:
    items = [{"text": text} for text, _ in labelled(data, "test")]
    batches = [items[start : start + batch] for start in range(0, len(items) - batch, batch)]
    return posts(path, batches if batch > 1 else items)


def load(service: Running, requests: Iterator[bytes], n: int) -> list[float]:
    """Send `n` requests over raw sockets, and return each one's seconds.

    Python's HTTP client would be slower than the server.
    """
    latencies: list[float] = []

    def send(client: socket.socket) -> None:
        sent[client] = time.perf_counter(), bytearray()
        client.sendall(next(requests))

    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        sent = {}
        for _ in range(N_CLIENTS):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", service.port)))
            selector.register(client, selectors.EVENT_READ)
            send(client)
        while len(latencies) < n:
            for key, _ in selector.select():
                start, response = sent[key.fileobj]
                response += key.fileobj.recv(2**16)
                if not response.startswith(b"HTTP/1.1 200"):
                    raise RuntimeError(f"the service responded with {response!r}")
                head, _, body = response.partition(b"\r\n\r\n")
                if body and b"content-length: %d\r\n" % len(body) in head + b"\r\n":
                    latencies.append(time.perf_counter() - start)
                    if len(latencies) + N_CLIENTS <= n:
                        send(key.fileobj)
    return latencies


def rates(data: Path, targets: Targets) -> None:
    """Texts for each second of the server's processor time, and of the clock's."""
    jobs = [
        (decisions(data, path="/bare/empty"), 3000, 1),
        (decisions(data), 3000, 1),
        (decisions(data, BATCH), 200, BATCH),
    ]
    servers = {"uvicorn": WITHOUT_SPEEDUPS + WITH_EMPTY}
    rows = []
    if find_spec("httptools") and find_spec("uvloop"):
        servers["with httptools and uvloop"] = WITH_EMPTY
    for name, script in servers.items():
        with fitted(labelled(data, "train")) as path, running(path, script=script) as service:

            def clocks() -> np.ndarray:
                return np.array([service.call("GET", "/bare/clock"), time.perf_counter()])

            def rate(requests: Iterator[bytes], n: int, size: int) -> np.ndarray:
                start = clocks()
                load(service, requests, n)
                return n * size / (clocks() - start)

            rounds = np.array([[rate(*job) for job in jobs] for _ in range(8)])[1:]
        for column, clock in enumerate(("processor", "clock")):
            empty, single, batch = rounds[:, :, column].T
            single_over_empty = np.median(single / empty)
            batch_over_single = np.median(batch / single)
            speeds = (f"{np.median(values):,.0f}" for values in (empty, single, batch))
            ratios = f"{single_over_empty:.2f}", f"{batch_over_single:.2f}"
            rows.append([name, clock, *speeds, *ratios])
            if clock == "processor":
                targets.at_least(f"{name}: single over empty", single_over_empty, 0.7)
                targets.at_least(f"{name}: batch over single", batch_over_single, 10)
    header = ["", "Time", "Empty", "Single", "Batch", "Single / empty", "Batch / single"]
    print_table("Texts a second", header, rows)


def saving(data: Path, targets: Targets) -> None:
    """One request in ten is a label, so it is saved every thousand of those."""
    rows = []
    for name in "banking77", "20newsgroups":
        train = labelled(data, "train", name)
        labels = posts("/labels", [{"text": text, "label": label} for text, label in train])
        texts = decisions(data)
        mixed = (next(labels if i % 10 == 0 else texts) for i in range(10**9))
        with fitted(train) as path, running(path) as service:
            saves = {path.stat().st_mtime_ns}
            latencies = []
            for _ in range(60):
                latencies += load(service, mixed, 1000)
                saves.add(path.stat().st_mtime_ns)
            figures = [round(path.stat().st_size / 1e6), len(latencies), len(saves) - 1]
        rows.append([name, *figures, *(1e3 * np.quantile(latencies, [0.5, 0.99, 1])).round(1)])
        if name == "banking77":
            targets.at_most("slowest request, in ms", 1e3 * max(latencies), 100)
            targets.at_least("saves meanwhile", len(saves) - 1, 3)
    header = ["", "File, MB", "Requests", "Saves", "Median", "99%", "Slowest"]
    print_table("Latency, in ms", header, rows)


def corrections(data: Path, targets: Targets) -> None:
    """From the request until the model has relearned."""
    items = [{"text": text, "label": label} for text, label in labelled(data, "train")]
    with tempfile.TemporaryDirectory() as folder, running(Path(folder, "model")) as service:
        parts = (items[start : start + BATCH] for start in range(0, len(items), BATCH))
        ids = [result["id"] for part in parts for result in service.call("POST", "/labels", part)]
        time.sleep(2)  # for the checkpoint to catch up
        times = in_turn(
            lambda: service.call("DELETE", f"/labels/{ids.pop()}"),
            lambda: service.call("DELETE", f"/labels/{ids.pop(0)}"),
            runs=5,
        )
    print_table("Seconds to take a label back", ["The latest", "The first"], [np.round(times, 2)])


def kills(data: Path, targets: Targets) -> None:
    train = labelled(data, "train")
    ledger = Ledger(train[2000:])
    with fitted(train[:2000]) as path:
        for n_left in range(50, -1, -1):
            with running(path, script=RESTLESS) as service:
                ledger.audit(service, n_before=2000)
                if n_left:
                    ledger.kill_under_load(service, N_CLIENTS, longest=1)
    row = [50, ledger.n_acknowledged, ledger.n_lost, ledger.n_doubled]
    print_table("Kills", ["Kills", "Labels acknowledged", "Lost", "Doubled"], [row])
    targets.at_most("labels lost or doubled", ledger.n_lost + ledger.n_doubled, 0)


def flood(data: Path, targets: Targets) -> None:
    """A million decisions, and no label."""
    requests = decisions(data, BATCH)
    sizes = []
    with fitted(labelled(data, "train")) as path, running(path) as service:
        for _ in range(10):
            load(service, requests, 100_000 // BATCH)
            status = Path(f"/proc/{service.process.pid}/status").read_text()
            memory = int(status.partition("VmRSS:")[2].split()[0]) * 1024
            sizes.append(
                [memory, sum(file.stat().st_size for file in path.parent.glob("*.sqlite*"))]
            )
        assert service.call("GET", "/status")["n_decided"] == 10**6
    rows = [[f"{(i + 1) * 100_000:,}", *np.round(np.array(sizes[i]) / 1e6, 1)] for i in (0, 4, 9)]
    print_table("Megabytes", ["Decisions", "Memory", "Database"], rows)
    for name, growth in zip(("memory", "database"), np.divide(sizes[-1], sizes[0]), strict=True):
        targets.at_most(f"{name}, at a million over at 100,000", growth, 1.1)


if __name__ == "__main__":
    run_parts(__doc__, rates, saving, corrections, kills, flood)
