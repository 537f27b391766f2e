"""The parameters that several models share: `random_state` and `encoder`."""

import os
from typing import Any

import numpy as np

from ..kernels import _checks


def draw_seed(random_state: Any) -> int:
    """Return a 64-bit seed from None, an integer, or a NumPy Generator or RandomState."""
    if not isinstance(random_state, np.random.Generator | np.random.RandomState):
        if random_state is not None:
            _checks.whole_number(random_state, "random_state", 0)
        random_state = np.random.default_rng(random_state)
    return int.from_bytes(random_state.bytes(8), "little")


def encoder_name(encoder: Any) -> str | None:
    """Return an encoder's name on the hub or its folder's absolute path, or None for an object."""
    if isinstance(encoder, str | os.PathLike):
        name = os.fspath(encoder)
        if isinstance(name, str) and name.strip():
            looks_like_path = not isinstance(encoder, str) or name.startswith((".", "~"))
            if looks_like_path or os.path.exists(name):
                return os.path.abspath(os.path.expanduser(name))
            return name
    elif callable(getattr(encoder, "encode", None)) and not isinstance(encoder, type):
        return None
    raise ValueError(
        "encoder must be a model's name, a folder, or an object with a method encode(texts), "
        f"not {encoder!r:.50}"
    )
