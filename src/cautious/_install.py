"""What is installed: which backend runs, and where the C interface is for other compiled code."""

import platform
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from ._version import __version__
from .kernels import _backend


def backend() -> str:
    """Return ``"native"`` for the compiled kernels, or ``"python"`` for the reference ones.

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


def get_include() -> str:
    """Return the folder of ``cautious.h``, its C sources, and ``cautious_api.pxd`` for Cython.

    Examples
    --------
    >>> Path(get_include(), "cautious.h").is_file()
    True
    """
    shipped = Path(__file__).with_name("include")
    if shipped.is_dir():
        return str(shipped)
    return str(Path(__file__).parents[2] / "csrc")  # an editable install uses the clone's


def get_sources() -> list[str]:
    """Return the C files to compile into a program or an extension that uses the header.

    Examples
    --------
    >>> "cautious.c" in [Path(source).name for source in get_sources()]
    True
    """
    return sorted(map(str, Path(get_include()).glob("*.c")))


def get_library() -> str:
    """Return the path of a shared library with the header's functions, for ctypes, cffi and numba.

    Raises
    ------
    ImportError
        If this install has no compiled code.
    """
    try:
        spec = find_spec(f"{_backend.__package__}._native.libcautious")
    except ImportError:
        spec = None
    if spec is None or spec.origin is None:
        raise ImportError("this install of cautious has no compiled code; install a wheel")
    return spec.origin
