"""The steps of a run up to the start of its tool. Each edits a dossier, and does no I/O."""

from datetime import timedelta

from pev._calls.request import Refusal
from pev._run.dossier import Dossier
from pev._run.drafting import cannot_be_undone
from pev._run.process import host_name
from pev.errors import InvalidTransition
from pev.evidence.records.bundles import Review
from pev.evidence.records.files import Snapshot
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import Lease, Run
from pev.evidence.values import record_text, summarize

POLICY = "policy"


def ask(dossier: Dossier, seconds: float, lease: Lease | None) -> None:
    dossier.move(
        "ask",
        decision="require_approval",
        expires_at_utc=dossier.now + timedelta(seconds=seconds),
        lease=lease,
        unheard=True,
    )
    dossier.log("requested")


def waive(dossier: Dossier, rule: str) -> None:
    dossier.decide("approved", "harness_contract", POLICY, record_text(rule))


def use_grant(dossier: Dossier, grant: LedgerEntry) -> None:
    """Only in the commit that also starts the tool, so that no use can follow a revocation."""
    by, reason = grant.decided_by or POLICY, f"Covered by grant {grant.id}."
    dossier.update(approved=True, decided_by=by, reason=reason)
    dossier.decide("approved", "approval_grant_consumed", by, reason, grant_id=grant.id)
    dossier.note("approval", f"Approved by a grant of {by}", reason, status="approved")
    dossier.relied_on.append(grant)


def attach(dossier: Dossier, lease: Lease) -> None:
    """A caller takes to waiting on a request that was parked, or held by another."""
    dossier.update(lease=lease)
    dossier.log("attached")


def approve(dossier: Dossier, by: str, reason: str | None, seconds: float) -> None:
    _require_undecided(dossier.run)
    expires = dossier.now + timedelta(seconds=seconds)
    dossier.update(
        approved=True, decision="proceed", decided_by=by, reason=reason, expires_at_utc=expires
    )
    dossier.decide("approved", "tool_approval", by, reason, expires_at_utc=expires)
    _note_review(dossier, "approved", by, reason)


def reject(dossier: Dossier, by: str, reason: str | None) -> None:
    _require_undecided(dossier.run)
    dossier.move(
        "reject", decision="reject", reason_code="rejected_by_person", decided_by=by, reason=reason
    )
    dossier.decide("rejected", "tool_approval", by, reason)
    _note_review(dossier, "rejected", by, reason)


def refuse(dossier: Dossier, refusal: Refusal) -> None:
    """Policy or the gate itself says no, whatever a person has said."""
    reason = record_text(refusal.reason)
    dossier.move(
        "reject", decision="reject", reason_code=refusal.code, decided_by=POLICY, reason=reason
    )
    dossier.decide("rejected", "harness_contract", POLICY, reason)
    dossier.note("approval", "Refused by the gate", reason, status=refusal.code)
    dossier.log("rejected", POLICY)


def expire(dossier: Dossier) -> None:
    run = dossier.run
    reason = (
        "It was approved, but not used in time." if run.approved else "Nobody answered in time."
    )
    if run.lease is not None and run.lease.asks_approver and not run.approved:
        dossier.warn("Gate error: the host's approver gave no answer before the request expired.")
    dossier.move("reject", decision="reject", reason_code="expired", decided_by=None, reason=reason)
    dossier.decide("expired", "approval_timeout", "timeout", reason)
    dossier.note("approval", "The request expired", reason, status="expired")
    dossier.log("expired")


def use_plan(dossier: Dossier, plan: Run) -> None:
    dossier.update(approval_required=True, approved=True, decided_by=plan.decided_by)
    dossier.note(
        "approval", f"Approved by {plan.decided_by}", f"With plan {plan.id}.", status="approved"
    )


def accept_prompt(dossier: Dossier, prompt: str) -> None:
    """The host ran the tool, so the person whom it asked has said yes."""
    reason = f"{prompt} decided."
    dossier.update(approved=True, decided_by=prompt, reason=reason)
    dossier.decide("approved", "tool_approval", prompt, reason)
    _note_review(dossier, "approved", prompt, reason)


def start(dossier: Dossier, lease: Lease, snapshot: Snapshot | None) -> None:
    dossier.move(
        "start",
        decision="proceed",
        lease=lease,
        tool_ran="unknown",
        tool_started_at_utc=dossier.now,
        host=host_name(),
        unheard=False,
        snapshot=snapshot,
    )
    if snapshot is not None and snapshot.problem is not None:
        dossier.update(undoable=False)
        dossier.warn(cannot_be_undone(snapshot.problem))
    run = dossier.run
    dossier.note(
        "tool_call",
        f"Called {run.tool_name}",
        tool_name=run.tool_name,
        tool_call_id=run.call_id,
        status="started",
        input_summary=summarize(run.arguments),
    )
    dossier.log("started")


def hear(dossier: Dossier) -> None:
    """A caller has been told how its request ended, so the next such call is a new one."""
    dossier.update(unheard=False, lease=None)
    dossier.log("heard")


def is_undecided(run: Run) -> bool:
    return run.status == "awaiting_approval" and not run.approved


def _require_undecided(run: Run) -> None:
    if is_undecided(run):
        return
    if run.reason_code == "expired":
        raise InvalidTransition(f"Run {run.id} has expired. The agent must make the call again.")
    if run.approved and run.status == "awaiting_approval":
        raise InvalidTransition(
            f"Run {run.id} was already approved by {run.decided_by}. To stop it, cancel it."
        )
    raise InvalidTransition(f"Run {run.id} is {run.status}, and no longer awaits a decision.")


def _note_review(dossier: Dossier, decision: str, by: str, reason: str | None) -> None:
    dossier.note("approval", f"{decision.capitalize()} by {by}", reason or "", status=decision)
    review = Review(reviewer=by, decision=decision, notes=reason, reviewed_at_utc=dossier.now)
    dossier.add_evidence(human_reviews=[review])
    dossier.log(decision, by)
