"""What the service does between requests, and when it stops."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from .._utils.messages import warn
from .figures import note_history, status_of
from .pool import Pool
from .service import Service

_TICK, _BETWEEN_POINTS = 0.5, 5.0  # seconds
PATIENCE = 10.0  # seconds for which a correction's response waits for the model to relearn


@contextmanager
def _surviving(job: str) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error, MemoryError, ValueError) as error:
        warn(f"{job} failed, and will be tried again; no label is lost: {error}")


class Upkeep:
    def __init__(self, service: Service, pool: Pool | None) -> None:
        self._service, self._pool = service, pool
        self._relearning: asyncio.Task[None] | None = None

    async def relearned(self) -> None:
        """Wait a while for the model to take up a change. It goes on if the wait is over first."""
        if self._service.keeper.is_relearning:
            if not self._relearning or self._relearning.done():
                self._relearning = asyncio.create_task(self._relearn())
            await asyncio.wait([self._relearning], timeout=PATIENCE)

    async def _relearn(self) -> None:
        with _surviving("relearning"):
            await self._service.keeper.relearn()

    async def _repeat(self, stop: asyncio.Event) -> None:
        noted = -_BETWEEN_POINTS
        while not stop.is_set():
            with _surviving("expiring old questions"):
                self._service.decisions.expire()
                if time.monotonic() - noted >= _BETWEEN_POINTS:
                    noted = time.monotonic()
                    note_history(self._service, status_of(self._service, self._pool))
            with _surviving("saving the model"):
                await self._service.keeper.tend()
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _TICK)

    @asynccontextmanager
    async def running(self, _: object) -> AsyncIterator[None]:
        task = asyncio.create_task(self._repeat(stop := asyncio.Event()))
        try:
            yield
        finally:
            stop.set()
            await task
            with _surviving("saving the model"):
                if not self._service.keeper.is_relearning:  # which the next start does
                    await self._service.keeper.save()
                if self._pool:
                    self._pool.write_log()
