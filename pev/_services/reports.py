"""Views over many runs: the export and the overview."""

from bisect import bisect_left
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec.structs import replace

from pev._run.engine import Engine
from pev._services.queries import Time, query
from pev.evidence import limits, trajectory
from pev.evidence.errors import InvalidInput
from pev.evidence.records.base import Stored
from pev.evidence.records.bundles import Bundle
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.overview import ApprovalWaits, FailingTool, Overview, Span, WaitBand
from pev.evidence.records.runs import Run
from pev.evidence.store import Store, every
from pev.evidence.store.interface import Query

_SPANS = (60, 300, 900, 3600, 3 * 3600, 6 * 3600, 86400, 7 * 86400, 14 * 86400)
_BANDS = (10, 60, 300, 900, 3600)


async def _names_around(store: Store, run_id: str | None) -> set[str]:
    """A run's text may name its host, or anyone who acted on it, with no field that says so."""
    if run_id is None or (run := await store.get(Run, run_id)) is None:
        return set()
    entries = await store.journal(0, limits.PAGE_MAX, run_id)
    return trajectory.names_in(run) | {entry.event.by for entry in entries if entry.event.by}


async def export(
    engine: Engine,
    session_id: str | None,
    from_utc: Time,
    to_utc: Time,
    anonymize: bool,
    include_evidence: bool,
    include_governance: bool,
) -> AsyncGenerator[dict[str, Any], None]:

    def wanted(kind: type[Stored], column: str) -> Query:
        found = query(kind, from_utc, to_utc, limits.PAGE_DEFAULT, None, **{column: session_id})
        return replace(found, oldest_first=True)

    async def records(store: Store) -> AsyncIterator[tuple[str | None, list[trajectory.Line]]]:
        """The lines of each record, after the id of its run."""
        turns: Counter[str | None] = Counter()
        async for run in every(store, Run, wanted(Run, "source_session_id")):
            yield run.id, list(trajectory.run_lines(run, turns[run.source_session_id]))
            turns[run.source_session_id] += 1
        if include_evidence:
            async for bundle in every(store, Bundle, wanted(Bundle, "source_session_id")):
                yield bundle.run_id, [trajectory.bundle_line(bundle)]
        if include_governance:
            async for entry in every(store, LedgerEntry, wanted(LedgerEntry, "session_id")):
                yield entry.run_id, [trajectory.ledger_line(entry)]

    await engine.recovery.sweep()
    async for run_id, lines in records(engine.store):
        if anonymize:
            names = await _names_around(engine.store, run_id)
            lines = [trajectory.anonymized(line, engine.store.salt, names) for line in lines]
        for line in lines:
            yield line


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
