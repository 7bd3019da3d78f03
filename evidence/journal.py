"""The journal: one event for each commit, written in the same transaction.

An event names the records that its commit wrote, with the SHA-256 of each as stored. So it holds
no content of its own, yet pins all of it. Events are hashed alone, as RFC 6962 leaves, because a
chain would make every writer queue on its head.
"""

from datetime import datetime
from hashlib import sha256

import msgspec

from pev.evidence.records.base import Record

encode = msgspec.json.Encoder(order="sorted").encode
"""The stored form of any record: compact UTF-8 JSON with sorted keys."""


class Written(Record, frozen=True, kw_only=True):
    table: str
    id: str
    revision: int
    sha256: str


class Event(Record, frozen=True, kw_only=True):
    """One change. `subject` is the run that it belongs to, or else the record that it wrote."""

    kind: str
    subject: str
    at_utc: datetime
    by: str | None = None
    states: list[str] = []
    """The states that the run entered, in order."""
    records: list[Written] = []
    format: int = 1
    """The store's format as its writer knew it. A store refuses the events of older writers."""


class JournalEntry(Record, frozen=True, kw_only=True):
    """An event at its place in the journal. `seq` counts from 1, without gaps."""

    seq: int
    hash: str
    event: Event


def leaf_hash(encoded_event: bytes) -> bytes:
    return sha256(b"\x00" + encoded_event).digest()
