"""Makes a receipt. Its cost for each event grows with the logarithm of the journal's size."""

import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from typing import Any

import msgspec
from msgspec.structs import replace

from pev.evidence.errors import TooLarge
from pev.evidence.journal import Event
from pev.evidence.limits import PAGE_MAX, RECEIPT_BYTES
from pev.evidence.proofs import receipts
from pev.evidence.proofs.errors import NotProved
from pev.evidence.proofs.log import Log
from pev.evidence.proofs.notes import Checkpoint, PrivateKey, to_base64
from pev.evidence.proofs.receipts import Consistency, Document, Entry, Receipt, Records, Scope
from pev.evidence.proofs.summary import summarize, summarize_scope
from pev.evidence.proofs.verifying import verify_receipt
from pev.evidence.records.bundles import Bundle
from pev.evidence.records.runs import Run
from pev.evidence.store import Query, Store, every
from pev.evidence.store.audit import View
from pev.evidence.store.tables import from_doc

Sign = Callable[[PrivateKey], Awaitable[tuple[Checkpoint, str]]]


async def issue(
    log: Log, what: str | Scope, key: PrivateKey, sign: Sign, saved: Checkpoint | None
) -> bytes:
    """`what` is a run's id, or a scope whose `runs` are still to be found.

    Raises `NotProved`, and hands out nothing, if the store does not bear the receipt out.
    """
    scope = what if isinstance(what, Scope) else None
    id = what.id if isinstance(what, Scope) else what
    name = f"{scope.kind if scope else 'run'} {id}"
    try:
        if scope is None:
            checkpoint, note, records, events = await _read_call(log, id, key, sign)
        else:
            scope, records, events = await _read_scope(log, scope, name)
            checkpoint, note = await sign(key)
        summary = summarize_scope(scope, records) if scope else summarize(id, records)
    except (ValueError, TypeError, LookupError, AttributeError, msgspec.ValidationError):
        raise _edited(name, "Its records or events are missing or malformed.") from None
    proofs = await log.inclusion_proofs(events, checkpoint.size)
    entries = [
        Entry(index, event, [to_base64(step) for step in proof])
        for (index, event), proof in zip(events.items(), proofs, strict=True)
    ]
    link = None
    if saved is not None:
        proof = await log.consistency_proof(saved, checkpoint, "The saved checkpoint")
        if saved.size:
            link = Consistency(saved.size, to_base64(saved.root), list(map(to_base64, proof)))
    parts = (summary, records, entries, note, link, "")
    if scope is None:
        receipt = Receipt("pev-receipt", 1, id, *parts)
    else:
        receipt = Receipt("pev-receipt", 2, receipts.run_id_of(scope), *parts, scope)
    data = receipts.to_bytes(replace(receipt, signature=key.sign(receipts.signed_text(receipt))))
    if len(data) > RECEIPT_BYTES:
        raise TooLarge(
            f"The receipt of the {name} would pass {RECEIPT_BYTES:,} bytes. Ask for its parts."
        )
    try:
        verify_receipt(data, [key.public])
    except NotProved as error:
        raise _edited(name, str(error)) from None
    return data


async def _read_call(
    log: Log, run_id: str, key: PrivateKey, sign: Sign
) -> tuple[Checkpoint, str, Records, dict[int, Document]]:
    while True:
        checkpoint, note = await sign(key)
        async with log.audit.view() as view:
            records, events = await _gather(view, {run_id}, None)
        # Otherwise the run moved on after the signing, and this is not the whole of it.
        if max(events) < checkpoint.size:
            return checkpoint, note, records, events


async def _read_scope(
    log: Log, scope: Scope, name: str
) -> tuple[Scope, Records, dict[int, Document]]:
    """As of one moment, since a busy session may never stand still."""
    earlier = await _subjects(log.store, scope)
    await log.seal()  # so that each of their commits has its place in the journal
    async with log.audit.view() as view:
        records, events = await _gather(view, earlier | await _subjects(log.store, scope), scope)
    lost = min(earlier - {event["subject"] for event in events.values()}, default=None)
    if lost is not None:
        raise _edited(name, f"The journal has no event of {lost}.")
    if lost := await _lost_run(log.store, scope, events):
        raise _edited(name, f"The run {lost} was deleted, and may have been part of it.")
    return replace(scope, runs=[run["id"] for run in records.runs]), records, events


async def _lost_run(store: Store, scope: Scope, events: Collection[int]) -> str | None:
    """A deleted run that began while the scope could take calls. A session always can."""
    if scope.kind == "bundle":
        return None
    whole = None if scope.kind == "session" else await store.get(Run, scope.id)
    has_ended = whole is not None and whole.lease is None
    last = max(events) + 1 if has_ended else await store.journal_size()
    return await store.lost_run(min(events) + 1 if whole else 1, last)


async def _subjects(store: Store, scope: Scope) -> set[str]:
    """The ids of the scope's runs, and of its bundles by hand."""
    if scope.kind == "bundle":
        return {scope.id}
    column = "source_session_id" if scope.kind == "session" else f"{scope.kind}_id"
    wanted = Query({column: scope.id}, limit=PAGE_MAX)
    found = {run.id async for run in every(store, Run, wanted)}
    if scope.kind != "session":
        return found | {scope.id}
    # A bundle names its run even if that run's own row has been given another session.
    return found | {bundle.run_id or bundle.id async for bundle in every(store, Bundle, wanted)}


async def _gather(
    view: View, wanted: set[str], scope: Scope | None
) -> tuple[Records, dict[int, Document]]:
    """Their records and their events by index, with those of the plans and grants they rest on."""
    subjects: set[str] = set()
    found: dict[tuple[str, str], Document] = {}
    events: dict[int, Document] = {}
    while wanted:
        subjects |= wanted
        rows = await view.events(wanted)
        writes = [[(w.table, w.id) for w in from_doc(row["doc"], Event).records] for row in rows]
        ids: dict[str, dict[str, None]] = defaultdict(dict)
        for table, id in (name for names in writes for name in names):
            ids[table][id] = None
        for table in Records.__struct_fields__:
            stored = {
                row["id"]: json.loads(row["doc"]) for row in await view.rows(table, ids[table])
            }
            for id in ids[table]:
                if receipts.belongs(table, stored[id], subjects, scope):
                    found[table, id] = stored[id]
        for row, names in zip(rows, writes, strict=True):
            if any(name in found for name in names):
                events[row["seq"] - 1] = json.loads(row["doc"])
        links: set[Any] = {one.get(key) for one in found.values() for key in ("planId", "grantId")}
        wanted = links - subjects - {None}
    by_table = (
        [document for (table, _), document in found.items() if table == name]
        for name in Records.__struct_fields__
    )
    return Records(*by_table), dict(sorted(events.items()))


def _edited(name: str, why: str) -> NotProved:
    return NotProved(
        f"The store does not bear out the {name}, so there is no receipt. {why} "
        "Run `pev audit check`."
    )
