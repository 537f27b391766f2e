"""Finding topics of the traffic that a model's few labelled rows lack.

With a few labels for each class, most of the words of any row are new to the model, so its own OOD
score hardly tells an unknown class from a known one. The traffic itself shows which words go
together. Its rows and the labelled ones are linked to their nearest rows, in their joint latent
semantic directions. An unknown topic is then a region of that graph with few labelled rows. So a
row's *label density*, the share of labelled rows on a short random walk from it, joins its score.

The graph is made without the labels, and no row counts its own. So in traffic like the labelled
rows, both get the same scores, and a two-sample test tells whether they do.

References
----------
Deerwester, Dumais, Furnas, Landauer and Harshman, "Indexing by Latent Semantic Analysis", 1990.
Schilling, "Multivariate Two-Sample Tests Based on Nearest Neighbors", 1986.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from .._features.documents import take_documents
from .._persistence import schema
from ..kernels._structures import Array, Documents, Flags, Floats, Int32s, Int64s
from ..kernels._thresholds import SAMPLE, UNSCORED
from ..selective._heuristics import HEURISTICS
from ..selective._ranks import NO_SHIFT, SAMPLES_FOR_OUTLIERS, Ranks, Shift
from ..selective._samples import Scope, joined, records
from .neighbors import nearest_neighbors

_MIN_BATCH = 200  # distinct rows, below which a batch is not worth a graph
_MAX_TRAFFIC = 1500  # rows in one graph, whose cost grows with their square
_N_DIRECTIONS = 40
_N_STEPS = 8  # of the walk
_N_GROUPS = 32  # a row does not count the labels of its own group
_LOW_DENSITY = 0.1  # of the mean. Any lower one says no more
_DENSITY_WEIGHT = 5.0  # of its logarithm, beside the standardised OOD score
#: Pearson's chi-squared for each degree of freedom, up to which the classes' shares count as equal.
#: Unknown topics change them too, and weights for that would hide those topics.
_USUAL_CHI_SQUARED = 2.5
#: A test at about 1%. Neighbours' densities are alike, so they vary more than a test assumes.
_BATCH_DEVIATIONS = 2.8
#: The folds' OOD scores come from other models than the traffic's, and sometimes differ by more
#: than chance. So the density alone must bear out a difference, and can also refute one.
_DENSITY_DEVIATIONS = 1.4

# A stream.
#: Stricter, unless most rows seem out of scope: tests are many, and an alarm stops every answer.
_STREAM_DEVIATIONS = 3.8
_TOLERATED_EXCESS = 0.25  # of the target. The rows of unknown topics are two to four times as many
_FIRST_PERIOD = 60  # rows between tests
_LENGTHENING = 1.5
_ALARM_PERIOD = 400  # which is less than an alarm lasts
_LONGEST_PERIOD = 3200
_WINDOW = 1000  # the latest rows, that a test takes


class _Scores(NamedTuple):
    """The scores of the labelled rows, and after them those of some traffic."""

    own: Array  # the model's OOD scores
    density: Floats
    weights: Floats  # of the labelled rows

    @property
    def joint(self) -> Floats:
        return _standardised(self.own) + _DENSITY_WEIGHT * np.log(self.density + _LOW_DENSITY)

    def has_lower_density(self) -> bool:
        labelled, traffic = self._ranks(self.density)
        error = math.sqrt(1 / labelled.n + 1 / len(traffic))
        return bool(labelled.normal_ranks(traffic).mean() < -_DENSITY_DEVIATIONS * error)

    def shift(self, lowest: float = -np.inf) -> Shift:
        """Compare the joint scores of the rows whose own score is `lowest` or more."""
        is_kept = self.own >= lowest
        if min(map(np.sum, np.split(is_kept, [len(self.weights)]))) < HEURISTICS.min_ood_rows:
            return NO_SHIFT
        labelled, traffic = self._ranks(self.joint, lowest)
        if labelled.n < SAMPLES_FOR_OUTLIERS:  # or the test would leave the lowest rows out
            traffic = traffic.clip(labelled.outlier_score)
        return labelled.compare(_scope(traffic))

    def levels(self) -> Floats:
        """Return the share of the labelled rows that each other row exceeds in joint score."""
        labelled, traffic = self._ranks(self.joint)
        return ndtr(labelled.normal_ranks(traffic))

    def _ranks(self, scores: Floats, lowest: float = -np.inf) -> tuple[Ranks, Floats]:
        """Split some scores into the labelled rows' and the traffic's."""
        n, is_kept = len(self.weights), self.own >= lowest
        labelled = records(SAMPLE, n, ood_score=scores[:n], weight=self.weights)[is_kept[:n]]
        ranks = Ranks(labelled)
        ranks.n *= ranks.n / len(labelled)  # uneven weights are themselves only estimates
        return ranks, scores[n:][is_kept[n:]]


class LabelledWords(NamedTuple):
    """The hashed words of the rows that a model's thresholds rest on, in no order."""

    words: sparse.csr_array  # (rows, keys): how often each row has each word
    keys: Int32s  # rising
    predicted: Int32s  # the class numbers that the folds gave them
    ood_scores: Array  # likewise
    n_classes: int  # that the model had
    n_learned: int  # by the model. Once it has learned many more, these rows no longer describe it

    @classmethod
    def of(
        cls, terms: Documents, predictions: Array, n_classes: int, n_learned: int
    ) -> "LabelledWords | None":
        """Return None if the rows are too few or too many to be of use."""
        if not _are_few(len(predictions)):
            return None
        predicted = predictions["predicted"].astype(np.int32)
        return cls(*_word_counts(terms), predicted, predictions["ood_score"], n_classes, n_learned)

    def rescored(self, predictions: Array, terms_of: Callable[[Int64s], Documents]) -> Array:
        """Return records of `PREDICTION`, with OOD scores that set unknown topics apart.

        They are `UNSCORED` if most rows have such topics. `terms_of` returns the terms of the rows
        at some positions.
        """
        labelled = Ranks(records(SAMPLE, len(self.predicted), ood_score=self.ood_scores))
        is_new, rows, copies = self._distinct(predictions)
        if len(rows) < _MIN_BATCH:
            return predictions
        own = predictions["ood_score"][rows]
        own_shift = labelled.compare(_scope(own))
        if own_shift.is_mostly_out_of_scope:
            return predictions

        def with_scores(ood_scores: Array) -> Array:
            rescored = predictions.copy()
            rescored["ood_score"][is_new] = ood_scores[copies]
            return rescored

        # The model's own thresholds see to the plain outliers.
        lowest = labelled.outlier_score if labelled.n >= SAMPLES_FOR_OUTLIERS else -np.inf
        first, *others = np.array_split(rows, math.ceil(len(rows) / _MAX_TRAFFIC))
        parts = [self._scores(predictions[first], terms_of(first))]
        shift = parts[0].shift(lowest)
        if not parts[0].has_lower_density():
            if not own_shift.has_longer_tail:
                return predictions
            levels = ndtr(_standardised(own))  # as in ordinary traffic
        elif shift.is_mostly_out_of_scope:
            return with_scores(np.full(len(rows), UNSCORED))
        elif shift.tail_deviations > _BATCH_DEVIATIONS:
            parts += [self._scores(predictions[part], terms_of(part)) for part in others]
            levels = np.concatenate([part.levels() for part in parts])
        else:
            return predictions
        return with_scores(np.where(own < lowest, own, np.quantile(self.ood_scores, levels)))

    def hide_topics(
        self, predictions: Array, terms: Documents, lowest: float, max_error: float
    ) -> bool:
        """Return whether unknown topics break a target among the rows that reach `lowest`."""
        _, rows, _ = self._distinct(predictions)
        if len(rows) < HEURISTICS.min_traffic_rows:
            return False
        scores = self._scores(predictions[rows], take_documents(terms, rows))
        shift = scores.shift()
        needed = _BATCH_DEVIATIONS if shift.is_mostly_out_of_scope else _STREAM_DEVIATIONS
        if shift.tail_deviations <= needed or not scores.has_lower_density():
            return False
        if shift.is_mostly_out_of_scope:
            return True
        accepted = scores.shift(lowest)  # which may be too few to show that they are safe
        return accepted is NO_SHIFT or accepted.tail_excess > _TOLERATED_EXCESS * max_error

    def _distinct(self, predictions: Array) -> tuple[Flags, Int64s, Int64s]:
        """Return which rows can be compared, the distinct ones, and each one's place among those.

        Keys are hashes, so the distinct rows are in a random order.
        """
        is_new = (predictions["forced_reason"] == 0) & (predictions["is_repeat"] == 0)
        is_new &= predictions["predicted"] < self.n_classes  # and not of a later class
        keys = predictions["key"][is_new]
        _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        return is_new, np.flatnonzero(is_new)[firsts], copies

    def _scores(self, predictions: Array, terms: Documents) -> _Scores:
        weights = _label_shift_weights(self.predicted, predictions["predicted"].astype(np.intp))
        words = _stacked((self.words, self.keys), _word_counts(terms))
        density = _label_density(_latent_directions(words), weights)
        return _Scores(np.r_[self.ood_scores, predictions["ood_score"]], density, weights)


