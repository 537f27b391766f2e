"""A `NodeClassifier`'s calibration samples: its held-out labels, weighted to match the traffic.

Nodes are divided into strata by the stack that serves them. Each stratum has samples of its own and
its own `RiskController`, and a target that holds in each stratum holds for the whole. After an
audit there is one stratum, whose samples are the audited nodes.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from .._io.attributes import Attributes
from .._utils.messages import warn
from ..kernels._structures import Array, Flags, Floats, Int64s
from ..kernels._thresholds import (
    NO_EVIDENCE,
    NO_SCOPE,
    NOTHING,
    PREDICTION,
    SAMPLE,
    TRUSTED,
    UNFAMILIAR,
    Thresholds,
)
from ..selective import RiskController
from ..selective._heuristics import HEURISTICS
from ..selective._ranks import NO_SHIFT, SAMPLES_FOR_OUTLIERS, Ranks, Shift
from ..selective._samples import Calibration, Scope, records
from ..selective._shift import balancing_weights, differences
from ..selective._targets import Targets
from .covariates import COLD, DEGREE, HAS_EVIDENCE, LABELLED, NEARNESS, REACH, UNLINKED, USUAL
from .inference import Audit, FittedStacks, Inferred, Variant
from .sample_dates import targets_warning

_UNLIKE = 0.5  # standard deviations that no weighting removes: Cohen's medium difference
_COVARIATE_NAMES = {DEGREE: "links", LABELLED: "labelled neighbours"}
_SUREST = 1 - 1e-4  # log odds beyond this tell nothing more
_LOG_ODDS = -1  # their column, after the covariates
_OOD_COLUMNS = [NEARNESS, _LOG_ODDS]  # an OOD score is a weighted sum of these
_NEARNESS_ALONE = np.array([1.0, 0.0])  # as weights of those columns
_NEARNESS_WEIGHT = 2.0  # against the log odds, both standardised: it tells an unknown class better
_IMPROVEMENT = 0.15  # in standard deviations of the OOD score: a fold lacks a fifth of the labels
_MANY_TIMES = 10  # traffic so much larger than the samples adds little noise to their comparison
_RARE = 0.1  # of the traffic: so few nodes hardly move its thresholds


class _Stratum(NamedTuple):
    """Nodes that have calibration samples of their own."""

    served_by: list[int]
    samples: Array  # of SAMPLE
    covariates: Array  # (samples, covariates)
    is_audit: bool = False

    @property
    def balanced(self) -> list[int]:
        """The covariates in which the samples are weighted to match the traffic."""
        return [DEGREE, LABELLED] if USUAL in self.served_by else [DEGREE]

    def has(self, nodes: Inferred) -> Flags:
        return (nodes.served_by[:, None] == self.served_by).any(axis=1)


class _Weighted(NamedTuple):
    """A stratum's samples, weighted for some traffic."""

    calibration: Calibration
    ood_weights: Floats  # of `_OOD_COLUMNS`
    is_largest: bool  # whether no other stratum has more of the traffic
    is_audit: bool

    def controller(self, classes: list[Any], targets: Targets) -> RiskController:
        return RiskController._from_calibration(self.calibration, classes, targets)

    def thresholds(self, classes: list[Any], targets: Targets) -> tuple[Thresholds, list[str]]:
        """Return the thresholds, and every doubt about them.

        In an audit, or among a few dozen labels, a short run of lucky predictions would set the
        threshold. So it must answer enough of those nodes that no mistake at all would be telling.
        """
        thresholds, warnings = self.controller(classes, targets)._checked_thresholds()
        samples = self.calibration.samples
        is_small = self.is_audit or len(samples) < SAMPLES_FOR_OUTLIERS
        if is_small and targets.max_error is not None and targets.max_error < 1:
            is_answered = samples["uncertainty"] <= thresholds.uncertainty[0]
            if np.count_nonzero(is_answered) * targets.max_error < HEURISTICS.telling_mistakes:
                thresholds = thresholds._replace(uncertainty=np.full(2, NOTHING))
        return thresholds, warnings

    def reasons(self, thresholds: Thresholds, nodes: Inferred, predicted: Array) -> Array:
        """Return a position in `REASONS` for each of some nodes of the stratum."""
        predictions = records(
            PREDICTION,
            len(predicted),
            predicted=predicted,
            uncertainty=1 - nodes.probabilities.max(axis=1),
            ood_score=_description(nodes)[:, _OOD_COLUMNS] @ self.ood_weights,
        )
        return thresholds.reasons(predictions, nodes.probabilities)


