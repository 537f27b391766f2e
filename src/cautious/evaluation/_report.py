"""A model's figures on labelled rows, as a table and as JSON."""

import math
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import average_precision_score

from .._utils.labels import Labels, sorted_order
from .._utils.messages import printable
from .._utils.values import object_array
from ..kernels._structures import Array, Flags
from ._predictions import RowPredictions

_NAME_WIDTH = 40  # so that a class's line fits a wide terminal


@dataclass(frozen=True)
class ClassFigures:
    count: int
    precision: float
    recall: float
    missed: float
    error: float
    average_precision: float


@dataclass(frozen=True)
class Confusion:
    label: Any
    guess: Any
    count: int


@dataclass(frozen=True)
class TargetFigures:
    max_error: float
    coverage: float
    error: float
    error_interval: tuple[float, float]


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """What `evaluate` finds. It prints as tables. A share of no rows is NaN.

    An answer is a guess that the model trusts.

    Attributes
    ----------
    n_rows : int
        The labelled rows that were scored.
    accuracy : float
        The share of best guesses that are right, trusted or not.
    coverage, error : float
        The share of rows that are answered, and the share of answers that are wrong.
    error_interval : tuple of float
        Wilson's 95% interval for the error.
    classes : dict
        From a class to its figures. ``count`` is its rows. ``precision`` and ``recall`` are those
        of the best guesses. ``missed`` is the share of its rows that are answered as something
        else, which `max_miss` limits. ``error`` is the share of its answers that are wrong, which
        `max_class_error` limits. ``average_precision`` tells how well its probability ranks its
        rows first. A row with several labels counts under the one guessed, or else its first.
    confusions : tuple
        The ten commonest wrong guesses, each with its ``label``, ``guess`` and ``count``.
    targets : tuple
        For each of several values of ``max_error``, with the model's other targets as they are,
        the ``coverage``, ``error`` and ``error_interval``.
    reasons : dict
        From a reason for abstaining to its number of rows.
    n_left_out : int
        The labelled nodes that were not scored, because the model knew their labels.
    n_learned : int
        The scored rows that the model seems to have been fitted on.

    Examples
    --------
    >>> from cautious import TextClassifier, evaluation
    >>> model = TextClassifier().fit(["late parcel", "wrong bill"], ["delivery", "billing"])
    >>> report = evaluation.evaluate(model, ["my parcel", "this bill"], ["delivery", "billing"])
    >>> print(report)  # doctest: +ELLIPSIS
    Accuracy: 100.0% of 2 rows, against 50.0% for always guessing the largest class, billing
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

    def to_dict(self) -> dict[str, Any]:
        """The attributes as strict JSON data, with None for NaN.

        ``classes`` becomes a list, each entry with its ``label``, so that a number stays a number.
        """
        classes = [{"label": name, **asdict(own)} for name, own in self.classes.items()]
        data: dict[str, Any] = strict(asdict(self) | {"classes": classes})
        return data

    def __repr__(self) -> str:
        lines = [f"Accuracy: {self.accuracy:.1%} of {self.n_rows:,} rows, {baseline(self)}"]
        if self.n_left_out:
            lines.append(f"  leaving out {self.n_left_out:,} nodes whose labels the model knows")
        if self.n_learned:
            lines.append(f"  the model has learned {self.n_learned:,} of those rows")
        lines += [
            f"Answered: {answered(self)}",
            *reason_lines(self.reasons),
            "",
            *class_table(self),
        ]
        if self.confusions:
            rows = [
                (name_cell(c.label), name_cell(c.guess), f"{c.count:,}") for c in self.confusions
            ]
            lines += ["", "Commonest confusions:", *text_table(("label", "guess", "rows"), rows, 2)]
        if self.targets:
            figures = [
                (f"{100 * t.max_error:g}%", percent(t.coverage), percent(t.error), _interval(t))
                for t in self.targets
            ]
            header = "max error", "answered", "wrong", "95% interval"
            lines += ["", "At each error target:", *text_table(header, figures, 0)]
        return "\n".join(lines)


def baseline(report: Report) -> str:
    name, largest = max(report.classes.items(), key=lambda item: item[1].count)
    share = largest.count / report.n_rows
    return f"against {share:.1%} for always guessing the largest class, {name_cell(name)}"


def answered(report: Report) -> str:
    wrong = f", of which {report.error:.1%} wrong (95% interval {_interval(report)})"
    return f"{report.coverage:.1%}{wrong if report.coverage else ''}"


def reason_lines(reasons: Mapping[str, int]) -> list[str]:
    counts = ", ".join(f"{n:,} {reason}" for reason, n in reasons.items())
    return [f"  reasons for abstaining: {counts}"] if reasons else []


def class_table(report: Report) -> list[str]:
    """It has average precision only where the probabilities were kept."""
    columns = {"precision": "precision", "recall": "recall", "missed": "missed", "wrong": "error"}
    if any(own.average_precision >= 0 for own in report.classes.values()):
        columns["average precision"] = "average_precision"
    rows = [
        (
            name_cell(name),
            *(percent(getattr(own, c), 0) for c in columns.values()),
            f"{own.count:,}",
        )
        for name, own in report.classes.items()
    ]
    return [
        *text_table(("class", *columns, "rows"), rows, 1),
        "  missed: of its rows, answered as another class; wrong: of the answers that name it",
    ]


def strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: strict(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(strict, value)]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def name_cell(label: Any) -> str:
    return printable(label, _NAME_WIDTH)


def percent(share: float, digits: int = 1) -> str:
    return "-" if math.isnan(share) else f"{share:.{digits}%}"


def _interval(figures: Report | TargetFigures) -> str:
    return " to ".join(map(percent, figures.error_interval)) if figures.coverage else "-"


def _width(text: str) -> int:
    """In a terminal, where a Chinese character takes two cells and a combining mark none."""
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.category(c) == "Mn" for c in text)


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]], n_names: int) -> list[str]:
    """The first columns are names, set to the left, and the others figures."""
    widths = [max(map(_width, column)) for column in zip(header, *rows, strict=True)]

    def padded(place: int, text: str) -> str:
        gap = " " * (widths[place] - _width(text))
        return f"  {text}{gap}" if place < n_names else f"  {gap}{text}"

    return ["".join(padded(*cell) for cell in enumerate(row)) for row in (header, *rows)]


_MOST_CONFUSIONS = 10  # as many as a person will look into


def score(predictions: RowPredictions, truth: Labels) -> Report:
    """Over the labelled rows, of which there must be some."""
    rows = np.flatnonzero(truth.counts)
    is_right, guessed = predictions.are_right(truth)[rows], predictions.labels[rows]
    # Of several labels, a row counts under the one that was guessed, or else the first.
    first = object_array(truth.names)[truth.codes[truth.indptr[rows]]]
    given, reasons = np.where(is_right, guessed, first), predictions.reasons[rows]
    is_answer = np.array([reason is None for reason in reasons])
    classes = _by_class(
        given, guessed, is_right, is_answer, _average_precisions(predictions, truth)
    )
    mistakes = Counter(zip(given[~is_right], guessed[~is_right], strict=True))
    return Report(
        n_rows=len(rows),
        accuracy=float(is_right.mean()),
        **_answers(is_right, is_answer),
        classes=classes,
        confusions=tuple(Confusion(*pair, n) for pair, n in mistakes.most_common(_MOST_CONFUSIONS)),
        targets=tuple(
            TargetFigures(target, **_answers(is_right, ~abstained[rows]))
            for target, abstained in sorted(predictions.abstained_at.items())
        ),
        reasons=dict(Counter(reasons[~is_answer]).most_common()),
    )


def _share(part: int, whole: int) -> float:
    return part / whole if whole else math.nan


def _answers(is_right: Flags, is_answer: Flags) -> dict[str, Any]:
    n, n_wrong = int(is_answer.sum()), int((is_answer & ~is_right).sum())
    low, high = binomtest(n_wrong, n).proportion_ci(method="wilson") if n else (0, 1)
    interval = float(low), float(high)
    return {"coverage": n / len(is_right), "error": _share(n_wrong, n), "error_interval": interval}


def _by_class(
    given: Array, guessed: Array, is_right: Flags, is_answer: Flags, precisions: dict[Any, float]
) -> dict[Any, ClassFigures]:
    is_wrong_answer = is_answer & ~is_right
    sizes, found, missed = map(Counter, (given, given[is_right], given[is_wrong_answer]))
    named, answers, wrong = map(Counter, (guessed, guessed[is_answer], guessed[is_wrong_answer]))
    names = [name for name in sizes | named if name is not None]
    return {
        name: ClassFigures(
            count=sizes[name],
            precision=_share(found[name], named[name]),
            recall=_share(found[name], sizes[name]),
            missed=_share(missed[name], sizes[name]),
            error=_share(wrong[name], answers[name]),
            average_precision=precisions.get(name, math.nan),
        )
        for name in object_array(names)[sorted_order(names)]
    }


def _average_precisions(predictions: RowPredictions, truth: Labels) -> dict[Any, float]:
    found, is_labelled = {}, truth.counts > 0
    for column, code in enumerate(truth.code_of(object_array(predictions.classes)).tolist()):
        if (has_it := truth.include(np.full(len(truth), code))[is_labelled]).any():
            precision = average_precision_score(has_it, predictions.scores[is_labelled, column])
            found[predictions.classes[column]] = float(precision)
    return found
