"""Makes the governed copy of one of the OpenAI Agents SDK's function tools."""

import copy
import functools
import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from agents import FunctionTool, ItemHelpers, RunContextWrapper, ToolTimeoutError
from agents import tool as sdk
from agents.agent_tool_state import (
    drop_agent_tool_run_result,
    get_agent_tool_state_scope,
    peek_agent_tool_run_result,
)
from agents.function_schema import function_schema
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval

import pev
from pev.adapters._body import Ran, TimedOut, ToolError, ToolPaused, changed_arguments
from pev.adapters._governor import Governor, Parked, Replayed, ToolCall
from pev.adapters._intent import intent_from
from pev.adapters._replies import Reply
from pev.adapters._values import as_validated, by_model

BY = "openai-agents"

BatchSize = Callable[[RunContextWrapper[Any], str], int]

_errors: ContextVar[list[Exception] | None] = ContextVar("pev.openai_errors", default=None)


def session_of(context: RunContextWrapper[Any], governor: Governor) -> str | None:
    """The run's `group_id`. Not when parking: `needs_approval` opens the run, and cannot see it."""
    config = getattr(context, "run_config", None) if governor.wait else None
    return config.group_id if config else None


def intent_of(context: RunContextWrapper[Any]) -> str | None:
    return intent_from(_user_texts(context.turn_input))


def _user_texts(items: list[Any]) -> Iterator[str]:
    for item in reversed(items):
        match item:
            case {"role": "user", "content": str(text)}:
                yield text
            case {"role": "user", "content": list(parts)}:
                yield "\n".join(part["text"] for part in parts if part.get("type") == "input_text")


class GovernedTool:
    def __init__(self, tool: FunctionTool, governor: Governor, batch_size: BatchSize) -> None:
        self._tool = tool
        self._governor = governor
        self._batch_size = batch_size
        self._function = getattr(tool, "__wrapped__", None)

    def copy(self) -> FunctionTool:
        governed = copy.copy(self._tool)
        governed.on_invoke_tool = self._on_invoke
        governed.timeout_seconds = None  # it would count the wait for approval
        if callable(governed.needs_approval) or not self._governor.wait:
            governed.needs_approval = self._needs_approval
        if server := self._tool._mcp_server_ref and self._tool._mcp_server_ref():
            _ErrorFlag.install(server)
        return governed

    def call(self, id: str) -> ToolCall:
        return ToolCall(self._tool.qualified_name, self._function, id=id)

    def _call(self, context: RunContextWrapper[Any], arguments: str, id: str) -> ToolCall:
        return ToolCall(
            self._tool.qualified_name,
            self._function,
            self._arguments(arguments or "{}"),
            session_of(context, self._governor),
            id,
            self._batch_size(context, id),
            can_pause=False,  # the SDK pauses only before it invokes a tool
            retry_can_pause=True,
            intent=intent_of(context),
        )

    def _arguments(self, text: str) -> Mapping[str, Any] | str:
        """Text that is not one plain object is passed on, for the harness to refuse."""
        with suppress(Exception):
            given = json.loads(text, object_pairs_hook=_without_repeats)
            if self._function is not None and isinstance(given, dict):
                return as_validated(given, _validator(self._function))
        return text

    async def _needs_approval(
        self, context: RunContextWrapper[Any], params: dict[str, Any], id: str
    ) -> bool:
        arguments = json.dumps(params)
        # The SDK's own evaluation, which also asks when validation would change the arguments.
        own = await evaluate_function_tool_approval(self._tool, context, arguments, id)
        if not self._governor.wait:
            # If the store is failing, the call goes on to _on_invoke, which refuses it.
            with suppress(pev.PevError):
                if await self._governor.request(self._call(context, arguments, id)):
                    return True
        return own.outcome != "invoke"

    async def _on_invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        async def invoke(_: Mapping[str, Any]) -> Ran:
            changes = changed_arguments()
            text = json.dumps(json.loads(arguments or "{}") | changes) if changes else arguments
            return await self._run(context, text)

        def annotated(reply: Any, note: str) -> Any:
            _exempt_from_schema(context)
            return annotate(reply, note)

        governor, id = self._governor, context.tool_call_id
        approved = not governor.wait and context.is_tool_approved(self._tool.qualified_name, id)
        answer = pev.Decision(True, BY) if approved else None
        ending = await governor.run(self._call(context, arguments, id), invoke, answer)
        if not isinstance(ending, Ran) and context.tool_call:
            # An inner agent's saved pause would otherwise interrupt the run again, for ever.
            drop_agent_tool_run_result(
                context.tool_call, scope_id=get_agent_tool_state_scope(context)
            )
        match ending:
            case Ran() | Replayed():
                return ending.deliver(annotated)
            case Parked() | Reply() as reply:
                _exempt_from_schema(context)
                return reply.text

    async def _run(self, context: ToolContext[Any], arguments: str) -> Ran:
        tool, errors = self._tool, list[Exception]()
        watched = copy.copy(tool)
        watched.timeout_behavior = "raise_exception"

        async def note(context: RunContextWrapper[Any], error: Exception) -> Any:
            errors.append(error)
            # The SDK looks at the policy again, to decide how much of the error to trace.
            policy = sdk.resolve_function_tool_failure_error_function(tool, context)
            sdk.set_function_tool_failure_error_function(watched, policy)
            return await sdk.maybe_invoke_function_tool_failure_error_function(
                function_tool=tool, context=context, error=error
            )

        sdk.set_function_tool_failure_error_function(watched, note)
        token = _errors.set(errors)
        try:
            reply = await sdk.invoke_function_tool(
                function_tool=watched, context=context, arguments=arguments
            )
        except ToolTimeoutError as timeout:
            return await self._timed_out(context, timeout)
        finally:
            _errors.reset(token)
        if errors:
            if tool._use_default_failure_error_function and not isinstance(errors[0], ToolError):
                _exempt_from_schema(context)
            return Ran(reply, error=errors[0])
        nested = context.tool_call and peek_agent_tool_run_result(
            context.tool_call, scope_id=get_agent_tool_state_scope(context)
        )
        if getattr(nested, "interruptions", None):
            return Ran(reply, error=ToolPaused())
        return Ran(reply, result=reply)

    async def _timed_out(self, context: ToolContext[Any], timeout: ToolTimeoutError) -> Ran:
        tool = self._tool
        if tool.timeout_behavior == "raise_exception" or tool.timeout_seconds is None:
            return Ran(raises=timeout, error=TimedOut())
        if tool.timeout_error_function is None:
            _exempt_from_schema(context)
            reply: Any = sdk.default_tool_timeout_error_message(
                tool_name=tool.name, timeout_seconds=tool.timeout_seconds
            )
        else:
            reply = tool.timeout_error_function(context, timeout)
        return Ran(await reply if inspect.isawaitable(reply) else reply, error=TimedOut())


