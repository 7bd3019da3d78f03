"""The envelopes of replies."""

from datetime import datetime
from typing import Generic, Literal, Self, TypeVar

from msgspec.structs import replace

from pev.evidence import Bundle, Contract, LedgerEntry, Page, Run
from pev.evidence.records.access import Role
from pev.evidence.records.base import Record

T = TypeVar("T")
FailureCode = Literal["session_ended", "wrong_csrf_token"]


class Listing(Record, Generic[T], frozen=True, kw_only=True):
    """One page, newest first. `nextCursor` is null on the last."""

    items: list[T]
    next_cursor: str | None

    @classmethod
    def of(cls, page: Page[T]) -> Self:
        return cls(items=list(page), next_cursor=page.next_cursor)


class RunListing(Listing[Run], frozen=True, kw_only=True):
    """`subjects` has, by id, the start of each run's command, path or other arguments."""

    subjects: dict[str, str]


class Failure(Record, frozen=True, kw_only=True, omit_defaults=True):
    """Any error. Both texts give the cause and the next step."""

    success: bool
    message: str
    error: str
    code: FailureCode | None = None


class Done(Record, frozen=True, kw_only=True):
    success: bool = True
    message: str
    error: None = None
    warnings: list[str] = []

    def with_warnings(self, warnings: list[str]) -> Self:
        """They go in the message too, which is all that OpenClaw.NET's client reads."""
        return replace(
            self, warnings=[*self.warnings, *warnings], message=" ".join([self.message, *warnings])
        )


class OneRun(Record, frozen=True, kw_only=True):
    run: Run


class RunChanged(Done, frozen=True, kw_only=True):
    run: Run


class OneBundle(Record, frozen=True, kw_only=True):
    bundle: Bundle


class BundleChanged(Done, frozen=True, kw_only=True):
    bundle: Bundle


class OneContract(Record, frozen=True, kw_only=True):
    contract: Contract


class ContractChanged(Done, frozen=True, kw_only=True):
    contract: Contract


class OneEntry(Record, frozen=True, kw_only=True):
    entry: LedgerEntry


class EntryChanged(Done, frozen=True, kw_only=True):
    entry: LedgerEntry


class Health(Record, frozen=True, kw_only=True):
    status: Literal["ok"]


class Identity(Record, frozen=True, kw_only=True):
    """Who the caller is. A bearer has no CSRF token, and only a browser session has an end."""

    auth_mode: Literal["browser-session", "bearer", "host"]
    name: str
    role: Role
    csrf_token: str | None
    expires_at_utc: datetime | None
    observe: bool
    """The server's settings enforce nothing."""


class TrajectoryLine(Record, frozen=True, kw_only=True):
    """One line of the export. Which of the optional fields it has depends on its `type`."""

    schema_version: Literal[1]
    type: Literal["tool_call", "tool_result", "evidence_bundle", "governance_ledger_entry"]
    timestamp_utc: datetime
    session_id: str | None
    channel_id: str | None
    sender_id: str | None
    turn_index: int
    anonymized: bool
    tool_name: str | None = None
    call_id: str | None = None
    run_id: str | None = None
    plan_id: str | None = None
    task_id: str | None = None
    actor_id: str | None = None
    arguments: str | None = None
    result: str | None = None
    duration_ms: int | None = None
    result_status: str | None = None
    failure_code: str | None = None
    failure_message: str | None = None
    run_status: str | None = None
    decided_by: str | None = None
    effect_checked: bool | None = None
    exit_code: int | None = None
    evidence_bundle: Bundle | None = None
    governance_ledger_entry: LedgerEntry | None = None
