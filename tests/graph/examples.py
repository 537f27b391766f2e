"""Generated graphs, and the paper's algorithms written the slow way."""

from collections import Counter

import numpy as np
import pandas as pd
from hypothesis import strategies as st


def planted(n=300, n_classes=3, links_per_node=3, inside=0.9, signal=0.15, seed=0):
    """Links, twelve noisy flags and labels."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % n_classes
    sources, targets = rng.integers(n, size=(2, n * links_per_node))
    members = np.argsort(y, kind="stable")[: n - n % n_classes].reshape(n_classes, -1)
    peers = members[y[sources], rng.integers(n // n_classes, size=len(sources))]
    links = np.c_[sources, np.where(rng.random(len(sources)) < inside, peers, targets)]
    flags = rng.random((n, 12)) < 0.3 + signal * (np.arange(12) % n_classes == y[:, None])
    return links, flags.astype(int), y


@st.composite
def small_graphs(draw):
    """Links, flags and the labels of the first nodes, with each class first met in order."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_classes, n = draw(st.integers(2, 4)), draw(st.integers(10, 16))
    links = rng.integers(n, size=(draw(st.integers(0, 40)), 2))
    if draw(st.booleans()):
        links = np.r_[links, links[:, ::-1]]
    flags = rng.integers(2, size=(n, draw(st.integers(0, 3))))
    return links, flags, [*range(n_classes), *rng.integers(n_classes, size=4).tolist()]


def held_out(model, graph, y, n_known=None):
    """Probabilities of the later nodes, after fitting on the first half."""
    n_known = n_known or len(y) // 2
    return model.fit(graph.nodes[:n_known], y[:n_known]).predict_proba(graph.nodes[n_known:])


def accuracy(model, graph, y, n_known=None):
    probabilities = held_out(model, graph, y, n_known)
    return np.mean(model.classes_[probabilities.argmax(axis=1)] == y[-len(probabilities) :])


class SlowModel:
    """Relational features from dicts. `known` maps a node to a class from 0 to n_classes - 1."""

    def __init__(self, links, flags, known, absent_as_unknown):
        self.flags, self.known, self.absent_as_unknown = flags, known, absent_as_unknown
        self.classes = range(len(set(known.values())))
        pairs = {(u, v) for u, v in np.asarray(links).tolist() if u != v}
        reverse = {(v, u) for u, v in pairs}
        self.directions = [pairs] if pairs == reverse else [pairs, reverse]
        self.unknown = [node for node in range(len(flags)) if node not in known]

    def neighbors(self, node, direction):
        ends = [v for u, v in self.directions[direction] if u == node]
        return [v for v in ends if v in self.known] if node in self.known else ends

    def counts(self, node, direction, labels):
        return Counter(labels[v] for v in self.neighbors(node, direction) if v in labels)

    def shares(self, node, direction, labels):
        """Equation 1, or None for unknown."""
        counts = self.counts(node, direction, labels)
        if counts:
            return [counts[c] / counts.total() for c in self.classes]
        if self.absent_as_unknown or self.neighbors(node, direction):
            return None
        return [0] * len(self.classes)


class SlowBayes(SlowModel):
    def __init__(self, *args, relational):
        super().__init__(*args)
        self.relational = relational

    def __call__(self, node, labels):
        """Class probabilities; `labels` is None for the bootstrap."""
        odds = []
        for k in self.classes:
            members = [v for v, label in self.known.items() if label == k]
            p = len(members)
            for column, value in enumerate(self.flags[node]):
                p *= (1 + sum(self.flags[v][column] == value for v in members)) / (2 + len(members))
            for direction in range(0 if labels is None else len(self.directions)):
                p *= getattr(self, self.relational)(node, direction, labels, members)
            odds.append(p)
        return np.array(odds) / sum(odds)

    def multiset(self, node, direction, labels, members):
        seen = sum((self.counts(v, direction, self.known) for v in members), Counter())
        draws = self.counts(node, direction, labels).elements()
        return np.prod([(seen[c] + 1) / (seen.total() + len(self.classes)) for c in draws])

    def proportion(self, node, direction, labels, members):
        node_shares = self.shares(node, direction, labels)
        if node_shares is None:
            return 1
        others = [self.shares(v, direction, self.known) for v in members]
        bins = np.ceil(2 * np.array([node_shares, *filter(None, others)]))
        return np.prod(((bins[1:] == bins[0]).sum(axis=0) + 1) / (len(bins) - 1 + 3))


def slow_icc(model, n_iter, favor_confident, favor_train_links):
    """Figure 1."""
    probabilities = {node: model(node, None) for node in model.unknown}
    for j in range(n_iter + 1):
        kept = model.unknown
        if j == 0 and favor_train_links:
            kept = []
        elif favor_confident:
            ranked = sorted(kept, key=lambda node: -probabilities[node].max().round(11))
            kept = ranked[: j * len(kept) // n_iter]
        labels = model.known | {node: probabilities[node].round(11).argmax() for node in kept}
        probabilities = {node: model(node, labels) for node in model.unknown}
    return np.array(list(probabilities.values()))


def thresholds(n=2000, seed=0):
    """A node's class is whether its first column and its neighbours' highest second agree."""
    rng = np.random.default_rng(seed)
    links, X = rng.integers(n, size=(2 * n, 2)), rng.normal(size=(n, 3))
    highest = np.full(n, -9.0)
    np.maximum.at(highest, links.ravel(), X[links[:, ::-1].ravel(), 1])
    return links, X, ((X[:, 0] > -0.3) == (highest > 0.9)).astype(int)


def mines(side=40):
    """A grid where half the cells show how many of the eight around them are mines."""
    rng, cells = np.random.default_rng(0), np.arange(side * side).reshape(side, side)
    shifts = [np.roll(cells, shift, (0, 1)) for shift in ((0, 1), (1, -1), (1, 0), (1, 1))]
    links = np.concatenate([np.c_[cells.ravel(), shifted.ravel()] for shifted in shifts])
    y = (rng.random(cells.size) < 0.2).astype(int)
    counts = np.bincount(links.ravel(), y[links[:, ::-1].ravel()]).astype(int)
    return links, np.eye(10)[np.where(rng.random(cells.size) < 0.5, counts, 9)], y


def accounts(n=4000):
    """4% are fraud, and most of those share devices. Households share, and so does an office."""
    rng = np.random.default_rng(0)
    is_fraud, home = rng.random(n) < 0.04, rng.integers(n // 2, size=n)
    device = np.where(rng.random(n) < 0.4, home, n + np.arange(n))
    device = np.where(is_fraud & (rng.random(n) < 0.85), -1 - rng.integers(20, size=n), device)
    columns = {
        "amount": rng.lognormal(3.5 + 0.7 * is_fraud).round(2),
        "opened": pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(300, size=n), "D"),
        "email": np.where(rng.random(n) < 0.05 + 0.3 * is_fraud, "throwaway", "usual"),
        "device": [f"d{value}" for value in device],
        "address": np.where(rng.random(n) < 0.1, "office", home.astype(str)),
    }
    return pd.DataFrame(columns), np.where(is_fraud, "fraud", "ok")
