"""Whether `RiskController` holds its target, and how much it answers beside the best and MAPIE.

python -m benchmarks.risk_control --data FOLDER [PART ...]
"""

import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from cautious import SelectiveClassifier
from cautious.selective import RiskController

from .datasets import read_texts
from .report import Targets, print_table, run_parts

TARGET, ASSURANCE = 0.05, 0.9
N_SAMPLES, N_FITS, N_TRAFFIC = 1000, 400, 50_000


class Task(NamedTuple):
    """A simulated classifier. Its logits are normal, and the true classes are drawn from them."""

    n_classes: int
    spread: float  # of the logits
    noise: float = 0.0  # the share of labels that are drawn uniformly instead

    def draw(self, n: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the logits, the true probabilities and the labels."""
        rng = np.random.default_rng(seed)
        logits = self.spread * rng.normal(size=(n, self.n_classes))
        truth = (1 - self.noise) * softmax(logits, axis=1) + self.noise / self.n_classes
        return logits, truth, (truth.cumsum(axis=1)[:, :-1] < rng.random((n, 1))).sum(axis=1)


#: The aims are for the first three, where a little over half of the rows can be answered.
TASKS = {
    "2 classes": Task(2, 2.2),
    "5 classes": Task(5, 4.2),
    "20 classes": Task(20, 6.0),
    "10 classes, hard": Task(10, 3.2),
    "2 classes, 2% of labels wrong": Task(2, 4.0, 0.04),
}


def best_coverage(errors: np.ndarray) -> float:
    """Return the share of rows that an oracle answers, given each row's true chance of error."""
    ordered = np.sort(errors)
    return float(np.mean(ordered.cumsum() / np.arange(1, len(ordered) + 1) <= TARGET))


def over_fits(errors: np.ndarray, answers: Callable[[int], np.ndarray]) -> list[float]:
    """Return the mean error, the fits over the target and the coverage, in percent.

    `answers` gives the rows that are answered after calibrating on the samples of a seed.
    """
    fit_errors, coverages = np.zeros(N_FITS), np.zeros(N_FITS)
    for fit in range(N_FITS):
        is_answered = answers(fit + 1)
        coverages[fit] = is_answered.mean()
        fit_errors[fit] = errors[is_answered].sum() / max(is_answered.sum(), 1)
    return [100 * fit_errors.mean(), 100 * np.mean(fit_errors > TARGET), 100 * coverages.mean()]


def _answered(
    task: Task, traffic: np.ndarray, scale: float, assurance: float | None, seed: int
) -> np.ndarray:
    logits, _, y = task.draw(N_SAMPLES, seed)
    controller = RiskController(max_error=TARGET, assurance=assurance)
    return ~controller.calibrate(softmax(scale * logits, axis=1), y).assess(traffic).abstained


def simulation(folder: Path, targets: Targets) -> None:
    rows = []
    for number, (name, task) in enumerate(TASKS.items()):
        logits, truth, _ = task.draw(N_TRAFFIC, 0)
        errors = 1 - truth.max(axis=1)
        best = 100 * best_coverage(errors)
        for scale, assurance in (1, None), (8, None), (1, ASSURANCE), (8, ASSURANCE):
            traffic = softmax(scale * logits, axis=1)
            error, over, coverage = over_fits(
                errors, partial(_answered, task, traffic, scale, assurance)
            )
            share = 100 * coverage / best
            figures = (f"{figure:.1f}" for figure in (best, error, over, coverage, share))
            rows.append([name, scale, assurance or "", *figures])
            if number >= 3:
                continue
            case = f"{name}, logits times {scale}"
            if assurance:
                targets.at_most(f"{case}, with assurance: % of fits over", over, 10)
                targets.at_least(f"{case}, with assurance: % of the best coverage", share, 75)
            else:
                targets.at_most(f"{case}: mean % wrong", error, 100 * TARGET)
                targets.at_least(f"{case}: % of the best coverage", share, 90)
    header = "Task", "Scale", "Assurance", "Best", "Error", "Fits over", "Coverage", "Of the best"
    print_table(f"{N_FITS} fits on {N_SAMPLES:,} samples, in percent", header, rows)


def _ours_positive(task: Task, n: int, traffic: np.ndarray, seed: int) -> np.ndarray:
    _, probabilities, y = task.draw(n, seed)
    controller = RiskController(max_class_error={1: TARGET}, assurance=ASSURANCE)
    found = controller.calibrate(probabilities, y).assess(traffic)
    return ~found.abstained & (found.labels == 1)


def _mapie_positive(
    task: Task, n: int, traffic: np.ndarray, options: dict[str, Any], seed: int
) -> np.ndarray:
    from mapie.risk_control import BinaryClassificationController

    _, probabilities, y = task.draw(n, seed)
    controller = BinaryClassificationController(
        np.asarray, "precision", 1 - TARGET, confidence_level=ASSURANCE, **options
    )
    controller.calibrate(probabilities, y)
    if controller.best_predict_param is None:
        return np.zeros(len(traffic), bool)
    return controller.predict(traffic) == 1


def mapie(folder: Path, targets: Targets) -> None:
    """Both hold the second class's precision at 95%. Coverage is the share given that class."""
    methods: dict[str, dict[str, Any]] = {
        "MAPIE, default (Holm)": {},
        "MAPIE, fixed sequence": {"fwer_method": "fixed_sequence"},
    }
    rows = []
    cases = [
        ("2 classes", TASKS["2 classes"], N_SAMPLES),
        ("2 classes", TASKS["2 classes"], 5 * N_SAMPLES),
        ("2 classes, easy", Task(2, 4.0), N_SAMPLES),
        ("2 classes, 2% of labels wrong", TASKS["2 classes, 2% of labels wrong"], N_SAMPLES),
    ]
    for name, task, n in cases:
        _, traffic, _ = task.draw(N_TRAFFIC, 0)
        answers = {"cautious": partial(_ours_positive, task, n, traffic)}
        for method, options in methods.items():
            answers[method] = partial(_mapie_positive, task, n, traffic, options)
        coverages = {}
        for method, answer in answers.items():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # both say so when nothing can be answered
                error, over, coverages[method] = over_fits(traffic[:, 0], answer)
            figures = (f"{x:.1f}" for x in (error, over, coverages[method]))
            rows.append([name, f"{n:,}", method, *figures])
        ours = coverages.pop("cautious")
        targets.at_least(f"{name}, {n:,} samples: coverage", ours, max(coverages.values()))
    header = "Task", "Samples", "Method", "Error", "Fits over", "Coverage"
    print_table("A precision of 95% with assurance 0.9, in percent", header, rows)


def speed(folder: Path, targets: Targets) -> None:
    """The same task as in `mapie`. MAPIE returns only labels, and `assess` also the reasons."""
    from mapie.risk_control import BinaryClassificationController

    rows = []
    for n in 1000, 100_000, 1_000_000:
        _, probabilities, y = Task(2, 4.0).draw(n, 1)
        ours = RiskController(max_class_error={1: TARGET}, assurance=ASSURANCE)
        peer = BinaryClassificationController(np.asarray, "precision", 1 - TARGET, ASSURANCE)
        jobs = [
            partial(_calibrate_now, ours, probabilities, y),
            partial(peer.calibrate, probabilities, y),
            partial(ours.assess, probabilities),
            partial(peer.predict, probabilities),
        ]
        seconds = [min(timeit.repeat(job, timer=time.process_time, number=1)) for job in jobs]
        rows.append([f"{n:,}", *(f"{1000 * own:.2f}" for own in seconds)])
    header = "Rows", "calibrate", "MAPIE's calibrate", "assess", "MAPIE's predict"
    print_table("Milliseconds", header, rows)


def _calibrate_now(controller: RiskController, probabilities: np.ndarray, y: np.ndarray) -> Any:
    return controller.calibrate(probabilities, y).thresholds_  # which are found on first use


def pipelines(folder: Path, targets: Targets) -> None:
    """`SelectiveClassifier` on tf-idf, with 2,000 labels. Errors are pooled over three draws."""
    estimators = {
        "Logistic regression": LogisticRegression(C=20),
        "Naive Bayes": MultinomialNB(alpha=0.05),
        "Random forest": RandomForestClassifier(50, random_state=0),
    }
    rows = []
    for name in "reuters-top10", "banking77", "20newsgroups":
        corpus = read_texts(folder, name)
        for method, estimator in estimators.items():
            outcomes = []
            for seed in 1, 2, 3:
                shuffled = corpus.shuffled(seed)
                X, y = shuffled.X[:7000], np.array([labels[0] for labels in shuffled.y[:7000]])
                pipeline = make_pipeline(TfidfVectorizer(sublinear_tf=True, min_df=2), estimator)
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", UserWarning)  # about classes smaller than cv
                    model = SelectiveClassifier(pipeline, max_error=TARGET).fit(X[:2000], y[:2000])
                found = model.assess(X[2000:])
                assured = model.set_params(assurance=ASSURANCE).abstains(X[2000:])
                outcomes.append([found.labels != y[2000:], ~found.abstained, ~assured])
            is_wrong, *answers = np.concatenate(outcomes, axis=1)
            cells = [
                f"{100 * mask.mean():.1f} / {100 * is_wrong[mask].sum() / max(mask.sum(), 1):.1f}"
                for mask in answers
            ]
            rows.append([name, method, f"{100 - 100 * is_wrong.mean():.1f}", *cells])
    header = "Corpus", "Classifier", "Accuracy", "Coverage / error", "With assurance"
    print_table("SelectiveClassifier at a 5% target, in percent", header, rows)


if __name__ == "__main__":
    run_parts(__doc__, simulation, mapie, speed, pipelines)
