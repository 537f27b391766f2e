"""Finding topics of the traffic that a model's few labelled rows lack.

With a few labels for each class, most of the words of any row are new to the model, so its own OOD
score hardly tells an unknown class from a known one. A batch of traffic shows which words go
together. In the latent semantic directions of the batch and the labelled rows, an unknown topic
lies far from every class. If a two-sample test shows that the batch is further from the classes
than the labelled rows are, the error cannot be estimated, and nothing is answered.

The directions are found without the labels, and a labelled row is left out of its own class. So in
traffic like the labelled rows, both get the same scores.

References
----------
Deerwester, Dumais, Furnas, Landauer and Harshman, "Indexing by Latent Semantic Analysis", 1990.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from .._persistence import schema
from ..kernels._structures import Array, Documents, Floats, Int32s, Int64s
from ..kernels._thresholds import SAMPLE, UNSCORED
from ..selective._heuristics import HEURISTICS
from ..selective._ranks import SAMPLES_FOR_OUTLIERS, Ranks
from ..selective._samples import Scope, records

_MIN_TRAFFIC = 200  # distinct rows, below which a batch shows no topics
_MAX_TRAFFIC = 1200  # more are sampled, since the labelled rows limit the power
_N_DIRECTIONS = 40
_PRIOR_ROWS = 2  # added to the size of each class, so that one or two rows count for little
_LEAST_WEIGHT = 0.02  # of a labelled row whose class the traffic seems to lack
_NEIGHBORHOOD = 0.04  # the share of the rows that sets the scale of a row's similarities
_N_PROBES = 300  # rows, from which that scale is estimated
#: A strict test, since an alarm stops every answer. It is the less so where labels are fewest.
_DEVIATIONS = 2.6, 3.0


class LabelledWords(NamedTuple):
    """The hashed words of the rows that a model's thresholds rest on, in no order."""

    words: sparse.csr_array  # (rows, keys): how often each row has each word
    keys: Int32s  # rising
    classes: Int32s  # any numbers that tell the rows' classes apart
    predicted: Int32s  # the class numbers that the folds gave them
    ood_scores: Array  # likewise
    n_learned: int  # by the model. Once it has learned more, these rows no longer describe it

    @classmethod
    def of(
        cls, terms: Documents, classes: Int32s, predictions: Array, n_learned: int
    ) -> "LabelledWords | None":
        """Return None if the rows are too few or too many to be of use."""
        if not _are_few(len(classes)):
            return None
        predicted = predictions["predicted"].astype(np.int32)
        return cls(*_word_counts(terms), classes, predicted, predictions["ood_score"], n_learned)

    def rescored(self, predictions: Array, terms_of: Callable[[Int64s], Documents]) -> Array:
        """Return records of `PREDICTION`, with the OOD scores that the batch's topics call for.

        They are `UNSCORED` if unknown topics hide among the rows that score as usual. `terms_of`
        returns the terms of the rows at some positions.
        """
        new = np.flatnonzero((predictions["forced_reason"] == 0) & (predictions["is_repeat"] == 0))
        # Keys are hashes, so in their order the first distinct rows are a random sample.
        rows = new[np.unique(predictions["key"][new], return_index=True)[1]]
        if len(rows) < _MIN_TRAFFIC:
            return predictions
        ood_scores = predictions["ood_score"][rows]
        labelled = Ranks(records(SAMPLE, len(self.classes), ood_score=self.ood_scores))
        shift = labelled.compare(Scope(predictions[:0], ood_scores, np.ones(len(rows))))
        # The model's own thresholds see to the plain outliers.
        lowest = labelled.outlier_score if labelled.n >= SAMPLES_FOR_OUTLIERS else -np.inf
        rows = rows[ood_scores >= lowest][:_MAX_TRAFFIC]
        if shift.is_mostly_out_of_scope or len(rows) < _MIN_TRAFFIC:
            return predictions

        together, by_topic = self._deviations(terms_of(rows), predictions[rows], lowest)
        needed = np.clip(HEURISTICS.telling_drop * math.sqrt(labelled.n), *_DEVIATIONS)
        predictions = predictions.copy()
        # The folds' OOD scores come from other models than the traffic's, and sometimes differ by
        # more than chance. So the topics must show half of a drop alone, and can also refute one.
        if together > needed and by_topic > needed / 2:
            predictions["ood_score"][new] = UNSCORED
        elif by_topic <= 0 and shift.has_longer_tail:
            drop = np.median(self.ood_scores) - np.median(predictions["ood_score"][rows])
            predictions["ood_score"][new] += max(drop, 0)
        return predictions

    def _deviations(self, terms: Documents, predictions: Array, lowest: float) -> list[float]:
        """Return by how many standard errors some rows rank below the labelled ones.

        The first figure is for similarity and OOD score together, and the second for similarity.
        Labelled rows whose OOD score is below `lowest` are not compared with.
        """
        n = len(self.classes)
        words = _stacked((self.words, self.keys), _word_counts(terms))
        similarity = _standardised(_class_similarity(_latent_directions(words), self.classes))
        ood_scores = _standardised(np.r_[self.ood_scores, predictions["ood_score"]])
        # A class that is commoner in the traffic than among the labels is no unknown topic.
        kept = np.flatnonzero(self.ood_scores >= lowest)
        weights = _label_shift_weights(
            self.classes[kept], self.predicted[kept], predictions["predicted"]
        )
        deviations = []
        for scores in similarity + ood_scores, similarity:
            labelled = Ranks(records(SAMPLE, len(kept), ood_score=scores[kept], weight=weights))
            ranks = labelled.normal_ranks(scores[n:])
            deviations.append(-ranks.mean() / math.sqrt(1 / labelled.n + 1 / len(ranks)))
        return deviations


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


