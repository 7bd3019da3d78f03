"""Locks and snapshots a call's paths, and commits its start. No tool runs before that commit."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from pev._policy.budgets import carry_over
from pev._policy.judge import under_new_rules, without_capture
from pev._policy.proposal import Refusal
from pev._run import edits, staleness
from pev._run.pending import PendingCall
from pev._run.records import RunRecords
from pev._run.repository import Step
from pev._run.steps import approval, execution
from pev.evidence.errors import Conflict
from pev.evidence.records.files import Snapshot
from pev.verifiers.builtin import check_approval


async def start(
    pending: PendingCall, records: RunRecords, authorize: Step | None, *, compare: bool
) -> None:
    """The run is then executing or refused. `authorize` enters its approval in the same commit.

    With `compare`, the call is refused unless it and its files are as they were approved.
    """
    engine, claim, run = pending.engine, pending.claim, records.run
    try:
        async with locked_snapshot(pending, run.id) as snapshot:
            if snapshot is not None and not run.approved:
                await _require_no_new_reason_to_ask(pending, snapshot)
            if compare:
                shown = edits.as_shown(pending.proposed, pending.judgement, run)
                await staleness.require_as_approved(engine, shown, records)
            if compare or snapshot is not None:  # time has passed
                pending.judgement = under_new_rules(pending.judgement, engine.live.reread())
            if pending.judgement.refusal is not None:
                raise pending.judgement.refusal
            staleness.require_same_directory(pending.judgement)
            await engine.repository.commit(records, partial(_step, pending, authorize, snapshot))
            claim.snapshot, claim.redactor = snapshot, pending.call.redactor
    except Refusal as refusal:
        await engine.repository.commit(records, partial(approval.refuse, refusal=refusal))


@asynccontextmanager
async def locked_snapshot(pending: PendingCall, run_id: str) -> AsyncIterator[Snapshot | None]:
    """None if the call writes no files. The locks are kept as `PathLocks.taking` says."""
    engine, judgement = pending.engine, pending.judgement
    writes = () if judgement.steps else judgement.call.writes  # a plan leaves that to its steps
    workspace = judgement.workspace is not None
    if not (writes or workspace):
        yield None
        return
    if workspace:
        await engine.recovery.recover_dead_writers()
    async with engine.locks.taking(pending.claim, writes, workspace=workspace):
        yield await engine.files.before(run_id, judgement)


async def _require_no_new_reason_to_ask(pending: PendingCall, snapshot: Snapshot) -> None:
    """The `Conflict` makes admission start over, with the stricter judgement."""
    if await pending.has_new_doubt():
        raise Conflict("The call before this one broke off.")
    if (stricter := without_capture(pending.judgement, snapshot.problem)) is not None:
        pending.judgement = stricter
        raise Conflict("Its risk was lowered for a capture that failed.")


def _step(
    pending: PendingCall, authorize: Step | None, snapshot: Snapshot | None, records: RunRecords
) -> None:
    judgement = pending.judgement
    if records.run.expires_at_utc and records.run.expires_at_utc <= records.now:
        raise Conflict("The request has expired meanwhile.")
    staleness.require_enough_approvers(judgement, records.run)
    if authorize is not None:
        authorize(records)
    if records.run.approved:
        status, finding = check_approval(records.run, records.ledger)
        if status != "passed":
            raise Refusal("gate_error", finding)
    if judgement.charges or records.run.charges:  # the settings may have changed
        records.update(charges=carry_over(judgement.charges, records.run.charges))
    if judgement.call.edit is not None:
        edits.take_up(pending.engine, judgement, records)
    execution.start(records, pending.running_lease(), snapshot)
