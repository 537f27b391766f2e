"""The result of a backtest, and its text for a terminal or a page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any

from .._utils.messages import printable
from ..selective._targets import Targets
from ._period_scores import TOP_SIZES, Period
from ._report import (
    Section,
    TargetCheck,
    answered_line,
    baseline_line,
    class_section,
    interval_cell,
    name_cell,
    percent,
    reason_lines,
    target_section,
)

#: Before a figure that is over its target. It is doubled if chance does not explain the excess.
MARK = "*"
_MARK_KEY = f"{MARK} over its target; {MARK}{MARK} by more than chance explains"
_TOTAL = "total"
_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
_SUBJECTS = {
    "max_error": "of the answers are wrong",
    "max_class_error": "of the answers that name {} are wrong",
    "max_miss": "of {} is missed",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Backtest(Period):
    """The result of `evaluate` with a time. It prints as tables.

    It has the attributes of `Report` and `Period`, for the rows of all the periods together. Its
    `warnings` are all those of every fit and assessment, each once, and each period has its own.

    Attributes
    ----------
    periods : tuple of Period
        In order of time.
    label_delay : float
        How long a label was taken to need, in seconds or in the unit of plain numbers.
    limits : named tuple
        The model's ``max_error``, ``max_class_error``, ``max_miss`` and ``assurance``. For a class,
        a limit of 1 is none.

    Examples
    --------
    >>> from cautious import TextClassifier, evaluation
    >>> texts, y = ["late parcel", "wrong bill"] * 30, ["delivery", "billing"] * 30
    >>> backtest = evaluation.evaluate(TextClassifier(), texts, y, time=range(60), periods=2)
    >>> [(period.start, period.n_trained, period.n_rows) for period in backtest.periods]
    [(30.0, 30, 15), (45.0, 45, 15)]
    """

    periods: tuple[Period, ...]
    label_delay: float
    limits: Targets

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as strict JSON data, with each period in the same form."""
        data = super().to_dict()
        del data["limits"]  # whose classes JSON could not have as keys; `checks` has them
        return data | {"periods": [period.to_dict() for period in self.periods]}

    def __repr__(self) -> str:
        parts = ["\n".join([f"{section.title}:", *section.lines()]) for section in sections(self)]
        return "\n\n".join(parts)


def sections(backtest: Backtest) -> list[Section]:
    """Return the parts of the report, with the findings first."""
    parts = [_overview(backtest), _verdicts(backtest), _warnings(backtest), _answers(backtest)]
    if backtest.rare:
        parts.append(_rare_class(backtest, backtest.rare.label))
    parts.append(class_section(backtest)._replace(title="Classes, in total"))
    if backtest.targets:
        parts.append(target_section(backtest)._replace(title="At each error target, in total"))
    return [part for part in parts if part.rows or part.notes]


def time_cell(moment: datetime | float, *, has_hours: bool = True) -> str:
    """Return a time as a report shows it. Midnight is shown as the date alone."""
    if not isinstance(moment, datetime):
        return f"{moment:.15g}"
    if not has_hours or moment.time() == time():
        return moment.date().isoformat()
    return moment.replace(tzinfo=None).isoformat(" ", "seconds" if moment.second else "minutes")


def span_cells(period: Period, backtest: Backtest) -> tuple[str, str]:
    """Return a period's first and last time, as dates alone if no two periods share a day."""
    starts = [later.start for later in backtest.periods[1:]] or [backtest.start]
    has_hours = any(isinstance(start, datetime) and start.time() != time() for start in starts)
    return time_cell(period.start, has_hours=has_hours), time_cell(period.end, has_hours=has_hours)


def _counted(count: float, noun: str) -> str:
    return f"{count:,.15g} {noun}{'' if count == 1 else 's'}"


def _numbered(backtest: Backtest) -> list[tuple[str, Period]]:
    """Return the rows of a table by period: each period under its number, and then the total."""
    periods = [(str(number), period) for number, period in enumerate(backtest.periods, 1)]
    return [*periods, (_TOTAL, backtest)]


def _in_periods(numbers: Sequence[int]) -> str:
    return f"in period{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers))}"


# The findings


def _overview(backtest: Backtest) -> Section:
    start, end = span_cells(backtest, backtest)
    zone = " UTC" if getattr(backtest.start, "tzinfo", None) else ""
    n_periods = _counted(len(backtest.periods), "period")
    lines = [f"{_counted(backtest.n_rows, 'row')} from {start} to {end}{zone}, in {n_periods}"]
    if backtest.periods[0].n_trained is None:
        lines.append("Every period was scored by the model as it is, without fitting it again")
    else:
        lines += ["Each period was scored by a model fitted on earlier rows", _delay_line(backtest)]
    if backtest.n_unlabelled:
        lines.append(
            f"{_counted(backtest.n_unlabelled, 'more row')} had no label, so the figures hold only "
            "if the labelled rows are typical"
        )
    if backtest.n_presumed:
        lines += [
            f"{_counted(backtest.n_presumed, 'blank row')} counted as the class that rest names, "
            "so accuracy and errors are not measured",
            "A case that was found but not known counts as a false alarm, so precision is too low",
            "The share missed holds if the known cases are typical of all cases",
            "Blank rows after the last label were not scored",
        ]
    else:
        lines += [
            f"Accuracy: {backtest.accuracy:.1%}, {baseline_line(backtest)}",
            f"Answered: {answered_line(backtest)}",
        ]
    return Section("Backtest", notes=lines)


