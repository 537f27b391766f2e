"""What a model says of many rows that it judges together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.labels import label_array, sorted_order
from .._base.values import object_array
from .._base.warn import warn
from ..kernels._cuts import NOTHING, REASONS, TRUSTED, Cuts
from ..kernels._structures import Array, Flags, Floats
from .risk import ceilings


@dataclass(frozen=True, kw_only=True, eq=False)
class Assessment:
    """The result of `assess`, as arrays with one entry for each row.

    Attributes
    ----------
    labels : array
        The best guesses, trusted or not, as from `predict`.
    confidence : array of float
        The probability of each.
    probabilities : array of (rows, classes)
        In the order of the model's `classes_`.
    abstained : array of bool
        True where the guess is not to be trusted.
    reasons : array of object
        None, or why it abstained: "untrained", "no_evidence", "unfamiliar", "unsure" or
        "class_target".
    doubtful : array of (rows, classes), or None
        For a `TextTagger`, True where the yes or no to a tag is not to be trusted.
    """

    labels: Array
    confidence: Floats
    probabilities: Floats
    abstained: Flags
    reasons: Array
    doubtful: Flags | None = None

    def __len__(self) -> int:
        return len(self.labels)


def assessment(
    classes: Sequence[Any], best: Array, probabilities: Floats, reasons: Array
) -> Assessment:
    """The arguments go by class numbers, and `reasons` is from `Cuts.reasons`."""
    return Assessment(
        labels=label_array(classes)[best],
        confidence=probabilities[np.arange(len(best)), best],
        probabilities=probabilities[:, sorted_order(classes)],
        abstained=reasons != TRUSTED,
        reasons=object_array(REASONS)[reasons],
    )


def warn_if_unshown(cuts: Cuts, classes: Sequence[Any]) -> None:
    """One class with too few checks keeps every other from being answered, which would puzzle."""
    for k in np.flatnonzero(cuts.ceilings == 0)[:1]:
        warn(
            f"too few labels of {classes[k]!r} have been checked to show that max_miss holds, "
            "so no other class is trusted; label more of it, or raise max_miss"
        )
    if len(cuts.by_class) > 1 and (cuts.by_class[:-1] == NOTHING).all():
        warn("too few labels have been checked to show max_class_error for any class")


def _are_too_few(checks: Array, coverage: float) -> bool:
    return coverage < 1 and len(checks) * (1 - coverage) < coverage


def shortlist_rule(checks: Array, coverage: float, z: float) -> tuple[float, float]:
    """The probability from which a class is listed, and the least that a list adds up to."""
    if _are_too_few(checks, coverage):
        return np.inf, coverage
    groups, limit = np.zeros(len(checks), np.intp), np.array([1 - coverage])
    (least,) = ceilings(checks, groups, checks["is_wrong"] > 0, limit, z)
    # Where no class stands out, a list of one would look sure. So it is at least an even bet.
    return float(least), min(coverage, 0.5)


def shortlists(
    classes: Sequence[Any], probabilities: Floats, checks: Array, coverage: float, z: float
) -> list[list[Any]]:
    """Each row's best class, and those as likely as the true class was in most checked mistakes."""
    least, total = shortlist_rule(checks, coverage, z)
    if _are_too_few(checks, coverage):
        warn(
            f"{len(checks):,} checked labels are too few to show a coverage of {coverage:g}, "
            "so the shortlists rest on the model's own probabilities"
        )
    order = np.argsort(-probabilities, axis=1, kind="stable")
    ranked = np.take_along_axis(probabilities, order, axis=1)
    is_listed = (ranked >= least) | (ranked.cumsum(axis=1) - ranked < total)
    lengths = np.maximum((is_listed & (ranked > 0)).sum(axis=1), 1).tolist()
    return [[classes[k] for k in row[:n].tolist()] for row, n in zip(order, lengths, strict=True)]
