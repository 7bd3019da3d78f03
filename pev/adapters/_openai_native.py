"""Makes governed copies of the OpenAI Agents SDK's custom, shell and patch tools."""

import copy
import inspect
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, cast
from weakref import WeakValueDictionary

from agents import (
    ApplyPatchOperation,
    ApplyPatchResult,
    ApplyPatchTool,
    CustomTool,
    LocalShellCommandRequest,
    LocalShellTool,
    RunContextWrapper,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellCommandRequest,
    ShellResult,
    ShellTool,
)
from agents.tool_context import ToolContext
from pydantic import TypeAdapter

import pev
from pev.adapters._body import Ran, TimedOut, ToolError, changed_arguments
from pev.adapters._governor import Governor, Replayed, ToolCall
from pev.adapters._openai_tool import BY, BatchSize, intent_of, session_of
from pev.adapters._replies import Reply

NativeTool = CustomTool | ShellTool | LocalShellTool | ApplyPatchTool

_SHELL_HINTS = {"command": "command"}


class NativeTools:
    """The governed copies that one `govern` call has made."""

    def __init__(self, governor: Governor, batch_size: BatchSize) -> None:
        self._governor = governor
        self._batch_size = batch_size
        # The SDK resumes a paused call only on the same tool object, so a copy in use is reused.
        self._copies: WeakValueDictionary[int, Any] = WeakValueDictionary()

    def copy(self, tool: NativeTool) -> NativeTool:
        if isinstance(tool, ShellTool) and tool.executor is None:
            return tool  # it runs at the provider
        governed = self._copies.get(id(tool))
        if governed is None or governed._pev_fields != vars(tool):
            governed = self._copies[id(tool)] = self._new_copy(tool)
        return cast(NativeTool, governed)

    def _new_copy(self, tool: NativeTool) -> Any:
        handlers = _Handlers(tool, self._governor, self._batch_size)
        governed: Any = copy.copy(tool)
        governed._pev_fields = dict(vars(tool))
        match tool:
            case CustomTool():
                governed.on_invoke_tool = handlers.custom
            case ShellTool():
                governed.executor = handlers.shell
            case LocalShellTool():
                governed.executor = handlers.local_shell
            case ApplyPatchTool():
                governed.editor = handlers
        return governed


class _Handlers:
    """Stands in for one tool's function, executor or editor."""

    def __init__(self, tool: Any, governor: Governor, batch_size: BatchSize) -> None:
        self._tool = tool
        self._governor = governor
        self._batch_size = batch_size

    async def custom(self, context: ToolContext[Any], text: str) -> Any:
        ending = await self._govern(
            context,
            context.tool_call_id,
            {"input": text},
            lambda changes: self._tool.on_invoke_tool(context, changes.get("input", text)),
        )
        return ending.text if isinstance(ending, Reply) else ending

    async def shell(self, request: ShellCommandRequest) -> Any:
        def execute(changes: dict[str, Any]) -> Any:
            if not changes:
                return self._tool.executor(request)
            action = replace(request.data.action, commands=[changes["command"]])
            return self._tool.executor(replace(request, data=replace(request.data, action=action)))

        commands = request.data.action.commands
        if len(commands) > 1:  # quoted, so that an open quote in one cannot hide the next
            commands = [shlex.join(["sh", "-c", command]) for command in commands]
        ending = await self._govern(
            request.ctx_wrapper,
            request.data.call_id,
            {"command": "\n".join(commands)},
            execute,
            _SHELL_HINTS,
        )
        if isinstance(ending, Reply):
            outcome = ShellCallOutcome("exit", 0 if ending.kind == "succeeded" else 1)
            return ShellResult([ShellCommandOutput(stderr=ending.text, outcome=outcome)])
        return TypeAdapter(ShellResult).validate_python(ending) if type(ending) is dict else ending

    async def local_shell(self, request: LocalShellCommandRequest) -> Any:
        def execute(changes: dict[str, Any]) -> Any:
            if not changes:
                return self._tool.executor(request)
            if "command" in changes:
                changes["command"] = shlex.split(changes["command"])
            data = request.data.model_copy(update={"action": action.model_copy(update=changes)})
            return self._tool.executor(replace(request, data=data))

        action = request.data.action
        args = action.model_dump(include={"env", "user", "working_directory"}, exclude_none=True)
        ending = await self._govern(
            request.ctx_wrapper,
            request.data.call_id,
            {"command": shlex.join(action.command), **args},
            execute,
            _SHELL_HINTS,
        )
        return ending.text if isinstance(ending, Reply) else ending

    async def _patch(self, operation: ApplyPatchOperation) -> Any:
        def apply(changes: dict[str, Any]) -> Any:
            changed = replace(operation, **changes) if changes else operation
            return getattr(self._tool.editor, changed.type)(changed)

        assert operation.ctx_wrapper is not None
        ending = await self._govern(
            operation.ctx_wrapper,
            operation.call_id or "",
            {name: getattr(operation, name) for name in ("type", "path", "diff", "move_to")},
            apply,
        )
        if isinstance(ending, Reply):
            return ApplyPatchResult(
                "completed" if ending.kind == "succeeded" else "failed", ending.text
            )
        return ending

    create_file = update_file = delete_file = _patch

    async def _govern(
        self,
        context: RunContextWrapper[Any],
        id: str,
        args: Mapping[str, Any],
        handler: Callable[[dict[str, Any]], Any],
        hints: Mapping[str, Any] | None = None,
    ) -> Any:
        """The handler's result, its recorded JSON, or a `Reply`."""

        async def invoke(_: Mapping[str, Any]) -> Ran:
            result = handler(changed_arguments())
            result = await result if inspect.isawaitable(result) else result
            return Ran(result, result=result, error=_failure(result))

        governor, name = self._governor, self._tool.name
        session, batch_size = session_of(context, governor), self._batch_size(context, id)
        call = ToolCall(
            name,
            None,
            args,
            session,
            id,
            batch_size,
            can_pause=False,
            hints=hints,
            intent=intent_of(context),
        )
        approved = not governor.wait and context.is_tool_approved(name, id)
        match await governor.run(call, invoke, pev.Decision(True, BY) if approved else None):
            case Ran() | Replayed() as ending:
                return ending.deliver(_annotate)
            case reply:
                return reply


def _annotate(reply: Any, note: str) -> Any:
    match reply:
        case ShellResult(output=outputs):
            told = ShellCommandOutput(stderr=note, outcome=ShellCallOutcome("exit", 0))
            return replace(reply, output=[*outputs, told])
        case {"output": list()}:
            return _annotate(TypeAdapter(ShellResult).validate_python(reply), note)
        case ApplyPatchResult(output=output):
            return replace(reply, output=_annotate(output, note))
        case dict():
            return {**reply, "output": _annotate(reply.get("output"), note)}
    return note if reply is None else f"{reply}\n\n{note}"


def _failure(result: Any) -> BaseException | None:
    match result:
        case ApplyPatchResult(status="failed", output=output):
            return ToolError(output)
        case {"status": "failed"}:
            return ToolError(result.get("output"))
        case ShellResult(output=outputs) if any(
            getattr(output, "status", None) == "timeout" for output in outputs
        ):
            return TimedOut()
    return None
