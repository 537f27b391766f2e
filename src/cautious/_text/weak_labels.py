"""A fit with weak labels, such as an LLM's or a rule's. They teach, and only true labels calibrate.

The model learns every row under its true label or else its weak one, and then the true labels once
more, so that they win where the two kinds disagree. Five folds predict every row. Those with a true
label are the calibration samples, and the others are remembered, as `weak_evidence` explains.

Weak labels can be worse than none. So a model of the true labels alone, which may learn from the
other rows as unlabelled ones, is kept instead if the folds show it to be better.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import softmax

from .._features.documents import Batch, take
from .._protocol import FoldReport, WeakReport
from .._utils.labels import Labels, read_labels
from .._utils.messages import warn
from ..kernels._structures import Array, Flags, Int32s, Int64s
from ..kernels._tables import LEARNED
from ..kernels._thresholds import TRUSTED, Thresholds
from ..selective._monitor import History, Policy
from ..selective._results import Assessment, Predictions
from .blending import blend_weights
from .few_labels import brier_score
from .fitted_state import TextState
from .folds import (
    MAX_FOLD_LABELS,
    MIN_FOLD_LABELS,
    Learning,
    OutOfFold,
    Trainer,
    fold_numbers,
    learn_rows,
    out_of_fold,
)
from .weak_evidence import MIN_PAIRS, RememberedRows, WeakEvidence, row_keys

_MANY_PAIRS = 100
_FEW_PAIRS = (
    f"fewer than {MIN_PAIRS} rows had both a true and a weak label, so no row is answered on the "
    "strength of its weak label; give fit or calibrate the weak labels of the labelled rows too"
)


def read_weak_labels(weak_labels: Any, batch: Batch) -> Labels:
    """Validate a user's weak labels, which are like a `y` with at most one label for each row."""
    if not batch.is_text and batch.n_rows:
        raise ValueError("weak_labels needs texts or records, and X has counts")
    if isinstance(weak_labels, str):
        raise ValueError("weak_labels needs a label or None for each row, not a column's name")
    try:
        weak = read_labels(weak_labels, batch.n_rows)
    except ValueError as error:
        raise ValueError(f"weak_labels is read as y is, and {error}") from None
    if (weak.counts > 1).any():
        raise ValueError(f"row {weak.counts.argmax()} has several weak labels; give one a row")
    return weak


def true_or_weak(truth: Labels, weak: Labels) -> Labels:
    """Return each row's true labels or, where it has none, its weak one."""
    pairs = zip(truth.as_lists(), weak.as_lists(), strict=True)
    return Labels.of_rows([tuple(true or other) for true, other in pairs])


def fit_weak(
    learning: Learning,
    trainer_of: Callable[[TextState], Trainer],
    batch: Batch,
    truth: Labels,
    weak: Labels,
    fit_plain: Callable[[], tuple[TextState, FoldReport | None]] | None,
    *,
    may_shuffle: bool,
) -> tuple[TextState, FoldReport | None]:
    """Return the state to keep, and what the folds showed.

    `learning` has learned nothing yet, but knows how to read the batch. `fit_plain` fits another
    state on the true labels alone, if they suffice for that.
    """
    state = learning.state
    labels = true_or_weak(truth, weak)
    rows = np.flatnonzero(labels.counts)
    if may_shuffle:
        rows = np.random.default_rng(0).permutation(rows)
    encoded, labels = state.encoded(take(batch, rows)), labels.take(rows)
    is_true = truth.counts[rows] > 0
    learn_rows(learning, encoded, labels, np.arange(len(rows)))
    n_learned = state.n_learned
    learn_rows(learning, encoded, labels, np.flatnonzero(is_true))
    state.table.counters[LEARNED] = n_learned
    state.warn_of_lost_terms()
    state.note_weak_labels()
    if len(state.learned_labels) < 2 or len(rows) < MIN_FOLD_LABELS:
        return state, None

    keys = row_keys(encoded)
    folds = _fold_numbers(labels, is_true, keys, rows)
    predicted = out_of_fold(
        trainer_of(state), state, encoded, labels, folds=folds, is_learned_twice=is_true
    )
    of_true, of_weak = (_only(predicted, is_true), _only(predicted, ~is_true))
    of_true_in_batch = of_true._replace(rows=rows[of_true.rows])

    n_true = len(of_true.rows)
    if fit_plain and MIN_FOLD_LABELS <= n_true <= MAX_FOLD_LABELS:
        plain, report = fit_plain()
        if report:
            plain_folds = OutOfFold(report.predictions, report.truth, report.rows, report.ood_gain)
            if not len(of_weak.rows) or _loss(plain_folds) < _loss(of_true):
                assessment, of_pairs = _add_evidence(plain, plain_folds, weak, n_learned=0)
                return plain, report._replace(assessment=assessment, weak=of_pairs)

    if len(of_weak.rows):
        records = of_weak.predictions.records
        records["ood_score"] += predicted.ood_gain
        numbers = of_weak.truth.class_numbers(state.index)
        state.remembered_rows = RememberedRows.of(
            keys[of_weak.rows], numbers, of_weak.predictions, state.n_learned
        )
    if n_true:
        state.rest_thresholds_on(of_true.predictions, of_true.truth, of_true.ood_gain)
    assessment, of_pairs = _add_evidence(state, of_true_in_batch, weak, len(of_weak.rows))
    predictions, true_labels, true_rows, ood_gain = of_true_in_batch
    report = FoldReport(true_labels, assessment, predictions, true_rows, ood_gain, weak=of_pairs)
    return state, report


