"""Counts recent runs for the console's overview."""

from bisect import bisect_left, bisect_right
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pev._run.engine import Engine
from pev.evidence import limits
from pev.evidence.errors import InvalidInput
from pev.evidence.records.overview import ApprovalWaits, FailingTool, Overview, Span, WaitBand

_SPANS = (60, 300, 900, 3600, 3 * 3600, 6 * 3600, 86400, 7 * 86400, 14 * 86400)
_BANDS = (10, 60, 300, 900, 3600)
_ZONE_STEP = 900
"""Every zone's offset is a multiple of so many seconds."""


async def overview(engine: Engine, hours: float, time_zone: str) -> Overview:
    if not (isinstance(hours, int | float) and 0 < hours <= limits.OVERVIEW_HOURS):
        raise InvalidInput(f"hours: Give a positive number, up to {limits.OVERVIEW_HOURS:,}.")
    span = next(span for span in _SPANS if hours * 3600 / span <= 31)
    count = int(-(-hours * 3600 // span))
    starts = _starts(engine.store.now().astimezone(_zone(time_zone)), span, count)
    step = min(span, _ZONE_STEP)
    await engine.recovery.sweep()
    tally = await engine.store.tally(starts[0], step)
    spans = [Span(start_utc=start, counts={}) for start in starts]
    for index, status, runs in tally.outcomes:
        counts = spans[bisect_right(starts, starts[0] + timedelta(seconds=index * step)) - 1].counts
        counts[status] = counts.get(status, 0) + runs
    waits = sorted(tally.waits)
    bands = Counter(bisect_left(_BANDS, wait) for wait in waits)
    return Overview(
        span_seconds=span,
        spans=spans,
        failing_tools=[FailingTool(tool_name=t, failed=f, total=n) for t, f, n in tally.tools],
        approval_waits=ApprovalWaits(
            count=len(waits),
            median_seconds=waits[len(waits) // 2] if waits else None,
            p90_seconds=waits[len(waits) * 9 // 10] if waits else None,
            bands=[
                WaitBand(up_to_seconds=end, count=bands[index])
                for index, end in enumerate((*_BANDS, None))
            ],
        ),
        pending=tally.pending,
        asked=tally.asked,
        effect_checked=tally.effect_checked,
        ever_failed=tally.ever_failed,
    )


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, OSError, TypeError, ValueError):
        raise InvalidInput("time_zone: Give an IANA name, such as Europe/Paris or UTC.") from None


def _starts(now: datetime, span: int, count: int) -> list[datetime]:
    """Spans of over an hour follow the local clock, on which a day may have 23 or 25 hours."""
    into_last = timedelta(seconds=now.replace(tzinfo=UTC, microsecond=0).timestamp() % span)
    last = (now if span > 3600 else now.astimezone(UTC)).replace(microsecond=0) - into_last
    return [(last - timedelta(seconds=n * span)).astimezone(UTC) for n in reversed(range(count))]
