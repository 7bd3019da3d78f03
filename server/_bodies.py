"""The bodies of requests, other than whole records."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from pev.evidence import limits
from pev.evidence.records.base import Confidence, Record
from pev.evidence.records.contracts import ContractStatus
from pev.evidence.records.ledger import Bounds


class Optional(Record, frozen=True, kw_only=True):
    """A body that may be left out."""


class Exact(Record, frozen=True, kw_only=True):
    """A body in which an unknown key is an error, as dropping one would do more than was asked."""


class SignIn(Optional, frozen=True, kw_only=True):
    """The token may come as a bearer token instead."""

    account_token: str | None = None


class Reason(Optional, frozen=True, kw_only=True):
    reason: str | None = None


class Decision(Optional, frozen=True, kw_only=True):
    """`decidedBy` is kept as a claim, beside the credential's name."""

    reason: str | None = None
    decided_by: str | None = None


class Approval(Decision, frozen=True, kw_only=True):
    """`args` gives new values for some of the call's arguments."""

    args: dict[str, Any] | None = None


class Rejections(Exact, frozen=True, kw_only=True):
    ids: Annotated[list[str], Meta(min_length=1, max_length=limits.PAGE_MAX)]
    reason: str | None = None


class Resolution(Record, frozen=True, kw_only=True):
    """What an operator found out about an escalated run."""

    outcome: Literal["verified", "failed"]
    reason: str | None = None
    decided_by: str | None = None


class UndoRequest(Optional, Exact, frozen=True, kw_only=True):
    reason: str | None = None
    dry_run: bool = False


class RunUndoRequest(UndoRequest, frozen=True, kw_only=True):
    together: bool = False
    """Also undo the runs that share its changes."""


class StatusChange(Record, frozen=True, kw_only=True):
    status: ContractStatus


class ConfidenceChange(Record, frozen=True, kw_only=True):
    confidence: Confidence


class GrantRequest(Exact, frozen=True, kw_only=True):
    """`tool` is a glob, and `args` holds a glob or bounds for each argument that must match."""

    tool: str
    args: dict[str, str | Bounds] | None = None
    session_id: str | None = None
    actor_id: str | None = None
    seconds: float = 3600
    max_uses: int | None = None
    directory: str | None = None
    reason: str | None = None
