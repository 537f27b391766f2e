"""The base class of models that can be saved, and the reading of a file's state."""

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
    """A model whose fitted state has a schema, so that it can be saved without pickle."""

    @abstractmethod
    def _dump(self, parameters: State) -> State | None:
        """Return the fitted state, or None. It may replace `parameters` by plainer values."""

    @abstractmethod
    def _restore(self, learned: State) -> bool:
        """Validate and adopt what `_dump` returned. Return whether the model reads texts."""

    @property
    def _tokenizer(self) -> int:
        """The version of the tokenizer that the model was fitted with, or will be."""
        return TOKENIZER_VERSION

    def to_state(self) -> dict[str, Any]:
        """Return the model as nested dicts and lists of arrays and plain values.

        Returns
        -------
        dict
            What `save` writes, and `from_state` takes.
        """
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
        return {
            "written_by": __version__,
            "tokenizer": self._tokenizer,
            "unicode": UNICODE_VERSION if self._tokenizer == 1 else PINNED_UNICODE,
            "parameters": parameters,
            "learned": learned,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild a model from its state.

        Parameters
        ----------
        state : dict
            As `to_state` returns it. A state that is not valid raises a ValueError.
        """
        try:
            model = cls._from_parameters(state["parameters"])
            if state["learned"] is not None:
                reads_texts = model._restore(state["learned"])
                if reads_texts:
                    _check_tokenizer(state, model._tokenizer)
        except _MALFORMED as error:
            raise ValueError(f"it is damaged: {error!r:.200}") from error
        return model

    @classmethod
    def _from_parameters(cls, parameters: State) -> Self:
        return cls(**parameters)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, for `cautious.load`.

        Parameters
        ----------
        path : str or path
            The file. An existing one is replaced in one step, so a failure leaves it whole.
        """
        # The description is made last, but has its name and its place in the file reserved.
        arrays = {"kind": as_bytes(type(self).__name__), "description": as_bytes("")}
        description = to_json(self.to_state(), arrays)["record"]
        text = json.dumps(description, allow_nan=False, separators=(",", ":"))
        archive.write(
            path, arrays | {"description": as_bytes(text)}, is_private=self._holds_texts()
        )

    def _holds_texts(self) -> bool:
        """Return whether the saved form has any part of users' texts."""
        return False


def as_bytes(text: str) -> Array:
    return np.frombuffer(text.encode("utf-8", "backslashreplace"), np.uint8)


def as_c_strings(labels: Iterable[Any]) -> Array:
    """Return the labels as one array of bytes: each one's `str`, and then a zero."""
    return as_bytes("".join(str(label).replace("\0", "\\0") + "\0" for label in labels))


def read_state(path: str | os.PathLike[str]) -> tuple[str, State]:
    """Return the name of a saved model's class, and its state in the current format."""
    version, arrays = archive.read(path)
    try:
        class_name = arrays.pop("kind").tobytes().decode("latin-1")
        description = json.loads(arrays.pop("description").tobytes())
        return class_name, migrated(version, description, arrays)
    except _MALFORMED as error:
        raise ValueError(f"it is damaged: {error!r:.200}") from error


def _check_tokenizer(state: Mapping[str, Any], tokenizer: int) -> None:
    """Warn if tokenizer 1, which follows Python's Unicode tables, now has older ones."""
    expect(state["tokenizer"] == tokenizer, "its tokenizer is unknown")
    saved = [int(part) for part in state["unicode"].split(".")]
    current = [int(part) for part in UNICODE_VERSION.split(".")]
    if tokenizer == 1 and saved > current:
        warn(
            f"the model was saved under Unicode {'.'.join(map(str, saved))}, and this Python has "
            f"{UNICODE_VERSION}, so characters added since then are read as spaces",
            UnicodeWarning,
        )
