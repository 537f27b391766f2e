"""How much of the traffic is of classes that a model's few labelled rows lack.

With few labels, most words of any row are new to the model, so no score tells an unknown class from
a known one for sure. But the labelled rows show how both kinds score. Each is predicted twice: by a
model without its fold of rows, and by a model without its fold of *classes*, to which it is out of
scope. Its label density in a graph with the traffic is likewise measured both ways.

A logistic regression tells the two apart by OOD score, uncertainty and density. The traffic's
outputs are then a mixture of theirs, which gives the share of it that is out of scope, and each
row's chance of being so.

References
----------
Vyas et al., "Out-of-Distribution Detection Using an Ensemble of Self Supervised Leave-out
Classifiers", 2018.
"""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._cross_validation import N_FOLDS
from .._persistence import schema
from .._utils.blas import small_products
from ..kernels._structures import Array, Documents, Flags, Floats, Int32s, Int64s
from ..kernels._thresholds import SAMPLE
from ..selective._heuristics import HEURISTICS
from ..selective._logistic import MAX_LOG_ODDS, log_odds, logistic_regression
from ..selective._prevalence import Mixture, is_far_below, label_shift_weights
from ..selective._ranks import Ranks
from ..selective._results import Predictions
from ..selective._samples import ScopeOdds, joined, records, scores_of
from .label_density import Words, label_density

MIN_BATCH = 200  # distinct rows, below which a batch is not worth a graph
_MAX_TRAFFIC = 2000  # rows in the graph, whose cost grows with their square
_DIRECTIONS = 40, 120  # one for each class, within these limits
_LOW_DENSITY = 0.1  # any lower one says no more
_OWN_CLASS_SHARE = 0.2  # of the labels around a row, by measurement
_PENALTY = 1.0  # the ridge of the logistic regression
_MIN_COUNTED = 10  # rows of the traffic that are no plain outliers
#: Of the labels. Without a fold of classes that has more, too few are left to stand for them all.
_MAX_FOLD_SHARE = 0.6

# The periods between a stream's searches, in rows.
_FIRST_PERIOD = 25
_LENGTHENING = 2
#: The longest period by the share that was found. An estimate that costs coverage is soon renewed.
_LONGEST_PERIODS = (0, 0.1, HEURISTICS.most_out_of_scope), (6000, 2000, 500)
_OUTDATED_AGE = 7000  # which only a model that is loaded anew for every few rows reaches


class Rows(NamedTuple):
    """Some rows of the traffic."""

    predictions: Array  # of PREDICTION
    words: Words

    @classmethod
    def sample(cls, predictions: Array, terms_of: Callable[[Int64s], Documents]) -> "Rows":
        """Return a sample of the distinct rows that can be compared with labelled ones.

        `terms_of` returns the terms of the rows at some positions.
        """
        rows = _sampled(predictions)
        return cls(predictions[rows], Words.of(terms_of(rows)))

    @classmethod
    def joined(cls, *parts: "Rows") -> "Rows":
        predictions, words = zip(*parts, strict=True)
        return cls(joined(*predictions), Words.stacked(*words))

    def sampled(self) -> "Rows":
        """Return what `sample` would. A sample of the joined samples of parts is the whole's."""
        return self.take(_sampled(self.predictions))

    def take(self, rows: Int64s) -> "Rows":
        return Rows(self.predictions[rows], self.words._replace(counts=self.words.counts[rows]))


def _sampled(predictions: Array) -> Int64s:
    """Return the first row of each of the lowest keys. They are hashes, so that is at random."""
    rows = np.flatnonzero(are_new(predictions))
    _, firsts = np.unique(predictions["key"][rows], return_index=True)
    return rows[firsts[:_MAX_TRAFFIC]]


def are_new(predictions: Array) -> Flags:
    """Return whether each prediction has grounds, and is for no repeat of a training row."""
    return (predictions["forced_reason"] == 0) & (predictions["is_repeat"] == 0)


class UnknownClasses(NamedTuple):
    """What a sample of the traffic showed."""

    share: float
    odds: ScopeOdds  # for rows outside the sample
    keys: Array  # of the sample's rows, rising
    chances: Floats  # that those are out of scope
    unfamiliar_score: float  # the OOD score below which rows are plain outliers, and not counted
    n_classes: int  # that the model had when it was fitted

    def scoped(self, predictions: Array) -> Array:
        """Return records of `SCOPED_PREDICTION`, whose OOD scores are in the order of the chances.

        Each row's result is independent of the other rows.
        """
        scoped = self.odds.scoped(predictions)
        chances, ood_scores = scoped["out_of_scope"], scoped["ood_score"]
        at = self.keys.searchsorted(predictions["key"]).clip(max=len(self.keys) - 1)
        is_sampled = self.keys[at] == predictions["key"]
        chances[is_sampled] = self.chances[at[is_sampled]]
        chances[(predictions["is_repeat"] > 0) | (predictions["predicted"] >= self.n_classes)] = 0
        # Plain outliers keep their scores, and all other rows stay above them.
        is_inlier = ood_scores >= self.unfamiliar_score
        ood_scores[is_inlier] = self.unfamiliar_score + MAX_LOG_ODDS - log_odds(chances[is_inlier])
        return scoped


