"""`cautious serve` on Banking77, beside an empty route in the same process. It needs Linux."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path

from benchmarks.report import Targets
from benchmarks.serve import BATCH, N_CLIENTS, decisions, fitted, labelled, load, posts
from tests.serve.processes import Running, running

from .costs import Costs, Work

N_RUNS = 7
N_LABELS = 100  # in each run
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


def _requests(
    service: Running, name: str, requests: Iterator[bytes], n: int, n_clients: int
) -> Work:
    """Return the work of `n` requests, whose time is that of one."""
    return Work(name, partial(load, service, requests, n, n_clients), n)


def _decision_costs(costs: Costs, data: Path, service: Running, clock: Callable[[], float]) -> None:
    empty, single = decisions(data, path="/bare/empty"), decisions(data)
    for n_clients, aim in (N_CLIENTS, 1 / 0.7), (1, None):
        costs.add(
            _requests(service, f"/decide, one text, {n_clients} at once", single, 2000, n_clients),
            _requests(service, "the empty route", empty, 2000, n_clients),
            at_most=aim,
            runs=N_RUNS,
            clock=clock,
        )
    batches = partial(load, service, decisions(data, BATCH), 100)
    costs.add(
        Work(f"/decide, each text of a batch of {BATCH}", batches, 100 * BATCH),
        _requests(service, "/decide, one text", single, 1000, N_CLIENTS),
        at_most=1 / 10,
        runs=N_RUNS,
        clock=clock,
    )


def _other_costs(costs: Costs, data: Path, service: Running, clock: Callable[[], float]) -> None:
    empty = _requests(service, "the empty route", decisions(data, path="/bare/empty"), 500, 1)
    rows = labelled(data, "test")[: N_RUNS * N_LABELS]
    decided = service.call("POST", "/decide", [{"text": text} for text, _ in rows])
    labels = [
        {"id": item["id"], "label": label} for item, (_, label) in zip(decided, rows, strict=True)
    ]
    status = cycle([b"GET /status HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"])
    for name, requests in ("/labels, one by its id", posts("/labels", labels)), ("/status", status):
        costs.add(_requests(service, name, requests, N_LABELS, 1), empty, runs=N_RUNS, clock=clock)


def text_service(data: Path, targets: Targets) -> None:
    costs = Costs(targets)
    servers = {"uvicorn alone": WITHOUT_SPEEDUPS + WITH_EMPTY}
    if find_spec("httptools") and find_spec("uvloop"):
        servers["httptools and uvloop"] = WITH_EMPTY
    for name, script in servers.items():
        with fitted(labelled(data, "train")) as path, running(path, script=script) as service:
            clock = partial(service.call, "GET", "/bare/clock")
            _decision_costs(costs, data, service, clock)
            _other_costs(costs, data, service, clock)
        costs.print(f"The server's processor time for a request, with {name}")


PARTS = (text_service,)
