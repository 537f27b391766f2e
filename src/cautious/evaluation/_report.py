"""A classifier's metrics on labelled rows: computing them, and showing them as tables or JSON."""

import math
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import average_precision_score

from .._protocol import as_classifier, targets_of
from .._utils.labels import Labels, sorted_order
from .._utils.messages import printable, warn
from .._utils.values import object_array
from ..kernels._structures import Array, Flags
from ..selective._targets import Targets, per_class
from ._predictions import RowPredictions

_NAME_WIDTH = 40  # so that a class's line fits a wide terminal
_MOST_CONFUSIONS = 10  # as many as a person will look into
_SIGNIFICANCE = 0.05  # of the two-sided interval that must lie above a target for it to be missed
#: Any two samples of real texts share a few, and so few move the accuracy by under a point.
_USUAL_OVERLAP = 0.05


@dataclass(frozen=True)
class ClassFigures:
    """One entry of `Report.classes`."""

    count: int
    precision: float
    recall: float
    missed: float
    error: float
    average_precision: float


@dataclass(frozen=True)
class Confusion:
    """How many rows with the true `label` were predicted as `guess`."""

    label: Any
    guess: Any
    count: int


@dataclass(frozen=True)
class TargetFigures:
    """One entry of `Report.targets`."""

    max_error: float
    coverage: float
    error: float
    error_interval: tuple[float, float]
    is_missed: bool = False


@dataclass(frozen=True)
class MissedTarget:
    """One entry of `Report.missed_targets`."""

    target: str
    label: Any
    limit: float
    observed: float


@dataclass(frozen=True)
class TargetCheck:
    """One entry of `Period.checks`: a target beside the share that was measured."""

    target: str
    label: Any
    limit: float
    observed: float
    interval: tuple[float, float]
    is_over: bool  # the share is above the limit
    is_missed: bool  # so is its whole interval


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """The result of `evaluate`. It prints as tables. A share of no rows is NaN.

    An answer is a prediction that the model did not abstain on.

    Attributes
    ----------
    n_rows : int
        The labelled rows that were scored.
    accuracy : float
        The share of all predictions that are right, whether or not the model abstained.
    coverage, error : float
        The share of rows that are answered, and the share of answers that are wrong.
    error_interval : tuple of float
        Wilson's 95% interval for the error.
    classes : dict
        From a class to its figures. ``count`` is its number of rows. ``precision`` and ``recall``
        are over all predictions. ``missed`` is the share of its rows that are answered as something
        else, which `max_miss` limits. ``error`` is the share of its answers that are wrong, which
        `max_class_error` limits. ``average_precision`` tells how well its probability ranks its
        rows first. A row with several labels counts under the one predicted, or else its first.
    confusions : tuple
        The ten commonest mistakes, each with the true ``label``, the prediction (``guess``) and a
        ``count``.
    targets : tuple
        For each of several values of ``max_error``, with the model's other targets as they are,
        the ``coverage``, ``error`` and ``error_interval``. ``is_missed`` is true if that whole
        interval lies above ``max_error``.
    reasons : dict
        From a reason for abstaining to its number of rows.
    n_left_out : int
        The labelled nodes that were not scored, because the model knew their labels.
    n_learned : int
        The scored rows that the model seems to have been fitted on.
    missed_targets : tuple
        The model's own targets that were missed by more than chance explains: the whole 95%
        interval lies above the limit. Where a target covers several classes, their intervals are
        widened by Bonferroni's correction. Each entry has the parameter's name (``target``), the
        class (``label``) or None, the ``limit`` and the share ``observed``.
    warnings : tuple of str
        Every doubt about whether the targets hold, as in `Assessment.warnings`.

    Examples
    --------
    >>> from cautious import TextClassifier, evaluation
    >>> model = TextClassifier().fit(["late parcel", "wrong bill"], ["delivery", "billing"])
    >>> report = evaluation.evaluate(model, ["my parcel", "this bill"], ["delivery", "billing"])
    >>> print(report)  # doctest: +ELLIPSIS
    Accuracy: 100.0% of 2 rows, against 50.0% for always predicting the largest class, billing
    Answered: 100.0%, of which 0.0% wrong (95% interval 0.0% to 65.8%)
    ...
    """

    n_rows: int
    accuracy: float
    coverage: float
    error: float
    error_interval: tuple[float, float]
    classes: dict[Any, ClassFigures]
    confusions: tuple[Confusion, ...]
    targets: tuple[TargetFigures, ...]
    reasons: dict[str, int]
    n_left_out: int = 0
    n_learned: int = 0
    missed_targets: tuple[MissedTarget, ...] = ()
    warnings: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as strict JSON data, with None for NaN.

        ``classes`` becomes a list, each entry with its ``label``, so that a number stays a number.
        """
        classes = [{"label": name, **asdict(figures)} for name, figures in self.classes.items()]
        return as_strict_json(asdict(self) | {"classes": classes})

    def __repr__(self) -> str:
        lines = [f"Accuracy: {self.accuracy:.1%} of {self.n_rows:,} rows, {baseline_line(self)}"]
        if self.n_left_out:
            lines.append(f"  leaving out {self.n_left_out:,} nodes whose labels the model knows")
        if self.n_learned:
            lines.append(f"  the model has learned {self.n_learned:,} of those rows")
        lines += [f"Answered: {answered_line(self)}", *reason_lines(self.reasons)]
        lines += [*map(_missed_line, self.missed_targets), *warning_lines(self.warnings)]
        lines += ["", *class_table(self)]
        if self.confusions:
            lines += ["", "Commonest confusions:", *_confusion_table(self)]
        if self.targets:
            lines += ["", "At each error target:", *target_section(self).lines()]
        return "\n".join(lines)


# Computing the metrics


def score(predictions: RowPredictions, truth: Labels) -> Report:
    """Return the report on the labelled rows, of which there must be some."""
    rows = np.flatnonzero(truth.counts)
    predicted = predictions.labels[rows]
    reasons = predictions.reasons[rows]
    is_right = predictions.are_right(truth)[rows]
    is_answered = np.array([reason is None for reason in reasons])
    given = _given_labels(predictions, truth)

    average_precisions = _average_precisions(predictions, truth)
    mistakes = Counter(zip(given[~is_right], predicted[~is_right], strict=True))
    return Report(
        n_rows=len(rows),
        accuracy=float(is_right.mean()),
        **_coverage_and_error(is_right, is_answered),
        classes=_class_figures(given, predicted, is_right, is_answered, average_precisions),
        confusions=tuple(
            Confusion(label, prediction, count)
            for (label, prediction), count in mistakes.most_common(_MOST_CONFUSIONS)
        ),
        targets=tuple(
            TargetFigures(max_error, **_coverage_and_error(is_right, ~abstained[rows]))
            for max_error, abstained in sorted(predictions.abstained_at.items())
        ),
        reasons=dict(Counter(reasons[~is_answered]).most_common()),
        warnings=predictions.warnings,
    )


def _given_labels(predictions: RowPredictions, truth: Labels) -> Array:
    """Return each labelled row's label: of several, the one that was predicted, or the first."""
    rows = np.flatnonzero(truth.counts)
    first_labels = object_array(truth.names)[truth.codes[truth.indptr[rows]]]
    return np.where(predictions.are_right(truth)[rows], predictions.labels[rows], first_labels)