class RecentRows:
    """The terms and predictions of a stream's latest rows, which are tested now and then.

    The first test is early. Tests are slow, so the period between them grows while all is calm.
    """

    def __init__(self) -> None:
        self.period = _FIRST_PERIOD
        self.n_left = _FIRST_PERIOD  # rows before the next test
        self._parts: list[tuple[Array, Documents]] = []

    def add(self, n_rows: int, read: Callable[[int], tuple[Array, Documents]]) -> None:
        """Count up to `n_left` rows. `read` returns the predictions and terms from a row on."""
        n_unneeded = max(self.n_left - _WINDOW, 0)
        if n_rows > n_unneeded:
            self._parts.append(read(n_unneeded))
        self.n_left -= n_rows

    def hide_topics(self, test: Callable[[Array, Documents], bool]) -> bool:
        """Return the result of a test of the rows, and start the next period."""
        predictions, terms = zip(*self._parts, strict=True)
        indptr, columns, values = zip(*terms, strict=True)
        lengths = np.concatenate([ends[1:] - ends[:-1] for ends in indptr])
        all_terms = Documents(np.r_[0, lengths.cumsum()], *map(np.concatenate, (columns, values)))
        n_rows = len(lengths)
        latest = np.arange(max(n_rows - _WINDOW, 0), n_rows)
        window = joined(*predictions)[latest], take_documents(all_terms, latest)
        is_alarm = test(*window)
        longest = _ALARM_PERIOD if is_alarm else _LONGEST_PERIOD
        period = min(int(_LENGTHENING * self.period), longest)
        vars(self).update(period=period, n_left=period, _parts=[window])
        return is_alarm


