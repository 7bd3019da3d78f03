"""Governs the tools of a Google ADK app: `App(..., plugins=[PevPlugin(harness)])`."""

import asyncio
import copy
import inspect
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import anyio

import pev
from pev.adapters._extras import needs_extra, needs_names

with needs_extra("adk"):
    from google.adk.plugins.base_plugin import BasePlugin
    from google.adk.tools.base_tool import BaseTool
    from google.adk.tools.function_tool import FunctionTool
    from google.adk.tools.tool_context import ToolContext

    needs_names(
        "google-adk",
        "2.17.1",
        "google.adk.tools.function_tool:FunctionTool._preprocess_args_with_validation",
        "google.adk.workflow._errors:NodeInterruptedError",
        "google.adk.workflow._tool_node:_ToolNode",
    )
    from google.adk.workflow._errors import NodeInterruptedError
    from google.adk.workflow._tool_node import _ToolNode

from pev.adapters._body import Ran, ToolError, ToolPaused, changed_arguments
from pev.adapters._governor import Governor, Parked, Replayed, ToolCall
from pev.adapters._intent import intent_from
from pev.adapters._replies import Reply
from pev.adapters._values import as_validated

__all__ = ["PevPlugin"]

_calls: WeakKeyDictionary[ToolContext, tuple[BaseTool, Governor]] = WeakKeyDictionary()
_inside_tool = ContextVar("pev.adk_inside_tool", default=False)


class PevPlugin(BasePlugin):
    """Governs every tool that the app's agents run themselves.

    With `wait=False`, a call that needs approval pauses on `adk_request_confirmation`.
    """

    def __init__(self, harness: pev.Harness, *, wait: bool = True) -> None:
        super().__init__(name="pev")
        self._governor = Governor(harness, wait)

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> None:
        # Callbacks that come after this one can rewrite the arguments, answer in the tool's
        # place or hide its error. Only run_async sees the call as it is made.
        if self._governor.enabled:
            _RunAsyncWrapper.install(tool)
            _calls[tool_context] = (tool, self._governor)


class _RunAsyncWrapper:
    """Replaces one tool's `run_async`. Only calls that `PevPlugin` has seen are governed."""

    def __init__(self, tool: BaseTool, own: Any) -> None:
        self._tool = tool
        self._own = own

    @classmethod
    def install(cls, tool: BaseTool) -> None:
        present = vars(tool).get("run_async")
        if not isinstance(present, cls):
            vars(tool)["run_async"] = cls(tool, present)
        elif present._tool is not tool:  # a toolset copied the tool
            vars(tool)["run_async"] = cls(tool, present._own)

    async def __call__(self, *, args: dict[str, Any], tool_context: ToolContext) -> Any:
        announced = _calls.get(tool_context)
        if announced is None or announced[0] is not self._tool:
            return await self._run(args, tool_context)
        del _calls[tool_context]  # a tool that calls itself would wait for its own run
        try:
            # Under `run_live`, ADK reads a generator's items after `run_async` has returned.
            function = getattr(self._tool, "func", None)
            if inspect.isasyncgenfunction(function) and _is_live(tool_context):
                return self._stream(announced[1], copy.deepcopy(args), tool_context)
            return await self._govern(announced[1], copy.deepcopy(args), tool_context)
        finally:
            _calls[tool_context] = announced

    async def _run(self, args: dict[str, Any], context: ToolContext) -> Any:
        if self._own is not None:
            return await self._own(args=args, tool_context=context)
        return await type(self._tool).run_async(self._tool, args=args, tool_context=context)

    async def _stream(
        self, governor: Governor, args: dict[str, Any], context: ToolContext
    ) -> AsyncIterator[Any]:
        """Pass on a live tool's items as they come. Its run lasts until the last of them."""
        send, receive = anyio.create_memory_object_stream[Any]()

        async def govern() -> Any:
            with send:
                return await self._govern(governor, args, context, send.send)

        # Not a task group, which must not be open across a `yield`.
        task = asyncio.create_task(govern())
        with receive:
            try:
                async for item in receive:
                    yield item
                if (reply := await task) is not None:
                    yield reply
            finally:
                task.cancel()
                await asyncio.wait([task])

    async def _govern(
        self,
        governor: Governor,
        args: dict[str, Any],
        context: ToolContext,
        emit: Callable[[Any], Awaitable[None]] | None = None,
    ) -> Any:
        async def invoke(_: Mapping[str, Any]) -> Ran:
            token = _inside_tool.set(True)
            try:
                reply = await self._run(args | changed_arguments(), context)
                if emit is not None and inspect.isasyncgen(reply):
                    last = None
                    async with aclosing(reply):
                        async for last in reply:
                            await emit(last)
                    return Ran(result=last, error=_failure(last))
            except NodeInterruptedError as pause:
                return Ran(raises=pause, error=ToolPaused())
            finally:
                _inside_tool.reset(token)
            id, actions = context.function_call_id, context.actions
            if id in actions.requested_tool_confirmations or id in actions.requested_auth_configs:
                return Ran(reply, error=ToolPaused())
            return Ran(reply, result=reply, error=_failure(reply))

        tool = self._tool
        call = ToolCall(
            tool.name,
            getattr(tool, "func", None),
            _arguments(tool, args),
            context.session.id,
            _call_id(tool, context),
            _batch_size(context),
            can_pause=_agent_can_pause(context) and context.tool_confirmation is None,
            retry_can_pause=_agent_can_pause(context) and not _is_node(tool, context),
            intent=intent_from(_user_texts(context)),
        )
        match await governor.run(call, invoke, None if governor.wait else _answer(context)):
            case Ran() as ran:
                return ran.deliver(_annotate)
            case Replayed() as replayed:
                return replayed.deliver(_annotate)
            case Parked() as parked:
                hint = f"Approve the call to {tool.name}? {parked.run.approval_reason or ''}"
                context.request_confirmation(hint=hint.strip(), payload=parked.request)
                context.actions.skip_summarization = True
                return {"error": f"The call is pending approval as run {parked.run.id}."}
            case Reply() as reply:
                return {"result" if reply.kind == "succeeded" else "error": reply.text}


