"""A few hundred labels among thousands of blank rows: coverage, false alarms and false promises.

python -m benchmarks.blank_rows --data FOLDER [PART ...]
"""

import copy
import csv
import gzip
import json
import time
import tracemalloc
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.semi_supervised import SelfTrainingClassifier

from cautious import TextClassifier

from .datasets import find, open_text
from .report import Targets, print_table, run_parts

N_ROWS, N_DRAWS, TARGET = 4000, 8, 0.05
ENCODER = "Xenova/all-MiniLM-L6-v2"
#: The labels, and our aims for the accuracy and the coverage.
DRAWS = {
    "20newsgroups": (300, 78, 22),
    "banking77": (500, 67.5, 20),
    "clinc150": (750, 75.5, 40),
    "reuters-top10": (100, 86.5, 66),
    "clothing": (300, 87, 62),
}
#: No constant was chosen on these.
UNTUNED = {"livedoor": 200, "gnad": 200, "goemotions": 1000, "movies": 300}


class Corpus(NamedTuple):
    texts: np.ndarray
    labels: np.ndarray

    def take(self, rows: Any) -> "Corpus":
        return Corpus(self.texts[rows], self.labels[rows])


class Outcome(NamedTuple):
    is_wrong: np.ndarray
    is_answered: np.ndarray


def read(folder: Path, name: str, *, by_date: bool = False) -> Corpus:
    """Return the rows that have one label, in the order of a shuffle with seed 1."""
    if name in ("clothing", "movies"):
        with open_text(find(folder, f"tables/{name}.csv.gz")) as file:
            table = [
                {key.lower(): cell for key, cell in row.items()} for row in csv.DictReader(file)
            ]
        columns = [key for key in table[0] if "title" in key or "text" in key or "keyw" in key]
        columns += ["review"] if "review" in table[0] else []
        rows = [
            {"text": "\n".join(row[key] for key in columns), "labels": [row["label"]]}
            for row in table
        ]
    else:
        with gzip.open(find(folder, f"text/{name}.jsonl.gz")) as lines:
            rows = [json.loads(line) for line in lines]
    if by_date:
        rows.sort(key=lambda row: row.get("date", ""))
    else:
        rows = [rows[i] for i in np.random.default_rng(1).permutation(len(rows))]
    rows = [row for row in rows if len(row["labels"]) == 1]
    texts = np.array([row["text"] for row in rows], object)
    return Corpus(texts, np.array([row["labels"][0] for row in rows], object))


def in_scope(corpus: Corpus) -> Corpus:
    return corpus.take(corpus.labels != "oos")


def with_blanks(labelled: Corpus, blank: Corpus) -> tuple[list[str], list[Any]]:
    return [*labelled.texts, *blank.texts], [*labelled.labels, *[None] * len(blank.texts)]


def draw(corpus: Corpus, n_labels: int, seed: int) -> tuple[Corpus, Corpus]:
    order = np.random.default_rng(seed).permutation(min(len(corpus.texts), N_ROWS))
    return corpus.take(order[:n_labels]), corpus.take(order[n_labels:])


