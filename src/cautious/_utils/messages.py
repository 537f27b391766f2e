"""Messages to the user: text that is safe to show, warnings, and progress."""

import inspect
import logging
import re
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

# Control characters, lone surrogates, and the marks that reverse the direction of what follows.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069\ufffe\uffff]")


def printable(value: Any, width: int | None = None) -> str:
    """One line in which nothing can steer a terminal, cut to a width.

    >>> print(printable("a\\x1b[2Jb\\n"), printable("x" * 9, 6))
    a\\x1b[2Jb\\n xxx...
    """
    text = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(value)[: width and width + 1])
    return text if width is None or len(text) <= width else f"{text[: width - 3]}..."


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "cautious":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


_LOG = logging.getLogger("cautious")


def steps(is_verbose: bool) -> Callable[[str], None]:
    """A function that logs each step, and on request prints it with the seconds so far."""
    start = time.monotonic()

    def tell(step: str) -> None:
        _LOG.info(step)
        if is_verbose:
            print(f"[{time.monotonic() - start:6.1f} s] {step}", file=sys.stderr, flush=True)

    return tell
