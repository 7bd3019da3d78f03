"""Reads the records of a session, task or plan into a report, and lists sessions."""

from collections.abc import AsyncIterator

from pev._run.engine import Engine
from pev._services import queries
from pev.evidence import limits
from pev.evidence.errors import InvalidInput, NotFound
from pev.evidence.records.base import Page
from pev.evidence.records.bundles import Bundle
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.reports import Report, SessionSummary
from pev.evidence.records.runs import Run
from pev.evidence.reports.builder import ReportBuilder
from pev.evidence.store import Query, Store, every
from pev.evidence.store.interface import S
from pev.evidence.values import encodable


async def report(engine: Engine, id: str) -> Report:
    store = engine.store
    await engine.recovery.sweep()
    whole = await find(store, Run, id)
    if whole is not None and whole.holds_runs:
        return await _of_scope(engine, whole.id)
    if await is_session(store, id):
        return await _of_session(store, id)
    if whole is None:
        raise NotFound(f"There is no session, task or plan {shown(id)}. See `pev sessions`.")
    within = whole.task_id or whole.plan_id or whole.source_session_id
    advice = f", and `pev report {within}` the work that it is part of" if within else ""
    raise InvalidInput(f"Run {id} is a single call. `pev show {id}` shows it{advice}.")


async def find(store: Store, kind: type[S], id: str) -> S | None:
    """The record with this id, which may be any text."""
    if not isinstance(id, str):
        raise InvalidInput(f"Give the id as text, not {type(id).__name__}.")
    return await store.get(kind, id) if id.isprintable() else None


async def is_session(store: Store, id: str) -> bool:
    wanted = Query({"source_session_id": encodable(id)}, limit=1)
    return bool(await store.page(Run, wanted) or await store.page(Bundle, wanted))


async def sessions(engine: Engine, limit: int, cursor: str | None) -> Page[SessionSummary]:
    await engine.recovery.sweep()
    return await engine.store.sessions(queries.query(Run, limit=limit, cursor=cursor))


async def _of_session(store: Store, id: str) -> Report:
    builder, id = ReportBuilder(id, None), encodable(id)
    await _add_runs(builder, store, "source_session_id", id)
    async for bundle in _where(store, Bundle, "source_session_id", id):
        builder.add_bundle(bundle)
    return builder.report()


async def _of_scope(engine: Engine, id: str) -> Report:
    records = await engine.repository.load(id)
    builder = ReportBuilder(id, whole := records.run)
    builder.add_run(whole, records.ledger)
    await _add_runs(builder, engine.store, f"{whole.kind}_id", id, with_bundles=True)
    if records.bundle is not None:
        builder.add_bundle(records.bundle)
    return builder.report()


async def _add_runs(
    builder: ReportBuilder, store: Store, column: str, id: str, *, with_bundles: bool = False
) -> None:
    async for run in _where(store, Run, column, id):
        decided = run.decided_by or run.resolved_by or run.approval_required or run.undo
        entries = _where(store, LedgerEntry, "run_id", run.id)
        has_entries = decided or run.status in ("rejected", "cancelled")
        builder.add_run(run, [entry async for entry in entries] if has_entries else [])
        if with_bundles and run.evidence_bundle_id is not None:
            bundle = await store.get(Bundle, run.evidence_bundle_id)
            if bundle is not None:
                builder.add_bundle(bundle)


def _where(store: Store, kind: type[S], column: str, value: str) -> AsyncIterator[S]:
    return every(store, kind, Query({column: value}, oldest_first=True))


def shown(id: str) -> str:
    return id if id.isprintable() and len(id) <= limits.NAME_CHARS else "with such an id"
