"""Governs the tools of a Pydantic AI agent: `Agent(..., capabilities=[PevCapability(harness)])`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pev
from pev.adapters._extras import needs_extra

with needs_extra("pydantic-ai"):
    from pydantic_ai import (
        ApprovalRequired,
        CallDeferred,
        CallToolsNode,
        ModelRetry,
        RunContext,
        ToolApproved,
        ToolDenied,
        ToolFailed,
        ToolReturn,
    )
    from pydantic_ai.capabilities import AbstractCapability, AgentNode, CapabilityOrdering
    from pydantic_ai.messages import ModelResponse, ToolReturnPart
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from pev.adapters._body import Ran, TimedOut, ToolError, ToolPaused
from pev.adapters._governor import Governor, Parked, Replayed, ToolCall, is_cleared
from pev.adapters._replies import Reply
from pev.adapters._values import pack, pack_plain, unpack

__all__ = ["PevCapability"]

_BY = "pydantic-ai"


class PevCapability(AbstractCapability[Any]):
    """Governs every tool that the agent runs itself.

    With `wait=False`, a call that needs approval ends the agent's run in `DeferredToolRequests`,
    which must be among its output types.
    """

    def __init__(self, harness: pev.Harness, *, wait: bool = True) -> None:
        self._governor = Governor(harness, wait)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None  # a harness cannot be written in an agent spec

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        # Not wrap_tool_execute: other capabilities rewrite arguments and hide errors inside that.
        return _Governed(toolset, self._governor) if self._governor.enabled else None

    async def before_node_run(
        self, ctx: RunContext[Any], *, node: "AgentNode[Any]"
    ) -> "AgentNode[Any]":
        """A denial never reaches a toolset, so it is entered here, as the agent resumes."""
        if not (self._parks and isinstance(node, CallToolsNode) and node.tool_call_results):
            return node
        for part in node.model_response.tool_calls:
            id = part.tool_call_id
            if isinstance(denial := node.tool_call_results.get(id), ToolDenied):
                call = await _call_named(ctx, part.tool_name, id)
                by = (node.tool_call_answered_by or {}).get(id)
                if reply := await self._governor.refusal(call, _no(denial.message, by)):
                    node.tool_call_results[id] = ToolDenied(reply.text)
                elif (runs := await self._governor.runs(call)) and _overrules(runs[0]):
                    node.tool_call_results[id] = ToolApproved()
        return node

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """A `HandleDeferredToolCalls` handler denies within a step, and only history shows it."""
        for part in request_context.messages[-1].parts if self._parks else ():
            if isinstance(part, ToolReturnPart) and part.outcome == "denied":
                call = await _call_named(ctx, part.tool_name, part.tool_call_id)
                with suppress(pev.StoreError):  # the denial stands, and the request will expire
                    await self._governor.refusal(call, _no(str(part.content), part.answered_by))
        return request_context

    @property
    def _parks(self) -> bool:
        return self._governor.enabled and not self._governor.wait


@dataclass
class _Governed(WrapperToolset[Any]):
    governor: Governor

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        async def invoke(values: Mapping[str, Any]) -> Ran:
            approved = {key: values.get(key, value) for key, value in tool_args.items()}
            try:
                reply = await self.wrapped.call_tool(name, approved, ctx, tool)
            except (ApprovalRequired, CallDeferred) as pause:
                return Ran(raises=pause, error=ToolPaused())
            except ModelRetry as retry:
                timed_out = isinstance(retry.__context__, TimeoutError)
                return Ran(raises=retry, error=TimedOut() if timed_out else retry)
            if isinstance(reply, ToolDenied):
                return Ran(reply, error=ToolError(reply.message))
            replies.append(reply)
            return Ran(reply, result=reply.return_value if isinstance(reply, ToolReturn) else reply)

        replies: list[Any] = []
        call = ToolCall(
            name,
            _function(tool),
            tool_args,
            ctx.conversation_id,
            ctx.tool_call_id,
            _batch_size(ctx),
        )
        answer = None
        if ctx.tool_call_approved and not self.governor.wait:
            answer = pev.Decision(True, getattr(ctx, "_answered_by", None) or _BY)
        match await self.governor.run(call, invoke, answer, lambda _: _to_json(replies[0])):
            case Ran() as ran:
                return ran.deliver()
            case Replayed(recorded):
                kind, value = unpack(recorded)
                return ToolReturn(**value) if kind == "ToolReturn" else value
            case Parked() as parked:
                raise ApprovalRequired(parked.request)
            case Reply(text, "refused"):
                return ToolDenied(text)
            case Reply(text, "succeeded"):
                return text
            case Reply(text):
                raise ToolFailed(text)


def _to_json(reply: Any) -> Any:
    if not isinstance(reply, ToolReturn):
        return pack_plain(reply)
    if reply.content is None and reply.metadata is None and reply.tools is None:
        return pack_plain(reply.return_value)
    if not isinstance(reply.content, str | None):
        return reply  # media would not come back from JSON as media, so it is not replayed
    fields = ("return_value", "content", "metadata", "tools")
    return pack("ToolReturn", **{name: getattr(reply, name) for name in fields})


def _no(message: str, by: str | None) -> pev.Decision:
    return pev.Decision(False, by or _BY, None if message == ToolDenied().message else message)


def _overrules(run: pev.Run) -> bool:
    """Whether an operator approved this request before the host denied it."""
    return run.approval_required and is_cleared(run) and not ToolPaused.ended(run)


async def _call_named(ctx: RunContext[Any], name: str, id: str) -> ToolCall:
    manager = ctx.tool_manager
    tools = manager and (manager.tools or await manager.toolset.get_tools(ctx))
    tool = tools.get(name) if tools else None
    return ToolCall(name, tool and _function(tool), session_id=ctx.conversation_id, id=id)


def _function(tool: ToolsetTool[Any]) -> Any:
    while source := getattr(tool, "source_tool", None):
        tool = source
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    return getattr(schema, "function", None)


def _batch_size(ctx: RunContext[Any]) -> int:
    responses = (message for message in ctx.messages[::-1] if isinstance(message, ModelResponse))
    return next((len(response.tool_calls) for response in responses), 1)
