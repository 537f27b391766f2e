"""`cautious serve` on Banking77, as a process on the loopback. It needs Linux.

python -m benchmarks.serve --data FOLDER [PART ...]
"""

import io
import json
import selectors
import shutil
import socket
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, redirect_stderr
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from cautious import TextClassifier
from tests.serve.conftest import Client, serving
from tests.serve.processes import RESTLESS, Ledger, Running, call, running

from .datasets import read_texts
from .report import Targets, print_table, run_parts
from .timing import in_turn

N_CLIENTS = 8
BATCH = 100
TARGET = 0.05


def labelled(data: Path, split: str, name: str = "banking77") -> list[tuple[str, str]]:
    corpus = read_texts(data, name, split).shuffled(0)
    return [(text, labels[0]) for text, labels in zip(corpus.X, corpus.y, strict=True)]


@contextmanager
def fitted(rows: Sequence[tuple[str, str]], max_error: float = TARGET) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        model = TextClassifier(max_error=max_error, random_state=0).fit(*zip(*rows, strict=True))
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


def load(
    service: Running, requests: Iterator[bytes], n: int, n_clients: int = N_CLIENTS
) -> list[float]:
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
        for _ in range(n_clients):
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
                    if len(latencies) + n_clients <= n:
                        send(key.fileobj)
    return latencies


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


def decided(client: Client, rows: Sequence[tuple[str, str]]) -> list[dict[str, Any]]:
    """Return the decisions on some rows, each with its true label under "truth"."""
    found = []
    for start in range(0, len(rows), BATCH):
        part = rows[start : start + BATCH]
        responses = client.decide([{"text": text} for text, _ in part])
        found += [item | {"truth": label} for item, (_, label) in zip(responses, part, strict=True)]
    return found


def coverage_and_error(decisions: Sequence[dict[str, Any]]) -> tuple[float, float]:
    are_wrong = [item["label"] != item["truth"] for item in decisions if not item["abstain"]]
    return len(are_wrong) / len(decisions), float(np.mean(are_wrong or [0]))


@contextmanager
def quietly_serving(line: str) -> Iterator[Client]:
    with redirect_stderr(io.StringIO()), serving(line) as client:
        yield client


def intervals(data: Path, targets: Targets) -> None:
    """A reviewer labels the first 100 of /questions, in 40 runs on other traffic each."""
    train, test = labelled(data, "train"), labelled(data, "test")
    rows = []
    for name, n_labels, target in ("Answers nearly all", None, 0.1), ("Half", 1200, TARGET):
        results = []
        with fitted(train[:n_labels], target) as model:
            for seed in range(40):
                traffic = [test[i] for i in np.random.default_rng(seed).permutation(3000)[:1500]]
                copy = shutil.copy(model, model.with_name(str(seed)))
                with quietly_serving(f"{copy} --seed {seed}") as client:
                    decisions = decided(client, traffic)
                    truth = {item["id"]: item["truth"] for item in decisions}
                    for _ in range(10):
                        ids = [item["id"] for item in client.read("/questions?limit=10")]
                        client.label([{"id": id, "label": truth[id]} for id in ids])
                    status = client.read("/status")
                coverage, error = coverage_and_error(decisions)
                low, high = status["error_interval"]
                is_known = status["error"] is not None
                results.append([coverage, error, low, high, is_known, low <= error <= high])
        figures = 100 * np.mean(results, axis=0)
        rows.append([name, *figures.round(1)])
        targets.at_least(f"{name}: % of intervals that hold", figures[-1], 90)
    header = ["", "% answered", "% wrong", "Low", "High", "% with a figure", "% that hold"]
    print_table("After 100 labels, the means of 40 runs", header, rows)


#: Whether a client posts the label of a decision, given a random number from 0 to 1.
CLIENTS = {
    "No feedback": lambda item, chance: False,
    "Only confirmations": lambda item, chance: item["label"] == item["truth"],
    "Only corrections": lambda item, chance: item["label"] != item["truth"],
    "A random tenth": lambda item, chance: chance < 0.1,
    "All": lambda item, chance: True,
}


def with_feedback(client: Client, traffic: Sequence[tuple[str, str]], posts: Any) -> list[Any]:
    rng = np.random.default_rng(0)
    decisions = []
    for start in range(0, len(traffic), 20):
        decisions += (latest := decided(client, traffic[start : start + 20]))
        chosen = [item for item in latest if posts(item, rng.random())]
        client.label([{"id": item["id"], "label": item["truth"]} for item in chosen])
    return decisions


def feedback(data: Path, targets: Targets) -> None:
    """The figures are of the later half of 6,000 decisions."""
    rows = []
    cases = [("banking77", 1000), ("banking77", 4000), ("20newsgroups", 1000), ("clinc150", 3000)]
    for name, n_labels in cases:
        train = [row for row in labelled(data, "train", name) if row[1] != "oos"]
        figures = []
        with fitted(train[:n_labels]) as model:
            for number, posts in enumerate(CLIENTS.values()):
                with quietly_serving(
                    str(shutil.copy(model, model.with_name(str(number))))
                ) as client:
                    decisions = with_feedback(client, train[n_labels : n_labels + 6000], posts)
                figures.append(coverage_and_error(decisions[3000:]))
        case = f"{name}, {n_labels:,}"
        rows.append([case, *(f"{100 * a:.0f} / {100 * b:.1f}" for a, b in figures)])
        for kind, (coverage, error) in list(zip(CLIENTS, figures, strict=True))[1:]:
            targets.at_most(f"{case}, {kind}: error over target", error / TARGET, 1.3)
            targets.at_least(f"{case}, {kind}: coverage kept", coverage / figures[0][0], 0.9)
    print_table("% answered / % of those wrong, at a 5% target", ["Labels", *CLIENTS], rows)


