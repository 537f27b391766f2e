"""Run the same thing on the Python backend, on scalar C and on each instruction set."""

import copy
from contextlib import contextmanager

import numpy as np
import pytest

from cautious.kernels import _backend, _reference

try:
    from cautious.kernels import _native
except ImportError:
    _native = None

# "simd" is the widest instruction set, and any between that and scalar C goes by its own name.
_CHOICES = [] if _native is None else _native.simd_choices()
COMPILED = ["scalar", *_CHOICES[1:-1], "simd"] if _CHOICES else []
BACKENDS = ["python", *COMPILED]
needs_native = pytest.mark.skipif(_native is None, reason="the compiled kernels are not installed")


@contextmanager
def use(name):
    """Make one of BACKENDS the active one for a while."""
    before = _backend.active
    simd = before.simd_name()
    _backend.active = _reference if name == "python" else _native
    if name != "python":
        _native.use_simd({"scalar": "off", "simd": _CHOICES[-1]}.get(name, name))
    try:
        yield _backend.active
    finally:
        _backend.active = before
        before.use_simd(simd)


def assert_same(a, b):
    """Integers equal, and floats within 1e-9."""
    if isinstance(a, tuple | list):
        for left, right in zip(a, b, strict=True):
            assert_same(left, right)
    elif np.asarray(a).dtype.kind == "f":
        assert np.shape(a) == np.shape(b)
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-9)
    else:
        np.testing.assert_array_equal(a, b, strict=True)


def agreed(function, *args, **kwargs):
    """The result that every backend gives, or the error that every backend raises."""
    outcomes = []
    for name in BACKENDS:
        with use(name):
            try:
                outcomes.append(function(*copy.deepcopy(args), **kwargs))
            except ValueError as error:
                outcomes.append(error)
    if any(isinstance(outcome, ValueError) for outcome in outcomes):
        assert len(set(map(repr, outcomes))) == 1, outcomes
        raise outcomes[0]
    for outcome in outcomes[1:]:
        assert_same(outcome, outcomes[0])
    return outcomes[-1]
