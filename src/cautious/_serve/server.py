"""Listening, until told to stop."""

import gc
import signal
import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

_STOPS = "SIGINT", "SIGTERM", "SIGHUP"
_GRACE = 10  # seconds for the requests in hand, at a stop


def listening(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family, backlog=1024)
    except OSError as error:
        problem = str(error.strerror).partition(" (while")[0]
        raise ValueError(f"cannot listen on {host}, port {port}: {problem}") from None
    # Connections inherit it. Without it, each response's body waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(app: ASGIApp, listener: socket.socket, on_start: Callable[[], object]) -> None:
    """No request is logged, and no forwarding header is believed."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        lifespan="on",
        timeout_graceful_shutdown=_GRACE,
    )
    server = uvicorn.Server(config)
    # uvicorn knows nothing of SIGHUP, and raises the others again once it has stopped.
    for own in signal.Signals:
        if own.name in _STOPS and signal.getsignal(own) != signal.SIG_IGN:
            signal.signal(own, lambda *_: setattr(server, "should_exit", True))
    gc.collect()
    gc.freeze()  # or each full collection would hold up the requests to search the libraries
    on_start()
    server.run([listener])
