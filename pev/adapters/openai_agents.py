"""Governs the tools of an OpenAI Agents SDK agent: `govern(agent, harness)`."""

import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import pev
from pev.adapters._extras import needs_extra, needs_names

with needs_extra("openai-agents"):
    import agents
    from agents import Agent, AgentHooks, FunctionTool, RunContextWrapper, Tool, ToolApprovalItem

    needs_names(
        "openai-agents",
        "0.28.0",
        "agents:FunctionTool._mcp_server_ref",
        "agents:FunctionTool._agent_instance",
        "agents:FunctionTool._tool_namespace",
        "agents:FunctionTool._use_default_failure_error_function",
        "agents:Handoff._agent_ref",
        "agents:RunContextWrapper._tool_invocations",
        "agents._tool_identity:get_function_tool_lookup_key_for_tool",
        "agents._tool_invocation:tool_invocation_approval_scope",
        "agents.agent_tool_state:drop_agent_tool_run_result",
        "agents.agent_tool_state:get_agent_tool_state_scope",
        "agents.agent_tool_state:peek_agent_tool_run_result",
        "agents.run_context:_ToolInvocationRecord.approval_scope",
        "agents.run_context:_ToolInvocationRecord.completed",
        "agents.run_context:_ToolInvocationRecord.executed",
        "agents.tool:_DEFAULT_FAILURE_HANDLED_ATTR",
        "agents.tool:default_tool_timeout_error_message",
        "agents.tool:invoke_function_tool",
        "agents.tool:maybe_invoke_function_tool_failure_error_function",
        "agents.tool:resolve_function_tool_failure_error_function",
        "agents.tool:set_function_tool_failure_error_function",
        "agents.util._approvals:evaluate_function_tool_approval",
    )
    from agents._tool_identity import get_function_tool_lookup_key_for_tool
    from agents._tool_invocation import tool_invocation_approval_scope

    from pev.adapters._openai_native import NativeTool, NativeTools
    from pev.adapters._openai_tool import BY, GovernedTool

from pev.adapters._governor import Governor, is_cleared
from pev.adapters._replies import log

__all__ = ["govern"]

AgentT = TypeVar("AgentT", bound=Agent[Any])

_CALL_TYPES = (
    "function_call",
    "custom_tool_call",
    "shell_call",
    "local_shell_call",
    "apply_patch_call",
)
_HOSTED = (
    agents.CodeInterpreterTool,
    agents.FileSearchTool,
    agents.HostedMCPTool,
    agents.ImageGenerationTool,
    agents.ToolSearchTool,
    agents.WebSearchTool,
)


def govern(agent: AgentT, harness: pev.Harness, *, wait: bool = True) -> AgentT:
    """Govern the tools that the agent runs itself, and those of every agent that it can reach.

    The agent is changed in place and returned; its clones are governed too. With `wait=False`, a
    call that needs approval ends the agent's run with an entry in `result.interruptions`.
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"Give an agents.Agent first, not {type(agent).__name__}.")
    governor = Governor(harness, wait)
    if governor.enabled:
        _Installer(governor).install(agent)
    return agent


class _Installer:
    """Makes agents hand the SDK governed copies of their tools."""

    def __init__(self, governor: Governor) -> None:
        self._governor = governor
        self._native = NativeTools(governor, _batch_size)
        self._warned: set[tuple[str, str]] = set()

    def install(self, agent: Agent[Any]) -> None:
        """Give the agent a subclass that overrides `get_all_tools`, which `clone()` keeps."""
        base = vars(type(agent)).get("_pev_base", type(agent))

        async def get_all_tools(agent: Agent[Any], run_context: Any) -> list[Tool]:
            return await self._tools(
                agent, await base.get_all_tools(agent, run_context), run_context
            )

        members = {"get_all_tools": get_all_tools, "_pev_base": base, "__module__": base.__module__}
        agent.__class__ = type(base.__name__, (base,), members)
        self._inspect(agent, agent.tools)

    def extend_to(self, agent: Agent[Any]) -> None:
        if not hasattr(agent, "_pev_base"):
            self.install(agent)

    def _inspect(self, agent: Agent[Any], tools: list[Tool]) -> None:
        """Add pev's hooks, govern the agents that this one reaches, and warn of what is left."""
        if not isinstance(agent.hooks, _Hooks):
            agent.hooks = _Hooks(agent.hooks, self.extend_to)
        for other in _reachable(agent, tools):
            self.extend_to(other)
        for tool in tools:
            names = (type(tool).__name__, agent.name)
            known = isinstance(tool, (FunctionTool, NativeTool, *_HOSTED))
            if not known and names not in self._warned:
                self._warned.add(names)
                log.warning(
                    "pev cannot govern %s of the agent %s. Make it a function tool.", *names
                )

    async def _tools(
        self, agent: Agent[Any], tools: list[Tool], context: RunContextWrapper[Any]
    ) -> list[Tool]:
        # Hooks, handoffs and tools may all be set after `govern`, or on a clone.
        self._inspect(agent, tools)
        copies: list[Tool] = []
        for tool in tools:
            if isinstance(tool, FunctionTool):
                governed = GovernedTool(tool, self._governor, _batch_size)
                if not self._governor.wait:
                    await self._reconcile(agent, tool, governed, context)
                tool = governed.copy()
            elif isinstance(tool, NativeTool):
                tool = self._native.copy(tool)
            copies.append(tool)
        return copies

    async def _reconcile(
        self,
        agent: Agent[Any],
        tool: FunctionTool,
        governed: GovernedTool,
        context: RunContextWrapper[Any],
    ) -> None:
        """On resume, record the host's rejections, and give the SDK the operators' decisions.

        The SDK never invokes the tool for a call that was rejected or not answered.
        """
        for id, item in _paused_calls(agent, tool, context):
            call = governed.call(id)
            status = context.is_tool_approved(tool.qualified_name, id)
            answer = None
            if status is False:
                reason = context.get_rejection_message(tool.name, id, existing_pending=item)
                answer = pev.Decision(False, BY, reason)
            if reply := await self._governor.refusal(call, answer):
                _decide(context, id, item, reply.text)
            elif not status and tool.needs_approval is False:
                runs = await self._governor.runs(call)
                if runs and runs[0].approval_required and is_cleared(runs[0]):
                    _decide(context, id, item, None)