def score_against_targets(model: Any, predictions: RowPredictions, truth: Labels) -> Report:
    """Return the report with the targets that were missed marked, and issue its warnings."""
    for message in predictions.warnings:
        warn(message)
    may_be_presumed = getattr(model, "rest", None) is not None
    return score_with_checks(model, predictions, truth, is_presumed=may_be_presumed)[0]


def score_with_checks(
    model: Any, predictions: RowPredictions, truth: Labels, *, is_presumed: bool
) -> tuple[Report, list[TargetCheck]]:
    """Return the report with the targets that were missed marked, and the check of every target.

    If labels of the model's `rest` are only presumed, only the share missed can be checked.
    """
    report = score(predictions, truth)
    targets = targets_of(as_classifier(model))
    if is_presumed:
        limits = per_class(targets.max_miss, predictions.classes).tolist()
        max_miss = dict(zip(predictions.classes, limits, strict=True))
        max_miss.pop(model.rest, None)
        targets = Targets(max_miss=max_miss)
    else:
        marked = tuple(
            replace(figures, is_missed=figures.error_interval[0] > figures.max_error)
            for figures in report.targets
        )
        report = replace(report, targets=marked)

    checks = []
    if targets.max_error is not None and report.coverage:
        checks += [
            _check("max_error", None, targets.max_error, report.error, report.error_interval)
        ]
    if targets.by_class:
        checks += _check_class_targets(targets, predictions, truth)
    missed = tuple(
        MissedTarget(check.target, check.label, check.limit, check.observed)
        for check in checks
        if check.is_missed
    )
    return replace(report, missed_targets=missed), checks


