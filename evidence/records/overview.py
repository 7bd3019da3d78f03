"""Figures about recent runs. They are worked out on request, and not stored."""

from datetime import datetime

from pev.evidence.records.base import Record


class Span(Record, frozen=True, kw_only=True):
    start_utc: datetime
    counts: dict[str, int]
    """The runs that started in this span of time, by their present status."""


class FailingTool(Record, frozen=True, kw_only=True):
    tool_name: str
    failed: int
    total: int


class WaitBand(Record, frozen=True, kw_only=True):
    up_to_seconds: int | None
    """None for the last band, which has no upper end."""
    count: int


class ApprovalWaits(Record, frozen=True, kw_only=True):
    """From a request to a person's decision, for the latest 10,000 at most."""

    count: int
    median_seconds: float | None
    p90_seconds: float | None
    bands: list[WaitBand]


class Overview(Record, frozen=True, kw_only=True):
    span_seconds: int
    spans: list[Span]
    failing_tools: list[FailingTool]
    approval_waits: ApprovalWaits
    pending: int
    """Requests that await a decision now, however old."""
    asked: int
    """The runs that asked for approval."""
    effect_checked: int
    """The verified runs whose effect a check looked at."""
    ever_failed: int
    """The runs that have had a failed verdict, even if since undone or verified."""
