"""What Claude Code sends to a hook, and what a hook may answer."""

import json
from typing import Annotated, Any, BinaryIO, Literal, get_args

import msgspec

from pev import InvalidInput
from pev.adapters.claude_code import _copilot as copilot
from pev.adapters.claude_code._limits import HOOK_EVENT_BYTES

HOST = "claude-code"

ToolEventName = Literal["PreToolUse", "PostToolUse", "PostToolUseFailure", "PreSkillShellCommand"]
EndEventName = Literal[
    "PermissionDenied", "PostToolBatch", "Interrupt", "Stop", "StopFailure", "SessionEnd"
]
Answer = dict[str, Any]

TOOL_EVENTS: tuple[ToolEventName, ...] = get_args(ToolEventName)
END_EVENTS: tuple[EndEventName, ...] = get_args(EndEventName)

_Text = Annotated[str, msgspec.Meta(min_length=1)]


class _Event(msgspec.Struct, frozen=True, kw_only=True):
    """Fields that the hook has no use for are ignored."""

    session_id: _Text
    cwd: _Text
    agent_type: str | None = None
    transcript_path: Any = None

    @property
    def actor(self) -> str:
        return f"{HOST}:{self.agent_type}" if self.agent_type else HOST


class ToolEvent(_Event, frozen=True, kw_only=True):
    """One tool call, before or after it ran."""

    hook_event_name: ToolEventName
    tool_name: _Text
    tool_input: dict[str, Any]
    tool_use_id: _Text | None = None
    """Copilot CLI sends none."""
    tool_response: Any = None
    error: Any = None
    is_interrupt: bool | None = None

    @property
    def is_before(self) -> bool:
        return self.hook_event_name in ("PreToolUse", "PreSkillShellCommand")

    def reports(self, flag: str) -> bool:
        return isinstance(self.tool_response, dict) and self.tool_response.get(flag) is True


class EndedCall(msgspec.Struct, frozen=True):
    tool_name: str
    tool_use_id: str
    tool_input: Any = None


class EndEvent(_Event, frozen=True, kw_only=True):
    """Some calls are over, or the whole turn is, whether or not their results were reported."""

    hook_event_name: EndEventName
    tool_calls: list[EndedCall] | None = None
    """None if the event is about the whole turn."""
    reason: Any = None
    background_tasks: list[Any] | None = None
    last_assistant_message: Any = None


def read_event(stream: BinaryIO) -> ToolEvent | EndEvent | None:
    """None for a kind of event that the hook does not need, known or not."""
    data = stream.read(HOOK_EVENT_BYTES + 1)
    if len(data) > HOOK_EVENT_BYTES:
        raise InvalidInput(
            f"The event is larger than {HOOK_EVENT_BYTES:,} bytes. Make smaller calls."
        )
    try:
        # Not msgspec's parser, which refuses the lone surrogates that JavaScript can send.
        found = json.loads(data)
        name = found.get("hook_event_name") if isinstance(found, dict) else None
        if name in END_EVENTS:
            return _end_event(found)
        if isinstance(name, str) and name not in TOOL_EVENTS:
            return None
        if name is not None and "tool_use_id" not in found:
            found = copilot.translated(found)
        return msgspec.convert(found, ToolEvent)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InvalidInput(
            f"Standard input is not a tool event of Claude Code: {error}. "
            "Register this hook with --install."
        ) from None


def _end_event(found: dict[str, Any]) -> EndEvent | None:
    if found["hook_event_name"] == "PermissionDenied":
        found = {**found, "tool_calls": [found]}
    try:
        return msgspec.convert(found, EndEvent)
    except msgspec.ValidationError:
        return None  # it names no calls to end, and an error could keep Claude Code from stopping


def decision(event: ToolEvent, verdict: Literal["allow", "ask", "deny"], reason: str) -> Answer:
    """Before the tool. The user reads the reason for `ask`, and the model that for `deny`."""
    fields = {"permissionDecision": verdict, "permissionDecisionReason": f"pev: {reason}"}
    return _answer(event, {"hookSpecificOutput": _specific(event, fields)}, fields)


def allow_changed(event: ToolEvent, reason: str, changes: dict[str, Any], note: str) -> Answer:
    """Claude Code runs the tool with the new input, and gives the model the note."""
    answer = decision(event, "allow", reason)
    changed = {"updatedInput": event.tool_input | changes, "additionalContext": f"pev: {note}"}
    return {"hookSpecificOutput": answer["hookSpecificOutput"] | changed}


def feedback(event: ToolEvent, text: str) -> Answer:
    """After the tool, for the model."""
    fields = {"additionalContext": f"pev: {text}"}
    if event.hook_event_name == "PostToolUse":
        return _answer(event, {"decision": "block", "reason": f"pev: {text}"}, fields)
    return _answer(event, {"hookSpecificOutput": _specific(event, fields)}, fields)


def _specific(event: ToolEvent, fields: dict[str, str]) -> dict[str, str]:
    return {"hookEventName": event.hook_event_name, **fields}


def _answer(event: ToolEvent, answer: Answer, fields: dict[str, str]) -> Answer:
    """Copilot CLI documents the fields at the top level, where Claude Code does not take them."""
    return answer if event.tool_use_id else answer | fields
