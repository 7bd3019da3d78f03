"""Says what policy makes of a call, and which setting decides it."""

from typing import Any, Literal

from msgspec.structs import replace

from pev._calls.policy import Profile
from pev._calls.request import Request
from pev._calls.rules import name_matches
from pev._calls.tool import Tool
from pev.evidence.records.base import Record, Risk
from pev.evidence.records.ledger import LedgerEntry

Verdict = Literal["ungoverned", "run", "ask", "deny"]


class Reason(Record, frozen=True, kw_only=True):
    setting: str
    text: str


class Explanation(Record, frozen=True, kw_only=True):
    """`ungoverned` just calls the tool; `run` makes that a verified run; `ask` waits first."""

    tool_name: str
    outcome: Verdict
    risk: Risk
    decided_by: str
    """The setting, keyword or grant that settles the outcome."""
    reasons: list[Reason]
    shell: Any = None
    """For a shell tool, the `pev.shell.Classification` of its command line."""


def while_off(profile: Profile) -> Explanation:
    reason = Reason(setting="executionMode", text="PEV is off, so the tool is just called.")
    return _explanation(profile.tool, "ungoverned", profile.least_risk, [reason])


def of(request: Request, declared: Tool, grant: LedgerEntry | None) -> Explanation:
    reasons = [_risk_reason(request, declared)]
    triggers = request.profile.triggers(
        request.risk, request.context.tool_call_count, request.only_reads
    )
    matched = f"It matches {', '.join(triggers)}." if triggers else "It matches no trigger."
    reasons.append(Reason(setting="contractRequiredFor", text=matched))
    outcome: Verdict = "ungoverned"
    if request.governed:
        outcome, last = _decision(request, grant)
        reasons.append(last)
    return replace(_explanation(request.tool, outcome, request.risk, reasons), shell=request.line)


def _explanation(tool: Tool, outcome: Verdict, risk: Risk, reasons: list[Reason]) -> Explanation:
    return Explanation(
        tool_name=tool.name,
        outcome=outcome,
        risk=risk,
        decided_by=reasons[-1].setting,
        reasons=reasons,
    )


def _risk_reason(request: Request, declared: Tool) -> Reason:
    entries = [
        f"tools.{glob}"
        for glob in request.profile.settings.tools
        if name_matches(declared.name, glob)
    ]
    sources = entries + ["the tool's declaration"] * (declared != Tool(declared.name))
    sources += ["its command line"] * bool(request.tool.command)
    kind = "only reads" if request.only_reads else "can write"
    return Reason(
        setting=", ".join(sources) or "the default for an undeclared tool",
        text=f"Its risk is {request.risk}, and it {kind}.",
    )


def _decision(request: Request, grant: LedgerEntry | None) -> tuple[Verdict, Reason]:
    found = request.matching_rule()
    rule, effect = (f"rules[{found[0]}]", found[1].effect) if found else ("", None)
    if refusal := request.refusal:
        setting = {"denied_by_rule": rule, "too_many_checks": "maxVerificationSteps"}
        return "deny", Reason(setting=setting.get(refusal.code, refusal.code), text=refusal.reason)
    if grant is not None:
        text = f"It needs approval, and a grant of {grant.decided_by} gives that."
        return "run", Reason(setting=f"grant {grant.id}", text=text)
    if request.asks:
        causes = {
            rule: effect == "ask",
            "requiresApproval": request.tool.requires_approval,
            "requireApprovalForRisk": request.profile.asks_at(request.risk) and not request.waiver,
        }
        cause = next((name for name, holds in causes.items() if holds), "the gate")
        return "ask", Reason(setting=cause, text=" ".join(request.asks))
    if request.waiver:
        return "run", Reason(setting=rule, text=request.waiver)
    text = f"A call of {request.risk} risk needs no approval."
    return "run", Reason(setting="requireApprovalForRisk", text=text)
