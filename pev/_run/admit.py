"""Stage 2, admit: find or open the call's run, wait for its approval, and commit its start."""

from contextlib import suppress
from functools import partial

import anyio
from msgspec import Struct

from pev._policy import grants
from pev._policy.budgets import carry_over
from pev._policy.judge import under_new_rules, without_capture
from pev._policy.judgement import Judgement
from pev._policy.proposal import Refusal, intended_content
from pev._run import edits, staleness
from pev._run.approver import Approver, consult
from pev._run.claims import Claim
from pev._run.engine import Engine
from pev._run.identity import identify, is_interrupted_scope, may_be_repeated
from pev._run.limits import has_run_out, under_limits
from pev._run.observed import start_observed
from pev._run.reconcile import settle_alike
from pev._run.records import RunRecords
from pev._run.repeats import repeated_run
from pev._run.repository import Step
from pev._run.steps import approval, execution, observation
from pev._run.steps.opening import Preview, draft, record_all_arguments
from pev.evidence.errors import Conflict, StoreError
from pev.evidence.records.approvals import Edit, is_met
from pev.evidence.records.files import Snapshot
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import RUNNING, Lease, Run
from pev.evidence.store import Store
from pev.verifiers.builtin import check_approval

_POLL_SECONDS = 1.0


async def covering_grant(store: Store, judgement: Judgement) -> LedgerEntry | None:
    if not judgement.asks or judgement.refusal is not None:
        return None
    for entry in await store.grants():
        covers = entry.grant and grants.covers(entry.grant, entry.decided_by or "", judgement)
        if covers and not await has_run_out(store, entry):
            return entry
    return None


class Hosting(Struct, frozen=True):
    """The host runs the tool itself. See `Harness.begin`."""

    tentative: bool
    prompt: str | None


