"""Admits a call in observe mode, where nothing may hold its tool up."""

from contextlib import suppress
from functools import partial

from pev._policy.judge import without_capture
from pev._policy.judgement import Judgement
from pev._policy.proposal import Refusal
from pev._run.draft import draft_run
from pev._run.pending import PendingCall
from pev._run.records import RunRecords
from pev._run.repeats import History, history_of, is_interrupted_scope, may_be_repeated
from pev._run.start import locked_snapshot
from pev._run.steps import execution, observation, undo
from pev.evidence.errors import Conflict
from pev.evidence.records.files import Snapshot
from pev.evidence.records.runs import Run

_PLAN_REFUSED = "Its plan would have been refused."


async def admit_observed(pending: PendingCall) -> RunRecords | Run:
    """Start a run that says what enforcing would have done, or give a plan or task to resume."""
    pending.claim.is_observed = True
    while True:
        history = await _look_up(pending)
        earlier = history.repeated
        if earlier is not None and is_interrupted_scope(earlier):
            return earlier
        if earlier and (earlier.tool_ran == "no" or may_be_repeated(earlier, pending.call)):
            earlier = None  # enforcing would not have answered the call with it
        with suppress(Conflict):
            standing = await pending.standing(read_limits=True)
            asks = standing.needs_approval
            records, judgement = await draft_run(pending, history, standing, for_approver=asks)
            if standing.plan is not None and standing.plan.run.would == "deny":
                judgement = judgement.refused(Refusal("outside_plan", _PLAN_REFUSED))
            observation.mark(records, judgement, grant=standing.grant, repeats=earlier)
            await _start(pending, judgement, records)
            return records


async def _look_up(pending: PendingCall) -> History:
    key = pending.identity.key
    related = [] if pending.is_anonymous else await pending.related_runs()
    # It will run in any case, so it is nobody's retry.
    related = [run for run in related if run.call_key == key or not run.awaits_retry]
    pending.judgement = pending.judgement.after(related)
    return history_of(related, pending.call, key, pending.engine.store.now())


async def _start(pending: PendingCall, judgement: Judgement, records: RunRecords) -> None:
    """If another run has its paths, it starts without a snapshot, and cannot be undone."""
    claim = pending.claim

    async def commit(snapshot: Snapshot | None) -> None:
        claim.tool_started = True  # its caller goes ahead, whatever becomes of this commit
        start = partial(execution.start, lease=pending.running_lease(), snapshot=snapshot)
        await pending.engine.repository.commit(records, start)
        claim.snapshot, claim.redactor = snapshot, judgement.call.redactor

    try:
        async with locked_snapshot(pending, records.run.id) as snapshot:
            stricter = without_capture(judgement, snapshot.problem if snapshot else None)
            if stricter is not None and records.run.would is None:
                observation.mark(records, stricter)
            await commit(snapshot)
    except Refusal as in_the_way:
        undo.rule_out(records, in_the_way.reason)
        await commit(None)
