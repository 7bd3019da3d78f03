"""Says in a few words what a record shows."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from pev.evidence.records.bundles import UNCHECKED_EFFECT, Check, RiskNote, UntestedArea
from pev.evidence.records.contracts import Assumption
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import INTERRUPTIONS, RUNNING, Run, has_empty_undo
from pev.evidence.text import count

OWN_CHECK_KINDS = ("builtin", "tool_check", "result_check", "host_verifier", "plan_step", "undo")
"""The kinds of check that pev itself puts in a run's bundle."""

Decision = tuple[str, str | None, str | None, datetime]
"""What was decided, by whom, why and when."""

_FAILING = re.compile(r"\W*(FAIL|FAILED|ERROR|not ok)\b")

_APPROVED = "Approved"
_ACTIONS = {
    ("approved", "tool_approval"): _APPROVED,
    ("approved", "approval_grant_consumed"): "Approved under a grant",
    ("approved", "harness_contract"): "Allowed",
    ("approved", "evidence_review"): "Found to have succeeded",
    ("rejected", "tool_approval"): "Rejected",
    ("rejected", "harness_contract"): "Refused",
    ("rejected", "evidence_review"): "Found to have failed",
    ("expired", "approval_timeout"): "Expired",
    ("revoked", "manual"): "Cancelled",
}


def decisions(run: Run, ledger: Sequence[LedgerEntry]) -> Iterator[Decision]:
    if run.edit is not None:
        yield "Edited", run.edit.by, str(run.edit), run.started_at_utc
    for entry in ledger:
        by = None if entry.decision == "expired" else entry.decided_by
        reason = None if by == run.prompt and by else entry.decision_reason  # a prompt gives none
        yield _action(run, entry), by, reason, entry.created_at_utc
        if entry.revoked_at_utc is not None:
            yield "Revoked", entry.revoked_by, entry.revocation_reason, entry.revoked_at_utc


def _action(run: Run, entry: LedgerEntry) -> str:
    # The ledger has one word for a cancellation and for an undo, and one for any vote.
    undone_at = run.undo.completed_at_utc if run.undo else None
    if (entry.decision, entry.created_at_utc) == ("revoked", undone_at):
        return "Undone"
    action = _ACTIONS.get((entry.decision, entry.source), f"Marked {entry.decision}")
    if action == _APPROVED and run.votes and (len(run.votes) > 1 or not run.approved):
        return "Voted for"
    return "Replaced" if run.replaced_by and entry.decision == "revoked" else action


def would(run: Run) -> str:
    verb = "been refused" if run.would == "deny" else "needed approval"
    return f"It would have {verb}. {run.would_reason or ''}".rstrip()


def why_open(run: Run) -> str | None:
    """None if nothing more is to happen to the run. It holds no text of any user's."""
    if run.status in ("planned", "awaiting_approval"):
        return "It is approved, and has not started." if run.approved else "It awaits approval."
    if run.status in RUNNING or run.still_running:
        return "It is still running."
    if run.is_being_undone:
        return "It is being undone."
    if run.status == "escalated" and run.reason_code != "verification_off":
        if run.reason_code == "undo_broke_off":
            return "Its undo broke off."
        cause = INTERRUPTIONS.get(run.reason_code) if run.reason_code else None
        return cause or "It is escalated, and awaits a person."
    return "It may have had its effect, and awaits a person." if run.unresolved else None


def why_failed(run: Run) -> str | None:
    if run.outcome is not None and run.outcome.error is not None:
        return run.outcome.error
    if run.resolution == "failed":
        return run.reason
    return run.verification.summary if run.verification else None


def left_by_undo(run: Run) -> list[str]:
    """What a call that was rolled back did, or may have done, that still stands."""
    return run.snapshot.notes if run.snapshot and run.status == "rolled_back" else []


def check_name(check: Check) -> str:
    """Its command says more than a name that is only its id."""
    is_named = check.name and not check.id.startswith(check.name)
    return check.name if is_named else check.command or check.name or check.id


def finding(check: Check) -> str:
    """For a command that failed, the lines that name its failing tests, or else its last line."""
    lines = [line.strip() for line in (check.details or "").splitlines() if line.strip()]
    if not (check.kind == "tool_check" and check.command and check.exit_code and lines):
        return check.summary
    named = [line for line in lines if _FAILING.match(line)]
    return check.summary if check.status == "passed" else "; ".join(named or lines[-1:])


def risk(note: RiskNote) -> str:
    level = "" if note.risk_level == "unknown" else f" ({note.risk_level})"
    mitigation = f" Mitigation: {note.mitigation}" if note.mitigation else ""
    accepted = f" Accepted{f' by {note.accepted_by}' if note.accepted_by else ''}."
    return f"{note.description}{level}{mitigation}{accepted if note.accepted else ''}"


def assumption(note: Assumption) -> str:
    return f"{note.text} (said to be verified)" if note.verified else note.text


def untested(area: UntestedArea) -> str | None:
    if area.description == UNCHECKED_EFFECT:
        return None  # a report counts those
    return f"{area.description} ({area.reason})" if area.reason else area.description


def is_undone(run: Run) -> bool:
    """Or, after a dry run, whether it would be."""
    return run.undo is not None and run.undo.status in ("planned", "completed")


def session_undone(runs: Sequence[Run], *, dry_run: bool) -> str:
    """What came of `rollback_session`."""
    done, unchanged = ("Would undo", " Nothing was changed.") if dry_run else ("Undid", "")
    undone = [run for run in runs if is_undone(run)]
    left = len(runs) - len(undone)
    stays = f" {count(left, 'run')} cannot be undone." if left else ""
    empty = sum(map(has_empty_undo, undone))
    bare = f" For {count(empty, 'run')} there is nothing to put back." if empty else ""
    return f"{done} {count(len(undone), 'run')}.{bare}{stays}{unchanged}"
