"""Credentials of the admin server."""

from datetime import datetime
from typing import Literal

from pev.evidence.records.base import Stored

Role = Literal["viewer", "operator"]


class Token(Stored, frozen=True, kw_only=True):
    """A named credential. Only the SHA-256 of its secret is kept."""

    name: str
    role: Role
    secret_hash: str
    created_at_utc: datetime
    revoked_at_utc: datetime | None = None
