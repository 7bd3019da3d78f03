"""Stage 1, decide: whether a call is governed, and whether it runs, asks or is refused.

`judge` is a pure function of a call and the settings, so it can also say what would happen.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from pev._policy import confined, guarded_files, reasons, rules
from pev._policy.budgets import charges_for
from pev._policy.judgement import GATE, Judgement, Reason
from pev._policy.proposal import ProposedCall, Refusal, propose
from pev._policy.selectors import Subject, command_line
from pev._policy.tool_policy import ToolPolicy, tool_policy
from pev._policy.values import holds_nan
from pev._tools.arguments import Arguments
from pev._tools.context import Context, current
from pev._tools.declaration import Tool, declare
from pev.evidence.records.approvals import Approvers
from pev.evidence.records.base import RISKS
from pev.evidence.records.runs import PolicyOutcome
from pev.evidence.redaction import Redactor
from pev.evidence.values import secrets_in
from pev.settings import Settings
from pev.settings.resolved import OverruledSettings
from pev.settings.types import globs_of

if TYPE_CHECKING:
    from pev.shell import Classification

_NAN = Reason(setting=GATE, text="An argument is NaN, so the risk function cannot be trusted.")
_ALWAYS = Reason(setting="requiresApproval", text="The tool always requires approval.")
_CAPTURED = "captured"
"""The trigger of a call that a rule allows only because its edits can be undone."""


def judge(
    call: ProposedCall, policy: ToolPolicy, host_checks: int = 0, *, in_scope: bool = False
) -> Judgement:
    """`host_checks` counts the harness's own verifiers. A call `in_scope` always gets a run."""
    tool = call.tool
    if call.problem is not None:
        return Judgement(call, policy, policy.least_risk, tool.only_reads, refusal=call.problem)
    line = _command_line(call, policy)
    risks, only_reads = [policy.least_risk, call.stated_risk or "low"], tool.only_reads
    unconfined: list[str] = []
    if tool.command and line is not None:
        of_line, unconfined = confined.line_risk(call, policy.settings, line)
        risks.append(of_line)
        only_reads = line.read_only and not call.writes and tool.read_only is not False
    subject = Subject(call, policy.settings, line)
    if guarded := None if only_reads else guarded_files.changed_by(subject):
        risks.append("high")
    risk = max(risks, key=RISKS.index)
    triggers = policy.triggers(risk, call.context.tool_call_count, only_reads)
    if tool.confinement and line and RISKS.index(risk) < RISKS.index(line.risk):
        triggers.append(confined.TRIGGER)

    has_nan = callable(tool.risk) and holds_nan(call.arguments.values)
    asks, allowed, waiver, refusal = [_NAN] * has_nan, None, None, None
    matches = rules.apply(policy.rules, subject)
    for found in matches.matched[:1]:
        triggers.append(found.place)
        if found.effect == "deny":
            refusal = Refusal("denied_by_rule", reasons.of_denial(found, subject), found.place)
        elif found.effect == "ask":
            asks.append(Reason(setting=found.place, text=reasons.of_rule(found, subject)))
        elif risk != "critical" and not guarded:
            allowed = Reason(setting=found.place, text=reasons.of_rule(found, subject))
            triggers += [_CAPTURED] * matches.needs_capture
    if refusal is None and tool.requires_approval:
        asks.append(_ALWAYS)
    if refusal is None and policy.asks_at(risk) and not (waiver := allowed):
        text = " ".join([*reasons.of_risk(subject, matches, risk, guarded), *unconfined])
        asks.append(Reason(setting="requireApprovalForRisk", text=text))

    charges = charges_for(policy.budgets, subject) if policy.budgets else ()
    triggers += [charge.budget.setting for charge in charges]

    if refusal is None and (triggers or asks or in_scope):
        refusal = call.path_problem or _too_many_checks(len(tool.verify) + host_checks, policy)
    ruling: PolicyOutcome = (
        "deny" if refusal else "ask" if asks else "run" if triggers else "ungoverned"
    )
    overruled = isinstance(policy.settings, OverruledSettings)
    by_gate = has_nan or overruled or (refusal and refusal is call.path_problem)
    return Judgement(
        call,
        policy,
        risk,
        only_reads,
        line,
        tuple(triggers),
        tuple(asks),
        has_nan,
        waiver,
        refusal,
        charges,
        ruling=None if by_gate else ruling,
        approvers=tuple(
            Approvers(count=found.rule.approvals, names=globs_of(found.rule.approvers))
            for found in matches.matched
            if found.effect == "ask"
        ),
    )


