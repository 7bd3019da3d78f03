"""Taking runs back."""

from pev._harness.lifecycle import Lifecycle
from pev._harness.operating import decider
from pev._harness.queries import check_id
from pev._run import plan_steps
from pev._run.desk import Desk
from pev._run.machine import Machine
from pev._run.undoing import Order, undo_all
from pev.errors import RollbackRefused
from pev.evidence import limits
from pev.evidence.intake import check_name, check_reason
from pev.evidence.records.files import Undo
from pev.evidence.records.runs import RUNNING, Run
from pev.evidence.store import Query, every


class Undoing(Lifecycle):
    async def rollback(
        self, id: str, *, by: str | None = None, reason: str | None = None, dry_run: bool = False
    ) -> Run:
        """Put the run's files back, call its tool's `rollback`, and check the result.

        For a plan, do so for each step in reverse. `run.undo` says what was done or, with
        `dry_run`, what would be. If a path has changed since, this raises `RollbackConflict`, and
        for any other obstacle `RollbackRefused`; both change nothing. If the undo breaks off
        midway it raises `Escalated`, and calling it again finishes the work.
        """
        order = Order(decider(by), check_reason(reason), self._known_tool)
        async with self._desk() as desk:
            await desk.sweep()
            run = (await desk.load(check_id(id, "run"))).run
            if run.kind != "plan":
                return (await undo_all(desk, [run], order, dry_run=dry_run))[0]
            Machine(run).send("undo", run)
            _require_idle(run)
            return await plan_steps.undo_plan(desk, run, order, dry_run=dry_run, partly=False)

    async def rollback_session(
        self,
        session_id: str,
        *,
        by: str | None = None,
        reason: str | None = None,
        dry_run: bool = False,
    ) -> list[Run]:
        """Undo a session's runs, newest first, if all of them can be. Errors are as in `rollback`.

        Returns each run that had an effect. One that has no way back is left as it is.
        """
        order = Order(decider(by), check_reason(reason), self._known_tool)
        wanted = Query({"source_session_id": check_name(session_id, "session_id")})
        async with self._desk() as desk:
            await desk.sweep()
            runs = [
                run
                async for run in every(desk.store, Run, wanted)
                if (run.kind == "plan" and run.tool_ran != "no" and run.status != "rolled_back")
                or (run.kind == "call" and plan_steps.may_have_effect(run))
            ]
            for run in runs:
                _require_idle(run)
            # By when their tools ended: an early request may have been approved late.
            calls = [run for run in runs if run.kind == "call" and not run.read_only]
            ended = {run.id: await _ended(desk, run) for run in calls}
            calls.sort(key=lambda run: ended[run.id], reverse=True)
            undoable = [run for run in calls if _can_be_tried(run)]
            undone = {run.id: run for run in await undo_all(desk, undoable, order, dry_run=dry_run)}
            for plan in runs:
                if plan.kind == "plan" and not dry_run:
                    undo = Undo(
                        status="planned",
                        by=order.by,
                        reason=order.reason,
                        started_at_utc=desk.store.now(),
                    )
                    await plan_steps.mark_undone(desk, plan.id, undo)
        return [undone.get(run.id, run) for run in calls]


def _require_idle(run: Run) -> None:
    if run.status in RUNNING or run.still_running:
        raise RollbackRefused(
            f"Nothing was undone: run {run.id} is still running. Wait for it, or cancel it."
        )


async def _ended(desk: Desk, run: Run) -> int:
    """Its place in the journal, which unlike a time stays in order when the clock is set back."""
    entries = await desk.store.journal(0, limits.PAGE_MAX, run.id)
    state = "verifying" if run.outcome else "executing"
    places = [entry.seq for entry in entries if state in entry.event.states]
    return places[0] if places else max((entry.seq for entry in entries), default=0)


def _can_be_tried(run: Run) -> bool:
    spent = run.undo is not None and run.undo.function in ("started", "failed")
    return run.undoable and not run.pruned_at_utc and not spent
