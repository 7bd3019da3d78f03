"""Takes one event to the half of the hook that answers it."""

from collections.abc import Iterable

import pev
from pev.adapters.claude_code import _after as after
from pev.adapters.claude_code import _before as before
from pev.adapters.claude_code._protocol import Answer, Event

HOST = "claude-code"


async def handle(
    harness: pev.Harness, event: Event, protect: Iterable[str], seconds: float
) -> Answer | None:
    """The answer for Claude Code, or None for no objection."""
    if not harness.settings.enabled:
        return None
    actor = f"{HOST}:{event.agent_type}" if event.agent_type else HOST
    with pev.context(session_id=event.session_id, actor_id=actor, channel_id=HOST, wait=False):
        if event.hook_event_name == "PreToolUse":
            return await before.answer(harness, event, protect, seconds)
        return await after.answer(harness, event)