def _paused_calls(
    agent: Agent[Any], tool: FunctionTool, context: RunContextWrapper[Any]
) -> Iterator[tuple[str, ToolApprovalItem]]:
    """Each call of this tool that has not started, with an item to decide it by."""
    key = get_function_tool_lookup_key_for_tool(tool)
    for id, invocation in list(context._tool_invocations.items()):
        if invocation.completed or invocation.executed:
            continue
        raw = {"type": "function_call", "name": tool.name, "call_id": id, "arguments": "{}"}
        scope = tool_invocation_approval_scope(raw, tool_lookup_key=key, tool_name=tool.name)
        if scope is not None and scope[1] == invocation.approval_scope:
            namespace = tool._tool_namespace
            item = ToolApprovalItem(
                agent, raw, tool.name, tool_namespace=namespace, tool_lookup_key=key
            )
            yield id, item


def _decide(
    context: RunContextWrapper[Any], id: str, item: ToolApprovalItem, refusal: str | None
) -> None:
    # `item` lacks the call's arguments, so the SDK would find that it does not match the
    # fingerprint that it keeps of the call. That record is removed until the decision is made.
    invocation = context._tool_invocations.pop(id)
    try:
        if refusal is None:
            context.approve_tool(item)
        else:
            context.reject_tool(item, rejection_message=refusal)
    finally:
        context._tool_invocations[id] = invocation


def _reachable(agent: Agent[Any], tools: list[Tool]) -> Iterator[Agent[Any]]:
    handoffs = (
        item if isinstance(item, Agent) else item._agent_ref and item._agent_ref()
        for item in agent.handoffs
    )
    inside_tools = (getattr(tool, "_agent_instance", None) for tool in tools)
    return (other for other in (*handoffs, *inside_tools) if isinstance(other, Agent))


# Each call's batch size, keyed by `id(context.usage)`, which a run's hooks and tools share.
_batches: dict[int, dict[str, int]] = {}


def _batch_size(context: RunContextWrapper[Any], call_id: str) -> int:
    """After a resume the size is lost, and the number of calls in the run is its upper bound."""
    known = _batches.get(id(context.usage), {}).get(call_id)
    return known or len(context._tool_invocations)


def _forward(name: str) -> Any:
    async def hook(self: "_Hooks", *args: Any, **kwargs: Any) -> None:
        await getattr(self.own, name)(*args, **kwargs)

    return hook


class _Hooks(AgentHooks[Any]):
    """Counts each response's calls and governs handoff targets, then calls the agent's hooks."""

    def __init__(self, own: AgentHooks[Any] | None, govern: Callable[[Agent[Any]], None]) -> None:
        self._govern = govern
        self.own = AgentHooks[Any]() if own is None else own

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "own"), name)

    async def on_handoff(
        self, context: RunContextWrapper[Any], agent: Agent[Any], source: Agent[Any]
    ) -> None:
        self._govern(agent)  # a hand-built `Handoff` chooses its target only now
        await self.own.on_handoff(context, agent=agent, source=source)

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: agents.ModelResponse
    ) -> None:
        key = id(context.usage)
        if key not in _batches:
            _batches[key] = {}
            weakref.finalize(context.usage, _batches.pop, key)
        items: list[Any] = response.output
        calls = [item.call_id for item in items if item.type in _CALL_TYPES]
        _batches[key].update(dict.fromkeys(calls, len(calls)))
        await self.own.on_llm_end(context, agent, response)


for _name in vars(agents.lifecycle.AgentHooksBase):
    if _name.startswith("on_") and _name not in vars(_Hooks):
        setattr(_Hooks, _name, _forward(_name))
