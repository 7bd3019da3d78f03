"""Answers one event. The harness is imported only for an event that concerns a run."""

from collections.abc import Callable, Coroutine, Iterable
from typing import Any

import pev
from pev._policy.judge import is_governed
from pev.adapters.claude_code import _folder as folder
from pev.adapters.claude_code import _guard as guard
from pev.adapters.claude_code import _tools as tools
from pev.adapters.claude_code._protocol import HOST, Answer, EndEvent, ToolEvent


def handle(
    settings: pev.Settings, event: ToolEvent | EndEvent, protect: Iterable[str], seconds: float
) -> Answer | None:
    """The answer for Claude Code, or None for no objection.

    `seconds` is the longest that it may wait for the operators.
    """
    if not settings.enabled:
        return None
    has_folder = folder.enter(event.cwd, settings)
    with pev.context(event.session_id, event.actor, channel_id=HOST, wait=False):
        if isinstance(event, EndEvent):
            return _with_harness(settings, _end, event)
        name, args = event.tool_name, tools.arguments(event.tool_name, event.tool_input)
        if event.is_before and not has_folder and folder.is_needed_by(name, args):
            raise pev.InvalidInput(
                f"The working directory {event.cwd} cannot be entered, and this call depends on "
                "it. Use absolute paths, or start with `cd` to a folder that exists."
            )
        if event.is_before and (reason := guard.objection(name, args, settings, protect)):
            settings = guard.denying(settings, reason)
        in_task = settings.task is not None and (name in tools.WRITERS or name in tools.SHELLS)
        if not (in_task or is_governed(settings, name, args, tools.declaration(name, args))):
            return None
        from pev.adapters.claude_code import _after as after

        if event.is_before:
            return _with_harness(settings, _begin, event, args, seconds)
        return _with_harness(settings, after.answer, event, args)


async def _begin(
    harness: "pev.Harness", event: ToolEvent, args: dict[str, Any], seconds: float
) -> Answer | None:
    from pev.adapters.claude_code import _before as before
    from pev.adapters.claude_code import _task as task

    async with task.holding(harness, event.tool_name, args):
        return await before.answer(harness, event, args, seconds)


async def _end(harness: "pev.Harness", event: EndEvent) -> Answer | None:
    from pev.adapters.claude_code import _task as task
    from pev.adapters.claude_code import _unreported as unreported

    await unreported.end_runs(harness, event)
    return await task.answer(harness, event)


def _with_harness(
    settings: pev.Settings, answer: Callable[..., Coroutine[Any, Any, Answer | None]], *args: Any
) -> Answer | None:
    import asyncio

    async def run() -> Answer | None:
        async with pev.Harness(settings) as harness:
            return await answer(harness, *args)

    return asyncio.run(run())