def _loss(folds: OutOfFold) -> float:
    """Return the Brier score at the best temperature.

    Noisy labels make a model modest, which is no fault, since thresholds rest on the true ones.
    """
    predictions = folds.predictions
    scores = np.log(predictions.probabilities + 1e-6)
    first_classes = folds.truth.class_numbers(predictions.classes)
    [sharpness] = blend_weights(scores[:, :, None], first_classes, np.ones(1), penalty=1.0)
    tempered = predictions._replace(probabilities=softmax(sharpness * scores, axis=1))
    return brier_score(folds._replace(predictions=tempered))


def _fold_numbers(labels: Labels, is_true: Flags, keys: Int64s, rows: Int64s) -> Int64s:
    """Return each row's fold. Each kind of label is spread evenly, and copies stay together.

    `rows` are their places in the user's order, in which a fold's rows are neighbours.
    """
    folds = np.empty(len(labels), np.int64)
    in_order = np.argsort(rows)
    true, weak = in_order[is_true[in_order]], in_order[~is_true[in_order]]
    for part in filter(len, (true, weak)):
        folds[part] = fold_numbers(labels.take(part))
    true_first = np.r_[true, weak]
    _, firsts, copy_of = np.unique(keys[true_first], return_index=True, return_inverse=True)
    folds[true_first] = folds[true_first[firsts[copy_of]]]
    return folds


def _only(folds: OutOfFold, is_kept: Flags) -> OutOfFold:
    """Return the predictions for the rows that `is_kept` marks, by their place in the batch."""
    kept = np.flatnonzero(is_kept[folds.rows])
    return folds._replace(
        predictions=folds.predictions.take(kept),
        truth=folds.truth.take(kept),
        rows=folds.rows[kept],
    )


def _add_evidence(
    state: TextState, folds: OutOfFold, weak: Labels, n_learned: int
) -> tuple[Assessment, WeakReport]:
    """Give a state what its folds show of the weak labels.

    Returns the assessment of the folds' rows with their weak labels, and how often those agree.
    """
    weak = weak.take(folds.rows)
    numbers = weak.class_numbers(state.index)
    state.weak_evidence, combined = WeakEvidence.of(
        folds.predictions, numbers, folds.truth, state.monitor, ood_gain=folds.ood_gain
    )
    has_both = weak.counts > 0
    agrees = folds.truth.include(weak.class_numbers(folds.truth.names))
    if has_both.sum() >= _MANY_PAIRS and agrees[has_both].all():
        warn(
            f"the weak label is the true one in all {has_both.sum():,} rows that have both. If "
            "those were corrected, give them as they were, or the others are trusted too far"
        )
    assessment = assess_with_weak(
        state, folds.predictions, combined, numbers, state.monitor.policy, is_traffic=False
    )
    return assessment, WeakReport(n_learned, int(has_both.sum()), int((agrees & has_both).sum()))


def assess_with_weak(
    state: TextState,
    of_model: Predictions,
    combined: Predictions,
    weak: Int32s,
    policy: Policy,
    *,
    is_traffic: bool = True,
) -> Assessment:
    """Return the assessment of combined predictions, in whichever of two ways answers more.

    Either the rows that have a weak label are held to thresholds of their own, or, as suits few
    samples of such rows, no row is taken to be surer than the model alone is of the same label.
    `is_traffic` is False for the calibration samples themselves.
    """
    if not policy.targets.any:
        return combined.assessment(Thresholds())
    remembered = state.current_rows()
    plain = (remembered.history if remembered else None) or state.monitor.up_to_date()
    own = state.weak_evidence.history if state.weak_evidence else None

    def judge(history: History, predictions: Predictions) -> tuple[Array, list[str]]:
        traffic = predictions.records if is_traffic else None
        thresholds, doubts = history.controller(policy, state.labels, traffic)._checked_thresholds()
        return thresholds.reasons(predictions.records, predictions.probabilities), doubts

    reasons, warnings = judge(
        plain, of_model._replace(records=combined.judged_as(of_model).records)
    )
    with_weak, without = np.flatnonzero(weak >= 0), np.flatnonzero(weak < 0)
    if len(with_weak) and own is None:
        warnings = warnings or [_FEW_PAIRS]
    elif len(with_weak) and own:
        apart = np.empty_like(reasons)
        own = own if remembered else own.without_repeats()
        apart[with_weak], doubts = judge(own, combined.take(with_weak))
        if len(without):
            apart[without], more_doubts = judge(plain, combined.take(without))
            doubts += more_doubts
        if np.count_nonzero(apart == TRUSTED) >= np.count_nonzero(reasons == TRUSTED):
            reasons, warnings = apart, doubts
    return combined.with_reasons(reasons, warnings)
