"""Starts a run in observe mode, where nothing may hold its tool up."""

from functools import partial

from pev._policy.judge import without_capture
from pev._policy.judgement import Judgement
from pev._policy.proposal import Refusal
from pev._run.claims import Claim
from pev._run.engine import Engine
from pev._run.records import RunRecords
from pev._run.steps import execution, observation, undo
from pev.evidence.records.files import Snapshot
from pev.evidence.records.runs import Lease


async def start_observed(
    engine: Engine, claim: Claim, judgement: Judgement, records: RunRecords, lease: Lease
) -> None:
    """If another run has its paths, it starts without a snapshot, and cannot be undone."""
    writes = () if judgement.steps else judgement.call.writes
    workspace = judgement.workspace is not None

    async def commit(snapshot: Snapshot | None) -> None:
        claim.tool_started = True  # its caller goes ahead, whatever becomes of this commit
        start = partial(execution.start, lease=lease, snapshot=snapshot)
        await engine.repository.commit(records, start)
        claim.snapshot, claim.redactor = snapshot, judgement.call.redactor

    try:
        if workspace:
            await engine.recovery.recover_dead_writers()
        async with engine.locks.taking(claim, writes, workspace=workspace):
            snapshot = None
            if writes or workspace:
                snapshot = await engine.files.before(records.run.id, judgement)
                stricter = without_capture(judgement, snapshot.problem)
                if stricter is not None and records.run.would is None:
                    observation.mark(records, stricter, granted=False, repeats=None)
            await commit(snapshot)
    except Refusal as in_the_way:
        undo.rule_out(records, in_the_way.reason)
        await commit(None)
