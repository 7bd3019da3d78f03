"""Counts recent runs for the console's overview."""

from bisect import bisect_left
from collections import Counter
from datetime import UTC, datetime, timedelta

from pev._run.engine import Engine
from pev.evidence import limits
from pev.evidence.errors import InvalidInput
from pev.evidence.records.overview import ApprovalWaits, FailingTool, Overview, Span, WaitBand

_SPANS = (60, 300, 900, 3600, 3 * 3600, 6 * 3600, 86400, 7 * 86400, 14 * 86400)
_BANDS = (10, 60, 300, 900, 3600)


async def overview(engine: Engine, hours: float) -> Overview:
    if not (isinstance(hours, int | float) and 0 < hours <= limits.OVERVIEW_HOURS):
        raise InvalidInput(f"hours: Give a positive number, up to {limits.OVERVIEW_HOURS:,}.")
    span = next(span for span in _SPANS if hours * 3600 / span <= 31)
    count = int(-(-hours * 3600 // span))
    await engine.recovery.sweep()
    last = engine.store.now().timestamp() // span * span
    since = datetime.fromtimestamp(last - (count - 1) * span, UTC)
    tally = await engine.store.tally(since, span)
    spans = [Span(start_utc=since + timedelta(seconds=n * span), counts={}) for n in range(count)]
    for index, status, runs in tally.outcomes:
        counts = spans[min(index, count - 1)].counts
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
    )
