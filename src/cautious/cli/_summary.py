"""What a command says about its own accuracy."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._io.outputs import Results
from .._io.table import quoted
from .._utils.labels import Labels
from .._utils.messages import printable
from .._utils.values import object_array
from ..evaluation import Report
from ..evaluation._predictions import RowPredictions
from ..evaluation._report import answered, baseline, class_table, reason_lines, score
from ._graph_files import Linked
from ._targets import as_option

FEWEST_CHECKS = 10
_FEWEST_OF_A_CLASS = 5  # checks, below which a class may be mostly missed by chance
_MUCH = 1 / 3  # of a class: missing this much, and more than is found, is losing it


class Check(NamedTuple):
    """A guess for a labelled row, made without its label."""

    labels: tuple[Any, ...]
    guess: Any
    confidence: float
    abstained: bool = False

    @property
    def is_right(self) -> bool:
        return self.guess in self.labels


def accuracy(checks: Sequence[Check]) -> float:
    return sum(check.is_right for check in checks) / len(checks)


def describe_rows(results: Results) -> str:
    line = f"Rows: {results.n_given:,} labelled, {results.n_guessed:,} filled in"
    if results.n_guessed:
        share = results.n_abstained / results.n_guessed
        line += f"; abstained on {results.n_abstained:,} of those ({share:.1%})"
    return line


def describe_reasons(results: Results) -> list[str]:
    return reason_lines(dict(results.reasons.most_common()))


def describe_graph(linked: Linked) -> list[str]:
    return [*describe_columns(linked.uses, linked.unused), *linked.notes]


def describe_columns(uses: Mapping[str, str], unused: Sequence[str] = ()) -> list[str]:
    groups = defaultdict(list)
    for name, use in uses.items():
        groups[use].append(name)
    if unused:
        groups["not used, in the links file"] = list(unused)
    lines = ["Columns:" if groups else "Columns: no attributes"]
    for use, names in groups.items():
        more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
        lines.append(f"  {use}: {', '.join(printable(name, 30) for name in names[:12])}{more}")
    return lines


def report_of(checks: Sequence[Check]) -> Report:
    labels, guesses, _, abstained = zip(*checks, strict=True)
    reasons = np.where(abstained, np.array("unsure", object), np.array(None))
    said = RowPredictions(object_array(guesses), reasons, [], np.zeros((len(checks), 0)))
    return score(said, Labels.of_rows(labels))


def describe_checks(checks: Sequence[Check], method: str, model: Any) -> list[str]:
    if len(checks) < FEWEST_CHECKS:
        return [f"Accuracy is not estimated: that takes {FEWEST_CHECKS} labelled rows to check on"]
    report = report_of(checks)
    return [
        f"Estimated accuracy: {report.accuracy:.1%}, {baseline(report)}",
        f"  from {len(checks):,} labelled rows, {method}",
        *[f"  answered: {answered(report)}"] * (report.coverage < 1),
        *class_table(report),
        *describe_misses(report, model),
    ]


def describe_lessons(checks: Sequence[Check], loaded: str, model: Any) -> list[str]:
    """A loaded model learns as it goes, from rows that may be picked, or that it already knows."""
    if not checks:
        return []
    n, is_picked = len(checks), accuracy(checks) < 0.5
    lines = [f"While learning {n:,} labelled rows, it guessed {accuracy(checks):.1%} of them right"]
    if is_picked:
        lines.append("  that is as expected if they are corrections of its mistakes")
    elif n >= FEWEST_CHECKS:
        lines += [*class_table(report := report_of(checks)), *describe_misses(report, model)]
    return [*lines, *not_as_saved(loaded)]


def not_as_saved(loaded: str) -> list[str]:
    return [
        "This is not the accuracy of the model as saved. For that, take labelled rows that it has",
        f"  not learned, and run: cautious evaluate FILE --load {shlex.quote(loaded)}",
    ]


def describe_misses(report: Report, model: Any) -> list[str]:
    """An error target can be met while a small class is lost, so point to the target for that."""
    limited = getattr(model, "max_miss", 1) or {}
    if not isinstance(limited, dict):  # every class has a limit, or the model can have none
        return []
    classes = model.classes_.tolist() if model.__sklearn_is_fitted__() else report.classes
    largest = max(own.count for own in report.classes.values())
    lost = {
        name: own
        for name, own in report.classes.items()
        if _FEWEST_OF_A_CLASS <= own.count <= largest / 2
        if own.missed > max(own.recall, _MUCH)
        if name not in limited and name in classes
    }
    if not lost:
        return []
    name = max(lost, key=lambda name: lost[name].missed * lost[name].count)
    others = f", as is much of {len(lost) - 1:,} more" * (len(lost) > 1)
    return [
        f"{lost[name].missed:.0%} of the small class {quoted(str(name))} is answered as "
        f"something else{others}",
        f"  to limit that, give a target such as {as_option('max_miss', 0.1, name)}",
    ]