def _annotate(reply: Any, note: str) -> dict[str, Any]:
    return {**(reply if isinstance(reply, dict) else {"result": reply}), "pev_note": note}


def _is_live(context: ToolContext) -> bool:
    return context.get_invocation_context().live_request_queue is not None


def _agent_can_pause(context: ToolContext) -> bool:
    """ADK pauses once for each call, and never inside another tool or under `run_live`."""
    return not _inside_tool.get() and not _is_live(context)


def _is_node(tool: BaseTool, context: ToolContext) -> bool:
    """Whether a Workflow makes the call, and no model."""
    return isinstance(context.node, _ToolNode) and context.node.tool is tool


def _call_id(tool: BaseTool, context: ToolContext) -> str | None:
    """A Workflow's tool node gets a new id at each resume and retry, but keeps its path."""
    if _is_node(tool, context):
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{context.invocation_id}/{context.node_path}"))
    return context.function_call_id


def _arguments(tool: BaseTool, args: dict[str, Any]) -> Mapping[str, Any]:
    if not isinstance(tool, FunctionTool):
        return args
    return as_validated(args, lambda given: tool._preprocess_args_with_validation(given)[0])


def _failure(reply: Any) -> ToolError | None:
    """ADK's tools report a failure under `error`, or as a `status`; MCP's under `isError`."""
    if not isinstance(reply, Mapping):
        return None
    status = reply.get("status")
    flagged = isinstance(status, str) and status.lower() == "error"
    if reply.get("error") or flagged or reply.get("isError") or reply.get("is_error"):
        said = (reply.get(key) for key in ("error", "error_message", "error_details", "content"))
        return ToolError(next(filter(None, said), reply))
    return None


def _answer(context: ToolContext) -> pev.Decision | None:
    """A reply that leaves out `confirmed` decides nothing, and only asks to go on."""
    confirmation = context.tool_confirmation
    if confirmation is None or "confirmed" not in confirmation.model_fields_set:
        return None
    said = confirmation.payload if isinstance(confirmation.payload, dict) else {}
    return pev.Decision(confirmation.confirmed, said.get("by") or "adk", said.get("reason"))


def _user_texts(context: ToolContext) -> Iterator[str]:
    """A Workflow passes one node's output to the next as a user's event, with the node's path."""
    for event in reversed(context.session.events):
        if event.author != "user" or event.node_info.path or event.get_function_responses():
            continue
        if event.input_transcription is not None:
            yield event.input_transcription.text or ""
        elif event.content is not None:
            yield "\n".join(part.text for part in event.content.parts or () if part.text)


def _batch_size(context: ToolContext) -> int:
    for event in reversed(context.session.events):
        calls = event.get_function_calls()
        if any(call.id == context.function_call_id for call in calls):
            return len(calls)
    return 1
