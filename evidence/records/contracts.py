"""The Harness Contract: what was planned."""

from datetime import datetime
from typing import Any, Literal

from msgspec import field

from pev.evidence.records.base import Attributed, Metadata, Record, Risk, utc_now

ContractStatus = Literal[
    "draft",
    "proposed",
    "approved",
    "executing",
    "verified",
    "failed",
    "rejected",
    "rolled_back",
    "cancelled",
    "escalated",
]
ApprovalNeed = Literal["none", "optional", "required", "already_satisfied"]


class Resource(Record, frozen=True, kw_only=True):
    kind: str = "unknown"
    path: str | None = None
    key: str | None = None
    id: str | None = None
    description: str | None = None
    scope: str | None = None
    is_sensitive: bool = False


class Action(Record, frozen=True, kw_only=True):
    id: str = ""
    title: str = ""
    description: str | None = None
    tool_name: str | None = None
    action_type: str | None = None
    risk_level: Risk | None = None
    requires_approval: bool = False
    read_set: list[Resource] = []
    write_set: list[Resource] = []
    expected_outcome: str | None = None
    tool_version: str | None = None
    """A digest of the tool's `version`."""
    target_fingerprint: str | None = None
    """In a plan: as the contract's, for those of its paths that no earlier action writes."""
    status: str | None = None


class ToolRequirement(Record, frozen=True, kw_only=True):
    tool_name: str = ""
    purpose: str | None = None
    requires_approval: bool = False
    approval_scope: str | None = None


class Assumption(Record, frozen=True, kw_only=True):
    id: str = ""
    text: str = ""
    verified: bool = False
    evidence_item_id: str | None = None


class Constraint(Record, frozen=True, kw_only=True):
    id: str = ""
    text: str = ""
    scope: str | None = None


class VerificationStep(Record, frozen=True, kw_only=True):
    id: str = ""
    title: str = ""
    kind: str | None = None
    command: str | None = None
    tool_name: str | None = None
    check_name: str | None = None
    expected_signal: str | None = None
    required: bool = True
    status: str | None = None
    result_summary: str | None = None
    action_id: str | None = None
    check: dict[str, Any] | None = None
    """A built-in check as data. It is run only from the contract of a run, which pev wrote."""


class RollbackStep(Record, frozen=True, kw_only=True):
    id: str = ""
    title: str = ""
    description: str | None = None
    tool_name: str | None = None
    target: str | None = None
    action_id: str | None = None
    status: str | None = None


class Contract(Attributed, frozen=True, kw_only=True):
    """What a call set out to do. With a `run_id`, its status follows that run's."""

    status: ContractStatus = "draft"
    goal: str = ""
    user_request_summary: str | None = None
    run_id: str | None = None
    created_at_utc: datetime = field(default_factory=utc_now)
    updated_at_utc: datetime = field(default_factory=utc_now)
    approved_at_utc: datetime | None = None
    completed_at_utc: datetime | None = None
    risk_level: Risk | None = None
    approval_required: ApprovalNeed = "none"
    approval_reason: str | None = None
    planned_actions: list[Action] = []
    read_set: list[Resource] = []
    write_set: list[Resource] = []
    tools_required: list[ToolRequirement] = []
    assumptions: list[Assumption] = []
    constraints: list[Constraint] = []
    verification_plan: list[VerificationStep] = []
    rollback_plan: list[RollbackStep] = []
    success_criteria: list[str] = []
    target_fingerprint: str | None = None
    """A keyed digest of what its paths held when approval was asked for."""
    tags: list[str] = []
    metadata: Metadata | None = None
