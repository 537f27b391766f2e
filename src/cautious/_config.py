"""What is installed, and which backend runs."""

import platform
from importlib.metadata import version

from ._version import __version__
from .kernels import _backend


def backend() -> str:
    """``"native"`` if the compiled kernels run, or ``"python"`` if their twins do.

    Examples
    --------
    >>> backend() in ("native", "python")
    True
    """
    return _backend.active.NAME


def show_config() -> None:
    """Print the backend, the instruction set and the versions that a bug report needs.

    Examples
    --------
    >>> show_config()  # doctest: +ELLIPSIS
    cautious: ...
    backend: ...
    """
    details = {
        "cautious": __version__,
        "backend": backend(),
        "simd": _backend.active.simd_name(),
        "python": platform.python_version(),
        "platform": platform.platform(),
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
    }
    for name, value in details.items():
        print(f"{name}: {value}")
