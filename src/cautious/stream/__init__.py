"""Online classifiers for streams of documents."""

from .._selective.assessment import Assessment
from .._selective.decision import Decision
from .._selective.status import Status
from ._counts.linear import AROW, PassiveAggressive, Perceptron
from ._counts.maxi import MaxI
from ._results import Trace
from ._text.classifier import TextClassifier
from ._text.explaining import TextExplanation
from ._text.tagger import TextTagger

__all__ = [
    "AROW",
    "Assessment",
    "Decision",
    "MaxI",
    "PassiveAggressive",
    "Perceptron",
    "Status",
    "TextClassifier",
    "TextExplanation",
    "TextTagger",
    "Trace",
]
