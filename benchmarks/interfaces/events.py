"""`EventClassifier` through the library, the command and HTTP, and the summaries under it."""

import json
import warnings
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.events import (
    DAY,
    WINDOWS,
    Task,
    bitcoin,
    fitted,
    generated_payments,
    peer_features,
    peer_scores,
)
from benchmarks.report import Targets
from benchmarks.serve import load, posts
from benchmarks.timing import peak_megabytes
from cautious import EventClassifier
from cautious._events.history import History
from cautious._events.summaries import Plan
from cautious._events.tables import Events
from cautious._graph.keys import Key
from cautious.kernels import _backend
from cautious.kernels._structures import Reads, Sums, Writes
from tests.serve.processes import running

from .costs import Costs, Work
from .graphs import command_costs, text_decision
from .text_service import WITH_EMPTY

N_RUNS = 3
N_ARRIVALS = 1000  # in each run


def _task_costs(costs: Costs, task: Task, one_text: Work) -> None:
    costs.add(
        Work(f"fit, {task.name}: {task.start:,} rows", partial(fitted, task, 0)),
        Work(
            "NumPy's point-in-time counts, and two fits of LightGBM's 200 trees",
            lambda: peer_scores(task, peer_features(task, task.seconds), 0),
        ),
        at_most=1,
    )
    model = fitted(task, 0)
    later = task.table[task.start :]
    batch = partial(model.predict_proba, later)
    costs.add(Work(f"A row of predict_proba on {len(later):,}", batch, len(later)), one_text)
    records = iter(later.to_dict("records"))
    ids = count()

    def arrivals() -> None:
        for _ in range(N_ARRIVALS):
            record = next(records)
            model.decide(record)
            model.add(next(ids), record)

    costs.add(Work("decide and add, on a dict", arrivals, N_ARRIVALS), one_text, runs=N_RUNS)


def events(data: Path, targets: Targets) -> None:
    costs = Costs(targets)
    one_text = text_decision(data)
    for task in bitcoin(data, 2013), generated_payments():
        _task_costs(costs, task, one_text)
    costs.print("EventClassifier")


def _fill_in(path: Path, keys: list[str]) -> None:
    table = pd.read_csv(path, parse_dates=["time"])
    labels = table.pop("label")
    model = EventClassifier(time="time", keys=keys, random_state=0).fit(table, labels)
    model.assess(table[labels.isna()])


def event_command(_data: Path, targets: Targets) -> None:
    costs = Costs(targets)
    for n in 6000, 60_000:
        task = generated_payments(n)
        labels = np.where(np.arange(len(task.table)) < task.start, task.labels, None)
        with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            path = Path(folder, "payments.csv")
            task.table.assign(label=labels).to_csv(path, index=False)
            options = ["--key", ",".join(task.keys), "--time", "time"]
            library = partial(_fill_in, path, task.keys)
            command_costs(costs, f"{n:,} payments, 30% blank", path, options, library)
    costs.print("cautious nodes --time on a CSV file, less start-up")


def event_service(_data: Path, targets: Targets) -> None:
    task = generated_payments()
    later = task.table[task.start :].astype({"time": str})
    records = json.loads(later.to_json(orient="records"))
    costs = Costs(targets)
    with TemporaryDirectory() as folder:
        path = Path(folder, "model")
        fitted(task, 0).save(path)
        with running(path, script=WITH_EMPTY) as service:
            clock = partial(service.call, "GET", "/bare/clock")
            empty = partial(load, service, posts("/bare/empty", records[:1]), N_ARRIVALS)
            single = partial(load, service, posts("/decide", records), N_ARRIVALS)
            costs.add(
                Work("/decide, one payment", single, N_ARRIVALS),
                Work("the empty route", empty, N_ARRIVALS),
                clock=clock,
            )
    costs.print(f"The server's processor time for a request, after {task.start:,} payments")


def _summary_costs(costs: Costs, n: int) -> float:
    """Time rows with three keys and an amount. Return the summaries' peak of bytes for a row."""
    rng = np.random.default_rng(0)
    seconds = np.sort(rng.integers(365 * DAY, size=n))
    sizes = {"card": n // 20, "device": n // 30, "merchant": n // 1000}
    codes = {name: rng.integers(size, size=n, dtype=np.int32) for name, size in sizes.items()}
    amounts = rng.normal(size=(n, 1)).astype(np.float32)
    times, scales = seconds.astype(float), np.array(WINDOWS[::-1], float)
    frame = pl.DataFrame({"time": seconds, "amount": amounts[:, 0], **codes})
    keys = [Key(codes[name], np.arange(size).astype(object)) for name, size in sizes.items()]

    def everything() -> None:
        history = History(Plan([0, 1, 2], scales, 1, np.array([[1], [0]], np.float32), {}))
        history.extend(Events(times, keys, amounts))
        history.catch_up()

    def decayed() -> None:
        for key, size in sizes.items():
            sums, slots = Sums.empty(size, 1 / scales, 1, 0), codes[key][:, None]
            out = np.empty((n, sums.width), np.float32)
            writes, reads = Writes(times, slots, amounts), Reads(times, slots, times)
            _backend.active.decayed_sums(sums, writes, reads, out, 0)

    def rolling() -> None:
        for key in codes:
            sums = (
                pl.col("amount").rolling_sum_by("time", f"{w}i", closed="left") for w in WINDOWS
            )
            frame.select(each.over(key).alias(str(i)) for i, each in enumerate(sums))

    peer = Work("12 rolling sums in polars", rolling)
    costs.add(Work(f"12 decayed sums, {n:,} rows", decayed), peer, at_most=0.5, runs=1)
    costs.add(Work(f"All 156 summaries, {n:,} rows", everything), peer, at_most=0.5, runs=1)
    return 1e6 * peak_megabytes(everything) / n


def event_summaries(_data: Path, targets: Targets) -> None:
    costs = Costs(targets)
    peaks = [_summary_costs(costs, n) for n in (1_000_000, 10_000_000)]
    costs.print("Summaries of a float32 amount by three int32 keys")
    print("\nPeak bytes for a row:", " and ".join(f"{peak:.0f}" for peak in peaks))


PARTS = events, event_command, event_service, event_summaries
