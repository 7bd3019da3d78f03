"""Says in words what a receipt's records hold. It reads only the fields of receipt version 1."""

import msgspec

from pev.evidence.proofs.receipts import Records
from pev.evidence.records.caveats import word_caveat

_DECISIONS = {
    ("approved", "tool_approval"): "Approved by {by}",
    ("approved", "approval_grant_consumed"): "Approved by a standing grant of {by}",
    ("approved", "harness_contract"): "Allowed by a rule, with no person's approval,",
    ("approved", "evidence_review"): "Found to have succeeded by {by}",
    ("rejected", "tool_approval"): "Rejected by {by}",
    ("rejected", "harness_contract"): "Refused by policy",
    ("rejected", "evidence_review"): "Found to have failed by {by}",
    ("expired", "approval_timeout"): "The request expired",
    ("revoked", "manual"): "Cancelled by {by}",
}
_RAN = {
    "yes": "The tool ran.",
    "no": "The tool did not run.",
    "unknown": "The tool was started, and its outcome is not known.",
}


class _Fields(msgspec.Struct, frozen=True, rename="camel"):
    pass


class _Outcome(_Fields, frozen=True):
    error: str | None = None
    exit_code: int | None = None


class _Verification(_Fields, frozen=True):
    status: str
    effect_checked: bool


class _Undo(_Fields, frozen=True):
    completed_at_utc: str | None = None


class RunFacts(_Fields, frozen=True):
    id: str
    tool_name: str
    goal: str
    status: str
    updated_at_utc: str
    tool_ran: str
    approval_required: bool
    harness_contract_id: str
    evidence_bundle_id: str | None = None
    kind: str = "call"
    plan_id: str | None = None
    approved: bool = False
    prompt: str | None = None
    outcome: _Outcome | None = None
    verification: _Verification | None = None
    undo: _Undo | None = None
    pruned_at_utc: str | None = None


class DecisionFacts(_Fields, frozen=True):
    id: str
    decision: str
    source: str
    created_at_utc: str
    run_id: str | None = None
    grant_id: str | None = None
    decided_by: str | None = None
    revoked_by: str | None = None
    revoked_at_utc: str | None = None


def summarize(run_id: str, records: Records) -> list[str]:
    """Raises `msgspec.ValidationError` if a record lacks what it should have."""
    runs = {run.id: run for run in msgspec.convert(records.runs, list[RunFacts])}
    run = runs[run_id]
    decisions = [d for d in msgspec.convert(records.ledger, list[DecisionFacts]) if d.run_id]
    what = (
        "a plan; each step has its own receipt"
        if run.kind == "plan"
        else f"a call of {run.tool_name}"
    )
    lines = [f"Run {run.id} is {what}."]
    if run.pruned_at_utc:
        lines.append(f"Its content was pruned at {run.pruned_at_utc}.")
    else:
        lines.append(f"Its goal: {run.goal}")
    if run.plan_id:
        lines.append(f"It is a step of the plan {run.plan_id}.")
    for entry in decisions:
        whose = "" if entry.run_id == run.id else "The plan: "
        lines.append(whose + _decision(entry, runs.get(entry.run_id or "")))
    if run.prompt is not None:
        lines.append(f"Approval was left to the host ({run.prompt}), and who gave it is not known.")
    elif not run.approved and all(entry.run_id != run.id for entry in decisions):
        asked = any(one.approval_required for one in runs.values())
        lines.append("Nobody has approved it." if asked else "It needed no approval.")
    if run.kind != "plan":
        lines.append(_RAN.get(run.tool_ran, _RAN["unknown"]))
    unchecked = False
    if run.outcome is not None and run.outcome.error is not None:
        lines.append("A step failed." if run.kind == "plan" else "The tool reported an error.")
    elif run.verification and run.verification.effect_checked:
        lines.append(f"Its effect was checked. Verification: {run.verification.status}.")
    else:
        unchecked = run.outcome is not None
    code = run.outcome.exit_code if run.outcome else None
    lines += filter(None, [word_caveat(code, unchecked=unchecked)])
    return [*lines, f"Its status is {run.status}, as of {run.updated_at_utc}."]


def _decision(entry: DecisionFacts, run: RunFacts | None) -> str:
    words = _DECISIONS.get((entry.decision, entry.source), "Marked {decision} by {by}")
    # The ledger has one word for a cancellation and for an undo.
    undone_at = run.undo.completed_at_utc if run and run.undo else None
    if (entry.decision, entry.created_at_utc) == ("revoked", undone_at):
        words = "Undone by {by}"
    line = f"{words.format(by=entry.decided_by, decision=entry.decision)} at {entry.created_at_utc}"
    if entry.revoked_at_utc:
        line += f", and revoked by {entry.revoked_by} at {entry.revoked_at_utc}"
    return f"{line}."
