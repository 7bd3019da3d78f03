"""The bodies of requests, other than whole records."""

from typing import Literal

from pev.evidence.records.base import Record


class Optional(Record, frozen=True, kw_only=True):
    """A body that may be left out."""


class Exact(Record, frozen=True, kw_only=True):
    """A body in which an unknown key is an error, as dropping one would do more than was asked."""


class SignIn(Optional, frozen=True, kw_only=True):
    """The token may come as a bearer token instead."""

    account_token: str | None = None


class Reason(Optional, frozen=True, kw_only=True):
    reason: str | None = None


class Resolution(Record, frozen=True, kw_only=True):
    """What an operator found out about an escalated run."""

    outcome: Literal["verified", "failed"]
    reason: str | None = None
