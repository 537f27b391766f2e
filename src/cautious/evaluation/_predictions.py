"""Any model's predictions in one form, from the fitted model or out of fold."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._cross_validation import Split, aligned, cross_validate, splits_of
from .._protocol import as_classifier, count_rows, targets_of
from .._utils.labels import Labels, read_labels
from .._utils.values import object_array
from ..kernels._structures import Array, Flags, Floats, Int64s

#: The values of `max_error` that a report compares: from few mistakes to about every answer.
COMPARED_TARGETS = 0.01, 0.02, 0.05, 0.1, 0.2


@dataclass(frozen=True, eq=False)
class RowPredictions:
    """Predictions and abstentions. Every array has an entry for each row."""

    labels: Array
    reasons: Array  # for abstaining; None where the row is answered
    classes: list[Any]  # those whose scores were kept
    scores: Floats  # (rows, classes): probabilities, or shares that only rank
    abstained_at: dict[float, Flags] = field(default_factory=dict)  # for each `max_error`

    @property
    def confidence(self) -> Floats:
        return self.scores.max(axis=1)

    def are_right(self, truth: Labels) -> Flags:
        """Return whether each row's prediction is among its labels."""
        return truth.include(truth.code_of(self.labels))


def read_rows(model: Any, X: Any, y: Any) -> tuple[Any, Labels]:
    """Return `X` in a form that can be read again and indexed, and its labels."""
    classifier = as_classifier(model)
    if classifier._capabilities.is_multilabel:
        raise ValueError("this is for a model of one label a row, not for a TextTagger")
    rows = classifier._as_rows(X, y)
    truth = read_labels(y, count_rows(rows))
    if not truth.names:
        raise ValueError("y has no labelled row to score")
    return rows, truth


def predict_rows(
    model: Any, X: Any, known: Any = None, *, compares_targets: bool = False
) -> RowPredictions:
    """Assess rows under the model's own targets and, if asked, under each of `COMPARED_TARGETS`."""
    classifier = as_classifier(model)
    model_targets = targets_of(classifier)
    all_targets = [model_targets]
    if compares_targets and classifier._capabilities.has_targets:
        all_targets += [
            model_targets._replace(max_error=max_error)
            for max_error in COMPARED_TARGETS
            if max_error != model_targets.max_error
        ]
    assessments = classifier._assess_under(X, all_targets, known)
    return RowPredictions(
        labels=object_array(assessments[0].labels.tolist()),
        reasons=assessments[0].reasons,
        classes=classifier.classes_.tolist(),
        scores=assessments[0].probabilities,
        abstained_at={
            targets.max_error: assessment.abstained
            for targets, assessment in zip(all_targets, assessments, strict=True)
            if targets.max_error is not None
        },
    )


def predict_out_of_fold(
    model: Any, X: Any, truth: Labels, folds: Int64s, *, compares_targets: bool = False
) -> RowPredictions:
    """Predict each row by a clone fitted on the other folds. Unlabelled rows are traffic too."""
    is_labelled = truth.counts > 0
    splits = splits_of(folds, is_labelled)
    if getattr(model, "rest", None) is None:  # with it, the unlabelled rows are scored too
        splits = [(train, test) for train, test in splits if is_labelled[test].any()]
    return predict_splits(model, X, truth, splits, compares_targets=compares_targets)


def predict_splits(
    model: Any, X: Any, truth: Labels, splits: Iterable[Split], *, compares_targets: bool = False
) -> RowPredictions:
    """Gather the predictions of each split. A row that none tests has the label None."""
    classes = list(truth.names)
    rest = getattr(model, "rest", None)
    if rest is not None and rest not in classes:
        classes.append(rest)
    y = [labels[0] if len(labels) == 1 else labels for labels in truth.as_lists()]
    folds = cross_validate(
        model,
        X,
        y,
        splits,
        lambda trial, rows: predict_rows(trial, rows, compares_targets=compares_targets),
        warn_in="first" if compares_targets else "none",
    )

    n_rows = len(truth)
    gathered = RowPredictions(
        labels=np.full(n_rows, None),
        reasons=np.full(n_rows, None),
        classes=classes,
        scores=np.zeros((n_rows, len(classes))),
    )
    for test, fold in folds:
        gathered.labels[test] = fold.labels
        gathered.reasons[test] = fold.reasons
        gathered.scores[test] = aligned(fold.scores, fold.classes, classes)
        for max_error, abstained in fold.abstained_at.items():
            gathered.abstained_at.setdefault(max_error, np.ones(n_rows, bool))[test] = abstained
    return gathered
