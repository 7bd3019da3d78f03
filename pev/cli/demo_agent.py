"""The scripted agent that `pev demo --serve` keeps at work."""

import asyncio
import itertools
from collections.abc import Awaitable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pev
from pev.cli.demo_scenes import tell
from pev.cli.demo_tools import Tools

_PAUSE_SECONDS = 3


async def keep_working(harness: pev.Harness, tools: Tools) -> None:
    """One agent whose work needs no approval, one that is paused, and three that ask."""
    await harness.pause(actor_id="order-agent", by="operator", reason="It orders too much paper.")
    await harness.grant(
        "delete_file", args={"path": "*.tmp"}, by="operator", reason="These are never needed."
    )
    async with asyncio.TaskGroup() as agents:
        agents.create_task(_write(tools))
        agents.create_task(_clean_up(tools))
        agents.create_task(_release(tools))
        agents.create_task(_order(tools))
        agents.create_task(_refund(harness, tools))


async def _write(tools: Tools) -> None:
    for turn in itertools.count(1):
        with pev.context(session_id="reporting", actor_id="report-agent"):
            if turn % 5 == 0:
                await _attempt(tools.save_report("summary.md", f"Summary {turn // 5}\n"))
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


async def _order(tools: Tools) -> None:
    while True:
        with pev.context(session_id="supplies", actor_id="order-agent"):
            await _attempt(tools.place_order("printer paper"))
        await asyncio.sleep(10 * _PAUSE_SECONDS)


async def _refund(harness: pev.Harness, tools: Tools) -> None:
    """The second refund of each ticket is over its budget, and a colleague gives the first vote."""
    for turn in itertools.count(1):
        small, large = f"A-{1000 + 2 * turn}", f"A-{1001 + 2 * turn}"
        asked = f"Both kettles arrived broken. Please refund orders {small} and {large}."
        with pev.context(session_id=f"ticket-{turn}", actor_id="support-agent", intent=asked):
            await _attempt(tools.refund(small, 89.5))
            with pev.context(wait=False), suppress(pev.Rejected):
                try:
                    await tools.refund(large, 129.5)
                except pev.ApprovalPending as pending:
                    await harness.approve(pending.run.id, by="finance", reason="I saw the photos.")
            await _attempt(tools.refund(large, 129.5), "support-agent")
        await asyncio.sleep(_PAUSE_SECONDS)


async def _attempt(call: Awaitable[Any], reporter: str | None = None) -> None:
    try:
        heard = str(await call)
    except pev.RunError as error:
        heard = str(error)
    if reporter:
        tell("agent", f"{reporter} hears: {heard}")
