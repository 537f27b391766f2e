"""Online classifiers for streams of documents."""

from ._linear import AROW, PassiveAggressive, Perceptron
from ._maxi import MaxI
from ._results import Decision, Trace

__all__ = ["AROW", "Decision", "MaxI", "PassiveAggressive", "Perceptron", "Trace"]