def with_chances(predictions: Predictions, found: UnknownClasses | None) -> Predictions:
    """Return a batch's predictions, with each row's chance of being out of scope if it is known."""
    return predictions._replace(records=found.scoped(predictions.records)) if found else predictions


class LabelledRows(NamedTuple):
    """The rows that a model's thresholds rest on, in no order, to compare the traffic with."""

    words: Words
    predicted: Int32s  # the class numbers that the folds gave them
    classes: Int32s  # their true ones
    as_known: Array  # `scores_of` their predictions by models without their fold of rows
    as_unknown: Array  # and by models without their fold of classes
    is_self_trained: bool  # whether the model also learned unlabelled rows
    n_classes: int  # that the model had
    n_learned: int  # by the model. Once it has learned many more, these rows no longer describe it

    def unknown_classes(self, sample: Rows, min_rows: int = MIN_BATCH) -> UnknownClasses | None:
        """Compare a sample of the traffic with these rows. Return None if either are too few."""
        sample = sample.take(np.flatnonzero(sample.predictions["predicted"] < self.n_classes))
        traffic = sample.predictions
        if len(traffic) < min_rows:
            return None
        weights = label_shift_weights(self.classes, self.predicted, traffic["predicted"])
        samples = records(SAMPLE, len(weights), ood_score=self.as_known[:, 0])
        lowest = Ranks(samples).unfamiliar_score
        with small_products():
            known, unknown, asked = self._inputs(sample, weights)
            if self.is_self_trained:
                asked[:, 1] -= _unexplained_shift(known, asked)
            chances = _chances(known, unknown, asked, weights, lowest, len(np.unique(self.classes)))
            if chances is None:
                return None
            share = float(chances[asked[:, 0] >= lowest].mean())
            flat = np.r_[log_odds(np.array(share)), 0, 0]
            plane = logistic_regression(scores_of(traffic), chances, flat, _PENALTY / 10)
        odds = ScopeOdds._make([*plane.tolist(), len(traffic)])
        return UnknownClasses(share, odds, traffic["key"], chances, lowest, self.n_classes)

    def _inputs(self, sample: Rows, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the scores of these rows as known and as unknown, and those of the sample.

        The columns are those of `scores_of`, and then the log of the label density.
        """
        n, folds = len(self.classes), class_folds(self.classes)
        n_directions = int(np.clip(self.n_classes, *_DIRECTIONS))
        directions = Words.stacked(self.words, sample.words).directions(n_directions)
        density, as_unknown = np.ones(n + len(sample.predictions)), np.ones(n)
        if directions is not None:
            density, as_unknown = label_density(directions, weights, folds)
            density[:n] *= _quota_correction(self.classes)
        density, as_unknown = np.log(density + _LOW_DENSITY), np.log(as_unknown + _LOW_DENSITY)
        return (
            np.c_[self.as_known, density[:n]],
            np.c_[self.as_unknown, as_unknown][np.bincount(folds)[folds] <= _MAX_FOLD_SHARE * n],
            np.c_[scores_of(sample.predictions), density[n:]],
        )


def _chances(
    known: Floats, unknown: Floats, asked: Floats, weights: Floats, lowest: float, n_classes: int
) -> Floats | None:
    """Return the chance that each `asked` row is out of scope, or None if there is no telling.

    Rows under the OOD score `lowest` are not counted, as they may be far stranger than any class.
    """
    outcomes = np.repeat([0, 1], [len(known), len(unknown)])
    inputs = np.r_[known, unknown]
    if n_classes == 2:  # a model without one of them gives no scores to learn from
        inputs[:, :2] = 0
    line = logistic_regression(inputs, outcomes, np.zeros(4), _PENALTY)
    line[0] -= np.log(len(unknown) / len(known))  # which leaves the log of the likelihood ratio

    weights = weights[known[:, 0] >= lowest]
    inside, outside, traffic = (rows[rows[:, 0] >= lowest] for rows in (known, unknown, asked))
    if len(traffic) < _MIN_COUNTED:
        return None
    # A few classes may be far easier to tell apart than the rest are, and so hide a large share.
    has_low_scores = is_far_below(traffic[:, 0], inside[:, 0], weights, is_strict=True)
    if has_low_scores or is_far_below(traffic[:, 2], inside[:, 2], weights, is_strict=False):
        return np.ones(len(asked))
    of_traffic, of_inside, of_outside, of_asked = (
        line[0] + rows @ line[1:] for rows in (traffic, inside, outside, asked)
    )
    mixture = Mixture.of(of_traffic, of_inside, weights, of_outside, n_classes)
    return mixture.chances(of_asked) if mixture else None


def _quota_correction(classes: Int32s) -> Floats:
    """Return a factor for each labelled row's density, in case each class had a quota of labels.

    A labelled row then has one label of its class fewer around it than a row of the traffic has.
    Labels that were drawn at random have no such lack, and their classes' sizes vary more.
    """
    _, numbers, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    evenness = max(1 - sizes.var() / sizes.mean(), 0)
    return 1 + _OWN_CLASS_SHARE * evenness / sizes[numbers]


def _unexplained_shift(known: Floats, asked: Floats) -> float:
    """Return how much more uncertain the traffic is than its OOD scores explain.

    A self-trained model is less sure of new rows than of the rows in its graph, such as the folds'.
    That is no sign of unknown classes.
    """
    covariance = np.cov(known[:, :2].T)
    of_ood_score, of_uncertainty = asked[:, :2].mean(axis=0) - known[:, :2].mean(axis=0)
    return float(of_uncertainty - covariance[0, 1] / (covariance[0, 0] + 1e-9) * of_ood_score)


class RecentRows:
    """A stream's latest rows, which are searched now and then.

    The first search is early. Searches are slow, so the period between them grows. The rows are
    never saved, but `age` is: the number of rows that have come since the odds were last set.
    """

    def __init__(self, age: int = 0) -> None:
        self.age = age
        self.period = _FIRST_PERIOD
        self.n_left = _FIRST_PERIOD  # rows before the next search
        self._n_seen = 0
        self._earlier: list[Rows] = []
        self._parts: list[tuple[Array, Documents]] = []

    def add(self, n_rows: int, read: Callable[[int], tuple[Array, Documents]]) -> None:
        """Count up to `n_left` rows. `read` returns the predictions and terms from a row on."""
        n_unneeded = max(self.n_left - _MAX_TRAFFIC, 0)
        if n_rows > n_unneeded:
            self._parts.append(read(n_unneeded))
        self.n_left -= n_rows
        self._n_seen += n_rows
        self.age = min(self.age + n_rows, _OUTDATED_AGE)

    def copy(self) -> "RecentRows":
        twin = copy.copy(self)
        twin._parts = self._parts.copy()
        return twin

    def renewed(self, odds: ScopeOdds | None, labelled: LabelledRows) -> ScopeOdds | None:
        """Return the odds that the next rows are held to, after any search that is due."""
        if self.n_left:
            return odds if self.age < _OUTDATED_AGE else None
        found = self._search(labelled)
        # A model that was loaded has seen few rows, so it keeps odds that are recent and surer.
        if odds and self._n_seen < odds.n_rows - self.age:
            return odds
        self.age = 0
        return found

    def _search(self, labelled: LabelledRows) -> ScopeOdds | None:
        """Compare the rows with the labelled ones, and start the next period."""
        predictions, terms = zip(*self._parts, strict=True)
        indptr, columns, values = zip(*terms, strict=True)
        lengths = np.concatenate([ends[1:] - ends[:-1] for ends in indptr])
        all_terms = Documents(np.r_[0, lengths.cumsum()], *map(np.concatenate, (columns, values)))
        rows = Rows.joined(*self._earlier, Rows(joined(*predictions), Words.of(all_terms)))
        rows = rows.take(np.arange(len(rows.predictions))[-_MAX_TRAFFIC:])

        found = labelled.unknown_classes(rows.sampled(), HEURISTICS.min_ood_rows)
        longest = np.interp(found.share if found else 0, *_LONGEST_PERIODS)
        period = int(min(_LENGTHENING * self.period, longest))
        earlier = [rows] if period < _MAX_TRAFFIC else []
        vars(self).update(period=period, n_left=period, _earlier=earlier, _parts=[])
        return found.odds if found else None


def class_folds(classes: Int32s) -> Int64s:
    """Return a fold for each row's class number."""
    return np.unique(classes, return_inverse=True)[1] % N_FOLDS


def suit_a_search(classes: Int32s) -> bool:
    """Return whether labelled rows of these classes are few, but enough to leave some out."""
    is_few = HEURISTICS.min_ood_rows <= len(classes) <= HEURISTICS.few_labels
    return is_few and bool(np.ptp(class_folds(classes)))


def _loaded(**fields: Any) -> LabelledRows:
    loaded = LabelledRows(**fields)
    counts, keys = loaded.words
    fits = counts.shape == (len(loaded.predicted), len(keys)) and suit_a_search(loaded.classes)
    schema.expect(fits, "the labelled rows' words are malformed")
    schema.within(counts.data, 0, 1e30)
    return loaded._replace(words=Words(counts.astype(np.float32), keys))


_SCORES = schema.array(np.float64, "rows", 2, low=-1e5, high=1e5)
LABELLED_ROWS = schema.record(
    _loaded,
    words=schema.record(Words, counts=schema.MATRIX, keys=schema.array(np.int32, None)),
    predicted=schema.array(np.int32, "rows", low=0, high="classes"),
    classes=schema.array(np.int32, "rows", low=0, high="classes"),
    as_known=_SCORES,
    as_unknown=_SCORES,
    is_self_trained=schema.FLAG,
    n_classes=schema.COUNT,
    n_learned=schema.COUNT,
)
