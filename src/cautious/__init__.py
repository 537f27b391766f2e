"""Classify linked records and text streams, and say when unsure.

The public interface is the names here, and those of `cautious.selective`, `cautious.evaluation`,
`cautious.kernels`, `cautious.plots` and `cautious.integrations`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import kernels
from ._install import backend, get_include, get_library, get_sources, show_config
from ._version import __version__

if TYPE_CHECKING:
    from ._active.cascade import Cascade, CascadeDecision
    from ._active.cascade_pool import CascadeResult
    from ._active.chat_teacher import ChatTeacher
    from ._collective.inference import ICC, PGCC
    from ._collective.knn import KNN
    from ._collective.naive_bayes import NaiveBayes
    from ._events.classifier import EventClassifier
    from ._events.explanations import EventExplanation
    from ._graph.graph import Graph, Nodes
    from ._loading import load
    from ._nodes.classifier import NodeClassifier
    from ._nodes.explanations import NodeEvidence, NodeExplanation
    from ._nodes.scorer import NodeScorer
    from ._online.base import Trace
    from ._online.linear import AROW, PassiveAggressive, Perceptron
    from ._online.maxi import MaxI
    from ._selective_classifier import SelectiveClassifier
    from ._text.classifier import TextClassifier
    from ._text.explanations import TextExplanation
    from ._text.tagger import TextTagger
    from .selective._results import Assessment, Decision, Status

__all__ = [
    "AROW",
    "ICC",
    "KNN",
    "PGCC",
    "Assessment",
    "Cascade",
    "CascadeDecision",
    "CascadeResult",
    "ChatTeacher",
    "Decision",
    "EventClassifier",
    "EventExplanation",
    "Graph",
    "MaxI",
    "NaiveBayes",
    "NodeClassifier",
    "NodeEvidence",
    "NodeExplanation",
    "NodeScorer",
    "Nodes",
    "PassiveAggressive",
    "Perceptron",
    "SelectiveClassifier",
    "Status",
    "TextClassifier",
    "TextExplanation",
    "TextTagger",
    "Trace",
    "__version__",
    "backend",
    "get_include",
    "get_library",
    "get_sources",
    "kernels",
    "load",
    "show_config",
]


#: Where each name is defined. The models import scikit-learn, which takes a second that the
#: kernels' users need not pay, so each is imported on first use.
_HOMES = {
    "_active.cascade": ("Cascade", "CascadeDecision"),
    "_active.cascade_pool": ("CascadeResult",),
    "_active.chat_teacher": ("ChatTeacher",),
    "_collective.inference": ("ICC", "PGCC"),
    "_collective.knn": ("KNN",),
    "_collective.naive_bayes": ("NaiveBayes",),
    "_events.classifier": ("EventClassifier",),
    "_events.explanations": ("EventExplanation",),
    "_graph.graph": ("Graph", "Nodes"),
    "_loading": ("load",),
    "_nodes.classifier": ("NodeClassifier",),
    "_nodes.explanations": ("NodeEvidence", "NodeExplanation"),
    "_nodes.scorer": ("NodeScorer",),
    "_online.base": ("Trace",),
    "_online.linear": ("AROW", "PassiveAggressive", "Perceptron"),
    "_online.maxi": ("MaxI",),
    "_selective_classifier": ("SelectiveClassifier",),
    "_text.classifier": ("TextClassifier",),
    "_text.explanations": ("TextExplanation",),
    "_text.tagger": ("TextTagger",),
    "selective._results": ("Assessment", "Decision", "Status"),
}


def __getattr__(name: str) -> Any:
    if name in ("evaluation", "integrations", "plots", "selective"):
        return import_module(f".{name}", __name__)
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f".{module}", __name__), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
