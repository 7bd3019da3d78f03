"""The store interface on one SQLite file, which any number of processes may share."""

import os
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Self

import msgspec

from pev.evidence.errors import Conflict, StoreError
from pev.evidence.journal import Event, JournalEntry
from pev.evidence.records.base import Page, Stored, utc_now
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import Lease, Run
from pev.evidence.store import tables
from pev.evidence.store.interface import Message, Query, S, Tally, Turn
from pev.evidence.store.sqlite.connection import Connection
from pev.evidence.store.sqlite.schema import QUERIES, connect_reader, connect_writer
from pev.evidence.store.sqlite.writer import Writer
from pev.evidence.store.tables import KINDS, TABLES, Row, from_doc, from_micros, to_micros

_FAILURES = (sqlite3.Error, OSError, ValueError)
_NEVER = 2**63 - 1
_ADVICE = {
    sqlite3.SQLITE_BUSY: "Another program holds its write lock; stop that program and try again.",
    sqlite3.SQLITE_FULL: "Free some disk space and try again.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup.",
    sqlite3.SQLITE_NOTADB: "Restore it from a backup, or set store.url to a new file.",
}


def _failure(path: Path, error: Exception) -> StoreError:
    advice = _ADVICE.get(
        getattr(error, "sqlite_errorcode", 0) & 0xFF,
        "Check store.url, the free space, and this user's right to write the file and its folder.",
    )
    return StoreError(f"The store at {path} cannot be used: {error}. {advice}")


