"""A tagger's figures on labelled rows."""

import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from sklearn.metrics import multilabel_confusion_matrix
from sklearn.preprocessing import MultiLabelBinarizer

from .._cross_validation import Split, cross_validate, splits_of
from .._utils.labels import NO_TAGS, read_tags, sorted_order
from ..kernels._structures import Int64s
from ._report import name_cell, percent, strict, text_table

Tags = Sequence[Collection[Any]]


@dataclass(frozen=True)
class TagFigures:
    count: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True, kw_only=True, repr=False)
class TagReport:
    """What `evaluate` finds for a `TextTagger`. It prints as a table. A share of nothing is NaN.

    Attributes
    ----------
    n_rows : int
        The labelled rows that were scored.
    micro_f1, macro_f1 : float
        F1 over all the tags' calls together, and its mean over the tags that are given or guessed.
        Both count every guess, trusted or not.
    accuracy : float
        The share of rows whose tags are all guessed right.
    coverage, error : float
        The share of rows with no tag in doubt, and the share of those with any tag wrong.
    tags : dict
        From a tag to its ``count`` of rows, ``precision``, ``recall`` and ``f1``.
    """

    n_rows: int
    micro_f1: float
    macro_f1: float
    accuracy: float
    coverage: float
    error: float
    tags: dict[Any, TagFigures]

    def to_dict(self) -> dict[str, Any]:
        """The attributes as strict JSON data. ``tags`` becomes a list, each with its ``label``."""
        tags = [{"label": name, **asdict(own)} for name, own in self.tags.items()]
        data: dict[str, Any] = strict(asdict(self) | {"tags": tags})
        return data

    def __repr__(self) -> str:
        return "\n".join([f"F1 on {self.n_rows:,} rows: {f1_line(self)}", *tag_lines(self)])


def f1_line(report: TagReport) -> str:
    return f"{percent(report.micro_f1)} micro, {percent(report.macro_f1)} macro"


def tag_lines(report: TagReport) -> list[str]:
    rows = [
        (name_cell(name), *(percent(x, 0) for x in (t.precision, t.recall, t.f1)), f"{t.count:,}")
        for name, t in report.tags.items()
    ]
    wrong = f", of which {report.error:.1%} have a tag wrong or missing" * (report.coverage > 0)
    return [
        f"  every tag is right on {report.accuracy:.1%} of the rows",
        *[f"  no tag is in doubt on {report.coverage:.1%}{wrong}"] * (report.coverage < 1),
        *text_table(("tag", "precision", "recall", "F1", "rows"), rows, 1),
    ]


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


def score_tags(truth: Tags, predictions: Tags, abstained: Sequence[bool]) -> TagReport:
    names = [*{tag: None for rows in (truth, predictions) for row in rows for tag in row}]
    names = [names[i] for i in sorted_order(names)]
    index = {name: i for i, name in enumerate(names)}
    # With fewer than two columns, scikit-learn would not take them for tags.
    binarizer = MultiLabelBinarizer(classes=range(len(names) + 2), sparse_output=True).fit([])
    true, said = (
        binarizer.transform([[index[tag] for tag in row] for row in rows])
        for rows in (truth, predictions)
    )
    _, extra, missed, hits = multilabel_confusion_matrix(true, said)[:-2].reshape(-1, 4).T
    tags = {
        name: TagFigures(
            int(h + m), _share(h, h + e), _share(h, h + m), _share(2 * h, 2 * h + e + m)
        )
        for name, e, m, h in zip(names, extra, missed, hits, strict=True)
    }
    is_wrong, is_answered = (true != said).getnnz(axis=1) > 0, ~np.array(abstained, bool)
    return TagReport(
        n_rows=len(truth),
        micro_f1=_share(2 * hits.sum(), (2 * hits + extra + missed).sum()),
        macro_f1=_share(sum(own.f1 for own in tags.values()), len(tags)),
        accuracy=float(1 - is_wrong.mean()),
        coverage=float(is_answered.mean()),
        error=_share(is_wrong[is_answered].sum(), is_answered.sum()),
        tags=tags,
    )


def evaluate_tags(model: Any, X: Any, y: Any) -> TagReport:
    """Unlabelled rows are only traffic."""
    found = model.assess(X)
    truth = read_tags(y, len(found.labels))
    rows = [
        [truth.names[code] for code in own if code != NO_TAGS] if len(own) else None
        for own in np.split(truth.codes, truth.indptr[1:-1])
    ]
    return _of_labelled(rows, found.labels.tolist(), found.abstained.tolist())


def cross_validate_tags(
    model: Any, X: Sequence[Any], y: Sequence[Collection[Any] | None], folds: Int64s
) -> TagReport:
    """Score each row by a clone fitted on the other folds. Unlabelled rows are only traffic."""
    predicted: list[Any] = [()] * len(y)
    abstained = np.ones(len(y), bool)
    results = cross_validate(
        model, X, y, tag_splits(y, folds), lambda trial, rows: trial.assess(rows), warn_in="first"
    )
    for test, assessment in results:
        abstained[test] = assessment.abstained
        for row, tags in zip(test.tolist(), assessment.labels, strict=True):
            predicted[row] = tags
    return _of_labelled(y, predicted, abstained.tolist())


def tag_splits(y: Sequence[Collection[Any] | None], folds: Int64s) -> list[Split]:
    """Return the splits that have a tag to learn, and a labelled row to test."""
    is_labelled = np.array([tags is not None for tags in y])
    has_tags = np.array([bool(tags) for tags in y])
    return [
        (train, test)
        for train, test in splits_of(folds, is_labelled)
        if has_tags[train].any() and is_labelled[test].any()
    ]


def _of_labelled(
    y: Sequence[Collection[Any] | None], predictions: Tags, abstained: Sequence[bool]
) -> TagReport:
    if not (
        rows := [own for own in zip(y, predictions, abstained, strict=True) if own[0] is not None]
    ):
        raise ValueError("y has no labelled row to score")
    truth, said, doubts = zip(*rows, strict=True)
    return score_tags(truth, said, doubts)
