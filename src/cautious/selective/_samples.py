"""Calibration samples: what a model hands to the controller, and their saved form."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from .._persistence import schema
from ..kernels._structures import Array, Flags, Floats
from ..kernels._thresholds import NO_EVIDENCE, PREDICTION, SAMPLE
from ._logistic import log_odds, logistic_regression

_RECALIBRATION_PENALTY = 3.0  # so that a few samples with no mistake do not promise certainty

#: A prediction for a row of a batch, with the chance that the row is out of scope.
SCOPED_PREDICTION = np.dtype([*PREDICTION.descr, ("out_of_scope", "f4")])


class RecentPredictions(NamedTuple):
    """The latest predictions of a model that is still learning, with weights that fade with age."""

    uncertainty: Array
    predicted: Array
    weights: Array
    #: The share of its latest labels that were repeats. They raise its confidence in new rows
    #: without teaching it much, so that rise is not believed.
    repeat_share: float = 0.0

    def only(self, is_kept: Flags) -> "RecentPredictions":
        return RecentPredictions(
            self.uncertainty[is_kept],
            self.predicted[is_kept],
            self.weights[is_kept],
            self.repeat_share,
        )


class Recalibration(NamedTuple):
    """A line in log odds, from a model's uncertainty to the chance that it is wrong (Platt)."""

    intercept: float = 0.0
    slope: float = 1.0

    def __call__(self, uncertainty: Floats) -> Floats:
        if self == (0, 1):
            return uncertainty
        return expit(self.intercept + self.slope * log_odds(uncertainty))

    @classmethod
    def of(cls, samples: Array) -> "Recalibration":
        """Fit the line to records of `SAMPLE`, with a pull toward no change."""
        inputs, unchanged = log_odds(samples["uncertainty"]), np.array(cls())
        line = logistic_regression(inputs, samples["is_wrong"], unchanged, _RECALIBRATION_PENALTY)
        return cls(float(line[0]), max(float(line[1]), 0.0))

    def raised(self, rise: float) -> "Recalibration":
        return self._replace(intercept=self.intercept + rise)

    def faded(self, share: float) -> "Recalibration":
        """Return the line that makes this share of the change."""
        return Recalibration(share * self.intercept, 1 + share * (self.slope - 1))


class ScopeOdds(NamedTuple):
    """The log odds that a row of some traffic is out of scope, as a plane over `scores_of`."""

    intercept: float
    ood_slope: float
    uncertainty_slope: float
    n_rows: int  # of the traffic, that it was estimated from

    def scoped(self, predictions: Array) -> Array:
        """Return records of `SCOPED_PREDICTION` for those of `PREDICTION`."""
        chances = expit(self.intercept + scores_of(predictions) @ self[1:3])
        return converted(predictions, SCOPED_PREDICTION, out_of_scope=chances)


def scores_of(predictions: Array) -> Floats:
    """Return two columns: the OOD score, and the log odds of the uncertainty."""
    return np.c_[predictions["ood_score"], log_odds(predictions["uncertainty"])]


class StreamSamples(NamedTuple):
    """What a model that is still learning adds to its samples. Arrays are records of `SAMPLE`."""

    repeats: Array  # samples of near copies of training rows, which are easier than new rows
    by_prediction: Array  # the samples that speak for each predicted class, rare ones included
    by_label: Array  # and those for each true class
    recent: RecentPredictions  # on new rows
    recent_repeats: RecentPredictions
    held_out_share: float = 0.0  # of the samples, that came from folds or an audit
    #: Whether repeats may be answered as freely as new rows, before any sample of them shows it.
    are_repeats_easy: bool = True


class Scope(NamedTuple):
    """What shows whether some of the traffic is out of scope."""

    samples: Array  # the records of `SAMPLE` that are most like the rows in scope today
    ood_scores: Array  # of distinct new rows of the traffic; none if it looks ordinary
    weights: Array  # of those rows
    #: How much higher rows in scope should score than the samples, in standard deviations, since
    #: the model has learned more labels than it had when the samples were taken.
    improvement: float = 0.0
    #: Whether nothing is answered where most of the traffic scores far below the samples.
    stops_when_far: bool = True
    #: Whether the model has learned so few labels that out-of-scope rows rank widely.
    has_few_labels: bool = False
    #: A drop in the mean rank that counts as far, even if the samples are too few to prove it.
    telling_drop: float = np.inf
    #: The same rows as records of `SCOPED_PREDICTION`, if the model has estimated their chances.
    scoped: Array | None = None
    #: Whether `ood_scores` are still those of the model, and so comparable with the samples'.
    has_own_scores: bool = True