class SqliteStore:
    """One connection writes and another reads, so that no read waits for an fsync."""

    def __init__(self, path: Path, writing: Connection, reading: Connection, salt: bytes) -> None:
        self.salt = salt
        self._path = path
        self._file = os.stat(path)
        self._writing = writing
        self._reading = reading
        self._writer = Writer(writing, self._check_file)

    @classmethod
    async def open(cls, path: Path) -> Self:
        opened: list[Connection] = []
        try:
            for connect in (connect_writer, connect_reader):
                opened.append(Connection(partial(connect, path), iter_chunk_size=64))
                await opened[-1]
            ((salt,),) = await opened[1].execute_fetchall(QUERIES["salt"])
            return cls(path, opened[0], opened[1], salt)
        except BaseException as error:
            for connection in opened:
                await connection.close()
            if isinstance(error, _FAILURES):
                raise _failure(path, error) from error
            raise

    async def close(self) -> None:
        await self._reading.close()
        await self._writing.close()

    def _check_file(self) -> None:
        # SQLite would go on writing to a deleted file, where nobody could ever read the record.
        if not os.path.samestat(self._file, os.stat(self._path)):
            raise OSError("the file was replaced while it was open")

    async def _read(self, sql: str, **parameters: Any) -> list[Any]:
        try:
            return list(await self._reading.execute_fetchall(sql, parameters))
        except _FAILURES as error:
            raise _failure(self._path, error) from error

    async def _write(
        self,
        statements: Sequence[tuple[str, Row]],
        guarded: bool = False,
        then: Sequence[tuple[str, Row]] = (),
    ) -> None:
        """If `guarded`, each of `statements` must change a row; those of `then` need not."""
        try:
            await self._writer.write([*statements, *then], guarded=len(statements) * guarded)
        except _FAILURES as error:
            raise _failure(self._path, error) from error

    def now(self) -> datetime:
        return utc_now()

    async def commit(
        self,
        event: Event,
        records: Sequence[Stored],
        *,
        unchanged: Sequence[Stored] = (),
        messages: Sequence[Message] = (),
        ends_turn: bool = False,
    ) -> None:
        change = tables.to_rows(event, records)
        statements = [
            (QUERIES[f"{'insert' if row['revision'] == 1 else 'update'}_{table}"], row)
            for table, row in change.records
        ]
        statements += [(QUERIES["insert_tag"], row) for row in change.tags]
        statements.append((QUERIES["insert_event"], change.event))
        for record in unchanged:
            sql = QUERIES["unchanged"].format(table=TABLES[type(record)].name)
            statements.append((sql, {"id": record.id, "revision": record.revision}))
        for message in messages:
            statements.append(
                (QUERIES["insert_message"], {**asdict(message), "due": to_micros(event.at_utc)})
            )
        then = [(QUERIES["end_turns"], {"run_id": event.subject})] * ends_turn
        await self._write(statements, guarded=True, then=then)

    async def flush(self) -> None:
        try:
            await self._writer.flush()
        except _FAILURES as error:
            raise _failure(self._path, error) from error

    async def get(self, kind: type[S], id: str) -> S | None:
        rows = await self._read(QUERIES["get"].format(table=TABLES[kind].name), id=id)
        return from_doc(rows[0][0], kind) if rows else None

    async def page(self, kind: type[S], query: Query) -> Page[S]:
        table = TABLES[kind]
        rising = query.oldest_first
        start = (-_NEVER if rising else _NEVER, 0)
        at, at_seq = tables.from_cursor(query.cursor) if query.cursor else start
        since = to_micros(query.since) if query.since else -_NEVER
        until = to_micros(query.until) if query.until else _NEVER
        filtered = [name for name in (*table.copied, *table.also_filtered) if name in query.equal]
        sql = QUERIES["page_by_tag" if "tag" in query.equal else "page"].format(
            table=table.name,
            filters=" ".join(f"AND record.{name} = :{name}" for name in filtered),
            past=">" if rising else "<",
            order="ASC" if rising else "DESC",
        )
        rows = await self._read(
            sql,
            **query.equal,
            owner=table.name,
            # The cursor narrows the range too, since SQLite seeks on just one bound of a column.
            since=max(since, at) if rising else since,
            until=until if rising else min(until, at),
            at=at,
            at_seq=at_seq,
            limit=query.limit + 1,
        )
        page = Page(from_doc(doc, kind) for _, _, doc in rows[: query.limit])
        if len(rows) > query.limit:
            page.next_cursor = tables.to_cursor(*rows[query.limit - 1][:2])
        return page

    async def ids(self, kind: type[S], prefix: str) -> list[str]:
        rows = await self._read(QUERIES["ids"].format(table=TABLES[kind].name), prefix=prefix)
        return [id for (id,) in rows]

    async def grants(self) -> list[LedgerEntry]:
        return [from_doc(doc, LedgerEntry) for (doc,) in await self._read(QUERIES["grants"])]

    async def tally(self, since: datetime, span_seconds: int) -> Tally:
        outcomes, tools, waits, pending = [
            await self._read(
                QUERIES[f"tally_{part}"], since=to_micros(since), span=span_seconds * 10**6
            )
            for part in ("outcomes", "tools", "waits", "pending")
        ]
        return Tally(outcomes, tools, [seconds for (seconds,) in waits], pending[0][0])

    async def run_records(self, run_id: str) -> list[Stored]:
        rows = await self._read(QUERIES["run_records"], id=run_id)
        return [from_doc(doc, KINDS[table]) for table, doc in rows]

    async def related_runs(self, call_key: str, digest: str, process: str) -> list[Run]:
        sql = QUERIES["related_runs"]
        rows = await self._read(sql, call_key=call_key, digest=digest, process=process)
        return [from_doc(doc, Run) for (doc,) in dict.fromkeys(rows)]

    async def overdue_runs(self) -> list[Run]:
        rows = await self._read(QUERIES["overdue_runs"], now=to_micros(self.now()))
        return [from_doc(doc, Run) for (doc,) in rows]

    async def take_turn(
        self, turn: Turn, keys: Mapping[str, bool], shared_with: Sequence[str]
    ) -> Turn | None:
        row = {
            "keys": msgspec.json.encode(keys).decode(),
            "own": msgspec.json.encode([turn.lease.claim, *shared_with]).decode(),
            "claim": turn.lease.claim,
            "run_id": turn.run_id,
            "process": turn.lease.process,
            "until": to_micros(turn.lease.until_utc),
        }
        while not (found := await self._read(QUERIES["turn_holder"], **row)):
            with suppress(Conflict):
                await self._write([(QUERIES["take_turn"], row)], guarded=True)
                return None
        run_id, claim, process, until = found[0]
        return Turn(run_id, Lease(claim=claim, process=process, until_utc=from_micros(until)))

    async def drop_turn(self, claim: str) -> None:
        await self._write([(QUERIES["drop_turn"], {"claim": claim})])

    async def renew_lease(self, process: str, until: datetime) -> None:
        row = {"process": process, "until": to_micros(until), "now": to_micros(self.now())}
        await self._write([(QUERIES["forget_leases"], row), (QUERIES["renew_lease"], row)])

    async def leased_until(self, process: str) -> datetime | None:
        rows = await self._read(QUERIES["leased_until"], process=process)
        return from_micros(rows[0][0]) if rows else None

    async def journal(self, after: int, limit: int, subject: str | None) -> list[JournalEntry]:
        sql = QUERIES["journal" if subject is None else "journal_of"]
        rows = await self._read(sql, after=after, limit=limit, subject=subject)
        return [
            JournalEntry(seq=seq, hash=digest.hex(), event=from_doc(doc, Event))
            for seq, digest, doc in rows
        ]

    async def changes(self, after: int) -> list[tuple[int, str, str]]:
        ((found,),) = await self._read(QUERIES["changes"], after=after)
        return msgspec.json.decode(found, type=list[tuple[int, str, str]])

    async def journal_size(self) -> int:
        ((size,),) = await self._read(QUERIES["journal_size"])
        return int(size)

    async def put_session(self, secret_hash: str, token_id: str, expires: datetime) -> None:
        row = {"secret_hash": secret_hash, "token_id": token_id, "expires": to_micros(expires)}
        sweep = {"secret_hash": secret_hash, "now": to_micros(self.now())}
        await self._write([(QUERIES["delete_session"], sweep), (QUERIES["put_session"], row)])

    async def get_session(self, secret_hash: str) -> tuple[str, datetime] | None:
        now = to_micros(self.now())
        rows = await self._read(QUERIES["get_session"], secret_hash=secret_hash, now=now)
        return (rows[0][0], from_micros(rows[0][1])) if rows else None

    async def delete_session(self, secret_hash: str) -> None:
        row = {"secret_hash": secret_hash, "now": to_micros(self.now())}
        await self._write([(QUERIES["delete_session"], row)])

    async def claim_messages(self, endpoint: str, until: datetime) -> list[Message]:
        rows = await self._read(
            QUERIES["due_messages"], endpoint=endpoint, now=to_micros(self.now())
        )
        claims = [
            (QUERIES["claim_message"], {"id": id, "due": due, "until": to_micros(until)})
            for id, _, _, due in rows
        ]
        try:
            if claims:
                await self._write(claims, guarded=True)
        except Conflict:
            return []
        return [Message(id, endpoint, body, attempts) for id, body, attempts, _ in rows]

    async def postpone_message(self, id: str, attempts: int, due: datetime | None) -> None:
        row = {"id": id, "attempts": attempts, "due": due and to_micros(due)}
        await self._write([(QUERIES["postpone_message"], row)])

    async def delete_message(self, id: str) -> None:
        await self._write([(QUERIES["delete_message"], {"id": id})])

    async def outbox_size(self) -> tuple[int, int]:
        ((waiting, given_up),) = await self._read(QUERIES["outbox_size"])
        return waiting, given_up

    async def problems(self) -> list[str]:
        return [problem for (problem,) in await self._read(QUERIES["problems"])]
