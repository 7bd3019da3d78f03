"""Loads a run's records, and commits a step on them. Every change to a run goes through here."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from pev._run.records import RunRecords
from pev._run.steps import approval, budgets, reconciling
from pev._runtime.outbox import Outbox
from pev._runtime.process import require_no_fork
from pev._runtime.watchers import Watchers
from pev.evidence.errors import Conflict, NotFound, StoreError
from pev.evidence.records.contracts import Contract
from pev.evidence.records.runs import Run
from pev.evidence.store import Query, Store, every

log = logging.getLogger("pev")

Step = Callable[[RunRecords], None]


class Repository:
    def __init__(self, store: Store, outbox: Outbox, watchers: Watchers) -> None:
        self._store = store
        self._outbox = outbox
        self._watchers = watchers
        self._pid = os.getpid()

    async def load(self, run_id: str) -> RunRecords:
        """The run as it stands now. A request whose time is up is ended first."""
        while True:
            stored = await self._store.run_records(run_id)
            if not stored:
                raise NotFound(f"There is no run {run_id}. `pev runs` lists them.")
            if not any(isinstance(record, Contract) for record in stored):
                raise StoreError(
                    f"The contract of run {run_id} is missing. Restore the store from a backup."
                )
            records = RunRecords.of(stored)
            with suppress(Conflict):
                await self.commit(records, approval.expire_if_due)
                return records

    async def commit(self, records: RunRecords, step: Step) -> None:
        """Apply `step` and commit it, or raise `Conflict` if the records were out of date."""
        require_no_fork(self._pid)
        records.now, was_in_doubt = self._store.now(), records.run.is_in_doubt
        had_not_run = records.run.tool_ran == "no"
        step(records)
        # No pause holds a task up, since it has no effect but those of its calls.
        starts = had_not_run and records.run.status == "executing" and records.run.kind != "task"
        counted = records.run.charges or records.preconditions
        totals = budgets.recount(records, starts=starts) if counted else ()
        if (changes := records.changes()) is None:
            return
        (event, changed), run, other = changes, records.run, records.predecessor
        await self._store.commit(
            event,
            changed,
            unchanged=records.preconditions,
            messages=self._outbox.for_run(event, run),
            ends_turn=run.snapshot is not None and run.lease is None,
            starts=run if starts and not run.observed else None,
            totals=totals,
            together_with=other.changes() if other else None,
        )
        records.preconditions, records.predecessor = [], None
        if other is not None:
            self._watchers.notify(other.run.id, "")
        self._watchers.notify(run.id, event.kind)
        if log.isEnabledFor(logging.INFO):
            fields = {"run_id": run.id, "run_status": run.status, "tool_name": run.tool_name}
            log.info("run %s of %s: %s", run.id, run.tool_name, event.kind, extra=fields)
        if was_in_doubt and not run.is_in_doubt:
            with suppress(StoreError):  # the commit stands even if this advice is lost
                await self._tell_repeats(run)

    async def amend(self, run: RunRecords | str, step: Step) -> RunRecords:
        """Apply `step` to the run's latest state, starting over whenever another writer wins."""
        records = await self.load(run) if isinstance(run, str) else run
        while True:
            try:
                await self.commit(records, step)
            except Conflict:
                records = await self.load(records.run.id)
            else:
                return records

    async def members(self, scope_id: str) -> list[Run]:
        """A plan's steps in their order, whatever the clock said; or a task's runs by age."""
        of_task = every(self._store, Run, Query({"task_id": scope_id}, oldest_first=True))
        if found := [run async for run in of_task]:
            return found
        runs = every(self._store, Run, Query({"plan_id": scope_id}, oldest_first=True))
        return sorted([run async for run in runs], key=lambda run: (run.position or 0, run.attempt))

    async def _tell_repeats(self, settled: Run) -> None:
        waiting = Query({"status": "awaiting_approval", "tool_name": settled.tool_name})
        async for run in every(self._store, Run, waiting):
            if run.argument_digest in (settled.argument_digest, settled.edited_digest or ""):
                await self.amend(run.id, partial(reconciling.tell_repeat, settled=settled))
