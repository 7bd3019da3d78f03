"""Says in words what a receipt's records hold. It reads only the fields that it names."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from pev.evidence.proofs.receipts import Records, Scope
from pev.evidence.records.approvals import Edit, Quorum, in_words
from pev.evidence.records.caveats import word_caveat
from pev.evidence.text import count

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
_OBSERVED = "It was only observed, so nothing was enforced."
_WOULD = {"ask": " It would have needed approval.", "deny": " It would have been refused."}
_ERRORS = {
    "call": "The tool reported an error.",
    "plan": "A step failed.",
    "task": "Its work ended in an error.",
}
_RAN = {
    "yes": "The tool ran.",
    "no": "The tool did not run.",
    "found": "The tool did not report. Its outcome was reconciled: the call had its effect.",
    "not_done": "The tool did not report. Its outcome was reconciled: the call had no effect.",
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
    task_id: str | None = None
    member_count: int = 0
    source_session_id: str | None = None
    approved: bool = False
    observed: bool = False
    would: str | None = None
    prompt: str | None = None
    outcome: _Outcome | None = None
    verification: _Verification | None = None
    undo: _Undo | None = None
    pruned_at_utc: str | None = None
    quorum: Quorum | None = None
    edit: Edit | None = None
    replaced_by: str | None = None
    reconciled: str | None = None
    expires_at_utc: str | None = None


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


class _Check(_Fields, frozen=True):
    name: str
    status: str
    exit_code: int | None = None


class _Bundle(_Fields, frozen=True):
    id: str
    title: str
    confidence: str
    checks: list[_Check]
    run_id: str | None = None


def summarize_scope(scope: Scope, records: Records) -> list[str]:
    """Raises `msgspec.ValidationError` if a record lacks what it should have."""
    runs = msgspec.convert(records.runs, list[RunFacts])
    calls = [run for run in runs if run.kind == "call"]
    lines = [f"The session {scope.id}."] if scope.kind == "session" else []
    if scope.kind in ("task", "plan"):
        lines += summarize(scope.id, records)
    if scope.kind != "bundle":
        statuses = Counter(run.status for run in calls).most_common()
        listed = ", ".join(f"{number:,} {status}" for status, number in statuses)
        lines.append(f"It holds {count(len(calls), 'call')}{listed and f': {listed}'}.")
    lines += [_in_brief(run) for run in runs if run.id != scope.id]
    for bundle in msgspec.convert(records.bundles, list[_Bundle]):
        if bundle.run_id is None:
            lines.append(f"Bundle {bundle.id} was made by hand: {bundle.title}")
            lines += [
                f"Its maker says that the check {check.name} is {check.status}"
                + (f", with exit code {check.exit_code}." if check.exit_code is not None else ".")
                for check in bundle.checks
            ]
            lines.append(f"Its confidence is {bundle.confidence}.")
    return lines


def _in_brief(run: RunFacts) -> str:
    what = f"a call of {run.tool_name}" if run.kind == "call" else f"a {run.kind}"
    checked = run.verification is not None and run.verification.effect_checked
    code = run.outcome.exit_code if run.outcome else None
    caveat = word_caveat(code, unchecked=run.status == "verified" and not checked)
    parts = (f"Run {run.id}, {what}, is {run.status}.", caveat, _OBSERVED * run.observed)
    return " ".join(filter(None, parts))


def summarize(run_id: str, records: Records) -> list[str]:
    """Raises `msgspec.ValidationError` if a record lacks what it should have."""
    runs = {run.id: run for run in msgspec.convert(records.runs, list[RunFacts])}
    run = runs[run_id]
    entries = msgspec.convert(records.ledger, list[DecisionFacts])
    decisions = [
        entry for entry in entries if entry.run_id and entry.run_id in (run.id, run.plan_id)
    ]
    what = f"a call of {run.tool_name}" if run.kind == "call" else f"a {run.kind}"
    if run.kind == "plan" and len(runs) == 1:
        what += "; each step has its own receipt"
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
    if run.quorum is not None:
        but = f", but not from {' or '.join(run.quorum.excluded)}" * bool(run.quorum.excluded)
        missing = run.quorum.missing(approvers_of(run, decisions))
        state = f"It lacks {in_words(missing)}." if missing else "That quorum was met."
        lines.append(f"It needed {in_words(run.quorum.groups)}{but}. {state}")
    if run.edit is not None:
        changed = str(run.edit) if run.edit.after else f"{run.edit.by} changed its arguments."
        lines.append(f"It stands in for run {run.edit.run_id}. {changed}")
    if run.replaced_by is not None:
        lines.append(f"Run {run.replaced_by} took its place, with changed arguments.")
    if run.observed:
        lines.append(_OBSERVED + _WOULD.get(run.would or "", ""))
    elif run.prompt is not None:
        lines.append(f"Approval was left to the host ({run.prompt}), and who gave it is not known.")
    elif not run.approved and all(entry.run_id != run.id for entry in decisions):
        asked = any(
            one.approval_required for one in runs.values() if one.id in (run.id, run.plan_id)
        )
        lines.append("Nobody has approved it." if asked else "It needed no approval.")
    if run.kind == "call":
        lines.append(_RAN.get(run.reconciled or run.tool_ran, _RAN["unknown"]))
    unchecked = False
    if run.outcome is not None and run.outcome.error is not None:
        lines.append(_ERRORS.get(run.kind, _ERRORS["call"]))
    elif run.verification and run.verification.effect_checked:
        lines.append(f"Its effect was checked. Verification: {run.verification.status}.")
    elif run.kind == "task":
        lines.append("No check has looked at its result.")
    else:
        unchecked = run.outcome is not None
    code = run.outcome.exit_code if run.outcome else None
    lines += filter(None, [word_caveat(code, unchecked=unchecked)])
    return [*lines, f"Its status is {run.status}, as of {run.updated_at_utc}."]


def approvers_of(run: RunFacts, decisions: Iterable[DecisionFacts]) -> list[str]:
    """Those who approved it. A step that never had to ask has no expiry, and shares its plan's."""
    requests = (run.id, run.plan_id) if run.plan_id and run.expires_at_utc is None else (run.id,)
    return [
        entry.decided_by or ""
        for entry in decisions
        if entry.run_id in requests and entry.decision == "approved"
        if entry.source in ("tool_approval", "approval_grant_consumed")
    ]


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
