"""The kinds of model that `cautious text` runs, each behind the same `Learner`."""

import copy
import itertools
import math
import shlex
import warnings
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from .._io.outputs import (
    ResultColumns,
    ResultRow,
    Results,
)
from .._protocol import Choice, Explanation, FoldReport, targets_of
from .._utils.labels import NO_TAGS, Labels
from .._utils.values import object_array
from ..evaluation._report import class_table
from ..evaluation._tags import f1_line, score_tags, tag_lines, tag_table
from ..selective._results import Assessment, Decision
from ._advice import Advice
from ._audit import Audit
from ._options import (
    save_model,
)
from ._report import Panel, accuracy_panels, tag_panels
from ._summary import (
    MIN_HELD_OUT,
    NOT_OF_THE_BLANKS,
    TOP_EVIDENCE,
    HeldOutRow,
    describe_accuracy,
    describe_misses,
    evidence_cell,
    evidence_terms,
    nearest_example,
    report_of,
)
from ._terminal import progress

#: A model's input for one row, with the row's labels.
_Example = tuple[Any, list[Any]]

_PREQUENTIAL = "each predicted before it was learned"
_OUT_OF_FOLD = "each predicted by a model that did not learn its label"
_AUDITED = "those of the audit, which also set the thresholds"

_MOST_HELD_OUT = 5000  # predictions that are kept for the summary, however long the input is
_ENOUGH_HELD_OUT = 250  # a new model is scored on up to half its rows, to reach this many
#: A training batch adds about this fraction, 1 in so many, to the rows that the model has learned.
#: The batch is predicted beforehand, so the estimate is of a model that knows nearly as much.
_LEARNED_PER_BATCH_ROW = 50
_LARGEST_TRAINING_BATCH = 64
_EXPLAINED_AT_ONCE = 512  # rows
_MOST_EXPLAINED_TAGS = 4  # of a row, so that its cell can be read at a glance


