"""Running the service: its socket, uvicorn, and the background tasks between requests."""

import asyncio
import gc
import signal
import socket
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp

from .._utils.messages import warn
from .._utils.signals import STOP_SIGNALS
from .monitoring import current_status, record_history
from .service import Service

#: At a stop, the requests in hand get this long to finish.
_SHUTDOWN_SECONDS = 10
#: New objects between garbage collections. With Python's default, every batch would set one off,
#: though its objects are all freed when it ends.
_GC_THRESHOLD = 10_000

_TICK_SECONDS = 0.5  # between runs of the background tasks
_HISTORY_SECONDS = 5.0  # between points of the history
#: The response to a correction waits this long for the model to relearn.
_RELEARN_WAIT_SECONDS = 10.0


def listen(host: str, port: int) -> socket.socket:
    """Return a listening socket, or raise a ValueError that says why there can be none."""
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
    """Serve until a signal comes. No request is logged, and no forwarding header is believed."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        lifespan="on",
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)

    def stop(*_: object) -> None:
        server.should_exit = True

    # uvicorn knows nothing of SIGHUP, and raises the others again once it has stopped.
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
    gc.collect()
    gc.freeze()  # or each full collection would hold up the requests to search the libraries
    gc.set_threshold(_GC_THRESHOLD)
    on_start()
    server.run([listener])


class BackgroundTasks:
    """Expires old decisions, records the history, relearns after corrections, and saves."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._relearning: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def lifespan(self, _app: object) -> AsyncIterator[None]:
        """Run the periodic tasks while the application does, and save everything when it stops."""
        stop = asyncio.Event()
        periodic = asyncio.create_task(self._run_periodically(stop))
        try:
            yield
        finally:
            stop.set()
            await periodic
            await self._service.close()
            with _warn_on_failure("storing the latest questions"):
                await self._service.tables.database.writable()
                self._service.tables.decisions.flush()
            with _warn_on_failure("saving the model"):
                if not self._service.manager.is_relearning:  # which is left to the next start
                    await self._service.manager.save()

    async def wait_for_relearning(self) -> None:
        """Wait a while for the model to take up a change. It goes on if the wait ends first."""
        if not self._service.manager.is_relearning:
            return
        if self._relearning is None or self._relearning.done():
            self._relearning = asyncio.create_task(self._relearn())
        await asyncio.wait([self._relearning], timeout=_RELEARN_WAIT_SECONDS)

    async def _relearn(self) -> None:
        with _warn_on_failure("relearning"):
            await self._service.manager.relearn()

    async def _run_periodically(self, stop: asyncio.Event) -> None:
        service, database = self._service, self._service.tables.database
        recorded_at = -_HISTORY_SECONDS
        while not stop.is_set():
            with _warn_on_failure("storing the latest questions"):
                await database.writable()
                service.tables.decisions.flush()
                service.tables.decisions.expire()
                if time.monotonic() - recorded_at >= _HISTORY_SECONDS:
                    recorded_at = time.monotonic()
                    record_history(database, current_status(service))
                if database.problem:  # which only a write can show to be over
                    with database.transaction():
                        database.set_setting("probed_at", time.time())
            with _warn_on_failure("erasing"):
                await service.labelled.finish_erasing()
            with _warn_on_failure("saving the model"):
                await service.manager.update_checkpoint()
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _TICK_SECONDS)


@contextmanager
def _warn_on_failure(task: str) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error, MemoryError, ValueError) as error:
        warn(f"{task} failed, and will be tried again; no label is lost: {error}")
