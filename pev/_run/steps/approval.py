"""The steps that open a request for approval, and those that answer it."""

from datetime import timedelta

from pev._policy.proposal import Refusal
from pev._run.records import RunRecords
from pev.evidence.records.approvals import Vote, is_met
from pev.evidence.records.bundles import Review
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import Lease, Run
from pev.evidence.values import record_text

POLICY = "policy"


def ask(records: RunRecords, seconds: float, lease: Lease | None) -> None:
    expires = records.now + timedelta(seconds=seconds)
    records.send("ask", decision="require_approval", expires_at_utc=expires, lease=lease)
    records.journal("requested")


def attach(records: RunRecords, lease: Lease) -> None:
    """A caller starts to wait on a request that was parked, or held by another caller."""
    records.update(lease=lease)
    records.journal("attached")


def approve(records: RunRecords, by: str, reason: str | None, seconds: float) -> None:
    """One vote. The one that completes the quorum approves the run, for `seconds`."""
    vote = Vote(by=by, at_utc=records.now, reason=reason)
    records.send("vote", votes=[*records.run.votes, vote])
    if is_met(records.run.quorum, records.run.approvers):
        expires = records.now + timedelta(seconds=seconds)
        records.send(
            "approve", decision="proceed", decided_by=by, reason=reason, expires_at_utc=expires
        )
        records.add_decision("approved", "tool_approval", by, reason, expires_at_utc=expires)
    else:
        records.add_decision("approved", "tool_approval", by, reason, action_type="vote")
    _add_review(records, "approved", by, reason)
    records.journal("approved" if records.run.approved else "voted", by)


def approve_by_grant(records: RunRecords, grant: LedgerEntry) -> None:
    """Only in the commit that also starts the tool, so that no use can follow a revocation."""
    by, reason = grant.decided_by or POLICY, f"Covered by grant {grant.id}."
    records.send("approve", decided_by=by, reason=reason)
    records.add_decision("approved", "approval_grant_consumed", by, reason, grant_id=grant.id)
    records.add_item("approval", f"Approved by a grant of {by}", reason, status="approved")
    records.preconditions.append(grant)


def approve_by_plan(records: RunRecords, plan: Run) -> None:
    records.send("approve", approval_required=True, decided_by=plan.decided_by, votes=plan.votes)
    title = f"Approved by {', '.join(plan.approvers)}"
    records.add_item("approval", title, f"With plan {plan.id}.", status="approved")


def approve_by_prompt(records: RunRecords, prompt: str) -> None:
    """The host ran the tool, so the person whom it asked has said yes."""
    reason = f"{prompt} decided."
    records.send("approve", decided_by=prompt, reason=reason)
    records.add_decision("approved", "tool_approval", prompt, reason)
    _add_review(records, "approved", prompt, reason)


def waive(records: RunRecords, rule: str) -> None:
    records.add_decision("approved", "harness_contract", POLICY, record_text(rule))


def decline(records: RunRecords, by: str, reason: str | None) -> None:
    records.send(
        "decline", decision="reject", reason_code="rejected_by_person", decided_by=by, reason=reason
    )
    records.add_decision("rejected", "tool_approval", by, reason)
    _add_review(records, "rejected", by, reason)


def refuse(records: RunRecords, refusal: Refusal) -> None:
    """Policy or the gate itself says no, whatever a person has said."""
    reason = record_text(refusal.reason)
    records.send(
        "reject", decision="reject", reason_code=refusal.code, decided_by=POLICY, reason=reason
    )
    records.add_decision("rejected", "harness_contract", POLICY, reason)
    records.add_item("approval", "Refused by the gate", reason, status=refusal.code)
    records.journal("rejected", POLICY)


def expire_if_due(records: RunRecords) -> None:
    run = records.run
    is_due = run.expires_at_utc is not None and run.expires_at_utc <= records.now
    if run.status != "awaiting_approval" or not is_due:
        return
    reason = (
        "It was approved, but not used in time." if run.approved else "Nobody answered in time."
    )
    if run.lease is not None and run.lease.asks_approver and not run.approved:
        records.warn("Gate error: the host's approver gave no answer before the request expired.")
    records.send("reject", decision="reject", reason_code="expired", decided_by=None, reason=reason)
    records.add_decision("expired", "approval_timeout", "timeout", reason)
    records.add_item("approval", "The request expired", reason, status="expired")
    records.journal("expired")


def acknowledge(records: RunRecords, retry_key: str | None = None) -> None:
    """A caller has been told how its request ended, so the next such call is a new one."""
    lease = records.run.lease if records.run.is_being_undone else None
    records.send("acknowledge", lease=lease, retry_key=retry_key)
    records.journal("heard")


def note_settled(records: RunRecords, earlier: Run) -> None:
    """Tell the approver of a repeated call what has become of the run that it repeats."""
    run = records.run
    how = f"resolved as {earlier.resolution} by {earlier.resolved_by}"
    how = how if earlier.resolution else earlier.status.replace("_", " ")
    news = f"Run {earlier.id} is no longer in doubt: it has since been {how}."
    if run.status == "awaiting_approval" and news not in run.warnings:
        records.update(approval_reason=f"{run.approval_reason} {news}")
        records.warn(news)
        records.journal("annotated")


def _add_review(records: RunRecords, decision: str, by: str, reason: str | None) -> None:
    records.add_item("approval", f"{decision.capitalize()} by {by}", reason or "", status=decision)
    review = Review(reviewer=by, decision=decision, notes=reason, reviewed_at_utc=records.now)
    records.add_evidence(human_reviews=[review])
    records.journal(decision, by)
