"""Whether `NodeClassifier`'s targets hold on nodes that are unlike the labelled ones.

python -m benchmarks.trust_nodes --data FOLDER [PART ...]
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from cautious import Graph, NodeClassifier

from .graphs import Labelled, generated, read_graph
from .report import Targets, print_table, run_parts

SEEDS = 1, 2, 3
MORE_SEEDS = range(1, 13)  # for a small graph, where the error of three fits is mostly chance
AUDITED = 200
PUBMED = "planetoid-pubmed"


def fit(data: Labelled, known: np.ndarray, seed: int, **options: Any) -> NodeClassifier:
    model = NodeClassifier(random_state=seed, **(options or {"max_error": 0.05}))
    return model.fit(data.graph().nodes[known], data.y[known])


def outcome(model: NodeClassifier, nodes: Any, y: np.ndarray, known: Any = None) -> list[float]:
    """The % answered of the nodes in scope, % wrong of all answers, % right, and 1 if it warned."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        assessment = model.assess(nodes, known)
    is_wrong = assessment.labels != y
    answered = ~assessment.abstained
    error = is_wrong[answered].sum() / max(answered.sum(), 1)
    coverage = answered[np.isin(y, model.classes_)].mean()
    return [100 * coverage, 100 * error, 100 * np.mean(~is_wrong), len(caught) > 0]


def trial(data: Labelled, known: np.ndarray, test: np.ndarray, seed: int) -> list[float]:
    return outcome(fit(data, known, seed), data.graph().nodes[test], data.y[test])


def summary(outcomes: Any) -> list[float]:
    """Over several fits. The error is that of all their answers."""
    coverage, error, right, warned = np.transpose(outcomes)
    return [
        coverage.mean(),
        coverage @ error / max(coverage.sum(), 1e-9),
        right.mean(),
        warned.sum(),
    ]


def cells(figures: list[float]) -> list[str]:
    return [*(f"{figure:.1f}" for figure in figures[:3]), f"{figures[3]:.0f}"]


HEADER = ["% answered", "% of those wrong", "% accuracy", "Fits that warn"]


def region_first(data: Labelled, seed: int) -> np.ndarray:
    """The nodes in the order of a breadth-first search from a random end of a link."""
    n, start = len(data.y), np.random.default_rng(seed).choice(data.links[:, 0])
    ends = tuple(data.links.T.astype(np.int32))
    matrix = sparse.csr_array((np.ones(len(data.links)), ends), (n, n))
    order = breadth_first_order(matrix, start, False, False)
    return np.r_[order, np.delete(np.arange(n), order)]