def batch_reasons(
    stacked: FittedStacks,
    attributes: Attributes,
    inferred: Inferred,
    rows: Int64s,
    predicted: Array,
    classes: list[Any],
    all_targets: Sequence[Targets],
) -> list[tuple[Array, list[str]]]:
    """Under each of `all_targets`, return positions in `REASONS` for `rows`, and any warnings.

    `attributes` and `inferred` are of the whole graph, and `predicted` has the class numbers of
    `rows`, which are their own traffic.
    """
    all_reasons = [(np.full(len(rows), TRUSTED), list[str]()) for _ in all_targets]
    if not any(targets.any for targets in all_targets):
        return all_reasons
    lacks_evidence = ~inferred.is_known & ~_has_evidence(inferred.covariates)
    later = later_column(stacked, attributes, inferred.is_known, rows)
    strata = list(_weighted_strata(stacked, inferred, rows, needs_evidence=True))
    for targets, (reasons, warnings) in zip(all_targets, all_reasons, strict=True):
        if not targets.any:
            continue
        reasons[lacks_evidence[rows]] = NO_EVIDENCE
        if later is not None:
            reasons[~inferred.is_known[rows] & ~lacks_evidence[rows]] = UNFAMILIAR
            warnings.append(targets_warning(later))
            continue
        all_thresholds, doubts = _thresholds([weighted for _, weighted in strata], classes, targets)
        warnings += doubts
        for (at, weighted), thresholds in zip(strata, all_thresholds, strict=True):
            reasons[at] = weighted.reasons(thresholds, inferred.of(rows[at]), predicted[at])
    return all_reasons


def later_column(
    stacked: FittedStacks, attributes: Attributes, is_known: Flags, rows: Int64s
) -> Any:
    """Return a column which shows that the unlabelled `rows` come after the samples, or None."""
    asked = np.unique(rows[~is_known[rows]])
    attributes = stacked.usual.stack.features.encoder.read(attributes)
    column = stacked.sample_dates.later_column(attributes, asked)
    if column is None and 0 < len(asked) < HEURISTICS.min_traffic_rows:
        return stacked.sample_dates.later_column(attributes, _traffic(stacked, ~is_known, rows))
    return column


def batch_shortlists(
    stacked: FittedStacks,
    inferred: Inferred,
    rows: Int64s,
    coverage: float,
    classes: list[Any],
    targets: Targets,
) -> list[list[Any]]:
    """Return a shortlist for each of `rows`. A known node's has only its own label."""
    probabilities = inferred.probabilities[rows]
    shortlists = [[classes[best]] for best in probabilities.argmax(axis=1).tolist()]
    for at, weighted in _weighted_strata(stacked, inferred, rows, needs_evidence=False):
        of_stratum = weighted.controller(classes, targets).shortlist(probabilities[at], coverage)
        for position, labels in zip(at.tolist(), of_stratum, strict=True):
            shortlists[position] = labels
    return shortlists


def held_out_abstains(stacked: FittedStacks, classes: list[Any], targets: Targets) -> Flags:
    """Return whether each held-out label's node abstains, in traffic like the labelled nodes.

    Only the probabilities of the prediction and of the label were kept. So where a third class's
    `max_miss` would reject a prediction, it counts as answered, which can only overstate misses.
    """
    held = stacked.usual
    samples, n = samples_of(held), len(held.labels)
    controller = RiskController._from_calibration(Calibration(samples), classes, targets)
    probabilities = np.zeros((n, len(classes)))
    probabilities[np.arange(n), held.labels] = samples["probability"]
    if len(classes) == 2:
        probabilities[np.arange(n), 1 - held.predicted] = samples["uncertainty"]
    predictions = records(PREDICTION, n, uncertainty=1 - held.confidence, predicted=held.predicted)
    return controller.thresholds_.reasons(predictions, probabilities) != TRUSTED


