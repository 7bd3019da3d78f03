"""What all records share."""

import os
from datetime import UTC, datetime
from typing import Generic, Literal, TypeVar, get_args

import msgspec

Kind = Literal["remote_read", "check", "edit", "commit"]
"""What a shell command does."""
Risk = Literal["low", "medium", "high", "critical"]
EvidenceRisk = Literal["low", "medium", "high", "critical", "unknown"]
Confidence = Literal["unknown", "low", "medium", "high"]

RISKS: tuple[Risk, ...] = get_args(Risk)
"""In rising order."""

T = TypeVar("T")


def utc_now() -> datetime:
    return datetime.now(UTC)


def new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(12).hex()}"


class Record(msgspec.Struct, frozen=True, kw_only=True, rename="camel", gc=False):
    """Base of everything that is stored or sent."""


class Stored(Record, frozen=True, kw_only=True):
    """A record with a row of its own. `revision` counts its commits, from 1."""

    id: str = ""
    revision: int = 0


class Attributed(Stored, frozen=True, kw_only=True):
    """A stored record that says on whose behalf the work was done."""

    source_session_id: str | None = None
    actor_id: str | None = None
    channel_id: str | None = None
    sender_id: str | None = None


class Metadata(Record, frozen=True, kw_only=True):
    created_by: str | None = None
    source: str | None = None
    correlation_id: str | None = None
    properties: dict[str, str] = {}


class Page(list[T], Generic[T]):
    """One page of a list. Pass `next_cursor` as `cursor=` for the next; it is None on the last."""

    next_cursor: str | None = None
