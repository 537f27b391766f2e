"""Classify linked records and text streams, and say when unsure.

The public interface is the names here, and those of `cautious.kernels`, `cautious.evaluation`,
`cautious.plots` and `cautious.integrations`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import kernels
from ._install import backend, get_include, get_library, get_sources, show_config
from ._version import __version__

if TYPE_CHECKING:
    from ._loading import load
    from ._selective.assessment import Assessment
    from ._selective.decision import Decision
    from ._selective.status import Status
    from .graph import (
        ICC,
        KNN,
        PGCC,
        Graph,
        NaiveBayes,
        NodeClassifier,
        NodeEvidence,
        NodeExplanation,
        Nodes,
        NodeScorer,
    )
    from .stream import AROW, MaxI, PassiveAggressive, Perceptron, TextClassifier, TextExplanation
    from .stream._results import Trace
    from .stream._text.tagger import TextTagger

__all__ = [
    "AROW",
    "ICC",
    "KNN",
    "PGCC",
    "Assessment",
    "Decision",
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


def __getattr__(name: str) -> Any:
    # The models import scikit-learn, which takes a second that the kernels' users need not pay.
    if name in ("evaluation", "integrations", "plots"):
        return import_module(f".{name}", __name__)
    if name == "load":
        return import_module("._loading", __name__).load
    if name in __all__:
        for layer in ("stream", "graph"):
            module = import_module(f".{layer}", __name__)
            if name in module.__all__:
                globals()[name] = getattr(module, name)
                return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
