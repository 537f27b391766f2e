"""Single keys and whole lines from a terminal, or from a pipe."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ._terminal import say

if sys.platform == "win32":
    import msvcrt
else:
    import termios
    import tty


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
