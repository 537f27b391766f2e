"""The terminal: messages and progress on standard error, and keys and lines from the user."""

import logging
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from .._utils.messages import printable

if sys.platform == "win32":
    import msvcrt
else:
    import termios
    import tty

_screen = threading.Lock()


def _erase() -> str:
    return f"\r{' ' * (shutil.get_terminal_size().columns - 1)}\r"


def silence(stream: TextIO | None) -> None:
    """Or Python would complain at exit of what it cannot flush."""
    if stream:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def say(*lines: str) -> None:
    """The work goes on if nobody is there to hear."""
    with _screen:
        try:
            print(_erase() if sys.stderr.isatty() else "", end="", file=sys.stderr)
            print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)
        except OSError:
            silence(sys.stderr)


class _Latest(logging.Handler):
    """What a fit or an encoder last said of its work."""

    message = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.message = record.getMessage()


@contextmanager
def progress(job: str, done: Callable[[], str] = str, *, is_quiet: bool = False) -> Iterator[None]:
    """On a terminal, once a job has taken half a second, keep a line that says how far it is."""
    if is_quiet or not sys.stderr.isatty():
        yield
        return
    start, stop = time.monotonic(), threading.Event()
    logger = logging.getLogger("cautious")
    logger.setLevel(logging.INFO)
    logger.addHandler(latest := _Latest())

    def show() -> None:
        while not stop.wait(0.5):
            parts = job, done(), latest.message, f"{time.monotonic() - start:.0f} s"
            line = ", ".join(filter(None, parts))
            with _screen:
                width = shutil.get_terminal_size().columns - 1
                print(_erase(), printable(line, width), sep="", end="", file=sys.stderr, flush=True)

    (ticker := threading.Thread(target=show, daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        ticker.join()
        logger.removeHandler(latest)
        print(_erase(), end="", file=sys.stderr, flush=True)


@contextmanager
def terminal_mode(*, by_key: bool) -> Iterator[None]:
    """Keys come one by one and unseen, or as lines that can be edited. None typed ahead is lost."""
    if sys.platform == "win32" or not sys.stdin.isatty():
        yield
        return
    before, mode = termios.tcgetattr(0), termios.tcgetattr(0)
    mode[tty.LFLAG] |= termios.ICANON | termios.ECHO
    if by_key:  # not tty.setcbreak, which in Python 3.12.1 also stops Enter from ending a line
        mode[tty.LFLAG] &= ~(termios.ICANON | termios.ECHO)
        mode[tty.CC][termios.VMIN], mode[tty.CC][termios.VTIME] = 1, 0
    try:
        termios.tcsetattr(0, termios.TCSANOW, mode)
        yield
    finally:
        termios.tcsetattr(0, termios.TCSANOW, before)


def read_key() -> str:
    """The next key, in lower case. It is "q" at the end of input, and "" for one such as Delete."""
    if sys.platform == "win32" and sys.stdin.isatty():
        key = msvcrt.getwch()
        if key in "\0\xe0":  # the first half of a special key
            msvcrt.getwch()
            return ""
        return "q" if key == "\x03" else key.lower()
    key = sys.stdin.read(1)
    if key == "\x1b" and (key := sys.stdin.read(1)) in ("[", "O"):  # whose digits are no answers
        while "0" <= sys.stdin.read(1) <= "?":
            pass
        return ""
    return "q" if key in ("", "\x04") else key.lower()


def read_line(prompt: str, *, tries: int) -> str:
    """The first line that is not empty, or "" after so many."""
    with terminal_mode(by_key=False):
        say(prompt)
        return next(filter(None, (sys.stdin.readline().strip() for _ in range(tries))), "")
