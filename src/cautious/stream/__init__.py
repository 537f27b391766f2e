"""Online classifiers for streams of documents."""

from ._explaining import TextExplanation
from ._linear import AROW, PassiveAggressive, Perceptron
from ._maxi import MaxI
from ._results import Decision, Trace
from ._status import Status
from ._text import TextClassifier

__all__ = [
    "AROW",
    "Decision",
    "MaxI",
    "PassiveAggressive",
    "Perceptron",
    "Status",
    "TextClassifier",
    "TextExplanation",
    "Trace",
]
