"""The demo's scenes. Each prints what it finds, and returns whether that is as it should be."""

import asyncio
import json
import os
import sys
import textwrap
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import pev
from pev.cli import demo_tools
from pev.cli.output import say, width


def tell(who: str, text: str) -> None:
    room = min(width() or 100, 100)
    say(
        *textwrap.wrap(
            text,
            max(room, 40),
            initial_indent=f"   {who:<10}",
            subsequent_indent=" " * 13,
            break_long_words=False,
            break_on_hyphens=False,
        )
    )


class Stage:
    def __init__(self, harness: pev.Harness) -> None:
        self.harness = harness
        self.tools = demo_tools.Tools(harness)

    def call(self, tool: Callable[..., Awaitable[Any]], *args: str) -> "asyncio.Task[Any]":
        """Start a call. The task's result is the tool's, or else the `RunError`."""
        tell("agent", f"{tool.__name__}({', '.join(map(json.dumps, args))})")
        return asyncio.create_task(_answer(tool(*args)))

    async def request(self, call: "asyncio.Task[Any]") -> pev.Run | None:
        """The call's request for approval, or None if it ends without making one."""
        while not call.done():
            for run in await self.harness.runs(limit=1):
                if run.is_undecided:
                    tell("pev", f"holds the call. {run.approval_reason}")
                    return run
            await asyncio.wait([call], timeout=0.02)
        return None

    async def ending(self, answer: Any) -> pev.Run:
        """Tell how the newest run ended, and what its caller heard."""
        run = (await self.harness.runs(limit=1))[0]
        if run.outcome is not None:
            tell("tool", f"returns {json.dumps(run.outcome.result)}")
        if isinstance(answer, pev.RunError):
            tell("pev", f"{run.status}. The agent is told: {answer}")
        else:
            tell("pev", f"{run.status}. {run.verification.summary if run.verification else ''}")
        return run


async def _answer(call: Awaitable[Any]) -> Any:
    try:
        return await call
    except pev.RunError as error:
        return error


def _look(name: str) -> str | None:
    text = Path(name).read_text() if Path(name).exists() else None
    tell(
        "on disk", f"{name} " + ("does not exist" if text is None else f"holds {json.dumps(text)}")
    )
    return text


async def verified_write(stage: Stage) -> bool:
    run = await stage.ending(await stage.call(stage.tools.write_file, "notes.md", "Ship on Friday"))
    checked = run.verification is not None and run.verification.effect_checked
    return _look("notes.md") == "Ship on Friday" and run.status == "verified" and checked


async def approval(stage: Stage) -> bool:
    Path("old.log").write_text("stale lines")
    call = stage.call(stage.tools.delete_file, "old.log")
    request = await stage.request(call)
    held = _look("old.log") is not None
    if request is not None:
        tell("operator", "approves")
        await stage.harness.approve(request.id, by="operator")
    run = await stage.ending(await call)
    return _look("old.log") is None and held and run.approved and run.status == "verified"


async def rejection(stage: Stage) -> bool:
    Path("customers.csv").write_text("id,plan")
    reason = "That is our only copy."
    call = stage.call(stage.tools.delete_file, "customers.csv")
    if request := await stage.request(call):
        tell("operator", f"rejects: {json.dumps(reason)}")
        await stage.harness.reject(request.id, by="operator", reason=reason)
    answer = await call
    await stage.ending(answer)
    told = isinstance(answer, pev.Rejected) and reason in str(answer)
    return _look("customers.csv") is not None and told


async def lie(stage: Stage) -> bool:
    answer = await stage.call(stage.tools.save_report, "report.md", "Sales are up")
    await stage.ending(answer)
    return _look("report.md") is None and isinstance(answer, pev.VerificationFailed)


async def crash(stage: Stage) -> bool:
    pipe = asyncio.subprocess.PIPE
    agent = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", demo_tools.__name__, "order-1", stdin=pipe, stdout=pipe
    )
    try:
        tell("agent", f'place_order("one laptop"), in process {agent.pid}')
        assert agent.stdout is not None
        if not await agent.stdout.readline():
            tell("system", "the process ended before its tool started")
            return False
        tell("tool", "has sent the order, and waits for the receipt")
    finally:
        if agent.returncode is None:
            agent.kill()
        await agent.communicate()
    tell("system", f"SIGKILL ends process {agent.pid} (status {agent.returncode})")
    tell("agent", "makes the same call again, from another process")
    answer = await _answer(stage.tools.order("order-1"))
    await stage.ending(answer)
    orders = len(demo_tools.ORDERS.read_text().splitlines())
    tell("on disk", f"{demo_tools.ORDERS} holds {orders} order{'s' * (orders != 1)}")
    return orders == 1 and isinstance(answer, pev.Escalated)


async def failure_undone(stage: Stage) -> bool:
    original = "host = web, port = 80"
    Path("server.conf").write_text(original)
    _look("server.conf")
    automatic = {"enabled": True, "autoRollbackOnFailedVerification": True}
    tell("settings", "autoRollbackOnFailedVerification is on for this call")
    async with pev.Harness({"harness": {"planExecuteVerify": automatic}}) as harness:
        answer = await stage.call(demo_tools.Tools(harness).set_port, "server.conf", "8080")
    run = await stage.ending(answer)
    return _look("server.conf") == original and run.status == "rolled_back" and bool(run.changes)


async def undo_refused(stage: Stage) -> bool:
    run = await stage.ending(await stage.call(stage.tools.write_file, "plan.md", "Draft"))
    edited = "Draft, and an hour of my own work"
    Path("plan.md").write_text(edited)
    tell("user", "edits plan.md by hand")
    tell("operator", "asks to undo the agent's write")
    refused = False
    try:
        await stage.harness.rollback(run.id, by="operator")
    except pev.RollbackConflict as conflict:
        refused = True
        tell("pev", f"refuses. {conflict}")
    return _look("plan.md") == edited and refused


async def command_undone(stage: Stage) -> bool:
    pages = {"site/index.html": "Welcome", "site/prices.html": "From 5 a month"}
    Path("site").mkdir()
    for name, text in pages.items():
        Path(name).write_text(text)
    call = stage.call(stage.tools.shell, "rm -rf site/ cache")
    if request := await stage.request(call):
        tell("operator", "approves, and overlooks the space in site/ cache")
        await stage.harness.approve(request.id, by="operator")
    run = await stage.ending(await call)
    seen = [f"{change.change} {os.path.relpath(change.path)}" for change in run.changes]
    tell("pev", f"saw what it did: {', '.join(seen)}")
    was_gone = _look("site/index.html") is None
    tell("operator", "undoes the command")
    await stage.harness.rollback(run.id, by="operator")
    return {name: _look(name) for name in pages} == pages and was_gone and len(seen) == 3


CALL_SCENES: dict[str, Callable[[Stage], Awaitable[bool]]] = {
    "A write is checked on disk, not taken on trust": verified_write,
    "A risky call waits for approval": approval,
    "A rejected call never runs, and the agent learns why": rejection,
    "A tool claims a success that never happened, and is caught": lie,
    "A process is killed in mid-tool, and its call does not run twice": crash,
    "A tool damages a file, fails its check, and is undone": failure_undone,
    "An undo that would destroy a newer edit is refused": undo_refused,
    "A shell command deletes the wrong folder, is seen, and is undone": command_undone,
}
