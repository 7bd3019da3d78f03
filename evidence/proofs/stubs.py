"""What is left of a record once its run is pruned.

The fields that stay are listed, so that one added later goes unless someone decides otherwise.
They say who decided what and when, and are all that keeps the call from running again.
"""

from datetime import datetime
from typing import Any, TypeVar

from msgspec.structs import replace

from pev.evidence.records.approvals import Approvers, Edit, Quorum, Vote
from pev.evidence.records.base import Record, Stored
from pev.evidence.records.bundles import Bundle
from pev.evidence.records.contracts import Action, Contract
from pev.evidence.records.files import Undo
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import Outcome, Run, Verification
from pev.evidence.store.tables import TABLES

R = TypeVar("R", bound=Record)

GONE = "(pruned)"

_WHO = "source_session_id actor_id channel_id sender_id"
_KEPT: dict[type[Record], str] = {
    Run: f"""{_WHO} kind position decision approval_required approved prompt decided_by reason_code
        started_at_utc tool_started_at_utc completed_at_utc call_id argument_digest call_key attempt
        previous_run_id read_only tool_ran resolution outcome verification undo expires_at_utc
        quorum votes replaced_by edit idempotency_key retry_key reconciled
        observed would earlier_verifications resolved_by parent_run_id member_count""",
    Quorum: "groups excluded",
    Approvers: "count names",
    Vote: "by at_utc",
    Edit: "run_id by",
    Outcome: "exit_code duration_ms completed_at_utc",
    Verification: "status effect_checked started_at_utc completed_at_utc",
    Undo: "status by function started_at_utc completed_at_utc",
    Contract: """run_id tags created_at_utc approved_at_utc completed_at_utc approval_required
        planned_actions""",
    Action: "id tool_name action_type risk_level requires_approval status",
    Bundle: f"{_WHO} run_id tags created_at_utc tool_call_id",
    LedgerEntry: """tags created_at_utc source argument_digest scope_key harness_contract_id
        evidence_bundle_id approval_id sender_id claimed_decided_by expires_at_utc revoked_at_utc
        revoked_by""",
}
_LABELS = ("goal", "title", "summary", "action_summary")


def stub(record: Stored, now: datetime) -> Stored:
    """The record's next revision."""
    columns = {name: getattr(record, name) for name in ("id", *TABLES[type(record)].copied)}
    pruned: dict[str, Any] = {"pruned_at_utc": now} if isinstance(record, Run) else {}
    return _emptied(record, **columns, **pruned, revision=record.revision + 1, updated_at_utc=now)


def _emptied(record: R, **fields: Any) -> R:
    kind = type(record)
    fields.update({name: GONE for name in _LABELS if name in kind.__struct_fields__})
    fields.update({name: _kept(getattr(record, name)) for name in _KEPT[kind].split()})
    emptied = kind(**fields)
    if isinstance(record, Outcome) and record.error is not None:
        return replace(emptied, error=GONE)
    return emptied


def _kept(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_kept, value))
    return _emptied(value) if isinstance(value, Record) else value
