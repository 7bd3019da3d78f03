"""A caller's claim on a run, which is also the one clean-up scope of all work on a run.

The claim notes how far its caller has got. However the block is left, by an error or by any kind
of cancellation at any await, `settle` records the run as it truly stands. If that cannot be done
at once, the background loop does it later.
"""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import suppress
from datetime import timedelta
from itertools import count
from typing import Any, Self

import anyio

from pev._run.files import FileTracker
from pev._run.records import RunRecords
from pev._run.repository import Repository
from pev._run.steps import approval, execution
from pev._runtime.process import new_process_id
from pev._runtime.watchers import Watcher, Watchers
from pev.evidence.errors import NotFound, StoreError
from pev.evidence.records.files import Snapshot
from pev.evidence.records.runs import Lease, Outcome, ReasonCode, Run
from pev.evidence.redaction import Redactor, redact
from pev.evidence.store import Store


class Claims:
    """The claims of one harness."""

    def __init__(
        self,
        store: Store,
        repository: Repository,
        watchers: Watchers,
        files: FileTracker,
        lease_seconds: float,
    ) -> None:
        self.store = store
        self.repository = repository
        self.watchers = watchers
        self.files = files
        self.lease_seconds = lease_seconds
        self.process = new_process_id()
        self.unsettled: set[Claim] = set()
        self._numbers = count(1)

    def new(self) -> "Claim":
        """For a call that has yet to find or open its run."""
        return Claim(self, f"{self.process[-8:]}.{next(self._numbers)}")

    def on(self, run_id: str) -> "Claim":
        """For work on a run whose tool was started elsewhere."""
        claim = self.new()
        claim.tool_started = True
        claim.watch(run_id)
        return claim

    def holder(self, run_id: str, lease: Lease | None) -> "Claim | None":
        """The claim that has this lease, if it is one of these."""
        found = lease and self.watchers.find(run_id, lease.claim)
        return found if isinstance(found, Claim) else None

    async def renew_leases(self) -> None:
        until = self.store.now() + timedelta(seconds=self.lease_seconds)
        await self.store.renew_lease(self.process, until)

    async def settle_leftovers(self) -> None:
        for claim in list(self.unsettled):
            await claim.settle()
            claim.watch(None)
            self.unsettled.discard(claim)


class Claim(Watcher):
    def __init__(self, claims: Claims, id: str) -> None:
        super().__init__(id)
        self._claims = claims
        self.caller_thread = threading.get_ident()
        self.parks = False
        """If the caller leaves, its request stays open for a later call to pick up."""
        self.is_observed = False
        """Its caller must not wait for the store, so the background loop does any settling."""
        self.has_lock = False
        self.tool_started = False
        self.running_tool: Any = None
        """The id of the tool's thread, or its coroutine, while it runs."""
        self.snapshot: Snapshot | None = None
        self.redactor: Redactor = redact
        self.outcome: Outcome | None = None
        self.effects: execution.Effects | None = None
        self.interruption: ReasonCode = "caller_cancelled"
        """What to record if the claim is settled while the run is under way."""
        self.handed_over = False
        self.undo_work: Future[Any] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error: type[BaseException] | None, *_: object) -> None:
        settled = error is None
        try:
            # A store that has just failed is not waited for again, and a closed loop cannot wait.
            if error and not (self.is_observed or issubclass(error, StoreError | GeneratorExit)):
                with anyio.CancelScope(shield=True), suppress(StoreError):
                    await self.settle()
                    settled = True
        finally:  # asyncio's own cancellation gets through anyio's shield
            if settled:
                self.watch(None)
            else:
                self._claims.unsettled.add(self)

    def watch(self, run_id: str | None) -> None:
        self._claims.watchers.watch(self, run_id)

    def lease(self, deadline: float | None = None, **fields: bool) -> Lease:
        """A lease that this process renews. With a `deadline`, one for a host, which cannot."""
        claims = self._claims
        until = claims.store.now() + timedelta(seconds=deadline or claims.lease_seconds)
        process = None if deadline else claims.process
        return Lease(claim=self.id, process=process, until_utc=until, **fields)

    def hand_over(self) -> "Claim":
        """A claim with the same lease and locks, for a tool's thread that outlives its caller."""
        successor = Claim(self._claims, self.id)
        successor.has_lock, successor.tool_started = self.has_lock, True
        successor.snapshot, successor.redactor = self.snapshot, self.redactor
        successor.watch(self.run_id)
        self.handed_over, self.has_lock, self.snapshot = True, False, None
        return successor

    async def capture_effects(self) -> None:
        if self.run_id and self.snapshot is not None and self.tool_started and self.effects is None:
            self.effects = await self._claims.files.after(self.run_id, self.snapshot, self.redactor)

    def record_outcome(self, records: RunRecords) -> None:
        assert self.outcome is not None
        if records.run.reconciled == "found":  # its caller was taken for dead, and is back
            if records.run.unheard and records.run.status != "verifying":
                approval.acknowledge(records)
            return
        execution.record_final_effects(records, self.effects)
        execution.record_outcome(records, self.outcome, self.lease())

    async def unlock(self) -> None:
        if self.has_lock:
            await self._claims.store.drop_turn(self.id)
            self.has_lock = False

    async def settle(self) -> Run | None:
        """Record that the caller gives the run up, however far it has got. Safe to repeat."""
        run_id = self.run_id  # another caller may finish settling a leftover meanwhile
        if run_id is None:
            return None
        if self.undo_work is not None and not self.undo_work.cancel():
            await asyncio.wait([asyncio.wrap_future(self.undo_work)])  # it needs the locks
        await self.capture_effects()
        await self._claims.store.flush()  # a commit goes on when its caller is cancelled
        run = None
        with suppress(NotFound):
            run = (await self._claims.repository.amend(run_id, self._give_up)).run
            while run.replaced_by is not None:  # which took its lease along
                run = (await self._claims.repository.amend(run.replaced_by, self._give_up)).run
        await self.unlock()
        return run

    def _give_up(self, records: RunRecords) -> None:
        run = records.run
        if self.outcome is not None and run.tool_ran == "unknown":
            self.record_outcome(records)
        if not records.is_held_by(self.id):
            return
        execution.record_effects(records, self.effects)
        if self.handed_over:
            if run.outcome is None:
                execution.leave_running(records, self.interruption)
        elif (run.status == "awaiting_approval" and not self.parks) or (
            run.tool_ran == "unknown" and not self.tool_started
        ):
            execution.withdraw(records)
        else:
            execution.release(records, self.interruption)
