"""The end of a fit on few labels: calibrating on folds, and using unlabelled rows if they help."""

import numpy as np

from .._features.documents import Batch, take
from .._protocol import FoldReport
from .._utils.blas import small_products
from .._utils.labels import Labels
from ..kernels._structures import Int64s
from ..kernels._thresholds import NO_EVIDENCE, Thresholds
from ..selective._samples import scores_of
from .fitted_state import TextState, is_clumped
from .folds import (
    MAX_FOLD_LABELS,
    MIN_FOLD_LABELS,
    OutOfFold,
    Trainer,
    out_of_fold,
    out_of_scope,
    take_encoded,
)
from .label_density import Words
from .self_training import MIN_UNLABELLED, self_train, unlabelled_room
from .unknown_classes import LabelledRows, are_new, suit_a_search

#: With so many labels, in all and for each class, the stream's own samples answer about as much as
#: those of folds. Folds take several times as long, so they are then only for unlabelled rows.
_PLENTY = 2000
_PLENTY_OF_A_CLASS = 200
#: Where most labelled rows have copies in other folds, the folds hold too few rows that are new to
#: their models. Below this share of the stream's samples, those are kept instead.
_MIN_NEW_SHARE = 0.4
#: Texts without a known word are answered like others if the folds have this many of them, and
#: predict them as well as the others or with this error.
_MIN_SUBWORD_ROWS = 20
_LOW_ERROR = 0.2
#: The labelled rows' words are kept if they surely fit in this share of `max_memory`.
_WORDS_SHARE = 0.1
_BYTES_PER_TERM = 8
#: Of a supervised model's rise in OOD score over its folds', what a self-trained one still has.
_TAUGHT_GAIN = 0.8


def refine(
    trainer: Trainer, supervised: TextState, batch: Batch, labels: Labels, *, uses_unlabelled: bool
) -> tuple[TextState, FoldReport | None]:
    """Return the state to keep after a fit on these rows, and what its folds showed.

    `supervised` has learned the labelled rows. It is returned as it is if folds do not apply.
    """
    labelled = np.flatnonzero(labels.counts)
    if not MIN_FOLD_LABELS <= len(labelled) <= MAX_FOLD_LABELS or not supervised.has_learned:
        return supervised, None
    truth = labels.take(labelled)
    if is_clumped(truth):
        labelled = np.random.default_rng(0).permutation(labelled)
        truth = labels.take(labelled)
    unlabelled = _unlabelled_sample(supervised, labels) if uses_unlabelled else labelled[:0]
    n_plenty = max(_PLENTY, _PLENTY_OF_A_CLASS * len(supervised.learned_labels))
    if not len(unlabelled) and len(labelled) >= n_plenty:
        return supervised, None
    rows = supervised.encoded(take(batch, np.r_[labelled, unlabelled]))

    labelled_rows = take_encoded(rows, np.arange(len(labelled)))
    folds = out_of_fold(trainer, supervised, labelled_rows, truth)
    if _subwords_suffice(folds):
        supervised.table.state["accepts_subwords"] = True
        folds = out_of_fold(trainer, supervised, labelled_rows, truth)
    samples = folds.predictions.samples(folds.truth)
    n_new = np.count_nonzero(samples["is_repeat"] == 0)
    if not n_new or n_new < _MIN_NEW_SHARE * supervised.monitor.up_to_date().n_sampled:
        return supervised, None
    supervised.rest_thresholds_on(folds.predictions, folds.truth, folds.ood_gain)
    supervised.labelled_rows = _labelled_rows(trainer, supervised, folds, labelled_rows, truth)
    if not len(unlabelled):
        return supervised, _report(supervised, folds, labelled)

    with small_products():
        result = self_train(trainer, supervised, rows, truth)
    if result is None:
        return supervised, _report(supervised, folds, labelled)._replace(
            n_unlabelled=len(unlabelled)
        )
    taught, taught_folds = result
    accuracies = _accuracy(taught_folds), _accuracy(folds)
    kept = supervised
    if brier_score(taught_folds) < brier_score(folds):
        taught.monitor = supervised.monitor
        taught.rest_thresholds_on(taught_folds.predictions, taught_folds.truth)
        if supervised.labelled_rows:
            taught.labelled_rows = _rescaled(supervised.labelled_rows, folds, taught_folds)
        kept, folds = taught, taught_folds
    report = _report(kept, folds, labelled)
    return kept, report._replace(
        n_unlabelled=len(unlabelled), uses_unlabelled=kept is taught, accuracies=accuracies
    )


