"""`TextClassifier` beside other libraries: accuracy, error target, budget and drift.

python -m benchmarks.text --data FOLDER
"""

import argparse
from collections import deque
from typing import Any, NamedTuple

import numpy as np

import cautious
from cautious import TextClassifier, Trace

from . import text_peers
from .datasets import Corpus, add_data_option, read_texts
from .report import Targets, calibration_error, print_table

#: The least accuracy, coverage at 5% error, and accuracy on a quarter of the labels, in percent.
AIMS = {
    "20newsgroups": (89.4, 84.7, 80.9),
    "reuters-top10": (95.8, 95.7, 94.6),
    "banking77": (82.2, 67.9, 69.3),
    "clinc150": (87.0, 81.6, 76.5),
    "gnad": (72.8, 19.1, 56.4),
    "livedoor": (92.4, 91.0, 90.2),
}
SEEDS = range(1, 6)
DELAY = 500  # documents between a decision and its late label
LARGE = 5000  # documents; some aims apply only to a corpus with more


class Result(NamedTuple):
    """In percent, but for the calibration error."""

    accuracy: float
    coverage: float
    error: float
    calibration: float


def is_right(predictions: np.ndarray, corpus: Corpus) -> np.ndarray:
    pairs = zip(predictions, corpus.y, strict=True)
    return np.array([prediction in labels for prediction, labels in pairs])


def measure(trace: Trace, corpus: Corpus, rows: slice = slice(None)) -> Result:
    right = is_right(trace.labels, corpus)[rows]
    answered = ~trace.abstained[rows]
    error = 1 - right[answered].mean() if answered.any() else 0.0
    calibration = calibration_error(1 - trace.uncertainty[rows], right)
    return Result(100 * right.mean(), 100 * answered.mean(), 100 * error, calibration)


def run(corpus: Corpus, seed: int = 1, **options: Any) -> Result:
    return measure(TextClassifier(random_state=seed, **options).run(corpus.X, corpus.y), corpus)


def run_late(corpus: Corpus) -> Result:
    model = TextClassifier(max_error=0.05)
    waiting = deque()
    decisions = []
    for text, labels in zip(corpus.X, corpus.y, strict=True):
        decisions.append(model.decide(text))
        waiting.append((text, labels, decisions[-1]))
        if len(waiting) > DELAY:
            model.learn(*waiting.popleft())
    columns = zip(*((d.label, d.abstain, d.ask, d.uncertainty) for d in decisions), strict=True)
    names = "labels", "abstained", "asked", "uncertainty"
    return measure(Trace(**dict(zip(names, columns, strict=True))), corpus)


def run_at_random(corpus: Corpus) -> Result:
    is_given = np.random.default_rng(0).random(len(corpus)) < 0.25
    given = [labels if keep else None for labels, keep in zip(corpus.y, is_given, strict=True)]
    return measure(TextClassifier().run(corpus.X, given), corpus)


def peer_accuracies(corpus: Corpus) -> list[float]:
    """Return the % accuracy of Vowpal Wabbit with its better loss, scikit-learn, river and AROW."""

    def score(predictions: np.ndarray) -> float:
        return 100 * is_right(predictions, corpus).mean()

    by_loss = [score(text_peers.vowpal_wabbit(corpus, loss)) for loss in ("squared", "logistic")]
    others = text_peers.scikit_learn, text_peers.river, text_peers.arow
    return [max(by_loss), *(score(peer(corpus)) for peer in others)]


def accuracy(corpora: dict[str, Corpus], targets: Targets, with_peers: bool) -> None:
    rows = []
    for name, corpus in corpora.items():
        corpus = corpus.shuffled(1)
        ours = run(corpus)
        peers = ["not run"] * 4
        if with_peers:
            peers = [f"{score:.1f}" for score in peer_accuracies(corpus)]
        rows.append([name, f"{ours.accuracy:.1f}", *peers, f"{ours.calibration:.3f}"])
        targets.at_least(f"{name}: accuracy", ours.accuracy, AIMS[name][0])
        if len(corpus) > LARGE:
            targets.at_most(f"{name}: calibration error", ours.calibration, 0.03)
    header = ["", "TextClassifier", "Vowpal Wabbit", "scikit-learn", "river", "AROW"]
    print_table("Accuracy, %", [*header, "Our calibration error"], rows)


