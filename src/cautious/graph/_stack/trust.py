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
from ...kernels._cuts import CHECK, GUESS, NO_EVIDENCE, TRUSTED, Cuts
from ...kernels._structures import Array, Flags, Floats, Int64s
from .inference import Inferred, Stacked, Variant
from .traits import (
    COLD,
    DEGREE,
    HAS_GROUNDS,
    LABELLED,
    NEARNESS,
    REACH,
    UNLINKED,
    USUAL,
    is_out_of_reach,
)

_UNLIKE = 0.5  # standard deviations that no weighing removes: Cohen's medium difference
_COMPARED = {DEGREE: "links", LABELLED: "labelled neighbours"}
_SUREST = 1 - 1e-4  # log odds beyond this tell nothing more
_NEARNESS = 2.0  # against the log odds, both standardised: it tells an unknown class better
_IMPROVEMENT = 0.15  # in standard deviations of familiarity: a fold lacks a fifth of the labels
_RARE = 0.1  # of the traffic: so few nodes hardly move its cuts
_NONE = np.zeros(0), np.zeros(0)  # traffic that shows no strangers


class _Stratum(NamedTuple):
    """Nodes with checks of their own. What holds for each stratum holds for the whole."""

    served_by: list[int]
    checks: Array
    traits: Array | None
    compared: list[int]

    def has(self, found: Inferred) -> Flags:
        return (found.served_by[:, None] == self.served_by).any(axis=1)


def reasons_of(
    stacked: Stacked, found: Inferred, rows: Int64s, best: Array, targets: Targets, names: list[Any]
) -> Array:
    """For each of `rows`, whose guesses are `best`, a position in REASONS."""
    is_blank = ~found.is_known & ~_has_grounds(found.traits, len(found.is_known))
    reasons = np.where(is_blank[rows], NO_EVIDENCE, TRUSTED)
    for at, evidence, scale in _parts(stacked, found, rows, needs_grounds=True):
        warn_if_unshown(cuts := find_cuts(evidence, targets, names), names)
        reasons[at] = _reasons(cuts, scale, found.of(rows[at]), best[at])
    return reasons


def shortlists_of(
    stacked: Stacked, found: Inferred, rows: Int64s, coverage: float, z: float, names: list[Any]
) -> list[list[Any]]:
    probabilities = found.probabilities[rows]
    lists = [[names[best]] for best in probabilities.argmax(axis=1).tolist()]
    for at, evidence, _ in _parts(stacked, found, rows, needs_grounds=False):
        own = shortlists(names, probabilities[at], evidence.checks, coverage, z)
        for position, labels in zip(at.tolist(), own, strict=True):
            lists[position] = labels
    return lists


class Judge:
    """Cuts for single nodes, found beforehand on some unlabelled nodes that stand for the traffic.

    That traffic says nothing of a kind of node that it lacks, which then has checks of its own.
    """

    def __init__(
        self, stacked: Stacked, traffic: Inferred, targets: Targets, names: list[Any]
    ) -> None:
        targets.check_classes(names)
        self.targets, self._strata = targets, []
        if not targets.any or len(names) < 2:
            return
        has_grounds = _has_grounds(traffic.traits, len(traffic.is_known))
        served_by = traffic.served_by[has_grounds]
        is_split = np.count_nonzero(served_by == COLD) <= _RARE * len(served_by)
        for stratum in _strata(stacked, served_by, needs_grounds=True, is_split=bool(is_split)):
            rows = np.flatnonzero(has_grounds & stratum.has(traffic))
            rows = rows if len(rows) >= ENOUGH_ROWS else rows[:0]
            evidence, scale = _evidence(stratum, traffic.of(rows))
            warn_if_unshown(cuts := find_cuts(evidence, targets, names), names)
            self._strata.append((stratum, cuts, scale))

    def __call__(self, node: Inferred, best: int) -> int:
        """A position in REASONS."""
        for stratum, cuts, scale in self._strata:
            if not _has_grounds(node.traits, 1)[0]:
                return NO_EVIDENCE
            if stratum.has(node)[0]:
                return int(_reasons(cuts, scale, node, np.array([best]))[0])
        return TRUSTED


