"""EventClassifier on rows in time order, beside LightGBM on point-in-time counts and polars.

Every model is fitted once, on the rows before a date, and scores the later ones. Figures are means
over the seeds. The peer has what its users would build: for each key, and for each other key that
has the same ids, the number of earlier rows, their number in four windows, the time since the first
and the last, and the count and smoothed rate of their known labels. Its threshold for a miss rate
comes from the latest quarter of the training rows, scored by a model of the rows before it.
"""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.datasets import find
from benchmarks.report import Targets, print_table, run_parts
from cautious import EventClassifier
from examples.make_payments import payments

SEEDS = range(3)
F1_SEEDS = range(20)  # its periods are so short that the error varies by points from seed to seed
MAX_MISS = 0.1
DAY = 86_400
WINDOWS = 3600, DAY, 7 * DAY, 30 * DAY


class Task(NamedTuple):
    """Rows in time order. Those from `start` on are scored."""

    name: str
    table: pd.DataFrame
    is_fraud: np.ndarray
    keys: list[str]
    start: int
    shares_ids: bool

    @property
    def seconds(self) -> np.ndarray:
        return self.table["time"].to_numpy().astype("M8[s]").astype(np.int64)

    @property
    def labels(self) -> np.ndarray:
        return np.where(self.is_fraud, "fraud", "ok")


def bitcoin(data: Path, year: int, *, in_days: bool = False) -> Task:
    table = pd.read_csv(find(data, "bitcoin-otc.csv"), parse_dates=["time"])
    table = table[table["time"].dt.year <= year].copy()
    if in_days:
        table["time"] = table["time"].dt.floor("D")
    is_fraud = (table.pop("label") == "fraud").to_numpy()
    start = int((table["time"].dt.year < year).sum())
    name = f"bitcoin-otc, {year}{', in whole days' if in_days else ''}"
    return Task(name, table, is_fraud, ["rater", "rated"], start, shares_ids=True)


def generated_payments(n: int = 60_000) -> Task:
    table = payments(n, 7).drop(columns="id")
    table["time"] = pd.to_datetime(table["time"])
    is_fraud = (table.pop("label") == "fraud").to_numpy()
    keys = ["card", "device", "ip", "merchant"]
    return Task("generated payments", table, is_fraud, keys, int(0.7 * len(table)), False)


def tasks(data: Path) -> Iterator[Task]:
    yield from (bitcoin(data, year) for year in (2013, 2012, 2014, 2015))
    yield bitcoin(data, 2013, in_days=True)
    yield generated_payments()


def fitted(task: Task, seed: int, label_delay: str | None = None) -> EventClassifier:
    model = EventClassifier(
        time="time",
        keys=task.keys,
        label_delay=label_delay,
        max_miss={"fraud": MAX_MISS},
        random_state=seed,
    )
    return model.fit(task.table[: task.start], task.labels[: task.start])


def peer_features(task: Task, known_at: np.ndarray) -> pd.DataFrame:
    """Return point-in-time counts and target encodings, and the table's other columns."""
    seconds = task.seconds - task.seconds[0]
    known_at = np.minimum(known_at - task.seconds[0], seconds[-1] + 1).astype(np.int64)
    stride = 2 * (seconds[-1] + max(WINDOWS))
    codes = pd.factorize(task.table[task.keys].to_numpy().ravel())[0].reshape(len(seconds), -1)
    bases = dict(zip(task.keys, codes.T * stride, strict=True))
    prior = task.is_fraud[: task.start].mean()
    columns = {}
    for key, base in bases.items():
        for role in task.keys if task.shares_ids else [key]:
            rows = np.sort(bases[role] + seconds)
            first, stop = rows.searchsorted(base), rows.searchsorted(base + seconds)
            found = {"count": stop - first}
            for name, position in {"first": first, "last": stop - 1}.items():
                age = base + seconds - rows[position.clip(0, len(rows) - 1)]
                found[name] = np.where(stop > first, age, np.nan)
            for window in WINDOWS:
                found[str(window)] = stop - rows.searchsorted(base + seconds - window)
            for name, is_counted in {"labels": slice(None), "frauds": task.is_fraud}.items():
                known = np.sort((bases[role] + known_at)[is_counted])
                found[name] = known.searchsorted(base + seconds) - known.searchsorted(base)
            found["rate"] = (found["frauds"] + 5 * prior) / (found["labels"] + 5)
            columns |= {f"{key}_{role}_{name}": values for name, values in found.items()}
    for name, values in task.table.drop(columns=["time", *task.keys]).items():
        columns[name] = values if values.dtype.kind in "if" else values.astype("category")
    return pd.DataFrame(columns)


