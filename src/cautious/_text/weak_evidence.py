"""A row's own weak label, such as an LLM's or a rule's, as evidence beside a model's prediction.

The rows that have both a weak label and a person's show how far a weak label is to be believed, and
which classes its source confuses. They are also the calibration samples of the combined prediction.

A model repeats the weak label of a row that it has learned, and is sure of it. So it remembers what
a fold's model, which had not learned that row, made of it. Such a row is then predicted exactly as
the calibration samples were.
"""

import zlib
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax

from .._features.documents import Batch
from .._persistence import schema
from .._utils.labels import Labels
from ..kernels._structures import Array, Encoded, Flags, Floats, Int32s, Int64s, Records
from ..selective._monitor import HISTORY, History, Monitor
from ..selective._results import Predictions
from ..selective._samples import PREDICTIONS
from .blending import blend_weights

#: Fewer rows with both kinds of label than this show nothing about the weak ones.
MIN_PAIRS = 30
#: The weights of the views of `_views`, before the rows with both kinds of label move them.
_DEFAULT_WEIGHTS = np.array([0.8, 2.0, 1.0, 1.0], np.float32)
_WEIGHT_PENALTY = 1.0
_PRIOR_PAIRS = 3  # a weak label is as reliable as all are, until more rows than this say otherwise
_LEAST_PROBABILITY = 1e-4
_N_REMEMBERED = 8  # of a row's likeliest classes. The others share the rest equally


def row_keys(batch: Batch) -> Int64s:
    """Return a hash of each row of an encoded batch of texts or records."""
    source = batch.documents
    if isinstance(source, Encoded):
        source = source.documents
    strings = source.texts if isinstance(source, Records) else source
    texts = [text.encode(errors="surrogatepass") for text in strings]
    of_texts = np.fromiter(map(zlib.crc32, texts), np.int64, len(texts))
    if isinstance(source, Records):  # whose last term is a fingerprint of all their values
        terms = source.column_terms
        return terms.columns[terms.indptr[1:] - 1].astype(np.int64) << 32 | of_texts
    return np.fromiter(map(zlib.adler32, texts), np.int64, len(texts)) << 32 | of_texts


class RememberedRows(NamedTuple):
    """The out-of-fold predictions for the rows that were learned under weak labels."""

    keys: Int64s  # rising
    weak: Int32s  # the class number of each row's weak label
    classes: Int32s  # (rows, a few): the likeliest
    probabilities: Array  # of those
    records: Array  # of PREDICTION
    #: By the model. Once it has learned more, a person may have corrected any of these rows.
    n_learned: int
    #: The calibration samples with those of near copies. The model's monitor lacks these, since it
    #: also judges exact copies, which only what is remembered can tell apart from them.
    history: History | None = None

    @classmethod
    def of(cls, keys: Int64s, weak: Int32s, predictions: Predictions, n_learned: int) -> Self:
        keys, rows = np.unique(keys, return_index=True)
        probabilities = predictions.probabilities[rows].astype(np.float32)
        n_kept = min(_N_REMEMBERED, probabilities.shape[1])
        classes = np.argpartition(probabilities, -n_kept, axis=1)[:, -n_kept:].astype(np.int32)
        likeliest = np.take_along_axis(probabilities, classes, axis=1)
        return cls(keys, weak[rows], classes, likeliest, predictions.records[rows], n_learned)

    def find(self, batch: Batch) -> tuple[Int64s, Int64s]:
        """Return the rows of an encoded batch that are remembered, and where each is kept."""
        keys = row_keys(batch)
        entries = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        rows = np.flatnonzero(self.keys[entries] == keys)
        return rows, entries[rows]

    def probabilities_of(self, entries: Int64s, n_classes: int) -> Floats:
        kept = self.probabilities[entries].astype(np.float64)
        rest = (1 - kept.sum(axis=1)).clip(0) / max(n_classes - kept.shape[1], 1)
        probabilities = np.repeat(rest[:, None], n_classes, axis=1)
        np.put_along_axis(probabilities, self.classes[entries], kept, axis=1)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def recalled(self, batch: Batch, predictions: Predictions) -> Predictions:
        """Return a batch's predictions, with the remembered ones in place of the model's own."""
        rows, entries = self.find(batch)
        if not len(rows):
            return predictions
        records, probabilities = predictions.records.copy(), predictions.probabilities.copy()
        records[rows] = self.records[entries]
        if probabilities.shape[1]:
            probabilities[rows] = self.probabilities_of(entries, probabilities.shape[1])
        return Predictions.of(predictions.classes, predictions.column_order, records, probabilities)


