"""Reads the records of a session, task or plan into a report, and lists sessions."""

from collections.abc import AsyncIterator

from msgspec.structs import replace

from pev._run.engine import Engine
from pev._run.records import RunRecords
from pev._services import queries
from pev.evidence import limits
from pev.evidence.errors import InvalidInput, NotFound, StoreError
from pev.evidence.files.blobs import MissingBlob
from pev.evidence.files.diffs import MORE_PATHS, unlisted_changes
from pev.evidence.files.manifests import Manifest
from pev.evidence.records.base import Page
from pev.evidence.records.bundles import Bundle
from pev.evidence.records.files import FileChange
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.reports import Report, SessionSummary
from pev.evidence.records.runs import Run
from pev.evidence.store import Query, Store, every
from pev.evidence.store.interface import S
from pev.evidence.values import encodable


async def report(engine: Engine, id: str) -> Report:
    store = engine.store
    await engine.recovery.sweep()
    whole = await find(store, Run, id)
    if whole is not None and whole.holds_runs:
        return await _gather(engine, id, await engine.repository.load(id))
    if await is_session(store, id):
        return await _gather(engine, encodable(id), None)
    if whole is None:
        raise NotFound(f"There is no session, task or plan {shown(id)}. See `pev sessions`.")
    within = whole.task_id or whole.plan_id or whole.source_session_id
    advice = f", and `pev report {within}` the work that it is part of" if within else ""
    raise NotFound(f"Run {id} is a single call. `pev show {id}` shows it{advice}.")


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


async def changes(engine: Engine, id: str) -> list[FileChange]:
    return (await _with_all_changes(engine, await queries.run(engine, id))).changes


async def _gather(engine: Engine, id: str, whole: RunRecords | None) -> Report:
    """`whole` is a task or plan. Without one, `id` is a session's."""
    from pev.evidence.reports.builder import ReportBuilder  # no governed call needs it

    store, builder = engine.store, ReportBuilder(id, whole.run if whole else None)
    column = f"{whole.run.kind}_id" if whole else "source_session_id"
    if whole is not None:
        builder.add_run(whole.run, whole.ledger)
    async for run in _where(store, Run, column, id):
        builder.add_run(await _with_all_changes(engine, run), await _ledger_of(store, run))
        if whole and (bundle := await find(store, Bundle, run.evidence_bundle_id or "")):
            builder.add_bundle(bundle)
    if whole is None:
        async for bundle in _where(store, Bundle, column, id):
            builder.add_bundle(bundle)
    elif whole.bundle is not None:
        builder.add_bundle(whole.bundle)
    return builder.report()


async def _ledger_of(store: Store, run: Run) -> list[LedgerEntry]:
    """Empty, without a query, for a run on which nobody decided."""
    decided = run.decided_by or run.resolved_by or run.approval_required or run.undo
    if not (decided or run.status in ("rejected", "cancelled")):
        return []
    return [entry async for entry in _where(store, LedgerEntry, "run_id", run.id)]


async def _with_all_changes(engine: Engine, run: Run) -> Run:
    """A long list is shortened on record. Its snapshot has the rest, if that is on this machine."""
    snapshot, blobs = run.snapshot, engine.files.blobs
    shortened = run.changes and run.changes[-1].path == MORE_PATHS
    if not (shortened and snapshot and snapshot.after) or run.has_secrets:  # a path may hold one
        return run
    digests = (snapshot.before, snapshot.after)

    def read() -> list[FileChange]:
        before, after = (Manifest.load(blobs, digest) for digest in digests)
        return unlisted_changes(before, after, blobs)

    try:
        return replace(run, changes=run.changes[:-1] + await engine.files.run(read))
    except (MissingBlob, StoreError):
        return run


def _where(store: Store, kind: type[S], column: str, value: str) -> AsyncIterator[S]:
    return every(store, kind, Query({column: value}, oldest_first=True))


def shown(id: str) -> str:
    return id if id.isprintable() and len(id) <= limits.NAME_CHARS else "with such an id"
