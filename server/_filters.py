"""The query strings of the lists. Each field is a keyword of the harness's method."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from pev.evidence import limits
from pev.evidence.records.base import Confidence, Record, Risk
from pev.evidence.records.runs import RunStatus


class Paged(Record, frozen=True, kw_only=True):
    limit: Annotated[int, Meta(description=f"From 1; more than {limits.PAGE_MAX} is cut.")] = (
        limits.PAGE_DEFAULT
    )
    cursor: Annotated[str | None, Meta(description="The nextCursor of the page before.")] = None


class Dated(Paged, frozen=True, kw_only=True):
    created_from_utc: datetime | None = None
    created_to_utc: datetime | None = None


class RunFilters(Dated, frozen=True, kw_only=True):
    status: RunStatus | None = None
    risk_level: Risk | None = None
    tool_name: str | None = None
    source_session_id: str | None = None


class BundleFilters(Dated, frozen=True, kw_only=True):
    source_session_id: str | None = None
    harness_contract_id: str | None = None
    learning_proposal_id: str | None = None
    actor_id: str | None = None
    channel_id: str | None = None
    confidence: Confidence | None = None
    tag: str | None = None