def from_empty(data: Path, targets: Targets) -> None:
    """A team labels every decision of a new model."""
    with (
        tempfile.TemporaryDirectory() as folder,
        quietly_serving(f"{folder}/m --max-error 5%") as client,
    ):
        decisions = with_feedback(client, labelled(data, "train")[:6000], CLIENTS["All"])
    figures = [
        coverage_and_error(decisions[start : start + 1000]) for start in range(0, 6000, 1000)
    ]
    cells = [f"{100 * coverage:.0f} / {100 * error:.1f}" for coverage, error in figures]
    print_table("% answered / % wrong, in each thousand", [*"123456"], [cells])
    targets.at_least("% answered in the last thousand", 100 * figures[-1][0], 70)


@contextmanager
def steady_traffic(service: Running, data: Path, rate: float) -> Iterator[list[float]]:
    """Post texts at a rate until the block ends. Yields the latencies, which grow meanwhile."""
    latencies: list[float] = []
    stop = threading.Event()

    def post() -> None:
        start = time.perf_counter()
        with service.connect() as connection:
            for text, _ in cycle(labelled(data, "test")):
                if stop.wait(max(start + len(latencies) / rate - time.perf_counter(), 0)):
                    return
                sent = time.perf_counter()
                call(connection, "POST", "/decide", {"text": text})
                latencies.append(time.perf_counter() - sent)

    (thread := threading.Thread(target=post)).start()
    try:
        time.sleep(1)
        yield latencies
    finally:
        stop.set()
        thread.join()


def post_labels(service: Running, rows: Sequence[tuple[str, str]]) -> None:
    items = [{"text": text, "label": label} for text, label in rows]
    for start in range(0, len(items), 1000):
        service.call("POST", "/labels", items[start : start + 1000])


def backup(data: Path, targets: Targets) -> None:
    """The documented backup, under 500 requests a second."""
    train = labelled(data, "train")
    test = [{"text": text} for text, _ in labelled(data, "test")[:1000]]
    answers = []
    with fitted(train[:2000]) as path:
        with running(path) as service:
            post_labels(service, train[2000:])
            with steady_traffic(service, data, 500) as latencies:
                start = time.perf_counter()
                with closing(sqlite3.connect(f"{path}.sqlite")) as database:
                    database.execute("VACUUM INTO ?", (f"{path}-copy.sqlite",))
                seconds = time.perf_counter() - start
            answers.append(service.call("POST", "/decide", test))
        with running(f"{path}-copy") as service:
            answers.append(service.call("POST", "/decide", test))
    same = [
        np.mean([a[key] == b[key] for a, b in zip(*answers, strict=True)]) * 100
        for key in ("label", "confidence", "abstain")
    ]
    header = ["Seconds", "Slowest request, ms", "% same label", "Confidence", "Abstention"]
    print_table("A backup", header, [np.round([seconds, 1e3 * max(latencies), *same], 2)])
    targets.at_least("% of the restored model's labels and confidences equal", min(same[:2]), 100)


def erasure(data: Path, targets: Targets) -> None:
    """The first of 100,000 labels is erased, under 100 requests a second."""
    train, secret = labelled(data, "train"), "my card is 4929-1234-5678"
    rows = [(f"{text} {n}", label) for n in range(10) for text, label in train][:100_000]
    with tempfile.TemporaryDirectory() as folder, running(Path(folder, "model")) as service:
        post_labels(service, [(secret, train[0][1]), *rows])
        start = time.perf_counter()
        [record] = service.call("GET", "/records?contains=4929-1234")
        searching = time.perf_counter() - start
        with steady_traffic(service, data, 100) as latencies:
            start = time.perf_counter()
            service.call("DELETE", f"/records/{record['id']}")
            erasing = time.perf_counter() - start
        files = [path for path in Path(folder).rglob("*") if path.is_file()]
        n_holding = sum(secret.encode() in path.read_bytes() for path in files)
    figures = [searching, erasing, len(latencies), *(1e3 * np.quantile(latencies, [0.5, 1]))]
    header = ["Seconds to find", "To erase", "Requests meanwhile", "Median, ms", "Slowest"]
    print_table("Erasing one text", header, [np.round(figures, 1)])
    targets.at_most("files that still hold it", n_holding, 0)
    targets.at_most("slowest request meanwhile, in ms", 1e3 * max(latencies), 500)


if __name__ == "__main__":
    run_parts(
        __doc__,
        saving,
        corrections,
        kills,
        flood,
        intervals,
        feedback,
        from_empty,
        backup,
        erasure,
    )
