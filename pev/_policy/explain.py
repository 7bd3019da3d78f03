"""Says what policy makes of a call, and which setting decides it."""

from typing import Any

from pev._policy import confined
from pev._policy.judgement import GATE, Judgement, Reason
from pev._policy.selectors import name_matches
from pev._policy.tool_policy import ToolPolicy
from pev._tools.declaration import Tool
from pev.evidence.records.approvals import Quorum
from pev.evidence.records.base import Record, Risk
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import PolicyOutcome
from pev.verifiers.builtin import contract_gaps
from pev.verifiers.effect import EffectCheck


class Explanation(Record, frozen=True, kw_only=True):
    """`ungoverned` just calls the tool; `run` makes that a verified run; `ask` waits first."""

    tool_name: str
    outcome: PolicyOutcome
    risk: Risk
    decided_by: str
    """The setting, keyword or grant that settles the outcome."""
    reasons: list[Reason]
    shell: Any = None
    """For a shell tool, the `pev.shell.Classification` of its command line."""
    advice: str | None = None
    """For the tool's author: what its contract lacks."""
    quorum: Quorum | None = None
    """With `ask`: who must agree, unless any one person may."""


def explain_while_off(policy: ToolPolicy) -> Explanation:
    reason = Reason(setting="executionMode", text="PEV is off, so the tool is just called.")
    return Explanation(
        tool_name=policy.tool.name,
        outcome="ungoverned",
        risk=policy.least_risk,
        decided_by=reason.setting,
        reasons=[reason],
    )


def explanation_of(judgement: Judgement, declared: Tool, grant: LedgerEntry | None) -> Explanation:
    """`declared` is the tool as its code declares it, before the settings add to that."""
    count = judgement.call.context.tool_call_count
    triggers = judgement.policy.triggers(judgement.risk, count, judgement.only_reads)
    matched = f"It matches {', '.join(triggers)}." if triggers else "It matches no trigger."
    reasons = [_risk(judgement, declared), Reason(setting="contractRequiredFor", text=matched)]
    outcome: PolicyOutcome = "ungoverned"
    if judgement.governed:
        outcome, last = _decision(judgement, grant)
        reasons.append(last)
    return Explanation(
        tool_name=declared.name,
        outcome=outcome,
        risk=judgement.risk,
        decided_by=reasons[-1].setting,
        reasons=reasons,
        shell=judgement.line,
        quorum=judgement.quorum if outcome == "ask" else None,
        advice=_advice(judgement) if judgement.governed else None,
    )


def _advice(judgement: Judgement) -> str | None:
    tool = judgement.call.tool
    return contract_gaps(
        criteria=bool(tool.success_criteria),
        checks=any(not isinstance(c, EffectCheck) or c.looks_at_world for c in tool.verify),
        way_back=judgement.has_way_back or judgement.only_reads,
    )


def _risk(judgement: Judgement, declared: Tool) -> Reason:
    globs = judgement.policy.settings.tools
    sources = [f"tools.{glob}" for glob in globs if name_matches(declared.name, glob)]
    if declared != Tool(declared.name, var_keyword=declared.var_keyword):
        sources.append("the tool's declaration")
    if judgement.call.tool.command:
        sources.append("its command line")
    kind = "only reads" if judgement.only_reads else "can write"
    if confined.TRIGGER in judgement.triggers:
        kind = "is confined and captured"
    return Reason(
        setting=", ".join(sources) or "the default for an undeclared tool",
        text=f"Its risk is {judgement.risk}, and it {kind}.",
    )


def _decision(judgement: Judgement, grant: LedgerEntry | None) -> tuple[PolicyOutcome, Reason]:
    if refusal := judgement.refusal:
        return "deny", Reason(setting=refusal.setting, text=refusal.reason)
    if grant is not None:
        text = f"It needs approval, and a grant of {grant.decided_by} gives that."
        return "run", Reason(setting=f"grant {grant.id}", text=text)
    if judgement.asks:
        setting = next((why.setting for why in judgement.asks if why.setting != GATE), GATE)
        return "ask", Reason(setting=setting, text=judgement.approval_reason)
    text = f"A call of {judgement.risk} risk needs no approval."
    return "run", judgement.waiver or Reason(setting="requireApprovalForRisk", text=text)
