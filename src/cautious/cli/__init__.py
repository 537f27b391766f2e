"""The `cautious` command."""

import errno
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from .._io.sources import STANDARD_OUTPUT
from ._arguments import parse
from ._signals import stoppable
from ._terminal import say, silence


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if sys.stderr is None:  # it is closed, and `print` would then write among the results
        sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115
    arguments = parse(argv)
    try:
        with stoppable(), warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_: say(f"cautious: warning: {message}")
            # Imported after parsing, so that --help does not wait for scikit-learn.
            import_module(f"._{arguments.command}", __name__).run(arguments)
    except KeyboardInterrupt as stop:
        return getattr(stop, "status", 130)
    except OSError as error:
        if is_output := error.filename == STANDARD_OUTPUT:
            silence(sys.stdout)
        # The reader, such as head, has had enough. Windows calls that an invalid argument.
        is_invalid = sys.platform == "win32" and error.errno == errno.EINVAL and is_output
        if isinstance(error, BrokenPipeError) or is_invalid:
            return 141
        place = f"{error.filename}: " if error.filename else ""
        say(f"cautious: {place}{error.strerror or error}")
    except (ValueError, ImportError) as error:
        say(f"cautious: {error}")
    except MemoryError:
        say("cautious: out of memory")
    else:
        return 0
    return 1