class NodeThresholds:
    """Thresholds for single nodes, found beforehand on unlabelled nodes that stand for the traffic.

    That traffic says nothing of a kind of node that it lacks, which then has samples of its own.
    """

    def __init__(
        self, stacked: FittedStacks, traffic: Inferred, targets: Targets, classes: list[Any]
    ) -> None:
        targets.check_classes(classes)
        self.targets = targets
        self._strata: list[tuple[_Stratum, _Weighted, Thresholds]] = []
        if not targets.any or len(classes) < 2:
            return
        has_evidence = _has_evidence(traffic.covariates)
        served_by = traffic.served_by[has_evidence]
        is_cold_rare = bool(np.count_nonzero(served_by == COLD) <= _RARE * len(served_by))
        strata = _strata(stacked, served_by, needs_evidence=True, splits_cold=is_cold_rare)
        all_weighted = []
        for stratum in strata:
            rows = np.flatnonzero(has_evidence & stratum.has(traffic))
            if len(rows) < HEURISTICS.min_traffic_rows:
                rows = rows[:0]
            is_largest = stratum is _largest(strata, served_by)
            all_weighted.append(_weighted(stratum, traffic.of(rows), is_largest))
        all_thresholds, warnings = _thresholds(all_weighted, classes, targets)
        for message in warnings:
            warn(message)
        self._strata = list(zip(strata, all_weighted, all_thresholds, strict=True))

    def reason(self, node: Inferred, predicted: int) -> int:
        """Return a position in `REASONS` for one node."""
        if self._strata and not _has_evidence(node.covariates)[0]:
            return NO_EVIDENCE
        for stratum, weighted, thresholds in self._strata:
            if stratum.has(node)[0]:
                return int(weighted.reasons(thresholds, node, np.array([predicted]))[0])
        return TRUSTED


def samples_of(held: Variant | Audit) -> Array:
    """Return a stack's held-out predictions, or an audit's, as records of `SAMPLE`."""
    correction = held.stack.pu_correction if isinstance(held, Variant) else None
    return records(
        SAMPLE,
        len(held.labels),
        uncertainty=1 - held.confidence,
        predicted=held.predicted,
        weight=correction.weights(held.labels) if correction else 1,
        is_wrong=held.predicted != held.labels,
        label=held.labels,
        probability=held.of_label,
    )


def _thresholds(
    strata: list[_Weighted], classes: list[Any], targets: Targets
) -> tuple[list[Thresholds], list[str]]:
    """Return each stratum's thresholds, and the distinct warnings about them.

    Where the largest stratum is too far out of scope for any answer, the others stop too.
    """
    all_thresholds, warnings = [], []
    stops = False
    for weighted in strata:
        thresholds, of_stratum = weighted.thresholds(classes, targets)
        all_thresholds.append(thresholds)
        warnings += of_stratum
        stops |= weighted.is_largest and thresholds.ood_score[0] == NO_SCOPE
    if stops:
        all_thresholds = [
            thresholds._replace(ood_score=np.array([NO_SCOPE, thresholds.ood_score[1]]))
            for thresholds in all_thresholds
        ]
    return all_thresholds, list(dict.fromkeys(warnings))


def _has_evidence(covariates: Array) -> Flags:
    return covariates[:, HAS_EVIDENCE] > 0


def _weighted_strata(
    stacked: FittedStacks, inferred: Inferred, rows: Int64s, *, needs_evidence: bool
) -> Iterator[tuple[Int64s, _Weighted]]:
    """Yield the positions among `rows` of each stratum's unlabelled nodes, and its samples."""
    is_open = ~inferred.is_known
    if needs_evidence:
        is_open &= _has_evidence(inferred.covariates)
    served_by = inferred.served_by[_traffic(stacked, is_open, rows)]
    strata = _strata(stacked, served_by, needs_evidence=needs_evidence)
    for stratum in strata:
        is_in_stratum = is_open & stratum.has(inferred)
        if len(at := np.flatnonzero(is_in_stratum[rows])):
            traffic = inferred.of(_traffic(stacked, is_in_stratum, rows))
            yield at, _weighted(stratum, traffic, stratum is _largest(strata, served_by))


