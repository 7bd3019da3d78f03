"""The thread and event loop on which a harness keeps its store open and does its periodic work.

With a loop of its own, a caller that blocks theirs loses no lease, and callers on any loop or
thread can share one harness.
"""

import asyncio
import logging
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from typing import Generic, TypeVar

import anyio

from pev._runtime.process import require_no_fork
from pev._runtime.watchers import Watcher
from pev.evidence.errors import PevError

log = logging.getLogger("pev")

T = TypeVar("T")

_EXIT_SECONDS = 3.0


class BackgroundLoop(Generic[T]):
    """Keeps the context manager that `serve` gives open, until `stop` and the last `release`.

    Whoever creates it is its first user.
    """

    def __init__(
        self, serve: Callable[["BackgroundLoop[T]"], AbstractAsyncContextManager[T]]
    ) -> None:
        self.stopping = False
        self.on_stop: Callable[[], None] = lambda: None
        self._serve = serve
        self._pid = os.getpid()
        self._opened, self._closed = Future[T](), Future[None]()
        for future in (self._opened, self._closed):
            future.set_running_or_notify_cancel()  # so that no waiter's cancellation cancels it
        self._lock = threading.Lock()
        self._users = 1
        self._unused = Watcher()
        # A daemon, as its own threads then are: an unclosed harness must not hold up exit.
        self._thread = threading.Thread(target=self._main, name="pev-background", daemon=True)
        self._thread.start()

    def acquire(self, *, even_if_stopping: bool = False) -> bool:
        """Count one more user, and say whether that was done."""
        require_no_fork(self._pid)
        with self._lock:
            accepted = even_if_stopping or not self.stopping
            self._users += accepted
        return accepted

    def release(self) -> None:
        with self._lock:
            self._users -= 1
        if self.stopping:
            self._unused.notify()

    async def __aenter__(self) -> T:
        """For a user that has been counted. Leaving the block releases it."""
        try:
            if not self._opened.done():
                await asyncio.wrap_future(self._opened)
            return self._opened.result()
        except BaseException:
            self.release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self.release()

    def stop(self) -> None:
        with self._lock:
            self.stopping = True
        self.on_stop()
        self._unused.notify()

    async def aclose(self) -> None:
        """Stop, and wait for the thread: briefly, if a tool is still running."""
        if self._pid == os.getpid():
            self.stop()
            with anyio.move_on_after(0.5 if self._users else None, shield=True):
                await asyncio.wrap_future(self._closed)
                self._thread.join()

    def close(self) -> None:
        """For the end of the process, and for a harness that was dropped while open."""
        if self._pid == os.getpid():
            self.stop()
            if not self._users and threading.current_thread() is threading.main_thread():
                self._thread.join(_EXIT_SECONDS)

    def _main(self) -> None:
        try:
            anyio.run(self._run)
        except Exception as error:
            self.stopping = True
            if self._opened.done():
                log.exception("pev's background thread failed")
            else:
                self._opened.set_exception(error)
        finally:
            self._closed.set_result(None)

    async def _run(self) -> None:
        async with self._serve(self) as served:
            self._opened.set_result(served)
            while self._users or not self.stopping:
                await self._unused.wait()


async def repeat(seconds: float, task: str, work: Callable[[], Awaitable[None]]) -> None:
    """Do `work` every `seconds`. Of several failures in a row, only the first is logged."""
    failing = False
    while True:
        await anyio.sleep(seconds)
        try:
            await work()
        except Exception as error:
            if not failing:
                detail = error if isinstance(error, PevError) else type(error).__name__
                log.error("pev cannot %s, and keeps trying: %s", task, detail)
            failing = True
        else:
            failing = False