class Calibration(NamedTuple):
    """All that a `RiskController` knows of a model's predictions.

    Attributes
    ----------
    samples : array of SAMPLE
        Of rows that were new to the model, with weights under which they resemble the traffic.
    probabilities : array of shape (samples, classes), optional
        The samples' probabilities, if they were kept.
    stated_error : Recalibration or None
        From an uncertainty to the model's own estimate of the chance that it is wrong. It is None
        if uncertainties only rank the predictions.
    scope : Scope, optional
        For a model that gives OOD scores.
    stream : StreamSamples, optional
        For a model that is still learning.
    warnings : tuple of str
        The model's own doubts about whether the samples resemble the traffic.
    """

    samples: Array
    probabilities: Floats | None = None
    stated_error: Recalibration | None = Recalibration()
    scope: Scope | None = None
    stream: StreamSamples | None = None
    warnings: tuple[str, ...] = ()


def records(dtype: np.dtype[Any], n: int, **columns: Any) -> Array:
    """Return `n` records with these fields. Any other field is 0, but a weight is 1."""
    rows = np.zeros(n, dtype)
    if "weight" in (dtype.names or ()):
        rows["weight"] = 1
    for name, values in columns.items():
        rows[name] = values
    return rows


def converted(predictions: Array, dtype: np.dtype[Any], **columns: Any) -> Array:
    """Return records of another type, with the fields of `PREDICTION` and these."""
    shared = {name: predictions[name] for name in PREDICTION.names or ()}
    return records(dtype, len(predictions), **shared, **columns)


def joined(*parts: Array) -> Array:
    """Concatenate records of float32, which NumPy would do slowly, field by field."""
    return np.concatenate([part.view(np.float32) for part in parts]).view(parts[0].dtype)


#: The names that fields have in a file, where they differ.
_SAVED_NAMES = {"ood_score": "familiarity", "predicted": "guess", "forced_reason": "lacks"}
#: Every other field lies between 0 and 1.
_RANGES: dict[str, tuple[float, float | str]] = {
    "ood_score": (-1e30, 1e30),
    "weight": (1e-30, 1e30),
    "predicted": (-1, "classes"),
    "label": (-1, "classes"),
    "forced_reason": (0, NO_EVIDENCE),
    "key": (0, 2**24),
}


def _saved_form(dtype: np.dtype[Any]) -> schema.Part:
    """Records are saved as one array for each field."""
    fields = {}
    for name in dtype.names or ():
        low, high = _RANGES.get(name, (0, 1))
        column = schema.array(np.float32, "rows", low=low, high=high)
        fields[_SAVED_NAMES.get(name, name)] = column.at(name)

    def from_columns(**columns: Array) -> Array:
        return records(dtype, len(columns["predicted"]), **columns)

    part = schema.record(from_columns, **fields)
    return schema.Part(
        part.load, lambda rows: part.dump({name: rows[name] for name in dtype.names or ()})
    )


SAMPLES = _saved_form(SAMPLE)
PREDICTIONS = _saved_form(PREDICTION)

_KEY_BITS = 24
#: The fields that take one bit each, above the key.
_PACKED_FLAGS = "is_repeat", "is_decision"
#: The class has the other bits, and stops at their limit. Among many classes it matters little.
_CLASS_SHIFT = _KEY_BITS + len(_PACKED_FLAGS)
_LAST_CLASS = 2 ** (32 - _CLASS_SHIFT) - 1


def packed(predictions: Array, room: int) -> Array:
    """Return distinct predictions in 12 bytes each, followed by zeros up to `room` rows."""
    words = np.zeros((room, 3), np.uint32)
    used = words[: len(predictions)]
    used[:, :2] = np.c_[predictions["uncertainty"], predictions["ood_score"]].view(np.uint32)
    used[:, 2] = predictions["key"]
    for bit, name in enumerate(_PACKED_FLAGS, _KEY_BITS):
        used[:, 2] |= (predictions[name] > 0).astype(np.uint32) << bit
    used[:, 2] |= predictions["predicted"].clip(0, _LAST_CLASS).astype(np.uint32) << _CLASS_SHIFT
    return words


def unpacked(words: Array) -> Array:
    """Return the records of `PREDICTION` that `packed` took."""
    numbers = words.view(np.float32)
    flags = {name: words[:, 2] >> bit & 1 for bit, name in enumerate(_PACKED_FLAGS, _KEY_BITS)}
    return records(
        PREDICTION,
        len(words),
        uncertainty=numbers[:, 0],
        ood_score=numbers[:, 1],
        key=words[:, 2] % 2**_KEY_BITS,
        predicted=words[:, 2] >> _CLASS_SHIFT,
        **flags,
    )
