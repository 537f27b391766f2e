"""The service as a real process on the loopback, and kills of it under load."""

import http.client
import json
import os
import random
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

#: The command, but checkpointing and saving all the time, so that kills fall on those too.
RESTLESS = """
import sys, cautious.cli
from cautious._active.store import manager
from cautious._serve import server
manager._SAVE_EVERY_SECONDS = 0
manager._SAVE_PAUSE_FACTOR = 0
manager._LAG_LABELS = 5
server._TICK_SECONDS = 0.01
sys.exit(cautious.cli.main())
"""


class Running(NamedTuple):
    process: subprocess.Popen
    port: int

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def call(self, *request):
        with self.connect() as connection:
            return call(connection, *request)


def fetch(connection, method, path, content=None):
    connection.request(method, path, None if content is None else json.dumps(content).encode())
    response = connection.getresponse()
    return response.status, response.read()


def call(connection, *request):
    status, body = fetch(connection, *request)
    assert status == 200, body
    return json.loads(body)


@contextmanager
def running(*arguments, script=None, **variables):
    """It is killed at the end, if it has not stopped."""
    start = ["-c", script] if script else ["-m", "cautious"]
    command = [sys.executable, *start, "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | variables
    ) as process:
        try:
            output = ""
            while not (match := re.search(r"http://127.0.0.1:(\d+)/", output)):
                line = process.stderr.readline()
                assert line, output
                output += line
            yield Running(process, int(match[1]))
        finally:
            process.kill()


class Ledger:
    """What clients know: the label of each id that was acknowledged, and what else it may be."""

    def __init__(self, rows, seed=0):
        self.rows, self.random = rows, random.Random(seed)
        self.sure, self.unsure, self.open = {}, {}, set()
        self.n_acknowledged = self.n_lost = self.n_doubled = 0
        self._enough = threading.Event()

    def _give(self, connection, id, label, route="labels", **text):
        """None takes it back or, by the route "records", erases it."""
        self.unsure[id] = label
        self.open.discard(id)
        if label is None:
            call(connection, "DELETE", f"/{route}/{id}")
        else:
            call(connection, "POST", "/labels", {"id": id, "label": label, **text})
        self.sure[id] = self.unsure.pop(id)

    def _work(self, service, seed):
        rng = random.Random(seed)
        with service.connect() as connection, suppress(OSError, http.client.HTTPException):
            for n in range(10**6):
                (text, label), draw = rng.choice(self.rows), rng.random()
                if draw < 0.3:
                    self._give(connection, id := f"{seed}-{n}", label, text=text)
                else:
                    self.open.add(id := call(connection, "POST", "/decide", {"text": text})["id"])
                    if draw > 0.95:
                        continue
                    self._give(connection, id, label)
                if (draw := rng.random()) < 0.02:
                    self._give(connection, id, rng.choice([None, rng.choice(self.rows)[1]]))
                elif draw < 0.025:
                    self._give(connection, id, None, "records")
                if n > 5:
                    self._enough.set()

    def kill_under_load(self, service, n_clients=8, longest=0.5):
        self._enough.clear()
        with ThreadPoolExecutor(n_clients) as pool:
            seeds = [self.random.getrandbits(48) for _ in range(n_clients)]
            jobs = [pool.submit(self._work, service, seed) for seed in seeds]
            self._enough.wait(60)
            threading.Event().wait(self.random.uniform(0, longest))
            service.process.kill()
            for job in jobs:
                job.result()

    def audit(self, service, n_before=0):
        """Compare with the log, and the log with the model, which had `n_before` labels."""
        with service.connect() as connection:
            lines = fetch(connection, "GET", "/export?format=jsonl")[1].splitlines()
        stored = {row["id"]: row["label"] for row in map(json.loads, lines)}
        for id, label in self.unsure.items():
            if stored.get(id) == label:
                self.sure[id] = label
        self.unsure.clear()
        surplus = service.call("GET", "/status")["n_learned"] - n_before - len(stored)
        self.n_lost += sum(stored.get(id) != label for id, label in self.sure.items())
        self.n_lost += max(-surplus, 0)
        self.n_doubled += max(surplus, 0) + len(lines) - len(stored.keys() & self.sure.keys())
        self.n_acknowledged = len(self.sure)
        if self.open:  # the latest questions that were left open can still be answered
            labels = [{"id": id, "label": self.rows[0][1]} for id in sorted(self.open)[-100:]]
            service.call("POST", "/labels", labels)
            self.sure |= {item["id"]: item["label"] for item in labels}
            self.open.clear()
