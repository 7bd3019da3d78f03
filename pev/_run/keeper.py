"""The harness's own thread. It owns the store, renews leases, watches others and seals the log.

It has its own event loop, so that a caller who blocks theirs loses no lease, and callers on any
loop or thread can share one harness.
"""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from datetime import timedelta

import anyio

from pev._run.auditor import Auditor
from pev._run.courier import Courier
from pev._run.desk import POLL_SECONDS, Desk, log
from pev._run.process import require_no_fork
from pev.evidence.errors import PevError, StoreError
from pev.evidence.store import open_store
from pev.settings.live import LiveSettings

_LINGER_SECONDS = 2.0
_IDLE_SECONDS = 2.0
_COURIER_SECONDS = 0.5
_FAREWELL_SECONDS = 2.0
_SEAL_SECONDS = 1.0


def _running_future() -> "Future[Desk]":
    future: Future[Desk] = Future()
    future.set_running_or_notify_cancel()  # so that no waiter's cancellation cancels it
    return future


class Keeper:
    """Runs from its making until `stop`, and then for as long as anyone is still using it."""

    def __init__(self, live: LiveSettings) -> None:
        self._live = live
        self._settings = live.current()
        self._pid = os.getpid()
        self._opened = _running_future()
        self._closed = _running_future()
        self._lock = threading.Lock()
        self._users = 1  # whoever made it
        self._stopping = False
        self._idle = False
        self._last_hold = 0.0
        self._loop: asyncio.AbstractEventLoop | None = None
        # A daemon, as then are aiosqlite's threads: an unclosed harness must not hold up exit.
        self._thread = threading.Thread(target=self._main, name="pev-keeper", daemon=True)
        self._thread.start()

    def acquire(self) -> bool:
        """Count one more user, unless this keeper is of no more use."""
        require_no_fork(self._pid)
        with self._lock:
            if self._stopping:
                return False
            self._users += 1
            return True

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            done = self._stopping and not self._users
        if done:
            self._signal(self._check_done)

    async def desk(self) -> Desk:
        if not self._opened.done():
            await asyncio.wrap_future(self._opened)
        return self._opened.result()

    def stop(self) -> None:
        """Park the callers that wait for approval. Tools that are running may finish."""
        with self._lock:
            self._stopping = True
        if self._opened.done() and not self._opened.exception():
            desk = self._opened.result()
            desk.closing = True
            desk.holds.notify_all("closing")
        self._signal(self._check_done)

    async def aclose(self) -> None:
        if self._pid != os.getpid():
            return
        self.stop()
        with anyio.move_on_after(0.5 if self._users else None, shield=True):
            await asyncio.wrap_future(self._closed)
            self._thread.join()

    def close(self) -> None:
        """For the end of the process, and for a harness that was dropped while open."""
        if self._pid == os.getpid():
            self.stop()
            if not self._users and threading.current_thread() is threading.main_thread():
                self._thread.join(_FAREWELL_SECONDS + 1)

    def _signal(self, callback: Callable[[], None]) -> None:
        if self._loop is not None:
            with suppress(RuntimeError):  # it has ended already
                self._loop.call_soon_threadsafe(callback)

    def _check_done(self) -> None:
        if self._stopping and not self._users:
            self._done.set()

    def _on_hold(self) -> None:
        self._last_hold = time.monotonic()
        if self._idle:
            self._idle = False
            self._signal(lambda: self._needed.set())

    def _main(self) -> None:
        try:
            anyio.run(self._serve)
        except Exception as error:
            self._stopping = True
            if self._opened.done():
                log.exception("pev's background thread failed")
            else:
                self._opened.set_exception(error)
        finally:
            self._closed.set_result(None)  # type: ignore[arg-type]

    async def _serve(self) -> None:
        self._done, self._needed = anyio.Event(), anyio.Event()
        self._loop = asyncio.get_running_loop()
        store = await open_store(self._settings.store_location())
        try:
            desk = Desk(store, self._live)
            desk.holds.on_first = self._on_hold
            couriers = [
                Courier(store, webhook, index)
                for index, webhook in enumerate(self._settings.webhooks)
            ]
            auditor = Auditor(desk)
            cursor = await store.journal_size()
            self._opened.set_result(desk)
            desk.closing = self._stopping
            self._check_done()
            lease = self._settings.store.lease_seconds
            beat = min(1.0, lease / 4)
            signing = self._settings.audit.checkpoint_seconds
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_every, beat, "renew its leases", lambda: self._renew(desk))
                tasks.start_soon(_every, beat, "recover overdue runs", desk.sweep)
                tasks.start_soon(_every, lease, "recover runs", desk.sweep_the_future)
                tasks.start_soon(self._watch, desk, cursor)
                tasks.start_soon(_every, _SEAL_SECONDS, "seal the journal", auditor.seal)
                tasks.start_soon(_every, signing, "sign checkpoints", auditor.checkpoint_if_grown)
                for courier in couriers:
                    tasks.start_soon(_every, _COURIER_SECONDS, "send webhooks", courier.deliver)
                await self._done.wait()
                if desk.has_announced:
                    await _last_round(couriers)
                tasks.cancel_scope.cancel()
            with suppress(StoreError):
                await desk.settle_orphans()
        finally:
            await store.close()

    async def _renew(self, desk: Desk) -> None:
        if desk.holds:
            seconds = timedelta(seconds=self._settings.store.lease_seconds)
            await desk.store.renew_lease(desk.process, desk.store.now() + seconds)
            desk.notice_new_rules()

    async def _watch(self, desk: Desk, cursor: int) -> None:
        """Pass the journal's news to the holds; quickly while there are any, else seldom."""
        while True:
            await anyio.sleep(POLL_SECONDS)
            if time.monotonic() > self._last_hold + _LINGER_SECONDS:
                self._needed = anyio.Event()
                self._idle = True
                if not desk.holds:
                    with anyio.move_on_after(_IDLE_SECONDS):
                        await self._needed.wait()
                self._idle = False
            with suppress(StoreError):  # the sweep reports it
                for seq, subject, kind in await desk.store.changes(cursor):
                    cursor = max(cursor, seq)
                    desk.notify(subject, kind)


async def _last_round(couriers: list[Courier]) -> None:
    """A process that parks a call and exits should still get its request announced."""
    with anyio.move_on_after(_FAREWELL_SECONDS), suppress(StoreError):
        for courier in couriers:
            await courier.deliver()


async def _every(seconds: float, task: str, work: Callable[[], Awaitable[None]]) -> None:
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
