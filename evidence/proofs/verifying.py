"""Verifies a receipt with only public keys, by the steps of docs/reference/receipts.md."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec

from pev.evidence.journal import Event, Written, encode, leaf_hash
from pev.evidence.proofs import merkle, receipts, scopes
from pev.evidence.proofs.errors import NotProved
from pev.evidence.proofs.notes import Checkpoint, PublicKey, from_base64, open_note
from pev.evidence.proofs.receipts import PRUNED, Document, Receipt
from pev.evidence.proofs.summary import (
    DecisionFacts,
    RunFacts,
    approvers_of,
    summarize,
    summarize_scope,
)


@dataclass(frozen=True, slots=True)
class Proved:
    run_id: str
    """The id of what it covers: a run or, if `kind` says so, a session or a bundle."""
    summary: list[str]
    """Worked out from the proved records, not copied from the receipt's own."""
    events: list[Event]
    anchored: int
    """How many of them the saved checkpoint covers."""
    checkpoint: Checkpoint
    key: PublicKey
    kind: str = "run"
    """Or else `session`, `task`, `plan` or `bundle`."""


def verify_receipt(
    data: bytes, keys: str | Iterable[str | PublicKey], saved: str | None = None
) -> Proved:
    """Raises `NotProved`. `saved` is an earlier checkpoint that the receipt's must extend."""
    given = [keys] if isinstance(keys, str) else keys
    trusted = [PublicKey.parse(key) if isinstance(key, str) else key for key in given]
    receipt = receipts.from_bytes(data)  # 1
    checkpoint, key = Checkpoint.open(receipt.checkpoint, trusted, "The receipt's checkpoint")  # 2
    scope = receipt.scope or None
    id = scope.id if scope else receipt.run_id or ""
    try:
        if scope is not None:
            scopes.check_listed(scope, receipt.records)
        events = _included_events(receipt, checkpoint)  # 3
        records = _pinned_records(receipt, events)  # 4
        _check_subjects(receipt, events, records)  # 5
        _check_quorums(receipt)
        summary = (
            summarize_scope(scope, receipt.records) if scope else summarize(id, receipt.records)
        )
    except msgspec.ValidationError as error:
        raise NotProved(f"A record or an event is malformed: {str(error)[:300]}.") from None
    saved_size = _check_consistency(receipt, checkpoint, trusted, saved)  # 6
    text, _ = open_note(receipt.signature, [key], "The receipt's signature")  # 7
    if text != receipts.signed_text(receipt):
        raise NotProved("The receipt was changed after it was signed.")
    anchored = sum(entry.index < saved_size for entry in receipt.events)
    return Proved(id, summary, events, anchored, checkpoint, key, scope.kind if scope else "run")


def _included_events(receipt: Receipt, checkpoint: Checkpoint) -> list[Event]:
    previous = -1
    for number, entry in enumerate(receipt.events, 1):
        leaf, proof = leaf_hash(encode(entry.event)), [from_base64(h) for h in entry.proof]
        if not merkle.is_included(leaf, entry.index, checkpoint.size, checkpoint.root, proof):
            raise NotProved(f"Event {number} is not in the signed log: it, or its proof, differs.")
        if entry.index <= previous:
            raise NotProved(f"Event {number} is out of order, or repeated.")
        previous = entry.index
    return msgspec.convert([entry.event for entry in receipt.events], list[Event])


def _pinned_records(receipt: Receipt, events: list[Event]) -> dict[tuple[str, str], Document]:
    records: dict[tuple[str, str], Document] = {}
    for table, documents in msgspec.structs.asdict(receipt.records).items():
        for document in documents:
            name = (table, str(document.get("id")))
            if records.setdefault(name, document) is not document:
                raise NotProved(f"The record {name[1]} is repeated.")
    writes: dict[tuple[str, str], list[Written]] = defaultdict(list)
    for event in events:
        for written in event.records:
            if (written.table, written.id) in records:
                writes[written.table, written.id].append(written)
            elif event.kind != PRUNED:
                raise NotProved(f"The record {written.id} was left out.")
    for name, document in records.items():
        history = writes[name]
        if not history or [w.revision for w in history] != list(range(1, len(history) + 1)):
            raise NotProved(f"An event that wrote the record {name[1]} was left out.")
        if history[-1].sha256 != receipts.digest(document):
            raise NotProved(
                f"The record {name[1]} is not what its last event wrote: it was changed, or a "
                "later event was left out."
            )
    return records


def _check_subjects(
    receipt: Receipt, events: list[Event], records: dict[tuple[str, str], Document]
) -> None:
    runs = {run.id: run for run in msgspec.convert(receipt.records.runs, list[RunFacts])}
    scope, run = receipt.scope or None, runs.get(receipt.run_id or "")
    if scope is not None:
        scopes.check_members(scope, runs, receipt.records, events)
    elif run is None or runs.keys() != {run.id, run.plan_id} - {None}:
        raise NotProved(f"The receipt names the run {receipt.run_id}, but proves something else.")
    decisions = msgspec.convert(receipt.records.ledger, list[DecisionFacts])
    grants = {entry.grant_id for entry in decisions if entry.grant_id}
    needed: list[tuple[str, str | None]] = [("ledger", grant) for grant in grants]
    for one in runs.values():
        needed += [("contracts", one.harness_contract_id), ("bundles", one.evidence_bundle_id)]
    for table, id in needed:
        if id is not None and (table, id) not in records:
            raise NotProved(f"The record {id} was left out.")
    subjects = runs.keys() | grants
    strays = [
        id
        for (table, id), one in records.items()
        if not receipts.belongs(table, one, subjects, scope)
    ]
    subjects |= {
        id for (table, id), one in records.items() if not one.get("runId") and table == "bundles"
    }
    strays += [event.subject for event in events if event.subject not in subjects]
    if strays:
        whole = f"{scope.kind} {scope.id}" if scope else f"run {receipt.run_id}"
        raise NotProved(f"The receipt holds {strays[0]}, which is no part of the {whole}.")


def _check_quorums(receipt: Receipt) -> None:
    decisions = msgspec.convert(receipt.records.ledger, list[DecisionFacts])
    for run in msgspec.convert(receipt.records.runs, list[RunFacts]):
        if run.approved and run.quorum and run.quorum.missing(approvers_of(run, decisions)):
            raise NotProved(f"Run {run.id} counts as approved, but its quorum is not on record.")


def _check_consistency(
    receipt: Receipt, new: Checkpoint, keys: Sequence[PublicKey], saved: str | None
) -> int:
    """The size of the saved checkpoint, or 0."""
    link = receipt.consistency
    claimed = link and Checkpoint(new.origin, link.size, from_base64(link.root))
    if link and claimed:
        proof = [from_base64(step) for step in link.proof]
        if not merkle.is_consistent(claimed.size, claimed.root, new.size, new.root, proof):
            raise NotProved("The receipt's log does not extend the earlier one that it names.")
    if saved is None:
        return 0
    old, _ = Checkpoint.open(saved, keys, "The saved checkpoint")
    if old not in (claimed, new) and (old.size, old.origin) != (0, new.origin):
        raise NotProved(
            "The receipt does not prove that its log extends the saved checkpoint. Ask for "
            "one made with `pev audit receipt ID --checkpoint FILE`."
        )
    return old.size
