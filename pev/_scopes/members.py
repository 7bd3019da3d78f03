"""What the runs that a run holds, its members, say about it; and undoing them together."""

from collections.abc import Sequence

from msgspec.structs import replace

from pev._run.engine import Engine
from pev._run.machine import Machine, actions
from pev._run.records import RunRecords
from pev._run.steps import undo
from pev._undo.job import UndoRequest
from pev._undo.runs import may_have_effect, newest_first, undo_all
from pev.errors import RollbackRefused
from pev.evidence.records.bundles import Check, CheckStatus
from pev.evidence.records.caveats import exit_code
from pev.evidence.records.contracts import Action
from pev.evidence.records.files import Undo, UndoStep
from pev.evidence.records.runs import Run

_UNSURE = ("awaiting_approval", "executing", "verifying", "escalated")


def by_position(members: Sequence[Run]) -> dict[int, Run]:
    """The last attempt at each step."""
    return {run.position or 0: run for run in members}


def status_of(step: Run | None) -> CheckStatus:
    if step is None:
        return "failed"
    unchecked = step.reason_code == "verification_off" and step.outcome is not None
    if step.status == "verified" or (unchecked and step.outcome and step.outcome.error is None):
        return "passed"
    return "unknown" if step.status in _UNSURE and not unchecked and not step.undo else "failed"


def checks(planned: list[Action], members: Sequence[Run]) -> list[Check]:
    """One for each step. The whole's effect counts as checked only if that of every step was."""
    steps = by_position(members)
    checked = all(run.verification and run.verification.effect_checked for run in steps.values())
    return [
        Check(
            id=f"step_{position}",
            name=action.title,
            kind="tool_check" if checked and steps else "plan_step",
            status=status_of(step := steps.get(position)),
            summary=f"Run {step.id} is {step.status}." if step else "It did not run.",
            exit_code=exit_code(step) if step else None,
        )
        for position, action in enumerate(planned, 1)
    ]


def follow(records: RunRecords, members: Sequence[Run]) -> None:
    """Give each action of a plan the status of its step, and note if an undo is possible."""
    steps = by_position(members)
    planned = [
        replace(action, status=steps[position].status if position in steps else "not_run")
        for position, action in enumerate(records.contract.planned_actions, 1)
    ]
    if records.run.kind == "plan":
        records.contract = replace(records.contract, planned_actions=planned)
    records.update(undoable=not irreversible(members), member_count=len(members))


async def undo_members(
    engine: Engine, scope: Run, request: UndoRequest, *, dry_run: bool, partly: bool
) -> Run:
    """Undo them, newest first. Unless `partly`, one that has no way back refuses the whole."""
    Machine().send(replace(scope, undoable=True), "begin_undo")  # its members say if it is undoable
    members = await engine.repository.members(scope.id)
    if (stuck := irreversible(members)) and not partly:
        raise RollbackRefused(
            f"{scope.kind.capitalize()} {scope.id} was not undone, and nothing was changed: "
            f"{_named(stuck[0])} has no way back. Undo the other "
            f"{'steps' if scope.kind == 'plan' else 'calls'} one by one."
        )
    undoable = [run for run in _in_effect(members) if run.undoable]
    if scope.kind == "task":
        undoable = await newest_first(engine, undoable)
    undone = await undo_all(engine, undoable, request, dry_run=dry_run)
    paths = [step for run in undone if run.undo for step in run.undo.steps]
    if dry_run:
        return replace(scope, undo=_planned(engine, request, paths))
    for plan in members:
        if plan.holds_runs and plan.tool_ran != "no" and "rollback" in actions(plan):
            await mark_undone(engine, plan.id, request)
    return await mark_undone(engine, scope.id, request, paths)


async def mark_undone(
    engine: Engine, scope_id: str, request: UndoRequest, paths: Sequence[UndoStep] = ()
) -> Run:
    """Record the run as rolled back, if all its members have been."""
    members = await engine.repository.members(scope_id)

    def step(records: RunRecords) -> None:
        follow(records, members)
        for run in _in_effect(members):
            records.warn(f"{(name := _named(run))[0].upper()}{name[1:]} was not undone.")
        if irreversible(members) or any(run.undoable for run in _in_effect(members)):
            records.journal("partly_undone", request.by)
        else:
            undo.begin(records, _planned(engine, request, paths), None)
            undo.complete(records)

    return (await engine.repository.amend(scope_id, step)).run


def _planned(engine: Engine, request: UndoRequest, paths: Sequence[UndoStep]) -> Undo:
    by, reason, now = request.by, request.reason, engine.store.now()
    return Undo(
        status="planned",
        by=by,
        reason=reason,
        steps=list(paths),
        started_at_utc=now,
    )


def _in_effect(members: Sequence[Run]) -> list[Run]:
    """Those whose effect may still be there, newest first."""
    return [
        run
        for run in reversed(members)
        if may_have_effect(run) and not run.holds_runs and (run.plan_id or not run.read_only)
    ]


def _named(member: Run) -> str:
    if member.position is None or member.task_id is not None:
        return f"run {member.id} ({member.tool_name})"
    return f"step {member.position} ({member.tool_name})"


def irreversible(members: Sequence[Run]) -> list[Run]:
    """Those that keep the whole from counting as undone. One that surely failed does not."""
    return [
        run
        for run in _in_effect(members)
        if not run.undoable and (run.status != "failed" or run.unresolved)
    ]
