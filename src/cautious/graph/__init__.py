"""Collective classification of linked records."""

from ._collective.bayes import NaiveBayes
from ._collective.knn import KNN
from ._collective.models import ICC, PGCC
from ._explaining.results import NodeEvidence, NodeExplanation
from ._graph import Graph, Nodes
from ._scoring.scorer import NodeScorer
from ._stack.classifier import NodeClassifier

__all__ = [
    "ICC",
    "KNN",
    "PGCC",
    "Graph",
    "NaiveBayes",
    "NodeClassifier",
    "NodeEvidence",
    "NodeExplanation",
    "NodeScorer",
    "Nodes",
]