def peer_scores(task: Task, features: pd.DataFrame, seed: int) -> tuple[np.ndarray, ...]:
    """Return the peer's probabilities of fraud, and which rows it clears."""

    def scores(end: int, rows: slice) -> np.ndarray:
        model = lightgbm.LGBMClassifier(
            n_estimators=200,
            learning_rate=0.05,
            colsample_bytree=0.5,
            reg_lambda=10,
            random_state=seed,
            n_jobs=1,
            verbose=-1,
        )
        return model.fit(features[:end], task.is_fraud[:end]).predict_proba(features[rows])[:, 1]

    held_out = slice(3 * task.start // 4, task.start)
    of_frauds = scores(held_out.start, held_out)[task.is_fraud[held_out]]
    found = scores(task.start, slice(task.start, None))
    return found, found < min(np.quantile(of_frauds, MAX_MISS), 0.5)


def figures(task: Task, scores: np.ndarray, is_cleared: np.ndarray) -> list[float]:
    """Return the average precision, and the percentages missed and reviewed."""
    is_fraud = task.is_fraud[task.start :]
    precision = average_precision_score(is_fraud, scores)
    return [100 * precision, 100 * is_cleared[is_fraud].mean(), 100 * (1 - is_cleared.mean())]


def cell(values: np.ndarray) -> str:
    return "{:.1f} / {:.1f} / {:.0f}".format(*values)


def one_fit(data: Path, targets: Targets) -> None:
    rows = []
    for task in tasks(data):
        known_at = np.where(np.arange(len(task.table)) < task.start, task.seconds, np.inf)
        features = peer_features(task, known_at)
        counts = features.loc[:, ~features.columns.str.endswith(("_labels", "_frauds", "_rate"))]
        ours, peers, counters = [], [], []
        for seed in SEEDS:
            with warnings.catch_warnings(action="ignore"):
                found = fitted(task, seed).assess(task.table[task.start :])
            is_cleared = ~found.abstained & (found.labels == "ok")
            ours.append(figures(task, found.probabilities[:, 0], is_cleared))
            peers.append(figures(task, *peer_scores(task, features, seed)))
            counters.append(figures(task, *peer_scores(task, counts, seed)))
        means = np.mean(ours, axis=0)
        rows.append([task.name, *(cell(np.mean(each, axis=0)) for each in (ours, peers, counters))])
        targets.at_most(f"{task.name}: % missed", means[1], 12)
        if len(rows) == 1:
            targets.at_least(f"{task.name}: average precision", means[0], 62)
            targets.at_most(f"{task.name}: % reviewed", means[2], 70)
    title = "No new label: average precision / % missed / % reviewed"
    print_table(title, ["", "EventClassifier", "LightGBM", "LightGBM, counts alone"], rows)


def live(task: Task, model: EventClassifier) -> tuple[np.ndarray, np.ndarray]:
    """Decide and add each row, and learn each verdict a day after its row."""
    seconds, labels = task.seconds, task.labels
    decisions = []
    due = task.start
    for row, record in enumerate(task.table[task.start :].to_dict("records"), task.start):
        while seconds[due] + DAY <= seconds[row]:
            model.learn(due, labels[due])
            due += 1
        decisions.append(model.decide(record))
        model.add(row, record)
    is_cleared = [not each.abstain and each.label == "ok" for each in decisions]
    return np.array([each.scores[0] for each in decisions]), np.array(is_cleared)


def verdicts(data: Path, targets: Targets) -> None:
    rows = []
    for task in (bitcoin(data, 2013), bitcoin(data, 2014), generated_payments()):
        features = peer_features(task, task.seconds + DAY - 1)
        ours = np.mean([figures(task, *live(task, fitted(task, s, "1d"))) for s in SEEDS], axis=0)
        peers = np.mean([figures(task, *peer_scores(task, features, s)) for s in SEEDS], axis=0)
        rows.append([task.name, cell(ours), cell(peers)])
        targets.at_most(f"{task.name}, verdicts a day later: % missed", ours[1], 12)
        if len(rows) == 1:
            targets.at_least(f"{task.name}, verdicts a day later: average precision", ours[0], 72)
    title = "Each verdict a day later: average precision / % missed / % reviewed"
    print_table(title, ["", "EventClassifier", "LightGBM"], rows)


def commit(data: Path, _targets: Targets) -> None:
    """Try the first paper's idea: take each sure prediction of fraud as a verdict."""
    rows = []
    for task in (bitcoin(data, 2013), bitcoin(data, 2014), generated_payments()):
        precisions = []
        for least in (1, 0.9, 0.5):
            model = fitted(task, 0)
            scores = []
            for id, record in enumerate(task.table[task.start :].to_dict("records")):
                scores.append(model.decide(record).scores[0])
                model.add(id, record)
                if scores[-1] > least:
                    model.learn(id, "fraud")
            precisions.append(average_precision_score(task.is_fraud[task.start :], scores))
        rows.append([task.name, *(f"{100 * each:.1f}" for each in precisions)])
    header = ["", "None", "Above 0.9", "Above 0.5"]
    print_table("Predictions that are committed as labels: average precision", header, rows)


def related(data: Path, targets: Targets) -> None:
    table = pd.read_csv(find(data, "driver-dnf.csv"))
    others = {name: pd.read_csv(find(data, f"{name}.csv")) for name in ("results", "drivers")}
    is_test, labels = table.pop("split") == "test", table.pop("label")
    periods = ("1995", "2000"), ("2005", "2010"), ("2010", "2013")

    def fitted_on(is_past: pd.Series, seed: int) -> EventClassifier:
        model = EventClassifier(
            time="date", keys="driverId", label_delay="30d", max_error=0.15, random_state=seed
        )
        return model.fit(table[is_past], labels[is_past], others)

    def answered_and_wrong(start: str, end: str, seed: int) -> tuple[float, float]:
        is_past = table["date"] < start
        is_scored = ~is_past & (table["date"] < end)
        with warnings.catch_warnings(action="ignore"):
            found = fitted_on(is_past, seed).assess(table[is_scored])
        is_wrong = (found.labels != labels[is_scored])[~found.abstained]
        return 100 * (1 - found.abstained.mean()), 100 * is_wrong.mean()

    def with_range(values: Sequence[float]) -> str:
        return f"{np.mean(values):.1f} ({min(values):.1f} to {max(values):.1f})"

    rows = []
    for start, end in periods:
        shares = [answered_and_wrong(start, end, seed) for seed in F1_SEEDS]
        rows.append([f"From {start}", *map(with_range, zip(*shares, strict=True))])
    print_table("f1 at a target of 15%", ["", "% answered", "% wrong"], rows)
    areas = []
    for seed in F1_SEEDS:
        probabilities = fitted_on(~is_test, seed).predict_proba(table[is_test])
        areas.append(100 * roc_auc_score(labels[is_test], probabilities[:, 1]))
    print_table("f1's driver-dnf", ["% AUC"], [[with_range(areas)]])
    targets.at_least("f1's driver-dnf, from the raw tables: AUC", np.mean(areas), 83)


if __name__ == "__main__":
    run_parts(__doc__, one_fit, verdicts, commit, related)
