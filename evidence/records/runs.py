"""The run: one governed call, from its plan to its verdict."""

from datetime import datetime
from typing import Any, Literal

from pev.evidence.records.approvals import Edit, Quorum, Vote, in_words
from pev.evidence.records.base import Attributed, Record, Risk
from pev.evidence.records.budgets import Charge
from pev.evidence.records.bundles import Check, CheckStatus
from pev.evidence.records.files import FileChange, Snapshot, Undo

RunStatus = Literal[
    "planned",
    "awaiting_approval",
    "executing",
    "verifying",
    "verified",
    "failed",
    "escalated",
    "rejected",
    "cancelled",
    "rolled_back",
]
RunDecision = Literal[
    "proceed", "require_approval", "reject", "escalate", "revise_plan", "rollback"
]
ReasonCode = Literal[
    # verified, or settled by an operator
    "checks_passed",
    "resolved",
    # rejected
    "rejected_by_person",
    "denied_by_rule",
    "expired",
    "over_budget",
    "paused",
    "stale_target",
    "gate_error",
    "invalid_arguments",
    "request_too_large",
    "too_many_checks",
    "too_many_steps",
    "outside_plan",
    "outside_task",
    # cancelled
    "cancelled_by_operator",
    "withdrawn",
    "dropped_by_host",
    "edited",
    # failed
    "tool_failed",
    "check_failed",
    "not_done",
    # escalated
    "owner_died",
    "caller_cancelled",
    "tool_timeout",
    "verification_interrupted",
    "check_unknown",
    "verification_off",
    "outcome_unknown",
    "plan_interrupted",
    "task_interrupted",
    "calls_open",
    "too_many_revisions",
    "undo_broke_off",
    # rolled back
    "undone",
]
PolicyOutcome = Literal["ungoverned", "run", "ask", "deny"]
Form = Literal["path", "described", "redacted", "preview"]

RUNNING: tuple[RunStatus, ...] = ("executing", "verifying")

INTERRUPTIONS: dict[ReasonCode, str] = {
    "owner_died": "Outcome unknown: the process that ran the tool died or missed its deadline.",
    "caller_cancelled": "Outcome unknown: the caller was cancelled while the tool ran.",
    "tool_timeout": "Outcome unknown: the tool timed out.",
    "outcome_unknown": "Outcome unknown: the tool could not tell whether it had its effect.",
    "plan_interrupted": "The plan broke off before its last step. Enter it again to go on.",
    "task_interrupted": "The task broke off before its last check. Enter it again to go on.",
    "verification_interrupted": "The tool ran, but its checks were interrupted.",
}
"""The reason codes of a run that was cut short, each in words."""


class Fidelity(Record, frozen=True, kw_only=True):
    """How a recorded value differs from the true one. An exact value has no such note.

    A `path` is a `pathlib.Path` written as text. A `described` value is not JSON, a `redacted`
    one has gaps, and a `preview` is the start of a large one. It has the whole value's size, and
    in `sha256` an HMAC of it, keyed for the store. `hides_secret` marks the preview of an argument
    that holds a secret, perhaps past the cut, and `is_decimal` the exact text of a `Decimal`.
    """

    form: Form
    size: int | None = None
    sha256: str | None = None
    hides_secret: bool = False
    is_decimal: bool = False


class Outcome(Record, frozen=True, kw_only=True):
    """What the tool itself reported. It failed if there is an `error`."""

    result: Any = None
    fidelity: Fidelity | None = None
    error: str | None = None
    exit_code: int | None = None
    """That of the command which the tool ran, if its result or error gives one."""
    duration_ms: int = 0
    completed_at_utc: datetime


class Verification(Record, frozen=True, kw_only=True):
    """One round of checks. Without `effect_checked`, success is only the tool's own word."""

    status: CheckStatus
    summary: str
    effect_checked: bool = False
    checks: list[Check] = []
    risks: list[str] = []
    untested_areas: list[str] = []
    recommendations: list[str] = []
    fingerprint: str | None = None
    """For a task: a keyed digest of the work that was checked, to tell if it has changed since."""
    rewrites: list[tuple[str, str]] = []
    """For a task: keyed digests, before and after, of its calls' files that the checks changed."""
    started_at_utc: datetime
    completed_at_utc: datetime


class Lease(Record, frozen=True, kw_only=True):
    """The caller that is waiting on a run or working on it.

    It holds until `until_utc`, and after that for as long as `process` keeps renewing its own
    lease. With no process, the host runs the tool itself, and `until_utc` is its deadline.
    """

    claim: str
    process: str | None
    until_utc: datetime
    asks_approver: bool = False
    tentative: bool = False
    """The host may have dropped the call without a word."""


class Basis(Record, frozen=True, kw_only=True, omit_defaults=True):
    """What it takes, beside a run's other fields, to judge its call again under other settings."""

    outcome: PolicyOutcome | None = None
    """What the settings said. None if the gate itself decided, whatever they said."""
    settings: str = ""
    """A digest of those that policy reads."""
    by_rules: PolicyOutcome | None = None
    """If it had budgets: what the settings said before those were looked at."""
    budgets: list[str] = []
    """The total, limit and effect of each."""
    declared: dict[str, Any] = {}
    """The keywords in the tool's code that policy reads. Null stands for a function."""
    stated_risk: Risk | None = None
    """What the tool's risk function answered."""
    checks: int = 0
    """How many checks the code gives it."""
    tool_call_count: int = 1
    has_whole_intent: bool = True


