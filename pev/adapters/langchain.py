"""Governs the tools of a LangChain agent, or of a LangGraph `ToolNode`."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any

import anyio

import pev
from pev.adapters._extras import needs_extra, needs_names

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
    from langchain_core.tools import BaseTool
    from langgraph.errors import GraphBubbleUp, ParentCommand
    from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
    from pydantic import BaseModel

    needs_names(
        "langgraph",
        "1.3.6",
        "langgraph._internal._constants:CONFIG_KEY_SCRATCHPAD",
        "langgraph._internal._scratchpad:PregelScratchpad.get_null_resume",
        "langgraph._internal._scratchpad:PregelScratchpad.resume",
        "langgraph.prebuilt.tool_node:msg_content_output",
        "langgraph.types:Interrupt.from_ns",
    )
    from pev.adapters._langchain_results import ResultCapture, annotate, replay
    from pev.adapters._langgraph_pause import pause, take_answer, wait_for_siblings

from pev.adapters._body import Invoke, Ran, ToolPaused, changed_arguments
from pev.adapters._governor import Governor, Parked, Replayed, ToolCall
from pev.adapters._intent import intent_from
from pev.adapters._replies import Reply, log
from pev.adapters._values import as_validated, by_model

__all__ = ["PevMiddleware", "tool_node"]

_USE_TOOL_NODE = (
    "wrap_tool_call would block this event loop. Build the node with "
    "pev.adapters.langchain.tool_node, which governs both invoke and ainvoke."
)


class PevMiddleware(AgentMiddleware[Any, Any, Any]):
    """Governs every tool of an agent, under `invoke` and `ainvoke`. List it last.

    With `wait=False`, a call that needs approval interrupts the graph, which needs a checkpointer.
    """

    def __init__(self, harness: pev.Harness, *, wait: bool = True) -> None:
        super().__init__()
        self._governor = Governor(harness, wait)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        if not self._governor.enabled:
            return handler(request)
        if request.tool is None:
            return _warn_if_it_ran(request, handler(request))
        entry = _Entry(request, request.tool)

        def invoke(_: Mapping[str, Any]) -> Ran:
            try:
                return entry.returned(handler(entry.request()))
            except GraphBubbleUp as signal:
                return entry.signalled(signal)

        if _loop_is_running():
            if self._governor.observes:
                log.warning("A call of %r is not observed. %s", request.tool.name, _USE_TOOL_NODE)
                return handler(request)
            raise RuntimeError(f"The tool did not run: {_USE_TOOL_NODE}")
        return anyio.run(entry.govern, self._governor, invoke)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        if not self._governor.enabled:
            return await handler(request)
        if request.tool is None:
            return _warn_if_it_ran(request, await handler(request))
        entry = _Entry(request, request.tool)

        async def invoke(_: Mapping[str, Any]) -> Ran:
            try:
                return entry.returned(await handler(entry.request()))
            except GraphBubbleUp as signal:
                return entry.signalled(signal)

        async with wait_for_siblings(request.runtime.config):
            return await entry.govern(self._governor, invoke)


def tool_node(
    tools: Sequence[BaseTool | Callable[..., Any]],
    harness: pev.Harness,
    *,
    wait: bool = True,
    **options: Any,
) -> ToolNode:
    """A LangGraph `ToolNode` whose tools are governed. `options` are those of `ToolNode`."""
    middleware = PevMiddleware(harness, wait=wait)
    return ToolNode(
        tools,
        wrap_tool_call=middleware.wrap_tool_call,
        awrap_tool_call=middleware.awrap_tool_call,
        **options,
    )


class _Entry:
    """One entry of a call into the middleware."""

    def __init__(self, request: ToolCallRequest, tool: BaseTool) -> None:
        self._capture = ResultCapture(tool)
        self._reply: Any = None
        # The original lives in the graph's state, where it could change during the wait.
        self._call = copy.deepcopy(request.tool_call)
        self._request = request

    def request(self) -> ToolCallRequest:
        """What the tool is to be called with, now that it is cleared."""
        self._call["args"] |= changed_arguments()
        return self._request.override(tool_call=self._call, tool=self._capture.tool)

    def returned(self, reply: Any) -> Ran:
        self._reply = reply
        failure = self._capture.failure(reply, self._call["id"])
        return Ran(reply, result=self._capture.result(reply), error=failure)

    def signalled(self, signal: GraphBubbleUp) -> Ran:
        if isinstance(signal, ParentCommand):  # a jump, not a pause: the tool is done
            self._reply = signal.args[0]
            return Ran(raises=signal, result=self._reply)
        return Ran(raises=signal, error=ToolPaused())

    async def govern(self, governor: Governor, invoke: Invoke) -> Any:
        tool, config = self._capture.tool, self._request.runtime.config
        thread = config.get("configurable", {}).get("thread_id")
        messages, batches = _conversation(self._request.state, self._call["id"])
        call = ToolCall(
            tool.name,
            getattr(tool, "coroutine", None) or getattr(tool, "func", None),
            _arguments(tool, self._call["args"]),
            None if thread is None else str(thread),
            self._call["id"],
            batches[-1] if batches else 1,
            has_unique_id=len(batches) == 1,
            intent=intent_from(reversed(list(_user_texts(messages)))),
        )
        answer = None if governor.wait else await take_answer(governor, call, config)
        match await governor.run(
            call, invoke, answer, lambda _: self._capture.to_json(self._reply)
        ):
            case Ran() as ran:
                return ran.deliver(annotate)
            case Replayed() as replayed:
                return replayed.deliver(annotate, lambda recorded: replay(recorded, self._call))
            case Parked() as parked:
                pause(parked, call, config)
            case Reply() as reply:
                return ToolMessage(
                    reply.text,
                    name=self._call["name"],
                    tool_call_id=call.id,
                    status="success" if reply.kind == "succeeded" else "error",
                )


def _warn_if_it_ran(request: ToolCallRequest, reply: Any) -> Any:
    """A tool that is unknown here gets an error message, unless later middleware supplies it."""
    if not (isinstance(reply, ToolMessage) and reply.status == "error"):
        log.warning(
            "The tool %r ran ungoverned, because middleware after PevMiddleware supplied it. "
            "List PevMiddleware last.",
            request.tool_call["name"],
        )
    return reply


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _arguments(tool: BaseTool, given: dict[str, Any]) -> Mapping[str, Any]:
    whole, visible = tool.args_schema, tool.tool_call_schema
    if not (isinstance(whole, type) and issubclass(whole, BaseModel)):
        return given
    if not (isinstance(visible, type) and issubclass(visible, BaseModel)):
        return given
    # The whole schema has the tool's validators, but may also require what the graph injects.
    injected = whole.model_fields.keys() - visible.model_fields.keys()
    return as_validated(given, by_model(whole, injected), by_model(visible))


def _user_texts(messages: Sequence[Any]) -> Iterator[str]:
    """Not every `HumanMessage` is the user's.

    A tool can add one after its result, middleware marks its summaries with `lc_source`, and a
    graph of agents passes on one's answer under its `name`.
    """
    in_tool_results = False
    for message in messages:
        if isinstance(message, AIMessage):
            in_tool_results = bool(message.tool_calls)
        elif isinstance(message, HumanMessage) and not (
            in_tool_results or message.name or "lc_source" in message.additional_kwargs
        ):
            yield message.text


def _conversation(state: Any, call_id: str | None) -> tuple[Sequence[Any], list[int]]:
    """The messages with this call, and the size of each batch of calls that has its id."""
    # A ToolNode's messages may be the state itself, or lie under any key of it.
    if isinstance(state, list):
        channels: list[Any] = [state]
    else:
        fields = state if isinstance(state, Mapping) else getattr(state, "__dict__", {})
        channels = [value for value in fields.values() if isinstance(value, list | tuple)]
    for messages in channels:
        batches = (message.tool_calls for message in messages if isinstance(message, AIMessage))
        if sizes := [len(calls) for calls in batches for call in calls if call["id"] == call_id]:
            return messages, sizes
    return [], []
