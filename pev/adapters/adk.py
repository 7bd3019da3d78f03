"""Governs the tools of a Google ADK app: `App(..., plugins=[PevPlugin(harness)])`."""

import copy
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import pev
from pev.adapters._extras import needs_extra

with needs_extra("adk"):
    from google.adk.plugins.base_plugin import BasePlugin
    from google.adk.tools.base_tool import BaseTool
    from google.adk.tools.function_tool import FunctionTool
    from google.adk.tools.tool_context import ToolContext

from pev.adapters._body import Ran, ToolError, ToolPaused
from pev.adapters._governor import Governor, Parked, Replayed, ToolCall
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
    """Stands in for one tool's `run_async`. It passes on any call that no plugin announced."""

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
            return await self._govern(announced[1], copy.deepcopy(args), tool_context)
        finally:
            _calls[tool_context] = announced

    async def _run(self, args: dict[str, Any], context: ToolContext) -> Any:
        if self._own is not None:
            return await self._own(args=args, tool_context=context)
        return await type(self._tool).run_async(self._tool, args=args, tool_context=context)

    async def _govern(self, governor: Governor, args: dict[str, Any], context: ToolContext) -> Any:
        async def invoke(_: Mapping[str, Any]) -> Ran:
            token = _inside_tool.set(True)
            try:
                reply = await self._run(args, context)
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
            context.function_call_id,
            _batch_size(context),
            # ADK shows the host one request for each call, and none from inside an AgentTool.
            can_pause=context.tool_confirmation is None and not _inside_tool.get(),
        )
        match await governor.run(call, invoke, None if governor.wait else _answer(context)):
            case Ran() as ran:
                return ran.deliver()
            case Replayed(recorded):
                return recorded
            case Parked() as parked:
                hint = f"Approve the call to {tool.name}? {parked.run.approval_reason or ''}"
                context.request_confirmation(hint=hint.strip(), payload=parked.request)
                context.actions.skip_summarization = True
                return {"error": f"The call is pending approval as run {parked.run.id}."}
            case Reply() as reply:
                return {"result" if reply.kind == "succeeded" else "error": reply.text}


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


def _batch_size(context: ToolContext) -> int:
    for event in reversed(context.session.events):
        calls = event.get_function_calls()
        if any(call.id == context.function_call_id for call in calls):
            return len(calls)
    return 1
