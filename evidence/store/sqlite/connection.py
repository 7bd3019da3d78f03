"""An aiosqlite connection that any event loop may use."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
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
        if not self._running:
            raise ValueError("Connection closed")
        loop = asyncio.get_running_loop()
        done: asyncio.Future[Any] = loop.create_future()

        def work() -> None:
            outcome: tuple[Callable[[Any], None], Any]
            try:
                outcome = (done.set_result, fn(*args, **kwargs))
            except Exception as error:
                outcome = (done.set_exception, error)
            # aiosqlite's own thread dies here, if the caller's loop has closed meanwhile.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(_settle, done, *outcome)

        self._tx.put_nowait((None, work))
        return await done


def _settle(done: "asyncio.Future[Any]", setter: Callable[[Any], None], value: Any) -> None:
    if not done.cancelled():
        setter(value)
