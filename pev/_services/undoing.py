"""Undoes a run, a plan or a session for an operator."""

from pev._run.engine import Engine
from pev._run.machine import actions
from pev._scopes.undoing import mark_undone, uncaptured, undo_members
from pev._services import queries
from pev._undo import sharing
from pev._undo.job import UndoRequest
from pev._undo.runs import may_have_effect, newest_first, undo_all
from pev.errors import RollbackRefused
from pev.evidence.intake import check_name
from pev.evidence.records.runs import RUNNING, Run
from pev.evidence.store import Query, every


async def rollback(
    engine: Engine, id: str, request: UndoRequest, dry_run: bool, together: bool
) -> Run:
    run = await queries.run(engine, id)
    if run.holds_runs:
        return await undo_members(engine, run, request, dry_run=dry_run, partly=False)
    others = await sharing.partners(engine, [run]) if together else []
    runs = [run, *(other for other in others if other.status != "rolled_back")]
    runs = await newest_first(engine, runs) if others else runs
    undone = await undo_all(engine, runs, request, dry_run=dry_run)
    return sharing.as_one(run.id, undone)


async def rollback_session(
    engine: Engine, session_id: str, request: UndoRequest, dry_run: bool
) -> list[Run]:
    wanted = Query({"source_session_id": check_name(session_id, "session_id")})
    await engine.recovery.sweep()
    runs = [
        run
        async for run in every(engine.store, Run, wanted)
        if may_have_effect(run) or run.status == "failed"
    ]
    left = await uncaptured(engine, runs)
    runs = [run for run in runs if may_have_effect(run) or run.holds_runs]
    if busy := next((run for run in runs if run.status in RUNNING or run.still_running), None):
        raise RollbackRefused(
            f"Nothing was undone: run {busy.id} is still running. Wait for it, or cancel it."
        )
    calls = await newest_first(engine, [r for r in runs if not (r.holds_runs or r.read_only)])
    undoable = [run for run in calls if run.is_being_undone or "rollback" in actions(run)]
    undone = {run.id: run for run in await undo_all(engine, undoable, request, dry_run=dry_run)}
    for run in runs:
        if run.holds_runs and not (dry_run or run.pruned_at_utc):
            await mark_undone(engine, run.id, request, left)
    return [undone.get(run.id, run) for run in calls]
