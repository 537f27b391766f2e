"""The signals that ask a process to stop."""

import signal

#: From Ctrl-C, from `kill`, from a terminal that closes, and from Ctrl-Break on Windows. They are
#: found by name, since no system has both of the last two.
STOP_SIGNALS = [
    number
    for number in signal.Signals
    if number.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
]
