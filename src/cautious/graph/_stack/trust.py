"""Which guesses to trust: the held-out labels as evidence, weighed as the asked nodes have them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from ..._base.warn import warn
from ..._selective.assessment import shortlists, warn_if_unshown
from ..._selective.cuts import ENOUGH_ROWS, Evidence, find_cuts
from ..._selective.records import records
from ..._selective.targets import Targets
from ..._selective.weighing import balancing_weights, differences, has_longer_tail
from ...kernels._cuts import CHECK, GUESS, NO_EVIDENCE, TRUSTED
from ...kernels._structures import Array, Flags, Floats, Int64s
from .inference import Inferred, Stacked, Variant
from .traits import DEGREE, HAS_GROUNDS, LABELLED, NEARNESS, REACH, is_out_of_reach

_UNLIKE = 0.5  # standard deviations that no weighing removes: Cohen's medium difference
_COMPARED = {DEGREE: "links", LABELLED: "labelled neighbours"}
_SUREST = 1 - 1e-4  # log odds beyond this tell nothing more
_NEARNESS = 2.0  # against the log odds, both standardised: it tells an unknown class better
_IMPROVEMENT = 0.15  # in standard deviations of familiarity: a fold lacks a fifth of the labels
_NONE = np.zeros(0), np.zeros(0)  # traffic that shows no strangers


class _Part(NamedTuple):
    """The unlabelled nodes that one blend guessed, and the evidence on them."""

    at: Int64s  # positions among those asked about
    familiarity: Floats
    evidence: Evidence


def reasons_of(
    stacked: Stacked, found: Inferred, rows: Int64s, best: Array, targets: Targets, names: list[Any]
) -> Array:
    """For each of `rows`, whose guesses are `best`, a position in REASONS."""
    is_blank = ~found.is_known & ~_has_grounds(found.traits, len(found.is_known))
    reasons = np.where(is_blank[rows], NO_EVIDENCE, TRUSTED)
    for at, familiarity, evidence in _parts(stacked, found, rows, needs_grounds=True):
        probabilities, cuts = found.probabilities[rows[at]], find_cuts(evidence, targets, names)
        warn_if_unshown(cuts, names)
        columns = {"uncertainty": 1 - probabilities.max(axis=1), "familiarity": familiarity}
        guesses = records(GUESS, len(at), guess=best[at], **columns)
        reasons[at] = cuts.reasons(guesses, probabilities)
    return reasons


def shortlists_of(
    stacked: Stacked, found: Inferred, rows: Int64s, coverage: float, z: float, names: list[Any]
) -> list[list[Any]]:
    probabilities = found.probabilities[rows]
    lists = [[names[best]] for best in probabilities.argmax(axis=1).tolist()]
    for at, _, evidence in _parts(stacked, found, rows, needs_grounds=False):
        own = shortlists(names, probabilities[at], evidence.checks, coverage, z)
        for position, labels in zip(at.tolist(), own, strict=True):
            lists[position] = labels
    return lists


def _has_grounds(traits: Array | None, n: int) -> Flags:
    return np.ones(n, bool) if traits is None else traits[:, HAS_GROUNDS] > 0


def _parts(stacked: Stacked, found: Inferred, rows: Int64s, needs_grounds: bool) -> Iterator[_Part]:
    """The asked nodes, in parts with their own checks. What holds for each holds for the whole.

    Nodes out of reach of labels are a part of their own where the held-out ones seldom were.
    """
    is_open = ~found.is_known & (
        _has_grounds(found.traits, len(found.is_known)) | (not needs_grounds)
    )
    checks, traits = checks_of(stacked.usual), stacked.usual.traits
    is_kept = _has_grounds(traits, len(checks)) | (not needs_grounds)
    parts = [(is_open, checks, traits, is_kept, [DEGREE, LABELLED])]
    if cold := stacked.cold:
        was_cold = np.zeros(len(checks), bool)
        if traits is not None:
            was_cold = is_out_of_reach(traits[:, REACH], stacked.labelled_share)
        is_cold = found.is_cold[_traffic(is_open, rows)]
        if traits is None or differences(was_cold[is_kept, None], is_cold[:, None])[0] > 0:
            parts = [
                (is_open & ~found.is_cold, checks, traits, is_kept & ~was_cold, [DEGREE, LABELLED]),
                (is_open & found.is_cold, checks_of(cold), cold.traits, is_kept, [DEGREE]),
            ]
        else:
            checks[was_cold] = checks_of(cold)[was_cold]
    for is_own, checks, traits, is_kept, compared in parts:
        if len(at := np.flatnonzero(is_own[rows])):
            checks, traffic = checks[is_kept], _traffic(is_own, rows)
            if traits is None or found.traits is None or not len(checks):
                yield _Part(at, np.zeros(len(at)), Evidence(checks, checks, checks, checks, _NONE))
                continue
            checked = np.c_[traits[is_kept], _log_odds(1 - checks["uncertainty"])]
            asked = np.c_[
                found.traits[traffic], _log_odds(found.probabilities[traffic].max(axis=1))
            ]
            evidence, familiarity = _evidence(checks, checked, asked, compared)
            yield _Part(at, familiarity[np.searchsorted(traffic, rows[at])], evidence)


def _traffic(is_open: Flags, rows: Int64s) -> Int64s:
    """The distinct open nodes that are asked about, or all if those are too few to tell."""
    asked = np.unique(rows[is_open[rows]])
    return asked if len(asked) >= ENOUGH_ROWS else np.flatnonzero(is_open)


def checks_of(held: Variant) -> Array:
    outcomes = {"is_wrong": held.wrong, "label": held.labels, "probability": held.of_label}
    if rest := held.stack.rest:
        outcomes["weight"] = rest.weights(held.labels)
    return records(
        CHECK, len(held.labels), uncertainty=1 - held.confidence, guess=held.guesses, **outcomes
    )


def _log_odds(confidence: Floats) -> Floats:
    return logit(confidence.clip(1 - _SUREST, _SUREST))


def _evidence(
    checks: Array, checked: Floats, asked: Floats, compared: list[int]
) -> tuple[Evidence, Floats]:
    """Also the traffic's familiarity. `checked` and `asked` have traits, and then log odds."""
    # Where wrong guesses are the nearer ones, the classes have no centres to be far from.
    is_wrong = checks["is_wrong"] > 0
    is_telling = differences(checked[~is_wrong], checked[is_wrong])[NEARNESS] <= 0
    scale = np.array([_NEARNESS * is_telling, 1]) / (checked[:, [NEARNESS, -1]].std(axis=0) + 1e-3)
    checks["familiarity"], familiarity = (x[:, [NEARNESS, -1]] @ scale for x in (checked, asked))
    # Strangers have few labelled neighbours and low odds, so those must not explain them away.
    typical = checks.copy()
    typical["weight"] *= balancing_weights(checked[:, [DEGREE]], asked[:, [DEGREE]])
    # Held-out guesses saw fewer labels, so surer traffic is usual, and no ground for boldness.
    columns = compared + [-1] * int(differences(checked, asked)[-1] < 0)
    checks["weight"] *= balancing_weights(checked[:, columns], asked[:, columns])
    _warn_if_unlike(differences(checked, asked, checks["weight"]), compared)

    # Familiarity varies with degree, so only labels of like degree can show strangers.
    is_alike = abs(differences(checked, asked, typical["weight"])[DEGREE]) <= _UNLIKE
    is_strange = is_alike and has_longer_tail(
        typical["familiarity"], typical["weight"], familiarity
    )
    traffic = (familiarity, np.ones(len(asked))) if is_strange else _NONE
    return Evidence(checks, typical, checks, checks, traffic, _IMPROVEMENT), familiarity


def _warn_if_unlike(gaps: Floats, compared: list[int]) -> None:
    ways = [
        f"{'more' if gaps[trait] > 0 else 'fewer'} {_COMPARED[trait]}"
        for trait in compared
        if abs(gaps[trait]) > _UNLIKE
    ]
    if ways:
        warn(
            f"the labelled nodes are unlike those asked about, which have {' and '.join(ways)}. "
            "Too few labels are comparable to show that the targets hold; label a random sample "
            "of the nodes asked about, and fit again"
        )
