"""Keeps up with the server: its clock, and whether its journal has grown."""

import asyncio
import time
from contextlib import suppress
from datetime import datetime

from pev.evidence.errors import StoreError
from pev.evidence.store.postgres.link import FAILURES, PATIENCE_SECONDS, Connection, Link, fetch
from pev.evidence.store.postgres.schema import QUERIES
from pev.evidence.store.tables import from_micros

BEAT_SECONDS = 1.0
POLL_SECONDS = 1.0
"""While notifications come, this finds the events of a process that died before it sent one."""
_GATHER_SECONDS = 0.05
"""The first commit after a pause is numbered at once, and those that follow it this often."""


def _ticks() -> int:
    return time.monotonic_ns() // 1000


class Clock:
    """The server's time, as an offset from this machine's monotonic clock."""

    def __init__(self) -> None:
        self._offset = 0

    def now(self) -> datetime:
        return from_micros(_ticks() + self._offset)

    async def set(self, connection: Connection) -> None:
        """A reading only bounds the offset, so a slow reply cannot spoil a good one."""
        asked = _ticks()
        ((micros,),) = await fetch(connection, QUERIES["clock"])
        self._offset = min(max(self._offset, micros - _ticks()), micros - asked)


class Pulse:
    def __init__(self, link: Link, clock: Clock) -> None:
        self._link = link
        self._clock = clock
        self._listening = False
        self._unnumbered = False
        self._numbered_at = 0.0
        self._numbering: asyncio.Task[None] | None = None
        self._news = 0
        self._quiet = (-1, 0, 0.0)
        link.start(self._listen())

    def mark(self) -> int:
        """Take this before reading the journal's size, and give both to `saw`."""
        self._unnumbered, self._numbered_at = False, time.monotonic()  # reading it numbers them
        return self._news

    def saw(self, mark: int, size: int) -> None:
        self._quiet = (mark, size, time.monotonic() + POLL_SECONDS)

    def is_quiet(self, after: int) -> bool:
        """Whether the server need not be asked for events that follow `after`."""
        mark, size, until = self._quiet
        return self._listening and mark == self._news and size <= after and time.monotonic() < until

    def committed(self) -> None:
        """Have this process's events numbered soon, which is what wakes the other processes."""
        self._hear()
        self._unnumbered = True
        if self._numbering is None or self._numbering.done():
            self._numbering = self._link.start(self._number_soon())

    async def finish(self) -> None:
        if self._numbering is not None:
            await asyncio.wait([self._numbering], timeout=1)

    def _hear(self, *_: object) -> None:
        self._news += 1

    async def _number_soon(self) -> None:
        while self._unnumbered:
            if (pause := self._numbered_at + _GATHER_SECONDS - time.monotonic()) > 0:
                await asyncio.sleep(pause)
                continue
            self.mark()
            with suppress(StoreError):  # the next reader of the journal numbers them
                await self._link.run(lambda db: fetch(db, QUERIES["journal_size"]))

    async def _listen(self) -> None:
        while True:
            with suppress(StoreError, *FAILURES):  # meanwhile every question goes to the server
                async with self._link.alone() as connection:
                    async with asyncio.timeout(PATIENCE_SECONDS):
                        await connection.add_listener(self._link.address.schema, self._hear)
                    self._hear()
                    self._listening = True
                    while True:
                        await asyncio.sleep(BEAT_SECONDS)
                        async with asyncio.timeout(PATIENCE_SECONDS):
                            await self._clock.set(connection)
            self._listening = False
            await asyncio.sleep(BEAT_SECONDS)
