"""Applies steps to stored runs, and looks after runs whose callers have gone."""

import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

import anyio

from pev._run import interruptions, verdicts
from pev._run.announcements import announce
from pev._run.dossier import Dossier
from pev._run.holds import Hold, Holds
from pev._run.process import Silences, is_surely_dead, new_process_id, require_no_fork
from pev._run.targets import Targets
from pev.evidence.errors import Conflict, NotFound, StoreError
from pev.evidence.records.contracts import Contract
from pev.evidence.records.runs import RUNNING, Lease, Run
from pev.evidence.store import Query, Store
from pev.settings.live import LiveSettings

log = logging.getLogger("pev")

Step = Callable[[Dossier], None]

POLL_SECONDS = 0.04
_LEAST_SILENCE_SECONDS = 3.0
"""A holder with a longer lease than ours renews it only once a second."""


class Desk:
    """Every change to a run goes through `commit`."""

    def __init__(self, store: Store, live: LiveSettings) -> None:
        self.store = store
        self.live = live
        self.settings = settings = self._noticed = live.current()
        self.generation = 0
        """Counts the changes of rules and grants, after which those who wait look again."""
        self.has_announced = False
        self.process = new_process_id()
        self.holds = Holds()
        self.targets = Targets(settings, store.salt)
        self.closing = False
        self.concerns = settings.posture().concerns()
        self._orphans: set[Hold] = set()
        self._pid = os.getpid()
        self._silences = Silences(max(settings.store.lease_seconds, _LEAST_SILENCE_SECONDS))

    def lease(self, hold: Hold, *, deadline: float | None = None, asks: bool = False) -> Lease:
        """A lease of this process or, with a `deadline`, of a host that runs the tool itself."""
        seconds = deadline or self.settings.store.lease_seconds
        return Lease(
            claim=hold.claim,
            process=None if deadline else self.process,
            until_utc=self.store.now() + timedelta(seconds=seconds),
            asks_approver=asks,
        )

    async def load(self, run_id: str) -> Dossier:
        """The run as it stands now: a request whose time is up has been ended first."""
        while True:
            records = await self.store.run_records(run_id)
            if not records:
                raise NotFound(f"There is no run {run_id}. `pev runs` lists them.")
            if not any(isinstance(record, Contract) for record in records):
                raise StoreError(
                    f"The contract of run {run_id} is missing. Restore the store from a backup."
                )
            dossier = Dossier.of(records)
            with suppress(Conflict):
                await self.commit(dossier, interruptions.lapse)
                return dossier

    async def commit(self, dossier: Dossier, step: Step) -> None:
        """Apply `step` and commit it, or raise `Conflict` if the dossier was out of date."""
        require_no_fork(self._pid)
        dossier.now = self.store.now()
        step(dossier)
        if sealed := dossier.seal():
            event, records = sealed
            messages = announce(self.settings, event, dossier.run)
            await self.store.commit(
                event,
                records,
                unchanged=dossier.relied_on,
                messages=messages,
                ends_turn=dossier.run.snapshot is not None and dossier.run.lease is None,
            )
            dossier.relied_on = []
            self.has_announced = self.has_announced or bool(messages)
            self.notify(event.subject, event.kind)
            if log.isEnabledFor(logging.INFO):
                run = dossier.run
                fields = {"run_id": run.id, "run_status": run.status, "tool_name": run.tool_name}
                log.info("run %s of %s: %s", run.id, run.tool_name, event.kind, extra=fields)

    def notify(self, subject: str, kind: str) -> None:
        if kind in ("granted", "new_rules"):
            self.generation += 1
            self.holds.notify_all(kind)
        else:
            self.holds.notify(subject, kind)

    def notice_new_rules(self) -> None:
        if (settings := self.live.current()) is not self._noticed:
            self._noticed = settings
            self.notify("", "new_rules")

    async def amend(self, run: Dossier | str, step: Step) -> Dossier:
        """Apply `step` to the run's latest state, starting over whenever another writer wins."""
        dossier = await self.load(run) if isinstance(run, str) else run
        while True:
            try:
                await self.commit(dossier, step)
            except Conflict:
                dossier = await self.load(dossier.run.id)
            else:
                return dossier

    async def sweep(self) -> None:
        """End the requests that have expired, and escalate the runs whose owners are dead."""
        await self.settle_orphans()
        seen: set[tuple[str, int]] = set()
        while runs := [
            r for r in await self.store.overdue_runs() if (r.id, r.revision) not in seen
        ]:
            for run in runs:
                seen.add((run.id, run.revision))
                if run.status == "awaiting_approval":
                    await self.load(run.id)
                elif run.lease and not self.is_held_here(run):
                    await self.bury(run, run.lease)

    async def sweep_the_future(self) -> None:
        """Once the clock has been set back, the leases of the dead do not lapse in time."""
        self._silences.forget_old()
        for status in RUNNING:
            for run in await self.store.page(Run, Query({"status": status}, self.store.now())):
                await self.reap(run)

    async def lease_is_dead(self, lease: Lease, run_id: str) -> bool:
        if lease.process == self.process:
            return all(hold.claim != lease.claim for hold in self.holds.on(run_id))
        if lease.process is not None and is_surely_dead(lease.process):
            return True
        renewed = lease.process and await self.store.leased_until(lease.process)
        left = max(lease.until_utc, renewed or lease.until_utc) - self.store.now()
        if lease.process is not None and left.total_seconds() > self.settings.store.lease_seconds:
            return self._silences.is_too_long(lease.claim, renewed)  # the clock may have gone back
        return left <= timedelta(0)

    async def reap(self, run: Run) -> bool:
        """Take the run from its holder if that is known to be dead, and say whether it was."""
        if run.lease is None or not await self.lease_is_dead(run.lease, run.id):
            return False
        await self.bury(run, run.lease)
        return True

    async def sound_out(self, runs: list[Run]) -> None:
        """Wait until the holder of each run has shown a sign of life, let go, or been buried.

        A lease that has not lapsed is no such sign: its process may have died a moment ago.
        """
        alive: set[str] = set()
        for run in runs:
            lease = run.lease
            if (
                lease is None
                or self.is_held_here(run)
                or lease.process in alive
                or await self.reap(run)
            ):
                continue
            if lease.process is None:
                continue
            first = await self.store.leased_until(lease.process)
            while True:
                await anyio.sleep(POLL_SECONDS)
                latest = await self.store.get(Run, run.id)
                if not latest or not latest.lease or latest.lease.claim != lease.claim:
                    break
                if await self.store.leased_until(lease.process) not in (first, None):
                    alive.add(lease.process)
                    break
                if await self.reap(latest):
                    break

    async def settle(self, hold: Hold, *, runs_on: bool = False) -> Run | None:
        """Record that a caller is giving up its run, however far it had got."""
        if hold.run_id is None:
            return None

        def step(dossier: Dossier) -> None:
            run = dossier.run
            verdicts.record_effects(dossier, hold.effects)
            if hold.outcome is not None and run.outcome is None:
                verdicts.record_outcome(dossier, hold.outcome, self.lease(hold))
            if not dossier.holder_is(hold.claim):
                return
            waiting = run.status == "awaiting_approval"
            if (waiting and not hold.parks) or (
                run.status == "executing" and not hold.tool_started
            ):
                interruptions.withdraw(dossier)
                return
            if run.still_running and not hold.tool_started:
                dossier.update(tool_ran="no")
            interruptions.release(dossier, hold.interruption, runs_on=runs_on)

        require_no_fork(self._pid)
        await self.store.flush()  # a commit outlives the cancellation of its caller
        try:
            run = (await self.amend(hold.run_id, step)).run
        except NotFound:
            run = None
        if hold.has_turn and not runs_on:
            await self.store.drop_turn(hold.claim)
        return run

    @asynccontextmanager
    async def holding(self, run_id: str) -> AsyncIterator[Hold]:
        """A hold for work on a run whose tool has started elsewhere."""
        hold = Hold(self.process, parks=False)
        hold.tool_started = True
        self.holds.watch(hold, run_id)
        try:
            yield hold
        except StoreError:
            self.adopt(hold)
            raise
        except BaseException:
            await self.give_up(hold)
            raise
        self.holds.watch(hold, None)

    def adopt(self, hold: Hold) -> None:
        """Take over a hold that its caller could not settle, to be settled when the store can."""
        self._orphans.add(hold)

    async def settle_orphans(self) -> None:
        for hold in list(self._orphans):
            await self.settle(hold)
            self.holds.watch(hold, None)
            self._orphans.discard(hold)

    async def give_up(self, hold: Hold) -> None:
        """Settle `hold` now, even in a cancelled task; or else later, when the store is back."""
        settled = False
        try:
            with anyio.CancelScope(shield=True), suppress(StoreError):
                await self.settle(hold)
                settled = True
        finally:
            if settled:
                self.holds.watch(hold, None)
            else:
                self.adopt(hold)

    def is_held_here(self, run: Run) -> bool:
        claim = run.lease and run.lease.claim
        return any(hold.claim == claim for hold in self.holds.on(run.id))

    async def bury(self, run: Run, lease: Lease) -> None:
        """End what the holder of `lease` was doing with the run."""
        dropped = lease.tentative and (
            run.snapshot is None or await self.targets.are_untouched(run.snapshot)
        )

        def step(dossier: Dossier) -> None:
            if dossier.run.lease == lease and dropped and dossier.run.status == "executing":
                interruptions.drop(dossier)
            elif dossier.run.lease == lease:
                interruptions.release(dossier, "owner_died")

        await self.amend(run.id, step)