class Learner(ABC):
    """An online model, with a bounded record of its prequential predictions.

    Every labelled row is predicted before it is learned, which estimates the accuracy without
    setting any label aside. The predictions of a fit's folds, or of an audit, replace those.
    """

    def __init__(self, model: Any, *, explains: bool = False) -> None:
        self.model = model
        self.n_learned = 0  # in this run
        self.advice = Advice(model)
        self.audit: Audit | None = None
        self.fold_report: FoldReport | None = None
        self.notes: list[str] = []  # for the summary, on the training
        self._method = _PREQUENTIAL
        self._tested: list[HeldOutRow] = []  # on the folds or the audit, as `_method` says
        #: For evenly spaced rows, the number learned before each, and whether it was right.
        self.learning_curve: list[tuple[int, bool]] = []
        self._curve_stride = 1
        self._n_learned_before = getattr(model, "n_learned_", 0)
        self._latest: deque[HeldOutRow] = deque(maxlen=_MOST_HELD_OUT)
        self._explains = explains

    def classes(self) -> list[Any]:
        return self.model.classes_.tolist() if self.model.__sklearn_is_fitted__() else []

    def learn_row(self, x: Any, labels: list[Any]) -> None:
        """Decide on a row of a stream, and then learn it."""
        document = self._document(x)
        decision = self.model.decide(document)
        self.model.learn(document, labels, decision)
        confidence = self._confidence(decision)
        self._record(HeldOutRow(tuple(labels), decision.label, confidence, decision.abstain))

    @abstractmethod
    def learn_all(self, examples: Iterator[_Example], n_rows: int) -> None:
        """Learn the `n_rows` labelled rows of a file."""

    def predict_row(self, x: Any, scored_classes: Sequence[Any]) -> ResultRow:
        """Predict a row of a stream, under the thresholds for the traffic before it."""
        [runner_up], [evidence] = self._explain([x])  # first: a decision may change the model
        decision = self.model.decide(self._document(x))
        return ResultRow(
            decision.label,
            self._confidence(decision),
            decision.abstain,
            _scores_of(decision) if scored_classes else {},
            decision.reason,
            runner_up,
            evidence,
        )

    @abstractmethod
    def predict_batch(
        self, X: list[Any], scored_classes: Sequence[Any], weak_labels: Any
    ) -> ResultColumns:
        """Predict rows of a file. `scored_classes` is either all the classes, or none."""

    def calibrate(self) -> None:
        """Rest the thresholds on the audit, if there is one, and estimate from its rows."""
        if not self.audit:
            return
        with progress("calibrating"):
            self.audit.calibrate(self.model)
            targets, weak_labels = [targets_of(self.model)], self.audit.weak_labels
            [assessment] = self.model._assess_under(self.audit.X, targets, weak_labels)
        self.advice.note(assessment.warnings)
        self._tested = _held_out_rows(self.audit.y, assessment)
        self._method = _AUDITED

    def detached(self) -> "Learner":
        """Return a learner whose `predict_batch` leaves this one's model as it is."""
        return self

    def save(self, path: str) -> None:
        self.model._note_reads_text()
        save_model(self.model, path)

    def held_out(self) -> list[HeldOutRow]:
        """Return the predictions from which the accuracy is estimated."""
        return self._tested or list(self._latest)[-self._n_held_out(self.n_learned) :]

    def panels(self) -> list[Panel]:
        """Return the plots of --report."""
        max_error = getattr(self.model, "max_error", None)
        return accuracy_panels(self.model, self.held_out(), max_error, self.learning_curve)

    def finds_unlike(self, results: Results) -> bool:
        """Return whether the blank rows are unlike those that the estimates come from."""
        if self.audit:
            return False
        report = self.fold_report
        if report and report.n_unlabelled and report.accuracies is None:
            return True
        return self.advice.finds_unlike(results)

    def describe_training(self) -> list[str]:
        return [*self.notes, *(self.audit.describe(self.classes()) if self.audit else ())]

    def describe(self, loaded_from: str | None, *, is_unlike: bool = False) -> list[str]:
        """Say how well it predicted.

        `loaded_from` is the file that the model came from, if any. `is_unlike` says that the blank
        rows are unlike the labelled ones.
        """
        held_out = self.held_out()
        if not loaded_from or self.audit:
            return describe_accuracy(held_out, self._method, self.model, is_unlike=is_unlike)
        if not held_out:
            return []
        # A loaded model's rows may have been chosen, or be ones that it already knows.
        n_rows = len(held_out)
        accuracy = sum(row.is_right for row in held_out) / n_rows
        lines = [
            f"While learning {n_rows:,} labelled rows, it predicted {accuracy:.1%} of them right"
        ]
        if accuracy < 0.5:
            lines.append("  that is as expected if they are corrections of its mistakes")
        elif n_rows >= MIN_HELD_OUT:
            report = report_of(held_out)
            lines += [*class_table(report), *describe_misses(report, self.model)]
        return [*lines, *_advise_evaluate(loaded_from)]

    @abstractmethod
    def _confidence(self, decision: Decision) -> float: ...

    def _document(self, x: Any) -> Any:
        return self.model._document(x) if isinstance(x, str) else x

    def _can_explain(self) -> bool:
        return self._explains and self.model.__sklearn_is_fitted__()

    def _explain(
        self, X: list[Any], choices: list[Choice] | None = None
    ) -> tuple[list[Any], list[str]]:
        """Return each row's runner-up and its evidence for --why, if that is wanted."""
        if not self._can_explain():
            return [None] * len(X), [""] * len(X)
        runner_ups, evidence = [], []
        for explanation in self._explanations(X, choices):
            runner_ups.append(explanation.runner_up)
            evidence.append(evidence_cell(explanation))
        return runner_ups, evidence

    def _explanations(self, X: list[Any], choices: list[Choice] | None) -> Iterator[Explanation]:
        for start in range(0, len(X), _EXPLAINED_AT_ONCE):
            part = slice(start, start + _EXPLAINED_AT_ONCE)
            yield from self.model._explain_each(X[part], TOP_EVIDENCE, choices and choices[part])

    def _record(self, row: HeldOutRow) -> None:
        self._latest.append(row)
        if self.n_learned % self._curve_stride == 0:
            self.learning_curve.append((self._n_learned_before + self.n_learned, row.is_right))
            if len(self.learning_curve) == 2 * _MOST_HELD_OUT:
                self.learning_curve = self.learning_curve[::2]
                self._curve_stride *= 2
        self.n_learned += 1

    def _n_held_out(self, n_rows: int) -> int:
        """Return how many of the last of `n_rows` rows the accuracy is estimated from.

        A new model's early predictions say little about what it became, so it is scored on the
        last quarter of a long input, and the last half of a short one.
        """
        if self._n_learned_before:
            return min(n_rows, _MOST_HELD_OUT)
        of_short_input = min(math.ceil(n_rows / 2), _ENOUGH_HELD_OUT)
        return min(max(n_rows // 4, of_short_input), _MOST_HELD_OUT)


class PaperLearner(Learner):
    """MaxI or a linear learner. It has no probabilities, and takes one row at a time."""

    def learn_all(self, examples: Iterator[_Example], n_rows: int) -> None:
        for x, labels in examples:
            self.learn_row(x, labels)

    def predict_batch(
        self, X: list[Any], scored_classes: Sequence[Any], weak_labels: Any
    ) -> ResultColumns:
        rows = [self.predict_row(x, scored_classes) for x in X]
        return ResultColumns.of_rows(rows, scored_classes)

    def detached(self) -> Learner:
        return PaperLearner(copy.deepcopy(self.model))  # since `decide` changes a model

    def _confidence(self, decision: Decision) -> float:
        return 1 / (1 + decision.uncertainty)  # which only ranks


class DefaultLearner(Learner):
    """A default model. It has probabilities and error targets, and takes batches."""

    def __init__(self, model: Any, *, explains: bool = False) -> None:
        super().__init__(model, explains=explains)
        self._budget = model.budget
        model.set_params(budget=1.0)  # every label in the input is paid for already

    def fit(self, X: list[Any], y: list[list[Any] | None], weak_labels: Any) -> None:
        """Fit on rows of which some may be blank, and estimate from the folds if there are any."""
        weak = () if weak_labels is None else (weak_labels,)  # which a tagger does not take
        self.fold_report = report = self.model._fit_with_report(X, y, *weak)
        self.n_learned = sum(labels is not None for labels in y)
        if report:
            self._tested = _held_out_rows(_as_lists(report.truth), report.assessment)
            self._method = _OUT_OF_FOLD

    def estimate_prequentially(self, examples: Iterator[_Example], n_rows: int) -> None:
        """Train a clone, for the learning curve and for an estimate where there are no folds."""
        trial = type(self)(clone(self.model))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # the fit has issued them
            trial.learn_all(examples, n_rows)
        self.learning_curve = trial.learning_curve
        self._tested = self._tested or trial.held_out()

    def learn_all(self, examples: Iterator[_Example], n_rows: int) -> None:
        """Learn in batches that grow with what the model has learned."""
        n_unscored = n_rows - self._n_held_out(n_rows)
        while batch := list(itertools.islice(examples, self._batch_size())):
            X = [x for x, _ in batch]
            y = [labels for _, labels in batch]
            is_scored = self.n_learned + len(batch) > n_unscored
            if is_scored and self._can_assess():
                held_out = self._test_under_targets(X, y)
            else:
                held_out = self._test_without_answering(X, y)
            for row in held_out:
                self._record(row)
            self.model.partial_fit(X, y)

    def save(self, path: str) -> None:
        self.model.set_params(budget=self._budget)
        super().save(path)

    def _confidence(self, decision: Decision) -> float:
        return 1 - decision.uncertainty

    def _assess_blanks(self, X: list[Any], weak_labels: Any) -> Assessment:
        is_estimated = self._tested or self._latest
        if is_estimated and not self.audit and not targets_of(self.model).any:
            self.advice.try_a_target(X)
        return self.advice.assess(X, weak_labels)

    def _batch_size(self) -> int:
        return min(1 + self.n_learned // _LEARNED_PER_BATCH_ROW, _LARGEST_TRAINING_BATCH)

    def _can_assess(self) -> bool:
        """Return whether the model has classes, including every one that a target names."""
        classes = self.classes()
        return bool(classes) and set(targets_of(self.model).named_classes) <= set(classes)

    def _test_under_targets(self, X: list[Any], y: list[list[Any]]) -> Iterable[HeldOutRow]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # they are about a part of the labels
            assessment = self.model.assess(X)
        return _held_out_rows(y, assessment)

    @abstractmethod
    def _test_without_answering(self, X: list[Any], y: list[list[Any]]) -> list[HeldOutRow]:
        """Return rows that count as abstentions, at no cost in finding thresholds."""


class ClassLearner(DefaultLearner):
    """A `TextClassifier`."""

    def predict_batch(
        self, X: list[Any], scored_classes: Sequence[Any], weak_labels: Any
    ) -> ResultColumns:
        assessment = self._assess_blanks(X, weak_labels)
        # A row's weak label may have overruled its words, which would explain another class.
        choices = _likeliest_pairs(assessment, self.classes()) if self._explains else None
        return _result_columns(assessment, scored_classes, *self._explain(X, choices))

    def _test_without_answering(self, X: list[Any], y: list[list[Any]]) -> list[HeldOutRow]:
        classes = self.classes()
        if not classes:
            return [HeldOutRow(tuple(labels), None, 0.0, abstained=True) for labels in y]
        return [
            HeldOutRow(tuple(labels), classes[scores.argmax()], scores.max(), abstained=True)
            for labels, scores in zip(y, self.model.predict_proba(X), strict=True)
        ]


class TagLearner(DefaultLearner):
    """A `TextTagger`. Its results list the doubtful tags in place of a runner-up."""

    def panels(self) -> list[Panel]:
        return tag_panels(self.held_out())

    def predict_row(self, x: Any, scored_classes: Sequence[Any]) -> ResultRow:
        decision = self.model.decide(x)
        # Before any label there is no prediction, which is not a prediction of no tags.
        tags = decision.label if decision.classes else None
        return ResultRow(
            tags,
            self._confidence(decision),
            decision.abstain,
            _scores_of(decision) if scored_classes else {},
            decision.reason,
            decision.doubtful or None,
            self._evidence([x], [decision.label], [decision.doubtful])[0],
        )

    def predict_batch(
        self, X: list[Any], scored_classes: Sequence[Any], weak_labels: Any
    ) -> ResultColumns:
        assessment = self._assess_blanks(X, weak_labels)
        doubtful: list[Sequence[Any]] = [()] * len(X)
        if self._explains and assessment.doubtful is not None:
            all_tags = object_array(self.classes())
            doubtful = [all_tags[is_doubtful].tolist() for is_doubtful in assessment.doubtful]
        evidence = self._evidence(X, assessment.labels.tolist(), doubtful)
        return _result_columns(
            assessment, scored_classes, [tags or None for tags in doubtful], evidence
        )

    def describe(self, loaded_from: str | None, *, is_unlike: bool = False) -> list[str]:
        held_out = self.held_out()
        if self.audit:  # which does describe the model as it is saved
            loaded_from = None
        if len(held_out) < MIN_HELD_OUT:
            if loaded_from:
                return []
            return [f"F1 is not estimated: that takes {MIN_HELD_OUT} labelled rows to test on"]
        report = score_tags(
            [row.labels for row in held_out],
            [row.prediction or () for row in held_out],
            [row.abstained for row in held_out],
        )
        title = "F1 while learning" if loaded_from else "Estimated F1"
        lines = [
            f"{title}: {f1_line(report)}",
            f"  from {len(held_out):,} labelled rows, {self._method}",
        ]
        lines += [NOT_OF_THE_BLANKS, *tag_table(report)] if is_unlike else tag_lines(report)
        if loaded_from:
            lines += _advise_evaluate(loaded_from)
        return lines

    def _test_without_answering(self, X: list[Any], y: list[list[Any]]) -> list[HeldOutRow]:
        return [HeldOutRow(tuple(labels), (), 0.0, abstained=True) for labels in y]

    def _evidence(
        self, X: list[Any], tags: Sequence[Sequence[Any]], doubtful: Sequence[Sequence[Any]]
    ) -> list[str]:
        """Return each row's cell of --why, from its predicted tags and its doubtful ones."""
        if not self._can_explain():
            return [""] * len(X)
        explained = [
            list(dict.fromkeys([*predicted, *in_doubt]))[:_MOST_EXPLAINED_TAGS]
            for predicted, in_doubt in zip(tags, doubtful, strict=True)
        ]
        explanations = self._explanations(
            [x for x, row_tags in zip(X, explained, strict=True) for _ in row_tags],
            [(tag, None) for row_tags in explained for tag in row_tags],
        )
        return [
            _tags_evidence(list(itertools.islice(explanations, len(row_tags))))
            for row_tags in explained
        ]


def _tags_evidence(explanations: list[Explanation]) -> str:
    """Return the evidence for each of a row's tags, and the nearest training text."""
    parts = []
    for explanation in explanations:
        if terms := evidence_terms(explanation):
            parts.append(f"{explanation.label} ({'; '.join(terms)})")
    if explanations:
        parts += nearest_example(explanations[0])
    return " | ".join(parts)


def _likeliest_pairs(assessment: Assessment, classes: list[Any]) -> list[Choice]:
    """Return each row's label and its runner-up, which is None if no other class has a chance."""
    labels = assessment.labels.tolist()
    column_of = {label: column for column, label in enumerate(classes)}
    others = assessment.probabilities.copy()
    others[np.arange(len(labels)), [column_of[label] for label in labels]] = 0
    rivals = object_array(classes)[others.argmax(axis=1)]
    rivals[~others.any(axis=1)] = None
    return list(zip(labels, rivals.tolist(), strict=True))


def _scores_of(decision: Decision) -> dict[Any, float]:
    return dict(zip(decision.classes, decision.scores, strict=True))


def _result_columns(
    assessment: Assessment, classes: Sequence[Any], runner_ups: list[Any], evidence: list[str]
) -> ResultColumns:
    """`classes` are those that have a column of probabilities: either all of them, or none."""
    return ResultColumns(
        labels=assessment.labels.astype(object),  # NumPy pads each string to the longest
        confidence=assessment.confidence,
        abstained=assessment.abstained,
        scores=assessment.probabilities[:, : len(classes)],
        reasons=assessment.reasons,
        runner_ups=object_array(runner_ups),
        evidence=object_array(evidence),
        sources=object_array(["model"] * len(assessment)),
    )


def _held_out_rows(y: Iterable[Sequence[Any]], assessment: Assessment) -> list[HeldOutRow]:
    rows = map(
        HeldOutRow,
        map(tuple, y),
        assessment.labels.tolist(),
        assessment.confidence,
        assessment.abstained.tolist(),
    )
    return list(rows)


def _as_lists(truth: Labels) -> list[list[Any]]:
    """Return each row's labels by name. A row that is labelled as having no tags has none."""
    return [
        [truth.names[code] for code in truth.codes[start:end].tolist() if code != NO_TAGS]
        for start, end in itertools.pairwise(truth.indptr.tolist())
    ]


def _advise_evaluate(path: str) -> list[str]:
    return [
        "This is not the accuracy of the model as saved. For that, take labelled rows that it has",
        f"  not learned, and run: cautious evaluate FILE --load {shlex.quote(path)}",
    ]
