"""The parameters that several models share: `random_state` and `encoder`."""

import os
from typing import Any

import numpy as np

from ..kernels import _checks


def draw_seed(random_state: Any) -> int:
    """A 64-bit seed from None, an integer, or a NumPy Generator or RandomState."""
    if not isinstance(random_state, np.random.Generator | np.random.RandomState):
        if random_state is not None:
            _checks.whole_number(random_state, "random_state", 0)
        random_state = np.random.default_rng(random_state)
    return int.from_bytes(random_state.bytes(8), "little")


def encoder_name(encoder: Any) -> str | None:
    """A name on the hub or a folder's absolute path. An object that encodes has no name."""
    if isinstance(encoder, str | os.PathLike):
        if isinstance(name := os.fspath(encoder), str) and name.strip():
            is_path = not isinstance(encoder, str) or name.startswith((".", "~"))
            is_path = is_path or os.path.exists(name)
            return os.path.abspath(os.path.expanduser(name)) if is_path else name
    elif callable(getattr(encoder, "encode", None)) and not isinstance(encoder, type):
        return None
    raise ValueError(
        "encoder must be a model's name, a folder, or an object with a method encode(texts), "
        f"not {encoder!r:.50}"
    )
