"""Messages to the user: text that is safe to show, warnings, and progress."""

import inspect
import logging
import re
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

_LOG = logging.getLogger("cautious")
#: Control characters, lone surrogates, and the marks that reverse the direction of what follows.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069\ufffe\uffff]")


def printable(value: Any, width: int | None = None) -> str:
    """Return a value as one line that cannot steer a terminal, shortened to `width`.

    >>> print(printable("a\\x1b[2Jb\\n"), printable("x" * 9, 6))
    a\\x1b[2Jb\\n xxx...
    """
    text = str(value)
    if width is None:
        return _UNSAFE.sub(_escaped, text)
    text = _UNSAFE.sub(_escaped, text[: width + 1])  # one more, to see whether it is too long
    return text if len(text) <= width else f"{text[: width - 3]}..."


def _escaped(match: re.Match[str]) -> str:
    return ascii(match[0])[1:-1]


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the first caller outside this package."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "cautious":
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


def step_logger(is_verbose: bool) -> Callable[[str], None]:
    """Return a function that logs each step, and on request prints it with the seconds so far."""
    start = time.monotonic()

    def log_step(step: str) -> None:
        _LOG.info(step)
        if is_verbose:
            print(f"[{time.monotonic() - start:6.1f} s] {step}", file=sys.stderr, flush=True)

    return log_step


def first_line(error: Exception) -> str:
    """Return the start of another library's error, to quote in one of ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]