def _scope(ood_scores: Array) -> Scope:
    return Scope(records(SAMPLE, 0), ood_scores, np.ones(len(ood_scores)))


def _are_few(n_labels: int) -> bool:
    return HEURISTICS.min_ood_rows <= n_labels <= HEURISTICS.few_labels


def _word_counts(terms: Documents) -> tuple[sparse.csr_array, Int32s]:
    """Return the counts of whole words, shaped (rows, words), and each word's key."""
    is_word = (terms.columns >= 0) & (terms.values > 0)
    keys, columns = np.unique(terms.columns[is_word], return_inverse=True)
    indptr = np.r_[0, is_word.cumsum()][terms.indptr]
    shape = len(indptr) - 1, len(keys)
    return sparse.csr_array(
        (terms.values[is_word].astype(np.float32), columns, indptr), shape
    ), keys


def _stacked(*parts: tuple[sparse.csr_array, Int32s]) -> sparse.csr_array:
    """Return the rows of several matrices of words, over all their keys."""
    all_keys = np.unique(np.concatenate([keys for _, keys in parts]))
    widened = [
        sparse.csr_array(
            (words.data, all_keys.searchsorted(keys)[words.indices], words.indptr),
            (words.shape[0], len(all_keys)),
        )
        for words, keys in parts
    ]
    return sparse.vstack(widened, format="csr")


