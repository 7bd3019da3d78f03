"""The scripted agent that `pev demo --serve` keeps at work."""

import asyncio
import itertools
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

import pev
from pev.cli.demo_scenes import tell
from pev.cli.demo_tools import Tools

_PAUSE_SECONDS = 3


async def keep_working(tools: Tools) -> None:
    """Three agents: one whose work needs no approval, and two that wait for theirs."""
    async with asyncio.TaskGroup() as agents:
        agents.create_task(_write(tools))
        agents.create_task(_clean_up(tools))
        agents.create_task(_release(tools))


async def _write(tools: Tools) -> None:
    for turn in itertools.count(1):
        with pev.context(session_id="reporting", actor_id="report-agent"):
            if turn % 5 == 0:
                await _attempt(tools.save_report("summary.md", f"Summary {turn // 5}\n"))
            elif turn % 7 == 0:
                await _attempt(tools.place_order("printer paper"))
            else:
                await _attempt(tools.write_file("status.md", f"# Status\n\nStep {turn} is done.\n"))
        await asyncio.sleep(2 * _PAUSE_SECONDS)


async def _clean_up(tools: Tools) -> None:
    for turn in itertools.count(1):
        log = Path(f"build-{turn}.log")
        log.write_text(f"Build {turn} finished.\n")
        with pev.context(session_id="clean-up", actor_id="clean-up-agent"):
            await _attempt(tools.delete_file(str(log)), "clean-up-agent")
        await asyncio.sleep(_PAUSE_SECONDS)


async def _release(tools: Tools) -> None:
    for turn in itertools.count(1):
        text = f"[service]\nversion = 1.{turn}\nreplicas = {2 + turn % 3}\ntimeout = 30\n"
        with pev.context(session_id="release", actor_id="release-agent"):
            await _attempt(tools.write_file("production.ini", text), "release-agent")
        await asyncio.sleep(_PAUSE_SECONDS)


async def _attempt(call: Awaitable[Any], reporter: str | None = None) -> None:
    try:
        heard = str(await call)
    except pev.RunError as error:
        heard = str(error)
    if reporter:
        tell("agent", f"{reporter} hears: {heard}")