def biased(folder: Path, targets: Targets) -> None:
    rows = []
    for name in (PUBMED, "cora"):
        data = read_graph(folder, name)
        n = len(data.y)
        degrees = np.bincount(data.links.ravel(), minlength=n)
        for which in ("best-linked", "least-linked", "one region"):
            results = []
            for seed in SEEDS:
                order = np.argsort(degrees + np.random.default_rng(seed).random(n))
                order = order[::-1] if which == "best-linked" else order
                order = region_first(data, seed) if which == "one region" else order
                results.append(trial(data, *np.split(order, [n // 5]), seed))
            rows.append([f"{name}, {which}", *cells(figures := summary(results))])
            if (name, which) == (PUBMED, "best-linked"):
                targets.at_most("PubMed, best-linked fifth: % wrong", figures[1], 5.8)
                targets.at_least("PubMed, best-linked fifth: % answered", figures[0], 60)
    print_table("A fifth of the nodes labelled, not at random", ["", *HEADER], rows)


def accounts(folder: Path, targets: Targets) -> None:
    """A third of a graph comes after the fit, and keeps only the links among itself."""
    rows = []
    for name, share in ((PUBMED, 0.8), (PUBMED, 0.2), ("cora", 0.8), ("citeseer", 0.8)):
        data, results = read_graph(folder, name), []
        for seed in SEEDS if name == PUBMED else MORE_SEEDS:
            new, old = data.split(1 / 3, seed)
            is_new = np.isin(data.links, new)
            before, after = (
                Graph(data.links[kept], data.features[ids], ids=ids, directed=data.directed)
                for kept, ids in (
                    (~is_new.any(axis=1), old),
                    (is_new[:, 0] == is_new[:, 1], np.r_[old, new]),
                )
            )
            known = old[: int(share * len(old))]
            model = NodeClassifier(max_error=0.05, random_state=seed)
            model.fit(before.select(known), data.y[known])
            nodes = after.select(new)
            results.append([outcome(model, nodes, data.y[new], k) for k in (model.known_, {})])
        told, untold = map(summary, np.swapaxes(results, 0, 1))
        case = f"{name}, {share:.0%} labelled"
        rows += [[f"{case}, known_", *cells(told)], [f"{case}, none known", *cells(untold)]]
        targets.at_least(f"New nodes, {case}: accuracy gained by known_", told[2] - untold[2], 0)
        targets.at_most(f"New nodes, {case}: % wrong", told[1], 5.8)
    print_table("New nodes, linked only among themselves", ["", *HEADER], rows)


def out_of_scope(folder: Path, targets: Targets) -> None:
    rows, planted = [], generated()
    graphs = {name: read_graph(folder, name) for name in ("cora", "citeseer")}
    graphs |= {name: planted[name] for name in ("dense, weakly alike", "unlike, directed")}
    graphs |= {name: planted[name] for name in ("real attributes", "no attributes")}
    for name, data in graphs.items():
        for share in (0.15, 0.5):
            results = []
            for unseen in np.unique(data.y).tolist():
                known, test = data.split(share, unseen)
                results.append(trial(data, known[data.y[known] != unseen], test, unseen))
            worst = max(error for _, error, *_ in results)
            rows.append([f"{name}, {share:.0%} known", *cells(summary(results)), f"{worst:.1f}"])
    print_table("Each class in turn is never labelled", ["", *HEADER, "Worst % wrong"], rows)


def ordinary(folder: Path, targets: Targets) -> None:
    """The labelled nodes are a random sample, so nothing is out of scope."""
    rows = []
    for name in ("cora", "citeseer"):
        data = read_graph(folder, name)
        nodes = data.graph().nodes
        for n_labels in (50, 150, 500):
            shares, n_warned = [], 0
            for seed in MORE_SEEDS:
                known, test = data.split(n_labels / len(data.y), seed)
                with warnings.catch_warnings(action="ignore"):
                    assessment = fit(data, known, seed, max_error=0.1).assess(nodes[test])
                shares.append(100 * np.mean(assessment.reasons == "unfamiliar"))
                n_warned += bool(assessment.warnings)
            case = f"{name}, {n_labels} labels"
            rows.append([case, f"{np.mean(shares):.1f}", f"{max(shares):.1f}", n_warned])
            targets.at_most(f"{case}: most % unfamiliar", max(shares), 10)
            targets.at_most(f"{case}: fits that warn", n_warned, 0)
    header = ["", "% unfamiliar", "Most % unfamiliar", "Fits that warn"]
    print_table("Random labels, max_error=0.1", header, rows)


def before_and_after_audit(
    data: Labelled, known: np.ndarray, test: np.ndarray, seed: int
) -> list[list[float]]:
    """The outcomes at a 10% target, on the test nodes that the audit leaves."""
    nodes = data.graph().nodes
    audited, others = np.split(np.random.default_rng(seed).permutation(test), [AUDITED])
    model = fit(data, known, seed, max_error=0.1)
    before = outcome(model, nodes[others], data.y[others])
    model.calibrate(nodes[audited], data.y[audited])
    return [before, outcome(model, nodes[others], data.y[others])]


def mostly_out_of_scope(folder: Path, targets: Targets) -> None:
    """Only two classes are labelled, of Cora's seven and CiteSeer's six."""
    rows = []
    for name in ("cora", "citeseer"):
        data = read_graph(folder, name)
        for n_labels in (15, 50, 150):
            results = []
            for seed in MORE_SEEDS:
                labelled = np.random.default_rng(seed).permutation(np.unique(data.y))[:2]
                pool, test = data.split(0.3, seed)
                known = np.concatenate([pool[data.y[pool] == k][:n_labels] for k in labelled])
                results.append(before_and_after_audit(data, known, test, seed))
            case = f"{name}, up to {n_labels} labels a class"
            before, after = np.swapaxes(results, 0, 1)
            n_over = np.count_nonzero(before[:, 1] > 13)
            rows.append([case, *cells(summary(before)), n_over])
            rows.append([f"{case}, audited", *cells(summary(after)), (after[:, 1] > 13).sum()])
            targets.at_most(f"{case}: fits over 13% wrong", n_over, 0)
    print_table("70% of the classes unknown, max_error=0.1", ["", *HEADER, "Fits over 13%"], rows)


def audit(folder: Path, targets: Targets) -> None:
    rows = []
    for name in ("cora", "citeseer"):
        data = read_graph(folder, name)
        n, classes = len(data.y), np.unique(data.y)
        degrees = np.bincount(data.links.ravel(), minlength=n)
        for which in ("an unknown class", "best-linked", "one region"):
            results = []
            for seed in MORE_SEEDS:
                if which == "an unknown class":
                    known, test = data.split(0.2, seed)
                    known = known[data.y[known] != classes[seed % len(classes)]]
                elif which == "best-linked":
                    order = np.argsort(-degrees - np.random.default_rng(seed).random(n))
                    known, test = np.split(order, [n // 5])
                else:
                    known, test = np.split(region_first(data, seed), [n // 5])
                results.append(before_and_after_audit(data, known, test, seed))
            case = f"{name}, {which}"
            before, after = map(summary, np.swapaxes(results, 0, 1))
            rows += [[case, *cells(before)], [f"{case}, audited", *cells(after)]]
            targets.at_most(f"{case}, audited: % wrong", after[1], 11.5)
    print_table(f"Before and after an audit of {AUDITED}, max_error=0.1", ["", *HEADER], rows)


def copies(folder: Path, targets: Targets) -> None:
    """Each labelled node comes four times, with its links, and with a word of its own added."""
    rows = []
    for name in ("cora", PUBMED):
        data, results = read_graph(folder, name), []
        n, words = len(data.y), sparse.csr_array(data.features)
        for seed in SEEDS:
            known, test = data.split(500 / n, seed)
            originals, links = np.r_[np.arange(n), np.tile(known, 3)], [data.links]
            for copy in range(3):
                duplicate = np.arange(n)
                duplicate[known] = n + copy * len(known) + np.arange(len(known))
                links.append(duplicate[data.links[np.isin(data.links, known).any(axis=1)]])
            serial = sparse.eye_array(len(originals), format="csr") * np.median(words.data)
            features = sparse.hstack([words[originals], serial], format="csr")
            copied = Labelled(np.concatenate(links), features, data.y[originals], data.directed)
            more = np.r_[known, n : len(originals)]
            results.append([trial(data, known, test, seed), trial(copied, more, test, seed)])
        once, often = map(summary, np.swapaxes(results, 0, 1))
        rows += [[f"{name}, once", *cells(once)], [f"{name}, four times", *cells(often)]]
        targets.at_most(f"{name}, near copies: % wrong", often[1], 6.5)
    print_table("500 labelled nodes, and their near copies", ["", *HEADER], rows)


def classes(folder: Path, targets: Targets) -> None:
    data, rows = read_graph(folder, "tolokers"), []
    for seed in SEEDS:
        known, test = data.split(0.5, seed)
        assessment = fit(data, known, seed, max_miss={1: 0.1}).assess(data.graph().nodes[test])
        missed = (~assessment.abstained & (assessment.labels != 1))[data.y[test] == 1]
        rows.append([100 * np.mean(~assessment.abstained), 100 * missed.mean()])
    targets.at_least("tolokers: % answered", np.mean(rows, axis=0)[0], 40)
    targets.at_most("tolokers: % missed", np.mean(rows, axis=0)[1], 13)
    table = [[s, f"{a:.1f}", f"{m:.1f}"] for s, (a, m) in zip(SEEDS, rows, strict=True)]
    print_table("Tolokers, max_miss={1: 0.1}", ["Seed", "% answered", "% missed"], table)


def forty_fits(data: Labelled, n: int) -> list[Any]:
    """Without assurance and with it: the % answered, the % wrong, and the fits over the target."""
    results, nodes = [], data.graph().nodes
    for seed in range(40):
        known, test = np.split(np.random.default_rng(seed).permutation(len(data.y)), [n])
        model = NodeClassifier(max_error=0.05, random_state=seed).fit(nodes[known], data.y[known])
        results.append(
            [outcome(model.set_params(assurance=a), nodes[test], data.y[test]) for a in (None, 0.9)]
        )
    ways = np.swapaxes(results, 0, 1)
    return [x for way in ways for x in (*np.round(summary(way)[:2], 1), (way[:, 1] > 5).sum())]


FITS = [
    "Labels",
    "% answered",
    "% wrong",
    "Fits over",
    "Assured: % answered",
    "% wrong",
    "Fits over",
]


def assurance(folder: Path, targets: Targets) -> None:
    figures = forty_fits(read_graph(folder, "cora"), 500)
    targets.at_most("Cora, assurance=0.9: fits over", figures[5], 6)
    targets.at_least("Cora, assurance=0.9: % answered", figures[3], 55)
    print_table("40 fits on Cora, max_error=0.05", FITS, [[500, *figures]])


def single(folder: Path, targets: Targets) -> None:
    data = read_graph(folder, PUBMED)
    rows = [[f"{n:,}", *forty_fits(data, n)] for n in (300, 1000, 10_000)]
    print_table("40 fits on PubMed, max_error=0.05", FITS, rows)


if __name__ == "__main__":
    run_parts(
        __doc__,
        biased,
        accounts,
        ordinary,
        out_of_scope,
        mostly_out_of_scope,
        audit,
        copies,
        classes,
        assurance,
        single,
    )
