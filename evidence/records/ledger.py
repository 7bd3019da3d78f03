"""The governance ledger: who decided what."""

from datetime import datetime
from typing import Literal

from msgspec import field

from pev.evidence.records.base import EvidenceRisk, Metadata, Record, Stored, utc_now

LedgerDecision = Literal["approved", "rejected", "escalated", "expired", "revoked", "unknown"]
LedgerStatus = Literal["active", "expired", "revoked", "superseded"]
LedgerSource = Literal[
    "manual",
    "tool_approval",
    "approval_timeout",
    "approval_grant_consumed",
    "harness_contract",
    "evidence_review",
    "learning_proposal",
    "unknown",
]
LedgerScope = Literal["once", "session", "actor", "channel", "project", "tool", "global", "unknown"]


class PolicyHint(Record, frozen=True, kw_only=True):
    suggested_future_behavior: str | None = None
    suggested_scope: str | None = None
    confidence: str | None = None
    requires_review: bool = True
    notes: str | None = None


class Bounds(Record, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Matches a number that is strictly above one limit, below another, or both."""

    above: float | None = None
    below: float | None = None

    def __post_init__(self) -> None:
        if self.above is None and self.below is None:
            raise ValueError('Give "above", "below" or both')
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise ValueError('No number is in this range. Make "above" less than "below"')


class Grant(Record, frozen=True, kw_only=True):
    """The calls that a standing approval covers. `tool` and `args` match as in a rule."""

    tool: str
    args: dict[str, str | Bounds] = {}
    session_id: str | None = None
    actor_id: str | None = None
    max_uses: int | None = None
    directory: str | None = None
    """A shell command, or a call with a relative path, is covered only from this folder."""


class Pause(Record, frozen=True, kw_only=True):
    """The calls that may not start. `tool` may hold `*` and `?`. All three must match."""

    tool: str = "*"
    session_id: str | None = None
    actor_id: str | None = None


class LedgerEntry(Stored, frozen=True, kw_only=True):
    """One decision. It has force only with a `run_id`, `grant` or `pause`, which cannot be posted.

    PostgreSQL's guard compares whole entries but for their nulls, so a new field must be null in
    a grant that an earlier release stored.
    """

    created_at_utc: datetime = field(default_factory=utc_now)
    updated_at_utc: datetime = field(default_factory=utc_now)
    decision: LedgerDecision = "unknown"
    status: LedgerStatus = "active"
    source: LedgerSource = "manual"
    action_type: str | None = None
    tool_name: str | None = None
    action_summary: str = ""
    argument_summary: str | None = None
    redacted_arguments: str | None = None
    argument_digest: str | None = None
    risk_level: EvidenceRisk = "unknown"
    scope: LedgerScope = "once"
    scope_key: str | None = None
    session_id: str | None = None
    run_id: str | None = None
    harness_contract_id: str | None = None
    evidence_bundle_id: str | None = None
    learning_proposal_id: str | None = None
    approval_id: str | None = None
    actor_id: str | None = None
    channel_id: str | None = None
    sender_id: str | None = None
    decided_by: str | None = None
    claimed_decided_by: str | None = None
    decision_reason: str | None = None
    expires_at_utc: datetime | None = None
    revoked_at_utc: datetime | None = None
    revoked_by: str | None = None
    revocation_reason: str | None = None
    grant: Grant | None = None
    grant_id: str | None = None
    """The grant of which this entry is one use."""
    pause: Pause | None = None
    policy_hint: PolicyHint | None = None
    tags: list[str] = []
    metadata: Metadata | None = None