class WeakEvidence(NamedTuple):
    """What the rows with both kinds of label showed. Classes go by their numbers."""

    weak: Int32s = np.zeros(0, np.int32)  # of those rows
    true: Int32s = np.zeros(0, np.int32)
    weights: Array = _DEFAULT_WEIGHTS
    #: The combined predictions' calibration samples, or None if those rows were too few.
    history: History | None = None

    @classmethod
    def of(
        cls,
        predictions: Predictions,
        weak: Int32s,
        truth: Labels,
        monitor: Monitor,
        *,
        ood_gain: float = 0.0,
        is_audit: bool = False,
    ) -> tuple[Self, Predictions]:
        """Return what some held-out rows show, and their combined predictions.

        `weak` is -1 for a row that has no weak label. `monitor` is the model's.
        """
        true = truth.class_numbers(predictions.classes)
        has_both = (weak >= 0) & (truth.counts > 0)
        if np.count_nonzero(has_both) < MIN_PAIRS:
            return cls(), cls().combined(predictions, weak)

        rows = np.flatnonzero(has_both & (true >= 0))
        evidence = cls(weak[rows], true[rows])
        views = evidence._views(predictions.probabilities[rows], weak[rows], left_out=true[rows])
        weights = blend_weights(views, true[rows], _DEFAULT_WEIGHTS, _WEIGHT_PENALTY)
        evidence = evidence._replace(weights=weights)
        probabilities = evidence.probabilities(predictions.probabilities, weak)
        probabilities[rows] = _softmax(views, weights)
        combined = _with_probabilities(predictions, probabilities, weak >= 0)

        records, samples = combined.records[has_both], combined.samples(truth.only(has_both))
        records["ood_score"] += ood_gain
        samples["ood_score"] += ood_gain
        history = monitor.resting_on(records, samples, is_audit=is_audit).history
        return evidence._replace(history=history), combined

    def probabilities(self, of_model: Floats, weak: Int32s) -> Floats:
        """Return the model's probabilities, changed by the weak label where a row has one."""
        rows = np.flatnonzero(weak >= 0)
        probabilities = of_model.copy()
        probabilities[rows] = _softmax(self._views(of_model[rows], weak[rows]), self.weights)
        return probabilities

    def combined(self, predictions: Predictions, weak: Int32s) -> Predictions:
        """Return predictions that count each row's weak label."""
        probabilities = self.probabilities(predictions.probabilities, weak)
        return _with_probabilities(predictions, probabilities, weak >= 0)

    def _views(self, probabilities: Floats, weak: Int32s, left_out: Int32s | None = None) -> Array:
        """Return scores of the shape (rows, classes, 4).

        They are the model's log probability, whether the class is the weak label, how often that
        label has stood for this other class, and how reliable it has been. A row with both kinds of
        label must not count itself, so its true class is `left_out`.
        """
        n_rows, n_classes = probabilities.shape
        rows = np.arange(n_rows)
        pairs = np.ones(len(self.weak), np.float32), (self.weak, self.true)
        counts = sparse.csr_array(pairs, (n_classes, n_classes))[weak].toarray()
        if left_out is not None:
            counts[rows, left_out] -= 1
        usual = (np.count_nonzero(self.weak == self.true) + 1) / (len(self.weak) + 2)
        n_right, n_given = counts[rows, weak], counts.sum(axis=1)
        reliability = (n_right + _PRIOR_PAIRS * usual) / (n_given + _PRIOR_PAIRS)
        counts[rows, weak] = 0

        views = np.zeros((n_rows, n_classes, len(_DEFAULT_WEIGHTS)), np.float32)
        views[:, :, 0] = np.log(probabilities + _LEAST_PROBABILITY)
        views[rows, weak, 1] = 1
        views[:, :, 2] = np.log1p(counts)
        views[rows, weak, 3] = np.log(reliability / usual)
        return views


def _softmax(views: Array, weights: Array) -> Floats:
    return softmax((views @ weights).astype(np.float64), axis=1)


def _with_probabilities(
    predictions: Predictions, probabilities: Floats, is_changed: Flags
) -> Predictions:
    records = predictions.records.copy()
    records["predicted"][is_changed] = probabilities[is_changed].argmax(axis=1)
    records["uncertainty"][is_changed] = 1 - probabilities[is_changed].max(axis=1)
    return Predictions.of(predictions.classes, predictions.column_order, records, probabilities)


def _loaded_rows(**fields: Any) -> RememberedRows:
    rows = RememberedRows(**fields)
    is_sound = len(rows.keys) == len(rows.records) > 0 and (rows.records["predicted"] >= 0).all()
    schema.expect(is_sound and rows.probabilities.any(axis=1).all(), "a weak row is malformed")
    return rows


REMEMBERED_ROWS = schema.record(
    _loaded_rows,
    keys=schema.array(np.int64, "remembered"),
    weak=schema.array(np.int32, "remembered", low=-1, high="classes"),
    classes=schema.array(np.int32, "remembered", "kept", low=0, high="classes"),
    probabilities=schema.array(np.float32, "remembered", "kept", low=0, high=1),
    records=PREDICTIONS,
    n_learned=schema.COUNT,
    history=schema.optional(HISTORY),
)
WEAK_EVIDENCE = schema.record(
    WeakEvidence,
    weak=schema.array(np.int32, "pairs", low=0, high="classes"),
    true=schema.array(np.int32, "pairs", low=0, high="classes"),
    weights=schema.array(np.float32, len(_DEFAULT_WEIGHTS), low=0, high=1e4),
    history=schema.optional(HISTORY),
)
