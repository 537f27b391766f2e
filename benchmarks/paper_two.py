"""Tables 1 to 3 of Slonim, Yom-Tov and Crammer."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from cautious import AROW, MaxI, PassiveAggressive, Perceptron
from cautious.evaluation import Summary, summarize

from . import figures
from .datasets import Corpus, paper_corpus
from .report import Targets, print_table

CORPORA = {"20NG": "20newsgroups", "Reuters": "reuters-top10", "RCV1 sample": "rcv1-sample"}
SEEDS = range(1, 11)
TRADE_OFFS = [10.0**power for power in range(-4, 5)]
B_VALUES = [0.001, 0.01, 0.1, 1.0, 10.0, 50.0, 100.0]
#: Each linear learner, and the name of the parameter that is tuned, if it has one.
BASELINES = {
    "Per": (Perceptron(average=False), ""),
    "PerAvg": (Perceptron(average=True), ""),
    "PA": (PassiveAggressive(average=False), "C"),
    "PAAvg": (PassiveAggressive(average=True), "C"),
    "AR": (AROW(average=False), "r"),
    "ARAvg": (AROW(average=True), "r"),
}

# 20NG, Reuters, and the whole of RCV1 with 50 topics, which is the nearest to our sample.
TABLE_1 = {
    "oMaxI": [76, 68, 54],
    "Per": [55, 61, 20],
    "PerAvg": [58, 65, 19],
    "PA": [72, 68, 13],
    "PAAvg": [73, 70, 19],
    "AR": [75, 71, 14],
    "ARAvg": [74, 70, 13],
}
TABLE_2 = {
    "oMaxI": ["76 / 76", "72 / 65", "79 / 41"],
    "oAbMaxI": ["83 / 56", "80 / 45", "79 / 37"],
    "oAbMaxI*": ["87 / 59", "88 / 50", "81 / 42"],
    "Answered documents alone": ["", "", ""],
    "% abstained": [33, 25, 9],
}
TABLE_3 = {  # F1, and % asked
    "oAcMaxI": [(76, 25), (69, 20), (53, 3.7)],
    "oAcMaxI*": [(83, 25), (78, 20), (54, 3.7)],
    "AcPer": [(53, 23), (59, 29), (17, 17)],
    "AcPerAvg": [(56, 23), (61, 29), (17, 17)],
    "AcPA": [(62, 18), (68, 40), (15, 7)],
    "AcPAAvg": [(63, 18), (68, 40), (14, 7)],
    "AcAR": [(66, 21), (67, 17), (14, 9)],
    "AcARAvg": [(67, 21), (66, 17), (14, 9)],
}


class Runs:
    """A model's summaries over several orderings. Calling it gives a mean, in percent."""

    def __init__(self, model: Any, streams: Sequence[Corpus]) -> None:
        self.model = model
        self.summaries: list[Summary] = []
        for seed, stream in enumerate(streams):
            fresh = clone(model)
            if hasattr(fresh, "random_state"):
                fresh.set_params(random_state=seed)
            self.summaries.append(summarize(fresh.run(stream.X, stream.y), stream.y))

    def __call__(self, field: str = "overall.harmonic_f1") -> float:
        return 100 * float(np.mean([attrgetter(field)(summary) for summary in self.summaries]))


def choose(model: Any, name: str, values: Sequence[float], stream: Corpus, merit: Callable) -> Any:
    """Return the model with the value of parameter `name` that has the highest `merit`."""
    trials = [Runs(clone(model).set_params(**{name: value}), [stream]) for value in values]
    return max(trials, key=merit).model


