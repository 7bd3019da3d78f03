"""What the settings make of a tool, before any argument is known."""

from collections.abc import Collection
from typing import Any

import msgspec
from msgspec.structs import replace

from pev._policy.budgets import BudgetPolicy, budgets_in
from pev._policy.selectors import name_matches
from pev._tools.declaration import Tool, declare, missing_argument
from pev.errors import SettingsError
from pev.evidence.records.base import RISKS, Risk
from pev.settings import Settings
from pev.settings.types import Rule, ToolSettings


class ToolPolicy(msgspec.Struct, frozen=True):
    """A tool under one set of settings."""

    settings: Settings
    tool: Tool
    least_risk: Risk
    """The tool's risk or, if a function gives that, the least that it may be."""
    categories: frozenset[str]
    rules: tuple[tuple[int, Rule], ...]
    """The rules that name this tool, each with its index."""
    budgets: tuple[BudgetPolicy, ...] = ()
    declared: Tool | None = None
    """The tool as its code declares it, before the settings add to that."""

    def under(self, settings: Settings) -> "ToolPolicy":
        """This tool under settings whose rules and budgets have been read anew."""
        rules = _rules_for(self.tool.name, settings)
        return replace(
            self, settings=settings, rules=rules, budgets=budgets_in(settings, self.tool.name)
        )

    def triggers(self, risk: Risk, tool_call_count: int, only_reads: bool) -> list[str]:
        """Which entries of `contractRequiredFor` a call matches."""
        matched = {
            "high_risk_tools": risk in ("high", "critical"),
            "write_tools": not only_reads,
            "multi_tool_workflows": tool_call_count > 1,
        }
        return [
            trigger
            for trigger in self.settings.plan_execute_verify.contract_required_for
            if matched.get(trigger, trigger in self.categories)
        ]

    def asks_at(self, risk: Risk) -> bool:
        return risk in self.settings.plan_execute_verify.require_approval_for_risk

    def exempt(self, tool_call_count: int) -> bool:
        """Whether a call runs ungoverned whatever its arguments."""
        return not (
            self.rules
            or self.budgets
            or self.tool.requires_approval
            or callable(self.tool.risk)
            or self.tool.command
            or self.asks_at(self.least_risk)
            or self.triggers(self.least_risk, tool_call_count, self.tool.only_reads)
        )


def tool_policy(tool: Tool, settings: Settings) -> ToolPolicy:
    entry = _entry(tool.name, settings)
    if "verify" in entry:
        entry["verify"] = tuple(check.rooted(settings.directory or "") for check in entry["verify"])
    merged = _tighten(tool, entry) if entry else tool
    if tool.hints:
        merged = _with_hints(merged, declare(tool.name, tool.hints))
    named = (merged.category, entry.get("category"), merged.command and "shell")
    categories = frozenset(name.lower() for name in named if name)
    risks = [risk for risk in RISKS if risk in (merged.risk, entry.get("risk"))]
    if callable(merged.risk) or merged.command:
        risks.insert(0, "low")
    default: Risk = "high" if "shell" in categories else "low" if merged.only_reads else "medium"
    least = risks[-1] if risks else default
    rules, budgets = _rules_for(tool.name, settings), budgets_in(settings, tool.name)
    return ToolPolicy(settings, merged, least, categories, rules, budgets, tool)


def _with_hints(tool: Tool, hints: Tool) -> Tool:
    unsaid = Tool(tool.name)
    names = [n for n in Tool.__struct_fields__ if getattr(tool, n) == getattr(unsaid, n)]
    if (tool.read_only is not None or tool.writes) and tool.only_reads != hints.only_reads:
        # The hint is wrong about whether the tool writes, so its risk is not trusted either.
        names = [name for name in names if name not in ("risk", "read_only", "writes")]
    return replace(tool, **{name: getattr(hints, name) for name in names})


def _rules_for(name: str, settings: Settings) -> tuple[tuple[int, Rule], ...]:
    return tuple(found for found in enumerate(settings.rules) if name_matches(name, found[1].tool))


def _entry(name: str, settings: Settings) -> dict[str, Any]:
    """All of `tools` that is about this tool. An exact name wins, and then the longer glob."""
    globs = [glob for glob in settings.tools if name_matches(name, glob)]
    entry: dict[str, Any] = {}
    for glob in sorted(globs, key=lambda glob: (glob.casefold() == name.casefold(), len(glob))):
        for key, value in _given(settings.tools[glob]).items():
            entry[key] = entry.get(key, ()) + value if isinstance(value, tuple) else value
    return entry


def _given(entry: ToolSettings) -> dict[str, Any]:
    given = {}
    for field in msgspec.structs.fields(entry):
        value = getattr(entry, field.name)
        if value != field.default:
            given[field.name] = (
                (value,) if field.default == () and isinstance(value, str) else value
            )
    return given


def _tighten(tool: Tool, entry: dict[str, Any]) -> Tool:
    """Settings fill in what the code leaves out. Where both speak, the stricter counts."""
    changes: dict[str, Any] = {}
    for key, value in entry.items():
        own = getattr(tool, key)
        if isinstance(value, tuple):
            changes[key] = own + tuple(item for item in dict.fromkeys(value) if item not in own)
        elif own is None:
            changes[key] = value
        elif key in ("requires_approval", "workspace"):
            changes[key] = own or value
        elif key in ("read_only", "retry_safe", "timeout"):
            changes[key] = min(own, value)
    return replace(tool, **changes)


def check_argument_names(name: str, settings: Settings, parameters: Collection[str]) -> None:
    """Refuse settings that name this very tool, and an argument that it does not have."""
    for glob, entry in settings.tools.items():
        if glob.casefold() == name.casefold():
            named = _tighten(Tool(name), _given(entry)).argument_names()
            if complaint := missing_argument(named, parameters):
                raise SettingsError(f"tools.{glob}: {complaint}")
    folded = {parameter.casefold() for parameter in parameters}
    for place, argument in settings.selected_arguments(name):
        if complaint := missing_argument([argument.casefold()], folded):
            raise SettingsError(f"{place}: {complaint}")
