"""An LLM as the teacher, by its recorded answers: the calls saved, the bound, and weak labels.

python -m benchmarks.teacher --data FOLDER [PART ...]
"""

import csv
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import beta
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from cautious import Cascade, TextClassifier

from .blank_rows import ENCODER, read
from .datasets import find, open_text
from .report import Targets, print_table, run_parts

LIMITS = 0.1, 0.05
ASSURANCE = 0.9
#: Our aims for the percentage of calls saved, at each limit.
AIMS = {"banking77-gpt": (57, 46), "banking77-qwen": (65, 53)}
#: The shares of the pool that the peer may train on. It gets whichever saves the most.
PEER_SHARES = 0.1, 0.2, 0.3, 0.4
PEER_CALIBRATION = 400  # rows
CHART = Path(__file__).parents[1] / "docs" / "figures" / "teacher.png"
HEADER = "Runs", "% saved", "% differ", "Bound failed", "Accuracy", "Teacher's"


class Recorded(NamedTuple):
    texts: list[str]
    truth: np.ndarray
    answers: np.ndarray

    def teacher(self) -> Any:
        answer_of = dict(zip(self.texts, self.answers.tolist(), strict=True))
        return lambda texts: [answer_of[text] for text in texts]

    def shuffled(self, seed: int) -> "Recorded":
        order = np.random.default_rng(seed).permutation(len(self.texts))
        return Recorded([self.texts[i] for i in order], self.truth[order], self.answers[order])


class Run(NamedTuple):
    saved: float
    differing: float
    accuracy: float

    @classmethod
    def of(cls, data: Recorded, labels: np.ndarray, n_calls: int) -> "Run":
        differing, accuracy = np.mean(labels != data.answers), np.mean(labels == data.truth)
        return cls(1 - n_calls / len(labels), float(differing), float(accuracy))


def read_recorded(folder: Path, name: str) -> Recorded:
    """A text that comes twice keeps its first answer, since a teacher is asked only once."""
    with open_text(find(folder, f"{name}.csv")) as file:
        rows = list(csv.DictReader(file))
    return recorded(*([row[column] for row in rows] for column in ("text", "label", "llm")))


def recorded(texts: Any, truth: Any, answers: Any) -> Recorded:
    first: dict[str, Any] = {}
    same = [first.setdefault(" ".join(x.split()), a) for x, a in zip(texts, answers, strict=True)]
    return Recorded(list(texts), np.array(truth), np.array(same))


def ours(data: Recorded, limit: float, seed: int, model: Any = None) -> Run:
    cascade = Cascade(data.teacher(), model=model, max_disagreement=limit, random_state=seed)
    result = cascade.label(data.texts)
    return Run.of(data, result.labels, result.n_calls)


def peer(data: Recorded, limits: Any, share: float, seed: int) -> list[Run]:
    """Logistic regression on a random sample, behind a Clopper-Pearson threshold, at each limit.

    Thresholds are tested in a fixed sequence, from the surest rows on.
    """
    data = data.shuffled(seed)
    n_rows = len(data.texts)
    n_trained = int(share * n_rows)
    n_bought = n_trained + PEER_CALIBRATION
    X = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2).fit_transform(data.texts)
    model = LogisticRegression(C=30, max_iter=200).fit(X[:n_trained], data.answers[:n_trained])
    probabilities = model.predict_proba(X)
    predicted = model.classes_[probabilities.argmax(axis=1)]
    runner_up, best = np.sort(probabilities, axis=1)[:, -2:].T
    margins = best - runner_up

    sample = np.arange(n_trained, n_bought)
    sample = sample[np.argsort(-margins[sample])]
    n_wrong = np.cumsum(predicted[sample] != data.answers[sample])
    upper = beta.ppf(ASSURANCE, n_wrong + 1, np.maximum(len(sample) - n_wrong, 1))
    runs = []
    for limit in limits:
        n_passed = np.count_nonzero(upper * (n_rows - n_bought) <= limit * n_rows)
        threshold = margins[sample[n_passed - 1]] if n_passed else np.inf
        is_answered = (margins >= threshold) & (np.arange(n_rows) >= n_bought)
        labels = np.where(is_answered, predicted, data.answers)
        runs.append(Run.of(data, labels, np.count_nonzero(~is_answered)))
    return runs


