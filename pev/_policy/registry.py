"""The tools that a harness has decorated, and the policy for each under the current settings."""

import inspect
import logging
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from pev._policy.tool_policy import ToolPolicy, check_argument_names, tool_policy
from pev._tools.arguments import BadArguments, as_mapping
from pev._tools.context import Context
from pev._tools.declaration import Tool, declare, missing_argument
from pev._tools.decorator import MARK
from pev._tools.signature import Signature
from pev.settings import Settings
from pev.settings.live import LiveSettings
from pev.verifiers.callbacks import name_of

log = logging.getLogger("pev")

NameOrFunction = str | Callable[..., Any]


class DeclaredTool:
    def __init__(self, tool: Tool, signature: Signature, live: LiveSettings, origin: str) -> None:
        self.tool = tool
        self.signature = signature
        self.live = live
        self.origin = origin
        """Where the function was defined."""
        self.shares_name = False
        self._cached = _with_exemptions(_policy_of(tool, live.current()))

    def policy(self) -> ToolPolicy:
        return self._current()[0]

    def is_exempt(self, context: Context) -> bool:
        """Whether the function can just be called. This is all that an ungoverned call costs."""
        _, alone, among_siblings = self._current()
        exempt = among_siblings if context.tool_call_count > 1 else alone
        return exempt and context.plan is None and (context.task is None or self.tool.only_reads)

    def with_defaults(self, args: Mapping[str, Any]) -> dict[str, Any]:
        return {**self.signature.defaults, **args}

    def _current(self) -> tuple[ToolPolicy, bool, bool]:
        cached = self._cached
        if (settings := self.live.current()) is not cached[0].settings:
            self._cached = cached = _with_exemptions(cached[0].under(settings))
        return cached


def _with_exemptions(policy: ToolPolicy) -> tuple[ToolPolicy, bool, bool]:
    """The policy, whether it exempts a lone call, and whether it exempts one among siblings."""
    return policy, policy.exempt(1), policy.exempt(2)


class ToolRegistry:
    def __init__(self, settings: Settings, *, follow_file: bool) -> None:
        self._tools: dict[str, DeclaredTool] = {}
        self.live = LiveSettings(settings, self._check_settings, follow=follow_file)

    def add(
        self, function: Callable[..., Any], name: str | None, options: Mapping[str, Any]
    ) -> DeclaredTool:
        tool = declare(name or name_of(function), options)
        _refuse_generator(tool.name, function)
        signature = Signature(function)
        if signature.names is not None:
            if complaint := missing_argument(tool.argument_names(), signature.names):
                raise ValueError(f"{tool.name}: {complaint}")
            check_argument_names(tool.name, self.live.current(), signature.names)
        origin = f"{getattr(function, '__module__', '')}.{getattr(function, '__qualname__', '')}"
        tool = replace(tool, var_keyword=signature.var_keyword)
        declared = DeclaredTool(tool, signature, self.live, origin)
        if (other := self._tools.get(tool.name)) and (other.shares_name or other.origin != origin):
            declared.shares_name = True
            log.warning(
                "%s and %s are both named %s, so they share approvals, and neither's own checks "
                "or rollback can be used later. Give one a name=.",
                other.origin,
                origin,
                tool.name,
            )
        self._tools[tool.name] = declared
        return declared

    def get(self, tool: NameOrFunction) -> DeclaredTool | None:
        if isinstance(tool, str):
            return self._tools.get(tool)
        declared: DeclaredTool | None = getattr(tool, MARK, None)
        return declared if declared is not None and declared.live is self.live else None

    def declaration(self, tool: NameOrFunction, options: Mapping[str, Any]) -> Tool:
        """That of a tool, decorated or not, with `options` on top."""
        declared = self.get(tool)
        name = declared.tool.name if declared else tool if isinstance(tool, str) else name_of(tool)
        return declare(name, options, declared.tool if declared else None)

    def policy(self, tool: NameOrFunction, options: Mapping[str, Any]) -> ToolPolicy:
        return _policy_of(self.declaration(tool, options), self.live.current())

    def policy_for_host(self, tool: NameOrFunction, options: Mapping[str, Any]) -> ToolPolicy:
        """For a call that the host carries out. A name alone does not show that it is confined."""
        policy = self.policy(tool, options)
        if policy.tool.confinement is not None and isinstance(tool, str):
            return replace(policy, tool=replace(policy.tool, confinement=None))
        return policy

    def policy_for_function(
        self, tool: NameOrFunction, options: Mapping[str, Any], function: Any, args: Any
    ) -> ToolPolicy:
        """The same, refusing what the decorator would refuse if it were put on `function`."""
        policy = self.policy_for_host(tool, options)
        name = policy.tool.name
        _refuse_generator(name, function)
        if self.get(tool) or not (policy.tool.argument_names() or policy.rules or policy.budgets):
            return policy
        try:
            signature, given = Signature(function), as_mapping(args)
        except (BadArguments, TypeError, ValueError):
            return policy
        if signature.names is None:
            return replace(policy, tool=replace(policy.tool, var_keyword=signature.var_keyword))
        own, known = declare(name, options), signature.names.union(given)
        named = [*own.secret, *(source for source in own.writes if isinstance(source, str))]
        if complaint := missing_argument(named, known):
            raise ValueError(f"{name}: {complaint}")
        check_argument_names(name, policy.settings, known)
        return policy

    def with_defaults(self, tool: NameOrFunction, args: Any) -> Any:
        """The arguments as policy and checks see them. Unreadable ones are left for policy."""
        declared = self.get(tool)
        try:
            return declared.with_defaults(as_mapping(args)) if declared else args
        except BadArguments:
            return args

    def known(self, name: str) -> Tool:
        """What this process knows of a tool, for work on a run that it may not have begun."""
        declared = self._tools.get(name)
        tool = declared.tool if declared and not declared.shares_name else Tool(name)
        return tool_policy(tool, self.live.current()).tool

    def reconcilable(self) -> list[Tool]:
        named = [name for name, declared in list(self._tools.items()) if declared.tool.reconcile]
        return [tool for tool in map(self.known, named) if tool.reconcile]

    def _check_settings(self, settings: Settings) -> None:
        for name, declared in list(self._tools.items()):
            if declared.signature.names is not None:
                check_argument_names(name, settings, declared.signature.names)


def _policy_of(tool: Tool, settings: Settings) -> ToolPolicy:
    policy = tool_policy(tool, settings)
    unused = [
        key
        for key in ("verify", "writes", "rollback", "reconcile", "timeout")
        if getattr(policy.tool, key)
    ]
    if unused and settings.enabled and policy.exempt(1):
        _warn_of_unused(tool.name, " and ".join(unused))
    return policy


@lru_cache(1024)  # so that each is said once
def _warn_of_unused(name: str, keywords: str) -> None:
    log.warning(
        "%s matches no trigger or rule, so it is not governed and its %s will have no effect. "
        "To govern it, add an allow rule for it.",
        name,
        keywords,
    )


def _refuse_generator(name: str, function: Any) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(
            f"{name}: A generator has its effect after the call returns, so it cannot "
            "be governed. Collect its items in a function, and govern that."
        )
