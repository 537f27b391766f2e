"""The thresholds that a prediction is compared with, and the records of predictions and labels.

The compiled text loop reads and writes these records as rows of float32, so the order of their
fields is fixed. Choosing the thresholds is the job of `cautious.selective`.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ._structures import Array, Floats

#: Why a model abstains, from the gravest reason to the mildest. None is an answer.
REASONS = None, "untrained", "no_evidence", "unfamiliar", "unsure", "class_target"
TRUSTED, UNTRAINED, NO_EVIDENCE, UNFAMILIAR, UNSURE, CLASS_TARGET = range(len(REASONS))
#: The uncertainty threshold that no prediction meets.
NOTHING = -1.0
#: The OOD threshold that no row meets.
NO_SCOPE = 1e30

_SHARED_FIELDS = (
    "uncertainty",  # from 0 to 1; higher is less sure
    "ood_score",  # higher is more like the training rows, so out-of-scope rows score low
    "is_repeat",  # whether the row is a near copy of a training row
    "predicted",  # the class number, or -1 if it was not recorded
    "is_answered",
)
_PREDICTION_FIELDS = (
    "forced_reason",  # UNTRAINED or NO_EVIDENCE if it abstains at any threshold, and else 0
    "key",  # a hash that tells rows apart
    "is_decision",  # whether it was made by `decide`, and not while learning
)
_SAMPLE_FIELDS = (
    "weight",  # how many rows of the traffic it stands for
    "is_wrong",
    "is_change",  # whether it set off a change detector
    "label",  # the true class's number, or -1 if the model lacks it
    "probability",  # that which the model gave the true class
)
#: One prediction.
PREDICTION = np.dtype([(name, "f4") for name in _SHARED_FIELDS + _PREDICTION_FIELDS])
#: A calibration sample: a prediction that was made without its label, and then that label.
SAMPLE = np.dtype([(name, "f4") for name in _SHARED_FIELDS + _SAMPLE_FIELDS])
#: A yes or a no to one tag of a document.
TAG_DECISION = np.dtype([(name, "f4") for name in ("tag", "uncertainty", "is_yes", "is_trusted")])
#: As a prediction, a tag decision has its document's key plus this step for each tag. The step is
#: even, to keep the bit that marks repeats, and far from any simple fraction of the keys' range.
KEY_STEP = 2 * 5_184_443

#: Positions in `Journal.counters`.
N_PREDICTIONS, N_SAMPLES, COUNTDOWN, COST_OF_SAMPLE = range(4)
#: The rows of `Journal.alarms`: answers' uncertainty, wrong answers, and low OOD scores.
UNCERTAINTY, MISTAKES, OUT_OF_SCOPE = range(3)


class Thresholds(NamedTuple):
    """Every kind of error target comes down to these. The defaults answer every row.

    Attributes
    ----------
    uncertainty : array of shape (2,)
        The highest uncertainty to answer: in a new row, and in a repeat of a training row.
    ood_score : array of shape (2,)
        The lowest OOD score to answer, and the score below which an unsure row is reported as
        "unfamiliar".
    by_class : array
        The highest uncertainty to answer for each predicted class. The last entry also serves all
        later classes.
    miss_probability : array
        For each of the first classes, the probability from which no other class is answered.
    """

    uncertainty: Floats = np.ones(2)
    ood_score: Floats = np.full(2, -1e30)
    by_class: Floats = np.ones(1)
    miss_probability: Floats = np.ones(0)

    def of_class(self, predicted: Array) -> Floats:
        """Return the entry of `by_class` for each predicted class number."""
        return self.by_class[np.minimum(predicted.astype(np.intp), len(self.by_class) - 1)]

    def break_class_targets(self, predictions: Array, probabilities: Floats | None) -> Array:
        """Return whether `by_class` or `miss_probability` rejects each prediction."""
        predicted = predictions["predicted"].astype(np.intp)
        is_rejected = predictions["uncertainty"] > self.of_class(predicted)
        if probabilities is not None:
            for k in np.flatnonzero(self.miss_probability[: probabilities.shape[1]] < 1):
                is_rejected |= (probabilities[:, k] >= self.miss_probability[k]) & (predicted != k)
        return is_rejected

    def reasons(self, predictions: Array, probabilities: Floats | None = None) -> Array:
        """Return a position in `REASONS` for each record of `PREDICTION`.

        `probabilities` has the shape (rows, classes). Only `miss_probability` needs it.
        """
        is_repeat = predictions["is_repeat"].astype(np.intp)
        is_unsure = predictions["uncertainty"] > self.uncertainty[is_repeat]
        is_unfamiliar = predictions["ood_score"] < self.ood_score[is_unsure.astype(np.intp)]
        is_rejected = self.break_class_targets(predictions, probabilities)
        forced = predictions["forced_reason"].astype(np.intp)
        # Each reason overrides those before it.
        reasons = np.where(is_rejected, CLASS_TARGET, TRUSTED)
        reasons[is_unsure] = UNSURE
        reasons[is_unfamiliar] = UNFAMILIAR
        return np.where(forced > 0, forced, reasons)


class Journal(ABC):
    """The thresholds that the text loop compares with, and where it writes what came of them.

    A decision takes one from the countdown, and a calibration sample takes its cost. An alarm is a
    CUSUM: a sum, the usual amount and a limit, past which it ends the countdown. Before it writes
    an entry, the loop calls `review` if the countdown has run out.
    """

    thresholds: Thresholds
    predictions: Array  # of PREDICTION
    samples: Array  # of SAMPLE
    counters: Floats
    alarms: Floats

    @abstractmethod
    def review(self) -> None:
        """Take the entries, set the thresholds, and start a countdown that the arrays can hold."""
