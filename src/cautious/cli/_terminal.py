"""The user's terminal: messages and progress, keys and lines that are typed, and being stopped."""

import logging
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

from .._utils.messages import printable
from .._utils.signals import STOP_SIGNALS

if sys.platform == "win32":
    import msvcrt
else:
    import termios
    import tty

#: Between redraws of the line of progress. A job that is quicker than this shows none.
_REFRESH_SECONDS = 0.5
_CTRL_C = "\x03"
_CTRL_D = "\x04"
_ESCAPE = "\x1b"

_stderr_lock = threading.Lock()  # progress is drawn by a thread of its own


# Messages and progress, on standard error


def say(*lines: str) -> None:
    """Write lines to standard error. If nobody is reading it, the work goes on."""
    with _stderr_lock:
        try:
            if sys.stderr.isatty():
                print(_erase_line(), end="", file=sys.stderr)
            print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)
        except OSError:
            silence(sys.stderr)


def silence(stream: TextIO | None) -> None:
    """Point a broken stream at the null device, or Python complains at exit of what is unsent."""
    if stream:
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), stream.fileno())


@contextmanager
def progress(job: str, done: Callable[[], str] = str, *, is_quiet: bool = False) -> Iterator[None]:
    """On a terminal, keep a line that names the job and says what `done` returns."""
    if is_quiet or not sys.stderr.isatty():
        yield
        return
    start = time.monotonic()
    finished = threading.Event()
    latest = _LatestMessage()
    logger = logging.getLogger("cautious")
    logger.setLevel(logging.INFO)
    logger.addHandler(latest)

    def redraw_until_finished() -> None:
        while not finished.wait(_REFRESH_SECONDS):
            parts = job, done(), latest.message, f"{time.monotonic() - start:.0f} s"
            with _stderr_lock:
                line = printable(", ".join(filter(None, parts)), _line_width())
                print(_erase_line(), line, sep="", end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=redraw_until_finished, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
        logger.removeHandler(latest)
        print(_erase_line(), end="", file=sys.stderr, flush=True)


class _LatestMessage(logging.Handler):
    """Keeps the last step that a fit or an encoder logged."""

    message = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.message = record.getMessage()


def _line_width() -> int:
    return shutil.get_terminal_size().columns - 1  # a full line would wrap


def _erase_line() -> str:
    return f"\r{' ' * _line_width()}\r"


# Keys and lines, from standard input


@contextmanager
def terminal_mode(*, by_key: bool) -> Iterator[None]:
    """Take single keys without echo, or else lines that can be edited. Type-ahead is kept."""
    if sys.platform == "win32" or not sys.stdin.isatty():
        yield
        return
    original = termios.tcgetattr(0)
    mode = termios.tcgetattr(0)
    line_editing = termios.ICANON | termios.ECHO
    if by_key:  # not tty.setcbreak, which in Python 3.12.1 also stops Enter from ending a line
        mode[tty.LFLAG] &= ~line_editing
        mode[tty.CC][termios.VMIN] = 1
        mode[tty.CC][termios.VTIME] = 0
    else:
        mode[tty.LFLAG] |= line_editing
    try:
        termios.tcsetattr(0, termios.TCSANOW, mode)
        yield
    finally:
        termios.tcsetattr(0, termios.TCSANOW, original)


def read_key() -> str:
    """Return the next key in lower case: "q" at the end of input, and "" for one such as Delete."""
    if sys.platform == "win32" and sys.stdin.isatty():
        key = msvcrt.getwch()
        if key in "\0\xe0":  # the first half of a special key
            msvcrt.getwch()
            return ""
        return "q" if key == _CTRL_C else key.lower()
    key = sys.stdin.read(1)
    if key == _ESCAPE:
        key = sys.stdin.read(1)
        if key in ("[", "O"):
            # Skip the rest of the escape sequence, whose digits must not be taken for answers.
            while "0" <= sys.stdin.read(1) <= "?":
                pass
            return ""
    return "q" if key in ("", _CTRL_D) else key.lower()


def read_line(prompt: str, *, tries: int) -> str:
    """Return the first line that is not empty, or "" after `tries` empty ones."""
    with terminal_mode(by_key=False):
        say(prompt)
        for _ in range(tries):
            if line := sys.stdin.readline().strip():
                return line
    return ""


# Signals


class _Stopped(KeyboardInterrupt):
    """A signal told the process to stop."""

    def __init__(self, number: int) -> None:
        self.status = 128 + number  # as a shell reports it


class _CriticalSection:
    """Puts off a stop until the end of a step that must not be left half done."""

    def __init__(self) -> None:
        self._is_inside = False
        self._pending_signal: int | None = None

    def __enter__(self) -> None:
        self._is_inside = True

    def __exit__(self, *_: object) -> None:
        self._is_inside = False
        number = self._pending_signal
        self._pending_signal = None
        if number is not None:
            raise _Stopped(number)

    def handle_signal(self, number: int, _: object) -> None:
        if not self._is_inside:
            raise _Stopped(number)
        self._pending_signal = number


#: A block under ``with unbroken:`` runs to its end before a signal takes effect.
unbroken = _CriticalSection()


@contextmanager
def stoppable() -> Iterator[None]:
    """Turn signals into exceptions, so that partial files are removed and the model is saved.

    A signal that is ignored, as under nohup, stays ignored.
    """
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            for number in STOP_SIGNALS:
                if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                    previous = signal.signal(number, unbroken.handle_signal)
                    stack.callback(signal.signal, number, previous)
        yield
