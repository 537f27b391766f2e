"""Any model's predictions in one form, from the fitted model or out of fold."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from .._cross_validation import Split, aligned, cross_validate, splits_of
from .._protocol import COMPARED_TARGETS, as_classifier, count_rows, targets_of
from .._text.folds import MAX_FOLD_LABELS
from .._text.self_training import MIN_UNLABELLED
from .._utils.labels import Labels, read_labels
from .._utils.values import object_array
from ..kernels._structures import Array, Flags, Floats, Int64s
from ..selective._targets import NAMES


@dataclass(frozen=True, eq=False)
class RowPredictions:
    """Predictions and abstentions. Every array has an entry for each row."""

    labels: Array
    reasons: Array  # for abstaining; None where the row is answered
    classes: list[Any]  # those whose scores were kept
    scores: Floats  # (rows, classes): probabilities, or shares that only rank
    abstained_at: dict[float, Flags] = field(default_factory=dict)  # for each `max_error`
    warnings: tuple[str, ...] = ()  # every doubt about the targets, once each

    @property
    def confidence(self) -> Floats:
        return self.scores.max(axis=1)

    def take(self, rows: Int64s) -> "RowPredictions":
        """Return the predictions for some of the rows."""
        return replace(
            self,
            labels=self.labels[rows],
            reasons=self.reasons[rows],
            scores=self.scores[rows],
            abstained_at={limit: flags[rows] for limit, flags in self.abstained_at.items()},
        )

    def are_right(self, truth: Labels) -> Flags:
        """Return whether each row's prediction is among its labels."""
        return truth.include(truth.code_of(self.labels))


def read_rows(model: Any, X: Any, y: Any) -> tuple[Any, Labels]:
    """Return `X` in a form that can be read again and indexed, and its labels."""
    classifier = as_classifier(model)
    if classifier._capabilities.is_multilabel:
        raise ValueError("this is for a model of one label a row, not for a TextTagger")
    if classifier._capabilities.takes == "events":
        raise ValueError(
            "an EventClassifier cannot be cross-validated, because random folds would show it the "
            "future; evaluate(model, table, y) scores it forward in time"
        )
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
        warnings=distinct_warnings(assessments),
    )


def distinct_warnings(results: Iterable[Any]) -> tuple[str, ...]:
    """Return the `warnings` of several results, in order and without repeats."""
    return tuple(dict.fromkeys(message for result in results for message in result.warnings))


def predict_out_of_fold(
    model: Any, X: Any, truth: Labels, folds: Int64s, *, compares_targets: bool = False
) -> RowPredictions:
    """Predict each row by a clone fitted on the other folds. Unlabelled rows are traffic too."""
    splits = _scored_splits(model, truth, folds)
    if learns_from_unlabelled(model, truth):
        results = _transductive_folds(model, X, truth, splits, compares_targets)
        return gather(model, truth, results)
    return predict_splits(model, X, truth, splits, compares_targets=compares_targets)


def predict_without_calibration(model: Any, X: Any, truth: Labels, folds: Int64s) -> RowPredictions:
    """Do what `predict_out_of_fold` does, where only the labels and probabilities are wanted.

    A clone of a text model then needs no targets, unlabelled rows or folds of its own.
    """
    if as_classifier(model)._capabilities.takes != "texts":
        return predict_out_of_fold(model, X, truth, folds)
    without_targets = clone(model).set_params(**dict.fromkeys(NAMES))
    splits = _scored_splits(model, truth, folds)
    results = cross_validate(without_targets, X, as_y(truth), splits, predict_rows, one_pass=True)
    return gather(model, truth, results)


def learns_from_unlabelled(model: Any, truth: Labels) -> bool:
    """Return whether a fit on all these rows would try to learn from the unlabelled ones."""
    n_labelled = int(np.count_nonzero(truth.counts))
    is_applicable = n_labelled <= MAX_FOLD_LABELS and len(truth) - n_labelled >= MIN_UNLABELLED
    return is_applicable and bool(getattr(model, "use_unlabelled", False))


def _scored_splits(model: Any, truth: Labels, folds: Int64s) -> list[Split]:
    is_labelled = truth.counts > 0
    splits = splits_of(folds, is_labelled)
    if getattr(model, "rest", None) is not None:  # with it, the unlabelled rows are scored too
        return splits
    return [(train, test) for train, test in splits if is_labelled[test].any()]


def _transductive_folds(
    model: Any, X: Any, truth: Labels, splits: Iterable[Split], compares_targets: bool
) -> Iterator[tuple[Int64s, RowPredictions]]:
    """Fit on every row, with one fold's labels hidden, so that it fares as unlabelled rows do."""
    every_row = np.arange(len(truth))
    for number, (train, test) in enumerate(splits):
        yield from cross_validate(
            model,
            X,
            as_y(truth.only(np.isin(every_row, train))),
            [(every_row, test)],
            partial(predict_rows, compares_targets=compares_targets),
            warn_in="first" if compares_targets and number == 0 else "none",
        )


def predict_splits(
    model: Any, X: Any, truth: Labels, splits: Iterable[Split], *, compares_targets: bool = False
) -> RowPredictions:
    """Gather the predictions of each split. A row that none tests has the label None."""
    folds = cross_validate(
        model,
        X,
        as_y(truth),
        splits,
        partial(predict_rows, compares_targets=compares_targets),
        warn_in="first" if compares_targets else "none",
    )
    return gather(model, truth, folds)


def as_y(truth: Labels) -> list[Any]:
    """Return labels in a form that any model's `fit` takes, if its rows each have one."""
    return [labels[0] if len(labels) == 1 else labels for labels in truth.as_lists()]


def gather(
    model: Any, truth: Labels, results: Iterable[tuple[Int64s, RowPredictions]]
) -> RowPredictions:
    """Put each fold's predictions in the places of its rows."""
    folds = list(results)
    classes = list(truth.names)
    rest = getattr(model, "rest", None)
    if rest is not None and rest not in classes:
        classes.append(rest)
    n_rows = len(truth)
    gathered = RowPredictions(
        labels=np.full(n_rows, None),
        reasons=np.full(n_rows, None),
        classes=classes,
        scores=np.zeros((n_rows, len(classes))),
        warnings=distinct_warnings(fold for _, fold in folds),
    )
    for test, fold in folds:
        gathered.labels[test] = fold.labels
        gathered.reasons[test] = fold.reasons
        gathered.scores[test] = aligned(fold.scores, fold.classes, classes)
        for max_error, abstained in fold.abstained_at.items():
            gathered.abstained_at.setdefault(max_error, np.ones(n_rows, bool))[test] = abstained
    return gathered
