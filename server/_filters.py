"""The query strings of the routes. Handlers get the fields as keywords."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from pev.evidence import limits
from pev.evidence.records.base import Confidence, EvidenceRisk, Record, Risk
from pev.evidence.records.contracts import ContractStatus
from pev.evidence.records.ledger import LedgerDecision, LedgerScope, LedgerStatus
from pev.evidence.records.runs import RunStatus


class Paged(Record, frozen=True, kw_only=True):
    limit: Annotated[int, Meta(description=f"Clamped to the range 1 to {limits.PAGE_MAX}.")] = (
        limits.PAGE_DEFAULT
    )
    cursor: Annotated[str | None, Meta(description="The nextCursor of the page before.")] = None


class Dated(Paged, frozen=True, kw_only=True):
    created_from_utc: datetime | None = None
    created_to_utc: datetime | None = None


def _only(what: str) -> Meta:
    return Meta(description=f"Only the runs that {what}. It cannot be false.")


class RunFilters(Dated, frozen=True, kw_only=True):
    status: RunStatus | None = None
    risk_level: Risk | None = None
    tool_name: str | None = None
    source_session_id: str | None = None
    plan_id: str | None = None
    task_id: str | None = None
    actor_id: str | None = None
    to_resolve: Annotated[bool | None, _only("wait to be resolved")] = None
    asked: Annotated[bool | None, _only("asked for approval")] = None
    effect_checked: Annotated[bool | None, _only("a check of their effect verified")] = None
    ever_failed: Annotated[bool | None, _only("have ever had a failed verdict")] = None


class ReceiptFilters(Record, frozen=True, kw_only=True):
    steps: Annotated[bool, Meta(description="For a plan, also prove the runs of its steps.")] = (
        False
    )


class InboxFilters(Paged, frozen=True, kw_only=True):
    needs: Literal["decision", "resolution", "any"] = "decision"
    search: Annotated[
        str | None, Meta(description="Words that are all in its goal, intent, names or arguments.")
    ] = None
    source_session_id: str | None = None
    actor_id: str | None = None
    tool_name: str | None = None
    risk_level: Risk | None = None
    oldest_first: bool = False


class BundleFilters(Dated, frozen=True, kw_only=True):
    source_session_id: str | None = None
    harness_contract_id: str | None = None
    learning_proposal_id: str | None = None
    actor_id: str | None = None
    channel_id: str | None = None
    confidence: Confidence | None = None
    tag: str | None = None


class ContractFilters(Dated, frozen=True, kw_only=True):
    status: ContractStatus | None = None
    risk_level: Risk | None = None
    source_session_id: str | None = None
    actor_id: str | None = None
    channel_id: str | None = None
    sender_id: str | None = None
    tag: str | None = None


class LedgerFilters(Dated, frozen=True, kw_only=True):
    decision: LedgerDecision | None = None
    status: LedgerStatus | None = None
    tool_name: str | None = None
    action_type: str | None = None
    risk_level: EvidenceRisk | None = None
    scope: LedgerScope | None = None
    session_id: str | None = None
    actor_id: str | None = None
    channel_id: str | None = None
    decided_by: str | None = None
    tag: str | None = None
    run_id: str | None = None
    grant_id: str | None = None


class GrantFilters(Paged, frozen=True, kw_only=True):
    live: Annotated[bool, Meta(description="If false, ended grants are listed too.")] = True


class ExportFilters(Record, frozen=True, kw_only=True):
    session_id: str | None = None
    from_utc: datetime | None = None
    to_utc: datetime | None = None
    anonymize: bool = False
    include_evidence: bool = False
    include_governance: bool = False


class OverviewFilters(Record, frozen=True, kw_only=True):
    hours: float = 24
    time_zone: Annotated[str, Meta(description="An IANA name. Days begin as they do there.")] = (
        "UTC"
    )


class EventFilters(Record, frozen=True, kw_only=True):
    after: Annotated[
        int | None, Meta(description="An event's id. The Last-Event-ID header overrides it.")
    ] = None
