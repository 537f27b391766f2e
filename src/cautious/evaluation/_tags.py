"""A tagger's metrics on labelled rows, from the fitted model or by cross-validation."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import multilabel_confusion_matrix
from sklearn.preprocessing import MultiLabelBinarizer

from .._cross_validation import Split, cross_validate, splits_of
from .._utils.labels import NO_TAGS, read_tags, sorted_order
from .._utils.messages import warn
from ..kernels._structures import Int64s
from ..selective._results import Assessment
from ..selective._targets import Targets
from ._predictions import distinct_warnings
from ._report import as_strict_json, name_cell, percent, share_of, text_table, warning_lines

#: The tags of each row.
Tags = Sequence[Collection[Any]]
#: The same, with None for a row that is unlabelled. An empty collection says that it has no tags.
PartialTags = Sequence[Collection[Any] | None]

#: With fewer than two columns, scikit-learn would not take a matrix for tags, so it gets two more.
_SPARE_COLUMNS = 2


@dataclass(frozen=True)
class TagFigures:
    """One entry of `TagReport.tags`."""

    count: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True, kw_only=True, repr=False)
class TagReport:
    """The result of `evaluate` for a `TextTagger`. It prints as a table. A share of nothing is NaN.

    Attributes
    ----------
    n_rows : int
        The labelled rows that were scored.
    micro_f1, macro_f1 : float
        F1 over all the per-tag decisions together, and its mean over the tags that are given or
        predicted. Both count every prediction, whether or not the model abstained.
    accuracy : float
        The share of rows whose tags are all predicted right.
    coverage, error : float
        The share of rows that are answered, and the share of those with any tag wrong. A row is
        answered if the model abstains on none of its tags.
    tags : dict
        From a tag to its ``count`` of rows, ``precision``, ``recall`` and ``f1``.
    warnings : tuple of str
        Every doubt about whether the targets hold, as in `Assessment.warnings`.

    Examples
    --------
    >>> from cautious import TextTagger, evaluation
    >>> texts, tags = ["late parcel", "wrong bill"], [["delivery"], ["billing"]]
    >>> model = TextTagger().fit(texts * 10, tags * 10)
    >>> report = evaluation.evaluate(model, ["my parcel", "this bill"], tags)
    >>> report.micro_f1, report.tags["billing"].count
    (1.0, 1)
    """

    n_rows: int
    micro_f1: float
    macro_f1: float
    accuracy: float
    coverage: float
    error: float
    tags: dict[Any, TagFigures]
    warnings: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as strict JSON data, with None for NaN.

        ``tags`` becomes a list, each entry with its ``label``.
        """
        tags = [{"label": name, **asdict(figures)} for name, figures in self.tags.items()]
        return as_strict_json(asdict(self) | {"tags": tags})

    def __repr__(self) -> str:
        return "\n".join([f"F1 on {self.n_rows:,} rows: {f1_line(self)}", *tag_lines(self)])


class TagPrediction(NamedTuple):
    """The prediction for one row."""

    tags: Collection[Any] = ()
    confidence: float = 0.0
    abstained: bool = True
    #: The lowest probability of any of the row's given answers: yes to its tags, no to the others.
    self_confidence: float = 1.0


class TagEvaluation(NamedTuple):
    """A report, and the prediction for every row."""

    report: TagReport
    predictions: list[TagPrediction]


def tag_lists(y: Any, n_rows: int) -> PartialTags:
    """Return a tagger's `y`, in any of its forms, as a list of tags or None for each row."""
    labels = read_tags(y, n_rows)
    return [
        [labels.names[code] for code in codes if code != NO_TAGS] if len(codes) else None
        for codes in np.split(labels.codes, labels.indptr[1:-1])
    ]


def evaluate_tags(model: Any, X: Any, y: Any) -> TagEvaluation:
    """Score a fitted tagger. Unlabelled rows are only traffic."""
    assessment = model.assess(X)
    truth = tag_lists(y, len(assessment))
    predictions = _predictions_of(assessment, model.classes_.tolist(), truth)
    return _score_labelled(truth, predictions, assessment.warnings)


def cross_validate_tags(model: Any, X: Any, y: PartialTags, folds: Int64s) -> TagEvaluation:
    """Score each row by a clone fitted on the other folds. Unlabelled rows are only traffic."""

    def assess(trial: Any, rows: Any) -> tuple[Assessment, list[Any]]:
        return trial._assess_under(rows, [Targets.of(trial)])[0], trial.classes_.tolist()

    predictions = [TagPrediction()] * len(y)
    results = cross_validate(model, X, y, tag_splits(y, folds), assess, warn_in="first")
    for test, (assessment, classes) in results:
        of_fold = _predictions_of(assessment, classes, [y[row] for row in test])
        for row, prediction in zip(test.tolist(), of_fold, strict=True):
            predictions[row] = prediction
    doubts = distinct_warnings(assessment for _, (assessment, _) in results)
    for message in doubts:
        warn(message)
    return _score_labelled(y, predictions, doubts)


