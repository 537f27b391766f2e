"""Error control on a stream: its history of samples and predictions, and periodic reviews.

The compiled loop only compares with thresholds, and writes what came of them into a `Journal`.
Every so many entries it calls `Monitor.review`, which moves those into the `History` and asks a
`RiskController` for new thresholds.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._persistence import schema
from ..kernels._checks import real_number
from ..kernels._structures import Array, Floats, Int64s
from ..kernels._thresholds import (
    COST_OF_SAMPLE,
    COUNTDOWN,
    MISTAKES,
    N_PREDICTIONS,
    N_SAMPLES,
    OUT_OF_SCOPE,
    PREDICTION,
    SAMPLE,
    UNCERTAINTY,
    Journal,
    Thresholds,
)
from ._controller import RiskController
from ._heuristics import HEURISTICS
from ._samples import (
    PREDICTIONS,
    SAMPLES,
    SCOPED_PREDICTION,
    Calibration,
    Recalibration,
    RecentPredictions,
    Scope,
    ScopeOdds,
    StreamSamples,
    converted,
    joined,
    packed,
    records,
    unpacked,
)
from ._targets import Targets

# What the history keeps.
_MAX_PREDICTIONS = 768
_MAX_OF_A_CLASS = 1500  # samples, which know a share of 10% to a point
_MIN_LATEST = 60  # beyond so many samples, the earliest are left out: the model was another then
_TRAFFIC_DECAY = 0.997  # a few hundred predictions show a shift of the traffic above their noise
_LENT_ROWS = 300  # the latest predictions fill a batch up to this many, to steady its stated error
_RECENT_DECAY = 0.999  # `status(recent=True)` is about the last thousand
_IMPROVEMENT = 0.3  # in standard deviations of the OOD score, since samples that span all learning
_ATYPICAL_SHARE = 0.6  # of a batch, below the median of the samples' OOD scores

# The change detector.
_ALARM = 9.0  # a log likelihood ratio that chance reaches about once in e**9 labels
_ALARM_ERROR = 0.15  # the alarm listens for this share more of wrong answers than the target

# Reviews are slow, so the period between them grows while all is calm. It starts short after an
# alarm, a new policy or a fit, whose rows may be unlike the traffic.
_SHORTEST_PERIOD = 48
_LENGTHENING = 4
_LONGEST_PERIOD = 2**16
_PERIOD_OUT_OF_SCOPE = 256  # that share's estimate is noisy, so none should stand for long
_GROWTH = 0.25  # a young history changes fast, so it is reviewed whenever it grows by this share
_PERIOD = 4  # its position in the counters

_WEAK_WARNING = (
    "the model has learned a teacher's or other weak labels, which say nothing of its error, so it "
    "cannot show that a target holds. Label about 200 rows at random, and pass them to fit as y or "
    "to calibrate, or use --audit and --calibrate with cautious text"
)


class Policy(NamedTuple):
    """All that the thresholds depend on, beside the history."""

    targets: Targets
    audit_rate: float  # the least chance that an answer's label is asked for
    n_samples: int  # to keep, of new documents and of repeats each
    n_older: int  # to keep beside those, shared evenly among the classes
    n_entries: int  # the most between reviews

    @property
    def n_predictions(self) -> int:
        return min(self.n_samples, _MAX_PREDICTIONS)


@dataclass(frozen=True, eq=False)
class History:
    """A stream's calibration samples and latest predictions, oldest first, and its totals."""

    samples: Array = field(default_factory=lambda: np.zeros(0, SAMPLE))
    #: Earlier samples, which are kept for the sake of rare classes.
    older: Array = field(default_factory=lambda: np.zeros(0, SAMPLE))
    #: As from `distinct`.
    predictions: Array = field(default_factory=lambda: np.zeros(0, PREDICTION))
    #: A row for the whole stream, and one that fades. The columns count decisions and answers, sum
    #: the weights of sampled answers and of the wrong ones, and sum those weights' squares.
    tallies: Floats = field(default_factory=lambda: np.zeros((2, 6)))
    cusum: float = 0.0  # the evidence that answers miss the target
    n_sampled: float = 0.0  # new documents, since the last change
    n_unsampled: float = 0.0  # the latest decisions, which samples have not caught up with
    #: How many of the first samples came from folds or an audit, and not from the model's past.
    n_held_out: float = 0.0
    #: Fitted on those. It fades as later samples come, since the model then calibrates itself.
    recalibration: Recalibration = field(default_factory=Recalibration)
    #: Whether the model has learned weak labels. A repeat of such a row is only as right as they.
    has_weak_labels: bool = False
    scope_odds: ScopeOdds | None = None  # from the last search of the traffic for unknown classes

    def extended(self, predictions: Array, samples: Array, policy: Policy) -> "History":
        """Return the history with a journal's entries.

        A change for the worse drops all earlier samples: trust has to be earned again.
        """
        cusum, change = _detect_change(self.cusum, samples, policy)
        past = self if change < 0 else History()
        since_change = samples[max(change, 0) :]
        kept, older = _thinned(joined(past.samples, since_change), past.older, policy)
        is_decision = (predictions["is_decision"] > 0) & (predictions["forced_reason"] == 0)
        n_unsampled = self.n_unsampled + np.count_nonzero(is_decision) - len(samples)
        return History(
            samples=kept,
            older=older,
            predictions=distinct(self.predictions, predictions)[-policy.n_predictions :],
            tallies=_tallied(self.tallies, predictions, samples),
            cusum=cusum,
            n_sampled=past.n_sampled + float(np.count_nonzero(since_change["is_repeat"] == 0)),
            n_unsampled=float(min(max(n_unsampled, 0), _MAX_PREDICTIONS)),
            n_held_out=past.n_held_out,
            recalibration=past.recalibration,
            has_weak_labels=self.has_weak_labels,
            scope_odds=self.scope_odds,
        )

    def controller(
        self, policy: Policy, classes: Collection[Any], batch: Array | None = None
    ) -> RiskController:
        """Return a controller for the latest traffic, or for a batch of `PREDICTION` records."""
        return RiskController._from_calibration(
            self._calibration(policy, batch), classes, policy.targets
        )

    def without_repeats(self) -> "History":
        return replace(self, samples=self.samples.compress(self.samples["is_repeat"] == 0))

    def finds_atypical(self, predictions: Array) -> bool:
        """Return whether a batch's OOD scores are clearly lower than the samples'. It is quick."""
        scores = predictions["ood_score"][predictions["forced_reason"] == 0]
        if min(len(scores), len(self.samples)) < HEURISTICS.min_ood_rows:
            return False
        usual = np.median(self.samples["ood_score"][-max(len(self.samples) // 2, _MIN_LATEST) :])
        return bool(np.mean(scores < usual) > _ATYPICAL_SHARE)

    def _calibration(self, policy: Policy, batch: Array | None) -> Calibration:
        is_repeat = self.samples["is_repeat"] > 0
        samples = self.samples.compress(~is_repeat)
        n_typical = int(max(self.n_sampled // 2, self.n_held_out, _MIN_LATEST))
        typical = _with_class(samples[-n_typical:])
        held_out_share = min(self.n_held_out / max(self.n_sampled, 1), 1)
        by_prediction = by_label = typical
        if policy.targets.by_class:
            pool = _with_class(joined(self.older, samples))
            by_prediction = _latest_of_each(pool, "predicted", len(samples), policy)
            by_label = _latest_of_each(pool, "label", len(samples), policy)

        scoped = None
        if batch is not None and batch.dtype == SCOPED_PREDICTION:
            scoped = distinct(batch)
            batch = converted(scoped, PREDICTION)
        traffic, ages = self._traffic(batch)
        weights = _TRAFFIC_DECAY ** np.maximum(ages, 0)
        is_new = traffic["is_repeat"] == 0
        is_asked = is_new & (ages < 0)
        is_of_stream = np.count_nonzero(is_asked) < HEURISTICS.min_traffic_rows
        if is_of_stream:
            is_asked |= is_new & (ages < self.n_unsampled) & (traffic["is_decision"] > 0)
        improvement = _IMPROVEMENT * len(typical) / max(self.n_sampled, len(typical), 1)
        improvement *= 1 - held_out_share  # those are scored as the present model would
        scope = Scope(typical, traffic["ood_score"][is_asked], weights[is_asked], improvement)
        if self.n_held_out and self.n_sampled <= HEURISTICS.few_labels:
            scope = scope._replace(has_few_labels=True)
        if scoped is not None:
            scoped = scoped.compress(scoped["is_repeat"] == 0)
            scope = Scope(typical, scoped["ood_score"], np.ones(len(scoped)))
            scope = scope._replace(scoped=scoped, has_own_scores=False)
        elif self.scope_odds and is_of_stream:
            scope = scope._replace(scoped=self.scope_odds.scoped(traffic.compress(is_asked)))

        recent = RecentPredictions(traffic["uncertainty"], traffic["predicted"], weights)
        repeat_share = is_repeat[-_LENT_ROWS:].sum() / _LENT_ROWS
        stream = StreamSamples(
            repeats=self.samples.compress(is_repeat),
            by_prediction=by_prediction,
            by_label=by_label,
            recent=recent.only(is_new)._replace(repeat_share=repeat_share),
            recent_repeats=recent.only(~is_new),
            held_out_share=held_out_share,
            are_repeats_easy=not self.has_weak_labels,
        )
        stated_error = self.recalibration.faded(held_out_share)
        lacks_true_labels = self.has_weak_labels and len(samples) < HEURISTICS.min_samples
        warnings = (_WEAK_WARNING,) if lacks_true_labels else ()
        return Calibration(samples, None, stated_error, scope, stream, warnings)

    def _traffic(self, batch: Array | None) -> tuple[Array, Int64s]:
        """Return the predictions that stand for the traffic, and their ages.

        A batch stands for itself, with negative ages, and borrows as many of the latest
        predictions as it needs.
        """
        if batch is None:
            return self.predictions, np.arange(len(self.predictions))[::-1]
        batch = distinct(batch)
        first_lent = max(len(self.predictions) + len(batch) - _LENT_ROWS, 0)
        traffic = distinct(self.predictions[first_lent:], batch)
        return traffic, np.arange(len(traffic))[::-1] - len(batch)


def distinct(*parts: Array) -> Array:
    """Return the predictions that a threshold could accept, with only the last on each document."""
    predictions = joined(*parts)
    has_grounds = (predictions["forced_reason"] == 0) & (predictions["predicted"] >= 0)
    positions = np.flatnonzero(has_grounds)
    # Sorting the key and the position as one number is several times as fast as a stable argsort.
    codes = np.sort(predictions["key"][positions].astype(np.int64) << 32 | positions)
    is_last_of_key = np.diff(codes >> 32, append=-1) != 0
    return predictions.take(np.sort(codes[is_last_of_key] & 2**32 - 1))


def _with_class(samples: Array) -> Array:
    """Return the samples whose predicted class is on record."""
    return samples.compress(samples["predicted"] >= 0)


def _thinned(samples: Array, older: Array, policy: Policy) -> tuple[Array, Array]:
    """Return the samples and the older samples, each cut down to the room that it has."""
    if len(samples) > policy.n_samples:
        is_new = samples["is_repeat"] == 0
        n_from_here = np.where(is_new, is_new[::-1].cumsum()[::-1], (~is_new)[::-1].cumsum()[::-1])
        is_old = n_from_here > policy.n_samples
        if is_old.any():
            older = joined(older, samples.compress(is_old & is_new))
            samples = samples.compress(~is_old)
    if len(older) > 2 * policy.n_older:
        quota = _quota(older, policy)
        is_kept = (_ages(older["label"]) < quota) | (_ages(older["predicted"]) < quota)
        older = older.compress(is_kept)
    return samples, older


def _ages(groups: Array) -> Int64s:
    """Return how many entries of the same group come after each."""
    order = np.argsort(groups, kind="stable")
    ages = np.empty(len(groups), np.int64)
    ages[order] = np.searchsorted(groups[order], groups[order], "right") - np.arange(len(order)) - 1
    return ages


def _quota(samples: Array, policy: Policy) -> int:
    """Return how many older samples each class keeps."""
    n_classes = max(len(np.unique(samples["label"])), 1)
    return min(policy.n_older * 2 // 3 // n_classes, _MAX_OF_A_CLASS)


def _latest_of_each(pool: Array, by: str, n_recent: int, policy: Policy) -> Array:
    """Return the later two thirds of each class's samples that no thinning has touched."""
    groups = pool[by].astype(np.intp) + 1  # an audit's label may be -1
    n_groups = groups.max(initial=0) + 1
    recent = np.bincount(groups[max(len(pool) - n_recent, 0) :], minlength=n_groups)
    within_quota = np.minimum(np.bincount(groups, minlength=1), _quota(pool, policy))
    untouched = np.maximum(recent, within_quota)
    wanted = np.maximum(untouched * 2 // 3, np.minimum(untouched, _MIN_LATEST))
    return pool.compress(_ages(groups) < wanted[groups])


def _detect_change(cusum: float, samples: Array, policy: Policy) -> tuple[float, int]:
    """Run Page's CUSUM over the answers. Return it, and the last sample to show a change or -1."""
    change = int(np.flatnonzero(samples["is_change"]).max(initial=-1))
    target = policy.targets.max_error
    if target is None or not 0 < target < 1:
        return cusum, change
    alarming_error = _ALARM_ERROR + (1 - _ALARM_ERROR) * target
    steps = np.where(samples["is_wrong"], np.log(alarming_error / target), np.log(1 - _ALARM_ERROR))
    # Doubtful answers are sampled more often, so each counts for less.
    steps *= samples["is_answered"] * np.minimum(samples["weight"] * policy.audit_rate, 1)
    sums = np.concatenate([[cusum], steps]).cumsum()
    sums -= np.minimum.accumulate(np.minimum(sums, 0))
    if sums.max() > _ALARM:
        return 0.0, max(change, int(sums.argmax()) - 1)
    return float(sums[-1]), change


def _tallied(tallies: Floats, predictions: Array, samples: Array) -> Floats:
    """Return `History.tallies` with a journal's entries."""
    is_answered = predictions["is_answered"][predictions["is_decision"] > 0]
    is_answer = samples["is_answered"] > 0
    weights = samples["weight"][is_answer].astype(float)
    is_wrong = samples["is_wrong"][is_answer]
    updated = np.empty_like(tallies)
    for columns, decay, amounts, flags in (
        (slice(0, 2), _RECENT_DECAY, np.ones(len(is_answered)), is_answered),
        (slice(2, 4), _RECENT_DECAY, weights, is_wrong),
        (slice(4, 6), _RECENT_DECAY**2, weights**2, is_wrong),
    ):
        fading = np.exp(np.log(decay) * np.arange(len(flags), -1, -1))
        terms = np.array([amounts, amounts * flags])
        updated[0, columns] = tallies[0, columns] + terms.sum(axis=1)
        updated[1, columns] = tallies[1, columns] * fading[0] + (terms * fading[1:]).sum(axis=1)
    return updated


def _alarms(history: History, thresholds: Thresholds, max_error: float) -> Floats:
    """Return `Journal.alarms`. Each allows well over what is expected, so few are false."""
    latest = history.predictions["ood_score"][-200:]
    n_unfamiliar = np.count_nonzero(latest < thresholds.ood_score[1])
    unfamiliar = max(n_unfamiliar / (len(latest) + 1), 0.02)
    alarms = np.zeros((3, 3))
    usual = max_error
    if history.n_held_out:  # which may have shown that the model's uncertainty is overstated
        uncertainty = history.samples["uncertainty"]
        answered = uncertainty[uncertainty <= thresholds.uncertainty[0]]
        usual = max(usual, answered.sum() / max(len(answered), 1))
    alarms[UNCERTAINTY, 1:] = 1.7 * usual, 25 * usual
    alarms[MISTAKES, 1:] = 2 * max_error, 7
    alarms[OUT_OF_SCOPE, 1:] = unfamiliar + 0.22 * np.sqrt(unfamiliar), 5 + 20 * unfamiliar
    return alarms


class Monitor(Journal):
    """The policy behind a journal.

    Reviews fall at fixed entries, so no result depends on how a stream is cut into calls.
    """

    def __init__(self, room: int = 0) -> None:
        self.history = History()
        self.policy = Policy(Targets(), 1, 0, 0, 0)
        self.classes: Collection[Any] = ()
        self.thresholds = Thresholds()
        self.predictions = np.zeros(room, PREDICTION)
        self.samples = np.zeros(room, SAMPLE)
        self.counters = np.array([0, 0, 0, 1, 0.0])
        self.alarms = np.zeros((3, 3))
        self.is_after_fit = False
        #: No prediction that is less sure is answered, whatever the samples show. It is not saved.
        self.max_uncertainty = 1.0

    def follow(self, policy: Policy, classes: Collection[Any]) -> None:
        """Hold the next decision, and those after it, to a policy. `classes` may grow in place."""
        self.classes = classes
        if policy != self.policy:
            self.policy = policy
            self.counters[[COUNTDOWN, _PERIOD]] = 0

    def meet_traffic(self) -> None:
        """Review at once and often, since the traffic may be unlike the rows that were fitted."""
        self.counters[[COUNTDOWN, _PERIOD]] = 0
        self.is_after_fit = False

    def limit_uncertainty(self, max_uncertainty: float) -> None:
        if max_uncertainty != self.max_uncertainty:
            self.max_uncertainty = max_uncertainty
            self.counters[COUNTDOWN] = 0

    def set_scope_odds(self, scope_odds: ScopeOdds | None) -> None:
        if scope_odds != self.history.scope_odds:
            self.history = replace(self.history, scope_odds=scope_odds)
            self.counters[COUNTDOWN] = 0

    def record(self, samples: Array) -> None:
        """Write records of `SAMPLE` from outside the loop. A wrong answer calls for a review."""
        for sample in samples:
            if self.counters[COUNTDOWN] <= 0:
                self.review()
            self.samples[int(self.counters[N_SAMPLES])] = sample
            self.counters[N_SAMPLES] += 1
            self.counters[COUNTDOWN] -= self.counters[COST_OF_SAMPLE]
        if (samples["is_change"] + samples["is_wrong"] * samples["is_answered"]).any():
            self.counters[COUNTDOWN] = 0

    @property
    def has_samples(self) -> bool:
        return bool(len(self.history.samples) or self.counters[N_SAMPLES])

    def _entries(self) -> tuple[Array, Array]:
        n_predictions, n_samples = self.counters[[N_PREDICTIONS, N_SAMPLES]].astype(int)
        return self.predictions[:n_predictions], self.samples[:n_samples]

    def up_to_date(self) -> History:
        """Return the history with the entries since the last review. Nothing is changed."""
        return self.history.extended(*self._entries(), self.policy)

    def next_thresholds(self, policy: Policy, classes: Collection[Any]) -> Thresholds:
        """Return the thresholds that the next decision would be held to. Nothing is changed."""
        if policy == self.policy and not self.is_after_fit and self.counters[COUNTDOWN] > 0:
            return self.thresholds
        if not policy.targets.any:
            return Thresholds()
        history = self.history.extended(*self._entries(), policy)
        return self._limited(history.controller(policy, classes).thresholds_)

    def _limited(self, thresholds: Thresholds) -> Thresholds:
        uncertainty = np.minimum(thresholds.uncertainty, self.max_uncertainty)
        return thresholds._replace(uncertainty=uncertainty)

    def review(self) -> None:
        history, targets, room = self.up_to_date(), self.policy.targets, self.policy.n_entries
        if targets.any:
            thresholds = self._limited(history.controller(self.policy, self.classes).thresholds_)
            period = self._next_period(thresholds)
            growth = _GROWTH * max(len(history.samples), history.n_sampled) + 4
            cost_of_sample = max(period / growth, 1)
            alarms = _alarms(history, thresholds, targets.max_error or 1)
        else:
            thresholds, period, cost_of_sample = Thresholds(), room, 1.0
            alarms = np.tile([0.0, 1, 1], (3, 1))  # which never go off
        # In one step, so that an interrupt leaves either the old journal or the new.
        vars(self).update(
            history=history,
            thresholds=thresholds,
            predictions=np.empty(room, PREDICTION),
            samples=np.empty(room, SAMPLE),
            counters=np.array([0, 0, period, cost_of_sample, period], np.float64),
            alarms=alarms,
        )

    def _next_period(self, thresholds: Thresholds) -> float:
        period = _SHORTEST_PERIOD
        if (self.alarms[:, 0] <= self.alarms[:, 2]).all():
            period = max(_LENGTHENING * self.counters[_PERIOD], period)
        if thresholds.ood_score[0] >= thresholds.ood_score[1] > -1e30:
            period = min(period, _PERIOD_OUT_OF_SCOPE)
        return min(period, self.policy.n_entries)

    def regrouped(self, numbers: Int64s) -> "Monitor":
        """Return the monitor of a model whose class k has become `numbers[k]`, or has gone if -1.

        A mistake between two classes that merge stays one, since its uncertainty was of the two.
        """

        def renumbered(rows: Array, *names: str) -> Array:
            for name in names:
                new = np.r_[numbers, -1][rows[name].astype(np.intp)]
                is_kept = (new >= 0) | (rows[name] < 0)
                rows = rows[is_kept]
                rows[name] = new[is_kept]
            return rows

        history = self.up_to_date()
        return self._with_history(
            replace(
                history,
                samples=renumbered(history.samples, "predicted", "label"),
                older=renumbered(history.older, "predicted", "label"),
                predictions=renumbered(history.predictions, "predicted"),
            )
        )

    def with_traffic_of(self, other: "Monitor") -> "Monitor":
        """Return a monitor with this one's samples, and the other's record of its decisions."""
        own, traffic = self.up_to_date(), other.up_to_date()
        monitor = self._with_history(
            replace(
                own,
                predictions=traffic.predictions,
                tallies=np.c_[traffic.tallies[:, :2], own.tallies[:, 2:]],
                n_unsampled=traffic.n_unsampled,
            )
        )
        monitor.is_after_fit = other.is_after_fit
        return monitor

    def resting_on(self, predictions: Array, samples: Array, *, is_audit: bool) -> "Monitor":
        """Return a monitor whose thresholds rest on held-out rows alone. The totals go on.

        `predictions` are those rows' records of `PREDICTION`, and `samples` their outcomes.
        """
        new = samples.compress(samples["is_repeat"] == 0)
        recalibration = Recalibration.of(new)
        if is_audit:  # folds err on the safe side, since their models are weaker; an audit does not
            recalibration = recalibration.raised(HEURISTICS.audit_margin / np.sqrt(len(new) + 1))
        kept, older = _thinned(samples, samples[:0], self.policy)
        return self._with_history(
            History(
                samples=kept,
                older=older,
                predictions=distinct(predictions)[-self.policy.n_predictions :],
                tallies=self.up_to_date().tallies,
                n_sampled=float(len(new)),
                n_held_out=float(len(new)),
                recalibration=recalibration,
                has_weak_labels=self.history.has_weak_labels,
            )
        )

    def after_weak_labels(self) -> "Monitor":
        """Return the monitor of a model that has learned weak labels. Only the totals go on."""
        return self._with_history(History(tallies=self.up_to_date().tallies, has_weak_labels=True))

    def _with_history(self, history: History) -> "Monitor":
        monitor = Monitor()
        monitor.history = history
        monitor.policy = self.policy
        monitor.is_after_fit = self.is_after_fit
        return monitor

    def to_state(self, policy: Policy) -> dict[str, Any]:
        predictions, samples = self._entries()
        clock = self.counters[COUNTDOWN:].copy()
        if policy != self.policy:  # a review is due
            clock[[0, 2]] = 0
        entries = {"predictions": predictions, "samples": samples, "clock": clock}
        return _SAVED_FORM.dump(vars(self) | entries)

    @classmethod
    def from_state(cls, state: Any, policy: Policy, n_classes: int) -> "Monitor":
        parts = _SAVED_FORM.load(state, {"classes": n_classes})
        countdown, cost_of_sample, _ = parts["clock"]
        fits = countdown <= _LONGEST_PERIOD and cost_of_sample >= 1
        schema.expect(fits, "the journal would overflow")
        schema.expect(len(parts["thresholds"].by_class), "there is no threshold")
        monitor = cls.__new__(cls)
        monitor._resume(policy=policy, **parts)
        return monitor

    def _resume(self, predictions: Array, samples: Array, clock: Floats, **others: Any) -> None:
        """Take up a journal's entries, with room for the rest of its countdown."""
        Monitor.__init__(self, max(len(predictions), len(samples)) + max(int(clock[0]), 0) + 1)
        self.predictions[: len(predictions)] = predictions
        self.samples[: len(samples)] = samples
        self.counters[:] = len(predictions), len(samples), *clock
        vars(self).update(others)

    def __getstate__(self) -> dict[str, Any]:
        """Return a snapshot, whose size follows the labels alone, and not decisions or reviews.

        So the latest predictions go into the history early, and leave only flags to be counted.
        """
        history, policy = self.history, self.policy
        predictions, samples = self._entries()
        latest = distinct(history.predictions, predictions)[-policy.n_predictions :]
        flags = np.zeros(max(policy.n_entries, len(predictions)), np.uint8)
        for shift, name in enumerate(_COUNTED_FIELDS):
            flags[: len(predictions)] |= predictions[name].astype(np.uint8) << shift
        all_samples = np.concatenate([history.samples, samples])
        return {
            "history": vars(history) | {"samples": all_samples, "predictions": None},
            "latest": packed(latest, max(policy.n_predictions, len(latest))),
            "flags": flags,
            "lengths": np.array([len(history.samples), len(latest), len(predictions)]),
            "clock": self.counters[COUNTDOWN:].copy(),
            "alarms": self.alarms.copy(),
            "policy": policy,
            "thresholds": self.thresholds,
            "is_after_fit": self.is_after_fit,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        n_reviewed, n_latest, n_predictions = state["lengths"]
        reviewed, samples = np.split(state["history"]["samples"], [n_reviewed])
        latest = unpacked(state["latest"][:n_latest])
        flags = state["flags"][:n_predictions]
        predictions = records(
            PREDICTION,
            n_predictions,
            predicted=-1,  # so that they are counted, but not kept a second time
            is_answered=flags & 1,
            is_decision=flags >> 1 & 1,
            forced_reason=flags >> 2,
        )
        self._resume(
            predictions,
            samples,
            state["clock"],
            history=History(**state["history"] | {"samples": reviewed, "predictions": latest}),
            alarms=np.array(state["alarms"]),
            policy=state["policy"],
            thresholds=state["thresholds"],
            is_after_fit=state["is_after_fit"],
        )


#: In the order of their bits in a snapshot. The last takes all the higher bits.
_COUNTED_FIELDS = "is_answered", "is_decision", "forced_reason"
_COEFFICIENT = schema.checked(real_number, -1e3, 1e3)
HISTORY = schema.record(
    History,
    checks=SAMPLES.at("samples"),
    older=SAMPLES,
    guesses=PREDICTIONS.at("predictions"),
    tallies=schema.array(np.float64, 2, 6, low=0, high=1e100),
    cusum=schema.NUMBER,
    n_checked=schema.NUMBER.at("n_sampled"),
    n_unchecked=schema.NUMBER.at("n_unsampled"),
    n_held_out=schema.NUMBER,
    recalibration=schema.record(Recalibration, intercept=_COEFFICIENT, slope=schema.NUMBER),
    has_weak_labels=schema.FLAG,
    scope_odds=schema.optional(
        schema.record(
            ScopeOdds,
            intercept=_COEFFICIENT,
            ood_slope=_COEFFICIENT,
            uncertainty_slope=_COEFFICIENT,
            n_rows=schema.COUNT,
        )
    ),
)
_SAVED_FORM = schema.record(
    dict,
    history=HISTORY,
    # These two are the entries since the last review.
    guesses=PREDICTIONS.at("predictions"),
    checks=SAMPLES.at("samples"),
    cuts=schema.record(
        Thresholds,
        uncertainty=schema.array(np.float64, 2),
        familiarity=schema.array(np.float64, 2).at("ood_score"),
        by_class=schema.array(np.float64, None),
        ceilings=schema.array(np.float64, None).at("miss_probability"),
    ).at("thresholds"),
    clock=schema.array(np.float64, 3),  # the countdown, the cost of a sample, and the period
    alarms=schema.array(np.float64, 3, 3),
    is_after_fit=schema.FLAG,
)