def best_peer(data: Recorded, limits: Any, n_runs: int) -> list[list[Run]]:
    """Return the runs at each limit, with the share of training rows that is best in hindsight."""
    by_share = [
        [peer(data, limits, share, seed) for seed in range(n_runs)] for share in PEER_SHARES
    ]
    return [
        max(([runs[i] for runs in seeds] for seeds in by_share), key=mean_saved)
        for i in range(len(limits))
    ]


def mean_saved(runs: list[Run]) -> float:
    return 100 * float(np.mean([run.saved for run in runs]))


def cells(data: Recorded, runs: list[Run], limit: float) -> list[Any]:
    saved, differing, accuracy = 100 * np.mean(runs, axis=0)
    n_failed = sum(run.differing > limit for run in runs)
    of_teacher = 100 * np.mean(data.answers == data.truth)
    return [
        len(runs),
        f"{saved:.1f}",
        f"{differing:.1f}",
        n_failed,
        f"{accuracy:.1f}",
        f"{of_teacher:.1f}",
    ]


def pools(folder: Path, targets: Targets) -> None:
    rows = []
    for name, aims in AIMS.items():
        data = read_recorded(folder, name)
        for limit, aim, of_peer in zip(LIMITS, aims, best_peer(data, LIMITS, 3), strict=True):
            start = time.process_time()
            runs = [ours(data, limit, seed) for seed in range(100)]
            seconds = (time.process_time() - start) / len(runs)
            case = f"{name}, {limit:.0%}"
            rows.append(
                [case, *cells(data, runs, limit), f"{mean_saved(of_peer):.1f}", f"{seconds:.1f}"]
            )
            gap = np.mean(data.answers == data.truth) - np.mean([run.accuracy for run in runs])
            targets.at_least(f"{case}: % of calls saved", mean_saved(runs), aim)
            targets.at_most(f"{case}: failed runs", sum(run.differing > limit for run in runs), 10)
            targets.at_most(f"{case}: points below the teacher", 100 * gap, 1.5)
        print_table("Pools", ["", *HEADER, "Peer's % saved", "Seconds"], rows[-len(LIMITS) :])


def with_encoder(folder: Path, targets: Targets) -> None:
    rows = []
    for name in AIMS:
        data = read_recorded(folder, name)
        model = TextClassifier(encoder=ENCODER)
        cache = model._encode_ahead(data.texts)  # so that each text is encoded once
        for limit in LIMITS:
            runs = [ours(data, limit, seed, model) for seed in range(3)]
            rows.append([f"{name}, {limit:.0%}", *cells(data, runs, limit)])
        del cache
    print_table("Pools, with MiniLM", ["", *HEADER], rows)


def other_tasks(folder: Path, targets: Targets) -> None:
    """The published labels play the teacher. No constant was chosen on the last two."""
    rows = []
    for name in "clothing", "clinc150", "goemotions", "livedoor":
        corpus = read(folder, name)
        texts, labels = corpus.texts[:2000].tolist(), corpus.labels[:2000]
        data = recorded(texts, labels, labels)
        for limit, of_peer in zip(LIMITS, best_peer(data, LIMITS, 3), strict=True):
            runs = [ours(data, limit, seed) for seed in range(10)]
            rows.append(
                [
                    f"{name}, {limit:.0%}",
                    *cells(data, runs, limit)[:4],
                    f"{mean_saved(of_peer):.1f}",
                ]
            )
    print_table("Pools of 2,000 rows", ["", *HEADER[:4], "Peer's % saved"], rows)