def judge_plan(
    goal: str, steps: Sequence[Judgement], context: Context, settings: Settings
) -> Judgement:
    """A plan asks if any step would, at the highest risk of any. No rule or grant matches it."""
    calls = [step.call for step in steps]
    listed = [(call.tool.name, call.arguments.digest) for call in calls]
    plan = ProposedCall(
        Tool("plan", goal=goal),
        context,
        Arguments({"goal": goal, "steps": listed}),
        calls[0].directory,
        Redactor(
            [s for call in calls for s in secrets_in(call.arguments.values, call.tool.secrecy)]
        ),
        reads=tuple(dict.fromkeys(path for call in calls for path in call.reads)),
        writes=tuple(dict.fromkeys(path for call in calls for path in call.writes)),
    )
    asks = [
        replace(why, text=_of_step(position, step, why.text))
        for position, step in enumerate(steps, 1)
        for why in step.asks
    ]
    refusal = _refusal_of_a_step(steps)
    if len(steps) > (most := settings.plan_execute_verify.max_plan_actions):
        why = f"It has {len(steps)} steps, and maxPlanActions is {most}. Raise it, or split it."
        refusal = Refusal("too_many_steps", why, "maxPlanActions")
    risk = max((step.risk for step in steps), key=RISKS.index)
    return Judgement(
        plan,
        ToolPolicy(settings, plan.tool, risk, frozenset(), ()),
        risk,
        all(step.only_reads for step in steps),
        triggers=("plan",),
        asks=tuple(asks),
        needs_person=True,
        refusal=refusal,
        steps=tuple(steps),
    )


def under_new_rules(judgement: Judgement, settings: Settings) -> Judgement:
    """For a call that is already waiting. New rules can only be stricter with it."""
    if settings is judgement.policy.settings:
        return judgement
    policy = judgement.policy.under(settings)
    if judgement.steps:
        steps = tuple(under_new_rules(step, settings) for step in judgement.steps)
        return replace(judgement, policy=policy, steps=steps).refused(_refusal_of_a_step(steps))
    fresh = judge(judgement.call, policy)
    judgement = replace(judgement, approvers=judgement.approvers + fresh.approvers)
    return replace(judgement, policy=policy, line=fresh.line, charges=fresh.charges).refused(
        fresh.refusal
    )


def without_capture(judgement: Judgement, problem: str | None) -> Judgement | None:
    """A new judgement if this one lets a command run because it is captured, and it is not."""
    relies_on_capture = confined.TRIGGER in judgement.triggers or _CAPTURED in judgement.triggers
    if problem is None or not relies_on_capture or judgement.asks:
        return None
    fresh = judge(replace(judgement.call, capture_problem=problem), judgement.policy)
    return replace(
        judgement,
        call=fresh.call,
        risk=fresh.risk,
        triggers=fresh.triggers,
        asks=fresh.asks,
        waiver=fresh.waiver,
    )


def is_governed(settings: Settings, name: str, args: Any, options: Mapping[str, Any]) -> bool:
    """Whether this call would open a run. It needs no harness, store or event loop."""
    policy = tool_policy(declare(name, options), settings)
    if policy.tool.has_policy_functions:
        return True
    if policy.exempt(current.get().tool_call_count):
        return False
    return judge(propose(policy.tool, args, current.get()), policy).governed


def _command_line(call: ProposedCall, policy: ToolPolicy) -> "Classification | None":
    """The parsed command line of a shell tool, or of any tool that a rule takes for one."""
    tool, values = call.tool, call.arguments.values
    globs = [rule.tool for _, rule in policy.rules if rule.command]
    named = tool.name.casefold() in map(str.casefold, globs)
    is_shell = "shell" in policy.categories or named or (globs and "command" in values)
    return command_line(call) if is_shell else None


def _too_many_checks(count: int, policy: ToolPolicy) -> Refusal | None:
    most = policy.settings.plan_execute_verify.max_verification_steps
    if count <= most:
        return None
    why = f"It has {count} checks, and maxVerificationSteps is {most}. Raise it, or drop some."
    return Refusal("too_many_checks", why, "maxVerificationSteps")


def _refusal_of_a_step(steps: Sequence[Judgement]) -> Refusal | None:
    for position, step in enumerate(steps, 1):
        if found := step.refusal:
            return Refusal(found.code, _of_step(position, step, found.reason), found.setting)
    return None


def _of_step(position: int, step: Judgement, text: str) -> str:
    return f"Step {position} ({step.call.tool.name}): {text}"
