"""What Claude Code sends to a hook, and what a hook may answer."""

import json
from typing import Annotated, Any, BinaryIO, Literal, get_args

import msgspec

from pev import InvalidInput
from pev.evidence.limits import HOOK_EVENT_BYTES

EventName = Literal["PreToolUse", "PostToolUse", "PostToolUseFailure"]
Answer = dict[str, Any]

EVENTS: tuple[EventName, ...] = get_args(EventName)

_Text = Annotated[str, msgspec.Meta(min_length=1)]

# An error on one of these would refuse the user's prompt, or keep Claude Code from stopping.
_NOT_OURS = (
    *("SessionStart", "SessionEnd", "UserPromptSubmit", "Notification", "PreCompact"),
    *("Stop", "SubagentStart", "SubagentStop", "PermissionRequest", "PostToolBatch"),
)


class Event(msgspec.Struct, frozen=True):
    """One tool call, before or after it ran. Fields that the hook has no use for are ignored."""

    hook_event_name: EventName
    session_id: _Text
    tool_use_id: _Text
    tool_name: _Text
    tool_input: dict[str, Any]
    cwd: _Text
    agent_type: str | None = None
    tool_response: Any = None
    error: Any = None
    is_interrupt: bool | None = None

    def reports(self, flag: str) -> bool:
        return isinstance(self.tool_response, dict) and self.tool_response.get(flag) is True


def read_event(stream: BinaryIO) -> Event | None:
    """None for an event that is not about running a tool."""
    data = stream.read(HOOK_EVENT_BYTES + 1)
    if len(data) > HOOK_EVENT_BYTES:
        raise InvalidInput(
            f"The event is larger than {HOOK_EVENT_BYTES:,} bytes. Make smaller calls."
        )
    try:
        # Not msgspec's parser, which refuses the lone surrogates that JavaScript can send.
        found = json.loads(data)
        if isinstance(found, dict) and found.get("hook_event_name") in _NOT_OURS:
            return None
        return msgspec.convert(found, Event)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InvalidInput(
            f"Standard input is not a tool event of Claude Code: {error}. "
            f"Register this hook for {', '.join(EVENTS)}, as --install does."
        ) from None


def decision(verdict: Literal["allow", "ask", "deny"], reason: str) -> Answer:
    """Before the tool. The user reads the reason for `ask`, and the model that for `deny`."""
    return {
        "hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": verdict,
            "permissionDecisionReason": f"pev: {reason}",
        }
    }


def feedback(event: Event, text: str) -> Answer:
    """After the tool, for the model."""
    if event.hook_event_name == "PostToolUse":
        return {"decision": "block", "reason": f"pev: {text}"}
    specific = {"hookEventName": event.hook_event_name, "additionalContext": f"pev: {text}"}
    return {"hookSpecificOutput": specific}
