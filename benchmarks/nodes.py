"""`NodeClassifier` beside a GCN, logistic regression, label propagation and ICC.

python -m benchmarks.nodes --data FOLDER [PART ...]
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score
from sklearn.utils.parallel import Parallel, delayed

from cautious import ICC, NodeClassifier

from .ablation import WITHOUT, train_without
from .graphs import PUBLIC, Labelled, generated, public_split, read_graph
from .report import Targets, calibration_error, print_table, run_parts
from .timing import in_turn, seconds

SEEDS = (1, 2, 3)
SHARES = (0.05, 0.5)
#: The aim for the % accuracy on each public split.
PLANETOID = {"planetoid-cora": 84, "planetoid-citeseer": 72, "planetoid-pubmed": 81}
NAMES = ["NodeClassifier", "GCN", "Logistic", "Propagation", "ICC"]


def ours(
    data: Labelled, known: np.ndarray, seed: int = 0, model: type = NodeClassifier
) -> np.ndarray:
    """Every node's probabilities, starting from the raw links and features."""
    nodes = data.graph().nodes
    fitted = ICC() if model is ICC else model(random_state=seed)
    fitted.fit(nodes[known], data.y[known])
    result = np.zeros((len(data.y), data.y.max() + 1))
    result[:, fitted.classes_] = fitted.predict_proba(nodes)
    return result


def all_methods(data: Labelled, known: np.ndarray, seed: int) -> list[np.ndarray]:
    from . import peers  # torch is slow to import, and several parts do without it

    with warnings.catch_warnings(action="ignore"):  # few labels: ICC and logistic regression say so
        others = [f(data, known, seed) for f in (peers.gcn, peers.logistic, peers.propagation)]
        return [ours(data, known, seed), *others, ours(data, known, model=ICC)]


def accuracies(data: Labelled, known: np.ndarray, test: np.ndarray, seed: int) -> list[float]:
    return [
        100 * np.mean(p[test].argmax(axis=1) == data.y[test])
        for p in all_methods(data, known, seed)
    ]


def mean_over(seeds: tuple[int, ...] | range, job: Callable) -> np.ndarray:
    return np.mean(Parallel(2)(delayed(job)(seed) for seed in seeds), axis=0)


def cells(values: np.ndarray, digits: int = 1) -> list[str]:
    return [f"{value:.{digits}f}" for value in values]


def public(folder: Path, targets: Targets) -> None:
    rows = []
    for name, least in PLANETOID.items():
        data = read_graph(folder, name)
        split = public_split(folder, name)
        scores = mean_over(range(4), lambda seed, d=data, s=split: accuracies(d, *s, seed))
        rows.append([name, *cells(scores)])
        targets.at_least(f"{name}, public split: % accuracy", scores[0], least)
    print_table("Public split, training labels only: % accuracy", ["", *NAMES], rows)


def compare(
    title: str, graphs: dict[str, Labelled], seeds: tuple[int, ...], targets: Targets
) -> None:
    cases = [(name, share) for name in graphs for share in SHARES]
    jobs = [
        (graphs[name], *graphs[name].split(share, s), s) for name, share in cases for s in seeds
    ]
    scores = np.reshape(
        Parallel(2)(delayed(accuracies)(*job) for job in jobs), (len(cases), len(seeds), -1)
    )
    scores = scores.mean(axis=1)
    rows = [
        [name, *(f"{few:.1f} / {many:.1f}" for few, many in pair.T)]
        for name, pair in zip(graphs, scores.reshape(len(graphs), 2, -1), strict=True)
    ]
    print_table(f"{title}: % accuracy with 5% / 50% known", ["", *NAMES], rows)
    leads = scores[:, 0] - scores[:, 1:3].max(axis=1)
    targets.at_least(f"{title}: least lead over GCN and logistic", leads.min(), -1)
    targets.at_least(f"{title}: mean lead", leads.mean(), 1.5)


def six(folder: Path, targets: Targets) -> None:
    compare("Public graphs", {name: read_graph(folder, name) for name in PUBLIC}, SEEDS, targets)


def others(folder: Path, targets: Targets) -> None:
    compare("Generated graphs", generated(), SEEDS[:1], targets)


def trust(folder: Path, targets: Targets) -> None:
    def measure(data: Labelled, seed: int) -> list[float]:
        nodes = data.graph().nodes
        known, test = data.split(0.5, seed)
        model = NodeClassifier(max_error=0.05, random_state=seed).fit(nodes[known], data.y[known])
        right = model.predict(nodes[test]) == data.y[test]
        answered = ~model.abstains(nodes[test])
        ece = calibration_error(model.predict_proba(nodes[test]).max(axis=1), right)
        return [
            ece,
            answered.mean(),
            np.mean(answered & ~right),
            model.estimated_accuracy_ - right.mean(),
        ]

    graphs = {name: read_graph(folder, name) for name in PUBLIC}
    ece, answered, wrong, bias = np.transpose(
        [np.mean([measure(d, s) for s in SEEDS], 0) for d in graphs.values()]
    )
    errors = [f"{100 * w / t:.1f}" if t else "" for w, t in zip(wrong, answered, strict=True)]
    rows = zip(graphs, cells(ece, 3), cells(100 * answered), errors, cells(100 * bias), strict=True)
    header = [
        "",
        "Calibration error",
        "% answered",
        "% of those wrong",
        "Estimated less true accuracy",
    ]
    print_table("50% known, max_error=0.05", header, rows)
    targets.at_most("Worst calibration error", ece.max(), 0.05)
    targets.at_most("% wrong among all answers", 100 * wrong.sum() / answered.sum(), 6)


