"""Governs the tools of a Pydantic AI agent: `Agent(..., capabilities=[PevCapability(harness)])`."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import anyio.to_thread

import pev
from pev.adapters._extras import needs_extra, needs_names

with needs_extra("pydantic-ai"):
    from pydantic_ai import (
        ApprovalRequired,
        CallDeferred,
        CallToolsNode,
        ModelRetry,
        RunContext,
        ToolApproved,
        ToolDefinition,
        ToolDenied,
        ToolFailed,
        ToolReturn,
    )
    from pydantic_ai.capabilities import AbstractCapability, AgentNode, CapabilityOrdering
    from pydantic_ai.messages import (
        ModelResponse,
        TextContent,
        ToolCallPart,
        ToolReturnPart,
        UserPromptPart,
    )
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from pev.adapters._body import Ran, TimedOut, ToolError, ToolPaused
from pev.adapters._governor import Governor, Parked, Replayed, ToolCall, is_cleared
from pev.adapters._intent import intent_from
from pev.adapters._replies import Reply
from pev.adapters._values import pack, pack_plain, unpack

__all__ = ["PevCapability"]

needs_names(
    "pydantic-ai-slim",
    "2.82.0",
    "pydantic_ai:RunContext._answered_by",
    "pydantic_ai.toolsets.combined:_CombinedToolsetTool.source_tool",
    "pydantic_ai.toolsets.function:FunctionToolsetTool.call_func",
)

_BY = "pydantic-ai"
_MARK = "pev_governed"
"""The key in a tool definition's metadata which says that `_GovernedToolset` will see its calls."""
_DISCOVERY_KINDS = ("tool-search", "capability-load")

