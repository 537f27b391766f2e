"""What any model says of some rows, in one form: as it is, or out of fold."""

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
    """Arrays with an entry for each row."""

    labels: Array
    reasons: Array  # None where the row is answered
    classes: list[Any]  # those whose scores were kept
    scores: Floats  # (rows, classes): probabilities, or shares that only rank
    abstained_at: dict[float, Flags] = field(default_factory=dict)  # for each `max_error`

    @property
    def confidence(self) -> Floats:
        return self.scores.max(axis=1)

    def are_right(self, truth: Labels) -> Flags:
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
    own = targets_of(classifier)
    targets = [own]
    if compares_targets and classifier._capabilities.has_targets:
        others = (target for target in COMPARED_TARGETS if target != own.max_error)
        targets += [own._replace(max_error=target) for target in others]
    assessments = classifier._assess_under(X, targets, known)
    return RowPredictions(
        labels=object_array(assessments[0].labels.tolist()),
        reasons=assessments[0].reasons,
        classes=classifier.classes_.tolist(),
        scores=assessments[0].probabilities,
        abstained_at={
            each.max_error: assessment.abstained
            for each, assessment in zip(targets, assessments, strict=True)
            if each.max_error is not None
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
    rest = getattr(model, "rest", None)
    classes = truth.names if rest is None or rest in truth.names else [*truth.names, rest]
    n = len(truth)
    result = RowPredictions(
        np.full(n, None), np.full(n, None), classes, np.zeros((n, len(classes)))
    )
    folds = cross_validate(
        model,
        X,
        [labels[0] if len(labels) == 1 else labels for labels in truth.as_lists()],
        splits,
        lambda trial, rows: predict_rows(trial, rows, compares_targets=compares_targets),
        warn_in="first" if compares_targets else "none",
    )
    for test, fold in folds:
        result.labels[test] = fold.labels
        result.reasons[test] = fold.reasons
        result.scores[test] = aligned(fold.scores, fold.classes, classes)
        for target, abstained in fold.abstained_at.items():
            result.abstained_at.setdefault(target, np.ones(n, bool))[test] = abstained
    return result
