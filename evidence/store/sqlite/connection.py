"""An aiosqlite connection that any event loop may use."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import aiosqlite

from pev.evidence.store.answers import answer

T = TypeVar("T")


class Connection(aiosqlite.Connection):
    """Adds `run` and `post`, and outlives the loops of its callers."""

    async def run(self, work: Callable[..., T], *args: Any) -> T:
        """Call `work(sqlite3_connection, *args)` on the connection's thread, in one hop.

        A transaction must never span an `await`: a blocked or cancelled caller would keep the
        write lock from every other process.
        """
        result: T = await self._execute(work, self._conn, *args)
        return result

    def post(self, work: Callable[..., None]) -> None:
        """As `run`, for work that gives its own answers."""
        self._queue(partial(work, self._conn))

    async def close(self) -> None:
        await super().close()
        self._thread.join()  # after a failed connect, it has yet to report to this loop

    async def _execute(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        done = asyncio.get_running_loop().create_future()

        def work() -> None:
            try:
                result = fn(*args, **kwargs)
            except Exception as error:
                result = error
            answer([(done, result)])

        self._queue(work)
        return await done

    def _queue(self, work: Callable[[], None]) -> None:
        if not self._running:
            raise ValueError("Connection closed")
        # With no future: aiosqlite's thread would die if that one's loop had closed meanwhile.
        self._tx.put_nowait((None, work))
