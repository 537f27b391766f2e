"""What the file of every model holds: its kind, its parameters and what wrote it."""

import copy
import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._seeds import draw_seed
from .._version import __version__
from .._warn import warn
from ..kernels._structures import Array
from ..kernels._unicode import TOKENIZER_VERSION, UNICODE_VERSION
from . import archive
from .tree import Tree, expect


def as_bytes(text: str) -> Array:
    return np.frombuffer(text.encode("utf-8", "backslashreplace"), np.uint8)


def kind_of(model: Any, kinds: Mapping[str, type]) -> str:
    if kinds.get(name := type(model).__name__) is not type(model):
        raise ValueError(f"{name} is not a class of cautious, so it has no saved form; use pickle")
    return name


def parameters_of(model: Any) -> dict[str, Any]:
    """A generator is saved as a seed. What a model has learned has its own seed already."""
    parameters = model.get_params(deep=False)
    if isinstance(parameters.get("random_state"), np.random.Generator | np.random.RandomState):
        parameters["random_state"] = draw_seed(copy.deepcopy(parameters["random_state"]))
    return parameters


def write_model(
    path: str | os.PathLike[str], kind: str, tree: Tree, parameters: dict[str, Any], learned: Any
) -> None:
    description = {
        "written_by": __version__,
        "tokenizer": TOKENIZER_VERSION,
        "unicode": UNICODE_VERSION,
        "parameters": {name: tree.write(value) for name, value in parameters.items()},
        "learned": tree.write(learned),
    }
    text = json.dumps(description, allow_nan=False, separators=(",", ":"))
    archive.write(path, {"kind": as_bytes(kind), "description": as_bytes(text), **tree.arrays})


def read_model(kind: type, tree: Tree) -> tuple[Any, Any]:
    """A model that has learned nothing yet, and what it had learned."""
    description = json.loads(tree.arrays["description"].tobytes())
    parameters = {name: tree.read(value) for name, value in description["parameters"].items()}
    return kind(**parameters), tree.read(description["learned"])


def check_tokenizer(tree: Tree) -> None:
    """For a model that reads texts."""
    description = json.loads(tree.arrays["description"].tobytes())
    expect(description["tokenizer"] == TOKENIZER_VERSION, "its tokenizer is unknown")
    saved, own = ([*map(int, v.split("."))] for v in (description["unicode"], UNICODE_VERSION))
    if saved > own:
        warn(
            f"the model was saved under Unicode {'.'.join(map(str, saved))}, and this Python has "
            f"{UNICODE_VERSION}, so characters added since then are read as spaces",
            UnicodeWarning,
        )
