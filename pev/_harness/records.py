"""Contracts, bundles and the journal."""

from collections.abc import AsyncGenerator, Mapping
from typing import Any

import anyio
import msgspec
from msgspec.structs import replace

from pev._harness.queries import Time, check_id, query
from pev._harness.shelf import Shelf
from pev.errors import InvalidTransition
from pev.evidence import limits
from pev.evidence.decoding import decode
from pev.evidence.errors import AlreadyExists, InvalidInput, TooLarge
from pev.evidence.intake import admit
from pev.evidence.journal import JournalEntry
from pev.evidence.records.base import Page, utc_now
from pev.evidence.records.bundles import Bundle, Check, Item, Review
from pev.evidence.records.contracts import Contract, ContractStatus

_FOLLOW_SECONDS = 0.1
_UNENDED = ("draft", "proposed", "approved", "executing")
_LISTS = {Item: "items", Check: "checks", Review: "human_reviews"}


class Records(Shelf):
    async def contract(self, id: str) -> Contract:
        return await self._get(Contract, id)

    async def contracts(
        self,
        *,
        status: str | None = None,
        risk_level: str | None = None,
        source_session_id: str | None = None,
        actor_id: str | None = None,
        channel_id: str | None = None,
        sender_id: str | None = None,
        tag: str | None = None,
        created_from_utc: Time = None,
        created_to_utc: Time = None,
        limit: int = limits.PAGE_DEFAULT,
        cursor: str | None = None,
    ) -> Page[Contract]:
        """Contracts, newest first."""
        equal = {
            "status": status,
            "risk_level": risk_level,
            "source_session_id": source_session_id,
            "actor_id": actor_id,
            "channel_id": channel_id,
            "sender_id": sender_id,
            "tag": tag,
        }
        wanted = query(Contract, equal, created_from_utc, created_to_utc, limit, cursor)
        return await self._page(Contract, wanted)

    async def create_contract(
        self, contract: Contract | Mapping[str, Any], *, by: str | None = None
    ) -> Contract:
        """Store a contract that belongs to no run. Nothing in it is ever executed."""
        return await self._create(admit(contract, Contract), by)

    async def set_contract_status(self, id: str, status: str, *, by: str | None = None) -> Contract:
        """Relabel a contract that belongs to no run."""
        new: ContractStatus = decode(status, ContractStatus, path="status")  # type: ignore[arg-type]

        def relabel(contract: Contract) -> Contract:
            if contract.run_id is not None:
                raise InvalidTransition(
                    f"Contract {id} follows run {contract.run_id}. Act on the run instead."
                )
            now = utc_now()
            return replace(
                contract,
                status=new,
                approved_at_utc=contract.approved_at_utc or (now if new == "approved" else None),
                completed_at_utc=None if new in _UNENDED else now,
            )

        return await self._revise(Contract, id, relabel, f"marked_{new}", by)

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

    async def journal_size(self) -> int:
        """The `seq` of the latest event."""
        async with self._desk() as desk:
            return await desk.store.journal_size()

    async def follow(self, after: int | None = None) -> AsyncGenerator[JournalEntry, None]:
        """Each event of every process, from now or from `after`, until the harness closes."""
        async with self._desk() as desk:
            size = await desk.store.journal_size()
            position = size if after is None else max(0, min(after, size))
            while not desk.closing:
                entries = await desk.store.journal(position, limits.PAGE_MAX, None)
                for entry in entries:
                    position = entry.seq
                    yield entry
                if len(entries) < limits.PAGE_MAX:
                    await anyio.sleep(_FOLLOW_SECONDS)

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
