"""An aiosqlite connection that any event loop may use."""

import asyncio
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, Self, TypeVar

import aiosqlite
import anyio

from pev.evidence.store.answers import answer
from pev.evidence.store.sqlite.database import CALL, Database

T = TypeVar("T")


class Connection:
    """Runs functions on aiosqlite's thread. The loop that opens it must also close it.

    aiosqlite's thread dies if it has to answer a loop that has closed. So only the opening loop
    talks to it, with one long request that serves the callers on all loops.
    """

    def __init__(self, connect: Callable[[], Database]) -> None:
        self._connect = connect
        self._jobs: SimpleQueue[Callable[[Database], None] | None] = SimpleQueue()
        self._posting = threading.Lock()
        self._closed = False
        self._thread: threading.Thread | None = None
        self._opened: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._life = asyncio.create_task(self._live())

    @classmethod
    async def open(cls, connect: Callable[[], Database]) -> Self:
        self = cls(connect)
        try:
            await asyncio.wait([self._opened, self._life], return_when=asyncio.FIRST_COMPLETED)
            if self._life.done():
                self._life.result()
        except BaseException:
            await self.close()
            raise
        return self

    async def run(self, work: Callable[..., T], *args: Any) -> T:
        """Call `work(database, *args)` on the connection's thread, in one hop.

        A transaction must never span an `await`: a blocked or cancelled caller would keep the
        write lock from every other process.
        """
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        def job(db: Database) -> None:
            try:
                answer([(done, work(db, *args))])
            except Exception as error:
                answer([(done, error)])

        self.post(job)
        return await done

    def post(self, job: Callable[[Database], None]) -> None:
        """As `run`, for work that gives its own answers and never raises."""
        with self._posting:
            if self._closed:
                raise ValueError("Connection closed")
            self._jobs.put(job)

    async def close(self) -> None:
        """Finishes the work that was posted."""
        self._stop()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([self._life])
        if not self._life.cancelled():
            self._life.exception()  # `open` has raised it, or it is too late to matter
        if self._thread is not None:
            self._thread.join()  # after a failed connect, it has yet to report to this loop

    def _stop(self) -> None:
        with self._posting:
            self._closed = True
            self._jobs.put(None)

    async def _live(self) -> None:
        async with aiosqlite.Connection(self._connect_here, iter_chunk_size=64) as connection:
            self._opened.set_result(None)
            try:
                await connection.execute_fetchall(CALL, [self._serve])
            finally:
                self._stop()

    def _connect_here(self) -> Database:
        self._thread = threading.current_thread()
        return self._connect()

    def _serve(self, db: Database) -> None:
        while job := self._jobs.get():
            job(db)