def error_target(corpora: dict[str, Corpus], targets: Targets) -> None:
    rows = []
    for name, corpus in corpora.items():
        prompt = run(corpus.shuffled(1), max_error=0.05)
        late = run_late(corpus.shuffled(1))
        orders = [run(corpus.shuffled(s), s, max_error=0.05, budget=0.25) for s in SEEDS]
        both = Result(*np.mean(orders, axis=0))
        rows.append([name, *(f"{r.coverage:.1f} / {r.error:.1f}" for r in (prompt, late, both))])
        targets.at_most(f"{name}: error", prompt.error, 5.5)
        targets.at_least(f"{name}: coverage", prompt.coverage, AIMS[name][1])
        if len(corpus) > LARGE:
            targets.at_most(f"{name}: error on a budget", both.error, 6.5)
            targets.at_most(f"{name}: error with late labels", late.error, 5.5)
            targets.at_most(f"{name}: coverage lost to delay", prompt.coverage - late.coverage, 8)
    header = ["", "Every label", f"Labels {DELAY} late", "budget=0.25, mean of 5 orders"]
    print_table("Answered / wrong among answers, %, with max_error=0.05", header, rows)


def suggested(corpus: Corpus, at_random: bool) -> float:
    """Label a pool in five rounds of 2%, and score on documents outside it."""
    pool = corpus[: len(corpus) // 2]
    test = corpus[len(corpus) // 2 :]
    model = TextClassifier()
    left = np.arange(len(pool))
    n = len(pool) // 50
    for _ in range(5):
        picks = np.arange(n) if at_random else model.suggest(pool.X[left], n)
        model.partial_fit(pool.X[left[picks]], pool.y[left[picks]])
        left = np.delete(left, picks)
    return 100 * model.score(test.X, test.y)


def budget(corpora: dict[str, Corpus], targets: Targets) -> None:
    rows = []
    for name, corpus in corpora.items():
        corpus = corpus.shuffled(1)
        active = run(corpus, budget=0.25).accuracy
        at_random = run_at_random(corpus).accuracy
        scores = active, at_random, suggested(corpus, False), suggested(corpus, True)
        rows.append([name, *(f"{score:.1f}" for score in scores)])
        targets.at_least(f"{name}: accuracy on a budget", active, AIMS[name][2])
        targets.at_least(f"{name}: gain over asking at random", active - at_random, 0.01)
    header = ["", "budget=0.25", "A random quarter", "A tenth of a pool, by suggest", "At random"]
    print_table("Accuracy with few labels, %", header, rows)


def drift(corpora: dict[str, Corpus]) -> None:
    news = corpora["20newsgroups"].shuffled(1)
    names = sorted({labels[0] for labels in news.y})
    half = len(news) // 2
    following = dict(zip(names, names[1:] + names[:1], strict=True))
    swapped = news.y.copy()
    swapped[half:] = np.fromiter(([following[labels[0]]] for labels in news.y[half:]), object)
    streams = {
        "reuters-top10, by date": (corpora["reuters-top10"].by_date(), slice(None)),
        "livedoor, by date": (corpora["livedoor"].by_date(), slice(None)),
        "20newsgroups, after its classes swap": (Corpus(news.X, swapped), slice(half, None)),
    }
    rows = []
    for name, (corpus, part) in streams.items():
        models = [TextClassifier(max_error=0.05, half_life=life) for life in (None, 2000)]
        results = [measure(model.run(corpus.X, corpus.y), corpus, part) for model in models]
        rows.append([name, *(" / ".join(f"{x:.1f}" for x in result[:3]) for result in results)])
    title = "Accuracy / answered / wrong among answers, %, with max_error=0.05"
    print_table(title, ["", "No half-life", "half_life=2000"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument(
        "--no-peers", action="store_true", help="skip the peers' slow accuracy runs"
    )
    arguments = parser.parse_args()
    targets = Targets()
    corpora = {name: read_texts(arguments.data, name) for name in AIMS}
    cautious.show_config()
    error_target(corpora, targets)
    budget(corpora, targets)
    drift(corpora)
    accuracy(corpora, targets, not arguments.no_peers)
    targets.print()


if __name__ == "__main__":
    main()