class Run(Attributed, frozen=True, kw_only=True):
    """One governed call."""

    status: RunStatus = "planned"
    decision: RunDecision = "proceed"
    harness_contract_id: str
    evidence_bundle_id: str | None = None
    goal: str
    tool_name: str
    risk_level: Risk
    approval_required: bool = False
    approved: bool = False
    started_at_utc: datetime
    updated_at_utc: datetime
    completed_at_utc: datetime | None = None
    verification: Verification | None = None
    warnings: list[str] = []
    recommendations: list[str] = []

    reason_code: ReasonCode | None = None
    reason: str | None = None
    """The decider's own words, or the gate's."""
    decided_by: str | None = None
    """Who approved the run, or else who ended it."""
    approval_reason: str | None = None
    """Why approval is needed."""
    needs_person: bool = False
    """No grant can give it."""
    quorum: Quorum | None = None
    """Who must agree. With none, any one person may."""
    votes: list[Vote] = []
    """The people who have agreed so far."""
    replaced_by: str | None = None
    """The run that took this request's place, when an approver changed its arguments."""
    edit: Edit | None = None
    """How `arguments` differ from those that the caller gave."""
    expires_at_utc: datetime | None = None
    """When the request, or the approval that it got, lapses."""

    charges: list[Charge] = []
    """What it takes from each budget that selects it."""

    intent: str | None = None
    """What the user asked for, in their words."""
    basis: Basis | None = None

    observed: bool = False
    """It was made in observe mode, so nobody was asked and nothing was enforced."""
    would: Literal["ask", "deny"] | None = None
    """What enforcing would have done to an observed call, if not just run it."""
    would_reason: str | None = None

    prompt: str | None = None
    """The host's own way to ask a person, if the approval was left to that."""

    kind: Literal["call", "plan", "task"] = "call"
    plan_id: str | None = None
    position: int | None = None
    """Its place in that plan, from 1. A step shares the plan's contract and approval."""
    task_id: str | None = None
    """The task in which it was made. It has a contract of its own."""
    member_count: int = 0
    """For a task or plan: how many runs named it when it was last checked."""
    parent_run_id: str | None = None
    """The run whose tool, check or rollback function made this call."""

    host: str | None = None
    directory: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    """Of the OpenTelemetry span in which the call was first made."""
    read_only: bool = False
    call_id: str | None = None
    arguments: dict[str, Any] = {}
    argument_fidelity: dict[str, Fidelity] = {}
    argument_digest: str | None = None
    """Of the tool's name and the caller's arguments, keyed so that secrets cannot be guessed."""
    edited_digest: str | None = None
    """The same with the `edit` made, once a caller has taken the run up."""
    call_key: str | None = None
    """A digest of session, call id and `argument_digest`: what a repeated call has in common."""
    attempt: int = 1
    previous_run_id: str | None = None
    idempotency_key: str | None = None
    """Shared by all linked attempts at one call."""
    retry_key: str | None = None
    """The `call_key` of the retry, under a new id, that was given this run's result."""

    tool_ran: Literal["yes", "no", "unknown"] = "no"
    tool_started_at_utc: datetime | None = None
    outcome: Outcome | None = None
    resolution: Literal["verified", "failed"] | None = None
    """What an operator found, where the checks could not tell."""
    resolved_by: str | None = None
    reconciled: Literal["found", "not_done"] | None = None
    """What the tool's `reconcile` function learned. The tool itself did not report it."""
    earlier_verifications: list[Verification] = []

    preview: list[FileChange] = []
    """For the approver: what the call would change, where its tool declares the new content."""
    changes: list[FileChange] = []
    snapshot: Snapshot | None = None
    undoable: bool = False
    undo: Undo | None = None
    undo_refusal: str | None = None
    """Why the last undo was called off before it had changed anything."""

    pruned_at_utc: datetime | None = None
    """When its content was removed. What is left still keeps the call from running again."""

    lease: Lease | None = None
    still_running: bool = False
    """The run has ended, but its tool could not be stopped and has not reported yet."""
    unresolved: bool = False
    """The tool may have had its effect, so the same call needs a person's approval."""
    unheard: bool = False
    """The request is open, or the run ended without any caller having been told."""

    @property
    def holds_runs(self) -> bool:
        return self.kind != "call"

    @property
    def is_undecided(self) -> bool:
        return self.status == "awaiting_approval" and not self.approved

    @property
    def approvers(self) -> list[str]:
        """The people who have agreed. For a grant that is its maker."""
        if self.votes or not (self.approved and self.decided_by):
            return [vote.by for vote in self.votes]
        return [self.decided_by]

    @property
    def still_needs(self) -> str | None:
        """In words, the approvals that an open request lacks, if it has a quorum."""
        missing = self.quorum.missing(self.approvers) if self.quorum and self.is_undecided else []
        return in_words(missing) or None

    @property
    def is_editable(self) -> bool:
        return self.is_undecided and self.kind == "call" and self.position is None

    @property
    def awaits_retry(self) -> bool:
        """It was settled after its caller had gone, and no retry has learned how."""
        return self.unheard and self.tool_ran != "no"

    @property
    def is_in_doubt(self) -> bool:
        return self.unresolved or self.still_running

    @property
    def is_being_undone(self) -> bool:
        return self.undo is not None and self.undo.status == "running"

    @property
    def has_secrets(self) -> bool:
        notes = self.argument_fidelity.values()
        return any(note.form == "redacted" or note.hides_secret for note in notes)


def has_empty_undo(run: Run) -> bool:
    """Never true of a plan, whose record does not say whether its steps had rollback functions."""
    return run.kind == "call" and run.undo is not None and not (run.undo.steps or run.undo.function)