def _reasons(cuts: Cuts, scale: Floats, found: Inferred, best: Array) -> Array:
    doubt = 1 - found.probabilities.max(axis=1)
    familiarity = 0 if found.traits is None else _compared(found)[:, [NEARNESS, -1]] @ scale
    guesses = records(GUESS, len(best), guess=best, uncertainty=doubt, familiarity=familiarity)
    return cuts.reasons(guesses, found.probabilities)


def _has_grounds(traits: Array | None, n: int) -> Flags:
    return np.ones(n, bool) if traits is None else traits[:, HAS_GROUNDS] > 0


def _parts(
    stacked: Stacked, found: Inferred, rows: Int64s, needs_grounds: bool
) -> Iterator[tuple[Int64s, Evidence, Floats]]:
    """The positions among `rows` of each stratum's open nodes, and `_evidence` on them."""
    has_grounds = _has_grounds(found.traits, len(found.is_known))
    is_open = ~found.is_known & (has_grounds | (not needs_grounds))
    for stratum in _strata(stacked, found.served_by[_traffic(is_open, rows)], needs_grounds):
        is_own = is_open & stratum.has(found)
        if len(at := np.flatnonzero(is_own[rows])):
            yield at, *_evidence(stratum, found.of(_traffic(is_own, rows)))


def _strata(
    stacked: Stacked, served_by: Array, needs_grounds: bool, is_split: bool = False
) -> list[_Stratum]:
    """Each stack is judged by its own checks, but for the cold one in traffic like the labelled.

    `served_by` is that of the traffic.
    """
    checks, traits, cold = checks_of(stacked.usual), stacked.usual.traits, stacked.cold
    is_kept = _has_grounds(traits, len(checks)) | (not needs_grounds)
    was_cold, is_linked, strata = np.zeros(len(checks), bool), is_kept, []

    def add(served_by: list[int], own: Array, traits: Array | None, kept: Flags) -> None:
        compared = [DEGREE, LABELLED] if USUAL in served_by else [DEGREE]
        strata.append(
            _Stratum(served_by, own[kept], traits if traits is None else traits[kept], compared)
        )

    if (unlinked := stacked.unlinked) and traits is not None:
        is_described = _has_grounds(unlinked.traits, len(checks)) | (not needs_grounds)
        add([UNLINKED], checks_of(unlinked), unlinked.traits, is_described)
        is_linked = is_kept & (traits[:, DEGREE] > 0)
    if cold:
        if traits is not None:
            was_cold = is_out_of_reach(traits[:, REACH], stacked.labelled_share)
        is_cold = served_by[served_by != UNLINKED, None] == COLD
        if is_split or traits is None or differences(was_cold[is_linked, None], is_cold)[0] > 0:
            add([USUAL], checks, traits, is_linked & ~was_cold)
            add([COLD], checks_of(cold), cold.traits, is_linked)
            return strata
        checks[was_cold] = checks_of(cold)[was_cold]
    add([USUAL, COLD], checks, traits, is_linked)
    return strata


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


def _compared(found: Inferred) -> Floats:
    """Traits, and then log odds."""
    return np.c_[found.traits, _log_odds(found.probabilities.max(axis=1).astype(np.float64))]


def _evidence(stratum: _Stratum, nodes: Inferred) -> tuple[Evidence, Floats]:
    """Also the weights of nearness and of log odds in a node's familiarity."""
    _, checks, traits, compared = stratum
    if traits is None or not len(checks):
        return Evidence(checks, checks, checks, checks, _NONE), np.zeros(2)
    checked = np.c_[traits, _log_odds(1 - checks["uncertainty"])]
    asked = _compared(nodes) if len(nodes.is_known) else checked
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
    return Evidence(checks, typical, checks, checks, traffic, _IMPROVEMENT), scale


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
