"""Collective classification of linked records."""

from ._bayes import NaiveBayes
from ._collective import ICC, PGCC
from ._graph import Graph, Nodes
from ._knn import KNN
from ._node_classifier import NodeClassifier
from ._stack.explaining import NodeExplanation

__all__ = [
    "ICC",
    "KNN",
    "PGCC",
    "Graph",
    "NaiveBayes",
    "NodeClassifier",
    "NodeExplanation",
    "Nodes",
]
