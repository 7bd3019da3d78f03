"""How records map to rows, in any dialect.

A row is the record's JSON, `doc`, beside the columns that it is found by. Every column is a
function of the document, so the journal's digest of the document covers the whole row.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any, TypeVar

import msgspec

from pev.evidence.errors import InvalidInput, StoreError
from pev.evidence.journal import Event, Written, encode, leaf_hash
from pev.evidence.records.access import Token
from pev.evidence.records.base import Stored
from pev.evidence.records.bundles import Bundle
from pev.evidence.records.contracts import Contract
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import RUNNING, Run
from pev.evidence.totals import TotalChange, budget_of, window_start

T = TypeVar("T")
Row = dict[str, Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_GLOB_AS_LIKE = str.maketrans({"#": "##", "%": "#%", "_": "#_", "*": "%", "?": "_"})
_FORMAT = 2


def to_micros(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _EPOCH + micros * _MICROSECOND


def _created(record: Any) -> Row:
    return {"created": to_micros(record.created_at_utc)}


def _waits_to_be_resolved(run: Run) -> bool:
    if run.status == "escalated":
        return run.reason_code != "verification_off"  # with checks off, every run ends so
    return run.unresolved and run.status in ("cancelled", "failed")


def _is_verified_by_its_effect(run: Run) -> bool:
    found = run.verification
    passed = found is not None and found.status == "passed" and found.effect_checked
    return passed and run.status == "verified"


def _ever_failed(run: Run) -> bool:
    rounds = filter(None, (run.verification, *run.earlier_verifications))
    return "failed" in (run.status, run.resolution, *(found.status for found in rounds))


RUN_FLAGS: dict[str, Callable[[Run], bool]] = {
    "to_resolve": _waits_to_be_resolved,
    "asked": lambda run: run.expires_at_utc is not None or run.prompt is not None,
    "effect_checked": _is_verified_by_its_effect,
    "ever_failed": _ever_failed,
}
"""Columns that are true or null, so that their indexes hold only the runs for which they hold."""


def _run_columns(run: Run) -> Row:
    running = run.status in RUNNING
    unresolved = run.unresolved or run.still_running or run.awaits_retry
    due = None
    if run.status == "awaiting_approval":
        due = run.expires_at_utc
    elif run.lease is not None and (running or run.still_running or run.is_being_undone):
        due = run.lease.until_utc
    return {
        "created": to_micros(run.started_at_utc),
        "due": due and to_micros(due),
        "process": run.lease and run.lease.process,
        # A call with no id can find its run again only while that is an unheard request.
        "call_key": run.call_key if run.call_id or run.unheard else None,
        "attempt": run.attempt if run.call_id else None,
        "open_digest": run.argument_digest if running or unresolved else None,
        # A second digest or call key by which a repeat of the call finds the run.
        "alias": run.edited_digest if running or unresolved else run.retry_key,
        "unresolved": unresolved,
        **{name: holds(run) or None for name, holds in RUN_FLAGS.items()},
    }


def _ledger_columns(entry: LedgerEntry) -> Row:
    return {
        **_created(entry),
        "is_grant": entry.grant is not None,
        "is_pause": entry.pause and True,
        "paused_tools": entry.pause and entry.pause.tool.casefold().translate(_GLOB_AS_LIKE),
    }


def _token_columns(token: Token) -> Row:
    return {**_created(token), "live_name": None if token.revoked_at_utc else token.name}


class Table(msgspec.Struct, frozen=True):
    name: str
    copied: tuple[str, ...]
    """Columns that hold the record's field of the same name. Lists can be filtered by these."""
    derived: Callable[[Any], Row] = _created
    also_filtered: tuple[str, ...] = ()


_WHO = ("source_session_id", "actor_id", "channel_id")

TABLES: dict[type[Stored], Table] = {
    Run: Table(
        "runs",
        (
            "status",
            "risk_level",
            "tool_name",
            "source_session_id",
            "harness_contract_id",
            "evidence_bundle_id",
            "plan_id",
            "task_id",
            "actor_id",
        ),
        _run_columns,
        tuple(RUN_FLAGS),
    ),
    Contract: Table("contracts", ("status", "risk_level", *_WHO, "sender_id")),
    Bundle: Table("bundles", ("confidence", *_WHO, "harness_contract_id", "learning_proposal_id")),
    LedgerEntry: Table(
        "ledger",
        (
            "decision",
            "status",
            "tool_name",
            "action_type",
            "risk_level",
            "scope",
            "session_id",
            "actor_id",
            "channel_id",
            "decided_by",
            "run_id",
            "grant_id",
        ),
        _ledger_columns,
        ("is_grant", "is_pause"),
    ),
    Token: Table("tokens", ("name", "secret_hash"), _token_columns),
}
KINDS = {table.name: kind for kind, table in TABLES.items()}


class Change(msgspec.Struct, frozen=True):
    """One commit as rows: each record under its table's name, their tags, and the event."""

    records: list[tuple[str, Row]]
    tags: list[Row]
    event: Row


def to_rows(event: Event, records: Sequence[Stored]) -> Change:
    rows, tags, written = [], [], []
    for record in records:
        table = TABLES[type(record)]
        doc = encode(record)
        row = table.derived(record)
        for column in table.copied:
            row[column] = getattr(record, column)
        row.update(id=record.id, revision=record.revision, doc=doc.decode())
        rows.append((table.name, row))
        digest = sha256(doc).hexdigest()
        written.append(
            Written(table=table.name, id=record.id, revision=record.revision, sha256=digest)
        )
        if record.revision == 1:
            tags += [
                {"owner": table.name, "tag": tag, "created": row["created"], "id": record.id}
                for tag in dict.fromkeys(getattr(record, "tags", ()))
            ]
    doc = encode(msgspec.structs.replace(event, records=written, format=_FORMAT))
    head = {"subject": event.subject, "kind": event.kind}
    return Change(rows, tags, {**head, "hash": leaf_hash(doc), "doc": doc.decode()})


def pause_terms(tool_name: str, session_id: str | None, actor_id: str | None) -> Row:
    """A call as the columns of pauses are compared with it."""
    return {"tool": tool_name.casefold(), "session_id": session_id, "actor_id": actor_id}


def total_row(change: TotalChange, event: Event) -> Row:
    now = to_micros(event.at_utc)
    return {
        "action": change.action,
        "key": change.key,
        "budget": budget_of(change.key),
        "holder": change.holder,
        "run_id": event.subject,
        "at": to_micros(change.at),
        "amount": f"{change.amount:f}",
        "at_most": None if change.at_most is None else f"{change.at_most:f}",
        "since": window_start(change.key, now),
        "touched": now // 10**6,  # in seconds, so that few updates have to change its index
    }


def from_doc(doc: str, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(doc, type=kind)
    except (msgspec.MsgspecError, TypeError, UnicodeError) as error:
        raise StoreError(
            f"A stored {kind.__name__} is damaged ({error}). Restore the store from a backup."
        ) from None


def to_cursor(created: int, seq: int) -> str:
    return f"{created:x}.{seq:x}"


def from_cursor(cursor: str) -> tuple[int, int]:
    try:
        created, seq = (int(part, 16) for part in cursor.split("."))
        if max(abs(created), abs(seq)) < 2**63:
            return created, seq
    except (AttributeError, ValueError):
        pass
    raise InvalidInput("cursor: Pass the nextCursor of the page before, unchanged.")
