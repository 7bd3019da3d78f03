"""Reconciles in the background, for the tools that this process has declared."""

import asyncio
import time
import weakref

from pev._policy.registry import ToolRegistry
from pev._run.engine import Engine
from pev._run.reconcile import reconcile
from pev._tools.declaration import Tool
from pev.evidence.records.runs import Run
from pev.evidence.store import Query, every
from pev.verifiers.callbacks import call_back

_FIRST_WAIT_SECONDS = 5.0
"""A request that was under way when its caller stopped may still arrive."""
_LONGEST_WAIT_SECONDS = 300.0


class Reconciler:
    def __init__(self, tools: ToolRegistry) -> None:
        self.home: asyncio.AbstractEventLoop | None = None
        """The loop that opened the harness, where the tools' connections live."""
        self._tools = weakref.ref(tools)  # a tool's functions may refer to their harness
        self._waits: dict[str, tuple[float, float]] = {}
        """For each run that was asked about in vain: when to ask again, and the last wait."""

    async def sweep(self, engine: Engine) -> None:
        registry = self._tools()
        tools, waits = registry.reconcilable() if registry else [], {}
        del registry
        first = min(_FIRST_WAIT_SECONDS, engine.settings.store.lease_seconds)
        for tool in tools:
            in_doubt = Query({"to_resolve": True, "tool_name": tool.name}, oldest_first=True)
            async for run in every(engine.store, Run, in_doubt):
                due, wait = self._waits.get(run.id, (0.0, first / 2))
                age = abs(engine.store.now() - run.updated_at_utc).total_seconds()
                if _may_settle(run) and age >= first and due <= time.monotonic():
                    await self._settle(engine, run, tool)
                    wait = min(wait * 2, _LONGEST_WAIT_SECONDS)
                    due = time.monotonic() + wait
                waits[run.id] = (due, wait)
        self._waits = waits

    async def _settle(self, engine: Engine, run: Run, tool: Tool) -> None:
        """Never on the background loop, where a function that blocks would cost the leases."""

        async def work() -> None:
            if engine.background.acquire():
                async with engine.background:
                    await reconcile(engine, run, tool)

        if self.home is not None and self.home.is_running():
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work(), self.home))
        else:
            await call_back(lambda job: asyncio.run(job()), work)


def _may_settle(run: Run) -> bool:
    """Checks that could not tell from the record alone would say the same again."""
    return run.unresolved and not run.still_running and run.reason_code != "check_unknown"
