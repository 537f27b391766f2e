"""The one place that picks a backend. Callers look up `active` at each use."""

import os
import warnings
from typing import TYPE_CHECKING

from . import _reference

if TYPE_CHECKING:  # a test holds the two backends to the same signatures
    active = _reference


def _setting(name: str, *choices: str) -> str:
    """Return an environment variable, which must be one of `choices`, or "" if it is unset."""
    value = os.environ.get(name, "")
    if value not in ("", *choices):
        raise ImportError(f"{name} is {value!r}; set it to {' or '.join(choices)}, or unset it")
    return value


def _choose() -> object:
    """Return the compiled backend if it loads and is wanted, and otherwise the Python one."""
    forced = _setting("CAUTIOUS_BACKEND", "native", "python")
    simd = _setting("CAUTIOUS_SIMD", "on", "off", "avx2")
    if forced == "python":
        return _reference
    try:
        from . import _native
    except ImportError as error:
        problem = f"the compiled kernels of cautious did not load ({error})"
        remedy = "install a wheel, or reinstall with a C compiler"
        if forced:
            raise ImportError(f"CAUTIOUS_BACKEND is native, but {problem}; {remedy}") from error
        message = f"{problem}, so the slower Python backend runs; {remedy}."
        message += " CAUTIOUS_BACKEND=python silences this."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return _reference
    choices = _native.simd_choices()
    if simd == "avx2" and simd not in choices:
        raise ImportError("CAUTIOUS_SIMD is avx2, which this processor lacks; unset it")
    _native.use_simd(simd if simd in choices else choices[-1])
    return _native


if not TYPE_CHECKING:
    active = _choose()
