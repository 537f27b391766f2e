"""Opening a saved model of any kind."""

import os
from collections.abc import Collection
from typing import Any

from ._collective.inference import ICC, PGCC
from ._events.classifier import EventClassifier
from ._nodes.classifier import NodeClassifier
from ._online.linear import AROW, PassiveAggressive, Perceptron
from ._online.maxi import MaxI
from ._persistence.models import SavedModel, read_state
from ._persistence.schema import State
from ._protocol import as_classifier
from ._text.classifier import TextClassifier
from ._text.tagger import TextTagger
from ._utils.parameters import encoder_name
from .selective import RiskController

_MODELS: dict[str, type[SavedModel]] = {
    "AROW": AROW,
    "EventClassifier": EventClassifier,
    "ICC": ICC,
    "MaxI": MaxI,
    "NodeClassifier": NodeClassifier,
    "PGCC": PGCC,
    "PassiveAggressive": PassiveAggressive,
    "Perceptron": Perceptron,
    "RiskController": RiskController,
    "TextClassifier": TextClassifier,
    "TextTagger": TextTagger,
}


def load(path: str | os.PathLike[str], encoder: Any = None) -> Any:
    """The model that `save` wrote to a file, in this release or an earlier one.

    Loading runs no code from the file. One that is cut short, altered or too new is a ValueError.

    Parameters
    ----------
    path : str or path
        The file.
    encoder : str, path or object, optional
        The model's sentence encoder, if that was an object or a folder that has since moved.
        Loading opens and fetches no encoder. Its first use refuses one with other weights.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from cautious import TextClassifier
    >>> model = TextClassifier().fit(["late parcel", "wrong bill"], ["delivery", "billing"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(path := pathlib.Path(folder, "tickets.cautious"))
    ...     load(path).decide("my parcel").label
    'delivery'
    """
    try:
        kind, state = read_state(path)
        if kind not in _MODELS:
            raise ValueError(f"this release has no model {kind!r:.50}; upgrade cautious")
        model = _MODELS[kind].from_state(state)
        return model if encoder is None else model.from_state(_with_encoder(state, encoder))
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from error.__cause__


def _with_encoder(state: State, encoder: Any) -> State:
    encoder_name(encoder)  # so that a wrong argument is not called a damaged file
    parameters, learned = state["parameters"], state["learned"]
    if "encoder" not in parameters or (learned is not None and learned.get("encoder") is None):
        raise ValueError("the model was trained without an encoder, so it cannot take one")
    return state | {"parameters": parameters | {"encoder": encoder}}


def load_as(path: str, takes: Collection[str], wanted: str, encoder: Any = None) -> Any:
    """Return a saved model whose `Capabilities.takes` is in `takes`. `wanted` describes one."""
    model = load(path, encoder)
    if as_classifier(model)._capabilities.takes not in takes:
        raise ValueError(f"{path} holds {type(model).__name__}, which is not {wanted}")
    return model
