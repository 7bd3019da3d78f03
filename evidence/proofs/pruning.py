"""Removes the content and snapshots of runs that ended long ago, and records that it did."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import closing
from datetime import datetime, timedelta

from anyio.to_thread import run_sync
from msgspec.structs import replace

from pev.evidence.errors import Conflict
from pev.evidence.files.blobs import Blobs
from pev.evidence.journal import Event
from pev.evidence.proofs.check_log import event_of
from pev.evidence.proofs.check_rows import RowCheck
from pev.evidence.proofs.findings import Findings
from pev.evidence.proofs.receipts import PRUNED
from pev.evidence.proofs.reports import PruneReport
from pev.evidence.proofs.snapshots import Collector
from pev.evidence.proofs.stubs import stub
from pev.evidence.records.runs import Run
from pev.evidence.store import Query, Store, every
from pev.evidence.store.audit import audit_of
from pev.evidence.store.tables import TABLES

GRACE = timedelta(hours=1)


async def pages_of_runs(store: Store, until: datetime | None = None) -> AsyncIterator[list[Run]]:
    wanted = Query(until=until, oldest_first=True)
    while True:
        page = await store.page(Run, wanted)
        yield page
        if page.next_cursor is None:
            return
        wanted = replace(wanted, cursor=page.next_cursor)


def _is_settled(run: Run) -> bool:
    busy = run.unresolved or run.unheard or run.still_running or run.is_being_undone
    return run.completed_at_utc is not None and not busy


class Pruner:
    def __init__(self, store: Store, blobs: Blobs, age: timedelta, by: str, dry_run: bool) -> None:
        self._store = store
        self._audit = audit_of(store)
        self._blobs = blobs
        self._age = age
        self._cutoff = store.now() - age
        self._by = by
        self._dry_run = dry_run
        self._pruned = self._held_back = 0
        self._edited: set[str] = set()

    async def prune(self, progress: Callable[[int, int], None]) -> PruneReport:
        async with self._audit.view() as view:
            total, seen = await view.count("runs"), 0
        async for page in pages_of_runs(self._store, self._cutoff):
            await self._prune_page(page)
            seen += len(page)
            progress(seen, max(seen, total))
        files, size, too_recent = (
            await self._collect() if self._blobs.folder.is_dir() else (0, 0, 0)
        )
        return PruneReport(
            dry_run=self._dry_run,
            runs=self._pruned,
            held_back=self._held_back,
            edited=sorted(self._edited),
            snapshots=files,
            snapshot_bytes=size,
            recent_snapshots=too_recent,
            scrubbed=not self._dry_run and await self._audit.scrub(),
        )

    async def _family(self, run: Run) -> list[Run]:
        """A call alone, or a plan and then its steps."""
        if run.kind != "plan":
            return [run]
        return [run, *[step async for step in every(self._store, Run, Query({"plan_id": run.id}))]]

    def _is_old(self, family: list[Run]) -> bool:
        return all(run.updated_at_utc <= self._cutoff for run in family)

    async def _is_free(self, family: list[Run]) -> bool:
        """A task that may go on still needs its calls' snapshots."""
        task = await self._store.get(Run, family[0].task_id) if family[0].task_id else None
        if task is not None and task.pruned_at_utc is None:
            return self._is_old([task]) and all(map(_is_settled, [task, *family]))
        return all(map(_is_settled, family))

    async def _prune_page(self, page: list[Run]) -> None:
        heads = [run for run in page if run.plan_id is None and run.pruned_at_utc is None]
        old = [family for run in heads if self._is_old(family := await self._family(run))]
        settled = [family for family in old if await self._is_free(family)]
        self._held_back += sum(map(len, old)) - sum(map(len, settled))
        edited = await self._edited_among({run.id for family in settled for run in family})
        self._edited |= edited
        due = [family for family in settled if edited.isdisjoint(run.id for run in family)]
        if self._dry_run:
            self._pruned += sum(map(len, due))
            return
        # Together, so that they share their commits.
        for outcome in await asyncio.gather(*map(self._commit, due), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            self._pruned += outcome

    async def _edited_among(self, run_ids: set[str]) -> set[str]:
        """A stub of an edited record would put the edit in the journal, and wipe out its trace."""
        if not run_ids:
            return set()
        async with self._audit.view() as view:
            events = list(filter(None, map(event_of, await view.events(run_ids))))
            sound = await RowCheck(view, Findings()).take(events, in_order=False)
        names = {(TABLES[type(record)].name, record.id) for record in sound}
        return {e.subject for e in events if any((w.table, w.id) not in names for w in e.records)}

    async def _commit(self, family: list[Run]) -> int:
        """How many runs were pruned."""
        store = self._store
        found = [record for run in family for record in await store.run_records(run.id)]
        # The runs as they were judged, so that any change since then fails the commit.
        records = {(type(record), record.id): record for record in (*found, *family)}
        event = Event(kind=PRUNED, subject=family[0].id, at_utc=store.now(), by=self._by)
        try:
            await store.commit(event, [stub(record, event.at_utc) for record in records.values()])
        except Conflict:
            return 0
        return len(family)

    async def _would_go(self, run: Run) -> bool:
        head = await self._store.get(Run, run.plan_id) if run.plan_id else run
        family = await self._family(head or run)
        sound = self._edited.isdisjoint(member.id for member in family)
        return sound and self._is_old(family) and await self._is_free(family)

    async def _collect(self) -> tuple[int, int, int]:
        with closing(Collector(self._blobs)) as collector:
            # Snapshots are taken during turns. With none held, any taken so far is on a run.
            grace = GRACE if await self._audit.has_turns() else min(GRACE, self._age)
            unused = max(grace, self._age).total_seconds()
            await run_sync(lambda: collector.mark_caches(unused, dry_run=self._dry_run))
            async for page in pages_of_runs(self._store):
                if not self._dry_run:
                    await run_sync(collector.remove_kept, [r for r in page if r.pruned_at_utc])
                kept = [run for run in page if run.snapshot]
                if self._dry_run:
                    kept = [run for run in kept if not await self._would_go(run)]
                await run_sync(collector.mark, kept)
            await run_sync(lambda: collector.sweep(grace.total_seconds(), dry_run=self._dry_run))
        return collector.removed, collector.removed_bytes, collector.too_recent
