"""Collective classification of linked records."""

from ._bayes import NaiveBayes
from ._collective import ICC, PGCC
from ._graph import Graph, Nodes

__all__ = ["ICC", "PGCC", "Graph", "NaiveBayes", "Nodes"]