# The run id and call id that `wrap_tool_execute` is governing, which must not get a second run.
_governed_call: ContextVar[tuple[str | None, str | None] | None] = ContextVar(
    "pev.pydantic_call", default=None
)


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
        return _GovernedToolset(toolset, self._governor) if self._governor.enabled else None

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        """Govern the tools that other capabilities add outside pev's toolset."""
        marked = _MARK in (tool_def.metadata or {})
        if marked or not self._governor.enabled or tool_def.tool_kind in _DISCOVERY_KINDS:
            return await handler(args)
        token = _governed_call.set((ctx.run_id, call.tool_call_id))
        try:
            governed = await _call_named(ctx, call.tool_name, call.tool_call_id)
            return await _govern(self._governor, ctx, governed, args, handler)
        finally:
            _governed_call.reset(token)

    async def before_node_run(
        self, ctx: RunContext[Any], *, node: "AgentNode[Any]"
    ) -> "AgentNode[Any]":
        """Record the host's denials as the agent resumes, since they never reach a toolset."""
        if not (self._parks and isinstance(node, CallToolsNode) and node.tool_call_results):
            return node
        for part in node.model_response.tool_calls:
            id = part.tool_call_id
            if isinstance(denial := node.tool_call_results.get(id), ToolDenied):
                call = await _call_named(ctx, part.tool_name, id)
                by = (node.tool_call_answered_by or {}).get(id)
                if reply := await self._governor.refusal(call, _denial(denial.message, by)):
                    node.tool_call_results[id] = ToolDenied(reply.text)
                elif (runs := await self._governor.runs(call)) and _was_approved(runs[0]):
                    node.tool_call_results[id] = ToolApproved()
        return node

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Record the denials of a `HandleDeferredToolCalls` handler, seen only in history."""
        for part in request_context.messages[-1].parts if self._parks else ():
            if isinstance(part, ToolReturnPart) and part.outcome == "denied":
                call = await _call_named(ctx, part.tool_name, part.tool_call_id)
                with suppress(pev.StoreError):  # the denial stands, and the request will expire
                    await self._governor.refusal(call, _denial(str(part.content), part.answered_by))
        return request_context

    @property
    def _parks(self) -> bool:
        return self._governor.enabled and not self._governor.wait


@dataclass
class _GovernedToolset(WrapperToolset[Any]):
    governor: Governor

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await self.wrapped.get_tools(ctx)
        return {name: _marked(tool) for name, tool in tools.items()}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        async def run(args: dict[str, Any]) -> Any:
            return await self.wrapped.call_tool(name, args, ctx, tool)

        if _governed_call.get() == (ctx.run_id, ctx.tool_call_id):
            return await run(tool_args)  # another wrapper removed the mark
        call = ToolCall(name, _function(tool), session_id=ctx.conversation_id, id=ctx.tool_call_id)
        return await _govern(self.governor, ctx, call, tool_args, run)


def _marked(tool: ToolsetTool[Any]) -> ToolsetTool[Any]:
    metadata = {**(tool.tool_def.metadata or {}), _MARK: True}
    return replace(tool, tool_def=replace(tool.tool_def, metadata=metadata))


async def _govern(
    governor: Governor,
    ctx: RunContext[Any],
    call: ToolCall,
    args: dict[str, Any],
    run: Callable[[dict[str, Any]], Awaitable[Any]],
) -> Any:
    async def invoke(values: Mapping[str, Any]) -> Ran:
        try:
            reply = await run({**args, **values})
        except (ApprovalRequired, CallDeferred) as pause:
            return Ran(raises=pause, error=ToolPaused())
        except ModelRetry as retry:
            timed_out = isinstance(retry.__context__, TimeoutError)
            return Ran(raises=retry, error=TimedOut() if timed_out else retry)
        if isinstance(reply, ToolDenied):
            return Ran(reply, error=ToolError(reply.message))
        if isinstance(reply, Iterator):  # Pydantic AI would read it after the run had ended
            reply = await anyio.to_thread.run_sync(list, reply)
        replies.append(reply)
        return Ran(reply, result=reply.return_value if isinstance(reply, ToolReturn) else reply)

    replies: list[Any] = []
    unique = len(_calls_with(ctx, call.id)) == 1
    intent = intent_from(reversed(list(_user_texts(ctx))))
    call = replace(
        call, args=args, batch_size=_batch_size(ctx), has_unique_id=unique, intent=intent
    )
    answer = None
    if ctx.tool_call_approved and not governor.wait:
        answer = pev.Decision(True, ctx._answered_by or _BY)
    match await governor.run(call, invoke, answer, lambda _: _to_json(replies[0])):
        case Ran() as ran:
            return ran.deliver(_annotate)
        case Replayed() as replayed:
            return replayed.deliver(_annotate, _from_json)
        case Parked() as parked:
            raise ApprovalRequired(parked.request)
        case Reply(text, "refused"):
            return ToolDenied(text)
        case Reply(text, "succeeded"):
            return text
        case Reply(text):
            raise ToolFailed(text)


def _annotate(reply: Any, note: str) -> Any:
    if isinstance(reply, ToolReturn):
        return replace(reply, return_value=_annotate(reply.return_value, note))
    if isinstance(reply, ToolDenied):
        return ToolDenied(_annotate(reply.message, note))
    if isinstance(reply, str):
        return f"{reply}\n\n{note}"
    return [reply, note]


def _from_json(recorded: Any) -> Any:
    kind, value = unpack(recorded)
    return ToolReturn(**value) if kind == "ToolReturn" else value


def _to_json(reply: Any) -> Any:
    if not isinstance(reply, ToolReturn):
        return pack_plain(reply)
    if reply.content is None and reply.metadata is None and reply.tools is None:
        return pack_plain(reply.return_value)
    if not isinstance(reply.content, str | None):
        return reply  # media would not come back from JSON as media, so it is not replayed
    fields = ("return_value", "content", "metadata", "tools")
    return pack("ToolReturn", **{name: getattr(reply, name) for name in fields})


def _denial(message: str, by: str | None) -> pev.Decision:
    return pev.Decision(False, by or _BY, None if message == ToolDenied().message else message)


def _was_approved(run: pev.Run) -> bool:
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


def _calls_with(ctx: RunContext[Any], id: str | None) -> list[ToolCallPart]:
    responses = (message for message in ctx.messages if isinstance(message, ModelResponse))
    return [
        call for response in responses for call in response.tool_calls if call.tool_call_id == id
    ]


def _user_texts(ctx: RunContext[Any]) -> Iterator[str]:
    """The prompts that runs began with. Tools can add `UserPromptPart`s of their own later on."""
    run_id = None
    for message in ctx.messages:
        begins_run, run_id = message.run_id is None or message.run_id != run_id, message.run_id
        if not begins_run or any(hasattr(part, "tool_call_id") for part in message.parts):
            continue
        for part in message.parts:
            if isinstance(part, UserPromptPart):
                items = [part.content] if isinstance(part.content, str) else part.content
                texts = (item.content if isinstance(item, TextContent) else item for item in items)
                yield "\n".join(text for text in texts if isinstance(text, str))


def _batch_size(ctx: RunContext[Any]) -> int:
    responses = (message for message in ctx.messages[::-1] if isinstance(message, ModelResponse))
    return next((len(response.tool_calls) for response in responses), 1)
