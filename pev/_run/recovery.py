"""Tells when the holder of a lease has died, and ends what it was doing with its run."""

from datetime import timedelta

import anyio
from msgspec.structs import replace

from pev._run.checks import redactor_on_record
from pev._run.claims import Claims
from pev._run.records import RunRecords
from pev._run.steps import execution
from pev._runtime.process import HeartbeatMonitor, is_surely_dead
from pev.evidence.records.runs import RUNNING, Lease, Run
from pev.evidence.store import Query
from pev.evidence.store.interface import Turn

POLL_SECONDS = 0.04
_LEAST_SILENCE_SECONDS = 3.0
"""A holder with a longer lease than ours renews it only once a second."""


class Recovery:
    def __init__(self, claims: Claims) -> None:
        self._claims = claims
        self._store = claims.store
        self._heartbeats = HeartbeatMonitor(max(claims.lease_seconds, _LEAST_SILENCE_SECONDS))

    async def sweep(self) -> None:
        """End the requests that have expired, and escalate the runs whose leases have lapsed."""
        await self._claims.settle_leftovers()
        seen: set[tuple[str, int]] = set()
        while runs := [
            run for run in await self._store.overdue_runs() if (run.id, run.revision) not in seen
        ]:
            for run in runs:
                seen.add((run.id, run.revision))
                if run.status == "awaiting_approval":
                    await self._claims.repository.load(run.id)
                elif run.lease and not self._claims.holder(run.id, run.lease):
                    await self.take_over(run, run.lease)

    async def sweep_future_runs(self) -> None:
        """After the clock is set back, runs lie in the future and their leases do not lapse."""
        self._heartbeats.forget_old()
        for status in RUNNING:
            for run in await self._store.page(Run, Query({"status": status}, self._store.now())):
                await self.recover_if_dead(run)

    async def is_dead(self, run_id: str, lease: Lease) -> bool:
        if lease.process == self._claims.process:
            return self._claims.holder(run_id, lease) is None
        if lease.process is not None and is_surely_dead(lease.process):
            return True
        renewed = lease.process and await self._store.leased_until(lease.process)
        left = max(lease.until_utc, renewed or lease.until_utc) - self._store.now()
        if lease.process is not None and left.total_seconds() > self._claims.lease_seconds:
            return self._heartbeats.is_overdue(lease.claim, renewed)  # the clock may have gone back
        return left <= timedelta(0)

    async def recover_if_dead(self, run: Run) -> bool:
        """Take the run from its holder if that is known to be dead, and say whether it was."""
        if run.lease is None or not await self.is_dead(run.id, run.lease):
            return False
        await self.take_over(run, run.lease)
        return True

    async def recover_dead_writers(self) -> None:
        """Before a command starts, so that it does not share its changes with a run that died."""
        for turn in await self._store.turns():
            await self.free_if_abandoned(turn)

    async def free_if_abandoned(self, turn: Turn, *, or_tentative: bool = False) -> bool:
        """Release the locks of a holder that is dead, and say whether that was done."""
        # In this order, a holder that starts its run and then exits is not taken for dead.
        is_dead = await self.is_dead(turn.run_id, turn.lease)
        run = await self._store.get(Run, turn.run_id)
        if run is None or run.snapshot is None or run.lease is None:
            if is_dead:  # it died before its run started, perhaps during a long capture
                await self._store.drop_turn(turn.lease.claim)
            return is_dead
        if or_tentative and run.lease.tentative:
            await self.take_over(run, run.lease)
            return True
        return await self.recover_if_dead(run)

    async def await_heartbeats(self, runs: list[Run]) -> None:
        """Wait until the holder of each run has renewed its lease, let go, or been found dead.

        A lease that has not lapsed proves nothing: its process may have died a moment ago.
        """
        alive = {self._claims.process}
        for run in runs:
            lease = run.lease
            if lease is None or await self.recover_if_dead(run):
                continue
            if lease.process is None or lease.process in alive:
                continue
            first = await self._store.leased_until(lease.process)
            while True:
                await anyio.sleep(POLL_SECONDS)
                latest = await self._store.get(Run, run.id)
                if not latest or not latest.lease or latest.lease.claim != lease.claim:
                    break
                if await self._store.leased_until(lease.process) not in (first, None):
                    alive.add(lease.process)
                    break
                if await self.recover_if_dead(latest):
                    break

    async def take_over(self, run: Run, lease: Lease) -> None:
        """End what the holder of `lease` was doing with the run."""
        files, snapshot, effects = self._claims.files, run.snapshot, None
        left_no_trace = False  # never true of a command, whose effect need not change a file
        if snapshot is None:
            left_no_trace = lease.tentative and run.read_only
        elif snapshot.workspace is None:
            left_no_trace = lease.tentative and await files.are_untouched(snapshot)
        elif snapshot.after is None and not files.is_elsewhere(snapshot.host):
            # A command's undo keeps all that it overwrites, so a late capture is better than none.
            effects = await files.after(run.id, snapshot, redactor_on_record(run))
            effects = replace(effects, notes=[*effects.notes, execution.CAPTURED_LATE])

        def step(records: RunRecords) -> None:
            if records.run.lease != lease:
                return
            execution.record_effects(records, effects)
            if left_no_trace and records.run.status == "executing":
                execution.drop(records)
            else:
                execution.release(records, "owner_died")

        await self._claims.repository.amend(run.id, step)
