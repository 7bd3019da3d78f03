"""Finds the earlier runs that bear on a call: the one that it repeats, and its twins."""

from pev._calls.request import Request
from pev._run import gate
from pev._run.desk import Desk
from pev._run.undoing import AUTOMATIC
from pev.evidence.records.runs import RUNNING, Run


async def look_up(
    desk: Desk, request: Request, identity: tuple[str, str]
) -> tuple[Run | None, list[Run]]:
    """The run that this call repeats, if any, and the like calls that are unresolved."""
    digest, key = identity
    has_id = request.context.call_id is not None
    related = await desk.store.related_runs(key, digest, desk.process)
    held = [run for run in related if run.lease and run.lease.process != desk.process]
    if held and not (has_id and any(run.call_key == key for run in related)):
        await desk.sound_out(held)
        related = await desk.store.related_runs(key, digest, desk.process)
    same = [run for run in related if run.call_key == key]
    if has_id:
        earlier = max(same, key=lambda run: run.attempt, default=None)
    else:
        # Two like calls can park at the same moment. One that has its answer comes first.
        free = [run for run in same if run.lease is None and (run.unheard or is_broken_plan(run))]
        earlier = min(free, key=gate.is_undecided, default=None)
    return earlier, [run for run in related if run.unresolved or run.still_running]


def is_broken_plan(run: Run) -> bool:
    """Such a plan is taken up where it stopped, and not begun again."""
    return run.kind == "plan" and run.status == "escalated" and run.unresolved


def supersedes(request: Request, run: Run) -> bool:
    """Whether repeating the call opens a new run, linked to this one."""
    if run.unheard or run.still_running or run.status in RUNNING:
        return False
    if run.reason_code in ("expired", "stale_target", "withdrawn"):
        return True
    raised = run.outcome is not None and run.outcome.error is not None
    unsure = run.status == "escalated" and (run.unresolved or raised)
    undone = run.status == "rolled_back" and run.undo is not None and run.undo.by == AUTOMATIC
    failed = run.status == "failed" and not run.is_being_undone
    return bool(request.tool.retry_safe) and (failed or undone or unsure)


async def has_new_twin(desk: Desk, request: Request) -> bool:
    """Whether a like call's outcome has become unknown while this one waited."""
    if request.needs_person:
        return False
    digest, key = request.identity(desk.store.salt)
    request.heed(await desk.store.related_runs(key, digest, desk.process))
    return request.needs_person
