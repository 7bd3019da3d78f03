"""Exports runs, bundles and decisions as the lines of a trajectory."""

from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

from msgspec.structs import replace

from pev._run.engine import Engine
from pev._services.queries import Time, query
from pev.evidence import limits, trajectory
from pev.evidence.records.base import Stored
from pev.evidence.records.bundles import Bundle
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import Run
from pev.evidence.store import Store, every
from pev.evidence.store.interface import Query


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
