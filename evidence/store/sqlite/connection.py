"""An aiosqlite connection that any event loop may use."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import aiosqlite

T = TypeVar("T")
Answer = tuple["asyncio.Future[Any]", Any]
"""A future, and its result or exception."""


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


def answer(answers: Iterable[Answer]) -> None:
    """Settle the futures from any thread, waking each of their loops once."""
    by_loop: dict[asyncio.AbstractEventLoop, list[Answer]] = {}
    for one in answers:
        by_loop.setdefault(one[0].get_loop(), []).append(one)
    for loop, its in by_loop.items():
        with suppress(RuntimeError):  # it has closed
            loop.call_soon_threadsafe(_settle, its)


def _settle(answers: list[Answer]) -> None:
    for future, result in answers:
        if not future.cancelled():
            (future.set_exception if isinstance(result, Exception) else future.set_result)(result)
