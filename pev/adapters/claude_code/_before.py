"""Answers PreToolUse: begins the call's run, or says why the call must not go ahead."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import anyio
from msgspec.structs import replace

import pev
from pev.adapters.claude_code import _guard as guard
from pev.adapters.claude_code import _tools as tools
from pev.adapters.claude_code._protocol import Answer, Event, decision
from pev.settings.types import Rule

PROMPT = "Claude Code's prompt"

_POLL_SECONDS = 0.1


async def answer(
    harness: pev.Harness, event: Event, protect: Iterable[str], seconds: float
) -> Answer | None:
    """`seconds` is the longest that it may wait for the operators."""
    try:
        os.chdir(event.cwd)
    except (OSError, ValueError):
        raise pev.InvalidInput(
            f"The working directory {event.cwd} cannot be entered. Change to one that exists."
        ) from None
    name, args, settings = event.tool_name, tools.arguments(event), harness.settings
    if reason := guard.objection(name, args, settings, protect):
        # As a rule, so that the attempt goes on record like any other refusal.
        harness = pev.Harness(replace(settings, rules=(Rule(effect="deny", reason=reason),)))
    async with harness:
        try:
            return await _Call(harness, event, args).admit(seconds)
        except pev.RunError as error:
            return decision("deny", str(error))


class _Call:
    def __init__(self, harness: pev.Harness, event: Event, args: dict[str, Any]) -> None:
        self._harness = harness
        self._id = event.tool_use_id
        self._name = event.tool_name
        self._args = args
        self._options = tools.declaration(event.tool_name, args)

    async def admit(self, seconds: float) -> Answer | None:
        harness, mode = self._harness, self._harness.settings.claude_code
        with pev.context(call_id=self._id):
            run = await harness.find(self._name, self._args)
        # A resumed session sends the event again, and `begin` would wait for the first to end.
        if run is not None and run.status == "executing":
            return _leave(run)
        if mode.approvals == "prompt":
            return await self._begin(self._id, PROMPT)
        # A retry comes under a new id, so a call that needs the operators goes without one.
        call_id = None if await self._needs_operators() else self._id
        deadline = anyio.current_time() + min(seconds, mode.wait_seconds)
        while anyio.current_time() < deadline:
            with suppress(pev.ApprovalPending):
                return await self._begin(call_id)
            await anyio.sleep(_POLL_SECONDS)
        return await self._begin(call_id)

    async def _needs_operators(self) -> bool:
        """Whether the call has a parked request: from an earlier try, or opened now."""
        harness = self._harness
        parked = await harness.find(self._name, self._args)
        if parked is not None and parked.unheard:
            return True
        return await harness.request(self._name, self._args, **self._options) is not None

    async def _begin(self, call_id: str | None, prompt: str | None = None) -> Answer | None:
        with pev.context(call_id=call_id):
            ticket = await self._harness.begin(
                self._name, self._args, tentative=True, prompt=prompt, **self._options
            )
        if ticket.run_id is None:
            return None
        if ticket.replayed:
            return decision("deny", f"This call already ran, as run {ticket.run_id}.")
        return _leave(await self._harness.run(ticket.run_id))


def _leave(run: pev.Run) -> Answer | None:
    """The answer for a run that has begun. Silence leaves it to Claude Code's own permissions."""
    if run.approved:
        return decision("allow", f"{run.decided_by} approved run {run.id}.")
    if run.prompt is not None:
        return decision("ask", " ".join([run.approval_reason or "", *run.warnings]))
    return None
