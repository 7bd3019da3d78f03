"""The first half of a call: find or open its run, and see it through the gate."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import anyio
from msgspec.structs import replace

from pev._calls.request import Refusal, Request
from pev._run import endings, gate, plan_steps
from pev._run.approver import Approver, consult
from pev._run.desk import Desk, Step
from pev._run.dossier import Dossier
from pev._run.drafting import draft, resources
from pev._run.holds import Hold
from pev._run.turns import turn
from pev._run.undoing import AUTOMATIC
from pev.evidence.errors import Conflict, StoreError
from pev.evidence.files.diffs import shown_path
from pev.evidence.records.base import RISKS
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


@dataclass(frozen=True, slots=True)
class Hosting:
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
        self._has_id = request.context.call_id is not None
        self._attached = False
        """This caller has taken the lease of the run that it follows."""
        self._saw_it_open = False
        self._generation = desk.generation

    async def admit(self) -> Dossier | Run:
        """The dossier of a run that this caller has started, or a run that has ended without it."""
        request = self._request
        # Neither is a verdict on the call itself, so neither may answer a later one.
        anonymous = request.refusal and request.refusal.code in (
            "invalid_arguments",
            "outside_plan",
        )
        identity = None if anonymous else request.identity(self._desk.store.salt)
        await self._desk.settle_orphans()
        while True:
            earlier, twins = await self._look_up(*identity) if identity else (None, [])
            self._attached = self._saw_it_open = False
            if request.steps and earlier and earlier.unresolved and earlier.status == "escalated":
                return earlier  # a plan that broke off is taken up, and not begun again
            request.heed(twins)
            if earlier is not None and not self._supersedes(earlier):
                run_id = earlier.id
            else:
                try:
                    dossier = await self._open(
                        identity, earlier, twins, await covering_grant(self._desk.store, request)
                    )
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
            identity = request.identity(desk.store.salt)
            earlier, twins = await self._look_up(*identity)
            request.heed(twins)
            if earlier is not None and not self._supersedes(earlier):
                run = (await desk.load(earlier.id)).run
                return run if gate.is_undecided(run) and not await self._reconsider(run) else None
            if not request.asks or await covering_grant(desk.store, request):
                return None
            with suppress(Conflict):
                run = (await self._open(identity, earlier, twins, None)).run
                return run if gate.is_undecided(run) else None
        return None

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
            # Two like calls can park at the same moment. One that has its answer comes first.
            parked = [run for run in same if self._can_pick_up(run)]
            earlier = min(parked, key=gate.is_undecided, default=None)
        return earlier, [run for run in related if run.unresolved or run.still_running]

    @staticmethod
    def _can_pick_up(run: Run) -> bool:
        """Whether a call with no id is taken for the one that opened this run."""
        return run.lease is None and (
            run.unheard or (run.kind == "plan" and run.unresolved and run.status == "escalated")
        )

    def _supersedes(self, run: Run) -> bool:
        """Whether repeating the call opens a new run, linked to this one."""
        if run.unheard or run.still_running or run.status in RUNNING:
            return False
        if run.reason_code in ("expired", "stale_target", "withdrawn"):
            return True
        raised = run.outcome is not None and run.outcome.error is not None
        unsure = run.status == "escalated" and (run.unresolved or raised)
        undone = run.status == "rolled_back" and run.undo is not None and run.undo.by == AUTOMATIC
        failed = run.status == "failed" and not run.is_being_undone
        return bool(self._request.tool.retry_safe) and (failed or undone or unsure)

    async def _open(
        self,
        identity: tuple[str, str] | None,
        earlier: Run | None,
        twins: list[Run],
        grant: LedgerEntry | None,
    ) -> Dossier:
        request, desk = self._request, self._desk
        plan = await self._open_plan()
        prompt = self._hosting.prompt if self._hosting and request.asks and not grant else None
        asks = bool(request.asks) and grant is None and prompt is None
        if asks and request.refusal is None:
            await desk.targets.show_to_approver(request)
        previous = earlier or next(iter(twins), None)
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
        if plan.run.status not in ("executing", "escalated") or not plan.holder_is(
            request.step.claim
        ):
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
                if writes and not dossier.run.approved and await self._has_new_twin():
                    raise Conflict("The call before this one broke off.")
                snapshot = await desk.targets.before(request, desk.store.now()) if writes else None
                if compare:
                    await self._require_same_targets(dossier)
                if compare or writes:  # time has passed
                    request.obey(desk.live.reread())
                if request.refusal is not None:
                    raise request.refusal
                if (request.relative or request.line) and not _is_working_in(request.directory):
                    raise Refusal("stale_target", "The working directory changed while it waited.")
                await desk.commit(dossier, partial(step, snapshot))
                hold.keeps_turn = dossier.run.status == "executing"
        except Refusal as refusal:
            await desk.commit(dossier, partial(gate.refuse, refusal=refusal))

    async def _require_same_targets(self, dossier: Dossier) -> None:
        request, targets = self._request, self._desk.targets
        calls, run = request.steps or [request], dossier.run
        if RISKS.index(self._request.risk) > RISKS.index(run.risk_level):
            raise Refusal("stale_target", f"Its risk has risen to {self._request.risk}.")
        here = shown_path(self._request.directory, self._request.redactor) or None
        elsewhere = self._desk.targets.is_elsewhere(run.host)
        for call, action in zip(calls, dossier.terms.planned_actions, strict=True):
            is_shell = "shell" in call.profile.categories
            if (is_shell and here != run.directory) or (elsewhere and (is_shell or call.writes)):
                where = f"{run.directory} on {run.host}"
                raise Refusal("stale_target", f"It was approved to run in {where}, and not here.")
            named = (resources(call, call.reads), resources(call, call.writes))
            if named != (action.read_set, action.write_set):
                raise Refusal("stale_target", "Its paths now name other files than were approved.")
        if run.plan_id is None:
            then = dossier.contract.target_fingerprint
            same = then is None or then == await targets.fingerprint(request.watched)
        else:
            same = await self._step_is_as_approved(dossier)
        if not same:
            paths = " or ".join(found.path or "" for found in resources(request, request.watched))
            raise Refusal("stale_target", f"{paths} changed, so the approval is void.")

    async def _step_is_as_approved(self, dossier: Dossier) -> bool:
        """Its paths must be as at the plan's approval, or as the earlier steps left them."""
        request, targets = self._request, self._desk.targets
        then = dossier.terms.planned_actions[0].target_fingerprint
        if then is None:
            return True
        if then != await targets.fingerprint(request.watched, request.written_earlier):
            return False
        earlier = await plan_steps.runs_of(self._desk, dossier.run.plan_id or "")
        snapshots = [step.snapshot for step in reversed(earlier) if step.snapshot]
        return await targets.are_as_left(request.watched, snapshots)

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
        return None if grant is None or await self._has_new_twin() else grant

    async def _has_new_twin(self) -> bool:
        """Whether a like call's outcome has become unknown while this one waited."""
        request, desk = self._request, self._desk
        if request.needs_person:
            return False
        digest, key = request.identity(desk.store.salt)
        request.heed(await desk.store.related_runs(key, digest, desk.process))
        return request.needs_person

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


def _is_working_in(directory: str) -> bool:
    try:
        return os.getcwd() == directory
    except OSError:
        return not directory
