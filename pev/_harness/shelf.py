"""Reads and writes single records, outside any run's steps."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from pev._harness.lifecycle import Lifecycle
from pev._harness.operating import decider
from pev._harness.queries import check_id
from pev.evidence.errors import AlreadyExists, Conflict, NotFound
from pev.evidence.journal import Event
from pev.evidence.records.base import Page
from pev.evidence.records.bundles import Bundle
from pev.evidence.records.contracts import Contract
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.store import Query
from pev.evidence.store.interface import S

_NOUNS = {Bundle: "bundle", Contract: "contract", LedgerEntry: "ledger entry"}


class Shelf(Lifecycle):
    async def _get(self, kind: type[S], id: str) -> S:
        async with self._desk() as desk:
            await desk.sweep()
            record = await desk.store.get(kind, check_id(id, _NOUNS[kind]))
        if record is None:
            raise NotFound(f"There is no {_NOUNS[kind]} {id}.")
        return record

    async def _page(self, kind: type[S], wanted: Query) -> Page[S]:
        async with self._desk() as desk:
            await desk.sweep()
            return await desk.store.page(kind, wanted)

    async def _create(self, record: S, by: str | None, what: str = "created") -> S:
        name = decider(by)
        async with self._desk() as desk:
            event = Event(kind=what, subject=record.id, at_utc=desk.store.now(), by=name)
            try:
                await desk.store.commit(event, [record])
            except Conflict:
                raise AlreadyExists(
                    f"There is already a {_NOUNS[type(record)]} {record.id}. Use another id."
                ) from None
            desk.notify(record.id, what)
        return record

    async def _revise(
        self, kind: type[S], id: str, edit: Callable[[S], S], what: str, by: str | None
    ) -> S:
        name = decider(by)
        async with self._desk() as desk:
            while True:
                old: Any = await self._get(kind, id)
                now = desk.store.now()
                new: S = replace(edit(old), revision=old.revision + 1, updated_at_utc=now)
                event = Event(kind=what, subject=old.run_id or id, at_utc=now, by=name)
                with suppress(Conflict):
                    await desk.store.commit(event, [new])
                    return new