def _traffic(stacked: FittedStacks, is_open: Flags, rows: Int64s) -> Int64s:
    """Return the distinct open nodes that are asked about.

    If those are too few to tell, an audit stands for the traffic, or else all the open nodes do.
    """
    asked = np.unique(rows[is_open[rows]])
    if len(asked) >= HEURISTICS.min_traffic_rows:
        return asked
    return asked[:0] if stacked.audit else np.flatnonzero(is_open)


def _strata(
    stacked: FittedStacks, served_by: Array, *, needs_evidence: bool, splits_cold: bool = False
) -> list[_Stratum]:
    """Return the strata for traffic whose nodes are `served_by` these stacks.

    Each stack has its own samples. But where cold nodes are no commoner in the traffic than among
    the labelled nodes, they share a stratum with the usual ones, unless `splits_cold`.
    """

    def is_eligible(variant: Variant | Audit) -> Flags:
        return _has_evidence(variant.covariates) | (not needs_evidence)

    def stratum(stacks: list[int], variant: Variant, is_kept: Flags) -> _Stratum:
        return _Stratum(stacks, samples_of(variant)[is_kept], variant.covariates[is_kept])

    if audit := stacked.audit:
        is_kept = is_eligible(audit)
        samples, covariates = samples_of(audit)[is_kept], audit.covariates[is_kept]
        return [_Stratum([USUAL, COLD, UNLINKED], samples, covariates, is_audit=True)]

    usual, cold, unlinked = stacked.usual, stacked.cold, stacked.unlinked
    strata = []
    is_linked = is_eligible(usual)
    if unlinked:
        strata.append(stratum([UNLINKED], unlinked, is_eligible(unlinked)))
        is_linked &= usual.covariates[:, DEGREE] > 0
    if not cold:
        return [*strata, stratum([USUAL, COLD], usual, is_linked)]

    was_cold = stacked.cold_rule.is_out_of_reach(usual.covariates[:, REACH], stacked.labelled_share)
    is_cold = served_by[served_by != UNLINKED] == COLD
    if splits_cold or differences(was_cold[is_linked, None], is_cold[:, None])[0] > 0:
        return [
            *strata,
            stratum([USUAL], usual, is_linked & ~was_cold),
            stratum([COLD], cold, is_linked),
        ]
    shared = stratum([USUAL, COLD], usual, is_linked)
    shared.samples[was_cold[is_linked]] = samples_of(cold)[is_linked & was_cold]
    return [*strata, shared]


def _largest(strata: list[_Stratum], served_by: Array) -> _Stratum:
    return max(strata, key=lambda stratum: np.isin(served_by, stratum.served_by).sum())


def _log_odds(confidence: Floats) -> Floats:
    return logit(confidence.clip(1 - _SUREST, _SUREST))


def _description(nodes: Inferred) -> Floats:
    """Return each node's covariates, and then the log odds of its prediction."""
    confidence = nodes.probabilities.max(axis=1).astype(np.float64)
    return np.concatenate([nodes.covariates, _log_odds(confidence)[:, None]], axis=1)


def _weighted(stratum: _Stratum, traffic: Inferred, is_largest: bool) -> _Weighted:
    """Weight a stratum's samples to match its traffic, and look for nodes that are out of scope."""
    samples = stratum.samples.copy()
    if not len(samples):
        no_weights = np.zeros(len(_OOD_COLUMNS))
        return _Weighted(Calibration(samples), no_weights, is_largest, stratum.is_audit)
    sampled = np.c_[stratum.covariates, _log_odds(1 - samples["uncertainty"])]
    asked = _description(traffic) if len(traffic.is_known) else sampled
    ood_weights = _ood_weights(sampled, samples["is_wrong"] > 0)
    scope = _scope(samples, sampled, asked, ood_weights)
    # The improvement is a cautious allowance, so it serves the estimate and neither test.
    if not _shift(scope).has_longer_tail:
        scope = scope._replace(ood_scores=np.zeros(0), weights=np.zeros(0))
    improvement = 0.0 if stratum.is_audit else _IMPROVEMENT
    scope = scope._replace(improvement=improvement, stops_when_far=False)

    columns = stratum.balanced
    # Held-out predictions saw fewer labels, so surer traffic is usual, and no ground for boldness.
    if differences(sampled, asked)[_LOG_ODDS] < 0:
        columns = [*columns, _LOG_ODDS]
    weights = samples["weight"] * balancing_weights(sampled[:, columns], asked[:, columns])
    warnings = _warnings_if_unlike(differences(sampled, asked, weights), stratum)

    # Where the labels lie in another part of the graph, nodes in scope are far from them too, so
    # the model must also be much less sure. A smaller stratum says little of most of the traffic.
    is_less_sure = differences(sampled, asked)[_LOG_ODDS] < -_UNLIKE
    may_stop = is_largest and (is_less_sure or not warnings)
    if may_stop and (far := _far_scope(samples, sampled, asked, ood_weights)):
        scope, ood_weights = far
    samples["ood_score"] = scope.samples["ood_score"]
    samples["weight"] = weights
    calibration = Calibration(samples, scope=scope, warnings=warnings)
    return _Weighted(calibration, ood_weights, is_largest, stratum.is_audit)