def _predictions_of(
    assessment: Assessment, classes: list[Any], y: PartialTags
) -> list[TagPrediction]:
    """Split an assessment into rows. A tag that is not in `classes` has the probability 0."""
    column_of = {tag: column for column, tag in enumerate(classes)}
    predictions = []
    for row, tags in enumerate(y):
        probabilities = assessment.probabilities[row]
        columns = [column_of[tag] for tag in tags or () if tag in column_of]
        of_given = 1 - probabilities
        of_given[columns] = probabilities[columns]
        are_known = len(columns) == len(tags or ())
        predictions.append(
            TagPrediction(
                tags=assessment.labels[row],
                confidence=float(assessment.confidence[row]),
                abstained=bool(assessment.abstained[row]),
                self_confidence=float(of_given.min(initial=1)) if are_known else 0.0,
            )
        )
    return predictions


def rank_tag_suspects(y: PartialTags, predictions: Sequence[TagPrediction]) -> Int64s:
    """Return the labelled rows whose tags are not the predicted ones, the least probable first."""
    rows = [
        row
        for row, tags in enumerate(y)
        if tags is not None and set(tags) != set(predictions[row].tags)
    ]
    return np.array(sorted(rows, key=lambda row: predictions[row].self_confidence), np.int64)


def tag_splits(y: PartialTags, folds: Int64s) -> list[Split]:
    """Return the splits that have a tag to learn, and a labelled row to test."""
    is_labelled = np.array([tags is not None for tags in y])
    has_tags = np.array([bool(tags) for tags in y])
    return [
        (train, test)
        for train, test in splits_of(folds, is_labelled)
        if has_tags[train].any() and is_labelled[test].any()
    ]


def _score_labelled(
    y: PartialTags, predictions: list[TagPrediction], warnings: tuple[str, ...]
) -> TagEvaluation:
    truth = {row: tags for row, tags in enumerate(y) if tags is not None}
    if not truth:
        raise ValueError("y has no labelled row to score")
    report = score_tags(
        list(truth.values()),
        [predictions[row].tags for row in truth],
        [predictions[row].abstained for row in truth],
    )
    return TagEvaluation(replace(report, warnings=warnings), predictions)


def score_tags(truth: Tags, predictions: Tags, abstained: Sequence[bool]) -> TagReport:
    """Return the report on some rows, all of which are labelled."""
    names = list(dict.fromkeys(tag for tags in (*truth, *predictions) for tag in tags))
    names = [names[i] for i in sorted_order(names)]
    true_matrix = _indicator(truth, names)
    predicted_matrix = _indicator(predictions, names)
    confusions = multilabel_confusion_matrix(true_matrix, predicted_matrix)[:-_SPARE_COLUMNS]
    n_predicted = confusions[:, :, 1].sum(axis=1)
    n_true = confusions[:, 1, :].sum(axis=1)
    n_right = confusions[:, 1, 1]
    tags = {
        name: TagFigures(
            count=int(n_true[column]),
            precision=share_of(n_right[column], n_predicted[column]),
            recall=share_of(n_right[column], n_true[column]),
            f1=share_of(2 * n_right[column], n_predicted[column] + n_true[column]),
        )
        for column, name in enumerate(names)
    }
    is_wrong = (true_matrix != predicted_matrix).getnnz(axis=1) > 0
    is_answered = ~np.array(abstained, bool)
    return TagReport(
        n_rows=len(truth),
        micro_f1=share_of(2 * n_right.sum(), n_predicted.sum() + n_true.sum()),
        macro_f1=share_of(sum(figures.f1 for figures in tags.values()), len(tags)),
        accuracy=float(1 - is_wrong.mean()),
        coverage=float(is_answered.mean()),
        error=share_of(is_wrong[is_answered].sum(), is_answered.sum()),
        tags=tags,
    )


def _indicator(rows: Tags, names: list[Any]) -> Any:
    """Return a sparse 0/1 matrix with a column for each of `names`, and then the spare ones."""
    column_of = {name: column for column, name in enumerate(names)}
    columns = range(len(names) + _SPARE_COLUMNS)
    binarizer = MultiLabelBinarizer(classes=columns, sparse_output=True).fit([])
    return binarizer.transform([[column_of[tag] for tag in tags] for tags in rows])


def f1_line(report: TagReport) -> str:
    return f"{percent(report.micro_f1)} micro, {percent(report.macro_f1)} macro"


def tag_lines(report: TagReport) -> list[str]:
    """Return the lines that follow the F1: the accuracy, the coverage, and a table of the tags."""
    lines = [f"  every tag is right on {report.accuracy:.1%} of the rows"]
    if report.coverage < 1:
        answered = f"  answered: {report.coverage:.1%}"
        if report.coverage > 0:
            answered += f", of which {report.error:.1%} have a tag wrong or missing"
        lines.append(answered)
    return [*lines, *warning_lines(report.warnings), *tag_table(report)]


def tag_table(report: TagReport) -> list[str]:
    rows = []
    for name, figures in report.tags.items():
        shares = [percent(share, 0) for share in (figures.precision, figures.recall, figures.f1)]
        rows.append((name_cell(name), *shares, f"{figures.count:,}"))
    return text_table(("tag", "precision", "recall", "F1", "rows"), rows, n_names=1)
