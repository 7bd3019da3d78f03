"""Wakes the tasks of this process that wait for a run to change, from any thread."""

import asyncio
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import anyio


class Watcher:
    """One task waits on it, and any thread may notify it."""

    __slots__ = ("_changed", "_sleeper", "cancelled", "id", "run_id")

    def __init__(self, id: str = "") -> None:
        self.id = id
        self.run_id: str | None = None
        self.cancelled = False
        """An operator has cancelled the run."""
        self._changed = False
        self._sleeper: tuple[asyncio.AbstractEventLoop, Callable[[], None], bool] | None = None

    def notify(self, *, cancelled: bool = False) -> None:
        self._changed = True
        self.cancelled = self.cancelled or cancelled
        if sleeper := self._sleeper:
            loop, wake, on_any_change = sleeper
            if on_any_change or self.cancelled:
                with suppress(RuntimeError):  # its loop has closed
                    loop.call_soon_threadsafe(wake)

    async def wait(self, seconds: float | None = None) -> None:
        """Return once there has been a notification since the last wait, or after `seconds`."""
        event = anyio.Event()
        self._sleeper = (asyncio.get_running_loop(), event.set, True)
        try:
            if not self._changed:
                with anyio.move_on_after(seconds):
                    await event.wait()
        finally:
            self._sleeper = None
            self._changed = False

    @contextmanager
    def until_cancelled(self, seconds: float | None = None) -> Iterator[anyio.CancelScope]:
        """A cancel scope that ends when an operator cancels the run, or after `seconds`."""
        deadline = math.inf if seconds is None else anyio.current_time() + seconds
        with anyio.CancelScope(deadline=deadline) as scope:
            self._sleeper = (asyncio.get_running_loop(), scope.cancel, False)
            if self.cancelled:
                scope.cancel()
            try:
                yield scope
            finally:
                self._sleeper = None


class Watchers:
    """The watchers of one harness, by run."""

    def __init__(self) -> None:
        self.activity = Watcher()
        """Notified whenever a watcher is added."""
        self.policy_version = 0
        """Counts the changes to rules and grants, after which waiting calls are looked at again."""
        self._by_run: dict[str, tuple[Watcher, ...]] = {}
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._by_run)

    def watch(self, watcher: Watcher, run_id: str | None) -> None:
        """Point `watcher` at a run, or at none."""
        with self._lock:
            if watcher.run_id is not None:
                watching = self._by_run.pop(watcher.run_id)
                if others := tuple(other for other in watching if other is not watcher):
                    self._by_run[watcher.run_id] = others
            watcher.run_id = run_id
            if run_id is None:
                return
            watcher.cancelled = False
            self._by_run[run_id] = (*self._by_run.get(run_id, ()), watcher)
        self.activity.notify()

    def find(self, run_id: str, watcher_id: str) -> Watcher | None:
        return next((one for one in self._by_run.get(run_id, ()) if one.id == watcher_id), None)

    def notify(self, subject: str, event_kind: str) -> None:
        """Pass on one event of the journal."""
        if event_kind == "granted":
            self.notify_all()
        for watcher in self._by_run.get(subject, ()):
            watcher.notify(cancelled=event_kind == "cancelled")

    def notify_all(self) -> None:
        with self._lock:
            self.policy_version += 1
            everyone = [watcher for watching in self._by_run.values() for watcher in watching]
        for watcher in everyone:
            watcher.notify()
