"""Undoes a plan or a task as a whole."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from pev._run.engine import Engine
from pev._run.machine import Machine, actions
from pev._run.records import RunRecords
from pev._run.steps import undo
from pev._scopes.members import in_effect, irreversible, update_from_members
from pev._undo.job import UndoRequest
from pev._undo.runs import may_have_effect, newest_first, undo_all
from pev.errors import Escalated, InvalidTransition, RollbackRefused
from pev.evidence.records.files import UndoStep
from pev.evidence.records.runs import Run


async def undo_members(
    engine: Engine, scope: Run, request: UndoRequest, *, dry_run: bool, partly: bool
) -> Run:
    """Undo them, newest first. Unless `partly`, one that has no way back refuses the whole."""
    Machine().send(replace(scope, undoable=True), "begin_undo")  # its members say if it is undoable
    members = await engine.repository.members(scope.id)
    left = await uncaptured(engine, members)
    if (stuck := [*irreversible(members), *left]) and not partly:
        raise RollbackRefused(
            f"{scope.kind.capitalize()} {scope.id} was not undone, and nothing was changed: "
            f"{_named(stuck[0])} has no way back. Undo the other "
            f"{'steps' if scope.kind == 'plan' else 'calls'} one by one."
        )
    undoable = [run for run in in_effect(members) if run.undoable]
    if scope.kind == "task":
        undoable = await newest_first(engine, undoable)
    paths = _steps(await undo_all(engine, undoable, request, dry_run=True))
    planned = request.planned(paths, engine.store.now())
    if dry_run:
        return replace(scope, undo=planned)
    async with engine.claims.on(scope.id) as claim:

        def begin(records: RunRecords) -> None:
            """First, so that a plan or task that is left half undone does not stay verified."""
            records.update(undoable=True)
            undo.begin(records, planned, claim.lease())

        await engine.repository.amend(scope.id, begin)
        try:
            undone = await undo_all(engine, undoable, request, dry_run=False)
        except (Escalated, InvalidTransition) as error:
            await engine.repository.amend(scope.id, partial(undo.break_off, error=str(error)))
            raise
        for plan in members:
            if plan.holds_runs and "rollback" in actions(plan):
                await mark_undone(engine, plan.id, request, left)
        return await mark_undone(engine, scope.id, request, left, undone)


async def are_undoable(engine: Engine, members: Sequence[Run]) -> bool:
    """Whether their states now let the whole be undone. Its own record may be out of date."""
    if irreversible(members) or await uncaptured(engine, members):
        return False
    machine = Machine()
    return all(machine.allows(run, "begin_undo") for run in in_effect(members) if run.undoable)


async def uncaptured(engine: Engine, runs: Sequence[Run]) -> list[Run]:
    """The runs that broke off and were resolved as failed, and yet may have changed files."""
    return [
        run
        for run in runs
        if run.status == "failed" and run.snapshot and not run.snapshot.after
        if not (may_have_effect(run) or await engine.files.are_untouched(run.snapshot))
    ]


async def mark_undone(
    engine: Engine,
    scope_id: str,
    request: UndoRequest,
    left: Sequence[Run],
    undone: Sequence[Run] = (),
) -> Run:
    """Record the run as rolled back, if all its members have been. `left` are as `uncaptured`."""
    members = await engine.repository.members(scope_id)
    left = [run for run in left if scope_id in (run.plan_id, run.task_id)]
    paths, more = _steps(undone), sum(run.undo.more_steps for run in undone if run.undo)

    def step(records: RunRecords) -> None:
        update_from_members(records, members)
        standing, begun = in_effect(members), records.run.is_being_undone
        for run in (*standing, *left):
            records.warn(f"{(name := _named(run))[0].upper()}{name[1:]} was not undone.")
        if left or irreversible(members) or any(run.undoable for run in standing):
            if begun:
                records.send("call_off_undo", undo=None, lease=None)
            records.journal("partly_undone", request.by)
            return
        if not begun:
            undo.begin(records, request.planned(paths, engine.store.now()), None)
        undo.complete(records, steps=paths, more_steps=more)

    return (await engine.repository.amend(scope_id, step)).run


def _steps(undone: Sequence[Run]) -> list[UndoStep]:
    return [step for run in undone if run.undo for step in run.undo.steps]


def _named(member: Run) -> str:
    if member.position is None or member.task_id is not None:
        return f"run {member.id} ({member.tool_name})"
    return f"step {member.position} ({member.tool_name})"
