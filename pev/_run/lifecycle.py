"""Starts a harness's engine when it is first needed, and stops it when the harness closes."""

import asyncio
import threading
import weakref
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial

from pev._policy.registry import ToolRegistry
from pev._run.approver import Approver, on_loop
from pev._run.engine import Engine, open_engine
from pev._run.reconciler import Reconciler
from pev._runtime.background import BackgroundLoop
from pev.verifiers.runner import CheckFunction


class Lifecycle:
    def __init__(
        self,
        tools: ToolRegistry,
        approver: Approver | None,
        host_checks: Sequence[CheckFunction],
        clock: Callable[[], datetime] | None,
    ) -> None:
        self.host_checks = host_checks
        self._approver = approver
        self._reconciler = Reconciler(tools)
        self._open_engine = partial(
            open_engine, tools.live, host_checks, clock, self._reconciler.sweep
        )
        self._lock = threading.Lock()
        self._background: BackgroundLoop[Engine] | None = None
        self._entered = 0
        self._home: asyncio.AbstractEventLoop | None = None

    def engine(self) -> BackgroundLoop[Engine]:
        """For `async with`, which gives the engine and keeps it open for the block."""
        with self._lock:
            if self._background is not None:
                if self._background.acquire():
                    return self._background
                self._finalizer.detach()
            self._background = started = BackgroundLoop[Engine](self._open_engine)
            self._finalizer: weakref.finalize[[], Lifecycle] = weakref.finalize(self, started.close)
            return started

    def approver(self) -> Approver | None:
        return self._approver and on_loop(self._approver, self._home)

    def enter(self) -> None:
        with self._lock:
            self._entered += 1
            self._reconciler.home = self._home = self._home or asyncio.get_running_loop()

    def close(self) -> None:
        """From blocking code, however often it was entered."""
        if self._background is not None:
            self._finalizer()

    async def leave(self) -> None:
        with self._lock:
            self._entered -= 1
            if self._entered:
                return
            background, self._background = self._background, None
            self._reconciler.home = self._home = None
        if background is not None:
            self._finalizer.detach()
            await background.aclose()
