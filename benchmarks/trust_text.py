"""Whether `TextClassifier`'s targets hold on traffic that its labels do not cover.

python -m benchmarks.trust_text --data FOLDER [PART ...]
"""

import copy
import csv
import string
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binom

from cautious import TextClassifier

from .datasets import find, open_text, read_texts
from .report import Targets, print_table, run_parts

SEEDS = 1, 2, 3


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    test_X: np.ndarray
    test_y: np.ndarray

    def fit(self, n: int | None = None, **options: Any) -> TextClassifier:
        return TextClassifier(**options).fit(self.X[:n], self.y[:n])


def at_random(X: np.ndarray, y: np.ndarray, seed: int) -> Split:
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [int(0.7 * len(y))])
    return Split(X[train], y[train], X[test], y[test])


def split(folder: Path, name: str, seed: int | None) -> Split:
    """Split 70/30 at random or, with no seed, as published and shuffled."""

    def read(part: str | None) -> tuple[np.ndarray, np.ndarray]:
        corpus = read_texts(folder, name, part)
        corpus = corpus.shuffled(1) if part else corpus
        return corpus.X, np.array([labels[0] for labels in corpus.y])

    return Split(*read("train"), *read("test")) if seed is None else at_random(*read(None), seed)


def without(data: Split, classes: Any) -> Split:
    """Drop these classes from the training set, so that their test rows are out of scope."""
    kept = ~np.isin(data.y, classes)
    return data._replace(X=data.X[kept], y=data.y[kept])


def outcome(data: Split, labels: np.ndarray, abstained: np.ndarray) -> list[float]:
    """Return the % answered of the rows in scope, and the % wrong of all answers."""
    wrong = (labels != data.test_y)[~abstained]
    in_scope = np.isin(data.test_y, data.y)
    return [100 * np.mean(~abstained[in_scope]), 100 * wrong.sum() / max(len(wrong), 1)]


def both_ways(data: Split, **options: Any) -> list[list[float]]:
    """Fit, and return the `outcome` of assessing the test set in a batch, then row by row."""
    model = data.fit(**options)
    assessment = model.assess(data.test_X)
    trace = copy.deepcopy(model).run(data.test_X, [None] * len(data.test_y))
    return [outcome(data, result.labels, result.abstained) for result in (assessment, trace)]


def pair(figures: Any) -> str:
    return " / ".join(f"{figure:.1f}" for figure in figures)