def _check(
    target: str, label: Any, limit: float, observed: float, interval: tuple[float, float]
) -> TargetCheck:
    is_missed = interval[0] > limit
    return TargetCheck(target, label, limit, observed, interval, observed > limit, is_missed)


def _check_class_targets(
    targets: Targets, predictions: RowPredictions, truth: Labels
) -> list[TargetCheck]:
    rows = np.flatnonzero(truth.counts)
    given = _given_labels(predictions, truth)
    predicted = predictions.labels[rows]
    is_answered = np.array([reason is None for reason in predictions.reasons[rows]])
    is_wrong = is_answered & ~predictions.are_right(truth)[rows]
    counts = {
        "max_class_error": (Counter(predicted[is_wrong]), Counter(predicted[is_answered])),
        "max_miss": (Counter(given[is_wrong]), Counter(given)),
    }
    checks = []
    for target, (n_wrong, n_rows) in counts.items():
        names = [name for name in predictions.classes if n_rows[name]]
        limits = per_class(getattr(targets, target), names).tolist()
        limited = {name: limit for name, limit in zip(names, limits, strict=True) if limit < 1}
        for name, limit in limited.items():
            interval = share_interval(n_wrong[name], n_rows[name], 1 - _SIGNIFICANCE / len(limited))
            checks.append(_check(target, name, limit, n_wrong[name] / n_rows[name], interval))
    return checks


def warn_if_learned(n_learned: int, n_rows: int, what: str) -> None:
    """Warn if many scored rows are training data. `what` says what was recognised in them."""
    if n_learned > _USUAL_OVERLAP * n_rows:
        warn(
            f"the model has learned {what} of {n_learned:,} of the {n_rows:,} rows that are "
            "scored, so it will do worse on new ones; score it on rows that it was not fitted on"
        )


def share_of(part: float, whole: float) -> float:
    """Return `part` over `whole`, or NaN if that is 0."""
    return float(part / whole) if whole else math.nan


def share_interval(part: int, whole: int, level: float = 1 - _SIGNIFICANCE) -> tuple[float, float]:
    """Return Wilson's interval for `part` over `whole`. For no rows, it is from 0 to 1."""
    if not whole:
        return 0.0, 1.0
    low, high = binomtest(part, whole).proportion_ci(level, "wilson")
    return float(low), float(high)


def _coverage_and_error(is_right: Flags, is_answered: Flags) -> dict[str, Any]:
    """Return the three fields that `Report` and `TargetFigures` share."""
    n_answered = int(is_answered.sum())
    n_wrong = int((is_answered & ~is_right).sum())
    return {
        "coverage": n_answered / len(is_right),
        "error": share_of(n_wrong, n_answered),
        "error_interval": share_interval(n_wrong, n_answered),
    }


def _class_figures(
    given: Array,
    predicted: Array,
    is_right: Flags,
    is_answered: Flags,
    average_precisions: dict[Any, float],
) -> dict[Any, ClassFigures]:
    """Return the figures of every class that is given or predicted, in sorted order."""
    is_wrong_answer = is_answered & ~is_right
    # These count rows by their true class,
    n_rows = Counter(given)
    n_right = Counter(given[is_right])
    n_missed = Counter(given[is_wrong_answer])
    # and these by their predicted class.
    n_predicted = Counter(predicted)
    n_answered = Counter(predicted[is_answered])
    n_wrong = Counter(predicted[is_wrong_answer])
    names = [name for name in n_rows | n_predicted if name is not None]
    return {
        name: ClassFigures(
            count=n_rows[name],
            precision=share_of(n_right[name], n_predicted[name]),
            recall=share_of(n_right[name], n_rows[name]),
            missed=share_of(n_missed[name], n_rows[name]),
            error=share_of(n_wrong[name], n_answered[name]),
            average_precision=average_precisions.get(name, math.nan),
        )
        for name in object_array(names)[sorted_order(names)]
    }


def _average_precisions(predictions: RowPredictions, truth: Labels) -> dict[Any, float]:
    """Return the average precision of each class that has both scores and labelled rows."""
    is_labelled = truth.counts > 0
    codes = truth.code_of(object_array(predictions.classes)).tolist()
    precisions = {}
    for column, (name, code) in enumerate(zip(predictions.classes, codes, strict=True)):
        is_member = truth.include(np.full(len(truth), code))[is_labelled]
        if is_member.any():
            scores = predictions.scores[is_labelled, column]
            precisions[name] = float(average_precision_score(is_member, scores))
    return precisions


# Showing them. The command's summaries use these parts too.


