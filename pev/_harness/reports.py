"""What the harness can tell about many runs at once, and about itself."""

from bisect import bisect_left
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Unpack

from msgspec.structs import replace

from pev._calls.classifying import classify
from pev._calls.context import current
from pev._calls.policy import profile
from pev._calls.tool import ToolOptions, declare
from pev._harness import diagnosis, explanation
from pev._harness.explanation import Explanation
from pev._harness.lifecycle import Lifecycle
from pev._harness.queries import Time, query
from pev._run.admission import covering_grant
from pev.evidence import limits, trajectory
from pev.evidence.errors import InvalidInput, StoreError
from pev.evidence.records.base import Stored
from pev.evidence.records.bundles import Bundle, Check
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.overview import ApprovalWaits, FailingTool, Overview, Span, WaitBand
from pev.evidence.records.runs import Run
from pev.evidence.store import Store, every
from pev.evidence.store.interface import Query

if TYPE_CHECKING:
    from pev._harness.metrics import Metrics

_SPANS = (60, 300, 900, 3600, 3 * 3600, 6 * 3600, 86400, 7 * 86400, 14 * 86400)
_BANDS = (10, 60, 300, 900, 3600)


async def _names_around(store: Store, run_id: str | None) -> set[str]:
    """A run's text may name its host, or anyone who acted on it, with no field that says so."""
    if run_id is None or (run := await store.get(Run, run_id)) is None:
        return set()
    entries = await store.journal(0, limits.PAGE_MAX, run_id)
    return trajectory.names_in(run) | {entry.event.by for entry in entries if entry.event.by}


class Reports(Lifecycle):
    _metrics: "Metrics | None" = None

    async def export(
        self,
        *,
        session_id: str | None = None,
        from_utc: Time = None,
        to_utc: Time = None,
        anonymize: bool = False,
        include_evidence: bool = False,
        include_governance: bool = False,
    ) -> AsyncGenerator[dict[str, Any], None]:
        """The trajectory as JSON-ready lines: calls and results oldest first, then the extras."""

        def wanted(kind: type[Stored], column: str) -> Query:
            found = query(kind, {column: session_id}, from_utc, to_utc, limits.PAGE_DEFAULT, None)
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

        async with self._desk() as desk:
            await desk.sweep()
            async for run_id, lines in records(desk.store):
                if anonymize:
                    names = await _names_around(desk.store, run_id)
                    lines = [trajectory.anonymized(line, desk.store.salt, names) for line in lines]
                for line in lines:
                    yield line

    async def overview(self, hours: float = 24) -> Overview:
        """Outcomes over time, the tools that fail verification, and how long approvals wait."""
        if not (isinstance(hours, int | float) and 0 < hours <= limits.OVERVIEW_HOURS):
            raise InvalidInput(f"hours: Give a positive number, up to {limits.OVERVIEW_HOURS:,}.")
        span = next(span for span in _SPANS if hours * 3600 / span <= 31)
        count = int(-(-hours * 3600 // span))
        async with self._desk() as desk:
            await desk.sweep()
            last = desk.store.now().timestamp() // span * span
            since = datetime.fromtimestamp(last - (count - 1) * span, UTC)
            tally = await desk.store.tally(since, span)
        spans = [
            Span(start_utc=since + timedelta(seconds=n * span), counts={}) for n in range(count)
        ]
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

    async def metrics(self) -> str:
        """The whole store's figures, in Prometheus's text format."""
        from pev._harness.metrics import Metrics

        self._metrics = self._metrics or Metrics()
        async with self._desk() as desk:
            await desk.sweep()
            return await self._metrics.scrape(desk.store)

    async def explain(
        self, name: str, args: Any = None, /, **options: Unpack[ToolOptions]
    ) -> Explanation:
        """What would happen to this call in the present `pev.context`. Nothing is run or recorded.

        A tool that this harness has decorated is taken as it was declared.
        """
        declared = self._tools.get(name)
        tool = declare(name, options, declared.tool if declared else None)
        found = profile(tool, self.settings)
        if not self._enabled:
            return explanation.while_off(found)
        request = await classify(
            found, {} if args is None else args, current.get(), self._verifiers
        )
        grant = None
        if request.governed and request.refusal is None:
            async with self._desk() as desk:
                digest, key = request.identity(desk.store.salt)
                request.heed(await desk.store.related_runs(key, digest, desk.process))
                grant = await covering_grant(desk.store, request)
        return explanation.of(request, tool, grant)

    async def diagnose(self) -> list[Check]:
        """Look over the settings, the store, their files' modes and the security posture."""
        checks = diagnosis.of_settings(self._live.reread(), self._live.problem)
        try:
            async with self._desk() as desk:
                checks += await diagnosis.of_store(desk)
        except StoreError as error:
            checks.append(Check(id="store", name="Store", status="failed", summary=str(error)))
        return checks + diagnosis.of_file_modes(self._settings)