def out_of_scope(folder: Path, targets: Targets) -> None:
    cases = {"clinc150": (60, [without(split(folder, "clinc150", None), ["oos"])])}
    for name, least in (("banking77", 62), ("20newsgroups", 78)):
        cases[name] = least, []
        for seed in range(1, 11):
            data = split(folder, name, seed)
            classes = np.unique(data.y)
            unseen = np.random.default_rng(seed).choice(classes, len(classes) // 5, replace=False)
            cases[name][1].append(without(data, unseen))
    rows = []
    for name, (least, draws) in cases.items():
        results = np.array([both_ways(data, max_error=0.05) for data in draws])
        rows += [[f"{name}, draw {n}", *map(pair, result)] for n, result in enumerate(results, 1)]
        for way, (coverage, error) in zip(("together", "singly"), results.mean(0), strict=True):
            targets.at_most(f"{name}, {way}: % wrong", error, 6.5)
            targets.at_least(f"{name}, {way}: % answered in scope", coverage, least)
    title = "Out-of-scope classes: % answered in scope / wrong among answers"
    print_table(title, ["", "assess", "decide"], rows)


def copies(folder: Path, targets: Targets) -> None:
    data = split(folder, "banking77", None)
    rng = np.random.default_rng(1)
    order = rng.permutation(10_000) % 2500
    names = ["".join(rng.choice(list(string.ascii_lowercase), 6)) for _ in range(200)]
    edits = {
        "a number of six digits": lambda text: f"{text} ref {rng.integers(10**5, 10**6)}",
        "a number of three digits": lambda text: f"Ticket #{rng.integers(100, 1000)}: {text}",
        "one of 200 names": lambda text: f"{text} Thanks, {names[rng.integers(200)]}",
        "a number and a date": lambda text: (
            f"{rng.integers(10**6)} of {rng.integers(1, 29)}.{rng.integers(1, 13)}. {text}"
        ),
    }
    originals = data._replace(X=data.X[:2500], y=data.y[:2500])
    rows = [["no copies", *map(pair, both_ways(originals, max_error=0.05))]]
    for name, edit in edits.items():
        copied = data._replace(X=np.array([*map(edit, data.X[order])], object), y=data.y[order])
        results = both_ways(copied, max_error=0.05)
        rows.append([name, *map(pair, results)])
        targets.at_most(f"Near copies with {name}: % wrong", max(e for _, e in results), 6.5)
    title = "2,500 texts of banking77, four times each: % answered / wrong among answers"
    print_table(title, ["Each copy has", "assess", "decide"], rows)


def classes(folder: Path, targets: Targets) -> None:
    with open_text(find(folder, "clothing.csv")) as file:
        table = list(csv.DictReader(file))
    X = np.array([f"{row['title']} {row['review']}" for row in table], object)
    y = np.array([row["label"] for row in table])
    rare = "not recommended"
    results = []
    for seed in SEEDS:
        data = at_random(X, y, seed)
        assessment = data.fit(max_miss={rare: 0.1}).assess(data.test_X)
        missed = (~assessment.abstained & (assessment.labels != rare))[data.test_y == rare]
        results.append([100 * np.mean(~assessment.abstained), 100 * missed.mean()])
    rows = [["clothing, max_miss=0.1: % answered / missed", *map(pair, results)]]
    targets.at_least("clothing: % answered", np.mean(results, axis=0)[0], 85)
    targets.at_most("clothing: % missed", np.mean(results, axis=0)[1], 13)

    results = []
    p_values = []
    for seed in SEEDS:
        data = split(folder, "20newsgroups", seed)
        assessment = data.fit(max_class_error=0.05).assess(data.test_X)
        answered = ~assessment.abstained
        answers = [data.test_y[answered & (assessment.labels == c)] != c for c in set(data.y)]
        p_values += [binom.sf(wrong.sum() - 1, len(wrong), 0.05) for wrong in answers]
        worst = max(wrong.sum() / max(len(wrong), 1) for wrong in answers)
        results.append([100 * np.mean(~assessment.abstained), 100 * worst])
    rows.append(["20newsgroups, max_class_error=0.05: % answered / worst", *map(pair, results)])
    targets.at_least(
        "20newsgroups: the worst class's p-value, by Bonferroni",
        min(p_values) * len(p_values),
        0.05,
    )
    print_table("Targets for a class", ["", *(f"Seed {seed}" for seed in SEEDS)], rows)


def assurance(folder: Path, targets: Targets) -> None:
    whole = split(folder, "20newsgroups", 1)
    rows = []
    for n in (300, 1000, 3000, 10_000):
        results = []
        for seed in range(40):
            data = at_random(np.r_[whole.X, whole.test_X], np.r_[whole.y, whole.test_y], seed)
            model = data.fit(n, max_error=0.05)
            assessments = [model.set_params(assurance=a).assess(data.test_X) for a in (None, 0.9)]
            results.append(
                [outcome(data, result.labels, result.abstained) for result in assessments]
            )
        coverage, error = np.transpose(results)
        cells = []
        for way in range(2):
            cells += [pair([coverage[way].mean(), error[way].mean()]), (error[way] > 5).sum()]
        rows.append([f"{n:,}", *cells])
        if n == 3000:
            targets.at_most("20newsgroups, assurance=0.9: fits over", cells[-1], 6)
            targets.at_least("20newsgroups, assurance=0.9: % answered", coverage[1].mean(), 75)
    header = ["Labels", "% answered / wrong", "Fits over", "With assurance=0.9", "Fits over"]
    print_table("40 fits on 20newsgroups, max_error=0.05", header, rows)


def shortlists(folder: Path, targets: Targets) -> None:
    data = split(folder, "banking77", None)
    lists = data.fit().shortlist(data.test_X, 0.95)
    coverage = np.mean(
        [label in shortlist for label, shortlist in zip(data.test_y, lists, strict=True)]
    )
    targets.at_least("banking77: % of shortlists that hold the truth", 100 * coverage, 94)
    targets.at_most("banking77: labels a shortlist", np.mean([*map(len, lists)]), 1.45)


def corrections(folder: Path, targets: Targets) -> None:
    data = split(folder, "banking77", None)
    rows = []
    for n in (0, 20, 100):
        model = data.fit(max_error=0.05)
        mistakes = np.flatnonzero(model.predict(data.test_X) != data.test_y)[:n]
        X = data.test_X[mistakes]
        y = data.test_y[mistakes]
        if n:
            model.partial_fit(X, y)
        assessment = model.assess(data.test_X[1500:])
        rest = outcome(
            data._replace(test_y=data.test_y[1500:]), assessment.labels, assessment.abstained
        )
        rows.append([n, f"{100 * model.score(X, y):.0f}" if n else "", pair(rest)])
        targets.at_least(f"After {n} corrections: % answered", rest[0], 80)
    header = ["Corrections", "% of them now right", "Other texts: % answered / wrong"]
    print_table("A model of banking77 learns its own mistakes", header, rows)


if __name__ == "__main__":
    run_parts(__doc__, out_of_scope, copies, classes, assurance, shortlists, corrections)
