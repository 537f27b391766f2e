"""The steps of a long job, for whoever waits on it."""

import logging
import sys
import time
from collections.abc import Callable

_LOG = logging.getLogger("cautious")


def steps(is_verbose: bool) -> Callable[[str], None]:
    """A function that logs each step, and on request prints it with the seconds so far."""
    start = time.monotonic()

    def tell(step: str) -> None:
        _LOG.info(step)
        if is_verbose:
            print(f"[{time.monotonic() - start:6.1f} s] {step}", file=sys.stderr, flush=True)

    return tell
