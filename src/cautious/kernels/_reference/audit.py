"""How past guesses turned out, and so which to trust.

Every guess whose label was asked for is recorded by its grade of confidence, answered or not, with
a weight of one over the chance of asking. The cut is worked out afresh from that record, so no
bad spell can push it somewhere that it cannot come back from.

A document that was learned before is easy, and says nothing of new ones, so repeats have a record
of their own. A repeat is trusted if either record supports it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._lexicon import GRADES
from .._structures import Flags, Floats
from .blend import octaves

KEPT, RECENT, LATEST = 0.9995, 0.999, 0.997  # what each new entry leaves of the older ones
ALARM = 9.0  # a log likelihood ratio
PRIOR, FEWEST = 100.0, 15.0  # no cut is trusted on fewer labels than FEWEST
KINDS = "new", "repeat"
RECORD = "checked", "wrong", "squares"
#: The uncertainty in the middle of each grade.
STATED = np.array([(1 - (g % 12 + 0.5) / 24) / 2 ** (g // 12) for g in range(GRADES)])


class Outcome(NamedTuple):
    """A guess whose label has come."""

    weight: float
    uncertainty: float
    is_wrong: bool
    was_answered: bool


def grade(uncertainty: Any) -> Any:
    """Twelve grades for each halving of the uncertainty."""
    return np.clip(12 * octaves(1.0, uncertainty + 2.0**-60), 0, GRADES - 1).astype(np.int64)


def _add(record: Any, name: str, kept: float, amount: float = 0.0) -> None:
    old = record[name]
    record[name] = old * kept * (old > 1e-9) + amount


def note(audit: Any, is_repeat: bool, uncertainty: float) -> None:
    """Count a guess among the latest, labelled or not."""
    _add(audit[KINDS[is_repeat]], "latest", LATEST)
    audit[KINDS[is_repeat]]["latest"][grade(uncertainty)] += 1


def trusts(audit: Any, is_repeat: bool, uncertainty: float, max_error: float) -> bool:
    cut = min(lowest_trusted(audit[kind], max_error) for kind in KINDS[: 1 + is_repeat])
    return bool(grade(uncertainty) >= cut)


def trusts_all(audit: Any, is_repeat: Flags, uncertainty: Floats, max_error: float) -> Flags:
    """As if a batch were all among the latest guesses. The audit is not changed."""
    grades, cuts = grade(uncertainty), []
    for kind, rows in zip(KINDS, (~is_repeat, is_repeat), strict=True):
        scratch = np.array(audit[kind])
        scratch["latest"] += np.bincount(grades[rows], minlength=GRADES)
        cuts.append(lowest_trusted(scratch, max_error))
    return grades >= np.where(is_repeat, min(cuts), cuts[0])


def lowest_trusted(record: Any, max_error: float) -> int:
    """The lowest grade at which a cut would meet the target, or `GRADES`.

    Above a cut, take the recorded error, with one more mistake and half a standard deviation, and
    with `PRIOR` guesses at the error that the model stated. The record is older than the latest
    guesses, so scale that by how the stated error has moved since. The stated error must itself
    meet the target, or a lucky run of labels would win trust for guesses known to be poor.
    """

    def above(values: Any) -> Any:
        return values[::-1].cumsum()[::-1]

    checked, wrong, squares, latest = (above(record[name]) for name in (*RECORD, "latest"))
    then, now = above(record["checked"] * STATED), above(record["latest"] * STATED)
    with np.errstate(divide="ignore", invalid="ignore"):  # an empty record gives NaN, and fails
        one, stated, floor = squares / checked, then / checked, 0.2 * max_error
        mistakes = wrong + one + 0.5 * np.sqrt(one * wrong) + PRIOR * stated
        drift = np.maximum((now / latest + floor) / (stated + floor), 0.6)
        holds = mistakes / (checked + one + PRIOR) * drift <= max_error
    holds &= (checked >= FEWEST * one) & (now <= max_error * latest)
    return int(np.flatnonzero(holds).min(initial=GRADES))


def tally_decision(audit: Any, is_answered: bool) -> None:
    for tally, kept in ((audit["ever"], 1.0), (audit["recent"], RECENT)):
        _add(tally, "decided", kept, 1)
        _add(tally, "answered", kept, is_answered)


def _sounds(audit: Any, alarm: str, usual: float, other: float, wrong: bool, share: float) -> bool:
    """One step of Page's cumulative sum, for the error rate `other` against `usual`."""
    ratio = other / usual if wrong else (1 - other) / (1 - usual)
    total = float(audit[alarm]) + share * math.log(ratio)
    audit[alarm] = total if 0 <= total <= ALARM else 0
    return total > ALARM


def record(
    audit: Any, is_repeat: bool, outcome: Outcome, max_error: float, audit_rate: float
) -> bool:
    """Record an outcome, and say whether the stream seems to have changed.

    Three alarms watch for guesses that are worse or better than the model stated, and for answers
    that miss the target. A change for the worse wipes the record: trust has to be earned again.
    """
    weight, uncertainty, is_wrong, was_answered = outcome
    stated, low = 0.02 + 0.96 * uncertainty, 0.0001 + 0.96 * uncertainty
    is_worse = _sounds(audit, "worse", stated, 0.25 + 0.75 * stated, is_wrong, 1)
    is_better = _sounds(audit, "better", low, 0.25 * low, is_wrong, 1)
    if was_answered:
        for tally, kept in ((audit["ever"], 1.0), (audit["recent"], RECENT)):
            _add(tally, "checked", kept, weight)
            _add(tally, "wrong", kept, weight * is_wrong)
            _add(tally, "checked_squares", kept * kept, weight * weight)
            _add(tally, "wrong_squares", kept * kept, weight * weight * is_wrong)
        if 0 < max_error < 1:  # doubtful answers are checked more often, so each counts for less
            other, share = 0.15 + 0.85 * max_error, min(weight * audit_rate, 1)
            is_worse |= _sounds(audit, "over", max_error, other, is_wrong, share)
    for name, amount in zip(RECORD, (weight, weight * is_wrong, weight * weight), strict=True):
        if is_worse:
            audit["new"][name] = audit["repeat"][name] = 0
        _add(audit[KINDS[is_repeat]], name, KEPT)
        audit[KINDS[is_repeat]][name][grade(uncertainty)] += amount
    return is_worse or is_better
