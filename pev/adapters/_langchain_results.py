"""Gets at what a LangChain tool itself returned, and makes its message again from the record."""

import copy
import functools
from typing import Any

from langchain_core.messages import (
    BaseMessage,
    ToolCall,
    ToolMessage,
    message_to_dict,
    messages_from_dict,
)
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import msg_content_output
from langgraph.types import Command, Send

from pev.adapters._body import ToolError
from pev.adapters._values import jsonable, pack, pack_plain, unpack


class ResultCapture:
    """Sees a tool's result before it is turned into text, and its error before it is handled."""

    def __init__(self, tool: BaseTool) -> None:
        self.returned: list[Any] = []
        self.error: Exception | None = None

        @functools.wraps(tool._run)
        def run(*args: Any, **kwargs: Any) -> Any:
            try:
                self.returned.append(tool._run(*args, **kwargs))
            except Exception as error:
                self.error = error
                raise
            return self.returned[-1]

        @functools.wraps(tool._arun)
        async def arun(*args: Any, **kwargs: Any) -> Any:
            try:
                self.returned.append(await tool._arun(*args, **kwargs))
            except Exception as error:
                self.error = error
                raise
            return self.returned[-1]

        # A tool that overrides these methods may change its own state in them, so it is not copied.
        plain = all(
            getattr(type(tool), name).__module__.startswith("langchain_core.")
            for name in ("invoke", "ainvoke", "run", "arun")
        )
        self.tool = copy.copy(tool) if plain else tool
        if plain:
            vars(self.tool).update(_run=run, _arun=arun)

    def result(self, reply: Any) -> Any:
        own = self.returned[-1] if self.returned else reply
        if self.returned and self.tool.response_format == "content_and_artifact":
            return own[0] if isinstance(own, tuple) and own else own
        return own.content if isinstance(own, ToolMessage) else own

    def failure(self, reply: Any, call_id: str | None) -> Exception | None:
        for message in _messages(reply):
            if message.status == "error" and message.tool_call_id == call_id:
                return self.error or ToolError(message.text)
        return None

    def to_json(self, reply: Any) -> Any:
        if isinstance(reply, ToolMessage) and reply.artifact is None:
            return pack_plain(self.result(reply))
        return pack("reply", reply=_flatten(reply)) if _survives(reply) else reply


def replay(recorded: Any, call: ToolCall) -> Any:
    kind, value = unpack(recorded)
    if kind == "reply":
        return _inflate(value["reply"])
    content: Any = msg_content_output(value)
    return ToolMessage(content, name=call["name"], tool_call_id=call["id"])


def annotate(reply: Any, note: str) -> Any:
    for message in _messages(reply)[-1:]:
        if isinstance(message.content, str):
            message.content = f"{message.content}\n\n{note}"
        else:
            message.content = [*message.content, {"type": "text", "text": note}]
    return reply


def _messages(reply: Any) -> list[ToolMessage]:
    match reply:
        case ToolMessage():
            return [reply]
        case Command():
            return _messages(reply.update)
        case dict():
            return _messages(list(reply.values()))
        case list():
            return [message for item in reply for message in _messages(item)]
    return []


def _survives(reply: Any) -> bool:
    """A state update that JSON would alter must not be replayed into the graph."""
    try:
        return bool(_inflate(jsonable(_flatten(reply))) == reply)
    except Exception:
        return False


def _flatten(value: Any) -> Any:
    match value:
        case BaseMessage():
            return pack("message", message=message_to_dict(value))
        case Send():
            return pack("Send", node=value.node, arg=_flatten(value.arg))
        case Command():
            fields = {name: getattr(value, name) for name in ("graph", "update", "resume", "goto")}
            return pack("Command", **_flatten(fields))
        case dict():
            return {key: _flatten(item) for key, item in value.items()}
        case tuple():
            return pack("tuple", items=_flatten(list(value)))
        case list():
            return [_flatten(item) for item in value]
    return value


def _inflate(recorded: Any) -> Any:
    match unpack(recorded):
        case "message", fields:
            return messages_from_dict([fields["message"]])[0]
        case "Send", fields:
            return Send(**_inflate(fields))
        case "Command", fields:
            return Command(**_inflate(fields))
        case "tuple", fields:
            return tuple(_inflate(fields["items"]))
        case _, dict():
            return {key: _inflate(item) for key, item in recorded.items()}
        case _, list():
            return [_inflate(item) for item in recorded]
    return recorded
