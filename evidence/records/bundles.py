"""The Evidence Bundle: what happened, what was checked and what remains uncertain."""

from datetime import datetime
from typing import Literal

from msgspec import field

from pev.evidence.records.base import (
    Attributed,
    Confidence,
    EvidenceRisk,
    Metadata,
    Record,
    utc_now,
)
from pev.evidence.records.contracts import Assumption

COMPLETENESS = "contract_completeness"
"""The id of the built-in check whose warning is advice to a tool's author, and no risk."""
UNCHECKED_EFFECT = "The tool's effect was not checked."

CheckStatus = Literal["passed", "failed", "warning", "skipped", "unknown", "not_run", "running"]
ItemKind = Literal[
    "tool_call",
    "test_result",
    "build_result",
    "static_analysis",
    "security_check",
    "approval",
    "human_review",
    "runtime_event",
    "audit_event",
    "doctor_report",
    "posture_check",
    "model_response",
    "memory_lookup",
    "verification_result",
    "note",
    "unknown",
]


class ItemSource(Record, frozen=True, kw_only=True):
    kind: str | None = None
    id: str | None = None
    path: str | None = None
    uri: str | None = None
    description: str | None = None


class Item(Record, frozen=True, kw_only=True):
    """One piece of evidence."""

    id: str = ""
    kind: ItemKind = "unknown"
    title: str = ""
    summary: str = ""
    source: ItemSource | None = None
    created_at_utc: datetime = field(default_factory=utc_now)
    tool_name: str | None = None
    tool_call_id: str | None = None
    runtime_event_id: str | None = None
    audit_event_id: str | None = None
    status: str | None = None
    input_summary: str | None = None
    output_summary: str | None = None
    error_summary: str | None = None
    redacted_payload: str | None = None
    metadata: dict[str, str] = {}


class Check(Record, frozen=True, kw_only=True):
    """The result of one check. A check function may return one in place of a bool."""

    id: str = ""
    name: str = ""
    kind: str | None = None
    required: bool = True
    status: CheckStatus = "unknown"
    started_at_utc: datetime | None = None
    completed_at_utc: datetime | None = None
    summary: str = ""
    details: str | None = None
    command: str | None = None
    exit_code: int | None = None
    error: str | None = None
    carried_over: bool = False
    """It could not be run again, so this is its earlier failure."""

    @property
    def doubt(self) -> str | None:
        """A warning, if it says `passed` of a command that exited with an error."""
        if self.status != "passed" or not self.exit_code:
            return None
        name = self.name or self.command or self.id
        return f"The check {name} says passed, but its exit code is {self.exit_code}."


class RiskNote(Record, frozen=True, kw_only=True):
    risk_level: EvidenceRisk = "unknown"
    description: str = ""
    mitigation: str | None = None
    accepted: bool = False
    accepted_by: str | None = None
    accepted_at_utc: datetime | None = None


class UntestedArea(Record, frozen=True, kw_only=True):
    id: str = ""
    description: str = ""
    reason: str | None = None
    risk_level: EvidenceRisk | None = None


class Review(Record, frozen=True, kw_only=True):
    """A person's review. `claimed_reviewer` is a name that came with it but was not proved."""

    reviewer: str | None = None
    claimed_reviewer: str | None = None
    decision: str | None = None
    notes: str | None = None
    reviewed_at_utc: datetime = field(default_factory=utc_now)


class Bundle(Attributed, frozen=True, kw_only=True):
    """The evidence of one run, or of any other work. Its lists only grow."""

    title: str = ""
    summary: str = ""
    run_id: str | None = None
    created_at_utc: datetime = field(default_factory=utc_now)
    updated_at_utc: datetime = field(default_factory=utc_now)
    harness_contract_id: str | None = None
    learning_proposal_id: str | None = None
    tool_call_id: str | None = None
    automation_run_id: str | None = None
    confidence: Confidence = "unknown"
    items: list[Item] = []
    checks: list[Check] = []
    risks: list[RiskNote] = []
    assumptions: list[Assumption] = []
    untested_areas: list[UntestedArea] = []
    human_reviews: list[Review] = []
    tags: list[str] = []
    metadata: Metadata | None = None
