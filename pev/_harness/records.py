"""Reads contracts, bundles, the ledger and the journal, and keeps bundles that have no run."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from pev._harness.lifecycle import Lifecycle
from pev._harness.operating import decider
from pev._harness.queries import Time, check_id, query
from pev.evidence import limits
from pev.evidence.errors import AlreadyExists, Conflict, InvalidInput, NotFound, TooLarge
from pev.evidence.intake import admit
from pev.evidence.journal import Event, JournalEntry
from pev.evidence.records.base import Page
from pev.evidence.records.bundles import Bundle, Check, Item, Review
from pev.evidence.records.contracts import Contract
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.store import Query
from pev.evidence.store.interface import S

_LISTS = {Item: "items", Check: "checks", Review: "human_reviews"}
_NOUNS = {Bundle: "bundle", Contract: "contract", LedgerEntry: "ledger entry"}


class Records(Lifecycle):
    async def contract(self, id: str) -> Contract:
        return await self._get(Contract, id)

    async def bundle(self, id: str) -> Bundle:
        return await self._get(Bundle, id)

    async def bundles(
        self,
        *,
        source_session_id: str | None = None,
        harness_contract_id: str | None = None,
        learning_proposal_id: str | None = None,
        actor_id: str | None = None,
        channel_id: str | None = None,
        confidence: str | None = None,
        tag: str | None = None,
        created_from_utc: Time = None,
        created_to_utc: Time = None,
        limit: int = limits.PAGE_DEFAULT,
        cursor: str | None = None,
    ) -> Page[Bundle]:
        """Bundles, newest first."""
        equal = {
            "source_session_id": source_session_id,
            "harness_contract_id": harness_contract_id,
            "learning_proposal_id": learning_proposal_id,
            "actor_id": actor_id,
            "channel_id": channel_id,
            "confidence": confidence,
            "tag": tag,
        }
        wanted = query(Bundle, equal, created_from_utc, created_to_utc, limit, cursor)
        return await self._page(Bundle, wanted)

    async def ledger(
        self,
        *,
        run_id: str | None = None,
        decision: str | None = None,
        status: str | None = None,
        tool_name: str | None = None,
        action_type: str | None = None,
        risk_level: str | None = None,
        scope: str | None = None,
        session_id: str | None = None,
        actor_id: str | None = None,
        channel_id: str | None = None,
        decided_by: str | None = None,
        tag: str | None = None,
        created_from_utc: Time = None,
        created_to_utc: Time = None,
        limit: int = limits.PAGE_DEFAULT,
        cursor: str | None = None,
    ) -> Page[LedgerEntry]:
        """Decisions, newest first."""
        equal = {
            "run_id": run_id,
            "decision": decision,
            "status": status,
            "tool_name": tool_name,
            "action_type": action_type,
            "risk_level": risk_level,
            "scope": scope,
            "session_id": session_id,
            "actor_id": actor_id,
            "channel_id": channel_id,
            "decided_by": decided_by,
            "tag": tag,
        }
        wanted = query(LedgerEntry, equal, created_from_utc, created_to_utc, limit, cursor)
        return await self._page(LedgerEntry, wanted)

    async def journal(
        self, *, subject: str | None = None, after: int = 0, limit: int = limits.PAGE_MAX
    ) -> list[JournalEntry]:
        """Events, oldest first, from the one that follows the `seq` given as `after`."""
        if not (
            isinstance(after, int) and 0 <= after < 2**63 and isinstance(limit, int) and limit > 0
        ):
            raise InvalidInput("Give a seq for after, and a limit of at least 1.")
        async with self._desk() as desk:
            wanted = subject and check_id(subject, "record")
            return await desk.store.journal(after, min(limit, limits.PAGE_MAX), wanted)

    async def create_bundle(
        self, bundle: Bundle | Mapping[str, Any], *, by: str | None = None
    ) -> Bundle:
        """Store a bundle that belongs to no run. A mapping is read as the wire's JSON.

        Missing ids and times are filled in. An id that is taken raises `AlreadyExists`.
        """
        return await self._create(admit(bundle, Bundle), by)

    async def add_evidence(
        self, bundle_id: str, evidence: Item | Check | Review, *, by: str | None = None
    ) -> Bundle:
        """Append one item, check or review to any bundle."""
        if type(evidence) not in _LISTS:
            raise InvalidInput("Give an Item, a Check or a Review, from pev.evidence.")
        name = _LISTS[type(evidence)]
        added: Any = admit(evidence, type(evidence))

        def append(bundle: Bundle) -> Bundle:
            present = getattr(bundle, name)
            if name != "human_reviews" and any(old.id == added.id for old in present):
                raise AlreadyExists(f"Bundle {bundle.id} already has {added.id}. Use another id.")
            grown = replace(bundle, **{name: [*present, added]})
            if len(msgspec.json.encode(grown)) > limits.RECORD_BYTES:
                raise TooLarge(
                    f"Bundle {bundle.id} would pass {limits.RECORD_BYTES:,} bytes. Start another."
                )
            return grown

        return await self._revise(Bundle, bundle_id, append, "appended", by)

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

    async def _create(self, record: S, by: str | None) -> S:
        name = decider(by)
        async with self._desk() as desk:
            event = Event(kind="created", subject=record.id, at_utc=desk.store.now(), by=name)
            try:
                await desk.store.commit(event, [record])
            except Conflict:
                raise AlreadyExists(
                    f"There is already a {_NOUNS[type(record)]} {record.id}. Use another id."
                ) from None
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
