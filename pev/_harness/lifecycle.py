"""Opens and closes the harness."""

import asyncio
import threading
import weakref
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Self

from pev._calls.declared import Declared
from pev._calls.policy import check_argument_names, profile
from pev._calls.tool import Tool
from pev._run.approver import Approver
from pev._run.desk import Desk, log
from pev._run.keeper import Keeper
from pev.settings import Settings
from pev.settings.live import LiveSettings
from pev.settings.loading import Source, load
from pev.verifiers.runner import CheckFunction


def _check_names(tools: Mapping[str, Declared], settings: Settings) -> None:
    for name, declared in list(tools.items()):
        if declared.signature.names is not None:
            check_argument_names(name, settings, declared.signature.names)


class Lifecycle:
    def __init__(
        self,
        settings: Source = None,
        *,
        approver: Approver | None = None,
        verifiers: Iterable[CheckFunction] = (),
    ) -> None:
        self._settings = load(settings)
        self._enabled = self._settings.enabled
        self._approver = approver
        self._verifiers = tuple(verifiers)
        if not all(map(callable, self._verifiers)) or not (approver is None or callable(approver)):
            raise TypeError("The approver and each verifier must be a function.")
        if self._enabled:
            self._settings.check_environment()
        for notice in self._settings.notices:
            log.warning("%s", notice)
        self._tools: dict[str, Declared] = {}
        self._live = LiveSettings(
            self._settings,
            partial(_check_names, self._tools),
            # A struct may have been altered since it was read, so its file does not speak for it.
            follow=self._enabled and not isinstance(settings, Settings),
        )
        self._lock = threading.Lock()
        self._keeper: Keeper | None = None
        self._entered = 0
        self._home: asyncio.AbstractEventLoop | None = None

    @property
    def settings(self) -> Settings:
        """The settings in force. Their `rules` follow the file; the rest are as at the start."""
        return self._live.current()

    async def __aenter__(self) -> Self:
        if self._enabled:
            async with self._desk():
                pass
        with self._lock:
            self._entered += 1
            self._home = self._home or asyncio.get_running_loop()
        return self

    async def __aexit__(self, *_: object) -> None:
        """Calls that wait for approval are parked; tools that are running may finish."""
        with self._lock:
            self._entered -= 1
            if self._entered:
                return
            keeper, self._keeper, self._home = self._keeper, None, None
        if keeper is not None:
            self._finalizer.detach()
            await keeper.aclose()

    def _acquire(self) -> Keeper:
        """The running keeper, which the caller must release."""
        with self._lock:
            if self._keeper is not None:
                if self._keeper.acquire():
                    return self._keeper
                self._finalizer.detach()
            self._keeper = keeper = Keeper(self._live)
            self._finalizer: weakref.finalize[[], Lifecycle] = weakref.finalize(self, keeper.close)
            return keeper

    @asynccontextmanager
    async def _desk(self) -> AsyncIterator[Desk]:
        keeper = self._acquire()
        try:
            yield await keeper.desk()
        finally:
            keeper.release()

    def _known_tool(self, name: str) -> Tool:
        """What this process knows of a tool, for work on a run that it may not have begun."""
        declared = self._tools.get(name)
        return profile(
            declared.tool if declared and not declared.shares_name else Tool(name), self._settings
        ).tool