def baseline(corpus: Corpus, name: str, share_asked: float) -> dict[str, Runs]:
    """Sections 4.2 and 5.4: tune on half the documents, then ask about as often as oAcMaxI."""
    model, parameter = BASELINES[name]
    streams = [corpus.shuffled(seed) for seed in SEEDS]
    results = {name: Runs(model, streams)}
    if parameter:
        half = corpus.shuffled(0)[: len(corpus) // 2]
        model = choose(model, parameter, TRADE_OFFS, half, lambda runs: runs())
        results = {f"{name}, defaults": results[name], name: Runs(model, streams)}
    model = choose(model, "b", B_VALUES, streams[0], lambda r: -abs(r("share_asked") - share_asked))
    return {**results, f"Ac{name}": Runs(model, streams)}


def measure(corpus: Corpus, n_jobs: int) -> dict[str, Runs]:
    streams = [corpus.shuffled(seed) for seed in SEEDS]
    # oAbMaxI learns all that oMaxI does, and makes the same predictions.
    results = {
        "oMaxI": Runs(MaxI(mode="abstain"), streams),
        "oAcMaxI": Runs(MaxI(mode="active"), streams),
    }
    asked = results["oAcMaxI"]("share_asked")
    for part in Parallel(n_jobs)(delayed(baseline)(corpus, name, asked) for name in BASELINES):
        results |= part
    return results


def table_2_column(runs: Runs, n_classes: int) -> list[str]:
    def pair(part: str, scale: float = 1) -> str:
        return " / ".join(
            f"{scale * runs(f'{part}.macro_{m}'):.0f}" for m in ("precision", "recall")
        )

    # The paper's oAbMaxI row is its starred row with "abstain" averaged in as a class scoring 0.
    spurious = pair("strict", n_classes / (n_classes + 1))
    return [
        pair("overall"),
        spurious,
        pair("strict"),
        pair("answered"),
        f"{100 - runs('coverage'):.0f}",
    ]


def table_3_cell(results: dict[str, Runs], name: str) -> str:
    runs = results[name.rstrip("*")]
    f1 = runs("unasked.harmonic_f1") if name.endswith("*") else runs()
    return f"{f1:.1f} at {runs('share_asked'):.0f}%"


def beside(ours: Sequence[str], paper: Sequence[Any]) -> list[str]:
    return [f"{a} ({b})" if b else a for a, b in zip(ours, paper, strict=True)]


def run(folder: Path, targets: Targets, n_jobs: int, output: Path) -> None:
    corpora = {name: paper_corpus(folder, file) for name, file in CORPORA.items()}
    measured = [measure(corpus, n_jobs) for corpus in corpora.values()]
    header = ["", *corpora]

    names = [*TABLE_1, *(name for name in measured[0] if name.endswith("defaults"))]
    rows = [
        [n, *beside([f"{r[n]():.1f}" for r in measured], TABLE_1.get(n, [""] * 3))] for n in names
    ]
    rows.append(
        ["oMaxI, mean of F1s", *(f"{r['oMaxI']('overall.macro_f1'):.1f}" for r in measured)]
    )
    rows.append(
        ["Documents", *beside([str(len(c)) for c in corpora.values()], [16323, 8796, 804414])]
    )
    print_table("Paper two, Table 1: F1, ours (the paper's)", header, rows)

    sizes = [len({label for labels in c.y for label in labels}) for c in corpora.values()]
    columns = [table_2_column(r["oMaxI"], n) for r, n in zip(measured, sizes, strict=True)]
    rows = [[n, *beside([c[i] for c in columns], TABLE_2[n])] for i, n in enumerate(TABLE_2)]
    print_table("Paper two, Table 2: precision / recall, ours (the paper's)", header, rows)

    rows = [
        [n, *beside([table_3_cell(r, n) for r in measured], [f"{f1} at {s}%" for f1, s in paper])]
        for n, paper in TABLE_3.items()
    ]
    print_table("Paper two, Table 3: F1 at share asked, ours (the paper's)", header, rows)

    def settings(model: Any) -> str:
        return ", ".join(
            f"{k}={v:g}" for k, v in model.get_params().items() if k in ("C", "r", "b")
        )

    rows = [[name, *(settings(r[f"Ac{name}"].model) for r in measured)] for name in BASELINES]
    print_table("Paper two: the baselines' tuned settings", header, rows)

    figures.information(corpora, output / "information.png")
    figures.uncertainty(corpora, SEEDS, output / "uncertainty.png")
    print(f"\nFigures 1 and 3 of paper two are in {output}")

    for column, (name, results) in enumerate(zip(("20NG", "Reuters"), measured, strict=False)):
        online = results["oMaxI"]
        active = results["oAcMaxI"]
        abstained = 100 - online("coverage") - TABLE_2["% abstained"][column]
        asked = active("share_asked") - TABLE_3["oAcMaxI"][column][1]
        targets.at_least(f"{name} oMaxI: F1", online(), TABLE_1["oMaxI"][column])
        targets.at_most(f"{name}: points from the paper's share abstained", abs(abstained), 6)
        targets.at_most(f"{name}: points from the paper's share asked", abs(asked), 6)
        targets.at_most(f"{name}: F1 lost by active learning", online() - active(), 2)
    for suffix, label, bound in (("", "tuned", 3), (", defaults", "with defaults", 5)):
        runs = {name: measured[0].get(name + suffix, measured[0][name]) for name in BASELINES}
        shortfall = max(TABLE_1[name][0] - runs[name]() for name in BASELINES)
        targets.at_most(f"20NG linear learners, {label}: most F1 under the paper", shortfall, bound)
