"""Undoes calls: several in a given order, or one whose checks have just failed."""

from collections import deque
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from pev._policy.proposal import Refusal
from pev._run.checks import KnownCall
from pev._run.claims import Claim
from pev._run.engine import Engine
from pev._run.machine import Machine
from pev._run.records import RunRecords
from pev._run.steps import undo
from pev._undo import sharing
from pev._undo.job import UndoJob, UndoRequest
from pev._undo.sharing import Spans
from pev.errors import Escalated, RollbackConflict, RollbackRefused
from pev.evidence import limits
from pev.evidence.errors import Conflict, StoreError
from pev.evidence.files.entries import Entry
from pev.evidence.records.runs import Run


async def undo_all(
    engine: Engine, runs: Sequence[Run], request: UndoRequest, *, dry_run: bool
) -> list[Run]:
    """Undo runs in the order given, but only if each could be undone when its turn comes."""
    spans = await sharing.spans(engine, runs)
    if dry_run or len(runs) > 1:
        runs = await _plan(engine, runs, request, spans)
    if dry_run:
        return list(runs)
    done = [await _undo_one(engine, run.id, request, spans) for run in runs]
    for job, _ in done[:-1]:
        await job.remove_emptied_folders()
    return [run for _, run in done]


async def _plan(
    engine: Engine, runs: Sequence[Run], request: UndoRequest, spans: Spans
) -> list[Run]:
    """Each run with the undo that it would get, in an order in which each can be undone."""
    planned: dict[str, Run] = {}
    assumed: dict[str, Entry] = {}
    pending = deque(runs)
    while pending:
        records = await _load_undoable(engine, (run := pending.popleft()).id)
        job = UndoJob(engine, records, request, spans)
        await job.paths()
        # A call that ran during a command may have put a file in a folder that the command made.
        can_wait = bool(pending) and _began_during(pending[0], run)
        trial = dict(assumed) if can_wait else assumed
        try:
            planned[run.id] = replace(records.run, undo=await job.examine(trial, planned))
            assumed = trial
        except RollbackConflict:
            if not can_wait:
                raise
            pending.insert(1, run)
    return list(planned.values())


def _began_during(run: Run, command: Run) -> bool:
    own, other = command.snapshot, run.snapshot
    return bool(own and own.workspace and other and other.taken_at_utc > own.taken_at_utc)


async def finish_automatic_undo(
    engine: Engine, claim: Claim, records: RunRecords, call: KnownCall
) -> Run:
    """A refusal or a failure is put on the run's record, and is not raised."""
    request = UndoRequest(undo.AUTOMATIC, None, lambda name: call.tool, {records.run.id: call})
    try:
        job = UndoJob(engine, records, request, await sharing.spans(engine, [records.run]))
        await job.paths()
        await job.examine({})
    except RollbackRefused as refusal:
        step = partial(undo.call_off, why=str(refusal))
        return (await engine.repository.amend(records, step)).run
    try:
        return await job.carry_out(claim, records)
    except (Escalated, RollbackRefused):
        return (await engine.repository.load(records.run.id)).run


async def newest_first(engine: Engine, runs: Sequence[Run]) -> list[Run]:
    """By when their tools ended: an early request may have been approved late."""
    ended = {run.id: await _end_in_journal(engine, run) for run in runs}
    return sorted(runs, key=lambda run: ended[run.id], reverse=True)


async def _end_in_journal(engine: Engine, run: Run) -> int:
    """Unlike a time, a place in the journal stays in order when the clock is set back."""
    entries = await engine.store.journal(0, limits.PAGE_MAX, run.id)
    state = "verifying" if run.outcome else "executing"
    places = [entry.seq for entry in entries if state in entry.event.states]
    return places[0] if places else max((entry.seq for entry in entries), default=0)


def may_have_effect(run: Run) -> bool:
    """False for a tool that failed without a trace, so that its rollback function is not called."""
    if run.tool_ran == "no" or run.status == "rolled_back" or run.reconciled == "not_done":
        return False
    tool_failed = run.status == "failed" and run.decision != "rollback" and not run.unresolved
    is_command = run.snapshot is not None and bool(run.snapshot.workspace)
    # A command can have its effect without changing a file.
    return not (tool_failed and run.undoable and not run.changes and not is_command)


async def _load_undoable(engine: Engine, run_id: str) -> RunRecords:
    records = await engine.repository.load(run_id)
    if records.run.is_being_undone:  # perhaps by a process that has just died
        await engine.recovery.await_heartbeats([records.run])
        records = await engine.repository.load(run_id)
    Machine().send(records.run, "begin_undo")  # raises if the run's state does not allow it
    return records


async def _undo_one(
    engine: Engine, run_id: str, request: UndoRequest, spans: Spans
) -> tuple[UndoJob, Run]:
    async with engine.claims.on(run_id) as claim:
        while True:
            records = await _load_undoable(engine, run_id)
            job = UndoJob(engine, records, request, spans)
            try:
                async with engine.locks.taking(claim, await job.paths()):
                    step = partial(undo.begin, undo=await job.examine({}), lease=claim.lease())
                    await engine.repository.commit(records, step)
            except Conflict:
                continue
            except Refusal as refusal:
                raise RollbackRefused(f"Run {run_id} was not undone. {refusal.reason}") from None
            try:
                return job, await job.carry_out(claim, records)
            except StoreError as error:
                raise StoreError(
                    f"The undo of run {run_id} had begun, but how it went could not be recorded. "
                    f"{error} Then undo the run again."
                ) from error
