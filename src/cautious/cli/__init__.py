"""The `cautious` command.

Each subcommand is a module of its name, with a function `run` that takes the parsed options.
"""

import errno
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from .._io.sources import STANDARD_OUTPUT
from ._arguments import parse
from ._terminal import say, silence, stoppable

# Exit statuses. A shell reports 128 plus the number of the signal that ended a process.
_SUCCESS = 0
_FAILURE = 1
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if sys.stderr is None:  # it is closed, and `print` would then write among the results
        sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115
    options = parse(argv)
    try:
        with stoppable(), warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_: say(f"cautious: warning: {message}")
            # Imported after parsing, so that --help does not wait for scikit-learn.
            import_module(f"._{options.command}", __name__).run(options)
    except KeyboardInterrupt as stop:
        return _with_notes(stop, getattr(stop, "status", _INTERRUPTED))
    except OSError as error:
        return _with_notes(error, _handle_os_error(error))
    except (ValueError, ImportError) as error:
        say(f"cautious: {error}")
        return _with_notes(error, _FAILURE)
    except MemoryError:
        say("cautious: out of memory")
        return _FAILURE
    return _SUCCESS


def _with_notes(error: BaseException, status: int) -> int:
    """Say what an error's notes add, such as how to go on, and return the exit status."""
    for note in getattr(error, "__notes__", ()):
        say(note)
    return status


def _handle_os_error(error: OSError) -> int:
    """Report an error of the system, unless it is a closed pipe, and return the exit status."""
    is_output = error.filename == STANDARD_OUTPUT
    if is_output:
        silence(sys.stdout)
    # The reader, such as head, has had enough. Windows calls that an invalid argument.
    is_closed_on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and is_output
    if isinstance(error, BrokenPipeError) or is_closed_on_windows:
        return _BROKEN_PIPE
    place = f"{error.filename}: " if error.filename else ""
    say(f"cautious: {place}{error.strerror or error}")
    return _FAILURE