class Section(NamedTuple):
    """A part of a report, for a terminal or a page: a table, and lines of text below it."""

    title: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()
    n_names: int = 1  # the first columns, which are set left

    def lines(self) -> list[str]:
        """Return all but the title, for a terminal."""
        table = text_table(self.header, self.rows, n_names=self.n_names) if self.header else []
        return [*(line.rstrip() for line in table), *(f"  {note}" for note in self.notes)]


def baseline_line(report: Report) -> str:
    """Return the end of a line that compares an accuracy with the majority class's."""
    name, largest = max(report.classes.items(), key=lambda item: item[1].count)
    share = largest.count / report.n_rows
    return f"against {share:.1%} for always predicting the largest class, {name_cell(name)}"


def answered_line(report: Report) -> str:
    """Return the end of a line that gives the coverage and, if there are answers, their error."""
    line = f"{report.coverage:.1%}"
    if report.coverage:
        line += f", of which {report.error:.1%} wrong (95% interval {error_interval_cell(report)})"
    return line


def reason_lines(reasons: Mapping[str, int]) -> list[str]:
    """Return a line that counts the reasons for abstaining, if there are any."""
    if not reasons:
        return []
    counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items())
    return [f"  reasons for abstaining: {counts}"]


def warning_lines(warnings: Sequence[str]) -> list[str]:
    return [f"Warning: {printable(message)}" for message in warnings]


def _missed_line(missed: MissedTarget) -> str:
    of_class = "" if missed.label is None else f" for {name_cell(missed.label)}"
    return (
        f"Missed target: {missed.target}{of_class} is {100 * missed.limit:g}%, but "
        f"{missed.observed:.1%} was measured, which chance does not explain"
    )


def class_table(report: Report) -> list[str]:
    return class_section(report).lines()


def class_section(report: Report) -> Section:
    """Return the table of classes. It has average precision only if probabilities were kept."""
    field_of = {"precision": "precision", "recall": "recall", "missed": "missed", "wrong": "error"}
    if not all(math.isnan(figures.average_precision) for figures in report.classes.values()):
        field_of["average precision"] = "average_precision"
    rows = []
    for name, figures in report.classes.items():
        shares = [percent(getattr(figures, field), 0) for field in field_of.values()]
        rows.append((name_cell(name), *shares, f"{figures.count:,}"))
    key = "missed: of its rows, answered as another class; wrong: of the answers that name it"
    return Section("Classes", ("class", *field_of, "rows"), rows, [key])


def _confusion_table(report: Report) -> list[str]:
    rows = [
        (name_cell(confusion.label), name_cell(confusion.guess), f"{confusion.count:,}")
        for confusion in report.confusions
    ]
    return text_table(("label", "prediction", "rows"), rows, n_names=2)


def target_section(report: Report) -> Section:
    rows = [
        (
            f"{100 * figures.max_error:g}%",
            percent(figures.coverage),
            percent(figures.error),
            error_interval_cell(figures),
            "missed" if figures.is_missed else "",
        )
        for figures in report.targets
    ]
    header = "max error", "answered", "wrong", "95% interval", ""
    return Section("At each error target", header, rows, n_names=0)


def error_interval_cell(figures: Report | TargetFigures) -> str:
    return interval_cell(figures.error_interval) if figures.coverage else "-"


def interval_cell(interval: tuple[float, float]) -> str:
    return " to ".join(map(percent, interval))


def name_cell(label: Any) -> str:
    return printable(label, _NAME_WIDTH)


def percent(share: float, digits: int = 1) -> str:
    return "-" if math.isnan(share) else f"{share:.{digits}%}"


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]], *, n_names: int) -> list[str]:
    """Return a table's lines. The first `n_names` columns are set left, and the figures right."""
    widths = [max(map(_display_width, column)) for column in zip(header, *rows, strict=True)]

    def padded(column: int, text: str) -> str:
        gap = " " * (widths[column] - _display_width(text))
        return f"  {text}{gap}" if column < n_names else f"  {gap}{text}"

    return [
        "".join(padded(column, text) for column, text in enumerate(row)) for row in (header, *rows)
    ]


def _display_width(text: str) -> int:
    """Return the width in a terminal, where a Chinese character takes two cells and a mark none."""
    n_wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    n_combining = sum(unicodedata.category(character) == "Mn" for character in text)
    return len(text) + n_wide - n_combining


def as_strict_json(value: Any) -> Any:
    """Return nested data in JSON's types, with None for NaN, and strings for what it lacks."""
    if isinstance(value, dict):
        return {key: as_strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_strict_json(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)