def _latent_directions(words: sparse.csr_array) -> Array:
    """Return each row's unit vector in the leading singular vectors of the tf-idf matrix."""
    frequencies = np.bincount(words.indices, minlength=words.shape[1])
    is_shared = frequencies > 1
    if np.count_nonzero(is_shared) < 3:
        return np.zeros((words.shape[0], 1), np.float32)
    idf = np.log(words.shape[0] / frequencies[is_shared]).astype(np.float32)
    tfidf = normalize(words[:, is_shared].log1p().multiply(idf).tocsr())
    vectors, values, _ = randomized_svd(
        tfidf, _N_DIRECTIONS, n_oversamples=5, n_iter=2, random_state=0
    )
    return normalize((vectors * values)[:, 1:])  # the first is what all the rows have in common


def _label_shift_weights(of_labelled: Int32s, of_traffic: Array) -> Floats:
    """Return weights for the labelled rows, under which they are predicted as the traffic is.

    A class that is commoner in the traffic than among the labels is no unknown topic.
    """
    names, classes = np.unique(np.r_[of_labelled, of_traffic], return_inverse=True)
    labelled, traffic = np.split(classes, [len(of_labelled)])
    counts = np.array([np.bincount(part, minlength=len(names)) for part in (labelled, traffic)])
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    chi_squared = (np.square(counts - expected) / expected).sum()
    usual = _USUAL_CHI_SQUARED * (len(names) - 1)
    if chi_squared <= usual or len(names) == 1:
        return np.ones(len(labelled))
    ratios = (counts[1, labelled] + 1) / counts[0, labelled]
    return 1 + (1 - (usual / chi_squared) ** 2) * (ratios / ratios.mean() - 1)


def _label_density(directions: Array, weights: Floats) -> Floats:
    """Return each row's label density, over the mean. The labelled rows are the first."""
    n_rows, n_labelled = len(directions), len(weights)
    if directions.shape[1] == 1:  # the rows share too few words to have neighbours
        return np.ones(n_rows)
    neighbors = nearest_neighbors(directions)
    links = neighbors + neighbors.T
    step = sparse.diags_array(1 / links.sum(axis=1)) @ links

    # Each group walks twice: to meet the labelled rows of the other groups, and all their rows.
    rows = np.arange(n_rows)
    groups = rows % _N_GROUPS
    marks = np.ones((n_rows, _N_GROUPS, 2), np.float32)
    marks[:n_labelled] = weights[:, None, None]
    marks[n_labelled:, :, 0] = 0
    marks[rows, groups] = 0
    met = np.zeros((n_rows, 2))
    for _ in range(_N_STEPS):
        marks = (step @ marks.reshape(n_rows, -1)).reshape(marks.shape)
        met += marks[rows, groups]
    density = met[:, 0] / (met[:, 1] + 1e-9)
    return density / (density.mean() + 1e-9)


def _standardised(scores: Array) -> Floats:
    """Return each score's rank among them all, as a normal quantile."""
    ordered = np.sort(scores)
    n_below = (ordered.searchsorted(scores) + ordered.searchsorted(scores, "right")) / 2
    return ndtri(n_below / len(scores))


def _loaded(**fields: Any) -> LabelledWords:
    loaded = LabelledWords(**fields)
    n_rows = len(loaded.predicted)
    fits = loaded.words.shape == (n_rows, len(loaded.keys)) and _are_few(n_rows)
    schema.expect(fits, "the labelled rows' words are malformed")
    schema.within(loaded.words.data, 0, 1e30)
    return loaded._replace(words=loaded.words.astype(np.float32))


LABELLED_WORDS = schema.record(
    _loaded,
    words=schema.MATRIX,
    keys=schema.array(np.int32, None),
    predicted=schema.array(np.int32, "rows", low=0, high="classes"),
    ood_scores=schema.array(np.float32, "rows", low=-1e30, high=1e30),
    n_classes=schema.COUNT,
    n_learned=schema.COUNT,
)
