"""Stays with the run that a call has opened or repeats, until that run starts, ends or parks."""

from contextlib import suppress
from functools import partial

import anyio

from pev._policy.proposal import Refusal
from pev._run.approver import consult
from pev._run.limits import under_limits
from pev._run.machine import Machine
from pev._run.pending import PendingCall
from pev._run.records import RunRecords
from pev._run.repeats import latest_attempt, may_be_repeated
from pev._run.start import start
from pev._run.steps import approval
from pev.evidence.errors import Conflict, StoreError
from pev.evidence.records.runs import RUNNING, Run

_POLL_SECONDS = 1.0


class Follower:
    """One caller's wait on one run, or on the run that an approver's edit puts in its place."""

    def __init__(self, pending: PendingCall, *, opened_it: bool) -> None:
        self._pending = pending
        self._engine = pending.engine
        self._attached = opened_it
        """This caller has taken the run's lease."""
        self._saw_it_open = opened_it
        """This caller found the run open, and so has waited for its ending."""

    async def follow(self, run_id: str) -> RunRecords | Run | None:
        """Gives what `admit` does, or None if the run turns out not to answer this call."""
        pending, engine, claim = self._pending, self._engine, self._pending.claim
        claim.watch(run_id)
        while True:
            records = await engine.repository.load(run_id)
            run = records.run
            if run.replaced_by is not None:
                claim.watch(run_id := run.replaced_by)
                continue
            # Without a call id, a caller may only have a run that no other caller has taken.
            is_free = run.unheard and run.lease is None and not self._attached
            if not (pending.has_id or is_free or records.is_held_by(claim.id)):
                if run.reason_code != "over_budget":  # such a request is made again, with its edit
                    await pending.adopt(None)
                return None
            if run.status not in (*RUNNING, "awaiting_approval"):
                with suppress(Conflict):
                    return await self._take_ending(records)
                continue
            self._saw_it_open = True
            if run.status in RUNNING:
                if not await engine.recovery.recover_if_dead(run):
                    await claim.wait(_POLL_SECONDS)
                continue
            try:
                await self._advance(records)
            except Conflict:
                continue
            run, holds_it = records.run, records.is_held_by(claim.id)
            if run.status == "executing":
                return records
            self._attached = self._attached or holds_it
            del records  # a caller may wait for hours, and keeps as little as it can
            if not run.is_undecided:
                continue
            if engine.background.stopping or not pending.call.context.wait:
                claim.parks = True
                return (await claim.settle() or run) if holds_it else run
            await self._await_decision(run, ask_host=holds_it)

    async def _take_ending(self, records: RunRecords) -> Run | None:
        """The ended run, marked as heard. None if the call must be looked up again."""
        pending, run, key = self._pending, records.run, self._pending.identity.key
        # A caller that waited for the run gets its ending, unless that is only its owner's loss.
        orphaned = run.unresolved or run.reason_code in ("withdrawn", "not_done")
        if may_be_repeated(run, pending.call) and (orphaned or not self._saw_it_open):
            return None
        if self._needs_reconciling(run) or await self._has_been_retried(run):
            return None
        is_retry = key not in (run.call_key, run.retry_key)
        if run.unheard:
            retry_key = key if is_retry and pending.has_id else None
            step = partial(approval.acknowledge, retry_key=retry_key)
            await self._engine.repository.commit(records, step)
        elif is_retry:  # another retry has been given its result
            return None
        return records.run

    def _needs_reconciling(self, run: Run) -> bool:
        """This caller has not tried to settle the run, or another's try broke off in its checks."""
        if not (run.unresolved and self._pending.call.tool.reconcile):
            return False
        return run.id not in self._pending.reconciled or Machine().allows(run, "resume_checks")

    async def _has_been_retried(self, run: Run) -> bool:
        """The run had no effect, and another caller has since made a later attempt at the call."""
        key = self._pending.identity.key
        if run.reason_code != "not_done" or run.call_key != key:
            return False
        return (
            latest_attempt(await self._pending.related_runs(), key) or run
        ).attempt > run.attempt

    async def _advance(self, records: RunRecords) -> None:
        """Start a request that is approved, refuse one that is now denied, or else wait on it."""
        pending, run, commit = self._pending, records.run, self._engine.repository.commit
        await pending.adopt(run.edit)
        grant = await pending.reconsider(run)
        may_start = run.approved or grant is not None
        if may_start and await end_if_newly_over_budget(pending, records):
            self._saw_it_open = pending.has_asked_approver = False
        elif (refusal := pending.judgement.refusal) is not None:
            await commit(records, partial(approval.refuse, refusal=refusal))
        elif may_start:
            authorize = None if grant is None else partial(approval.approve_by_grant, grant=grant)
            await start(pending, records, authorize, compare=True)
        elif pending.call.context.wait and (
            run.lease is None
            or not (self._attached or self._engine.claims.holder(run.id, run.lease))
        ):
            await commit(records, partial(approval.attach, lease=pending.waiting_lease()))

    async def _await_decision(self, run: Run, *, ask_host: bool) -> None:
        """The host's approver is asked once, by the caller that holds the lease."""
        pending = self._pending
        if not ask_host or (approver := pending.approver) is None:
            return await self._await_change(run)
        pending.has_asked_approver = True
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(consult, self._engine, approver, pending.call, run)
                await self._await_change(run)
                tasks.cancel_scope.cancel()
        except* StoreError as errors:
            raise errors.exceptions[0] from None

    async def _await_change(self, run: Run) -> None:
        """Return when there may be something for `_advance` to do."""
        pending, engine = self._pending, self._engine
        latest: Run | None = run
        while latest and latest.expires_at_utc and latest.is_undecided:
            seconds = (latest.expires_at_utc - engine.store.now()).total_seconds()
            if seconds <= 0 or engine.background.stopping:
                return
            await pending.claim.wait(seconds)
            if pending.policy_has_changed and (
                await pending.reconsider(run) or pending.judgement.refusal
            ):
                return
            latest = await engine.store.get(Run, run.id)
            if latest and latest.lease is None and (pending.approver or not self._attached):
                return  # the caller that held it has gone, so this one takes over


async def end_if_newly_over_budget(pending: PendingCall, records: RunRecords) -> bool:
    """End a request whose approver was not told that it is over budget, so as to ask again."""
    limited = await under_limits(pending.engine.store, pending.judgement, records.run.charges)
    if limited.refusal is not None or limited.asks == pending.judgement.asks:
        pending.refuse(limited.refusal)
        return False

    def end(records: RunRecords) -> None:
        why = f"It fitted when it was requested, so it is asked anew. {limited.asks[0].text}"
        approval.refuse(records, Refusal("over_budget", why))
        records.send("acknowledge", lease=None)

    await pending.engine.repository.commit(records, end)
    return True
