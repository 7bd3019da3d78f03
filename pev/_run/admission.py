"""The first half of a call: find or open its run, and see it through the gate."""

from contextlib import suppress
from functools import partial

import anyio

from pev._calls.request import Refusal, Request
from pev._run import endings, gate
from pev._run.approver import Approver, consult
from pev._run.desk import Desk
from pev._run.dossier import Dossier
from pev._run.drafting import draft, resources
from pev._run.holds import Hold
from pev.evidence.errors import Conflict, StoreError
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


class Admission:
    """Each round reads the store and then commits only if nothing changed; else it starts over."""

    def __init__(
        self, desk: Desk, hold: Hold, request: Request, approver: Approver | None, hosted: bool
    ) -> None:
        self._desk = desk
        self._hold = hold
        self._request = request
        self._approver = approver if request.context.wait else None
        self._hosted = hosted
        self._has_id = request.context.call_id is not None
        self._attached = False
        """This caller has taken the lease of the run that it follows."""
        self._saw_it_open = False
        self._generation = desk.generation

    async def admit(self) -> Dossier | Run:
        """The dossier of a run that this caller has started, or a run that has ended without it."""
        request = self._request
        unreadable = request.refusal is not None and request.refusal.code == "invalid_arguments"
        identity = None if unreadable else request.identity(self._desk.store.salt)
        await self._desk.settle_orphans()
        while True:
            earlier, twins = await self._look_up(*identity) if identity else (None, [])
            self._attached = self._saw_it_open = False
            request.heed(twins)
            if earlier is not None and not self._supersedes(earlier):
                run_id = earlier.id
            else:
                try:
                    dossier = await self._open(identity, earlier, twins)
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

    async def _look_up(self, digest: str, key: str) -> tuple[Run | None, list[Run]]:
        """The run that this call repeats, if any, and the like calls that are unresolved."""
        desk = self._desk
        related = await desk.store.related_runs(key, digest, desk.process)
        repeat = self._has_id and any(run.call_key == key for run in related)
        held = [run for run in related if run.lease and run.lease.process != desk.process]
        if held and not repeat:
            await desk.sound_out(held)
            related = await desk.store.related_runs(key, digest, desk.process)
        same = [run for run in related if run.call_key == key]
        if self._has_id:
            earlier = max(same, key=lambda run: run.attempt, default=None)
        else:
            earlier = next((run for run in same if run.unheard and run.lease is None), None)
        return earlier, [run for run in related if run.unresolved or run.still_running]

    def _supersedes(self, run: Run) -> bool:
        """Whether repeating the call opens a new run, linked to this one."""
        if run.unheard or run.still_running or run.status in RUNNING:
            return False
        if run.reason_code in ("expired", "stale_target", "withdrawn"):
            return True
        raised = run.outcome is not None and run.outcome.error is not None
        unsure = run.status == "escalated" and (run.unresolved or raised)
        return bool(self._request.tool.retry_safe) and (run.status == "failed" or unsure)

    async def _open(
        self, identity: tuple[str, str] | None, earlier: Run | None, twins: list[Run]
    ) -> Dossier:
        request, desk = self._request, self._desk
        grant = await covering_grant(desk.store, request)
        dossier = draft(request, identity, earlier or next(iter(twins), None), desk.store.now())
        desk.holds.watch(self._hold, dossier.run.id)

        def step(dossier: Dossier) -> None:
            if desk.live.problem:
                dossier.warn(desk.live.problem)
            if request.refusal is not None:
                gate.refuse(dossier, request.refusal)
            elif request.asks and grant is None:
                lease = self._waiting_lease() if request.context.wait else None
                gate.ask(dossier, desk.settings.approvals.timeout_seconds, lease)
            else:
                if grant is not None:
                    gate.use_grant(dossier, grant)
                elif request.waiver is not None:
                    gate.waive(dossier, request.waiver)
                gate.start(dossier, self._running_lease())

        await desk.commit(dossier, step)
        return dossier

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
                if self._supersedes(run) and (orphaned or not self._saw_it_open):
                    return None
                with suppress(Conflict):
                    if run.unheard:
                        await desk.commit(dossier, gate.hear)
                    return dossier.run
                continue
            self._saw_it_open = True
            try:
                await desk.commit(dossier, partial(self._advance, await self._reconsider(run)))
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
        return await covering_grant(desk.store, self._request)

    def _advance(self, grant: LedgerEntry | None, dossier: Dossier) -> None:
        """Do what can be done now for a run that awaits approval."""
        request, run = self._request, dossier.run
        if run.expires_at_utc and run.expires_at_utc <= dossier.now:
            gate.expire(dossier)
        elif request.refusal is not None:
            gate.refuse(dossier, request.refusal)
        elif run.approved or grant:
            if grant is not None:
                gate.use_grant(dossier, grant)
            if refusal := self._last_objection(dossier):
                gate.refuse(dossier, refusal)
            else:
                gate.start(dossier, self._running_lease())
        elif request.context.wait and not self._attached and not self._desk.is_held_here(run):
            gate.attach(dossier, self._waiting_lease())

    def _last_objection(self, dossier: Dossier) -> Refusal | None:
        request, contract = self._request, dossier.contract
        if approval_of(dossier.run, dossier.ledger) is None:
            return Refusal("gate_error", "The ledger holds no approval of this call.")
        targets = (resources(request, request.reads), resources(request, request.writes))
        if targets != (contract.read_set, contract.write_set):
            return Refusal("stale_target", "Its paths now name other files than were approved.")
        return None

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
        deadline = self._request.tool.timeout or self._desk.settings.timeouts.hosted_seconds
        return self._desk.lease(self._hold, deadline=deadline if self._hosted else None)
