"""An aiosqlite connection that any event loop may use."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import aiosqlite

T = TypeVar("T")


class Connection(aiosqlite.Connection):
    """Adds `run`, and outlives the loops of its callers."""

    async def run(self, work: Callable[..., T], *args: Any) -> T:
        """Call `work(sqlite3_connection, *args)` on the connection's thread, in one hop.

        A transaction must never span an `await`: a blocked or cancelled caller would keep the
        write lock from every other process.
        """
        result: T = await self._execute(work, self._conn, *args)
        return result

    async def close(self) -> None:
        await super().close()
        self._thread.join()  # after a failed connect, it has yet to report to this loop

    async def _execute(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        # aiosqlite's thread dies if it has a result for a loop that has closed meanwhile, so
        # results go back through a future that belongs to no loop.
        if not self._running:
            raise ValueError("Connection closed")
        done: Future[Any] = Future()
        done.set_running_or_notify_cancel()

        def work() -> None:
            try:
                done.set_result(fn(*args, **kwargs))
            except Exception as error:
                done.set_exception(error)

        self._tx.put_nowait((None, work))
        return await asyncio.wrap_future(done)
