"""The callers in this process that are waiting on a run or working on it."""

import asyncio
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count

import anyio

from pev._run.targets import Effects
from pev.evidence.records.runs import Outcome, ReasonCode

_numbers = count(1)


class Hold:
    """One caller's link to its run. It is told of changes from any thread."""

    __slots__ = (
        "_sleeper",
        "cancelled",
        "changed",
        "claim",
        "effects",
        "has_turn",
        "interruption",
        "keeps_turn",
        "outcome",
        "parks",
        "run_id",
        "tool_started",
    )

    def __init__(self, process: str, parks: bool) -> None:
        self.claim = f"{process[-8:]}.{next(_numbers)}"
        self.run_id: str | None = None
        self.changed = False
        self.cancelled = False
        # The rest says what to make of the run if the caller goes away.
        self.parks = parks
        self.tool_started = False
        self.outcome: Outcome | None = None
        self.effects: Effects | None = None
        self.has_turn = self.keeps_turn = False
        self.interruption: ReasonCode = "caller_cancelled"
        self._sleeper: tuple[asyncio.AbstractEventLoop, Callable[[], None], bool] | None = None

    def notify(self, kind: str) -> None:
        self.changed = True
        self.cancelled = self.cancelled or kind == "cancelled"
        if sleeper := self._sleeper:
            loop, wake, on_any_change = sleeper
            if on_any_change or self.cancelled:
                with suppress(RuntimeError):  # its loop has closed
                    loop.call_soon_threadsafe(wake)

    async def change(self, seconds: float) -> None:
        """Wait until the run has changed since the last wait, or for `seconds` at most."""
        event = anyio.Event()
        self._sleeper = (asyncio.get_running_loop(), event.set, True)
        try:
            if not self.changed:
                with anyio.move_on_after(seconds):
                    await event.wait()
        finally:
            self._sleeper = None
            self.changed = False

    @contextmanager
    def until_cancelled(self, seconds: float | None = None) -> Iterator[anyio.CancelScope]:
        """A scope that ends when an operator cancels the run, or after `seconds`."""
        deadline = math.inf if seconds is None else anyio.current_time() + seconds
        with anyio.CancelScope(deadline=deadline) as scope:
            self._sleeper = (asyncio.get_running_loop(), scope.cancel, False)
            if self.cancelled:
                scope.cancel()
            try:
                yield scope
            finally:
                self._sleeper = None


class Holds:
    """The holds of one harness, by run."""

    def __init__(self) -> None:
        self._by_run: dict[str, tuple[Hold, ...]] = {}
        self._lock = threading.Lock()
        self.on_first: Callable[[], None] = lambda: None

    def __bool__(self) -> bool:
        return bool(self._by_run)

    def on(self, run_id: str) -> tuple[Hold, ...]:
        return self._by_run.get(run_id, ())

    def watch(self, hold: Hold, run_id: str | None) -> None:
        """Point `hold` at a run, or at none."""
        with self._lock:
            if hold.run_id is not None:
                others = tuple(
                    other for other in self._by_run.pop(hold.run_id) if other is not hold
                )
                if others:
                    self._by_run[hold.run_id] = others
            hold.run_id = run_id
            if run_id is None:
                return
            hold.cancelled = False
            self._by_run[run_id] = (*self.on(run_id), hold)
        self.on_first()

    def notify(self, run_id: str, kind: str) -> None:
        for hold in self.on(run_id):
            hold.notify(kind)

    def notify_all(self, kind: str) -> None:
        with self._lock:
            run_ids = list(self._by_run)
        for run_id in run_ids:
            self.notify(run_id, kind)
