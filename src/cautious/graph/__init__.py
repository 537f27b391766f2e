"""Collective classification of linked records."""

from ._bayes import NaiveBayes
from ._collective import ICC, PGCC
from ._graph import Graph, Nodes
from ._knn import KNN

__all__ = ["ICC", "KNN", "PGCC", "Graph", "NaiveBayes", "Nodes"]