class Admission:
    """Each round reads the store and then commits only if nothing changed; else it starts over."""

    def __init__(
        self,
        engine: Engine,
        claim: Claim,
        judgement: Judgement,
        approver: Approver | None = None,
        hosting: Hosting | None = None,
    ) -> None:
        self._engine = engine
        self._repository = engine.repository
        self._claim = claim
        self._judgement = self._proposed = judgement
        self._call = call = judgement.call
        self._approver = self._hosts_approver = approver if call.context.wait else None
        self._hosting = hosting
        self._identity = identify(call, engine.store.salt)
        self._has_id = claim.parks = call.context.call_id is not None
        self._observes = claim.is_observed = engine.settings.observe
        self._attached = False
        """This caller has taken the lease of the run that it follows."""
        self._retries: Run | None = None
        """A reconciled run that had no effect, of which this call is the retry."""
        self._reconciled: set[str] = set()
        """The runs in doubt that this caller has tried to settle."""
        self._saw_it_open = False
        self._was_held_up = False
        """A commit of its own has conflicted, perhaps with a pause or a budget."""
        self._policy_version = engine.watchers.policy_version

    @property
    def judgement(self) -> Judgement:
        """That of the call as it is to run, which an approver may have changed."""
        return self._judgement if self._call.edit else self._proposed

    async def admit(self) -> RunRecords | Run:
        """The records of a run that this caller has started, or else the run that answers it.

        That run has ended without this caller, or is parked.
        """
        refusal = self._judgement.refusal
        # Neither refusal is a verdict on the call itself, so neither may answer a later one.
        anonymous = refusal is not None and refusal.code in ("invalid_arguments", "outside_plan")
        await self._engine.claims.settle_leftovers()
        while True:
            earlier, in_doubt = (None, []) if anonymous else await self._look_up()
            self._attached = self._saw_it_open = False
            if earlier is not None and is_interrupted_scope(earlier):
                return earlier
            if earlier is not None and not (self._observes or may_be_repeated(earlier, self._call)):
                run_id = earlier.id
            else:
                try:
                    records = await self._open(earlier, in_doubt, anonymous=anonymous)
                except Conflict:
                    self._was_held_up = True
                    continue
                if records.run.status == "executing":
                    return records
                if records.run.status == "rejected" or not self._call.context.wait:
                    return records.run
                run_id = records.run.id
                self._attached = self._saw_it_open = True
                del records  # a caller may wait for hours, and keeps as little as it can
            del earlier, in_doubt
            if (admitted := await self._follow(run_id)) is not None:
                return admitted

    async def park(self) -> Run | None:
        """The call's undecided request, opened if need be; or None, with nothing changed."""
        while self._judgement.refusal is None:
            earlier, in_doubt = await self._look_up()
            if earlier is not None and not may_be_repeated(earlier, self._call):
                records = await self._repository.load(earlier.id)
                run = records.run
                if run.status != "awaiting_approval":
                    return None
                if not (run.approved or await self._reconsider(run)):
                    return run
                with suppress(Conflict):
                    if not await self._end_if_outdated(records):
                        return None
                continue
            await self._join_task()
            judgement, grant = await self._limited(read=bool(self._judgement.charges))
            if judgement.refusal is not None or not judgement.asks or grant is not None:
                return None
            with suppress(Conflict):
                run = (await self._open(earlier, in_doubt, limited=judgement)).run
                return run if run.is_undecided else None
        return None

    async def _look_up(self) -> tuple[Run | None, list[Run]]:
        """The run that this call repeats, if any, and the alike calls whose outcome is in doubt."""
        related = await self._related()
        process, key = self._engine.claims.process, self._identity.key
        elsewhere = [run for run in related if run.lease and run.lease.process != process]
        joins_one = self._has_id and any(run.call_key == key for run in related)
        if elsewhere and not (joins_one or self._observes):
            await self._engine.recovery.await_heartbeats(elsewhere)
            related = await self._related()
        if not related:
            return None, []
        if self._observes:  # it will run in any case, so it is nobody's retry
            related = [run for run in related if run.call_key == key or not run.awaits_retry]
        reconciles = self._call.tool.reconcile and not self._observes
        if reconciles and (unknown := [run for run in related if run.unresolved]):
            self._reconciled.update(run.id for run in unknown)
            await settle_alike(self._engine, unknown, self._proposed.call, self._identity)
            related = await self._related()
        earlier, self._retries = repeated_run(related, self._call, key, self._engine.store.now())
        if self._retries and self._judgement.needs_person and not self._proposed.needs_person:
            self._judgement = under_new_rules(self._proposed, self._engine.live.current())
            self._call = self._judgement.call  # the doubt for which it asked is gone
        if earlier and earlier.argument_digest == self._identity.digest and not self._observes:
            await self._adopt(earlier.edit)
        self._judgement = self._judgement.after(related)
        return earlier, [run for run in related if run.is_in_doubt]

    async def _adopt(self, edit: Edit | None) -> None:
        """Go on with the call as an approver has changed it, also in any later attempt."""
        if edit != self._call.edit:
            self._judgement = self._proposed
            if edit is not None:
                self._judgement = await edits.judge_edited(self._engine, self._proposed, edit)
                await self._join_task()  # it may now write where its task may not
            self._call = self._judgement.call

    async def _related(self) -> list[Run]:
        digest, key = self._identity
        return await self._engine.store.related_runs(key, digest, self._engine.claims.process)

    async def _has_new_doubt(self) -> bool:
        """Whether the outcome of an alike call has become unknown while this one waited."""
        if self._judgement.needs_person:
            return False
        self._judgement = self._judgement.after(await self._related())
        return self._judgement.needs_person

    async def _limited(self, *, read: bool) -> tuple[Judgement, LedgerEntry | None]:
        """The judgement under pauses and budgets, and the grant that would answer it."""
        store, judgement = self._engine.store, self._judgement
        if read or judgement.asks:
            judgement = await under_limits(store, judgement)
        return judgement, await covering_grant(store, judgement)

    async def _end_if_outdated(self, records: RunRecords) -> bool:
        """End a request whose approver was not told that it is over budget, so as to ask again."""
        limited = await under_limits(self._engine.store, self._judgement, records.run.charges)
        if limited.refusal is not None or limited.asks == self._judgement.asks:
            self._judgement = self._judgement.refused(limited.refusal)
            return False

        def end(records: RunRecords) -> None:
            why = f"It fitted when it was requested, so it is asked anew. {limited.asks[0].text}"
            approval.refuse(records, Refusal("over_budget", why))
            records.send("acknowledge", lease=None)

        await self._repository.commit(records, end)
        self._saw_it_open, self._approver = False, self._hosts_approver
        return True

    async def _open(
        self,
        earlier: Run | None,
        in_doubt: list[Run],
        *,
        limited: Judgement | None = None,
        anonymous: bool = False,
    ) -> RunRecords:
        """Commit a new run as refused, as waiting for approval, or as started."""
        engine, plan, task = self._engine, await self._load_plan(), await self._join_task()
        judgement, grant = limited, None
        if judgement is None:
            judgement, grant = await self._limited(read=self._was_held_up or self._observes)
        recorded, unshowable = record_all_arguments(judgement, engine.store.salt)
        judgement = judgement.refused(self._judgement.refusal or unshowable)
        prompt = self._hosting.prompt if self._hosting and judgement.asks and not grant else None
        if prompt is not None and not is_met(judgement.quorum, [prompt]):
            prompt = None  # it cannot say who answered, so the operators decide
        waits, preview = bool(judgement.asks) and grant is None and prompt is None, Preview()
        if waits and judgement.refusal is None:
            try:
                seconds = engine.settings.timeouts.policy_seconds
                contents = [await intended_content(step.call, seconds) for step in judgement.calls]
                preview = await engine.files.preview(judgement, contents)
            except Refusal as refusal:
                judgement = judgement.refused(refusal)
        outside = judgement.refusal is not None and judgement.refusal.code == "outside_task"
        identity = None if anonymous or outside else self._identity
        previous, now = earlier or next(iter(in_doubt), None), engine.store.now()
        applied = observation.unenforced(judgement) if self._observes else judgement
        records = draft(
            applied, recorded, preview, engine.host_checks, identity, previous, plan, now
        )
        self._claim.watch(records.run.id)
        records.preconditions = [plan.run] if plan else []
        if task is not None:  # so that no call begins once the task's last check has
            records.update(task_id=task.id)
            records.preconditions.append(task)
        if self._retries is not None:
            records.predecessor = retried = await self._repository.load(self._retries.id)
            if not retried.run.awaits_retry:
                raise Conflict("Another caller has retried it.")
            retried.now = now
            approval.acknowledge(retried)
        if engine.live.problem:
            records.warn(engine.live.problem)

        def authorize(records: RunRecords) -> None:
            member = judgement.membership
            if plan is not None and member and member.shares_approval and not judgement.asks:
                approval.approve_by_plan(records, plan.run)
            elif grant is not None:
                approval.approve_by_grant(records, grant)
            elif prompt is not None:
                records.update(prompt=prompt)
            elif judgement.waiver is not None:
                approval.waive(records, judgement.waiver.text)

        if self._observes:
            ran = earlier and earlier.tool_ran != "no" and not may_be_repeated(earlier, self._call)
            repeats = earlier if ran else None
            observation.mark(records, judgement, granted=grant is not None, repeats=repeats)
            await start_observed(engine, self._claim, judgement, records, self._running_lease())
        elif judgement.refusal is not None:
            step = partial(approval.refuse, refusal=judgement.refusal)
            await self._repository.commit(records, step)
        elif waits:
            lease = self._waiting_lease() if self._call.context.wait else None
            seconds = engine.settings.approvals.timeout_seconds
            await self._repository.commit(
                records, partial(approval.ask, seconds=seconds, lease=lease)
            )
        else:
            # An earlier attempt at a step may have changed the step's paths, as it was meant to.
            first_try = earlier is None or earlier.tool_ran == "no"
            await self._start(records, authorize, compare=plan is not None and first_try)
        return records

    async def _load_plan(self) -> RunRecords | None:
        if (member := self._judgement.membership) is None:
            return None
        plan = await self._repository.load(member.scope_id)
        if not (plan.run.status in ("executing", "escalated") and plan.is_held_by(member.claim_id)):
            refusal = Refusal("outside_plan", f"The plan is {plan.run.status}.")
            self._judgement = self._judgement.refused(refusal)
        return plan

    async def _join_task(self) -> Run | None:
        if self._judgement.task is None:
            return None
        task, refusal = await self._judgement.task.join(self._judgement)
        self._judgement = self._judgement.refused(refusal)
        return task

    async def _start(self, records: RunRecords, authorize: Step, *, compare: bool) -> None:
        """Lock and snapshot the paths, and commit the start. Every tool starts through here.

        With `compare`, the call is refused unless it and its files are as they were approved.
        """
        engine, claim, call = self._engine, self._claim, self._call
        writes = () if self._judgement.steps else call.writes
        workspace = self._judgement.workspace is not None
        captures = bool(writes) or workspace
        take_up = edits.taking_up(engine, self._judgement) if call.edit else None

        def start(snapshot: Snapshot | None, records: RunRecords) -> None:
            if records.run.expires_at_utc and records.run.expires_at_utc <= records.now:
                raise Conflict("The request has expired meanwhile.")
            staleness.require_enough_approvers(self._judgement, records.run)
            authorize(records)
            if records.run.approved:
                status, finding = check_approval(records.run, records.ledger)
                if status != "passed":
                    raise Refusal("gate_error", finding)
            if self._judgement.charges or records.run.charges:  # the settings may have changed
                records.update(charges=carry_over(self._judgement.charges, records.run.charges))
            if take_up is not None:
                take_up(records)
            execution.start(records, self._running_lease(), snapshot)

        try:
            if workspace:
                await engine.recovery.recover_dead_writers()
            async with engine.locks.taking(claim, writes, workspace=workspace):
                if captures and not records.run.approved and await self._has_new_doubt():
                    raise Conflict("The call before this one broke off.")
                snapshot = None
                if captures:
                    snapshot = await engine.files.before(records.run.id, self._judgement)
                    stricter = without_capture(self._judgement, snapshot.problem)
                    if stricter is not None and not records.run.approved:
                        self._judgement = stricter
                        raise Conflict("Its risk was lowered for a capture that failed.")
                if compare:
                    shown = edits.as_shown(self._proposed, self._judgement, records.run)
                    await staleness.require_as_approved(engine, shown, records)
                if compare or captures:  # time has passed
                    self._judgement = under_new_rules(self._judgement, engine.live.reread())
                if self._judgement.refusal is not None:
                    raise self._judgement.refusal
                staleness.require_same_directory(self._judgement)
                await self._repository.commit(records, partial(start, snapshot))
                claim.snapshot, claim.redactor = snapshot, call.redactor
        except Refusal as refusal:
            await self._repository.commit(records, partial(approval.refuse, refusal=refusal))

    async def _follow(self, run_id: str) -> RunRecords | Run | None:
        """Stay with a run until it starts, ends or parks. None if it is another call's."""
        claim = self._claim
        claim.watch(run_id)
        while True:
            records = await self._repository.load(run_id)
            run = records.run
            if run.replaced_by is not None:
                claim.watch(run_id := run.replaced_by)
                continue
            taken = self._attached or run.lease or not run.unheard
            if not self._has_id and taken and not records.is_held_by(claim.id):
                if run.reason_code != "over_budget":  # that one is this call's, to be asked anew
                    await self._adopt(None)
                return None
            if run.status not in (*RUNNING, "awaiting_approval"):
                with suppress(Conflict):
                    return await self._take_ending(records)
                continue
            self._saw_it_open = True
            if run.status in RUNNING:
                if not await self._engine.recovery.recover_if_dead(run):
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
            del records  # and its machine with it
            if run.is_undecided and (
                self._engine.background.stopping or not self._call.context.wait
            ):
                claim.parks = True
                return (await claim.settle() or run) if holds_it else run
            if run.is_undecided:
                await self._await_decision(run, ask_host=holds_it)

    async def _take_ending(self, records: RunRecords) -> Run | None:
        run = records.run
        # Whoever watched a run end is told so, unless all that ended was its owner.
        orphaned = run.unresolved or run.reason_code in ("withdrawn", "not_done")
        if may_be_repeated(run, self._call) and (orphaned or not self._saw_it_open):
            return None
        if run.unresolved and self._call.tool.reconcile and run.id not in self._reconciled:
            return None
        key = self._identity.key
        is_retry = key not in (run.call_key, run.retry_key)
        if run.unheard:
            step = partial(
                approval.acknowledge, retry_key=key if is_retry and self._has_id else None
            )
            await self._repository.commit(records, step)
        elif is_retry:  # another retry has been given its result
            return None
        return records.run

    async def _advance(self, records: RunRecords) -> None:
        """Start a request that is approved, refuse one that is now denied, or else wait on it."""
        await self._adopt(records.run.edit)
        run, grant = records.run, await self._reconsider(records.run)
        if (run.approved or grant is not None) and await self._end_if_outdated(records):
            return
        if (refusal := self._judgement.refusal) is not None:
            await self._repository.commit(records, partial(approval.refuse, refusal=refusal))
        elif grant is not None:
            await self._start(
                records, partial(approval.approve_by_grant, grant=grant), compare=True
            )
        elif run.approved:
            await self._start(records, lambda records: None, compare=True)
        elif self._call.context.wait and (
            run.lease is None
            or not (self._attached or self._engine.claims.holder(run.id, run.lease))
        ):
            await self._repository.commit(
                records, partial(approval.attach, lease=self._waiting_lease())
            )

    async def _reconsider(self, run: Run) -> LedgerEntry | None:
        """Apply the latest rules, and find a grant that would answer the request."""
        live = self._engine.live
        self._policy_version = self._engine.watchers.policy_version
        settings = live.reread() if run.approved else live.current()
        self._judgement = under_new_rules(self._judgement, settings)
        if run.approved or run.needs_person:
            return None
        grant = await covering_grant(self._engine.store, self._judgement)
        if grant is None or not is_met(run.quorum, [grant.decided_by or ""]):
            return None
        return None if await self._has_new_doubt() else grant

    async def _await_decision(self, run: Run, *, ask_host: bool) -> None:
        """The host's approver is asked once, by the caller that holds the lease."""
        if not ask_host or self._approver is None:
            return await self._await_change(run)
        approver, self._approver = self._approver, None
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(consult, self._engine, approver, self._call, run)
                await self._await_change(run)
                tasks.cancel_scope.cancel()
        except* StoreError as errors:
            raise errors.exceptions[0] from None

    async def _await_change(self, run: Run) -> None:
        """Return when there may be something for `_advance` to do."""
        engine = self._engine
        latest: Run | None = run
        while latest and latest.expires_at_utc and latest.is_undecided:
            seconds = (latest.expires_at_utc - engine.store.now()).total_seconds()
            if seconds <= 0 or engine.background.stopping:
                return
            await self._claim.wait(seconds)
            if self._policy_version != engine.watchers.policy_version and (
                await self._reconsider(run) or self._judgement.refusal
            ):
                return
            latest = await engine.store.get(Run, run.id)
            if latest and latest.lease is None and (self._approver or not self._attached):
                return  # the caller that held it has gone, so this one takes over

    def _waiting_lease(self) -> Lease:
        return self._claim.lease(asks_approver=self._approver is not None)

    def _running_lease(self) -> Lease:
        if self._hosting is None:
            return self._claim.lease()
        deadline = self._call.tool.timeout or self._engine.settings.timeouts.hosted_seconds
        return self._claim.lease(deadline, tentative=self._hosting.tentative)