def rare(folder: Path, targets: Targets) -> None:
    whole = read_graph(folder, "planetoid-pubmed")
    members = np.flatnonzero(whole.y == 0)
    rest = np.flatnonzero(whole.y != 0)
    keep = np.sort(np.r_[rest, np.random.default_rng(0).permutation(members)[: len(rest) // 49]])
    links = np.searchsorted(keep, whole.links[np.isin(whole.links, keep).all(axis=1)])
    data = replace(whole, links=links, features=whole.features[keep], y=whole.y[keep])
    rows = []
    for share in SHARES:

        def precisions(seed: int, share: float = share) -> list[float]:
            known, test = data.split(share, seed)
            return [
                average_precision_score(data.y[test] == 0, p[test, 0])
                for p in all_methods(data, known, seed)
            ]

        scores = 100 * mean_over(SEEDS, precisions)
        rows.append([f"{share:.0%} known", *cells(scores)])
        targets.at_least(f"Rare class, {share:.0%} known: lead", scores[0] - scores[1:3].max(), 0)
    print_table("PubMed with a class thinned to 2%: its average precision", ["", *NAMES], rows)


def suggestions(folder: Path, targets: Targets) -> None:
    def trial(data: Labelled, seed: int) -> list[float]:
        nodes = data.graph().nodes
        order = np.random.default_rng(seed).permutation(len(data.y))
        known, pool, test = np.split(order, [30, len(order) - 1000])
        picks = (
            NodeClassifier(random_state=seed)
            .fit(nodes[known], data.y[known])
            .suggest(nodes[pool], 50)
        )
        grown = np.r_[known, pool[picks]], np.r_[known, pool[:50]]
        return [
            100 * np.mean(ours(data, rows, seed)[test].argmax(axis=1) == data.y[test])
            for rows in grown
        ]

    rows = []
    for name in ("cora", "citeseer"):
        data = read_graph(folder, name)
        scores = mean_over(range(10), lambda seed, d=data: trial(d, seed))
        rows.append([name, *cells(scores)])
        targets.at_least(f"{name}: lead of suggested labels", scores[0] - scores[1], 0)
    print_table("30 random labels and 50 more: % accuracy", ["", "Suggested", "Random"], rows)


def speed(folder: Path, targets: Targets) -> None:
    from .peers import gcn

    rows = []
    for name in ("planetoid-cora", "planetoid-pubmed"):
        data = read_graph(folder, name)
        for label, known in (
            ("public split", public_split(folder, name)[0]),
            ("50% known", data.split(0.5, 1)[0]),
        ):
            peer = seconds(partial(gcn, data, known))
            [our_seconds] = in_turn(partial(ours, data, known), runs=5)
            rows.append(
                [
                    f"{name}, {label}",
                    *cells(np.array([our_seconds, peer]), 2),
                    f"{peer / our_seconds:.1f}",
                ]
            )
            targets.at_least(f"{name}, {label}: times faster than GCN", peer / our_seconds, 20)
    print_table("Seconds to fit and predict", ["", *NAMES[:2], "Ratio"], rows)


def ablation(folder: Path, targets: Targets) -> None:
    def score(data: Labelled, share: float, seed: int, without: str | None) -> float:
        known, test = data.split(share, seed)
        labels = np.full(len(data.y), -1, np.int32)
        classes, labels[known] = np.unique(data.y[known], return_inverse=True)
        trained = train_without(without, data.graph(), labels, len(classes), seed)
        predictions = trained.probabilities.argmax(axis=1)
        return 100 * np.mean(classes[predictions[test]] == data.y[test])

    graphs = {name: read_graph(folder, name) for name in PUBLIC} | generated()
    cases = [(name, share) for name in graphs for share in SHARES]

    def scores(without: str | None) -> np.ndarray:
        return mean_over(
            (4, 5), lambda s: [score(graphs[name], share, s, without) for name, share in cases]
        )

    whole = scores(None)
    rows = []
    for part in WITHOUT:
        lost = whole - scores(part)
        name, share = cases[lost.argmax()]
        rows.append([part, f"{lost.mean():.2f}", f"{lost.max():.1f} ({name}, {share:.0%})"])
    print_table("Points of accuracy lost without each part", ["", "Mean", "Most"], rows)


if __name__ == "__main__":
    run_parts(__doc__, public, six, others, trust, rare, suggestions, speed, ablation)
