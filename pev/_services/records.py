"""Writes contracts, bundles and ledger entries outside the steps of any run."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from pev._run.engine import Engine
from pev._services import queries
from pev._services.decisions import decider
from pev._tools.context import current
from pev.errors import InvalidTransition
from pev.evidence import limits
from pev.evidence.decoding import decode
from pev.evidence.errors import AlreadyExists, Conflict, InvalidInput, TooLarge
from pev.evidence.intake import admit
from pev.evidence.journal import Event
from pev.evidence.records.base import Confidence
from pev.evidence.records.bundles import Bundle, Check, Item, Review, RiskNote, UntestedArea
from pev.evidence.records.contracts import Assumption, Contract, ContractStatus
from pev.evidence.store.interface import S
from pev.evidence.values import record_text

_UNENDED = ("draft", "proposed", "approved", "executing")
_LISTS: dict[type, str] = {
    Item: "items",
    Check: "checks",
    Review: "human_reviews",
    RiskNote: "risks",
    Assumption: "assumptions",
    UntestedArea: "untested_areas",
}
_TEXTS: dict[type, str] = {RiskNote: "description", Assumption: "text", UntestedArea: "description"}

Evidence = Item | Check | Review | RiskNote | Assumption | UntestedArea


async def create(engine: Engine, record: S, by: str | None, kind: str = "created") -> S:
    event = Event(kind=kind, subject=record.id, at_utc=engine.store.now(), by=decider(by))
    try:
        await engine.store.commit(event, [record])
    except Conflict:
        noun = queries.NOUNS[type(record)]
        raise AlreadyExists(f"There is already a {noun} {record.id}. Use another id.") from None
    engine.watchers.notify(record.id, kind)
    return record


async def create_bundle(
    engine: Engine, given: Bundle | Mapping[str, Any], by: str | None
) -> Bundle:
    bundle, context = admit(given, Bundle), current.get()
    around = {
        "source_session_id": context.session_id,
        "actor_id": context.actor_id,
        "channel_id": context.channel_id,
        "sender_id": context.sender_id,
    }
    missing = {
        name: record_text(value)
        for name, value in around.items()
        if value is not None and getattr(bundle, name) is None
    }
    return await create(engine, _with_doubts(replace(bundle, **missing), bundle.checks), by)


def _with_doubts(bundle: Bundle, checks: list[Check]) -> Bundle:
    """The bundle, with a risk added for each of these checks that contradicts itself."""
    risks = [RiskNote(risk_level="high", description=c.doubt) for c in checks if c.doubt]
    return replace(bundle, risks=[*bundle.risks, *risks])


async def revise(
    engine: Engine, kind: type[S], id: str, edit: Callable[[S], S], what: str, by: str | None
) -> S:
    name = decider(by)
    while True:
        old: Any = await queries.get(engine, kind, id)
        now = engine.store.now()
        new: S = replace(edit(old), revision=old.revision + 1, updated_at_utc=now)
        event = Event(kind=what, subject=old.run_id or id, at_utc=now, by=name)
        with suppress(Conflict):
            await engine.store.commit(event, [new])
            return new


async def set_contract_status(engine: Engine, id: str, status: str, by: str | None) -> Contract:
    new: ContractStatus = decode(status, ContractStatus, path="status")  # type: ignore[arg-type]

    def relabel(contract: Contract) -> Contract:
        if contract.run_id is not None:
            raise InvalidTransition(
                f"Contract {id} follows run {contract.run_id}. Act on the run instead."
            )
        now = engine.store.now()
        return replace(
            contract,
            status=new,
            approved_at_utc=contract.approved_at_utc or (now if new == "approved" else None),
            completed_at_utc=None if new in _UNENDED else now,
        )

    return await revise(engine, Contract, id, relabel, f"marked_{new}", by)


async def set_confidence(engine: Engine, id: str, confidence: str, by: str | None) -> Bundle:
    new: Confidence = decode(confidence, Confidence, path="confidence")  # type: ignore[arg-type]

    def rate(bundle: Bundle) -> Bundle:
        if bundle.run_id is not None:
            raise InvalidTransition(
                f"The confidence of bundle {id} follows run {bundle.run_id}. Add a review instead."
            )
        return replace(bundle, confidence=new)

    return await revise(engine, Bundle, id, rate, f"rated_{new}", by)


async def append(engine: Engine, bundle_id: str, evidence: Any, by: str | None) -> Bundle:
    if type(evidence) not in _LISTS:
        raise InvalidInput(
            "Give an Item, Check, Review, RiskNote, Assumption or UntestedArea, from pev.evidence."
        )
    name = _LISTS[type(evidence)]
    added: Any = admit(evidence, type(evidence))
    if (field := _TEXTS.get(type(added))) and not getattr(added, field).strip():
        raise InvalidInput(f"{field}: It is empty. Say in words what is to go on record.")

    def extend(bundle: Bundle) -> Bundle:
        present = getattr(bundle, name)
        if hasattr(added, "id") and any(old.id == added.id for old in present):
            raise AlreadyExists(f"Bundle {bundle.id} already has {added.id}. Use another id.")
        grown = replace(bundle, **{name: [*present, added]})
        grown = _with_doubts(grown, [added] if isinstance(added, Check) else [])
        if len(msgspec.json.encode(grown)) > limits.RECORD_BYTES:
            raise TooLarge(
                f"Bundle {bundle.id} would pass {limits.RECORD_BYTES:,} bytes. Start another."
            )
        return grown

    return await revise(engine, Bundle, bundle_id, extend, "appended", by)
