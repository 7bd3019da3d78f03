"""Finds settings that are valid but can have no effect, or are unlikely to be meant."""

import json
import re
from collections.abc import Collection, Iterator

from pev.evidence import limits
from pev.evidence.decoding import nearest
from pev.settings.rule_spellings import flaws_of
from pev.settings.types import ClaudeCodeSettings, HarnessSettings, Rule, ToolSettings, globs_of

_ARGUMENT_NAME = re.compile(r"(?:\*\*)?[\w$@-]+")
_NOT_IN_TOOL_NAMES = re.compile(r"[|(,{^]")
_EFFECTS = ("allow", "ask", "deny")
_TURN_ON = 'Set executionMode to "plan-execute-verify" to turn it on.'


def notices_of(
    harness: HarnessSettings, *, mode_given: bool, enabled_given: bool
) -> tuple[str, ...]:
    """The two flags say whether the file has `executionMode` and `planExecuteVerify.enabled`."""
    return (
        *_of_switches(harness, mode_given, enabled_given),
        *_of_sections(harness),
        *_of_tools(harness),
        *_of_rules(harness.rules),
        *_of_selectors(harness),
    )


def unknown_arguments(
    harness: HarnessSettings, tool: str, arguments: Collection[str]
) -> Iterator[str]:
    """A notice for each setting that names this very tool, and an argument that it lacks."""
    named = [
        (f"tools.{glob}.{key}", name)
        for glob, entry in harness.tools.items()
        if glob.casefold() == tool.casefold()
        for key, names in _argument_names(entry).items()
        for name in names
        if _ARGUMENT_NAME.fullmatch(name)  # any other has had its notice
    ]
    named += harness.selected_arguments(tool)
    known = {name.casefold() for name in arguments}
    for place, name in named:
        if name.casefold() not in known:
            yield (
                f"{place} has no effect: {tool} has no argument {_quoted(name)}. "
                f"The nearest is {_quoted(nearest(name, arguments) or '')}."
            )


def _of_switches(harness: HarnessSettings, mode_given: bool, enabled_given: bool) -> Iterator[str]:
    mode, enabled = harness.execution_mode, harness.plan_execute_verify.enabled
    if mode_given and enabled_given and enabled != (mode == "plan-execute-verify"):
        yield (
            f'executionMode is "{mode}" but planExecuteVerify.enabled is '
            f"{str(enabled).lower()}. They disagree, and PEV is on. Make them agree."
        )
    elif mode == "supervised":
        yield f'executionMode is "supervised", so PEV is off and no call is checked. {_TURN_ON}'
    elif not (mode_given or enabled_given) and (
        harness.observe or harness.tools or harness.rules or harness.budgets
    ):
        yield f"The settings have no executionMode, so PEV is off and governs nothing. {_TURN_ON}"


def _of_sections(harness: HarnessSettings) -> Iterator[str]:
    if harness.observe:
        yield (
            "observe is true, so nothing is enforced: no call waits for approval, is refused or "
            "is undone. Remove it to enforce."
        )
    pev, hook = harness.plan_execute_verify, harness.claude_code
    if pev.require_approval_for_risk and "critical" not in pev.require_approval_for_risk:
        yield "requireApprovalForRisk leaves out critical, so such calls ask no one."
    if pev.regression_categories:
        yield "planExecuteVerify.regressionCategories is unsupported: pev runs no regression suite."
    if pev.auto_rollback_on_failed_verification and not pev.run_verification:
        yield "autoRollbackOnFailedVerification has no effect while runVerification is false."
    if hook.approvals == "prompt" and hook.wait_seconds != ClaudeCodeSettings().wait_seconds:
        yield 'claudeCode.waitSeconds has no effect unless claudeCode.approvals is "operators".'
    for index, budget in enumerate(harness.budgets):
        if _NOT_IN_TOOL_NAMES.search(budget.tool):
            yield f"budgets[{index}].tool is unlikely to match a tool. Give one name or glob."
        if budget.count == "failures" and budget.seconds is None:
            yield f'budgets[{index}] counts failures for ever. Add "seconds" to let them lapse.'
    for index, webhook in enumerate(harness.webhooks):
        if not webhook.events:
            yield f"webhooks[{index}].events is empty, so nothing is sent. List some."


def _of_tools(harness: HarnessSettings) -> Iterator[str]:
    any_requires_approval = any(entry.requires_approval for entry in harness.tools.values())
    for glob, entry in harness.tools.items():
        place = f"tools.{_quoted(glob)[1:-1]}"
        if _NOT_IN_TOOL_NAMES.search(glob):
            yield f"{place} is unlikely to match a tool. Give one name or glob for each entry."
        yield from _of_argument_names(place, entry)
        if entry.read_only and entry.writes:
            yield f"{place}.readOnly has no effect, since the tool has writes. Drop one of the two."
        if entry.verify and not harness.plan_execute_verify.run_verification:
            yield f"{place}.verify has no effect while runVerification is false."
        secret = {name.casefold() for name in globs_of(entry.secret)}
        for name in globs_of(entry.not_secret):
            if name.casefold() in secret:
                yield f"{place}.notSecret has no effect on {_quoted(name)}, which secret names too."
        if entry.requires_approval is False and not any_requires_approval:
            yield (
                f"{place}.requiresApproval is false, which waives nothing. "
                "To run the tool unasked, lower its risk or add an allow rule."
            )


def _argument_names(entry: ToolSettings) -> dict[str, tuple[str, ...]]:
    keys = {
        "writes": entry.writes,
        "reads": entry.reads,
        "command": entry.command,
        "content": entry.content,
        "secret": entry.secret,
        "notSecret": entry.not_secret,
    }
    return {key: globs_of(names) for key, names in keys.items()}


def _of_argument_names(place: str, entry: ToolSettings) -> Iterator[str]:
    for key, names in _argument_names(entry).items():
        for index, name in enumerate(names):
            if not _ARGUMENT_NAME.fullmatch(name):
                # Someone may have put the secret itself there, so that one is not quoted.
                shown = f"Item {index + 1}" if key == "secret" else _quoted(name)
                yield (
                    f"{place}.{key}: {shown} does not look like the name of an argument, so it "
                    "may have no effect. Name the tool's argument that holds the value."
                )


def _of_rules(rules: tuple[Rule, ...]) -> Iterator[str]:
    unconditional = {
        (rule.tool.casefold(), rule.effect): index
        for index, rule in enumerate(rules)
        if rule == Rule(effect=rule.effect, tool=rule.tool, reason=rule.reason)
    }
    for index, rule in enumerate(rules):
        stricter = _EFFECTS[_EFFECTS.index(rule.effect) + 1 :]
        keys = [(tool, effect) for tool in (rule.tool.casefold(), "*") for effect in stricter]
        if winners := [unconditional[key] for key in keys if key in unconditional]:
            yield (
                f"rules[{index}] has no effect: rules[{winners[0]}] matches every such call, and "
                "the strictest match wins. Narrow that rule, or drop this one."
            )


def _of_selectors(harness: HarnessSettings) -> Iterator[str]:
    for index, rule in enumerate(harness.rules):
        yield from flaws_of(rule, f"rules[{index}]")
        needs_capture = rule.effect == "allow" and "edit" in globs_of(rule.kinds)
        if needs_capture and harness.workspace.folder is None:
            yield f'rules[{index}] allows no edit without a workspace. Set workspace.folder to ".".'
    for index, budget in enumerate(harness.budgets):
        yield from flaws_of(budget, f"budgets[{index}]")


def _quoted(text: str) -> str:
    return json.dumps(text[: limits.NAME_CHARS])
