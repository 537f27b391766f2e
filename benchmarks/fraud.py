"""`NodeClassifier` on fraud and risk work: keys, positives alone, and one new node at a time.

python -m benchmarks.fraud --data FOLDER [PART ...]

A split of a share with a seed has the first rows of `default_rng(seed).permutation(n)` known, and
is scored on the others. Figures are means over the seeds 1, 2 and 3.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from cautious import Graph, NodeClassifier

from .datasets import find
from .graphs import Labelled, large, published_splits, random_split, read_graph
from .nodes import SEEDS, cells
from .report import Targets, print_table, run_parts
from .timing import gigabytes
from .tree_peers import table_trees

MOVIE_KEYS = "director", "actor_1", "actor_2", "actor_3"
ACCOUNT_KEYS = "device", "card", "address"
N_ACCOUNTS = 20_000
N_POSITIVES = 500
N_ARRIVALS = 300
MILLION = 10**6


@dataclass(frozen=True)
class Keyed:
    table: pd.DataFrame
    keys: Sequence[str]
    y: np.ndarray
    texts: Sequence[str] = ()  # for the trees alone

    def with_key(self, values: object) -> "Keyed":
        return replace(self, table=self.table.assign(extra=values), keys=[*self.keys, "extra"])

    def score(
        self, method: Callable[["Keyed", np.ndarray, int], np.ndarray], share: float = 0.5
    ) -> float:
        """In percent: accuracy or, of two classes, the average precision."""
        scores = []
        for seed in SEEDS:
            known, test = random_split(len(self.y), share, seed)
            p = method(self, known, seed)[test]
            y = self.y[test]
            is_binary = p.shape[1] == 2
            scores.append(average_precision_score(y, p[:, 1]) if is_binary else p.argmax(1) == y)
        return 100 * float(np.mean(scores))


def by_keys(data: Keyed, known: np.ndarray, seed: int) -> np.ndarray:
    nodes = Graph.from_table(data.table, keys=data.keys).nodes
    return NodeClassifier(random_state=seed).fit(nodes[known], data.y[known]).predict_proba(nodes)


def by_categories(data: Keyed, known: np.ndarray, seed: int) -> np.ndarray:
    table = data.table.astype(dict.fromkeys(data.keys, "category"))
    return by_keys(replace(data, table=table, keys=()), known, seed)


def trees(data: Keyed, known: np.ndarray, seed: int) -> np.ndarray:
    return table_trees(data.table, data.y, known, seed, texts=data.texts)


def encoded_trees(data: Keyed, known: np.ndarray, seed: int) -> np.ndarray:
    return table_trees(data.table, data.y, known, seed, encoded=data.keys, texts=data.texts)


METHODS = {
    "Ours, by keys": by_keys,
    "Ours, keys as categories": by_categories,
    "Trees, keys as categories": trees,
    "Trees, keys target-encoded": encoded_trees,
}


def read_movies(folder: Path) -> Keyed:
    table = pd.read_csv(find(folder, "movies.csv"))
    y = np.unique(table.pop("label"), return_inverse=True)[1]
    return Keyed(table, MOVIE_KEYS, y, ("title", "keywords"))


def generated_accounts(n: int, seed: int = 0) -> Keyed:
    """2% are fraud: four in five of those in rings of about eight, and the others alone.

    Honest accounts share within households, a tenth of all have the office's address, a fifth of
    the frauds use an honest account's card, and a twentieth of the keys are blank.
    """
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < 0.02).astype(np.int64)
    in_ring = (y == 1) & (rng.random(n) < 0.8)
    groups = np.where(in_ring, n + rng.integers(n // 500, size=n), rng.integers(n // 2, size=n))
    values = {}
    for key, ring, household in zip(ACCOUNT_KEYS, (0.7, 0.5, 0.5), (0.4, 0.3, 0.9), strict=True):
        fraud_rate = np.where(in_ring, ring, 0)
        is_shared = rng.random(n) < np.where(y == 1, fraud_rate, household)
        values[key] = np.where(is_shared, groups, 2 * n + np.arange(n))
    is_stolen = (y == 1) & (rng.random(n) < 0.2)
    values["card"][is_stolen] = rng.choice(values["card"][y == 0], is_stolen.sum())
    table = pd.DataFrame(
        {
            "first_order": rng.lognormal(3.7 + 0.6 * y, 0.8),
            "declined": rng.binomial(4, 0.06 + 0.14 * y),
            "email": np.where(rng.random(n) < 0.04 + 0.18 * y, "disposable", "webmail"),
        }
    )
    for key, codes in values.items():
        names = pd.Series(rng.permutation(3 * n)[codes]).astype(str)  # so that order tells nothing
        table[key] = names.where(rng.random(n) > 0.05)
    table.loc[rng.permutation(n)[: n // 10], "address"] = "office"
    return Keyed(table, ACCOUNT_KEYS, y)


def movies(folder: Path, targets: Targets) -> None:
    data = read_movies(folder)
    rows = []
    for share in 0.5, 0.7:
        scores = np.array([data.score(method, share) for method in METHODS.values()])
        rows.append([f"{share:.0%}", *cells(scores)])
    targets.at_least("Movies by its four keys, 70% known", scores[0], 71.5)
    print_table("Movies: % accuracy", ["Known", *METHODS], rows)


def accounts(folder: Path, targets: Targets) -> None:
    whole = generated_accounts(N_ACCOUNTS)
    rows = []
    bare = replace(whole, table=whole.table[list(whole.keys)])
    for name, data in ("Attributes and keys", whole), ("Keys alone", bare):
        scores = np.array([*map(data.score, METHODS.values())])
        rows.append([name, *cells(scores)])
        targets.at_least(f"Accounts, {name.lower()}: lead", scores[0] - scores[2:].max(), 0)
    title = f"{N_ACCOUNTS:,} generated accounts, half known: % average precision of fraud"
    print_table(title, ["", *METHODS], rows)


def useless(folder: Path, targets: Targets) -> None:
    rows = []
    rng = np.random.default_rng(0)
    for name, data in ("Movies", read_movies(folder)), ("Accounts", generated_accounts(N_ACCOUNTS)):
        n = len(data.y)
        extras = "same", np.arange(n), rng.integers(n // 5, size=n)
        scores = np.array(
            [variant.score(by_keys) for variant in (data, *map(data.with_key, extras))]
        )
        rows.append([name, *cells(scores)])
        targets.at_most(f"{name}: most lost to a useless key", scores[0] - scores[1:].min(), 1)
    header = ["", "Without", "Shared by all", "Shared by none", "Random groups of five"]
    print_table("One more key: % accuracy, and for accounts average precision", header, rows)


def positives(folder: Path, targets: Targets) -> None:
    """The positives are drawn from each split's training nodes, and its test nodes are scored."""
    data = read_graph(folder, "tolokers")
    scores = []
    nodes = data.graph().nodes
    for seed, split in enumerate(published_splits(folder, "tolokers")):
        banned = split.train[data.y[split.train] == 1]
        known = np.random.default_rng(seed).permutation(banned)[:N_POSITIVES]
        model = NodeClassifier(rest=0, random_state=seed).fit(nodes[known], data.y[known])
        scores.append(data.score(model.predict_proba(nodes), split.test))
    figures = cells(np.array([np.mean(scores), np.std(scores, ddof=1)]))
    title = f"Tolokers from {N_POSITIVES} positives alone, over ten splits"
    print_table(title, ["% AUC", "Standard deviation"], [figures])
    targets.at_least("Tolokers from positives alone", np.mean(scores), 82)