def live(folder: Path, targets: Targets) -> None:
    rows = []
    for name in AIMS:
        data = read_recorded(folder, name)
        for limit in LIMITS:
            runs, late, n_failed, seconds = [], [], 0, 0.0
            for seed in range(10):
                stream = data.shuffled(seed)
                cascade = Cascade(data.teacher(), max_disagreement=limit, random_state=seed)
                start = time.process_time()
                decisions = [cascade.decide(text) for text in stream.texts]
                seconds += time.process_time() - start
                labels = np.array([decision.label for decision in decisions])
                runs.append(Run.of(stream, labels, cascade.n_calls_))
                late.append(np.mean([d.source == "model" for d in decisions[-1000:]]))
                n_differing = np.cumsum(labels != stream.answers)
                n_failed += (n_differing > limit * np.arange(1, len(labels) + 1)).any()
            figures = cells(data, runs, limit)
            figures[3] = n_failed  # at any moment
            microseconds = 1e6 * seconds / len(runs) / len(data.texts)
            rows.append(
                [
                    f"{name}, {limit:.0%}",
                    *figures,
                    f"{100 * np.mean(late):.1f}",
                    f"{microseconds:.0f}",
                ]
            )
    print_table(
        "Live, from no labels", ["", *HEADER, "% saved of the last 1,000", "µs a row"], rows
    )


def weak_labels(folder: Path, targets: Targets) -> None:
    """400 true labels among 4,079 rows, and a 10% target on the others."""
    rows = []
    for name in AIMS:
        whole = read_recorded(folder, name)
        counts: dict[str, list[Any]] = {}
        for seed in range(20):
            data = whole.shuffled(seed)
            X, truth, weak = data.texts[:4079], data.truth[:4079], data.answers[:4079]
            y = [*truth[:400], *[None] * (len(X) - 400)]
            model = TextClassifier(max_error=0.1)
            assessments = {
                "With weak labels": model.fit(X, y, weak_labels=weak).assess(
                    X[400:], weak_labels=weak[400:]
                ),
                "As if they were true": model.fit(X, [*truth[:400], *weak[400:]]).assess(X[400:]),
            }
            if seed < 5:
                assessments["Without them"] = model.fit(X, y).assess(X[400:])
            outcomes = {way: (a.labels, ~a.abstained) for way, a in assessments.items()}
            outcomes["The LLM"] = weak[400:], np.ones(len(X) - 400, bool)
            for way, (labels, is_answered) in outcomes.items():
                is_right = labels == truth[400:]
                shares = is_right.mean(), is_answered.mean(), np.mean(is_answered & ~is_right)
                counts.setdefault(way, []).append(shares)
        means = {way: 100 * np.mean(shares, axis=0) for way, shares in counts.items()}
        for way, (accuracy, coverage, wrong) in means.items():
            error = 100 * wrong / max(coverage, 1e-9)
            rows.append([name, way, f"{accuracy:.1f}", f"{coverage:.1f}", f"{error:.1f}"])
        if name == "banking77-gpt":
            accuracy, coverage, wrong = means["With weak labels"]
            targets.at_least(
                "weak labels: points over the LLM", accuracy - means["The LLM"][0], 0.5
            )
            targets.at_least("weak labels: % answered", coverage, 76)
            targets.at_most("weak labels: % wrong", 100 * wrong / coverage, 10)
    print_table("Weak labels", ["", "", "Accuracy", "% answered", "% wrong"], rows)


def chart(folder: Path, targets: Targets) -> None:
    """Draw the figure of docs/teacher.md."""
    limits = np.array([0.01, 0.02, 0.05, 0.1, 0.15, 0.2])
    data = read_recorded(folder, "banking77-gpt")
    with_minilm = TextClassifier(encoder=ENCODER)
    cache = with_minilm._encode_ahead(data.texts)
    lines = {
        name: [[ours(data, limit, seed, model) for seed in range(3)] for limit in limits]
        for name, model in {"Cascade with MiniLM": with_minilm, "Cascade": None}.items()
    }
    lines["Logistic regression on a random sample"] = best_peer(data, limits, 3)
    del cache
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axes = figure.subplots()
    for (name, runs), marker in zip(lines.items(), "so^", strict=True):
        axes.plot(100 * limits, [*map(mean_saved, runs)], marker=marker, label=name)
    axes.set(xlabel="max_disagreement, %", ylabel="% of calls saved", xlim=0, ylim=(0, 100))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(CHART, dpi=100)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The number of unique classes")  # in the peer's small samples
    run_parts(__doc__, pools, with_encoder, other_tasks, live, weak_labels, chart)