class _ErrorFlag:
    """An MCP server's custom data extractor, which is the only hook that is shown `isError`."""

    def __init__(self, own: Callable[[Any], Any] | None) -> None:
        self._own = own

    @classmethod
    def install(cls, server: Any) -> None:
        own = getattr(server, "custom_data_extractor", None)
        if not isinstance(own, cls):
            server.custom_data_extractor = cls(own)

    def __call__(self, context: Any) -> Any:
        if context.is_error and (errors := _errors.get()) is not None:
            output = context.tool_output
            parts = output if isinstance(output, list) else [output]
            texts = (part.get("text", "") if isinstance(part, dict) else part for part in parts)
            errors.append(ToolError(" ".join(map(str, texts))))
        return self._own(context) if self._own else None


def annotate(reply: Any, note: str) -> Any:
    """The SDK sends its own kinds of output as they are, and anything else as text."""
    items = reply if isinstance(reply, list) else [reply]
    if items and all(ItemHelpers._maybe_get_output_as_structured_function_output(i) for i in items):
        return [*items, sdk.ToolOutputText(text=note)]
    return f"{reply}\n\n{note}"


def _exempt_from_schema(context: ToolContext[Any]) -> None:
    """Skip the tool's output schema, which pev's sentence would fail, ending the agent's run."""
    setattr(context, sdk._DEFAULT_FAILURE_HANDLED_ATTR, True)


@functools.lru_cache(maxsize=1024)
def _validator(function: Callable[..., Any]) -> Callable[[dict[str, Any]], Mapping[str, Any]]:
    schema = function_schema(function, use_docstring_info=False, strict_json_schema=False)
    return by_model(schema.params_pydantic_model)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) != len(pairs):
        raise ValueError("a key is repeated")
    return found