def arrivals_by_links(data: Labelled, share: float) -> list[float]:
    """Some nodes are taken out of the graph before the fit, and come back one by one."""
    order = np.random.default_rng(1).permutation(len(data.y))
    new = order[:N_ARRIVALS]
    old = order[N_ARRIVALS:]
    is_new = np.isin(data.links, new)
    n_known = int(share * len(old))
    graph = Graph(data.links[~is_new.any(axis=1)], data.features[old], ids=old, directed=False)
    model = NodeClassifier(random_state=1).fit(graph.nodes[:n_known], data.y[old[:n_known]])
    added = data.links[is_new.sum(axis=1) == 1]
    rows = [(data.features[[i]], added[:, ::-1][added == i].tolist()) for i in new]
    links = data.links[~is_new.all(axis=1)]
    return one_by_one(model, graph, rows, lambda: replace(data, links=links).graph().nodes[new])


def arrivals_by_keys(data: Keyed) -> list[float]:
    graph = Graph.from_table(data.table[:-N_ARRIVALS], keys=data.keys)
    n_known = len(data.y) // 10
    model = NodeClassifier(random_state=1).fit(graph.nodes[:n_known], data.y[:n_known])
    rows = [(record, []) for record in data.table[-N_ARRIVALS:].to_dict("records")]
    return one_by_one(
        model, graph, rows, lambda: Graph.from_table(data.table, keys=data.keys).nodes[-N_ARRIVALS:]
    )