def _ood_weights(sampled: Floats, is_wrong: Flags) -> Floats:
    # Where wrong predictions are the nearer ones, the classes have no centres to be far from.
    is_nearness_telling = differences(sampled[~is_wrong], sampled[is_wrong])[NEARNESS] <= 0
    importance = np.array([_NEARNESS_WEIGHT if is_nearness_telling else 0, 1])
    return importance / (sampled[:, _OOD_COLUMNS].std(axis=0) + 1e-3)


def _scope(samples: Array, sampled: Floats, asked: Floats, ood_weights: Floats) -> Scope:
    """Compare the traffic's OOD scores with those of samples of like degree.

    Out-of-scope nodes have few labelled neighbours and low odds, so weighting by those would
    explain them away.
    """
    ood_scores = asked[:, _OOD_COLUMNS] @ ood_weights
    typical = samples.copy()
    typical["ood_score"] = sampled[:, _OOD_COLUMNS] @ ood_weights
    typical["weight"] *= balancing_weights(sampled[:, [DEGREE]], asked[:, [DEGREE]])
    is_alike = abs(differences(sampled, asked, typical["weight"])[DEGREE]) <= _UNLIKE
    if not is_alike:
        ood_scores = ood_scores[:0]
    return Scope(typical, ood_scores, np.ones(len(ood_scores)))


def _shift(scope: Scope) -> Shift:
    if min(len(scope.samples), len(scope.ood_scores)) < HEURISTICS.min_ood_rows:
        return NO_SHIFT
    return Ranks(scope.samples).compare(scope)


def _far_scope(
    samples: Array, sampled: Floats, asked: Floats, ood_weights: Floats
) -> tuple[Scope, Floats] | None:
    """Return a scope that stops every answer, and its OOD weights, if most nodes are out of scope.

    A model of few classes is about as sure of other classes' nodes, so its odds can hide them, and
    nearness is also tested alone.
    """
    uses_nearness = ood_weights[0] > 0
    for weights in [ood_weights, _NEARNESS_ALONE] if uses_nearness else [ood_weights]:
        scope = _scope(samples, sampled, asked, weights)
        if len(samples) < SAMPLES_FOR_OUTLIERS:
            lowest = scope.samples["ood_score"].min()
            scope = scope._replace(ood_scores=scope.ood_scores.clip(lowest))
        if len(asked) >= _MANY_TIMES * len(samples):
            scope = scope._replace(telling_drop=HEURISTICS.telling_drop)
        if _shift(scope).is_mostly_out_of_scope:
            return scope, weights
    return None


def _warnings_if_unlike(gaps: Floats, stratum: _Stratum) -> tuple[str, ...]:
    ways = [
        f"{'more' if gaps[column] > 0 else 'fewer'} {_COVARIATE_NAMES[column]}"
        for column in stratum.balanced
        if abs(gaps[column]) > _UNLIKE
    ]
    if not ways:
        return ()
    sampled = "audited" if stratum.is_audit else "labelled"
    return (
        f"the {sampled} nodes are unlike those asked about, which have {' and '.join(ways)}. "
        "Too few labels are comparable to show that the targets hold; label about 200 of the "
        "nodes asked about at random, and pass them to calibrate",
    )
