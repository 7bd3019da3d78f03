"""Group commit. A batch has a number, so that one whose reply was lost is safely sent again."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict

from pev.evidence.errors import Conflict, StoreError
from pev.evidence.journal import Event
from pev.evidence.records.base import Stored
from pev.evidence.records.runs import Run
from pev.evidence.store.errors import Forbidden
from pev.evidence.store.interface import Message
from pev.evidence.store.postgres.batching import Batcher
from pev.evidence.store.postgres.link import Lane, Link, fetch
from pev.evidence.store.postgres.schema import QUERIES
from pev.evidence.store.postgres.text import escape
from pev.evidence.store.tables import TABLES, pause_terms, to_micros, to_rows, total_row
from pev.evidence.totals import TotalChange


class _Change(NamedTuple):
    locks_first: str
    json: str
    totals: list[str]
    pauses: bool


_Write = _Change | None
"""None only waits for the writes before it."""


def _as_change(event: Event, records: Sequence[Stored]) -> dict[str, Any]:
    rows = to_rows(event, records)
    return {
        "records": [{**row, "table": table} for table, row in rows.records],
        "tags": rows.tags,
        "event": {name: rows.event[name] for name in ("subject", "kind", "doc")},
    }


class Writer:
    def __init__(self, link: Link, salt: bytes, on_commit: Callable[[], None]) -> None:
        self._link = link
        self._salt = salt
        self._on_commit = on_commit
        self._id = uuid.uuid4()
        self._number = 0
        self._in_doubt = False
        self._batcher: Batcher[_Write, str | None] = Batcher(link, self._send)

    async def commit(
        self,
        event: Event,
        records: Sequence[Stored],
        unchanged: Sequence[Stored],
        messages: Sequence[Message],
        ends_turn: bool,
        starts: Run | None,
        totals: Sequence[TotalChange],
        together_with: tuple[Event, Sequence[Stored]] | None,
    ) -> None:
        change = _as_change(event, records) | {
            "unchanged": [
                {"table": TABLES[type(record)].name, "id": record.id, "revision": record.revision}
                for record in unchanged
            ],
            "messages": [{**asdict(m), "due": to_micros(event.at_utc)} for m in messages],
            "ends_turn": ends_turn,
        }
        if starts is not None:
            change["start"] = pause_terms(
                starts.tool_name, starts.source_session_id, starts.actor_id
            )
        if together_with is not None:
            change["together_with"] = _as_change(*together_with)
        if totals:
            change["totals"] = [total_row(total, event) for total in totals]
        encoded = msgspec.json.encode(change)
        if b"\\u000" in encoded:
            encoded = msgspec.json.encode(escape(change))
        call_key = next((r.call_key for r in records if isinstance(r, Run)), None)
        keys = [total.key for total in totals]
        write = _Change(call_key or event.subject, encoded.decode(), keys, event.kind == "paused")
        if refusal := await self._batcher.ask(write, len(encoded)):
            raise self._error(event, refusal[:5], refusal[5:])

    async def flush(self, *, fence: bool = True) -> None:
        """With `fence`, no earlier commit can land afterwards, not even one that was given up."""
        self._in_doubt = self._in_doubt and fence
        await self._batcher.ask(None)

    def _error(self, event: Event, state: str, message: str) -> Exception:
        where = self._link.address.shown
        if state == "23505":
            return Conflict(f"{event.subject} was written by someone else first.")
        if state == "42501":
            return Forbidden(
                f"{where} is an agent's database role, which may not {message}. Nothing was "
                "changed. Leave that to an operator, through the admin server or their own role."
            )
        return StoreError(f"The store at {where} cannot keep this record: {message}.")

    async def _send(self, writes: list[_Write]) -> list[str | None]:
        # In one order everywhere, so that two batches do not each wait for the other's rows.
        ordered = sorted((w.locks_first, at, w) for at, w in enumerate(writes) if w)
        results: list[str | None] = [None] * len(writes)
        if ordered or self._in_doubt:
            self._number += 1
            self._in_doubt = True
            batch = {
                "salt": self._salt,
                "writer": self._id,
                "number": self._number,
                "changes": [change.json for _, _, change in ordered],
                "totals": list({key for _, _, change in ordered for key in change.totals}),
                "pauses": any(change.pauses for _, _, change in ordered),
            }
            ((answers,),) = await self._link.run(
                lambda db: fetch(db, QUERIES["commit_batch"], **batch), Lane.COMMITS
            )
            self._in_doubt = False
            self._on_commit()
            for (_, at, _), answer in zip(ordered, answers, strict=True):
                results[at] = answer
        return results
