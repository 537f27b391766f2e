"""What the state of every model holds, and its way to a file and back."""

import copy
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from .._utils.messages import warn
from .._utils.parameters import draw_seed, encoder_name
from .._version import __version__
from ..kernels import _checks
from ..kernels._characters import PINNED_UNICODE
from ..kernels._structures import Array
from ..kernels._unicode import TOKENIZER_VERSION, UNICODE_VERSION
from . import archive
from .archive import to_json
from .migrations import migrated
from .schema import State, checked, expect

TOKENIZER = checked(_checks.whole_number, 1, TOKENIZER_VERSION)
#: What a state with senseless content can raise.
_MALFORMED = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError


class SavedModel(BaseEstimator, ABC):
    """A model with a written schema."""

    @abstractmethod
    def _dump(self, parameters: State) -> State | None:
        """What the model has learned. It may put its parameters in a plainer form."""

    @abstractmethod
    def _restore(self, learned: State) -> bool:
        """Check what `_dump` gave, and take it up. Returns whether the model reads texts."""

    @property
    def _tokenizer(self) -> int:
        """The version that the model learned with, or will."""
        return TOKENIZER_VERSION

    def to_state(self) -> dict[str, Any]:
        """The model as nested dicts and lists of arrays and plain values, which `save` writes."""
        if not type(self).__module__.startswith("cautious."):
            name = type(self).__name__
            raise ValueError(
                f"{name} is not a class of cautious, so it has no saved form; use pickle"
            )
        parameters = self.get_params(deep=False)
        if isinstance(parameters.get("random_state"), np.random.Generator | np.random.RandomState):
            parameters["random_state"] = draw_seed(copy.deepcopy(parameters["random_state"]))
        learned = self._dump(parameters)
        if learned and learned.get("encoder"):  # the one in use, whatever the current folder now is
            parameters["encoder"] = learned["encoder"]["name"]
        elif parameters.get("encoder") is not None:
            parameters["encoder"] = encoder_name(parameters["encoder"])
        versions = {
            "written_by": __version__,
            "tokenizer": self._tokenizer,
            "unicode": UNICODE_VERSION if self._tokenizer == 1 else PINNED_UNICODE,
        }
        return versions | {"parameters": parameters, "learned": learned}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """The model that `to_state` described. A state that makes no sense is a ValueError."""
        try:
            model = cls._from_parameters(state["parameters"])
            if state["learned"] is not None and model._restore(state["learned"]):
                _check_tokenizer(state, model._tokenizer)
        except _MALFORMED as error:
            raise ValueError(f"it is damaged: {error!r:.200}") from error
        return model

    @classmethod
    def _from_parameters(cls, parameters: State) -> Self:
        return cls(**parameters)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, for `cautious.load`. An older file is replaced in one step."""
        arrays = {"kind": as_bytes(type(self).__name__), "description": as_bytes("")}
        description = to_json(self.to_state(), arrays)["record"]
        text = json.dumps(description, allow_nan=False, separators=(",", ":"))
        archive.write(path, arrays | {"description": as_bytes(text)})


def as_bytes(text: str) -> Array:
    return np.frombuffer(text.encode("utf-8", "backslashreplace"), np.uint8)


def as_c_strings(labels: Iterable[Any]) -> Array:
    """Each label's `str`, ending in a zero byte."""
    return as_bytes("".join(str(label).replace("\0", "\\0") + "\0" for label in labels))


def read_state(path: str | os.PathLike[str]) -> tuple[str, State]:
    """The name of a saved model's class, and its state in the current format."""
    version, arrays = archive.read(path)
    try:
        kind, text = (arrays.pop(name).tobytes() for name in ("kind", "description"))
        return kind.decode("latin-1"), migrated(version, json.loads(text), arrays)
    except _MALFORMED as error:
        raise ValueError(f"it is damaged: {error!r:.200}") from error


def _check_tokenizer(state: Mapping[str, Any], tokenizer: int) -> None:
    expect(state["tokenizer"] == tokenizer, "its tokenizer is unknown")
    saved, own = ([*map(int, v.split("."))] for v in (state["unicode"], UNICODE_VERSION))
    if tokenizer == 1 and saved > own:
        warn(
            f"the model was saved under Unicode {'.'.join(map(str, saved))}, and this Python has "
            f"{UNICODE_VERSION}, so characters added since then are read as spaces",
            UnicodeWarning,
        )
