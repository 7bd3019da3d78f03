"""Governs the tools of an OpenAI Agents SDK agent: `govern(agent, harness)`."""

import weakref
from collections.abc import Iterator
from typing import Any, TypeVar

import pev
from pev.adapters._extras import needs_extra

with needs_extra("openai-agents"):
    import agents
    from agents import Agent, AgentHooks, FunctionTool, RunContextWrapper, Tool, ToolApprovalItem
    from agents._tool_identity import get_function_tool_lookup_key_for_tool
    from agents._tool_invocation import tool_invocation_approval_scope

from pev.adapters._governor import Governor, is_cleared
from pev.adapters._openai_tool import BY, GovernedTool
from pev.adapters._replies import log

__all__ = ["govern"]

AgentT = TypeVar("AgentT", bound=Agent[Any])

_UNSEEN = (
    agents.ApplyPatchTool,
    agents.ComputerTool,
    agents.CustomTool,
    agents.LocalShellTool,
    agents.ShellTool,
)


def govern(agent: AgentT, harness: pev.Harness, *, wait: bool = True) -> AgentT:
    """Govern the agent's function and MCP tools, and those of every agent that it can reach.

    The agent is changed in place and returned; its clones are governed too. With `wait=False`, a
    call that needs approval ends the agent's run with an entry in `result.interruptions`.
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"Give an agents.Agent first, not {type(agent).__name__}.")
    governor = Governor(harness, wait)
    if governor.enabled:
        _Installer(governor).adopt(agent)
    return agent


class _Installer:
    def __init__(self, governor: Governor) -> None:
        self._governor = governor

    def adopt(self, agent: Agent[Any]) -> None:
        """A subclass, as `clone()` would drop an attribute; in place, as others hold the agent."""
        base = vars(type(agent)).get("_pev_base", type(agent))

        async def get_all_tools(agent: Agent[Any], run_context: Any) -> list[Tool]:
            return await self._tools(
                agent, await base.get_all_tools(agent, run_context), run_context
            )

        members = {"get_all_tools": get_all_tools, "_pev_base": base, "__module__": base.__module__}
        agent.__class__ = type(base.__name__, (base,), members)
        for tool in agent.tools:
            if isinstance(tool, _UNSEEN):
                log.warning(
                    "pev cannot govern %s of the agent %s. Make it a function tool.",
                    type(tool).__name__,
                    agent.name,
                )
        self._equip(agent, agent.tools)

    def _equip(self, agent: Agent[Any], tools: list[Tool]) -> None:
        if not isinstance(agent.hooks, _Hooks):
            agent.hooks = _Hooks(agent.hooks)
        for other in _reachable(agent, tools):
            if not hasattr(other, "_pev_base"):
                self.adopt(other)

    async def _tools(
        self, agent: Agent[Any], tools: list[Tool], context: RunContextWrapper[Any]
    ) -> list[Tool]:
        # Hooks, handoffs and tools may all be set after `govern`, or on a clone.
        self._equip(agent, tools)
        copies: list[Tool] = []
        for tool in tools:
            if isinstance(tool, FunctionTool):
                governed = GovernedTool(tool, self._governor, _batch_size)
                if not self._governor.wait:
                    await self._reconcile(agent, tool, governed, context)
                tool = governed.copy()
            copies.append(tool)
        return copies

    async def _reconcile(
        self,
        agent: Agent[Any],
        tool: FunctionTool,
        governed: GovernedTool,
        context: RunContextWrapper[Any],
    ) -> None:
        """On resume, a call that was rejected or not answered would never reach its tool."""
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
    # Only the saved state has the call's own item. The stand-in lacks its arguments, so the SDK's
    # fingerprint of those is set aside meanwhile, and binds the decision again afterwards.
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


# By the id of a run's usage: the one object that its hooks and its tools are both shown.
_batches: dict[int, dict[str, int]] = {}


def _batch_size(context: RunContextWrapper[Any], call_id: str) -> int:
    """A resumed run has lost its batches, and none was larger than all of its calls together."""
    known = _batches.get(id(context.usage), {}).get(call_id)
    return known or len(context._tool_invocations)


def _forward(name: str) -> Any:
    async def hook(self: "_Hooks", *args: Any, **kwargs: Any) -> None:
        await getattr(self.own, name)(*args, **kwargs)

    return hook


class _Hooks(AgentHooks[Any]):
    """Counts the calls in each response, and passes everything on to the agent's own hooks."""

    def __init__(self, own: AgentHooks[Any] | None) -> None:
        self.own = AgentHooks[Any]() if own is None else own

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "own"), name)

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: agents.ModelResponse
    ) -> None:
        key = id(context.usage)
        if key not in _batches:
            _batches[key] = {}
            weakref.finalize(context.usage, _batches.pop, key)
        calls = [item.call_id for item in response.output if item.type == "function_call"]
        _batches[key].update(dict.fromkeys(calls, len(calls)))
        await self.own.on_llm_end(context, agent, response)


for _name in vars(agents.lifecycle.AgentHooksBase):
    if _name.startswith("on_") and _name not in vars(_Hooks):
        setattr(_Hooks, _name, _forward(_name))
