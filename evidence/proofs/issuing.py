"""Makes the receipt of a run. Its cost grows with the logarithm of the journal's size."""

import json
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from pev.evidence.journal import Event
from pev.evidence.proofs import receipts
from pev.evidence.proofs.errors import NotProved
from pev.evidence.proofs.log import Log
from pev.evidence.proofs.notes import Checkpoint, PrivateKey, to_base64
from pev.evidence.proofs.receipts import Consistency, Document, Entry, Receipt, Records
from pev.evidence.proofs.summary import summarize
from pev.evidence.proofs.verifying import verify_receipt
from pev.evidence.store.audit import View
from pev.evidence.store.tables import from_doc

Sign = Callable[[PrivateKey], Awaitable[tuple[Checkpoint, str]]]


async def issue(
    log: Log, run_id: str, key: PrivateKey, sign: Sign, saved: Checkpoint | None
) -> bytes:
    """Raises `NotProved`, and hands out nothing, if the store does not bear the receipt out."""
    try:
        while True:
            checkpoint, note = await sign(key)
            async with log.audit.view() as view:
                records, events = await _gather(view, run_id)
            # Otherwise the run moved on after the signing, and this is not the whole of it.
            if max(events) < checkpoint.size:
                break
        summary = summarize(run_id, records)
    except (ValueError, TypeError, LookupError, AttributeError, msgspec.ValidationError):
        raise _edited(run_id, "Its records or events are missing or malformed.") from None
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
    receipt = Receipt("pev-receipt", 1, run_id, summary, records, entries, note, link, "")
    data = receipts.to_bytes(replace(receipt, signature=key.sign(receipts.signed_text(receipt))))
    try:
        verify_receipt(data, [key.public])
    except NotProved as error:
        raise _edited(run_id, str(error)) from None
    return data


async def _gather(view: View, run_id: str) -> tuple[Records, dict[int, Document]]:
    """The run's records and its events by index, with those of the plan and grants it rests on."""
    subjects: set[str] = set()
    found: dict[tuple[str, str], Document] = {}
    events: dict[int, Document] = {}
    wanted = {run_id}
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
                if receipts.belongs(table, stored[id], subjects):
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


def _edited(run_id: str, why: str) -> NotProved:
    return NotProved(
        f"The store does not bear out the run {run_id}, so there is no receipt. {why} "
        "Run `pev audit check`."
    )