def assess(model: TextClassifier, rows: Corpus) -> tuple[Outcome, float]:
    """Return the outcome, and the share of the rows that is called unfamiliar."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # they ask for an audit
        found = model.assess(rows.texts)
    unfamiliar = float(np.mean(found.reasons == "unfamiliar"))
    return Outcome(found.labels != rows.labels, ~found.abstained), unfamiliar


def pooled(outcomes: list[Outcome]) -> tuple[float, float, float]:
    """Return the accuracy, the coverage and the error of the answers, in percent."""
    is_wrong, is_answered = np.concatenate(outcomes, axis=1)
    error = is_wrong[is_answered].sum() / max(is_answered.sum(), 1)
    return 100 - 100 * is_wrong.mean(), 100 * is_answered.mean(), 100 * error


def cell(outcomes: list[Outcome]) -> str:
    return "{:.1f} / {:.0f} / {:.1f}".format(*pooled(outcomes))


def peers(labelled: Corpus, blank: Corpus) -> dict[str, Outcome]:
    """Logistic regression and its self-training, each behind a cross-validated threshold."""
    features = TfidfVectorizer(sublinear_tf=True, min_df=2).fit_transform(
        with_blanks(labelled, blank)[0]
    )
    classes, y = np.unique(labelled.labels, return_inverse=True)
    n = len(y)
    logistic = LogisticRegression(C=20)

    def outcome(held_out: np.ndarray, probabilities: np.ndarray) -> Outcome:
        order = np.argsort(-held_out.max(axis=1))
        errors = (held_out.argmax(axis=1) != y)[order].cumsum() / np.arange(1, n + 1)
        threshold = held_out.max(axis=1)[order][errors <= TARGET].min(initial=2)
        is_wrong = classes[probabilities.argmax(axis=1)] != blank.labels
        return Outcome(is_wrong, probabilities.max(axis=1) >= threshold)

    def self_trained(hidden: np.ndarray) -> np.ndarray:
        partial = np.r_[y, np.full(len(blank.texts), -1)]
        partial[hidden] = -1
        model = SelfTrainingClassifier(logistic, max_iter=3).fit(features, partial)
        probabilities = np.zeros((len(partial), len(classes)))
        probabilities[:, model.classes_] = model.predict_proba(features)
        return probabilities

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about classes that a fold lacks
        held_out = cross_val_predict(logistic, features[:n], y, cv=KFold(), method="predict_proba")
        plain = outcome(held_out, logistic.fit(features[:n], y).predict_proba(features[n:]))
        held_out = np.vstack([self_trained(test)[test] for _, test in KFold().split(y)])
        taught = outcome(held_out, self_trained(y[:0])[n:])
    return {"Logistic regression": plain, "Its self-training": taught}


def _draws(
    corpus: Corpus, n_labels: int, *, with_peers: bool, **options: Any
) -> tuple[dict[str, list[Outcome]], float]:
    outcomes, most_unfamiliar = defaultdict(list), 0.0
    later = corpus.take(slice(N_ROWS, N_ROWS + 2000))
    for seed in range(N_DRAWS):
        labelled, blank = draw(corpus, n_labels, seed)
        for name, uses_blanks in ("Labels alone", False), ("With blank rows", True):
            model = TextClassifier(max_error=TARGET, use_unlabelled=uses_blanks, **options)
            outcome, unfamiliar = assess(model.fit(*with_blanks(labelled, blank)), blank)
            outcomes[name].append(outcome)
            most_unfamiliar = max(most_unfamiliar, unfamiliar)
        if len(later.texts):
            outcomes["That model, on new rows"].append(assess(model, later)[0])
        if with_peers:
            for name, outcome in peers(labelled, blank).items():
                outcomes[name].append(outcome)
    return outcomes, 100 * most_unfamiliar


def _print_draws(title: str, results: dict[str, dict[str, list[Outcome]]]) -> None:
    columns = list(max(results.values(), key=len))
    rows = [
        [name, *(cell(outcomes[column]) if column in outcomes else "" for column in columns)]
        for name, outcomes in results.items()
    ]
    print_table(f"{title}: accuracy / % answered / % of those wrong", ["Labels", *columns], rows)


def _hold_to(targets: Targets, name: str, outcomes: list[Outcome], *aims: float) -> None:
    accuracy, coverage, error = pooled(outcomes)
    targets.at_least(f"{name}: accuracy", accuracy, aims[0])
    targets.at_least(f"{name}: % answered", coverage, aims[1])
    targets.at_most(f"{name}: % wrong", error, 115 * TARGET)


def draws(folder: Path, targets: Targets, *, with_peers: bool = False) -> None:
    results = {}
    for name, (n_labels, *aims) in DRAWS.items():
        corpus = in_scope(read(folder, name))
        outcomes, unfamiliar = _draws(corpus, n_labels, with_peers=with_peers)
        results[f"{name}, {n_labels}"] = outcomes
        _hold_to(targets, name, outcomes["With blank rows"], *aims)
        targets.at_most(f"{name}: most % unfamiliar", unfamiliar, 10)
    _print_draws("Eight draws of the labels", results)


def beside_peers(folder: Path, targets: Targets) -> None:
    draws(folder, targets, with_peers=True)


def untuned(folder: Path, targets: Targets) -> None:
    results = {}
    for name, n_labels in UNTUNED.items():
        outcomes, unfamiliar = _draws(read(folder, name), n_labels, with_peers=False)
        results[f"{name}, {n_labels}"] = outcomes
        targets.at_most(f"{name}: % wrong", pooled(outcomes["With blank rows"])[2], 115 * TARGET)
        targets.at_most(f"{name}: most % unfamiliar", unfamiliar, 10)
    _print_draws("Other corpora", results)


def encoded(folder: Path, targets: Targets) -> None:
    keeps_cache = TextClassifier(encoder=ENCODER).fit(["a", "b"], [0, 1])
    outcomes, unfamiliar = _draws(read(folder, "banking77"), 385, with_peers=False, encoder=ENCODER)
    del keeps_cache
    _hold_to(targets, "banking77 with MiniLM", outcomes["With blank rows"], 77, 40)
    targets.at_most("banking77 with MiniLM: most % unfamiliar", unfamiliar, 10)
    _print_draws("With MiniLM", {"banking77, 385": outcomes})


def signature(folder: Path, targets: Targets) -> None:
    """The traffic, and not the labelled rows, has a signature and a serial number."""
    rows = []
    for name, n_labels in ("banking77", 2000), ("clinc150", 10_000), ("reuters-top10", 300):
        corpus = in_scope(read(folder, name))
        labelled, traffic = corpus.take(slice(n_labels)), corpus.take(slice(-3000, None))
        numbers = np.random.default_rng(0).integers(10_000, 99_999, len(traffic.texts))
        endings = np.array([f" Sent from my phone. Ref {n}" for n in numbers], object)
        signed = traffic._replace(texts=traffic.texts + endings)
        for use, is_blank in ("assessed", False), ("blank in the fit", True):
            figures = []
            for rows_asked in traffic, signed:
                blank = rows_asked if is_blank else rows_asked.take(slice(0))
                model = TextClassifier(max_error=TARGET).fit(*with_blanks(labelled, blank))
                figures.append([assess(model, rows_asked)[0]])
            rows.append([f"{name}, {n_labels:,}", use, *map(cell, figures)])
            kept = 100 * pooled(figures[1])[1] / pooled(figures[0])[1]
            targets.at_least(f"{name}, {use}: % of the coverage kept", kept, 80)
    print_table("A signature", ["Labels", "The traffic is", "Without", "With"], rows)


def unknown_blanks(folder: Path, targets: Targets) -> None:
    """Some of the blank rows belong to no class that has a label."""
    rows = []
    clinc, news = read(folder, "clinc150"), read(folder, "20newsgroups")
    cases = {
        "clinc150's oos, 3,000 labels": (clinc, 3000, 9000, ["oos"]),
        "clinc150's oos, 750 labels": (clinc, 750, N_ROWS, ["oos"]),
        "4 of the 20 newsgroups, 600 labels": (news, 600, N_ROWS, np.unique(news.labels)[::5]),
    }
    for name, (corpus, n_labels, n_blanks, unknown) in cases.items():
        outcomes, answered = defaultdict(list), []
        for seed in range(3):
            shuffled = corpus.take(np.random.default_rng(seed).permutation(len(corpus.texts)))
            blank, others = shuffled.take(slice(n_blanks)), shuffled.take(slice(n_blanks, None))
            labelled = others.take(np.flatnonzero(~np.isin(others.labels, unknown))[:n_labels])
            for uses_blanks in False, True:
                model = TextClassifier(max_error=TARGET, use_unlabelled=uses_blanks)
                outcome, _ = assess(model.fit(*with_blanks(labelled, blank)), blank)
                outcomes[uses_blanks].append(outcome)
            answered.append(outcome.is_answered[~np.isin(blank.labels, unknown)].mean())
        rows.append([name, cell(outcomes[False]), cell(outcomes[True])])
        if n_labels == 3000:
            targets.at_most(f"{name}: % wrong", pooled(outcomes[True])[2], 6.5)
            targets.at_least(f"{name}: % of the rest answered", 100 * float(np.mean(answered)), 55)
    print_table("Unknown classes among the blanks", ["", "Labels alone", "With blank rows"], rows)


def _with_quotas(corpus: Corpus, share_unknown: float, seed: int) -> tuple[Corpus, Corpus, Corpus]:
    """Return 15 labelled rows of each known class, traffic of all classes, and an audit of it."""
    rng = np.random.default_rng(seed)
    corpus = corpus.take(rng.permutation(len(corpus.texts)))
    n_traffic = min(3000, len(corpus.texts) // 2)
    audit, traffic = corpus.take(slice(200)), corpus.take(slice(200, 200 + n_traffic))
    others = corpus.take(slice(200 + n_traffic, None))
    classes = np.unique(corpus.labels)
    known = rng.permutation(classes)[: round(len(classes) * (1 - share_unknown))]
    chosen = np.concatenate([np.flatnonzero(others.labels == k)[:15] for k in known])
    return others.take(rng.permutation(chosen)), traffic, audit


def unknown_classes(folder: Path, targets: Targets) -> None:
    """Some classes have no label, and the target is 10%. No constant was chosen on these seeds."""
    rows = []
    for name in "banking77", "clinc150", "20newsgroups", "livedoor", "gnad", "reuters90":
        corpus = in_scope(read(folder, name))
        for share in 0, 0.2, 0.7:
            outcomes = defaultdict(list)
            for seed in range(100, 100 + N_DRAWS):
                labelled, traffic, audit = _with_quotas(corpus, share, seed)
                model = TextClassifier(max_error=0.1).fit(*labelled)
                outcomes["assess"].append(assess(model, traffic)[0])
                trace = copy.deepcopy(model).run(traffic.texts, [None] * len(traffic.texts))
                outcomes["decide"].append(Outcome(trace.labels != traffic.labels, ~trace.abstained))
                outcomes["audit"].append(assess(model.calibrate(*audit), traffic)[0])
                if share:
                    model.fit(*with_blanks(labelled, traffic))
                    outcomes["blank"].append(assess(model, traffic)[0])
            ways = "assess", "blank", "decide", "audit"
            rows.append(
                [name, f"{share:.0%}", *(cell(outcomes[w]) if outcomes[w] else "" for w in ways)]
            )
            case = f"{name}, {share:.0%} unknown"
            targets.at_most(
                f"{case}: % wrong", pooled(outcomes["assess"])[2], 13 if share > 0.5 else 11.5
            )
            if share:
                targets.at_most(f"{case}, audited: % wrong", pooled(outcomes["audit"])[2], 10)
    header = ["Corpus", "Classes unknown", "assess", "Blank in the fit", "decide", "Audited"]
    print_table("15 labels for each known class", header, rows)


def dates(folder: Path, targets: Targets) -> None:
    rows = []
    for name in "livedoor", "reuters-top10":
        corpus = read(folder, name, by_date=True)
        n_past = int(0.6 * len(corpus.texts))
        past, future = corpus.take(slice(n_past)), corpus.take(slice(n_past, None))
        for step in 1, 10:
            labelled = past.take(slice(None, None, step))
            model = TextClassifier(max_error=TARGET).fit(*with_blanks(labelled, future))
            outcome = [assess(model, future)[0]]
            rows.append([name, f"{len(labelled.texts):,}", cell(outcome)])
            targets.at_most(f"{name}, {rows[-1][1]} labels: % wrong", pooled(outcome)[2], 5.75)
    print_table("The first 60% by date, on the rest", ["Corpus", "Labels", "Result"], rows)


def cost(folder: Path, targets: Targets) -> None:
    rows = []
    for name, (n_labels, *_) in DRAWS.items():
        corpus = in_scope(read(folder, name))
        labelled, seconds = corpus.take(slice(n_labels)), []
        for n_rows in N_ROWS, 10 * N_ROWS:
            blank = corpus.take(np.arange(n_labels, n_rows) % len(corpus.texts))
            X, y = with_blanks(labelled, blank)
            start = time.process_time()
            TextClassifier(max_error=TARGET).fit(X, y).assess(X[n_labels:])
            seconds.append(time.process_time() - start)
        rows.append([name, *(f"{own:.1f}" for own in seconds)])
        targets.at_most(f"{name}: seconds for 4,000 rows", seconds[0], 3)
        targets.at_most(f"{name}: ten times the rows, over that", seconds[1] / seconds[0], 12)
    print_table("Seconds of one core, to fit and assess", ["", "4,000 rows", "40,000"], rows)

    corpus = read(folder, "banking77")
    blank = corpus.take(np.arange(10**6) % len(corpus.texts))
    X, y = with_blanks(corpus.take(slice(500)), blank)
    for megabytes in 128, 1024:
        tracemalloc.start()
        TextClassifier(max_error=TARGET, max_memory=megabytes * 2**20).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        targets.at_most(f"A million blanks in {megabytes} MB: peak MB", peak, megabytes)


if __name__ == "__main__":
    run_parts(
        __doc__,
        draws,
        beside_peers,
        untuned,
        encoded,
        signature,
        unknown_blanks,
        unknown_classes,
        dates,
        cost,
    )