def _class_similarity(directions: Array, classes: Int32s) -> Array:
    """Return how near each row is to its nearest class. The labelled rows are the first.

    A labelled row is not compared with itself. Similarity counts only beyond half of what a row has
    with its neighbours, since some topics are much tighter than others.
    """
    n = len(classes)
    probes = directions[:: max(len(directions) // _N_PROBES, 1)]
    rank = int(_NEIGHBORHOOD * len(probes)) + 1
    usual = np.partition(directions @ probes.T, -rank, axis=1)[:, -rank]
    excess = np.maximum(directions @ directions[:n].T - usual[:, None] / 2, 0)
    np.fill_diagonal(excess, 0)
    is_member = (classes[:, None] == np.unique(classes)).astype(np.float32)
    sizes = np.tile(is_member.sum(axis=0), (len(directions), 1))
    sizes[:n] -= is_member
    return (excess @ is_member / (sizes + _PRIOR_ROWS)).max(axis=1)


def _label_shift_weights(classes: Int32s, predicted: Int32s, in_traffic: Array) -> Floats:
    """Return weights for labelled rows, under which they are predicted as the traffic is.

    This is black box shift estimation (Lipton, Wang and Smola, 2018), pulled toward no shift.
    """
    _, columns = np.unique(classes, return_inverse=True)
    confusion = sparse.coo_array((np.ones(len(classes)), (predicted, columns))).toarray()
    counts = np.bincount(in_traffic.astype(np.intp), minlength=len(confusion))[: len(confusion)]
    surplus = counts * len(classes) / len(in_traffic) - confusion.sum(axis=1)
    curvature = confusion.T @ confusion + _PRIOR_ROWS**2 * np.eye(confusion.shape[1])
    weights = 1 + np.linalg.solve(curvature, confusion.T @ surplus)
    return weights.clip(_LEAST_WEIGHT)[columns]


def _standardised(scores: Array) -> Floats:
    """Return each score's rank among them all, as a normal quantile."""
    ordered = np.sort(scores)
    n_below = (ordered.searchsorted(scores) + ordered.searchsorted(scores, "right")) / 2
    return ndtri(n_below / len(scores))


def _loaded(**fields: Any) -> LabelledWords:
    loaded = LabelledWords(**fields)
    n_rows = len(loaded.classes)
    fits = loaded.words.shape == (n_rows, len(loaded.keys)) and _are_few(n_rows)
    schema.expect(fits, "the labelled rows' words are malformed")
    schema.within(loaded.words.data, 0, 1e30)
    return loaded._replace(words=loaded.words.astype(np.float32))


LABELLED_WORDS = schema.record(
    _loaded,
    words=schema.MATRIX,
    keys=schema.array(np.int32, None),
    classes=schema.array(np.int32, "rows"),
    predicted=schema.array(np.int32, "rows", low=0, high="classes"),
    ood_scores=schema.array(np.float32, "rows", low=-1e30, high=1e30),
    n_learned=schema.COUNT,
)
