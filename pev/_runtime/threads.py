"""The two ways across threads: async code calls blocking code, and blocking code calls async."""

import asyncio
import inspect
import os
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import nullcontext
from contextvars import copy_context
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, TypeVar

import anyio
import anyio.to_thread
from anyio.from_thread import BlockingPortal, start_blocking_portal
from anyio.lowlevel import RunVar

from pev._runtime.process import require_no_fork

T = TypeVar("T")


class ThreadPool:
    """At most `size` threads for each event loop. Further work waits for one of them.

    anyio's default limiter is not used, since the host's own slow threads may have used it up.
    """

    def __init__(self, name: str, size: int) -> None:
        self._limiter = RunVar[anyio.CapacityLimiter](name)
        self._size = size

    @property
    def slot(self) -> anyio.CapacityLimiter:
        limiter = self._limiter.get(None)
        if limiter is None:
            self._limiter.set(limiter := anyio.CapacityLimiter(self._size))
        return limiter

    async def run(self, work: Callable[[], T]) -> T:
        async with self.slot:
            return await in_thread(work)


async def in_thread(work: Callable[[], T]) -> T:
    """Start at once. If the caller is cancelled, work that has begun goes on without it."""
    unshared = anyio.CapacityLimiter(1)
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=unshared)


def fill(future: "Future[T]", work: Callable[[], T]) -> None:
    """Do `work` and put its result or exception in `future`, unless that has been cancelled."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)


def loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


class BlockingCaller:
    """A thread that waits for a coroutine, and meanwhile runs the jobs that it hands back.

    The coroutines of all such threads share one event loop, so a call starts none.
    """

    def __init__(self) -> None:
        self.thread_id = threading.get_ident()
        self._jobs = SimpleQueue[tuple[Callable[[], None], "Future[Any]"] | None]()

    async def run(self, work: Callable[[], T], *, new_thread: bool) -> T:
        """Do `work` on the caller's thread, or on a new one that the caller can leave behind."""
        done = Future[T]()
        job = partial(fill, done, work)
        self._jobs.put((partial(_start_thread, job) if new_thread else job, done))
        return await asyncio.wrap_future(done)

    def wait_for(self, function: Callable[..., Awaitable[T]], *args: Any) -> T:
        outcome, pid = Future[T](), os.getpid()

        async def run() -> None:
            try:
                outcome.set_result(await function(*args))
            except BaseException as error:  # a KeyboardInterrupt must not end the shared loop
                outcome.set_exception(error)
            self._jobs.put(None)

        # A thread that has a loop may be the shared portal's own, which cannot wait for itself.
        opened = start_blocking_portal() if loop_is_running() else nullcontext(_shared_portal(pid))
        with opened as portal:
            task = portal.start_task_soon(run)
            try:
                for job, done in iter(self._jobs.get, None):
                    job()
                    if os.getpid() != pid:  # the job forked, and this child has no portal
                        done.result()
                        require_no_fork(pid)
            except BaseException:
                if os.getpid() == pid:
                    task.cancel()
                    outcome.exception()  # wait until the coroutine has cleaned up
                raise
        return outcome.result()


def _start_thread(job: Callable[[], None]) -> None:
    threading.Thread(target=copy_context().run, args=(job,), name="pev-tool").start()


def waits_for_threads(work: Any) -> bool:
    """Whether a thread, given by its id, or a suspended coroutine seems to wait for other threads.

    Nothing records which thread gave work to which, so this goes by the code on the stack.
    """
    if isinstance(work, int):
        frame = sys._current_frames().get(work)
        return frame is not None and any(
            caller.f_globals.get("__name__") in ("concurrent.futures._base", "multiprocessing.pool")
            or caller.f_code is threading.Thread.join.__code__
            for caller, _ in traceback.walk_stack(frame)
        )
    while inspect.iscoroutine(work):
        if work.cr_code is not asyncio.to_thread.__code__ and (
            {"run_in_executor", "wrap_future"} & {*work.cr_code.co_names}
        ):
            return True
        work = work.cr_await
    return False


@cache
def _shared_portal(pid: int) -> BlockingPortal:
    """One for each process, since a forked child lacks its parent's threads. It is never closed."""
    started = Future[BlockingPortal]()

    async def serve() -> None:
        try:
            async with BlockingPortal() as portal:
                started.set_result(portal)
                await portal.sleep_until_stopped()
        finally:
            _shared_portal.cache_clear()

    threading.Thread(target=partial(anyio.run, serve), name="pev-portal", daemon=True).start()
    return started.result()
