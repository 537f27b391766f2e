"""The figures for one period of a backtest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from .._utils.labels import Labels
from .._utils.values import object_array
from ..kernels._structures import Flags, Floats, Int64s
from ._predictions import RowPredictions
from ._report import ClassFigures, Report, TargetCheck, share_interval, share_of

#: The lengths of a review list at which the precision is measured.
TOP_SIZES = 10, 100, 1000


@dataclass(frozen=True, kw_only=True)
class RareFigures:
    """`Period.rare`: how well the rare class was found."""

    label: Any
    count: int
    reviewed: float
    missed: float
    missed_interval: tuple[float, float]
    average_precision: float
    auc: float
    precision_at: dict[int, float]


@dataclass(frozen=True, kw_only=True, repr=False)
class Period(Report):
    """A `Report` on the rows of one period of a `Backtest`.

    Attributes
    ----------
    start, end : datetime or float
        When the period starts, and the time of its last row that was scored.
    n_trained : int or None
        The labels that its model was fitted on. It is None for a model that was scored as it is.
    n_unlabelled : int
        Its rows that had no label, and so are in no figure.
    n_presumed : int
        The blank rows among `n_rows`, which were counted as the model's `rest`. If there are any,
        the accuracy and the errors are NaN.
    checks : tuple
        Each of the model's targets that could be measured. An entry has the ``target``, ``label``,
        ``limit`` and share ``observed``, as in `missed_targets`, and that share's ``interval``.
        ``is_over`` says that the share is above the limit, and ``is_missed`` that the whole
        interval is.
    rare : object or None
        For the rare class, its ``label`` and ``count``; ``reviewed``, the share of all rows that
        were not answered as another class; ``missed``, the share of its rows that were, with the
        95% ``missed_interval``; the ``average_precision`` and ``auc`` of its probability; and
        ``precision_at``, from 10, 100 and 1,000 to its share of that many likeliest rows.
    """

    start: datetime | float
    end: datetime | float
    n_trained: int | None
    n_unlabelled: int
    n_presumed: int
    checks: tuple[TargetCheck, ...]
    rare: RareFigures | None

    def check_of(self, target: str, label: Any = None) -> TargetCheck | None:
        """Return the entry of `checks` for a target, such as "max_miss" for a class, or None."""
        return next((c for c in self.checks if (c.target, c.label) == (target, label)), None)

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as strict JSON data, as `Report` does. Dates are in ISO 8601."""
        data = super().to_dict()
        for name in ("start", "end"):
            if isinstance(moment := getattr(self, name), datetime):
                data[name] = moment.isoformat()
        if self.rare:
            shares = data["rare"]["precision_at"]
            data["rare"]["precision_at"] = {str(size): share for size, share in shares.items()}
        return data


def without_errors(report: Report, rest: Any) -> Report:
    """Return a report without the figures that rest on blank rows truly being of class `rest`."""
    classes = {name: replace(figures, error=math.nan) for name, figures in report.classes.items()}
    if rest in classes:
        classes[rest] = ClassFigures(classes[rest].count, *[math.nan] * 5)
    return replace(
        report,
        accuracy=math.nan,
        error=math.nan,
        error_interval=(0.0, 1.0),
        classes=classes,
        confusions=(),
        targets=(),
    )


def rare_figures(
    label: Any,
    report: Report,
    predictions: RowPredictions,
    truth: Labels,
    periods: Sequence[Int64s],
) -> RareFigures:
    """Return the figures of one class over some periods, each given as its labelled rows.

    The precision at k is that of reviewing k rows in every period.
    """
    rows = np.concatenate(periods)
    code = truth.code_of(object_array([label]))
    is_member = truth.include(code.repeat(len(truth)))
    scores = predictions.scores[:, predictions.classes.index(label)]
    answers = zip(predictions.labels[rows], predictions.reasons[rows], strict=True)
    n_cleared = sum(reason is None and answer != label for answer, reason in answers)

    figures = report.classes.get(label)
    count = figures.count if figures else 0
    n_missed = round(figures.missed * count) if figures and count else 0
    has_both = 0 < is_member[rows].sum() < len(rows)
    return RareFigures(
        label=label,
        count=count,
        reviewed=1 - n_cleared / len(rows),
        missed=share_of(n_missed, count),
        missed_interval=share_interval(n_missed, count),
        average_precision=figures.average_precision if figures else math.nan,
        auc=float(roc_auc_score(is_member[rows], scores[rows])) if has_both else math.nan,
        precision_at={
            size: float(np.mean([precision_at(size, scores[p], is_member[p]) for p in periods]))
            for size in TOP_SIZES
        },
    )


def precision_at(size: int, scores: Floats, is_member: Flags) -> float:
    """Return the share of members among the `size` highest scores, or NaN if there are fewer.

    Rows that tie for the last places count by their mean, so the order of the rows has no effect.

    >>> precision_at(2, np.array([0.9, 0.5, 0.5]), np.array([True, True, False]))
    0.75
    """
    if len(scores) < size:
        return math.nan
    lowest = np.partition(scores, -size)[-size]
    is_above = scores > lowest
    n_from_ties = (size - is_above.sum()) * is_member[scores == lowest].mean()
    return float((is_member[is_above].sum() + n_from_ties) / size)