def one_by_one(model: NodeClassifier, graph: Graph, rows: list, grown: Callable) -> list[float]:
    """Score new nodes one at a time, and return four figures.

    They are the seconds to set up, the median and the 99th percentile in ms, and the % of
    predictions that agree with those on the graph that `grown` builds with all the new nodes.
    """
    start = time.perf_counter()
    scorer = model.scorer(graph)
    timestamps = [time.perf_counter()]
    labels = []
    for features, links in rows:
        labels.append(scorer.decide(features, links).label)
        timestamps.append(time.perf_counter())
    del scorer
    agreement = np.mean(model.predict(grown(), known=model.known_) == labels)
    median, slow = 1e3 * np.quantile(np.diff(timestamps), [0.5, 0.99])
    return [timestamps[0] - start, median, slow, 100 * agreement]


def arrivals(folder: Path, targets: Targets) -> None:
    jobs = {
        "PubMed, half known": lambda: arrivals_by_links(
            read_graph(folder, "planetoid-pubmed"), 0.5
        ),
        f"{MILLION:,} nodes, a tenth known": lambda: arrivals_by_links(large(MILLION), 0.1),
        f"{MILLION:,} accounts, a tenth known": lambda: arrivals_by_keys(
            generated_accounts(MILLION)
        ),
    }
    rows = []
    for name, job in jobs.items():
        figures = np.array(job())
        rows.append([name, *cells(figures)])
        targets.at_most(f"{name}: ms for a new node", figures[1], 10)
        targets.at_least(f"{name}: % with the whole graph's label", figures[3], 97)
    header = ["", "Seconds to set up", "Median ms", "99th percentile", "% as in the whole graph"]
    print_table(f"{N_ARRIVALS} new nodes, one at a time", header, rows)


def cost(n: int) -> list[float]:
    """Return seconds to build, seconds in all, peak GB beyond the table, and average precision."""
    data = generated_accounts(n)
    known = n // 10
    before = gigabytes("VmRSS")
    start = time.perf_counter()
    nodes = Graph.from_table(data.table, keys=data.keys).nodes
    built = time.perf_counter() - start
    model = NodeClassifier(random_state=0).fit(nodes[:known], data.y[:known])
    probabilities = model.predict_proba(nodes[known:])[:, 1]
    seconds = time.perf_counter() - start
    peak = gigabytes("VmHWM")
    precision = average_precision_score(data.y[known:], probabilities)
    return [built, seconds, peak - before, 100 * precision]


def million(folder: Path, targets: Targets) -> None:
    sizes = [MILLION // 10, MILLION]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        small, large = results = np.array(list(pool.map(cost, sizes)))
    rows = [[f"{n:,}", *cells(costs, 2)] for n, costs in zip(sizes, results, strict=True)]
    header = [
        "Rows",
        "Seconds to build",
        "To build, fit and predict",
        "More GB",
        "% avg. precision",
    ]
    print_table("Three keys, with one value shared by a tenth of the rows", header, rows)
    targets.at_most("Time for ten times the rows", large[1] / small[1], 13)
    targets.at_most("Memory for ten times the rows", large[2] / small[2], 13)


if __name__ == "__main__":
    run_parts(__doc__, movies, accounts, useless, positives, million, arrivals)
