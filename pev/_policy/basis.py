"""Records what a call was judged on, and makes the call again from that record."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from pev._policy.intent import in_intent
from pev._policy.judge import judge
from pev._policy.judgement import Judgement
from pev._policy.paths import role_of
from pev._policy.proposal import propose
from pev._policy.tool_policy import ToolPolicy, tool_policy
from pev._policy.values import values_at
from pev._tools.confinement import Confinement
from pev._tools.context import Context
from pev._tools.declaration import Tool, declare
from pev.evidence.records.budgets import Charge
from pev.evidence.records.runs import Basis, PolicyOutcome, Run
from pev.evidence.redaction import MASK
from pev.settings import Settings
from pev.settings.types import Selector

_KEYWORDS = ("risk", "read_only", "category", "requires_approval", "command", "workspace")
_DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_PATHS = ("reads", "writes")
_digested: tuple[Settings | None, str] = None, ""


class CannotJudge(Exception):
    """The record lacks something that the settings look at. The text says what."""


def basis_of(judgement: Judgement, host_checks: int, has_whole_intent: bool) -> Basis:
    call, declared = judgement.call, judgement.policy.declared or judgement.call.tool
    keywords = _keywords(declared)
    if call.tool.confinement is not None:
        keywords["confinement"] = msgspec.to_builtins(call.tool.confinement)
    return Basis(
        outcome=judgement.ruling
        and with_budgets(judgement.ruling, [c for c in judgement.charges if c.over]),
        settings=digest_of(judgement.policy.settings),
        by_rules=judgement.ruling if judgement.charges else None,
        budgets=budget_limits(judgement),
        declared=keywords,
        stated_risk=call.stated_risk,
        checks=len(declared.verify) + host_checks,
        tool_call_count=call.context.tool_call_count,
        has_whole_intent=has_whole_intent,
    )


def digest_of(settings: Settings) -> str:
    """Of the settings that policy reads. The latest is kept, since every call asks for it."""
    global _digested
    known, digest = _digested
    if known is not settings:
        read = (settings.plan_execute_verify, settings.workspace, settings.tools, settings.rules)
        plain = msgspec.to_builtins((read, settings.directory), enc_hook=repr)
        digest = sha256(ascii(plain).encode()).hexdigest()[:12]  # a name may not be valid Unicode
        _digested = settings, digest
    return digest


def with_budgets(outcome: PolicyOutcome, exceeded: Iterable[Charge]) -> PolicyOutcome:
    effects = {outcome, *(charge.budget.effect for charge in exceeded)}
    return "deny" if "deny" in effects else "ask" if "ask" in effects else outcome


def budget_limits(judgement: Judgement) -> list[str]:
    return sorted(f"{c.key} {c.budget.max} {c.budget.effect}" for c in judgement.charges)


def _keywords(tool: Tool) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in _KEYWORDS:
        if (value := getattr(tool, name)) is not None:
            found[name] = None if callable(value) else value
    for name in _PATHS:
        if sources := getattr(tool, name):
            found[name] = [None if callable(source) else source for source in sources]
    if tool.hints:
        found["hints"] = _keywords(declare(tool.name, tool.hints))
    return found


def needs_paths(run: Run) -> bool:
    """Whether functions gave some of its paths, which are then known only from its contract."""
    declared = run.basis.declared if run.basis else {}
    return any(None in declared.get(name, ()) for name in _PATHS)


def judge_again(
    run: Run, settings: Settings, reads: Sequence[str] = (), writes: Sequence[str] = ()
) -> Judgement:
    """What `settings` make of the run's call. Raises `CannotJudge`."""
    if run.pruned_at_utc is not None:
        raise CannotJudge("It has been pruned.")
    if (basis := run.basis) is None:
        raise CannotJudge("An earlier version of pev recorded it, without its tool's declaration.")
    if basis.outcome is None:
        raise CannotJudge("The gate itself decided it, and not the settings.")
    policy = tool_policy(declare(run.tool_name, _options(basis.declared)), settings)
    if gap := next(_gaps(run, basis, policy, [*reads, *writes]), None):
        raise CannotJudge(f"{gap} is not on record exactly, and the settings look at it.")
    values = run.arguments | _restored(run)
    call = propose(policy.tool, values, Context.of(run, basis.tool_call_count), run.directory)
    call = replace(
        call,
        stated_risk=basis.stated_risk,
        reads=tuple(dict.fromkeys([*call.reads, *reads])),
        writes=tuple(dict.fromkeys([*call.writes, *writes])),
    )
    return judge(call, policy, basis.checks)


def _options(declared: Mapping[str, Any]) -> dict[str, Any]:
    options = {name: _function if value is None else value for name, value in declared.items()}
    for name in declared.keys() & _PATHS:
        options[name] = [source or _function for source in declared[name]]
    if "hints" in declared:
        options["hints"] = _options(declared["hints"])
    if "confinement" in declared:
        options["confinement"] = msgspec.convert(declared["confinement"], Confinement)
    return options


def _function(call: object) -> None:
    """Takes the place of one of the tool's functions, whose answer is on record."""


def _restored(run: Run) -> dict[str, Any]:
    """The arguments that are not JSON, and yet can be read back from the record."""
    found: dict[str, Any] = {}
    for name, note in run.argument_fidelity.items():
        text = run.arguments[name]
        if note.form == "path":
            found[name] = Path(text)
        elif note.form == "described" and isinstance(text, str) and _DECIMAL.fullmatch(text):
            found[name] = Decimal(text)
    return found


def _gaps(run: Run, basis: Basis, policy: ToolPolicy, paths: Sequence[str]) -> Iterator[str]:
    """What policy would read, and the record has only masked, shortened or described."""
    tool = policy.tool
    selectors: list[Selector] = [rule for _, rule in policy.rules]
    selectors += [budget.selector for budget in policy.budgets]
    read = {key.partition(".")[0] for selector in selectors for key in selector.args}
    if tool.command or any(selector.command or selector.kinds for selector in selectors):
        read.add(tool.command or "command")
    if any(selector.paths for selector in selectors):
        read.update(name for name in run.arguments if role_of(name) != "text")
        read.update(tool.path_arguments)
        if any(MASK in path for path in [*paths, run.directory or ""]):
            yield "A path"
    read.update(budget.terms.sum.partition(".")[0] for budget in policy.budgets if budget.terms.sum)
    for name in sorted(run.argument_fidelity.keys() - _restored(run)):
        if name.casefold() in map(str.casefold, read):
            yield f"The argument {name}"
    for selector in selectors:
        for key, id in (
            ("actor", run.actor_id),
            ("channel", run.channel_id),
            ("sender", run.sender_id),
        ):
            if getattr(selector, key) and MASK in (id or ""):
                yield f"The {key}"
        for name, pattern in selector.args.items():
            looks_up = not isinstance(pattern, str) and pattern.in_intent is not None
            in_doubt = looks_up and not basis.has_whole_intent
            if in_doubt and not all(in_intent(values_at(run.arguments, name), run.intent)):
                yield "The intent"