def _labelled_rows(
    trainer: Trainer, state: TextState, folds: OutOfFold, batch: Batch, truth: Labels
) -> LabelledRows | None:
    """Return the labelled rows as the traffic is compared with them, if they are few."""
    if folds.predictions.rows is not None:  # a tagger
        return None
    is_new = are_new(folds.predictions.records)
    rows, known = folds.rows[is_new], folds.predictions.records[is_new]
    classes = truth.class_numbers(state.index)
    if not suit_a_search(classes[rows]):
        return None
    terms = state.text_terms(batch, rows)
    if _BYTES_PER_TERM * len(terms.columns) > _WORDS_SHARE * state.table.max_memory:
        return None
    as_known = scores_of(known) + np.array([folds.ood_gain, 0])

    predictions, true_labels, positions, _ = out_of_scope(trainer, state, batch, truth)
    at = np.argsort(positions)[rows]
    as_unknown = scores_of(predictions.records[at])
    # A model of one class has no scores, and one with descriptions may still know the class. Such
    # a row takes the usual scores, so that only its label density sets it apart.
    is_right = true_labels.include(true_labels.code_of(predictions.labels))
    is_unscored = ((predictions.records["forced_reason"] > 0) | is_right)[at]
    as_unknown[is_unscored] = as_known.mean(axis=0)
    return LabelledRows(
        words=Words.of(terms),
        predicted=known["predicted"].astype(np.int32),
        classes=classes[rows],
        as_known=as_known,
        as_unknown=as_unknown,
        is_self_trained=False,
        n_classes=len(state.index),
        n_learned=state.n_learned,
    )


def _rescaled(labelled: LabelledRows, folds: OutOfFold, taught_folds: OutOfFold) -> LabelledRows:
    """Return the labelled rows of some `folds`, as a model that was also self-trained scores them.

    Training it again without each fold of classes would double the time of a fit. So a row of an
    unknown class is taken to rank among the others as it did before.
    """
    rows = folds.rows[are_new(folds.predictions.records)]
    records = taught_folds.predictions.records[np.argsort(taught_folds.rows)[rows]]
    as_known = scores_of(records)
    gain = _TAUGHT_GAIN * folds.ood_gain / (labelled.as_known[:, 0].std() + 1e-9)
    as_known[:, 0] += gain * as_known[:, 0].std()
    scales = zip(labelled.as_unknown.T, labelled.as_known.T, as_known.T, strict=True)
    as_unknown = np.column_stack(
        [np.interp(x, np.sort(old), np.sort(new)) for x, old, new in scales]
    )
    predicted = records["predicted"].astype(np.int32).clip(0)
    return labelled._replace(
        predicted=predicted, as_known=as_known, as_unknown=as_unknown, is_self_trained=True
    )


def _subwords_suffice(folds: OutOfFold) -> bool:
    """Return whether texts without a known word, such as typos and codes, were predicted well."""
    predictions, truth = folds.predictions, folds.truth
    if predictions.rows is not None:  # a tagger
        return False
    records = predictions.records
    is_wrong = ~truth.include(truth.code_of(predictions.labels))
    # A text that has no known subword either gets no OOD score.
    has_only_subwords = (records["forced_reason"] == NO_EVIDENCE) & (records["ood_score"] != 0)
    if np.count_nonzero(has_only_subwords) < _MIN_SUBWORD_ROWS:
        return False
    with_words = is_wrong[records["forced_reason"] == 0]
    usual_error = with_words.mean() if len(with_words) >= _MIN_SUBWORD_ROWS else 0
    return bool(is_wrong[has_only_subwords].mean() <= max(usual_error, _LOW_ERROR))


def _unlabelled_sample(supervised: TextState, labels: Labels) -> Int64s:
    """Return the positions of the unlabelled rows to learn from, which may be none."""
    unlabelled = np.flatnonzero(labels.counts == 0)
    table = supervised.table
    room = unlabelled_room(len(labels) - len(unlabelled), table.n_classes, table.max_memory)
    can_learn = len(supervised.learned_labels) > 1 and table.room_for_terms() > 0
    if not can_learn or min(len(unlabelled), room) < MIN_UNLABELLED:
        return unlabelled[:0]
    if len(unlabelled) > room:
        unlabelled = np.sort(np.random.default_rng(0).choice(unlabelled, room, replace=False))
    return unlabelled


def _accuracy(folds: OutOfFold) -> float:
    return folds.truth.accuracy(folds.predictions.labels, None)


def brier_score(folds: OutOfFold) -> float:
    """Return the mean squared error of the probabilities, which is steadier than the accuracy."""
    predictions, truth = folds.predictions, folds.truth
    rows = np.arange(len(truth)).repeat(truth.counts)
    columns = truth.positions_in(predictions.classes)
    errors = predictions.probabilities.copy()
    errors[rows, columns] -= 1 / truth.counts[rows]
    return float(np.square(errors).sum(axis=1).mean())


def _report(state: TextState, folds: OutOfFold, labelled: Int64s) -> FoldReport:
    policy, thresholds = state.monitor.policy, Thresholds()
    if policy.targets.any:
        thresholds = state.monitor.history.controller(policy, state.labels).thresholds_
    assessment = folds.predictions.assessment(thresholds)
    rows = labelled[folds.rows]
    return FoldReport(folds.truth, assessment, folds.predictions, rows, folds.ood_gain)
