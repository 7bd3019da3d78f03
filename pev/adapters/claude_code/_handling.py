"""Answers one event. The harness is imported only for an event that concerns a run."""

from collections.abc import Callable, Coroutine, Iterable
from fnmatch import fnmatchcase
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
    answer = _answer(settings, event, protect, seconds)
    # Even `allow` would change something: it skips Claude Code's own prompt.
    return None if settings.observe else answer


def _answer(
    settings: pev.Settings, event: ToolEvent | EndEvent, protect: Iterable[str], seconds: float
) -> Answer | None:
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
        by_intent = _tools_judged_by_intent(settings)
        if by_intent and isinstance(event.transcript_path, str):
            protect = [*protect, event.transcript_path]  # or the agent could add words to it
        reads_intent = any(fnmatchcase(name.casefold(), glob.casefold()) for glob in by_intent)
        if event.is_before and (reason := guard.objection(name, args, settings, protect)):
            settings = guard.denying(settings, reason)
        in_task = settings.task is not None and (name in tools.WRITERS or name in tools.SHELLS)
        declared = tools.declaration(name, args)
        if not (in_task or reads_intent or is_governed(settings, name, args, declared)):
            return None
        from pev.adapters.claude_code import _after as after

        if event.is_before:
            return _with_harness(settings, _begin, event, args, seconds)
        return _with_harness(settings, after.answer, event, args)


def _tools_judged_by_intent(settings: pev.Settings) -> list[str]:
    return [
        selector.tool
        for selector in (*settings.rules, *settings.budgets)
        if any(getattr(test, "in_intent", None) is not None for test in selector.args.values())
    ]


async def _begin(
    harness: "pev.Harness", event: ToolEvent, args: dict[str, Any], seconds: float
) -> Answer | None:
    from pev.adapters._intent import intent_from
    from pev.adapters.claude_code import _before as before
    from pev.adapters.claude_code import _task as task
    from pev.adapters.claude_code._transcript import user_texts

    with pev.context(intent=intent_from(user_texts(event.transcript_path))):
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
