"""The first half of a call: find or open its run, and see it through the gate."""

from contextlib import suppress
from functools import partial

import anyio
from msgspec import Struct
from msgspec.structs import replace

from pev._calls.request import Refusal, Request
from pev._run import endings, gate, repeats, staleness
from pev._run.approver import Approver, consult
from pev._run.desk import Desk, Step
from pev._run.dossier import Dossier
from pev._run.drafting import draft
from pev._run.holds import Hold
from pev._run.turns import turn
from pev.evidence.errors import Conflict, StoreError
from pev.evidence.records.files import Snapshot
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import RUNNING, Lease, Run
from pev.evidence.store import Store
from pev.verifiers.builtin import approval_of

_RECHECK_SECONDS = 1.0


async def covering_grant(store: Store, request: Request) -> LedgerEntry | None:
    if not request.asks or request.refusal is not None:
        return None
    for entry in await store.grants():
        live = entry.expires_at_utc is not None and entry.expires_at_utc > store.now()
        if live and entry.grant is not None and request.is_covered_by(entry.grant):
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
        desk: Desk,
        hold: Hold,
        request: Request,
        approver: Approver | None,
        hosting: Hosting | None,
    ) -> None:
        self._desk = desk
        self._hold = hold
        self._request = request
        self._approver = approver if request.context.wait else None
        self._hosting = hosting
        self._identity = request.identity(desk.store.salt)
        self._has_id = request.context.call_id is not None
        self._attached = False
        """This caller has taken the lease of the run that it follows."""
        self._saw_it_open = False
        self._generation = desk.generation

    async def admit(self) -> Dossier | Run:
        """The dossier of a run that this caller has started, or a run that has ended without it."""
        request = self._request
        # Neither refusal is a verdict on the call itself, so neither may answer a later one.
        code = request.refusal.code if request.refusal else None
        anonymous = code in ("invalid_arguments", "outside_plan")
        await self._desk.settle_orphans()
        while True:
            earlier, twins = (None, []) if anonymous else await self._look_up()
            self._attached = self._saw_it_open = False
            if earlier is not None and repeats.is_broken_plan(earlier):
                return earlier
            request.heed(twins)
            if earlier is not None and not repeats.supersedes(request, earlier):
                run_id = earlier.id
            else:
                grant = await covering_grant(self._desk.store, request)
                try:
                    dossier = await self._open(earlier, twins, grant, anonymous=anonymous)
                except Conflict:
                    continue
                if dossier.run.status == "executing":
                    return dossier
                if dossier.run.status == "rejected":
                    return dossier.run
                if not request.context.wait:
                    raise endings.pending(dossier.run)
                run_id = dossier.run.id
                self._attached = self._saw_it_open = True
                del dossier
            del earlier, twins
            if (admitted := await self._follow(run_id)) is not None:
                return admitted

    async def park(self) -> Run | None:
        """The call's undecided request, opened if need be; or None, with nothing changed."""
        request, desk = self._request, self._desk
        while request.refusal is None:
            earlier, twins = await self._look_up()
            request.heed(twins)
            if earlier is not None and not repeats.supersedes(request, earlier):
                run = (await desk.load(earlier.id)).run
                return run if gate.is_undecided(run) and not await self._reconsider(run) else None
            if not request.asks or await covering_grant(desk.store, request):
                return None
            with suppress(Conflict):
                run = (await self._open(earlier, twins, None)).run
                return run if gate.is_undecided(run) else None
        return None

    async def _look_up(self) -> tuple[Run | None, list[Run]]:
        return await repeats.look_up(self._desk, self._request, self._identity)

    async def _open(
        self,
        earlier: Run | None,
        twins: list[Run],
        grant: LedgerEntry | None,
        *,
        anonymous: bool = False,
    ) -> Dossier:
        request, desk = self._request, self._desk
        plan = await self._open_plan()
        prompt = self._hosting.prompt if self._hosting and request.asks and not grant else None
        asks = bool(request.asks) and grant is None and prompt is None
        if asks and request.refusal is None:
            await desk.targets.show_to_approver(request)
        previous = earlier or next(iter(twins), None)
        identity = None if anonymous else self._identity
        dossier = draft(request, identity, previous, plan, desk.store.now())
        desk.holds.watch(self._hold, dossier.run.id)
        dossier.relied_on = [plan.run] if plan else []
        if desk.live.problem:
            dossier.warn(desk.live.problem)

        def clear(dossier: Dossier) -> None:
            if plan is not None and request.step and request.step.covered and not request.asks:
                gate.use_plan(dossier, plan.run)
            elif grant is not None:
                gate.use_grant(dossier, grant)
            elif prompt is not None:
                dossier.update(prompt=prompt)
            elif request.waiver is not None:
                gate.waive(dossier, request.waiver)

        if request.refusal is not None:
            await desk.commit(dossier, partial(gate.refuse, refusal=request.refusal))
        elif asks:
            lease = self._waiting_lease() if request.context.wait else None
            seconds = desk.settings.approvals.timeout_seconds
            await desk.commit(dossier, partial(gate.ask, seconds=seconds, lease=lease))
        else:
            # An earlier attempt at a step has had every right to change the step's paths.
            fresh = earlier is None or earlier.tool_ran == "no"
            await self._start(dossier, clear, compare=plan is not None and fresh)
        return dossier

    async def _open_plan(self) -> Dossier | None:
        request = self._request
        if request.step is None:
            return None
        plan = await self._desk.load(request.step.plan_id)
        is_open = plan.run.status in ("executing", "escalated")
        if not (is_open and plan.holder_is(request.step.claim)):
            refusal = Refusal("outside_plan", f"The plan is {plan.run.status}.")
            request.refusal = request.refusal or refusal
        return plan

    async def _start(self, dossier: Dossier, clear: Step, *, compare: bool) -> None:
        """Take the paths' turn, snapshot them and start, unless they are not as approved."""
        request, desk, hold = self._request, self._desk, self._hold
        writes = [] if request.steps else request.writes

        def step(snapshot: Snapshot | None, dossier: Dossier) -> None:
            run = dossier.run
            if run.expires_at_utc and run.expires_at_utc <= dossier.now:
                gate.expire(dossier)
                return
            clear(dossier)
            if dossier.run.approved and approval_of(dossier.run, dossier.ledger) is None:
                raise Refusal("gate_error", "The ledger holds no approval of this call.")
            gate.start(dossier, self._running_lease(), snapshot)

        try:
            async with turn(desk, hold, writes):
                if (
                    writes
                    and not dossier.run.approved
                    and await repeats.has_new_twin(desk, request)
                ):
                    raise Conflict("The call before this one broke off.")
                snapshot = await desk.targets.before(request, desk.store.now()) if writes else None
                if compare:
                    await staleness.require_as_approved(desk, request, dossier)
                if compare or writes:  # time has passed
                    request.obey(desk.live.reread())
                if request.refusal is not None:
                    raise request.refusal
                staleness.require_same_directory(request)
                await desk.commit(dossier, partial(step, snapshot))
                hold.keeps_turn = dossier.run.status == "executing"
        except Refusal as refusal:
            await desk.commit(dossier, partial(gate.refuse, refusal=refusal))

    async def _follow(self, run_id: str) -> Dossier | Run | None:
        """Stay with a run until it starts or ends. None if it turns out not to be this call's."""
        desk, hold = self._desk, self._hold
        desk.holds.watch(hold, run_id)
        while True:
            dossier = await desk.load(run_id)
            run = dossier.run
            mine = dossier.holder_is(hold.claim)
            if not self._has_id and not mine and (self._attached or run.lease or not run.unheard):
                return None
            if run.status in RUNNING:
                self._saw_it_open = True
                if not await desk.reap(run):
                    await hold.change(_RECHECK_SECONDS)
                continue
            if run.status != "awaiting_approval":
                # Whoever watched a run end is told so, unless all that ended was its owner.
                orphaned = run.unresolved or run.reason_code == "withdrawn"
                if repeats.supersedes(self._request, run) and (orphaned or not self._saw_it_open):
                    return None
                with suppress(Conflict):
                    if run.unheard:
                        await desk.commit(dossier, gate.hear)
                    return dossier.run
                continue
            self._saw_it_open = True
            grant = await self._reconsider(run)
            try:
                if self._request.refusal is None and (run.approved or grant):
                    await self._start(dossier, partial(_use_any_grant, grant), compare=True)
                else:
                    await desk.commit(dossier, self._stay)
            except Conflict:
                continue
            run = dossier.run
            if run.status == "executing":
                return dossier
            self._attached = self._attached or dossier.holder_is(hold.claim)
            if gate.is_undecided(run):
                if not self._request.context.wait or desk.closing:
                    hold.parks = True
                    raise endings.pending(run)
                asks = self._approver is not None and dossier.holder_is(hold.claim)
                del dossier  # and its machine with it
                await (self._race_approver(run) if asks else self._await_decision(run))

    async def _reconsider(self, run: Run) -> LedgerEntry | None:
        """Apply the latest rules, and find a grant that would settle the request."""
        desk = self._desk
        self._generation = desk.generation
        self._request.obey(desk.live.reread() if run.approved else desk.live.current())
        if run.approved or run.needs_person:
            return None
        grant = await covering_grant(desk.store, self._request)
        return None if grant is None or await repeats.has_new_twin(desk, self._request) else grant

    def _stay(self, dossier: Dossier) -> None:
        """Do what can be done for a request that cannot start."""
        request = self._request
        if request.refusal is not None:
            gate.refuse(dossier, request.refusal)
        elif request.context.wait and (
            dossier.run.lease is None
            or not (self._attached or self._desk.is_held_here(dossier.run))
        ):
            gate.attach(dossier, self._waiting_lease())

    async def _await_decision(self, run: Run) -> None:
        desk = self._desk
        latest: Run | None = run
        while latest and latest.expires_at_utc and gate.is_undecided(latest) and not desk.closing:
            seconds = (latest.expires_at_utc - desk.store.now()).total_seconds()
            if seconds <= 0:
                return
            await self._hold.change(seconds)
            if self._generation != desk.generation and (
                await self._reconsider(run) or self._request.refusal
            ):
                return
            latest = await desk.store.get(Run, run.id)
            if latest and latest.lease is None and (self._approver or not self._attached):
                return  # the caller that held it has gone, so this one takes over

    async def _race_approver(self, run: Run) -> None:
        approver, self._approver = self._approver, None
        assert approver is not None
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(consult, self._desk, approver, self._request, run)
                await self._await_decision(run)
                tasks.cancel_scope.cancel()
        except* StoreError as errors:
            raise errors.exceptions[0] from None

    def _waiting_lease(self) -> Lease:
        return self._desk.lease(self._hold, asks=self._approver is not None)

    def _running_lease(self) -> Lease:
        if self._hosting is None:
            return self._desk.lease(self._hold)
        deadline = self._request.tool.timeout or self._desk.settings.timeouts.hosted_seconds
        lease = self._desk.lease(self._hold, deadline=deadline)
        return replace(lease, tentative=self._hosting.tentative)


def _use_any_grant(grant: LedgerEntry | None, dossier: Dossier) -> None:
    if grant is not None:
        gate.use_grant(dossier, grant)
