"""Tables 1 and 2 of McDowell, Gupta and Aha, and their t-tests."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import ttest_rel
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.utils.parallel import Parallel, delayed

from cautious import ICC, KNN, PGCC, Graph, NaiveBayes
from cautious.evaluation import LinkFolds

from .datasets import UNIVERSITIES, Linked, best_words, read_linqs
from .report import Targets, print_table

FILES = {"Cora": ["cora"], "CiteSeer": ["citeseer"], "WebKB": UNIVERSITIES}
CLASSIFIERS = {"k-NN": KNN(), "NB": NaiveBayes(relational="proportion")}
SEEDS = range(1, 6)
NO_CAUTION = "ICC 0"
FULL_CAUTION = "ICC U/Tr/C"

# Cora, CiteSeer and WebKB; in Table 2, each with k-NN and then naive Bayes.
TABLE_1 = {
    "Instances": [2708, 3312, 1541],
    "Links an instance": [4.01, 2.77, 6.59],
    "Links an instance, to another fold": [1.46, 0.30, 0],
    "Classes": [7, 6, 6],
    "Words available": [1433, 3703, 100],
}
TABLE_2 = {
    "NonColl": [39.1, 31.8, 39.1, 34.2, 46.0, 44.4],
    "ICC 0": [28.8, 23.3, 31.5, 31.2, 43.5, 47.8],
    "ICC U": [26.9, 21.6, 32.1, 31.1, 39.5, 48.5],
    "ICC U/Tr": [25.1, 21.6, 31.9, 31.2, 39.5, 48.5],
    "ICC U/Tr/C": [21.4, 19.7, 28.9, 30.5, 39.4, 43.7],
    "PGCC 0": [26.6, 22.4, 31.7, 30.9, 44.2, 48.7],
    "PGCC U": [24.9, 21.2, 31.9, 30.9, 39.1, 53.2],
}
CLAIMS = {  # the first errs less than the second: the paper's pooled p
    (FULL_CAUTION, "ICC 0"): "0.003",
    (FULL_CAUTION, "ICC U"): "",
    (FULL_CAUTION, "ICC U/Tr"): "0.025",
    (FULL_CAUTION, "PGCC 0"): "",
    (FULL_CAUTION, "PGCC U"): "0.001",
    ("ICC U", "ICC 0"): "0.037",
    ("ICC U/Tr", "ICC U"): "over 0.05",
    ("PGCC U", "PGCC 0"): "over 0.05",
    **{(name, "NonColl"): "under 0.05" for name in TABLE_2 if name != "NonColl"},
}


@dataclass(frozen=True)
class Fold:
    """One test fold, with the 100 words chosen on the other folds."""

    graph: Graph
    unlinked: Graph
    labels: np.ndarray
    train: np.ndarray
    test: np.ndarray

    def error(self, model: Any, linked: bool = True) -> float:
        nodes = (self.graph if linked else self.unlinked).nodes
        model.fit(nodes[self.train], self.labels[self.train])
        return 100 * (1 - model.score(nodes[self.test], self.labels[self.test]))


def folds(data: Linked, seed: int) -> Iterator[Fold]:
    """By university where there are several; otherwise three folds that preserve links."""
    splitter = LeaveOneGroupOut() if data.parts.any() else LinkFolds(3, random_state=seed)
    for train, test in splitter.split(
        Graph(data.links, ids=data.ids).nodes, data.labels, data.parts
    ):
        words = data.words[:, best_words(data.words[train], 100, data.labels[train])]
        yield Fold(
            Graph(data.links, words, ids=data.ids), Graph([], words), data.labels, train, test
        )


def table_2_column(fold: Fold, classifier: Any) -> list[float]:
    aggressive = {"favor_confident": False, "favor_train_links": False}
    models = [
        ICC(classifier, **aggressive, absent_as_unknown=False),
        ICC(classifier, **aggressive),
        ICC(classifier, favor_confident=False),
        ICC(classifier),
        PGCC(classifier, absent_as_unknown=False, random_state=0),
        PGCC(classifier, random_state=0),
    ]
    return [fold.error(ICC(classifier), linked=False), *map(fold.error, models)]


def table_1_column(data: Linked, all_folds: list[Fold]) -> list[str]:
    position = {name: row for row, name in enumerate(data.ids)}
    links = np.array([[position[end] for end in pair] for pair in set(data.links)])
    links = links[links[:, 0] != links[:, 1]]
    crossing = [(np.isin(links, f.test).sum(axis=1) == 1).sum() / len(f.test) for f in all_folds]
    n, width = data.words.shape
    per_node = 2 * len(links) / n
    return [
        str(n),
        f"{per_node:.2f}",
        f"{np.mean(crossing):.2f}",
        str(len(set(data.labels))),
        str(width),
    ]


def p_value(errors: np.ndarray, better: str, worse: str) -> str:
    """Return the p-value of a one-tailed t-test, paired over the rows, which are folds."""
    a, b = (errors[:, list(TABLE_2).index(name)] for name in (better, worse))
    return "same" if np.allclose(a, b) else f"{ttest_rel(a, b, alternative='less').pvalue:.3f}"


def run(folder: Path, targets: Targets, n_jobs: int) -> None:
    data = {name: read_linqs(folder, *files) for name, files in FILES.items()}
    split = {}
    for name, linked in data.items():
        seeds = SEEDS[:1] if linked.parts.any() else SEEDS  # folds by university are not random
        split[name] = [fold for seed in seeds for fold in folds(linked, seed)]
    columns = [table_1_column(data[name], split[name]) for name in data]
    ours = zip(*columns, strict=True)
    rows = [
        [name, *(f"{a} ({b})" for a, b in zip(row, paper, strict=True))]
        for row, (name, paper) in zip(ours, TABLE_1.items(), strict=True)
    ]
    print_table("Paper one, Table 1: ours (the paper's)", ["", *data], rows)

    with Parallel(n_jobs) as parallel:
        errors = {
            f"{name} {base}": np.array(parallel(delayed(table_2_column)(f, c) for f in split[name]))
            for name in data
            for base, c in CLASSIFIERS.items()
        }
    means = dict(zip(TABLE_2, np.transpose([e.mean(axis=0) for e in errors.values()]), strict=True))
    means["Gain from caution"] = means[NO_CAUTION] - means[FULL_CAUTION]
    paper = {
        **TABLE_2,
        "Gain from caution": np.subtract(TABLE_2[NO_CAUTION], TABLE_2[FULL_CAUTION]),
    }
    rows = [
        [name, *(f"{a:.1f} ({b:.1f})" for a, b in zip(row, paper[name], strict=True))]
        for name, row in means.items()
    ]
    print_table("Paper one, Table 2: % error, ours (the paper's)", ["", *errors], rows)

    # Folds of different seeds overlap, so only one seed's can be treated as separate samples.
    samples = [e[: 4 if name.startswith("WebKB") else 3] for name, e in errors.items()]
    samples.append(np.concatenate(samples))
    rows = [
        [f"{better} < {worse}", *(p_value(s, better, worse) for s in samples), pooled]
        for (better, worse), pooled in CLAIMS.items()
    ]
    print_table("Paper one: one-tailed p", ["", *errors, "Pooled", "Paper, pooled"], rows)

    others = {"ICC()": ICC(), "ICC(LogisticRegression())": ICC(LogisticRegression())}
    beyond = {
        label: [np.mean([fold.error(model) for fold in split[name]]) for name in data]
        for label, model in others.items()
    }
    rows = [[f"`{label}`", *(f"{e:.1f}" for e in row)] for label, row in beyond.items()]
    print_table("Other base classifiers: % error", ["", *data], rows)

    for name, column, best in (("Cora", 1, 19.7), ("CiteSeer", 3, 30.5)):
        excess = max(means[row][column] - TABLE_2[row][column] for row in TABLE_2)
        targets.at_most(f"{name} NB: most points above the paper", excess, 1.5)
        targets.at_most(f"{name} ICC(): % error", beyond["ICC()"][column // 2], best)
    targets.at_least("Cora NB: gain from caution", means["Gain from caution"][1], 1)
    targets.at_most("Cora k-NN, full caution: % error", means[FULL_CAUTION][0], 25)
    targets.at_least("Cora k-NN: gain from caution", means["Gain from caution"][0], 4)
    targets.at_most(
        "Cora logistic regression: % error", beyond["ICC(LogisticRegression())"][0], 21.5
    )