def _delay_line(backtest: Backtest) -> str:
    delay = backtest.label_delay
    if not delay:
        return "Every label was taken to be known at once; if labels come late, give a label delay"
    length = f"{delay:.15g}"
    if isinstance(backtest.start, datetime):
        unit = next((unit for unit, seconds in _UNITS.items() if delay % seconds == 0), "second")
        length = _counted(delay / _UNITS[unit], unit)
    return f"A label was taken to be known {length} after its row"


def _verdicts(backtest: Backtest) -> Section:
    """Say of each target whether it was met in total, and in which periods it was not."""
    lines = []
    for total in backtest.checks:
        checks = {
            number: check
            for number, period in enumerate(backtest.periods, 1)
            if (check := period.check_of(total.target, total.label))
        }
        subject = _SUBJECTS[total.target].format(name_cell(total.label))
        lines += [
            f"At most {100 * total.limit:g}% {subject} ({total.target})",
            f"  in total: {_verdict(total)}",
        ]
        over = {number: check for number, check in checks.items() if check.is_over}
        lines += [f"  in period {number}: {_verdict(check)}" for number, check in over.items()]
        if met := [number for number in checks if number not in over]:
            lines.append(f"  {_in_periods(met)}: met")
        if empty := [n for n in range(1, len(backtest.periods) + 1) if n not in checks]:
            absent = "rows of that class" if total.target == "max_miss" else "answers to check"
            lines.append(f"  {_in_periods(empty)}: no {absent}")
    return Section("Targets", notes=lines + _unmeasured_lines(backtest))


def _verdict(check: TargetCheck) -> str:
    figures = f"at {check.observed:.1%} (interval {interval_cell(check.interval)})"
    if check.is_missed:
        return f"MISSED by more than chance explains, {figures}"
    return (
        f"missed, though chance may explain it, {figures}" if check.is_over else f"met, {figures}"
    )


def _unmeasured_lines(backtest: Backtest) -> list[str]:
    """Name each target that has no check, so that silence is not read as success."""
    checked = {(check.target, check.label) for check in backtest.checks}
    wanted = [] if backtest.limits.max_error is None else [("max_error", None)]
    for target in ("max_class_error", "max_miss"):
        limits = getattr(backtest.limits, target)
        if isinstance(limits, dict):
            wanted += [(target, label) for label, limit in limits.items() if limit < 1]
        elif limits < 1 and all(name != target for name, _ in checked):
            wanted.append((target, None))

    lines = []
    for target, label in wanted:
        if (target, label) in checked:
            continue
        if target == "max_miss":
            cause = "no row that was scored is known to have that class"
        elif backtest.n_presumed:
            cause = "the classes of the blank rows are not known"
        else:
            cause = "there were no answers to check"
        of_class = "" if label is None else f" for {name_cell(label)}"
        lines.append(f"{target}{of_class} was not measured, as {cause}")
    return lines


def _warnings(backtest: Backtest) -> Section:
    lines = []
    for message in backtest.warnings:
        numbers = [n for n, period in enumerate(backtest.periods, 1) if message in period.warnings]
        place = f"{_in_periods(numbers).capitalize()}: " if numbers else ""
        lines.append(place + printable(message))
    return Section("Warnings", notes=lines)


# The tables by period


def _marked(share: float, period: Period, target: str, label: Any = None) -> str:
    """Return a share, with the mark of its target's check in that period."""
    check = period.check_of(target, label)
    if check is None or not check.is_over:
        return percent(share)
    return f"{MARK * (2 if check.is_missed else 1)} {percent(share)}"


def _mark_key(rows: Sequence[Sequence[str]]) -> list[str]:
    return [_MARK_KEY] if any(cell.startswith(MARK) for row in rows for cell in row) else []


def _answers(backtest: Backtest) -> Section:
    header = ["period", "from", "to", "trained on", "rows", "answered"]
    if not backtest.n_presumed:
        header += ["wrong", "95% interval"]
    rows = []
    for name, period in _numbered(backtest):
        cells = [
            name,
            *span_cells(period, backtest),
            "-" if period.n_trained is None else f"{period.n_trained:,}",
            f"{period.n_rows:,}",
            percent(period.coverage),
            _marked(period.error, period, "max_error"),
            "-" if math.isnan(period.error) else interval_cell(period.error_interval),
        ]
        rows.append(cells[: len(header)])
    notes = [*_mark_key(rows), *map(str.strip, reason_lines(backtest.reasons))]
    notes.append(
        "intervals treat rows as independent, so they are too narrow if cases come in bursts"
    )
    return Section("Answers by period", header, rows, notes, n_names=3)


def _rare_class(backtest: Backtest, label: Any) -> Section:
    fewest_rows = min(period.n_rows for period in backtest.periods)
    sizes = [size for size in TOP_SIZES if size <= fewest_rows]
    header = ["period", "cases", "reviewed", "missed", "95% interval", "AP", "AUC"]
    header += [f"top {size:,}" for size in sizes]
    rows = [
        [
            name,
            f"{rare.count:,}",
            percent(rare.reviewed),
            _marked(rare.missed, period, "max_miss", label),
            interval_cell(rare.missed_interval) if rare.count else "-",
            percent(rare.average_precision),
            percent(rare.auc),
            *(percent(rare.precision_at[size], 0) for size in sizes),
        ]
        for name, period in _numbered(backtest)
        if (rare := period.rare)
    ]
    notes = [
        *_mark_key(rows),
        "reviewed: of all rows, flagged as it or abstained on; missed: of its cases, not reviewed",
        "AP: average precision, for which a random order scores the class's share of the rows",
    ]
    if sizes:
        notes.append(
            "top k: precision at k, the share of cases among each period's k likeliest rows"
        )
    return Section(f"The class {name_cell(label)} by period", header, rows, notes)
